//! Sets the head's `ray.io/serve` label from a health check of its Serve proxy. Unlike a worker, a
//! head is ready long before it has a proxy.

use model::kind::Kind;
use model::ray::dashboard::{Call, Dashboard, Reply, Request};
use model::ray::keys;
use model::ray::service::ports;
use model::ray::service::status::Side;
use model::view::Pod;
use serde_json::json;

use super::Cluster;
use super::deploy::{BUSY, Deployer};
use crate::Target;
use crate::plan::entry_pointer;
use crate::ray::job::dashboard;

/// Shorter than the dashboard's poll interval, since requests go to a dead proxy until it is
/// noticed.
const STEADY: i64 = 10;

impl Deployer<'_> {
    pub(super) fn label_head(&mut self, cluster: &Cluster, side: &Side) {
        let Some(head) = cluster.children.head().filter(|head| !head.meta.is_terminating()) else {
            return;
        };
        let serves = if self.excludes_head || !head.is_ready() {
            Some(false)
        } else {
            self.check(cluster, head, side)
        };
        if let Some(serves) = serves.filter(|&serves| head.ray().serves != Some(serves)) {
            let patch = vec![(entry_pointer("labels", keys::SERVE), json!(serves.to_string()))];
            self.plan.patch(Target::new(Kind::POD, "HeadPodServeLabel", &head.meta), patch);
        }
    }

    /// Whether the proxy is healthy, if known. Unhealthy takes two failures in a row, since a busy
    /// head sometimes misses a call and may be the only endpoint.
    fn check(&mut self, cluster: &Cluster, head: &Pod, side: &Side) -> Option<bool> {
        let port = cluster.spec.as_ref().map_or(ports::DEFAULT, ports::declared);
        let proxy = Dashboard { port, token_secret: None, ..dashboard(cluster)? };
        // The body is not read, so the list of parts only distinguishes the retry from the first
        // call.
        let [first, second] = [&[][..], &[""]]
            .map(|keep| Call::new(proxy.clone(), Request::Read(vec![("/-/healthz", keep)])));
        match self.answer_from(&proxy, head) {
            None => self.plan.ray_calls.push(first),
            Some(answer) if matches!(answer.reply, Reply::Read(_)) => {
                self.ask_after(
                    answer,
                    if self.is_steady(cluster, side) { STEADY } else { BUSY },
                    first,
                );
                return Some(true);
            }
            Some(answer) if answer.call == first => self.plan.ray_calls.push(second),
            Some(answer) => {
                self.ask_after(answer, BUSY, second);
                return Some(false);
            }
        }
        None
    }
}
