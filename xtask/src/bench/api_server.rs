//! The embedded API server beside kube-apiserver with etcd. Both sync each write, and get the same requests.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use elevon_testkit::{Cluster, ClusterOptions};
use futures::future::try_join_all;
use futures::{AsyncBufReadExt, AsyncReadExt, TryStreamExt};
use http::Request;
use kube::Client;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::api::Api;
use super::measure::{cpu, percentile, time};
use super::{Bench, Row};

const CLIENTS: usize = 16;
const OBJECTS: usize = 10_000;
const APPLIES: usize = 2_000;
const WATCHERS: usize = 100;
const WATCHED_WRITES: usize = 1_008;
const DEFINITIONS: usize = 416;
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const WIDGETS: &str = "/apis/example.org/v1/namespaces/default/widgets";

/// How long some work took, and how much of the server's CPU.
struct Cost {
    elapsed: Duration,
    cpu: Duration,
}

pub async fn compare(bench: &Bench) -> Result<Vec<Row>> {
    let ours = {
        let server = bench.serve().await?;
        measure(&server.path("kubeconfig"), &[server.process.id()]).await?
    };
    let cluster = Cluster::start_with(ClusterOptions { durable: true, controller_manager: false });
    let theirs = measure(cluster.kubeconfig(), &[cluster.apiserver_id(), cluster.etcd_id()]).await?;
    let work = [
        (format!("{OBJECTS} durable creates from {CLIENTS} clients"), "≥ 3×"),
        (format!("List of {OBJECTS}"), "≥ 3×"),
        (format!("{APPLIES} server-side applies from {CLIENTS} clients"), ""),
        (format!("{WATCHED_WRITES} writes, each seen by {WATCHERS} watches"), ""),
        (format!("{DEFINITIONS} definitions of 30 KB"), ""),
    ];
    let show = |cost: &Cost| format!("{} (CPU {})", time(cost.elapsed), time(cost.cpu));
    let rows = work.into_iter().zip(ours.iter().zip(&theirs)).map(|((work, target), (ours, theirs))| {
        let ratio = theirs.elapsed.div_duration_f64(ours.elapsed);
        Row::new(work, format!("{}, {ratio:.1}×", show(ours)))
            .peer(format!("kube-apiserver with etcd: {}", show(theirs)))
            .target(target)
    });
    Ok(rows.collect())
}

async fn measure(kubeconfig: &Path, server: &[u32]) -> Result<[Cost; 5]> {
    let clients = &try_join_all((0..CLIENTS).map(|_| Api::connect(kubeconfig))).await?;
    let client = &clients[0].0;
    client.request_text(post(CRDS, &definition("Widget", 10))?).await?;
    while client.request_text(get(WIDGETS)?).await.is_err() {
        sleep(Duration::from_millis(50)).await;
    }
    // kube-apiserver delays creates while a definition is under five seconds old.
    sleep(Duration::from_secs(6)).await;

    let creates = timed(server, spread(clients, OBJECTS, |number| post(WIDGETS, &widget(number, "created")))).await?;
    let mut lists = Vec::new();
    for _ in 0..5 {
        lists.push(timed(server, download(client, WIDGETS)).await?);
    }
    let median = |of: fn(&Cost) -> Duration| percentile(&Vec::from_iter(lists.iter().map(of)), 50);
    let list = Cost { elapsed: median(|cost| cost.elapsed), cpu: median(|cost| cost.cpu) };
    let applies = timed(server, spread(clients, APPLIES, |number| apply(number, "applied"))).await?;

    let now: Value = client.request(get(&format!("{WIDGETS}?limit=1"))?).await?;
    let url = format!(
        "{WIDGETS}?watch=1&resourceVersion={}",
        now["metadata"]["resourceVersion"].as_str().unwrap_or_default()
    );
    let watches =
        try_join_all((0..WATCHERS).map(async |_| anyhow::Ok(client.request_stream(get(&url)?).await?))).await?;
    let watching = try_join_all(watches.into_iter().map(async |watch| {
        let mut events = std::pin::pin!(watch.lines());
        for _ in 0..WATCHED_WRITES {
            ensure!(events.try_next().await?.is_some_and(|event| event.contains("MODIFIED")), "a watch was dropped");
        }
        Ok(())
    }));
    let writing = spread(clients, WATCHED_WRITES, |number| apply(number, "watched"));
    let fan_out = timed(server, async { tokio::try_join!(watching, writing).map(drop) }).await?;

    let large = definition("Large", 200).to_string();
    let numbered = |number: usize| {
        let body = large.replace("Large", &format!("Large{number}")).replace("larges", &format!("large{number}s"));
        Ok(Request::post(CRDS).body(body.into_bytes())?)
    };
    let definitions = timed(server, spread(clients, DEFINITIONS, numbered)).await?;
    Ok([creates, list, applies, fan_out, definitions])
}

async fn timed(server: &[u32], work: impl Future<Output = Result<()>>) -> Result<Cost> {
    let (start, used) = (Instant::now(), cpu(server));
    work.await?;
    Ok(Cost { elapsed: start.elapsed(), cpu: cpu(server) - used })
}

/// Each client sends its share of the requests, one after another.
async fn spread(clients: &[Api], count: usize, request: impl Fn(usize) -> Result<Request<Vec<u8>>>) -> Result<()> {
    let shares = clients.iter().enumerate().map(async |(first, api)| {
        for number in (first..count).step_by(clients.len()) {
            api.0.request_text(request(number)?).await?;
        }
        anyhow::Ok(())
    });
    try_join_all(shares).await.map(drop)
}

/// Reads the reply without parsing it, which would take longer than serving it.
async fn download(client: &Client, path: &str) -> Result<()> {
    let mut body = Vec::new();
    std::pin::pin!(client.request_stream(get(path)?).await?).read_to_end(&mut body).await?;
    ensure!(body.len() > OBJECTS * 500, "the list is incomplete");
    Ok(())
}

fn get(path: &str) -> Result<Request<Vec<u8>>> {
    Ok(Request::get(path).body(Vec::new())?)
}

fn post(path: &str, body: &Value) -> Result<Request<Vec<u8>>> {
    Ok(Request::post(path).body(serde_json::to_vec(body)?)?)
}

fn apply(number: usize, stage: &str) -> Result<Request<Vec<u8>>> {
    let request = Request::patch(format!("{WIDGETS}/widget-{number}?fieldManager=bench&force=true"));
    Ok(request
        .header("content-type", "application/apply-patch+yaml")
        .body(serde_json::to_vec(&widget(number, stage))?)?)
}

fn definition(kind: &str, fields: usize) -> Value {
    let field = |number| {
        let description = format!(
            "Setting {number} of the widget. It is described at about the length that a cloud provider would describe it."
        );
        (format!("setting{number}"), json!({"type": "string", "description": description}))
    };
    let spec = json!({"type": "object", "properties": (0..fields).map(field).collect::<Value>()});
    let plural = kind.to_lowercase() + "s";
    json!({
        "metadata": {"name": format!("{plural}.example.org")},
        "spec": {"group": "example.org", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [{
            "name": "v1", "served": true, "storage": true,
            "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}},
        }]},
    })
}

fn widget(number: usize, stage: &str) -> Value {
    let spec: Value =
        (0..10).map(|field| (format!("setting{field}"), format!("the value of widget {number}"))).collect();
    let metadata = json!({"name": format!("widget-{number}"), "labels": {"team": "bench", "stage": stage}});
    json!({"apiVersion": "example.org/v1", "kind": "Widget", "metadata": metadata, "spec": spec})
}
