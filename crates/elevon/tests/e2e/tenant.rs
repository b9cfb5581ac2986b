//! An Azure environment for a team, typed with kubectl.

use elevon_sandbox::{Effect, Fault};
use elevon_testkit::eventually;
use serde_json::json;

use crate::{
    azure::{Azure, EXAMPLE},
    harness::{PATIENCE, Server, condition, on_both_servers},
};

on_both_servers!(
    a_tenant_is_created_repaired_and_removed,
    #[ignore = "slow: pass --include-ignored"]
    a_crash_during_the_creates_duplicates_nothing
);

const GROUP: &str = "resourceGroups/shop-staging-rg";
const CLUSTER: &str = "managedClusters/shop-staging-aks";
/// Each resource, after one that it refers to.
const ORDER: [(&str, &str); 10] = [
    (GROUP, "virtualNetworks/shop-staging-vnet"),
    (GROUP, "networkSecurityGroups/shop-staging-nsg"),
    (GROUP, "userAssignedIdentities/shop-staging-identity"),
    (GROUP, "registries/shopstagingacr"),
    ("virtualNetworks/shop-staging-vnet", "subnets/shop-staging-snet-aks"),
    ("virtualNetworks/shop-staging-vnet", "subnets/shop-staging-snet-endpoints"),
    ("networkSecurityGroups/shop-staging-nsg", "securityRules/shop-staging-allow-http"),
    ("networkSecurityGroups/shop-staging-nsg", "securityRules/shop-staging-allow-https"),
    ("subnets/shop-staging-snet-aks", CLUSTER),
    ("userAssignedIdentities/shop-staging-identity", CLUSTER),
];

fn assert_each_was_created_once(azure: &Azure) {
    assert_eq!(azure.list("managed").len(), 11);
    for resource in ORDER.iter().flat_map(|(first, second)| [first, second]) {
        assert_eq!(azure.creations(resource), 1, "{resource}");
    }
    let subnet = azure.cloud.get(&azure.id("subnets/shop-staging-snet-aks")).unwrap();
    assert_eq!(subnet["properties"]["networkSecurityGroup"]["id"], azure.id("networkSecurityGroups/shop-staging-nsg"));
}

fn a_tenant_is_created_repaired_and_removed(server: Server) {
    let azure = Azure::start(server);
    let providers = azure.ok("get providers --no-headers");
    assert_eq!(
        providers.lines().filter(|line| line.split_whitespace().skip(1).take(2).eq(["True", "True"])).count(),
        6
    );

    azure.ok(&format!("apply -f {EXAMPLE}/resources.yaml"));
    azure.until_ready("managed");
    assert_each_was_created_once(&azure);
    let writes = azure.cloud.writes();
    assert!(writes.iter().all(|write| write.status < 300), "nothing is attempted too early: {writes:?}");
    let first = |ending: &str| writes.iter().position(|write| write.id.ends_with(ending)).unwrap();
    ORDER.iter().for_each(|(target, user)| assert!(first(target) < first(user), "{user} before {target}"));
    let kubeconfig = azure.get("secret/shop-staging-kubeconfig -n crossplane-system");
    assert!(
        kubeconfig["data"]["kubeconfig"].is_string() && kubeconfig["data"]["attribute.kube_config_raw"].is_string()
    );
    assert!(azure.ok("describe resourcegroup shop-staging-rg").contains("CreatedExternalResource"));
    azure.until("providerconfig.azure.upbound.io/azure-provider-prod", |config| config["status"]["users"] == 11);

    // Changed and deleted in the portal.
    let (group, rule) = (azure.id(GROUP), azure.id("securityRules/shop-staging-allow-https"));
    azure.cloud.edit(&group, &json!({"tags": {"environment": "hacked"}})).unwrap();
    azure.cloud.delete(&rule).unwrap();
    eventually(PATIENCE, "the tag to be put back", || {
        azure.cloud.get(&group).unwrap()["tags"]["environment"] == "staging"
    });
    eventually(PATIENCE, "the rule to be put back", || azure.cloud.get(&rule).is_some());

    // Deleted by the user. Its group lists it too, and must not bring it back.
    azure.ok("delete securityrule shop-staging-allow-http");
    azure.polls("networkSecurityGroups/shop-staging-nsg", 2);
    azure.until_ready("managed");
    azure.polls("networkSecurityGroups/shop-staging-nsg", 2);
    let at_rest = (azure.versions("managed,providerconfigusages.azure.upbound.io"), azure.cloud.counts().writes);
    azure.polls(GROUP, 10);
    assert_eq!((azure.versions("managed,providerconfigusages.azure.upbound.io"), azure.cloud.counts().writes), at_rest);
    assert_eq!(azure.cloud.find("securityRules/shop-staging-allow-http"), None);

    let before = azure.cloud.writes().len();
    azure.ok(&format!("delete --ignore-not-found -f {EXAMPLE}/resources.yaml"));
    assert_eq!(azure.cloud.ids(), Vec::<String>::new());
    let deletes: Vec<_> =
        azure.cloud.writes().into_iter().skip(before).filter(|write| write.method == "DELETE").collect();
    assert!(deletes.iter().all(|write| write.status < 300), "{deletes:?}");
    let position = |ending: &str| deletes.iter().position(|write| write.id.ends_with(ending));
    ORDER.iter().for_each(|(target, user)| assert!(position(user) < position(target), "{target} before {user}"));
    azure.until_gone("secrets -n elevon-system -l elevon.dev/state");
    azure.until_gone("secret/shop-staging-kubeconfig -n crossplane-system");
    azure.ok(&format!("delete -f {EXAMPLE}/provider-config.yaml -f {EXAMPLE}/providers.yaml"));
    azure.until_gone("mrds");
}

fn a_crash_during_the_creates_duplicates_nothing(server: Server) {
    let mut azure = Azure::start(server);
    // The identity's id and the association's are the provider's to choose.
    let unanswered = ["userAssignedIdentities/shop-staging-identity", "registries/shopstagingacr"];
    unanswered.iter().for_each(|path| azure.cloud.inject(Fault::new("PUT", path, Effect::Withhold)));
    azure.cloud.inject(Fault::new("PUT", "subnets/shop-staging-snet-aks", Effect::Delay(0)).times(1));
    azure.cloud.inject(Fault::new("PUT", "subnets/shop-staging-snet-aks", Effect::Withhold));
    azure.ok(&format!("apply -f {EXAMPLE}/resources.yaml"));
    unanswered.iter().for_each(|path| drop(azure.id(path)));
    let subnet = azure.id("subnets/shop-staging-snet-aks");
    eventually(PATIENCE, "the association", || {
        azure.cloud.get(&subnet).unwrap()["properties"]["networkSecurityGroup"].is_object()
    });

    azure.elevon.stop("KILL");
    azure.cloud.clear_faults();
    azure.elevon.start_again();
    for object in azure.until_ready("managed")["items"].as_array().unwrap() {
        assert_ne!(condition(object, "LastAsyncOperation")["status"], "False", "{object}");
    }
    assert_each_was_created_once(&azure);
    assert_eq!(
        azure.cloud.requests("PUT", "subnets/shop-staging-snet-aks"),
        2,
        "the association is adopted, not made again"
    );
    azure.ok(&format!("delete -f {EXAMPLE}/resources.yaml"));
    assert_eq!(azure.cloud.ids(), Vec::<String>::new());
}
