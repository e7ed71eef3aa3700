//! `heliostat logs`

use std::io::{IsTerminal, Write, stdout};

use anyhow::{Context, ensure};
use client::Api;
use inspect::LiveSnapshot;
use inspect::history::attempt_of;
use inspect::logs::{self, Options, Output};
use model::kind::Key;
use model::run::SavedLog;
use tokio::sync::mpsc;

use crate::cluster::WorkloadArgs;
use crate::past::PastArgs;

const BUFFERED_LINES: usize = 256;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workload: WorkloadArgs,
    /// Wait for it to start, and print new lines until it ends
    #[arg(short, long)]
    follow: bool,
    /// Print only this pod's log
    #[arg(long, value_name = "NAME")]
    pod: Option<String>,
    #[command(flatten)]
    past: PastArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (api, key) = args.workload.connect().await?;
    let live = if args.past.is_given() { None } else { LiveSnapshot::find(&api, &key).await? };
    let options = Options { follows: args.follow, pod: args.pod.clone(), ..Options::default() };
    let Some(live) = live else { return print_saved(&saved(&api, &key, &args).await?, &key) };
    if logs::are_gone(&live, &key)
        && let Ok(saved) = saved(&api, &key, &args).await
    {
        return print_saved(&saved, &key);
    }
    print_live(&api, live, &key, &options).await
}

pub async fn print_live(
    api: &Api,
    live: LiveSnapshot,
    key: &Key,
    options: &Options,
) -> anyhow::Result<()> {
    let ((sender, mut outputs), is_terminal) =
        (mpsc::channel(BUFFERED_LINES), stdout().is_terminal());
    let print = async move {
        while let Some(output) = outputs.recv().await {
            match output {
                Output::Note(note) => eprintln!("{note}"),
                Output::Line { label, line } if is_terminal => {
                    print_line(label, line.plain().as_bytes())?
                }
                Output::Line { label, line } => print_line(label, &line.text)?,
            }
        }
        Ok(())
    };
    // Lines that were read before a failure are printed before it is reported.
    let read = async { Ok(logs::read(api, live, key, options, sender).await) };
    tokio::try_join!(print, read).and_then(|((), read)| read)
}

fn print_line(label: Option<String>, text: &[u8]) -> anyhow::Result<()> {
    let prefix = label.map(|label| format!("[{label}] ")).unwrap_or_default();
    stdout()
        .write_all(&[prefix.as_bytes(), text, b"\n"].concat())
        .context("cannot write the output")
}

async fn saved(api: &Api, key: &Key, args: &Args) -> anyhow::Result<Vec<SavedLog>> {
    let (records, run) = args.past.require(api, key).await?;
    let mut logs = records.logs(&run, args.past.attempt).await?;
    logs.retain(|log| args.pod.as_ref().is_none_or(|pod| *pod == log.pod));
    if let Some(number) = args.past.attempt.filter(|_| logs.is_empty()) {
        attempt_of(&run, number)?;
    }
    let why = Some(run.why()).filter(|why| !why.is_empty()).map(|why| format!(": {why}"));
    ensure!(
        !logs.is_empty(),
        "no such log was saved\nthe run of {key} is {}{}",
        run.status.result,
        why.unwrap_or_default()
    );
    Ok(logs)
}

/// Saved lines have no timestamps, so one log follows the other.
fn print_saved(logs: &[SavedLog], key: &Key) -> anyhow::Result<()> {
    for log in logs {
        eprintln!("saved from attempt {}: the log of {}", log.attempt, log.source());
        let suffix = log.pod.strip_prefix(&key.name).and_then(|rest| rest.strip_prefix('-'));
        let label =
            (!log.container.is_empty()).then(|| text::line(suffix.unwrap_or(&log.pod), 253));
        for line in log.text.lines() {
            print_line(label.clone(), text::log::plain_line(line).as_bytes())?;
        }
    }
    Ok(())
}
