//! The schema of one kind, out of an API server's OpenAPI v3 document.

use elevon_functions::TypeName;
use elevon_model::json::{items, members};
use serde_json::{Value, json};

pub fn schema_in(document: &Value, of: &TypeName) -> Option<Value> {
    let (group, version) = of.api_version.rsplit_once('/').unwrap_or(("", &of.api_version));
    let all = &document["components"]["schemas"];
    let is_it = |it: &Value| it["group"] == group && it["version"] == version && it["kind"] == of.kind;
    let found = members(all).find(|(_, schema)| items(&schema["x-kubernetes-group-version-kind"]).iter().any(is_it));
    found.map(|(name, schema)| inline(schema, all, &[name]))
}

/// Puts each referenced schema in its place. One that contains itself becomes an object with any fields.
fn inline(schema: &Value, all: &Value, within: &[&str]) -> Value {
    let reference = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str());
    match (reference.and_then(|it| it.rsplit('/').next()), schema) {
        (Some(name), _) if within.contains(&name) => {
            json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
        }
        (Some(name), _) => inline(&all[name], all, &[within, &[name]].concat()),
        (None, Value::Object(fields)) => {
            fields.iter().map(|(name, field)| (name, inline(field, all, within))).collect()
        }
        (None, other) => other.clone(),
    }
}
