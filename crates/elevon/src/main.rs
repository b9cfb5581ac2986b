//! The command line. Each command is a module.

mod flags;
mod serve;
mod signals;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// A cloud control plane in one binary: Crossplane's manifests and kubectl commands, without the cluster.
#[derive(Parser)]
#[command(name = "elevon", version)]
enum Command {
    /// Run the control plane, standalone or on a Kubernetes cluster
    Serve(Box<serve::Args>),
}

async fn run(command: Command) -> Result<()> {
    match command {
        Command::Serve(args) => serve::run(*args).await,
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    #[expect(deprecated, reason = "it lacks post-quantum key exchange, but builds with no more than a C compiler")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    match run(Command::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
