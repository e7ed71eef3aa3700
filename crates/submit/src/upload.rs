//! Stores a job with its code, so that whenever this is cut off, a whole job remains or nothing.
//!
//! The job is created first, with an annotation that holds it back. Each Secret then gets the job
//! as one of its owners. Removing the annotation starts the job. If that never happens, the operator
//! deletes the job, and Kubernetes deletes the Secrets that have no other owner.

use std::time::Instant;

use anyhow::{Context, anyhow, ensure};
use client::{Api, ApiError};
use futures::future::{join_all, try_join_all};
use model::code::AWAITS_UPLOAD;
use model::kind::{Key, Kind};
use model::meta::Meta;
use model::object::View;
use model::workload::Stored;
use serde_json::{Value, json};

use crate::code::Part;

const AT_ONCE: usize = 4;
/// How long the operator waits for a sign of life. One request may take 35 s.
const PATIENCE_SECONDS: u64 = 45;

/// Names all the rights that are missing, and not only the first.
pub async fn check_rights(
    api: &Api,
    job: &Key,
    has_code: bool,
    follows: bool,
) -> anyhow::Result<()> {
    let mut needed = vec![("create", job.kind, "")];
    if has_code {
        needed.extend([
            ("patch", job.kind, ""),
            ("create", Kind::SECRET, ""),
            ("patch", Kind::SECRET, ""),
        ]);
    }
    if follows {
        let lists = [job.kind, Kind::POD]
            .into_iter()
            .chain((job.kind != Kind::PYTORCH_JOB).then_some(Kind::JOB));
        needed.extend(lists.flat_map(|kind| [("list", kind, ""), ("watch", kind, "")]).chain([(
            "get",
            Kind::POD,
            "log",
        )]));
    }
    let answers = join_all(
        needed.iter().map(|(verb, kind, part)| api.may(verb, *kind, part, &job.namespace)),
    )
    .await;
    // Where the question cannot be asked, the request itself will tell.
    let missing = needed.iter().zip(answers).filter(|(_, answer)| *answer == Ok(false));
    let missing = missing.map(|((verb, kind, part), _)| {
        format!("{verb} {}/{part}", kind.resource()).trim_end_matches('/').to_owned()
    });
    let missing = Vec::from_iter(missing).join(", ");
    ensure!(
        missing.is_empty(),
        "in namespace {} you may not {missing}. Choose your team's namespace with -n, or ask for the role \
         heliostat-researcher or edit in this one. Nothing was created",
        job.namespace
    );
    Ok(())
}

/// The job does not start until [`complete`] has succeeded.
pub async fn begin(api: &Api, key: &Key, mut job: Value, parts: &[Part]) -> anyhow::Result<Stored> {
    if !parts.is_empty() {
        job["metadata"]["annotations"][AWAITS_UPLOAD] = json!(PATIENCE_SECONDS.to_string());
    }
    match api.create(key.kind, &key.namespace, job.to_string().into_bytes()).await {
        Ok(created) => {
            Stored::of(&created).map(|it| Stored::clone(&it)).context("that is no workload")
        }
        Err(error) if error.is_conflict() => {
            Err(anyhow!(error).context("cannot create the job; choose another --name"))
        }
        Err(error) => Err(anyhow!(error).context("cannot create the job")),
    }
}

/// Returns whether any part had to be copied.
pub async fn complete(api: &Api, kind: Kind, job: &Meta, parts: &[Part]) -> anyhow::Result<bool> {
    let (key, began, mut has_copied) = (job.key(kind), Instant::now(), false);
    let annotate = async |value: Option<String>| {
        let patch = json!({"metadata": {"uid": job.uid, "annotations": {AWAITS_UPLOAD: value}}});
        api.merge_patch(&key, &patch).await.context("cannot start the job")
    };
    let owner = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "name": job.name, "uid": job.uid});
    let mut batches = parts.chunks(AT_ONCE).peekable();
    while let Some(batch) = batches.next() {
        let stored =
            try_join_all(batch.iter().map(|part| store(api, &job.namespace, part, &owner))).await;
        has_copied |= stored.context("cannot store the code")?.contains(&true);
        let deadline = began.elapsed().as_secs() + PATIENCE_SECONDS;
        annotate(batches.peek().map(|_| deadline.to_string())).await?;
    }
    Ok(has_copied)
}

/// Returns whether the Secret was created.
async fn store(api: &Api, namespace: &str, part: &Part, owner: &Value) -> Result<bool, ApiError> {
    let key = Key::new(Kind::SECRET, namespace, &part.name);
    let metadata = json!({"name": part.name, "ownerReferences": [owner]});
    let share = async || match api.strategic_patch(&key, &json!({"metadata": metadata})).await? {
        meta if meta.is_terminating() => {
            Err(ApiError::new(409, format!("{key} is being deleted; try again")))
        }
        _ => Ok(false),
    };
    match (share().await, &part.data) {
        (Err(error), Some(data)) if error.is_not_found() => {
            let secret = json!({"metadata": metadata, "type": "heliostat.dev/code", "immutable": true, "data": data});
            match api.put(&key, &secret, false).await {
                // Another run of the same folder was quicker.
                Err(error) if error.is_conflict() => share().await.map_err(|_| error),
                created => created.map(|_| true),
            }
        }
        (shared, _) => shared,
    }
}
