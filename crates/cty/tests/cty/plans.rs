use elevon_cty::{Block, Step, Value, display_path};
use serde_json::{Value as Json, json};

fn server() -> Block {
    let rule = json!({"attributes": {
        "port": {"type": "number", "required": true},
        "id": {"type": "string", "computed": true},
        "key": {"type": "string", "optional": true, "sensitive": true},
    }});
    serde_json::from_value(json!({
        "attributes": {
            "id": {"type": "string", "computed": true},
            "name": {"type": "string", "required": true},
            "public": {"type": "bool", "optional": true},
            "tags": {"type": ["map", "string"], "optional": true},
            "password": {"type": "string", "optional": true, "write_only": true},
            "backup": {
                "type": ["object", {"days": "number"}], "optional": true, "computed": true,
                "nested": {"nesting": "single", "attributes": {"days": {"type": "number", "optional": true}}},
            },
        },
        "blocks": {"rule": {"nesting": "set", "block": rule}, "listener": {"nesting": "list", "block": rule}},
    }))
    .unwrap()
}

fn value(json: Json) -> Value {
    server().value_from_json(&json).unwrap()
}

fn attribute(name: &str) -> Vec<Step> {
    vec![Step::Attribute(name.into())]
}

/// Each change as its path, whether it is sensitive, and whether it forces replacement.
fn changes(prior: &Value, planned: &Value, replace: &[Vec<Step>]) -> Vec<(String, bool, bool)> {
    let changes = server().changes(prior, planned, replace);
    changes.iter().map(|it| (display_path(&it.path), it.sensitive, it.forces_replacement)).collect()
}

#[test]
fn json_is_conformed_leniently() {
    let conformed = value(json!({"name": 7, "public": "true", "other": 1, "listener": {"port": "80"}})).to_json();
    let expected = json!({
        "id": null, "name": "7", "public": true, "tags": null, "password": null, "backup": null,
        "rule": [], "listener": [{"port": 80, "id": null, "key": null}],
    });
    assert_eq!(conformed, expected);
    let error = server().value_from_json(&json!({"listener": [{"port": "http"}]})).unwrap_err();
    assert_eq!(error.to_string(), "listener[0].port: expected a number");
}

#[test]
fn a_proposal_keeps_what_the_plugin_computed() {
    let prior = value(json!({
        "id": "1", "name": "a", "public": true, "backup": {"days": 7},
        "rule": [{"port": 80, "id": "r80"}, {"port": 22, "id": "r22"}], "listener": [{"port": 1, "id": "l1"}],
    }));
    let config = value(json!({
        "name": "b", "password": "p", "rule": [{"port": 443}, {"port": 80}], "listener": [{"port": 2}, {"port": 3}],
    }));
    let expected = value(json!({
        "id": "1", "name": "b",
        "rule": [{"port": 80, "id": "r80"}, {"port": 443}], "listener": [{"port": 2, "id": "l1"}, {"port": 3}],
    }));
    assert_eq!(server().proposed(&prior, &config), expected);
    assert_eq!(server().proposed(&Value::Null, &config), server().without_write_only(&config));
    assert_eq!(server().proposed(&prior, &Value::Null), Value::Null);
}

#[test]
fn a_change_names_the_leaf_and_ignores_the_order_of_sets() {
    let prior = value(json!({"tags": {"a": "1"}, "rule": [{"port": 1}, {"port": 2}], "listener": [{"port": 1}]}));
    let planned = value(json!({"tags": {"a": "2"}, "rule": [{"port": 2}, {"port": 1}], "listener": [{"port": 2}]}));
    assert_eq!(
        changes(&prior, &planned, &[attribute("name"), attribute("listener")]),
        [("listener[0].port".into(), false, true), ("tags[\"a\"]".into(), false, false)]
    );
}

#[test]
fn a_change_that_holds_a_secret_is_sensitive() {
    let planned = value(json!({"rule": [{"port": 1, "key": "k"}], "listener": [{"port": 1}]}));
    let expected = [("listener".into(), false, false), ("rule".into(), true, false)];
    assert_eq!(changes(&value(json!({})), &planned, &[]), expected);
    assert_eq!(changes(&Value::Null, &planned, &[attribute("rule")]), expected, "a create replaces nothing");
}

#[test]
fn a_write_only_attribute_can_force_replacement_unseen() {
    let state = value(json!({"name": "a"}));
    assert_eq!(changes(&state, &state, &[attribute("password")]), [("password".into(), true, true)]);
}

#[test]
fn secrets_are_found_at_any_depth() {
    let config = value(json!({"name": "a", "password": "p", "rule": [{"key": "k"}], "listener": [{"key": ""}]}));
    assert_eq!(server().secrets(&config), ["k", "p"]);
}

#[test]
fn legacy_blocks_are_never_null_and_stay_unknown() {
    let mut repaired = Value::Object([("listener".into(), Value::Unknown), ("rule".into(), Value::Null)].into());
    server().normalise_legacy(&mut repaired);
    assert_eq!(repaired.to_json()["rule"], json!([]));
    assert_eq!(repaired.get("listener"), &Value::Unknown);
}
