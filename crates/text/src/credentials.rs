//! Hides what looks like a credential in text that is quoted from logs and objects.

use std::sync::LazyLock;

use regex::Regex;

const NAME: &str = "(?:password|passwd|pwd|secret|token|credentials?|(?:api|access|secret|private|account)[_-]?key|signature|sig)";

/// In each pattern, the groups `kept` and `after` stay and the rest of the match is masked.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let quoted = r#""[^"\n]+"|'[^'\n]+'"#;
    let patterns = [
        "(?<kept>-----BEGIN [A-Z ]*PRIVATE KEY-----)[^-]+".to_owned(),
        "(?<kept>://[^/:@ \n]*:)[^/@ \n]+(?<after>@)".to_owned(),
        "(?<kept>https?://)[^/:@ \n]+(?<after>@)".to_owned(),
        "(?i-u)(?<kept>(?:bearer|authorization: basic) +)[a-z0-9._~+/=-]{8,}".to_owned(),
        format!("(?<kept>(?i-u:{NAME}|[a-z]_key) ?= ?)(?:{quoted}|[^ \n&,;]+)"),
        format!("(?<kept>--[a-z0-9_.-]*{NAME} +)[^- \n][^ \n]*"),
        format!(r#"(?<kept>(?i-u:{NAME})\\?["']: ?)(?:\\"[^"\n]+"|{quoted})"#),
        format!(r#"(?<kept>(?i-u:{NAME}|_key)\\?", ?\\?"value\\?": ?)\\?"[^"\n]+""#),
        // After `name:`, mask only a value that is quoted or has a digit. Object names can end in
        // "token" too, and a plain word after one is not a secret.
        format!("(?<kept>(?i-u:{NAME}): ?)(?:{quoted}|[^ \n]*[0-9][^ \n]*)"),
        "(?<kept>(?i-u:password|passwd): ?)[^ \n]+".to_owned(),
        r"(?-u)\b(?:A[KS]IA[0-9A-Z]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|AIza[\w-]{30,}|xox[abp]-[\w-]{10,})".to_owned(),
        r"(?-u)\b(?:gh[pousr]_|github_pat_|glpat-|hf_|sk-(?:[a-z0-9]+-){0,2})\w{20,}[\w-]*".to_owned(),
    ];
    patterns.iter().filter_map(|pattern| Regex::new(pattern).ok()).collect()
});

/// Masks credentials by key names and well-known formats. This is best effort: a bare secret in
/// prose looks like any other word.
pub fn mask(text: &str) -> String {
    PATTERNS.iter().fold(text.to_owned(), |text, pattern| match pattern.is_match(&text) {
        true => pattern.replace_all(&text, "${kept}***${after}").into_owned(),
        false => text,
    })
}

/// Masks the value in each `NAME=value` of a command line, as a shell or `env` would read it.
pub fn mask_assignments(command: &str) -> String {
    static ASSIGNMENT: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let name =
            r"(?:(?:^|[ \t\n;&|('\x22])[A-Z_][A-Z0-9_]*|(?:^|export +|env +)[a-z_][a-z0-9_]*)";
        Regex::new(&format!(r#"({name}=)(?:"[^"]*"|'[^']*'|[^ \t\n;&|])+"#)).ok()
    });
    let masked = ASSIGNMENT.as_ref().map(|pattern| pattern.replace_all(command, "${1}***"));
    masked.unwrap_or_default().into_owned()
}

/// Whether a key or variable name suggests a credential. It matches more than [`mask`] does, since
/// hiding a harmless value costs little when its name stays visible.
pub fn is_credential_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["pass", "pwd", "secret", "token", "credential", "_key", "-key", "apikey", "auth"]
        .iter()
        .any(|it| name.contains(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_their_context_stays() {
        let cases = [
            (
                "-----BEGIN EC PRIVATE KEY-----\nabc\n-----END",
                "-----BEGIN EC PRIVATE KEY-----***-----END",
            ),
            ("redis://user:hunter2@redis:6379", "redis://user:***@redis:6379"),
            ("Authorization: Bearer abcdefgh123", "Authorization: Bearer ***"),
            ("AWS_SECRET_ACCESS_KEY=abc/def next", "AWS_SECRET_ACCESS_KEY=*** next"),
            ("--redis-password hunter --port 1", "--redis-password *** --port 1"),
            ("--wandb_api_key abc WANDB_KEY=def", "--wandb_api_key *** WANDB_KEY=***"),
            ("git+https://abc@example.com/a.git", "git+https://***@example.com/a.git"),
            (r#"{"name":"DB_PASSWORD","value":"abc"}"#, r#"{"name":"DB_PASSWORD","value":***}"#),
            (r#"{"HF_TOKEN": "abc", "a": 1}"#, r#"{"HF_TOKEN": ***, "a": 1}"#),
            ("api_key: abc123 used", "api_key: *** used"),
            ("password: swordfish", "password: ***"),
            (&format!("id AKIA{} here", "A".repeat(16)), "id *** here"),
            (&format!("with hf_{}.", "a".repeat(30)), "with ***."),
        ];
        for (text, masked) in cases {
            assert_eq!(mask(text), masked);
            assert_eq!(mask(masked), masked);
        }
    }

    #[test]
    fn ordinary_messages_are_untouched() {
        for text in [
            r#"secret "db-token" not found"#,
            "RayCluster auth-token: cannot create Pod sk-learn-training-worker-bcdfg",
            "http://head:8265/a@b",
        ] {
            assert_eq!(mask(text), text);
        }
    }
}
