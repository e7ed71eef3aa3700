//! `cargo xtask bench`: gives each trial of `tests/bench` a fresh cluster, and prints the medians.

mod chart;
mod contender;
mod figures;
mod targets;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde_json::json;

use self::contender::{Contender, Name};
use self::figures::Figures;
use crate::cargo::{self, Profile};
use crate::cluster::{Cluster, Mode};
use crate::image::frameworks::{NSLOOKUP, PYTORCH};
use crate::image::workload::{RAY, Recipe};
use crate::process::Run;
use crate::{crds, paths, step};

#[derive(clap::Args)]
pub struct Args {
    /// A binary of KubeRay, the Training Operator or JobSet, to do the same work; may be repeated
    #[arg(long, value_name = "PATH")]
    peer: Vec<PathBuf>,
    /// Do only this work; may be repeated
    #[arg(long, value_name = "WORK", value_delimiter = ',')]
    only: Vec<Work>,
    /// How often each timed trial is run
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Also draw the comparisons, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Work {
    /// 1,000 RayClusters of 10 pods: time, CPU and memory
    Clusters,
    /// The same with 100
    FewClusters,
    /// One PyTorchJob of 1,000 workers
    Ranks,
    /// All ranks of such a job restarted
    Restart,
    /// One JobSet of 1,000 pods, created and restarted
    JobSet,
    /// A small cluster beside one of 5,000 pods
    Fairness,
    /// Start to ready at 100m CPU
    Start,
    /// From one leader to the next
    Failover,
    /// A trivial RayJob on real Ray
    RayJob,
    /// 1,000 clusters left alone, and then among unrelated objects
    Steady,
    /// Real DDP for ten minutes, through a drain, a preemption and a power cut
    Faults,
    /// 10,000 jobs that end, with and without the run history
    History,
    /// `heliostat run` with a folder of 1,000 files, beside `kubectl apply`
    Run,
    /// The memory that JobSet and TrainJob cost a cluster that has neither
    UnusedKinds,
    /// `status`, `doctor` and the web page, with 10,000 pods
    Reading,
    /// Memory with 50,000 pods, 5,000 nodes and 10,000 finished jobs
    LargeFleet,
}

impl Work {
    fn is_for(self, contender: &Contender) -> bool {
        match contender.name {
            Name::Heliostat => true,
            // Its default rate limit is above what the API server can do.
            Name::JobSet => self == Work::JobSet && !contender.is_tuned,
            Name::Limit => matches!(
                self,
                Work::Clusters | Work::FewClusters | Work::Ranks | Work::Restart | Work::RayJob
            ),
            Name::TrainingOperator if contender.is_tuned => self == Work::Ranks,
            Name::TrainingOperator => matches!(self, Work::Ranks | Work::Faults),
            // Tuning raises rate limits, which do not affect a single job, startup or idling.
            Name::KubeRay if contender.is_tuned => matches!(self, Work::Clusters | Work::Fairness),
            Name::KubeRay => {
                matches!(self, Work::Clusters | Work::Fairness | Work::Start | Work::RayJob)
            }
        }
    }

    /// The images of the work's pods. Empty if no pod has to run.
    fn images(self) -> &'static [&'static Recipe] {
        match self {
            Work::RayJob => &[&RAY],
            Work::Faults => &[&PYTORCH, &NSLOOKUP],
            _ => &[],
        }
    }

    /// Whether the trial is repeated. The others take several samples in one trial, or count
    /// requests.
    fn has_rounds(self) -> bool {
        matches!(
            self,
            Work::Clusters
                | Work::FewClusters
                | Work::Ranks
                | Work::JobSet
                | Work::Fairness
                | Work::Restart
        )
    }
}

struct Bench {
    cluster: Cluster,
    heliostat: PathBuf,
    trial: PathBuf,
    figures: Figures,
}

pub fn run(args: &Args) -> Result<()> {
    let peers =
        args.peer.iter().map(|program| Contender::peer(program)).collect::<Result<Vec<_>>>()?;
    let _only_benchmark = paths::lock("bench")?;
    let mut bench = Bench::prepare()?;
    let works = if args.only.is_empty() { Work::value_variants() } else { &args.only };

    let mut limit = Contender::new(Name::Limit, PathBuf::new());
    if works.iter().any(|work| work.is_for(&limit)) {
        limit.concurrency = bench.trial("calibrate", &[], &limit)?.pop().map(|best| best as u32);
    }
    let own = Contender::new(Name::Heliostat, bench.heliostat.clone());
    let contenders: Vec<_> = [limit, own].into_iter().chain(peers.into_iter().flatten()).collect();
    for &work in works {
        let name = work.to_possible_value().context("work with no name")?;
        // Alternate the contenders, so that drift in the machine's speed affects all alike.
        for _ in 0..if work.has_rounds() { args.rounds } else { 1 } {
            for contender in contenders.iter().filter(|contender| work.is_for(contender)) {
                bench.trial(name.get_name(), work.images(), contender)?;
            }
        }
    }

    println!("{}\n{}", bench.figures.table(), targets::table(&bench.figures));
    if let Some(file) = &args.chart {
        fs::write(file, chart::svg(&bench.figures))
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(())
}

impl Bench {
    /// Builds the binaries, and copies them so that a later build cannot replace them.
    fn prepare() -> Result<Bench> {
        step("Building the operator and the trials, optimised");
        let folder = paths::cache("operator/bench")?;
        let (heliostat, trial) = (folder.join("heliostat"), folder.join("bench"));
        fs::copy(cargo::static_heliostat(Profile::Release)?, &heliostat)?;
        fs::copy(cargo::bench_trial()?, &trial)?;
        Ok(Bench {
            cluster: Cluster::named("bench")?,
            heliostat,
            trial,
            figures: Figures::default(),
        })
    }

    /// Runs one trial, and records and returns its values.
    fn trial(&mut self, work: &str, images: &[&Recipe], contender: &Contender) -> Result<Vec<f64>> {
        let cluster = &self.cluster;
        let mode = if images.is_empty() { Mode::ApiOnly } else { Mode::Full };
        let printed = cluster.while_fresh(mode, || {
            crds::create(|| cluster.command("kubectl"), &crds::yaml(&self.heliostat)?)?;
            for image in images {
                cluster.load(&image.archive()?, &[])?;
            }
            step(format!("{contender}: {work}"));
            let trial = json!({"work": work, "contender": contender.for_trial()});
            cluster.harness_command(&self.trial, &self.heliostat)?.arg(trial.to_string()).read()
        })?;
        printed.lines().map(|line| self.figures.add(&contender.to_string(), line)).collect()
    }
}
