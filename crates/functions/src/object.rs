//! What several functions read from objects, or write to them.

use elevon_model::Truth;
use serde_json::{Map, Value};

use crate::{Request, Response};

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The entry of `status.conditions` of this type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// An absent condition is unknown.
pub fn condition_status<'a>(object: &'a Value, kind: &str) -> &'a str {
    condition(object, kind)["status"].as_str().unwrap_or("Unknown")
}

pub fn truth(word: &str) -> Truth {
    if matches!(word, "True" | "False") { (word == "True").into() } else { Truth::Unknown }
}

/// The fields of a value, which becomes an empty object if it is anything else.
pub fn fields(value: &mut Value) -> &mut Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        other => {
            *other = Map::new().into();
            fields(other)
        }
    }
}

/// Gives the desired composite the type of the observed one.
pub fn type_composite(request: &Request, response: &mut Response) {
    let desired = fields(&mut response.desired.composite.object);
    for name in ["apiVersion", "kind"] {
        desired.extend(request.observed.composite.object.get(name).map(|value| (name.into(), value.clone())));
    }
}

/// The environment has a type of its own, which templates can see.
pub fn type_environment(environment: &mut Value) {
    let environment = fields(environment);
    if !environment.contains_key("apiVersion") && !environment.contains_key("kind") {
        environment.insert("apiVersion".into(), "internal.crossplane.io/v1alpha1".into());
        environment.insert("kind".into(), "Environment".into());
    }
}
