//! The CRDs themselves.

use heliostat_tests::*;

#[test]
fn the_examples_are_accepted() {
    let ns = Namespace::fresh();
    for manifest in [example("ray-cluster.yaml"), example("ray-job.yaml"), vec![ray_job("job", "true", 1)]].concat() {
        assert_ne!(ns.create(&manifest).uid(), "");
    }
    let misspelt = ns.try_create(&ray_cluster("typo", 1).with("/spec/suspended", true)).unwrap_err();
    assert!(misspelt.message.contains("spec.suspended"), "{misspelt:?}");
}

#[test]
fn kubectl_explains_fields() {
    let _ns = Namespace::fresh();
    for field in ["raycluster.spec.workerGroupSpecs.numOfHosts", "rayjob.spec.submissionMode"] {
        // The server publishes a new CRD's schema a moment after it serves the kind.
        let text = eventually("the schema", || kubectl(&["explain", field]).run(), |it| it.code == Some(0)).stdout;
        let description = text.split_once("DESCRIPTION:").unwrap().1.trim();
        assert!(description.len() > 20 && !description.contains("<empty>"), "{text}");
    }
}
