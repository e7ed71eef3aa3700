//! The filters and the paging of a list. Both live in the URL, so that a view can be bookmarked.

use std::collections::BTreeSet;

use maud::{Markup, html};
use model::names::url_segment;
use serde::Deserialize;

const PAGE_SIZE: usize = 100;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    q: String,
    pub namespace: String,
    kind: String,
    pub state: String,
    pub days: String,
    page: String,
    pub pod: String,
    attempt: String,
}

impl Filter {
    pub fn attempt(&self) -> Option<i32> {
        self.attempt.parse().ok()
    }

    /// Every word of the search must be in one of `texts`.
    pub(super) fn accepts(&self, namespace: &str, kind: &str, texts: &[&str]) -> bool {
        let has = |word: &str| {
            [namespace, kind].iter().chain(texts).any(|it| it.to_lowercase().contains(word))
        };
        (self.namespace.is_empty() || self.namespace == namespace)
            && (self.kind.is_empty() || self.kind == kind)
            && self.q.to_lowercase().split_whitespace().all(has)
    }

    pub(super) fn link(&self, path: &str, change: impl FnOnce(&mut Filter)) -> String {
        let mut changed = Filter { page: String::new(), ..self.clone() };
        change(&mut changed);
        let Filter { q, namespace, kind, state, days, page, .. } = changed;
        let fields = [
            ("q", q),
            ("namespace", namespace),
            ("kind", kind),
            ("state", state),
            ("days", days),
            ("page", page),
        ];
        let given = fields.iter().filter(|(_, value)| !value.is_empty());
        format!(
            "{path}?{}",
            Vec::from_iter(given.map(|(name, it)| format!("{name}={}", url_segment(it)))).join("&")
        )
    }

    /// `objects` has the namespace and the kind of everything that could be listed.
    pub(super) fn form<'a>(
        &'a self,
        path: &str,
        objects: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Markup {
        let (namespaces, kinds): (BTreeSet<_>, BTreeSet<_>) = objects.unzip();
        let select = |name: &str, all: &str, mut options: BTreeSet<&'a str>, chosen: &'a str| {
            options.extend(Some(chosen).filter(|it| !it.is_empty()));
            html! {
                select id=(name) name=(name) aria-label=(name) data-live {
                    option value="" { (all) }
                    @for option in options { option selected[option == chosen] { (option) } }
                }
            }
        };
        html! {
            form.filters action=(path) role="search" {
                input type="search" name="q" value=(self.q) placeholder="Search names and causes" aria-label="Search" autocomplete="off";
                (select("namespace", "All namespaces", namespaces, &self.namespace))
                (select("kind", "All kinds", kinds, &self.kind))
                input type="hidden" name="state" value=(self.state);
                input type="hidden" name="days" value=(self.days);
            }
        }
    }

    /// One link for each state, with its count.
    pub(super) fn states(&self, path: &str, counts: &[(&str, usize)]) -> Markup {
        let all = [("", counts.iter().map(|(_, count)| count).sum())];
        html! {
            nav.chips aria-label="States" {
                @for (state, count) in all.iter().chain(counts) {
                    a href=(self.link(path, |it| it.state = (*state).to_owned())) aria-current=[(self.state == *state).then_some("true")] {
                        (if state.is_empty() { "All" } else { state }) " " b { (count) }
                    }
                }
            }
        }
    }

    /// The items of the chosen page, and the links to its neighbours.
    pub(super) fn page_of<'a, T>(&self, path: &str, items: &'a [T]) -> (&'a [T], Markup) {
        let pages = items.len().div_ceil(PAGE_SIZE).max(1);
        let page = self.page.parse().unwrap_or(1).clamp(1, pages);
        let (start, end) = ((page - 1) * PAGE_SIZE, items.len().min(page * PAGE_SIZE));
        let link = |page: usize| self.link(path, |it| it.page = page.to_string());
        let links = html! {
            @if pages > 1 {
                nav.pages aria-label="Pages" {
                    @if page > 1 { a href=(link(page - 1)) rel="prev" { "Previous" } }
                    span.muted { (start + 1) " to " (end) " of " (items.len()) }
                    @if page < pages { a href=(link(page + 1)) rel="next" { "Next" } }
                }
            }
        };
        (&items[start..end], links)
    }
}

pub(super) fn no_match(path: &str) -> Markup {
    html! { div.empty { h2 { "Nothing matches" } p { a href=(path) { "Clear the filters" } } } }
}
