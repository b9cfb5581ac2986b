//! A sync's status: written from a [`Report`], and read back as a [`Standing`].

use elevon_model::json::{items, text};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Fault, Identity};

const MAX_ERRORS: usize = 100;
const STAGES: [&str; 3] = ["source", "rendering", "sync"];

/// How one stage ended for a commit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub commit: String,
    pub faults: Vec<Fault>,
}

/// A stage that was not reached keeps what the status has for it.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// There is nothing new to say.
    pub is_unchanged: bool,
    /// A reason and a message: what its owner has to put right before it can start.
    pub stalled: Option<(&'static str, String)>,
    /// What it waits for before it can start.
    pub setting_up: Option<String>,
    /// From [`crate::Spec::whereabouts`].
    pub whereabouts: Option<(String, Value)>,
    pub source: Option<Outcome>,
    pub rendering: Option<Outcome>,
    pub is_built: bool,
    pub sync: Option<Outcome>,
    /// What the commit still waits for.
    pub syncing: Option<String>,
    /// The sync object is being deleted, after all that it manages.
    pub finalizing: bool,
}

impl Report {
    /// Times move only with what they date, so the same report gives the same status.
    pub fn status(&self, sync: &Identity, old: &Value, generation: &Value, now: Timestamp) -> Value {
        if self.is_unchanged {
            return old.clone();
        }
        let (mut status, now) = (if old.is_object() { old.clone() } else { json!({}) }, json!(format!("{now:.0}")));
        (status["observedGeneration"], status["reconciler"]) = (generation.clone(), sync.reconciler().into());
        let outcomes = STAGES.into_iter().zip([&self.source, &self.rendering, &self.sync]);
        let reached: Vec<_> = outcomes.filter_map(|(name, outcome)| Some((name, outcome.as_ref()?))).collect();
        for (name, outcome) in &reached {
            status[name] = dated(self.stage(name, outcome), &old[name], "lastUpdate", &now);
        }

        let mut conditions = vec![
            condition("Reconciling", self.setting_up.as_deref().map(|message| ("Setup", message))),
            condition("Stalled", self.stalled.as_ref().map(|(reason, message)| (*reason, message.as_str()))),
        ];
        let failed = reached.iter().find(|(_, outcome)| !outcome.faults.is_empty());
        if let Some((name, outcome)) = failed.or(reached.last()) {
            let mut syncing = condition("Syncing", self.syncing.as_deref().map(|message| ("Sync", message)));
            if self.syncing.is_none() {
                let stage = name[..1].to_uppercase() + &name[1..];
                let ending = if failed.is_some() && *name != "sync" { "Failed" } else { "Completed" };
                (syncing["message"], syncing["reason"]) = (format!("{stage} {ending}").into(), stage.into());
            }
            (syncing["commit"], syncing["errorSummary"]) = (outcome.commit.as_str().into(), summary(outcome));
            failed.inspect(|_| syncing["errorSourceRefs"] = json!([format!("status.{name}.errors")]));
            if *name == "sync" && failed.is_none() && self.syncing.is_none() && !self.finalizing {
                status["lastSyncedCommit"] = outcome.commit.as_str().into();
            }
            conditions.push(syncing);
        }
        if self.finalizing {
            conditions.push(condition("ReconcilerFinalizing", Some(("ResourcesDeleting", "Deleting what it manages"))));
            let failure = failed.map(|(_, outcome)| outcome.faults[0].to_string());
            conditions.extend(failure.map(|it| condition("ReconcilerFinalizerFailure", Some(("DestroyFailure", &it)))));
        }
        let date = |mut new: Value| {
            let old = find(old, &text(&new["type"]));
            new["lastTransitionTime"] =
                old.get("lastTransitionTime").filter(|_| old["status"] == new["status"]).unwrap_or(&now).clone();
            dated(new, old, "lastUpdateTime", &now)
        };
        status["conditions"] = conditions.into_iter().map(date).collect();
        status
    }

    fn stage(&self, name: &str, outcome: &Outcome) -> Value {
        let mut stage = json!({"commit": outcome.commit, "errorSummary": summary(outcome)});
        if !outcome.faults.is_empty() {
            stage["errors"] = outcome.faults.iter().take(MAX_ERRORS).map(Fault::to_status).collect();
        }
        self.whereabouts.as_ref().inspect(|(field, value)| stage[field] = value.clone());
        if name == "rendering" {
            stage["message"] = match (self.is_built, outcome.faults.is_empty()) {
                (_, false) => "Rendering failed",
                (true, _) => "Rendering succeeded",
                (false, _) => "Rendering skipped",
            }
            .into();
        }
        stage
    }
}

fn summary(outcome: &Outcome) -> Value {
    match outcome.faults.len() {
        0 => json!({}),
        count @ ..=MAX_ERRORS => json!({"totalCount": count, "errorCountAfterTruncation": count}),
        count => json!({"totalCount": count, "errorCountAfterTruncation": MAX_ERRORS, "truncated": true}),
    }
}

/// True if there is a reason and a message.
fn condition(name: &str, holds: Option<(&str, &str)>) -> Value {
    match holds {
        Some((reason, message)) => json!({"type": name, "status": "True", "reason": reason, "message": message}),
        None => json!({"type": name, "status": "False"}),
    }
}

fn dated(mut new: Value, old: &Value, field: &str, now: &Value) -> Value {
    new[field] = old[field].clone();
    if new != *old {
        new[field] = now.clone();
    }
    new
}

fn find<'a>(status: &'a Value, name: &str) -> &'a Value {
    items(&status["conditions"]).iter().find(|it| it["type"] == name).unwrap_or(&Value::Null)
}

/// Where a sync stands, in the words of `nomos status`.
#[derive(Debug, PartialEq, Eq)]
pub struct Standing {
    /// `SYNCED`, `PENDING`, `ERROR`, `RECONCILING` or `STALLED`.
    pub word: &'static str,
    pub commit: String,
    /// What it waits for.
    pub note: String,
    pub errors: Vec<String>,
}

impl Standing {
    pub fn of(object: &Value) -> Self {
        let status = &object["status"];
        let [stalled, reconciling, syncing] = ["Stalled", "Reconciling", "Syncing"].map(|name| find(status, name));
        let stage = text(&syncing["errorSourceRefs"][0]);
        let errors = items(&status[stage.split('.').nth(1).unwrap_or_default()]["errors"]);
        let errors: Vec<_> = errors.iter().map(|it| text(&it["errorMessage"])).collect();
        let standing =
            |word, note: &Value, errors| Self { word, commit: text(&syncing["commit"]), note: text(note), errors };
        match () {
            () if status["observedGeneration"] != object["metadata"]["generation"] => {
                standing("PENDING", &Value::Null, vec![])
            }
            () if stalled["status"] == "True" => standing("STALLED", &Value::Null, vec![text(&stalled["message"])]),
            () if reconciling["status"] == "True" => standing("RECONCILING", &reconciling["message"], errors),
            () if syncing["status"] != "False" => standing("PENDING", &syncing["message"], errors),
            () => standing(if errors.is_empty() { "SYNCED" } else { "ERROR" }, &Value::Null, errors),
        }
    }
}
