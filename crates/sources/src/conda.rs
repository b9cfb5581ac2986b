//! conda-forge, for networks that reach a package mirror and not the registry.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use crate::finder::{Miss, Report};
use crate::{PluginAddress, Progress, mirror};

const TOOLS: [&str; 3] = ["micromamba", "mamba", "conda"];

pub async fn install(plugin: &PluginAddress, scratch: &Path, progress: Report<'_>) -> Result<PathBuf, Miss> {
    let package = format!("{}=={}", plugin.program(), plugin.version());
    if !plugin.is_public() {
        return Err(Miss::Unavailable(format!("conda-forge has no plugins of {}", plugin.host())));
    }
    let prefix = std::path::absolute(scratch.join("conda")).map_err(Miss::Cache)?;
    for tool in TOOLS {
        let child = Command::new(tool)
            .args(["create", "--yes", "--override-channels", "--channel", "conda-forge", &package, "--prefix"])
            .arg(&prefix)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn();
        let unavailable = |cause| Miss::Unavailable(format!("{tool} could not install {package} ({cause})"));
        let child = match child {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            child => child.map_err(|error| unavailable(error.to_string()))?,
        };
        progress(Progress::Installing { tool });
        let output = child.wait_with_output().await.map_err(|error| unavailable(error.to_string()))?;
        if !output.status.success() {
            let errors = String::from_utf8_lossy(&output.stderr);
            let last = errors.lines().map(str::trim).rfind(|line| !line.is_empty());
            return Err(unavailable(last.map_or(output.status.to_string(), Into::into)));
        }
        // A package is named without the namespace, so only its content tells whose plugin it is.
        return mirror::unpacked(&prefix.join("plugins"), plugin)
            .ok_or_else(|| Miss::Unavailable(format!("conda-forge's {package} is not by {}", plugin.namespace())));
    }
    Err(Miss::Unavailable("none of micromamba, mamba and conda is on the PATH".into()))
}
