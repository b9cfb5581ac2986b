//! Which clusters and namespaces an object is for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use elevon_model::json::{members, text};
use elevon_model::{FixedKind, GroupKind};
use elevon_structural::selector::Labels;
use serde_json::Value;

use crate::marks::{CLUSTER_NAME_SELECTOR, CLUSTER_SELECTOR, NAMESPACE_SELECTOR};
use crate::{Code, Declared, Fault};

pub const GROUP: &str = "configmanagement.gke.io";
pub const CLUSTER: FixedKind = FixedKind::new("clusterregistry.k8s.io", "v1alpha1", "Cluster");
pub const FOR_CLUSTERS: FixedKind = FixedKind::new(GROUP, "v1", "ClusterSelector");
pub const FOR_NAMESPACES: FixedKind = FixedKind::new(GROUP, "v1", "NamespaceSelector");

/// The labels of each namespace.
pub type NamespaceLabels = BTreeMap<Arc<str>, BTreeMap<String, String>>;

/// These steer the sync, and are not applied.
pub fn is_selector(kind: &GroupKind) -> bool {
    [CLUSTER, FOR_CLUSTERS, FOR_NAMESPACES].iter().any(|it| it.is(kind))
}

/// Whether the source picks among the cluster's namespaces, and not only its own.
pub fn selects_dynamically(declared: &[Arc<Declared>]) -> bool {
    declared.iter().any(|it| FOR_NAMESPACES.is(&it.key.kind) && it.value()["spec"]["mode"] == "dynamic")
}

pub fn labels_of(object: &Value) -> BTreeMap<String, String> {
    members(&object["metadata"]["labels"]).map(|(name, value)| (name.clone(), text(value))).collect()
}

pub struct Selectors<'a> {
    cluster_name: Option<&'a str>,
    cluster_labels: BTreeMap<String, String>,
    for_clusters: HashMap<Arc<str>, Labels>,
    /// Each with whether it is dynamic.
    for_namespaces: HashMap<Arc<str>, (Labels, bool)>,
}

impl<'a> Selectors<'a> {
    pub fn of(declared: &[Arc<Declared>], cluster_name: Option<&'a str>, faults: &mut Vec<Fault>) -> Self {
        let mut all =
            Self { cluster_name, cluster_labels: [].into(), for_clusters: [].into(), for_namespaces: [].into() };
        for object in declared.iter().filter(|it| is_selector(&it.key.kind)) {
            let (value, name) = (object.value(), object.key.name.clone());
            if CLUSTER.is(&object.key.kind) {
                all.cluster_labels.extend(labels_of(&value).into_iter().filter(|_| Some(&*name) == cluster_name));
                continue;
            }
            let Some(labels) = Labels::from_object(&value["spec"]["selector"]).filter(|it| !it.is_empty()) else {
                let what =
                    "spec.selector: needs matchLabels, or matchExpressions with In, NotIn, Exists or DoesNotExist";
                faults.push(object.fault(Code::InvalidSelector, what));
                continue;
            };
            let is_repeated = match FOR_CLUSTERS.is(&object.key.kind) {
                true => all.for_clusters.insert(name, labels).is_some(),
                false => all.for_namespaces.insert(name, (labels, value["spec"]["mode"] == "dynamic")).is_some(),
            };
            faults.extend(is_repeated.then(|| object.fault(Code::DeclaredTwice, "is declared twice. Keep one")));
        }
        all
    }

    pub fn is_for_this_cluster(&self, object: &Declared) -> Result<bool, Fault> {
        // To take no name for "none of these" would prune after a restart without the flag.
        let nameless =
            "it selects clusters, but this one has no name. Pass --cluster-name, or set spec.target.clusterName";
        let name = || self.cluster_name.ok_or_else(|| object.fault(Code::InvalidSelector, nameless));
        match (object.directive(CLUSTER_NAME_SELECTOR), object.directive(CLUSTER_SELECTOR)) {
            (None, None) => Ok(true),
            (Some(names), None) => name().map(|name| names.split(',').any(|it| it.trim().eq_ignore_ascii_case(name))),
            (None, Some(selector)) => {
                let labels = self.for_clusters.get(selector).ok_or_else(|| unknown(object, FOR_CLUSTERS, selector))?;
                name().map(|_| labels.matches(&self.cluster_labels))
            }
            (Some(_), Some(_)) => {
                let what = format!("has both {CLUSTER_NAME_SELECTOR} and {CLUSTER_SELECTOR}. Keep one");
                Err(object.fault(Code::TwoClusterSelectors, what))
            }
        }
    }

    /// `None` if the object has no selector. What the source says of a namespace counts before what the cluster does.
    pub fn namespaces(
        &self,
        object: &Declared,
        declared: &NamespaceLabels,
        on_cluster: &NamespaceLabels,
    ) -> Result<Option<Vec<Arc<str>>>, Fault> {
        let Some(name) = object.directive(NAMESPACE_SELECTOR) else { return Ok(None) };
        let (selector, is_dynamic) =
            self.for_namespaces.get(name).ok_or_else(|| unknown(object, FOR_NAMESPACES, name))?;
        let others = on_cluster.iter().filter(|(name, _)| *is_dynamic && !declared.contains_key(*name));
        let chosen = declared.iter().chain(others).filter(|(_, labels)| selector.matches(labels));
        Ok(Some(chosen.map(|(name, _)| name.clone()).collect()))
    }
}

fn unknown(object: &Declared, kind: FixedKind, name: &str) -> Fault {
    object.fault(Code::UnknownSelector, format!("the source has no {} called {name}. Declare it", kind.kind))
}
