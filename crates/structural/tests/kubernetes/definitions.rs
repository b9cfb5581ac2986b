//! Which schemas are admitted.

use elevon_structural::check_schema;
use serde_json::json;

use crate::server::{CRDS, Comparison, JSON, as_causes, cases, causes, crd, request};

/// Kubernetes quotes a faulty rule as a Go struct, and we as its text.
fn without_rule(cause: String) -> String {
    let start = ["messageExpression compilation", "compilation failed", "cel expression", "messageExpression must"]
        .iter()
        .find_map(|detail| cause.find(&format!(": {detail}")));
    start
        .zip(cause.find("Invalid value"))
        .map_or(cause.clone(), |(start, value)| [&cause[..value], &cause[start..]].concat())
}

#[test]
fn schemas_get_the_same_answers() {
    let file = cases(include_str!("definitions.yaml"));
    let fields =
        file["fields"].as_array().unwrap().iter().map(|field| json!({"type": "object", "properties": {"spec": field}}));
    let rules = file["rules"].as_array().unwrap().iter().map(|rule| {
        let mut spec = file["ruled"].clone();
        spec["x-kubernetes-validations"] = json!([if rule.is_string() { json!({"rule": rule}) } else { rule.clone() }]);
        json!({"type": "object", "properties": {"spec": spec}})
    });
    let mut comparison = Comparison::default();
    for schema in file["roots"].as_array().unwrap().iter().cloned().chain(fields).chain(rules) {
        let mut definition = crd("definitions.test", &schema);
        definition["spec"]["versions"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|version| version["subresources"] = json!(null));
        let theirs = causes(&request("POST", &format!("{CRDS}?dryRun=All"), JSON, &definition));
        let ours = as_causes(&check_schema(&schema, "spec.validation.openAPIV3Schema"));
        let [ours, theirs] = [ours, theirs].map(|causes| causes.into_iter().map(without_rule).collect::<Vec<_>>());
        comparison.add(schema.pointer("/properties/spec/x-kubernetes-validations").unwrap_or(&schema), ours, theirs);
    }
    comparison.assert_none();
}
