//! The demo on the user's cluster, with the operator as a local process. Every command names the
//! context.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::example::Example;
use super::job::Job;
use super::{NAMESPACE, upstream_operators};
use crate::process::{Run, Running};
use crate::{cargo, crds, host, paths, step};

pub fn run(context: &str, example: &Example, limit: Duration) -> Result<()> {
    ensure!(
        host::has("kubectl"),
        "kubectl is not on PATH; install it as https://kubernetes.io/docs/tasks/tools/ says"
    );
    require_reachable(context)?;
    refuse_second_operator(context)?;
    let key = paths::short_hash(context.as_bytes());
    let _only_demo = paths::lock(&format!("demo-context-{key}"))?;

    step("Building the operator");
    let heliostat = cargo::heliostat()?;
    let created_crds = create_missing_crds(context, &heliostat)?;
    let job = Job { example, kubectl: &|| Ok(kubectl(context)) };
    job.create_namespace()?;

    let log = paths::cache("logs")?.join(format!("demo-operator-{key}.log"));
    step(format!("Starting the operator for namespace {NAMESPACE}; its log is {}", log.display()));
    let mut operator = start_operator(&heliostat, context, &log)?;
    let check_operator = || match operator.exited()? {
        Some(status) => bail!("the operator ended ({status}); see {}", log.display()),
        None => Ok(()),
    };
    let outcome = job.remove_earlier().and_then(|()| job.run(limit, check_operator));
    step("Stopping the operator");
    drop(operator);
    let released = job.remove_finalizers();

    let kubectl = format!("kubectl --context {context}");
    super::print_how_to_look_around(&kubectl, example);
    println!("The pods stay until you remove the demo:\n  {kubectl} delete namespace {NAMESPACE}");
    if !created_crds.is_empty() {
        println!("  {kubectl} delete crd {}", created_crds.join(" "));
    }
    outcome.and(released)
}

fn kubectl(context: &str) -> Command {
    let mut command = Command::new("kubectl");
    command.arg(format!("--context={context}"));
    command
}

fn require_reachable(context: &str) -> Result<()> {
    let known =
        Command::new("kubectl").args(["config", "get-contexts", "--output=name"]).capture()?;
    let known: Vec<_> = known.lines().collect();
    ensure!(
        known.contains(&context),
        "your kubeconfig has no context {context:?}; it has {known:?}"
    );
    let version =
        kubectl(context).args(["get", "--raw=/version", "--request-timeout=20s"]).capture();
    version
        .map(drop)
        .with_context(|| format!("cannot reach the cluster of context {context}; is it running?"))
}

fn refuse_second_operator(context: &str) -> Result<()> {
    let list = [
        "get",
        "deployments",
        "--all-namespaces",
        "--output=json",
        "--selector",
        upstream_operators::SELECTOR,
    ];
    let deployments =
        kubectl(context).args(list).capture().context("cannot check for another Ray operator")?;
    if let Some((namespace, name)) =
        upstream_operators::serving(NAMESPACE, &serde_json::from_str(&deployments)?)
    {
        bail!(
            "the operator {namespace}/{name} would act on the demo's job too; use another cluster, or pause it with \
             `kubectl --context {context} -n {namespace} scale deployment {name} --replicas 0`"
        );
    }
    Ok(())
}

/// Returns the names of the CRDs that it created. Existing CRDs are left alone: they may be
/// KubeRay's, and the operator works with those too.
fn create_missing_crds(context: &str, heliostat: &Path) -> Result<Vec<String>> {
    let mut created = Vec::new();
    for (name, yaml) in crds::by_name(&crds::yaml(heliostat)?) {
        if kubectl(context)
            .args(["get", "crd", name, "--ignore-not-found", "--output=name"])
            .capture()?
            .is_empty()
        {
            step(format!("Creating the CRD {name}"));
            crds::create(|| Ok(kubectl(context)), yaml)?;
            created.push(name.to_owned());
        } else {
            step(format!("Keeping the cluster's CRD {name}"));
        }
    }
    Ok(created)
}

fn start_operator(heliostat: &Path, context: &str, log: &Path) -> Result<Running> {
    let log = File::create(log)?;
    Command::new(heliostat)
        .args(["operator", &format!("--context={context}"), "--watch-namespace", NAMESPACE])
        .args(["--metrics-addr=127.0.0.1:0", "--health-probe-bind-address=127.0.0.1:0"])
        .args(["--enable-leader-election=false", "--log-stdout-encoder=console"])
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .start()
}
