//! A namespace or a definition that is being deleted is emptied first, and stays until its contents have gone.

use std::sync::Arc;

use serde_json::json;

use super::{amend, delete_all, remove_finalizer, unless_gone};
use crate::api::Api;
use crate::json::Json;
use crate::kinds::Builtin;
use crate::kinds::definition::{CLEANUP_FINALIZER, set_condition};
use crate::kinds::rules::CONTENTS_FINALIZER;
use crate::rest::{Call, Edit};
use crate::status::Result;
use crate::store::{Key, Parts, Range, Record};

/// Deletes what is in the range, and returns how many objects their finalizers still hold.
async fn empty(api: &Arc<Api>, range: &Range, cause: &str) -> Result<u64> {
    delete_all(api, api.store.read(|snapshot| snapshot.undeleted(range))?, cause).await?;
    Ok(api.store.read(|snapshot| snapshot.count(range, None))?)
}

pub async fn empty_namespace(api: &Arc<Api>, key: &Key) -> Result<()> {
    let Some(record) = api.store.get(key, Parts::Whole)?.filter(|record| record.meta().deleting()) else {
        return Ok(());
    };
    let cause = format!("its namespace {} was deleted", key.name());
    let mut ranges = api.store.read(|snapshot| snapshot.resources_in(key.name()))?;
    ranges.retain(|range| api.index.kinds.stored_as(&range.resource).is_some_and(|kind| kind.namespaced));
    // Custom objects go first, so that their controllers see them being deleted while their Secrets still exist.
    ranges.sort_by_key(|range| Builtin::stored_as(&range.resource).is_some());
    let mut remaining = Vec::new();
    for range in ranges {
        let count = empty(api, &range, &cause).await?;
        let dot = if range.resource.contains('.') { "" } else { "." };
        remaining.extend((count > 0).then(|| format!("{}{dot} has {count} resource instances", range.resource)));
    }

    let mut namespace = record.value()?;
    if remaining.is_empty() {
        let rest: Vec<_> = namespace["spec"]["finalizers"].texts().filter(|name| *name != CONTENTS_FINALIZER).collect();
        return amend(api, &record, "finalize", json!({"spec": {"finalizers": rest}})).await;
    }
    let message = format!("Some resources are remaining: {}", remaining.join(", "));
    set_condition(&mut namespace, "NamespaceContentRemaining", true, "SomeResourcesRemain", &message);
    amend(api, &record, "status", json!({"status": namespace["status"]})).await
}

pub async fn empty_kind(api: &Arc<Api>, definition: &Record) -> Result<()> {
    let resource = definition.key.name();
    let cause = format!("its definition {resource} was deleted");
    if definition.meta().has_finalizer(CLEANUP_FINALIZER) && empty(api, &Range::of(resource, ""), &cause).await? == 0 {
        remove_finalizer(api, definition, CLEANUP_FINALIZER).await?;
    }
    Ok(())
}

/// Ends the watches of a kind that has gone, and offers its names to the definitions that wanted them.
pub async fn forget_kind(api: &Arc<Api>, resource: &Arc<str>) -> Result<()> {
    api.store.history.end(resource);
    let (_, group) = resource.split_once('.').unwrap_or_default();
    for kind in api.index.kinds.in_group(group).iter().filter(|kind| kind.names_contested) {
        let mut call = Call::own(api, Builtin::Definition.versioned(), "", &kind.resource).through("status");
        unless_gone(call.update(Edit::MergePatch, json!({}).into()).await)?;
    }
    Ok(())
}
