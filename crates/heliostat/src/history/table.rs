//! Runs as a table, and one run as a timeline.

use inspect::history::words::{self, duration, hours, percent};
use jiff::Timestamp;
use model::diagnosis::Diagnosis;
use model::run::{Attempt, Run};
use model::time::Time;
use text::{QUOTE_LIMIT, line};

use crate::output::table;

const WHY_IN_A_LIST: usize = 100;
const EARLIER_RUNS: usize = 10;

fn cells<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(str::to_owned).to_vec()
}

fn ago(run: &Run, now: Timestamp) -> String {
    let seconds = |end: Time| now.duration_since(end.timestamp()).as_secs();
    run.status.ended_at.map(|end| format!("{} ago", duration(seconds(end)))).unwrap_or_default()
}

pub fn list(runs: &[Run], namespace: Option<&str>, now: Timestamp) -> String {
    if runs.is_empty() {
        return format!(
            "No runs{}.\n",
            namespace.map(|it| format!(" in namespace {it}")).unwrap_or_default()
        );
    }
    let header =
        cells(["NAMESPACE", "NAME", "RESULT", "ATTEMPTS", "ENDED", "TOOK", "ACCEL-HOURS", "WHY"]);
    let row = |run: &Run| {
        vec![
            line(&run.metadata.namespace, 63),
            run.workload(),
            run.status.result.to_string(),
            run.status.attempt_count.to_string(),
            ago(run, now),
            duration(run.status.seconds.total()),
            hours(run.status.accelerator_seconds.total()),
            line(&run.why(), WHY_IN_A_LIST),
        ]
    };
    let rows = [header].into_iter().chain(runs.iter().map(row));
    table(&Vec::from_iter(rows.map(|row| row[usize::from(namespace.is_some())..].to_vec())))
}

pub fn timeline(run: &Run) -> String {
    let (spec, status) = (&run.spec, &run.status);
    let attempts = text::counted(status.attempt_count.max(0) as usize, "attempt");
    let title = format!(
        "{}: {}, after {} in {attempts}\n",
        run.workload(),
        status.result,
        duration(status.seconds.total())
    );
    let facts = [
        ("run", &run.metadata.name),
        ("created", &spec.created_at.to_string()),
        ("queue", &spec.queue),
        ("owner", &spec.owner),
        ("submitted by", &spec.submitted_by),
        ("image", &spec.images.join(", ")),
        ("command", &spec.command),
    ];
    let facts = facts.iter().filter(|(_, value)| !value.is_empty());
    let facts = facts.map(|(name, value)| vec![format!("  {name}:"), line(value, QUOTE_LIMIT)]);
    let mut paragraphs = vec![title + &table(&Vec::from_iter(facts))];
    let mut next = 1;
    for attempt in &status.attempts {
        let dropped = usize::try_from(attempt.number.saturating_sub(next)).unwrap_or_default();
        paragraphs.extend(
            (dropped > 0).then(|| format!("({} not kept)\n", text::counted(dropped, "attempt"))),
        );
        paragraphs.push(of_attempt(attempt));
        next = attempt.number.saturating_add(1);
    }
    paragraphs.push(where_time_went(run));
    paragraphs.extend(match &status.diagnosis {
        Some(it) => Some(format!(
            "{}\nfix: {}\n",
            headline(it),
            text::lines(&it.fix, 2 * QUOTE_LIMIT).trim_end()
        )),
        None => Some(run.why() + "\n").filter(|why| why.len() > 1),
    });
    paragraphs.join("\n")
}

fn headline(diagnosis: &Diagnosis) -> String {
    let label = format!("{:?}[{}]", diagnosis.severity, diagnosis.code).to_lowercase();
    line(&format!("{label}: {}", diagnosis.summary), QUOTE_LIMIT)
}

fn of_attempt(attempt: &Attempt) -> String {
    let Attempt { number, result, started_at, ended_at, .. } = attempt;
    let periods =
        attempt.timeline.iter().map(|it| format!("{} {}", it.activity, duration(it.seconds)));
    let lines = [Vec::from_iter(periods).join(" > "), words::pods(attempt)]
        .into_iter()
        .filter(|it| !it.is_empty());
    let lines = lines.chain(attempt.exits.iter().map(|exit| format!("{} {exit}", exit.at)));
    let lines =
        lines.chain(attempt.diagnoses.iter().map(|it| format!("{} {}", it.since, headline(it))));
    lines.fold(format!("attempt {number}: {result}, {started_at} to {ended_at}\n"), |text, line| {
        text + "  " + &line + "\n"
    })
}

fn where_time_went(run: &Run) -> String {
    let (seconds, accelerators) = (&run.status.seconds, &run.status.accelerator_seconds);
    let row = |name: String, amount: i64, held: i64| {
        vec![name, duration(amount), format!("{:.0}%", percent(amount, seconds)), hours(held)]
    };
    let mut rows = vec![cells(["ACTIVITY", "TIME", "SHARE", "ACCEL-HOURS"])];
    rows.extend(
        seconds.iter().map(|(it, amount)| row(it.to_string(), amount, accelerators.get(it))),
    );
    rows.push(row("total".to_owned(), seconds.total(), accelerators.total()));
    table(&rows)
}

pub fn earlier(runs: &[Run], now: Timestamp) -> String {
    let row = |run: &Run| {
        vec![
            format!("  {}", line(&run.metadata.name, 253)),
            run.status.result.to_string(),
            ago(run, now),
        ]
    };
    match Vec::from_iter(runs.iter().take(EARLIER_RUNS).map(row)) {
        rows if rows.is_empty() => String::new(),
        rows => format!("\nEarlier runs with this name, for --run:\n{}", table(&rows)),
    }
}
