//! A workload's pods as a grid, by node. Nodes with trouble come first.

use std::collections::BTreeMap;
use std::sync::Arc;

use inspect::status::pod_state;
use maud::{Markup, html};
use model::disruption::Outcome;
use model::names::url_segment;
use model::view::Pod;

use super::parts::{Tone, badge};

/// With more pods, a cell is a small square without its name.
const MOST_NAMED: usize = 48;
const MOST_LISTED: usize = 20;
const LEGEND: [(Tone, &str); 5] = [
    (Tone::Error, "failed"),
    (Tone::Warning, "disrupted or restarted"),
    (Tone::Waiting, "waiting"),
    (Tone::Good, "running"),
    (Tone::Quiet, "finished"),
];

fn tone(pod: &Pod) -> Tone {
    let main = pod.containers.first();
    let is_crashing = main.is_some_and(|it| {
        it.state.running.is_none() && it.last_exit().is_some_and(|end| end.exit_code != 0)
    });
    match pod.outcome() {
        _ if pod.rank().is_some_and(|rank| rank.is_stopped) => Tone::Quiet,
        Outcome::Finished | Outcome::Deleted => Tone::Quiet,
        Outcome::Disrupted(_) => Tone::Warning,
        Outcome::Failed => Tone::Error,
        Outcome::Active if is_crashing => Tone::Error,
        Outcome::Active if pod.marked_unready_at.is_some() => Tone::Warning,
        Outcome::Active if !pod.is_ready() => Tone::Waiting,
        Outcome::Active if main.is_some_and(|it| it.restart_count > 0) => Tone::Warning,
        Outcome::Active => Tone::Good,
    }
}

/// Such as `worker-3`.
fn short_name(pod: &Pod) -> String {
    match (pod.rank(), pod.job_set_index(), pod.ray().node_type) {
        (Some(rank), _, _) => format!("{}-{}", rank.role, rank.index),
        (_, Some(index), _) => format!("{}-{}", index.job, index.completion.unwrap_or_default()),
        (_, _, Some(node)) => node.as_str().to_owned(),
        _ => pod.containers.first().map(|main| main.name.to_string()).unwrap_or_default(),
    }
}

pub fn grid(pods: &[Arc<Pod>], path: &str) -> Markup {
    let mut pods = Vec::from_iter(pods.iter().map(|pod| (&**pod, tone(pod))));
    pods.sort_by_cached_key(|(pod, _)| pod.display_order());
    let mut by_node = BTreeMap::<&str, Vec<_>>::new();
    pods.iter().for_each(|it| by_node.entry(&it.0.node).or_default().push(it));
    let mut nodes = Vec::from_iter(by_node);
    nodes.sort_by_key(|(_, pods)| pods.iter().map(|(_, tone)| *tone).min().min(Some(Tone::Good)));
    let troubled = Vec::from_iter(pods.iter().filter(|(_, tone)| *tone <= Tone::Warning));
    let is_dense = pods.len() > MOST_NAMED;
    let log_link = |pod: &Pod| format!("{path}?pod={}#logs", url_segment(&pod.meta.name));
    html! {
        @if !pods.is_empty() {
            section {
                div.title {
                    h2 { "Pods by node" }
                    span.legend {
                        @for (tone, name) in LEGEND {
                            @let count = pods.iter().filter(|it| it.1 == tone).count();
                            @if count > 0 { span { span.cell.(tone.class()) {} (count) " " (name) } }
                        }
                    }
                }
                div.nodes.dense[is_dense] {
                    @for (node, pods) in nodes {
                        div.node {
                            small title=(node) { (if node.is_empty() { "no node yet" } else { node }) }
                            div {
                                @for (pod, tone) in pods {
                                    // The keyboard reaches a dense grid's pods through the log's own field.
                                    @let label = format!("{}: {}", pod.meta.name, pod_state(pod));
                                    a.cell.(tone.class()) href=(log_link(pod)) title=(label) aria-label=(label) tabindex=[is_dense.then_some(-1)] {
                                        @if !is_dense { (short_name(pod)) }
                                    }
                                }
                            }
                        }
                    }
                }
                @if !troubled.is_empty() {
                    ul.pods {
                        @for (pod, tone) in troubled.iter().take(MOST_LISTED) {
                            li {
                                (badge(&pod_state(pod), *tone)) " " a href=(log_link(pod)) { (pod.meta.name) } " "
                                span.muted { (text::line(&trouble(pod), 300)) }
                            }
                        }
                        @if troubled.len() > MOST_LISTED { li.muted { "and " (troubled.len() - MOST_LISTED) " more" } }
                    }
                }
            }
        }
    }
}

fn trouble(pod: &Pod) -> String {
    match pod.disruption() {
        Some(disruption) => disruption.what_happened(),
        None if pod.marked_unready_at.is_some() => {
            format!("node {} has stopped reporting", pod.node)
        }
        None => format!("on {}: {}", pod.node, pod.termination_cause()),
    }
}
