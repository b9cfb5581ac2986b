//! Garbage collection, namespaces and the expiry of Events.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;

fn map(name: &str) -> String {
    format!("{MAPS}/{name}")
}

fn reference(owner: &Value) -> Value {
    let Value::Object(metadata) = &owner["metadata"] else { panic!("{owner}") };
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "blockOwnerDeletion": true})
}

async fn make(it: &Fixture, name: &str, owners: &[&Value], held: bool) -> Value {
    let owners: Vec<_> = owners.iter().copied().map(reference).collect();
    let finalizers = Vec::from_iter(held.then_some("example.org/hold"));
    it.admin
        .post(MAPS, json!({"metadata": {"name": name, "ownerReferences": owners, "finalizers": finalizers}}))
        .await
        .ok()
}

#[tokio::test]
async fn an_object_goes_with_its_last_owner() {
    let it = Fixture::start().await;
    let (one, two) = (make(&it, "one", &[], false).await, make(&it, "two", &[], false).await);
    let child = make(&it, "child", &[&one, &two], false).await;
    make(&it, "grandchild", &[&child], false).await;
    let unknown =
        json!({"apiVersion": "example.org/v1", "kind": "NotInstalled", "metadata": {"name": "a", "uid": "1"}});
    make(&it, "stranger", &[&unknown], false).await;

    it.admin.delete(&map("one")).await.ok();
    it.admin.until(&map("child"), |reply| reply.body["metadata"]["ownerReferences"] == json!([reference(&two)])).await;
    it.admin.delete(&map("two")).await.ok();
    it.admin.until_gone(&map("grandchild")).await;
    make(&it, "late", &[&one], false).await;
    it.admin.until_gone(&map("late")).await;
    assert_eq!(it.admin.names(MAPS).await, ["stranger"]);
    let causes = it
        .audit_log()
        .into_iter()
        .filter(|entry| entry["objectRef"]["name"] == "grandchild" && entry["verb"] == "delete");
    let causes: Vec<_> = causes.map(|entry| entry["annotations"]["audit.elevon.dev/cause"].clone()).collect();
    assert_eq!(causes, ["its owner ConfigMap child was deleted"]);
}

#[tokio::test]
async fn a_foreground_deletion_waits_for_every_level_across_a_restart() {
    let it = Fixture::start().await;
    let parent = make(&it, "parent", &[], false).await;
    let child = make(&it, "child", &[&parent], false).await;
    make(&it, "grandchild", &[&child], true).await;
    it.admin.delete(&map("parent?propagationPolicy=Foreground")).await.ok();
    let it = it.restart().await;
    it.admin.until_deleting(&map("grandchild")).await;
    assert_eq!(it.admin.names(MAPS).await, ["child", "grandchild", "parent"]);
    it.admin.release(&map("grandchild")).await;
    it.admin.until_gone(&map("parent")).await;
}

#[tokio::test]
async fn a_cycle_of_owners_does_not_hang_a_foreground_deletion() {
    let it = Fixture::start().await;
    let a = make(&it, "a", &[], false).await;
    let b = make(&it, "b", &[&a], false).await;
    it.admin.patch(&map("a"), json!({"metadata": {"ownerReferences": [reference(&b)]}})).await.ok();
    it.admin.delete(&map("a?propagationPolicy=Foreground")).await.ok();
    it.admin.until(MAPS, |reply| names(&reply.body).is_empty()).await;
}

#[tokio::test]
async fn orphans_stay() {
    let it = Fixture::start().await;
    let parent = make(&it, "parent", &[], false).await;
    make(&it, "child", &[&parent], false).await;
    it.admin.delete(&map("parent?propagationPolicy=Orphan")).await.ok();
    it.admin.until_gone(&map("parent")).await;
    assert_eq!(it.admin.get(&map("child")).await.ok()["metadata"]["ownerReferences"], Value::Null);
}

#[tokio::test]
async fn a_namespace_waits_for_its_contents() {
    let it = Fixture::start().await;
    let (team, widgets_path) = ("/api/v1/namespaces/team", WIDGETS.replace("default", "team"));
    it.admin.post(CRDS, widgets()).await.ok();
    for name in ["team", "team-b"] {
        it.admin.post("/api/v1/namespaces", named(name)).await.ok();
        it.admin.post(&format!("/api/v1/namespaces/{name}/secrets"), named("a")).await.ok();
    }
    let mut held = widget("a", json!({}));
    held["metadata"]["finalizers"] = json!(["example.org/hold"]);
    it.admin.post(&widgets_path, held).await.ok();

    it.admin.delete(team).await.ok();
    let waiting = "Some resources are remaining: widgets.example.org has 1 resource instances";
    it.admin.until(team, |reply| reply.body["status"]["conditions"][0]["message"] == waiting).await;
    it.admin.get(&format!("{team}/secrets/a")).await.refused(404, "not found");
    it.admin.post(&widgets_path, widget("b", json!({}))).await.refused(403, "because it is being terminated");
    it.admin.patch(&format!("{widgets_path}/a/status"), json!({"status": {"ready": false}})).await.ok();
    it.admin.release(&format!("{widgets_path}/a")).await;
    it.admin.until_gone(team).await;
    it.admin.get("/api/v1/namespaces/team-b/secrets/a").await.ok();

    for name in ["default", "kube-system", "crossplane-system", "elevon-system"] {
        it.admin.delete(&format!("/api/v1/namespaces/{name}")).await.refused(403, "may not be deleted");
    }
}

#[tokio::test]
async fn objects_of_a_definition_removed_by_force_do_not_hold_a_namespace() {
    let it = Fixture::start().await;
    let (team, definition) = ("/api/v1/namespaces/team", format!("{CRDS}/widgets.example.org"));
    it.admin.post(CRDS, widgets()).await.ok();
    it.admin.post("/api/v1/namespaces", named("team")).await.ok();
    let mut held = widget("a", json!({}));
    held["metadata"]["finalizers"] = json!(["example.org/hold"]);
    it.admin.post(&WIDGETS.replace("default", "team"), held).await.ok();
    it.admin.delete(&definition).await.ok();
    it.admin.release(&definition).await;
    it.admin.delete(team).await.ok();
    it.admin.until_gone(team).await;
}

#[tokio::test]
async fn events_expire() {
    let it = Fixture::with(|options| options.event_ttl = Duration::from_millis(50)).await;
    it.admin.post("/api/v1/namespaces/default/events", named("a")).await.ok();
    it.admin.post(MAPS, named("a")).await.ok();
    it.admin.until_gone("/api/v1/namespaces/default/events/a").await;
    it.admin.get(&map("a")).await.ok();
}
