//! One run: a period with faults, then one without, until the cluster converges and writes stop.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use client::Api;
use fastrand::Rng;
use model::kind::Kind;
use operator::{HistoryLimits, HistoryOptions, Options};
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;

use crate::api::NAMESPACE;
use crate::clock::{self, Millis, SECOND};
use crate::coverage::{Coverage, CoveragePoint};
use crate::faults::Faults;
use crate::invariants::Violation;
use crate::network::{Connection, LONGEST_TRIP, Shared};
use crate::process::{Process, ProcessId};
use crate::trace::Trace;
use crate::user::Scenario;
use crate::world::World;

const TICK: Millis = 500;
// A process is replaced one tick after it ends. Its last request must have arrived by then.
const _: () = assert!(LONGEST_TRIP < TICK);

pub struct Outcome {
    /// The first violation, which ends the run.
    pub violation: Option<Violation>,
    pub coverage: Coverage,
    /// Empty unless it was asked for.
    pub trace: Vec<String>,
}

#[derive(Default)]
pub struct Summary {
    /// By seed.
    pub violations: Vec<(u64, Violation)>,
    pub coverage: Coverage,
}

/// Fails only if the tokio runtime cannot be built.
pub fn run(seed: u64, is_traced: bool) -> io::Result<Outcome> {
    run_workload(seed, None, is_traced)
}

/// Like [`run`], but with this workload if one is given.
pub fn run_workload(
    seed: u64,
    workload: Option<CoveragePoint>,
    is_traced: bool,
) -> io::Result<Outcome> {
    let mut rng = seeded(seed);
    let scenario = match workload {
        Some(mark) => Scenario::of(mark, &mut rng),
        None => Scenario::choose(&mut rng),
    };
    let mut faults = Faults::choose(&mut rng);
    if scenario.kind == Kind::RAY_SERVICE {
        // An upgrade needs a service that is up, and then a second cluster.
        faults.end += 15 * SECOND;
    }
    // Cover both cases: without leader election a new process acts at once, and with it a standby
    // takes over with a cache that it filled long before.
    let has_election = rng.u8(..5) < 2;
    in_virtual_time(
        World::new(scenario, faults, rng, Trace(is_traced.then(Vec::new))),
        has_election,
    )
}

/// Runs one workload under a few faults at high rates. This reproduces in tens of seeds a bug that
/// `run` needs thousands to find.
pub fn run_focused(
    seed: u64,
    workload: CoveragePoint,
    faults: &[CoveragePoint],
) -> io::Result<Outcome> {
    let mut rng = seeded(seed);
    let world = World::new(
        Scenario::of(workload, &mut rng),
        Faults::only(faults),
        rng,
        Trace(Some(Vec::new())),
    );
    in_virtual_time(world, faults.contains(&CoveragePoint::Handover))
}

fn seeded(seed: u64) -> Rng {
    let mut rng = Rng::with_seed(seed);
    // The operator draws names from this thread's generator.
    fastrand::seed(rng.u64(..));
    rng
}

fn in_virtual_time(world: World, has_election: bool) -> io::Result<Outcome> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    Ok(runtime.block_on(simulate(Shared::new(world), has_election)))
}

/// Runs many seeds in parallel, and calls `on_violation` for each violation as it is found.
pub fn run_all(
    seeds: &[u64],
    threads: usize,
    run: impl Fn(u64) -> io::Result<Outcome> + Sync,
    on_violation: impl Fn(u64, &Violation) + Sync,
) -> io::Result<Summary> {
    let (next, summary) = (AtomicUsize::new(0), Mutex::new(Ok(Summary::default())));
    let work = || {
        while let Some(&seed) = seeds.get(next.fetch_add(1, Ordering::Relaxed)) {
            match (run(seed), &mut *summary.lock()) {
                (Ok(Outcome { violation, coverage, .. }), Ok(summary)) => {
                    summary.coverage.add(&coverage);
                    summary.violations.extend(
                        violation.inspect(|it| on_violation(seed, it)).map(|it| (seed, it)),
                    );
                }
                (Err(error), summary) => *summary = Err(error),
                (_, Err(_)) => return,
            }
        }
    };
    std::thread::scope(|scope| (0..threads.max(1)).for_each(|_| drop(scope.spawn(work))));
    let mut summary = summary.into_inner()?;
    summary.violations.sort_by_key(|(seed, _)| *seed);
    Ok(summary)
}

async fn simulate(shared: Shared, has_election: bool) -> Outcome {
    clock::start();
    let mut replicas = if has_election { vec![None, None] } else { vec![None] };
    loop {
        {
            let world = &mut *shared.lock();
            for replica in &mut replicas {
                *replica = match replica.take() {
                    Some(running) => Replica::supervise(running, world),
                    None => Some(Replica::start(&shared, world, has_election)),
                };
            }
            world.tick();
            if world.is_over() {
                let (violation, coverage) =
                    (world.checker.violation.take(), world.checker.coverage.clone());
                return Outcome {
                    violation,
                    coverage,
                    trace: world.trace.0.take().unwrap_or_default(),
                };
            }
        }
        clock::sleep(TICK).await;
    }
}

/// A running operator.
struct Replica {
    process: ProcessId,
    task: AbortHandle,
    shutdown: CancellationToken,
}

impl Replica {
    fn start(shared: &Shared, world: &mut World, has_election: bool) -> Replica {
        let process = world.processes.len();
        world.processes.push(Process::new(&world.server));
        world.trace.note(world.server.now, format_args!("operator {process}"), || "starts");
        let api = Api::from_client(Connection { world: shared.clone(), process }.client());
        let shutdown = CancellationToken::new();
        let task = tokio::spawn(operator::run(
            api,
            options(world.scenario.kinds(), has_election),
            shutdown.clone(),
        ));
        Replica { process, task: task.abort_handle(), shutdown }
    }

    /// Returns `None` once the process has ended.
    fn supervise(self, world: &mut World) -> Option<Replica> {
        if self.task.is_finished() && !self.shutdown.is_cancelled() {
            world.checker.note_panic(self.process);
        }
        if self.task.is_finished() || !world.processes[self.process].is_alive {
            world.processes[self.process].is_alive = false;
            self.task.abort();
            return None;
        }
        let leads = world.leader.is_none_or(|leader| leader == self.process);
        if leads && !self.shutdown.is_cancelled() && world.strikes(CoveragePoint::Handover) {
            world.note_fault(CoveragePoint::Handover, || {
                format!("operator {} is told to stop", self.process)
            });
            self.shutdown.cancel();
        }
        Some(self)
    }
}

fn options(kinds: Vec<Kind>, has_election: bool) -> Options {
    Options {
        kinds,
        namespaces: Vec::new(),
        health_address: None,
        metrics_address: None,
        status_address: None,
        workload_metrics: false,
        lease_namespace: has_election.then(|| NAMESPACE.to_owned()),
        catch_up_from: 3,
        ignore_upstream_operators: true,
        use_kubernetes_proxy: true,
        history: Some(HistoryOptions {
            limits: HistoryLimits::default(),
            saves_logs: true,
            bucket: None,
        }),
        cluster_domain: Some("cluster.local".to_owned()),
        settings: plan::Settings::default(),
        clock: || clock::timestamp(clock::elapsed()),
    }
}
