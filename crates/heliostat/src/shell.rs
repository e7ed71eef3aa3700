//! `heliostat shell`

use std::io::{IsTerminal, Read, stdin, stdout};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use crossterm::terminal;
use futures::stream::{self, Stream, StreamExt};
use inspect::status::pod_state;
use model::kind::Kind;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::cluster::WorkloadArgs;

const SHELL: [&str; 3] =
    ["sh", "-c", "if command -v bash >/dev/null; then exec bash; else exec sh; fi"];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workload: WorkloadArgs,
    /// Which pod: 0 is the master or the head, and the workers follow in order
    #[arg(long, value_name = "NUMBER", default_value_t = 0)]
    rank: usize,
    /// Run this in place of a shell
    #[arg(value_name = "COMMAND", last = true)]
    command: Vec<String>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (api, key, live) = args.workload.find().await?;
    let snapshot = live.snapshot();
    let mut pods = snapshot.pods(&snapshot.selected_by(&key).unwrap_or(key.clone()));
    // A submitter and a JobSet's finished steps are no ranks.
    let has_ray = pods.iter().any(|pod| pod.ray().node_type.is_some());
    pods.retain(|pod| {
        pod.ray().node_type.is_some() == has_ray
            && !(pod.job_set_index().is_some() && pod.is_dead())
    });
    pods.sort_by_cached_key(|pod| pod.display_order());
    let pod = pods.get(args.rank).with_context(|| {
        format!(
            "{key} has {}, and so no rank {}; `heliostat status` shows them",
            text::counted(pods.len(), "pod"),
            args.rank
        )
    })?;
    ensure!(
        pod.running_since().is_some(),
        "pod {} is {}, so nothing can run in it",
        pod.meta.name,
        pod_state(pod)
    );
    let container = pod.containers.first().map(|main| &*main.name).unwrap_or_default();
    let given = Vec::from_iter(args.command.iter().map(String::as_str));
    let command = if given.is_empty() { &SHELL[..] } else { &given };

    eprintln!("in pod {}", pod.meta.name);
    let has_terminal = stdin().is_terminal() && stdout().is_terminal();
    let sizes = has_terminal.then(sizes).transpose()?;
    has_terminal.then(terminal::enable_raw_mode).transpose()?;
    let code =
        api.exec_interactive(&pod.meta.key(Kind::POD), container, command, input(), sizes).await;
    has_terminal.then(terminal::disable_raw_mode).transpose()?;
    Ok(ExitCode::from(code.with_context(|| format!("cannot run in pod {}", pod.meta.name))?))
}

/// A read of standard input cannot be cancelled, so it gets a thread that nothing waits for.
fn input() -> impl Stream<Item = Vec<u8>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(count @ 1..) = stdin().read(&mut buffer)
            && sender.blocking_send(buffer[..count].to_vec()).is_ok()
        {}
    });
    stream::unfold(receiver, async |mut receiver| {
        receiver.recv().await.map(|bytes| (bytes, receiver))
    })
}

fn sizes() -> std::io::Result<impl Stream<Item = (u16, u16)>> {
    let changes = stream::unfold(signal(SignalKind::window_change())?, async |mut it| {
        it.recv().await.map(|()| ((), it))
    });
    Ok(stream::iter([()]).chain(changes).filter_map(async |()| terminal::size().ok()))
}
