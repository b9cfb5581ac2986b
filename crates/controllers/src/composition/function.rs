//! A Function's status says what answers its calls.

use std::time::Duration;

use elevon_compose::{Runtime, api::FUNCTION, endpoint_of};
use elevon_model::Condition;
use serde_json::json;
use tokio::{net::TcpStream, time::timeout};

use super::reader::Reader;
use crate::{ApiError, cache::Cached, routing::Done};

const CONNECT_WITHIN: Duration = Duration::from_secs(5);

pub async fn pass(Reader { cx, .. }: &Reader<'_>, function: &Cached) -> Result<Done, ApiError> {
    let object = function.value();
    let url = endpoint_of(&object).ok().flatten().map(|(url, _)| url);
    let runtime = Runtime::of(&object).map(|runtime| match runtime {
        Runtime::BuiltIn(builtin) => format!("built-in {}", builtin.name()),
        Runtime::Remote => url.clone().unwrap_or_default(),
    });
    let (health, done) = match (&runtime, url) {
        (Err(problem), _) => (Err(problem.to_string()), Done::Settled),
        (Ok(runtime), None) => (Ok(format!("Runs as the {runtime}")), Done::Settled),
        (Ok(_), Some(url)) => match reach(&url).await {
            Ok(()) => (Ok(format!("Runs at {url}")), Done::Later(cx.options.poll_interval)),
            Err(why) => {
                (Err(format!("waiting for {url}: {why}")), Done::Later(CONNECT_WITHIN.min(cx.options.poll_interval)))
            }
        },
    };
    let healthy = match health {
        Ok(how) => Condition::new("Healthy", true, "HealthyPackageRevision").saying(how),
        Err(why) if runtime.is_ok() => Condition::new("Healthy", false, "UnreachableEndpoint").saying(why),
        Err(why) => Condition::new("Healthy", false, "UnhealthyPackageRevision").saying(why),
    };
    let installed = Condition::new(
        "Installed",
        runtime.is_ok(),
        if runtime.is_ok() { "ActivePackageRevision" } else { "UnpackingPackage" },
    );
    let package = &object["spec"]["package"];
    let status =
        json!({"currentIdentifier": package, "resolvedPackage": package, "runtime": runtime.unwrap_or_default()});
    cx.report(&FUNCTION.into(), &object, vec![installed, healthy], status).await.map(|()| done)
}

async fn reach(url: &str) -> Result<(), String> {
    let connected = timeout(CONNECT_WITHIN, TcpStream::connect(url.rsplit('/').next().unwrap_or_default())).await;
    connected.map_err(|_| "no answer")?.map(drop).map_err(|error| error.to_string())
}
