//! Which Composition, and which revision of it.

use serde_json::json;

use super::{Api, Check, templated};
use crate::harness::{Elevon, condition};

pub const CHECKS: &[Check] = &[composites_follow_select_or_pin_revisions, the_referenceable_version_can_move];

fn composites_follow_select_or_pin_revisions(elevon: &Elevon) {
    let api = Api::define(elevon, "Edition", "Namespaced");
    let publish = |number: u32, channel: &str| {
        let status = format!("{{apiVersion: test.elevon.dev/v1, kind: Edition, status: {{number: {number}}}}}");
        api.composition("Edition", &json!({"channel": channel}), templated(&status));
        api.until(&api.named("edition/latest"), |it| it["status"]["number"] == number);
    };
    api.declare("latest", &json!({}));
    publish(1, "stable");
    api.ok("annotate composition edition elevon.dev/revision-history-limit=1");
    publish(2, "test");
    let pinned = api.declare("pinned", &json!({"crossplane": {"compositionUpdatePolicy": "Manual"}}));
    api.until_ready(&pinned);
    publish(3, "test");
    publish(4, "test");
    publish(5, "test");
    let stable = api.declare(
        "stable",
        &json!({"crossplane": {"compositionRevisionSelector": {"matchLabels": {"channel": "stable"}}}}),
    );
    assert_eq!(
        (&api.until_ready(&stable)["status"]["number"], &api.get(&pinned)["status"]["number"]),
        (&json!(1), &json!(2))
    );

    let history = "compositionrevisions -l crossplane.io/composition-name=edition --sort-by=.spec.revision";
    let has = |numbers: &[u32]| {
        api.until(history, |all| all["items"].as_array().unwrap().iter().map(|it| &it["spec"]["revision"]).eq(numbers))
    };
    let first = has(&[1, 2, 5])["items"][0]["metadata"]["name"].take();
    publish(1, "stable");
    assert_eq!(has(&[2, 5, 6])["items"][2]["metadata"]["name"], first);
}

fn the_referenceable_version_can_move(elevon: &Elevon) {
    let api = Api::define(elevon, "Moving", "Cluster");
    api.template("{apiVersion: {{ .observed.composite.resource.apiVersion }}, kind: Moving, status: {seen: '{{ .observed.composite.resource.spec.tier }}'}}");
    let composite = api.declare("main", &json!({}));
    api.until_ready(&composite);
    let xrd = "xrd/movings.test.elevon.dev";
    let mut versions = json!([api.get(xrd)["spec"]["versions"][0], api.get(xrd)["spec"]["versions"][0]]);
    (versions[0]["referenceable"], versions[1]["name"]) = (false.into(), "v2".into());
    for version in versions.as_array_mut().unwrap() {
        version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"] =
            json!({"tier": {"type": "string", "default": "basic"}});
    }
    api.patch(xrd, &json!({"spec": {"versions": versions}}));
    api.until(xrd, |it| it["status"]["controllers"]["compositeResourceType"]["apiVersion"] == "test.elevon.dev/v2");
    api.until(&composite, |it| it["status"]["seen"] == "basic" && condition(it, "Synced")["status"] == "True");
}
