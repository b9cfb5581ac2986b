//! `elevon completions`.

use std::io::{self, Write};

use anyhow::Result;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(Args { shell }: Args, mut command: clap::Command) -> Result<()> {
    // The generator panics if it cannot write, so it gets memory to write to.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "elevon", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
