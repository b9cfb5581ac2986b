//! The client and the pool against the real `random` plugin, which needs no cloud.

#![cfg(test)]

use std::process::Command;
use std::time::Duration;

use elevon_cty::{Value, display_path};
use elevon_plugins::{Applied, Env, FailureKind, Instance, Launch, Lease, Pool, PoolOptions, ResourceType, Schemas};
use elevon_testkit::programs::plugin;
use serde_json::{Value as Json, json};
use tempfile::TempDir;

async fn random() -> (Launch, TempDir) {
    let cache = TempDir::new().unwrap();
    let schemas = Schemas::load(&plugin("random"), cache.path(), &Env::new()).await.unwrap();
    (Launch { schemas, config: json!({}), env: Env::new() }, cache)
}

fn config(resource: &ResourceType, json: Json) -> Value {
    resource.block().value_from_json(&json).unwrap()
}

async fn create(lease: &Lease, resource: &ResourceType, json: Json) -> Instance {
    let plan = lease.plan(resource, None, &config(resource, json)).await.unwrap();
    match lease.apply(plan).await {
        Applied::Done(Some(instance)) => instance,
        other => panic!("{other:?}"),
    }
}

fn signal(name: &str, lease: &Lease) {
    let id = lease.process_id().unwrap().to_string();
    assert!(Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &id]).status().unwrap().success());
}

fn is_running(id: Option<u32>) -> bool {
    Command::new("sh").args(["-c", r#"kill -0 "$0""#, &id.unwrap().to_string()]).output().unwrap().status.success()
}

#[tokio::test]
async fn a_resource_is_created_stored_read_and_destroyed() {
    let (launch, _cache) = random().await;
    let pool = Pool::new(PoolOptions::default());
    let lease = pool.lease(&launch).await.unwrap();
    let password = launch.schemas.resource("random_password").unwrap();
    let created = create(&lease, &password, json!({"length": 12})).await;
    assert_eq!(created.state.get("result").as_str().unwrap().len(), 12);

    let record = serde_json::to_string(&created.to_stored()).unwrap();
    let loaded = lease.load(&password, &serde_json::from_str(&record).unwrap()).await.unwrap();
    assert_eq!(lease.read(&password, &loaded).await.unwrap().as_ref(), Some(&created));
    let same = lease.plan(&password, Some(&loaded), &config(&password, json!({"length": 12}))).await.unwrap();
    assert_eq!(same.changes, []);

    let longer = lease.plan(&password, Some(&loaded), &config(&password, json!({"length": 13}))).await.unwrap();
    let forcing = longer.changes.iter().filter(|change| change.forces_replacement);
    assert_eq!(forcing.map(|change| display_path(&change.path)).collect::<Vec<_>>(), ["length"]);
    assert!(matches!(lease.apply(longer).await, Applied::Failed(_)), "a replacement must not run as an update");
    assert!(matches!(lease.destroy(&password, &loaded).await, Applied::Done(None)));
}

#[tokio::test]
async fn older_state_is_upgraded_and_newer_state_is_refused() {
    let (launch, _cache) = random().await;
    let pool = Pool::new(PoolOptions::default());
    let lease = pool.lease(&launch).await.unwrap();
    let password = launch.schemas.resource("random_password").unwrap();
    let stored = |version| {
        let state = json!({"id": "none", "length": 4, "number": true, "result": "abcd"});
        serde_json::from_value(json!({"schemaVersion": version, "state": state})).unwrap()
    };
    let upgraded = lease.load(&password, &stored(0)).await.unwrap();
    assert!(upgraded.state.get("bcrypt_hash").as_str().is_some(), "the upgrade computes it");
    assert!(lease.load(&password, &stored(99)).await.unwrap_err().to_string().contains("a newer plugin"));
}

#[tokio::test]
async fn a_refusal_names_the_attribute_and_an_import_finds_the_resource() {
    let (launch, _cache) = random().await;
    let pool = Pool::new(PoolOptions::default());
    let lease = pool.lease(&launch).await.unwrap();
    let string = launch.schemas.resource("random_string").unwrap();
    let diagnostics = lease.validate(&string, &config(&string, json!({"length": -1}))).await.unwrap();
    assert_eq!(display_path(&diagnostics[0].path), "length");
    let imported = lease.import(&string, "abc").await.unwrap().unwrap();
    assert_eq!(imported.state.to_json()["length"], 3);
}

#[tokio::test]
async fn racing_callers_share_a_process_and_a_crashed_one_is_replaced() {
    let (launch, _cache) = random().await;
    let pool = Pool::new(PoolOptions::default());
    let (first, second) = tokio::try_join!(pool.lease(&launch), pool.lease(&launch)).unwrap();
    assert_eq!(first.process_id(), second.process_id());

    let pet = launch.schemas.resource("random_pet").unwrap();
    let plan = first.plan(&pet, None, &config(&pet, json!({}))).await.unwrap();
    signal("STOP", &first);
    let (applied, ()) = tokio::join!(biased; first.apply(plan), async { signal("KILL", &first) });
    assert!(matches!(&applied, Applied::Unknown(failure) if failure.kind == FailureKind::Crashed), "{applied:?}");

    let third = pool.lease(&launch).await.unwrap();
    assert_ne!(third.process_id(), first.process_id());
    create(&third, &pet, json!({})).await;
}

#[tokio::test]
async fn a_process_that_stops_answering_times_out_and_is_replaced() {
    let (launch, _cache) = random().await;
    let pool = Pool::new(PoolOptions { call_timeout: Duration::from_millis(50), ..PoolOptions::default() });
    let lease = pool.lease(&launch).await.unwrap();
    signal("STOP", &lease);
    let pet = launch.schemas.resource("random_pet").unwrap();
    assert_eq!(lease.validate(&pet, &config(&pet, json!({}))).await.unwrap_err().kind, FailureKind::Timeout);
    assert_ne!(pool.lease(&launch).await.unwrap().process_id(), lease.process_id());
}

#[tokio::test]
async fn a_full_pool_takes_turns_and_leaves_nothing_behind() {
    let (launch, _cache) = random().await;
    let other = Launch { env: [("TENANT".into(), "other".into())].into(), ..launch.clone() };
    let pool = Pool::new(PoolOptions { max_processes: 1, ..PoolOptions::default() });
    let first = pool.lease(&launch).await.unwrap().process_id();
    let second = pool.lease(&other).await.unwrap().process_id();
    assert!(!is_running(first) && is_running(second));

    pool.retire(&other);
    let third = pool.lease(&other).await.unwrap().process_id();
    assert!(!is_running(second));
    pool.shutdown().await;
    assert!(!is_running(third));
    assert_eq!(pool.lease(&launch).await.err().unwrap().kind, FailureKind::Unavailable);
}

#[tokio::test]
async fn a_damaged_cache_is_rebuilt() {
    let (launch, cache) = random().await;
    let archive = cache.path().join(format!("schemas-v1/{}.schemas", launch.schemas.digest()));
    let whole = std::fs::read(&archive).unwrap();
    std::fs::write(&archive, &whole[..whole.len() - 1]).unwrap();
    let schemas = Schemas::load(&plugin("random"), cache.path(), &Env::new()).await.unwrap();
    assert_eq!(schemas.resource_types().filter(|name| schemas.resource(name).is_ok()).count(), 10);
}

#[tokio::test]
async fn a_program_that_is_no_plugin_is_named() {
    let cache = TempDir::new().unwrap();
    let error = Schemas::load("/bin/sh".as_ref(), cache.path(), &Env::new()).await.unwrap_err().to_string();
    assert!(error.starts_with("cannot start /") && error.contains("it ended at once"), "{error}");
}
