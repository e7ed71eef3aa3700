//! Kubernetes' rules for names, and how to derive a name that meets them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

const MAX_LABEL: usize = 63;

fn is_word(text: &str, is_end: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(is_end)
        && bytes.last().is_some_and(is_end)
        && bytes.iter().all(|byte| is_end(byte) || inner.contains(byte))
}

fn is_lower_alphanumeric(byte: &u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

/// An RFC 1123 subdomain, as most object names must be.
pub fn is_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(|part| is_word(part, is_lower_alphanumeric, b"-"))
}

/// An RFC 1035 label, as Service names must be. Such a name is valid for every other kind too.
pub fn is_service_name(name: &str) -> bool {
    name.len() <= MAX_LABEL
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && is_word(name, is_lower_alphanumeric, b"-")
}

pub fn is_label_value(value: &str) -> bool {
    value.is_empty()
        || (value.len() <= MAX_LABEL && is_word(value, u8::is_ascii_alphanumeric, b"-_."))
}

pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) =
        key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_subdomain) && !name.is_empty() && is_label_value(name)
}

/// Joins `stem` and `ending`. Falls back to [`sanitized`] if the result is not valid.
pub fn derive(stem: &str, ending: &str, is_valid: fn(&str) -> bool) -> String {
    Some(format!("{stem}{ending}"))
        .filter(|name| is_valid(name))
        .unwrap_or_else(|| with_digest(stem, ending))
}

/// A valid Service name with this ending. It includes a digest of the stem, so that different stems
/// do not collide.
pub fn with_digest(stem: &str, ending: &str) -> String {
    let tail = format!("-{}{ending}", suffix(&[stem]));
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let letter = (!stem.starts_with(|c: char| c.is_ascii_alphabetic())).then_some('r');
    let head: String =
        letter.into_iter().chain(stem.chars().map(plain)).take(MAX_LABEL - tail.len()).collect();
    head.trim_end_matches('-').to_owned() + &tail
}

/// `name` as a label value, shortened if it is too long.
pub fn label_value(name: &str) -> String {
    derive(name, "", is_label_value)
}

/// Five characters like those of `generateName`, but derived from `parts`.
///
/// Stored names depend on this function: its results must never change.
pub fn suffix(parts: &[&str]) -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    hash(parts)
        .iter()
        .take(5)
        .map(|&byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()]))
        .collect()
}

/// Sixteen hexadecimal digits, for noticing that content changed.
pub fn digest(parts: &[&str]) -> String {
    hash(parts).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}

fn hash(parts: &[&str]) -> [u8; 32] {
    Sha256::digest(parts.join("\0")).into()
}

/// Escapes text that a user chose, so that it cannot reach another path or parameter of a URL.
pub fn url_segment(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, ESCAPED).to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The expected values are from `printf 'a\0b' | sha256sum`.
    #[test]
    fn stored_digests_never_change() {
        assert_eq!(digest(&["a", "b"]), "59b271ae1bbcb1d3");
        assert_eq!(suffix(&["a", "b"]), "lvhqb");
    }

    #[test]
    fn repaired_names_keep_their_ending_and_stay_apart() {
        let [a, b] =
            ["a", "b"].map(|end| with_digest(&format!("{}{end}", "x".repeat(80)), "-head-svc"));
        assert!(a != b && a.ends_with("-head-svc") && is_service_name(&a), "{a} {b}");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_text_gives_a_valid_name_and_a_valid_name_stays(stem in "[a-zA-Z0-9._é /-]{0,90}|[a-z][a-z0-9-]{0,70}") {
            let (name, plain) = (derive(&stem, "-svc", is_service_name), format!("{stem}-svc"));
            prop_assert!(is_service_name(&name) && name.ends_with("-svc"), "{}", name);
            prop_assert_eq!(name == plain, is_service_name(&plain));
            prop_assert!(is_label_value(&label_value(&stem)));
        }
    }
}
