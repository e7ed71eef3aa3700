//! Removes secrets from objects for a bundle. A valid workload stays valid.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use text::credentials::{is_credential_name, mask};
use text::yaml;

const HIDDEN: &str = "***";
/// Fields that hold a YAML mapping as text.
const EMBEDDED_YAML: [&str; 3] = ["runtimeEnvYAML", "serveConfigV2", "heliostat.dev/serve-config"];
const COMMANDS: [&str; 3] = ["command", "args", "entrypoint"];
/// Maps whose keys the user chooses. Elsewhere a name such as `secretName` is the API's, and its
/// value is no secret.
const FREE_MAPS: [&str; 3] = ["annotations", "rayStartParams", "metadata"];

/// Hides the value of every environment variable, and whatever else looks like a credential.
pub fn redact(object: &mut Value) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
    }
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    // A TrainJob's copy of its runtime.
    let runtime = object.pointer("/data/runtime").and_then(Value::as_str).map(yaml::mapping);
    walk(object, "", false);
    if let Some(runtime) = runtime {
        let mut runtime = json!(runtime.unwrap_or_default());
        walk(&mut runtime, "", false);
        object["data"]["runtime"] = runtime.to_string().into();
    }
}

fn walk(value: &mut Value, field: &str, is_embedded: bool) {
    match value {
        Value::String(text) if EMBEDDED_YAML.contains(&field) => {
            let mut mapping = json!(yaml::mapping(text).unwrap_or_default());
            walk(&mut mapping, "", true);
            *text = mapping.to_string();
        }
        Value::String(text) => *text = mask(&without_variables(text, COMMANDS.contains(&field))),
        Value::Array(items) => {
            let mut follows_secret_flag = false;
            for item in items {
                let is_flag = |word: &str| {
                    word.starts_with("--") && !word.contains('=') && is_credential_name(word)
                };
                if std::mem::replace(&mut follows_secret_flag, item.as_str().is_some_and(is_flag)) {
                    hide(item);
                }
                walk(item, field, is_embedded);
            }
        }
        Value::Object(fields) => {
            let has_free_keys = is_embedded || FREE_MAPS.contains(&field);
            for (name, inner) in fields {
                let holds_values =
                    matches!(field, "env" | "httpHeaders") || is_credential_name(field);
                let is_variable = field == "env_vars" || (name == "value" && holds_values);
                if is_variable || (has_free_keys && is_credential_name(name)) {
                    hide(inner);
                }
                walk(inner, name, is_embedded);
            }
        }
        _ => {}
    }
}

/// Masks environment variables in a command line or a log, whether they appear as assignments or in
/// a JSON runtime environment.
fn without_variables(text: &str, is_command: bool) -> String {
    static PATTERNS: LazyLock<Vec<(Regex, bool)>> = LazyLock::new(|| {
        let env_vars = r#"(?<kept>env_vars[\\"']* ?[:=] ?)\{"#;
        let patterns = [
            (format!("{env_vars}.*"), false),
            (
                r#"(?<kept>Running entrypoint for job [^ ]+: )(?:bash [^'\n]*(?:'[^']*'|"'")+)?.*"#
                    .to_owned(),
                false,
            ),
            // The JSON's quoting varies, so its end cannot be found. Mask the rest of the text.
            (r"(?s)(?<kept>--runtime-env-json[ =]|env_vars).+".to_owned(), true),
            (r#"(?<kept>(?-u:\b)[A-Z][A-Z0-9_]*=)(?:"[^"]*"|'[^']*'|[^ \n;&|]+)"#.to_owned(), true),
        ];
        patterns
            .into_iter()
            .filter_map(|(pattern, only_commands)| {
                Some((Regex::new(&pattern).ok()?, only_commands))
            })
            .collect()
    });
    let patterns = PATTERNS.iter().filter(|(_, only_commands)| is_command || !only_commands);
    patterns.fold(text.to_owned(), |text, (pattern, _)| match pattern.is_match(&text) {
        true => pattern.replace_all(&text, "${kept}***").into_owned(),
        false => text,
    })
}

/// Masks a value. Boolean-like strings are kept, because rules read them.
fn hide(value: &mut Value) {
    let is_switch =
        |text: &str| matches!(&*text.to_ascii_lowercase(), "" | "0" | "1" | "true" | "false");
    if value.is_number() || value.as_str().is_some_and(|text| !is_switch(text)) {
        *value = json!(HIDDEN);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variables_in_a_copy_of_a_runtime_go() {
        let mut copy = json!({"data": {"runtime": "env: [{name: A, value: hunter2}]"}});
        redact(&mut copy);
        assert_eq!(copy["data"]["runtime"], r#"{"env":[{"name":"A","value":"***"}]}"#);
    }

    #[test]
    fn variables_in_command_lines_go() {
        let commands = [
            r#"ray job submit --runtime-env-json '{"env_vars":{"A":"hunter2"}}' -- python a.py"#,
            r#"ray job submit --runtime-env-json "{\"env_vars\":{\"A\":\"hunter2\"}}" -- python a.py"#,
            "{\"env_vars\": {\n\"A\": \"hunter2\"}}",
            "export DSN=hunter2; B='a hunter2' python a.py",
        ];
        let mut object = json!({"args": commands, "message": commands[0]});
        redact(&mut object);
        assert!(!object.to_string().contains("hunter2"), "{object}");
        assert_eq!(object["args"][3], "export DSN=***; B=*** python a.py");
    }

    #[test]
    fn secrets_go_and_references_stay() {
        let mut object = json!({
            "metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "s1", "api-token": "s2"}},
            "spec": {
                "entrypoint": "python a.py --password s3",
                "runtimeEnvYAML": "env_vars: {PLAIN: s4, PIN: 54321}\nconfig: {wandb_key: s5}\npip: [numpy]",
                "redisPassword": {"value": "s6"},
                "rayStartParams": {"redis-password": "s7", "num-cpus": "4"},
                "args": ["--db-pass", "s8", "--verbose"],
                "env": [{"name": "A", "value": "s9"}, {"name": "ON", "value": "1"}],
                "httpHeaders": [{"name": "X-Auth", "value": "s0"}],
                "volumes": [{"secret": {"secretName": "kept"}}],
            },
        });
        redact(&mut object);
        let text = object.to_string();
        assert!(
            (0..=9).all(|number| !text.contains(&format!("s{number}"))) && !text.contains("54321"),
            "{text}"
        );
        let spec = &object["spec"];
        assert_eq!(
            [&spec["env"][1]["value"], &spec["rayStartParams"]["num-cpus"], &spec["args"][2]],
            ["1", "4", "--verbose"]
        );
        assert_eq!(spec["volumes"][0]["secret"]["secretName"], "kept");
        assert_eq!(
            yaml::mapping(spec["runtimeEnvYAML"].as_str().unwrap()).unwrap()["pip"],
            json!(["numpy"])
        );
    }

    #[test]
    fn a_logged_entrypoint_is_hidden_however_many_lines_it_has() {
        let log = "Running entrypoint for job j: bash -peo pipefail -c 'A='\"'\"'a b'\"'\"'; x\ny hunter2'\ndone";
        assert_eq!(without_variables(log, false), "Running entrypoint for job j: ***\ndone");
    }
}
