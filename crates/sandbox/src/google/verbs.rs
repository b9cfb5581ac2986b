//! How a request changes a resource that exists: by a patch, or by a verb of its own.

use serde_json::{Map, Value, json};

use super::id::Id;
use super::{invalid, items, text};
use crate::Refusal;

/// With a mask, the fields that it names are replaced whole. Without one, the body is merged.
pub fn patch(resource: &mut Value, body: &Value, mask: &str) {
    if mask.is_empty() {
        return json_patch::merge(resource, body);
    }
    for path in mask.split(',').map(camel_case) {
        let value = path.split('.').fold(body, |value, field| &value[field]);
        let nest = |inner: Value| path.rsplit('.').fold(inner, |inner, field| json!({field: inner}));
        if path == "membershipSpecs" {
            // Each membership's entry is replaced alone, and an empty one is removed.
            for (membership, spec) in value.as_object().into_iter().flatten() {
                json_patch::merge(resource, &nest(json!({membership: null})));
                if spec.as_object().is_some_and(|it| !it.is_empty()) {
                    json_patch::merge(resource, &nest(json!({membership: spec})));
                }
            }
        } else {
            json_patch::merge(resource, &nest(Value::Null));
            json_patch::merge(resource, &nest(value.clone()));
        }
    }
}

/// Clusters and node pools take their changes under other names than they show them.
pub fn update_container(resource: &mut Value, id: &Id, body: &Value) {
    if id.kind().1 == "clusters" {
        for (name, value) in body["update"].as_object().into_iter().flatten() {
            let field = match lower_first(name.trim_start_matches("desired")).as_str() {
                "masterVersion" => "currentMasterVersion".into(),
                "nodeVersion" => "currentNodeVersion".into(),
                "clusterAutoscaling" => "autoscaling".into(),
                field => field.to_owned(),
            };
            resource[field] = value.clone();
        }
        return;
    }
    for (name, value) in fields(body).filter(|(name, _)| !["name", "nodePoolId"].contains(&name.as_str())) {
        let change = match name.as_str() {
            "nodeVersion" => json!({"version": value}),
            "locations" | "upgradeSettings" => json!({name: value}),
            "labels" | "resourceLabels" | "tags" | "taints" => {
                json_patch::merge(resource, &json!({"config": {name: null}}));
                json!({"config": {name: fields(value).next().map(|(_, inner)| inner)}})
            }
            _ => json!({"config": {name: value}}),
        };
        json_patch::merge(resource, &change);
    }
}

/// `priority` is the query's, which says which rule of a security policy is meant.
pub fn act(resource: &mut Value, verb: &str, body: &Value, priority: &str) -> Result<(), Refusal> {
    let mut replace = |list: &str, is_old: &dyn Fn(&Value) -> bool, new: Option<&Value>| {
        resource[list] = items(&resource[list]).filter(|it| !is_old(it)).chain(new).cloned().collect();
    };
    let has_priority = |rule: &Value| rule["priority"].as_u64().unwrap_or(0) == priority.parse().unwrap_or(0);
    match verb {
        "addRule" => replace("rules", &|_| false, Some(body)),
        "patchRule" => replace("rules", &has_priority, Some(body)),
        "removeRule" => replace("rules", &has_priority, None),
        "addPeering" | "updatePeering" => {
            let peering = &body["networkPeering"];
            replace("peerings", &|it| it["name"] == peering["name"], Some(peering));
        }
        "removePeering" => replace("peerings", &|it| it["name"] == body["name"], None),
        "enable" | "disable" => resource["disabled"] = (verb == "disable").into(),
        "move" => resource["parent"] = text(&body["destinationParent"]).into(),
        "setLabels" => resource["labels"] = body["labels"].clone(),
        "setResourceLabels" => resource["resourceLabels"] = body["resourceLabels"].clone(),
        // The other setters, such as `setPrivateIpGoogleAccess`, name the fields that they set.
        _ if verb.starts_with("set") || verb.starts_with("expand") => {
            fields(body).for_each(|(name, value)| resource[name] = value.clone());
        }
        _ => return Err(invalid(format!("The sandbox has no method {verb}."))),
    }
    Ok(())
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flat_map(Map::iter)
}

fn camel_case(path: &str) -> String {
    let mut words = path.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |all, word| all + &with_first(word, char::to_ascii_uppercase))
}

fn lower_first(word: &str) -> String {
    with_first(word, char::to_ascii_lowercase)
}

fn with_first(word: &str, change: fn(&char) -> char) -> String {
    word.chars().enumerate().map(|(index, letter)| if index == 0 { change(&letter) } else { letter }).collect()
}
