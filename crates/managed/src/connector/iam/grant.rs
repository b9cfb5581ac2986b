use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use crate::json::{items, text};

/// What Google puts before a member whose account has been deleted, and `?uid=…` after.
const DELETED: &str = "deleted:";

/// One role for one principal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    role: String,
    member: String,
    condition: Option<Condition>,
}

/// Manifests, the API and the plugin all spell it alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Condition {
    title: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    description: String,
    expression: String,
}

pub fn is_principal(member: &str) -> bool {
    let is_typed = member.split_once(':').is_some_and(|(kind, name)| !kind.is_empty() && !name.is_empty());
    let is_special =
        ["allUsers", "allAuthenticatedUsers", "projectOwners", "projectWriters", "projectReaders"].contains(&member);
    (is_typed || is_special) && !member.starts_with(DELETED)
}

impl Grant {
    /// `binding` has its role and condition.
    pub fn new(binding: &Value, member: &str) -> Self {
        let condition = items(&binding["condition"]).first().unwrap_or(&binding["condition"]);
        let [title, description, expression] =
            ["title", "description", "expression"].map(|name| text(&condition[name]));
        let condition = (!expression.is_empty()).then_some(Condition { title, description, expression });
        Self { role: text(&binding["role"]), member: member.into(), condition }
    }

    pub fn all_in(bindings: &Value) -> Vec<Self> {
        let each =
            items(bindings).iter().flat_map(|binding| items(&binding["members"]).iter().map(move |it| (binding, it)));
        each.map(|(binding, member)| Self::new(binding, &text(member))).collect()
    }

    pub fn of_configs(configs: &[Value]) -> Vec<Self> {
        configs.iter().map(|config| Self::new(config, &text(&config["member"]))).collect()
    }

    /// One binding for each role and condition, in a fixed order.
    pub fn bindings(grants: &[Self]) -> Value {
        let mut members = BTreeMap::<_, BTreeSet<_>>::new();
        grants.iter().for_each(|it| members.entry((&it.role, &it.condition)).or_default().extend([folded(&it.member)]));
        let binding = |((role, condition), members): ((_, &Option<Condition>), _)| match condition {
            Some(condition) => json!({"role": role, "members": members, "condition": condition}),
            None => json!({"role": role, "members": members}),
        };
        members.into_iter().map(binding).collect()
    }

    pub fn is_dead(&self) -> bool {
        self.member.starts_with(DELETED)
    }

    /// The same before and after its account is deleted.
    pub fn key(&self) -> String {
        let member =
            self.member.strip_prefix(DELETED).map_or(&*self.member, |rest| rest.split("?uid=").next().unwrap_or(rest));
        let condition = self.condition.as_ref().map(|condition| format!(" if {}", json!(condition)));
        format!("{} for {}{}", self.role, folded(member), condition.unwrap_or_default())
    }

    /// `target` has the attributes that name the policy.
    pub fn config(&self, target: &Value) -> Value {
        let mut config = target.clone();
        (config["role"], config["member"]) = (json!(self.role), json!(self.member));
        self.condition.iter().for_each(|condition| config["condition"] = json!([condition]));
        config
    }
}

/// Google keeps addresses in lower case, but for federated identities.
fn folded(member: &str) -> String {
    match member.rsplit_once(':') {
        Some((kind, name)) if !member.contains("principal") || !member.contains("://") => {
            format!("{kind}:{}", name.to_lowercase())
        }
        _ => member.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(member: &str, condition: Value) -> String {
        Grant::new(&json!({"role": "roles/viewer", "condition": condition}), member).key()
    }

    #[test]
    fn a_grant_has_one_key_however_it_is_spelled() {
        let plain = key("serviceAccount:app@p.example", Value::Null);
        assert_eq!(key("serviceAccount:App@P.example", json!([])), plain);
        assert_eq!(key("deleted:serviceAccount:app@p.example?uid=12", Value::Null), plain);
        let condition = json!({"title": "t", "expression": "true"});
        assert_ne!(key("serviceAccount:app@p.example", condition.clone()), plain);
        assert_eq!(
            key("allUsers", condition),
            key("allUsers", json!([{"title": "t", "description": "", "expression": "true"}]))
        );
        assert_ne!(key("principal://pool/subject/A", Value::Null), key("principal://pool/subject/a", Value::Null));
    }

    #[test]
    fn bindings_gather_members_and_give_them_back() {
        let grant = |role: &str, member| Grant::new(&json!({"role": role}), member);
        let grants = [grant("a", "user:x"), grant("a", "user:y"), grant("b", "user:x")];
        let bindings = Grant::bindings(&[&grants[..], &grants[..1]].concat());
        assert_eq!((items(&bindings).len(), Grant::all_in(&bindings)), (2, grants.to_vec()));
    }
}
