//! `elevon sandbox`.

use std::net::SocketAddr;

use anyhow::{Result, anyhow};
use elevon_sandbox::Sandbox;

use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    /// Where to listen. The control API has no authentication, so keep it on loopback
    #[arg(long, env = "ELEVON_SANDBOX_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7444")]
    listen: SocketAddr,
}

pub async fn run(Args { listen }: Args) -> Result<()> {
    let stop = crate::signals::stop()?;
    let sandbox = Sandbox::listen(listen)
        .map_err(|error| anyhow!("cannot listen on {listen}: {error}. Choose another address with --listen"))?;
    let (address, credentials) = (sandbox.address(), sandbox.credentials().sdk_auth());
    let project = elevon_sandbox::PROJECT;
    let flags = sandbox.flags().join(" \\\n    ");
    say(format_args!(
        "\
The sandbox is running. It stands in for Azure and Google Cloud, and keeps everything in memory: it is not a real cloud.

Point Elevon's plugins at it:

  elevon serve \\
    {flags}

Store its credentials for Azure:

  kubectl create secret generic azure-secret -n crossplane-system --from-literal=creds='{credentials}'

For Google Cloud, where the project {project} exists:

  curl -s http://{address}/key |
    kubectl create secret generic google -n cnrm-system --from-file=key.json=/dev/stdin

Look inside, change things or inject faults:

  curl http://{address}/

Ctrl-C stops it."
    ));
    stop.await;
    Ok(())
}
