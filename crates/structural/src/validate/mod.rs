//! Validating a resource against its schema, in kube-apiserver's order.

mod structure;
mod values;

use serde_json::Value;

use crate::{FieldError, Schema, error::At};

impl Schema {
    /// Every error in a pruned and defaulted resource, apart from those of its own metadata: see [`crate::meta`].
    ///
    /// On an update, pass the stored resource. What was invalid already, and has not changed, is then let through.
    pub fn validate(&self, resource: &Value, old: Option<&Value>) -> Vec<FieldError> {
        let mut errors = values::check(self, resource, old, At::Root);
        structure::check_embedded(self, resource, At::Root, &mut errors);
        self.finish_validation(resource, old, errors)
    }

    /// The same for a write to the status subresource.
    pub fn validate_status(&self, resource: &Value, old: &Value) -> Vec<FieldError> {
        let errors = match (self.property("status"), resource.get("status")) {
            (Some(schema), Some(status)) => values::check(schema, status, old.get("status"), At::Root.field("status")),
            _ => Vec::new(),
        };
        self.finish_validation(resource, Some(old), errors)
    }

    /// The errors in one value, by OpenAPI's keywords alone.
    pub(crate) fn check_values(&self, value: &Value, at: At<'_>) -> Vec<FieldError> {
        values::check(self, value, None, at)
    }

    fn finish_validation(&self, resource: &Value, old: Option<&Value>, mut errors: Vec<FieldError>) -> Vec<FieldError> {
        let duplicates = structure::duplicates(self, resource);
        if !duplicates.is_empty() && old.is_none_or(|old| structure::duplicates(self, old).is_empty()) {
            errors.extend(duplicates);
        }
        errors
    }
}
