//! Routes HTTP requests to the server's operations.

use bytes::Bytes;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{NOT_FOUND, Refusal, Selector, Server, patch};

pub struct Request {
    pub method: String,
    pub uri: String,
    /// For a PATCH, a list is a JSON Patch and an object a merge patch.
    pub body: Value,
}

#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    pub body: Bytes,
}

/// The path segments after the API version. Missing segments are empty.
pub struct Route<'a> {
    pub namespace: &'a str,
    pub resource: &'a str,
    pub name: &'a str,
    pub rest: &'a str,
}

impl Request {
    pub fn new(method: &str, uri: &str, body: Value) -> Request {
        Request { method: method.to_owned(), uri: uri.to_owned(), body }
    }

    pub fn route(&self) -> Route<'_> {
        let path = self.uri.split('?').next().unwrap_or_default();
        let below = |path, segments: usize| {
            str::splitn(path, segments + 1, '/').nth(segments).unwrap_or_default()
        };
        let path = below(path, if path.starts_with("/api/") { 3 } else { 4 });
        let scoped = path.strip_prefix("namespaces/").and_then(|path| path.split_once('/'));
        let (namespace, path) = scoped.unwrap_or(("", path));
        let mut parts = path.splitn(3, '/');
        let mut next = || parts.next().unwrap_or_default();
        Route { namespace, resource: next(), name: next(), rest: next() }
    }

    pub fn parameter(&self, name: &str) -> String {
        let mut pairs = self.uri.split(['?', '&']).skip(1);
        let value = pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        percent_decode_str(&value.unwrap_or_default().replace('+', " "))
            .decode_utf8_lossy()
            .into_owned()
    }

    pub fn is_write(&self) -> bool {
        self.method != "GET"
    }
}

impl Reply {
    pub fn new(code: u16, body: &Value) -> Reply {
        Reply { code, body: serde_json::to_vec(body).unwrap_or_default().into() }
    }

    pub fn plain(code: u16, body: &'static str) -> Reply {
        Reply { code, body: body.into() }
    }
}

impl From<Refusal> for Reply {
    fn from(Refusal(code, message): Refusal) -> Reply {
        Reply::new(code, &json!({"kind": "Status", "code": code, "message": message}))
    }
}

impl Server {
    /// Serves any request except a watch.
    pub fn serve(&mut self, request: &Request) -> Reply {
        let (Route { namespace, resource, name, rest }, body) = (request.route(), &request.body);
        let result = match (&*request.method, name) {
            _ if resource.is_empty() || !matches!(rest, "" | "status") => Err(NOT_FOUND),
            ("GET", "") => {
                return self.page(
                    namespace,
                    resource,
                    &Selector::parse(&request.parameter("labelSelector")),
                );
            }
            ("GET", _) => self.get(namespace, resource, name).cloned().ok_or(NOT_FOUND),
            ("POST", "") => self.create(namespace, resource, body.clone()),
            ("DELETE", _) => self.delete(namespace, resource, name, body),
            ("PUT" | "PATCH", _) => {
                self.update(namespace, resource, name, rest == "status", |json| {
                    match body {
                        _ if request.method == "PUT" => json.clone_from(body),
                        Value::Array(_) => patch::apply(json, body)?,
                        _ => patch::merge(json, body),
                    }
                    Ok(())
                })
            }
            _ => Err(Refusal(405, "method not allowed")),
        };
        let code = if request.method == "POST" { 201 } else { 200 };
        result.map_or_else(Reply::from, |object| Reply { code, body: object.encoded() })
    }

    /// A list reply. The model does not paginate.
    fn page(&self, namespace: &str, resource: &str, selector: &Selector) -> Reply {
        let in_scope =
            self.list(resource).filter(|it| namespace.is_empty() || it.namespace == namespace);
        let items: Vec<_> =
            in_scope.filter(|it| selector.matches(it)).map(|it| it.encoded()).collect();
        let start = format!(r#"{{"metadata":{{"resourceVersion":"{}"}},"items":["#, self.version());
        Reply { code: 200, body: [start.as_bytes(), &items.join(&b","[..]), b"]}"].concat().into() }
    }
}
