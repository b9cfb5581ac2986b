use elevon_functions::{ENVIRONMENT_KEY, Prepared, Response, Severity};

use crate::{names, request, said, yaml};

fn run(spec: &str, given: &str) -> Response {
    Prepared::from_resources_mode(&yaml(spec)).unwrap().run(&request(given))
}

#[test]
fn the_defaults_and_spellings_of_crossplane_1_hold() {
    let spec = "
environment: {patches: [{type: ToCompositeFieldPath, fromFieldPath: tier, toFieldPath: spec.tier}]}
resources:
- base: {kind: K, metadata: {name: ignored}}
  patches:
  - {fromFieldPath: spec.size, toFieldPath: size, transforms: [{type: math, math: {multiply: 1000000}}, {type: string, string: {fmt: '%dB'}}]}
  - {fromFieldPath: spec.zones, toFieldPath: joined, transforms: [{type: string, string: {type: Join, join: {separator: ', '}}}]}
  - {fromFieldPath: spec.tier, toFieldPath: tier, unknown: pruned}
- base: {kind: K, zones: [base]}
  patches: [{fromFieldPath: spec.zones, toFieldPath: zones, policy: {mergeOptions: {appendSlice: true}}}]
  connectionDetails: [{fromConnectionSecretKey: password}, {name: port, value: '5432'}]";
    let given = "
xr: {spec: {size: 2, zones: [a, b]}}
context: {apiextensions.crossplane.io/environment: {tier: gold}}
observed: {resource-1: {zones: [live, a], status: {conditions: [{type: Ready, status: 'True'}]}}}";
    let response = run(spec, given);
    let (resources, composite) = (&response.desired.resources, &response.desired.composite);
    assert_eq!(
        resources["resource-0"].object,
        yaml("{kind: K, metadata: {}, size: 2000000B, joined: 'a, b', tier: gold}")
    );
    assert_eq!(
        (&resources["resource-1"].object["zones"], resources["resource-1"].ready),
        (&yaml("[live, a, base, b]"), Some(true))
    );
    assert_eq!(Vec::from_iter(composite.connection_details.keys()), ["password", "port"]);
    assert_eq!(composite.object["spec"], yaml("tier: gold"));
}

#[test]
fn a_patch_that_fails_holds_up_only_its_own_resource() {
    let broken =
        "base: {kind: K, size: 1}, patches: [{fromFieldPath: size, transforms: [{type: map, map: {small: 2}}]}]";
    let spec =
        format!("resources: [{{name: new, {broken}}}, {{name: old, {broken}}}, {{name: other, base: {{kind: K}}}}]");
    let response = run(&spec, "{xr: {size: huge}, observed: {old: {size: 2}}}");
    assert_eq!((names(&response), response.desired.composite.ready), (vec!["old", "other"], Some(false)));
    assert_eq!(response.desired.resources["old"].object["size"], 2);
    assert_eq!((said(&response, Severity::Warning).len(), said(&response, Severity::Fatal).len()), (2, 0));
}

#[test]
fn the_environment_has_its_defaults_without_any_config() {
    assert!(Prepared::from_resources_environment(&yaml("environment: {patches: []}")).is_none());
    let step =
        Prepared::from_resources_environment(&yaml("environment: {defaultData: {tier: basic}}")).unwrap().unwrap();
    assert_eq!(step.run(&request("{}")).context[ENVIRONMENT_KEY]["tier"], "basic");
}
