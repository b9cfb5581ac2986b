//! Values between the manifest's spelling and the plugin's.

use std::convert::Infallible;

use elevon_model::{FieldPath, ObjectKey, Problem};
use serde_json::{Map, Number, Value};

use super::shape::{Field, Form, Role};
use crate::{
    Cause, Trouble,
    json::{items, members, text},
    secrets::{Secrets, secret_named},
};

/// Gives `value` the wanted form: one object for a list of one, a number for its digits, and so on. `on_object` does
/// the objects at its core.
pub fn fit<E>(
    value: &Value,
    form: &Form,
    path: &FieldPath,
    on_object: &mut dyn FnMut(&Value, &FieldPath) -> Result<Value, E>,
) -> Result<Value, E> {
    let present = |fitted: &Result<Value, E>| !matches!(fitted, Ok(Value::Null));
    Ok(match (form, value) {
        (_, Value::Null) => Value::Null,
        (Form::Object, Value::Array(list)) => {
            fit(list.first().unwrap_or(&Value::Null), form, &path.index(0), on_object)?
        }
        (Form::Object, _) => on_object(value, path)?,
        (Form::List(inner) | Form::Set(inner), Value::Array(list)) => {
            let fitted = list.iter().enumerate().map(|(index, item)| fit(item, inner, &path.index(index), on_object));
            fitted.filter(present).collect::<Result<_, _>>()?
        }
        (Form::List(inner) | Form::Set(inner), _) => vec![fit(value, inner, path, on_object)?].into(),
        (Form::Map(inner), _) => {
            let mut fitted = Map::new();
            for (key, entry) in members(value).filter(|(_, entry)| !entry.is_null()) {
                fitted.insert(key.clone(), fit(entry, inner, &path.field(key), on_object)?);
            }
            fitted.into()
        }
        (Form::String, Value::Bool(_) | Value::Number(_)) => text(value).into(),
        (Form::Number, Value::String(digits)) if digits.is_empty() => Value::Null,
        (Form::Number, Value::String(digits)) => digits.parse::<Number>().map_or_else(|_| value.clone(), Value::from),
        (Form::Bool, Value::String(word)) => word.parse::<bool>().map_or_else(|_| value.clone(), Value::from),
        _ => value.clone(),
    })
}

/// [`fit`], where nothing can go wrong.
pub fn reshape(value: &Value, form: &Form, mut on_object: impl FnMut(&Value) -> Value) -> Value {
    let Ok(fitted) = fit::<Infallible>(value, form, &FieldPath::default(), &mut |object, _| Ok(on_object(object)));
    fitted
}

/// Builds an object from whatever `member` gives for each field, without the nulls.
pub fn collect<'a>(fields: &'a [Field], member: impl FnMut(&'a Field) -> Option<(&'a String, Value)>) -> Value {
    fields.iter().filter_map(member).filter(|(_, value)| !value.is_null()).collect()
}

/// A state as `atProvider` shows it.
pub fn shown(fields: &[Field], state: &Value) -> Value {
    collect(fields, |field| {
        let value = state.get(&field.attribute).filter(|_| !field.sensitive && field.role != Role::Removed)?;
        let value = reshape(value, &field.form, |object| shown(&field.children, object));
        // Upstream leaves empty collections out, and a status that has them would never equal its own.
        let empty = value.as_array().is_some_and(Vec::is_empty)
            || (value.is_object() && field.form != Form::Object && members(&value).next().is_none());
        (!empty).then_some((&field.key, value))
    })
}

/// The reverse of [`shown`].
pub fn unshown(fields: &[Field], shown: &Value) -> Value {
    collect(fields, |field| {
        let value = shown.get(&field.key).filter(|_| matches!(field.role, Role::Input | Role::Output))?;
        Some((&field.attribute, reshape(value, &field.plugin_form, |object| unshown(&field.children, object))))
    })
}

/// The part of one attribute's state that a configuration may hold.
pub fn settable(field: &Field, state: &Value) -> Value {
    reshape(state, &field.plugin_form, |object| {
        collect(&field.children, |child| {
            (child.role == Role::Input).then(|| (&child.attribute, settable(child, &object[&child.attribute])))
        })
    })
}

/// Calls `visit` for each field that `manifest` could hold, with the object that would hold it and that object's path.
pub fn visit<'a>(
    fields: &'a [Field],
    manifest: &'a Value,
    path: &FieldPath,
    on_field: &mut dyn FnMut(&'a Field, &'a Value, &FieldPath),
) {
    for field in fields.iter().filter(|field| field.role != Role::Output) {
        on_field(field, manifest, path);
        let Some(value) = manifest.get(&field.key).filter(|_| !field.sensitive && !field.children.is_empty()) else {
            continue;
        };
        let path = path.field(&field.key);
        match (value, &field.form) {
            (Value::Array(list), _) => list
                .iter()
                .enumerate()
                .for_each(|(index, item)| visit(&field.children, item, &path.index(index), on_field)),
            (_, Form::Map(_)) => {
                members(value).for_each(|(key, entry)| visit(&field.children, entry, &path.field(key), on_field))
            }
            _ => visit(&field.children, value, &path, on_field),
        }
    }
}

/// The Secrets that the sensitive fields of `manifest` name.
pub fn secrets_named(fields: &[Field], manifest: &Value, namespace: Option<&str>) -> Vec<ObjectKey> {
    let mut named = Vec::new();
    visit(fields, manifest, &FieldPath::default(), &mut |field, holder, _| {
        if let Some(references) = holder.get(&field.key).filter(|_| field.sensitive) {
            named.extend(items(references).iter().chain([references]).filter_map(|it| secret_named(it, namespace)));
        }
    });
    named
}

fn fill(secrets: Secrets<'_>, field: &Field, references: &Value, path: &FieldPath) -> Result<Value, Trouble> {
    let read = |reference: &Value| {
        let secret = secrets.read(reference, path)?;
        // A whole block that is sensitive is kept as JSON, in the plugin's spelling.
        Ok(match secret.as_str().filter(|_| !field.children.is_empty()) {
            Some(json) => json.parse().unwrap_or(secret),
            None => secret,
        })
    };
    match references {
        Value::Array(references) => references.iter().map(read).collect(),
        _ => read(references),
    }
}

/// A manifest's parameters as the plugin spells them. Without `secrets`, sensitive ones are left out.
pub fn for_plugin(
    fields: &[Field],
    manifest: &Value,
    path: &FieldPath,
    secrets: Option<Secrets<'_>>,
) -> Result<Value, Trouble> {
    let mut config = Map::new();
    for field in fields.iter().filter(|field| field.role == Role::Input) {
        let Some(value) = manifest.get(&field.key) else { continue };
        let path = path.field(&field.key);
        let value = match (field.sensitive, secrets) {
            (true, Some(secrets)) => fill(secrets, field, value, &path)?,
            (true, None) => continue,
            (false, _) => {
                if field.form == Form::Object || field.plugin_form == Form::Object {
                    at_most_one(value, &path).map_err(|problem| Cause::Invalid.because(problem))?;
                }
                fit(value, &field.plugin_form, &path, &mut |object, path| {
                    for_plugin(&field.children, object, path, secrets)
                })?
            }
        };
        config.insert(field.attribute.clone(), value);
    }
    Ok(config.into())
}

/// Old versions show single blocks as lists; dropping a second element silently would lose what the user asked for.
pub fn at_most_one(value: &Value, path: &FieldPath) -> Result<(), Problem> {
    match items(value).len() {
        0 | 1 => Ok(()),
        many => Err(Problem::new(format!("has {many} elements, and the cloud takes one"))
            .at(path.clone())
            .fix("Merge them")),
    }
}
