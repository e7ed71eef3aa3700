//! Jobs in virtual time, each given by the seconds at which its ranks print.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::json;

use super::*;

const DAY: i64 = 24 * 3600;

fn at(second: i64) -> Time {
    Timestamp::from_second(second).unwrap().into()
}

#[derive(Clone, Default)]
struct Job {
    watch: Watch,
    /// The times of each rank's lines, in order.
    lines: BTreeMap<usize, Vec<i64>>,
    /// How far the nodes' clock is ahead.
    skew: i64,
    unreadable_rank: Option<usize>,
}

#[derive(Debug, Default)]
struct Run {
    /// The seconds at which a stall was reported.
    alarms: Vec<i64>,
    timed_out_at: Option<i64>,
    reads: i64,
    bytes: i64,
    output: Output,
}

impl Job {
    fn of(ranks: usize, lines: impl IntoIterator<Item = i64>) -> Job {
        let pod = |index| {
            let pod =
                json!({"metadata": {"name": format!("{index:04}"), "uid": format!("{index}")}});
            serde_json::from_value(pod).unwrap()
        };
        let watch = Watch { pods: (0..ranks).map(pod).collect(), ..Watch::default() };
        Job { watch, ..Job::default() }.with(0, lines)
    }

    fn with(mut self, rank: usize, lines: impl IntoIterator<Item = i64>) -> Job {
        self.lines.insert(rank, lines.into_iter().collect());
        self
    }

    /// A sweep reads 16 logs a second.
    fn run(&self, from: i64, until: i64) -> Run {
        let started_at = at(self.skew);
        let mut detector = Detector::new(Watch { started_at, ..self.watch.clone() });
        let (mut run, mut sixteenths) = (Run::default(), from * 16);
        loop {
            let read = detector.next_read().unwrap();
            sixteenths = (sixteenths + 1).max(read.due_at.seconds_since(at(0)) * 16);
            let now = sixteenths / 16;
            if now > until {
                return run;
            }
            let rank = read.pod.meta.uid.parse().unwrap();
            let all = self.lines.get(&rank).map_or(&[][..], Vec::as_slice);
            let printed = &all[..all.partition_point(|second| *second <= now)];
            let tail = &printed[printed.len().saturating_sub(read.lines as usize)..];
            let times = tail.iter().map(|second| at(second + self.skew));
            let times: Vec<_> = times.filter(|time| *time >= read.since).collect();
            let is_readable = self.unreadable_rank != Some(rank);
            detector.record(&read, is_readable.then_some(&times[..]), at(now));

            let output = detector.output().unwrap_or_else(|| run.output.clone());
            let before = std::mem::replace(&mut run.output, output);
            let stall = run.output.stall();
            run.alarms.extend(stall.filter(|_| before.stall().is_none()).map(|_| now));
            run.timed_out_at =
                run.timed_out_at.or(stall.filter(|it| it.has_timed_out).map(|_| now));
            run.reads += 1;
            run.bytes += read.bytes.min(100 * times.len() as i64);
        }
    }
}

fn every(seconds: usize, from: i64, until: i64) -> impl Iterator<Item = i64> + Clone {
    (from..=until).step_by(seconds)
}

fn chatty(from: i64, until: i64) -> impl Iterator<Item = i64> {
    (from..=until).flat_map(|second| [second; 50])
}

/// A day of steps of 2 s, with these pauses in turn after every ten minutes of steps.
fn with_pauses(pauses: impl IntoIterator<Item = i64>) -> Vec<i64> {
    let (mut lines, mut start) = (Vec::new(), 10);
    for pause in pauses {
        lines.extend(every(2, start, start + 600));
        start += 600 + pause;
        if start > DAY {
            break;
        }
    }
    lines
}

#[test]
fn a_job_that_printed_every_few_seconds_is_reported_within_a_minute() {
    for ranks in [1, 3, 64, 1000] {
        for last in 90..110 {
            let start_up = [2, 6, 26, 31, 68];
            let jobs = [
                Job::of(ranks, every(1, last - 20, last)),
                Job::of(ranks, start_up.into_iter().chain(every(5, last - 20, last))),
                Job::of(ranks, chatty(last - 60, last)),
                Job::of(ranks, start_up).with(ranks - 1, every(2, last - 60, last)),
            ];
            for (index, job) in jobs.iter().enumerate() {
                let alarms = job.run(0, 400).alarms;
                let is_timely = matches!(alarms[..], [at] if (35..=60).contains(&(at - last)));
                assert!(is_timely, "job {index} of {ranks} ranks ends at {last}: {alarms:?}");
            }
        }
    }
}

/// `docs/hangs.md` reports these counts.
#[test]
fn healthy_jobs_raise_at_most_two_alarms_in_a_day() {
    let bursts = every(120, 30, DAY).flat_map(|start| every(1, start, start + 8));
    let uneven = (0..).map(|turn| 60 + turn * 7919 % 540);
    let jobs = [
        ("never prints", Job::of(4, []), 0),
        ("prints a banner", Job::of(4, [3, 4, 9, 15]), 0),
        ("steps of 45 s", Job::of(4, every(45, 20, DAY)), 0),
        ("steps of 20 min", Job::of(4, every(1200, 20, DAY)), 0),
        ("bursts", Job::of(4, bursts), 0),
        ("compiles for 15 min", Job::of(4, [3, 9].into_iter().chain(every(2, 909, DAY))), 0),
        ("only the last rank prints", Job::of(64, [3]).with(63, every(2, 20, DAY)), 0),
        ("another rank takes over", Job::of(8, every(2, 9, 600)).with(5, every(9, 605, DAY)), 0),
        ("checkpoints of 30 s", Job::of(4, with_pauses([30; 200])), 0),
        ("loads, then compiles", Job::of(4, every(1, 5, 60).chain(every(2, 960, DAY))), 1),
        ("evaluations of 5 min", Job::of(4, with_pauses([300; 200])), 1),
        ("checkpoints, evaluations", Job::of(4, with_pauses([60, 60, 900].repeat(50))), 2),
        ("pauses of 1 to 10 min", Job::of(4, with_pauses(uneven)), 2),
    ];
    let counts = jobs.iter().map(|(name, job, _)| (*name, job.run(0, DAY - 900).alarms.len()));
    assert_eq!(Vec::from_iter(counts), Vec::from_iter(jobs.iter().map(|it| (it.0, it.2))));
}

#[test]
fn a_stall_clears_when_any_rank_prints_and_is_remembered_as_a_pause() {
    let job = Job::of(3, every(1, 0, 100)).with(1, every(1, 300, 400));
    let run = job.run(0, 400);
    assert_eq!((run.alarms.len(), run.output.silence), (1, None));
    assert!((200..300).contains(&run.output.longest_pause), "{}", run.output.longest_pause);

    let mut next_attempt = Job::of(3, every(1, 0, 100).chain(every(1, 300, 400)));
    next_attempt.watch.longest_pause = run.output.longest_pause;
    assert_eq!(next_attempt.run(0, 400).alarms, [0; 0]);
}

#[test]
fn a_new_operator_process_finds_the_stall_again() {
    let mut job = Job::of(3, [3]).with(1, chatty(0, 100));
    job.watch.was_steady = true;
    let run = job.run(1000, 1030);
    let stall = run.output.stall().unwrap();
    assert!(stall.pod == "0001" && stall.since.seconds_since(at(100)).abs() <= 1, "{stall:?}");
    assert_eq!(run.output.longest_pause, 0);
}

#[test]
fn the_last_words_of_a_job_that_hung_are_not_remembered_as_a_pause() {
    let job = Job::of(3, every(1, 0, 100).chain([700, 701, 760]));
    assert_eq!(job.run(0, 780).output.longest_pause, 0);
}

#[test]
fn a_long_start_up_does_not_delay_the_report() {
    let job = Job::of(3, [1, 5, 25, 30, 90].into_iter().chain(every(3, 990, 1200)));
    assert!(matches!(job.run(0, 1500).alarms[..], [1235..=1260]));
}

#[test]
fn a_stall_is_reported_although_a_log_cannot_be_read_and_clears_when_any_rank_prints() {
    let job = Job::of(64, every(1, 0, 100)).with(40, every(1, 300, 500));
    let job = Job { unreadable_rank: Some(7), ..job };
    let run = job.run(0, 420);
    assert!(matches!(run.alarms[..], [140..=160]) && run.output.silence.is_none(), "{run:?}");
    assert_eq!(Job { unreadable_rank: Some(0), ..job }.run(0, 290).alarms, [0; 0]);
}

#[test]
fn a_timeout_needs_every_rank_to_be_silent_to_its_end() {
    let mut job = Job::of(200, every(1, 0, 100));
    job.watch.timeout = Some(300);
    assert!(job.run(0, 1000).timed_out_at.is_some_and(|at| (400..420).contains(&at)));
    assert_eq!(job.clone().with(77, [390]).run(0, 600).timed_out_at, None);
    assert_eq!(Job { unreadable_rank: Some(77), ..job.clone() }.run(0, 1000).timed_out_at, None);
    assert_eq!(job.with(0, [3, 9]).run(0, 1000).timed_out_at, None);
}

#[test]
fn a_nodes_wrong_clock_raises_no_alarm() {
    for skew in [-600, -45, 45] {
        let run = Job { skew, ..Job::of(2, every(12, 0, 3000)) }.run(0, 3200);
        assert!(matches!(run.alarms[..], [3030..=3100]), "{skew}: {:?}", run.alarms);
    }
}

#[test]
fn a_steady_job_costs_a_timestamp_every_ten_seconds() {
    let job = Job::of(1000, chatty(0, 4000));
    let (start, whole) = (job.run(0, 400), job.run(0, 4000));
    assert_eq!((whole.reads - start.reads, whole.bytes - start.bytes), (360, 360 * 40));
    assert!(start.bytes < 40_000, "{}", start.bytes);
}
