//! Plain HTTP, for the servers that a test starts on loopback.

use http::HeaderMap;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;

use crate::api::RUNTIME;

#[derive(Debug, Default)]
pub struct Reply {
    /// 0 if the server could not be reached.
    pub code: u16,
    pub headers: HeaderMap,
    pub body: String,
}

pub fn get(url: &str) -> Reply {
    request("GET", url, &[], String::new())
}

pub fn request(method: &str, url: &str, headers: &[(&str, &str)], body: String) -> Reply {
    let request = http::Request::builder().method(method).uri(url);
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let request =
        request.body(Full::new(std::collections::VecDeque::from(body.into_bytes()))).unwrap();
    RUNTIME.block_on(async {
        let reply = Client::builder(TokioExecutor::new()).build_http().request(request).await;
        let Ok((head, body)) = reply.map(http::Response::into_parts) else {
            return Reply::default();
        };
        let body = String::from_utf8_lossy(&body.collect().await.unwrap().to_bytes()).into_owned();
        Reply { code: head.status.as_u16(), headers: head.headers, body }
    })
}
