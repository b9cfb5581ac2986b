//! A server in a folder of its own, and clients that return whatever it answers.

use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use elevon_apiserver::{NoHooks, Options, Server};
use futures::{AsyncBufReadExt, Stream, StreamExt};
use http::Request;
use kube::config::Kubeconfig;
use serde_json::{Value, json};
use tempfile::TempDir;

const DEADLINE: Duration = Duration::from_secs(60);
pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
pub const MAPS: &str = "/api/v1/namespaces/default/configmaps";
pub const WIDGETS: &str = "/apis/example.org/v1/namespaces/default/widgets";

pub struct Fixture {
    pub server: Server,
    /// Elevon's own identity.
    pub own: Client,
    /// Over TLS, with the kubeconfig that the server wrote.
    pub admin: Client,
    pub options: Options,
    pub folder: Arc<TempDir>,
}

impl Fixture {
    pub async fn start() -> Self {
        Self::with(|_| {}).await
    }

    pub async fn with(configure: impl FnOnce(&mut Options)) -> Self {
        let folder = Arc::new(TempDir::new().unwrap());
        let mut options = Options::new(folder.path().join("data"), Arc::new(NoHooks));
        configure(&mut options);
        Self::open(options, folder).await
    }

    pub async fn open(options: Options, folder: Arc<TempDir>) -> Self {
        let server = Server::open(options.clone()).await.unwrap();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        tokio::spawn(server.serve(listener, std::future::pending()).unwrap());
        let admin = Client::new(Kubeconfig::read_from(server.kubeconfig_path()).unwrap(), |_| {}).await;
        Self { own: Client(kube::Client::new(server.local_service(), "default")), admin, server, options, folder }
    }

    pub async fn restart(self) -> Self {
        self.server.close().await;
        Self::open(self.options, self.folder).await
    }

    pub fn data_dir(&self) -> &Path {
        &self.options.data_dir
    }

    /// A client with the administrator's address and trust, and whatever credential `configure` gives it.
    pub async fn client(&self, configure: impl FnOnce(&mut kube::config::AuthInfo)) -> Client {
        let kubeconfig = Kubeconfig::read_from(self.server.kubeconfig_path()).unwrap();
        Client::new(kubeconfig, |config| {
            config.auth_info = Default::default();
            configure(&mut config.auth_info);
        })
        .await
    }

    pub async fn bearer(&self, token: &str) -> Client {
        self.client(|auth| auth.token = Some(token.into())).await
    }

    /// `query` is as in `user=ana&group=dev`.
    pub async fn user(&self, query: &str) -> Client {
        let reply = self.admin.post(&format!("/elevon/v1/kubeconfig?{query}&seconds=3600"), json!({})).await;
        Client::new(Kubeconfig::from_yaml(reply.ok().as_str().unwrap()).unwrap(), |_| {}).await
    }

    /// Binds a ClusterRole to a user, in a namespace or (if that is empty) everywhere.
    pub async fn grant(&self, user: &str, role: &str, namespace: &str) {
        let path = match namespace {
            "" => format!("{RBAC}/clusterrolebindings"),
            _ => format!("{RBAC}/namespaces/{namespace}/rolebindings"),
        };
        let binding = json!({
            "metadata": {"generateName": "grant-"},
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "User", "name": user}],
        });
        self.admin.post(&path, binding).await.ok();
    }

    pub fn audit_log(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.data_dir().join("audit.log")).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

#[derive(Clone)]
pub struct Client(pub kube::Client);

#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    /// A string, if it was not JSON.
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.code < 300, "{} {}", self.code, self.body);
        self.body
    }

    #[track_caller]
    pub fn refused(self, code: u16, words: &str) -> Value {
        let message = self.body["message"].as_str().unwrap_or_default();
        assert!(self.code == code && message.contains(words), "{} {}", self.code, self.body);
        self.body
    }
}

impl Client {
    pub async fn new(kubeconfig: Kubeconfig, configure: impl FnOnce(&mut kube::Config)) -> Self {
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
        config.proxy_url = None;
        config.default_retry = false;
        configure(&mut config);
        Self(config.try_into().unwrap())
    }

    pub async fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Reply {
        let request = headers.iter().fold(Request::builder().method(method).uri(path), |it, (k, v)| it.header(*k, *v));
        let (head, body) = self.0.send(request.body(body.into().into()).unwrap()).await.unwrap().into_parts();
        let bytes = body.collect_bytes().await.unwrap();
        Reply {
            code: head.status.as_u16(),
            body: serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into()),
            warnings: head.headers.get_all("warning").iter().map(|it| it.to_str().unwrap().into()).collect(),
        }
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], "").await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, &[], body.to_string()).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Reply {
        self.send("PATCH", path, &[("content-type", "application/merge-patch+json")], body.to_string()).await
    }

    pub async fn apply(&self, path: &str, manager: &str, body: Value) -> Reply {
        let headers = [("content-type", "application/apply-patch+yaml")];
        self.send("PATCH", &format!("{path}?fieldManager={manager}"), &headers, body.to_string()).await
    }

    pub async fn release(&self, path: &str) {
        self.patch(path, json!({"metadata": {"finalizers": null}})).await.ok();
    }

    pub async fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, &[], "").await
    }

    pub async fn names(&self, path: &str) -> Vec<String> {
        names(&self.get(path).await.ok())
    }

    pub async fn watch(&self, path: &str) -> Watch {
        self.watch_as(path, "application/json").await
    }

    pub async fn watch_as(&self, path: &str, accept: &str) -> Watch {
        let request = Request::get(path).header("accept", accept).body(Vec::new()).unwrap();
        let lines = self.0.request_stream(request).await.unwrap().lines();
        Watch(Box::pin(lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap())))
    }

    /// Waits until a GET is answered as `done` wants.
    pub async fn until(&self, path: &str, done: impl Fn(&Reply) -> bool) -> Value {
        let started = std::time::Instant::now();
        loop {
            let reply = self.get(path).await;
            if done(&reply) {
                return reply.body;
            }
            assert!(started.elapsed() < DEADLINE, "{path} is still {} {}", reply.code, reply.body);
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub async fn until_gone(&self, path: &str) {
        self.until(path, |reply| reply.code == 404).await;
    }

    pub async fn until_deleting(&self, path: &str) {
        self.until(path, |reply| reply.body["metadata"]["deletionTimestamp"].is_string()).await;
    }
}

pub struct Watch(Pin<Box<dyn Stream<Item = Value> + Send>>);

impl Watch {
    /// The next event, or null at the end.
    pub async fn event(&mut self) -> Value {
        tokio::time::timeout(DEADLINE, self.0.next()).await.unwrap().unwrap_or_default()
    }

    /// As in `ADDED a`.
    pub async fn next(&mut self) -> String {
        let event = self.event().await;
        [&event["type"], &event["object"]["metadata"]["name"]].map(|it| it.as_str().unwrap_or("-")).join(" ")
    }
}

pub fn names(list: &Value) -> Vec<String> {
    list["items"].as_array().unwrap().iter().map(|item| item["metadata"]["name"].as_str().unwrap().into()).collect()
}

pub fn revision(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

pub fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

/// A namespaced kind of `example.org`, with a status subresource.
pub fn definition(kind: &str, spec: Value) -> Value {
    let plural = kind.to_lowercase() + "s";
    let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "metadata": {"name": format!("{plural}.example.org")},
        "spec": {"group": "example.org", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [{
            "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}},
        }]},
    })
}

pub fn widgets() -> Value {
    definition("Widget", json!({"type": "object", "properties": {"size": {"type": "integer"}}}))
}

pub fn widget(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "example.org/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec})
}
