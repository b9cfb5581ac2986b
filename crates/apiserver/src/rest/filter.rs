//! Which objects a list or a watch is about.

use elevon_model::SYSTEM_NAMESPACE;
use serde_json::Value;

use super::Call;
use crate::kinds::{Builtin, Versioned};
use crate::request::Query;
use crate::selector::{self, FieldTerm, Labels};
use crate::status::{Result, Status};
use crate::store::{Range, Record};

pub struct Filter {
    pub range: Range,
    labels: Labels,
    fields: Vec<FieldTerm>,
    /// Leaves out the state records, for those who may read Secrets everywhere else.
    hides_system: bool,
}

impl Filter {
    pub fn new(call: &Call, query: &Query) -> Result<Self> {
        let kind = &call.kind;
        let labels = Labels::parse(query.get("labelSelector")).map_err(Status::bad_request)?;
        let mut fields = selector::parse_fields(query.get("fieldSelector")).map_err(Status::bad_request)?;
        let is_known = |term: &&FieldTerm| match &*term.field {
            "metadata.name" => true,
            "metadata.namespace" => kind.namespaced || kind.builtin.is_some(),
            _ => kind.version().selectable.contains(&term.field),
        };
        if let Some(FieldTerm { field, .. }) = fields.iter().find(|term| !is_known(term)) {
            return Err(Status::bad_request(match kind.builtin {
                Some(_) if kind.version().selectable.is_empty() => {
                    format!(r#"{field:?} is not a known field selector: only "metadata.name", "metadata.namespace""#)
                }
                _ => format!("field label not supported: {field}"),
            }));
        }
        let mut range = Range::of(kind.resource.clone(), &call.namespace);
        if !call.name.is_empty() {
            fields.push(FieldTerm { field: "metadata.name".into(), value: call.name.clone(), equal: true });
            if !kind.namespaced || !call.namespace.is_empty() {
                range = Range::only(call.key());
            }
        }
        let hides_system = kind.is(Builtin::Secret) && !call.api.index.policy.is_administrator(&call.user);
        Ok(Self { range, labels, fields, hides_system })
    }

    pub fn passes_all(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty() && !self.hides_system
    }

    pub fn needs_body(&self) -> bool {
        self.fields.iter().any(|term| !term.field.starts_with("metadata."))
    }

    pub fn passes_metadata(&self, record: &Record) -> bool {
        let key = &record.key;
        let named = |term: &FieldTerm| match &*term.field {
            "metadata.name" => (key.name() == term.value) == term.equal,
            "metadata.namespace" => (key.namespace() == term.value) == term.equal,
            _ => true,
        };
        self.range.contains(&key.path)
            && !(self.hides_system && key.namespace() == SYSTEM_NAMESPACE)
            && self.fields.iter().all(named)
            && (self.labels.is_empty() || self.labels.matches(&record.meta().labels))
    }

    /// The record must be in the version that the selector was written for.
    pub fn passes_body(&self, kind: &Versioned, record: &Record) -> bool {
        if !self.needs_body() {
            return true;
        }
        let object = record.value().unwrap_or_default();
        self.fields.iter().filter(|term| !term.field.starts_with("metadata.")).all(|term| {
            let found = match &*term.field {
                "source" if kind.is(Builtin::Event) => {
                    object["source"].get("component").unwrap_or(&object["reportingComponent"])
                }
                path => path.split('.').fold(&object, |value, field| &value[field]),
            };
            let equal = match found {
                Value::Null => term.value.is_empty(),
                Value::String(text) => *text == term.value,
                other => term.value.parse::<Value>().is_ok_and(|wanted| wanted == *other),
            };
            equal == term.equal
        })
    }
}
