//! The fact table. A plugin's path is in snake case and a spec's in camel case; both are dotted, without list indices.
//! Strings with `{{variables}}` are templates.

use std::{collections::BTreeMap, sync::OnceLock};

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::scope::Scope;
use crate::table::{packed, unpack};

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Row {
    pub kind: String,
    /// The first label of its API group.
    pub group: String,
    pub plural: String,
    /// The first is stored.
    pub versions: Vec<String>,
    pub short_names: Vec<String>,
    pub unmapped: Option<Unmapped>,
    /// The type of the google-beta plugin that covers an unmapped kind.
    pub beta: Option<String>,
    pub builtin: Option<Builtin>,
    /// On IAMPolicyMember: the kind that each key of `memberFrom` names.
    pub member_from: BTreeMap<String, String>,
    /// For a target of grants that has no object.
    pub iam: Option<Iam>,
    pub alias_of: Option<String>,
    pub variants: Vec<Variant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unmapped {
    BetaOnly,
    Removed,
    NoResource,
    DifferentShape,
    ExternalOnly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Builtin {
    #[serde(rename = "iam-member")]
    Member,
    #[serde(rename = "iam-partial-policy")]
    PartialPolicy,
    #[serde(rename = "iam-binding")]
    BucketBinding,
    #[serde(rename = "iam-policy")]
    Policy,
    #[serde(rename = "iam-audit-config")]
    AuditConfig,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Variant {
    /// `global`, `regional` or `zonal` for the form of `spec.location`, `@x` for an annotation, or a key of the spec.
    pub when: Option<String>,
    #[serde(rename = "tf")]
    pub plugin_type: String,
    /// The import id, over the configuration.
    pub id: String,
    pub no_import: bool,
    /// The attribute that takes the resource id.
    pub name: Option<String>,
    /// The attribute that holds an id of the cloud's choosing.
    pub server_id: Option<String>,
    /// Makes the value of either from the resource id, `{{value}}`.
    pub name_template: Option<String>,
    /// Names are global, and this attribute tells whose the resource is.
    pub project_number: Option<String>,
    pub labels: Option<String>,
    pub containers: BTreeMap<Scope, Container>,
    /// Attributes that annotations set.
    pub directives: Vec<String>,
    /// Never sent.
    pub hidden: Vec<String>,
    /// Never returned by the cloud.
    pub unreadable: Vec<String>,
    /// Attributes that follow from others.
    pub set: BTreeMap<String, String>,
    /// For a block that is being created. With the key `a|b`, `a` is set if neither is.
    pub defaults: BTreeMap<String, Value>,
    /// The defaults that upstream lacks, of which the author is warned.
    pub guesses: Vec<String>,
    /// Written into the state just before a destroy.
    pub guards: BTreeMap<String, Value>,
    /// By spec path, the fields that break the general rules.
    #[serde(deserialize_with = "pairs")]
    pub fields: Vec<(String, Entry)>,
    /// Spec paths that upstream has and this type cannot express.
    pub unsupported: Vec<String>,
    /// Outputs go under `status.observedState`.
    pub observed_state: bool,
    /// More outputs: status path to plugin path.
    pub status: BTreeMap<String, String>,
    /// Outputs that are lists of one, shown as objects.
    pub status_objects: Vec<String>,
    /// The resource's principal, over its state.
    pub member: Option<String>,
    pub iam: Option<Iam>,
    /// Seconds between checks for drift.
    pub interval: Option<u64>,
}

#[derive(Debug, Deserialize)]
pub struct Container {
    #[serde(rename = "tf")]
    pub attribute: String,
    pub value: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Iam {
    /// With `_member`, `_policy` or `_audit_config`, a plugin type.
    #[serde(rename = "tf")]
    pub prefix: String,
    /// The attributes that name the target, over its state.
    pub set: BTreeMap<String, String>,
    #[serde(default)]
    pub audit: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Entry {
    /// From the root. `$x` is a variable for [`Variant::set`].
    #[serde(rename = "tf")]
    pub attribute: Option<String>,
    /// The attribute also keeps its ordinary spelling, which wins.
    pub alias: bool,
    #[serde(rename = "ref")]
    pub targets: Option<Vec<Target>>,
    /// An object with one of these keys.
    pub one_of: BTreeMap<String, Target>,
    /// The target contains this resource.
    pub parent: bool,
    /// A pattern for the end of the value. Its other variables fill attributes that are unset.
    pub split: Option<String>,
    /// Whether the spec has a list, where the plugin differs.
    pub list: Option<bool>,
    #[serde(rename = "as")]
    pub spelling: Option<Spelling>,
    /// The member that holds a map's key on the side that has a list.
    pub key: Option<String>,
    /// Spec value to plugin value. Others are refused.
    pub values: BTreeMap<String, Value>,
    /// A duration such as `60s`, divided by this.
    pub seconds: Option<u32>,
    /// Nothing is sent, and only this value, or any, is accepted.
    pub only: Option<String>,
    pub noop: bool,
}

#[derive(Debug, Deserialize)]
pub struct Target {
    /// `None` where a choice is a plain value, `{{value}}`.
    pub kind: Option<String>,
    /// Over the target's state and `{{resourceID}}`.
    pub value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Spelling {
    String,
    Integer,
    Boolean,
    Secret,
    Json,
    Member,
    Marker,
    Pairs,
    Map,
    Entries,
    Values,
    Keys,
}

/// A B-tree's nodes would mostly be empty, and these values are large.
fn pairs<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(String, Entry)>, D::Error> {
    BTreeMap::deserialize(deserializer).map(Vec::from_iter)
}

impl Variant {
    pub fn entry(&self, path: &str) -> Option<&Entry> {
        self.fields.iter().find(|(known, _)| known == path).map(|(_, entry)| entry)
    }
}

/// In the order of their kinds. Unpacked on first use, so that the dialect costs nothing until then.
pub fn rows() -> &'static [Row] {
    static TABLE: OnceLock<Vec<Row>> = OnceLock::new();
    TABLE.get_or_init(|| {
        let mut rows: Vec<Row> = unpack(packed!("connector"));
        rows.sort_by(|a, b| a.kind.cmp(&b.kind));
        rows
    })
}

pub fn row(kind: &str) -> Option<&'static Row> {
    rows().binary_search_by(|row| row.kind.as_str().cmp(kind)).ok().map(|position| &rows()[position])
}
