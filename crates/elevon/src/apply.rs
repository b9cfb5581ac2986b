//! `elevon apply` and `elevon delete`.

use std::time::Duration;

use anyhow::Result;

use crate::client::ClientFlags;
use crate::input::Input;
use crate::rollout::{Goal, Rollout};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,

    /// Return as soon as the server has taken every request
    #[arg(long, env = "ELEVON_NO_WAIT", value_parser = clap::builder::BoolishValueParser::new())]
    no_wait: bool,

    /// Give up waiting after this long
    #[arg(long, env = "ELEVON_TIMEOUT", value_name = "DURATION", default_value = "30m", value_parser = crate::flags::duration)]
    timeout: Duration,

    #[command(flatten)]
    client: ClientFlags,
}

pub async fn run(args: Args, goal: Goal) -> Result<()> {
    let entries = args.input.read();
    let client = args.client.connect().await?;
    let rollout = Rollout::new(client, goal, entries, args.client.namespace)?;
    let outcome = rollout.run(!args.no_wait, args.timeout).await;
    rollout.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    outcome
}
