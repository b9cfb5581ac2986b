//! The annotations and labels that steer a sync, and those that it leaves on what it manages.

use serde_json::{Value, json};

pub const DEPENDS_ON: &str = "config.kubernetes.io/depends-on";
pub const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";
pub const DELETION: &str = "client.lifecycle.config.k8s.io/deletion";
pub const MUTATION: &str = "client.lifecycle.config.k8s.io/mutation";
pub const CLUSTER_NAME_SELECTOR: &str = "configsync.gke.io/cluster-name-selector";
pub const CLUSTER_SELECTOR: &str = "configmanagement.gke.io/cluster-selector";
pub const NAMESPACE_SELECTOR: &str = "configmanagement.gke.io/namespace-selector";
pub const PROPAGATION: &str = "configsync.gke.io/deletion-propagation-policy";
pub const MANAGED: &str = "configmanagement.gke.io/managed";
/// What a source may say to the sync.
pub const DIRECTIVES: [&str; 9] = [
    DEPENDS_ON,
    LOCAL_CONFIG,
    DELETION,
    MUTATION,
    CLUSTER_NAME_SELECTOR,
    CLUSTER_SELECTOR,
    NAMESPACE_SELECTOR,
    PROPAGATION,
    MANAGED,
];

pub const SOURCE_PATH: &str = "configmanagement.gke.io/source-path";
/// The commit that last changed the object.
pub const COMMIT: &str = "configmanagement.gke.io/token";
pub const MANAGER: &str = "configsync.gke.io/manager";
pub const RESOURCE_ID: &str = "configsync.gke.io/resource-id";
pub const INVENTORY: &str = "config.k8s.io/owning-inventory";
/// A digest of the object as its source declares it.
pub const DECLARED: &str = "elevon.dev/declared";
pub const STAMPS: [&str; 7] = [MANAGED, SOURCE_PATH, COMMIT, MANAGER, RESOURCE_ID, INVENTORY, DECLARED];

pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "configmanagement.gke.io");
pub const FIELD_MANAGER: &str = "configsync.gke.io";
pub const FINALIZER: &str = "configsync.gke.io/reconciler";

pub fn annotation<'a>(object: &'a Value, name: &str) -> &'a str {
    object["metadata"]["annotations"][name].as_str().unwrap_or_default()
}

pub(crate) fn is_reserved(name: &str) -> bool {
    let prefixes = ["configmanagement.gke.io/", "configsync.gke.io/", "audit.elevon.dev/"];
    prefixes.iter().any(|it| name.starts_with(it)) && !DIRECTIVES.contains(&name)
}

/// The merge patch that leaves an object as nobody's.
pub fn release() -> Value {
    let annotations: Value = STAMPS.into_iter().map(|name| (name, Value::Null)).collect();
    json!({"metadata": {"annotations": annotations, "labels": {MANAGED_BY.0: null}}})
}

/// The merge patch that gives an object the marks of `manifest`, and changes nothing else.
pub fn claim(manifest: &Value) -> Value {
    let given = &manifest["metadata"]["annotations"];
    let annotations: Value = STAMPS.into_iter().chain(DIRECTIVES).map(|name| (name, given[name].clone())).collect();
    json!({"metadata": {"annotations": annotations, "labels": {MANAGED_BY.0: MANAGED_BY.1}}})
}
