//! The promises about one resource's life, against the Azure stand-in.

use elevon_sandbox::{Effect, Fault};
use elevon_testkit::eventually;
use serde_json::{Value, json};

use crate::{
    azure::{Azure, EXAMPLE},
    harness::{PATIENCE, Server, condition, external_name, message, on_both_servers},
};

on_both_servers!(versions_convert_both_ways);

const IN_GROUP: &str = "location: canadacentral, resourceGroupNameRef: {name: rg}";

fn group_id(azure: &Azure, name: &str) -> String {
    format!("/subscriptions/{}/resourceGroups/{name}", azure.cloud.credentials().subscription_id)
}

fn declare_network(azure: &Azure, location: &str) {
    let spec = format!(
        "forProvider: {{location: {location}, resourceGroupNameRef: {{name: rg}}, addressSpace: [10.0.0.0/16]}}"
    );
    azure.declare("network/VirtualNetwork", "net", &spec);
}

fn declare_subnet(azure: &Azure, more: &str) {
    let parents = "resourceGroupNameRef: {name: rg}, virtualNetworkNameRef: {name: net}";
    azure.declare(
        "network/Subnet",
        "sub",
        &format!("forProvider: {{{parents}, addressPrefixes: [10.0.1.0/24], {more}}}"),
    );
}

/// Waits until a change of `object` is held, and returns it.
fn held(azure: &Azure, object: &str) -> Value {
    let find = || azure.list("heldchanges -A").into_iter().find(|it| it["spec"]["object"]["name"] == object);
    eventually(PATIENCE, "a held change", find)
}

fn approve(azure: &Azure, object: &str) {
    azure.run(&["approve", held(azure, object)["metadata"]["name"].as_str().unwrap()], "").success();
}

#[test]
fn bad_credentials_are_explained_and_mended_without_a_restart() {
    let azure = Azure::start(Server::Embedded);
    azure.ok("delete secret azure-secret -n crossplane-system");
    azure.declare_group("rg");
    let missing = azure.until_says("resourcegroup/rg", "Secret crossplane-system/azure-secret does not exist");
    assert!(missing.contains("kubectl create secret generic azure-secret -n crossplane-system --from-file=creds="));

    let good = azure.cloud.credentials();
    azure.store_credentials(&good.sdk_auth().to_string().replace(&good.client_secret, "wrong-MARKER"));
    let refused = azure.until_says("resourcegroup/rg", "cannot sign in with ProviderConfig azure-provider-prod");
    assert!(!refused.contains("MARKER") && !azure.log().contains("MARKER"));

    // As Windows saves it.
    azure.store_credentials(&format!("\u{feff}{}\r\n", format!("{:#}", good.sdk_auth()).replace('\n', "\r\n")));
    azure.until_ready("resourcegroup/rg");

    let typo = "apiVersion: azure.upbound.io/v1beta1\nkind: ResourceGroup\nmetadata: {name: x}\nspec: {forProvider: {location: a, tagz: {}}}";
    assert!(azure.kubectl.run_with_input(&["apply", "-f", "-"], typo).failure().contains("spec.forProvider.tagz"));
}

#[test]
fn credentials_that_lead_to_another_subscription_halt_everything() {
    let azure = Azure::start(Server::Embedded);
    azure.declare_group("rg");
    azure.until_ready("resourcegroup/rg");
    azure
        .store_credentials(&azure.cloud.add_credentials("99999999-0000-0000-0000-000000000000").sdk_auth().to_string());
    azure.until_says("resourcegroup/rg", "now leads to 99999999-");
    azure.ok("delete resourcegroup rg --wait=false");
    azure.until("resourcegroup/rg", |it| it["status"]["observedGeneration"] == it["metadata"]["generation"]);
    assert_eq!(azure.cloud.ids(), [group_id(&azure, "rg")]);

    azure.store_credentials(&azure.cloud.credentials().sdk_auth().to_string());
    azure.until_gone("resourcegroup/rg");
    assert_eq!(azure.cloud.ids(), Vec::<String>::new());
}

#[test]
fn a_cluster_whose_create_failed_late_is_adopted() {
    let azure = Azure::start(Server::Embedded);
    azure.cloud.inject(
        Fault::new("PUT", "managedClusters/shop-staging-aks", Effect::FailOperation("QuotaExceeded".into())).times(1),
    );
    azure.ok(&format!("apply -f {EXAMPLE}/resources.yaml"));
    let cluster =
        azure.until("kubernetescluster/shop-staging-aks", |it| !external_name(it).is_empty() && message(it).is_empty());
    assert!(
        condition(&cluster, "LastAsyncOperation")["message"].as_str().unwrap().contains("QuotaExceeded"),
        "{cluster}"
    );
    assert_eq!(azure.creations("managedClusters/shop-staging-aks"), 1);
    azure.ok(&format!("delete -f {EXAMPLE}/resources.yaml"));
    assert_eq!(azure.cloud.ids(), Vec::<String>::new());
}

#[test]
fn a_resource_that_was_already_there_is_touched_only_with_approval() {
    let azure = Azure::start(Server::Embedded);
    for name in ["changed", "deleted", "named"] {
        azure
            .cloud
            .put(&group_id(&azure, name), json!({"location": "canadacentral", "tags": {"owner": "them"}}))
            .unwrap();
    }
    let tagged = "forProvider: {location: canadacentral, tags: {owner: us}}";
    azure.declare("ResourceGroup", "changed", tagged);
    azure.declare_group("deleted");
    azure.until_ready("resourcegroup/deleted");
    azure.ok("delete resourcegroup deleted --wait=false");
    let adoption = held(&azure, "changed");
    assert_eq!(adoption["spec"]["changes"][0]["field"], "spec.forProvider.tags.owner");
    assert_eq!(held(&azure, "deleted")["spec"]["action"], "Delete");
    let listing = azure.run(&["approve"], "").success();
    assert!(listing.contains(r#""them" → "us""#) && listing.contains("ResourceGroup deleted"), "{listing}");
    assert_eq!(azure.cloud.counts().writes, 0);

    ["changed", "deleted"].into_iter().for_each(|name| approve(&azure, name));
    azure.until_ready("resourcegroup/changed");
    azure.until_gone("resourcegroup/deleted");
    azure.until_gone("heldchanges,approvals -A");
    assert_eq!(azure.cloud.get(&group_id(&azure, "changed")).unwrap()["tags"]["owner"], "us");
    assert_eq!(azure.cloud.get(&group_id(&azure, "deleted")), None);

    // Stating the name is consent. Tags that the manifest does not mention stay.
    azure.kubectl.apply(
        "apiVersion: azure.upbound.io/v1beta1\nkind: ResourceGroup\n\
         metadata: {name: import, annotations: {crossplane.io/external-name: named}}\n\
         spec: {providerConfigRef: {name: azure-provider-prod}, forProvider: {location: canadacentral, managedBy: ''}}",
    );
    assert_eq!(azure.until_ready("resourcegroup/import")["status"]["atProvider"]["tags"]["owner"], "them");
    azure.ok("delete resourcegroup import");
    assert_eq!(azure.cloud.get(&group_id(&azure, "named")), None);
}

#[test]
fn a_replacement_takes_its_users_along_one_approval_at_a_time() {
    let azure = Azure::start(Server::Embedded);
    azure.declare_group("rg");
    declare_network(&azure, "canadacentral");
    declare_subnet(&azure, "");
    azure.until_ready("managed");

    declare_network(&azure, "westeurope");
    azure.until_says(
        "virtualnetwork.network/net",
        r#"argument "spec.forProvider.location" from "canadacentral" to "westeurope""#,
    );
    assert_eq!(held(&azure, "net")["spec"]["usedBy"], json!(["Subnet sub"]));
    approve(&azure, "net");
    azure.until_says("subnet/sub", "VirtualNetwork net is about to be replaced");
    assert!(azure.cloud.writes().iter().all(|write| write.method != "DELETE"));

    approve(&azure, "sub");
    eventually(PATIENCE, "the new subnet", || azure.creations("subnets/sub") == 2);
    azure.until_ready("managed");
    assert_eq!(azure.cloud.get(&azure.id("virtualNetworks/net")).unwrap()["location"], "westeurope");
    assert!(azure.cloud.writes().iter().all(|write| write.status < 300), "{:?}", azure.cloud.writes());
    azure.until_gone("heldchanges,approvals -A");
}

#[test]
fn a_strangers_resource_is_not_inherited_by_way_of_a_replacement_or_a_failure() {
    let azure = Azure::start(Server::Embedded);
    azure.declare_group("rg");
    azure.until_ready("resourcegroup/rg");
    let theirs =
        |name| format!("{}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/{name}", group_id(&azure, "rg"));
    azure.cloud.put(&theirs("theirs"), json!({"location": "canadacentral", "tags": {"owner": "them"}})).unwrap();
    let declare = |name| {
        azure.declare(
            "managedidentity/UserAssignedIdentity",
            "id",
            &format!("forProvider: {{{IN_GROUP}, name: {name}, tags: {{owner: us}}}}"),
        )
    };
    let is_held_as_a_stranger = || azure.until_says("userassignedidentity/id", "was there before this object");

    azure.cloud.inject(Fault::new("PUT", "userAssignedIdentities/refused", Effect::Fail(400)));
    declare("refused");
    azure.until_says("userassignedidentity/id", "create failed");
    declare("theirs");
    is_held_as_a_stranger();

    // Another name, as the message advises.
    declare("mine");
    azure.until_ready("userassignedidentity/id");
    azure.until_gone("heldchanges -A");
    declare("theirs");
    approve(&azure, "id");
    is_held_as_a_stranger();
    assert_eq!(azure.cloud.get(&theirs("mine")), None);
    assert_eq!(azure.cloud.get(&theirs("theirs")).unwrap()["tags"]["owner"], "them");
}

#[test]
fn what_vanishes_with_its_parent_comes_back_in_order() {
    let azure = Azure::start(Server::Embedded);
    azure.declare_group("rg");
    declare_network(&azure, "canadacentral");
    declare_subnet(&azure, "");
    azure.declare("containerregistry/Registry", "acrone", &format!("forProvider: {{{IN_GROUP}, sku: Basic}}"));
    azure.until_ready("managed");
    azure.polls("subnets/sub", 2);

    // A setting that the manifest leaves at its default is drift too, and not something to learn.
    let registry = azure.id("registries/acrone");
    azure.cloud.edit(&registry, &json!({"properties": {"adminUserEnabled": true}})).unwrap();
    eventually(PATIENCE, "the setting to be put back", || {
        azure.cloud.get(&registry).unwrap()["properties"]["adminUserEnabled"] == false
    });

    azure.cloud.delete(&group_id(&azure, "rg")).unwrap();
    eventually(PATIENCE, "all to be back", || {
        azure.creations("subnets/sub") == 2 && azure.creations("registries/acrone") == 2
    });
    assert!(azure.cloud.writes().iter().all(|write| write.status < 300), "{:?}", azure.cloud.writes());
}

#[test]
fn policies_and_pausing_limit_what_is_done() {
    let azure = Azure::start(Server::Embedded);
    azure.declare("ResourceGroup", "watched", "managementPolicies: [Observe], forProvider: {}");
    azure.declare("ResourceGroup", "kept", "deletionPolicy: Orphan, forProvider: {location: canadacentral}");
    azure.until_says("resourcegroup/watched", "external resource does not exist");
    azure.cloud.put(&group_id(&azure, "watched"), json!({"location": "westeurope"})).unwrap();
    assert_eq!(azure.until_ready("resourcegroup/watched")["status"]["atProvider"]["location"], "westeurope");
    azure.until_ready("resourcegroup/kept");

    azure.ok("annotate resourcegroup kept crossplane.io/paused=true");
    azure.until("resourcegroup/kept", |it| condition(it, "Synced")["reason"] == "ReconcilePaused");
    azure.patch("resourcegroup/kept", &json!({"spec": {"forProvider": {"tags": {"a": "b"}}}}));
    azure.polls("resourceGroups/watched", 2);
    assert_eq!(azure.cloud.counts().writes, 1);
    azure.ok("annotate resourcegroup kept crossplane.io/paused- crossplane.io/reconcile-requested-at=now");
    assert_eq!(azure.until_ready("resourcegroup/kept")["status"]["lastHandledReconcileAt"], "now");

    azure.ok("delete resourcegroup watched kept");
    assert_eq!(azure.cloud.get(&group_id(&azure, "kept")).unwrap()["tags"]["a"], "b");
    assert!(azure.cloud.get(&group_id(&azure, "watched")).is_some());
}

#[test]
fn an_alias_is_served_and_references_find_it() {
    let azure = Azure::start(Server::Embedded);
    azure.declare_group("rg");
    azure.declare("network/NetworkSecurityGroup", "nsg", &format!("forProvider: {{{IN_GROUP}}}"));
    let rule = "priority: 100, direction: Inbound, access: Allow, protocol: Tcp, sourcePortRange: '*', destinationPortRange: '22', \
                sourceAddressPrefix: '*', destinationAddressPrefix: '*'";
    let parents = "resourceGroupNameRef: {name: rg}, networkSecurityGroupNameRef: {name: nsg}";
    azure.declare("network/SecurityRule", "ssh", &format!("forProvider: {{{parents}, {rule}}}"));
    azure.until_ready("securityrule/ssh");
    azure.ok("delete networksecuritygroup nsg --wait=false");
    azure.until_says("networksecuritygroup/nsg", "waiting for the deletion of what refers to it: SecurityRule ssh");
    azure.ok("delete securityrule ssh");
    azure.until_gone("networksecuritygroup/nsg");
}

#[test]
fn deleting_a_kind_deletes_nothing_in_the_cloud_unasked() {
    let azure = Azure::start(Server::Embedded);
    azure.declare_group("rg");
    azure.until_ready("resourcegroup/rg");
    azure.ok("delete crd resourcegroups.azure.upbound.io --wait=false");
    assert_eq!(held(&azure, "rg")["spec"]["action"], "Delete");
    assert_eq!(azure.cloud.ids().len(), 1);
}

fn versions_convert_both_ways(server: Server) {
    let azure = Azure::start(server);
    azure.declare_group("rg");
    declare_network(&azure, "canadacentral");
    declare_subnet(&azure, "delegation: [{name: d, serviceDelegation: [{name: Microsoft.Web/serverFarms}]}]");
    azure.until_ready("managed");
    let delegation = |version: &str| {
        azure.get(&format!("subnet.{version}.network.azure.upbound.io/sub"))["spec"]["forProvider"]["delegation"][0]["serviceDelegation"].clone()
    };
    assert_eq!(delegation("v1beta1"), json!([{"name": "Microsoft.Web/serverFarms"}]));
    assert_eq!(delegation("v1beta2"), json!({"name": "Microsoft.Web/serverFarms"}));
}
