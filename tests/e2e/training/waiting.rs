//! Workers that cannot reach their master say why, with bash or with busybox.

use super::*;
use crate::support::Firewall;

fn job(name: &str, image: &str) -> Value {
    let role = |script| {
        let container = json!({"name": "pytorch", "image": image, "command": ["sh", "-c", script]});
        json!({"template": {"spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}}})
    };
    let spec = json!({"pytorchReplicaSpecs": {"Master": role("sleep 9999"), "Worker": role("echo started; sleep 9999")}});
    json!({"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": name}, "spec": spec})
}

mod pytorch {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn a_firewall_is_told_from_broken_dns() {
        let ns = Namespace::exclusive();
        let with_bash = example_job(&ns, "pytorch");
        let with_bash =
            with_bash.text("/spec/pytorchReplicaSpecs/Master/template/spec/containers/0/image");
        for (rule, code) in [
            ("INPUT -p udp --dport 53", "dns-failure"),
            ("FORWARD -p tcp --dport 23456", "peer-unreachable"),
        ] {
            let firewall = Firewall::dropping(rule);
            let jobs = [("bash", with_bash), ("busybox", "lab/busybox:1")];
            let jobs =
                jobs.map(|(shell, image)| ns.create(&job(&format!("{code}-{shell}"), image)));
            for job in &jobs {
                let stuck = ns.wait_until(PYTORCH_JOB, job.name(), "/status/diagnosis/code", code);
                assert_contains(stuck.condition("Running").text("/message"), code);
            }
            drop(firewall);
            for job in &jobs {
                wait_log(&ns, &format!("{}-worker-0", job.name()), "pytorch", "started");
                ns.wait_until(PYTORCH_JOB, job.name(), "/status/diagnosis", ());
            }
        }
    }
}
