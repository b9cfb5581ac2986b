//! The table against the real plugin's schemas. No plugin is configured, so no cloud is called.

use elevon_cty::Block;
use elevon_managed::{Catalog, upbound::Cloud};
use elevon_plugins::ResourceType;
use elevon_structural::check_schema;
use serde_json::Value;

use super::{EXAMPLE, bucket, manifest};
use crate::{dialect::schemas, harness::elevon};

const TABLE: &str = include_str!("../../../../managed/data/connector.jsonl");

fn has(block: &Block, path: &str) -> bool {
    match path.split_once('.') {
        Some((name, rest)) => block.blocks.get(name).is_some_and(|nested| has(&nested.block, rest)),
        None => block.attributes.contains_key(path) || block.blocks.contains_key(path),
    }
}

#[test]
fn every_kind_has_a_definition_that_a_server_accepts() {
    let (schemas, kinds) = (schemas(Cloud::Gcp), Catalog::Connector.tabled_kinds());
    assert_eq!(kinds.len(), 469);
    for kind in kinds {
        let types = elevon_controllers::plugin_types(&kind, &schemas).unwrap();
        let crd = kind.crd(&Vec::from_iter(types.iter().map(ResourceType::block)));
        let errors = check_schema(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], "schema");
        assert!(errors.is_empty(), "{}: {errors:?}", kind.definition_name());
    }
}

/// What is no attribute of the plugin's would be dropped on its way there.
#[test]
fn every_field_leads_to_an_attribute() {
    let schemas = schemas(Cloud::Gcp);
    for row in TABLE.lines().map(|line| line.parse::<Value>().unwrap()) {
        for variant in row["variants"].as_array().into_iter().flatten() {
            let resource = schemas.resource(variant["tf"].as_str().unwrap()).unwrap();
            let entries =
                ["fields", "containers"].iter().filter_map(|it| variant[it].as_object()).flat_map(|it| it.values());
            let paths = entries
                .map(|entry| &entry["tf"])
                .chain(["name", "serverId", "labels", "projectNumber"].map(|it| &variant[it]));
            for path in paths.filter_map(Value::as_str).filter(|path| !path.starts_with('$')) {
                assert!(has(resource.block(), path), "{}: {path}", row["kind"]);
            }
            if let Some(iam) = variant["iam"]["tf"].as_str() {
                let listing = schemas.data_source(&format!("{iam}_policy")).unwrap();
                assert!(variant["iam"]["set"].as_object().unwrap().keys().all(|it| has(listing.block(), it)), "{iam}");
            }
        }
    }
}

#[test]
fn validate_passes_the_example_and_names_what_is_wrong() {
    let validate = |args: &[&str], input: &str| elevon_testkit::run(elevon(&["validate"]).args(args), input);
    validate(&["-R", "-f", &format!("{EXAMPLE}/namespaces"), "-f", &format!("{EXAMPLE}/setup.yaml")], "").success();
    let member = |spec: &str| manifest("iam/IAMPolicyMember", "m", "", &format!("role: roles/viewer, {spec}"));
    let cases = [
        (bucket("b", "deletion-policy=keep", ""), "is not one of delete, abandon, retain"),
        (bucket("b", "", "locaton: US"), "Did you mean location?"),
        (manifest("sql/SQLUser", "u", "", "instanceRef: {name: i}, password: {}"), "needs either value or valueFrom"),
        (manifest("compute/ComputeAddress", "a", "", ""), "spec.location"),
        (member("resourceRef: {kind: Project}, member: ana@example.com"), "Say what it is, as in user:EMAIL"),
        (member("resourceRef: {kind: Projet}, member: allUsers"), "Did you mean Project?"),
        (manifest("serviceusage/ServiceIdentity", "i", "", ""), "tofu://hashicorp/google-beta"),
        (manifest("storage/StorageControlProjectIntelligenceConfig", "i", "", ""), "of google.m.elevon.dev"),
    ];
    let manifests: Vec<_> = cases.iter().map(|(manifest, _)| manifest.as_str()).collect();
    let reviews: Vec<Value> =
        serde_json::from_str(&validate(&["-o", "json", "-f", "-"], &manifests.join("\n---\n")).stdout).unwrap();
    assert_eq!(reviews.len(), cases.len());
    for (review, (_, complaint)) in reviews.iter().zip(&cases) {
        assert!(review["problems"].to_string().contains(complaint), "{review}");
    }
}
