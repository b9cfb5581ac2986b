//! What a manifest does not say belongs to the cloud. To a plugin, an unset attribute means "reset it", so the live
//! value is sent in its place.

use elevon_cty::{Block, Change, Type, Value as Planned};
use serde_json::{Map, Value};

use super::{
    facts::{Spelling, Variant},
    scope::Scope,
    shape::{Part, RESERVED, dotted, is_within, join},
    template::at,
};
use crate::json::{is_zero, items, members};

/// Acts in the cloud. Every other directive only tells the plugin how to go about a later call.
const REMOVE_DEFAULT_POOL: &str = "remove_default_node_pool";

pub fn over_live(variant: &Variant, block: &Block, wanted: &Value, live: &Value) -> Value {
    let mut config = overlaid(variant, block, "", wanted, live);
    // A project has one parent, so naming a new one must not keep the old.
    let parents =
        [Scope::Folder, Scope::Organization].map(|scope| variant.containers.get(&scope).map(|it| &it.attribute));
    if parents.iter().flatten().any(|attribute| !wanted[attribute].is_null()) {
        parents.into_iter().flatten().for_each(|attribute| config[attribute] = wanted[attribute].clone());
    }
    // It described the pool that is gone, and the plugin would replace the cluster to bring it back.
    if wanted[REMOVE_DEFAULT_POOL] == true {
        config["node_config"] = Value::Null;
    }
    fill_defaults(variant, &mut config, live);
    config
}

fn overlaid(variant: &Variant, block: &Block, parent: &str, wanted: &Value, live: &Value) -> Value {
    let value = |name: &String, part: Part<'_>| {
        let (path, wanted, live) = (join(parent, name), &wanted[name], &live[name]);
        match part {
            _ if variant.hidden.contains(&path) || path == "id" || path == "timeouts" => Value::Null,
            Part::Attribute(it) if matches!(it.ty, Type::Map(_)) && wanted.is_object() && !is_whole(variant, &path) => {
                Value::Object(members(live).chain(members(wanted)).map(|(key, it)| (key.clone(), it.clone())).collect())
            }
            Part::Block(it) if !part.repeats() && !items(wanted).is_empty() && !items(live).is_empty() => {
                vec![overlaid(variant, &it.block, &path, &wanted[0], &live[0])].into()
            }
            _ if !wanted.is_null() => wanted.clone(),
            // The plugin keeps these by itself, and takes a value for a wish.
            Part::Attribute(attribute) if attribute.computed => Value::Null,
            _ => settable(part, live),
        }
    };
    Value::Object(Part::all(block).map(|(name, part)| (name.clone(), value(name, part))).collect())
}

/// Maps that are not objects in the manifest, so that a key that has left it is removed.
fn is_whole(variant: &Variant, path: &str) -> bool {
    let is_list = |(_, entry): &(String, super::facts::Entry)| {
        entry.spelling == Some(Spelling::Pairs) && entry.attribute.as_deref() == Some(path)
    };
    variant.labels.as_deref() == Some(path) || variant.fields.iter().any(is_list)
}

/// The part of a live value that a configuration may hold.
fn settable(part: Part<'_>, live: &Value) -> Value {
    let Part::Block(nested) = part else { return if part.is_settable() { live.clone() } else { Value::Null } };
    let element = |live: &Value| {
        let members = Part::all(&nested.block).map(|(name, part)| (name.clone(), settable(part, &live[name])));
        Value::Object(Map::from_iter(members))
    };
    match live {
        Value::Array(elements) => elements.iter().map(element).collect(),
        Value::Object(_) => element(live),
        _ => Value::Null,
    }
}

/// Sets the defaults of each block that `config` has and the cloud has no value in. Returns their paths.
pub fn fill_defaults<'a>(variant: &'a Variant, config: &mut Value, live: &Value) -> Vec<&'a str> {
    let mut filled = Vec::new();
    for (key, default) in &variant.defaults {
        let path = key.split('|').next().unwrap_or(key);
        let (parent, name) = path.rsplit_once('.').unwrap_or(("", path));
        let has_block = parent.is_empty() || !is_zero(at(config, parent));
        if has_block && key.split('|').all(|path| at(config, path).is_null() && at(live, path).is_null()) {
            *super::translate::slot(config, &join(parent, name)) = default.clone();
            filled.push(path);
        }
    }
    filled
}

/// Drops the changes that would only alter the plugin's own state.
pub fn significant(variant: &Variant, changes: &[Change]) -> Vec<Change> {
    let is_blank = |value: &Planned| *value != Planned::Unknown && is_zero(&value.to_json());
    let means_nothing = |change: &&Change| {
        let path = dotted(&change.path);
        let is_in_spec = variant.fields.iter().any(|(_, entry)| entry.attribute.as_ref() == Some(&path));
        let is_local = RESERVED.iter().any(|name| is_within(&path, name) && !name.starts_with("effective_"));
        // An import cannot tell what such a field is, which is no reason to replace the resource.
        let is_unread = variant.unreadable.contains(&path) && is_blank(&change.before) && change.forces_replacement;
        (is_local && !is_in_spec)
            || (variant.directives.contains(&path) && path != REMOVE_DEFAULT_POOL)
            || is_unread
            || (is_blank(&change.before) && is_blank(&change.after))
    };
    let kept: Vec<_> = changes.iter().filter(|change| !means_nothing(change)).cloned().collect();
    if kept.iter().all(|change| change.after == Planned::Unknown) { Vec::new() } else { kept }
}
