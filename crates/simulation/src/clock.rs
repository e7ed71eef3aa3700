//! Virtual time, which is the paused clock of this thread's runtime.

use std::cell::Cell;

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

/// Since the start of the run.
pub type Millis = u64;
pub const SECOND: Millis = 1000;

/// Five seconds before a full hour, so that a cron job is soon due.
const EPOCH: Timestamp = Timestamp::constant(1_800_000_000 - 5, 0);

thread_local! {
    static START: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub fn start() {
    START.set(Some(Instant::now()));
}

pub fn elapsed() -> Millis {
    START.get().map_or(0, |start| start.elapsed().as_millis() as Millis)
}

pub fn timestamp(time: Millis) -> Timestamp {
    EPOCH + SignedDuration::from_millis(time as i64)
}

/// In whole seconds, as Kubernetes stores it.
pub fn text(time: Millis) -> String {
    timestamp(time - time % SECOND).to_string()
}

/// The inverse of [`text`].
pub fn parse(text: &str) -> Option<Millis> {
    text.parse::<Timestamp>().ok()?.duration_since(EPOCH).as_millis().try_into().ok()
}

pub async fn sleep(time: Millis) {
    tokio::time::sleep(std::time::Duration::from_millis(time)).await;
}
