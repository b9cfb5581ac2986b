//! Crashes, and a kubeconfig that asks for too much.

use std::{collections::BTreeSet, thread::sleep, time::Duration};

use elevon_testkit::{Repository, temp_dir};
use serde_json::json;

use super::maps;
use crate::harness::{Elevon, Server};

#[test]
fn a_kill_at_any_point_orphans_nothing_and_prunes_nothing_wrongly() {
    let (mut elevon, repository) = (Elevon::start(Server::Embedded, &[""; 0]), Repository::init());
    let kept = || (0..70).map(|it| format!("kept-{it}"));
    let passing = |round: u32| (0..30).map(move |it| format!("round-{round}-{it}"));
    repository.write("kept.yaml", maps("crash", kept()));
    elevon.kubectl.apply(&repository.root_sync("root-sync", "", ""));
    elevon.until_synced("root-sync", &repository.commit());
    let uids = |elevon: &Elevon| {
        let all = elevon
            .list("cm -n crash")
            .into_iter()
            .filter(|it| it["metadata"]["name"].as_str().unwrap().starts_with("kept"));
        all.map(|it| it["metadata"]["uid"].clone()).collect::<Vec<_>>()
    };
    let (before, mut random) = (uids(&elevon), fastrand::Rng::with_seed(7));
    for round in 0..8 {
        repository.write("passing.yaml", maps("crash", passing(round))).commit();
        // The pause is the input here: it chooses the point of the crash.
        sleep(Duration::from_millis(random.u64(0..500)));
        elevon.stop("KILL");
        // What the crash has left half made is no longer in the source when Elevon comes back.
        let next = repository.write("passing.yaml", maps("crash", passing(round + 100))).commit();
        elevon.start_again();
        elevon.until_synced("root-sync", &next);
        let declared: BTreeSet<_> = kept().chain(passing(round + 100)).collect();
        assert_eq!(BTreeSet::from_iter(elevon.names("cm -n crash")), declared, "round {round}");
        assert_eq!(BTreeSet::from_iter(elevon.inventory("root-sync")), declared, "round {round}");
    }
    assert_eq!(uids(&elevon), before);

    // An approval outlives a crash, for its own commit.
    let commit = repository.remove("kept.yaml").commit();
    let digest = elevon.until_held("root-sync", &commit);
    elevon.patch("cm/kept-0 -n crash", &json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    elevon.run(&["approve", &digest], "").success();
    elevon.until_stands("root-sync", |it| it.note == "ConfigMap crash/kept-0 is being deleted");
    elevon.stop("KILL");
    elevon.start_again();
    elevon.patch("cm/kept-0 -n crash", &json!({"metadata": {"finalizers": null}}));
    elevon.until_synced("root-sync", &commit);

    let rest = |elevon: &Elevon| elevon.list("cm,rootsyncs -A");
    let before = rest(&elevon);
    elevon.stop("TERM");
    elevon.start_again();
    elevon.ok("label cm/round-107-0 -n crash app.kubernetes.io/managed-by-");
    elevon.until("cm/round-107-0 -n crash", |it| it["metadata"]["labels"].is_object());
    let changed =
        rest(&elevon).into_iter().filter(|it| !before.contains(it) && it["metadata"]["name"] != "round-107-0");
    assert_eq!(changed.collect::<Vec<_>>(), Vec::<serde_json::Value>::new(), "a restart writes nothing");
}

#[test]
fn a_kubeconfig_from_a_secret_runs_nothing_and_reads_nothing() {
    let (elevon, repository, scratch) = (Elevon::start(Server::Embedded, &[""; 0]), Repository::init(), temp_dir());
    let file = scratch.path().join("ran");
    repository.write("a.yaml", maps("default", ["a"])).commit();
    elevon.kubectl.apply(&repository.root_sync("remote", "", "target: {kubeconfigSecretRef: {name: cluster}}"));
    elevon.until_stands("remote", |it| {
        it.word == "RECONCILING" && it.note.contains("Secret config-management-system/cluster")
    });
    for (field, user, mut cluster) in [
        (
            "exec",
            json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [file]}}),
            json!({}),
        ),
        (
            "auth-provider",
            json!({"auth-provider": {"name": "gcp", "config": {"cmd-path": "touch", "cmd-args": file}}}),
            json!({}),
        ),
        ("tokenFile", json!({"tokenFile": file}), json!({})),
        ("client-key", json!({"client-key": file}), json!({})),
        ("certificate-authority", json!({"token": "a"}), json!({"certificate-authority": file})),
    ] {
        cluster["server"] = "https://127.0.0.1:0".into();
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "cluster", "namespace": "config-management-system"},
            "stringData": {"kubeconfig": super::kubeconfig(&cluster, &user).to_string()},
        });
        elevon.kubectl.apply(&secret.to_string());
        elevon.until_fails("remote", &format!("has {field}, but may not"));
    }
    assert!(!file.exists() && elevon.names("cm").is_empty());
}
