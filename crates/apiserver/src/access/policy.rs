//! Role-based access control, from an index of the stored roles and bindings.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use elevon_model::SYSTEM_NAMESPACE;
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::Value;

use super::rule::Rule;
use super::{SERVICE_ACCOUNT_PREFIX, User};
use crate::json::Json;
use crate::kinds::Builtin;
use crate::request::Attributes;
use crate::status::{Result, Status, Subject};
use crate::store::{Range, Record, SECRETS};

const PUBLIC_PATHS: [&str; 5] = ["/healthz", "/livez", "/readyz", "/version", "/version/"];

/// Both maps are by `namespace/name`, where the cluster-wide kinds have an empty namespace.
#[derive(Default)]
pub struct Policy(RwLock<State>);

#[derive(Default)]
struct State {
    roles: HashMap<String, Arc<[Rule]>>,
    bindings: BTreeMap<String, Binding>,
}

struct Binding {
    role: String,
    /// Each with the reason that it gives for a decision.
    users: Vec<(String, Arc<str>)>,
    groups: Vec<(String, Arc<str>)>,
}

/// Where a binding's role is in the index.
pub(super) fn role_path(binding: &Value, namespace: &str) -> String {
    let role = &binding["roleRef"];
    format!("{}/{}", if role["kind"] == "Role" { namespace } else { "" }, role["name"].text())
}

pub(super) fn rules_of(role: &Value) -> Arc<[Rule]> {
    role["rules"].items().iter().filter_map(|rule| Rule::deserialize(rule).ok()).collect()
}

impl Binding {
    fn new(record: &Record, binding: &Value) -> Self {
        let (namespace, name) = (record.key.namespace(), record.key.name());
        let own = if namespace.is_empty() {
            format!("ClusterRoleBinding {name:?}")
        } else {
            format!("RoleBinding \"{name}/{namespace}\"")
        };
        let role = format!("{} {}", binding["roleRef"]["kind"].text(), binding["roleRef"]["name"]);
        let (mut users, mut groups) = (Vec::new(), Vec::new());
        for subject in binding["subjects"].items() {
            let (kind, name) = (subject["kind"].text(), subject["name"].text());
            let reason = |who: &str| format!("RBAC: allowed by {own} of {role} to {kind} {who:?}").into();
            let home = subject["namespace"].as_str().unwrap_or(namespace);
            match kind {
                "Group" => groups.push((name.into(), reason(name))),
                "User" => users.push((name.into(), reason(name))),
                _ => users.push((format!("{SERVICE_ACCOUNT_PREFIX}{home}:{name}"), reason(&format!("{name}/{home}")))),
            }
        }
        Self { role: role_path(binding, namespace), users, groups }
    }

    fn reason_for(&self, user: &User) -> Option<&Arc<str>> {
        let by_name = self.users.iter().find(|(name, _)| *name == user.name);
        by_name.or_else(|| self.groups.iter().find(|(group, _)| user.groups.contains(group))).map(|(_, reason)| reason)
    }
}

impl Policy {
    pub fn observe(&self, builtin: Builtin, record: &Record, deleted: bool) {
        let (path, object) = (record.key.path.clone(), record.value().unwrap_or_default());
        let mut state = self.0.write();
        match (matches!(builtin, Builtin::Role | Builtin::ClusterRole), deleted) {
            (true, true) => drop(state.roles.remove(&path)),
            (true, false) => drop(state.roles.insert(path, rules_of(&object))),
            (false, true) => drop(state.bindings.remove(&path)),
            (false, false) => drop(state.bindings.insert(path, Binding::new(record, &object))),
        }
    }

    pub(super) fn role(&self, path: &str) -> Option<Arc<[Rule]>> {
        self.0.read().roles.get(path).cloned()
    }

    /// The roles that the user has in a namespace, or everywhere, each with the reason.
    pub(super) fn grants(&self, user: &User, namespace: &str) -> Vec<(Arc<[Rule]>, Arc<str>)> {
        let state = self.0.read();
        let everywhere = Range { from: "/".into(), until: "0".into(), ..Range::of("", "") };
        let scopes = std::iter::once(everywhere).chain((!namespace.is_empty()).then(|| Range::of("", namespace)));
        let bindings =
            scopes.flat_map(|scope| state.bindings.range(scope.from..scope.until)).map(|(_, binding)| binding);
        let grant = |binding: &Binding| {
            let reason = binding.reason_for(user)?;
            Some((state.roles.get(&binding.role)?.clone(), reason.clone()))
        };
        bindings.filter_map(grant).collect()
    }

    /// Whether the user may do anything to anything.
    pub fn is_administrator(&self, user: &User) -> bool {
        let everything =
            || Attributes { verb: "*".into(), group: "*".into(), resource: "*".into(), ..Attributes::default() };
        user.is_master() || self.allows(user, &everything()).is_some()
    }

    /// Why the request is allowed, if it is.
    pub(super) fn allows(&self, user: &User, asked: &Attributes) -> Option<String> {
        if user.is_master() || asked.verb == "get" && PUBLIC_PATHS.contains(&&*asked.path) {
            return Some(String::new());
        }
        if user.is_anonymous() || is_reserved(asked) && !self.is_administrator(user) {
            return None;
        }
        let grants = self.grants(user, &asked.namespace);
        grants
            .iter()
            .find(|(rules, _)| rules.iter().any(|rule| rule.allows(asked)))
            .map(|(_, reason)| reason.to_string())
    }

    pub fn authorise(&self, user: &User, asked: &Attributes) -> Result<String> {
        self.allows(user, asked).ok_or_else(|| refusal(user, asked))
    }
}

/// State records, the mark of a restore, backups and new credentials: no role short of everything reaches them.
fn is_reserved(asked: &Attributes) -> bool {
    let writes_marks = asked.resource == "configmaps" && !matches!(&*asked.verb, "get" | "list" | "watch");
    asked.group.is_empty() && asked.namespace == SYSTEM_NAMESPACE && (asked.resource == SECRETS || writes_marks)
        || asked.path.trim_start_matches('/').starts_with("elevon/")
}

fn refusal(user: &User, asked: &Attributes) -> Status {
    let Attributes { verb, path, group, resource, namespace, name, .. } = asked;
    let what = match (asked.is_resource(), namespace.is_empty()) {
        (false, _) => format!("path {path:?}"),
        (true, true) => format!("resource {:?} in API group {group:?} at the cluster scope", asked.full_resource()),
        (true, false) => {
            format!("resource {:?} in API group {group:?} in the namespace {namespace:?}", asked.full_resource())
        }
    };
    let hint = if is_reserved(asked) { ": only administrators may" } else { "" };
    Subject { group, kind: resource, name }.forbidden(format_args!("User {:?} cannot {verb} {what}{hint}", user.name))
}
