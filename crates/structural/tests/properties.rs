//! Laws that must hold for any input, and the limits on hostile ones.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use elevon_structural::{
    JsonPath, Schema,
    apply::{FieldManager, Versions, changes_only_times},
    check_schema, patch,
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

/// `spec.rule` is a list of one in v1, and an object in v2.
struct Singletons;

impl Versions for Singletons {
    fn schema(&self, api_version: &str) -> Option<Arc<Schema>> {
        let text = json!({"type": "string"});
        let block = json!({"type": "object", "properties": {"a": text, "b": text}});
        let rule = if api_version == "test/v1" { json!({"type": "array", "items": block}) } else { block };
        Some(Arc::new(Schema::compile(&with_spec(json!({"type": "object", "properties": {
            "rule": rule,
            "set": {"type": "array", "items": text, "x-kubernetes-patch-strategy": "merge"},
            "free": {"x-kubernetes-preserve-unknown-fields": true},
        }})))))
    }

    fn convert(&self, object: &Value, api_version: &str) -> Option<Value> {
        let mut object = object.clone();
        object["apiVersion"] = api_version.into();
        self.schema(api_version)?.coerce_singletons(&mut object);
        Some(object)
    }
}

fn with_spec(spec: Value) -> Value {
    json!({"type": "object", "properties": {"spec": spec}})
}

fn try_apply(
    manager: &str,
    api_version: &str,
    live: Option<&Value>,
    spec: &Value,
    force: bool,
) -> Result<Value, String> {
    let now = jiff::Timestamp::UNIX_EPOCH;
    let fields =
        FieldManager { versions: &Singletons, api_version, manager, subresource: "", status_is_subresource: true, now };
    let live = live.map(|live| Singletons.convert(live, api_version).unwrap());
    let config = json!({"apiVersion": api_version, "kind": "Thing", "spec": spec});
    let mut applied = fields.apply(live.as_ref(), &config, force).map_err(|error| error.to_string())?;
    Singletons.schema(api_version).unwrap().prune(&mut applied);
    Ok(applied)
}

fn apply(manager: &str, live: Option<&Value>, spec: &Value) -> Value {
    try_apply(manager, "test/v2", live, spec, true).unwrap()
}

/// Objects in it are never empty, since an apply cannot tell an empty one from one that others have emptied.
fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![(0..3).prop_map(Value::from), "[xy]".prop_map(Value::from)];
    leaf.prop_recursive(3, 16, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("a|b|spec|rule|set|metadata", inner, 1..3).prop_map(|fields| json!(fields)),
        ]
    })
}

fn any_spec() -> impl Strategy<Value = Value> {
    let set = prop::sample::subsequence(vec!["p", "q", "r", "s"], 1..=4).prop_shuffle();
    (prop::collection::btree_map("[ab]", "[xy]", 1..3), set, any_json())
        .prop_map(|(rule, set, free)| json!({"rule": rule, "set": set, "free": {"a": free}}))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn applying_twice_changes_nothing(theirs in any_spec(), ours in any_spec()) {
        let once = apply("us", Some(&apply("them", None, &theirs)), &ours);
        prop_assert!(changes_only_times(&once, &try_apply("us", "test/v2", Some(&once), &ours, false).unwrap()));
    }

    #[test]
    fn a_sole_applier_gets_exactly_its_last_configuration(first in any_spec(), second in any_spec()) {
        prop_assert_eq!(apply("us", Some(&apply("us", None, &first)), &second), apply("us", None, &second));
    }

    #[test]
    fn a_strategic_merge_keeps_the_patch_in_order_and_loses_nothing(live in any_spec(), change in any_spec()) {
        let schema = Singletons.schema("test/v2").unwrap();
        let merged = patch::strategic(&schema, json!({"spec": live}), &json!({"spec": change})).unwrap();
        let [merged, live, change] = [&merged["spec"], &live, &change].map(|spec| spec["set"].as_array().unwrap());
        prop_assert!(merged.iter().filter(|item| change.contains(item)).eq(change));
        prop_assert!(merged.iter().filter(|item| !change.contains(item)).eq(live.iter().filter(|item| !change.contains(item))));
    }

    #[test]
    fn pruning_is_final(mut object in any_json()) {
        let schema = Singletons.schema("test/v1").unwrap();
        schema.coerce_singletons(&mut object);
        schema.prune(&mut object);
        let once = object.clone();
        prop_assert_eq!((schema.prune(&mut object), object), (vec![], once));
    }

    #[test]
    fn a_path_finds_only_parts_of_the_object(path in r#"(\.a|\.b|\.\.|\.\*|\[-?[0-2]?:?\]|\[\?\(@\.a==1\)\]|[\[\]'\\é]){0,5}"#, object in any_json()) {
        for found in JsonPath::parse(&path).iter().flat_map(|path| path.find(&object)) {
            prop_assert!(object.to_string().contains(&found.to_string()));
        }
    }
}

#[test]
fn owners_in_versions_of_different_shapes_still_meet() {
    let old = try_apply("old", "test/v1", None, &json!({"rule": [{"a": "x"}]}), false).unwrap();
    let conflict = try_apply("new", "test/v2", Some(&old), &json!({"rule": {"a": "y"}}), false);
    assert_eq!(conflict.unwrap_err(), r#"Apply failed with 1 conflict: conflict with "old": .spec.rule"#);
    let moved = try_apply("old", "test/v2", Some(&old), &json!({"set": ["p"]}), false).unwrap();
    assert_eq!(moved["spec"], json!({"set": ["p"]}));
}

#[test]
fn kubectl_takes_over_from_its_client_side_self() {
    let annotation = "kubectl.kubernetes.io/last-applied-configuration";
    let mut live = json!({"apiVersion": "test/v2", "kind": "Thing", "spec": {"rule": {"a": "x", "b": "x"}}});
    live["metadata"] = json!({"annotations": {annotation: live.to_string()}});
    live["spec"]["rule"]["b"] = "edited".into();
    let taken = try_apply("kubectl", "test/v2", Some(&live), &json!({"rule": {"a": "y"}}), false).unwrap();
    assert!(taken["metadata"]["annotations"][annotation].as_str().unwrap().contains(r#"{"a":"y"}"#));
    let refused = try_apply("kubectl", "test/v2", Some(&live), &json!({"rule": {"a": "y", "b": "y"}}), false);
    assert!(
        refused.unwrap_err().ends_with(r#"1 conflict: conflict with "before-first-apply" using test/v2: .spec.rule.b"#)
    );
}

#[test]
fn a_rule_that_loops_too_long_is_stopped() {
    let rules = json!([{"rule": "self.all(a, self.all(b, true))"}, {"rule": "false"}]);
    let source = with_spec(
        json!({"type": "array", "maxItems": 1000, "items": {"type": "integer"}, "x-kubernetes-validations": rules}),
    );
    assert_eq!(check_schema(&source, "schema"), []);
    let errors = Schema::compile(&source).validate(&json!({"spec": vec![0; 1000]}), None);
    assert!(matches!(&errors[..], [only] if only.detail.contains("actual cost limit exceeded")), "{errors:?}");
}

#[test]
fn deep_rules_run_or_are_refused_on_an_ordinary_stack() {
    for (depth, is_admitted) in [(20, true), (90, true), (5000, false)] {
        let rule = format!("{}self{} > 0", "-(-(".repeat(depth / 4), "))".repeat(depth / 4));
        let rule = format!("{}{rule}{}", "(".repeat(depth / 2), ")".repeat(depth / 2));
        let rule = format!("{rule} && self{} > 0", " + self".repeat(depth));
        let source = with_spec(json!({"type": "integer", "x-kubernetes-validations": [{"rule": rule}]}));
        assert_eq!(check_schema(&source, "schema").is_empty(), is_admitted, "{depth}");
        assert_eq!(Schema::compile(&source).validate(&json!({"spec": 1}), None).is_empty(), is_admitted, "{depth}");
    }
}
