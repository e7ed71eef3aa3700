//! Chromium, driven through WebDriver. A test needs `browser` in its path to get it installed.

use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::{Background, Json, cluster_folder, eventually, web};

const FLAGS: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
];

/// Dropping it closes the browser.
pub struct Browser {
    session: String,
    _driver: Background,
}

impl Browser {
    pub const ENTER: &str = "\u{e007}";

    pub fn start() -> Browser {
        let driver = Background::start(Command::new("chromedriver").arg("--port=0"));
        let started = driver.wait_line("started successfully on port");
        let port = started.trim_end_matches('.').rsplit(' ').next().unwrap();
        let as_root = rustix::process::geteuid().is_root().then_some("--no-sandbox");
        let options = json!({
            "goog:chromeOptions": {"args": Value::from_iter(FLAGS.into_iter().chain(as_root))},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        });
        let mut browser =
            Browser { session: format!("http://127.0.0.1:{port}/session"), _driver: driver };
        let created = browser.post("", json!({"capabilities": {"alwaysMatch": options}}));
        browser.session += &format!("/{}", created.text("/sessionId"));
        browser.emulate(1280, 800, "light");
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let reply = web::request("POST", &format!("{}{path}", self.session), &[], body.to_string());
        assert_eq!(reply.code, 200, "{path} {body}: {}", reply.body);
        serde_json::from_str::<Value>(&reply.body).unwrap()["value"].take()
    }

    pub fn emulate(&self, width: u32, height: u32, colours: &str) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        let media = json!({"features": [{"name": "prefers-color-scheme", "value": colours}]});
        for (command, params) in [("setDeviceMetricsOverride", size), ("setEmulatedMedia", media)] {
            self.post(
                "/goog/cdp/execute",
                json!({"cmd": format!("Emulation.{command}"), "params": params}),
            );
        }
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    /// Sends real key presses to whatever has the focus.
    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key})));
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": Value::from_iter(strokes)}]}));
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The visible text of each element that matches.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = self
            .evaluate(&format!("{all}.filter(it => it.checkVisibility()).map(it => it.innerText)"));
        serde_json::from_value(texts).unwrap()
    }

    #[track_caller]
    pub fn wait_text(&self, selector: &str, text: &str) {
        let has_text = |texts: &Vec<String>| texts.iter().any(|it| it.contains(text));
        eventually(&format!("{text:?} in {selector}"), || self.texts(selector), has_text);
    }

    /// Script errors, failed requests and breaches of the page's policy since the last call.
    pub fn errors(&self) -> Vec<Value> {
        self.post("/se/log", json!({"type": "browser"})).items("").to_vec()
    }

    /// Saves it in the cluster's `log` folder. Fails if the page is wider than the window.
    #[track_caller]
    pub fn screenshot(&self, name: &str) {
        let reply = web::get(&format!("{}/screenshot", self.session));
        let image = BASE64_STANDARD
            .decode(serde_json::from_str::<Value>(&reply.body).unwrap().text("/value"));
        std::fs::write(cluster_folder().join(format!("log/{name}.png")), image.unwrap()).unwrap();
        assert_eq!(self.evaluate("document.documentElement.scrollWidth - innerWidth"), 0, "{name}");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        web::request("DELETE", &self.session, &[], String::new());
    }
}
