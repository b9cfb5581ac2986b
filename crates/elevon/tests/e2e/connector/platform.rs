//! The example platform, from `kubectl apply -k` to `kubectl delete -k`.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::{EXAMPLE, PLATFORM_KINDS, bucket, manifest};
use crate::{
    google::Google,
    harness::{Server, on_both_servers},
};

const PASSWORD: &str = "marker-of-the-password";
const ACCOUNT: &str = "payments-service-account@my-project.iam.gserviceaccount.com";

on_both_servers!(
    #[ignore = "slow: pass --include-ignored"]
    the_platform_is_built_kept_and_taken_down
);

fn the_platform_is_built_kept_and_taken_down(server: Server) {
    let mut google = Google::with_connector(server, PLATFORM_KINDS);
    google.cloud.add_project("other-project");
    google.ok(&format!("apply -k {EXAMPLE}"));
    google.kubectl.apply("{apiVersion: v1, kind: Namespace, metadata: {name: other, annotations: {cnrm.cloud.google.com/project-id: other-project}}}");
    google.declare(&[
        manifest("pubsub/PubSubTopic", "other/payments-events", "", ""),
        bucket("other/records", "deletion-policy=retain", ""),
    ]);
    google.until_reason("sqluser/payments-user", "DependencyNotFound", "Secret default/db-password does not exist");
    google.ok(&format!("create secret generic db-password --from-literal=password={PASSWORD}"));
    google.until_up_to_date("gcp -A");

    it_is_built_in_order(&google);
    it_is_quiet_at_rest_and_after_a_restart(&mut google);
    drift_is_repaired_and_the_rest_is_left_alone(&google);
    an_object_cannot_be_moved_to_another_project(&google, server);

    let told = google.get("gcp,events,heldchanges -A").to_string() + &google.log();
    assert!(!told.contains(PASSWORD) && !told.contains(&BASE64_STANDARD.encode(PASSWORD)));
    each_deletion_policy_does_what_it_says(&google);
}

fn it_is_built_in_order(google: &Google) {
    let writes = google.cloud.writes();
    let created = |ending: &str| writes.iter().position(|it| it.created && it.id.contains(ending)).expect(ending);
    for (first, then) in [
        ("global/networks/platform", "subnetworks/platform-central"),
        ("subnetworks/platform-central", "clusters/workloads"),
        ("instances/prod-database", "databases/payments-db"),
        ("instances/prod-database", "users/payments-user"),
        ("my-project/topics/payments-events", "subscriptions/payments-ledger"),
        ("b/my-bucket", "sinks/errors-to-bucket"),
    ] {
        assert!(created(first) < created(then), "{first} before {then}");
    }
    // A grant that spells out its member cannot know that it has to wait.
    assert_eq!(
        Vec::from_iter(writes.iter().filter(|it| it.status >= 400 && !it.id.contains("my-bucket"))),
        [&writes[0]; 0]
    );
    assert_eq!(
        google.cloud.grants("storage/b/my-bucket"),
        [format!("roles/storage.objectViewer serviceAccount:{ACCOUNT}")]
    );
    assert_eq!(google.cloud.get("storage/b/my-bucket").unwrap()["labels"], json!({"managed-by-cnrm": "true"}));
    assert!(google.cloud.get("pubsub/projects/other-project/topics/payments-events").is_some());

    assert!(google.get("gcpstoragebucket/my-bucket")["status"]["selfLink"].as_str().unwrap().ends_with("/b/my-bucket"));
    let alert = google.get("monitoringalertpolicy/database-cpu -n monitoring");
    assert!(google.id("alertPolicies/*").ends_with(&format!("/{}", alert["spec"]["resourceID"].as_str().unwrap())));
    let table = google.ok("get sqlinstance");
    assert!(table.contains("STATUS AGE") && table.contains("UpToDate"), "{table}");
    let events = google.ok("get events --field-selector involvedObject.name=prod-database");
    assert!(
        ["Updating", "UpToDate", "spec.settings.tier: is not set, so db-f1-micro"].iter().all(|it| events.contains(it)),
        "{events}"
    );
}

/// Scenario 19, for every kind of the example.
fn it_is_quiet_at_rest_and_after_a_restart(google: &mut Google) {
    google.until_read("b/my-bucket", 2);
    let before = (google.versions("gcp"), google.cloud.counts().writes);
    google.until_read("b/my-bucket", 10);
    assert_eq!((google.versions("gcp"), google.cloud.counts().writes), before);
    google.elevon.stop("KILL");
    google.elevon.start_again();
    google.until_read("clusters/workloads", 2);
    google.until_read("b/my-bucket", 2);
    assert_eq!((google.versions("gcp"), google.cloud.counts().writes), before);
}

fn drift_is_repaired_and_the_rest_is_left_alone(google: &Google) {
    let (bucket, subscription) = ("storage/b/my-bucket", google.id("subscriptions/payments-ledger"));
    let cors = json!([{"origin": ["https://example.com"]}]);
    google
        .cloud
        .edit(bucket, &json!({"versioning": {"enabled": false}, "storageClass": "NEARLINE", "cors": cors}))
        .unwrap();
    google.cloud.delete(&subscription).unwrap();
    google.until_cloud(bucket, |it| it["versioning"]["enabled"] == true);
    google.until_cloud(&subscription, |it| it["ackDeadlineSeconds"] == 20);
    let kept = google.cloud.get(bucket).unwrap();
    assert_eq!((&kept["storageClass"], &kept["cors"][0]["origin"]), (&json!("NEARLINE"), &cors[0]["origin"]));

    let writes = |google: &Google| google.cloud.writes().iter().filter(|it| it.id.contains("/users")).count();
    let before = writes(google);
    google.patch("secret/db-password", &json!({"stringData": {"password": format!("{PASSWORD}-2")}}));
    elevon_testkit::eventually(crate::harness::PATIENCE, "the new password to be sent", || writes(google) > before);
    google.until_up_to_date("gcp -A");
}

fn an_object_cannot_be_moved_to_another_project(google: &Google, server: Server) {
    let topic = "pubsubtopic/payments-events -n other";
    google.annotate("namespace/other", "project-id=my-project");
    let edit = format!("annotate --overwrite {topic} cnrm.cloud.google.com/project-id=third-project");
    let edited = google.kubectl.run(&Vec::from_iter(edit.split(' ')));
    assert!(edited.stderr.contains("cannot make changes to immutable field(s)"), "{}", edited.stderr);
    if server == Server::Kubernetes {
        // The webhook is not asked about Elevon's own writes, nor while it is down. The controller then refuses.
        google.ok(&format!("{edit} --field-manager=elevon"));
        google.until_reason(topic, "UpdateFailed", "the resource's project is other-project");
        google.annotate(topic, "project-id=other-project");
    }
    google.until_up_to_date(topic);
    assert_eq!(google.cloud.requests("*", "third-project/*"), 0);
}

fn each_deletion_policy_does_what_it_says(google: &Google) {
    google.ok("delete sqlinstance/prod-database --wait=false");
    let held = google.until_reason("sqlinstance/prod-database", "DeleteFailed", "SQLDatabase default/payments-db");
    assert!(held.contains("SQLUser default/payments-user"), "{held}");

    let records = "storagebucket/records -n other";
    let deleted = google.kubectl.run(&["delete", "storagebucket/records", "-n", "other", "--wait=false"]);
    assert!(deleted.stderr.contains("is retain, so the object may not be deleted"), "{}", deleted.stderr);
    google.ok(&format!("delete -k {EXAMPLE} --ignore-not-found"));
    let other_topic = "pubsub/projects/other-project/topics/payments-events";
    assert_eq!(google.cloud.ids(), [other_topic, "storage/b/prod-bucket", "storage/b/records"]);

    google.annotate(records, "deletion-policy=delete");
    google.ok("delete namespace/other");
    assert_eq!(google.cloud.ids(), ["storage/b/prod-bucket"]);
    google.ok(&format!("delete -f {EXAMPLE}/setup.yaml"));
    google.until_gone("crd/storagebuckets.storage.cnrm.cloud.google.com");
}
