//! The baseline for the fastest possible operator: a bare client that posts what `heliostat render`
//! prints, with no reads and no status writes.

use heliostat_tests::api::{Client, JSON};
use heliostat_tests::*;

use crate::clusters::Fleet;
use crate::contender::Contender;
use crate::load::in_parallel;
use crate::{record, seconds_for};

const NAME: &str = "the-name";
const NAMESPACE: &str = "the-namespace";
const UID: &str = "the-uid";

/// The children of any workload with one spec, as paths and bodies with placeholders.
pub struct Children {
    client: Client,
    posts: Vec<(String, String)>,
}

impl Children {
    /// `complete` expands the rendered objects to the full set of children.
    pub fn of(
        workload: &Value,
        contender: &Contender,
        complete: impl FnOnce(&[Value]) -> Vec<Value>,
    ) -> Children {
        let manifest = workload.clone().with("/metadata/name", NAME).to_string();
        let rendered = heliostat(&["render", "-f", "-", "-n", NAMESPACE, "-o", "json"])
            .run_with_input(&manifest)
            .json();
        let post = |child: Value| {
            (
                collection_of(&child, NAMESPACE),
                child.with("/metadata/ownerReferences/0/uid", UID).to_string(),
            )
        };
        let posts = complete(rendered.items("/items")).into_iter().map(post).collect();
        Children { client: Client::new(&contender.account.kubeconfig), posts }
    }

    pub fn delete(&self, path: &str) {
        self.client.send("DELETE", path, JSON, "{}".to_owned()).unwrap();
    }

    pub fn post_all(&self, owner: &Value, threads: usize) {
        in_parallel(threads, self.posts.len(), |at| {
            let fill = |text: &str| {
                let text = text.replace(NAMESPACE, owner.text("/metadata/namespace"));
                text.replace(NAME, owner.name()).replace(UID, owner.uid())
            };
            self.client
                .send("POST", &fill(&self.posts[at].0), JSON, fill(&self.posts[at].1))
                .unwrap();
        });
    }
}

/// Finds the concurrency with the highest throughput. Each level is tried once early and once late,
/// because the server fills up during the run.
pub fn calibrate(contender: &Contender) {
    const CLUSTERS: usize = 64;
    let fleet = Fleet::new(contender);
    fleet.post("warm-up", CLUSTERS, 8);
    let mut times = [8, 16, 32, 64].map(|threads| (threads, 0.0));
    for (turn, at) in (0..times.len()).chain((0..times.len()).rev()).enumerate() {
        times[at].1 += seconds_for(|| fleet.post(&format!("turn-{turn}"), CLUSTERS, times[at].0));
    }
    let (best, _) = times.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
    record("Requests in flight, at best", best as f64);
}
