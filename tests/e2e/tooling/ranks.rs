//! The merged log of a training job.

use super::*;
use crate::support::SharedFolder;

/// The ranks print when the test lets them, and the second crashes once.
const SCRIPT: &str = r#"
    rank=${HOSTNAME##*-}
    after() { until [ -e /shared/$1 ]; do sleep 0.1; done; }
    if [ $rank = 0 ]; then
        echo one; after three.open; echo three; after end.open; printf last
    elif [ -e /shared/crash.open ]; then
        echo again; after end.open
    else
        after two.open; echo two; after crash.open; echo crash; exit 1
    fi"#;

#[test]
#[ignore = "slow"]
fn ranks_are_merged_in_order_and_followed_through_a_restart() {
    let ns = &Namespace::fresh();
    let shared = SharedFolder::new(ns);
    ns.create(
        &shared.mount(shell_job("train", 2, SCRIPT), "/spec/pytorchReplicaSpecs/Worker/template"),
    );
    let followed = Background::start(&mut command(ns, &["logs", "-f", "pytorchjob/train"]));
    followed.wait_line("one");
    for line in ["two", "three"] {
        shared.open(line);
        followed.wait_line(line);
    }
    assert_eq!(
        command(ns, &["logs", "pytorchjob/train"]).run().ok(),
        "[worker-0] one\n[worker-1] two\n[worker-0] three\n"
    );

    shared.open("crash");
    followed.wait_line("again");
    assert_contains(&command(ns, &["status", "pytorchjob/train"]).run().ok(), "1 restart");
    shared.open("end");
    let lines = followed.finish();
    let of = |prefix: &str| {
        lines.iter().filter_map(|line| line.strip_prefix(prefix)).collect::<Vec<_>>()
    };
    assert_eq!(
        [of("[worker-0] "), of("[worker-1] ")],
        [["one", "three", "last"], ["two", "crash", "again"]]
    );
}
