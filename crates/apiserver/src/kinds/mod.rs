//! The kinds that are served. Only names and versions stay in memory; schemas are read when they are needed.

pub mod builtin;
mod conversion;
pub mod definition;
mod definition_rules;
pub mod rules;
pub mod schemas;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

pub use builtin::Builtin;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::status::Subject;
use crate::store::{Key, Layout, Record};

#[derive(Debug, Serialize, Deserialize)]
pub struct Kind {
    /// What the store calls it. For a custom kind that is also the name of its definition.
    pub resource: Arc<str>,
    pub group: String,
    pub names: Names,
    pub namespaced: bool,
    pub versions: Box<[Version]>,
    #[serde(skip)]
    pub builtin: Option<Builtin>,
    /// The revision of the definition that this was read from.
    #[serde(skip)]
    pub revision: u64,
    pub established: bool,
    /// Whether some name that the definition asks for belongs to another kind.
    pub names_contested: bool,
    pub terminating: bool,
    pub loose_singletons: bool,
    pub conversion: Conversion,
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Names {
    pub plural: String,
    pub singular: String,
    pub kind: String,
    pub list_kind: String,
    pub short_names: Box<[String]>,
    pub categories: Box<[String]>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Version {
    pub name: String,
    pub served: bool,
    pub storage: bool,
    pub status: bool,
    pub scale: Option<Box<ScalePaths>>,
    pub selectable: Box<[String]>,
    pub warning: Option<String>,
    /// The fingerprint of its schema.
    pub schema: i64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScalePaths {
    pub spec_replicas_path: String,
    pub status_replicas_path: String,
    pub label_selector_path: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Conversion {
    None,
    /// Elevon's own webhook, which is called in process.
    Hook,
    Webhook,
}

impl Kind {
    pub fn api_version_of(&self, version: &str) -> String {
        if self.group.is_empty() { version.to_owned() } else { format!("{}/{version}", self.group) }
    }

    pub fn key(&self, namespace: &str, name: &str) -> Key {
        Key::new(self.resource.clone(), if self.namespaced { namespace } else { "" }, name)
    }

    pub fn definition_key(&self) -> Key {
        Builtin::Definition.key("", &self.resource)
    }

    pub fn is(&self, builtin: Builtin) -> bool {
        self.builtin == Some(builtin)
    }

    /// An object as most errors name it.
    pub fn by_resource<'a>(&'a self, name: &'a str) -> Subject<'a> {
        Subject { group: &self.group, kind: &self.names.plural, name }
    }

    /// An object as validation errors name it.
    pub fn by_kind<'a>(&'a self, name: &'a str) -> Subject<'a> {
        Subject { group: &self.group, kind: &self.names.kind, name }
    }

    pub fn at(self: &Arc<Self>, version: &str) -> Option<Versioned> {
        let index = self.versions.iter().position(|known| known.name == version)?;
        Some(Versioned { kind: self.clone(), index })
    }

    pub fn stored(self: &Arc<Self>) -> Versioned {
        Versioned { kind: self.clone(), index: self.versions.iter().position(|version| version.storage).unwrap_or(0) }
    }
}

/// A kind in one of its versions.
#[derive(Debug, Clone)]
pub struct Versioned {
    pub kind: Arc<Kind>,
    index: usize,
}

impl Deref for Versioned {
    type Target = Kind;

    fn deref(&self) -> &Kind {
        &self.kind
    }
}

impl Versioned {
    pub fn version(&self) -> &Version {
        &self.versions[self.index]
    }

    pub fn api_version(&self) -> String {
        self.api_version_of(&self.version().name)
    }

    pub fn layout(&self) -> Layout {
        Layout { version: self.version().name.clone(), schema: self.version().schema }
    }

    /// Whether a record can be sent as it is stored.
    pub fn fits(&self, record: &Record) -> bool {
        record.layout.version == self.version().name && record.layout.schema == self.version().schema
    }
}

/// Every kind, by group and plural.
pub struct Registry(RwLock<BTreeMap<String, BTreeMap<String, Arc<Kind>>>>);

impl Registry {
    pub fn new() -> Self {
        let registry = Self(RwLock::default());
        Builtin::all().for_each(|builtin| registry.insert(builtin.versioned().kind));
        registry
    }

    fn insert(&self, kind: Arc<Kind>) {
        self.0.write().entry(kind.group.clone()).or_default().insert(kind.names.plural.clone(), kind);
    }

    /// Takes note of a definition that was stored or deleted.
    pub fn observe(&self, definition: &Record, deleted: bool) {
        let (plural, group) = definition.key.name().split_once('.').unwrap_or_default();
        if deleted {
            let mut groups = self.0.write();
            if groups.get_mut(group).is_some_and(|kinds| kinds.remove(plural).is_some() && kinds.is_empty()) {
                groups.remove(group);
            }
            return;
        }
        match serde_json::from_slice(definition.summary.as_deref().unwrap_or_default()) {
            Ok(kind) => self.insert(Arc::new(Kind { revision: definition.revision, ..kind })),
            Err(cause) => tracing::error!("cannot serve {plural}.{group}: {cause}. Apply its definition again"),
        }
    }

    pub fn get(&self, group: &str, plural: &str) -> Option<Arc<Kind>> {
        self.0.read().get(group)?.get(plural).cloned()
    }

    pub fn served(&self, group: &str, version: &str, plural: &str) -> Option<Versioned> {
        self.get(group, plural)?.at(version).filter(|kind| kind.established && kind.version().served)
    }

    /// The kind that the store calls `resource`.
    pub fn stored_as(&self, resource: &str) -> Option<Arc<Kind>> {
        let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
        self.get(group, plural)
    }

    pub fn in_group(&self, group: &str) -> Vec<Arc<Kind>> {
        self.0.read().get(group).map(|kinds| kinds.values().cloned().collect()).unwrap_or_default()
    }

    pub fn groups(&self) -> Vec<String> {
        self.0.read().keys().cloned().collect()
    }
}
