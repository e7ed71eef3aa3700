//! `heliostat run`

mod rerun;
mod start;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use inspect::check;
use model::diagnosis::Severity;
use model::kind::Kind;
pub use rerun::{Args as RerunArgs, run as rerun};
use serde_json::Value;
use submit::code::{Code, size};
use submit::facts::{Facts, Named};
use submit::folder::{Folder, IGNORE_FILE};
use submit::job::{Request, fresh_name, kind_of, stem_of};
use submit::options::Options;

use self::start::StartArgs;
use crate::cluster::{ClusterArgs, NamespaceArgs};
use crate::operator::Flags;
use crate::report;

#[derive(clap::Args)]
#[command(
    after_help = "The folder's heliostat.toml gives defaults, under the same names as the flags."
)]
pub struct Args {
    /// A script or `-m MODULE`, which runs under torchrun, or any other command
    #[arg(value_name = "COMMAND", last = true, required_unless_present = "filename")]
    command: Vec<String>,
    /// Run the job in this manifest, with the folder
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["command", "image", "nodes", "gpus", "cpus", "memory", "retries", "timeout", "ray", "cluster", "runtime"])]
    filename: Option<PathBuf>,
    /// The folder that goes with the job
    #[arg(long, value_name = "PATH", default_value = ".")]
    folder: PathBuf,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    start: StartArgs,
    #[command(flatten)]
    namespace: NamespaceArgs,
    #[command(flatten)]
    connection: ClusterArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let options = &args.options.with_defaults_in(&args.folder)?;
    let (kind, written) = match &args.filename {
        None => (kind_of(options), None),
        Some(file) => match read_job(file).await? {
            Ok((kind, job)) => (kind, Some(job)),
            Err(code) => return Ok(code),
        },
    };
    let folder = &Folder::read(&args.folder)?;
    let pip = options.pip.as_deref().map(|file| included(folder, file)).transpose()?;
    check_command(folder, &args.command)?;
    let code = &Code::pack(folder)?;
    describe(folder, code);

    let api = args.connection.connect().await?;
    let own_namespace = written.as_ref().and_then(|job| job["metadata"]["namespace"].as_str());
    let namespace = args.namespace.reconcile(own_namespace, &api)?;
    let facts = &Facts::read(&api, &namespace, &named(options, written.as_ref())).await?;
    let request = Request { options, facts, code, pip: pip.as_deref() };
    let field = |name: &str| Some(written.as_ref()?["metadata"][name].as_str()?.to_owned());
    let name = options.name.clone().or(field("name")).unwrap_or_else(|| {
        fresh_name(
            &field("generateName")
                .or(options.stem.clone())
                .unwrap_or(stem_of(&args.command).to_owned()),
        )
    });
    let job = match written {
        Some(job) => request.adapt(job, &name)?,
        None => request.generate(&args.command, &name)?,
    };
    args.start.start(&api, kind, job, code.parts()).await
}

/// The one job in a file. A file with mistakes is reported with its own line numbers.
async fn read_job(file: &Path) -> anyhow::Result<Result<(Kind, Value), ExitCode>> {
    let input = manifest::read(&[file.to_owned()], false);
    let objects = Vec::from_iter(
        input
            .documents
            .iter()
            .map(|it| (workloads::kind_of(&it.api_version, &it.kind), it.to_json())),
    );
    let found =
        check::check(input, check::Options { api: None, namespace: None, parser: &Flags }).await?;
    if found.has_failed || found.count(Severity::Error) > 0 {
        eprint!("{}", report::to_text(&found, &std::io::stderr()));
        return Ok(Err(report::exit_code(&found)));
    }
    match <[_; 1]>::try_from(objects) {
        Ok([(Some(kind), job)]) if workloads::of(kind).is_some_and(|it| it.is_job()) => {
            Ok(Ok((kind, job)))
        }
        _ => bail!(
            "{} must hold one job and nothing else. Apply other objects with kubectl",
            file.display()
        ),
    }
}

fn named(options: &Options, written: Option<&Value>) -> Named {
    let secrets = options.secret.clone();
    let Some(job) = written else {
        return Named {
            cluster: options.cluster.clone(),
            runtime: options.runtime.clone(),
            secrets,
        };
    };
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let cluster = text(&job["spec"]["clusterSelector"][model::ray::keys::CLUSTER]);
    Named { cluster, runtime: text(&job["spec"]["runtimeRef"]["name"]), secrets }
}

fn included(folder: &Folder, file: &Path) -> anyhow::Result<PathBuf> {
    folder.find(file).with_context(|| match folder.root.join(file).exists() {
        true => format!(
            "{} does not go with the job: it is outside the folder, or left out. A line `!NAME` in {IGNORE_FILE} brings a file back",
            file.display()
        ),
        false => format!("{} has no {}", folder.root.display(), file.display()),
    })
}

/// An absolute path is the image's, unless it leads into the folder.
fn check_command(folder: &Folder, command: &[String]) -> anyhow::Result<()> {
    ensure!(command != ["-m"], "-m needs the name of a module");
    match command.first().map(Path::new) {
        Some(script) if script.is_absolute() => match folder.find(script) {
            Some(path) => {
                bail!("the folder has another path in the job, so write {}", path.display())
            }
            None => Ok(()),
        },
        Some(script)
            if script.extension().is_some_and(|it| it == "py") || script.starts_with(".") =>
        {
            included(folder, script).map(drop)
        }
        _ => Ok(()),
    }
}

fn describe(folder: &Folder, code: &Code) {
    let names = |paths: &[PathBuf]| {
        text::line(
            &Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())).join(", "),
            text::QUOTE_LIMIT,
        )
    };
    eprintln!(
        "packed {} into {}",
        text::counted(folder.files().len(), "file"),
        size(code.bytes() as u64)
    );
    if !folder.credentials.is_empty() {
        eprintln!(
            "left out, as they may hold credentials: {}. Pass credentials with --secret",
            names(&folder.credentials)
        );
    }
    if !folder.stray_links.is_empty() {
        eprintln!(
            "left out, as they are links to nothing in the folder: {}",
            names(&folder.stray_links)
        );
    }
}
