//! The webhooks for conversion and for Usages, and the certificate that a cluster knows them by.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    routing::post,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use elevon_compose::marks::IN_USE;
use elevon_controllers::{Api, Applying, Controllers, Deletion};
use elevon_managed::{
    api::{NAMESPACE, SECRET},
    digest, secret_key,
};
use elevon_model::{FixedKind, SYSTEM_NAMESPACE};
use elevon_sources::Url;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::timeout};
use tokio_rustls::TlsAcceptor;

/// A review holds a whole list, and kube-apiserver does not page it for clients that do not.
const LARGEST_REVIEW: usize = 256 << 20;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

const NO_USAGES: &str = "/no-usages";
const CONFIGURATION: FixedKind = FixedKind::new("admissionregistration.k8s.io", "v1", "ValidatingWebhookConfiguration");

/// The Secret that holds a self-signed certificate and its key.
pub struct Identity(Value);

impl Identity {
    /// The certificate is in every definition that has several versions, so it is kept, and a restart rewrites none.
    pub async fn kept_in(api: &Api, host: &str) -> Result<Self> {
        let key = secret_key(SYSTEM_NAMESPACE, &format!("webhook-{}", digest(&host)));
        if let Some(secret) = api.get(&SECRET.into(), &key).await? {
            return Ok(Self(secret));
        }
        let namespace = api.create(&NAMESPACE.into(), &NAMESPACE.named(None, SYSTEM_NAMESPACE)).await;
        namespace.map(drop).or_else(|error| if error.is_conflict() { Ok(()) } else { Err(error) })?;
        let made = rcgen::generate_simple_self_signed([host.to_owned()])?;
        let mut secret = SECRET.named(Some(SYSTEM_NAMESPACE), &key.name);
        secret["type"] = "kubernetes.io/tls".into();
        secret["stringData"] = json!({"tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem()});
        Ok(Self(api.create(&SECRET.into(), &secret).await?))
    }

    /// In base64.
    pub fn ca_bundle(&self) -> &str {
        self.0["data"]["tls.crt"].as_str().unwrap_or_default()
    }

    pub fn acceptor(&self) -> Result<TlsAcceptor> {
        let pem = |name: &str| BASE64_STANDARD.decode(self.0["data"][name].as_str().unwrap_or_default());
        let config = || {
            let (certificate, key) =
                (CertificateDer::from_pem_slice(&pem("tls.crt")?)?, PrivateKeyDer::from_pem_slice(&pem("tls.key")?)?);
            let crypto = CryptoProvider::get_default().context("no cryptography is installed")?.clone();
            let builder = rustls::ServerConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
            anyhow::Ok(builder.with_no_client_auth().with_single_cert(vec![certificate], key)?)
        };
        let name = self.0["metadata"]["name"].as_str().unwrap_or_default();
        let config = config()
            .with_context(|| format!("Secret {SYSTEM_NAMESPACE}/{name} is damaged. Delete it to get a new one"))?;
        Ok(Arc::new(config).into())
    }
}

pub async fn serve(mut listener: TcpListener, acceptor: TlsAcceptor, controllers: Controllers) {
    let routes = Router::new()
        .route("/convert", post(convert))
        .route(NO_USAGES, post(no_usages))
        .layer(DefaultBodyLimit::max(LARGEST_REVIEW));
    let service = TowerToHyperService::new(routes.with_state(controllers));
    loop {
        let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
        let _ = stream.set_nodelay(true);
        let (handshake, service) = (acceptor.accept(stream), service.clone());
        tokio::spawn(async move {
            if let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, handshake).await {
                let _ = auto::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await;
            }
        });
    }
}

async fn convert(State(controllers): State<Controllers>, Json(mut review): Json<Value>) -> Json<Value> {
    let objects = review.pointer_mut("/request/objects").and_then(Value::as_array_mut).map(std::mem::take);
    let request = &review["request"];
    let wanted = request["desiredAPIVersion"].as_str().unwrap_or_default();
    let mut response = match controllers.convert(objects.unwrap_or_default(), wanted).await {
        Ok(objects) => json!({"result": {"status": "Success"}, "convertedObjects": objects}),
        Err(why) => json!({"result": {"status": "Failure", "message": why}}),
    };
    response["uid"] = request["uid"].clone();
    Json(json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "response": response}))
}

/// Has the cluster ask before it deletes an object that a Usage has labelled. No other request depends on Elevon.
pub async fn guard_usages(api: &Api, conversion: &Value) -> Result<()> {
    let mut client = conversion.clone();
    match client["url"].as_str() {
        Some(url) => client["url"] = Url::parse(url)?.join(NO_USAGES)?.as_str().into(),
        None => client["service"]["path"] = NO_USAGES.into(),
    }
    let mut configuration = CONFIGURATION.named(None, "elevon-no-usages");
    configuration["webhooks"] = json!([{
        "name": "nousages.protection.crossplane.io", "clientConfig": client, "admissionReviewVersions": ["v1"],
        "objectSelector": {"matchLabels": {IN_USE: "true"}}, "failurePolicy": "Fail", "sideEffects": "NoneOnDryRun",
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["DELETE"]}],
    }]);
    let applied = api.apply(&CONFIGURATION.into(), &configuration, Applying::by("elevon")).await;
    applied.map(drop).context("cannot register the webhook that protects objects in use")
}

async fn no_usages(State(controllers): State<Controllers>, Json(review): Json<Value>) -> Json<Value> {
    let request = &review["request"];
    let propagation = request["options"]["propagationPolicy"].as_str().unwrap_or("Background");
    let deletion = Deletion { object: &request["oldObject"], propagation, dry_run: request["dryRun"] == true };
    let mut response = match controllers.admit_deletion(deletion).await {
        Ok(()) => json!({"allowed": true}),
        Err(why) => json!({"allowed": false, "status": {"code": 409, "message": why}}),
    };
    response["uid"] = request["uid"].clone();
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}
