//! The audit log: one `audit.k8s.io/v1` Event a line, rotated by size.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use crate::handler::header;
use crate::json::{Json, new_uid};
use crate::request::Attributes;
use crate::status::{Result, Status};
use crate::{AuditLevel, AuditOptions, Error, User};

/// Annotations with this prefix, on what Elevon itself writes, say why it is about to act.
pub const CAUSE_PREFIX: &str = "audit.elevon.dev/";

/// What is learnt about a request on its way through the server.
pub struct Entry {
    pub id: String,
    received: Timestamp,
    uri: String,
    user_agent: String,
    address: Option<IpAddr>,
    pub attributes: Attributes,
    pub user: Option<Arc<User>>,
    pub impersonated: Option<Arc<User>>,
    pub annotations: BTreeMap<String, String>,
    pub body: Option<Value>,
    pub warnings: Vec<String>,
}

/// Whoever sends a request must not decide how much of the log it takes.
fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

impl Entry {
    pub fn new(head: &http::request::Parts, attributes: Attributes, address: Option<IpAddr>) -> Self {
        Self {
            uri: cut(head.uri.path_and_query().map_or("", |path| path.as_str()), 2048).into(),
            user_agent: cut(header(head, "user-agent"), 256).into(),
            address,
            ..Self::without_request(attributes)
        }
    }

    pub fn without_request(attributes: Attributes) -> Self {
        Self {
            id: new_uid(),
            received: Timestamp::now(),
            uri: String::new(),
            user_agent: String::new(),
            address: None,
            attributes,
            user: None,
            impersonated: None,
            annotations: BTreeMap::new(),
            body: None,
            warnings: Vec::new(),
        }
    }

    pub fn note_decision(&mut self, decision: &Result<String>) {
        let (decision, reason) = decision.as_ref().map_or(("forbid", ""), |reason| ("allow", reason));
        self.annotations.insert("authorization.k8s.io/decision".into(), decision.into());
        self.annotations.insert("authorization.k8s.io/reason".into(), reason.into());
    }

    pub fn note_causes(&mut self, object: &Value) {
        let causes = object["metadata"]["annotations"].entries().filter(|(name, _)| name.starts_with(CAUSE_PREFIX));
        self.annotations.extend(causes.map(|(name, value)| (name.clone(), value.text().to_owned())));
    }

    /// Leaves out Elevon's routine work, and everyone's probes and discovery.
    fn is_routine(&self, code: u16) -> bool {
        if self.user.as_ref().is_some_and(|user| user.is_own()) && self.impersonated.is_none() {
            return !self.annotations.keys().any(|name| name.starts_with(CAUSE_PREFIX));
        }
        let browsing =
            !self.attributes.is_resource() && !self.attributes.path.trim_start_matches('/').starts_with("elevon/");
        code == 429 || browsing && !matches!(code, 401 | 403)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    kind: &'a str,
    api_version: &'a str,
    level: &'a str,
    #[serde(rename = "auditID")]
    audit_id: &'a str,
    stage: &'a str,
    #[serde(rename = "requestURI")]
    request_uri: &'a str,
    verb: &'a str,
    user: &'a User,
    #[serde(skip_serializing_if = "Option::is_none")]
    impersonated_user: Option<&'a User>,
    #[serde(rename = "sourceIPs", skip_serializing_if = "<[_]>::is_empty")]
    source_ips: &'a [IpAddr],
    #[serde(skip_serializing_if = "str::is_empty")]
    user_agent: &'a str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    object_ref: BTreeMap<&'a str, &'a str>,
    response_status: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_object: Option<&'a Value>,
    request_received_timestamp: String,
    stage_timestamp: String,
    annotations: &'a BTreeMap<String, String>,
}

fn line(entry: &Entry, outcome: Result<u16, &Status>) -> serde_json::Result<Vec<u8>> {
    let Attributes { verb, group, version, resource, subresource, namespace, name, .. } = &entry.attributes;
    let object_ref = [
        ("apiGroup", group),
        ("apiVersion", version),
        ("resource", resource),
        ("subresource", subresource),
        ("namespace", namespace),
        ("name", name),
    ];
    let mut line = Vec::with_capacity(1024);
    let event = Line {
        kind: "Event",
        api_version: "audit.k8s.io/v1",
        level: if entry.body.is_some() { "Request" } else { "Metadata" },
        audit_id: &entry.id,
        stage: if verb == "watch" && outcome.is_ok() { "ResponseStarted" } else { "ResponseComplete" },
        request_uri: &entry.uri,
        verb,
        user: &entry.user.clone().unwrap_or_default(),
        impersonated_user: entry.impersonated.as_deref(),
        source_ips: entry.address.as_slice(),
        user_agent: &entry.user_agent,
        object_ref: object_ref
            .into_iter()
            .filter(|(_, it)| !it.is_empty())
            .map(|(field, it)| (field, cut(it, 320)))
            .collect(),
        response_status: match outcome {
            Ok(code) => json!({"metadata": {}, "code": code}),
            // A complaint about a body may quote it.
            Err(Status { code: code @ (400 | 422 | 500), reason, .. }) => {
                json!({"metadata": {}, "status": "Failure", "reason": reason, "code": code})
            }
            Err(Status { code, reason, message, .. }) => {
                json!({"metadata": {}, "status": "Failure", "reason": reason, "message": cut(message, 1024), "code": code})
            }
        },
        request_object: entry.body.as_ref(),
        request_received_timestamp: format!("{:.6}", entry.received),
        stage_timestamp: format!("{:.6}", Timestamp::now()),
        annotations: &entry.annotations,
    };
    serde_json::to_writer(&mut line, &event)?;
    line.push(b'\n');
    Ok(line)
}

pub struct AuditLog {
    pub level: AuditLevel,
    sink: Option<Mutex<Sink>>,
}

struct Sink {
    path: PathBuf,
    file: File,
    bytes: u64,
    max_bytes: u64,
    max_backups: u32,
    failing: bool,
}

fn append_to(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).mode(0o600).open(path)
}

impl AuditLog {
    pub fn open(options: &AuditOptions, data_dir: &Path) -> Result<Self, Error> {
        let &AuditOptions { level, max_bytes, max_backups, .. } = options;
        if level == AuditLevel::None {
            return Ok(Self { level, sink: None });
        }
        let path = options.path.clone().unwrap_or_else(|| data_dir.join("audit.log"));
        let file = append_to(&path).map_err(Error::file(&path))?;
        let metadata = file.metadata().map_err(Error::file(&path))?;
        // A pipe or a terminal is not rotated.
        let max_bytes = if metadata.is_file() { max_bytes } else { u64::MAX };
        let sink = Sink { path, file, bytes: metadata.len(), max_bytes, max_backups, failing: false };
        Ok(Self { level, sink: Some(Mutex::new(sink)) })
    }

    pub fn record(&self, entry: &Entry, outcome: Result<u16, &Status>) {
        let routine = entry.is_routine(outcome.unwrap_or_else(|status| status.code));
        let Some(sink) = self.sink.as_ref().filter(|_| !routine) else { return };
        let line = line(entry, outcome).map_err(io::Error::from);
        let mut sink = sink.lock();
        let written = line.and_then(|line| sink.append(&line));
        if let (Err(cause), false) = (&written, sink.failing) {
            tracing::error!(
                "cannot write to {}: {cause}. Requests go unrecorded until it works again",
                sink.path.display()
            );
        }
        sink.failing = written.is_err();
    }
}

impl Sink {
    fn append(&mut self, line: &[u8]) -> io::Result<()> {
        if self.bytes > 0 && self.bytes.saturating_add(line.len() as u64) > self.max_bytes {
            self.rotate()?;
        }
        // Half a line would spoil the next one too.
        self.file.write_all(line).inspect_err(|_| drop(self.file.set_len(self.bytes)))?;
        self.bytes += line.len() as u64;
        Ok(())
    }

    fn rotate(&mut self) -> io::Result<()> {
        let numbered = |number: u32| {
            if number == 0 { self.path.clone() } else { self.path.with_added_extension(number.to_string()) }
        };
        let unless_missing =
            |result: io::Result<()>| result.or_else(|e| if e.kind() == ErrorKind::NotFound { Ok(()) } else { Err(e) });
        unless_missing(std::fs::remove_file(numbered(self.max_backups)))?;
        for number in (0..self.max_backups).rev() {
            unless_missing(std::fs::rename(numbered(number), numbered(number + 1)))?;
        }
        (self.file, self.bytes) = (append_to(&self.path)?, 0);
        Ok(())
    }
}
