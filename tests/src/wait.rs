//! Waits for conditions.

use std::fmt::Debug;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::{Json, api};

pub(crate) static HAS_NODE: LazyLock<bool> =
    LazyLock::new(|| !api::get("/api/v1/nodes").items("/items").is_empty());

/// The timeout of a wait. It is generous for busy machines, since only a failing test reaches it.
pub static TIMEOUT: LazyLock<Duration> =
    LazyLock::new(|| Duration::from_secs(if *HAS_NODE { 300 } else { 40 }));

/// Polls `look` until `is_there` holds for its result, and returns that result.
#[track_caller]
pub fn eventually<T: Debug>(
    what: &str,
    look: impl FnMut() -> T,
    is_there: impl Fn(&T) -> bool,
) -> T {
    eventually_within(*TIMEOUT, what, look, is_there)
}

#[track_caller]
pub fn eventually_within<T: Debug>(
    limit: Duration,
    what: &str,
    mut look: impl FnMut() -> T,
    is_there: impl Fn(&T) -> bool,
) -> T {
    let started = Instant::now();
    loop {
        let seen = look();
        if is_there(&seen) {
            return seen;
        }
        let waited = started.elapsed();
        assert!(waited < limit, "waited {} s for {what}; last seen: {seen:?}", limit.as_secs());
        std::thread::sleep(
            (waited / 4).clamp(Duration::from_millis(20), Duration::from_millis(500)),
        );
    }
}

/// Shows an object as JSON when a wait fails.
pub(crate) struct Shown(pub serde_json::Value);

impl Debug for Shown {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let brief = |object: &serde_json::Value| match object {
            serde_json::Value::Null => object.clone(),
            _ => object.clone().with("/metadata/managedFields", ()),
        };
        match self.0.as_array() {
            Some(objects) => objects.iter().try_for_each(|object| write!(f, "\n{}", brief(object))),
            None => write!(f, "{}", brief(&self.0)),
        }
    }
}
