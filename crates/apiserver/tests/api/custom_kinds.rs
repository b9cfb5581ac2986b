//! Definitions, versions, hooks, and what stays out of memory.

use std::sync::{Arc, OnceLock};

use elevon_apiserver::{Admission, Hooks, Operation};
use futures::future::{BoxFuture, join_all};
use serde_json::{Value, json};

use crate::harness::*;

/// In v2 the size is called `volume`.
pub fn rename_size(mut object: Value, api_version: &str) -> Value {
    let (from, to) = if api_version.ends_with("v2") { ("size", "volume") } else { ("volume", "size") };
    if let Some(value) = object.get_mut("spec").and_then(|spec| spec.as_object_mut()?.remove(from)) {
        object["spec"][to] = value;
    }
    object["apiVersion"] = api_version.into();
    object
}

pub fn two_versions(client_config: Value) -> Value {
    let mut crd = widgets();
    let v2 = definition("Widget", json!({"type": "object", "properties": {"volume": {"type": "integer"}}}));
    let mut v2 = v2["spec"]["versions"][0].clone();
    (v2["name"], v2["storage"]) = ("v2".into(), false.into());
    crd["spec"]["versions"].as_array_mut().unwrap().push(v2);
    let webhook = json!({"clientConfig": client_config, "conversionReviewVersions": ["v1"]});
    crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    crd
}

#[derive(Default)]
struct TestHooks(OnceLock<Client>);

impl Hooks for TestHooks {
    fn convert<'a>(&'a self, objects: Vec<Value>, api_version: &'a str) -> BoxFuture<'a, Result<Vec<Value>, String>> {
        Box::pin(async move { Ok(objects.into_iter().map(|object| rename_size(object, api_version)).collect()) })
    }

    fn admit<'a>(&'a self, request: Admission<'a>) -> BoxFuture<'a, Result<Vec<String>, String>> {
        Box::pin(async move {
            // A hook may write.
            self.0.get().unwrap().post(MAPS, json!({"metadata": {"generateName": "hook-"}})).await.ok();
            match request.operation {
                Operation::Delete(_) => Err(format!("{} is in use", request.old_object.unwrap()["metadata"]["name"])),
                other => Ok(vec![format!("{other:?} by {}", request.user.name)]),
            }
        })
    }
}

async fn with_hooks() -> Fixture {
    let hooks = Arc::new(TestHooks::default());
    let it = Fixture::with(|options| options.hooks = hooks.clone()).await;
    hooks.0.get_or_init(|| it.own.clone());
    it
}

#[tokio::test]
async fn hooks_warn_and_refuse_everyone_but_elevon() {
    let it = with_hooks().await;
    it.own.post(CRDS, widgets()).await.ok();
    let dry = it.admin.post(&format!("{WIDGETS}?dryRun=All"), widget("a", json!({}))).await;
    assert_eq!(dry.warnings, [r#"299 - "Create by elevon-admin""#]);
    assert!(it.own.post(WIDGETS, widget("a", json!({}))).await.warnings.is_empty());
    it.admin.delete(&format!("{WIDGETS}/a")).await.refused(403, r#""a" is in use"#);
    it.admin.delete(WIDGETS).await.refused(403, "in use");
    it.own.delete(&format!("{WIDGETS}/a")).await.ok();
}

#[tokio::test]
async fn the_hook_converts_reads_watches_and_applies() {
    let it = with_hooks().await;
    it.own.post(CRDS, two_versions(json!({"service": {"namespace": "elevon-system", "name": "elevon"}}))).await.ok();
    let v2 = WIDGETS.replace("v1", "v2");
    let mut watch = it.admin.watch(&format!("{v2}?watch=1")).await;
    it.admin.apply(&format!("{WIDGETS}/a"), "one", widget("a", json!({"size": 1}))).await.ok();
    assert_eq!(watch.event().await["object"]["spec"], json!({"volume": 1}));
    assert_eq!(it.admin.get(&v2).await.ok()["items"][0]["spec"], json!({"volume": 1}));

    let other = rename_size(widget("a", json!({"size": 2})), "example.org/v2");
    it.admin.apply(&format!("{v2}/a"), "two", other).await.refused(409, r#"conflict with "one": .spec.size"#);
    it.admin.patch(&format!("{v2}/a"), json!({"spec": {"volume": 3}})).await.ok();
    assert_eq!(it.admin.get(&format!("{WIDGETS}/a")).await.ok()["spec"], json!({"size": 3}));
}

#[tokio::test]
async fn applying_a_scale_takes_over_the_replica_count() {
    let it = Fixture::start().await;
    let mut crd = widgets();
    crd["spec"]["versions"][0]["subresources"]["scale"] =
        json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"});
    it.own.post(CRDS, crd).await.ok();
    let path = format!("{WIDGETS}/a");
    it.own.apply(&path, "author", widget("a", json!({"size": 1}))).await.ok();
    let scale =
        json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "a"}, "spec": {"replicas": 2}});
    it.own.apply(&format!("{path}/scale"), "scaler", scale.clone()).await.refused(409, ".spec.size");
    it.own.apply(&format!("{path}/scale"), "scaler&force=true", scale).await.ok();
    assert_eq!(it.own.get(&path).await.ok()["spec"]["size"], 2);
}

#[tokio::test]
async fn only_writes_load_a_schema() {
    let it = Fixture::start().await;
    let kinds = (0..50).map(|number| definition(&format!("Kind{number}"), json!({"type": "object"})));
    for reply in join_all(kinds.chain([widgets()]).map(|crd| it.own.post(CRDS, crd))).await {
        assert_eq!(reply.ok()["status"]["conditions"][1]["type"], "Established");
    }
    it.own.post("/api/v1/namespaces", named("team")).await.ok();
    let path = WIDGETS.replace("default", "team");
    it.own.post(&path, widget("a", json!({"size": 1}))).await.ok();
    assert_eq!(it.server.loaded_schemas(), 1);

    let it = it.restart().await;
    assert_eq!(it.admin.watch(&format!("{path}?watch=1")).await.next().await, "ADDED a");
    assert_eq!(it.admin.names(&path).await, ["a"]);
    let table = it.admin.send("GET", &path, &[("accept", "application/json;as=Table;v=v1;g=meta.k8s.io")], "").await;
    assert_eq!(table.ok()["rows"][0]["cells"][0], "a");
    let document = it.admin.get("/openapi/v3/apis/example.org/v1").await.ok();
    assert!(document["components"]["schemas"]["org.example.v1.Widget"]["properties"]["spec"].is_object());
    it.admin.delete("/api/v1/namespaces/team").await.ok();
    it.admin.until_gone("/api/v1/namespaces/team").await;
    assert_eq!(it.server.loaded_schemas(), 0);
}

#[tokio::test]
async fn a_changed_schema_shows_on_objects_that_are_already_stored() {
    let it = Fixture::start().await;
    it.own.post(CRDS, widgets()).await.ok();
    it.own.post(WIDGETS, widget("a", json!({"size": 1}))).await.ok();
    let mut watch = it.admin.watch(&format!("{WIDGETS}?watch=1")).await;
    assert_eq!(watch.next().await, "ADDED a");
    let changed =
        definition("Widget", json!({"type": "object", "properties": {"tier": {"type": "string", "default": "basic"}}}));
    it.own.patch(&format!("{CRDS}/widgets.example.org"), changed).await.ok();
    assert_eq!(it.admin.get(WIDGETS).await.ok()["items"][0]["spec"], json!({"tier": "basic"}));
    it.own.post(WIDGETS, widget("b", json!({"tier": "gold"}))).await.ok();
    assert_eq!(watch.event().await["object"]["spec"], json!({"tier": "gold"}));
}

#[tokio::test]
async fn loose_singletons_are_coerced_on_every_path() {
    let it = Fixture::start().await;
    let block = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let mut crd = definition(
        "Widget",
        json!({"type": "object", "properties": {"one": block, "many": {"type": "array", "items": block}}}),
    );
    crd["metadata"]["annotations"] = json!({"elevon.dev/loose-singletons": "true"});
    it.own.post(CRDS, crd).await.ok();
    let loose = |name, n| widget(name, json!({"one": [{"n": n}], "many": {"n": n}}));
    let tight = |n| json!({"one": {"n": n}, "many": [{"n": n}]});
    assert_eq!(it.admin.post(WIDGETS, loose("a", 1)).await.ok()["spec"], tight(1));
    assert_eq!(it.admin.patch(&format!("{WIDGETS}/a"), loose("a", 2)).await.ok()["spec"], tight(2));
    assert_eq!(it.admin.apply(&format!("{WIDGETS}/b"), "me", loose("b", 3)).await.ok()["spec"], tight(3));
}

#[tokio::test]
async fn a_contested_name_passes_on_when_its_kind_is_deleted() {
    let it = Fixture::start().await;
    it.own.post(CRDS, widgets()).await.ok();
    let mut rival = definition("Gadget", json!({"type": "object"}));
    rival["spec"]["names"]["shortNames"] = json!(["widget"]);
    assert_eq!(it.own.post(CRDS, rival).await.ok()["status"]["conditions"][0]["reason"], "ShortNamesConflict");
    it.own.get("/apis/example.org/v1/gadgets").await.refused(404, "");

    let mut held = widget("a", json!({}));
    held["metadata"]["finalizers"] = json!(["example.org/hold"]);
    it.own.post(WIDGETS, held).await.ok();
    let mut watch = it.admin.watch(&format!("{WIDGETS}?watch=1")).await;
    it.admin.delete(&format!("{CRDS}/widgets.example.org")).await.ok();
    it.admin.until_deleting(&format!("{WIDGETS}/a")).await;
    it.admin.post(WIDGETS, widget("b", json!({}))).await.refused(403, "definition is terminating");
    it.admin.patch(&format!("{WIDGETS}/a"), json!({"metadata": {"finalizers": null}})).await.ok();
    for expected in ["ADDED a", "MODIFIED a", "DELETED a", "- -"] {
        assert_eq!(watch.next().await, expected);
    }
    it.own.until("/apis/example.org/v1/gadgets", |reply| reply.code == 200).await;
}
