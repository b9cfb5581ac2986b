//! Buckets applied all at once, against a Google Cloud that answers 429 above a fixed rate.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use elevon_sandbox::{Counts, PROJECT, Sandbox};
use elevon_testkit::run;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::measure::{Memory, time};
use super::server::Server;
use super::{Bench, Row};

const BUCKETS: usize = 500;
const CALLS_A_SECOND: usize = 20;

pub async fn buckets(bench: &Bench) -> Result<Vec<Row>> {
    let cloud = Sandbox::start()?;
    let mut command = bench.serve_command(cloud.env());
    let server =
        Server::start(command.arg("--default-activations=storagebuckets.storage.cnrm.cloud.google.com")).await?;
    let apply = |objects: &[Value]| {
        let (mut command, manifests) = (bench.command(), objects.iter().map(Value::to_string).collect::<String>());
        command.args(["apply", "-f", "-", "--timeout=20m", "--kubeconfig"]).arg(server.path("kubeconfig"));
        tokio::task::spawn_blocking(move || run(&mut command, &manifests).success())
    };
    let key = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "google", "namespace": "cnrm-system"},
        "stringData": {"key.json": cloud.key().file().to_string()},
    });
    let connector = json!({
        "apiVersion": "core.cnrm.cloud.google.com/v1beta1", "kind": "ConfigConnector",
        "metadata": {"name": "configconnector.core.cnrm.cloud.google.com"},
        "spec": {"mode": "cluster", "credentialSecretName": "google"},
    });
    server.api.create(&[key]).await?;
    apply(&[connector]).await?;

    let bucket = |number| {
        json!({
            "apiVersion": "storage.cnrm.cloud.google.com/v1beta1", "kind": "StorageBucket",
            "metadata": {"name": format!("bucket-{number}"), "annotations": {"cnrm.cloud.google.com/project-id": PROJECT}},
        })
    };
    cloud.limit_rate(Some(CALLS_A_SECOND));
    let (start, applying) = (Instant::now(), apply(&Vec::from_iter((0..BUCKETS).map(bucket))));
    let (mut memory, mut halfway) = (Memory::default(), Counts::default());
    while !applying.is_finished() {
        sleep(Duration::from_millis(200)).await;
        memory = memory.max(server.memory()?);
        if cloud.ids().len() <= BUCKETS / 2 {
            halfway = cloud.counts();
        }
    }
    applying.await?;
    let (took, all) = (start.elapsed(), cloud.counts());
    ensure!(cloud.ids().len() == BUCKETS, "{} buckets were created", cloud.ids().len());

    let calls = |counts: Counts| counts.reads + counts.writes;
    let percent = |throttled: u64, calls: u64| format!("{:.1}%", 100.0 * throttled as f64 / calls as f64);
    let least = Duration::from_secs(calls(all) - all.throttled) / CALLS_A_SECOND as u32;
    let (overall, later) =
        (percent(all.throttled, calls(all)), percent(all.throttled - halfway.throttled, calls(all) - calls(halfway)));
    Ok(vec![
        Row::new(format!("{BUCKETS} buckets at once, with 429 above {CALLS_A_SECOND} calls a second"), time(took))
            .peer(format!("the limit allows its calls in {}", time(least))),
        Row::new("Calls that were throttled", format!("{overall} of {}; {later} in the second half", calls(all)))
            .target("few"),
        Row::new("Most memory meanwhile, with the plugin", memory),
    ])
}
