//! Crossplane's labels, annotations, finalizers, field managers and generated names. With the same marks, either
//! control plane can take over from the other.

use elevon_model::ObjectKey;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

pub const COMPOSITE: &str = "crossplane.io/composite";
pub const CLAIM_NAME: &str = "crossplane.io/claim-name";
pub const CLAIM_NAMESPACE: &str = "crossplane.io/claim-namespace";
pub const COMPOSITION_NAME: &str = "crossplane.io/composition-name";
pub const COMPOSITION_HASH: &str = "crossplane.io/composition-hash";
pub const IN_USE: &str = "crossplane.io/in-use";

pub const RESOURCE_NAME: &str = "crossplane.io/composition-resource-name";
pub const EXTERNAL_NAME: &str = "crossplane.io/external-name";
pub const PAUSED: &str = "crossplane.io/paused";

pub const COMPOSITE_FINALIZER: &str = "composite.apiextensions.crossplane.io";
pub const CLAIM_FINALIZER: &str = "finalizer.apiextensions.crossplane.io";
pub const DEFINED_FINALIZER: &str = "defined.apiextensions.crossplane.io";
pub const OFFERED_FINALIZER: &str = "offered.apiextensions.crossplane.io";
pub const USAGE_FINALIZER: &str = "usage.apiextensions.crossplane.io";

pub const COMPOSITE_MANAGER: &str = "apiextensions.crossplane.io/composite";
pub const CLAIM_MANAGER: &str = "apiextensions.crossplane.io/claim";

pub const CONNECTION_SECRET_TYPE: &str = "connection.crossplane.io/v1alpha1";

/// Label values and the names of composites are held to this.
pub const LONGEST_NAME: usize = 63;

pub(crate) fn sha256(text: &str) -> String {
    hex::encode(digest(&SHA256, text.as_bytes()))
}

/// The field manager by which a composite applies its children.
pub fn children_manager(composite: &ObjectKey) -> String {
    format!("apiextensions.crossplane.io/composed/{}", sha256(&format!("{}{}", composite.name, composite.kind)))
}

/// The name of a child that its Composition leaves unnamed. It is the same at every attempt, so a crash makes no twin.
pub fn child_name(prefix: &str, composite_uid: &str, resource: &str) -> String {
    const DIGITS: usize = 12;
    let dashed = format!("{}-", prefix.strip_suffix('-').unwrap_or(prefix));
    let stem = match &dashed[..dashed.floor_char_boundary(LONGEST_NAME - DIGITS)] {
        stem if stem.ends_with('-') => stem.to_owned(),
        stem => format!("{}-", &stem[..stem.floor_char_boundary(stem.len() - 1)]),
    };
    stem + &sha256(&format!("{composite_uid}{resource}"))[..DIGITS]
}

/// An entry of `ownerReferences` that is not the controller's.
pub fn owner(owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid.as_str().unwrap_or_default()})
}

/// The `ownerReferences` of something that goes when `controller` does.
pub fn controlled_by(controller: &Value) -> Value {
    let mut reference = owner(controller);
    (reference["controller"], reference["blockOwnerDeletion"]) = (true.into(), true.into());
    json!([reference])
}

pub fn controller_of(object: &Value) -> Option<&Value> {
    object["metadata"]["ownerReferences"].as_array()?.iter().find(|owner| owner["controller"] == true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_is_named_after_its_prefix_and_fits_a_label() {
        // The digits begin the SHA-256 of "abc".
        assert_eq!(child_name("db-", "ab", "c"), "db-ba7816bf8f01");
        assert_eq!(child_name("db", "ab", "c"), "db-ba7816bf8f01");
        assert_eq!(child_name(&"x".repeat(70), "ab", "c"), format!("{}-ba7816bf8f01", "x".repeat(50)));
    }
}
