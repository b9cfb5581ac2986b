//! The request as a template sees it: protobuf's JSON, which leaves out what is empty and has bytes in base64.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use elevon_gotemplate::{Map, Value};
use serde_json::{Value as Json, json};

use crate::{EXTRA_RESOURCES_KEY, Request, Resource, Response, SecretData, State, object::fields};

const CAPABILITIES: [&str; 5] = [
    "CAPABILITY_CAPABILITIES",
    "CAPABILITY_REQUIRED_RESOURCES",
    "CAPABILITY_CREDENTIALS",
    "CAPABILITY_CONDITIONS",
    "CAPABILITY_REQUIRED_SCHEMAS",
];

pub fn of(request: &Request, input: &Json) -> Value {
    // Templates that were written for either name find the answers.
    let extra = if request.extra_resources.is_empty() { &request.required_resources } else { &request.extra_resources };
    let context = request.context.iter().map(|(key, value)| (key.as_str(), Value::from_json_with_integers(value)));
    let credentials = |data: &SecretData| message([("credentialData", Some(message([("data", encoded(data))])))]);
    message([
        ("meta", Some(message([("capabilities", Some(CAPABILITIES.into_iter().map(Value::from).collect()))]))),
        ("observed", Some(state(&request.observed))),
        ("desired", Some(state(&request.desired))),
        ("input", object(input)),
        ("context", Some(Value::Map(context.collect()))),
        ("credentials", each(&request.credentials, credentials)),
        ("extraResources", each(extra, |found| items(found))),
        ("requiredResources", each(&request.required_resources, |found| items(found))),
        (
            "requiredSchemas",
            each(&request.required_schemas, |schema| message([("openapiV3", schema.as_ref().and_then(object))])),
        ),
    ])
}

fn message<const N: usize>(fields: [(&str, Option<Value>); N]) -> Value {
    Value::Map(fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
}

fn each<T>(map: &BTreeMap<String, T>, convert: impl Fn(&T) -> Value) -> Option<Value> {
    (!map.is_empty()).then(|| Map::from_iter(map.iter().map(|(key, value)| (key.as_str(), convert(value)))).into())
}

fn object(json: &Json) -> Option<Value> {
    (!json.is_null()).then(|| Value::from_json_with_integers(json))
}

fn encoded(data: &SecretData) -> Option<Value> {
    each(data, |bytes| BASE64_STANDARD.encode(bytes).into())
}

fn items(found: &[Json]) -> Value {
    message([(
        "items",
        (!found.is_empty()).then(|| found.iter().map(|item| message([("resource", object(item))])).collect()),
    )])
}

fn state(state: &State) -> Value {
    message([
        ("composite", Some(resource(&state.composite)).filter(Value::is_true)),
        ("resources", each(&state.resources, resource)),
    ])
}

fn resource(resource: &Resource) -> Value {
    message([
        ("resource", object(&resource.object)),
        ("connectionDetails", encoded(&resource.connection_details)),
        ("ready", resource.ready.map(|is_ready| if is_ready { "READY_TRUE" } else { "READY_FALSE" }.into())),
    ])
}

/// Passes what this step asked for on to later steps.
pub fn share_required(request: &Request, response: &mut Response) {
    for (key, found) in request.extra_resources.iter().chain(&request.required_resources) {
        let items = Json::from_iter(found.iter().map(|item| json!({"resource": item})));
        let shared = fields(response.context.entry(EXTRA_RESOURCES_KEY).or_insert(Json::Null));
        shared.insert(key.clone(), if found.is_empty() { json!({}) } else { Json::from_iter([("items", items)]) });
    }
}
