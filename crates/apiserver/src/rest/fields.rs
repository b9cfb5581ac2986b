//! From a body to an object with known fields only, each with its defaults and its owner.

use std::cell::RefCell;
use std::sync::Arc;

use elevon_structural::apply::{FieldManager, Versions};
use elevon_structural::{FieldError, Schema, meta};
use serde_json::Value;

use super::{Call, FieldValidation};
use crate::json::Json;
use crate::status::{Result, Status, Subject};
use crate::types::Type;

/// Where an object came from, which decides how its faults are reported.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Body,
    Patch,
}

impl Call {
    /// Checks the object's type and shape, drops unknown fields and fills in defaults.
    pub(super) fn conform(&mut self, object: &mut Value, duplicates: &[String], origin: Origin) -> Result<()> {
        let (api_version, kind) = (self.kind.api_version(), self.kind.names.kind.clone());
        let unknown = match self.kind.builtin {
            Some(builtin) => {
                let unknown = normalise(builtin.shape(), object, &api_version, &kind, origin)?;
                builtin.apply_defaults(object);
                unknown
            }
            None => {
                if !object.is_object() || object["kind"].text().is_empty() {
                    return Err(unreadable(&kind, &api_version, origin, "Object 'Kind' is missing"));
                }
                if let Some(fault) = meta::malformed(object).first() {
                    return Err(unreadable(&kind, &api_version, origin, &fault.to_string()));
                }
                check_api_version(object, &api_version)?;
                let schema = self.api.schema(&self.kind)?;
                if self.kind.loose_singletons {
                    schema.coerce_singletons(object);
                }
                let unknown = schema.prune(object).into_iter().map(|field| field.field).collect();
                schema.apply_defaults(object);
                unknown
            }
        };
        self.report_strays(duplicates, &unknown, &kind, origin)
    }

    pub(super) fn report_strays(
        &mut self,
        duplicates: &[String],
        unknown: &[String],
        kind: &str,
        origin: Origin,
    ) -> Result<()> {
        let duplicates = duplicates.iter().map(|path| format!("duplicate field {path:?}"));
        let strays: Vec<_> = duplicates.chain(unknown.iter().map(|path| format!("unknown field {path:?}"))).collect();
        match self.validation {
            FieldValidation::Strict if !strays.is_empty() => {
                let why = format!("strict decoding error: {}", strays.join(", "));
                return Err(unreadable(kind, &self.kind.api_version(), origin, &why));
            }
            FieldValidation::Warn => self.warnings.extend(strays),
            _ => {}
        }
        Ok(())
    }

    /// Records this call's manager as the owner of what `new` changes.
    pub(super) async fn track(&self, old: Option<&Value>, new: &mut Value) -> Result<()> {
        // Nobody owns the empty fields that a built-in kind always has.
        let empty = self.kind.builtin.filter(|_| old.is_none()).map(|builtin| builtin.shape().empty());
        let old = old.or(empty.as_ref());
        let sent = new["metadata"].get("managedFields").cloned();
        let record = |manager: FieldManager| {
            new["metadata"].set("managedFields", sent.clone());
            manager.update(old, new);
        };
        self.manage(record).await
    }

    /// Runs the field manager. It cannot wait for a conversion, so it is run again once those it asked for are made.
    pub(super) async fn manage<T>(&self, mut run: impl FnMut(FieldManager) -> T) -> Result<T> {
        let (api_version, now) = (self.kind.api_version(), jiff::Timestamp::now());
        let mut made = Vec::new();
        loop {
            let wanted = {
                let versions =
                    Prepared { call: self, made: &made, wanted: RefCell::default(), failure: RefCell::default() };
                let outcome = run(FieldManager {
                    versions: &versions,
                    api_version: &api_version,
                    manager: &self.manager,
                    subresource: &self.subresource,
                    status_is_subresource: self.kind.version().status,
                    now,
                });
                match (versions.failure.take(), versions.wanted.take()) {
                    (Some(failure), _) => return Err(failure),
                    (None, wanted) if wanted.is_empty() => return Ok(outcome),
                    (None, wanted) => wanted,
                }
            };
            for (object, api_version) in wanted {
                let to = self.kind.sibling(&api_version).ok_or_else(Status::no_such_path)?;
                let mut whole = object.clone();
                whole.or_insert("apiVersion", self.kind.api_version());
                whole.or_insert("kind", self.kind.names.kind.as_str());
                made.push((self.api.convert_one(&to, whole).await?, (object, api_version)));
            }
        }
    }
}

/// Checks a built-in kind's object against its shape, and returns its unknown fields.
pub fn normalise(
    shape: &Type,
    object: &mut Value,
    api_version: &str,
    kind: &str,
    origin: Origin,
) -> Result<Vec<String>> {
    let unknown = shape.normalise(object).map_err(|why| unreadable(kind, api_version, origin, &why))?;
    object.or_insert("apiVersion", api_version);
    object.or_insert("kind", kind);
    if object["kind"] != kind {
        return Err(unreadable(kind, api_version, origin, &format!("the body is a {}", object["kind"])));
    }
    check_api_version(object, api_version).map(|()| unknown)
}

fn check_api_version(object: &Value, expected: &str) -> Result<()> {
    match object["apiVersion"].text() {
        found if found == expected => Ok(()),
        found => Err(Status::bad_request(format_args!(
            "the API version in the data ({found}) does not match the expected API version ({expected})"
        ))),
    }
}

fn unreadable(kind: &str, api_version: &str, origin: Origin, why: &str) -> Status {
    let version = api_version.rsplit('/').next().unwrap_or_default();
    match origin {
        Origin::Body => {
            Status::bad_request(format_args!("{kind} in version {version:?} cannot be handled as a {kind}: {why}"))
        }
        // Kubernetes quotes the whole patched object here, Secrets included.
        Origin::Patch => Subject { group: "", kind: "", name: "" }.invalid(vec![FieldError::invalid("patch", "", why)]),
    }
}

/// An object, and the `apiVersion` that it is wanted in.
type Wanted = (Value, String);

struct Prepared<'a> {
    call: &'a Call,
    made: &'a [(Value, Wanted)],
    wanted: RefCell<Vec<Wanted>>,
    failure: RefCell<Option<Status>>,
}

impl Versions for Prepared<'_> {
    fn schema(&self, api_version: &str) -> Option<Arc<Schema>> {
        let schema = self.call.api.schema(&self.call.kind.sibling(api_version)?);
        schema.map_err(|failure| self.failure.replace(Some(failure))).ok()
    }

    fn convert(&self, object: &Value, api_version: &str) -> Option<Value> {
        let made = self.made.iter().find(|(_, (from, to))| to == api_version && from == object);
        if made.is_none() && self.call.kind.sibling(api_version).is_some() {
            self.wanted.borrow_mut().push((object.clone(), api_version.into()));
        }
        made.map(|(converted, _)| converted.clone())
    }
}
