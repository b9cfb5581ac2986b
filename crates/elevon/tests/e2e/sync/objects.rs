//! Applying, pruning and drift, with no cloud.

use elevon_testkit::Repository;
use serde_json::json;

use super::{SYSTEM, annotation, map, maps};
use crate::harness::Elevon;

pub const WIDGETS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
";

/// They need the cluster to be called `east`.
pub const CHECKS: [fn(&Elevon, &Repository); 7] =
    [a_hierarchy_stays_one, the_emergency_stop, changes_and_drift, order, lifecycle, rights, rivals];

fn changes_and_drift(elevon: &Elevon, repository: &Repository) {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: word, namespace: shop}, stringData: {word: hi}}";
    let elsewhere = map("shop", "west", "1", "configsync.gke.io/cluster-name-selector: west");
    repository.write("env/a.yaml", maps("shop", ["a"])).write("env/deep/b.yaml", maps("shop", ["b"]) + &elsewhere);
    let first = repository.write("env/secret.yaml", secret).commit();
    elevon.kubectl.apply(&repository.root_sync("root-sync", "env", ""));
    let status = elevon.run(&["sync", "status", "--name=root-sync", "--wait-for", &first[..8]], "").success();
    for part in ["<root>:root-sync", "/env@main", "SYNCED @ ", &first, "configmap/a", "Current"] {
        assert!(status.contains(part), "{part} is not in {status}");
    }
    assert_eq!(elevon.ok(&format!("get rootsync root-sync {SYSTEM}")).matches(&first).count(), 3);
    assert_eq!(elevon.inventory("root-sync"), ["a", "b", "word"]);
    let untouched = elevon.get("cm/b -n shop");
    assert_eq!(untouched["metadata"]["labels"]["app.kubernetes.io/managed-by"], "configmanagement.gke.io");
    for (name, value) in [
        ("configmanagement.gke.io/managed", "enabled"),
        ("configmanagement.gke.io/source-path", "env/deep/b.yaml"),
        ("configmanagement.gke.io/token", &first),
        ("configsync.gke.io/manager", ":root"),
        ("configsync.gke.io/resource-id", "_configmap_shop_b"),
        ("config.k8s.io/owning-inventory", "config-management-system_root-sync"),
    ] {
        assert_eq!(annotation(&untouched, name), value);
    }

    // A tag of the branch's name must not be taken for it.
    repository.git(&["tag", "main"]);
    let second = repository.write("env/a.yaml", map("shop", "a", "2", "")).commit();
    elevon.until_synced("root-sync", &second);
    assert_eq!(elevon.get("cm/b -n shop"), untouched, "only what has changed is written");
    let settled = elevon.get(&format!("rootsync/root-sync {SYSTEM}"));
    elevon.patch("cm/a -n shop", &json!({"data": {"value": "by hand", "more": "undeclared"}}));
    elevon.until("cm/a -n shop", |it| it["data"] == json!({"value": "2", "more": "undeclared"}));
    elevon.patch("secret/word -n shop", &json!({"data": {"word": null}}));
    elevon.until("secret/word -n shop", |it| it["data"]["word"] == "aGk=");
    elevon.ok("delete cm/b -n shop --wait=false");
    elevon.until("cm/b -n shop", |it| it["metadata"]["uid"] != untouched["metadata"]["uid"]);
    assert_eq!(elevon.get(&format!("rootsync/root-sync {SYSTEM}")), settled, "the status is quiet");

    // One object that the server refuses stops the prune, but not the others.
    let refused = maps("shop", ["c"]) + &maps("shop", ["typo"]).replace("\ndata:", "\ndate:");
    repository.remove("env/deep").write("env/c.yaml", refused).commit();
    assert!(elevon.until_fails("root-sync", "KNV2009: env/c.yaml:").contains("date"));
    assert_eq!(elevon.names("cm -n shop"), ["a", "b", "c"]);
    let late = elevon.run(&["sync", "status", "--name=root-sync", "--wait-for", &second, "--timeout=1ms"], "");
    assert!(late.stdout.contains("ERROR") && late.failure().contains("was not synced"));
    elevon.until_synced("root-sync", &repository.write("env/c.yaml", maps("shop", ["c"])).commit());
    assert_eq!((elevon.names("cm -n shop"), elevon.inventory("root-sync").len()), (vec!["a".into(), "c".into()], 3));

    for _ in 0..6 {
        elevon.until("cm/c -n shop", |it| it["data"]["value"] == "1");
        elevon.patch("cm/c -n shop", &json!({"data": {"value": "again"}}));
    }
    elevon.until_fails("root-sync", "KNV2005");
}

fn order(elevon: &Elevon, repository: &Repository) {
    let widget = "---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: first, namespace: ordered}}\n";
    let after =
        map("ordered", "after", "1", "config.kubernetes.io/depends-on: example.com/namespaces/ordered/Widget/first");
    repository
        .write("stay.yaml", maps("ordered", ["x", "z", "w"]))
        .write("z.yaml", WIDGETS)
        .write("widget.yaml", widget);
    elevon.kubectl.apply(&repository.root_sync("ordered", "", ""));
    elevon.until_synced("ordered", &repository.commit());

    let ready = |status| json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
    elevon.patch("widget/first -n ordered", &ready("False"));
    elevon.until(&format!("resourcegroups.kpt.dev/ordered {SYSTEM}"), |it| {
        it["status"].to_string().contains("InProgress")
    });
    let commit = repository.write("after.yaml", after).commit();
    elevon.until_stands("ordered", |it| it.note == "ConfigMap ordered/after is waiting for Widget ordered/first");
    elevon.patch("widget/first -n ordered", &ready("True"));
    elevon.until_synced("ordered", &commit);

    repository.remove("z.yaml").commit();
    elevon.until_fails("ordered", "KNV1047");
    elevon.patch("cm/after -n ordered", &json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    let commit = repository.remove("widget.yaml").remove("after.yaml").commit();
    elevon.until_stands("ordered", |it| it.note == "ConfigMap ordered/after is being deleted");
    assert!(elevon.get("widget/first -n ordered")["metadata"]["deletionTimestamp"].is_null());
    elevon.patch("cm/after -n ordered", &json!({"metadata": {"finalizers": null}}));
    elevon.until_synced("ordered", &commit);
    assert!(elevon.try_get("crd/widgets.example.com").is_err());
}

fn lifecycle(elevon: &Elevon, repository: &Repository) {
    elevon.ok("create namespace life");
    elevon.kubectl.apply(&(map("life", "adopted", "theirs", "") + &map("life", "ignored", "theirs", "")));
    let ignored = map("life", "ignored", "1", "client.lifecycle.config.k8s.io/mutation: ignore");
    let detached = map("life", "detached", "1", "client.lifecycle.config.k8s.io/deletion: detach");
    repository
        .write("a.yaml", maps("life", ["adopted"]) + &ignored)
        .write("b.yaml", detached + &maps("life", ["disabled"]));
    elevon.kubectl.apply(&repository.root_sync("life", "", ""));
    elevon.until_synced("life", &repository.commit());
    assert_eq!(
        ["adopted", "ignored"].map(|it| elevon.get(&format!("cm/{it} -n life"))["data"]["value"].clone()),
        ["1", "theirs"]
    );
    elevon.ok("delete cm/ignored -n life --wait=false");
    elevon.until("cm/ignored -n life", |it| it["data"]["value"] == "1");

    repository.write("b.yaml", map("life", "disabled", "2", "configmanagement.gke.io/managed: disabled"));
    elevon.until_synced("life", &repository.commit());
    for released in ["detached", "disabled"].map(|it| elevon.get(&format!("cm/{it} -n life"))) {
        assert!(released["data"]["value"] == "1" && !released["metadata"].to_string().contains("gke.io"), "{released}");
    }
    elevon.ok(&format!("annotate rootsync/life {SYSTEM} configsync.gke.io/deletion-propagation-policy=Foreground"));
    elevon.until(&format!("rootsync/life {SYSTEM}"), |it| {
        it["metadata"]["finalizers"][0] == "configsync.gke.io/reconciler"
    });
    elevon.ok(&format!("delete rootsync/life {SYSTEM} --cascade=foreground --timeout=120s"));
    elevon.until_gone(&format!("resourcegroups.kpt.dev/life {SYSTEM}"));
    assert_eq!(elevon.names("cm -n life"), ["detached", "disabled"]);
}

fn rights(elevon: &Elevon, repository: &Repository) {
    elevon.ok("create namespace narrow");
    elevon.ok("create role maps -n narrow --verb=* --resource=configmaps");
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: word, namespace: narrow}}";
    repository.write("a.yaml", maps("narrow", ["a"]) + secret).commit();
    elevon.kubectl.apply(&repository.root_sync(
        "narrow",
        "",
        "override: {roleRefs: [{kind: Role, name: maps, namespace: narrow}]}",
    ));
    elevon.until_fails("narrow", "User \"system:serviceaccount:config-management-system:root-reconciler-narrow\" cannot patch resource \"secrets\"");
    elevon.until("cm/a -n narrow", |_| true);

    // A namespace's owner cannot have Elevon read its files, or use its identity.
    elevon.kubectl.apply(&repository.sync("RepoSync", "narrow", "local", "", ""));
    elevon.until_fails("reposync/local -n narrow", "may not read this machine's files");
    elevon.kubectl.apply(&repository.sync("RepoSync", "narrow", "misplaced", "", "").replace("RepoSync", "RootSync"));
    elevon.until_fails("rootsync/misplaced -n narrow", "KNV1061: a RootSync belongs in config-management-system");

    elevon.ok(&format!("delete rootsync/narrow {SYSTEM}"));
    elevon.until_gone("rolebindings -n narrow");
    assert_eq!(elevon.names("cm -n narrow"), ["a"], "by default, a sync leaves everything behind");
}

fn rivals(elevon: &Elevon, repository: &Repository) {
    let commit = repository
        .write("one/a.yaml", map("rivals", "a", "one", ""))
        .write("two/a.yaml", map("rivals", "a", "two", ""))
        .commit();
    elevon.kubectl.apply(&repository.root_sync("one", "one", ""));
    elevon.until_synced("one", &commit);
    elevon.kubectl.apply(&repository.root_sync("two", "two", ""));
    elevon.until_fails(
        "two",
        "KNV1060: two/a.yaml:2: ConfigMap rivals/a: it is managed by the RootSync config-management-system/one",
    );
    assert_eq!(elevon.get("cm/a -n rivals")["data"]["value"], "one");
    elevon.ok(&format!("delete rootsync/one {SYSTEM}"));
    elevon.until_synced("two", &commit);
    assert_eq!(elevon.get("cm/a -n rivals")["data"]["value"], "two");
}

fn a_hierarchy_stays_one(elevon: &Elevon, repository: &Repository) {
    repository
        .write("system/repo.yaml", "{apiVersion: configmanagement.gke.io/v1, kind: Repo, metadata: {name: repo}}");
    repository.write("namespaces/leaf/ns.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: leaf}}");
    let commit = repository.write("namespaces/all.yaml", maps("null", ["inherited"])).commit();
    elevon.kubectl.apply(&repository.root_sync("tree", "", ""));
    elevon.until_synced("tree", &commit);
    repository.remove("system").commit();
    elevon.until_fails("tree", "KNV1017: the source was a hierarchy");
    assert_eq!(elevon.names("cm -n leaf"), ["inherited"]);
}

fn the_emergency_stop(elevon: &Elevon, repository: &Repository) {
    elevon.ok("create namespace stopped");
    elevon.ok("annotate namespace stopped elevon.dev/observe-only=true");
    elevon.kubectl.apply(&repository.sync("RepoSync", "stopped", "repo-sync", "", ""));
    let stalled = |it: &serde_json::Value| crate::harness::condition(it, "Stalled").clone();
    elevon.until("reposync/repo-sync -n stopped", |it| stalled(it)["reason"] == "ObserveOnly");
    elevon.ok("annotate namespace stopped elevon.dev/observe-only-");
    elevon.until("reposync/repo-sync -n stopped", |it| stalled(it)["status"] == "False");
}
