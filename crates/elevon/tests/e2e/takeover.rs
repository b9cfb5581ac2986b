//! Taking over managed resources of both dialects in place.
//!
//! A first Elevon makes the resources. Their objects are then put on a cluster in the form that upstream leaves them, under
//! definitions that are not Elevon's: upstream's own if `ELEVON_CORPUS` names the corpus, and otherwise open ones.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::Command,
};

use elevon_model::json::{items, members, text};
use elevon_testkit::{Cluster, Kubectl, eventually, free_port, run};
use serde_json::{Value, json};

use crate::{
    azure,
    connector::{self, PLATFORM_KINDS},
    google::Google,
    harness::{Elevon, PATIENCE, Server, elevon},
};

const CONNECTOR: &str = "cnrm.cloud.google.com";
/// What upstream leaves out of late initialisation.
const NOT_COPIED: [&str; 3] = ["subnet", "securityRule", "id"];
const LEASE_HOLDER: &str = "c0ffee";

#[test]
fn upstreams_objects_are_taken_over_without_a_cloud_write() {
    let kinds = PLATFORM_KINDS.split_whitespace().map(|it| format!("{it}.*.{CONNECTOR}"));
    let kinds = kinds.chain(azure::KINDS.iter().map(|it| format!("{it}.upbound.io")));
    let mut old = Google::start_with(Server::Embedded, &Vec::from_iter(kinds).join(","));
    make_resources(&old);
    let cluster = Cluster::start();
    leave_as_upstream_does(&old, cluster.kubectl());
    old.elevon.stop("TERM");
    let (cloud, kubectl) = (&old.cloud, cluster.kubectl());
    let (before, group) = (uids(kubectl), old.id("resourceGroups/*-rg"));
    cloud.edit(&group, &json!({"tags": {"environment": "by-hand"}})).unwrap();
    cloud.edit(&old.id("subscriptions/payments-ledger"), &json!({"ackDeadlineSeconds": 99})).unwrap();
    let writes = cloud.writes().len();

    let mut flags = old.shared_flags();
    flags.extend(old.args.iter().find(|it| it.starts_with("--default-activations")).cloned());
    let webhook = format!("--webhook-url=https://127.0.0.1:{}", free_port());
    let refused =
        run(elevon(&["serve", "--cluster", &webhook, "--kubeconfig"]).arg(cluster.kubeconfig()).args(&flags), "");
    assert!(refused.failure().contains("pass --take-over"));

    let spec = json!({"holderIdentity": "crossplane-0", "leaseDurationSeconds": 3600, "renewTime": format!("{:.6}", jiff::Timestamp::now())});
    let metadata = json!({"name": "crossplane-leader-election-core", "namespace": "crossplane-system"});
    kubectl.apply(
        &json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec})
            .to_string(),
    );
    flags.push("--take-over".into());
    let new = Elevon::start_on(Some(cluster), &flags);
    assert!(new.log().contains("the old controllers are still running"));
    assert!(new.run(&["takeover", "--finish"], "").failure().contains("not known yet"));
    new.ok("delete lease crossplane-leader-election-core -n crossplane-system");

    let summary = format!("{} match, 2 would change, 0 have trouble, 0 have not", before.len() - 2);
    let listed = eventually(PATIENCE, "the review", || {
        let said = new.run(&["takeover"], "");
        if said.stdout.contains(&summary) { Ok(said.stdout) } else { Err(said.stdout + &said.stderr) }
    });
    assert!(listed.contains("spec.forProvider.tags") && listed.contains("spec.ackDeadlineSeconds"), "{listed}");
    assert_eq!(cloud.writes().len(), writes);

    new.run(&["takeover", "--finish"], "").success();
    new.until_ready("managed");
    new.until("gcp -A", |all| {
        items(&all["items"]).iter().all(|it| it["status"]["conditions"][0]["reason"] == "UpToDate")
    });
    let reads = cloud.requests("GET", "subscriptions/payments-ledger");
    eventually(PATIENCE, "polls", || cloud.requests("GET", "subscriptions/payments-ledger") > reads + 3);
    let mut written = Vec::from_iter(cloud.writes().split_off(writes).into_iter().map(|it| it.id));
    written.sort();
    assert_eq!(written, [group, old.id("subscriptions/payments-ledger")]);
    assert_eq!(uids(&new.kubectl), before);

    // They are Elevon's now, and no approval is asked for.
    new.ok("delete storagebucketiambindings,monitoringalertpolicies,sqlusers,securityrules --all -A");
    assert_eq!(["alertPolicies/*", "users/*", "securityRules/*"].map(|it| cloud.find(it)), [None, None, None]);
}

fn uids(kubectl: &Kubectl) -> BTreeSet<String> {
    items(&kubectl.json(&["get", "managed,gcp", "-A"])["items"])
        .iter()
        .map(|it| it["metadata"]["uid"].to_string())
        .collect()
}

fn make_resources(old: &Google) {
    old.store_key("cnrm-system");
    old.ok("create secret generic db-password --from-literal=password=correct-horse");
    let credentials = format!("--from-literal=creds={}", old.cloud.credentials().sdk_auth());
    old.kubectl.ok(&["create", "secret", "generic", "azure-secret", "-n", "crossplane-system", &credentials]);
    let leased = format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: leased, annotations: {{elevon.dev/lease-holder: {LEASE_HOLDER},
           {CONNECTOR}/project-id: my-project, {CONNECTOR}/management-conflict-prevention-policy: resource}}}}}}\n---\n\
         {{apiVersion: pubsub.{CONNECTOR}/v1beta1, kind: PubSubTopic, metadata: {{name: leased, namespace: leased}}}}"
    );
    std::thread::scope(|scope| {
        scope.spawn(|| old.run(&["apply", "-f", azure::EXAMPLE], "").success());
        old.run(&["apply", "-f", &format!("{}/setup.yaml", connector::EXAMPLE), "-f", "-"], &leased).success();
        old.ok(&format!("apply -k {}", connector::EXAMPLE));
        old.until_up_to_date("gcp -A");
    });
}

fn leave_as_upstream_does(old: &Elevon, cluster: &Kubectl) {
    let list = |objects: Vec<Value>| json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    let create = |objects| cluster.run_with_input(&["create", "--validate=false", "-f", "-"], &list(objects)).success();
    let in_use = old.list("providers,configconnectors,providerconfigs.azure.upbound.io,managed,gcp -A");
    let (upstream, mut crds) = (upstreams_definitions(), old.list("crds"));
    crds.retain(|crd| in_use.iter().any(|it| is_of(it, crd)));
    let crds: Vec<_> = crds.iter().map(|ours| foreign(&upstream, ours)).collect();
    let as_stored = |crd: &Value| {
        let stored = items(&crd["spec"]["versions"]).iter().find(|it| it["storage"] == true).unwrap();
        [&crd["spec"]["names"]["plural"], &stored["name"], &crd["spec"]["group"]].map(text).join(".")
    };
    let mut objects = old.list(&format!("{} -A", Vec::from_iter(crds.iter().map(as_stored)).join(",")));
    create(crds);
    cluster.ok(&["wait", "--for=condition=Established", "crds", "--all"]);

    let namespace = |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let ids = json!({"name": "namespace-id", "namespace": "cnrm-system"});
    let mut plain =
        Vec::from(["crossplane-system", "cnrm-system", "leased", "monitoring", "networking"].map(namespace));
    plain.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": ids, "data": {"leased": LEASE_HOLDER}}));
    let mut secrets = old.list("secrets -A --field-selector=type=Opaque");
    secrets.iter_mut().for_each(as_upstream_leaves_it);
    create([plain, secrets].concat());
    objects.iter_mut().for_each(as_upstream_leaves_it);
    let user = objects.iter_mut().find(|it| it["kind"] == "SQLUser").unwrap();
    let version = cluster.json(&["get", "secret/db-password"])["metadata"]["resourceVersion"].take();
    for (name, sent) in [
        ("mutable-but-unreadable-fields", json!({"spec": {"password": user["spec"]["password"]}})),
        ("observed-secret-versions", json!({"db-password": version})),
    ] {
        user["metadata"]["annotations"][format!("{CONNECTOR}/{name}")] = sent.to_string().into();
    }
    eventually(PATIENCE, "discovery", || cluster.try_json(&["get", "managed,gcp,configconnectors,providers", "-A"]));
    create(objects.clone());
    for object in objects.iter().filter(|it| it["status"]["conditions"].is_array() && it["kind"] != "Provider") {
        let patch = json!({"status": object["status"]}).to_string();
        cluster
            .run_with_input(
                &["patch", "--subresource=status", "--type=merge", "-p", &patch, "-f", "-"],
                &object.to_string(),
            )
            .success();
    }
}

fn is_of(object: &Value, crd: &Value) -> bool {
    let group = object["apiVersion"].as_str().unwrap().split('/').next().unwrap();
    crd["spec"]["names"]["kind"] == object["kind"] && crd["spec"]["group"] == group
}

fn upstreams_definitions() -> BTreeMap<String, Value> {
    let Ok(corpus) = std::env::var("ELEVON_CORPUS") else { return BTreeMap::new() };
    let files = ["crossplane", "azure", "config-connector"].map(|name| format!("{corpus}/crds/{name}.jsonl.gz"));
    let lines = run(Command::new("gzip").arg("-dc").args(files), "").success();
    let crds = lines.lines().map(|line| line.parse::<Value>().unwrap());
    crds.map(|crd| (crd["metadata"]["name"].as_str().unwrap().into(), crd)).collect()
}

/// An open one has only the oldest version, so that this is the stored one.
fn foreign(upstream: &BTreeMap<String, Value>, ours: &Value) -> Value {
    let name = ours["metadata"]["name"].as_str().unwrap();
    let mut spec = upstream.get(name).unwrap_or(ours)["spec"].clone();
    if !upstream.contains_key(name) {
        let oldest = items(&spec["versions"]).iter().find(|it| it["name"] == "v1beta1" || it["name"] == "v1");
        let mut version = oldest.unwrap().clone();
        version["schema"] =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        version["storage"] = true.into();
        (spec["versions"], spec["conversion"]) = (json!([version]), Value::Null);
    }
    json!({"apiVersion": ours["apiVersion"], "kind": ours["kind"], "metadata": {"name": name}, "spec": spec})
}

fn as_upstream_leaves_it(object: &mut Value) {
    let old = object["metadata"].take();
    let theirs = |part: &str| -> Value {
        members(&old[part]).filter(|(name, _)| !name.contains("elevon")).map(|(name, it)| (name, it.clone())).collect()
    };
    let finalizers = Vec::from_iter(items(&old["finalizers"]).iter().filter(|it| !it.to_string().contains("elevon")));
    object["metadata"] = json!({
        "name": old["name"], "namespace": old["namespace"], "finalizers": finalizers,
        "labels": theirs("labels"), "annotations": theirs("annotations"),
    });
    if object["kind"] == "SQLInstance" {
        // Upstream requires what Elevon has a default for.
        object["spec"]["settings"]["tier"] = "db-f1-micro".into();
    }
    // Late initialisation.
    let observed = object["status"]["atProvider"].clone();
    for (name, value) in
        members(&observed).filter(|(name, value)| !NOT_COPIED.contains(&name.as_str()) && **value != "")
    {
        if object["spec"]["forProvider"][name].is_null() {
            object["spec"]["forProvider"][name] = value.clone();
        }
    }
    if object["apiVersion"].as_str().unwrap().contains(CONNECTOR) && object["kind"] != "ConfigConnector" {
        if object["spec"]["resourceID"].is_null() && object["kind"] != "StorageBucketIAMBinding" {
            object["spec"]["resourceID"] = old["name"].clone();
        }
        let annotations = object["metadata"]["annotations"].as_object_mut().unwrap();
        for (name, value) in [
            ("state-into-spec", "absent"),
            ("management-conflict-prevention-policy", "none"),
            ("mutable-but-unreadable-fields", "{}"),
        ] {
            annotations.entry(format!("{CONNECTOR}/{name}")).or_insert(value.into());
        }
    }
}
