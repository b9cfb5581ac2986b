//! Two replicas on a cluster, and a signal to the leader while it is creating resources.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use elevon_sandbox::{Effect, Fault, Sandbox};
use elevon_testkit::{Cluster, ClusterOptions};
use serde_json::json;
use tokio::time::sleep;

use super::api::{Api, managed};
use super::measure::time;
use super::server::on_cluster;
use super::{Bench, Row};

const EACH_ROUND: usize = 200;
const SIGNALS: [(&str, &str); 3] = [("KILL", "≤ 20 s"), ("STOP", "≤ 20 s"), ("TERM", "≤ 2 s")];
const LOOK_EVERY: Duration = Duration::from_millis(5);

pub async fn resume(bench: &Bench) -> Result<Vec<Row>> {
    let (cloud, cluster) =
        (Sandbox::start()?, Cluster::start_with(ClusterOptions { durable: true, controller_manager: false }));
    let replica = || {
        on_cluster(
            bench.serve_command(cloud.env()).arg("--default-activations=resourcegroups.azure.m.upbound.io"),
            &cluster,
        )
    };
    let (mut leader, api, mut rows) = (replica(), Api::connect(cluster.kubeconfig()).await?, Vec::new());
    api.set_up("azure", &["network"], &cloud.credentials().sdk_auth().to_string()).await?;
    cloud.inject(Fault::new("PUT", "resourceGroups/*", Effect::Delay(500)));

    for (round, (signal, target)) in SIGNALS.into_iter().enumerate() {
        let group = |number| {
            managed("azure", "ResourceGroup", &format!("group-{round}-{number}"), json!({"location": "westus"}))
        };
        let (groups, standby) = (Vec::from_iter((0..EACH_ROUND).map(group)), replica());
        api.create(&groups).await?;
        while cloud.ids().len() < round * EACH_ROUND + EACH_ROUND / 10 {
            sleep(LOOK_EVERY).await;
        }
        let start = Instant::now();
        leader.signal(signal);
        // The last leader may still be finishing its own.
        while !standby.log().contains(": create: ") {
            ensure!(start.elapsed() < Duration::from_secs(120), "the standby has created nothing: {}", standby.log());
            sleep(LOOK_EVERY).await;
        }
        let work =
            format!("SIG{signal} to a leader that is creating {EACH_ROUND} resources, to the standby's first create");
        rows.push(Row::new(work, time(start.elapsed())).target(target));
        api.until(&groups, |conditions| conditions.is_true("Ready")).await?;
        leader = standby;
    }
    let created = cloud.writes().iter().filter(|write| write.created).count();
    ensure!(created == SIGNALS.len() * EACH_ROUND, "{created} resources were created");
    Ok(rows)
}
