//! Garbage collection by owner references, in the background, in the foreground, or leaving orphans.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{AT_ONCE, amend, delete, is_served, remove_finalizer};
use crate::api::Api;
use crate::json::Json;
use crate::kinds::Registry;
use crate::rest::{DeleteOptions, FOREGROUND, ORPHAN, Propagation};
use crate::status::Result;
use crate::store::{Key, Owner, Parts, Record};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Standing {
    /// It exists, or it cannot be looked up. Only certainty deletes.
    Present,
    /// It is being deleted, and waits for its dependents to go first.
    Waiting,
    Gone,
}

/// Where an owner would be. A cluster-scoped object cannot have a namespaced one.
pub fn owner_key(kinds: &Registry, owner: &Owner, dependent: &Key) -> Option<Key> {
    let group = owner.api_version.split_once('/').map_or("", |(group, _)| group);
    let kind = kinds.in_group(group).into_iter().find(|kind| kind.names.kind == owner.kind)?;
    (!kind.namespaced || !dependent.namespace().is_empty()).then(|| kind.key(dependent.namespace(), &owner.name))
}

fn standing(api: &Api, owner: &Owner, dependent: &Key, known_gone: Option<&str>) -> Result<Standing> {
    let Some(key) = owner_key(&api.index.kinds, owner, dependent) else {
        // Its kind may have gone with it.
        let group = owner.api_version.split_once('/').map_or("", |(group, _)| group);
        let kind_remains = api.index.kinds.in_group(group).iter().any(|kind| kind.names.kind == owner.kind);
        return Ok(if known_gone == Some(&owner.uid) && !kind_remains { Standing::Gone } else { Standing::Present });
    };
    Ok(match api.store.get(&key, Parts::Metadata)?.map(|record| record.meta()).filter(|meta| meta.uid == owner.uid) {
        None => Standing::Gone,
        Some(meta) if meta.deleting() && meta.has_finalizer(FOREGROUND) => Standing::Waiting,
        Some(_) => Standing::Present,
    })
}

fn dependents(api: &Api, uid: &str) -> Result<Vec<Record>> {
    api.store.read(|snapshot| {
        let keys = snapshot.dependents_of(uid)?.into_iter().filter(|key| is_served(api, &key.resource));
        let records = keys.filter_map(|key| snapshot.get(&key, Parts::Metadata).transpose());
        Ok(records.collect::<Result<_, _>>()?)
    })
}

async fn for_each_dependent<F: Future<Output = Result<()>>>(
    api: &Api,
    uid: &str,
    act: impl Fn(Record) -> F,
) -> Result<()> {
    stream::iter(dependents(api, uid)?).map(Ok).try_for_each_concurrent(AT_ONCE, act).await
}

async fn edit_owners(api: &Arc<Api>, record: &Record, edit: impl Fn(Value) -> Option<Value>) -> Result<()> {
    let owners: Vec<_> = record.metadata_value()?["ownerReferences"].items().iter().cloned().filter_map(edit).collect();
    amend(api, record, "", json!({"metadata": {"ownerReferences": owners}})).await
}

pub async fn collect_dependents(api: &Arc<Api>, uid: &str) -> Result<()> {
    for_each_dependent(api, uid, |record| async move { collect(api, &record, Some(uid)).await }).await
}

/// Deletes an object that no owner keeps; of one that is kept, forgets the owners that are going or gone.
pub async fn collect(api: &Arc<Api>, record: &Record, known_gone: Option<&str>) -> Result<()> {
    let meta = record.meta();
    let standings =
        meta.owner_references.iter().map(|owner| Ok((owner, standing(api, owner, &record.key, known_gone)?)));
    let (kept, lost): (Vec<_>, Vec<_>) =
        standings.collect::<Result<Vec<_>>>()?.into_iter().partition(|(_, it)| *it == Standing::Present);
    let Some((first_lost, _)) = lost.first().filter(|_| !meta.deleting()) else { return Ok(()) };
    if !kept.is_empty() {
        return edit_owners(api, record, |owner| kept.iter().any(|(it, _)| owner["uid"] == it.uid).then_some(owner))
            .await;
    }

    let awaited = lost.iter().any(|(_, standing)| *standing == Standing::Waiting);
    let own_dependents = if awaited { dependents(api, &meta.uid)? } else { Vec::new() };
    // In a cycle of owners each would wait for the next for ever, so this one stops holding its owners back.
    let waits = |dependent: &Record| {
        Some(dependent.meta()).is_some_and(|meta| meta.deleting() && meta.has_finalizer(FOREGROUND))
    };
    let in_cycle = own_dependents.iter().any(waits);
    let cause = format!("its owner {} {} was deleted", first_lost.kind, first_lost.name);
    let options = DeleteOptions {
        propagation: (!own_dependents.is_empty()).then_some(Propagation::Foreground),
        uid: Some(meta.uid.clone()),
        revision: Some(record.revision.to_string()),
    };
    if in_cycle && meta.owner_references.iter().any(|owner| owner.block_owner_deletion) {
        let unblock = |mut owner: Value| {
            owner["blockOwnerDeletion"] = false.into();
            Some(owner)
        };
        edit_owners(api, record, unblock).await?;
        return delete(api, &record.key, &DeleteOptions { revision: None, ..options }, &cause).await;
    }
    delete(api, &record.key, &options, &cause).await
}

/// Does for an object that is being deleted what its `orphan` or `foregroundDeletion` finalizer asks.
pub async fn release(api: &Arc<Api>, record: &Record) -> Result<()> {
    let meta = record.meta();
    let uid = &meta.uid;
    if meta.has_finalizer(ORPHAN) {
        let disown = |dependent| async move {
            edit_owners(api, &dependent, |owner| (owner["uid"] != *uid).then_some(owner)).await
        };
        for_each_dependent(api, uid, disown).await?;
        remove_finalizer(api, record, ORPHAN).await?;
    } else if meta.has_finalizer(FOREGROUND) {
        for_each_dependent(api, uid, |dependent| async move { collect(api, &dependent, None).await }).await?;
        let blocks = |dependent: &Record| {
            dependent.meta().owner_references.iter().any(|it| it.uid == *uid && it.block_owner_deletion)
        };
        if !dependents(api, uid)?.iter().any(blocks) {
            remove_finalizer(api, record, FOREGROUND).await?;
        }
    }
    Ok(())
}
