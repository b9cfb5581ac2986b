//! What an import cannot tell of a resource, and would otherwise be written to it once more.

use serde_json::{Map, Value};

use super::{annotation, facts::Variant, namespace, template::at, translate::slot};
use crate::{World, json::members, secret_key};

pub fn complete(variant: Option<&Variant>, object: &Value, wanted: &Value, state: &mut Value, world: &dyn World) {
    claim_labels(wanted, state);
    for path in variant.iter().filter(|_| upstream_has_sent(object, world)).flat_map(|it| &it.unreadable) {
        if !at(wanted, path).is_null() {
            *slot(state, path) = at(wanted, path).clone();
        }
    }
}

/// Upstream notes on an object what it has last sent of fields such as passwords, and from which versions of Secrets.
fn upstream_has_sent(object: &Value, world: &dyn World) -> bool {
    let noted = |name| annotation(object, name).and_then(|json| json.parse::<Value>().ok()).unwrap_or_default();
    let is_current = |(name, version): (&String, &Value)| {
        world
            .object(&secret_key(namespace(object), name))
            .is_some_and(|it| it["metadata"]["resourceVersion"] == *version)
    };
    let sent = noted("mutable-but-unreadable-fields");
    sent["spec"].is_object() && is_part_of(&sent, object) && members(&noted("observed-secret-versions")).all(is_current)
}

fn is_part_of(part: &Value, whole: &Value) -> bool {
    if part.is_object() { members(part).all(|(name, it)| is_part_of(it, &whole[name])) } else { part == whole }
}

/// The plugin imports labels and annotations as nobody's, and would then write those that are wanted once more.
fn claim_labels(wanted: &Value, state: &mut Value) {
    for (all, own) in [
        ("effective_labels", &["labels", "resource_labels", "terraform_labels"][..]),
        ("effective_annotations", &["annotations"]),
    ] {
        let is_wanted = |key: &str| own.iter().any(|name| wanted[name].get(key).is_some());
        let found: Map<_, _> =
            members(&state[all]).filter(|(key, _)| is_wanted(key)).map(|(key, it)| (key.clone(), it.clone())).collect();
        for name in own.iter().filter(|_| !found.is_empty()) {
            state.get_mut(name).into_iter().for_each(|it| *it = found.clone().into());
        }
    }
    for (name, block) in members(wanted).filter(|(_, it)| it[0].is_object()) {
        state.get_mut(name).and_then(|it| it.get_mut(0)).into_iter().for_each(|it| claim_labels(&block[0], it));
    }
}
