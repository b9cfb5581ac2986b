//! The shell around `elevon-sync`.
//!
//! Each RootSync or RepoSync has one [`worker`], and nothing here runs without one. Its [`feed`] fetches and reads the
//! source, its [`mirror`] watches what is managed, and either wakes it for a pass of its [`session`]. A pass never waits
//! for an object: it does what can be done now.

mod applying;
mod cluster;
mod feed;
mod inventory;
mod mirror;
mod pruning;
mod roles;
mod session;
mod setup;
mod stakes;
mod worker;

use std::{collections::HashMap, sync::Arc};

use elevon_managed::api::{APPROVAL, CRD, HELD_CHANGE, NAMESPACE};
use elevon_model::{ObjectKey, json::digest};
use elevon_sync::{
    Identity,
    api::{self, RESOURCE_GROUP, ROOT_SYNC, SYNC_NAMESPACE, SYNCS},
};
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::stakes::commit_behind;
use crate::{ApiError, Endpoint, cache::Change, context::Context, packages::crds};

#[derive(Default)]
pub struct Shared {
    workers: Mutex<HashMap<ObjectKey, Arc<Signals>>>,
}

/// How a worker is reached.
#[derive(Default)]
struct Signals {
    /// Something has changed that a pass looks at.
    wake: Notify,
    /// The source has probably changed.
    fetch: Notify,
    /// The Secrets that it has read, or looked for.
    secrets: Mutex<Vec<ObjectKey>>,
}

/// Serves and watches the sync kinds, unless the cluster has Config Sync itself.
pub async fn start(cx: &Arc<Context>) -> Result<(), ApiError> {
    let is_foreign = |at: &Endpoint| {
        cx.get(&CRD.group_kind().object(None, &at.definition_name())).is_some_and(|crd| !crds::is_ours(&crd.value()))
    };
    let syncs = SYNCS.map(Endpoint::from);
    if syncs.iter().any(is_foreign) {
        tracing::warn!("{} is defined by someone else, so Elevon leaves all syncs to them", ROOT_SYNC.kind);
        return Ok(());
    }
    if cx.get(&NAMESPACE.group_kind().object(None, SYNC_NAMESPACE)).is_none() {
        cx.create(&NAMESPACE.into(), &NAMESPACE.named(None, SYNC_NAMESPACE)).await?;
    }
    // kpt may have brought the inventory's kind.
    let kinds = syncs.iter().cloned().chain([RESOURCE_GROUP.into()]);
    let ours = kinds.zip(api::definitions()).filter(|(at, _)| !is_foreign(at));
    let ensure =
        async |(at, crd): (Endpoint, _)| crds::ensure(cx, &at.definition_name(), &digest(&crd), || Ok(crd)).await;
    futures::future::try_join_all(ours.map(ensure)).await?;
    cx.watches.start(cx, &syncs.each_ref());
    for at in &syncs {
        cx.watches.listed(&at.kind).await;
    }
    Ok(())
}

pub fn changed(cx: &Arc<Context>, key: &ObjectKey, Change { old, new, .. }: &Change) {
    let (mut workers, kind) = (cx.sync.workers.lock(), &key.kind);
    let is_sync = Identity::is_sync(kind);
    if is_sync && !workers.contains_key(key) {
        let signals = workers.entry(key.clone()).or_default().clone();
        let (cx, sync) = (cx.clone(), Identity(key.clone()));
        tokio::spawn(async move { cx.stopping.run_until_cancelled(worker::work(&cx, sync, signals)).await });
    }
    let is_edited = old.as_ref().map(|it| it.intent) != new.as_ref().map(|it| it.intent);
    let concerns_all = (is_sync && is_edited) || [APPROVAL, HELD_CHANGE, CRD, NAMESPACE].iter().any(|it| it.is(kind));
    workers.values().filter(|it| concerns_all || it.secrets.lock().contains(key)).for_each(|it| it.wake.notify_one());
}

/// Has every sync fetch at once, and returns how many there are.
pub fn fetch_now(cx: &Context) -> usize {
    cx.sync.workers.lock().values().inspect(|it| it.fetch.notify_one()).count()
}
