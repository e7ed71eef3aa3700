//! Streams a workload's log to the page, as one JSON object on each line.

use std::convert::Infallible;

use axum::body::Body;
use client::Api;
use futures::StreamExt;
use inspect::LiveSnapshot;
use inspect::logs::{self, Options, Output};
use model::kind::Key;
use serde_json::json;
use tokio::sync::mpsc;

const BUFFERED_LINES: usize = 512;
/// The page starts with about this many lines, shared among the pods.
const FIRST_LINES: usize = 5000;
const LEAST_LINES_OF_A_POD: usize = 20;
const LINE_LIMIT: usize = 8 << 10;

/// The log ends when the browser closes the connection.
pub fn stream(api: Api, key: Key, pod: Option<String>) -> Body {
    let (sender, receiver) = mpsc::channel(BUFFERED_LINES);
    let (failure, has_failed) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        let read = async {
            let live = LiveSnapshot::of_one(&api, &key).await?;
            let pods = if pod.is_some() { 1 } else { live.snapshot().pods(&key).len().max(1) };
            let last_lines = Some((FIRST_LINES / pods).max(LEAST_LINES_OF_A_POD) as i64);
            logs::read(
                &api,
                live,
                &key,
                &Options { follows: true, last_lines, pod, is_quiet_at_end: false },
                sender.clone(),
            )
            .await
        };
        let result = tokio::select! {
            result = read => result,
            () = sender.closed() => Ok(()),
        };
        if let Err(error) = result {
            sender.send(Output::Note(format!("{error:#}"))).await.ok();
            failure.send(()).ok();
        }
    });
    let outputs =
        futures::stream::unfold(receiver, async |mut it| it.recv().await.map(|next| (next, it)));
    let chunks = outputs
        .ready_chunks(BUFFERED_LINES)
        .map(|outputs| outputs.into_iter().map(to_json).collect::<String>());
    let ending = futures::stream::once(has_failed).filter_map(async |it| it.ok());
    let ending = ending.map(|()| {
        format!("{}\n", json!({"text": "trying again", "isNote": true, "hasFailed": true}))
    });
    Body::from_stream(chunks.chain(ending).map(Ok::<_, Infallible>))
}

fn to_json(output: Output) -> String {
    let object = match output {
        Output::Line { label, line } => {
            let text = line.plain();
            json!({"label": label, "text": text[..text.floor_char_boundary(LINE_LIMIT)]})
        }
        Output::Note(note) => json!({"text": text::line(&note, LINE_LIMIT), "isNote": true}),
    };
    format!("{object}\n")
}
