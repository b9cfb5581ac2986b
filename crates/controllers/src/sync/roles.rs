//! The bindings that give a RootSync the roles of its `roleRefs`.

use elevon_model::{FixedKind, json::digest};
use elevon_sync::{Identity, RoleRef, api::SYNC_NAMESPACE};
use serde_json::{Value, json};

use crate::{ApiError, Applying, Endpoint, context::Context};

const RBAC: &str = "rbac.authorization.k8s.io";
const BINDING: FixedKind = FixedKind::new(RBAC, "v1", "RoleBinding");
const CLUSTER_BINDING: FixedKind = FixedKind::new(RBAC, "v1", "ClusterRoleBinding");
const LABEL: &str = "elevon.dev/root-sync";
const OURS: &str = "labelSelector=elevon.dev%2Froot-sync";

/// Removes the sync's other bindings first.
pub async fn bind(cx: &Context, sync: &Identity, roles: &[RoleRef]) -> Result<(), ApiError> {
    for kind in [BINDING, CLUSTER_BINDING].into_iter().filter(|_| sync.is_root()) {
        let at = Endpoint::from(kind).filtered(OURS);
        let wanted = roles.iter().filter(|it| it.namespace.is_some() == (kind == BINDING));
        let wanted: Vec<_> = wanted.map(|role| binding(kind, sync, role)).collect();
        let mut stale = Vec::new();
        cx.api
            .list(&at, None, |it| {
                stale.extend((it["metadata"]["labels"][LABEL] == *sync.0.name).then(|| at.key_of(&it)))
            })
            .await?;
        stale.retain(|key| wanted.iter().all(|it| at.key_of(it) != *key));
        for key in &stale {
            cx.api.delete(&at, key).await?;
        }
        for binding in &wanted {
            cx.api.apply(&at, binding, Applying::by("elevon")).await?;
        }
    }
    Ok(())
}

fn binding(kind: FixedKind, sync: &Identity, role: &RoleRef) -> Value {
    let name = format!("{}-{}", sync.reconciler(), &digest(&(&role.kind, &role.name))[..8]);
    let mut binding = kind.named(role.namespace.as_deref(), &name);
    binding["metadata"]["labels"] = json!({LABEL: sync.0.name});
    binding["roleRef"] = json!({"apiGroup": RBAC, "kind": role.kind, "name": role.name});
    binding["subjects"] = json!([{"kind": "ServiceAccount", "namespace": SYNC_NAMESPACE, "name": sync.reconciler()}]);
    binding
}
