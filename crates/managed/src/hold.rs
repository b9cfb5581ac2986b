//! Whatever needs a person. A [`HeldChange`] is named by a digest of exactly what it would do; an Approval of the same
//! name lets it go ahead.

use std::fmt;

use elevon_cty::{Change, Value as Planned};
use elevon_model::{FieldPath, ObjectKey, Redactor};
use serde::{Deserialize, Serialize};

/// A policy document belongs in a diff; a whole file does not.
const LONGEST_VALUE: usize = 2000;

/// The `spec` of a HeldChange object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HeldChange {
    pub object: ObjectKey,
    pub action: HeldAction,
    /// Why it is held, and what approving it does.
    pub reason: String,
    #[serde(default)]
    pub changes: Vec<FieldChange>,
    /// The objects that refer to it.
    #[serde(default)]
    pub used_by: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HeldAction {
    /// Delete the resource, then create it anew.
    Replace,
    /// Change a resource that was already there.
    Adopt,
    Delete,
    /// Go on as if a create whose answer was lost had made nothing.
    AssumeNotCreated,
    /// Let a namespace act as a cloud identity.
    Impersonate,
    /// Sync a commit that removes much of what its source had declared.
    Prune,
}

/// One line of a diff, fit to be shown to anyone who may read the object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FieldChange {
    pub field: String,
    pub from: String,
    pub to: String,
    #[serde(default)]
    pub forces_replacement: bool,
}

impl FieldChange {
    pub fn new(field: &FieldPath, change: &Change, redactor: &Redactor) -> Self {
        let show = |value: &Planned| match value {
            _ if change.sensitive => Redactor::MASK.to_owned(),
            Planned::Unknown => "(known after apply)".to_owned(),
            Planned::Null => "(unset)".to_owned(),
            _ => {
                let text = redactor.redact(&value.to_json().to_string());
                let end = text.floor_char_boundary(LONGEST_VALUE);
                format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
            }
        };
        let (from, to) = (show(&change.before), show(&change.after));
        Self { field: field.to_string(), from, to, forces_replacement: change.forces_replacement }
    }
}

impl fmt::Display for FieldChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\" from {} to {}", self.field, self.from, self.to)
    }
}
