//! A status as a table or a tree.

use jiff::Timestamp;
use model::time::Time;
use text::{QUOTE_LIMIT, counted};

use inspect::status::{LogTail, Node, Scope, Status};

use crate::output::table;

/// The length limit of the reason in the list view. The tree view shows the whole text.
const WHY_IN_A_LIST: usize = 120;

pub fn of(status: &Status, scope: &Scope, now: Timestamp) -> String {
    let body = match (scope, &*status.workloads) {
        (Scope::All(None), []) => "No workloads.\n".to_owned(),
        (Scope::All(Some(namespace)), []) => format!("No workloads in namespace {namespace}.\n"),
        (Scope::All(namespace), workloads) => list(workloads, namespace.is_none(), now),
        (Scope::One(key), []) => format!("{key} has been deleted.\n"),
        (Scope::One(_), [root, ..]) => tree(root, now),
    };
    let quote = |it: &LogTail| {
        it.lines
            .iter()
            .fold(format!("\nlog of {}:\n", it.source), |text, line| text + "  " + line + "\n")
    };
    let body = body
        + &status.log.as_ref().filter(|it| !it.lines.is_empty()).map(quote).unwrap_or_default();
    status.unchecked.iter().fold(body, |text, gap| text + "not checked: " + gap + "\n")
}

fn list(workloads: &[Node], shows_namespaces: bool, now: Timestamp) -> String {
    let row = |node: &Node| {
        let pods = node
            .pods
            .as_ref()
            .map(|pods| format!("{}/{}", pods.ready, pods.total))
            .unwrap_or_default();
        let why = text::line(&node.why, WHY_IN_A_LIST);
        [node.namespace.clone(), name(node), node.state.clone(), pods, age(node.created, now), why]
    };
    let header = ["NAMESPACE", "NAME", "STATE", "PODS", "AGE", "WHY"].map(str::to_owned);
    let rows = [header].into_iter().chain(workloads.iter().map(row));
    table(&rows.map(|row| row[usize::from(!shows_namespaces)..].to_vec()).collect::<Vec<_>>())
}

fn tree(root: &Node, now: Timestamp) -> String {
    let mut rows = vec![["NAME", "STATE", "AGE", "DETAILS"].map(str::to_owned).to_vec()];
    branch(root, ("", ""), now, &mut rows);
    let explanation = match &root.diagnosis {
        Some(it) => {
            let label = format!("{:?}[{}]", it.severity, it.code.sanitized()).to_lowercase();
            let (summary, fix) =
                (text::line(&it.summary, 2 * QUOTE_LIMIT), text::lines(&it.fix, 2 * QUOTE_LIMIT));
            format!("\n{label}: {summary}\nfix: {}\n", fix.trim_end())
        }
        None if root.why.is_empty() => String::new(),
        None => format!("\n{}\n", root.why),
    };
    table(&rows) + &explanation
}

/// Adds the rows of `node` and its descendants. `margins` are the tree prefixes of the node's own
/// row and of its descendants' rows.
fn branch(node: &Node, margins: (&str, &str), now: Timestamp, rows: &mut Vec<Vec<String>>) {
    rows.push(vec![
        margins.0.to_owned() + &name(node),
        node.state.clone(),
        age(node.created, now),
        details(node),
    ]);
    for (index, child) in node.children.iter().enumerate() {
        let (own, below) = if index + 1 == node.children.len() {
            ("└─ ", "   ")
        } else {
            ("├─ ", "│  ")
        };
        branch(child, (&[margins.1, own].concat(), &[margins.1, below].concat()), now, rows);
    }
}

fn details(node: &Node) -> String {
    let pods = node
        .pods
        .iter()
        .filter(|it| it.total > 0)
        .map(|it| format!("{}/{} pods ready", it.ready, it.total));
    let code = node.diagnosis.iter().map(|it| it.code.sanitized().to_string());
    let ip = Some(node.ip.clone()).filter(|ip| !ip.is_empty());
    let restarts =
        node.restarts.filter(|&count| count > 0).map(|count| counted(count as usize, "restart"));
    let ports =
        node.endpoints.iter().map(|it| format!("{} :{}", it.name, it.port).trim().to_owned());
    pods.chain(code).chain(ip).chain(restarts).chain(ports).collect::<Vec<_>>().join(", ")
}

/// `kind/name`, as kubectl and the other commands accept it.
fn name(node: &Node) -> String {
    format!("{}/{}", node.kind.to_lowercase(), node.name)
}

pub fn age(created: Time, now: Timestamp) -> String {
    let seconds = now.duration_since(created.timestamp()).as_secs().max(0);
    let unit = [(86_400, 'd'), (3600, 'h'), (60, 'm')]
        .into_iter()
        .find(|(length, _)| seconds >= 2 * length);
    let (length, letter) = unit.unwrap_or((1, 's'));
    format!("{}{letter}", seconds / length)
}
