use std::{net::TcpStream, process::Command, time::Duration};

use elevon_testkit::{Cluster, Moto, Process, eventually, free_port, programs, run};

const DEADLINE: Duration = Duration::from_secs(60);

#[test]
fn a_cluster_serves_and_runs_its_controllers() {
    let cluster = Cluster::start();
    let kubectl = cluster.kubectl();
    assert_eq!(kubectl.json(&["version"])["serverVersion"]["minor"], "34");
    eventually(DEADLINE, "the default service account", || kubectl.try_json(&["get", "serviceaccount", "default"]));
}

#[test]
fn moto_keeps_what_is_created() {
    let script =
        "sns = boto3.client('sns'); sns.create_topic(Name='a'); print(sns.list_topics()['Topics'][0]['TopicArn'])";
    assert_eq!(Moto::start().boto3(script).trim(), "arn:aws:sns:us-east-1:123456789012:a");
}

#[test]
fn every_plugin_is_installed() {
    for (name, _) in programs::PLUGINS {
        assert!(programs::plugin(name).is_file(), "{name}");
    }
    assert!(run(Command::new(programs::tofu()).arg("version"), "").success().starts_with("OpenTofu"));
}

#[test]
fn a_dropped_process_takes_its_children_along() {
    let port = free_port();
    let listen = format!("import socket, time; s = socket.create_server(('127.0.0.1', {port})); time.sleep(600)");
    let mut shell =
        Process::spawn(Command::new("sh").args(["-c", r#""$0" -c "$1" & wait"#]).arg(programs::python()).arg(listen));
    shell.wait_until(DEADLINE, "the child to listen", || TcpStream::connect(("127.0.0.1", port)));
    drop(shell);
    eventually(DEADLINE, "the child to end", || TcpStream::connect(("127.0.0.1", port)).is_err());
}
