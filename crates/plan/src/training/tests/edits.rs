use model::kind::Kind;
use model::training::frameworks::*;
use model::training::{Framework, keys};
use serde_json::{Value, json};

use super::world::World;

const TRIO: &[(&str, i32, &str)] = &[("Master", 1, ""), ("Worker", 2, "")];
const WORKER: &str = "spec.pytorchReplicaSpecs.Worker";

fn set_image<F: Framework>(world: &mut World<F>, role: &str, image: &str) {
    world.role(role)["template"]["spec"]["containers"][0]["image"] = json!(image);
}

fn with_image<F: Framework>(world: &World<F>, image: &str) -> Vec<String> {
    world.pods_where(|pod| pod["spec"]["containers"][0]["image"] == image)
}

fn world_sizes(world: &mut World<PyTorch>) -> Vec<Value> {
    let size = |pod: &Value| {
        let env = pod["spec"]["containers"][0]["env"].as_array().unwrap();
        env.iter().find(|variable| variable["name"] == "WORLD_SIZE").unwrap()["value"].clone()
    };
    world.names(Kind::POD).iter().map(|pod| size(world.pod(pod))).collect()
}

#[test]
fn an_edit_replaces_every_pod_while_a_rank_cannot_run_and_counts_as_no_restart() {
    let hindrances: [fn(&mut World<PyTorch>); 2] = [
        |world| world.pod("j-worker-1")["status"] = json!({}),
        |world| world.crash("j-worker-1", false),
    ];
    for hinder in hindrances {
        let mut world =
            World::<PyTorch>::new(TRIO, json!({"runPolicy": {"backoffLimit": 2}})).running();
        hinder(&mut world);
        set_image(&mut world, "Worker", "corrected");
        assert_eq!(
            (world.ignored_edit().len(), &*world.settle(), world.deleted().len()),
            (0, "Restarting", 3)
        );
        world.reap();
        world.start_all();
        assert_eq!(with_image(&world, "corrected"), ["j-worker-0", "j-worker-1"]);
        assert_eq!(
            (&*world.settle(), world.restarts(), world.ignored_edit().len()),
            ("Running", 0, 0)
        );
    }
}

#[test]
fn a_job_at_work_keeps_its_size_until_a_rank_is_lost() {
    for replicas in [1, 3] {
        let mut world = World::<PyTorch>::new(TRIO, json!({})).running();
        world.role("Worker")["replicas"] = json!(replicas);
        assert_eq!((&*world.settle(), world.deleted().len()), ("Running", 0));
        assert_eq!(world_sizes(&mut world), ["3"; 3]);
        assert_eq!(world.ignored_edit(), [format!("{WORKER}.replicas")]);

        world.delete("j-worker-0");
        for _ in 0..2 {
            world.settle();
            world.reap();
        }
        world.start_all();
        assert_eq!(world_sizes(&mut world), vec![json!((replicas + 1).to_string()); replicas + 1]);
        assert!(world.ignored_edit().is_empty());
    }
}

#[test]
fn an_edit_that_is_undone_or_only_respelt_is_none() {
    let mut world = World::<PyTorch>::new(TRIO, json!({})).running();
    set_image(&mut world, "Worker", "newer");
    world.job["spec"]["nprocPerNode"] = json!("4");
    assert_eq!(
        (world.ignored_edit(), world.settle()),
        (vec!["spec.nprocPerNode".into(), WORKER.into()], "Running".into())
    );

    set_image(&mut world, "Worker", "image");
    world.job["spec"]["nprocPerNode"] = Value::Null;
    world.role("Worker")["template"]["metadata"] = json!({"creationTimestamp": null});
    world.job["spec"]["runPolicy"] = json!({"backoffLimit": 7});
    assert_eq!((world.ignored_edit().len(), world.deleted().len()), (0, 0));
}

#[test]
fn a_rank_that_the_others_do_not_need_is_replaced_alone() {
    for scope in ["Pod", "Job"] {
        let roles = &[("Chief", 1, ""), ("Evaluator", 1, "")];
        let mut world = World::<TensorFlow>::new(roles, json!({}))
            .annotated(keys::RESTART_SCOPE, scope)
            .running();
        world.pod("j-evaluator-0")["status"] = json!({});
        set_image(&mut world, "Evaluator", "corrected");
        assert_eq!(
            (world.settle(), world.deleted()),
            ("Running".into(), vec!["j-evaluator-0".to_owned()])
        );
        world.reap();
        world.start_all();
        assert_eq!(
            (with_image(&world, "corrected").len(), world.restarts(), world.ignored_edit().len()),
            (1, 0, 0)
        );
    }
}

#[test]
fn only_a_framework_that_can_take_in_a_worker_gets_one() {
    fn grows<F: Framework>(mut world: World<F>) -> bool {
        world.start_all();
        world.start_all();
        world.role("Worker")["replicas"] = json!(3);
        world.settle();
        let has_grown = world.names(Kind::POD).contains(&"j-worker-2".to_owned());
        assert_eq!((world.ignored_edit().is_empty(), world.deleted().len()), (has_grown, 0));
        has_grown
    }
    let mpi = |command: &str| {
        let mut world = World::<Mpi>::new(&[("Launcher", 1, ""), ("Worker", 2, "")], json!({}));
        world.role("Launcher")["template"]["spec"]["containers"][0]["command"] =
            json!([command, "train"]);
        world
    };
    let pair = &[("Worker", 2, "")];
    assert!(grows(World::<PyTorch>::new(
        pair,
        json!({"elasticPolicy": {"minReplicas": 1, "maxReplicas": 4}})
    )));
    assert!(grows(World::<TensorFlow>::new(pair, json!({"enableDynamicWorker": true}))));
    assert!(grows(mpi("horovodrun --host-discovery-script /etc/mpi/discover_hosts.sh")));
    assert!(!grows(World::<PyTorch>::new(pair, json!({"elasticPolicy": {}}))));
    assert!(!grows(World::<TensorFlow>::new(pair, json!({}))));
    assert!(!grows(World::<Jax>::new(pair, json!({}))));
    assert!(!grows(mpi("mpirun")) && !grows(mpi("./run.sh")));
}

#[test]
fn raising_the_least_size_of_an_elastic_job_at_work_deletes_no_pod() {
    let policy = json!({"elasticPolicy": {"minReplicas": 1, "maxReplicas": 4}});
    let mut world = World::<PyTorch>::new(&[("Worker", 2, "")], policy).running();
    world.job["spec"]["elasticPolicy"]["minReplicas"] = json!(3);
    world.role("Worker")["replicas"] = json!(3);
    world.settle();
    assert_eq!(world.deleted(), [""; 0]);
    assert!(
        world.names(Kind::POD).starts_with(&["j-worker-0".to_owned(), "j-worker-1".to_owned()])
    );
}

#[test]
fn replacing_a_failed_job_with_a_corrected_one_is_an_edit_too() {
    let mut world =
        World::<PyTorch>::new(TRIO, json!({"runPolicy": {"activeDeadlineSeconds": 5}})).running();
    assert_eq!(world.wait(5), "Failed");
    world.job["metadata"]["annotations"] = json!({});
    set_image(&mut world, "Worker", "corrected");
    world.settle();
    assert_eq!(world.ignored_edit(), [WORKER]);
}

#[test]
fn pods_that_do_not_say_what_they_were_made_from_are_current_until_the_next_edit() {
    let mut world = World::<PyTorch>::new(TRIO, json!({})).running();
    for pod in world.names(Kind::POD) {
        world.pod(&pod)["metadata"]["annotations"] = json!({});
    }
    world.crash("j-worker-0", false);
    world.settle();
    assert_eq!((world.ignored_edit().len(), world.deleted().len()), (0, 0));
    world.crash("j-worker-0", true);
    world.role("Worker")["replicas"] = json!(3);
    world.settle();
    assert_eq!((world.ignored_edit().len(), world_sizes(&mut world).len()), (1, 3));
}

#[test]
fn an_edit_of_a_job_that_has_ended_is_not_in_effect() {
    let policy = json!({"runPolicy": {"activeDeadlineSeconds": 5, "cleanPodPolicy": "All"}});
    let mut world = World::<PyTorch>::new(TRIO, policy).running();
    assert_eq!(world.wait(5), "Failed");
    world.reap();
    world.job["spec"]["runPolicy"]["ttlSecondsAfterFinished"] = json!(600);
    assert!(world.ignored_edit().is_empty());
    set_image(&mut world, "Worker", "corrected");
    world.job["spec"]["runPolicy"]["activeDeadlineSeconds"] = json!(500);
    assert_eq!((&*world.settle(), world.names(Kind::POD).len()), ("Failed", 0));
    assert_eq!(world.ignored_edit(), [WORKER, "spec.runPolicy.activeDeadlineSeconds"]);
}
