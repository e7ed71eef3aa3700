//! `heliostat ui` over plain HTTP.

use std::path::Path;

use super::*;

pub fn start(kubeconfig: &Path, flags: &[&str]) -> (Background, String) {
    let server = Background::start(
        heliostat(&["ui", "--no-browser"]).args(flags).env("KUBECONFIG", kubeconfig),
    );
    let url = server.wait_line("http://127.0.0.1:");
    (server, url)
}

/// Has Kubernetes' role `view`, with what the chart adds to it.
pub fn viewer(ns: &Namespace) -> std::path::PathBuf {
    apply_user_roles(ns);
    Account::of_user(ns, &["view"])
}

#[test]
fn a_viewer_sees_one_namespace_and_nothing_of_another() {
    let (ns, other) = (Namespace::fresh(), Namespace::fresh());
    for (ns, name) in [(&ns, "ours"), (&other, "theirs")] {
        ns.create(&job(name));
        ns.create(&stored_run(name));
        let logs = json!([{"attempt": 2, "role": "Failure", "pod": "p", "container": "c", "text": format!("<b>{name}</b>\u{1b}[2J")}]);
        ns.create(&json!({"apiVersion": RUN.0, "kind": "RunLog", "metadata": {"name": format!("{name}-0")}, "logs": logs}));
    }
    let kubeconfig = viewer(&ns);
    let as_viewer = |args: &[&str]| heliostat(args).env("KUBECONFIG", &kubeconfig).run();
    assert_contains(&as_viewer(&["history"]).ok(), "pytorchjob/ours");
    assert_eq!(as_viewer(&["logs", "pytorchjob/ours", "--run=ours-0"]).ok(), "[p] <b>ours</b>\n");
    for args in [
        &["history", "-A"][..],
        &["history", "-n", &other.name],
        &["logs", "pytorchjob/theirs", "--attempt=2", "-n", &other.name],
    ] {
        let refused = as_viewer(args);
        assert_eq!((refused.code, &*refused.stdout), (Some(2), ""), "{args:?}");
        assert_contains(&refused.stderr, "forbidden");
    }
    let forged = api::Client::new(&kubeconfig).send(
        "POST",
        &RUN.path(&ns.name),
        api::JSON,
        stored_run("x").to_string(),
    );
    assert_eq!(forged.unwrap_err().code, 403);

    let (_server, url) = start(&kubeconfig, &[]);
    for path in ["", "runs", "time"] {
        let page = web::get(&format!("{url}{path}")).body;
        assert!(
            page.contains(&ns.name) && !page.contains(&other.name) && !page.contains("theirs"),
            "{page}"
        );
    }
    assert_contains(
        &web::get(&format!("{url}runs/{}/ours-0", ns.name)).body,
        ">&lt;b&gt;ours&lt;/b&gt;</div>",
    );
    for path in [
        format!("runs/{}/theirs-0", other.name),
        format!("workloads/{}/pytorchjob/theirs", other.name),
    ] {
        assert_eq!(web::get(&format!("{url}{path}")).code, 404);
    }
    let (_server, url) = start(&kubeconfig, &["-n", &other.name]);
    assert_contains(&web::get(&url).body, "You may not list workloads in");
}

#[test]
fn only_a_request_with_the_token_and_our_host_is_answered() {
    let ns = Namespace::fresh();
    let (_server, url) = start(&cluster_folder().join("admin.conf"), &["-n", &ns.name]);
    let (root, token) = url.trim_end_matches('/').rsplit_once('/').unwrap();
    let page = web::get(&url);
    assert_contains(&page.body, "No workloads");
    assert_contains(
        page.headers["content-security-policy"].to_str().unwrap(),
        "default-src 'none'",
    );

    let near = format!("{root}/{}x/", &token[1..]);
    for (url, header) in [
        (&format!("{root}/"), None),
        (&near, None),
        (&url, Some(("host", "example.com"))),
        (&url, Some(("origin", "http://example.com"))),
    ] {
        let reply = web::request("GET", url, header.as_slice(), String::new());
        assert!(reply.code == 403 && !reply.body.contains(token), "{url} {header:?}: {reply:?}");
    }
    for path in [
        "runs?page=99999999999999999999&q=%ff",
        "workloads/%2F/rayjob/a",
        "workloads/a/pod/b",
        "time?days=-1",
    ] {
        assert!(matches!(web::get(&format!("{url}{path}")).code, 200 | 404), "{path}");
    }
}
