//! What all pages share, and the states in which there is nothing to show.

use std::sync::Arc;

use axum::response::Html;
use inspect::history::words::duration;
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, html};
use model::time::Time;

use crate::feed::{Trouble, Workloads};

const TABS: [(&str, &str); 3] = [("Workloads", "."), ("Runs", "runs"), ("Time", "time")];

pub struct Frame<'a> {
    pub token: &'a str,
    pub view: Arc<Workloads>,
    pub now: Timestamp,
}

impl Frame<'_> {
    /// `tab` is the name of the section that the page belongs to.
    pub(super) fn around(&self, title: &str, tab: &str, body: Markup) -> Html<String> {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    base href={"/" (self.token) "/"};
                    title { (title) " · Heliostat" }
                    link rel="icon" href="icon.svg";
                    link rel="stylesheet" href="page.css";
                    script type="module" src="page.js" {}
                }
                body {
                    header {
                        a.brand href="." tabindex="-1" { img src="icon.svg" alt="" width="22" height="22"; span { "Heliostat" } }
                        nav aria-label="Sections" {
                            @for (name, path) in TABS {
                                a href=(path) aria-current=[(name == tab).then_some("page")] { (name) }
                            }
                        }
                        span #scope data-live { (self.view.namespace.as_deref().unwrap_or("all namespaces")) }
                    }
                    main {
                        div #offline .notice.error role="alert" hidden {
                            h2 { "This page has lost " code { "heliostat ui" } }
                            p { "What you see may be out of date. Run the command again, and open the URL that it prints." }
                        }
                        div #notices data-live { (self.notices()) }
                        (body)
                    }
                    footer { kbd { "/" } " search  " kbd { "j" } kbd { "k" } " next and previous row  " kbd { "1" } kbd { "2" } kbd { "3" } " sections" }
                }
            }
        };
        Html(page.into_string())
    }

    fn notices(&self) -> Markup {
        html! {
            @if let Some(trouble) = &self.view.trouble { (self.explain(trouble, "workloads")) }
            @if !self.view.gaps.is_empty() {
                details #gaps .notice.warning {
                    summary { "Some objects cannot be listed, so this page may be incomplete." }
                    @for gap in &self.view.gaps { p { (gap) } }
                }
            }
        }
    }

    pub(super) fn explain(&self, trouble: &Trouble, what: &str) -> Markup {
        html! {
            div .notice.error role="alert" {
                @match trouble {
                    Trouble::Forbidden(cause) => {
                        h2 { "You may not list " (what) " in " (self.view.namespace.as_deref().unwrap_or("all namespaces")) }
                        p { "Choose your team's namespace with " code { "heliostat ui -n NAME" } ", or ask for the role " code { "view" } " in this one." }
                        p.muted { (cause) }
                    }
                    Trouble::Disconnected(cause) => {
                        h2 { "Disconnected from the cluster" }
                        p {
                            @if let Some(time) = self.view.confirmed_at { "This is the state of " (self.age(time.into())) " ago. " }
                            "Check your network and your login, for example with " code { "kubectl get pods" } ". The page reconnects by itself."
                        }
                        p.muted { (cause) }
                    }
                    Trouble::NotInstalled(cause) => {
                        h2 { "This cluster has no " (what) " yet" }
                        p { "Ask an administrator to install or upgrade Heliostat." }
                        p.muted { (cause) }
                    }
                }
            }
        }
    }

    /// In whole minutes after the first, so that a row does not change every second.
    pub(super) fn age(&self, since: Time) -> Markup {
        let seconds = self.now.duration_since(since.timestamp()).as_secs();
        let shown = duration(if seconds < 60 { seconds } else { seconds / 60 * 60 });
        html! { time datetime=(since) title=(since) { (shown) } }
    }
}

pub fn not_found(frame: &Frame, why: &str) -> Html<String> {
    let body = html! { div #missing .empty data-live { h1 { "Not found" } p { (why) } p { a href="." { "See all workloads" } } } };
    frame.around("Not found", "", body)
}
