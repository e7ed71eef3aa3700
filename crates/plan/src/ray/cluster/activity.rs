//! Finds out whether Ray has work that would be lost with the head.

use model::ray::dashboard::{Reply, Request};
use serde_json::Value;

type Read = (&'static str, &'static [&'static str]);

/// The state API filters on the server and reports the total. `/api/jobs/` would return every job
/// that Ray ever ran.
const LIVE_JOBS: Read = (
    "/api/v0/jobs?limit=1\
     &filter_keys=status&filter_predicates=%21%3D&filter_values=SUCCEEDED\
     &filter_keys=status&filter_predicates=%21%3D&filter_values=FAILED\
     &filter_keys=status&filter_predicates=%21%3D&filter_values=STOPPED",
    &["data/result/total", "data/result/result/*/status"],
);
/// Unlike the job list, this also covers Ray Client sessions.
const DRIVERS: Read = ("/api/component_activities", &["*/is_active"]);
const APPLICATIONS: Read = ("/api/serve/applications/", &["applications/*/status"]);
const LIVE_ACTORS: Read = (
    "/api/v0/actors?limit=1000&filter_keys=state&filter_predicates=%21%3D&filter_values=DEAD",
    &["data/result/num_filtered", "data/result/result/*/class_name"],
);
/// Actors that Ray's libraries start for themselves. They stay alive when the cluster is idle.
const HOUSEKEEPERS: &[&str] = &[
    // Serve
    "ServeController",
    "ProxyActor",
    "HTTPProxyActor",
    "HAProxyManager",
    // LLM
    "TelemetryAgent",
    "_TelemetryAgent",
    "PrefixTreeActor",
    // Train and collectives
    "TrainStateActor",
    "NCCLUniqueIDStore",
    // Data
    "_StatsActor",
    "_StatsSummaryActor",
    "_UsageCollectionActor",
    "_MemActor",
    "_AutoscalingCoordinatorActor",
    "AutoscalingRequester",
    "ActorLocationTracker",
];

pub enum Activity {
    Idle {
        /// How many jobs and drivers Ray has run.
        jobs: u64,
    },
    /// Describes one running job, driver, actor or application, for messages.
    Busy(String),
    /// Ray did not answer, or the reply could not be read.
    Unknown,
}

pub fn request() -> Request {
    Request::Read(vec![LIVE_JOBS, DRIVERS, APPLICATIONS, LIVE_ACTORS])
}

impl Activity {
    pub fn of(reply: &Reply) -> Activity {
        let Reply::Read(read) = reply else { return Activity::Unknown };
        Activity::read(read).unwrap_or(Activity::Unknown)
    }

    fn read(read: &[Value]) -> Option<Activity> {
        let [jobs, drivers, serve, actors] = read else { return None };
        let (jobs, actors) = (&jobs["data"]["result"], &actors["data"]["result"]);
        let listed = actors["result"].as_array()?;
        let classes = listed.iter().map(|actor| actor["class_name"].as_str().unwrap_or_default());
        let work = if !jobs["result"].as_array()?.is_empty() {
            "a job".to_owned()
        } else if let Some(name) =
            serve["applications"].as_object().and_then(|all| all.keys().next())
        {
            format!("the Serve application {name}")
        } else if drivers
            .as_object()?
            .values()
            .any(|component| component["is_active"] != "INACTIVE")
        {
            "a connected driver".to_owned()
        } else if let Some(class) = classes.filter(|class| !HOUSEKEEPERS.contains(class)).min() {
            format!("an actor of class {class}")
        } else if actors["num_filtered"].as_u64() > Some(listed.len() as u64) {
            "more actors than it lists".to_owned()
        } else {
            return Some(Activity::Idle { jobs: jobs["total"].as_u64()? });
        };
        Some(Activity::Busy(work))
    }
}
