//! The way from `kubectl apply` to `kubectl apply --server-side`, and back.

use serde_json::Value;

use super::{field_set::FieldSet, typed};
use crate::{golang, meta::ANNOTATION_BYTES, shape::Shape};

pub const MANAGER: &str = "kubectl";
const ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";

fn annotation(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][ANNOTATION].as_str().filter(|text| !text.is_empty())
}

/// The fields that still have the value that client-side apply gave them. kubectl may take those without force.
pub fn intact_fields(shape: Shape<'_>, live: &Value) -> FieldSet {
    let applied = annotation(live).and_then(|text| text.parse::<Value>().ok());
    let Some(applied) = applied.filter(|applied| applied["apiVersion"] == live["apiVersion"]) else {
        return FieldSet::default();
    };
    let changes = typed::compare(shape, Some(&applied), Some(live));
    typed::places(shape, &applied).without(&changes.written).without(&changes.removed)
}

/// Keeps the annotation true, if the object has one.
pub fn refresh(object: &mut Value, config: &Value) {
    if annotation(object).is_none() {
        return;
    }
    let mut config = config.clone();
    if let Some(Value::Object(annotations)) = config.pointer_mut("/metadata/annotations") {
        annotations.remove(ANNOTATION);
    }
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.insert(ANNOTATION.into(), (golang::json(&config) + "\n").into());
        let bytes = annotations.iter().map(|(key, value)| key.len() + value.as_str().map_or(0, str::len));
        if bytes.sum::<usize>() > ANNOTATION_BYTES {
            annotations.remove(ANNOTATION);
        }
    }
}
