//! What involves another party: an OIDC issuer, a conversion webhook, a certificate authority. Each is a stand-in on
//! loopback.

use std::convert::Infallible;
use std::sync::Arc;

use base64::prelude::*;
use bytes::Bytes;
use elevon_apiserver::OidcOptions;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

use crate::access::WHO_AM_I;
use crate::custom_kinds::{rename_size, two_versions};
use crate::harness::*;

/// Serves `answer(own URL, path, body)` over HTTPS. Returns the URL and the certificate.
async fn stand_in(answer: impl Fn(&str, &str, Value) -> Value + Send + Sync + 'static) -> (String, String) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    #[expect(deprecated, reason = "ring is our one provider")]
    let tls = rustls::ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into());
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(tls.unwrap()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let shared = Arc::new((answer, url.clone()));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (Ok(stream), shared) = (acceptor.accept(stream).await, shared.clone()) else { continue };
            let service = hyper::service::service_fn(move |request: http::Request<hyper::body::Incoming>| {
                let shared = shared.clone();
                async move {
                    let (head, body) = request.into_parts();
                    let body = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap_or_default();
                    let reply = shared.0(&shared.1, head.uri.path(), body).to_string();
                    Ok::<_, Infallible>(http::Response::new(Full::new(Bytes::from(reply))))
                }
            });
            tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    (url, identity.cert.pem())
}

struct Signer(EcdsaKeyPair);

impl Signer {
    fn new() -> Self {
        let key = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new()).unwrap();
        Self(EcdsaKeyPair::from_pkcs8(&ES256, key.as_ref(), &SystemRandom::new()).unwrap())
    }

    fn public(&self) -> Value {
        let (x, y) = self.0.public_key().as_ref()[1..].split_at(32);
        json!({"kty": "EC", "crv": "P-256", "x": BASE64_URL_SAFE_NO_PAD.encode(x), "y": BASE64_URL_SAFE_NO_PAD.encode(y)})
    }

    fn sign(&self, algorithm: &str, claims: &Value) -> String {
        let signed =
            [&json!({"alg": algorithm}), claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        format!(
            "{signed}.{}",
            BASE64_URL_SAFE_NO_PAD.encode(self.0.sign(&SystemRandom::new(), signed.as_bytes()).unwrap())
        )
    }
}

#[tokio::test]
async fn id_tokens_of_the_issuer_name_users_and_groups() {
    let (signer, next_signer) = (Signer::new(), Signer::new());
    let published = Arc::new(Mutex::new(signer.public()));
    let keys = published.clone();
    let (issuer, certificate) = stand_in(move |url, path, _| match path {
        "/keys" => json!({"keys": [*keys.lock()]}),
        _ => json!({"issuer": url, "jwks_uri": format!("{url}/keys")}),
    })
    .await;
    let it = Fixture::with(|options| {
        let ca_file = options.data_dir.with_file_name("issuer.pem");
        std::fs::write(&ca_file, certificate).unwrap();
        options.oidc = Some(OidcOptions {
            issuer_url: issuer.clone(),
            client_id: "elevon".into(),
            ca_file: Some(ca_file),
            username_claim: "email".into(),
            username_prefix: None,
            groups_claim: Some("groups".into()),
            groups_prefix: String::new(),
            required_claims: vec![("tenant".into(), "ours".into())],
        });
    })
    .await;

    let expires = jiff::Timestamp::now().as_second() + 600;
    let claims = json!({"iss": issuer, "aud": "elevon", "exp": expires, "email": "ana@example.org", "tenant": "ours", "groups": ["dev", "system:masters"]});
    let me = it.bearer(&signer.sign("ES256", &claims)).await.post(WHO_AM_I, json!({})).await.ok();
    assert_eq!(
        me["status"]["userInfo"],
        json!({"username": "ana@example.org", "groups": ["dev", "system:authenticated"]})
    );

    let faults = json!({"iss": "https://127.0.0.1:1", "aud": "other", "exp": 1, "nbf": expires, "tenant": "theirs", "email_verified": false, "email": "system:elevon"});
    for (claim, value) in faults.as_object().unwrap() {
        let mut claims = claims.clone();
        claims[claim] = value.clone();
        assert_eq!(it.bearer(&signer.sign("ES256", &claims)).await.get("/api").await.code, 401, "{claim}");
    }
    it.bearer(&signer.sign("none", &claims)).await.get("/api").await.refused(401, "");

    let holder = it.bearer(&next_signer.sign("ES256", &claims)).await;
    holder.get("/api").await.refused(401, "");
    *published.lock() = next_signer.public();
    holder.until("/api", |reply| reply.code == 200).await;
}

#[tokio::test]
async fn a_users_own_webhook_converts() {
    let (url, certificate) = stand_in(|_, _, review| {
        let request = &review["request"];
        let objects = request["objects"].as_array().unwrap();
        let converted =
            objects.iter().map(|object| rename_size(object.clone(), request["desiredAPIVersion"].as_str().unwrap()));
        let status = if objects.iter().any(|object| object["spec"]["volume"] == 13) { "Failed" } else { "Success" };
        let result = json!({"status": status, "message": "thirteen is unlucky"});
        json!({"response": {"uid": request["uid"], "result": result, "convertedObjects": converted.collect::<Value>()}})
    })
    .await;
    let it = Fixture::start().await;
    it.admin.post(CRDS, two_versions(json!({"url": url, "caBundle": BASE64_STANDARD.encode(certificate)}))).await.ok();
    let (v2, sized) =
        (WIDGETS.replace("v1", "v2"), |size| rename_size(widget("a", json!({"size": size})), "example.org/v2"));
    it.admin.post(&v2, sized(13)).await.refused(500, "thirteen is unlucky");
    assert_eq!(it.admin.post(&v2, sized(1)).await.ok()["spec"], json!({"volume": 1}));
    assert_eq!(it.admin.get(WIDGETS).await.ok()["items"][0]["spec"], json!({"size": 1}));
}

#[tokio::test]
async fn certificates_of_a_named_authority_are_accepted() {
    let mut parameters = rcgen::CertificateParams::default();
    parameters.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let authority = rcgen::CertifiedIssuer::self_signed(parameters, rcgen::KeyPair::generate().unwrap()).unwrap();
    let (mut parameters, key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
    parameters.distinguished_name.push(rcgen::DnType::CommonName, "ana");
    parameters.distinguished_name.push(rcgen::DnType::OrganizationName, "dev");
    let certificate = parameters.signed_by(&key, &authority).unwrap();
    let present = |auth: &mut kube::config::AuthInfo| {
        auth.client_certificate_data = Some(BASE64_STANDARD.encode(certificate.pem()));
        auth.client_key_data = Some(BASE64_STANDARD.encode(key.serialize_pem()).into());
    };

    let mut it = Fixture::start().await;
    assert!(it.client(present).await.0.list_core_api_versions().await.is_err());
    let file = it.folder.path().join("clients.pem");
    std::fs::write(&file, authority.pem()).unwrap();
    it.options.client_ca_file = Some(file);
    let it = it.restart().await;
    let me = it.client(present).await.post(WHO_AM_I, json!({})).await.ok();
    assert_eq!(me["status"]["userInfo"], json!({"username": "ana", "groups": ["dev", "system:authenticated"]}));
}
