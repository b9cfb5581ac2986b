//! Usages refuse deletions, whoever asks.

use serde_json::json;

use super::{Api, Check, child, says};
use crate::harness::{Elevon, condition};

pub const CHECKS: &[Check] =
    &[a_usage_refuses_a_deletion_and_can_repeat_it, a_composite_goes_in_the_order_of_its_usages];

fn a_usage_refuses_a_deletion_and_can_repeat_it(elevon: &Elevon) {
    let refusal =
        |what: &str| elevon.kubectl.run(&Vec::from_iter(["delete"].into_iter().chain(what.split(' ')))).failure();
    let protects = |usage: &str| elevon.until(usage, |it| condition(it, "Ready")["status"] == "True");
    elevon.kubectl.apply(
        "{apiVersion: v1, kind: Namespace, metadata: {name: used}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: base, namespace: used, labels: {role: base}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: user, namespace: used}}
---
{apiVersion: protection.crossplane.io/v1beta1, kind: Usage, metadata: {name: need, namespace: used}, spec: {replayDeletion: true,
  of: {apiVersion: v1, kind: ConfigMap, resourceSelector: {matchLabels: {role: base}}}, by: {apiVersion: v1, kind: ConfigMap, resourceRef: {name: user}}}}
---
{apiVersion: apiextensions.crossplane.io/v1beta1, kind: Usage, metadata: {name: keep},
  spec: {reason: it is production, of: {apiVersion: v1, kind: Namespace, resourceRef: {name: used}}}}",
    );
    let need = protects("usages.protection.crossplane.io/need -n used");
    assert_eq!(need["metadata"]["annotations"]["crossplane.io/usage-details"], "ConfigMap/user uses ConfigMap/base");
    protects("usages.apiextensions.crossplane.io/keep");
    assert!(
        refusal("namespace used")
            .contains(r#"in-use by 1 usage(s), including the Usage keep with reason: "it is production""#)
    );
    assert!(refusal("configmap base -n used --dry-run=server").contains("by resource ConfigMap/user"));
    assert!(elevon.get("configmap/base -n used")["metadata"]["annotations"]["usage.crossplane.io/deletion-attempt-with-policy"].is_null());
    assert!(refusal("configmap base -n used").contains("by resource ConfigMap/user"));

    elevon.ok("delete configmap user -n used");
    elevon.until_gone("configmap/base -n used");
    elevon.ok("delete usages.apiextensions.crossplane.io keep");
    assert!(
        elevon.get("namespace/used")["metadata"]["deletionTimestamp"].is_null(),
        "it was not asked to repeat the deletion"
    );
    elevon.ok("delete namespace used --wait=false");
}

fn a_composite_goes_in_the_order_of_its_usages(elevon: &Elevon) {
    let api = Api::define(elevon, "Stack", "Namespaced");
    let end = |role: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, resourceSelector: {{matchControllerRef: true, matchLabels: {{role: {role}}} }} }}"
        )
    };
    let usage = format!("spec: {{replayDeletion: true, of: {}, by: {} }}", end("base"), end("user"));
    api.template(
        &[
            child("v1", "ConfigMap", "base", "name: base, labels: {role: base}", ""),
            child("v1", "ConfigMap", "user", "name: user, labels: {role: user}, finalizers: [example.org/slow]", ""),
            child("protection.crossplane.io/v1beta1", "Usage", "usage", "name: order", &usage),
        ]
        .concat(),
    );
    let (composite, usage) = (api.declare("main", &json!({})), api.named("usages.protection.crossplane.io/order"));
    api.until(&usage, |it| condition(it, "Ready")["status"] == "True");

    api.ok(&format!("delete {composite} --cascade=foreground --wait=false"));
    api.until(&api.named("configmap/base"), |it| {
        it["metadata"]["annotations"]["usage.crossplane.io/deletion-attempt-with-policy"].is_string()
    });
    api.until(&composite, |it| says(it, "Ready").contains("ConfigMap stack/user"));
    api.until(&usage, |it| {
        it["metadata"]["deletionTimestamp"].is_null()
            || says(it, "Ready") == "waiting for the deletion of ConfigMap stack/user"
    });
    assert!(api.get(&api.named("configmap/base"))["metadata"]["deletionTimestamp"].is_null());
    api.patch(&api.named("configmap/user"), &json!({"metadata": {"finalizers": null}}));
    api.until_gone(&composite);
    assert_eq!((api.maps("").len(), api.list(&api.named("usages.protection.crossplane.io")).len()), (0, 0));
}
