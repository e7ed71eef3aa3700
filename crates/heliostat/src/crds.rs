//! `heliostat crds`

use anyhow::{Context, bail};
use client::Api;
use model::kind::Kind;
use workloads::Workload;

use crate::cluster::ClusterArgs;
use crate::kinds::{Kinds, check_requirements, is_among};
use crate::output::print;
use crate::render::{Format, print_objects};

const RUNTIMES: &str = include_str!("../../../deploy/runtimes.yaml");

#[derive(clap::Args)]
pub struct Args {
    /// Create or upgrade them in the cluster, wait until they are served, and add missing runtimes
    #[arg(long)]
    apply: bool,
    /// Also replace the CRDs of JobSet, Kubeflow Trainer and the MPI Operator, so that Heliostat
    /// serves those kinds
    #[arg(long, requires = "apply")]
    take_over: bool,
    /// Leave out these kinds or families, such as `ray` or `training`, separated by commas
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    disable: Vec<Kinds>,
    /// The MPIJob API [default: with --apply, the installed one; otherwise v1]
    #[arg(long, value_name = "VERSION")]
    mpijob_version: Option<MpiJobVersion>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// The two APIs that are called MPIJob.
#[derive(Clone, Copy, clap::ValueEnum)]
enum MpiJobVersion {
    /// The Training Operator's
    V1,
    /// The MPI Operator's
    V2beta1,
}

impl MpiJobVersion {
    fn kind(self) -> Kind {
        match self {
            MpiJobVersion::V1 => Kind::MPI_JOB,
            MpiJobVersion::V2beta1 => Kind::MPI_JOB_V2,
        }
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let enabled: Vec<&dyn Workload> =
        workloads::all().filter(|workload| !is_among(&args.disable, workload.kind())).collect();
    check_requirements(&Vec::from_iter(enabled.iter().map(|workload| workload.kind())))?;
    let with = |mpi_job| enabled.iter().filter(move |it| it.kind().namesake() != Some(mpi_job));
    let wanted = args.mpijob_version.map(MpiJobVersion::kind);
    if !args.apply {
        let crds = with(wanted.unwrap_or(Kind::MPI_JOB)).map(|it| it.crd());
        let crds = crds.chain(model::run::crds().map(|(_, crd)| crd));
        return print_objects(&Vec::from_iter(crds), Format::Yaml);
    }
    let api = args.cluster.connect().await?;
    let wanted = wanted.filter(|kind| !is_among(&args.disable, *kind));
    for workload in with(choose_mpi_job(&api, wanted).await?) {
        let (kind, name) = (workload.kind(), workload.kind().resource());
        let yields = kind.yields_to_foreign_crd() && !args.take_over;
        let is_foreign = async { client::crds::is_foreign(&api, kind.main()).await };
        if yields && is_foreign.await.with_context(|| format!("cannot read the CRD {name}"))? {
            print(&format!(
                "{name} left alone: it is another project's; --take-over replaces it\n"
            ))?;
            continue;
        }
        apply(&api, kind, &workload.crd()).await?;
        if kind == Kind::CLUSTER_TRAINING_RUNTIME {
            create_runtimes(&api).await.context("cannot create the runtimes")?;
        }
    }
    for (kind, crd) in model::run::crds() {
        apply(&api, kind, &crd).await?;
    }
    Ok(())
}

async fn apply(api: &Api, kind: Kind, crd: &serde_json::Value) -> anyhow::Result<()> {
    let name = kind.resource();
    let applied = client::crds::apply(api, kind, crd).await;
    applied.with_context(|| format!("cannot apply the CRD {name}"))?;
    print(&format!("{name} applied\n"))
}

/// The two APIs share a CRD, and replacing one by the other would lose or misread its jobs.
async fn choose_mpi_job(api: &Api, wanted: Option<Kind>) -> anyhow::Result<Kind> {
    let default = wanted.unwrap_or(Kind::MPI_JOB);
    let other = client::crds::served_namesake(api, default).await;
    match other.context("cannot tell which MPIJob is installed")? {
        Some(other) if wanted.is_some() => bail!(
            "{} is installed as {}, and is never replaced by {}. Keep {1}, or save your MPIJobs \
             and delete that CRD, which deletes them too",
            other.resource(),
            other.version(),
            default.version()
        ),
        other => Ok(other.unwrap_or(default)),
    }
}

async fn create_runtimes(api: &Api) -> anyhow::Result<()> {
    for runtime in serde_saphyr::from_multiple::<serde_json::Value>(RUNTIMES)? {
        let kind = Kind::CLUSTER_TRAINING_RUNTIME;
        match api.create(kind, "", runtime.to_string().into_bytes()).await {
            Ok(created) => print(&format!("{kind} {} created\n", created.meta().name))?,
            Err(error) if error.is_conflict() => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
