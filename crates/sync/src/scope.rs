//! Whether a kind has namespaces, when no server can say yet.

use std::collections::HashMap;
use std::sync::Arc;

use elevon_compose::api::XRD;
use elevon_compose::{Style, Xrd};
use elevon_managed::api::CRD;
use elevon_model::GroupKind;
use elevon_model::json::{items, text};

use crate::{Declared, Stage};

/// Kubernetes' own kinds without namespaces, beside those whose names start with `Cluster` or end as these do.
const CLUSTER_WIDE: [&str; 14] = [
    "Namespace",
    "Node",
    "PersistentVolume",
    "Definition",
    "Class",
    "APIService",
    "CSIDriver",
    "WebhookConfiguration",
    "AdmissionPolicy",
    "AdmissionPolicyBinding",
    "FlowSchema",
    "PriorityLevelConfiguration",
    "CertificateSigningRequest",
    "PodSecurityPolicy",
];

/// The kinds that a source brings with it.
pub struct Promised {
    /// By `apiVersion` and kind: whether it has namespaces.
    defined: HashMap<(String, String), bool>,
    brings_clouds: bool,
}

impl Promised {
    pub fn by(declared: &[Arc<Declared>]) -> Self {
        let mut promised = Self { defined: HashMap::new(), brings_clouds: false };
        for object in declared.iter().filter(|it| Stage::of(&it.key.kind) == Stage::Kinds) {
            let (kind, value) = (&object.key.kind, object.value());
            let spec = &value["spec"];
            let kinds = if CRD.is(kind) {
                vec![(text(&spec["names"]["kind"]), spec["scope"] == "Namespaced")]
            } else if XRD.is(kind) {
                let defined = Xrd::new(value.clone()).kinds();
                defined
                    .map(|it| (it.kind.kind.to_string(), matches!(it.style, Style::Claim | Style::Namespaced)))
                    .collect()
            } else {
                promised.brings_clouds = true;
                continue;
            };
            for version in items(&spec["versions"]) {
                let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
                promised
                    .defined
                    .extend(kinds.iter().map(|(kind, scope)| ((api_version.clone(), kind.clone()), *scope)));
            }
        }
        promised
    }

    pub fn is_namespaced(&self, object: &Declared) -> Option<bool> {
        let defined = self.defined.get(&(object.api_version.to_string(), object.key.kind.kind.to_string()));
        defined.copied().or_else(|| of_cloud(&object.key.kind).filter(|_| self.brings_clouds))
    }
}

/// For the kinds that Providers and Config Connector bring.
fn of_cloud(kind: &GroupKind) -> Option<bool> {
    let group = &*kind.group;
    match group {
        "nop.crossplane.io" => Some(!kind.kind.starts_with("Cluster")),
        _ if group.ends_with(".cnrm.cloud.google.com") => Some(*kind.kind != *"ConfigConnector"),
        _ if group.ends_with(".m.upbound.io") || group.ends_with(".elevon.dev") => {
            Some(*kind.kind != *"ClusterProviderConfig")
        }
        _ if group.ends_with(".upbound.io") => Some(false),
        _ => None,
    }
}

/// For `elevon validate`, which has no server to ask. `None` if only the object's own namespace can tell.
pub fn guess_is_namespaced(kind: &GroupKind) -> Option<bool> {
    match &*kind.group {
        "apiextensions.crossplane.io" | "pkg.crossplane.io" => Some(false),
        group if !group.contains('.') || group.ends_with(".k8s.io") || group == "configsync.gke.io" => {
            Some(!kind.kind.starts_with("Cluster") && !CLUSTER_WIDE.iter().any(|it| kind.kind.ends_with(it)))
        }
        _ => of_cloud(kind),
    }
}
