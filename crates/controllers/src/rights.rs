//! On a cluster, Elevon's rights on the API groups that it defines. RBAC has no pattern for groups, so a chart cannot
//! name them beforehand.

use std::collections::BTreeSet;

use elevon_model::{FixedKind, json::items};
use parking_lot::Mutex;
use serde_json::json;

use crate::{ApiError, context::Context};

const CLUSTER_ROLE: FixedKind = FixedKind::new("rbac.authorization.k8s.io", "v1", "ClusterRole");
/// Kubernetes' own kinds may share such a group, and nobody gets at those by writing an XRD.
const RESERVED: [&str; 2] = [".k8s.io", ".kubernetes.io"];

#[derive(Default)]
pub struct Rights {
    /// Whoever writes the role next adds them all, so that many Providers at once take few writes.
    wanted: Mutex<BTreeSet<String>>,
    granted: Mutex<BTreeSet<String>>,
}

/// Adds a definition's group to the role that the operator has named, if any.
pub async fn cover(cx: &Context, definition: &str) -> Result<(), ApiError> {
    let (Some(role), Some((_, group))) = (&cx.options.grant_role, definition.split_once('.')) else { return Ok(()) };
    if RESERVED.iter().any(|ending| definition.ends_with(ending)) {
        return Ok(());
    }
    let (at, key, rights) = (CLUSTER_ROLE.into(), CLUSTER_ROLE.group_kind().object(None, role), &cx.rights);
    rights.wanted.lock().insert(group.into());
    while !rights.granted.lock().contains(group) {
        let missing = || ApiError { code: 404, message: format!("there is no {key}, which --grant-role names") };
        let old = cx.api.get(&at, &key).await?.ok_or_else(missing)?;
        let had: BTreeSet<_> =
            items(&old["rules"][0]["apiGroups"]).iter().filter_map(|it| it.as_str()).map(String::from).collect();
        let groups = &had | &*rights.wanted.lock();
        if groups != had {
            let verbs = ["get", "list", "watch", "create", "update", "patch", "delete"];
            let rules = json!([{"apiGroups": groups, "resources": ["*"], "verbs": verbs}]);
            let patch = json!({"metadata": {"resourceVersion": old["metadata"]["resourceVersion"]}, "rules": rules});
            match cx.api.patch(&at, &key, &patch).await {
                Err(error) if error.is_conflict() => continue,
                written => written?,
            };
        }
        rights.granted.lock().extend(groups);
    }
    Ok(())
}
