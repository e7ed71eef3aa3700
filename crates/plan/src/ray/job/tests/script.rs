//! Runs the submitter's scripts in real bash and Python. The log's follower and Ray's client are
//! stubs that print their arguments, and the dashboard is a loopback socket.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use model::ray::job::RayJobSpec;
use model::template::Container;
use serde_json::{Value, json};

use crate::ray::job::submitter::command::{SESSION_VARIABLE, for_job, request, submission};

const AWKWARD: &str = "it's \"a\" $HOME $(HOME) $(id) $$ `id` \\n \\ ; & | * é\nline two";

/// Serves these job states in turn, and repeats the last. An empty state sends no response.
fn dashboard(states: &'static [&'static str]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for (index, mut stream) in listener.incoming().flatten().enumerate() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let reply = match states[index.min(states.len() - 1)] {
                "" => String::new(),
                "MISSING" => "HTTP/1.1 404 Not Found\r\n\r\n".to_owned(),
                "REFUSED" => "HTTP/1.1 401 Unauthorized\r\n\r\n".to_owned(),
                session if session.starts_with("session") => {
                    format!("HTTP/1.1 200 OK\r\n\r\n{{\"session_name\": \"{session}\"}}")
                }
                state => {
                    format!(
                        "HTTP/1.1 200 OK\r\n\r\n{{\"status\": \"{state}\", \"metadata\": {{\"status\": \"X\"}}}}"
                    )
                }
            };
            stream.write_all(reply.as_bytes()).ok();
        }
    });
    address
}

struct Outcome {
    /// The arguments of each call of a stub.
    calls: Vec<Vec<String>>,
    /// Standard output, which includes the recorded result.
    said: String,
    code: Option<i32>,
}

/// A stub of Ray's Python client. It prints calls in the same format as the follower's stub.
const CLIENT: &str = r#"
import importlib.util, json, os, sys, types
importlib.util.find_spec = lambda name: None
class JobSubmissionClient:
    def __init__(self, address, headers): pass
    def submit_job(self, **request):
        sys.stderr.write("job\0submit\0" + json.dumps(request) + "\0\1")
        sys.excepthook = lambda *error: None
        if os.environ["RAY_CODE"] == "7": raise TypeError("hunter2")
        sys.stdout = open(os.devnull, "w")
sys.modules["ray"] = sys.modules["ray.job_submission"] = types.SimpleNamespace(JobSubmissionClient=JobSubmissionClient)
"#;

/// `ray_code` is the exit code of the follower; 7 makes the client raise. The template sets `WHO`, and the
/// image sets `OTHER`.
fn run(spec: Value, states: &'static [&'static str], ray_code: i32) -> Outcome {
    let spec: RayJobSpec = serde_json::from_value(spec).unwrap();
    let template = json!({"env": [{"name": "WHO"}], "envFrom": [{"prefix": "APP_"}]});
    let template: Container = serde_json::from_value(template).unwrap();
    let job = submission(request(&spec, "-my job's id", "1"), &template, false);
    let script = for_job("-my job's id", &dashboard(states), false);
    for text in [&script, &job.value] {
        assert!(
            !text.contains("$$") && !text.contains("$(HOME)"),
            "the kubelet would change {text}"
        );
    }
    let ray = r#"follow() { printf '%s\0' job logs "$@" >&2; printf '\1' >&2; printf 42 >&3; return "$RAY_CODE"; }"#;
    let python = r#"python3() { if [[ $2 == "$follower" ]]; then follow "${@:3}"; else command python3 -c "$CLIENT$2" "${@:3}"; fi; }"#;
    let fast_clock = "sleep() { SECONDS=$((SECONDS + 10)); }";
    let script = format!("{ray}\n{python}\n{fast_clock}\nresult_file=/dev/stdout\n{script}");
    let (name, code) = (&*job.name, &*ray_code.to_string());
    let env = [
        (name, &*job.value),
        ("CLIENT", CLIENT),
        ("RAY_CODE", code),
        ("WHO", AWKWARD),
        ("APP_A", "a"),
        ("OTHER", "b"),
        (
            SESSION_VARIABLE,
            if states.iter().any(|it| it.starts_with("session")) { "session_1" } else { "" },
        ),
    ];
    let output = Command::new("bash").args(["-ce", "--", &script]).envs(env).output().unwrap();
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
    fn request(&self) -> Value {
        serde_json::from_str(&self.calls[0][2]).unwrap()
    }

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
    let expected = json!({
        "entrypoint": "true",
        "submission_id": "-my job's id",
        "runtime_env": env,
        "metadata": {AWKWARD: AWKWARD},
        "entrypoint_resources": {AWKWARD: 1},
    });
    assert_eq!(outcome.request(), expected);
    assert!(outcome.calls[1][2].ends_with(&model::ray::dashboard::job_path("-my job's id")));
}

/// What the submitted entrypoint prints and exits with when it is run as Ray runs it.
fn in_ray(entrypoint: &str) -> (String, Option<i32>) {
    let outcome = run(json!({"entrypoint": entrypoint}), ONE_RUN, 0);
    assert_eq!(outcome.said, "SUCCEEDED", "nothing runs in the submitter");
    let mut ray = Command::new("sh");
    let output = ray
        .args(["-c", outcome.request()["entrypoint"].as_str().unwrap()])
        .env("OTHER", "the head's")
        .output();
    let output = output.unwrap();
    (String::from_utf8(output.stdout).unwrap(), output.status.code())
}

#[test]
fn all_of_the_entrypoint_runs_in_ray_and_any_part_can_fail_it() {
    let cases = [
        ("echo a && echo b && exit 3", "a\nb\n", 3),
        ("echo a; (exit 4); echo b", "a\n", 4),
        ("echo a\n(exit 5) | cat\n", "a\n", 5),
        ("printf %s \\\n  'a b' {1..2} $((6 * 7)) # a comment\n", "a b1242", 0),
    ];
    for (entrypoint, printed, code) in cases {
        assert_eq!(in_ray(entrypoint), (printed.to_owned(), Some(code)), "{entrypoint}");
    }
    let simple = r#"python -c "import ray; ray.init()" --name='a;b'"#;
    assert_eq!(run(json!({"entrypoint": simple}), ONE_RUN, 0).request()["entrypoint"], simple);
}

#[test]
fn the_templates_variables_reach_the_job_and_all_others_are_the_heads() {
    let (printed, _) = in_ray(r#"printf '%s|' "$WHO" "${APP_A:-x}" '$(APP_A)' '$APP_A' "$OTHER""#);
    assert_eq!(printed, format!("{AWKWARD}|a|a|$APP_A|the head's|"));

    let env = "{env_vars: {A: $WHO, B: '${APP_A}/$(APP_A)', C: '${OTHER}:$PATH'}, pip: [$APP_A]}";
    let outcome = run(json!({"entrypoint": "true", "runtimeEnvYAML": env}), ONE_RUN, 0);
    let expected =
        json!({"env_vars": {"A": AWKWARD, "B": "a/a", "C": "${OTHER}:$PATH"}, "pip": ["a"]});
    assert_eq!(outcome.request()["runtime_env"], expected);
}

#[test]
fn a_second_run_only_follows_the_log_and_rejoins_it_when_it_breaks() {
    let outcome =
        run(json!({"entrypoint": "true"}), &["RUNNING", "RUNNING", "", "RUNNING", "FAILED"], 1);
    assert_eq!(outcome.subcommands(), ["logs"; 3], "the last call fetches the log's end");
    assert_eq!(outcome.calls[1][3], "42", "the second call goes on where the first ended");
    assert_eq!((&*outcome.said, outcome.code), ("FAILED", Some(0)));
}

#[test]
fn only_the_first_session_gets_the_job() {
    let job = || json!({"entrypoint": "true"});
    let first = run(job(), &["MISSING", "MISSING", "", "session_1", "SUCCEEDED"], 0);
    assert_eq!(first.subcommands(), ["submit", "logs"]);
    let later = run(job(), &["MISSING", "MISSING", "session_12", "MISSING"], 0);
    assert_eq!((later.subcommands(), later.code), (vec!["logs"], Some(0)));
    assert!(later.said.starts_with("The Ray head was lost"), "{}", later.said);
}

#[test]
fn a_refused_submission_fails_the_pod_and_records_only_the_type_of_the_error() {
    let outcome = run(json!({"entrypoint": "true"}), &["MISSING"], 7);
    assert_eq!(
        (outcome.subcommands(), &*outcome.said, outcome.code),
        (vec!["submit"], "TypeError", Some(1))
    );
}

#[test]
fn a_head_that_forgets_the_job_or_falls_silent_ends_the_pod_without_a_retry() {
    for (states, said) in
        [(&["MISSING"][..], "with it\n"), (&["MISSING", "MISSING", ""], "UNANSWERED")]
    {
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

#[test]
fn a_refused_token_is_named() {
    let outcome = run(json!({"entrypoint": "true"}), &["RUNNING", "REFUSED", "SUCCEEDED"], 0);
    assert!(outcome.said.starts_with("Ray refuses this pod (401); "), "{}", outcome.said);
}
