//! What a record says of a workload's spec. The values of environment variables are kept out.

use std::collections::BTreeSet;

use model::annotations::SUBMITTED_BY;
use model::diagnosis::Diagnosis;
use model::meta::KUEUE_LABEL;
use model::run::RunSpec;
use serde_json::Value;

use super::Members;

const QUEUE_LABELS: [&str; 5] = [
    KUEUE_LABEL,
    "volcano.sh/queue-name",
    "kai.scheduler/queue",
    "yunikorn.apache.org/queue",
    "scheduling.volcano.sh/queue-name",
];
const MAX_IMAGES: usize = 4;
const TEXT_LIMIT: usize = 1000;
/// A shorter value, such as `1` or `INFO`, occurs in text by chance.
const SHORTEST_HIDDEN_VALUE: usize = 6;

pub struct Description {
    pub spec: RunSpec,
    /// Names and values, with the longest value first.
    variables: Vec<(String, String)>,
}

impl Description {
    pub fn of(members: &Members) -> Description {
        let (meta, specs) = (&members.root.meta, members.workloads().map(|it| it.spec_json()));
        let specs = Vec::from_iter(specs);
        let mut objects = Vec::new();
        specs.iter().for_each(|spec| collect_objects(spec, &mut objects));

        let mut variables: Vec<_> = objects.iter().flat_map(|it| variables(it)).collect();
        variables.retain(|(_, value)| value.len() >= SHORTEST_HIDDEN_VALUE);
        variables.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        // A value that is part of the workload's name stays, or its pods' names would be garbled.
        variables.retain(|(_, value)| !meta.name.contains(value));
        let mut description = Description { spec: RunSpec::default(), variables };

        let labelled = QUEUE_LABELS.iter().find_map(|it| meta.label(it).or(meta.annotation(it)));
        let in_policy = objects.iter().find_map(|it| it["schedulingPolicy"]["queue"].as_str());
        let containers = objects.iter().filter_map(|it| it["containers"].get(0));
        let containers = objects.iter().map(|it| &it["trainer"]).chain(containers);
        let images: BTreeSet<_> =
            containers.clone().filter_map(|it| it["image"].as_str()).collect();
        let entrypoint = objects.iter().find_map(|it| Some(it["entrypoint"].as_str()?.to_owned()));
        let command = entrypoint.or_else(|| containers.map(command).find(|it| !it.is_empty()));
        let short = |text: &str| text::line(text, 320);
        description.spec = RunSpec {
            api_version: members.kind.api_version().to_owned(),
            kind: members.kind.name().to_owned(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            created_at: meta.creation_timestamp,
            queue: short(labelled.or(in_policy).unwrap_or_default()),
            owner: meta
                .controller
                .iter()
                .map(|it| short(&format!("{}/{}", it.kind, it.name)))
                .collect(),
            submitted_by: short(meta.annotation(SUBMITTED_BY).unwrap_or_default()),
            images: images.into_iter().take(MAX_IMAGES).map(short).collect(),
            command: description
                .line(&text::credentials::mask_assignments(&command.unwrap_or_default())),
        };
        description
    }

    pub fn line(&self, text: &str) -> String {
        text::line(&self.without_values(text), TEXT_LIMIT)
    }

    pub fn diagnosis(&self, diagnosis: Diagnosis) -> Diagnosis {
        Diagnosis {
            code: diagnosis.code.sanitized(),
            summary: self.line(&diagnosis.summary),
            fix: text::lines(&self.fix(&diagnosis.fix), 2 * TEXT_LIMIT),
            ..diagnosis
        }
    }

    /// The record outlives the pods that a fix's command names.
    fn fix(&self, fix: &str) -> String {
        let (kind, name) = (self.spec.kind.to_lowercase(), &self.spec.name);
        match fix
            .rsplit_once("\nkubectl ")
            .map(|(prose, it)| (prose, Vec::from_iter(it.split(' '))))
        {
            Some((prose, words)) if let ["-n", namespace, "logs", ..] = words[..] => {
                let prose = self.without_values(prose).replace("the whole log", "the log");
                format!("{prose}\nheliostat logs {kind}/{name} -n {namespace}")
            }
            _ => self.without_values(&plan::advice::without_dead_ends(fix, &[], None, "")),
        }
    }

    /// Reads the text once, so that a name that has been put in is not searched again.
    fn without_values(&self, mut rest: &str) -> String {
        let mut hidden = String::new();
        while let Some(next) = rest.chars().next().filter(|_| hidden.len() <= 4 * TEXT_LIMIT) {
            let found = self.variables.iter().find(|(_, value)| rest.starts_with(value));
            match found {
                Some((name, _)) => hidden.extend(["$(", name, ")"]),
                None => hidden.push(next),
            }
            rest = &rest[found.map_or(next.len_utf8(), |(_, value)| value.len())..];
        }
        hidden
    }
}

fn collect_objects<'a>(value: &'a Value, objects: &mut Vec<&'a Value>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_objects(item, objects)),
        Value::Object(fields) => {
            objects.push(value);
            fields.values().for_each(|field| collect_objects(field, objects));
        }
        _ => {}
    }
}

/// Those of a container, or of a Ray job's runtime environment.
fn variables(object: &Value) -> Vec<(String, String)> {
    let pair = |name: &str, value: &Value| Some((name.to_owned(), value.as_str()?.to_owned()));
    let listed = object["env"].as_array().into_iter().flatten();
    let runtime_env = object["runtimeEnvYAML"].as_str().and_then(|it| text::yaml::mapping(it).ok());
    let of_ray = runtime_env.iter().filter_map(|it| it.get("env_vars")?.as_object()).flatten();
    listed
        .filter_map(|it| pair(it["name"].as_str()?, &it["value"]))
        .chain(of_ray.filter_map(|(name, value)| pair(name, value)))
        .collect()
}

fn command(container: &Value) -> String {
    let words = ["command", "args"].into_iter().filter_map(|it| container[it].as_array()).flatten();
    Vec::from_iter(words.filter_map(Value::as_str)).join(" ").replace("$$", "$")
}
