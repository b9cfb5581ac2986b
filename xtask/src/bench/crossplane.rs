//! Real Crossplane with one real function, as plain processes beside a cluster that has no nodes.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use elevon_testkit::{Cluster, Process, free_port, temp_dir};
use serde_json::json;
use tempfile::TempDir;

pub const FUNCTION: &str = "function-patch-and-transform";

pub struct Crossplane {
    core: Process,
    function: Process,
    _folder: TempDir,
}

impl Crossplane {
    pub fn start(programs: &Path, cluster: &Cluster) -> Result<Self> {
        let (folder, kubectl, address) = (temp_dir(), cluster.kubectl(), format!("127.0.0.1:{}", free_port()));
        // Crossplane calls functions over mutual TLS only. One certificate serves as both ends and their authority.
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
        for (name, pem) in [
            ("ca.crt", identity.cert.pem()),
            ("tls.crt", identity.cert.pem()),
            ("tls.key", identity.signing_key.serialize_pem()),
        ] {
            fs::write(folder.path().join(name), pem)?;
        }
        let mut function = Command::new(programs.join(FUNCTION));
        let function = Process::spawn(
            function.env_clear().env("TLS_SERVER_CERTS_DIR", folder.path()).args(["--address", &address]),
        );

        kubectl.ok(&["create", "namespace", "crossplane-system"]);
        kubectl.ok(&["create", "-f", &programs.join("crds").display().to_string()]);
        kubectl.ok(&["wait", "--for=condition=Established", "crds", "--all"]);
        // Paused, so that its package manager neither pulls the image nor changes the endpoint.
        let metadata = json!({"name": FUNCTION, "labels": {"pkg.crossplane.io/package": FUNCTION}, "annotations": {"crossplane.io/paused": "true"}});
        let spec = json!({"desiredState": "Active", "image": format!("{address}/{FUNCTION}:v0"), "revision": 1});
        kubectl.apply(&json!({"apiVersion": "pkg.crossplane.io/v1", "kind": "FunctionRevision", "metadata": metadata, "spec": spec}).to_string());
        let status = json!({"status": {"endpoint": address, "capabilities": ["composition"]}}).to_string();
        kubectl.ok(&["patch", "functionrevision", FUNCTION, "--subresource=status", "--type=merge", "-p", &status]);

        let mut core = Command::new(programs.join("crossplane"));
        core.args(["core", "start", "--enable-webhooks=false"]).env_clear().env("KUBECONFIG", cluster.kubeconfig());
        core.envs(["HOME", "XPKG_CACHE_DIR", "TLS_CLIENT_CERTS_DIR"].map(|name| (name, folder.path())));
        core.envs(["METRICS_PORT", "HEALTH_PROBE_PORT"].map(|name| (name, free_port().to_string())));
        Ok(Self { core: Process::spawn(&mut core), function, _folder: folder })
    }

    pub fn ids(&self) -> [u32; 2] {
        [self.core.id(), self.function.id()]
    }
}
