//! From a folder to a result, with only the researcher's role.

mod pytorch;
mod ray;

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use heliostat_tests::proxy::Proxy;
use heliostat_tests::*;

/// What a shell, the kubelet, torchrun or Ray's command line might take for its own.
const ARGUMENTS: [&str; 11] =
    ["a  b", "", "it's", "\"q\"", "$HOME", "$(PATH)", "$$", "`id`; \\ *", "--n", "--", "é\n"];
const ECHO: &str = "import sys\nprint('got', [list(it.encode()) for it in sys.argv[1:]])\n";

fn researcher(ns: &Namespace) -> std::path::PathBuf {
    Account::of_user(ns, &["heliostat-researcher"])
}

/// What [`ECHO`] prints for [`ARGUMENTS`].
fn echoed() -> String {
    format!("got {:?}", ARGUMENTS.map(str::as_bytes))
}

/// Makes `gated.py` run a script, and then wait for `/tmp/gate`.
fn gate(project: &Project, script: &str) {
    let wait = "print('at the gate')\nwhile not os.path.exists('/tmp/gate'): time.sleep(0.2)";
    project
        .write("gated.py", format!("import os, runpy, time\nrunpy.run_path('{script}')\n{wait}"));
}

/// For an image that has Python, and no more is needed.
fn plain_project(ns: &Namespace) -> Project {
    let project = Project::empty(researcher(ns));
    project.write("heliostat.toml", format!("image = '{RAY_IMAGE}'\ncpus = 0.1\nretries = 0"));
    project
}

/// A requirements file with one package, `marvel`, whose wheel is in the folder.
fn require_a_wheel(project: &Project) {
    let info = "wheel/marvel-1.dist-info";
    project.write("wheel/marvel.py", "def main(): print('marvellous')");
    project.write(&format!("{info}/METADATA"), "Metadata-Version: 2.1\nName: marvel\nVersion: 1");
    project.write(&format!("{info}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true");
    project.write(&format!("{info}/entry_points.txt"), "[console_scripts]\nmarvel = marvel:main");
    project.write(&format!("{info}/RECORD"), "");
    let zip =
        ["-m", "zipfile", "-c", "../marvel-1-py3-none-any.whl", "marvel.py", "marvel-1.dist-info"];
    Command::new("python3").args(zip).current_dir(project.path().join("wheel")).run().ok();
    project.write("requirements.txt", "--no-index\r\n--find-links .\r\nmarvel\r\n");
}

#[test]
fn a_folder_and_its_arguments_arrive_as_they_are_and_a_failure_is_explained() {
    let ns = Namespace::fresh();
    ns.set_label("pod-security.kubernetes.io/enforce", "restricted");
    let project = plain_project(&ns);
    project.write("mes données/écho it.py", format!("{ECHO}raise KeyError('no such column')"));
    let start =
        project.write("start.sh", "#!/bin/sh\nls -A\nexec python 'mes données/écho it.py' \"$@\"");
    fs::set_permissions(start, PermissionsExt::from_mode(0o755)).unwrap();
    project.write(".gitignore", "data/\n");
    project.write(".env", "TOKEN=1");
    File::create(project.write("data/huge", "")).unwrap().set_len(1 << 30).unwrap();

    let run = project.heliostat("run --name=odd -- ./start.sh").args(ARGUMENTS).run();
    run.assert_ends(
        1,
        &["packed 4 files", "pytorchjob/odd: Failed", "exited with code 1", "fix: "],
    );
    let log = run.stdout.replace("[master-0] ", "");
    // Standard output and standard error reach the log in either order.
    for part in [
        ".gitignore\nheliostat.toml\nmes données\nstart.sh\n",
        &echoed(),
        "KeyError: 'no such column'\n",
    ] {
        assert_contains(&log, part);
    }
}

#[test]
#[ignore = "slow"]
fn requirements_are_installed_and_a_failed_install_is_named() {
    let ns = Namespace::fresh();
    let project = plain_project(&ns);
    require_a_wheel(&project);
    let job =
        project.heliostat("run --dry-run -o json --pip=requirements.txt -- marvel").run().json();
    let main = "/spec/pytorchReplicaSpecs/Master/template/spec/containers/0";
    project.write(
        "job.json",
        job.with(&format!("{main}/securityContext/readOnlyRootFilesystem"), true).to_string(),
    );
    assert_contains(
        &project.heliostat("run --pip=requirements.txt -f job.json").run().ok(),
        "marvellous",
    );

    project.write("requirements.txt", "--no-index\nabsent");
    let run = project.heliostat("run --name=broken --pip=requirements.txt -- marvel").run();
    run.assert_ends(1, &["cannot install absent", "No matching distribution"]);
    ns.wait_diagnosis(PYTORCH_JOB, "broken", "install-failed");
}

#[test]
#[ignore = "slow"]
fn a_log_is_resumed_exactly_and_a_cancelled_job_keeps_it() {
    let ns = Namespace::fresh();
    let mut project = plain_project(&ns);
    project.write("count.py", "import itertools, time\nfor n in itertools.count():\n print(f'{3*n}.\\n{3*n+1}.\\n{3*n+2}.'); time.sleep(0.05)");
    let proxy =
        Proxy::of(Account { namespace: ns.name.clone(), kubeconfig: project.kubeconfig.clone() });
    let direct = std::mem::replace(&mut project.kubeconfig, proxy.account.kubeconfig.clone());
    let run =
        Background::start(&mut project.heliostat("run --name=count -- timeout 1h python count.py"));
    for number in [30, 300, 600] {
        run.wait_line(&format!("] {number}."));
        proxy.cut("");
    }
    run.wait_line("] 900.");

    project.kubeconfig = direct;
    let shell = project.heliostat("shell pytorchjob/count").run_with_input("ls\nexit 7\n");
    assert_eq!((shell.code, &*shell.stdout), (Some(7), "count.py\nheliostat.toml\n"), "{shell:?}");
    project.heliostat("cancel pytorchjob/count").run().ok();
    let lines = run.finish_with(1);
    assert_eq!(
        lines,
        Vec::from_iter((0..lines.len()).map(|number| format!("[master-0] {number}.")))
    );
    ns.wait_list(POD, "", "no pod to run", |pods| {
        pods.iter().all(|it| it.at("/status/phase") != "Running")
    });
    assert_contains(&project.heliostat("logs pytorchjob/count").run().ok(), "] 900.");
    ns.wait_run("count", "Cancelled");
}
