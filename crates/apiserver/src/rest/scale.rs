//! The scale subresource: a view of an object's replica count.

use elevon_structural::FieldError;
use serde_json::{Value, json};

use super::fields::{Origin, normalise};
use super::{Body, Call, Edit};
use crate::json::Json;
use crate::kinds::{ScalePaths, Versioned};
use crate::status::{Result, Status};
use crate::types::meta::SCALE;

const API_VERSION: &str = "autoscaling/v1";

fn paths(kind: &Versioned) -> Result<&ScalePaths> {
    kind.version().scale.as_deref().ok_or_else(Status::no_such_path)
}

fn find<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').skip(1).fold(object, |value, field| &value[field])
}

fn put(object: &mut Value, path: &str, value: Value) {
    let place = path.split('.').skip(1).fold(object, |parent, field| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[field]
    });
    *place = value;
}

pub fn of(kind: &Versioned, object: &Value) -> Result<Value> {
    let path = &paths(kind)?.spec_replicas_path;
    if find(object, path).is_null() {
        return Err(Status::internal(format_args!("the spec replicas field {path:?} does not exist")));
    }
    view(kind, object)
}

fn view(kind: &Versioned, object: &Value) -> Result<Value> {
    let paths = paths(kind)?;
    let mut scale = json!({
        "apiVersion": API_VERSION, "kind": "Scale",
        "spec": {"replicas": find(object, &paths.spec_replicas_path)},
        "status": {
            "replicas": find(object, &paths.status_replicas_path),
            "selector": paths.label_selector_path.as_ref().map(|path| find(object, path)),
        },
    });
    for field in ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"] {
        scale["metadata"].copy_from(&object["metadata"], field);
    }
    SCALE.normalise(&mut scale).map_err(Status::internal)?;
    Ok(scale)
}

/// The object with the replica count that the edit of its scale asks for.
pub async fn revise(call: &mut Call, edit: Edit, body: &Body, old: &Value) -> Result<Value> {
    let mut scale = edit.without_schema(Some(&view(&call.kind, old)?), &body.value)?;
    let origin = if edit == Edit::Replace { Origin::Body } else { Origin::Patch };
    let unknown = normalise(&SCALE, &mut scale, API_VERSION, "Scale", origin)?;
    call.report_strays(&body.duplicates, &unknown, "Scale", origin)?;
    call.place(&mut scale)?;

    let path = &paths(&call.kind)?.spec_replicas_path;
    let replicas = scale["spec"].get("replicas").cloned().unwrap_or(0.into());
    let mut new = old.clone();
    if let Edit::Apply { force } = edit {
        let mut config = json!({"apiVersion": old["apiVersion"], "kind": old["kind"]});
        if !body.value["spec"]["replicas"].is_null() {
            put(&mut config, path, replicas);
        }
        new = call.manage(|manager| manager.apply(Some(old), &config, force)).await??;
    } else {
        put(&mut new, path, replicas);
        call.track(Some(old), &mut new).await?;
    }
    call.conform(&mut new, &[], origin)?;
    new["metadata"].copy_from(&scale["metadata"], "resourceVersion");
    new["metadata"].copy_from(&scale["metadata"], "uid");
    Ok(new)
}

pub fn errors(kind: &Versioned, object: &Value) -> impl Iterator<Item = FieldError> {
    let counts = paths(kind).into_iter().flat_map(|paths| [&paths.spec_replicas_path, &paths.status_replicas_path]);
    counts.filter_map(|path| {
        let count = Some(find(object, path)).filter(|count| !count.is_null())?;
        let rule = match count.as_i64() {
            None | Some(..0) => "should be a non-negative integer",
            Some(count) if count > i32::MAX.into() => "should be less than or equal to 2147483647",
            Some(_) => return None,
        };
        Some(FieldError::invalid(path.as_str(), count.clone(), rule))
    })
}
