//! Invariant: once the faults stop, the cluster reaches the desired state and writes stop.

use std::collections::BTreeSet;

use serde_json::Value;

use super::wanted::{self, GROUP, is_healthy, is_suspended};
use super::{Invariant, job_sets};
use crate::api::{CLUSTERS, JOB_SETS, Object, PODS, items, text};
use crate::clock::{self, Millis, SECOND};
use crate::cluster::is_head;
use crate::user::{LAST_RUN, STAGE};
use crate::world::{Author, World};

/// How long there must be no writes: twice the operator's longest poll or retry interval.
const SILENCE: Millis = 60 * SECOND;
/// The time allowed from the last fault to the end of `SILENCE`.
const TIMEOUT: Millis = 300 * SECOND;

/// The error says what differs from the desired state.
type Check = Result<(), &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Check {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl World {
    /// Whether the run has converged, or has run out of time.
    pub fn is_over(&mut self) -> bool {
        self.check_recovery();
        let calm = self.faults.end.max(self.machines.settles_at);
        let is_silent = self.now() >= self.last_write.max(self.faults.end) + SILENCE;
        if is_silent && self.now() >= calm && self.unsettled().is_none() {
            return true;
        }
        if self.now() >= calm + TIMEOUT {
            match self.unsettled() {
                Some(what) => self.checker.convict(Invariant::Converges, what),
                None => self.checker.convict(
                    Invariant::FallsSilent,
                    "all is as wanted, and writes go on".to_owned(),
                ),
            }
        }
        self.checker.violation.is_some()
    }

    fn unsettled(&self) -> Option<String> {
        self.server.all().filter(|it| self.checker.maker_of(it) != Some(Author::Stranger)).find_map(
            |object| {
                let check = match &*object.resource {
                    PODS if self.is_abandoned(object) => Ok(()),
                    _ if object.is_terminating => Err("is still terminating"),
                    CLUSTERS => self.check_cluster(object),
                    "rayjobs" => self.check_job(object),
                    "raycronjobs" => self.check_cron_job(object),
                    "rayservices" => self.check_service(object),
                    JOB_SETS => self.check_job_set(object),
                    "trainjobs" => self.check_train_job(object),
                    _ if object.spec()["runPolicy"].is_object() => self.check_training_job(object),
                    _ => Ok(()),
                };
                check.err().map(|what| format!("{object} {what}"))
            },
        )
    }

    /// Whether the pod's node is off and its owner is gone. It stays until the Node is deleted.
    fn is_abandoned(&self, pod: &Object) -> bool {
        self.machines.is_off(pod.node()) && !self.server.all().any(|it| pod.is_owned_by(&it.uid))
    }

    fn owned<'a>(&'a self, resource: &str, owner: &'a Object) -> Vec<&'a Object> {
        self.server.children(resource, &owner.uid).map(|child| &**child).collect()
    }

    fn check_cluster(&self, cluster: &Object) -> Check {
        let (pods, status) = (self.owned(PODS, cluster), cluster.status());
        if is_suspended(cluster) {
            return require(pods.is_empty() && status["state"] == "suspended", "is not suspended");
        }
        // Such a head is not replaced once it may have run its job. `check_job` covers this case.
        if cluster.annotation("ray.io/disable-provisioned-head-restart") == "true" {
            return Ok(());
        }
        let (heads, workers): (Vec<&Object>, Vec<_>) = pods.iter().partition(|pod| is_head(pod));
        require(
            matches!(heads[..], [head] if status["head"]["podName"] == head.name),
            "does not have one head",
        )?;
        require(pods.iter().all(|pod| is_healthy(pod)), "has a pod that is not ready")?;
        require(
            workers.iter().all(|pod| wanted::group_of(pod, cluster).is_object()),
            "has a pod of no group",
        )?;
        for group in items(&cluster.spec()["workerGroupSpecs"]) {
            let count = workers.iter().filter(|pod| group["groupName"] == pod.label(GROUP)).count();
            require(count >= wanted::workers(group, cluster), "lacks a worker")?;
            let is_autoscaled = cluster.spec()["enableInTreeAutoscaling"] == true;
            require(
                count == wanted::workers(group, cluster) || is_autoscaled,
                "has a worker too many",
            )?;
        }
        let follows = wanted::recreates(cluster) || wanted::rolls(cluster);
        require(
            !follows || !pods.iter().any(|pod| wanted::is_outdated(pod, cluster)),
            "has an outdated pod",
        )?;
        require(
            self.server
                .get(&cluster.namespace, "services", text(&status["head"]["serviceName"]))
                .is_some(),
            "has no Service",
        )?;
        let ready = status["readyWorkerReplicas"].as_u64().unwrap_or(0);
        require(
            status["state"] == "ready" && ready == workers.len() as u64,
            "does not say that it is ready",
        )?;
        // A restart loop stays in the diagnosis for ten minutes after it has ended.
        let is_faulted = status["diagnosis"]["severity"] == "error"
            && status["diagnosis"]["code"] != "restart-loop";
        require(!is_faulted, "has a diagnosis of what is over")
    }

    fn check_job(&self, job: &Object) -> Check {
        let rests = is_suspended(job) && job.status()["jobDeploymentStatus"] == "Suspended";
        require(rests || matches!(wanted::end(job), Some("Complete" | "Failed")), "has not ended")?;
        let most = usize::from(job.spec()["shutdownAfterJobFinishes"] != true);
        require(self.owned(CLUSTERS, job).len() <= most, "has left a cluster behind")
    }

    fn check_cron_job(&self, cron_job: &Object) -> Check {
        let due = clock::text(LAST_RUN);
        let is_last = |job: &&&Object| job.annotation("ray.io/cronjob-scheduled-timestamp") == due;
        let has_run = self.owned("rayjobs", cron_job).iter().filter(is_last).count() == 1;
        require(
            is_suspended(cron_job) || (has_run && cron_job.status()["lastScheduleTime"] == due),
            "has missed a run",
        )
    }

    fn check_service(&self, service: &Object) -> Check {
        let clusters = self.owned(CLUSTERS, service);
        if is_suspended(service) {
            return require(clusters.is_empty() && service.holds("Suspended"), "is not suspended");
        }
        let [cluster] = clusters[..] else { return Err("does not have one cluster") };
        require(wanted::fits(cluster, service), "has an outdated cluster")?;
        require(
            service.status()["activeServiceStatus"]["rayClusterName"] == cluster.name,
            "has no active cluster",
        )?;
        let config: Value =
            serde_json::from_str(text(&service.spec()["serveConfigV2"])).unwrap_or_default();
        let running = self.ray.serve_config(&self.head_of(&cluster.name).unwrap_or_default());
        require(
            running["applications"] == config["applications"],
            "does not run its applications",
        )?;
        require(
            running["target_capacity"].as_u64().is_none_or(|it| it == 100),
            "runs below its capacity",
        )?;
        let front = match self.owned("httproutes", service)[..] {
            [route] => match items(&route.spec()["rules"][0]["backendRefs"]) {
                [backend] if backend["weight"] == 100 => text(&backend["name"]).to_owned(),
                _ => return Err("still splits its traffic"),
            },
            _ => format!("{}-serve-svc", service.name),
        };
        let selects = self
            .server
            .get(&service.namespace, "services", &front)
            .map(|it| &it.spec()["selector"]["ray.io/cluster"]);
        require(selects.is_some_and(|it| *it == cluster.name), "sends its requests elsewhere")?;
        require(
            service.holds("Ready") && !service.holds("UpgradeInProgress"),
            "does not say that it is ready",
        )
    }

    fn check_job_set(&self, set: &Object) -> Check {
        let mut pods = self.owned(PODS, set);
        pods.retain(|pod| !pod.has_ended());
        if wanted::end(set).is_some() {
            return require(pods.is_empty(), "has left a pod running");
        }
        if is_suspended(set) {
            return require(pods.is_empty() && set.holds("Suspended"), "is not suspended");
        }
        require(self.scenario.training_time.is_none(), "has not ended")?;
        let is_current =
            |pod: &&Object| is_healthy(pod) && wanted::attempt(pod) == job_sets::restarts(set);
        require(pods.iter().all(is_current), "has a pod that is outdated or not ready")?;
        let ranks = job_sets::hosts(set).filter(|host| !host.contains(STAGE));
        require(ranks.count() == pods.len(), "lacks a rank")?;
        require(
            self.checker.lone_returner(set, &self.server).is_none(),
            "has a rank that came back alone",
        )?;
        require(!set.holds("RestartingJobSet"), "says that it still restarts")
    }

    fn check_train_job(&self, job: &Object) -> Check {
        let [set] = self.owned(JOB_SETS, job)[..] else { return Err("has no JobSet") };
        require(wanted::end(job) == wanted::end(set), "lacks its JobSet's result")?;
        let follows =
            is_suspended(job) == is_suspended(set) && is_suspended(job) == job.holds("Suspended");
        require(follows || wanted::end(job).is_some(), "does not follow its suspension")
    }

    fn check_training_job(&self, job: &Object) -> Check {
        let pods = self.owned(PODS, job);
        if wanted::end(job).is_some() {
            // A launcher that has its own Job keeps its pod.
            let pods: Vec<_> = pods.iter().filter(|pod| pod.is_controlled_by(&job.uid)).collect();
            return match text(&job.spec()["runPolicy"]["cleanPodPolicy"]) {
                "All" => require(pods.is_empty(), "has left a pod behind"),
                "Running" => {
                    require(pods.iter().all(|pod| pod.has_ended()), "has left a pod running")
                }
                _ => Ok(()),
            };
        }
        if is_suspended(job) {
            return require(pods.is_empty() && job.holds("Suspended"), "is not suspended");
        }
        require(self.scenario.training_time.is_none(), "has not ended")?;
        require(pods.iter().all(|pod| is_healthy(pod)), "has a pod that is not ready")?;
        let sizes: BTreeSet<_> = pods.iter().map(|pod| wanted::world_size(pod)).collect();
        require(sizes.len() == 1, "has ranks that disagree on their number")?;
        // Running ranks are not rescaled. The job then reports `edit-not-applied`.
        let is_held = job.status()["diagnosis"]["code"] == "edit-not-applied";
        require(
            is_held || pods.iter().all(|pod| wanted::has_place(pod, job)),
            "has a pod that should go",
        )?;
        for (role, count) in wanted::roles(job) {
            let ranks =
                pods.iter().filter(|pod| role.eq_ignore_ascii_case(wanted::rank(pod).0)).count();
            require(is_held || ranks as u64 == count, "lacks a rank")?;
            require(
                job.status()["replicaStatuses"][role]["active"] == ranks,
                "miscounts its ranks",
            )?;
        }
        let has_service = |pod: &&Object| {
            job.resource == "mpijobs"
                || self.server.get(&pod.namespace, "services", &pod.name).is_some()
        };
        require(pods.iter().all(has_service), "lacks a Service")?;
        require(job.holds("Running"), "does not say that it runs")
    }
}
