//! The operator's calls to a Ray head, and the replies.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use super::job_status::JobInfo;

/// The API path of one job. The id is escaped, since users choose it and it must not reach another
/// path.
pub fn job_path(job_id: &str) -> String {
    format!("/api/jobs/{}", crate::names::url_segment(job_id))
}

/// One head pod's dashboard.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Dashboard {
    pub namespace: String,
    pub pod: String,
    pub ip: String,
    pub port: i32,
    /// The Secret with the dashboard's token, if the dashboard needs a token.
    pub token_secret: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Call {
    pub dashboard: Dashboard,
    /// Empty if the request is not about a job.
    pub job_id: String,
    pub request: Request,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Request {
    /// Gets the job's status. `is_final_check` is set when the reply will decide how the attempt ends.
    /// The flag makes this a different call, so a cached earlier reply cannot decide.
    Status {
        is_final_check: bool,
    },
    /// Gets the name of Ray's session, or the job if Ray already has it. `head_run` is not sent. It
    /// makes this a different call once the head has restarted.
    Session {
        head_run: String,
    },
    /// Submits this body unless Ray already has the job, or is in another session than this one.
    Submit {
        body: Value,
        session: Option<String>,
    },
    Stop,
    /// Gets each path, and keeps only the listed parts of its reply. See
    /// [`text::projection::project`].
    Read(Vec<(&'static str, &'static [&'static str])>),
    Put {
        path: &'static str,
        body: Value,
    },
}

impl Call {
    pub fn new(dashboard: Dashboard, request: Request) -> Call {
        Call { dashboard, job_id: String::new(), request }
    }

    pub fn answer_in<'a>(&self, answers: &'a [Answer]) -> Option<&'a Answer> {
        answers.iter().find(|answer| answer.call == *self)
    }
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub call: Call,
    pub at: Timestamp,
    pub reply: Reply,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Job(JobInfo),
    NoSuchJob,
    /// Ray names a new session each time that it starts without its state. Old releases do not tell
    /// the name.
    Session(Option<String>),
    Stopped,
    /// For each path, the JSON body, or the text if the body is not JSON.
    Read(Vec<Value>),
    Accepted,
    /// Ray rejected the request, and a retry would not help.
    Rejected(String),
    Unreachable(String),
}
