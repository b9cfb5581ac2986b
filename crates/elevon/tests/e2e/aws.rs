//! Elevon beside moto, with a proxy between them that counts, withholds and refuses calls.

use std::{ops::Deref, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Bytes, to_bytes},
    extract::Request,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use elevon_testkit::{Moto, eventually};
use parking_lot::Mutex;
use serde_json::Value;

use crate::harness::{Elevon, PATIENCE, Server};

pub const KEY: &str = "AKIAFIRST";
pub const SECRET_KEY: &str = "MARKER/secret+key";

#[derive(Clone, Debug)]
pub struct Call {
    /// Such as `CreateVpc`, or for S3 the method and path.
    pub action: String,
    /// The access key that signed it.
    pub key: String,
    pub body: String,
}

impl Call {
    fn is_write(&self) -> bool {
        !["Describe", "Get", "List", "GET", "HEAD"].iter().any(|verb| self.action.starts_with(verb))
    }
}

pub enum Verdict {
    Pass,
    /// Never passed on, and never answered.
    Swallow,
    /// Passed on, and never answered.
    Withhold,
    /// Answered with this status, error code and message.
    Refuse(u16, &'static str, String),
}

type Rule = Box<dyn Fn(&Call) -> Verdict + Send>;

#[derive(Default)]
struct Proxy {
    calls: Mutex<Vec<Call>>,
    rule: Mutex<Option<Rule>>,
}

pub struct Aws {
    pub elevon: Elevon,
    pub moto: Moto,
    proxy: Arc<Proxy>,
    _runtime: tokio::runtime::Runtime,
}

impl Deref for Aws {
    type Target = Elevon;

    fn deref(&self) -> &Elevon {
        &self.elevon
    }
}

impl Aws {
    /// Activates namespaced kinds such as `vpcs.ec2`, and sets up the ClusterProviderConfig `default`.
    pub fn start(server: Server, kinds: &[&str]) -> Self {
        Self::start_with(server, kinds, &["--poll-interval=500ms"])
    }

    pub fn start_with(server: Server, kinds: &[&str], more_flags: &[&str]) -> Self {
        let (moto, proxy) = (Moto::start(), Arc::new(Proxy::default()));
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, upstream) = (format!("http://{}", listener.local_addr().unwrap()), moto.url().to_owned());
        let relay = {
            let proxy = proxy.clone();
            async move |request| proxy.relay(&upstream, request).await
        };
        runtime.spawn(axum::serve(listener, Router::new().fallback(relay)).into_future());

        let activations: Vec<_> = kinds.iter().map(|kind| format!("{kind}.aws.m.upbound.io")).collect();
        let env = moto
            .plugin_env()
            .into_iter()
            .map(|(name, value)| format!("--plugin-env={name}={}", value.replace(moto.url(), &url)));
        let mut flags: Vec<_> = env.chain(more_flags.iter().map(|flag| (*flag).into())).collect();
        flags.push(format!("--default-activations={}", activations.join(",")));
        let aws = Self { elevon: Elevon::start(server, &flags), moto, proxy, _runtime: runtime };
        let mut packages: Vec<_> =
            kinds.iter().map(|kind| format!("provider-aws-{}", kind.split_once('.').unwrap().1)).collect();
        packages.dedup();
        aws.install(&Vec::from_iter(packages.iter().map(String::as_str)));
        aws.kubectl.apply(&config("ClusterProviderConfig", "default", "crossplane-system", KEY));
        aws
    }

    pub fn declare(&self, kind: &str, name: &str, parameters: &str) {
        self.kubectl.apply(&manifest(kind, name, parameters));
    }

    /// Decides what becomes of each call from now on.
    pub fn rule(&self, rule: impl Fn(&Call) -> Verdict + Send + 'static) {
        *self.proxy.rule.lock() = Some(Box::new(rule));
    }

    pub fn calls(&self) -> Vec<Call> {
        self.proxy.calls.lock().clone()
    }

    pub fn count(&self, action: &str) -> usize {
        self.proxy.calls.lock().iter().filter(|call| call.action == action).count()
    }

    pub fn writes(&self) -> Vec<String> {
        self.calls().into_iter().filter(Call::is_write).map(|call| call.action).collect()
    }

    /// Waits for `count` more calls of `action`.
    pub fn polls(&self, action: &str, count: usize) {
        let before = self.count(action);
        eventually(PATIENCE, action, || self.count(action) >= before + count);
    }

    /// Ten polls, each of which calls `action`, write nothing to the cloud or the API.
    pub fn assert_quiet(&self, action: &str) {
        self.until_ready("managed -A");
        self.polls(action, 3);
        let before = (self.writes(), self.versions("managed"));
        self.polls(action, 10);
        assert_eq!((self.writes(), self.versions("managed")), before);
    }

    /// The value of a Python expression, with boto3 at hand.
    pub fn ask(&self, expression: &str) -> Value {
        self.moto.boto3(&format!("print(json.dumps({expression}, default=str))")).parse().unwrap()
    }
}

/// `kind` is as in `ec2/VPC`, and `parameters` the inside of `forProvider`, which may close it and go on.
pub fn manifest(kind: &str, name: &str, parameters: &str) -> String {
    let (service, kind) = kind.split_once('/').unwrap();
    let region = if service == "iam" { "" } else { "region: us-east-1, " };
    format!(
        "---\napiVersion: {service}.aws.m.upbound.io/v1beta1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{forProvider: {{{region}{parameters}}}}}\n"
    )
}

/// A configuration and its Secret.
pub fn config(kind: &str, name: &str, namespace: &str, key: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: Secret\nmetadata: {{name: {name}-keys, namespace: {namespace}}}\n\
         stringData: {{file: \"[default]\\naws_access_key_id = {key}\\naws_secret_access_key = {SECRET_KEY}\\n\"}}\n\
         ---\napiVersion: aws.m.upbound.io/v1beta1\nkind: {kind}\nmetadata: {{name: {name}, namespace: {namespace}}}\n\
         spec: {{credentials: {{source: Secret, secretRef: {{name: {name}-keys, namespace: {namespace}, key: file}}}}}}\n"
    )
}

impl Proxy {
    /// Whatever host a request names, it goes to moto.
    async fn relay(&self, moto: &str, request: Request) -> Response {
        let (parts, body) = request.into_parts();
        let body: Bytes = to_bytes(body, usize::MAX).await.unwrap();
        let header = |name: &str| parts.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let (text, path) = (String::from_utf8_lossy(&body), parts.uri.path_and_query().map_or("/", |it| it.as_str()));
        let target = header("x-amz-target").rsplit_once('.').map(|(_, action)| action);
        let action = target.or_else(|| text.split('&').find_map(|pair| pair.strip_prefix("Action=")));
        let key = header("authorization").split(['=', '/']).nth(1).unwrap_or_default().into();
        let call = Call {
            action: action.map_or_else(|| format!("{} {path}", parts.method), str::to_owned),
            key,
            body: text.to_string(),
        };
        let verdict = self.rule.lock().as_ref().map_or(Verdict::Pass, |rule| rule(&call));
        let passed = match verdict {
            Verdict::Pass | Verdict::Withhold => {
                let url = format!("{moto}{path}");
                let answer =
                    client().request(parts.method, url).headers(parts.headers).body(body).send().await.unwrap();
                Some((answer.status(), answer.headers().clone(), answer.bytes().await.unwrap()))
            }
            _ => None,
        };
        self.calls.lock().push(call);
        match (verdict, passed) {
            (Verdict::Pass, Some(answer)) => answer.into_response(),
            (Verdict::Refuse(status, code, message), _) => {
                let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
                (
                    StatusCode::from_u16(status).unwrap(),
                    format!("<ErrorResponse>{error}<Errors>{error}</Errors></ErrorResponse>"),
                )
                    .into_response()
            }
            _ => std::future::pending().await,
        }
    }
}

fn client() -> &'static reqwest::Client {
    static CLIENT: std::sync::OnceLock<reqwest::Client> = std::sync::OnceLock::new();
    CLIENT.get_or_init(|| {
        #[expect(deprecated, reason = "the product's own choice, and no TLS is spoken here")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // Each test has a runtime of its own, so no connection may be kept for another.
        let builder =
            reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).redirect(reqwest::redirect::Policy::none());
        builder.timeout(Duration::from_secs(120)).build().unwrap()
    })
}
