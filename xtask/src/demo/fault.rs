//! `--break`: faults to inject into the example job.

use anyhow::Result;

use super::NAMESPACE;
use super::job::Job;
use crate::cluster::Cluster;
use crate::process::Run;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Fault {
    /// The node's firewall drops DNS queries
    Dns,
    /// The namespace enforces the restricted Pod Security level
    Admission,
    /// The job names an image that cannot be pulled
    Image,
    /// The namespace's quota is too small for the workers
    Quota,
    /// A rank's node loses power, and the job recovers; for the PyTorch example
    Node,
    /// A rank hangs, and the others wait for it; for the PyTorch example
    Hang,
}

const DROP_DNS: [&str; 7] = ["INPUT", "-p", "udp", "--dport", "53", "-j", "DROP"];
const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
const QUOTA: &str = "too-small";

/// Removes whatever an earlier run broke, and then sets up `fault`.
pub fn arrange(fault: Option<Fault>, cluster: &Cluster, job: &Job) -> Result<()> {
    let iptables =
        |action| cluster.command("iptables")?.args(["--wait", action]).args(DROP_DNS).capture();
    if iptables("--check").is_ok() {
        iptables("--delete")?;
    }
    job.kubectl(&["label", "namespace", NAMESPACE, &format!("{ENFORCE}-")])?.capture()?;
    job.kubectl(&["delete", "resourcequota", QUOTA, "--ignore-not-found"])?.capture()?;
    match fault {
        Some(Fault::Dns) => iptables("--insert")?,
        Some(Fault::Admission) => job
            .kubectl(&["label", "namespace", NAMESPACE, &format!("{ENFORCE}=restricted")])?
            .capture()?,
        Some(Fault::Quota) => {
            job.kubectl(&["create", "quota", QUOTA, "--hard=requests.memory=2560Mi"])?.capture()?
        }
        Some(Fault::Image | Fault::Node | Fault::Hang) | None => return Ok(()),
    };
    Ok(())
}

/// The example manifest, edited as `fault` requires.
pub fn manifest(fault: Fault, example: String) -> String {
    match fault {
        Fault::Image => example.replace("image: rayproject/", "image: localhost:5000/"),
        _ => example,
    }
}
