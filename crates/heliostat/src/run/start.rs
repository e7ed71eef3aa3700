//! Checks a job, creates it, and follows it to its result.

use std::process::ExitCode;

use client::Api;
use futures::FutureExt;
use inspect::status::{Scope, StatusReader};
use inspect::{LiveSnapshot, check, logs, wait};
use model::diagnosis::Severity;
use model::kind::{Key, Kind};
use model::workload::Stored;
use serde_json::{Value, json};
use submit::code::Part;
use submit::upload;
use tokio::signal::unix::{SignalKind, signal};

use crate::operator::Flags;
use crate::output::print;
use crate::render::{Format, print_objects};
use crate::report;
use crate::wait::{print_verdict, reference};

/// What a shell reports for a program that Ctrl-C has ended.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct StartArgs {
    /// Print only the job's KIND/NAME, and do not wait for it
    #[arg(short, long)]
    detach: bool,
    /// Print the job, and create nothing
    #[arg(long)]
    dry_run: bool,
    /// The form of the job that --dry-run prints
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml", requires = "dry_run")]
    output: Format,
}

impl StartArgs {
    pub async fn start(
        &self,
        api: &Api,
        kind: Kind,
        job: Value,
        parts: Vec<Part>,
    ) -> anyhow::Result<ExitCode> {
        if self.dry_run {
            return match self.output {
                Format::Json => print(&(serde_json::to_string_pretty(&job)? + "\n")),
                format => print_objects(&[job], format),
            }
            .map(|()| ExitCode::SUCCESS);
        }
        let field = |name: &str| job["metadata"][name].as_str().unwrap_or_default();
        let key = &Key::new(kind, field("namespace"), field("name"));
        let rights = upload::check_rights(api, key, !parts.is_empty(), !self.detach);
        let ((), found) = tokio::try_join!(rights, examine(api, &job, &parts))?;
        if found.has_failed || found.count(Severity::Error) + found.count(Severity::Warning) > 0 {
            eprint!("{}", report::to_text(&found, &std::io::stderr()));
        }
        if found.has_failed || found.count(Severity::Error) > 0 {
            eprintln!("Nothing was created.");
            return Ok(report::exit_code(&found));
        }

        let mut interrupts = signal(SignalKind::interrupt())?;
        let created = upload::begin(api, key, job, &parts).await?;
        let uploaded = tokio::select! {
            uploaded = upload::complete(api, kind, &created.meta, &parts) => Some(uploaded),
            _ = interrupts.recv() => None,
        };
        let Some(Ok(has_copied)) = uploaded else {
            // If this fails too, the operator deletes the job.
            api.delete(key, &created.meta.uid, None, false).await.ok();
            return uploaded.transpose().map(|_| ExitCode::from(INTERRUPTED));
        };
        if self.detach {
            return print(&format!("{}\n", reference(key))).map(|()| ExitCode::SUCCESS);
        }
        let reuse =
            if has_copied || parts.is_empty() { "" } else { ", with code that was stored already" };
        eprintln!("created {}{reuse}; Ctrl-C leaves it running", reference(key));
        let result = tokio::select! {
            result = follow(api, key, created) => Some(result),
            _ = interrupts.recv() => None,
        };
        if !matches!(result, Some(Ok(_))) {
            let job = format!("{} -n {}", reference(key), key.namespace);
            eprintln!(
                "\nThe job goes on.\n  follow it:  heliostat logs -f {job}\n  cancel it:  heliostat cancel {job}"
            );
        }
        result.unwrap_or(Ok(ExitCode::from(INTERRUPTED)))
    }
}

/// `check --server`, with the Secrets of the code as if they were applied too.
async fn examine(api: &Api, job: &Value, parts: &[Part]) -> anyhow::Result<inspect::Report> {
    let mut input = manifest::Input::default();
    let secret = |part: &Part| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": part.name}});
    for object in [job.clone()].into_iter().chain(parts.iter().map(secret)) {
        manifest::parse("the job", serde_json::to_string_pretty(&object)?.as_bytes(), &mut input);
    }
    let namespace = job["metadata"]["namespace"].as_str();
    let mut found =
        check::check(input, check::Options { api: Some(api), namespace, parser: &Flags }).await?;
    found.forget_sources();
    Ok(found)
}

async fn follow(api: &Api, key: &Key, created: Stored) -> anyhow::Result<ExitCode> {
    let log = async {
        let Some(live) = LiveSnapshot::find(api, key).await? else { return Ok(()) };
        let options =
            logs::Options { follows: true, is_quiet_at_end: true, ..logs::Options::default() };
        crate::logs::print_live(api, live, key, &options).await
    };
    // Until a pod has started, the log says what the job waits for.
    let verdict = wait::verdict(api, key, Some(created), |_| {});
    let (log, verdict) = tokio::try_join!(log.map(Ok), verdict)?;
    if let Err(error) = log {
        eprintln!(
            "the log is incomplete: {}",
            text::line(&format!("{error:#}"), text::QUOTE_LIMIT)
        );
    }
    if verdict.diagnosis.as_ref().is_some_and(|it| it.code.as_str() == "install-failed") {
        print_quoted_log(api, key).await;
    }
    print_verdict(key, &verdict);
    Ok(ExitCode::from(u8::from(!verdict.is_success)))
}

/// The log that was followed has only the main containers.
async fn print_quoted_log(api: &Api, key: &Key) {
    if let Ok(mut reader) = StatusReader::open(api.clone(), Scope::One(key.clone())).await {
        reader
            .read()
            .await
            .log
            .iter()
            .flat_map(|log| &log.lines)
            .for_each(|line| eprintln!("{line}"));
    }
}
