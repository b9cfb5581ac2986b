//! The defaults and validation of the built-in kinds.

use base64::prelude::*;
use elevon_structural::FieldError;
use elevon_structural::names::{NameRule, qualified_name_faults};
use serde_json::{Value, json};

use super::Builtin::{self, *};
use super::builtin::RBAC;
use super::{definition, definition_rules};
use crate::json::Json;
use crate::selector::Labels;

const MAX_DATA_BYTES: usize = 1 << 20;
const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// Holds a namespace until its contents are gone.
pub const CONTENTS_FINALIZER: &str = "kubernetes";

impl Builtin {
    pub fn name_rule(self) -> NameRule {
        match self {
            Namespace => NameRule::Label,
            Event | Role | ClusterRole | RoleBinding | ClusterRoleBinding => NameRule::PathSegment,
            _ => NameRule::Subdomain,
        }
    }

    /// Fills in what a client may leave out. The client then owns these fields.
    pub fn apply_defaults(self, object: &mut Value) {
        match self {
            Secret => {
                for (key, text) in object.remove("stringData").unwrap_or_default().entries() {
                    object["data"][key] = BASE64_STANDARD.encode(text.text()).into();
                }
                object.or_insert("type", "Opaque");
            }
            Namespace => {
                if let Some(name) = object["metadata"].get("name").cloned() {
                    object["metadata"]["labels"][NAME_LABEL] = name;
                }
                object["status"].or_insert("phase", "Active");
            }
            RoleBinding | ClusterRoleBinding => {
                object["roleRef"].or_insert("apiGroup", RBAC);
                let subjects = object.get_mut("subjects").and_then(Value::as_array_mut).into_iter().flatten();
                for subject in subjects.filter(|subject| subject["kind"] == "User" || subject["kind"] == "Group") {
                    subject.or_insert("apiGroup", RBAC);
                }
            }
            Definition => definition::apply_defaults(object),
            _ => {}
        }
    }

    /// Sets the fields that are the server's, in a write to the object itself.
    pub fn prepare(self, object: &mut Value, old: Option<&Value>) {
        match (self, old) {
            (Namespace, Some(old)) => object.copy_from(old, "spec"),
            (Namespace, None) => {
                let mut finalizers = object["spec"]["finalizers"].items().to_vec();
                finalizers.extend(Some(json!(CONTENTS_FINALIZER)).filter(|ours| !finalizers.contains(ours)));
                object["spec"]["finalizers"] = finalizers.into();
                self.apply_defaults(object);
            }
            (Definition, _) => definition::note_stored_version(object),
            _ => {}
        }
    }

    pub fn validate(self, object: &Value, old: Option<&Value>) -> Vec<FieldError> {
        match self {
            Secret => [frozen(object, old, &["data"]), secret(object, old)].concat(),
            ConfigMap => [frozen(object, old, &["data", "binaryData"]), config_map(object)].concat(),
            Namespace => namespace(object),
            Event | NewEvent => event(object, self, old.is_none()),
            Lease => lease(&object["spec"]),
            Role | ClusterRole => role(object, self == Role),
            RoleBinding | ClusterRoleBinding => binding(object, old, self == RoleBinding),
            Definition => definition_rules::validate(object, old),
            _ => Vec::new(),
        }
    }
}

fn frozen(object: &Value, old: Option<&Value>, data: &[&str]) -> Vec<FieldError> {
    let Some(old) = old.filter(|old| old["immutable"] == true) else { return Vec::new() };
    let changed = ["immutable"].iter().chain(data).filter(|field| object[**field] != old[**field]);
    changed.map(|field| FieldError::forbidden(*field, "field is immutable when `immutable` is set")).collect()
}

fn key_errors<'a>(field: &'a str, data: &'a Value) -> impl Iterator<Item = FieldError> {
    let fault = |key: &str| match key {
        _ if key.len() > 253 => Some("must be no more than 253 characters"),
        _ if key.is_empty() || !key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) => Some(
            "a valid config key must consist of alphanumeric characters, '-', '_' or '.' \
             (e.g. 'key.name',  or 'KEY_NAME',  or 'key-name', regex used for validation is '[-._a-zA-Z0-9]+')",
        ),
        "." => Some("must not be '.'"),
        ".." => Some("must not be '..'"),
        _ => key.starts_with("..").then_some("must not start with '..'"),
    };
    let keys = data.entries().map(|(key, _)| key.as_str());
    keys.filter_map(move |key| Some(FieldError::invalid(format!("{field}[{key}]").as_str(), key, fault(key)?)))
}

fn decoded_bytes(data: &Value) -> usize {
    data.entries().map(|(_, value)| value.text().trim_end_matches('=').len() * 3 / 4).sum()
}

fn secret(secret: &Value, old: Option<&Value>) -> Vec<FieldError> {
    let data = &secret["data"];
    let mut errors = Vec::new();
    if old.is_some_and(|old| old["type"] != secret["type"]) {
        errors.push(FieldError::invalid("type", secret["type"].clone(), "field is immutable"));
    }
    errors.extend(key_errors("data", data));
    if decoded_bytes(data) > MAX_DATA_BYTES {
        errors.push(FieldError::too_long("data", MAX_DATA_BYTES as u64));
    }
    let needed: &[&str] = match secret["type"].text().strip_prefix("kubernetes.io/").unwrap_or_default() {
        "tls" => &["tls.crt", "tls.key"],
        "ssh-auth" => &["ssh-privatekey"],
        "dockercfg" => &[".dockercfg"],
        "dockerconfigjson" => &[".dockerconfigjson"],
        "basic-auth" if data["username"].is_null() && data["password"].is_null() => &["username", "password"],
        "service-account-token"
            if secret["metadata"]["annotations"]["kubernetes.io/service-account.name"].is_null() =>
        {
            errors.push(FieldError::required("metadata.annotations[kubernetes.io/service-account.name]", ""));
            &[]
        }
        _ => &[],
    };
    let is_json = |value: &Value| {
        BASE64_STANDARD.decode(value.text()).is_ok_and(|it| serde_json::from_slice::<Value>(&it).is_ok())
    };
    for key in needed {
        let at = format!("data[{key}]");
        if data[key].is_null() {
            errors.push(FieldError::required(at.as_str(), ""));
        } else if key.starts_with(".docker") && !is_json(&data[key]) {
            errors.push(FieldError::invalid(at.as_str(), "<secret contents redacted>", "must be JSON"));
        }
    }
    errors
}

fn config_map(map: &Value) -> Vec<FieldError> {
    let (texts, binary) = (&map["data"], &map["binaryData"]);
    let mut errors: Vec<_> = key_errors("data", texts).chain(key_errors("binaryData", binary)).collect();
    for (key, _) in texts.entries().filter(|(key, _)| !binary[key].is_null()) {
        errors.push(FieldError::invalid(
            format!("data[{key}]").as_str(),
            key.as_str(),
            "duplicate of key present in binaryData",
        ));
    }
    if texts.entries().map(|(_, value)| value.text().len()).sum::<usize>() + decoded_bytes(binary) > MAX_DATA_BYTES {
        errors.push(FieldError::too_long("[]", MAX_DATA_BYTES as u64));
    }
    errors
}

fn namespace(namespace: &Value) -> Vec<FieldError> {
    let (phase, rule) = match namespace["metadata"]["deletionTimestamp"] {
        Value::Null => ("Active", "may only be 'Active' if `deletionTimestamp` is empty"),
        _ => ("Terminating", "may only be 'Terminating' if `deletionTimestamp` is not empty"),
    };
    let found = &namespace["status"]["phase"];
    Vec::from_iter((found != phase).then(|| FieldError::invalid("status.Phase", found.clone(), rule)))
}

/// Finalizers of built-in kinds need a domain, but for Kubernetes' own.
pub fn finalizer_errors(object: &Value) -> impl Iterator<Item = FieldError> {
    let names = object["metadata"]["finalizers"].texts().enumerate();
    names.filter(|(_, name)| is_unqualified(name)).map(|(index, name)| {
        let rule = "name is neither a standard finalizer name nor is it fully qualified";
        FieldError::invalid(format!("metadata.finalizers[{index}]").as_str(), name, rule)
    })
}

pub fn is_unqualified(finalizer: &str) -> bool {
    !finalizer.contains('/') && ![CONTENTS_FINALIZER, "orphan", "foregroundDeletion"].contains(&finalizer)
}

fn event(event: &Value, form: Builtin, creating: bool) -> Vec<FieldError> {
    let [subject, message, controller] = match form {
        Event => ["involvedObject", "message", "reportingComponent"],
        _ => ["regarding", "note", "reportingController"],
    };
    let (own, about) = (event["metadata"]["namespace"].text(), event[subject]["namespace"].text());
    let timed = !event["eventTime"].is_null();
    let mut errors = Vec::new();
    let in_place =
        if about.is_empty() { own == "default" || timed && own == "kube-system" } else { timed || own == about };
    if !in_place {
        errors.push(FieldError::invalid("involvedObject.namespace", about, "does not match event.namespace"));
    }
    if timed {
        let reporter = event[controller].text();
        errors.extend(reporter.is_empty().then(|| FieldError::required("reportingComponent", "")));
        errors.extend(
            qualified_name_faults(reporter)
                .into_iter()
                .map(|it| FieldError::invalid("reportingComponent", reporter, it)),
        );
        for (at, field, limit) in [
            ("reportingInstance", "reportingInstance", 128),
            ("action", "action", 128),
            ("reason", "reason", 128),
            ("message", message, 1024),
        ] {
            match event[field].text().len() {
                0 if at != "message" => errors.push(FieldError::required(at, "")),
                length if length > limit => {
                    errors.push(FieldError::invalid(at, "", format!("can have at most {limit} characters")))
                }
                _ => {}
            }
        }
    }
    if form == NewEvent && creating {
        errors.extend((!timed).then(|| FieldError::required("eventTime", "")));
        if !["Normal", "Warning"].contains(&event["type"].text()) {
            errors.push(FieldError::invalid("type", "", format!("has invalid value: {}", event["type"].text())));
        }
    }
    errors
}

fn lease(spec: &Value) -> Vec<FieldError> {
    let bounds = [
        ("leaseDurationSeconds", 1, "must be greater than 0"),
        ("leaseTransitions", 0, "must be greater than or equal to 0"),
    ];
    let broken =
        bounds.into_iter().filter(|(field, least, _)| spec[field].as_i64().is_some_and(|value| value < *least));
    broken
        .map(|(field, _, rule)| FieldError::invalid(format!("spec.{field}").as_str(), spec[field].clone(), rule))
        .collect()
}

fn role(role: &Value, namespaced: bool) -> Vec<FieldError> {
    let mut errors = Vec::new();
    for (index, rule) in role["rules"].items().iter().enumerate() {
        let has = |field: &str| !rule[field].items().is_empty();
        let required = |field, why| FieldError::required(format!("rules[{index}].{field}").as_str(), why);
        let bad_paths = |why| {
            FieldError::invalid(
                format!("rules[{index}].nonResourceURLs").as_str(),
                rule["nonResourceURLs"].clone(),
                why,
            )
        };
        errors.extend((!has("verbs")).then(|| required("verbs", "verbs must contain at least one value")));
        if has("nonResourceURLs") {
            errors.extend(namespaced.then(|| bad_paths("namespaced rules cannot apply to non-resource URLs")));
            let mixed = has("apiGroups") || has("resources") || has("resourceNames");
            errors
                .extend(mixed.then(|| bad_paths("rules cannot apply to both regular resources and non-resource URLs")));
        } else {
            errors.extend(
                (!has("apiGroups")).then(|| required("apiGroups", "resource rules must supply at least one api group")),
            );
            errors.extend(
                (!has("resources")).then(|| required("resources", "resource rules must supply at least one resource")),
            );
        }
    }
    if let Some(selectors) = role.get("aggregationRule").map(|rule| rule["clusterRoleSelectors"].items()) {
        let at = "aggregationRule.clusterRoleSelectors";
        let needed = "at least one clusterRoleSelector required if aggregationRule is non-nil";
        errors.extend(selectors.is_empty().then(|| FieldError::required(at, needed)));
        for (index, selector) in selectors.iter().enumerate().filter(|(_, it)| Labels::from_object(it).is_none()) {
            errors.push(FieldError::invalid(
                format!("{at}[{index}]").as_str(),
                selector.clone(),
                "invalid label selector.",
            ));
        }
    }
    errors
}

fn binding(binding: &Value, old: Option<&Value>, namespaced: bool) -> Vec<FieldError> {
    let choose = |at: String, value: &Value, choices: &[&str]| {
        (!choices.contains(&value.text())).then(|| FieldError::not_supported(at.as_str(), value.text(), choices))
    };
    let require = |at: String, value: &Value| value.text().is_empty().then(|| FieldError::required(at.as_str(), ""));
    let role = &binding["roleRef"];
    let mut errors = Vec::new();
    errors.extend(choose("roleRef.apiGroup".into(), &role["apiGroup"], &[RBAC]));
    errors.extend(choose("roleRef.kind".into(), &role["kind"], &["Role", "ClusterRole"][usize::from(!namespaced)..]));
    errors.extend(require("roleRef.name".into(), &role["name"]));
    let faults = NameRule::PathSegment.faults(role["name"].text());
    errors.extend(faults.into_iter().map(|fault| FieldError::invalid("roleRef.name", role["name"].clone(), fault)));
    for (index, subject) in binding["subjects"].items().iter().enumerate() {
        let at = |field| format!("subjects[{index}].{field}");
        errors.extend(require(at("name"), &subject["name"]));
        errors.extend(match subject["kind"].text() {
            "ServiceAccount" => choose(at("apiGroup"), &subject["apiGroup"], &[""])
                .or_else(|| require(at("namespace"), &subject["namespace"]).filter(|_| !namespaced)),
            "User" | "Group" => choose(at("apiGroup"), &subject["apiGroup"], &[RBAC]),
            _ => choose(at("kind"), &subject["kind"], &["ServiceAccount", "User", "Group"]),
        });
    }
    if old.is_some_and(|old| old["roleRef"] != *role) {
        errors.push(FieldError::invalid("roleRef", role.clone(), "cannot change roleRef"));
    }
    errors
}
