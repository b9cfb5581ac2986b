//! Namespaced mode: one identity for each namespace, which only an administrator chooses.

use serde_json::json;

use super::{CONNECTOR, manifest};
use crate::{
    google::Google,
    harness::{Server, on_both_servers},
};

const NAME: &str = "configconnectorcontext.core.cnrm.cloud.google.com";

on_both_servers!(a_namespace_acts_as_the_account_that_an_administrator_gave_it);

fn a_namespace_acts_as_the_account_that_an_administrator_gave_it(server: Server) {
    let google = Google::activating(server, "pubsubtopics");
    let (own, admin) = ("shop@shop.iam.gserviceaccount.com", "admin@my-project.iam.gserviceaccount.com");
    let (context, topic) =
        (format!("configconnectorcontext/{NAME} -n shop"), |name| manifest("pubsub/PubSubTopic", name, "", ""));
    google.cloud.add_project("shop");
    google.cloud.restrict(own, &["shop"]);
    google.kubectl.apply(
        "{apiVersion: core.cnrm.cloud.google.com/v1beta1, kind: ConfigConnector, metadata: {name: configconnector.core.cnrm.cloud.google.com}}",
    );
    google.until(CONNECTOR, |it| it["status"]["healthy"] == true);
    elevon_testkit::eventually(crate::harness::PATIENCE, "the kind", || google.try_get("pubsubtopics"));
    google.ok("create namespace shop");
    google.ok("create role everything -n shop --verb=* --resource=*.*");
    google.ok("create rolebinding tenant -n shop --role=everything --user=tenant");
    google.declare(&[topic("shop/orders")]);
    google.until_reason("pubsubtopic/orders -n shop", "Unmanaged", "there is no ConfigConnectorContext shop/");

    google.declare(&[manifest(
        "core/ConfigConnectorContext",
        &format!("shop/{NAME}"),
        "",
        &format!("googleServiceAccount: {own}"),
    )]);
    if server == Server::Embedded {
        google.ok("create rolebinding developer -n shop --clusterrole=cnrm-admin --user=developer");
        let may =
            |what| google.kubectl.run(&["auth", "can-i", "create", what, "-n", "shop", "--as=developer"]).succeeded();
        elevon_testkit::eventually(crate::harness::PATIENCE, "the role to cover topics", || may("pubsubtopics"));
        assert!(!may("configconnectorcontexts"));
    }
    google.until_up_to_date("pubsubtopic/orders -n shop");
    google.until(&context, |it| it["status"]["healthy"] == true);
    assert_eq!(Vec::from_iter(google.cloud.callers("projects/shop/topics/orders")), [own]);

    // The tenant may write everything in its namespace, an Approval included.
    google.patch(&format!("{context} --as=tenant"), &json!({"spec": {"googleServiceAccount": admin}}));
    let held = google.until_reason("pubsubtopic/orders -n shop", "UpdateFailed", &format!("act as {admin}"));
    let digest = held.split("elevon approve ").nth(1).unwrap().trim_end_matches('`');
    let approval =
        format!("{{apiVersion: elevon.dev/v1alpha1, kind: Approval, metadata: {{name: '{digest}', namespace: shop}}}}");
    google.kubectl.run_with_input(&["apply", "--as=tenant", "-f", "-"], &approval).success();
    google.declare(&[manifest("pubsub/PubSubTopic", "shop/theirs", "project-id=my-project", "")]);
    google.until_reason("pubsubtopic/theirs -n shop", "UpdateFailed", "only a cluster administrator");
    assert!(!google.cloud.callers("*").contains(admin));

    // The earlier approval went with the earlier account.
    google.until_gone("approvals -n elevon-system");
    google.patch(&format!("{context} --as=tenant"), &json!({"spec": {"googleServiceAccount": own}}));
    google.approve(&google.until_reason("pubsubtopic/orders -n shop", "UpdateFailed", &format!("act as {own}")));
    google.until_reason(
        "pubsubtopic/theirs -n shop",
        "UpdateFailed",
        "does not have permission on projects/my-project",
    );
    google.until_up_to_date("pubsubtopic/orders -n shop");

    google.ok("delete namespace shop");
    assert_eq!(google.cloud.ids(), [""; 0]);
    google.until_gone("approvals,heldchanges -A");
}
