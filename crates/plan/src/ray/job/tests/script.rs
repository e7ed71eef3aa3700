//! The submitter's script under real bash. `ray` prints its arguments, and the dashboard is a socket on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use model::ray::job::RayJobSpec;
use serde_json::{Value, json};

use crate::ray::job::submitter::command::for_job;

const AWKWARD: &str = "it's \"a\" $HOME $(HOME) $(id) $$ `id` \\n \\ ; & | * é\nline two";

/// Gives these states in turn, and the last for ever. An empty one is no answer.
fn dashboard(states: &'static [&'static str]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for (index, mut stream) in listener.incoming().flatten().enumerate() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let reply = match states[index.min(states.len() - 1)] {
                "" => String::new(),
                "MISSING" => "HTTP/1.1 404 Not Found\r\n\r\n".to_owned(),
                state => {
                    format!("HTTP/1.1 200 OK\r\n\r\n{{\"status\": \"{state}\", \"metadata\": {{\"status\": \"X\"}}}}")
                }
            };
            stream.write_all(reply.as_bytes()).ok();
        }
    });
    address
}

struct Outcome {
    /// The arguments of each call of `ray`.
    calls: Vec<Vec<String>>,
    /// The rest of the output, which includes what was recorded as the result.
    said: String,
    code: Option<i32>,
}

/// `ray_code` is what `ray` exits with.
fn run(spec: Value, states: &'static [&'static str], ray_code: i32) -> Outcome {
    let spec: RayJobSpec = serde_json::from_value(spec).unwrap();
    let script = for_job(&spec, "-my job's id", &dashboard(states), false);
    assert!(!script.contains("$$") && !script.contains("$(HOME)"), "the kubelet would change {script}");
    let ray = format!(r#"ray() {{ printf '%s\0' "$@" >&2; printf '\1' >&2; return {ray_code}; }}"#);
    let fast_clock = "sleep() { SECONDS=$((SECONDS + 10)); }";
    let script = format!("{ray}\n{fast_clock}\nresult_file=/dev/stdout\n{script}");
    let output = Command::new("bash").args(["-ce", "--", &script]).env("WHO", "the shell").output().unwrap();
    let calls = String::from_utf8(output.stderr).unwrap();
    Outcome {
        calls: calls
            .split_terminator('\x01')
            .map(|it| it.split_terminator('\0').map(str::to_owned).collect())
            .collect(),
        said: String::from_utf8(output.stdout).unwrap(),
        code: output.status.code(),
    }
}

impl Outcome {
    fn subcommands(&self) -> Vec<&str> {
        self.calls.iter().map(|call| &*call[1]).collect()
    }
}

const ONE_RUN: &[&str] = &["MISSING", "MISSING", "SUCCEEDED"];

#[test]
fn json_arrives_unchanged() {
    let env = json!({"env_vars": {"A": AWKWARD}});
    let spec = json!({
        "entrypoint": "true",
        "runtimeEnvYAML": env.to_string(),
        "metadata": {AWKWARD: AWKWARD},
        "entrypointResources": json!({AWKWARD: 1}).to_string(),
    });
    let outcome = run(spec, ONE_RUN, 0);
    let value = |flag| outcome.calls[0].iter().skip_while(|word| *word != flag).nth(1).unwrap();
    let json = |flag| serde_json::from_str::<Value>(value(flag)).unwrap();
    assert_eq!(json("--runtime-env-json"), env);
    assert_eq!(json("--metadata-json"), json!({AWKWARD: AWKWARD}));
    assert_eq!(json("--entrypoint-resources"), json!({AWKWARD: 1}));
    assert_eq!(value("--submission-id"), "-my job's id");
    assert_eq!(outcome.calls[1].last_chunk().unwrap(), &["--", "-my job's id"]);
}

#[test]
fn the_entrypoint_keeps_its_shell_meaning() {
    let entrypoint = "python \\\n  'a b' \"$WHO\" $((6 * 7)) '' && echo afterwards # a comment\n";
    let outcome = run(json!({"entrypoint": entrypoint}), ONE_RUN, 0);
    assert_eq!(outcome.calls[0].last_chunk().unwrap(), &["--", "python", "a b", "the shell", "42", ""]);
    assert_eq!((&*outcome.said, outcome.code), ("afterwards\nSUCCEEDED", Some(0)));
}

#[test]
fn a_second_run_only_follows_the_log_and_rejoins_it_when_it_breaks() {
    let outcome = run(json!({"entrypoint": "true"}), &["RUNNING", "RUNNING", "", "RUNNING", "FAILED"], 1);
    assert_eq!(outcome.subcommands(), ["logs", "logs"]);
    assert_eq!((&*outcome.said, outcome.code), ("FAILED", Some(0)));
}

#[test]
fn a_refused_submission_fails_the_pod_and_records_nothing_over_its_log() {
    let outcome = run(json!({"entrypoint": "true"}), &["MISSING"], 7);
    assert_eq!((outcome.subcommands(), &*outcome.said, outcome.code), (vec!["submit"], "", Some(7)));
}

#[test]
fn a_head_that_forgets_the_job_or_falls_silent_ends_the_pod_without_a_retry() {
    for (states, said) in [(&["MISSING"][..], "with it\n"), (&["MISSING", "MISSING", ""], "UNANSWERED")] {
        let outcome = run(json!({"entrypoint": "true"}), states, 0);
        assert_eq!((outcome.subcommands(), outcome.code), (vec!["submit", "logs"], Some(0)));
        assert!(outcome.said.ends_with(said), "{}", outcome.said);
    }
}

#[test]
fn a_dashboard_that_does_not_answer_at_once_is_waited_for_aloud() {
    let outcome = run(json!({"entrypoint": "true"}), &["", "", "", "MISSING", "SUCCEEDED"], 0);
    assert!(outcome.said.starts_with("wait-for-head: ready: "), "{}", outcome.said);
    assert_eq!(outcome.subcommands(), ["submit", "logs"]);
}
