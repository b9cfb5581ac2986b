//! The controllers on a Kubernetes cluster.

use anyhow::{Context, Result, anyhow, bail, ensure};
use elevon_controllers::{Api, Controllers};
use elevon_model::SYSTEM_NAMESPACE;
use elevon_sources::Url;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{Args, bind, webhook};

const SERVICE: &str = "elevon";
const SERVICE_PORT: u16 = 9443;

pub async fn start(args: &Args) -> Result<Controllers> {
    let config = match &args.kubeconfig {
        Some(path) => {
            Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default()).await?
        }
        None => Config::infer().await.map_err(|_| anyhow!("no cluster is configured. Pass --kubeconfig FILE"))?,
    };
    let server = config.cluster_url.clone();
    let (listener, host, mut client_config) = reachable_at(args, server.host().unwrap_or_default()).await?;
    let client = Client::try_from(config)?;
    let identity = webhook::Identity::kept_in(&Api::new(client.clone()), &host).await;
    let identity = identity.with_context(|| {
        format!(
            "cannot use the cluster at {server}. Check that it is up, and that the kubeconfig is an administrator's"
        )
    })?;
    client_config["caBundle"] = identity.ca_bundle().into();

    let controllers = Controllers::new(client.clone(), args.control.options(&args.plugins, client_config.clone())?);
    tokio::spawn(webhook::serve(listener, identity.acceptor()?, controllers.clone()));
    controllers.start().await?;
    webhook::guard_usages(&Api::new(client), &client_config).await?;
    tracing::info!("serving on the cluster at {server}");
    Ok(controllers)
}

/// Where we listen for webhooks, the name that the cluster calls us by, and how a definition says that.
async fn reachable_at(args: &Args, server: &str) -> Result<(TcpListener, String, Value)> {
    let in_pod = args.kubeconfig.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    let mut url = match &args.webhook_url {
        Some(url) => url.clone(),
        None if in_pod => {
            let service =
                json!({"namespace": SYSTEM_NAMESPACE, "name": SERVICE, "port": SERVICE_PORT, "path": "/convert"});
            let listener = bind(&format!(":{SERVICE_PORT}"), "--webhook-url").await?;
            return Ok((listener, format!("{SERVICE}.{SYSTEM_NAMESPACE}.svc"), json!({"service": service})));
        }
        None if ["127.0.0.1", "localhost"].contains(&server) => Url::parse("https://127.0.0.1:0")?,
        None => bail!(
            "the cluster has to call Elevon to convert between versions. Pass --webhook-url https://HOST:PORT, an address of this machine that it can reach"
        ),
    };
    ensure!(url.scheme() == "https", "Kubernetes calls webhooks over TLS only. Begin --webhook-url with https://");
    let (host, port) = (url.host_str().unwrap_or_default().to_owned(), url.port().unwrap_or(443));
    // A name such as host.docker.internal means something only to the cluster.
    let interface = if url.domain().is_some_and(|name| name != "localhost") { "" } else { &host };
    let listener = bind(&format!("{interface}:{port}"), "--webhook-url").await?;
    url.set_port(Some(listener.local_addr()?.port())).ok();
    url.set_path("/convert");
    Ok((listener, host.trim_matches(['[', ']']).into(), json!({"url": url.as_str()})))
}
