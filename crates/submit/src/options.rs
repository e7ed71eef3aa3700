//! The flags that describe a job. `heliostat.toml` has the same names, and gives their defaults.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use clap::Parser;
use model::names::{is_label_value, is_service_name, is_subdomain};
use model::quantity::Quantity;
use serde_json::Value;

pub const FILE: &str = "heliostat.toml";
const MAX_FILE_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, Default, clap::Parser)]
#[command(no_binary_name = true, disable_help_flag = true, about = None, long_about = None)]
pub struct Options {
    /// The container image
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    pub image: Option<String>,
    /// The number of pods [default: 1]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pub nodes: Option<u16>,
    /// GPUs for each node, with one process for each [default: 0]
    #[arg(long, value_name = "COUNT")]
    pub gpus: Option<u8>,
    /// Processors that each node is sure of [default: 2 for each GPU, or 1]
    #[arg(long, value_name = "COUNT", value_parser = cpus)]
    pub cpus: Option<Quantity>,
    /// Memory for each node, and its limit [default: 8Gi for each GPU, or 2Gi; 4Gi with --ray]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    pub memory: Option<Quantity>,
    /// Set a variable. A name alone passes on your own value
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable)]
    pub env: Vec<(String, String)>,
    /// Set a variable for each key of this Secret
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    pub secret: Vec<String>,
    /// Mount a PersistentVolumeClaim
    #[arg(long, value_name = "CLAIM:/PATH[:ro]", value_parser = volume)]
    pub volume: Vec<Volume>,
    /// Install these requirements, from the folder, before the start
    #[arg(long, value_name = "FILE")]
    pub pip: Option<PathBuf>,
    /// Wait in this queue of Kueue's
    #[arg(long, value_name = "NAME", value_parser = queue)]
    pub queue: Option<String>,
    /// How often to start again after a failure. With 0, a preemption also ends the job [default: 2]
    #[arg(long, value_name = "COUNT")]
    pub retries: Option<u16>,
    /// Fail the job after this time, such as 12h
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    pub timeout: Option<i32>,
    /// The job's name [default: the script's, with a random ending]
    #[arg(long, value_name = "NAME", value_parser = job_name)]
    pub name: Option<String>,
    /// Run a RayJob, in place of a PyTorchJob
    #[arg(long, conflicts_with = "runtime")]
    pub ray: bool,
    /// Run the RayJob on this RayCluster, in place of one of its own
    #[arg(long, value_name = "NAME", conflicts_with_all = ["runtime", "nodes", "memory", "volume", "image", "retries"], value_parser = object_name)]
    pub cluster: Option<String>,
    /// Run a TrainJob with this runtime, in place of a PyTorchJob
    #[arg(long, value_name = "NAME", conflicts_with = "retries", value_parser = object_name)]
    pub runtime: Option<String>,
    /// The file's `name`, with which generated names start.
    #[arg(skip)]
    pub stem: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    pub claim: String,
    pub path: String,
    pub is_read_only: bool,
}

impl Options {
    /// Fills in what the flags leave open from the folder's file, if it has one.
    pub fn with_defaults_in(self, folder: &Path) -> anyhow::Result<Options> {
        let mut bytes = Vec::new();
        match std::fs::File::open(folder.join(FILE))
            .and_then(|it| it.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(self),
            read => {
                let defaults =
                    read.map_err(anyhow::Error::from).and_then(|_| Options::from_toml(&bytes));
                let has_retries = self.retries.is_some();
                let all = self.or(defaults.with_context(|| format!("cannot use {FILE}"))?);
                ensure!(
                    !has_retries || (all.runtime.is_none() && all.cluster.is_none()),
                    "{FILE} names a runtime or a cluster, and such a job has no retries of its own. Remove --retries"
                );
                Ok(all)
            }
        }
    }

    /// Each key goes through its flag's parser, so the two cannot differ.
    fn from_toml(bytes: &[u8]) -> anyhow::Result<Options> {
        ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is larger than 64 KiB");
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        ensure!(!is_malformed, "it is not UTF-8 text. Save it as UTF-8");
        let table: serde_json::Map<String, Value> = toml::from_str(&text)?;
        let known = <Options as clap::CommandFactory>::command();
        let known = Vec::from_iter(known.get_arguments().filter_map(clap::Arg::get_long));
        let mut flags = Vec::new();
        for (key, value) in &table {
            ensure!(
                known.contains(&&**key),
                "it has the key {key:?}. The keys are {}",
                known.join(", ")
            );
            let word = |value: &Value| match value {
                Value::String(text) => Ok(text.clone()),
                Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
                _ => Err(anyhow!("{key} has {value}, where a string or a number belongs")),
            };
            match value {
                Value::Bool(is_on) if key == "ray" => {
                    flags.extend(is_on.then(|| "--ray".to_owned()))
                }
                Value::Object(variables) if key == "env" => {
                    for (name, value) in variables {
                        flags.push(format!("--env={name}={}", word(value)?));
                    }
                }
                Value::Array(items) => {
                    for item in items {
                        flags.push(format!("--{key}={}", word(item)?));
                    }
                }
                _ => flags.push(format!("--{key}={}", word(value)?)),
            }
        }
        let mut options = Options::try_parse_from(flags).map_err(|error| {
            let cause = error.to_string().replace("'--", "'");
            anyhow!(text::line(
                cause.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default(),
                500
            ))
        })?;
        options.stem = options.name.take();
        Ok(options)
    }

    fn or(self, defaults: Options) -> Options {
        let has_kind = self.ray || self.cluster.is_some() || self.runtime.is_some();
        let kind = if has_kind { &self } else { &defaults };
        let wants_own_cluster = self.nodes.is_some()
            || self.image.is_some()
            || self.memory.is_some()
            || !self.volume.is_empty();
        let is_ray = kind.ray || kind.cluster.is_some();
        Options {
            ray: is_ray,
            cluster: self
                .cluster
                .clone()
                .or(defaults.cluster.clone().filter(|_| is_ray && !wants_own_cluster)),
            runtime: kind.runtime.clone(),
            image: self.image.or(defaults.image),
            nodes: self.nodes.or(defaults.nodes),
            gpus: self.gpus.or(defaults.gpus),
            cpus: self.cpus.or(defaults.cpus),
            memory: self.memory.or(defaults.memory),
            env: [defaults.env, self.env].concat(),
            secret: [defaults.secret, self.secret].concat(),
            volume: [defaults.volume, self.volume].concat(),
            pip: self.pip.or(defaults.pip),
            queue: self.queue.or(defaults.queue),
            retries: self.retries.or(defaults.retries),
            timeout: self.timeout.or(defaults.timeout),
            name: self.name,
            stem: defaults.stem,
        }
    }
}

fn checked(
    text: &str,
    is_valid: fn(&str) -> bool,
    expected: &'static str,
) -> Result<String, &'static str> {
    Some(text.trim()).filter(|it| !it.is_empty() && is_valid(it)).map(str::to_owned).ok_or(expected)
}

fn image(text: &str) -> Result<String, &'static str> {
    checked(
        text,
        |it| it.bytes().all(|byte| byte.is_ascii_graphic()),
        "expected an image such as pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime",
    )
}

fn object_name(text: &str) -> Result<String, &'static str> {
    checked(text, is_subdomain, "a name has only lower-case letters, digits, hyphens and dots")
}

fn queue(text: &str) -> Result<String, &'static str> {
    checked(text, is_label_value, "expected the name of a LocalQueue")
}

pub fn job_name(text: &str) -> Result<String, &'static str> {
    checked(
        text,
        is_service_name,
        "a job's name starts with a letter, and has at most 63 lower-case letters, digits and hyphens",
    )
}

fn cpus(text: &str) -> Result<Quantity, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|it| *it >= Quantity::millis(1))
        .ok_or("expected a number such as 8 or 0.5")
}

/// A bare number would be bytes, and `16m` thousandths of a byte.
fn memory(text: &str) -> Result<Quantity, &'static str> {
    let size = text.trim().replace(' ', "").trim_end_matches('B').parse().ok();
    size.filter(|it| *it >= Quantity::mebibytes(16))
        .ok_or("expected a size with its unit, such as 16Gi or 500Mi")
}

fn timeout(text: &str) -> Result<i32, &'static str> {
    let seconds = model::time::parse_duration(text.trim()).map(|it| it.as_secs().max(1))?;
    seconds.try_into().map_err(|_| "expected at most 68 years")
}

fn variable(text: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = match text.split_once('=') {
        Some((name, value)) => (name, value.to_owned()),
        None => (
            text,
            std::env::var(text)
                .map_err(|_| anyhow!("{text} is not set here; write {text}=VALUE"))?,
        ),
    };
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(is_name, "a variable's name has only letters, digits and underscores");
    Ok((name.to_owned(), value))
}

fn volume(text: &str) -> anyhow::Result<Volume> {
    let (claim, path, is_read_only) = match Vec::from_iter(text.trim().split(':'))[..] {
        [claim, path] | [claim, path, "rw"] => (claim, path, false),
        [claim, path, "ro"] => (claim, path, true),
        _ => bail!("expected a claim and a path, such as datasets:/data or datasets:/data:ro"),
    };
    ensure!(
        is_subdomain(claim),
        "the first part is the name of a PersistentVolumeClaim; a folder of yours cannot be mounted"
    );
    ensure!(path.starts_with('/') && path.len() > 1, "the path must start with /, such as /data");
    Ok(Volume { claim: claim.to_owned(), path: path.to_owned(), is_read_only })
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOML: &str = "image = 'a:1'\nname = 'tune'\ngpus = 4\ncpus = 0.5\nmemory = '16GiB'\ntimeout = '1d'\nray = true\nvolume = ['sets:/data:ro']\n[env]\nA = 1\nB = 'é $HOME'\n";

    #[test]
    fn flags_override_the_file_however_it_was_saved() {
        let utf16 = format!("\u{feff}{TOML}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in
            [TOML.into(), format!("\u{feff}{}", TOML.replace('\n', "\r\n")).into_bytes(), utf16]
        {
            let flags =
                Options::try_parse_from(["--gpus=8", "--env=A=2", "--runtime=torch"]).unwrap();
            let it = flags.or(Options::from_toml(&bytes).unwrap());
            assert_eq!(
                (it.gpus, it.ray, it.timeout, it.stem.as_deref(), it.name),
                (Some(8), false, Some(86_400), Some("tune"), None)
            );
            assert_eq!(
                (it.cpus, it.memory),
                (Some(Quantity::millis(500)), Some(Quantity::mebibytes(16 << 10)))
            );
            assert_eq!(Vec::from_iter(it.env.iter().map(|it| &*it.1)), ["1", "é $HOME", "2"]);
            assert_eq!(
                it.volume,
                [Volume { claim: "sets".into(), path: "/data".into(), is_read_only: true }]
            );
        }
    }

    #[test]
    fn flags_that_describe_a_cluster_overrule_the_files_cluster() {
        for (flag, cluster) in [("--ray", Some("shared")), ("--nodes=3", None)] {
            let file = Options::from_toml(b"cluster = 'shared'").unwrap();
            let it = Options::try_parse_from([flag]).unwrap().or(file);
            assert_eq!((it.ray, it.cluster.as_deref()), (true, cluster));
        }
    }

    #[test]
    fn a_mistake_in_the_file_is_named() {
        for (toml, named) in [
            (&b"gpu = 4"[..], "it has the key \"gpu\". The keys are image, nodes, gpus"),
            (b"memory = 16", "'16' for 'memory <SIZE>': expected a size with its unit"),
            (b"nodes = 0", "0 is not in 1..=10000"),
            (b"image = a", "line 1"),
            (b"volume = './data:/data'", "a folder of yours cannot be mounted"),
            (b"env = {A = [1]}", "env has [1]"),
            (b"image = '\xe9'", "Save it as UTF-8"),
        ] {
            let error = Options::from_toml(toml).unwrap_err().to_string();
            assert!(error.contains(named), "{error}");
        }
    }
}
