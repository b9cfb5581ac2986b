use serde_json::Value;

use super::field_set::FieldSet;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApplyError {
    /// 409, with a cause of reason `FieldManagerConflict` for each.
    #[error("{}", summary(.0))]
    Conflicts(Vec<Conflict>),
    /// 400.
    #[error("{0}")]
    BadRequest(String),
    /// The configuration does not fit the schema. kube-apiserver answers this with 500.
    #[error("{0}")]
    Untyped(String),
}

/// A field that the configuration would change, and that another manager owns.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Conflict {
    /// As in `"helm" using v1`.
    pub owner: String,
    /// As in `.spec.ports[name="web"].port`.
    pub field: String,
}

impl Conflict {
    /// The `message` of a status cause.
    pub fn message(&self) -> String {
        format!("conflict with {}", self.owner)
    }
}

impl ApplyError {
    pub(super) fn wrong_type(config: &Value) -> Self {
        Self::BadRequest(format!("invalid object type: {}", type_of(config)))
    }

    pub(super) fn check_faults(config: &Value, faults: Vec<String>) -> Result<(), Self> {
        let faults = match &faults[..] {
            [] => return Ok(()),
            [only] => only.clone(),
            many => format!("errors:\n  {}", many.join("\n  ")),
        };
        let [namespace, name] =
            ["namespace", "name"].map(|field| config["metadata"][field].as_str().unwrap_or_default());
        Err(Self::Untyped(format!(
            "failed to create typed patch object ({namespace}/{name}; {}): {faults}",
            type_of(config)
        )))
    }

    pub(super) fn check_conflicts(taken: Vec<(String, FieldSet)>) -> Result<(), Self> {
        let each = |(owner, fields): (String, FieldSet)| {
            fields.paths().into_iter().map(move |field| Conflict { owner: owner.clone(), field })
        };
        let conflicts: Vec<_> = taken.into_iter().flat_map(each).collect();
        if conflicts.is_empty() { Ok(()) } else { Err(Self::Conflicts(conflicts)) }
    }
}

fn type_of(object: &Value) -> String {
    let [version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
    format!("{}{version}, Kind={kind}", if version.contains('/') { "" } else { "/" })
}

fn summary(conflicts: &[Conflict]) -> String {
    if let [only] = conflicts {
        return format!("Apply failed with 1 conflict: {}: {}", only.message(), only.field);
    }
    let groups = conflicts.chunk_by(|a, b| a.owner == b.owner).map(|group| {
        let fields: Vec<_> = group.iter().map(|conflict| format!("\n- {}", conflict.field)).collect();
        format!("conflicts with {}:{}", group[0].owner, fields.concat())
    });
    format!("Apply failed with {} conflicts: {}", conflicts.len(), groups.collect::<Vec<_>>().join("\n"))
}
