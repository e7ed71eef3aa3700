//! RayJobs and Ray heads, as a test sees them.

use std::fs;
use std::process::Command;

use heliostat_tests::{Json, Namespace, POD, RAY_JOB, Run, Value, api, json, ray_job};

/// A RayJob for the existing cluster of this name.
pub fn on_cluster(cluster: &str, name: &str, mode: &str, entrypoint: &str) -> Value {
    ray_job(name, entrypoint, 0)
        .with("/spec/rayClusterSpec", ())
        .with("/spec/clusterSelector", json!({"ray.io/cluster": cluster}))
        .with("/spec/submissionMode", mode)
}

pub trait RayNamespace {
    /// The RayJob's status, once Ray runs the job.
    fn wait_running(&self, job: &str) -> Value;
    /// The RayJob's status, once it has ended. The end must be `[jobDeploymentStatus, jobStatus,
    /// reason]`.
    fn wait_end(&self, job: &str, expected: [&str; 3]) -> Value;
    fn wait_success(&self, job: &str) -> Value;
    /// The only pod of this node type, once there is one.
    fn node(&self, node_type: &str) -> Value;
    fn dashboard_path(&self, path: &str) -> String;
    /// Ray's own record of a RayJob's job.
    fn job_in_ray(&self, status: &Value) -> Value;
    fn submitter_log(&self, job: &str) -> String;
    /// Kills the head container, as the OOM killer would.
    fn kill_head_container(&self);
}

impl RayNamespace for Namespace {
    #[track_caller]
    fn wait_running(&self, job: &str) -> Value {
        let is_running = |job: &Value| job.at("/status/jobStatus") == "RUNNING";
        let job = self.wait_for(RAY_JOB, job, "it to run", |job| is_running(job) || has_ended(job));
        assert!(!has_ended(&job), "{:#}", job["status"]);
        job["status"].clone()
    }

    #[track_caller]
    fn wait_end(&self, job: &str, expected: [&str; 3]) -> Value {
        let status = self.wait_for(RAY_JOB, job, "it to end", has_ended)["status"].clone();
        let end = ["/jobDeploymentStatus", "/jobStatus", "/reason"].map(|field| status.text(field));
        assert_eq!(end, expected, "{job}: {status:#}");
        status
    }

    #[track_caller]
    fn wait_success(&self, job: &str) -> Value {
        self.wait_end(job, ["Complete", "SUCCEEDED", ""])
    }

    #[track_caller]
    fn node(&self, node_type: &str) -> Value {
        self.wait_count(POD, &format!("ray.io/node-type={node_type}"), 1).remove(0)
    }

    fn dashboard_path(&self, path: &str) -> String {
        format!("{}:8265/proxy{path}", self.path(POD, self.node("head").name()))
    }

    #[track_caller]
    fn job_in_ray(&self, status: &Value) -> Value {
        api::get(&self.dashboard_path(&format!("/api/jobs/{}", status.text("/jobId"))))
    }

    #[track_caller]
    fn submitter_log(&self, job: &str) -> String {
        self.kubectl(&["logs", &format!("job/{job}")]).run().ok()
    }

    fn kill_head_container(&self) {
        let head = self.node("head");
        let id = head.named("/status/containerStatuses", "ray-head").text("/containerID");
        let process = first_process_of(id.strip_prefix("containerd://").unwrap());
        Command::new("bash").args(["-c", &format!("kill -KILL {process}")]).run().ok();
    }
}

fn has_ended(job: &Value) -> bool {
    !job.at("/status/endTime").is_null()
}

/// The host PID of a container's PID 1, which can be killed only from outside its PID namespace.
fn first_process_of(container_id: &str) -> u32 {
    let is_first = |process: &u32| {
        let read = |file| fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default();
        read("cgroup").contains(container_id)
            && read("status")
                .lines()
                .any(|line| line.starts_with("NSpid:") && line.ends_with("\t1"))
    };
    let mut processes = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    processes.find(is_first).expect("the container has no process")
}
