//! `ray.io/v1alpha1`. Its last form is a subset of `v1`; early ones had three more fields.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::{Remark, take};

pub fn upgrade(object: &mut Value, losses: &mut Vec<Remark>) -> Result<(), Remark> {
    for cluster in ["/spec", "/spec/rayClusterSpec", "/spec/rayClusterConfig"] {
        if take(object, &format!("{cluster}/headGroupSpec"), "replicas")
            .is_some_and(|count| count != 1)
        {
            let path = format!("{}.headGroupSpec.replicas", cluster[1..].replace('/', "."));
            losses.push(Remark::new(path, "is not carried over: a cluster has one head."));
        }
    }
    if take(object, "/spec", "serveConfig").is_some() {
        let text = "is not carried over: Ray Serve no longer takes that form. Write spec.serveConfigV2, as `serve build` does.";
        losses.push(Remark::new("spec.serveConfig", text));
    }
    if let Some(encoded) = take(object, "/spec", "runtimeEnv") {
        if object["spec"]["runtimeEnvYAML"].is_null() {
            let fault = || {
                Remark::new(
                    "spec.runtimeEnv",
                    "is not base64. Write it as YAML text, in spec.runtimeEnvYAML.",
                )
            };
            object["spec"]["runtimeEnvYAML"] = decoded(&encoded).ok_or_else(fault)?.into();
        } else {
            losses.push(Remark::new(
                "spec.runtimeEnv",
                "is not carried over: spec.runtimeEnvYAML is set too.",
            ));
        }
    }
    Ok(())
}

/// Decodes a base64 field. The content is JSON, which is also valid YAML.
fn decoded(encoded: &Value) -> Option<String> {
    let unwrapped: String = encoded.as_str()?.split_whitespace().collect();
    String::from_utf8(BASE64_STANDARD.decode(unwrapped).ok()?).ok()
}
