//! Middleware for Serve's HTTP proxies, which closes keep-alive connections before the pod is
//! deleted.
//!
//! A Service routes only new connections, so a busy client would stay on a retired cluster until
//! the cluster is deleted. The source code and the signal reach the pod as annotations through the
//! downward API, so the image needs no change.

#[cfg(test)]
mod tests;

use model::ray::service::notes::RETIRED_AT;
use model::template::{PodTemplate, rest_of};
use serde_json::json;

use crate::shell;

const SOURCE: &str = "heliostat.dev/serve-middleware";
const FOLDER: &str = "/etc/heliostat/serve";

/// Mounts the middleware, and returns the shell commands that enable it. The commands must come
/// right before `ray start`: the user's commands may set `PYTHONPATH`, and a proxy that cannot
/// import the module does not start.
pub fn mount(pod: &mut PodTemplate) -> String {
    pod.metadata
        .annotations
        .insert(SOURCE.to_owned(), include_str!("heliostat_serve.py").to_owned());
    let file = |path, key| json!({"path": path, "fieldRef": {"fieldPath": format!("metadata.annotations['{key}']")}});
    let files = [file("heliostat_serve.py", SOURCE), file("retired-at", RETIRED_AT)];
    pod.spec.mount_if_free(
        "heliostat-serve",
        FOLDER,
        rest_of(json!({"downwardAPI": {"items": files}})),
    );
    enable(FOLDER)
}

fn enable(folder: &str) -> String {
    format!("{}enable_middleware {folder}\n", shell::script(&[include_str!("enable.sh")]))
}
