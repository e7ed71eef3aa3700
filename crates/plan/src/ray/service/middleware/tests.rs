use std::process::Command;

use super::enable;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/ray/service/middleware");
const CALLBACK: &str = "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH";

/// What `ray start` would see: the callback, the user's callback and `PYTHONPATH`.
fn environment(folder: &str, variables: &[(&str, &str)]) -> String {
    let script = enable(folder)
        + &format!("echo \"${CALLBACK}|$HELIOSTAT_USER_PROXY_CALLBACK|$PYTHONPATH\"");
    let mut bash = Command::new("bash");
    let output = bash
        .env_remove("PYTHONPATH")
        .envs(variables.iter().copied())
        .args(["-c", &script])
        .output()
        .unwrap();
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[test]
fn the_users_path_and_callback_are_kept() {
    assert_eq!(environment(FOLDER, &[]), format!("heliostat_serve:middlewares||{FOLDER}"));
    assert_eq!(
        environment(FOLDER, &[("PYTHONPATH", "/my code"), (CALLBACK, "mine.setup")]),
        format!("heliostat_serve:middlewares|mine.setup|/my code:{FOLDER}")
    );
}

#[test]
fn serve_is_not_told_of_a_module_that_it_might_not_find() {
    assert_eq!(environment("/nowhere", &[(CALLBACK, "mine.setup")]), "mine.setup||");
    assert_eq!(environment(FOLDER, &[("RAY_SERVE_ENABLE_HA_PROXY", "1")]), "||");
}
