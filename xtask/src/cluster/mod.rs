//! A real Kubernetes cluster in Linux namespaces of its own. The scripts in `lab/` run its daemons.

pub mod cli;
mod images;
pub mod nodes;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::process::Run;
use crate::tools::{ClusterTools, KUBERNETES_VERSION};
use crate::{interrupt, paths, step};

pub const DEFAULT_NAME: &str = "default";

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Pods are stored, never run.
    ApiOnly,
    Full,
}

impl Mode {
    fn word(self) -> &'static str {
        match self {
            Self::ApiOnly => "api-only",
            Self::Full => "full",
        }
    }
}

pub struct Cluster {
    name: String,
    folder: PathBuf,
    tools: ClusterTools,
}

impl Cluster {
    /// Installs what clusters need, and starts nothing.
    pub fn named(name: &str) -> Result<Self> {
        check_name(name)?;
        let tools = ClusterTools::install()?;
        Ok(Self { name: name.into(), folder: paths::cache("clusters")?.join(name), tools })
    }

    /// The folder with `admin.conf` and `log/`. They are kept until the next start.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Starts an empty cluster, unless one is up already. It outlives this process.
    pub fn up(&self, mode: Mode) -> Result<()> {
        let _only_starter = paths::lock(&format!("cluster-{}", self.name))?;
        match self.mode() {
            Some(running) if running == mode => {
                step(format!("Cluster {} is already up", self.name))
            }
            Some(running) => {
                bail!(
                    "cluster {} is up as {}; first run `{}`",
                    self.name,
                    running.word(),
                    self.hint("down")
                )
            }
            None => {
                self.down()?;
                self.boot(mode).inspect_err(|_| self.down_or_warn())?;
            }
        }
        Ok(())
    }

    /// Ends every process of the cluster. Its logs and loaded images stay.
    pub fn down(&self) -> Result<()> {
        // Use a separate process group, so that a second Ctrl-C does not interrupt the script.
        let mut stop = self.lab_command("bash")?;
        stop.arg(paths::lab_script("stop.sh")).args(self.first_process()).process_group(0);
        stop.capture().map(drop)
    }

    /// Runs `work` on an empty cluster, and stops the cluster whether or not `work` succeeds.
    pub fn while_fresh<T>(&self, mode: Mode, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // A run that was killed outright leaves its cluster up.
        self.down()?;
        self.up(mode)?;
        let outcome = work();
        self.down_or_warn();
        outcome.map_err(|error| {
            anyhow!("{error:#}; the logs are in {}", self.folder.join("log").display())
        })
    }

    pub fn down_or_warn(&self) {
        if let Err(error) = self.down() {
            eprintln!("warning: cluster {} may still be up: {error:#}", self.name);
        }
    }

    /// `program` on the node's network, with cluster DNS, the admin's `KUBECONFIG` and the tools on
    /// `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        self.enter(&["--net", "unshare", "--mount"], program.as_ref())
    }

    /// Like [`Self::command`], but in the cluster's PID namespace, so that the program and its
    /// children end with the cluster.
    pub fn contained_command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        self.enter(&["--net", "--pid", "unshare", "--mount-proc"], program.as_ref())
    }

    /// A [`Self::contained_command`] with the variables that the harness in `tests/src` reads.
    pub fn harness_command(&self, program: &Path, heliostat: &Path) -> Result<Command> {
        let mut command = self.contained_command(program)?;
        command.env("HELIOSTAT_BIN", heliostat).env("HELIOSTAT_ROOT", paths::checkout());
        command.env("HELIOSTAT_CLUSTER_DIR", &self.folder);
        command.env("KUBECACHEDIR", self.folder.join("kubectl-cache"));
        Ok(command)
    }

    /// The command line for a user to do `action` on this cluster.
    pub fn hint(&self, action: &str) -> String {
        match self.name.as_str() {
            DEFAULT_NAME => format!("cargo xtask cluster {action}"),
            name => format!("cargo xtask cluster --name {name} {action}"),
        }
    }

    fn boot(&self, mode: Mode) -> Result<()> {
        step(format!("Starting cluster {}: Kubernetes {KUBERNETES_VERSION}", self.name));
        paths::remove_folder(&self.folder)?;
        let logs = self.folder.join("log");
        fs::create_dir_all(&logs)?;
        let log = File::create(logs.join("boot.log"))?;

        let mut boot = self.lab_command("setsid")?;
        boot.args(["unshare", "--net", "--mount", "--uts", "--pid", "--kill-child", "bash"])
            .arg(paths::lab_script("boot.sh"))
            // The folder argument only lets `first_process` recognise this process.
            .args([mode.word().as_ref(), self.folder.as_os_str()])
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        let mut boot = boot.spawn().context("cannot start setsid; install util-linux")?;
        if let Err(error) = self.await_boot(&mut boot) {
            boot.kill()?;
            return Err(error.context(format!(
                "cluster {} did not start (logs: {})",
                self.name,
                logs.display()
            )));
        }
        if mode == Mode::Full {
            self.load_basic_images()?;
        }
        step(format!("Cluster {} is up", self.name));
        Ok(())
    }

    fn await_boot(&self, boot: &mut Child) -> Result<()> {
        interrupt::poll_for("it", Duration::from_secs(400), Duration::from_millis(100), || {
            if boot.try_wait()?.is_some() {
                let log = fs::read_to_string(self.folder.join("log/boot.log"))?;
                bail!("{}", log.lines().last().unwrap_or("it ended without a word"));
            }
            Ok(self.mode().map(drop))
        })
    }

    /// The cluster's mode, or `None` if it is not running.
    fn mode(&self) -> Option<Mode> {
        self.first_process()?;
        let word = fs::read_to_string(self.folder.join("ready")).ok()?;
        [Mode::ApiOnly, Mode::Full].into_iter().find(|mode| mode.word() == word.trim())
    }

    /// The ID of the process whose namespaces hold the cluster.
    fn first_process(&self) -> Option<String> {
        let pid = fs::read_to_string(self.folder.join("pid")).ok()?.trim().to_owned();
        // Check the command line, because the PID may have been reused.
        let arguments = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        let is_ours = arguments.contains("boot.sh")
            && arguments.split('\0').any(|word| Path::new(word) == self.folder);
        is_ours.then_some(pid)
    }

    fn nsenter(&self) -> Result<Command> {
        let pid = self.first_process();
        let pid = pid.with_context(|| {
            format!("cluster {} is not up; run `{}`", self.name, self.hint("up"))
        })?;
        let mut command = Command::new("nsenter");
        command
            .args(["--target", &pid])
            .env("PATH", &self.tools.path)
            .env("KUBECONFIG", self.kubeconfig());
        // The host's proxy is unreachable from the cluster's network namespace.
        for proxy in ["http_proxy", "https_proxy", "all_proxy"] {
            command.env_remove(proxy).env_remove(proxy.to_uppercase());
        }
        Ok(command)
    }

    fn enter(&self, namespaces: &[&str], program: &OsStr) -> Result<Command> {
        let mut command = self.nsenter()?;
        command.args(namespaces).args([
            "sh",
            "-c",
            r#"mount --bind "$0" /etc/resolv.conf && shift && exec "$@""#,
        ]);
        command.arg(self.folder.join("resolv.conf")).arg("--").arg(program);
        Ok(command)
    }

    /// A command with only the variables that the scripts in `lab/` read, so that the caller's
    /// environment, such as a proxy or `ETCD_*`, cannot affect the daemons.
    fn lab_command(&self, program: &str) -> Result<Command> {
        let mut command = Command::new(program);
        command
            .current_dir("/")
            .env_clear()
            .env("HOME", &self.folder)
            .env("PATH", &self.tools.path)
            .env("KUBECONFIG", self.kubeconfig())
            .env("CLUSTER_NAME", &self.name)
            .env("CLUSTER_DIR", &self.folder)
            .env("IMAGE_STORE", paths::cache("containerd")?.join(&self.name))
            .env("CNI_PLUGINS", &self.tools.cni_plugins)
            .env("KUBERNETES_VERSION", KUBERNETES_VERSION);
        Ok(command)
    }

    fn kubeconfig(&self) -> PathBuf {
        self.folder.join("admin.conf")
    }
}

/// The name becomes part of paths that are removed recursively.
pub fn check_name(name: &str) -> Result<()> {
    let is_allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '-');
    ensure!(
        (1..=63).contains(&name.len()) && name.chars().all(is_allowed),
        "{name:?} is no cluster name; use up to 63 lower-case letters, digits and dashes"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_folder() {
        assert!(check_name("test-0a1b-e2e").is_ok());
        for bad in ["", ".", "..", "a/b", "*", "a b"] {
            assert!(check_name(bad).is_err(), "{bad}");
        }
    }
}
