use heliostat_tests::*;

use super::{ACTIVE, NAME, edit, on_port_9000, serve, wait_well};
use crate::redis::Redis;

#[test]
#[ignore = "slow"]
fn an_upgrade_shares_no_state_through_a_fixed_storage_namespace() {
    let ns = Namespace::fresh();
    let redis = Redis::start(&ns);
    let options = redis.options().with("/externalStorageNamespace", "shop");
    let (client, config) = serve(&ns, |service| {
        on_port_9000(service).with("/spec/rayClusterConfig/gcsFaultToleranceOptions", options)
    });
    let first = wait_well(&ns).text(ACTIVE).to_owned();

    edit(&ns, &config.replace("Hello", "Hi"), "2");
    client.wait_reply("Hi from release 2");
    ns.wait_gone(RAY_CLUSTER, &first);
    client.wait_reply("Hi from release 2");
    assert_eq!(client.finish(), ["Hello from release 1", "Hi from release 2"]);

    let (keys, prefix) =
        (redis.keys(), format!("RAYshop-{}@", ns.get(RAY_SERVICE, NAME).text(ACTIVE)));
    assert!(
        keys.contains(&format!("{prefix}KV")) && keys.iter().all(|key| key.starts_with(&prefix)),
        "{keys:?}"
    );
}
