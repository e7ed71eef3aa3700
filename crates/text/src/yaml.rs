//! YAML that users embed in a field, read with the 1.1 rules that Kubernetes tools use.

use serde_json::{Map, Value};

/// Reads a mapping. Empty text is an empty mapping.
pub fn mapping(text: &str) -> Result<Map<String, Value>, String> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        with_snippet: false,
    };
    match serde_saphyr::from_str_with_options(text, options) {
        Ok(Value::Object(mapping)) => Ok(mapping),
        Ok(Value::Null) => Ok(Map::new()),
        Ok(_) => Err("it is not a mapping".to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_as_kubernetes_tools_do() {
        let read = mapping("a: yes\nb: 'yes'\nc: 0644\nd: 1.0.2\ne: [x]\n7: seven").unwrap();
        assert_eq!(
            json!(read),
            json!({"a": true, "b": "yes", "c": 420, "d": "1.0.2", "e": ["x"], "7": "seven"})
        );
        assert_eq!(mapping("# nothing\n"), Ok(Map::new()));
    }

    #[test]
    fn errors_give_the_line() {
        assert!(mapping("a: 1\nb: [").unwrap_err().contains("line 2"));
        assert_eq!(mapping("- a").unwrap_err(), "it is not a mapping");
    }
}
