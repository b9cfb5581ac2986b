//! The embedded server as a process: crashes, a full disk, backups and users' credentials.

use std::{collections::BTreeMap, path::Path, process::Command};

use elevon_testkit::{Kubectl, Process, run, temp_dir};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt, config::Kubeconfig};
use serde_json::{Value, json};

use crate::harness::{Elevon, PATIENCE, Server, elevon};

const NO_KINDS: &[&str] = &["--default-activations="];

async fn maps(kubeconfig: &Path) -> Api<ConfigMap> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
    (config.proxy_url, config.default_retry) = (None, false);
    Api::default_namespaced(config.try_into().unwrap())
}

/// The name and the revision of the write, if it was acknowledged.
async fn write(maps: &Api<ConfigMap>, bytes: usize) -> kube::Result<(String, u64)> {
    let map = json!({"metadata": {"generateName": "w-", "annotations": {"filler": "x".repeat(bytes)}}});
    Ok(stamp(&maps.create(&Default::default(), &serde_json::from_value(map).unwrap()).await?))
}

fn stamp(map: &impl ResourceExt) -> (String, u64) {
    (map.name_any(), map.resource_version().unwrap().parse().unwrap())
}

async fn assert_stored(maps: &Api<ConfigMap>, acknowledged: &BTreeMap<String, u64>) {
    let stored: BTreeMap<_, _> = maps.list_metadata(&Default::default()).await.unwrap().iter().map(stamp).collect();
    let lost: Vec<_> = acknowledged.iter().filter(|(name, revision)| stored.get(*name) != Some(revision)).collect();
    assert!(lost.is_empty(), "{lost:?}");
}

#[tokio::test]
async fn no_acknowledged_write_is_lost_in_a_hundred_kills() {
    let mut it = Elevon::start(Server::Embedded, NO_KINDS);
    let maps = maps(it.kubectl.kubeconfig()).await;
    let mut acknowledged = BTreeMap::new();
    for round in 0..100 {
        let newest = acknowledged.values().max().copied().unwrap_or_default();
        let mut left = 1 + round % 40;
        let running = std::cell::Cell::new(true);
        let attempts = stream::repeat(()).take_while(|()| std::future::ready(running.get()));
        let mut writers = attempts.map(|()| write(&maps, 100)).buffer_unordered(16);
        while let Some(outcome) = writers.next().await {
            // A failure may be of a connection to the process before.
            let Ok((name, revision)) = outcome else { continue };
            assert!(revision > newest, "round {round}: revision {revision} follows {newest}");
            acknowledged.insert(name, revision);
            left -= 1;
            if left == 0 {
                running.set(false);
                it.stop("KILL");
            }
        }
        it.start_again();
    }
    assert_stored(&self::maps(it.kubectl.kubeconfig()).await, &acknowledged).await;
}

#[tokio::test]
async fn a_full_disk_fails_writes_and_loses_nothing() {
    let mut it = Elevon::start(Server::Embedded, NO_KINDS);
    it.stop("TERM");
    // A limit on file size fails writes as a full disk does, and needs no privileges.
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        r#"trap '' XFSZ; ulimit -f 4000; exec "$@""#,
        "sh",
        env!("CARGO_BIN_EXE_elevon"),
        "serve",
        "--offline",
    ]);
    it.process = Process::spawn(limited.args(&it.args).env("XDG_CACHE_HOME", it.data_dir().with_file_name("cache")));
    elevon_testkit::eventually(PATIENCE, "elevon to serve", || it.process.log().contains("serving"));

    let maps = maps(it.kubectl.kubeconfig()).await;
    let mut acknowledged = BTreeMap::new();
    let refusal = loop {
        match write(&maps, 100_000).await {
            Ok((name, revision)) => acknowledged.insert(name, revision),
            Err(refusal) => break refusal.to_string(),
        };
    };
    assert!(refusal.contains("Free some space") && !acknowledged.is_empty(), "{refusal}");
    assert_stored(&maps, &acknowledged).await;

    it.stop("KILL");
    it.start_again();
    let maps = self::maps(it.kubectl.kubeconfig()).await;
    assert_eq!(maps.list_metadata(&Default::default()).await.unwrap().items.len(), acknowledged.len());
    write(&maps, 100_000).await.unwrap();
}

#[test]
fn a_backup_taken_while_serving_restores_objects_and_credentials() {
    let (mut it, folder) = (Elevon::start(Server::Embedded, NO_KINDS), temp_dir());
    let path = |name: &str| folder.path().join(name).display().to_string();
    it.ok("create secret generic a --from-literal=a=b");
    it.ok("create rolebinding a --clusterrole=edit --group=dev");
    std::fs::write(path("ana"), it.run(&["kubeconfig", "--user=ana", "--group=dev"], "").success()).unwrap();
    let refused = it.run(&["backup", &path("stolen"), "--kubeconfig", &path("ana")], "").failure();
    assert!(refused.contains("only administrators") && !folder.path().join("stolen").exists(), "{refused}");
    it.run(&["backup", &path("whole")], "").success();
    it.run(&["backup", &path("keyless"), "--without-key", "--data-dir", it.data_dir().to_str().unwrap()], "").success();
    it.stop("TERM");

    let restore = |file| run(&mut elevon(&["restore", &path(file), "--data-dir", &path("data")]), "");
    assert!(restore("keyless").failure().contains("--encryption-key-file"));
    restore("whole").success();
    it.args[0] = format!("--data-dir={}", path("data"));
    it.start_again();
    assert_eq!(Kubectl::new(path("ana")).json(&["get", "secret/a"])["data"]["a"], "Yg==");

    it.stop("TERM");
    let wrong = run(elevon(&["serve", "--encryption-key-file", &path("absent")]).args(&it.args), "").failure();
    assert!(wrong.contains("is missing") && !folder.path().join("absent").exists(), "{wrong}");
}

#[test]
fn a_user_allowed_buckets_in_one_namespace_can_do_nothing_else() {
    let it = Elevon::start(
        Server::Embedded,
        &["--default-activations=buckets.s3.aws.m.upbound.io,buckets.s3.aws.upbound.io"],
    );
    it.install(&["provider-aws-s3"]);
    it.ok("create namespace team");
    it.ok("create secret generic theirs --from-literal=a=b");
    it.ok("-n team create role buckets --verb=* --resource=buckets.s3.aws.m.upbound.io");
    it.ok("-n team create rolebinding buckets --role=buckets --user=ana");
    let kubeconfig = it.data_dir().with_file_name("ana");
    std::fs::write(&kubeconfig, it.run(&["kubeconfig", "--user=ana", "-n", "team"], "").success()).unwrap();
    let ana = Kubectl::new(kubeconfig);
    let apply = |object: Value| ana.run_with_input(&["apply", "-f", "-"], &object.to_string());
    let bucket = |group: &str, namespace: &str, mut spec: Value| {
        spec["forProvider"] = json!({"region": "us-east-1"});
        json!({"apiVersion": format!("{group}/v1beta1"), "kind": "Bucket", "metadata": {"name": "a", "namespace": namespace}, "spec": spec})
    };
    let namespaced = "s3.aws.m.upbound.io";
    // There is no provider config, so no plugin is ever started for it.
    apply(bucket(namespaced, "team", json!({}))).success();

    // Each of these could name a Secret of another namespace.
    let theirs = json!({"name": "theirs", "namespace": "default"});
    let config = json!({"apiVersion": "aws.m.upbound.io/v1beta1", "kind": "ProviderConfig", "metadata": {"name": "a"}});
    assert!(apply(config).failure().contains("Forbidden"));
    assert!(apply(bucket(namespaced, "default", json!({}))).failure().contains("Forbidden"));
    assert!(
        apply(bucket("s3.aws.upbound.io", "", json!({"writeConnectionSecretToRef": theirs})))
            .failure()
            .contains("Forbidden")
    );
    assert!(
        apply(bucket(namespaced, "team", json!({"writeConnectionSecretToRef": theirs})))
            .failure()
            .contains("unknown field")
    );
    for line in [
        "get secrets",
        "get secrets -n elevon-system",
        "get providers",
        "create serviceaccount a",
        "delete namespace team",
    ] {
        assert!(ana.run(&Vec::from_iter(line.split(' '))).failure().to_lowercase().contains("forbidden"), "{line}");
    }

    let log = std::fs::read_to_string(it.data_dir().join("audit.log")).unwrap();
    let hers: Vec<_> =
        log.lines().map(|line| line.parse::<Value>().unwrap()).filter(|it| it["user"]["username"] == "ana").collect();
    for expected in [json!(["create", "buckets", 201]), json!(["list", "secrets", 403])] {
        assert!(
            hers.iter()
                .any(|it| json!([it["verb"], it["objectRef"]["resource"], it["responseStatus"]["code"]]) == expected),
            "{expected}"
        );
    }
}
