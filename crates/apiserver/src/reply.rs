//! HTTP replies.

use std::io;

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use http::header::{CONTENT_TYPE, HeaderName, RETRY_AFTER};
use http::{HeaderValue, StatusCode};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use serde_json::Value;

use crate::status::{Result, Status};

pub type Reply = http::Response<UnsyncBoxBody<Bytes, io::Error>>;

pub const JSON: &str = "application/json";

fn reply(code: u16, content_type: &'static str, body: UnsyncBoxBody<Bytes, io::Error>) -> Reply {
    let mut reply = Reply::new(body);
    *reply.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

pub fn bytes(code: u16, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    reply(code, content_type, Full::new(body.into()).map_err(|never| match never {}).boxed_unsync())
}

pub fn json(code: u16, body: &Value) -> Reply {
    bytes(code, JSON, format!("{body}\n"))
}

/// A reply that is made as the client reads it. An error breaks the connection, so it cannot pass for the end.
pub fn stream(content_type: &'static str, chunks: impl Stream<Item = Result<Vec<u8>>> + Send + 'static) -> Reply {
    let frames = chunks.map_ok(|chunk| Frame::data(chunk.into())).map_err(|status| io::Error::other(status.message));
    reply(200, content_type, StreamBody::new(frames).boxed_unsync())
}

pub fn failure(status: &Status) -> Reply {
    let mut reply = json(status.code, &status.to_json());
    if let Some(seconds) = status.details.as_ref().and_then(|details| details.retry_after_seconds) {
        reply.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    reply
}

pub fn add_header(reply: &mut Reply, name: &'static str, value: &str) {
    if let Ok(value) = HeaderValue::from_bytes(value.as_bytes()) {
        reply.headers_mut().append(HeaderName::from_static(name), value);
    }
}

/// Adds warnings for kubectl to print, as many as a client will take in headers.
pub fn add_warnings(reply: &mut Reply, warnings: &[String]) {
    for warning in warnings.iter().take(32) {
        let text: String = warning.chars().take(1024).map(|c| if c.is_control() { ' ' } else { c }).collect();
        add_header(reply, "warning", &format!("299 - \"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")));
    }
}
