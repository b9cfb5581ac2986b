//! What the cloud reports: most of it in the status, and what is sensitive in a Secret.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use elevon_cty::{Block, Type};
use elevon_model::FieldPath;
use serde_json::Value;

use super::{
    annotation,
    facts::Variant,
    shape::{Part, RESERVED, camel, join},
    template::at,
};
use crate::json::{items, members, put, text};

/// The status has these of its own.
pub const OWN: [&str; 3] = ["conditions", "generation", "observedGeneration"];
const KEY_SECRET: &str = "create-gsa-key-secret";

pub struct Output {
    /// Below `status`.
    pub path: FieldPath,
    attribute: String,
    /// Without whatever is sensitive, and with lone blocks as objects.
    pub ty: Type,
    pub about: String,
}

pub fn of(variant: &Variant, block: &Block) -> Vec<Output> {
    let home = if variant.observed_state { "observedState" } else { "" };
    let computed = Part::all(block).filter(|(name, part)| !part.is_settable() && !RESERVED.contains(&name.as_str()));
    let named = computed.map(|(name, _)| match camel(name) {
        key if home.is_empty() && OWN.contains(&&*key) => (camel(&format!("resource_{name}")), name),
        key => (join(home, &key), name),
    });
    let all: BTreeMap<_, _> = named.chain(variant.status.iter().map(|(path, it)| (path.clone(), it))).collect();
    let output = |(path, attribute): (String, &String)| {
        let part = Part::at(block, attribute);
        let ty = match (part, variant.status_objects.contains(attribute)) {
            // Upstream shows it, and all that it holds is a server's public certificate.
            (Some(Part::Attribute(it)), true) => element(&it.ty).clone(),
            (Some(part), _) => public_type(part)?,
            (None, _) => within_output(block, attribute)?.clone(),
        };
        let about = part.map_or("", Part::about).into();
        Some(Output { path: FieldPath::dotted(&path), attribute: attribute.clone(), ty, about })
    };
    all.into_iter().filter_map(output).collect()
}

fn element(ty: &Type) -> &Type {
    if let Type::List(element) | Type::Set(element) = ty { element } else { ty }
}

/// The type at a path that leads into an output's own objects.
fn within_output<'a>(block: &'a Block, path: &str) -> Option<&'a Type> {
    let (parent, name) = path.rsplit_once('.')?;
    let outer = match Part::at(block, parent) {
        Some(Part::Attribute(attribute)) => Some(&attribute.ty).filter(|_| !attribute.sensitive)?,
        _ => within_output(block, parent)?,
    };
    if let Type::Object(members) = element(outer) { members.get(name) } else { None }
}

fn public_type(part: Part<'_>) -> Option<Type> {
    match part {
        Part::Attribute(attribute) => (!attribute.sensitive).then(|| attribute.ty.clone()),
        Part::Block(nested) => {
            let members = Part::all(&nested.block).filter_map(|(name, part)| Some((name.clone(), public_type(part)?)));
            let object = Type::Object(members.collect());
            Some(if part.repeats() { Type::List(object.into()) } else { object })
        }
    }
}

pub fn show(outputs: &[Output], state: &Value, status: &mut Value) {
    for output in outputs {
        shown(&output.ty, at(state, &output.attribute)).into_iter().for_each(|value| put(status, &output.path, value));
    }
}

/// `None` for what is empty, since a server would drop or respell that.
fn shown(ty: &Type, value: &Value) -> Option<Value> {
    let shown = match (ty, value) {
        (Type::Object(_), Value::Array(list)) => return shown(ty, list.first()?),
        (Type::Object(types), _) => {
            Value::Object(types.iter().filter_map(|(name, ty)| Some((camel(name), shown(ty, &value[name])?))).collect())
        }
        (Type::List(ty) | Type::Set(ty), _) => items(value).iter().filter_map(|it| shown(ty, it)).collect(),
        (Type::Map(ty), _) => {
            Value::Object(members(value).filter_map(|(key, it)| Some((key.clone(), shown(ty, it)?))).collect())
        }
        _ => value.clone(),
    };
    (shown.is_boolean() || shown.is_number() || !crate::json::is_zero(&shown)).then_some(shown)
}

pub fn has_sensitive(variant: &Variant, block: &Block) -> bool {
    !sensitive_paths(variant, block, "").is_empty()
}

/// The data of the Secret that is named after `object`.
pub fn sensitive(variant: &Variant, block: &Block, object: &Value, state: &Value) -> BTreeMap<String, Vec<u8>> {
    let entry = |path: String| {
        let value = Some(text(at(state, &path))).filter(|value| !value.is_empty())?;
        if variant.plugin_type != "google_service_account_key" {
            return Some((camel(&path), value.into()));
        }
        let key = BASE64_STANDARD.decode(value).ok().filter(|_| annotation(object, KEY_SECRET) != Some("false"))?;
        Some(("key.json".into(), key))
    };
    sensitive_paths(variant, block, "").into_iter().filter_map(entry).collect()
}

fn sensitive_paths(variant: &Variant, block: &Block, parent: &str) -> Vec<String> {
    let within = |(name, part): (&String, Part<'_>)| match part {
        Part::Block(nested) => sensitive_paths(variant, &nested.block, &join(parent, name)),
        // A digest of one of the manifest's own secrets is no reason for another Secret.
        Part::Attribute(_) if name.ends_with("_sha256") || variant.status_objects.contains(name) => Vec::new(),
        Part::Attribute(it) => Vec::from_iter((it.sensitive && !part.is_settable()).then(|| join(parent, name))),
    };
    Part::all(block).flat_map(within).collect()
}
