//! HeldChange and Approval objects.

use std::sync::Arc;

use elevon_managed::{
    FieldChange, HeldAction, HeldChange, Owner, Trouble,
    api::{APPROVAL, HELD_CHANGE},
    digest,
};
use elevon_model::{ObjectKey, SYSTEM_NAMESPACE};
use serde_json::json;

use super::{compare::Update, connect::Session, observe::Sight, order::users, pass::Pass};
use crate::{ApiError, context::Context};

const USERS_LISTED: usize = 50;

/// A namespace that is being deleted takes no new object, so `elevon-system` always counts as well.
fn places(object: &ObjectKey) -> impl Iterator<Item = &str> {
    object.namespace.as_deref().into_iter().chain([SYSTEM_NAMESPACE])
}

fn approvals(cx: &Context, object: &ObjectKey, digest: &str) -> Vec<ObjectKey> {
    let keys = places(object).map(|namespace| APPROVAL.group_kind().object(Some(namespace), digest));
    keys.filter(|key| cx.get(key).is_some()).collect()
}

fn holds(cx: &Context, object: &ObjectKey) -> Vec<ObjectKey> {
    cx.cache.read().index.sources(object).filter(|source| HELD_CHANGE.is(&source.kind)).cloned().collect()
}

pub fn is_approved(cx: &Context, object: &ObjectKey, digest: &str) -> bool {
    !approvals(cx, object, digest).is_empty()
}

/// After a restart, whatever has made way for an approved replacement must go on waiting for it.
pub fn resume_replacements(cx: &Context) {
    for hold in cx.all(&HELD_CHANGE.group_kind()) {
        if let Ok(HeldChange { object, action: HeldAction::Replace, .. }) =
            serde_json::from_value(hold.value()["spec"].take())
            && is_approved(cx, &object, &hold.key.name)
        {
            cx.resources.replacing.lock().entry(object).or_default();
        }
    }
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

impl Pass<'_> {
    /// Stands for exactly what would be done to exactly this resource. The salt is new with each create, so no approval
    /// can serve twice.
    pub fn digest(&self, session: &Session, sight: &Sight, update: Option<&Update>) -> String {
        let changes = update.iter().flat_map(|update| &update.changes);
        let changes: Vec<_> =
            changes.map(|it| (elevon_cty::display_path(&it.path), it.before.to_json(), it.after.to_json())).collect();
        let record = &session.record;
        digest(&(&self.memory.uid, &record.salt, &record.name, self.deleting, sight.instance.is_some(), changes))
    }

    pub async fn hold(
        &self,
        action: HeldAction,
        digest: String,
        changes: Vec<FieldChange>,
        doomed_by: Option<&ObjectKey>,
        owner: &Owner,
    ) -> Result<Trouble, ApiError> {
        let (reason, trouble) = self.why_held(action, &digest, &changes, doomed_by, owner);
        if holds(self.cx, self.key).iter().any(|hold| *hold.name == digest) {
            return Ok(trouble);
        }
        let used_by = users(self.cx, self.key, |_| false).iter().take(USERS_LISTED).map(ToString::to_string).collect();
        let spec = json!(HeldChange { object: self.key.clone(), action, reason, changes, used_by });
        let mut outcome = Ok(());
        for namespace in places(self.key) {
            let mut held = HELD_CHANGE.named(Some(namespace), &digest);
            held["spec"] = spec.clone();
            outcome = self.cx.create(&HELD_CHANGE.into(), &held).await.map(drop);
            if !outcome.as_ref().is_err_and(|error| error.code == 403) {
                break;
            }
        }
        outcome.map(|()| trouble)
    }
}
