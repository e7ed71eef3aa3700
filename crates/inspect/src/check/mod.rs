//! `check` and `render`: the faults of manifests, and the children that they would get, before they
//! are applied.

mod manifests;
mod server;

use client::Api;
use manifest::Input;
use model::diagnosis::Severity;
use serde_json::Value;
use text::counted;

pub use self::manifests::{Manifest, documents};
use self::manifests::{find_templates, settings_for, workloads};
use self::server::Server;
use crate::{FlagParser, Report};

pub struct Options<'a> {
    /// If set, the installed operator's settings apply, and `check` also queries the API server.
    pub api: Option<&'a Api>,
    /// The namespace of objects that have none. Defaults to the context's.
    pub namespace: Option<&'a str>,
    pub parser: &'a dyn FlagParser,
}

impl Options<'_> {
    fn namespace(&self) -> Option<&str> {
        self.namespace.or(self.api.map(Api::default_namespace))
    }
}

pub async fn check(input: Input, options: Options<'_>) -> anyhow::Result<Report> {
    let (mut report, namespace) = (Report::default(), options.namespace());
    let documents = documents(input, &mut report);
    let mut manifests = workloads(&documents, namespace.unwrap_or_default(), &mut report);
    find_templates(&mut manifests, options.api, &mut report).await;
    let settings =
        settings_for(&manifests, options.api, options.parser, namespace, &mut report).await?;
    let mut server = options
        .api
        .map(|api| Server::new(api, &documents, &manifests, namespace.unwrap_or_default()));
    for manifest in &manifests {
        let settings = settings.of(&manifest.key());
        let mut findings = manifest.findings_under(settings);
        let is_valid = findings.iter().all(|finding| finding.severity != Severity::Error);
        match &mut server {
            Some(server) if is_valid => {
                findings = [
                    manifest.draft.findings.clone(),
                    server.check(manifest, settings, &mut report).await,
                ]
                .concat();
            }
            Some(_) => {
                report.not_checked(format!("{} on the server, since it has errors", manifest.key()))
            }
            None => {}
        }
        manifest.report(findings, &mut report);
    }
    report.scope = format!("checked {}", counted(manifests.len(), "workload"));
    Ok(report)
}

/// The children, and the errors. A workload with an error has no children.
pub async fn render(input: Input, options: Options<'_>) -> anyhow::Result<(Vec<Value>, Report)> {
    let (mut report, namespace) = (Report::default(), options.namespace());
    let documents = documents(input, &mut report);
    let mut manifests = workloads(&documents, namespace.unwrap_or("default"), &mut report);
    find_templates(&mut manifests, options.api, &mut report).await;
    let settings =
        settings_for(&manifests, options.api, options.parser, namespace, &mut report).await?;
    let mut objects = Vec::new();
    for manifest in &manifests {
        let settings = settings.of(&manifest.key());
        let mut errors = manifest.findings_under(settings);
        errors.retain(|finding| finding.severity == Severity::Error);
        let children =
            if errors.is_empty() { manifest.children(&manifests, settings) } else { Vec::new() };
        manifest.report(errors, &mut report);
        for planned in children {
            let listed = planned.manifests();
            if let (Some(group), more @ 1..) = (planned.group(), planned.count() - listed.len()) {
                report.not_checked(format!(
                    "{more} more pods of group {group}, which differ only in name and index"
                ));
            }
            objects.extend(listed);
        }
    }
    Ok((objects, report))
}
