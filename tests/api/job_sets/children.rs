use super::*;

const CLAIM: Kind = Kind("v1", "persistentvolumeclaims");

#[test]
fn jobs_have_the_upstream_names_and_labels_and_share_a_service() {
    let Served { ns, .. } = &served();
    let set = stages("set", ["driver", "workers"])
        .with("/spec/replicatedJobs/1/replicas", 2)
        .with("/spec/replicatedJobs/1/groupName", "gpus")
        .with("/spec/coordinator/replicatedJob", "driver")
        .with(&format!("{POD_SPEC}/restartPolicy"), ());
    let set = ns.create(&set);
    let pods = wait_pods(ns, "set", 0, 3);
    assert_eq!(names(&ns.list(JOB, "")), ["set-driver-0", "set-workers-0", "set-workers-1"]);
    let labels = [
        ("jobset-uid", set.uid()),
        ("replicatedjob-name", "workers"),
        ("replicatedjob-replicas", "2"),
        ("job-index", "1"),
        ("job-global-index", "2"),
        ("global-replicas", "3"),
        ("group-name", "gpus"),
        ("job-group-index", "1"),
        ("group-replicas", "2"),
        ("coordinator", "set-driver-0-0.set"),
    ];
    for object in [&ns.get(JOB, "set-workers-1"), &pods[2]] {
        for (key, value) in labels.map(|(key, it)| (format!("jobset.sigs.k8s.io/{key}"), it)) {
            let metadata = &object["metadata"];
            assert_eq!([&metadata["labels"][&key], &metadata["annotations"][&key]], [value; 2]);
        }
    }
    let driver =
        json!({"hostname": "set-driver-0-0", "subdomain": "set", "restartPolicy": "OnFailure"});
    assert_fields(&pods[0]["spec"], driver);
    let selector = json!({"jobset.sigs.k8s.io/jobset-name": "set"});
    let service =
        json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": selector});
    assert_fields(&ns.get(SERVICE, "set")["spec"], service);

    ns.create(&job_set("guest", 1, 1).with("/spec/network/subdomain", "set"));
    ns.run_pod(&wait_pods(ns, "guest", 0, 1)[0]);
    let guest = ns.wait_until(JOB_SET, "guest", "/status/replicatedJobsStatus/0/ready", 1);
    assert_eq!(guest["status"]["diagnosis"], Value::Null);
    assert_eq!(ns.get(SERVICE, "set").at("/metadata/ownerReferences/0/uid"), set.uid());
}

#[test]
fn a_retained_claim_outlives_its_job_set_and_is_used_again() {
    let Served { ns, .. } = &served();
    let claim = |name: &str| {
        let spec = json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}});
        json!([{"metadata": {"name": name}, "spec": spec}])
    };
    let policies = json!([
        {"templates": claim("scratch")},
        {"templates": claim("kept"), "retentionPolicy": {"whenDeleted": "Retain"}},
    ]);
    let mounts =
        json!([{"name": "scratch", "mountPath": "/a"}, {"name": "kept", "mountPath": "/b"}]);
    let set = job_set("set", 1, 1)
        .with("/spec/volumeClaimPolicies", policies)
        .with(&format!("{POD_SPEC}/containers/0/volumeMounts"), mounts);
    heliostat(&["check", "--server", "-n", &ns.name, "-f", "-"])
        .run_with_input(&set.to_string())
        .ok();
    ns.create(&set);
    let pod = &wait_pods(ns, "set", 0, 1)[0];
    assert_eq!(pod.at("/spec/volumes/1/persistentVolumeClaim/claimName"), "kept-set");
    let (kept, scratch) = (ns.get(CLAIM, "kept-set"), ns.get(CLAIM, "scratch-set"));

    ns.delete(JOB_SET, "set");
    ns.create(&set);
    ns.wait_list(POD, "", "a new pod", |pods| pods.len() == 1 && pods[0].uid() != pod.uid());
    assert_eq!(ns.get(CLAIM, "kept-set").uid(), kept.uid());
    assert_ne!(ns.get(CLAIM, "scratch-set").uid(), scratch.uid());
}

#[test]
fn mistakes_and_refused_pods_are_named() {
    let Served { ns, .. } = &served();
    let dependency = json!([{"name": "later", "status": "Ready"}]);
    ns.create(
        &stages("loop", ["first", "later"]).with("/spec/replicatedJobs/0/dependsOn", dependency),
    );
    ns.wait_diagnosis_with(JOB_SET, "loop", "invalid-spec", "not an earlier replicated job");

    ns.create(&job_set("refused", 1, 1).with(&format!("{POD_SPEC}/serviceAccountName"), "absent"));
    ns.wait_diagnosis_with(JOB_SET, "refused", "missing-reference", "Job refused-workers-0");
    assert_eq!(names(&ns.list(JOB, "")), ["refused-workers-0"]);

    // A Job that has done no work follows an edit.
    ns.set(JOB_SET, "refused", &format!("{POD_SPEC}/serviceAccountName"), "default");
    wait_pods(ns, "refused", 0, 1);
    ns.wait_until(JOB_SET, "refused", "/status/diagnosis", ());
}
