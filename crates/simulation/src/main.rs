//! Runs one seed and prints what happened, or many and prints what they reached.

use std::io::{self, Write};
use std::num::ParseIntError;
use std::ops::Range;
use std::process::ExitCode;

use clap::Parser;
use heliostat_simulation::{CoveragePoint, Outcome, run_all, run_focused, run_workload};

/// Runs the real operator in a modelled cluster with faults. Exits 1 if an invariant is violated.
#[derive(Parser)]
struct Arguments {
    /// One seed, whose trace is printed, or FIRST..END
    #[arg(value_parser = seeds)]
    seeds: Range<u64>,
    /// How many seeds to run at once
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// Run only these workloads, in turn, as the coverage report names them
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<CoveragePoint>,
    /// Inject only these faults, at high rates
    #[arg(long, value_delimiter = ',', requires = "workloads")]
    faults: Vec<CoveragePoint>,
}

const MOST_SEEDS: u64 = 100_000_000;

fn seeds(text: &str) -> Result<Range<u64>, String> {
    let number = |text: &str| {
        text.parse().map_err(|error: ParseIntError| format!("{text:?} is no seed: {error}"))
    };
    let seeds = match text.split_once("..") {
        Some((first, end)) => number(first)?..number(end)?,
        None => number(text).map(|seed: u64| seed..seed.saturating_add(1))?,
    };
    let is_usable = (1..=MOST_SEEDS).contains(&seeds.end.saturating_sub(seeds.start));
    is_usable.then_some(seeds).ok_or(format!("give 1 to {MOST_SEEDS} seeds; END is not among them"))
}

fn main() -> ExitCode {
    let Arguments { seeds, threads, workloads, faults } = Arguments::parse();
    let run = |seed: u64, is_traced| match seed
        .checked_rem(workloads.len() as u64)
        .map(|turn| workloads[turn as usize])
    {
        Some(workload) if !faults.is_empty() => run_focused(seed, workload, &faults),
        workload => run_workload(seed, workload, is_traced),
    };
    let result = match seeds.collect::<Vec<_>>()[..] {
        [seed] => run(seed, true).and_then(|outcome| replay(seed, &outcome)),
        ref seeds => survey(seeds, threads, |seed| run(seed, false)),
    };
    match result {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

fn replay(seed: u64, outcome: &Outcome) -> io::Result<bool> {
    let verdict =
        outcome.violation.as_ref().map_or("every invariant holds".to_owned(), ToString::to_string);
    writeln!(io::stdout(), "{}\nseed {seed}: {verdict}", outcome.trace.join("\n"))?;
    Ok(outcome.violation.is_none())
}

fn survey(
    seeds: &[u64],
    threads: usize,
    run: impl Fn(u64) -> io::Result<Outcome> + Sync,
) -> io::Result<bool> {
    let summary =
        run_all(seeds, threads, run, |seed, violation| eprintln!("seed {seed}: {violation}"))?;
    writeln!(
        io::stdout(),
        "{}{} of {} seeds failed",
        summary.coverage,
        summary.violations.len(),
        seeds.len()
    )?;
    Ok(summary.violations.is_empty())
}
