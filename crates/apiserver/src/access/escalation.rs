//! Nobody may hand out a permission that they lack, unless they hold `escalate` or `bind`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::policy::{role_path, rules_of};
use super::rule::Rule;
use super::{Policy, User};
use crate::json::Json;
use crate::kinds::Builtin;
use crate::kinds::builtin::RBAC;
use crate::request::Attributes;
use crate::status::Result;

/// A rule's lists multiply, so a small role could otherwise take very long to check.
const MAX_PERMISSIONS: usize = 200_000;
const MAX_LISTED: usize = 50;

impl Policy {
    pub fn check_escalation(&self, user: &User, builtin: Builtin, object: &Value, old: Option<&Value>) -> Result<()> {
        let (namespace, name) = (object["metadata"]["namespace"].text(), object["metadata"]["name"].text());
        let holds = |verb: &str, kind: &str, name: &str| {
            let (verb, group, resource) = (verb.into(), RBAC.into(), kind.to_lowercase() + "s");
            let right = Attributes {
                verb,
                group,
                resource,
                namespace: namespace.into(),
                name: name.into(),
                ..Attributes::default()
            };
            self.allows(user, &right).is_some()
        };
        let refuse = |why: String| Err(builtin.kind().by_resource(name).forbidden(why));
        let rules = if matches!(builtin, Builtin::Role | Builtin::ClusterRole) {
            if holds("escalate", &builtin.kind().names.kind, name) {
                return Ok(());
            }
            // Aggregation can gather any permission there is.
            if [Some(object), old].into_iter().flatten().any(|role| !role["aggregationRule"].is_null()) {
                return refuse("must have cluster-admin privileges to use the aggregationRule".into());
            }
            rules_of(object)
        } else {
            let (kind, role) = (object["roleRef"]["kind"].text(), object["roleRef"]["name"].text());
            if holds("bind", kind, role) {
                return Ok(());
            }
            let role_kind = if kind == "Role" { Builtin::Role } else { Builtin::ClusterRole };
            self.role(&role_path(object, namespace)).ok_or_else(|| role_kind.kind().by_resource(role).not_found())?
        };

        let mut permissions = rules.iter().flat_map(Rule::permissions);
        let held = self.grants(user, namespace);
        let lacks = |wanted: &Attributes| !held.iter().any(|(rules, _)| rules.iter().any(|rule| rule.allows(wanted)));
        let missing: Vec<_> = permissions.by_ref().take(MAX_PERMISSIONS).filter(lacks).take(MAX_LISTED).collect();
        if !missing.is_empty() {
            let (name, groups) = (&user.name, quoted(user.groups.iter()));
            return refuse(format!(
                "user {name:?} (groups={groups}) is attempting to grant RBAC permissions not currently held:\n{}",
                describe(&missing)
            ));
        }
        match permissions.next() {
            Some(_) => {
                refuse(format!("it grants more than {MAX_PERMISSIONS} permissions. Split the role, or use wildcards"))
            }
            None => Ok(()),
        }
    }
}

fn quoted<'a>(texts: impl Iterator<Item = &'a String>) -> String {
    format!("[{}]", texts.map(|text| format!("{text:?}")).collect::<Vec<_>>().join(" "))
}

fn describe(missing: &[Attributes]) -> String {
    let mut verbs = BTreeMap::<_, Vec<_>>::new();
    for it in missing {
        let thing = match (it.is_resource(), &*it.name) {
            (false, _) => format!("NonResourceURLs:[{:?}]", it.path),
            (true, "") => format!("APIGroups:[{:?}], Resources:[{:?}]", it.group, it.full_resource()),
            (true, name) => {
                format!("APIGroups:[{:?}], Resources:[{:?}], ResourceNames:[{name:?}]", it.group, it.full_resource())
            }
        };
        verbs.entry(thing).or_default().push(&it.verb);
    }
    let lines: BTreeSet<_> =
        verbs.into_iter().map(|(thing, verbs)| format!("{{{thing}, Verbs:{}}}", quoted(verbs.into_iter()))).collect();
    Vec::from_iter(lines).join("\n")
}
