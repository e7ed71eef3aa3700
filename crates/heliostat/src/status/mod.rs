//! `heliostat status`

mod node;
mod quote;
#[cfg(test)]
mod tests;
mod text;

use std::io::{IsTerminal, Write, stdout};
use std::time::Duration;

use anyhow::Context;
use client::Api;
use jiff::Timestamp;
use diagnose::query::Query;
use model::kind::Key;
use serde::Serialize;

use self::node::Node;
use self::quote::Quote;
use crate::cluster::{ClusterArgs, Named, ScopeArgs};
use crate::report::{Format, print};
use crate::survey::Live;

/// The least time between two pictures, so that a burst of changes makes one.
const FRAME: Duration = Duration::from_millis(200);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(clap::Args)]
pub struct Args {
    /// One workload, such as rayjob/train [default: all in the namespace]
    #[arg(value_name = "KIND/NAME", conflicts_with = "all_namespaces")]
    workload: Option<Named>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Print it again after each change
    #[arg(short, long)]
    watch: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

enum Subject {
    /// In a namespace, or everywhere.
    All(Option<String>),
    One(Key),
}

#[derive(PartialEq, Serialize)]
struct Picture {
    workloads: Vec<Node>,
    /// The end of the log behind one workload's diagnosis.
    #[serde(skip_serializing_if = "Option::is_none")]
    log: Option<Quote>,
    /// What could not be read, and why.
    unchecked: Vec<String>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let api = args.cluster.connect().await?;
    let subject = match &args.workload {
        Some(named) => Subject::One(named.key(args.scope.one.resolve(&api))),
        None => Subject::All(args.scope.resolve(&api)),
    };
    let live = match &subject {
        Subject::All(namespace) => Live::of_all(&api, namespace.as_deref()).await?,
        Subject::One(key) => Live::of_one(&api, key).await?,
    };
    let mut view = View { api, subject, quoted: None };
    match args.output {
        _ if args.watch => watch(live, view, args.output).await,
        Format::Text => print(&text::of(&view.picture(&live).await, &view.subject, Timestamp::now())),
        Format::Json => print(&(serde_json::to_string_pretty(&view.picture(&live).await)? + "\n")),
    }
}

struct View {
    api: Api,
    subject: Subject,
    /// So that a watch reads each log once.
    quoted: Option<(Query, Result<Quote, String>)>,
}

impl View {
    async fn picture(&mut self, live: &Live) -> Picture {
        let (survey, mut unchecked) = (live.survey(), live.gaps());
        let Subject::One(key) = &self.subject else {
            return Picture { workloads: node::list(&survey), log: None, unchecked };
        };
        self.quoted = match (quote::wanted(&survey, key), self.quoted.take()) {
            (Some((_, wanted)), Some(known)) if known.0 == wanted => Some(known),
            (Some((source, wanted)), _) => Some((wanted.clone(), quote::read(&self.api, &source, &wanted).await)),
            (None, _) => None,
        };
        let log = self.quoted.as_ref().map(|(_, quote)| quote.clone());
        unchecked.extend(log.clone().and_then(Result::err));
        Picture { workloads: node::tree(&survey, key).into_iter().collect(), log: log.and_then(Result::ok), unchecked }
    }
}

/// A terminal is redrawn, also as ages grow. Anything else gets one picture for each change.
async fn watch(mut live: Live, mut view: View, format: Format) -> anyhow::Result<()> {
    let redraws = format == Format::Text && stdout().is_terminal();
    let mut shown = None;
    loop {
        let picture = view.picture(&live).await;
        let subject = &view.subject;
        if redraws || shown.as_ref() != Some(&picture) {
            let frame = match format {
                Format::Json => serde_json::to_string(&picture)? + "\n",
                Format::Text if redraws => CLEAR_SCREEN.to_owned() + &text::of(&picture, subject, Timestamp::now()),
                Format::Text => text::of(&picture, subject, Timestamp::now()) + "\n",
            };
            stdout().write_all(frame.as_bytes()).context("cannot write the output")?;
        }
        shown = Some(picture);
        tokio::time::sleep(FRAME).await;
        tokio::select! {
            () = live.changed() => {}
            () = tokio::time::sleep(5 * FRAME), if redraws => {}
        }
    }
}
