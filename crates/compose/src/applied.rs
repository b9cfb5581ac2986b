//! Whether an object that we apply is right already, so that it need not be written.
//!
//! Holding every wanted field is not enough, since a field may have been dropped since. So each write stamps the
//! object with a digest of what was wanted.

use elevon_model::{
    FieldPath,
    json::{digest, members, merge_patch, same},
};
use serde_json::Value;

const STAMP: &str = "elevon.dev/applied";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Right,
    Wrong,
    /// It holds all that is wanted, but someone else last applied it. Only a dry run can tell.
    Unstamped,
}

/// What is sent to the server for one object.
pub struct Wanted {
    pub object: Value,
    stamp: String,
}

impl Wanted {
    /// Leaves out what belongs to the server, which a function may have copied from an observed object.
    pub fn new(mut object: Value) -> Self {
        remove_stamp(&mut object);
        object.as_object_mut().map(|object| object.remove("status"));
        if let Some(metadata) = object["metadata"].as_object_mut() {
            const KEPT: [&str; 7] =
                ["name", "namespace", "generateName", "labels", "annotations", "ownerReferences", "finalizers"];
            metadata.retain(|name, _| KEPT.contains(&name.as_str()));
        }
        // A digest of a Secret's values, where more people may read metadata, would let them be guessed.
        let stamp = if object["kind"] == "Secret" { digest(&outline(&object)) } else { digest(&object) };
        Self { object, stamp }
    }

    pub fn standing(&self, live: &Value) -> Standing {
        match live["metadata"]["annotations"][STAMP].as_str() {
            _ if !contains(live, &self.object) => Standing::Wrong,
            Some(stamp) if stamp == self.stamp => Standing::Right,
            Some(_) => Standing::Wrong,
            None => Standing::Unstamped,
        }
    }

    /// A list is applied whole, so what was resolved from a reference or a selector inside it has to be sent back.
    pub fn keep_resolved(&mut self, live: &Value) {
        if let Some(spec) = self.object.get_mut("spec") {
            keep_resolved(spec, &live["spec"], false);
        }
    }

    pub fn stamped(mut self) -> Value {
        self.object["metadata"]["annotations"][STAMP] = self.stamp.into();
        self.object
    }
}

pub fn remove_stamp(object: &mut Value) {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return };
    let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) else { return };
    if annotations.remove(STAMP).is_some() && annotations.is_empty() {
        metadata.remove("annotations");
    }
}

/// The paths at which two states of an object differ, but for what only the server or Elevon keeps.
pub fn differences(before: &Value, after: &Value) -> Vec<String> {
    fn leaves(patch: &Value, at: &FieldPath) -> Vec<String> {
        match patch {
            Value::Object(fields) => fields.iter().flat_map(|(name, field)| leaves(field, &at.field(name))).collect(),
            _ => vec![at.to_string()],
        }
    }
    let [before, after] = [before, after].map(|it| Wanted::new(it.clone()).object);
    merge_patch(&before, &after).map(|patch| leaves(&patch, &FieldPath::default())).unwrap_or_default()
}

fn outline(value: &Value) -> Value {
    if value.is_object() { members(value).map(|(name, value)| (name, outline(value))).collect() } else { Value::Null }
}

/// Whether `live` holds all that `wanted` says. Others may have added fields, also inside a list's items.
fn contains(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_) | Value::Null, Value::Object(wanted)) => {
            wanted.iter().all(|(name, wanted)| match (name.as_str(), &live[name], wanted) {
                // These are sets, to which others add.
                ("ownerReferences" | "finalizers", Value::Array(live), Value::Array(wanted)) => {
                    wanted.iter().all(|it| live.contains(it))
                }
                (_, live, _) => contains(live, wanted),
            })
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(a, b)| contains(a, b))
        }
        (_, Value::Null) => true,
        _ => same(live, wanted),
    }
}

fn keep_resolved(wanted: &mut Value, live: &Value, in_list: bool) {
    match wanted {
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(index, item)| keep_resolved(item, &live[index], true))
        }
        Value::Object(fields) => {
            let unchanged =
                fields.iter().filter(|(name, value)| in_list && contains(&live[name], value) && !live[name].is_null());
            let pointers: Vec<_> = unchanged.filter_map(|(name, _)| pointed_at(name)).map(stem).collect();
            fields.iter_mut().for_each(|(name, field)| keep_resolved(field, &live[name], in_list));
            // `subnetIdSelector` resolves to `subnetIdRefs` and `subnetIds`; sometimes the last has a prefix.
            let is_resolved = |name: &str| {
                let stem = stem(pointed_at(name).unwrap_or(name));
                !name.ends_with("Selector") && pointers.iter().any(|pointer| stem.ends_with(pointer))
            };
            for (name, value) in members(live).filter(|(name, _)| !pointers.is_empty() && is_resolved(name)) {
                fields.entry(name).or_insert_with(|| value.clone());
            }
        }
        _ => {}
    }
}

fn pointed_at(name: &str) -> Option<&str> {
    ["Selector", "Refs", "Ref"].iter().find_map(|suffix| name.strip_suffix(suffix)).filter(|it| !it.is_empty())
}

fn stem(name: &str) -> String {
    name.trim_end_matches('s').to_lowercase()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn wanted(spec: Value) -> Wanted {
        Wanted::new(json!({"kind": "K", "metadata": {"name": "a"}, "spec": spec}))
    }

    #[test]
    fn a_dropped_field_is_a_change() {
        let live = wanted(json!({"a": 1, "b": 2})).stamped();
        assert_eq!(wanted(json!({"a": 1, "b": 2})).standing(&live), Standing::Right);
        assert_eq!(wanted(json!({"a": 1})).standing(&live), Standing::Wrong);
        assert_eq!(wanted(json!({"a": 1})).standing(&wanted(json!({"a": 1, "b": 2})).object), Standing::Unstamped);
    }

    #[test]
    fn what_a_selector_in_a_list_has_resolved_is_kept_until_the_selector_changes() {
        let selector = |zone| json!({"matchLabels": {"zone": zone}});
        let resolved = json!({"subnetIdSelector": selector("a"), "subnetIdRefs": [{"name": "a"}], "subnetIds": ["s-1"], "port": 1});
        let kept = |zone| {
            let mut wanted = wanted(json!({"vpc": [{"subnetIdSelector": selector(zone)}]}));
            wanted.keep_resolved(&json!({"spec": {"vpc": [resolved]}}));
            Vec::from_iter(members(&wanted.object["spec"]["vpc"][0]).map(|it| it.0.clone()))
        };
        assert_eq!(kept("a"), ["subnetIdRefs", "subnetIdSelector", "subnetIds"]);
        assert_eq!(kept("b"), ["subnetIdSelector"]);
    }

    fn document() -> impl Strategy<Value = Value> {
        (0..3).prop_map(Value::from).prop_recursive(3, 20, 3, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::btree_map("a|as|aRef|aSelector|b", inner, 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn one_write_makes_an_object_right_and_only_for_that_wish(spec in document(), live in document(), other in document()) {
            let mut first = wanted(spec.clone());
            first.keep_resolved(&json!({"spec": live}));
            let written = first.stamped();
            prop_assert_eq!(wanted(spec.clone()).standing(&written), Standing::Right);
            prop_assert_eq!(wanted(other.clone()).standing(&written) == Standing::Right, other == spec);
        }
    }
}
