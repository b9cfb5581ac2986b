//! `state-into-spec: merge`: showing the cloud's values in the spec, without making them the manifest's.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::{
    shape::{Field, Form},
    template::at,
};
use crate::json::{annotation, annotation_path, digest, is_zero, items, members, put, take};

/// Digests of the values that we wrote, each with its place. One that is edited becomes the manifest's.
const MERGED: &str = "elevon.dev/merged";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

fn stamp(place: &str, value: &Value) -> String {
    // A server may respell 1.0 as 1.
    digest(&(place, value.as_f64().map_or_else(|| value.clone(), Value::from)))[..8].into()
}

/// The part of `spec` that is its author's. Lists are, whoever wrote them.
pub fn authored(object: &Value, spec: &Value) -> Value {
    let Some(stamps) = annotation(object, MERGED) else { return spec.clone() };
    let applied: Value = annotation(object, LAST_APPLIED).and_then(|json| json.parse().ok()).unwrap_or_default();
    without(&stamps.split(',').collect(), spec, &applied["spec"], "").unwrap_or_else(|| json!({}))
}

fn without(stamps: &BTreeSet<&str>, value: &Value, applied: &Value, place: &str) -> Option<Value> {
    if !value.is_object() || is_zero(value) {
        return (!applied.is_null() || !stamps.contains(&*stamp(place, value))).then(|| value.clone());
    }
    let kept = members(value)
        .filter_map(|(key, it)| Some((key.clone(), without(stamps, it, &applied[key], &format!("{place}/{key}"))?)));
    Some(Value::Object(kept.collect())).filter(|kept| !is_zero(kept) || !applied.is_null())
}

/// Returns whether the spec has changed.
pub fn merge(fields: &[Field], object: &mut Value, live: &Value) -> bool {
    let (mut spec, mut stamps) = (authored(object, &object["spec"]), BTreeSet::new());
    fill(fields, &mut spec, live, "", &mut stamps);
    if stamps.is_empty() {
        take(object, &annotation_path(MERGED));
    } else {
        put(object, &annotation_path(MERGED), Vec::from_iter(stamps).join(",").into());
    }
    !spec.is_null() && !crate::json::same(&std::mem::replace(&mut object["spec"], spec), &object["spec"])
}

fn fill(fields: &[Field], spec: &mut Value, live: &Value, place: &str, stamps: &mut BTreeSet<String>) {
    // Another spelling of the same attribute would be overruled by the ordinary one.
    let aliased: Vec<_> =
        fields.iter().filter(|it| it.entry.alias && !spec[&it.key].is_null()).map(|it| &it.attribute).collect();
    for field in fields.iter().filter(|field| !aliased.contains(&&field.attribute)) {
        let place = format!("{place}/{}", field.key);
        match spec.get_mut(&field.key) {
            Some(inner) if field.is_flat() => fill(&field.children, inner, live, &place, stamps),
            Some(_) => {}
            None => {
                if let Some(value) =
                    spelled(field, at(live, &field.attribute), false).filter(|it| field.required || !is_zero(it))
                {
                    stamp_all(&place, &value, stamps);
                    spec[&field.key] = value;
                }
            }
        }
    }
}

fn stamp_all(place: &str, value: &Value, stamps: &mut BTreeSet<String>) {
    match value {
        Value::Array(_) => {}
        Value::Object(inner) if !inner.is_empty() => {
            inner.iter().for_each(|(key, value)| stamp_all(&format!("{place}/{key}"), value, stamps));
        }
        _ => drop(stamps.insert(stamp(place, value))),
    }
}

/// A live value as the spec spells it. Within a list, which replaces the cloud's, it must be all of it or nothing.
fn spelled(field: &Field, live: &Value, in_list: bool) -> Option<Value> {
    let entry = field.entry;
    let is_direct = !entry.alias && entry.spelling.is_none() && entry.split.is_none() && field.many == field.repeats;
    let object = |live: &Value| {
        let (mut object, in_list) = (Map::new(), in_list || field.many);
        for child in field.children.iter().filter(|child| !child.attribute.is_empty() && !child.entry.alias) {
            let value = at(live, child.below(&field.attribute));
            let is_needed = child.required || (in_list && (!is_zero(value) || value.is_boolean()));
            match spelled(child, value, in_list).filter(|it| is_needed || !is_zero(it)) {
                Some(value) => drop(object.insert(child.key.clone(), value)),
                None if is_needed => return None,
                None => {}
            }
        }
        Some(Value::Object(object))
    };
    match field.form {
        _ if !is_direct || live.is_null() || field.attribute.is_empty() => None,
        Form::Plain(_) => Some(live.clone()),
        Form::Object if field.many => items(live).iter().map(object).collect(),
        Form::Object => object(items(live).first()?),
        _ => None,
    }
}
