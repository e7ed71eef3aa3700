use model::template::{TemplateMeta, pick};
use model::{StringMap, string_map};
use serde_json::{Value, json};

use super::{Gang, Task};

pub const TASK_GROUPS: &str = "yunikorn.apache.org/task-groups";

pub fn mark(pod: &mut TemplateMeta, gang: &Gang, task: &str) {
    let label = |key| gang.parent.label(key);
    let labels = [
        ("applicationId", label("yunikorn.apache.org/app-id")),
        ("queue", gang.queue.or(label("yunikorn.apache.org/queue"))),
    ];
    pod.labels.extend(
        labels.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned()))),
    );
    if gang.is_gang {
        pod.annotations.extend(gang.task_groups());
        pod.annotations.extend(string_map([("yunikorn.apache.org/task-group-name", task)]));
    }
}

impl Gang<'_> {
    /// The annotation from which YuniKorn creates placeholder pods. If the parent has the
    /// annotation, its value is used.
    pub fn task_groups(&self) -> StringMap {
        let describe = |task: &Task| {
            let mut group = pick(&task.pod.rest, &["nodeSelector", "affinity", "tolerations"]);
            let size = [
                ("name", json!(task.name)),
                ("minMember", json!(task.members)),
                ("minResource", json!(task.demand())),
            ];
            group.extend(size.map(|(field, value)| (field.to_owned(), value)));
            group
        };
        let derived = self.tasks.iter().map(describe).collect::<Value>().to_string();
        string_map([(
            TASK_GROUPS,
            self.parent.annotation(TASK_GROUPS).filter(|own| !own.is_empty()).unwrap_or(&derived),
        )])
    }
}
