//! What `heliostat run` and the operator agree on about a job's code.

use jiff::Timestamp;

use crate::meta::Meta;

/// On a new job whose code is still being stored: the seconds after its creation until which the
/// operator leaves it alone. The operator then deletes the job, and its code goes with it.
pub const AWAITS_UPLOAD: &str = "heliostat.dev/awaits-upload";
/// The termination message of a container in which `pip install` has failed.
pub const INSTALL_FAILED: &str = "pip install failed";

pub fn upload_deadline(job: &Meta) -> Option<Timestamp> {
    let seconds: u32 = job.annotation(AWAITS_UPLOAD)?.parse().ok()?;
    Some(job.creation_timestamp.plus_seconds(seconds))
}
