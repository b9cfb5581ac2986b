use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

/// Completes at the next Ctrl-C or SIGTERM. From this call on, neither ends the process by itself.
pub fn stop() -> Result<impl Future<Output = ()> + use<>> {
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
