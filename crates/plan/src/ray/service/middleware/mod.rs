//! Middleware for Serve's HTTP proxies, which moves kept-alive connections off a pod before the pod
//! goes.
//!
//! A Service steers only new connections, so a busy client would stay on a retired cluster until
//! its deletion. The source and the signal both reach the pod as annotations, through the downward
//! API: the image needs nothing.

#[cfg(test)]
mod tests;

use model::ray::service::notes::RETIRED_AT;
use model::template::{PodTemplate, rest_of};
use serde_json::json;

use crate::shell;

const SOURCE: &str = "heliostat.dev/serve-middleware";
const FOLDER: &str = "/etc/heliostat/serve";

/// Mounts the middleware. Returns the shell commands that enable it, which must directly precede
/// `ray start`: a proxy that is told of a module and cannot import it does not start, and the
/// user's commands may set `PYTHONPATH`.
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
