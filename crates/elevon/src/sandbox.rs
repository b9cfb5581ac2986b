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
    let flags = sandbox.flags().join(" \\\n    ");
    say(format_args!(
        "\
The sandbox is running. It is a stand-in for Azure that keeps everything in memory, not a real cloud.

Point Elevon's plugins at it:

  elevon serve \\
    {flags}

Store its credentials:

  kubectl create secret generic azure-secret -n crossplane-system --from-literal=creds='{credentials}'

Look inside, change things or inject faults:

  curl http://{address}/

Ctrl-C stops it."
    ));
    stop.await;
    Ok(())
}
