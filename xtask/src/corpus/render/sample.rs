//! Composites and observed resources for the Compositions that come without any.

use base64::{Engine, prelude::BASE64_STANDARD};
use elevon_model::json::{indexed_path, items, members, put};
use regex::Regex;
use serde_json::{Value, json};

use super::cases::Case;

const NAMESPACE: &str = "default";

/// The XRD's entry for the version of anything with an `apiVersion`, or null.
pub fn version<'a>(xrd: &'a Value, of: &Value) -> &'a Value {
    let name = of["apiVersion"].as_str().and_then(|it| it.rsplit('/').next());
    items(&xrd["spec"]["versions"]).iter().find(|it| it["name"].as_str() == name).unwrap_or(&Value::Null)
}

/// A server converts an EnvironmentConfig to the version that functions ask for. The engine's stand-in does not.
pub fn as_served(object: &Value) -> Value {
    let mut object = object.clone();
    if object["kind"] == "EnvironmentConfig" {
        object["apiVersion"] = "apiextensions.crossplane.io/v1beta1".into();
    }
    object
}

fn is_namespaced(xrd: &Value) -> bool {
    xrd["spec"]["scope"]
        .as_str()
        .map_or(xrd["apiVersion"] == "apiextensions.crossplane.io/v2", |scope| scope == "Namespaced")
}

/// Every field of the spec has a value.
pub fn composite(of: &Value, xrd: Option<&Value>) -> Value {
    let xrd = xrd.unwrap_or(&Value::Null);
    let spec = &version(xrd, of)["schema"]["openAPIV3Schema"]["properties"]["spec"];
    let mut composite =
        json!({"apiVersion": of["apiVersion"], "kind": of["kind"], "metadata": {"name": "sample"}, "spec": {}});
    if spec.is_object() {
        composite["spec"] = value(spec);
    }
    if is_namespaced(xrd) {
        composite["metadata"]["namespace"] = NAMESPACE.into();
    }
    composite
}

fn value(schema: &Value) -> Value {
    let given = [&schema["default"], &schema["enum"][0]].into_iter().find(|it| !it.is_null() && !it.is_object());
    given.cloned().unwrap_or_else(|| match schema["type"].as_str().or(schema.get("properties").map(|_| "object")) {
        Some("object") if schema["additionalProperties"].is_object() => {
            json!({"key": value(&schema["additionalProperties"])})
        }
        Some("object") => members(&schema["properties"]).map(|(name, field)| (name, value(field))).collect(),
        Some("array") => json!([value(&schema["items"]), value(&schema["items"])]),
        Some("integer" | "number") => schema["minimum"].as_i64().unwrap_or(0).max(2).into(),
        Some("boolean") => true.into(),
        _ => "sample".into(),
    })
}

/// A claim becomes its composite. Neither keeps its choice of Composition, since it is tried with each.
pub fn as_composite(written: &Value, of: &Value, xrd: Option<&Value>) -> Value {
    let mut composite = written.clone();
    if written["kind"] != of["kind"] {
        let (name, namespace) =
            (&written["metadata"]["name"], written["metadata"]["namespace"].as_str().unwrap_or(NAMESPACE));
        composite["metadata"] = json!({"name": name, "labels": {"crossplane.io/claim-name": name, "crossplane.io/claim-namespace": namespace}});
        composite["spec"]["claimRef"] =
            json!({"apiVersion": of["apiVersion"], "kind": written["kind"], "name": name, "namespace": namespace});
        composite["spec"].as_object_mut().map(|spec| spec.remove("writeConnectionSecretToRef"));
    }
    (composite["apiVersion"], composite["kind"]) = (of["apiVersion"].clone(), of["kind"].clone());
    if xrd.is_some_and(|xrd| !is_namespaced(xrd)) {
        composite["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
    }
    for place in ["/spec", "/spec/crossplane"] {
        composite.pointer_mut(place).and_then(Value::as_object_mut).map(|fields| fields.remove("compositionSelector"));
    }
    composite
}

/// Makes the children exist and be ready, with every field of their status and every connection detail that is read.
pub fn bring_to_life(case: &mut Case, children: &[Value]) {
    let source = case.composition.to_string();
    let found = |pattern| {
        Vec::from_iter(Regex::new(pattern).iter().flat_map(|it| it.captures_iter(&source)).map(|it| it[1].to_owned()))
    };
    let mut fields = found(r"(status\.atProvider(\.[A-Za-z0-9]+|\[[0-9]\])+)");
    fields.sort();
    let keys = found(r#"(?:"fromConnectionSecretKey":"|connectionDetails\.)([A-Za-z0-9_.-]+)"#);
    let data = Value::from_iter(keys.iter().map(|key| (key, BASE64_STANDARD.encode(format!("secret-{key}")))));
    case.observed = children.to_vec();
    for child in &mut case.observed {
        child["metadata"]["annotations"]["crossplane.io/external-name"] = "external".into();
        child["status"] = json!({"conditions": [{"type": "Ready", "status": "True", "reason": "Available", "lastTransitionTime": "2024-01-01T00:00:00Z"}]});
        fields
            .iter()
            .for_each(|field| put(child, &indexed_path(&field.replace('[', ".").replace(']', "")), "observed".into()));
        let secret = &child["spec"]["writeConnectionSecretToRef"];
        let namespace = child["metadata"]["namespace"].as_str().or(secret["namespace"].as_str());
        if secret["name"].is_string() && namespace.is_some() {
            let metadata = json!({"name": secret["name"], "namespace": namespace});
            case.required.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}));
        }
    }
}
