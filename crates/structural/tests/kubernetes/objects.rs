//! Pruning, defaulting and validation of objects, with CEL.

use elevon_structural::{Schema, check_schema, meta, names::NameRule, patch};
use serde_json::{Value, json};

use crate::server::{Comparison, JSON, as_causes, cases, causes, install, request};

fn thing(group: &str, name: &str, content: &Value) -> Value {
    let mut object = content.clone();
    object["apiVersion"] = format!("{group}/v1").into();
    object["kind"] = "Thing".into();
    if object["metadata"]["name"].is_null() {
        object["metadata"]["name"] = name.into();
    }
    object
}

fn installed(group: &str, source: &Value) -> Schema {
    install(group, source);
    assert_eq!(as_causes(&check_schema(source, "schema")), [""; 0]);
    Schema::compile(source)
}

fn settled(schema: &Schema, mut object: Value) -> Value {
    schema.prune(&mut object);
    schema.apply_defaults(&mut object);
    object
}

#[test]
fn creates_get_the_same_answers() {
    let file = cases(include_str!("objects.yaml"));
    let schema = installed("objects.test", &file["schema"]);
    let mut comparison = Comparison::default();
    for case in file["creates"].as_array().unwrap() {
        let object = thing("objects.test", "a", case);
        let theirs = request("POST", "/apis/objects.test/v1/things?dryRun=All", JSON, &object);
        let ours = settled(&schema, object);
        let errors = [meta::validate(&ours, false, NameRule::Subdomain), schema.validate(&ours, None)].concat();
        comparison.add(case, as_causes(&errors), causes(&theirs));
        if let Ok(theirs) = theirs {
            comparison.add(case, &ours["spec"], &theirs["spec"]);
        }
    }
    comparison.assert_none();
}

#[test]
fn updates_run_transition_rules_and_tolerate_old_faults() {
    let file = cases(include_str!("updates.yaml"));
    let (group, updates) = ("updates.test", file["updates"].as_array().unwrap());
    let things = format!("/apis/{group}/v1/things");
    install(group, &json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
    let live = request("POST", &things, JSON, &thing(group, "a", &file["stored"])).unwrap();
    crate::server::tighten(group, &file["schema"], &thing(group, "b", &file["stored"]));

    let schema = Schema::compile(&file["schema"]);
    let mut comparison = Comparison::default();
    for change in updates {
        let subresource = if change.get("status").is_some() { "/status" } else { "" };
        let theirs =
            request("PATCH", &format!("{things}/a{subresource}?dryRun=All"), "application/merge-patch+json", change);
        let ours = settled(&schema, patch::merge(live.clone(), change).unwrap());
        let errors = match subresource {
            "" => [meta::validate_update(&ours, &live), schema.validate(&ours, Some(&live))].concat(),
            _ => schema.validate_status(&ours, &live),
        };
        comparison.add(change, as_causes(&errors), causes(&theirs));
    }
    comparison.assert_none();
}

#[test]
fn expressions_have_the_same_values() {
    let file = cases(include_str!("expressions.yaml"));
    let rules =
        |list: &str| file[list].as_array().unwrap().iter().map(|rule| json!({"rule": rule})).collect::<Vec<_>>();
    let mut spec = file["schema"].clone();
    spec["x-kubernetes-validations"] = [rules("hold"), rules("fail")].concat().into();
    let schema = installed("expressions.test", &json!({"type": "object", "properties": {"spec": spec}}));

    let object = thing("expressions.test", "a", &json!({"spec": file["value"]}));
    let theirs = causes(&request("POST", "/apis/expressions.test/v1/things", JSON, &object));
    let ours = as_causes(&schema.validate(&object, None));
    let only = |these: &[String], others: &[String]| {
        these.iter().filter(|cause| !others.contains(cause)).cloned().collect::<Vec<_>>()
    };
    assert!(ours == theirs, "ours alone: {:#?}\ntheirs alone: {:#?}", only(&ours, &theirs), only(&theirs, &ours));
    assert_eq!(ours.len(), rules("fail").len(), "{ours:#?}");
}
