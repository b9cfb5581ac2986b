use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::LazyLock,
    time::Duration,
};

use elevon_structural::FieldError;
use elevon_testkit::{Cluster, ClusterOptions, Process, eventually, free_port};
use serde_json::{Value, json};

pub const JSON: &str = "application/json";
pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const DEADLINE: Duration = Duration::from_secs(60);

/// kube-apiserver behind `kubectl proxy`, which spares the tests TLS.
static SERVER: LazyLock<(u16, Process, Cluster)> = LazyLock::new(|| {
    let cluster = Cluster::start_with(ClusterOptions { durable: false, controller_manager: false });
    let port = free_port();
    let mut proxy = Process::spawn(&mut cluster.kubectl().command(&["proxy", &format!("--port={port}")]));
    proxy.wait_until(DEADLINE, "kubectl proxy", || TcpStream::connect(("127.0.0.1", port)));
    (port, proxy, cluster)
});

/// The object, or the `Status` of a failure.
pub fn request(method: &str, path: &str, content_type: &str, body: &Value) -> Result<Value, Value> {
    let body = body.to_string();
    let mut stream = TcpStream::connect(("127.0.0.1", SERVER.0)).unwrap();
    let head = format!("Host: localhost\r\nContent-Type: {content_type}\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{method} {path} HTTP/1.0\r\n{head}\r\n\r\n{body}").as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    let body = body.parse().unwrap_or_else(|_| body.into());
    if head.starts_with("HTTP/1.0 2") { Ok(body) } else { Err(body) }
}

/// A cluster-scoped kind `Thing`, in versions v1 and v2 of its own group.
pub fn crd(group: &str, schema: &Value) -> Value {
    let version = |name: &str| {
        let subresources = json!({"status": {}});
        json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": schema}, "subresources": subresources})
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("things.{group}")},
        "spec": {"group": group, "scope": "Cluster", "names": {"kind": "Thing", "plural": "things"}, "versions": [version("v1"), version("v2")]},
    })
}

pub fn install(group: &str, schema: &Value) {
    request("POST", CRDS, JSON, &crd(group, schema)).unwrap();
    eventually(DEADLINE, "the kind to be served", || {
        request("GET", &format!("/apis/{group}/v1/things"), JSON, &Value::Null)
    });
}

/// The causes of a refusal, or none, in an order that does not depend on Go's maps.
pub fn causes(answer: &Result<Value, Value>) -> Vec<String> {
    let Err(status) = answer else { return Vec::new() };
    let causes = status["details"]["causes"].as_array().unwrap_or_else(|| panic!("{status}"));
    let text = |cause: &Value| ["reason", "field", "message"].map(|name| cause[name].as_str().unwrap()).join(" ");
    sorted(causes.iter().map(text))
}

/// Our errors in the same form.
pub fn as_causes(errors: &[FieldError]) -> Vec<String> {
    sorted(errors.iter().map(|error| format!("{} {} {}", error.reason.as_str(), error.field, error.message())))
}

fn sorted(texts: impl Iterator<Item = String>) -> Vec<String> {
    texts.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// Collects disagreements, so that one run shows them all.
#[derive(Default)]
pub struct Comparison(Vec<String>);

impl Comparison {
    pub fn add<T: PartialEq + std::fmt::Debug>(&mut self, case: &Value, ours: T, theirs: T) {
        if ours != theirs {
            self.0.push(format!("{case}\n  ours:   {ours:?}\n  theirs: {theirs:?}"));
        }
    }

    pub fn assert_none(self) {
        assert!(self.0.is_empty(), "{}", self.0.join("\n"));
    }
}

/// The list in a YAML file of cases.
pub fn cases(text: &str) -> Value {
    elevon_model::manifest::parse_body(text).unwrap().value
}

/// Replaces a kind's schema, and waits until it refuses `object`.
pub fn tighten(group: &str, schema: &Value, object: &Value) {
    request("PATCH", &format!("{CRDS}/things.{group}"), "application/merge-patch+json", &crd(group, schema)).unwrap();
    let path = format!("/apis/{group}/v1/things?dryRun=All");
    eventually(DEADLINE, "the new schema to take effect", || request("POST", &path, JSON, object).is_err());
}
