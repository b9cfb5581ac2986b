//! One derived CRD against upstream's: is each field of its spec either sent, or refused by name?

use std::collections::BTreeSet;

use elevon_managed::connector::UNSUPPORTED;
use elevon_model::json::{items, members};
use elevon_structural::check_schema;
use serde_json::Value;

/// More would not be read.
const FIELDS_NAMED: usize = 10;

#[derive(Default)]
struct Gaps {
    refused: BTreeSet<String>,
    /// A server would drop these, or refuse them for their type.
    unknown: BTreeSet<String>,
}

/// The outcome, and the fields that it is about.
pub fn compare(ours: &Value, theirs: &Value) -> (&'static str, String) {
    let version = |crd: &Value| {
        let versions = items(&crd["spec"]["versions"]);
        versions.iter().find(|it| it["name"] == "v1beta1").or(versions.first()).cloned().unwrap_or_default()
    };
    let (our_version, their_version) = (version(ours), version(theirs));
    let [our_schema, their_schema] = [&our_version, &their_version].map(|it| &it["schema"]["openAPIV3Schema"]);
    if let Some(error) = check_schema(our_schema, "schema").first() {
        return ("with a schema that a server would refuse", error.to_string());
    }
    let names =
        |crd: &Value, list: &str| BTreeSet::from_iter(items(&crd["spec"]["names"][list]).iter().map(Value::to_string));
    let has_names = ["shortNames", "categories"].iter().all(|list| names(ours, list).is_superset(&names(theirs, list)));
    if !has_names || ours["spec"]["names"]["plural"] != theirs["spec"]["names"]["plural"] {
        return ("with other names", theirs["spec"]["names"].to_string());
    }
    let mut gaps = Gaps::default();
    walk(&our_schema["properties"]["spec"], &their_schema["properties"]["spec"], "", &mut gaps);
    match gaps {
        Gaps { unknown, .. } if !unknown.is_empty() => {
            ("served, with fields of another name or shape", listed(&unknown))
        }
        Gaps { refused, .. } if !refused.is_empty() => {
            ("served, and some fields are refused by name", listed(&refused))
        }
        _ => ("served with every field", String::new()),
    }
}

fn walk(ours: &Value, theirs: &Value, path: &str, gaps: &mut Gaps) {
    let is_number = |schema: &Value| schema["type"] == "integer" || schema["type"] == "number";
    let fits = ours["type"] == theirs["type"] || theirs["type"].is_null() || (is_number(ours) && is_number(theirs));
    if ours["description"] == UNSUPPORTED {
        gaps.refused.insert(path.into());
    } else if ours["x-kubernetes-preserve-unknown-fields"] == true {
    } else if ours.is_null() || !fits {
        gaps.unknown.insert(path.into());
    } else {
        for inner in ["items", "additionalProperties"].into_iter().filter(|inner| theirs[inner].is_object()) {
            walk(&ours[inner], &theirs[inner], path, gaps);
        }
        for (name, field) in members(&theirs["properties"]) {
            let own = ours["properties"].get(name).unwrap_or(&ours["additionalProperties"]);
            walk(own, field, format!("{path}.{name}").trim_start_matches('.'), gaps);
        }
    }
}

fn listed(paths: &BTreeSet<String>) -> String {
    let ending = |path: &String| match Vec::from_iter(path.split('.'))[..] {
        [_, _, .., parent, name] => format!("`….{parent}.{name}`"),
        _ => format!("`{path}`"),
    };
    let shown: BTreeSet<_> = paths.iter().map(ending).collect();
    let more = (shown.len() > FIELDS_NAMED).then(|| format!("and {} more", shown.len() - FIELDS_NAMED));
    shown.into_iter().take(FIELDS_NAMED).chain(more).collect::<Vec<_>>().join(", ")
}
