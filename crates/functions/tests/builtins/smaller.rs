use elevon_functions::{Builtin, ENVIRONMENT_KEY, EXTRA_RESOURCES_KEY, Matching, Request, Severity};
use elevon_model::Truth;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::Value;

use crate::{names, problems, request, run, said, yaml};

#[test]
fn auto_ready_knows_conditions_and_the_kinds_of_kubernetes() {
    let deployment = |available| {
        format!(
            "{{apiVersion: apps/v1, kind: Deployment, status: {{updatedReplicas: 1, availableReplicas: {available}, conditions: [{{type: Available, status: 'True'}}]}}}}"
        )
    };
    for (object, expected) in [
        ("{status: {conditions: [{type: Ready, status: 'True'}]}}".into(), Some(true)),
        ("{status: {conditions: [{type: Synced, status: 'True'}]}}".into(), None),
        ("{apiVersion: v1, kind: ConfigMap}".into(), Some(true)),
        ("{apiVersion: v1, kind: Service, spec: {type: LoadBalancer}}".into(), None),
        (
            "{apiVersion: batch/v1, kind: Job, status: {conditions: [{type: Complete, status: 'True'}]}}".into(),
            Some(true),
        ),
        (deployment(1), Some(true)),
        (deployment(0), None),
        ("{apiVersion: a.org/v1, kind: Custom, status: {up: 0}}".into(), Some(false)),
    ] {
        let input = "celHealthCheckCustomization: {a.org_v1_Custom: object.status.up > 0}";
        let response =
            run(Builtin::AutoReady, input, &format!("{{observed: {{a: {object}}}, desired: {{a: {{}}, new: {{}}}}}}"));
        assert_eq!(
            [response.desired.resources["a"].ready, response.desired.resources["new"].ready],
            [expected, None],
            "{object}"
        );
    }
}

#[test]
fn dummy_lays_its_response_over_what_is_desired() {
    let input = "response:
  desired: {composite: {resource: {status: {a: 1}}, connection_details: {k: dg==}}, resources: {b: {resource: {kind: K}, ready: READY_TRUE}}}
  results: [{severity: SEVERITY_NORMAL, message: hello}]
  conditions: [{type: T, status: 3, reason: R}]
  context: {new: 2}";
    let response = run(Builtin::Dummy, input, "{desired: {a: {}}, context: {old: 1}}");
    assert_eq!((names(&response), response.desired.resources["b"].ready), (vec!["a", "b"], Some(true)));
    assert_eq!(response.desired.composite.connection_details["k"], b"v");
    assert_eq!((said(&response, Severity::Normal), response.conditions[0].status), (vec!["hello"], Truth::False));
    assert_eq!(Value::from(response.context), yaml("{old: 1, new: 2}"));
}

#[test]
fn environment_configs_asks_and_then_merges_in_order() {
    let input = "spec:
  defaultData: {size: 0, kept: default}
  environmentConfigs:
  - {ref: {name: base}, toFieldPath: nested.base}
  - {type: Selector, selector: {mode: Multiple, sortByFieldPath: data.size, maxMatch: 2, matchLabels: [{key: tier, valueFromFieldPath: tier}]}}";
    let asking = run(Builtin::EnvironmentConfigs, input, "xr: {tier: gold}");
    assert_eq!(
        asking.requirements.resources["environment-config-1"].matching,
        Matching::Labels([("tier".into(), "gold".into())].into())
    );
    assert!(asking.context.is_empty());

    let answered = |base| {
        let found = "[{data: {size: 30}}, {data: {size: 10, a: 1}}, {data: {size: 20}}]";
        run(
            Builtin::EnvironmentConfigs,
            input,
            &format!(
                "{{xr: {{tier: gold}}, required: {{environment-config-0: {base}, environment-config-1: {found}}}}}"
            ),
        )
    };
    assert_eq!(
        answered("[{data: {b: 2}}]").context[ENVIRONMENT_KEY],
        yaml(
            "{apiVersion: internal.crossplane.io/v1alpha1, kind: Environment, size: 20, a: 1, kept: default, nested: {base: {b: 2}}}"
        )
    );
    assert!(
        said(&answered("[]"), Severity::Fatal)[0]
            .starts_with(r#"spec.environmentConfigs[0]: EnvironmentConfig "base" does not exist"#)
    );
}

#[test]
fn extra_resources_shares_what_it_finds() {
    let input = "spec:
  policy: {resolution: Optional}
  extraResources:
  - {apiVersion: v1, kind: ConfigMap, into: optional, ref: {name: a}, namespace: team}
  - {apiVersion: v1, kind: Node, into: nodes, type: Selector, selector: {minMatch: 2, matchLabels: [{type: Value, key: a, value: b}]}}";
    let answered = |nodes| run(Builtin::ExtraResources, input, &format!("required: {{optional: [], nodes: {nodes}}}"));
    let response = answered("[{metadata: {name: b}}, {metadata: {name: a}}]");
    assert_eq!(response.context[EXTRA_RESOURCES_KEY], yaml("nodes: [{metadata: {name: a}}, {metadata: {name: b}}]"));
    assert_eq!(response.requirements.resources["optional"].namespace.as_deref(), Some("team"));
    assert_eq!(
        said(&answered("[{}]"), Severity::Fatal),
        [r#"extra resources "nodes": at least 2 of kind Node must have the labels, and 1 do"#]
    );
}

#[test]
fn sequencer_holds_back_only_what_does_not_exist() {
    let input = yaml(
        "{enableDeletionSequencing: true, resetCompositeReadiness: true, rules: [{sequence: [vpc, subnet-.*, db]}]}",
    );
    let mut request = request(
        "observed: {vpc: {kind: VPC, metadata: {name: v}}, subnet-a: {kind: Subnet, metadata: {name: a}}}
desired: {vpc: {}, subnet-a: {}, subnet-b: {}, db: {}}",
    );
    let step = Builtin::Sequencer.prepare(Some(&input)).unwrap();
    let waiting = step.run(&request);
    assert_eq!(
        (names(&waiting), waiting.desired.composite.ready),
        (vec!["subnet-a", "subnet-a-vpc-usage", "vpc"], Some(false))
    );
    assert_eq!(said(&waiting, Severity::Normal)[0], r#""subnet-.*" waits, because "vpc" is not ready (0 of 1)"#);
    let usage = &waiting.desired.resources["subnet-a-vpc-usage"].object;
    assert_eq!(
        [&usage["kind"], &usage["spec"]["of"]["kind"], &usage["spec"]["by"]["kind"]],
        ["ClusterUsage", "VPC", "Subnet"]
    );

    request.desired.resources.get_mut("vpc").unwrap().ready = Some(true);
    assert_eq!(names(&step.run(&request)), ["subnet-a", "subnet-a-vpc-usage", "subnet-b", "vpc"]);
}

#[test]
fn cel_filter_drops_what_its_conditions_exclude() {
    let filtered = |expression: &str| {
        let given = "{xr: {spec: {count: 3}}, desired: {a: {}, b-1: {}, b-2: {}}, context: {flag: true}}";
        run(Builtin::CelFilter, &format!("filters: [{{name: b-.*, expression: '{expression}'}}]"), given)
    };
    assert_eq!(names(&filtered("observed.composite.resource.spec.count == 3 && context.flag")), ["a", "b-1", "b-2"]);
    assert_eq!(names(&filtered("\"a\" in observed.resources")), ["a"]);
    let failed = filtered("observed.composite.resource.spec.absent");
    assert!(said(&failed, Severity::Fatal)[0].starts_with("filters[0].expression: no such key: absent"));
    assert_eq!(names(&failed).len(), 3);
    assert!(
        problems(Builtin::CelFilter, "filters: [{name: a, expression: '1 +'}]")[0]
            .starts_with("filters[0].expression: \"1 +\" is not a CEL")
    );
}

#[test]
fn status_transformer_sets_the_first_condition_that_applies() {
    let input = "statusConditionHooks:
- matchers: [{type: AnyResourceMatchesAnyCondition, resources: [{name: db}], conditions: [{type: Synced, status: 'False', message: 'failed: (?P<Cause>.+)'}]}]
  setConditions: [{condition: {type: Database, status: 'False', reason: Failed, message: 'It says {{ .Cause }}'}}]
  createEvents: [{event: {type: Warning, message: '{{ .Cause }}'}}]
- matchers: [{resources: [{name: db}], conditions: [{type: Ready, status: Unknown}]}]
  setConditions: [{condition: {type: Database, status: Unknown, reason: Pending}}]";
    let conditions = |observed: &str| {
        let response = run(Builtin::StatusTransformer, input, &format!("observed: {observed}"));
        let listed =
            response.conditions.iter().map(|it| format!("{} {}", it.reason, it.message.as_deref().unwrap_or("-")));
        (Vec::from_iter(listed), said(&response, Severity::Warning).join(""))
    };
    let failing =
        "{db-1: {}, db-2: {status: {conditions: [{type: Synced, status: 'False', message: 'failed: no quota'}]}}}";
    assert_eq!(conditions(failing), (vec!["Failed It says no quota".into(), "Available -".into()], "no quota".into()));
    assert_eq!(conditions("{db-1: {}}").0, ["Pending -", "Available -"]);
    assert_eq!(conditions("{}").0, ["Available -"]);
}

fn inputs() -> impl Strategy<Value = Value> {
    let keys = "resources|name|base|kind|patches|type|fromFieldPath|spec|ref|response|desired|rules|sequence|source|inline|template|filters";
    let leaves = prop_oneof![Just(Value::Null), Just(Value::from(1)), "|a|Inline|PatchSet".prop_map(Value::from)];
    leaves.prop_recursive(5, 40, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map(keys, inner, 0..4).prop_map(Value::from_iter)
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..ProptestConfig::default() })]

    #[test]
    fn any_input_is_run_or_refused_with_a_reason(input in inputs()) {
        for builtin in Builtin::ALL.into_iter().chain([Builtin::EarlyPatchAndTransform]) {
            match builtin.prepare(Some(&input)) {
                Ok(step) => prop_assert!(step.run(&Request::default()).results.iter().all(|result| !result.message.is_empty())),
                Err(problems) => prop_assert!(!problems.is_empty(), "{builtin:?}"),
            }
        }
    }
}
