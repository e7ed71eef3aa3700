use std::process::Command;

use heliostat_tests::proxy::{Proxy, Refusal};

use super::*;

/// Bytes that do not compress.
fn noise(mebibytes: u32) -> Vec<u8> {
    let count = format!("--bytes={mebibytes}M");
    Command::new("head").args([&count, "/dev/urandom"]).output().unwrap().stdout
}

#[test]
fn code_is_stored_once_and_goes_with_the_last_job_that_uses_it() {
    let Served { ns, operator: _operator } = &served();
    let project = project(ns);
    project.write("weights", noise(2));
    project.write(".env", "TOKEN=1");
    let first = project.heliostat("run -d --name=first -- train.py").run();
    first.assert_ends(0, &["packed 3 files", "may hold credentials: .env"]);
    assert_eq!(first.stdout, "pytorchjob/first\n");
    let secrets = ns.list(SECRET, "");
    assert_eq!(secrets.len(), 3);

    project.heliostat("run -d --name=second -- train.py").run().ok();
    project.write("train.py", "print(2)");
    assert_eq!(
        project.heliostat("rerun pytorchjob/first -d --name=third").run().ok(),
        "pytorchjob/third\n"
    );
    assert_eq!(ns.get(PYTORCH_JOB, "third")["spec"], ns.get(PYTORCH_JOB, "first")["spec"]);
    let mounted = pod_of(ns, "third")["spec"]["volumes"].to_string();
    secrets.iter().for_each(|secret| assert_contains(&mounted, secret.name()));

    for name in ["first", "second"] {
        ns.delete(PYTORCH_JOB, name);
    }
    let has_one_owner = |it: &Value| it.items("/metadata/ownerReferences").len() == 1;
    let kept = ns.wait_list(SECRET, "", "one owner", |all| all.iter().all(has_one_owner));
    assert_eq!(uids(&kept), uids(&secrets));
    ns.delete(PYTORCH_JOB, "third");
    ns.wait_count(SECRET, "", 0);
}

#[test]
fn a_run_that_cannot_work_creates_nothing() {
    let (Served { ns, operator: _operator }, other) = (&served(), Namespace::fresh());
    let project = project(ns);
    let refused =
        |words: &str, code, parts: &[&str]| project.heliostat(words).run().assert_ends(code, parts);
    refused(
        "run --secret=absent -- train.py",
        1,
        &["missing-reference", "absent", "Nothing was created"],
    );
    refused("run --volume=absent:/data -- train.py", 1, &["missing-reference", "absent"]);
    refused("run -- trian.py", 2, &["has no trian.py"]);
    refused("run --pip=absent.txt -- train.py", 2, &["has no absent.txt"]);
    refused("run --cluster=absent -- train.py", 2, &["has no RayCluster absent"]);
    refused(
        &format!("run -n {} -- train.py", other.name),
        2,
        &["you may not create pytorchjobs", "create secrets"],
    );
    project.write("data/model.pt", noise(21));
    refused("run -- train.py", 2, &["20 MiB packed", "21.0 MiB  data/model.pt", "--volume"]);
    assert_eq!([PYTORCH_JOB, RAY_JOB, SECRET].map(|kind| ns.list(kind, "").len()), [0; 3]);
}

#[test]
fn a_run_that_is_cut_off_leaves_nothing() {
    let Served { ns, operator } = &served();
    let mut project = project(ns);
    let proxy = Proxy::of(Account { namespace: ns.name.clone(), kubeconfig: project.kubeconfig });
    project.kubeconfig = proxy.account.kubeconfig.clone();
    let is_release = |request: &str| {
        request.starts_with("PATCH ")
            && request.contains("/pytorchjobs/")
            && !request.contains("dryRun")
    };

    let full = || Refusal { code: 403, message: "exceeded quota", retry_after: 0 };
    proxy.refuse(move |request| is_release(request).then(full));
    project.heliostat("run --name=refused -- train.py").run().assert_ends(2, &["exceeded quota"]);
    ns.wait_gone(PYTORCH_JOB, "refused");
    ns.wait_count(SECRET, "", 0);

    let (unplug, unplugged) = std::sync::mpsc::channel::<()>();
    proxy.refuse(move |request| (is_release(request) && unplugged.recv().is_err()).then(full));
    let run = Background::start(&mut project.heliostat("run --name=killed -- train.py"));
    ns.wait_count(SECRET, "", 1);
    drop((run, unplug));
    operator.settle(ns, PYTORCH_JOB, "killed");
    ns.set(PYTORCH_JOB, "killed", "/metadata/annotations/heliostat.dev~1awaits-upload", "1");
    ns.wait_gone(PYTORCH_JOB, "killed");
    ns.wait_count(SECRET, "", 0);
    assert!(operator.account.writes().iter().all(|it| it.resource != "pods"));
    assert_eq!(ns.list(RUN, "").len(), 0);
}

#[test]
fn each_kind_is_admitted_where_pods_are_restricted() {
    let Served { ns, operator: _operator } = &served();
    ns.set_label("pod-security.kubernetes.io/enforce", "restricted");
    ns.create(&torch_runtime());
    let project = project(ns);
    for flags in ["", "--ray ", "--runtime=torch-distributed "] {
        project.heliostat(&format!("run -d --nodes=2 --gpus=4 {flags}-- train.py")).run().ok();
    }
    for pod in ns.wait_count(POD, "", 6) {
        assert_eq!(pod.at("/spec/containers/0/resources/limits/nvidia.com~1gpu"), "4");
        assert_contains(&pod["spec"]["volumes"].to_string(), "heliostat-code-");
    }
    let ray_job = &ns.list(RAY_JOB, "")[0];
    let cluster = run_job(ns, ray_job.name());
    project.heliostat(&format!("run -d --cluster={cluster} -- train.py")).run().ok();
    ns.wait_count(POD, "", 8);
}

#[test]
fn a_printed_job_can_be_edited_and_run() {
    let Served { ns, operator: _operator } = &served();
    let project = project(ns);
    let printed = project.heliostat("run --dry-run -o yaml --name=draft -- train.py").run().ok();
    assert_eq!([PYTORCH_JOB, SECRET].map(|kind| ns.list(kind, "").len()), [0; 2]);
    project.write("job.yaml", printed.replace("train.py", "other.py"));
    project.heliostat("run -d -f job.yaml").run().ok();
    let (spec, secrets) = (pod_of(ns, "draft")["spec"].to_string(), ns.list(SECRET, ""));
    assert_eq!(
        (spec.matches("heliostat-code-").count(), spec.matches("unpack.py").count()),
        (1, 1)
    );
    for part in [secrets[0].name(), "other.py"] {
        assert_contains(&spec, part);
    }
}
