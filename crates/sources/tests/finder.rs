//! `release/` is a made-up plugin, signed with GnuPG by a subkey of a throwaway key, as real releases are.

#![cfg(test)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Mutex;

use axum::routing::get;
use axum::{Json, Router};
use elevon_sources::{FindError, Finder, PluginAddress, Progress, Source, Url};
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpListener;

const ARCHIVE: &[u8] = include_bytes!("release/plugin.zip");
const SUMS: &str = include_str!("release/SHA256SUMS");
const OS: &str = if cfg!(target_os = "macos") { "darwin" } else { "linux" };
const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

struct Release {
    archive: &'static [u8],
    sums: &'static str,
    shasum: &'static str,
    keys: &'static [&'static str],
}

fn honest() -> Release {
    Release { archive: ARCHIVE, sums: SUMS, shasum: &SUMS[..64], keys: &[include_str!("release/publisher.asc")] }
}

async fn registry(release: Release) -> Url {
    let keys: Vec<_> = release.keys.iter().map(|key| json!({"ascii_armor": key})).collect();
    let package = json!({
        "filename": "plugin.zip", "shasum": release.shasum, "signing_keys": {"gpg_public_keys": keys},
        "download_url": "/files/zip", "shasums_url": "/files/sums", "shasums_signature_url": "/files/sig",
    });
    let app = Router::new()
        .route("/.well-known/terraform.json", get(Json(json!({"providers.v1": "/v1/providers/"}))))
        .route(&format!("/v1/providers/acme/dns/1.2.3/download/{OS}/{ARCH}"), get(Json(package)))
        .route("/files/zip", get(release.archive))
        .route("/files/sums", get(release.sums))
        .route("/files/sig", get(&include_bytes!("release/SHA256SUMS.sig")[..]));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(async { axum::serve(listener, app).await });
    url
}

fn dns(version: &str) -> PluginAddress {
    format!("acme/dns:{version}").parse().unwrap()
}

fn offline(home: &TempDir) -> Finder {
    Finder { plugin_dirs: vec![home.path().join("mirror")], cache_dir: home.path().join("cache"), ..Finder::default() }
}

fn online(home: &TempDir, registry: Url) -> Finder {
    Finder { sources: vec![Source::Registry], registry_url: Some(registry), ..offline(home) }
}

fn put(home: &TempDir, path: &str, content: &[u8]) -> PathBuf {
    let path = home.path().join("mirror/registry.terraform.io/acme/dns").join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}

fn assert_is_the_plugin(path: PathBuf) {
    assert_eq!(fs::read_to_string(&path).unwrap(), "a stand-in for a plugin\n");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o755);
}

#[tokio::test]
async fn a_signed_release_is_downloaded_once_and_then_found_offline() {
    let home = TempDir::new().unwrap();
    let (finder, plugin) = (online(&home, registry(honest()).await), dns("1.2.3"));
    let seen = Mutex::new(Vec::new());
    let find = || finder.find(&plugin, |progress| seen.lock().unwrap().push(progress));
    let (first, second) = tokio::try_join!(find(), find()).unwrap();
    assert_eq!(first, second);
    assert_eq!(seen.lock().unwrap().iter().filter(|progress| **progress == Progress::Unpacking).count(), 1);
    assert_is_the_plugin(offline(&home).find(&plugin, drop).await.unwrap());
}

#[tokio::test]
async fn a_release_that_fails_a_check_is_refused_and_not_kept() {
    let forgeries = [
        (Release { archive: b"something else", ..honest() }, "does not match its signed checksum"),
        (Release { shasum: "00", ..honest() }, "do not list plugin.zip"),
        (Release { shasum: "00", sums: "00  plugin.zip\n", ..honest() }, "not signed by the publisher"),
        (Release { keys: &[include_str!("release/stranger.asc")], ..honest() }, "not signed by the publisher"),
        (Release { keys: &[], ..honest() }, "no signing key"),
    ];
    for (release, expected) in forgeries {
        let home = TempDir::new().unwrap();
        let error = online(&home, registry(release).await).find(&dns("1.2.3"), drop).await.unwrap_err();
        assert!(matches!(&error, FindError::Untrusted { reason, .. } if reason.contains(expected)), "{error}");
        assert_eq!(offline(&home).find_unpacked(&dns("1.2.3")), None);
    }
}

#[tokio::test]
async fn mirrors_may_be_unpacked_or_packed() {
    let home = TempDir::new().unwrap();
    let unpacked = put(&home, &format!("1.0.0/{OS}_{ARCH}/terraform-provider-dns_v1.0.0"), b"");
    put(&home, &format!("terraform-provider-dns_1.2.3_{OS}_{ARCH}.zip"), ARCHIVE);
    put(&home, &format!("terraform-provider-dns_2.0.0_{OS}_{ARCH}.zip"), &ARCHIVE[..100]);
    assert_eq!(offline(&home).find(&dns("1.0.0"), drop).await.unwrap(), unpacked);
    assert_is_the_plugin(offline(&home).find(&dns("1.2.3"), drop).await.unwrap());
    assert!(matches!(offline(&home).find(&dns("2.0.0"), drop).await, Err(FindError::Archive { .. })));
}

#[tokio::test]
async fn a_missing_plugin_gets_one_error_with_every_reason_and_the_fix() {
    let home = TempDir::new().unwrap();
    put(&home, &format!("1.0.0/{OS}_{ARCH}/terraform-provider-dns_v1.0.0"), b"");
    let finders = [
        (offline(&home), "--offline forbids a download"),
        (online(&home, registry(honest()).await), "the registry does not have it"),
        (online(&home, "http://127.0.0.1:0".parse().unwrap()), "cannot reach 127.0.0.1:0"),
    ];
    for (finder, reason) in finders {
        let error = finder.find(&dns("9.9.9"), drop).await.unwrap_err().to_string();
        for part in ["cannot find the plugin acme/dns 9.9.9", "has only 1.0.0", reason, "pass --plugin-dir"] {
            assert!(error.contains(part), "{error}");
        }
    }
}
