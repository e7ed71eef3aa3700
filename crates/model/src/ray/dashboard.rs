//! What the operator asks a Ray head, and what comes back.

use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use super::job_status::JobInfo;

/// The path of one job. The id is the user's text, and must not reach any other path.
pub fn job_path(job_id: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    format!("/api/jobs/{}", utf8_percent_encode(job_id, ESCAPED))
}

/// One head pod's dashboard.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Dashboard {
    pub namespace: String,
    pub pod: String,
    pub ip: String,
    pub port: i32,
    /// The Secret with its token, if it wants one.
    pub token_secret: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Call {
    pub dashboard: Dashboard,
    /// Empty if the request is about no job.
    pub job_id: String,
    pub request: Request,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Request {
    /// How is the job? `last_word` is set once nothing but Ray's answer is awaited. It makes this a
    /// new question, so that an answer from before cannot settle the result.
    Status {
        last_word: bool,
    },
    /// Submit this body unless Ray knows the job. Ray refuses a second job with one id.
    Submit(Value),
    Stop,
    /// Gets each path, and keeps these parts of its reply, as [`text::projection::project`] does.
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
    Stopped,
    /// For each path, its JSON, or else its text.
    Read(Vec<Value>),
    Accepted,
    /// Ray understood the request and will never take it.
    Rejected(String),
    Unreachable(String),
}
