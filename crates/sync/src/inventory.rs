//! The ResourceGroup that lists what a sync manages. An object is in it before it is applied, and until it is gone.

use std::collections::BTreeSet;
use std::sync::Arc;

use elevon_model::json::{items, text};
use elevon_model::{GroupKind, ObjectKey};
use serde_json::{Value, json};

use crate::{Live, State};

/// More would not fit in one object of etcd's, so a larger inventory shows only what is not `Current`.
const MAX_STATUSES: usize = 3000;
const MAX_UNSETTLED: usize = 500;

pub fn read(group: &Value) -> BTreeSet<ObjectKey> {
    let key = |it: &Value| {
        let namespace = it["namespace"].as_str().filter(|it| !it.is_empty());
        GroupKind::new(&text(&it["group"]), &text(&it["kind"])).object(namespace, &text(&it["name"]))
    };
    items(&group["spec"]["resources"]).iter().map(key).collect()
}

pub fn entry(key: &ObjectKey) -> Value {
    json!({"group": key.kind.group, "kind": key.kind.kind, "namespace": key.namespace.as_deref().unwrap_or(""), "name": key.name})
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Actuation {
    Pending,
    Succeeded,
    Failed,
}

/// How one object of the inventory is doing.
pub struct Member<'a> {
    pub key: &'a ObjectKey,
    pub live: Option<Arc<Live>>,
    pub is_leaving: bool,
    pub actuation: Actuation,
}

impl Member<'_> {
    fn status(&self) -> &'static str {
        match self.live.as_ref().map(|it| (it.deleting, &it.state)) {
            None => "NotFound",
            Some((true, _)) => "Terminating",
            Some((_, State::Done(_))) => "Current",
            Some((_, State::Troubled(_) | State::Refused(_))) => "Failed",
            Some(_) => "InProgress",
        }
    }

    fn to_status(&self) -> Value {
        let (mut shown, status) = (entry(self.key), self.status());
        shown["status"] = status.into();
        shown["strategy"] = if self.is_leaving { "Delete" } else { "Apply" }.into();
        shown["actuation"] = format!("{:?}", self.actuation).into();
        shown["reconcile"] = match status {
            "Current" if !self.is_leaving => "Succeeded",
            "Failed" => "Failed",
            _ => "Pending",
        }
        .into();
        if let Some(Live { commit, state, .. }) = self.live.as_deref() {
            shown["sourceHash"] = commit[..commit.floor_char_boundary(7)].into();
            if let State::Troubled(message) | State::Refused(message) | State::Waiting(message) = state {
                let message = &message[..message.floor_char_boundary(300)];
                shown["conditions"] = json!([{"type": "Reconciling", "status": "True", "message": message}]);
            }
        }
        shown
    }
}

pub fn status<'a>(members: impl ExactSizeIterator<Item = Member<'a>>, is_shown: bool, is_syncing: bool) -> Value {
    let shows_all = members.len() <= MAX_STATUSES;
    let shown = members.filter(|it| is_shown && (shows_all || it.status() != "Current"));
    let statuses: Vec<_> =
        shown.take(if shows_all { MAX_STATUSES } else { MAX_UNSETTLED }).map(|it| it.to_status()).collect();
    let reconciling = json!({"type": "Reconciling", "status": if is_syncing { "True" } else { "False" }});
    json!({"conditions": [reconciling, {"type": "Stalled", "status": "False"}], "resourceStatuses": statuses})
}
