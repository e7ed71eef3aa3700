//! Checks that the simulation's API server behaves like the real one.

use heliostat_simulation::api::{Request, Server, Watch};

use super::*;

/// Runs the script against the real server or the model, and records each request's result.
struct Probe<'a> {
    ns: &'a Namespace,
    /// `None` means the real server.
    model: Option<Server>,
    notes: Vec<Value>,
}

/// The fields that do not depend on the server's identifiers, defaults or clock.
fn essence(object: &Value) -> Value {
    let kept = [
        "/metadata/labels",
        "/metadata/finalizers",
        "/metadata/deletionGracePeriodSeconds",
        "/spec/suspend",
    ];
    let kept =
        kept.into_iter().chain(["/metadata/name", "/status/state", "/status/phase", "/code"]);
    let generation = (object["kind"] == "RayCluster").then(|| object.at("/metadata/generation"));
    json!([kept.map(|pointer| object.at(pointer)).collect::<Vec<_>>(), generation])
}

impl Probe<'_> {
    /// The status code, with 200 for any success, and the body.
    fn exchange(&mut self, method: &str, path: &str, body: Value) -> (u16, String) {
        if let Some(model) = &mut self.model {
            let reply = model.serve(&Request::new(method, path, body));
            return (
                if reply.code < 300 { 200 } else { reply.code },
                String::from_utf8_lossy(&reply.body).into_owned(),
            );
        }
        let patch = if body.is_array() { api::JSON_PATCH } else { api::MERGE_PATCH };
        let reply =
            api::send(method, path, if method == "PATCH" { patch } else { api::JSON }, &body);
        reply.map_or_else(|refusal| (refusal.code, refusal.message), |body| (200, body))
    }

    fn get(&mut self, path: &str) -> Value {
        let (code, body) = self.exchange("GET", path, Value::Null);
        if code == 200 { serde_json::from_str(&body).unwrap() } else { Value::Null }
    }

    /// Notes the code, whether the object's version moved, and what is stored afterwards.
    fn write(&mut self, what: &str, method: &str, kind: Kind, name: &str, body: Value) -> Value {
        let object = self.ns.path(kind, name.trim_end_matches("/status"));
        let path =
            if method == "POST" { kind.path(&self.ns.name) } else { self.ns.path(kind, name) };
        let before = self.get(&object);
        let (code, reply) = self.exchange(method, &path, body);
        let after = self.get(&object);
        // The operator tells a failed precondition from other conflicts by this word.
        let blames_uid = method == "DELETE" && code == 409 && reply.contains("UID");
        // It tells a JSON Patch that does not fit from an invalid object by this phrase.
        let blames_patch = code == 422 && reply.contains("due to an error in our request");
        self.notes.push(json!([
            what,
            code,
            blames_uid,
            blames_patch,
            version(&before) != version(&after),
            essence(&after)
        ]));
        after
    }

    fn watch(&mut self, kind: Kind, selector: &str, from: &str) {
        let path = format!(
            "{}?labelSelector={selector}&watch=true&timeoutSeconds=1&resourceVersion={from}",
            kind.path(&self.ns.name)
        );
        let lines = match &self.model {
            Some(model) => {
                let mut watch = Watch::of(&Request::new("GET", &path, Value::Null)).unwrap();
                let expiry = watch.expiry(model).map(|line| vec![line]);
                let lines =
                    expiry.unwrap_or_else(|| std::iter::from_fn(|| watch.next(model)).collect());
                String::from_utf8(lines.concat()).unwrap()
            }
            None => self.exchange("GET", &path, Value::Null).1,
        };
        for event in lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            self.notes.push(json!([
                "watch",
                event["type"],
                event.at("/object/metadata/name"),
                event.at("/object/code")
            ]));
        }
    }

    fn collect_garbage(&mut self, kind: Kind, name: &str) {
        match &mut self.model {
            Some(model) => model.collect_garbage(),
            None => self.ns.wait_gone(kind, name),
        }
        let left = self.get(&self.ns.path(kind, name));
        self.notes.push(json!(["an orphan goes", essence(&left)]));
    }
}

fn version(object: &Value) -> &str {
    object.text("/metadata/resourceVersion")
}

fn pod(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "main", "image": "none"}]}})
}

fn versions_and_finalizers(probe: &mut Probe) {
    let manifest = ray_cluster("c", 0).with("/status", json!({"state": "ready"}));
    let first = probe.write("create", "POST", RAY_CLUSTER, "c", manifest.clone());
    let mut write = |what, method, name, body| probe.write(what, method, RAY_CLUSTER, name, body);
    let status_at = |at: &Value| {
        let guard =
            json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version(at)});
        json!([guard, {"op": "add", "path": "/status", "value": {"state": "ready"}}])
    };
    let finalizers = |names: Value| json!({"metadata": {"finalizers": names}});

    write("a taken name", "POST", "c", manifest);
    write("a missing object", "PATCH", "none", json!({}));
    write("no change", "PATCH", "c", json!({"metadata": {"name": "c"}}));
    write("status by the main path", "PATCH", "c", json!({"status": {"state": "failed"}}));
    write("spec by the status path", "PATCH", "c/status", json!({"spec": {"suspend": true}}));
    let second = write("spec", "PATCH", "c", json!({"spec": {"suspend": true}}));
    write("stale status", "PATCH", "c/status", status_at(&first));
    write("status", "PATCH", "c/status", status_at(&second));
    write(
        "stale metadata",
        "PATCH",
        "c",
        json!({"metadata": {"resourceVersion": version(&first), "labels": {"a": "b"}}}),
    );
    write("stale update", "PUT", "c", first.clone());
    write(
        "a failed test",
        "PATCH",
        "c",
        json!([{"op": "test", "path": "/metadata/uid", "value": "other"}]),
    );
    write(
        "a missing parent",
        "PATCH",
        "c",
        json!([{"op": "add", "path": "/metadata/labels/a", "value": "b"}]),
    );
    write("another UID", "PATCH", "c", json!({"metadata": {"uid": "other"}}));
    write("a finalizer", "PATCH", "c", finalizers(json!(["example.com/a"])));
    write("delete another", "DELETE", "c", json!({"preconditions": {"uid": "other"}}));
    write(
        "delete",
        "DELETE",
        "c",
        json!({"preconditions": {"uid": first.uid()}, "propagationPolicy": "Background"}),
    );
    write("delete again", "DELETE", "c", json!({}));
    write("a late finalizer", "PATCH", "c", finalizers(json!(["example.com/a", "example.com/b"])));
    write("the last finalizer", "PATCH", "c", finalizers(json!([])));
    write("delete what is gone", "DELETE", "c", json!({}));
    probe.watch(RAY_CLUSTER, "", version(&first));
    probe.model.iter_mut().for_each(Server::compact);
    probe.watch(RAY_CLUSTER, "", "1");
}

fn grace_and_labels(probe: &mut Probe) {
    let bound = |name| {
        pod(name).with("/spec/nodeName", "node").with("/metadata/labels", json!({"role": "a"}))
    };
    let role = |role: &str| json!({"metadata": {"labels": {"role": role}}});
    let first = probe.write("unbound", "POST", POD, "unbound", pod("unbound"));
    let mut write = |what, method, name, body| probe.write(what, method, POD, name, body);
    write("into the selection", "PATCH", "unbound", role("b"));
    write("out of it", "PATCH", "unbound", role("c"));
    write("bound", "POST", "bound", bound("bound"));
    write("with grace", "DELETE", "bound", json!({}));
    write("with more", "DELETE", "bound", json!({"gracePeriodSeconds": 300}));
    write("with less", "DELETE", "bound", json!({"gracePeriodSeconds": 20}));
    write("by force", "DELETE", "bound", json!({"gracePeriodSeconds": 0}));
    probe.watch(POD, "role%20in%20%28a%2Cb%29", version(&first));

    probe.write("to end", "POST", POD, "ended", bound("ended"));
    for selector in ["", "role", "role%3Da", "other"] {
        let list = probe.get(&format!("{}?labelSelector={selector}", POD.path(&probe.ns.name)));
        probe.notes.push(json!([selector, names(list.items("/items"))]));
    }
    probe.write("end", "PATCH", POD, "ended/status", json!({"status": {"phase": "Failed"}}));
    probe.write("no grace once ended", "DELETE", POD, "ended", json!({}));

    let owner = json!([{"apiVersion": "v1", "kind": "Pod", "name": "unbound", "uid": first.uid()}]);
    probe.write(
        "owned",
        "POST",
        POD,
        "owned",
        pod("owned").with("/metadata/ownerReferences", owner),
    );
    probe.write("no grace without a node", "DELETE", POD, "unbound", json!({}));
    probe.collect_garbage(POD, "owned");
}

#[test]
fn the_model_answers_as_the_api_server_does() {
    let ns = &Namespace::fresh();
    let [real, model] = [None, Some(Server::default())].map(|model| {
        let mut probe = Probe { ns, model, notes: Vec::new() };
        versions_and_finalizers(&mut probe);
        grace_and_labels(&mut probe);
        probe.notes
    });
    let differences = real.iter().zip(&model).filter(|(real, model)| real != model);
    let differences: String =
        differences.map(|(real, model)| format!("real  {real}\nmodel {model}\n")).collect();
    assert!(
        differences.is_empty() && real.len() == model.len(),
        "{} and {} notes\n{differences}",
        real.len(),
        model.len()
    );
}
