//! A watch is a cursor in the server's change log, plus a resource and a selector.

use bytes::Bytes;

use super::{Change, Refusal, Reply, Request, Selector, Server, Version};

pub struct Watch {
    /// Empty for all.
    namespace: String,
    pub resource: String,
    pub selector: Selector,
    /// Everything up to here has been sent, or is not selected.
    pub cursor: Version,
}

impl Watch {
    /// `None` unless the request is a watch.
    pub fn of(request: &Request) -> Option<Watch> {
        request.uri.contains("watch=true").then(|| Watch {
            namespace: request.route().namespace.to_owned(),
            resource: request.route().resource.to_owned(),
            selector: Selector::parse(&request.parameter("labelSelector")),
            cursor: request.parameter("resourceVersion").parse().unwrap_or_default(),
        })
    }

    /// The 410 error event, if the watch's version has been compacted.
    pub fn expiry(&self, server: &Server) -> Option<Bytes> {
        let refusal = || Reply::from(Refusal(410, "too old resource version"));
        (self.cursor < server.compacted).then(|| line("ERROR", &refusal().body))
    }

    /// Skips the changes that are not selected, and returns whether any change remains to send.
    pub fn is_behind(&mut self, server: &Server) -> bool {
        let changes = server.changes_after(self.cursor);
        self.cursor +=
            changes.iter().take_while(|change| self.type_of(change).is_none()).count() as Version;
        self.cursor < server.version()
    }

    pub fn next(&mut self, server: &Server) -> Option<Bytes> {
        self.is_behind(server);
        let change = server.changes_after(self.cursor).first()?;
        self.cursor += 1;
        Some(line(self.type_of(change)?, &change.after.encoded()))
    }

    pub fn bookmark(&self) -> Bytes {
        line(
            "BOOKMARK",
            format!(r#"{{"metadata":{{"resourceVersion":"{}"}}}}"#, self.cursor).as_bytes(),
        )
    }

    /// The watch event's type. An object that starts or stops matching is `ADDED` or `DELETED`.
    fn type_of(&self, Change { before, after, .. }: &Change) -> Option<&'static str> {
        let is_in_scope = self.namespace.is_empty() || after.namespace == self.namespace;
        if after.resource != self.resource || !is_in_scope {
            return None;
        }
        match (
            before.as_ref().is_some_and(|it| self.selector.matches(it)),
            !after.is_gone && self.selector.matches(after),
        ) {
            (false, true) => Some("ADDED"),
            (true, true) => Some("MODIFIED"),
            (true, false) => Some("DELETED"),
            (false, false) => None,
        }
    }
}

fn line(r#type: &str, object: &[u8]) -> Bytes {
    [br#"{"type":""#, r#type.as_bytes(), br#"","object":"#, object, b"}\n"].concat().into()
}
