//! Keeps the cause of a training job's first crash while the kubelet restarts its containers.
//!
//! The ranks then crash one after another because each has lost a peer, and the log with the cause
//! is soon gone. Between the crashes, every container looks ready.

use model::diagnosis::Severity;
use model::restarts::STABLE_SECONDS;

use super::{
    collective_failed, disk_full, gpu_out_of_memory, hardware_fault, missing_module,
    rendezvous_failed, wrong_interface,
};
use crate::context::Context;
use crate::read::errors::Fault;
use crate::rules::{container_failing, out_of_memory, shared_memory_full};
use crate::{Finding, Page};

const OWN_CAUSES: [Page; 8] = [
    container_failing::PAGE,
    disk_full::PAGE,
    gpu_out_of_memory::PAGE,
    hardware_fault::PAGE,
    missing_module::PAGE,
    out_of_memory::PAGE,
    shared_memory_full::PAGE,
    wrong_interface::PAGE,
];
const WAITS: [Page; 2] = [collective_failed::PAGE, rendezvous_failed::PAGE];

pub fn check(ctx: &Context) -> Option<Finding> {
    let ranks = ctx.ranks.filter(|_| !ctx.has_lost_rank())?;
    let restarted =
        ctx.live_pods().filter_map(|it| it.containers.first()?.last_state.terminated.as_ref());
    let exits = restarted.filter(|end| end.exit_code != 0).filter_map(|end| end.finished_at);
    let latest = exits.max()?;
    let stored = ctx.stored_finding()?;
    let is_among = |pages: &[Page]| pages.iter().any(|page| page.code == stored.code);
    let is_own = is_among(&OWN_CAUSES) && !stored.summary.contains(container_failing::LOST_PEER);
    if !is_own && !is_among(&WAITS) && stored.code != container_failing::PAGE.code {
        return None;
    }
    match ctx.crashes().first() {
        Some(crash)
            if crash.error.fault == Fault::LostPeer
                || (is_own && crash.error.fault.is_secondhand()) =>
        {
            let later = format!("{} has failed since, for want of a peer", crash.describe());
            let finding = Finding { severity: Severity::Error, ..stored };
            Some(finding.with_evidence([later]).with_symptom(crash.symptom()))
        }
        Some(_) => None,
        // A past crash must not hide an edit that the user is waiting for.
        None if ctx.awaits_evidence() || ctx.ignored_edit.is_some() => None,
        None => {
            let is_training = ranks.output.output().is_some_and(|output| output.is_steady);
            let is_past = is_training || ctx.has_elapsed(latest, STABLE_SECONDS);
            (!is_past).then_some(Finding { severity: Severity::Warning, ..stored })
        }
    }
}
