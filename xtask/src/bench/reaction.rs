//! How soon one thing follows another.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use elevon_sandbox::Sandbox;
use jiff::Timestamp;
use serde_json::json;

use super::api::{self, managed};
use super::measure::{percentile, time};
use super::server::Server;
use super::{Bench, Row};

pub async fn provider(bench: &Bench) -> Result<Vec<Row>> {
    let mut samples = Vec::new();
    for _ in 0..6 {
        let (server, start) = (bench.serve().await?, Instant::now());
        server.api.bring_about(&[api::provider("provider-aws-ec2")], "Healthy").await?;
        samples.push(start.elapsed());
    }
    // The first may have had to fill the schema cache.
    let median = time(percentile(&samples[1..], 50));
    Ok(vec![Row::new("The EC2 Provider, applied to Healthy", median).target("≤ 1 s")])
}

pub async fn dependents(bench: &Bench) -> Result<Vec<Row>> {
    const PAIRS: usize = 100;
    let sandbox = Sandbox::start()?;
    let server = Server::start(&mut bench.serve_command(sandbox.env())).await?;
    server.api.set_up("azure", &["managedidentity"], &sandbox.credentials().sdk_auth().to_string()).await?;

    let (mut after_ready, mut after_created) = (Vec::new(), Vec::new());
    for n in 0..PAIRS {
        let (group, name) = (format!("group-{n}"), format!("identity-{n}"));
        let target = [managed("azure", "ResourceGroup", &group, json!({"location": "westus"}))];
        let settings = json!({"name": name, "location": "westus", "resourceGroupNameRef": {"name": group}});
        let dependent = [managed("managedidentity.azure", "UserAssignedIdentity", &name, settings)];
        server.api.create(&dependent).await?;
        server.api.until(&dependent, |conditions| conditions.iter().count() > 0).await?;
        server.api.bring_about(&target, "Ready").await?;
        let ready = Timestamp::now();
        server.api.until(&dependent, |conditions| conditions.is_true("Ready")).await?;

        let called = sandbox.first_request(&name).context("the dependent made no call")?;
        let created = sandbox.writes().into_iter().find(|write| write.id.ends_with(&group)).context("no group")?.time;
        // The dependent can be quicker than the watch that tells us.
        let since = |start| Duration::try_from(called.duration_since(start)).unwrap_or_default();
        after_ready.push(since(ready));
        after_created.push(since(created));
    }
    let summary = |samples| format!("median {}, p99 {}", time(percentile(samples, 50)), time(percentile(samples, 99)));
    Ok(vec![
        Row::new("A target seen Ready, to its dependent's first cloud call", summary(&after_ready))
            .target("p99 ≤ 50 ms"),
        Row::new("The same, from the cloud's answer to the target's create", summary(&after_created)),
    ])
}
