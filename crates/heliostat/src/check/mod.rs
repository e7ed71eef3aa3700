//! `heliostat check`

mod server;

use std::process::ExitCode;

use model::diagnosis::Severity;

use self::server::Server;
use crate::cluster::ClusterArgs;
use crate::manifests::{FileArgs, settings_for, workloads};
use crate::report::{Format, Report, counted};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: FileArgs,
    /// Also ask the cluster: dry runs of every child, references, quota and node fit. Nothing is stored
    #[arg(long)]
    server: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let api = if args.server { Some(args.cluster.reach().await?) } else { None };
    let namespace = args.files.namespace.as_deref().or(api.as_ref().map(client::Api::default_namespace));

    let mut report = Report::default();
    let documents = args.files.read(&mut report);
    let manifests = workloads(&documents, namespace.unwrap_or_default(), &mut report);
    let settings = settings_for(&manifests, api.as_ref(), namespace, &mut report).await?;
    let mut server = api.as_ref().map(|api| Server::new(api, &documents, &manifests, namespace.unwrap_or_default()));
    for manifest in &manifests {
        let settings = settings.of(&manifest.key());
        let mut findings = manifest.findings_under(settings);
        let is_valid = findings.iter().all(|finding| finding.severity != Severity::Error);
        match &mut server {
            Some(server) if is_valid => {
                findings =
                    [manifest.draft.findings.clone(), server.check(manifest, settings, &mut report).await].concat();
            }
            Some(_) => report.not_checked(format!("{} on the server, since it has errors", manifest.key())),
            None => {}
        }
        manifest.report(findings, &mut report);
    }
    report.scope = format!("checked {}", counted(manifests.len(), "workload"));
    report.print(args.output)
}
