//! The client against a function on Crossplane's own SDK.

use std::{collections::BTreeMap, fs, sync::Arc, time::Duration};

use elevon_functions::{Audience, Matching, Request, Resource, Response, Severity, State};
use elevon_model::Truth;
use elevon_plugins::{FunctionClient, FunctionError, FunctionTls};
use elevon_testkit::{FunctionOptions, PythonFunction, temp_dir};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(60);

fn request(input: Value) -> Request {
    let secret = BTreeMap::from([("password".to_owned(), b"hunter2!".to_vec())]);
    let observed = State {
        composite: Resource { object: json!({"metadata": {"name": "app"}}), ..Resource::default() },
        resources: [("db".into(), Resource { object: json!({}), connection_details: secret.clone(), ready: None })]
            .into(),
    };
    Request {
        observed: Arc::new(observed),
        input: Some(Arc::new(input)),
        credentials: [("vault".into(), secret)].into(),
        ..Request::default()
    }
}

async fn ask(client: &FunctionClient, input: Value) -> Result<Response, FunctionError> {
    client.run(&request(input), PATIENCE).await
}

#[tokio::test]
async fn every_field_of_the_protocol_crosses_the_wire() {
    let function = PythonFunction::start();
    let client = FunctionClient::new(&format!("dns:///{}", function.endpoint()), None).unwrap();
    let manifest = json!({"kind": "Database", "spec": {"size": 20, "ratio": 0.5, "zones": ["a", null, true, {}]}});
    let mut asked = request(json!({"echo": true, "ttlSeconds": 1.5, "resources": {"db": manifest}, "response": {
        "desired": {"composite": {"connectionDetails": {"host": "ZGI="}, "ready": "READY_FALSE"}},
        "results": [{"severity": "SEVERITY_WARNING", "message": "hunter2! is weak", "target": "TARGET_COMPOSITE_AND_CLAIM"}],
        "conditions": [{"type": "Backed", "status": "STATUS_CONDITION_FALSE", "reason": "NoVault"}],
        "requirements": {
            "resources": {"named": {"apiVersion": "v1", "kind": "ConfigMap", "matchName": "a", "namespace": "team"}},
            "extraResources": {"labelled": {"apiVersion": "v1", "kind": "Secret", "matchLabels": {"labels": {"a": "b"}}}},
            "schemas": {"own": {"apiVersion": "example.org/v1", "kind": "App"}},
        },
    }}));
    asked.context.insert("from".into(), json!([1]));
    asked.required_resources = [("named".into(), vec![json!({"kind": "ConfigMap"})])].into();
    asked.extra_resources = [("labelled".into(), Vec::new())].into();
    asked.required_schemas = [("own".into(), Some(json!({"type": "object"}))), ("other".into(), None)].into();
    let response = client.run(&asked, PATIENCE).await.unwrap();

    let (composite, db) = (&response.desired.composite, &response.desired.resources["db"]);
    assert_eq!((&db.object, db.ready), (&manifest, Some(true)));
    assert_eq!((&composite.connection_details["host"][..], composite.ready), (&b"db"[..], Some(false)));
    assert_eq!(
        composite.object["status"]["echo"],
        json!({
            "credentials": {"vault": {"password": "hunter2!"}},
            "observed": {"db": {"password": "hunter2!"}},
            "requiredResources": {"named": [{"kind": "ConfigMap"}]},
            "extraResources": {"labelled": []},
            "schemas": {"own": ["type"], "other": []},
            "context": {"from": [1]},
            "capabilities": ["CAPABILITY_CAPABILITIES", "CAPABILITY_REQUIRED_RESOURCES", "CAPABILITY_CREDENTIALS",
                "CAPABILITY_CONDITIONS", "CAPABILITY_REQUIRED_SCHEMAS"],
        })
    );
    assert_eq!((&response.context, response.ttl), (&asked.context, Some(Duration::from_millis(1500))));
    let (result, condition, required) = (&response.results[0], &response.conditions[0], &response.requirements);
    assert_eq!((result.severity, result.audience), (Severity::Warning, Audience::CompositeAndClaim));
    assert!(result.message.ends_with(" is weak") && !result.message.contains("hunter2"));
    assert_eq!((&*condition.kind, condition.status, &*condition.reason), ("Backed", Truth::False, "NoVault"));
    assert_eq!(required.resources["named"].matching, Matching::Name("a".into()));
    assert_eq!(required.resources["named"].namespace.as_deref(), Some("team"));
    assert_eq!(required.extra_resources["labelled"].matching, Matching::Labels([("a".into(), "b".into())].into()));
    assert_eq!(required.schemas["own"].kind, "App");

    client.run(&asked, PATIENCE).await.unwrap();
    ask(&client, json!({})).await.unwrap();
    let tags = function.calls("app");
    assert!(tags[0] == tags[1] && tags[1] != tags[2], "{tags:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_failure_is_named_and_the_client_outlives_it() {
    let function = PythonFunction::start();
    let endpoint = function.endpoint().to_owned();
    let client = FunctionClient::new(&endpoint, None).unwrap();

    let brief = Duration::from_millis(100);
    assert_eq!(client.run(&request(json!({"hang": true})), brief).await, Err(FunctionError::Timeout(brief)));
    let crash = ask(&client, json!({"crash": "cannot use hunter2!"})).await.unwrap_err().to_string();
    assert!(crash.starts_with("the function failed: cannot use ") && !crash.contains("hunter2"), "{crash}");
    assert_eq!(ask(&client, json!({"padding": 33 << 20})).await, Err(FunctionError::TooLarge("response")));
    assert_eq!(ask(&client, json!({"x": "x".repeat(33 << 20)})).await, Err(FunctionError::TooLarge("request")));
    assert_eq!(ask(&client, json!({"fatal": "no"})).await.unwrap().results[0].severity, Severity::Fatal);

    drop(function);
    let older = PythonFunction::start_with(&FunctionOptions {
        only_v1beta1: true,
        endpoint: Some(&endpoint),
        certificates: None,
    });
    assert_eq!(ask(&client, json!({"status": {"a": 1}})).await.unwrap().desired.composite.object["status"]["a"], 1);
    drop(older);
    let gone = ask(&client, json!({})).await;
    assert!(matches!(gone, Err(FunctionError::Unreachable { .. })), "{gone:?}");

    for endpoint in ["", "https://host:1", "host:port", "user@host:1", ":9443"] {
        assert_eq!(FunctionClient::new(endpoint, None).err(), Some(FunctionError::Endpoint(endpoint.into())));
    }
}

#[tokio::test]
async fn mutual_tls_needs_the_right_authority_on_both_sides() {
    let authority = || {
        let mut settings = CertificateParams::default();
        settings.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        settings.distinguished_name.push(DnType::CommonName, "authority");
        CertifiedIssuer::self_signed(settings, KeyPair::generate().unwrap()).unwrap()
    };
    let identity = |issuer: &CertifiedIssuer<'_, KeyPair>| {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, issuer).unwrap();
        FunctionTls {
            authority: issuer.pem().into(),
            certificate: certificate.pem().into(),
            key: key.serialize_pem().into(),
        }
    };
    let (issuer, folder) = (authority(), temp_dir());
    let (server, ours, strangers) = (identity(&issuer), identity(&issuer), identity(&authority()));
    for (name, pem) in [("ca.crt", server.authority), ("tls.crt", server.certificate), ("tls.key", server.key)] {
        fs::write(folder.path().join(name), pem).unwrap();
    }
    let function = PythonFunction::start_with(&FunctionOptions {
        certificates: Some(folder.path()),
        ..FunctionOptions::default()
    });
    let call = async |tls| ask(&FunctionClient::new(function.endpoint(), tls)?, json!({})).await;

    call(Some(ours.clone())).await.unwrap();
    for tls in [
        None,
        Some(FunctionTls { authority: ours.authority.clone(), ..strangers.clone() }),
        Some(FunctionTls { authority: strangers.authority, ..ours.clone() }),
    ] {
        let refused = call(tls).await;
        assert!(matches!(refused, Err(FunctionError::Unreachable { .. })), "{refused:?}");
    }
    assert!(matches!(call(Some(FunctionTls { key: b"-".into(), ..ours })).await, Err(FunctionError::Tls("key", _))));
}
