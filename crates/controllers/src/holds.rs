//! HeldChange and Approval objects.

use std::sync::Arc;

use elevon_managed::{
    HeldChange,
    api::{APPROVAL, HELD_CHANGE},
};
use elevon_model::{ObjectKey, SYSTEM_NAMESPACE};
use serde_json::json;

use crate::{ApiError, context::Context};

/// A namespace that is being deleted takes no new object, so `elevon-system` always counts as well.
fn places(object: &ObjectKey) -> impl Iterator<Item = &str> {
    object.namespace.as_deref().into_iter().chain([SYSTEM_NAMESPACE])
}

fn approvals(cx: &Context, object: &ObjectKey, digest: &str) -> Vec<ObjectKey> {
    let keys = places(object).map(|namespace| APPROVAL.group_kind().object(Some(namespace), digest));
    keys.filter(|key| cx.get(key).is_some()).collect()
}

pub fn holds(cx: &Context, object: &ObjectKey) -> Vec<ObjectKey> {
    cx.cache.read().index.sources(object).filter(|source| HELD_CHANGE.is(&source.kind)).cloned().collect()
}

pub fn is_approved(cx: &Context, object: &ObjectKey, digest: &str) -> bool {
    !approvals(cx, object, digest).is_empty()
}

pub fn is_held(cx: &Context, object: &ObjectKey, digest: &str) -> bool {
    holds(cx, object).iter().any(|hold| *hold.name == *digest)
}

/// Lists a change for `elevon approve`. Its object is woken when the approval comes.
pub async fn hold(cx: &Arc<Context>, digest: &str, change: &HeldChange) -> Result<(), ApiError> {
    let mut outcome = Ok(());
    for namespace in places(&change.object).filter(|_| !is_held(cx, &change.object, digest)) {
        let mut held = HELD_CHANGE.named(Some(namespace), digest);
        held["spec"] = json!(change);
        outcome = cx.create(&HELD_CHANGE.into(), &held).await.map(drop);
        if !outcome.as_ref().is_err_and(|error| error.code == 403) {
            break;
        }
    }
    outcome
}

/// Removes what is held for `object`, with its approvals, but for the change that is still `current`.
pub async fn withdraw(cx: &Arc<Context>, object: &ObjectKey, current: Option<&str>) -> Result<(), ApiError> {
    for hold in holds(cx, object).iter().filter(|hold| Some(&*hold.name) != current) {
        for approval in approvals(cx, object, &hold.name) {
            cx.api.delete(&APPROVAL.into(), &approval).await?;
        }
        cx.api.delete(&HELD_CHANGE.into(), hold).await?;
    }
    Ok(())
}
