//! The expected values are those of kubectl 1.34.

use serde_json::{Value, json};

use super::*;

const HEAD: &str = "apiVersion: ray.io/v1\nkind: RayJob\nmetadata: {name: a}\n";

fn input(bytes: impl AsRef<[u8]>) -> Input {
    let mut input = Input::default();
    parse("f.yaml", bytes.as_ref(), &mut input);
    input
}

#[track_caller]
fn document(bytes: impl AsRef<[u8]>) -> Document {
    let mut input = input(bytes);
    assert_eq!(input.documents.len(), 1, "{:?}", input.errors);
    input.documents.remove(0)
}

#[track_caller]
fn spec(yaml: &str) -> Value {
    document(format!("{HEAD}{yaml}")).to_json()["spec"].take()
}

fn errors(input: &Input) -> Vec<(Effect, usize)> {
    input.errors.iter().map(|(error, excerpt)| (error.effect, excerpt.line)).collect()
}

fn marked(excerpt: &Excerpt) -> String {
    excerpt.text[excerpt.marked.clone()].to_owned()
}

#[test]
fn scalars_mean_what_they_do_to_kubectl() {
    assert_eq!(
        spec("spec: [y, On, n, yEs, 'on', ~, nULL]"),
        json!([true, true, false, "yEs", "on", null, "nULL"])
    );
    assert_eq!(
        spec("spec: [0644, 0o17, 089, -0x1f, 0b11, 1_000, 0]"),
        json!([420, 15, 89, -31, 3, 1000, 0])
    );
    assert_eq!(spec("spec: [1e3, 1.0, .5, +1, 2.10]"), json!([1000, 1, 0.5, 1, 2.1]));
    let texts =
        ["1:30", "2001-01-01", "_1", "1e999", "2.55.1", "500m", "-inf", "+nan", "0x", "--1"];
    assert_eq!(spec(&format!("spec: [{}]", texts.join(", "))), json!(texts));
    assert_eq!(spec("spec: [!!str 1, !!int '2', !other 3, ! 4]"), json!(["1", 2, "3", "4"]));
    assert_eq!(spec("spec: {on: a, 0x10: b, c: }"), json!({"true": "a", "16": "b", "c": null}));
}

#[test]
fn the_later_key_or_merge_wins_and_the_loss_is_reported() {
    let anchors = "a: &a {p: 1, q: 1}\nb: &b {p: 2, r: 2}\n";
    assert_eq!(
        spec(&format!("{anchors}spec: {{<<: [*a, *b], q: 3}}")),
        json!({"p": 1, "q": 3, "r": 2})
    );
    assert_eq!(errors(&input(format!("{HEAD}{anchors}spec: {{<<: [*a, *b], q: 3}}"))), []);
    assert_eq!(spec(&format!("{anchors}spec: {{p: 3, <<: *a}}")), json!({"p": 1, "q": 1}));
    assert_eq!(spec("spec: {p: 1, p: 2, '<<': 3}"), json!({"p": 2, "<<": 3}));
    assert_eq!(errors(&input(format!("{HEAD}spec: 1\nspec: 2"))), [(Effect::Dropped, 4)]);
    assert_eq!(errors(&input(format!("{HEAD}...\n{HEAD}"))), [(Effect::Dropped, 5)]);
}

#[test]
fn encodings_and_line_ends_change_neither_values_nor_positions() {
    let text = format!("{HEAD}spec:\n  é: |\n    😀\n    b\n  last: 7");
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
    };
    let variants: [Vec<u8>; 5] = [
        format!("\u{feff}{text}").into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    for document in variants.map(document) {
        assert_eq!(document.to_json()["spec"], json!({"é": "😀\nb\n", "last": 7}));
        let excerpt = document.excerpt("spec.last");
        assert_eq!((excerpt.line, excerpt.column, &*excerpt.text), (8, 9, "  last: 7"));
    }
}

#[test]
fn streams_lists_and_empty_documents() {
    let object = r#"{"apiVersion":"v1","kind":"Pod","metadata":{"name":"\ud83d\ude00\/"}}"#;
    let tabbed = "{\n\t\"apiVersion\": \"v1\",\n\t\"kind\": \"Pod\"\n}\n";
    let list = "apiVersion: ray.io/v1\nkind: RayJobList\nitems:\n- metadata: {name: b}\n";
    let empty =
        "# Source: chart/none.yaml\n--- # comment\nnull\n---\napiVersion: v1\nkind: List\nitems:\n";
    let input =
        input(format!("{object}{object}\n{tabbed}---\n{empty}---\n{list}---\n\u{feff}{HEAD}---"));
    let found: Vec<_> = input.documents.iter().map(|it| (&*it.kind, it.name())).collect();
    assert_eq!(
        found,
        [("Pod", "😀/"), ("Pod", "😀/"), ("Pod", ""), ("RayJob", "b"), ("RayJob", "a")],
        "{:?}",
        input.errors
    );
    assert_eq!(errors(&input), []);
}

#[test]
fn a_broken_document_has_a_position_and_spoils_no_other() {
    for broken in [
        "a: b: c",
        "a: [1",
        "a: {{ x }}",
        "a: *none",
        "a: &a [*a]",
        "a: .inf",
        "a: \x1b",
        "- a",
        "a: b",
        "--- a",
    ] {
        let input = input(format!("{HEAD}---\n{broken}\n---\n{HEAD}"));
        assert_eq!(
            (errors(&input), input.documents.len()),
            (vec![(Effect::Refused, 5)], 2),
            "{broken}"
        );
    }
}

#[test]
fn input_past_a_limit_is_refused_before_it_is_expanded() {
    let doubling: String =
        (1..60).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let chain: String = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    let texts = [
        format!("a0: &a0 x\n{doubling}"),
        format!("a0: &a0 x\n{chain}"),
        "[".repeat(100_000),
        "- ".repeat(9999),
    ];
    for text in texts {
        assert_eq!(
            input(text).errors.iter().map(|(error, _)| error.effect).collect::<Vec<_>>(),
            [Effect::Unread]
        );
    }
    assert_eq!(input("x\n---\n".repeat(10_000)).errors.len(), limits::FLAWS + 1);
}

#[test]
fn a_path_leads_to_its_field_or_the_nearest_above() {
    let document =
        document(format!("{HEAD}spec:\n  groups:\n  - size: 3\n    labels: {{a: p, a.b/c: q}}\n"));
    let at = |path| marked(&document.excerpt(path));
    assert_eq!(at("spec.groups[0].size"), "3");
    assert_eq!(
        [at("spec.groups[0].labels.a.b/c"), at(r#"spec.groups[0].labels["a.b/c"]"#)],
        ["q", "q"]
    );
    assert_eq!(at("spec.groups[7].size"), "groups");
    assert_eq!(marked(&document.excerpt_of_key("spec.groups[0].size")), "size");
}

#[test]
fn excerpts_are_short_and_hold_no_credential() {
    let env = "spec:\n- value: 31337\n  name: DB_PASSWORD\n- {name: HF_TOKEN, valeu: 31337}\n- {name: PORT, value: 80}\n";
    let document = document(format!(
        "{HEAD}{env}- redis://u:31337@h \u{202e}\n- [{}last]",
        "a, ".repeat(9000)
    ));
    let text = |path| document.excerpt(path).text;
    assert_eq!(
        [text("spec[0].value"), text("spec[1].valeu")],
        ["- value: ***", "- {name: HF_TOKEN, valeu: ***}"]
    );
    assert_eq!(
        [text("spec[2].value"), text("spec[3]")],
        ["- {name: PORT, value: 80}", "- redis://u:***@h "]
    );
    let far = document.excerpt("spec[4][9000]");
    assert!(far.text.len() < 200 && marked(&far) == "last" && far.column == 27_004, "{far:?}");
    assert_eq!(input("- name: DB_PASSWORD\n  value: 31337: x").errors[0].1.text, "  value: ***");
}

#[test]
fn no_cut_or_spliced_text_panics() {
    let text = format!(
        "\u{feff}{HEAD}é: &é {{name: token, value: \"é\\n\"}}\r\nb:\n- <<: *é\n  c: |+\n   é\n\n---\n{{\"é\": 1}}"
    );
    for at in 0..text.len() {
        for splice in ["", "\n", "'", "[", ": ", "\t", "---\n", "? "] {
            let input = input(
                [&text.as_bytes()[..at], splice.as_bytes(), &text.as_bytes()[at + 1..]].concat(),
            );
            assert!(
                input
                    .documents
                    .iter()
                    .all(|it| it.excerpt("b[0].c").line > 0 && it.excerpt("é.value").line > 0)
            );
        }
    }
}
