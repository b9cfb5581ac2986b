//! The same requests go to Elevon and to kube-apiserver. Status, warnings and body must be the same.

mod histories;

use std::time::{Duration, Instant};

use elevon_testkit::{Cluster, ClusterOptions};
use kube::config::Kubeconfig;
use serde_json::{Value, json};

use crate::harness::{Client, Fixture, Reply};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn elevon_answers_as_kubernetes_does() {
    let cluster = Cluster::start_with(ClusterOptions { durable: false, controller_manager: false });
    let real = Client::new(Kubeconfig::read_from(cluster.kubeconfig()).unwrap(), |_| {}).await;
    let it = Fixture::start().await;
    let mut pair = Pair { sides: [it.admin.clone(), real].map(Side::new), differences: Vec::new() };

    for name in ["builtin", "custom", "definitions", "access"] {
        let path = format!("{}/tests/api/differential/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        let script = std::fs::read_to_string(path).unwrap().replace("\n    ", " ");
        let mut names = Vec::new();
        for line in script.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            match line.strip_prefix("let ").and_then(|rest| rest.split_once(" = ")) {
                Some(name) => names.insert(0, name),
                None => drop(
                    pair.step(&names.iter().fold(line.to_owned(), |it, (name, text)| it.replace(name, text))).await,
                ),
            }
        }
    }
    for seed in 0..histories::COUNT {
        for line in histories::history(seed) {
            // After one difference, the rest of a history would only repeat it.
            if !pair.step(&line).await {
                break;
            }
        }
    }
    assert!(pair.differences.is_empty(), "{} differences:\n{}", pair.differences.len(), pair.differences.join("\n"));
}

struct Pair {
    sides: [Side; 2],
    differences: Vec<String>,
}

impl Pair {
    /// A line is `[FLAG...] VERB PATH [BODY]`. `as:USER` impersonates. `wait` repeats until the request succeeds, and
    /// compares nothing. `~` marks a listed difference in wording: only the code and the reason are compared.
    async fn step(&mut self, line: &str) -> bool {
        let (flags, request) = line.split_at(line.find(|c: char| c.is_ascii_uppercase()).unwrap());
        let [ours, real] = &mut self.sides;
        let (ours, real) = tokio::join!(ours.run(flags, request), real.run(flags, request));
        let mut found = Vec::new();
        match flags {
            _ if flags.contains("wait") => {}
            // A listed difference: Kubernetes refuses the null that its own apply leaves of an emptied field.
            _ if ours["code"] == 200 && real.to_string().contains(r#"Invalid value: \"null\""#) => return false,
            _ if flags.contains('~') => {
                let has_reason = real["body"].is_object();
                let [ours, real] =
                    [ours, real].map(|it| json!([it["code"], has_reason.then(|| &it["body"]["reason"])]));
                compare("", &ours, &real, &mut found);
            }
            _ => compare("", &ours, &real, &mut found),
        }
        self.differences.extend((!found.is_empty()).then(|| format!("{line}\n{}", found.join("\n"))));
        found.is_empty()
    }
}

fn compare(at: &str, ours: &Value, real: &Value, found: &mut Vec<String>) {
    match (ours, real) {
        _ if ours == real => {}
        (Value::Object(a), Value::Object(b)) if ours["code"] == real["code"] && ours["kind"] == real["kind"] => {
            for key in a.keys().chain(b.keys().filter(|key| !a.contains_key(*key))) {
                let absent = json!("(absent)");
                compare(&format!("{at}.{key}"), a.get(key).unwrap_or(&absent), b.get(key).unwrap_or(&absent), found);
            }
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            (0..a.len()).for_each(|index| compare(&format!("{at}[{index}]"), &a[index], &b[index], found));
        }
        _ => found.push(format!("  {at}\n    ours: {ours}\n    real: {real}")),
    }
}

struct Side {
    client: Client,
    /// Of the last object that it returned; `$uid`, `$revision` and `$continue` stand for them in a request.
    metadata: Value,
}

impl Side {
    fn new(client: Client) -> Self {
        Self { client, metadata: Value::Null }
    }

    async fn run(&mut self, flags: &str, request: &str) -> Value {
        let variables = [("$uid", "uid"), ("$revision", "resourceVersion"), ("$continue", "continue")];
        let known = |field: &str| self.metadata[field].as_str().unwrap_or_default().to_owned();
        let request = variables.iter().fold(request.to_owned(), |it, (name, field)| it.replace(name, &known(field)));
        let mut words = request.splitn(3, ' ');
        let [verb, path, body] = std::array::from_fn(|_| words.next().unwrap_or_default());
        let (method, header) = match verb {
            "MERGE" => ("PATCH", ("content-type", "application/merge-patch+json")),
            "JSON" => ("PATCH", ("content-type", "application/json-patch+json")),
            "STRATEGIC" => ("PATCH", ("content-type", "application/strategic-merge-patch+json")),
            "APPLY" => ("PATCH", ("content-type", "application/apply-patch+yaml")),
            "YAML" => ("POST", ("content-type", "application/yaml")),
            "TEXT" => ("POST", ("content-type", "text/plain")),
            "TABLE" => ("GET", ("accept", "application/json;as=Table;v=v1;g=meta.k8s.io")),
            "META" => ("GET", ("accept", "application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io")),
            "METALIST" => ("GET", ("accept", "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io")),
            method => (method, ("content-type", "application/json")),
        };
        let user = flags.split(' ').find_map(|flag| flag.strip_prefix("as:")).map(|user| ("impersonate-user", user));
        let headers: Vec<_> = [header, ("user-agent", "tester/1")].into_iter().chain(user).collect();

        let started = Instant::now();
        let Reply { code, mut body, warnings } = loop {
            let reply = self.client.send(method, path, &headers, body).await;
            if reply.code < 300 || !flags.contains("wait") {
                break reply;
            }
            assert!(started.elapsed() < Duration::from_secs(60), "{request}: {reply:?}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        };
        if let Some(events) = body.as_str().filter(|_| path.contains("watch=")) {
            body = events.lines().map(|line| line.parse::<Value>().unwrap()).collect();
        }
        let revision = known("resourceVersion");
        if body["metadata"]["resourceVersion"].is_string() {
            self.metadata = body["metadata"].clone();
        }
        if let Some(Value::String(message)) = body.get_mut("message") {
            *message = message.replace(&format!("({revision})"), "(*)");
        }
        // A listed difference: Kubernetes tracks the fields of objects that it does not even store.
        if path.ends_with("reviews")
            && let Some(Value::Object(metadata)) = body.get_mut("metadata")
        {
            metadata.remove("managedFields");
        }
        blur(&mut body);
        json!({"code": code, "body": body, "warnings": warnings})
    }
}

/// Hides what must differ: identifiers, the clock, and orders that Kubernetes leaves to the clock or to chance.
fn blur(value: &mut Value) {
    match value {
        Value::String(text) if text.len() == 36 && text.matches('-').count() == 4 => *text = "*".into(),
        Value::Array(items) => items.iter_mut().for_each(blur),
        Value::Object(fields) => {
            for (name, field) in fields.iter_mut() {
                match (name.as_str(), &mut *field) {
                    ("resourceVersion" | "continue" | "token", Value::String(text)) if !text.is_empty() => {
                        *text = "*".into()
                    }
                    (
                        "creationTimestamp" | "deletionTimestamp" | "expirationTimestamp" | "time",
                        Value::String(text),
                    ) => *text = "*".into(),
                    ("columnDefinitions", Value::Array(columns)) => {
                        columns.iter_mut().for_each(|it| it["description"] = "*".into())
                    }
                    ("cells", Value::Array(cells)) => {
                        let is_age = |cell: &&mut Value| {
                            cell.as_str().is_some_and(|it| it.ends_with(['s', 'Z']) && it.starts_with(char::is_numeric))
                        };
                        cells.iter_mut().filter(is_age).for_each(|cell| *cell = "*".into());
                    }
                    ("managedFields" | "causes", Value::Array(items)) => {
                        items.iter_mut().for_each(blur);
                        items.sort_by_key(ToString::to_string);
                        items.dedup();
                    }
                    _ => blur(field),
                }
            }
            let causes = fields.get("details").and_then(|details| details["causes"].as_array()).map_or(0, Vec::len);
            if causes > 1 {
                fields.remove("message");
            }
        }
        _ => {}
    }
}
