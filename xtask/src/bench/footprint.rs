//! Start time and memory.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use elevon_managed::upbound::Cloud;
use elevon_testkit::{Cluster, ClusterOptions, Moto, Process, free_port, programs};
use serde_json::json;
use tokio::time::sleep;

use super::api::{Api, managed, provider};
use super::measure::{Memory, cpu, descendants, percentile, share, time};
use super::server::{AWS_CREDENTIALS, Server};
use super::{Bench, Row};

const STARTS: usize = 5;
/// How long a process is left alone before its memory is read.
const REST: Duration = Duration::from_secs(5);

fn kubernetes() -> Cluster {
    Cluster::start_with(ClusterOptions { durable: true, controller_manager: false })
}

fn memory_of(cluster: &Cluster) -> Result<Memory> {
    Memory::of(&[cluster.apiserver_id(), cluster.etcd_id()])
}

pub async fn start(bench: &Bench) -> Result<Vec<Row>> {
    // Installing them is not part of a start.
    programs::kubectl();
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..STARTS {
        ours.push(bench.serve().await?.start_time);
        let start = Instant::now();
        let _cluster = kubernetes();
        theirs.push(start.elapsed());
    }
    let (server, cluster) = (bench.serve().await?, kubernetes());
    sleep(REST).await;
    Ok(vec![
        Row::new("Start to serving", time(percentile(&ours, 50)))
            .peer(format!("kube-apiserver with etcd: {}", time(percentile(&theirs, 50))))
            .target("≤ 1/10"),
        Row::new("Memory, empty", server.memory()?).peer(format!("kube-apiserver with etcd: {}", memory_of(&cluster)?)),
    ])
}

pub async fn ec2_kinds(bench: &Bench) -> Result<Vec<Row>> {
    let install = async |api: &Api| {
        api.bring_about(&[provider("provider-aws-ec2")], "Healthy").await?;
        let kinds = api.settled_kinds().await?;
        sleep(REST).await;
        anyhow::Ok(kinds)
    };
    let server = bench.serve().await?;
    let kinds = install(&server.api).await?;
    let ours = server.memory()?;
    drop(server);

    // Elevon gives the peer the same definitions, and is not counted with it.
    let cluster = kubernetes();
    let mut command = bench.serve_command([]);
    command.args(["--cluster", "--kubeconfig"]).arg(cluster.kubeconfig());
    let mut controllers = Process::spawn(command.arg(format!("--webhook-url=https://127.0.0.1:{}", free_port())));
    let has_providers = || cluster.kubectl().run(&["get", "providers"]).succeeded();
    controllers.wait_until(Duration::from_secs(60), "the Provider kind", has_providers);
    install(&Api::connect(cluster.kubeconfig()).await?).await?;
    let peer = format!("kube-apiserver with etcd, holding the same definitions: {}", memory_of(&cluster)?);
    Ok(vec![Row::new(format!("Memory, {kinds} EC2 kinds active"), ours).peer(peer).target("≤ 50 MiB")])
}

pub async fn all_kinds(bench: &Bench) -> Result<Vec<Row>> {
    let server = bench.serve().await?;
    let packages: BTreeSet<_> = Cloud::ALL.into_iter().flat_map(Cloud::kinds).map(|kind| kind.package()).collect();
    // The families come by themselves.
    let providers: Vec<_> =
        packages.iter().filter(|package| !package.contains("family")).map(|package| provider(package)).collect();
    let start = Instant::now();
    server.api.bring_about(&providers, "Healthy").await?;
    let took = start.elapsed();
    let kinds = server.api.settled_kinds().await?;
    sleep(REST).await;
    Ok(vec![
        Row::new(format!("Memory, {kinds} kinds of three clouds active"), server.memory()?).target("≤ 120 MiB"),
        Row::new(format!("Their {} Providers, applied to Healthy", providers.len()), time(took)),
    ])
}

pub async fn polling(bench: &Bench) -> Result<Vec<Row>> {
    const VPCS: usize = 100;
    /// Two rounds of polls at the default interval.
    const SECONDS: usize = 120;
    let moto = Moto::start();
    let server = Server::start(&mut bench.serve_command(moto.plugin_env())).await?;
    server.api.set_up("aws", &["ec2"], AWS_CREDENTIALS).await?;
    let vpc = |n| {
        managed(
            "ec2.aws",
            "VPC",
            &format!("vpc-{n}"),
            json!({"region": "us-east-1", "cidrBlock": format!("10.{n}.0.0/16")}),
        )
    };
    server.api.bring_about(&(0..VPCS).map(vpc).collect::<Vec<_>>(), "Ready").await?;
    sleep(REST).await;

    let (own, plugin) = ([server.process.id()], descendants(server.process.id()));
    let before = (cpu(&own), cpu(&plugin));
    let mut samples = Vec::new();
    for _ in 0..SECONDS {
        sleep(Duration::from_secs(1)).await;
        samples.push(server.memory()?);
    }
    let (ours, theirs) = (cpu(&own) - before.0, cpu(&plugin) - before.1);
    let memory = format!("median {}, highest {}", percentile(&samples, 50), percentile(&samples, 100));
    Ok(vec![
        Row::new(format!("Memory, all EC2 kinds and {VPCS} VPCs polled, plugin included"), memory).target("≤ 250 MiB"),
        Row::new("Elevon's own part of that", Memory::of(&own)?),
        Row::new(
            format!("CPU in {SECONDS} s of those polls"),
            format!("{}, {} of the plugin's", time(ours), share(ours, theirs)),
        )
        .peer(format!("the plugin: {}", time(theirs)))
        .target("≤ 10%"),
    ])
}
