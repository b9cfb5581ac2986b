//! Keeps the built-in ClusterRoles as they should be, and every aggregated role equal to its parts.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use serde_json::Value;
use tokio::time::sleep;

use super::{RETRY_DELAY, builtin_roles};
use crate::api::Api;
use crate::json::Json;
use crate::kinds::Builtin;
use crate::rest::{Call, Edit};
use crate::selector::Labels;
use crate::status::Result;
use crate::store::{Parts, Range, Record};

/// Set to "false" on a built-in role or binding, it makes the server leave that object alone.
const AUTOUPDATE: &str = "rbac.authorization.kubernetes.io/autoupdate";
/// Definitions arrive by the hundred, and one pass can follow them all.
const SETTLE: Duration = Duration::from_millis(50);

type Objects = BTreeMap<String, Value>;

pub async fn install(api: &Arc<Api>) -> Result<()> {
    let bindings = async {
        let stored = stored(api, Builtin::ClusterRoleBinding)?;
        let wanted = overlay(&stored, builtin_roles::bindings(), &["subjects"]);
        write_changes(api, Builtin::ClusterRoleBinding, &stored, wanted).await
    };
    // With thousands of kinds a pass takes a while, so only the first start waits for one.
    let roles = async {
        api.index.chores.roles_outdated.notify_one();
        match api.store.get(&Builtin::ClusterRole.key("", "cluster-admin"), Parts::Metadata)? {
            None => update_roles(api).await,
            Some(_) => Ok(()),
        }
    };
    tokio::try_join!(bindings, roles).map(drop)
}

pub async fn keep_current(api: Arc<Api>) {
    let outdated = &api.index.chores.roles_outdated;
    loop {
        outdated.notified().await;
        sleep(SETTLE).await;
        let started = Instant::now();
        if let Err(status) = update_roles(&api).await {
            outdated.notify_one();
            if status.code != 409 {
                tracing::warn!("cannot bring the ClusterRoles up to date yet: {}", status.message);
                sleep(RETRY_DELAY).await;
            }
        }
        // However many kinds there are, and however fast they come, this takes a small share of the time.
        sleep((started.elapsed() * 10).min(RETRY_DELAY)).await;
    }
}

async fn update_roles(api: &Arc<Api>) -> Result<()> {
    let stored = stored(api, Builtin::ClusterRole)?;
    let mut wanted = overlay(&stored, builtin_roles::roles(&api.index.kinds), &["rules", "aggregationRule"]);
    aggregate(&mut wanted);
    write_changes(api, Builtin::ClusterRole, &stored, wanted).await
}

fn stored(api: &Api, builtin: Builtin) -> Result<Objects> {
    let mut records = Vec::new();
    let keep = |record| {
        records.push(record);
        ControlFlow::Continue(())
    };
    api.store.read(|snapshot| snapshot.scan(&Range::of(builtin.kind().resource.clone(), ""), Parts::Whole, keep))?;
    records.iter().map(|record: &Record| Ok((record.key.name().to_owned(), record.value()?))).collect()
}

/// The stored objects, with the built-in ones added or their `fields` and labels put back.
fn overlay(stored: &Objects, builtins: impl IntoIterator<Item = Value>, fields: &[&str]) -> Objects {
    let mut wanted = stored.clone();
    for builtin in builtins {
        let object = wanted.entry(builtin["metadata"]["name"].text().into()).or_insert_with(|| builtin.clone());
        if object["metadata"]["annotations"][AUTOUPDATE] != "false" {
            fields.iter().for_each(|field| object.copy_from(&builtin, field));
            for (label, value) in builtin["metadata"]["labels"].entries() {
                object["metadata"]["labels"][label] = value.clone();
            }
        }
    }
    wanted
}

/// Gives each aggregated role the rules of the plain roles that it reaches, so a cycle cannot keep a rule alive.
fn aggregate(roles: &mut Objects) {
    let labels = |role: &Value| {
        role["metadata"]["labels"].entries().map(|(key, value)| (key.clone(), value.text().into())).collect()
    };
    let labels: BTreeMap<_, _> = roles.iter().map(|(name, role)| (name.clone(), labels(role))).collect();
    let parts_of = |(name, role): (&String, &Value)| {
        let selectors: Vec<_> = role.get("aggregationRule")?["clusterRoleSelectors"]
            .items()
            .iter()
            .filter_map(Labels::from_object)
            .collect();
        let parts = labels.iter().filter(|(_, labels)| selectors.iter().any(|selector| selector.matches(labels)));
        Some((name.clone(), parts.map(|(name, _)| name).collect::<Vec<_>>()))
    };
    let parts: BTreeMap<_, _> = roles.iter().filter_map(parts_of).collect();
    for name in parts.keys() {
        let (mut reached, mut next) = (BTreeSet::new(), vec![name]);
        while let Some(role) = next.pop() {
            next.extend(parts.get(role).into_iter().flatten().filter(|part| reached.insert(**part)));
        }
        let plain = reached.into_iter().filter(|role| !parts.contains_key(*role));
        let mut seen = HashSet::new();
        let rules =
            plain.flat_map(|role| roles[role]["rules"].items()).filter(|rule| seen.insert(*rule)).cloned().collect();
        roles.entry(name.clone()).and_modify(|role| role["rules"] = rules);
    }
}

async fn write_changes(api: &Arc<Api>, builtin: Builtin, stored: &Objects, wanted: Objects) -> Result<()> {
    let changed = wanted.into_iter().filter_map(|(name, mut object)| {
        let differs = builtin.shape().normalise(&mut object).is_ok() && stored.get(&name) != Some(&object);
        differs.then_some(async move {
            Call::own(api, builtin.versioned(), "", &name).update(Edit::Replace, object.into()).await
        })
    });
    try_join_all(changed).await.map(drop)
}

#[test]
fn aggregation_follows_chains_and_survives_cycles() {
    use serde_json::json;
    let role = |label: &str, gathers: Option<&str>, rule: &str| {
        let mut role = json!({"metadata": {"labels": {"into": label}}, "rules": [rule]});
        role.set("aggregationRule", gathers.map(|it| json!({"clusterRoleSelectors": [{"matchLabels": {"into": it}}]})));
        role
    };
    let roles =
        [("a", role("b", Some("a"), "stale")), ("b", role("a", Some("b"), "stale")), ("c", role("b", None, "real"))];
    let mut roles = Objects::from(roles.map(|(name, role)| (name.into(), role)));
    aggregate(&mut roles);
    assert!(roles.values().all(|role| role["rules"] == json!(["real"])));
}
