//! Conversion between the versions of a kind.
//!
//! Versions differ in whether a single block is a list, and in a few renamed or dropped fields. What the other version
//! has no place for travels in an annotation, so that converting back gives the original.

use std::collections::BTreeMap;

use elevon_model::{FieldPath, Problem, Segment};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    shape::{Field, Form, by_attribute, locate, steps},
    values::{at_most_one, collect, fit, reshape},
};
use crate::json::{indexed_path, items, put, take};

const CARRIED: &str = "elevon.dev/conversion";
const SIDES: [&str; 3] = ["spec.forProvider", "spec.initProvider", "status.atProvider"];

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Carried {
    /// The version in which the paths below are spelled.
    version: String,
    /// Fields that the current version lacks.
    values: BTreeMap<String, Value>,
    /// Old fields whose value now stands in the field that replaced them.
    moved: Vec<String>,
}

impl Carried {
    fn of(object: &Value) -> Self {
        let text = object["metadata"]["annotations"][CARRIED].as_str();
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }
}

/// One version: its name and its fields.
pub type Spelling<'a> = (&'a str, &'a [Field]);

pub fn convert(object: &mut Value, (from_name, from): Spelling<'_>, (to_name, to): Spelling<'_>) {
    let earlier = Carried::of(object);
    let returning = earlier.version == to_name;
    let mut carried = Carried { version: from_name.into(), ..Carried::default() };
    let (old_renames, new_renames) = (renames(from, ""), renames(to, ""));
    for side in SIDES {
        let place = FieldPath::dotted(side);
        let Some(mut source) = take(object, &place) else { continue };
        let mut moving = Vec::new();
        for (old, new) in old_renames.iter().filter(|rename| !new_renames.contains(rename)) {
            // Where a manifest sets both, the new field counts.
            if !is_set(&source, from, new)
                && let Some(values) = lift(&mut source, (from, old), (to, new))
            {
                carried.moved.extend((side != SIDES[2]).then(|| format!("{side}.{old}")));
                moving.extend(values);
            }
        }
        for (old, new) in new_renames.iter().filter(|rename| !old_renames.contains(rename)) {
            let was_moved = returning && earlier.moved.contains(&format!("{side}.{old}"));
            if was_moved || locate(to, &steps(new)).1.is_none() {
                moving.extend(lift(&mut source, (from, new), (to, old)).into_iter().flatten());
            }
        }
        let mut left = BTreeMap::new();
        let mut target = carry(from, to, &source, &place, &mut left);
        moving.into_iter().for_each(|(path, value)| put(&mut target, &path, value));
        put(object, &place, target);
        // The status is rewritten from the cloud, so nothing of it needs keeping.
        carried.values.extend(left.into_iter().filter(|_| side != SIDES[2]));
    }
    let has_carried = !carried.values.is_empty() || !carried.moved.is_empty();
    if returning {
        let restorable = earlier.values.into_iter().filter(|(path, _)| path.starts_with("spec."));
        restorable.for_each(|(path, value)| restore(object, &indexed_path(&path), value));
        take(object, &FieldPath::dotted("metadata.annotations").field(CARRIED));
    }
    if has_carried {
        object["metadata"]["annotations"][CARRIED] = serde_json::to_string(&carried).unwrap_or_default().into();
    }
}

/// The annotation is the user's to edit, so an index in it must not size a list.
fn restore(object: &mut Value, path: &FieldPath, value: Value) {
    if path.0.split_last().is_some_and(|(_, parent)| FieldPath(parent.to_vec()).get(object).is_some())
        && matches!(path.0.last(), Some(Segment::Field(_)))
    {
        put(object, path, value);
    }
}

/// What an object asks for in its own version that cannot be honoured in the stored one.
pub fn lost(object: &Value) -> Option<Problem> {
    let Carried { version, values, .. } = Carried::of(object);
    values.iter().find_map(|(path, value)| {
        let field = indexed_path(path);
        if ["Ref", "Refs", "Selector"].iter().any(|suffix| path.ends_with(suffix)) {
            let fix = "Give the value itself, or write the object in the newest version";
            return Some(Problem::new(format!("is a reference that only {version} has")).at(field).fix(fix));
        }
        items(value).first().filter(|first| first.is_object()).and_then(|_| at_most_one(value, &field).err())
    })
}

/// Each old field's path, with the path that replaced it.
fn renames(fields: &[Field], prefix: &str) -> Vec<(String, String)> {
    let of = |field: &Field| {
        let path = format!("{prefix}{}", field.attribute);
        let below =
            if field.children.is_empty() { Vec::new() } else { renames(&field.children, &format!("{path}.0.")) };
        field.facts.send_as.as_deref().map(|new| (path, new.to_owned())).into_iter().chain(below)
    };
    fields.iter().flat_map(of).collect()
}

/// Takes a field out of `source`, with its reference if that means the same in both places, and says where they go.
fn lift(source: &mut Value, from: (&[Field], &str), to: (&[Field], &str)) -> Option<Vec<(FieldPath, Value)>> {
    let ((old_path, old), (new_path, new)) = (locate(from.0, &steps(from.1)), locate(to.0, &steps(to.1)));
    let (old, new) = (old?, new?);
    let same_target = old.reference.as_ref().map(|it| &it.targets) == new.reference.as_ref().map(|it| &it.targets);

    let pairs = old.keys().zip(new.keys()).take(if same_target { 3 } else { 1 });
    let lifted = pairs.filter_map(|(old_key, new_key)| {
        let value = take(source, &beside(&old_path, old_key))?;
        let value = if *old_key == old.key { respell(&value, old, new) } else { value };
        Some((beside(&new_path, new_key), value))
    });
    let lifted = Some(lifted.collect::<Vec<_>>()).filter(|lifted| !lifted.is_empty())?;
    // The blocks that were there only to hold it go too.
    for depth in (1..old_path.0.len()).rev() {
        let parent = FieldPath(old_path.0[..depth].to_vec());
        if parent.get(source).is_some_and(|it| *it == json!({}) || *it == json!([{}])) {
            take(source, &parent);
        }
    }
    Some(lifted)
}

fn is_set(source: &Value, fields: &[Field], path: &str) -> bool {
    let (path, field) = locate(fields, &steps(path));
    field.into_iter().flat_map(Field::keys).any(|key| beside(&path, key).get(source).is_some())
}

fn beside(path: &FieldPath, key: &str) -> FieldPath {
    FieldPath(path.0[..path.0.len() - 1].to_vec()).field(key)
}

/// Maps in the plugin's spelling become blocks, and the reverse.
fn respell(value: &Value, old: &Field, new: &Field) -> Value {
    let as_maps =
        reshape(value, &old.form, |object| collect(&old.children, |it| Some((&it.attribute, object[&it.key].clone()))));
    reshape(&as_maps, &new.form, |map| {
        collect(&new.children, |it| Some((&it.key, reshape(&map[&it.attribute], &it.form, Value::clone))))
    })
}

fn carry(from: &[Field], to: &[Field], source: &Value, path: &FieldPath, left: &mut BTreeMap<String, Value>) -> Value {
    let (mut target, in_status) = (Map::new(), path.0.first() == Some(&Segment::Field("status".into())));
    let leave = |left: &mut BTreeMap<String, Value>, path: &FieldPath, value: &Value| {
        let dotted = path.to_string().replace('[', ".").replace(']', "");
        left.insert(dotted, value.clone());
    };
    for old in from {
        let has_place = |new: &&Field| new.role == old.role || (in_status && new.facts.removed == old.facts.removed);
        let new = by_attribute(to, &old.attribute).filter(has_place);
        let mut new_keys = new.into_iter().flat_map(Field::keys);
        for (old_key, new_key) in old.keys().map(|key| (key, new_keys.next())) {
            let Some(value) = source.get(old_key) else { continue };
            let path = path.field(old_key);
            let Some((new, new_key)) = new.zip(new_key) else {
                leave(left, &path, value);
                continue;
            };
            let value = if *old_key != old.key || old.sensitive {
                value.clone()
            } else {
                if new.form == Form::Object && value.as_array().is_some_and(|list| list.len() != 1) {
                    leave(left, &path, value);
                }
                let mut on_object =
                    |object: &Value, path: &FieldPath| Ok(carry(&old.children, &new.children, object, path, left));
                let Ok(value) = fit::<std::convert::Infallible>(value, &new.form, &path, &mut on_object);
                value
            };
            if !value.is_null() {
                target.insert(new_key.clone(), value);
            }
        }
    }
    target.into()
}
