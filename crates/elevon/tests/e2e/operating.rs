//! Elevon among an operator's tools: Helm, signals and metrics.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use elevon_sandbox::{Effect, Fault};
use elevon_testkit::{eventually, free_port, programs, run, temp_dir};

use crate::{
    azure::Azure,
    harness::{PATIENCE, Server},
};

#[test]
fn helm_installs_upgrades_and_uninstalls_managed_resources() {
    let (azure, home) = (Azure::start(Server::Embedded), temp_dir());
    let chart = home.path().join("chart");
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "apiVersion: v2\nname: tenant\nversion: 1.0.0\n").unwrap();
    let object = |group: &str, kind: &str, parameters: &str| {
        format!(
            "---\napiVersion: {group}azure.upbound.io/v1beta1\nkind: {kind}\nmetadata:\n  name: helm\nspec:\n  \
             providerConfigRef: {{name: azure-provider-prod}}\n  forProvider: {{location: canadacentral, {parameters}}}\n"
        )
    };
    let network =
        "resourceGroupNameRef: {name: helm}, addressSpace: [10.0.0.0/16], tags: {stage: '{{ .Values.stage }}'}";
    fs::write(
        chart.join("templates/all.yaml"),
        object("network.", "VirtualNetwork", network) + &object("", "ResourceGroup", ""),
    )
    .unwrap();
    let helm = |line: &str| {
        let mut helm = Command::new(programs::helm());
        helm.args(line.split(' ')).current_dir(home.path()).env("HOME", home.path());
        run(helm.env("KUBECONFIG", azure.kubectl.kubeconfig()), "").success()
    };

    for (command, stage) in [("install", "test"), ("upgrade", "live")] {
        helm(&format!("{command} tenant ./chart --set stage={stage}"));
        azure.until_ready("managed");
        assert_eq!(azure.cloud.get(&azure.id("virtualNetworks/helm")).unwrap()["tags"]["stage"], stage);
    }
    helm("uninstall tenant");
    azure.until_gone("managed");
    assert_eq!((azure.cloud.ids().len(), azure.creations("virtualNetworks/helm")), (0, 1));
}

/// The processes whose parent is `id`.
fn children(id: u32) -> Vec<String> {
    run(Command::new("pgrep").args(["-P", &id.to_string()]), "").stdout.lines().map(String::from).collect()
}

/// A process that has ended may wait a while for its new parent to collect it.
fn is_running(id: &str) -> bool {
    run(Command::new("ps").args(["-o", "stat=", "-p", id]), "").stdout.trim().starts_with(|state| state != 'Z')
}

#[test]
fn a_signal_lets_a_create_finish_and_no_plugin_is_left() {
    let mut azure = Azure::start(Server::Embedded);
    azure.cloud.inject(Fault::new("PUT", "resourceGroups/slow", Effect::Withhold));
    azure.declare_group("slow");
    azure.id("resourceGroups/slow");
    let plugins = children(azure.process.id());
    azure.elevon.process.signal("TERM");
    eventually(PATIENCE, "the drain", || azure.log().contains("for 1 cloud writes"));
    azure.cloud.clear_faults();
    assert!(azure.elevon.process.wait(PATIENCE).success());
    assert!(!plugins.is_empty() && !plugins.iter().any(|id| is_running(id)));

    let metrics = format!("127.0.0.1:{}", free_port());
    azure.elevon.args.push(format!("--metrics-listen={metrics}"));
    azure.elevon.start_again();
    azure.until_ready("resourcegroup/slow");
    azure.polls("resourceGroups/slow", 2);
    assert_eq!(azure.cloud.counts().writes, 1);
    let (mut scrape, mut answer) = (TcpStream::connect(metrics).unwrap(), String::new());
    scrape.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").and_then(|()| scrape.read_to_string(&mut answer)).unwrap();
    assert!(answer.contains(r#"elevon_cloud_call_seconds_count{operation="read",result="success"}"#), "{answer}");

    let plugins = children(azure.process.id());
    azure.elevon.stop("KILL");
    eventually(PATIENCE, "the plugin to end", || !plugins.iter().any(|id| is_running(id)));
}
