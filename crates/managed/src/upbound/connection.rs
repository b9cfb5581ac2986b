//! The keys of a connection Secret.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    facts::Row,
    naming::Variables,
    shape::{Field, Form},
    template::Template,
};
use crate::json::{indexed_path, items, members, text};

pub fn details(row: &Row, fields: &[Field], state: &Value) -> BTreeMap<String, Vec<u8>> {
    let mut details = Vec::new();
    sensitive(fields, state, "attribute", false, &mut details);
    for (key, template) in &row.connection {
        expand(key, template, &['i', 'j'], state, &mut details);
    }
    // A map's keys are the user's, and a Secret's are not free.
    let allowed = |key: &str| key.replace(|c: char| !c.is_ascii_alphanumeric() && !"-._".contains(c), "_");
    details
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| (allowed(&key), value.into()))
        .collect()
}

fn sensitive(fields: &[Field], state: &Value, prefix: &str, inherited: bool, details: &mut Vec<(String, String)>) {
    for field in fields {
        let (value, path) = (&state[&field.attribute], format!("{prefix}.{}", field.attribute));
        let secret = inherited || field.sensitive;
        let listed = items(value).iter().enumerate().map(|(index, item)| (index.to_string(), item));
        let entries = listed.chain(members(value).map(|(key, entry)| (key.clone(), entry)));
        match (&field.plugin_form, field.children.is_empty()) {
            (Form::Object, _) => sensitive(&field.children, value, &path, secret, details),
            (_, false) => {
                entries.for_each(|(at, it)| sensitive(&field.children, it, &format!("{path}.{at}"), secret, details))
            }
            _ if !secret => {}
            _ if value.is_array() || value.is_object() => {
                let singular = path.strip_suffix('s').unwrap_or(&path);
                details.extend(entries.map(|(at, entry)| (format!("{singular}.{at}"), text(entry))));
            }
            _ => details.push((path, text(value))),
        }
    }
}

/// Runs each `*` of a template over its list, with the next of `counters` as its index in the key.
fn expand(key: &str, template: &Template, counters: &[char], state: &Value, details: &mut Vec<(String, String)>) {
    let starred = template.alternatives().first().and_then(|text| text.split_once(".*"));
    let (Some((before, after)), [counter, counters @ ..]) = (starred, counters) else {
        let variables = Variables { name: None, values: state, access: None };
        let lookup = |variable: &str| {
            if variable == "c.gke_kubeconfig" { gke_kubeconfig(state) } else { variables.get(variable) }
        };
        return details.extend(template.whole(&lookup).map(|value| (key.to_owned(), value)));
    };
    let list = before.rsplit_once("{s.").and_then(|(_, path)| indexed_path(path).get(state));
    for index in 0..list.map_or(0, |list| items(list).len()) {
        let key = key
            .replace(&format!("{{{counter}}}"), &index.to_string())
            .replace(&format!("{{{counter}+1}}"), &(index + 1).to_string());
        expand(&key, &Template::One(format!("{before}.{index}{after}")), counters, state, details);
    }
}

fn gke_kubeconfig(state: &Value) -> Value {
    let (endpoint, auth) = (text(&state["endpoint"]), &state["master_auth"][0]);
    // The DNS endpoint has a public certificate.
    let is_dns = state["control_plane_endpoints_config"][0]["dns_endpoint_config"][0]["endpoint"] == *endpoint;
    let authority = if is_dns { &Value::Null } else { &auth["cluster_ca_certificate"] };
    let user = json!({"client-certificate-data": auth["client_certificate"], "client-key-data": auth["client_key"]});
    kubeconfig(&text(&state["name"]), &format!("https://{endpoint}"), authority, &user).into()
}

/// As JSON, which every reader of kubeconfigs accepts. Certificates are given in base64.
pub fn kubeconfig(name: &str, server: &str, authority: &Value, user: &Value) -> String {
    let without_blanks = |it: &Value| -> Value {
        members(it).filter(|(_, it)| !text(it).is_empty()).map(|(key, it)| (key, it.clone())).collect()
    };
    let cluster = without_blanks(&json!({"server": server, "certificate-authority-data": authority}));
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": without_blanks(user)}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    });
    format!("{config:#}\n")
}

pub fn decoded(base64: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(text(base64)).unwrap_or_default()
}
