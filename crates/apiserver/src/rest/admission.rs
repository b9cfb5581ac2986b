//! Between what a client wants and what is stored: the server's own fields, validation, access rules and hooks.

use elevon_structural::names::NameRule;
use elevon_structural::{FieldError, meta};
use serde_json::Value;

use super::{Call, scale};
use crate::json::Json;
use crate::kinds::{Builtin, definition, rules};
use crate::request::Attributes;
use crate::status::{Result, Subject};
use crate::{Admission, Operation};

impl Call {
    /// Puts back what this path may not change.
    pub(super) fn keep_protected_fields(&self, new: &mut Value, old: &Value) {
        if self.subresource == "status" {
            let mut sent = std::mem::replace(new, old.clone());
            new.set("status", sent.remove("status"));
            if self.kind.is(Builtin::Namespace) {
                new["metadata"] = sent["metadata"].take();
            } else {
                new["metadata"].set("managedFields", sent["metadata"].remove("managedFields"));
            }
        } else if self.kind.version().status {
            new.copy_from(old, "status");
        }
        let (metadata, before) = (&mut new["metadata"], &old["metadata"]);
        for field in ["generation", "resourceVersion", "creationTimestamp", "selfLink"] {
            metadata.copy_from(before, field);
        }
        if !before["deletionTimestamp"].is_null() {
            metadata.copy_from(before, "deletionTimestamp");
        }
        for field in ["uid", "deletionGracePeriodSeconds"] {
            if metadata[field].is_null() {
                metadata.copy_from(before, field);
            }
        }
    }

    /// Adds what the server decides.
    pub(super) fn finish(&mut self, object: &mut Value, old: Option<&Value>) -> Result<()> {
        if let Some(owners) = object["metadata"].get_mut("ownerReferences").and_then(Value::as_array_mut) {
            let mut seen = std::collections::HashSet::new();
            owners.retain(|owner| seen.insert(owner.clone()));
        }
        match self.kind.builtin {
            Some(builtin) if self.subresource.is_empty() => builtin.prepare(object, old),
            Some(_) => {}
            // A default for the status applies even though the client's own status was dropped.
            None if self.kind.version().status && object.get("status").is_none() => {
                if let Some(status) = self.api.schema(&self.kind)?.property("status") {
                    let mut default = Value::Null;
                    status.apply_defaults(&mut default);
                    object.set("status", Some(default).filter(|default| !default.is_null()));
                }
            }
            None => {}
        }
        if self.kind.is(Builtin::Definition) {
            definition::establish(object, &self.api.index.kinds.in_group(object["spec"]["group"].text()));
        }
        Ok(())
    }

    /// Validation, and then the say of the access rules and the hooks.
    pub(super) async fn review(&mut self, object: &Value, old: Option<&Value>) -> Result<()> {
        Subject { kind: object["kind"].text(), ..self.subject() }.check(self.validate(object, old)?)?;
        // Naming an owner that does not exist has the garbage collector delete the object.
        let owners = &object["metadata"]["ownerReferences"];
        if old.is_some_and(|old| old["metadata"]["ownerReferences"] != *owners && !owners.items().is_empty()) {
            let delete = Attributes {
                verb: "delete".into(),
                group: self.kind.group.clone(),
                resource: self.kind.names.plural.clone(),
                namespace: self.namespace.clone(),
                name: self.name.clone(),
                ..Attributes::default()
            };
            self.api.index.policy.authorise(&self.user, &delete)?;
        }
        match self.kind.builtin {
            Some(builtin) if builtin.is_rbac() => {
                self.api.index.policy.check_escalation(&self.user, builtin, object, old)
            }
            Some(_) => Ok(()),
            None => {
                let is_new =
                    |name: &&str| old.is_none_or(|old| !old["metadata"]["finalizers"].texts().any(|it| it == *name));
                let bare =
                    object["metadata"]["finalizers"].texts().filter(|name| rules::is_unqualified(name)).filter(is_new);
                self.warnings.extend(bare.map(|name| {
                    let advice = if name.contains('.') { " including a path (/)" } else { "" };
                    format!(
                        "metadata.finalizers: {name:?}: prefer a domain-qualified finalizer name{advice} \
                         to avoid accidental conflicts with other finalizer writers"
                    )
                }));
                self.admit(if old.is_some() { Operation::Update } else { Operation::Create }, Some(object), old).await
            }
        }
    }

    fn validate(&self, object: &Value, old: Option<&Value>) -> Result<Vec<FieldError>> {
        let names = self.kind.builtin.map_or(NameRule::Subdomain, Builtin::name_rule);
        let mut errors = old.map_or_else(
            || meta::validate(object, self.kind.namespaced, names),
            |old| meta::validate_update(object, old),
        );
        if let Some(builtin) = self.kind.builtin {
            errors.extend(rules::finalizer_errors(object).filter(|_| builtin != Builtin::Definition));
            errors.extend(builtin.validate(object, old));
            return Ok(errors);
        }
        let kind = &self.kind.names.kind;
        if object["kind"] != *kind {
            return Ok(vec![FieldError::invalid("kind", object["kind"].clone(), format!("must be {kind}"))]);
        }
        let schema = self.api.schema(&self.kind)?;
        errors.extend(match old {
            Some(old) if self.subresource == "status" => schema.validate_status(object, old),
            _ => schema.validate(object, old),
        });
        errors.extend(scale::errors(&self.kind, object));
        Ok(errors)
    }

    pub(super) async fn admit(
        &mut self,
        operation: Operation,
        object: Option<&Value>,
        old_object: Option<&Value>,
    ) -> Result<()> {
        if self.user.is_own() && !matches!(operation, Operation::Delete(_)) {
            return Ok(());
        }
        let Self { user, subresource, dry_run, .. } = &*self;
        let is_administrator = self.api.index.policy.is_administrator(user);
        let verdict = self
            .api
            .hooks
            .admit(Admission { operation, user, is_administrator, object, old_object, subresource, dry_run: *dry_run })
            .await;
        let warnings = verdict.map_err(|refusal| self.subject().forbidden(refusal))?;
        self.warnings.extend(warnings);
        Ok(())
    }
}
