//! Several processes on one cluster: leaders and standbys, and a process for each component.

use std::ops::Range;

use elevon_sandbox::{Effect, Fault};
use elevon_testkit::{Process, eventually, free_port};
use serde_json::{Value, json};

use crate::{
    azure::Azure,
    harness::{Elevon, PATIENCE, Server, condition, is_ready, serve},
};

/// Another process with the same flags, but for its own address and `more`.
fn replica(azure: &Azure, more: &[&str]) -> (Process, String) {
    let url = format!("https://127.0.0.1:{}", free_port());
    let same = azure.args.iter().filter(|it| !it.starts_with("--webhook-url") && !it.starts_with("--components"));
    let own = [format!("--webhook-url={url}")].into_iter().chain(more.iter().map(|it| (*it).into()));
    (serve(&same.cloned().chain(own).collect::<Vec<_>>()), url)
}

fn until_leading(process: &mut Process) {
    eventually(PATIENCE, "a new leader", || process.log().contains("INFO leading"));
}

/// Returns while some of them are being created.
fn begin_groups(azure: &Azure, numbers: Range<usize>) {
    let group = |number| {
        let spec =
            json!({"providerConfigRef": {"name": "azure-provider-prod"}, "forProvider": {"location": "canadacentral"}});
        let metadata = json!({"name": format!("group-{number}")});
        json!({"apiVersion": "azure.upbound.io/v1beta1", "kind": "ResourceGroup", "metadata": metadata, "spec": spec})
    };
    azure.cloud.inject(Fault::new("PUT", "resourceGroups/group-*", Effect::Withhold));
    azure.kubectl.apply(&numbers.clone().map(|number| group(number).to_string()).collect::<String>());
    eventually(PATIENCE, "creates to begin", || azure.cloud.ids().len() > numbers.start);
}

/// A leader gives up if the server is away or overloaded for long, and is then restarted, as a kubelet would.
fn finish_groups(azure: &Azure, leader: &mut Process, count: usize) {
    azure.cloud.clear_faults();
    eventually(PATIENCE, "the groups", || {
        if leader.exited().is_some() {
            *leader = replica(azure, &[]).0;
        }
        let mut all = azure.try_get("resourcegroups.azure.upbound.io").unwrap_or_default();
        all["items"].take().as_array().is_some_and(|all| all.len() == count && all.iter().all(is_ready))
    });
}

#[test]
fn nothing_is_duplicated_or_lost_whatever_becomes_of_the_leader() {
    let mut azure = Azure::start_with(Server::Kubernetes, "resourcegroups.azure.upbound.io");
    let (mut second, _) = replica(&azure, &[]);
    assert!(second.log().contains("holds the Lease elevon-core"), "{}", second.log());

    begin_groups(&azure, 0..50);
    azure.elevon.stop("KILL");
    until_leading(&mut second);
    finish_groups(&azure, &mut second, 50);

    // Stopped, it can do nothing about losing its lease. The kernel ends it before another may begin.
    let (mut third, _) = replica(&azure, &[]);
    begin_groups(&azure, 50..100);
    second.signal("STOP");
    until_leading(&mut third);
    assert!(second.exited().is_some_and(|status| status.code().is_none()));
    finish_groups(&azure, &mut third, 100);

    // The one that leaves keeps what it has begun, and the next does everything else meanwhile.
    let (mut fourth, _) = replica(&azure, &[]);
    begin_groups(&azure, 100..150);
    third.signal("TERM");
    until_leading(&mut fourth);
    assert!(third.exited().is_none());
    finish_groups(&azure, &mut fourth, 150);
    assert!(third.wait(PATIENCE).success());

    begin_groups(&azure, 150..200);
    azure.elevon.cluster.as_mut().unwrap().restart_apiserver();
    finish_groups(&azure, &mut fourth, 200);

    let writes = azure.cloud.writes();
    assert_eq!((azure.cloud.ids().len(), writes.iter().filter(|it| it.created).count()), (200, 200));
    assert_eq!(azure.list("heldchanges -A"), [Value::Null; 0]);
}

#[test]
fn a_leader_that_is_writing_nothing_sits_out_an_outage() {
    let mut elevon = Elevon::start(Server::Kubernetes, &["--default-activations=queues.sqs.aws.m.upbound.io"]);
    elevon.cluster.as_mut().unwrap().signal_apiserver("STOP");
    eventually(PATIENCE, "the leases to lapse", || elevon.log().contains("may have run out"));
    elevon.cluster.as_mut().unwrap().signal_apiserver("CONT");
    elevon.install(&["provider-aws-sqs"]);
    assert!(elevon.stop("TERM").success());
}

#[test]
fn order_holds_across_components_and_a_standby_answers_webhooks() {
    let mut azure = Azure::start(Server::Kubernetes);
    azure.elevon.stop("TERM");
    azure.elevon.args.push("--components=core".into());
    azure.elevon.start_again();
    let _composition = replica(&azure, &["--components=composition"]);
    azure.declare(
        "network/VirtualNetwork",
        "main",
        "forProvider: {location: canadacentral, resourceGroupNameRef: {name: main}, addressSpace: [10.0.0.0/16]}",
    );
    azure.declare_group("main");
    azure.kubectl.apply(
        "{apiVersion: protection.crossplane.io/v1beta1, kind: ClusterUsage, metadata: {name: keep}, spec: {reason: it is production,
           of: {apiVersion: network.azure.upbound.io/v1beta1, kind: VirtualNetwork, resourceRef: {name: main}}}}",
    );
    azure.until("clusterusage/keep", |it| condition(it, "Ready")["status"] == "True");
    assert_eq!(azure.cloud.counts().reads, 0, "nobody has the component azure");

    let _azure = replica(&azure, &["--components=azure"]);
    azure.until_ready("managed");
    azure.ok(
        "delete providerconfig.azure.upbound.io/azure-provider-prod resourcegroup.azure.upbound.io/main --wait=false",
    );
    azure.until("resourcegroup.azure.upbound.io/main", |it| it["status"].to_string().contains("VirtualNetwork main"));

    let (_standby, url) = replica(&azure, &["--components=core"]);
    let to_standby =
        json!([{"op": "replace", "path": "/webhooks/0/clientConfig/url", "value": format!("{url}/admit")}]);
    azure.kubectl.ok(&["patch", "validatingwebhookconfiguration/elevon", "--type=json", "-p", &to_standby.to_string()]);
    let refusal = azure.kubectl.run(&["delete", "virtualnetwork.network.azure.upbound.io/main"]).failure();
    assert!(refusal.contains("it is production"), "{refusal}");

    azure.ok("delete clusterusage/keep");
    azure.ok("delete virtualnetwork.network.azure.upbound.io/main");
    azure.until_gone("providerconfig.azure.upbound.io/azure-provider-prod");
    assert_eq!((azure.cloud.ids().len(), azure.list("managed").len()), (0, 0));

    // With every replica gone, only what Elevon guards depends on it.
    azure.elevon.stop("KILL");
    drop(_standby);
    azure.ok("create configmap unrelated");
    azure.ok("delete configmap unrelated");
}
