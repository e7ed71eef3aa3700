use model::diagnosis::{Code, Severity};
use serde_json::Value;

use crate::context::Context;
use crate::read::json::{items, text};
use crate::read::ray::Driver;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("spill-disk-full"),
    title: "Spilled objects fill a disk of a Ray cluster",
    text: "\
Ray writes objects to disk when its object store is full. Once that disk is 95% full, Ray stores no
new object. The kubelet may evict the pod sooner.

On a cluster of up to 32 workers, this is reported when the disk of Ray's temporary folder is 70%
full, and the pod has spilled more than that disk has left. On a larger cluster, or for another
disk, it is reported once the end of the job's log has Ray's warning of a full disk.",
};

/// Ray's summary takes 13 kB for each node.
const MOST_WORKERS: i32 = 32;
const FILLING_PERCENT: f64 = 70.0;
const FULL_PERCENT: f64 = 95.0;
const FIX: &str = "Keep fewer object references alive, or give Ray a larger object store or a \
                   larger volume at /tmp/ray.";

fn check(ctx: &Context) -> Vec<Finding> {
    // A full disk may hold the log too, which then cannot say so.
    let summary =
        ctx.driver().and_then(|driver| measured(ctx, &driver).or_else(|| logged(&driver)));
    Vec::from_iter(summary.map(|summary| ctx.finding(PAGE, Severity::Warning, summary, FIX)))
}

fn logged(Driver { head, job }: &Driver) -> Option<String> {
    let file = format!("job-driver-{}.log", job.submission_id);
    let log = head.log(job.driver_info.node_ip_address, &file)?;
    let is_warning = |line: &str| line.contains("file_system_monitor") && line.contains("% full");
    let summary = "the disk to which Ray spills objects is full, so Ray can store no more of them";
    log.lines().any(is_warning).then(|| summary.to_owned())
}

fn measured(ctx: &Context, driver: &Driver) -> Option<String> {
    let is_small = ctx.ray.job?.cluster?.ready_worker_replicas <= MOST_WORKERS;
    let is_store = |line: &&str| line.ends_with(" object_store_memory");
    let store = driver.head.status()?.lines().find(is_store)?;
    if !is_small || store.trim_start().starts_with("0B/") {
        return None;
    }
    let keep = ["hostname", "disk", "raylet/storeStats/spilledBytesTotal"];
    let keep = keep.map(|field| format!("data/summary/*/{field}"));
    let reply = driver.head.get("/nodes?view=summary&nocache=1".to_owned(), &keep)?;
    let nodes = items(&reply["data"]["summary"]).iter();
    let (percent, node) =
        nodes.filter_map(|node| Some((filled(node)?, node))).max_by(|a, b| a.0.total_cmp(&b.0))?;
    let pod = text::line(text(&node["hostname"]), 253);
    Some(match percent < FULL_PERCENT {
        true => format!("spilled objects are filling a disk of pod {pod}"),
        false => {
            format!("spilled objects have filled a disk of pod {pod}, so Ray can store no more")
        }
    })
}

/// How full the node's disk is, in percent, if spilling is about to fill it.
fn filled(node: &Value) -> Option<f64> {
    let spilled: f64 = text(&node["raylet"]["storeStats"]["spilledBytesTotal"]).parse().ok()?;
    // Ray reports the root file system, and the one of its temporary folder.
    let (_, disk) = node["disk"].as_object()?.iter().find(|(path, _)| *path != "/")?;
    let (percent, free) = disk["percent"].as_f64().zip(disk["free"].as_f64())?;
    (percent >= FILLING_PERCENT && spilled > free).then_some(percent)
}
