use serde_json::{Value, json};

use crate::{GroupKind, openapi};

/// A kind whose address is known when Elevon is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FixedKind {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
}

impl FixedKind {
    pub const fn new(group: &'static str, version: &'static str, kind: &'static str) -> Self {
        Self { group, version, kind }
    }

    pub fn group_kind(self) -> GroupKind {
        GroupKind::new(self.group, self.kind)
    }

    pub fn is(self, kind: &GroupKind) -> bool {
        *kind.kind == *self.kind && *kind.group == *self.group
    }

    pub fn api_version(self) -> String {
        format!("{}/{}", self.group, self.version).trim_start_matches('/').into()
    }

    pub fn plural(self) -> String {
        openapi::plural(self.kind)
    }

    /// An object of this kind with nothing but a name.
    pub fn named(self, namespace: Option<&str>, name: &str) -> Value {
        let mut object = json!({"apiVersion": self.api_version(), "kind": self.kind, "metadata": {"name": name}});
        if let Some(namespace) = namespace {
            object["metadata"]["namespace"] = namespace.into();
        }
        object
    }

    /// Its CustomResourceDefinition, for a kind without a namespace.
    pub fn define(self, categories: &[&str], short_names: &[&str], version: Value) -> Value {
        let mut names = openapi::names(self.kind, &self.plural(), categories);
        if !short_names.is_empty() {
            names["shortNames"] = short_names.into();
        }
        openapi::definition(self.group, names, false, vec![version])
    }

    pub fn define_namespaced(self, categories: &[&str], short_names: &[&str], version: Value) -> Value {
        let mut definition = self.define(categories, short_names, version);
        definition["spec"]["scope"] = "Namespaced".into();
        definition
    }
}
