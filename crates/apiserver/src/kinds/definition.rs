//! What the server fills in on a CustomResourceDefinition, and what it remembers of one.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use elevon_model::SYSTEM_NAMESPACE;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Conversion, Kind, Names, Version};
use crate::json::{Json, now};
use crate::status::Result;
use crate::store::Record;

pub const CLEANUP_FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";
const LOOSE_SINGLETONS: &str = "elevon.dev/loose-singletons";

/// Stored beside the definition. The kind is read at start, the columns when a table is asked for.
#[derive(Serialize)]
struct Summary<'a> {
    #[serde(flatten)]
    kind: Kind,
    columns: BTreeMap<&'a str, &'a Value>,
}

pub fn summarise(definition: &Value) -> Result<Vec<u8>> {
    let (metadata, spec) = (&definition["metadata"], &definition["spec"]);
    let service = &spec["conversion"]["webhook"]["clientConfig"]["service"];
    let accepted = Names::deserialize(&definition["status"]["acceptedNames"])?;
    let versions = spec["versions"].items();
    let kind = Kind {
        resource: metadata["name"].text().into(),
        group: spec["group"].text().into(),
        names_contested: !holds(definition, "NamesAccepted"),
        names: Names { plural: spec["names"]["plural"].text().into(), ..accepted },
        namespaced: spec["scope"] == "Namespaced",
        versions: versions.iter().map(|source| version(spec, source)).collect(),
        builtin: None,
        revision: 0,
        established: holds(definition, "Established"),
        terminating: !metadata["deletionTimestamp"].is_null(),
        loose_singletons: metadata["annotations"][LOOSE_SINGLETONS] == "true",
        conversion: match spec["conversion"]["strategy"].text() {
            "Webhook" if service["namespace"] == SYSTEM_NAMESPACE && service["name"] == "elevon" => Conversion::Hook,
            "Webhook" => Conversion::Webhook,
            _ => Conversion::None,
        },
    };
    let columns =
        versions.iter().map(|version| (version["name"].text(), &version["additionalPrinterColumns"])).collect();
    Ok(serde_json::to_vec(&Summary { kind, columns })?)
}

pub fn columns(definition: &Record, version: &str) -> Result<Value> {
    let mut summary: Value = serde_json::from_slice(definition.summary.as_deref().unwrap_or_default())?;
    Ok(summary["columns"][version].take())
}

fn version(spec: &Value, source: &Value) -> Version {
    let selectable = source["selectableFields"].items().iter().map(|field| field["jsonPath"].text());
    Version {
        name: source["name"].text().into(),
        served: source["served"] == true,
        storage: source["storage"] == true,
        status: source["subresources"]["status"].is_object(),
        scale: Deserialize::deserialize(&source["subresources"]["scale"]).ok(),
        selectable: selectable.map(|path| path.trim_start_matches('.').into()).collect(),
        warning: (source["deprecated"] == true).then(|| deprecation_warning(spec, source)),
        schema: BuildHasherDefault::<DefaultHasher>::new().hash_one(&source["schema"]).cast_signed(),
    }
}

fn deprecation_warning(spec: &Value, version: &Value) -> String {
    if let Some(warning) = version["deprecationWarning"].as_str() {
        return warning.into();
    }
    let spell = |version: &str| format!("{}/{version} {}", spec["group"].text(), spec["names"]["kind"].text());
    let current =
        spec["versions"].items().iter().filter(|other| other["served"] == true && other["deprecated"] != true);
    let best = current.map(|other| other["name"].text()).min_by_key(|name| version_rank(name));
    let name = version["name"].text();
    match best.filter(|best| version_rank(best) < version_rank(name)) {
        Some(best) => format!("{} is deprecated; use {}", spell(name), spell(best)),
        None => format!("{} is deprecated", spell(name)),
    }
}

/// Sorts versions as Kubernetes prefers them: stable, beta, alpha, each newest first, then the rest by name.
pub fn version_rank(name: &str) -> (u8, std::cmp::Reverse<(u32, u32)>, &str) {
    let numbered = |rest: &str| {
        let staged = |(stage, word)| rest.split_once(word).map(|(major, minor)| (stage, major, minor));
        let (stage, major, minor) = [(1, "beta"), (2, "alpha")].into_iter().find_map(staged).unwrap_or((0, rest, "0"));
        Some((stage, (major.parse().ok()?, minor.parse().ok()?)))
    };
    let (stage, numbers) = name.strip_prefix('v').and_then(numbered).unwrap_or((3, (0, 0)));
    (stage, std::cmp::Reverse(numbers), name)
}

pub fn apply_defaults(definition: &mut Value) {
    let spec = &mut definition["spec"];
    let kind = spec["names"]["kind"].text().to_owned();
    if !kind.is_empty() {
        spec["names"].or_insert("singular", kind.to_lowercase());
        spec["names"].or_insert("listKind", kind + "List");
    }
    spec.or_insert("conversion", json!({"strategy": "None"}));
    if let Some(service) = spec.pointer_mut("/conversion/webhook/clientConfig/service") {
        service.or_insert("port", 443);
    }
}

pub fn note_stored_version(definition: &mut Value) {
    let storage = definition["spec"]["versions"].items().iter().find(|version| version["storage"] == true);
    let mut stored = definition["status"]["storedVersions"].items().to_vec();
    stored.extend(storage.map(|version| version["name"].clone()).filter(|name| !stored.contains(name)));
    definition["status"]["storedVersions"] = stored.into();
}

/// Accepts each name that no other kind of the group has, and establishes the definition if that is all of them.
pub fn establish(definition: &mut Value, group: &[Arc<Kind>]) {
    let others =
        || group.iter().filter(|kind| definition["metadata"]["name"] != *kind.resource).map(|kind| &kind.names);
    let resources: HashSet<_> =
        others().flat_map(|names| [&names.plural, &names.singular].into_iter().chain(&names.short_names)).collect();
    let kinds: HashSet<_> = others().flat_map(|names| [&names.kind, &names.list_kind]).collect();

    let wanted = &definition["spec"]["names"];
    let mut accepted = json!({"plural": "", "kind": ""});
    let mut conflict = None;
    for (field, taken, reason) in [
        ("plural", &resources, "PluralConflict"),
        ("singular", &resources, "SingularConflict"),
        ("shortNames", &resources, "ShortNamesConflict"),
        ("kind", &kinds, "KindConflict"),
        ("listKind", &kinds, "ListKindConflict"),
        ("categories", &HashSet::new(), ""),
    ] {
        let before = &definition["status"]["acceptedNames"];
        let mut names = wanted[field].as_str().into_iter().chain(wanted[field].texts());
        let clash = names.find(|name| wanted[field] != before[field] && taken.contains(&(*name).to_owned()));
        if let Some(value) = if clash.is_some() { before } else { wanted }.get(field) {
            accepted[field] = value.clone();
        }
        conflict = clash.map(|name| (reason, format!("{name:?} is already in use"))).or(conflict);
    }

    definition["status"]["acceptedNames"] = accepted;
    let (reason, message) = conflict.clone().unwrap_or(("NoConflicts", "no conflicts found".into()));
    set_condition(definition, "NamesAccepted", conflict.is_none(), reason, &message);
    if conflict.is_none() {
        set_condition(definition, "Established", true, "InitialNamesAccepted", "the initial names have been accepted");
    } else if !holds(definition, "Established") {
        set_condition(definition, "Established", false, "NotAccepted", "not all names are accepted");
    }
}

pub fn holds(object: &Value, condition: &str) -> bool {
    object["status"]["conditions"].items().iter().any(|it| it["type"] == condition && it["status"] == "True")
}

pub fn set_condition(object: &mut Value, name: &str, holds: bool, reason: &str, message: &str) {
    let status = if holds { "True" } else { "False" };
    let mut conditions = object["status"]["conditions"].items().to_vec();
    let mut new =
        json!({"type": name, "status": status, "reason": reason, "message": message, "lastTransitionTime": now()});
    match conditions.iter_mut().find(|condition| condition["type"] == name) {
        Some(old) => {
            if old["status"] == status {
                new.copy_from(old, "lastTransitionTime");
            }
            *old = new;
        }
        None => conditions.push(new),
    }
    object["status"]["conditions"] = conditions.into();
}

#[test]
fn versions_sort_as_in_kubernetes() {
    let sorted = ["v10", "v2", "v1", "v11beta2", "v10beta3", "v3beta1", "v12alpha1", "v11alpha2", "foo1", "foo10"];
    assert!(sorted.is_sorted_by_key(|name| version_rank(name)));
}
