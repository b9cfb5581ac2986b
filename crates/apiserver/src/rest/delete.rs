//! Deletion. An object with finalizers is only marked; the update that removes the last of them removes it.

use std::sync::Arc;

use elevon_structural::FieldError;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::filter::Filter;
use super::view::Presenter;
use super::{Body, Call, dry_run_error, list};
use crate::Operation;
use crate::handler::Incoming;
use crate::housekeeping::PERMANENT_NAMESPACES;
use crate::json::{Json, now};
use crate::kinds::{Builtin, definition};
use crate::reply::Reply;
use crate::status::{Result, Status, Subject};
use crate::store::{Action, Meta, Parts, Record};
use crate::types::meta::DELETE_OPTIONS;

pub const ORPHAN: &str = "orphan";
pub const FOREGROUND: &str = "foregroundDeletion";

/// What becomes of the objects that the deleted one owns.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

#[derive(Debug, Default, Clone)]
pub struct DeleteOptions {
    /// If absent, the object's finalizers decide.
    pub propagation: Option<Propagation>,
    pub uid: Option<String>,
    pub revision: Option<String>,
}

impl DeleteOptions {
    pub(super) fn read(call: &mut Call, request: &Incoming) -> Result<Self> {
        let query = &request.query;
        let mut sent = json!({"orphanDependents": query.choice("orphanDependents"), "propagationPolicy": query.all("propagationPolicy").next()});
        if !request.body.is_empty() {
            sent = Body::object(request, Some(&DELETE_OPTIONS))?.value;
            DELETE_OPTIONS.normalise(&mut sent).map_err(Status::bad_request)?;
        }
        // Kubernetes ignores the query when there is a body, but a dry run that was asked for anywhere must be one.
        let dry_run: Vec<_> = sent["dryRun"].texts().chain(query.all("dryRun")).collect();
        call.dry_run = !dry_run.is_empty();
        let propagation = match (sent["propagationPolicy"].as_str(), sent["orphanDependents"].as_bool()) {
            (None, None) => Ok(None),
            (Some("Orphan"), None) | (None, Some(true)) => Ok(Some(Propagation::Orphan)),
            (Some("Background"), None) | (None, Some(false)) => Ok(Some(Propagation::Background)),
            (Some("Foreground"), None) => Ok(Some(Propagation::Foreground)),
            (Some(other), None) => Err(FieldError::not_supported(
                "propagationPolicy",
                other,
                &["Foreground", "Background", "Orphan", "nil"],
            )),
            (Some(policy), Some(_)) => Err(FieldError::invalid(
                "propagationPolicy",
                policy,
                "orphanDependents and deletionPropagation cannot be both set",
            )),
        };
        let errors = propagation.clone().err().into_iter().chain(dry_run_error(&dry_run));
        Subject::options("DeleteOptions").check(errors.collect())?;
        let precondition = |field: &str| sent["preconditions"][field].as_str().map(String::from);
        Ok(Self {
            propagation: propagation.unwrap_or_default(),
            uid: precondition("uid"),
            revision: precondition("resourceVersion"),
        })
    }

    fn finalizers(&self, present: &[String]) -> Vec<String> {
        let wanted = match self.propagation {
            None => return present.to_vec(),
            Some(Propagation::Background) => None,
            Some(Propagation::Foreground) => Some(FOREGROUND),
            Some(Propagation::Orphan) => Some(ORPHAN),
        };
        let stays = |name: &&str| ![ORPHAN, FOREGROUND].contains(name) || Some(*name) == wanted;
        let added = wanted.filter(|wanted| !present.iter().any(|name| name == wanted));
        present.iter().map(String::as_str).filter(stays).chain(added).map(String::from).collect()
    }
}

impl Call {
    /// Returns the object's last state, and whether it is gone. No schema is loaded for Elevon's own deletions.
    pub async fn delete(&mut self, options: &DeleteOptions) -> Result<(Arc<Record>, bool)> {
        if self.kind.is(Builtin::Namespace) && PERMANENT_NAMESPACES.contains(&&*self.name) {
            return Err(self.subject().forbidden("this namespace may not be deleted"));
        }
        loop {
            self.warnings.clear();
            let stored = self.stored(Parts::Whole)?;
            let meta = stored.meta();
            self.check_delete_preconditions(options, &stored, &meta)?;
            if self.kind.builtin.is_none() && !self.user.is_own() || meta.is_guarded() && !meta.deleting() {
                let old = self.api.decode(&self.kind, &stored).await?;
                let policy = match options.propagation {
                    Some(Propagation::Foreground) => "Foreground",
                    Some(Propagation::Orphan) => "Orphan",
                    _ => "Background",
                };
                self.admit(Operation::Delete(policy), None, Some(&old)).await?;
            }
            let action = match self.marked(options, &stored, &meta)? {
                Some(new) if new.same_content(&stored) => return Ok((stored, false)),
                Some(new) => Action::Replace { old: stored, new },
                None => Action::Delete(stored),
            };
            let gone = matches!(action, Action::Delete(_));
            match self.commit(action, None).await? {
                Some(record) => return Ok((record, gone)),
                None => self.refresh_kind()?,
            }
        }
    }

    fn check_delete_preconditions(&self, options: &DeleteOptions, stored: &Record, meta: &Meta) -> Result<()> {
        let checks = [
            ("UID", &options.uid, meta.uid.clone(), "deleted and then recreated"),
            ("ResourceVersion", &options.revision, stored.revision.to_string(), "modified"),
        ];
        for (field, wanted, found, guess) in checks {
            if let Some(wanted) = wanted.as_ref().filter(|wanted| **wanted != found) {
                return Err(self.kind.by_kind(&self.name).conflict(format_args!(
                    "the {field} in the precondition ({wanted}) does not match the {field} in record ({found}). \
                     The object might have been {guess}"
                )));
            }
        }
        Ok(())
    }

    /// The object marked as being deleted, or `None` if nothing holds it back.
    fn marked(&self, options: &DeleteOptions, stored: &Record, meta: &Meta) -> Result<Option<Record>> {
        let mut finalizers = options.finalizers(&meta.finalizers);
        let has_contents = self.kind.is(Builtin::Namespace) || self.kind.is(Builtin::Definition);
        if finalizers.is_empty() && !has_contents {
            return Ok(None);
        }
        let mut object = stored.value()?;
        if self.kind.is(Builtin::Namespace) {
            object["status"]["phase"] = "Terminating".into();
        } else if self.kind.is(Builtin::Definition) && !meta.deleting() {
            finalizers.extend(Some(definition::CLEANUP_FINALIZER.into()).filter(|ours| !finalizers.contains(ours)));
            let message = "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon";
            definition::set_condition(&mut object, "Terminating", true, "InstanceDeletionPending", message);
        }
        if finalizers.is_empty() && object["spec"]["finalizers"].items().is_empty() {
            return Ok(None);
        }
        let metadata = &mut object["metadata"];
        metadata.set("finalizers", (!finalizers.is_empty()).then(|| finalizers.into()));
        if !meta.deleting() {
            metadata["deletionTimestamp"] = now().into();
            if !has_contents {
                metadata["deletionGracePeriodSeconds"] = 0.into();
                let next = metadata["generation"].as_i64().map(|generation| Value::from(generation + 1));
                metadata.set("generation", next);
            }
        }
        let summary = self.kind.is(Builtin::Definition).then(|| definition::summarise(&object)).transpose()?;
        Ok(Some(Record { summary, ..Record::new(stored.key.clone(), stored.layout.clone(), &object)? }))
    }
}

pub(super) async fn serve_collection(call: &mut Call, request: Incoming, presenter: Presenter) -> Result<Reply> {
    let options = DeleteOptions::read(call, &request)?;
    let mut page =
        list::read(call, Filter::new(call, &request.query)?, Parts::Whole, list::Window::of(&request.query)?).await?;
    let calls: Vec<_> =
        page.records.iter().map(|record| Call { name: record.key.name().into(), ..call.clone() }).collect();
    let delete = |mut call: Call| {
        let options = options.clone();
        async move {
            match call.delete(&options).await {
                Err(status) if status.code != 404 => Err(status),
                _ => Ok(call.warnings),
            }
        }
    };
    // Deletions that are under way together share a commit.
    call.warnings = stream::iter(calls).map(delete).buffer_unordered(64).try_concat().await?;
    page.records = presenter.prepare(&call.api, page.records).await?;
    Ok(presenter.list(page, request.slot))
}
