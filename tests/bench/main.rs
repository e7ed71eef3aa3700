//! One trial of the benchmark, on a fresh cluster. `cargo xtask bench` runs it, and reads the
//! figures that it prints.
//!
//! Its one argument is JSON: the `work`, and a `contender` as [`Contender::from`] takes it.

#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic is how a trial fails"
)]

mod clusters;
mod commands;
mod contender;
mod faults;
mod history;
mod jobs;
mod limit;
mod load;
mod process;
mod ray_jobs;

use std::time::Instant;

use heliostat_tests::*;

use self::contender::Contender;

fn main() {
    let trial = std::env::args().nth(1).and_then(|json| serde_json::from_str::<Value>(&json).ok());
    let trial = trial.expect("run `cargo xtask bench`");
    let home = if trial["work"] == "faults" { Namespace::exclusive() } else { Namespace::fresh() };
    let contender = &Contender::from(&trial["contender"], &home);
    match trial.text("/work") {
        "calibrate" => limit::calibrate(contender),
        "clusters" => clusters::at_scale(contender, 1000),
        "few-clusters" => clusters::at_scale(contender, 100),
        "steady" => clusters::steady(contender),
        "fairness" => clusters::beside_a_giant(contender),
        "ranks" => jobs::many_ranks(contender),
        "job-set" => jobs::large_job_set(contender),
        "ray-job" => ray_jobs::on_real_ray(contender),
        "restart" => jobs::restart_of_many_ranks(contender),
        "reading" => commands::read_a_fleet(contender),
        "large-fleet" => process::large_fleet(contender),
        "faults" => faults::ddp(contender, &home),
        "history" => history::many_finished_jobs(contender),
        "run" => commands::run_a_folder(contender),
        "unused-kinds" => process::unused_kinds(contender),
        "start" => process::start(contender),
        "failover" => process::failover(contender),
        work => panic!("there is no work called {work:?}"),
    }
}

fn record(measure: &str, value: f64) {
    println!("{}", json!({"measure": measure, "value": value}));
}

fn seconds_for(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}
