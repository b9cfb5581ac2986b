//! The closed list of built-in kinds.

use std::sync::{Arc, LazyLock, OnceLock};

use elevon_structural::Schema;

use super::{Conversion, Kind, Names, Version, Versioned};
use crate::store::Key;
use crate::types::{Type, access, core, definitions};

pub const RBAC: &str = "rbac.authorization.k8s.io";
pub const AUTHENTICATION: &str = "authentication.k8s.io";
const AUTHORIZATION: &str = "authorization.k8s.io";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Builtin {
    ConfigMap,
    Event,
    Namespace,
    Secret,
    ServiceAccount,
    /// The same objects as `Event`, with other field names.
    NewEvent,
    Lease,
    ClusterRoleBinding,
    ClusterRole,
    RoleBinding,
    Role,
    Definition,
    SelfSubjectReview,
    TokenReview,
    LocalSubjectAccessReview,
    SelfSubjectAccessReview,
    SelfSubjectRulesReview,
    SubjectAccessReview,
}

use Builtin::*;

/// Group, kind, whether it is namespaced, short names and shape, in the order of the enum.
type Row = (Builtin, &'static str, &'static str, bool, &'static [&'static str], &'static Type);

static TABLE: [Row; 18] = [
    (ConfigMap, "", "ConfigMap", true, &["cm"], &core::CONFIG_MAP),
    (Event, "", "Event", true, &["ev"], &core::EVENT),
    (Namespace, "", "Namespace", false, &["ns"], &core::NAMESPACE),
    (Secret, "", "Secret", true, &[], &core::SECRET),
    (ServiceAccount, "", "ServiceAccount", true, &["sa"], &core::SERVICE_ACCOUNT),
    (NewEvent, "events.k8s.io", "Event", true, &["ev"], &core::NEW_EVENT),
    (Lease, "coordination.k8s.io", "Lease", true, &[], &core::LEASE),
    (ClusterRoleBinding, RBAC, "ClusterRoleBinding", false, &[], &access::CLUSTER_ROLE_BINDING),
    (ClusterRole, RBAC, "ClusterRole", false, &[], &access::CLUSTER_ROLE),
    (RoleBinding, RBAC, "RoleBinding", true, &[], &access::ROLE_BINDING),
    (Role, RBAC, "Role", true, &[], &access::ROLE),
    (Definition, "apiextensions.k8s.io", "CustomResourceDefinition", false, &["crd", "crds"], &definitions::DEFINITION),
    (SelfSubjectReview, AUTHENTICATION, "SelfSubjectReview", false, &[], &access::SELF_REVIEW),
    (TokenReview, AUTHENTICATION, "TokenReview", false, &[], &access::TOKEN_REVIEW),
    (LocalSubjectAccessReview, AUTHORIZATION, "LocalSubjectAccessReview", true, &[], &access::ACCESS_REVIEW),
    (SelfSubjectAccessReview, AUTHORIZATION, "SelfSubjectAccessReview", false, &[], &access::ACCESS_REVIEW),
    (SelfSubjectRulesReview, AUTHORIZATION, "SelfSubjectRulesReview", false, &[], &access::RULES_REVIEW),
    (SubjectAccessReview, AUTHORIZATION, "SubjectAccessReview", false, &[], &access::ACCESS_REVIEW),
];

static KINDS: LazyLock<Vec<Arc<Kind>>> = LazyLock::new(|| TABLE.iter().map(kind).map(Arc::new).collect());

fn kind(&(builtin, group, kind, namespaced, short_names, _): &Row) -> Kind {
    let owned = |texts: &[&str]| texts.iter().map(ToString::to_string).collect();
    let (singular, plural) = (kind.to_lowercase(), kind.to_lowercase() + "s");
    let version = Version {
        name: "v1".into(),
        served: true,
        storage: true,
        status: matches!(builtin, Namespace | Definition),
        selectable: owned(builtin.selectable()),
        // Events are stored in their core form, so they never fit the other one.
        schema: i64::from(builtin == NewEvent),
        ..Version::default()
    };
    Kind {
        resource: if group.is_empty() || builtin == NewEvent { plural.clone() } else { format!("{plural}.{group}") }
            .into(),
        group: group.into(),
        names: Names {
            plural,
            singular,
            kind: kind.into(),
            list_kind: format!("{kind}List"),
            short_names: owned(short_names),
            categories: owned(if builtin == Definition { &["api-extensions"] } else { &[] }),
        },
        namespaced,
        versions: [version].into(),
        builtin: Some(builtin),
        revision: 0,
        established: true,
        names_contested: false,
        terminating: false,
        loose_singletons: false,
        conversion: Conversion::None,
    }
}

impl Builtin {
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.iter().map(|row| row.0)
    }

    /// The kind that the store calls `resource`, if it is a built-in one.
    pub fn stored_as(resource: &str) -> Option<Self> {
        KINDS.iter().find(|kind| &*kind.resource == resource)?.builtin
    }

    pub fn kind(self) -> &'static Arc<Kind> {
        &KINDS[self as usize]
    }

    pub fn versioned(self) -> Versioned {
        self.kind().stored()
    }

    pub fn key(self, namespace: &str, name: &str) -> Key {
        self.kind().key(namespace, name)
    }

    pub fn shape(self) -> &'static Type {
        TABLE[self as usize].5
    }

    pub fn schema(self) -> Arc<Schema> {
        static SCHEMAS: [OnceLock<Arc<Schema>>; TABLE.len()] = [const { OnceLock::new() }; TABLE.len()];
        SCHEMAS[self as usize].get_or_init(|| Arc::new(Schema::compile(&self.shape().openapi()))).clone()
    }

    /// Whether it is a question that is answered, rather than an object that is stored.
    pub fn is_review(self) -> bool {
        matches!(TABLE[self as usize].1, AUTHENTICATION | AUTHORIZATION)
    }

    pub fn is_rbac(self) -> bool {
        TABLE[self as usize].1 == RBAC
    }

    /// Whether a PUT may create the object.
    pub fn created_by_update(self) -> bool {
        self.is_rbac() || matches!(self, Event | NewEvent | Lease)
    }

    /// Whether a PUT may leave out `resourceVersion`.
    pub fn updated_unconditionally(self) -> bool {
        !matches!(self, Lease | Definition)
    }

    fn selectable(self) -> &'static [&'static str] {
        match self {
            Secret => &["type"],
            Namespace => &["status.phase"],
            Event => &[
                "involvedObject.kind",
                "involvedObject.namespace",
                "involvedObject.name",
                "involvedObject.uid",
                "involvedObject.apiVersion",
                "involvedObject.resourceVersion",
                "involvedObject.fieldPath",
                "reason",
                "reportingComponent",
                "source",
                "type",
            ],
            NewEvent => &[
                "regarding.kind",
                "regarding.namespace",
                "regarding.name",
                "regarding.uid",
                "regarding.apiVersion",
                "regarding.resourceVersion",
                "regarding.fieldPath",
                "reason",
                "reportingController",
                "type",
            ],
            _ => &[],
        }
    }
}

#[test]
fn the_table_is_in_the_order_of_the_enum() {
    assert!(Builtin::all().enumerate().all(|(index, builtin)| builtin as usize == index));
}
