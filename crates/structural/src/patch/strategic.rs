//! Strategic merge patch, which kubectl sends for built-in kinds.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::PatchError;
use crate::{Schema, schema::list, shape::Shape};

const DIRECTIVE: &str = "$patch";
const RETAIN: &str = "$retainKeys";
const ORDER: &str = "$setElementOrder/";
const DELETE: &str = "$deleteFromPrimitiveList/";

/// Applies a merge patch in which lists with `x-kubernetes-patch-strategy: merge` are merged too.
pub fn strategic(schema: &Schema, mut object: Value, patch: &Value) -> Result<Value, PatchError> {
    let patch = patch.as_object().ok_or_else(|| malformed("a strategic merge patch must be a JSON object"))?;
    merge_object(Shape::root(schema), &mut object, patch)?;
    Ok(object)
}

fn malformed(what: impl Into<String>) -> PatchError {
    PatchError::Malformed(what.into())
}

fn unknown_directive(directive: &Value) -> PatchError {
    malformed(format!("unknown patch type: {}", directive.as_str().unwrap_or_default()))
}

fn merge_object(shape: Shape<'_>, object: &mut Value, patch: &Map<String, Value>) -> Result<(), PatchError> {
    let mut fields = match (patch.get(DIRECTIVE), object.take()) {
        (None, Value::Object(fields)) => fields,
        (None, _) => Map::new(),
        (Some(directive), _) if directive == "replace" => Map::new(),
        (Some(directive), _) if directive == "delete" => {
            *object = Map::new().into();
            return Ok(());
        }
        (Some(directive), _) => return Err(unknown_directive(directive)),
    };
    if let Some(retained) = patch.get(RETAIN) {
        let retained: HashSet<_> = list(retained).iter().filter_map(Value::as_str).collect();
        fields.retain(|name, _| retained.contains(name.as_str()));
    }
    for (name, change) in patch {
        if name == DIRECTIVE || name == RETAIN {
            continue;
        } else if let Some(name) = name.strip_prefix(DELETE) {
            let deleted: HashSet<_> = list(change).iter().collect();
            if let Some(Value::Array(items)) = fields.get_mut(name) {
                items.retain(|item| !deleted.contains(item));
            }
        } else if let Some(name) = name.strip_prefix(ORDER) {
            if let Some(items) = fields.get_mut(name).filter(|_| !patch.contains_key(name)) {
                merge_list(shape.field(name), items, &[], Some(list(change)))?;
            }
        } else {
            let shape = shape.field(name);
            match change {
                Value::Null => drop(fields.remove(name)),
                Value::Object(change) => merge_object(shape, fields.entry(name).or_insert(Value::Null), change)?,
                Value::Array(change) if shape.schema.patch_merges => {
                    let order = patch.get(&format!("{ORDER}{name}")).map(list);
                    merge_list(shape, fields.entry(name).or_insert(Value::Null), change, order)?;
                }
                _ => drop(fields.insert(name.clone(), change.clone())),
            }
        }
    }
    *object = fields.into();
    Ok(())
}

fn merge_list(shape: Shape<'_>, value: &mut Value, patch: &[Value], order: Option<&[Value]>) -> Result<(), PatchError> {
    let replaces = patch.iter().any(|change| change[DIRECTIVE] == "replace");
    let old = value.as_array_mut().filter(|_| !replaces).map(std::mem::take).unwrap_or_default();
    // Each item, with its place in the old list if it had one.
    let mut items = HashMap::new();
    for (place, item) in old.into_iter().enumerate() {
        items.entry(shape.identity(&item)).or_insert((Some(place), item));
    }
    let (directives, changes): (Vec<_>, Vec<_>) = patch.iter().partition(|change| change.get(DIRECTIVE).is_some());
    let identity =
        |change: &Value| match shape.schema.details().map_keys.iter().find(|key| change.get(&***key).is_none()) {
            Some(key) => Err(malformed(format!("map: {change} does not contain declared merge key: {key}"))),
            None => Ok(shape.identity(change)),
        };
    for directive in directives {
        match directive[DIRECTIVE].as_str() {
            Some("delete") => drop(items.remove(&identity(directive)?)),
            Some("replace") => {}
            _ => return Err(unknown_directive(&directive[DIRECTIVE])),
        }
    }
    for change in &changes {
        let (_, item) = items.entry(identity(change)?).or_insert((None, Value::Null));
        match change {
            Value::Object(change) => merge_object(shape.item(), item, change)?,
            scalar => item.clone_from(scalar),
        }
    }

    // What the patch names comes in its order. The rest goes before the first of those that it used to precede.
    let named = order.unwrap_or_default().iter().chain(changes);
    let named: Vec<_> = named.filter_map(|change| items.remove(&shape.identity(change))).collect();
    let mut others: Vec<_> = items.into_values().collect();
    others.sort_by_key(|(place, _)| *place);
    let mut others = others.into_iter().peekable();
    let mut merged = Vec::new();
    for (place, item) in named {
        merged.extend(std::iter::from_fn(|| others.next_if(|(other, _)| *other < place)).map(|(_, other)| other));
        merged.push(item);
    }
    merged.extend(others.map(|(_, other)| other));
    *value = merged.into();
    Ok(())
}
