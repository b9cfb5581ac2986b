//! The template functions that function-go-templating adds to sprig's.

use base64::{Engine, prelude::BASE64_STANDARD};
use elevon_gotemplate::{Call, Function, List, Map, Record, Value, YamlStyle, functions, yaml_text};
use elevon_model::manifest;
use serde_json::json;

use super::documents::NAME_ANNOTATION;
use crate::EXTRA_RESOURCES_KEY;

/// About what a byte of YAML can cost once it is parsed.
const BYTES_PER_YAML_BYTE: usize = 8;

pub const FUNCTIONS: &[Function] = functions! {
    "toYaml" (1..=1) Deep |call| yaml_text(&call[0], YamlStyle::Indented(4))?;
    "fromYaml" (1..=1) Deep |call| from_yaml(call)?;
    "randomChoice" (1..=usize::MAX) Shallow |call| {
        let position = call.random_below(call.arguments.len() as u64)? as usize;
        call.text(position)?.into_owned()
    };
    "setResourceNameAnnotation" (1..=1) Deep |call| format!("{NAME_ANNOTATION}: {}", call.text(0)?);
    "getResourceCondition" (2..=2) Shallow |call| condition(call)?;
    "getCompositeResource" (1..=1) Free |call| copy(call, &["observed", "composite", "resource"])?.unwrap_or(Map::nil().into());
    "getComposedResource" (2..=2) Free |call| composed(call, "resource")?;
    "getComposedConnectionDetails" (2..=2) Free |call| composed(call, "connectionDetails")?;
    "getExtraResources" (2..=2) Free |call| {
        let name = call.text(1)?;
        let found = match copy(call, &["requiredResources", &name, "items"])? {
            None => copy(call, &["extraResources", &name, "items"])?,
            found => found,
        };
        found.unwrap_or(List::nil().into())
    };
    "getExtraResourcesFromContext" (2..=2) Free |call| {
        copy(call, &["context", EXTRA_RESOURCES_KEY, &call.text(1)?, "items"])?.unwrap_or(List::nil().into())
    };
    "getCredentialData" (2..=2) Free |call| match copy(call, &["credentials", &call.text(1)?, "credentialData", "data"])? {
        Some(Value::Map(data)) => {
            let decode = |value: Value| Value::Bytes(BASE64_STANDARD.decode(value.to_string()).unwrap_or_default().into());
            Map::from_iter(data.snapshot().into_iter().map(|(key, value)| (key, decode(value))))
        }
        _ => Map::nil(),
    };
};

fn from_yaml(call: &Call<'_, '_>) -> Result<Value, String> {
    let text = call.text(0)?;
    call.allow(text.len(), BYTES_PER_YAML_BYTE)?;
    let json = manifest::parse_modern(&text).map_err(|error| format!("in its argument, {error}"))?;
    Ok(Value::convert(&json, |number| {
        number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Value::Int)
    }))
}

/// A copy, so that a template can change it and leave the request as it is.
fn copy(call: &mut Call<'_, '_>, keys: &[&str]) -> Result<Option<Value>, String> {
    let found = Value::from(call.map(0)?).dig(keys);
    found.map(|found| call.weigh(&found).map(|()| found.deep_copy())).transpose()
}

fn composed(call: &mut Call<'_, '_>, part: &str) -> Result<Value, String> {
    Ok(copy(call, &["observed", "resources", &call.text(1)?, part])?.unwrap_or(Map::nil().into()))
}

/// Of a resource, or of the entry of `.observed.resources` that holds it.
fn condition(call: &mut Call<'_, '_>) -> Result<Record, String> {
    let (kind, holder) = (Value::from(&*call.text(0)?), Value::from(call.map(1)?));
    let status = holder.dig(&["resource", "status"]).or_else(|| holder.dig(&["status"]));
    let conditions = status.and_then(|status| status.dig(&["conditions"])).unwrap_or_default();
    call.weigh(&conditions)?;
    let (conditions, kind) = (conditions.to_json(), kind.to_json());
    let absent = json!({"type": kind, "status": "Unknown", "lastTransitionTime": null, "reason": ""});
    let found = conditions.as_array().into_iter().flatten().find(|found| found["type"] == kind).unwrap_or(&absent);
    let names = [
        ("Type", "type"),
        ("Status", "status"),
        ("LastTransitionTime", "lastTransitionTime"),
        ("Reason", "reason"),
        ("Message", "message"),
    ];
    let mut fields = Vec::from(names.map(|(field, key)| (field, Value::from(found[key].as_str().unwrap_or_default()))));
    fields.push(("ObservedGeneration", found["observedGeneration"].as_i64().unwrap_or(0).into()));
    let printed = format!("{{{}}}", Vec::from_iter(fields.iter().map(|(_, value)| value.to_string())).join(" "));
    let mut yaml =
        serde_json::Value::from_iter(fields.iter().map(|(name, value)| (name.to_lowercase(), value.to_json())));
    yaml["lasttransitiontime"] = found["lastTransitionTime"].as_str().unwrap_or("0001-01-01T00:00:00Z").into();
    Ok(Record { type_name: "v1.Condition", fields, printed, json: found.clone(), yaml })
}
