//! Records and whole logs in a real S3-compatible server, SeaweedFS.

use std::process::{Command, Stdio};

use super::*;
use crate::support::Release;

const BUCKET: &str = "s3://history/prod";
/// Far more than a RunLog holds, and more than one part of an upload.
const CHATTY: &str = "import os, sys, time
for line in range(60000): print(line, 'x' * 100)
time.sleep(5 if os.environ['RANK'] == '1' else 600)
sys.exit(3)";

#[test]
#[ignore = "slow"]
fn a_bucket_keeps_whole_logs_after_the_cluster_has_forgotten_the_run() {
    let ns = Namespace::exclusive();
    let address = listen_as_a_pod().local_addr().unwrap();
    let variables = [
        ("AWS_ENDPOINT", format!("http://{address}")),
        ("AWS_ALLOW_HTTP", "true".to_owned()),
        ("AWS_ACCESS_KEY_ID", "operator".to_owned()),
        ("AWS_SECRET_ACCESS_KEY", "for-this-test".to_owned()),
    ];
    let folder = cluster_folder().join(&ns.name);
    std::fs::create_dir(&folder).unwrap();
    let mut weed = Command::new(std::env::var_os("HELIOSTAT_WEED").unwrap());
    weed.args([
        "server",
        "-s3",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=20",
        "-dir=.",
    ]);
    weed.args([
        format!("-ip={}", address.ip()),
        format!("-s3.port={}", address.port()),
        "-s3.port.grpc=18333".to_owned(),
    ]);
    let _server =
        Background::start(weed.current_dir(&folder).envs(variables.clone()).stderr(Stdio::null()));
    let create = || {
        web::request(
            "POST",
            &format!("http://{}:8888/buckets/history/", address.ip()),
            &[],
            String::new(),
        )
    };
    eventually("the bucket to be created", || create().code, |code| *code == 201);
    eventually(
        "S3 to refuse a stranger",
        || web::get(&format!("http://{address}/history")).code,
        |code| *code == 403,
    );

    let mut release = Release::installed();
    let settings = variables.iter().enumerate().map(|(index, (name, value))| {
        // Helm would make a boolean of `true`.
        format!(",env[{index}].name={name},env[{index}].value={}", value.replace("true", "yes"))
    });
    release.upgrade(&format!("history.bucket={BUCKET}{}", settings.collect::<String>()));
    ns.create(&training_job("train", CHATTY).with("/spec/runPolicy/ttlSecondsAfterFinished", 0));
    let run = ns.wait_run("train", "Failed");
    ns.wait_gone(PYTORCH_JOB, "train");
    assert!(ns.heliostat(&["logs", "pytorchjob/train"]).run().ok().len() < 100 << 10);
    ns.delete(RUN, run.name());

    let from_bucket =
        |args: &[&str]| ns.heliostat(args).args(["--bucket", BUCKET]).envs(variables.clone()).run();
    let lines = || from_bucket(&["logs", "pytorchjob/train"]).stdout.lines().count();
    eventually("both whole logs", lines, |lines| *lines == 120_000);
    assert_eq!(from_bucket(&["history", "-o", "json"]).json()["items"][0]["status"], run["status"]);
    assert_contains(&from_bucket(&["doctor", "pytorchjob/train"]).stdout, "exited with code 3");
    release.restore();
    std::fs::remove_dir_all(folder).unwrap();
}
