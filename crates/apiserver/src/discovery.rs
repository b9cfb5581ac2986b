//! Which groups, versions and resources there are, in both the aggregated and the older form.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::api::Api;
use crate::handler::Incoming;
use crate::json::Json;
use crate::kinds::builtin::AUTHENTICATION;
use crate::kinds::definition::version_rank;
use crate::kinds::{Builtin, Kind, Versioned};
use crate::reply::{self, Reply};
use crate::status::{Result, Status};

/// Helm charts and clients compare this with the Kubernetes versions that they need.
pub const GIT_VERSION: &str = concat!("v1.34.0+elevon-", env!("CARGO_PKG_VERSION"));
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

pub struct Group {
    pub name: String,
    /// Best first, each with its kinds.
    pub versions: Vec<(String, Vec<Versioned>)>,
}

impl Group {
    pub fn named(api: &Api, name: &str) -> Option<Self> {
        let kinds = api.index.kinds.in_group(name);
        let served = |kind: &Arc<Kind>| {
            let versions = kind.versions.iter().filter(|version| kind.established && version.served);
            versions.filter_map(|version| kind.at(&version.name)).collect::<Vec<_>>()
        };
        let mut all: Vec<_> = kinds.iter().flat_map(served).collect();
        all.sort_by(|a, b| version_rank(&a.version().name).cmp(&version_rank(&b.version().name)));
        let by_version = all.chunk_by(|a, b| a.version().name == b.version().name);
        let versions: Vec<_> = by_version.map(|kinds| (kinds[0].version().name.clone(), kinds.to_vec())).collect();
        (!versions.is_empty()).then(|| Self { name: name.into(), versions })
    }

    /// Built-in groups come first, so that a custom kind cannot take over a name such as `roles`.
    pub fn all(api: &Api) -> impl Iterator<Item = Self> {
        let mut names = api.index.kinds.groups();
        names.sort_by_key(|name| !Builtin::all().any(|builtin| builtin.kind().group == *name));
        names.into_iter().filter_map(|name| Self::named(api, &name))
    }

    pub fn kinds(api: &Api, group: &str, version: &str) -> Result<Vec<Versioned>> {
        let versions = Self::named(api, group).into_iter().flat_map(|group| group.versions);
        versions.filter(|(name, _)| name == version).map(|(_, kinds)| kinds).next().ok_or_else(Status::no_such_path)
    }

    fn listed(&self) -> Value {
        let entry = |(version, kinds): &(String, Vec<Versioned>)| json!({"groupVersion": kinds[0].api_version(), "version": version});
        let versions: Vec<_> = self.versions.iter().map(entry).collect();
        json!({"name": self.name, "preferredVersion": versions.first(), "versions": versions})
    }

    fn aggregated(&self) -> Value {
        let versions = self.versions.iter().map(|(version, kinds)| {
            json!({"version": version, "freshness": "Current", "resources": kinds.iter().map(aggregated_resource).collect::<Value>()})
        });
        let metadata = if self.name.is_empty() { json!({}) } else { json!({"name": self.name}) };
        json!({"metadata": metadata, "versions": versions.collect::<Value>()})
    }
}

pub fn serve(api: &Api, request: &Incoming, path: &[&str]) -> Result<Reply> {
    let named_groups = || Group::all(api).filter(|group| !group.name.is_empty());
    let aggregated = request.header("accept").split(',').any(|offer| {
        let has = |parameter| offer.split(';').any(|part| part.trim() == parameter);
        has("application/json") && has("v=v2") && has("as=APIGroupDiscoveryList")
    });
    let document = match path {
        ["api"] if aggregated => return Ok(aggregate(Group::named(api, "").into_iter())),
        ["apis"] if aggregated => return Ok(aggregate(named_groups())),
        [""] => {
            json!({"paths": ["/api", "/apis", "/healthz", "/livez", "/openapi/v2", "/openapi/v3", "/readyz", "/version"]})
        }
        ["version"] => json!({
            "major": "1", "minor": "34", "gitVersion": GIT_VERSION, "gitCommit": "", "gitTreeState": "", "buildDate": "",
            "goVersion": "", "compiler": "rustc", "platform": format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH),
        }),
        ["api"] => {
            let address = api.url.get().map(|url| url.trim_start_matches("https://")).unwrap_or_default();
            let addresses = json!([{"clientCIDR": "0.0.0.0/0", "serverAddress": address}]);
            json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": addresses})
        }
        ["apis"] => {
            json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": named_groups().map(|it| it.listed()).collect::<Value>()})
        }
        ["apis", name] => {
            let mut group = Group::named(api, name).ok_or_else(Status::no_such_path)?.listed();
            (group["kind"], group["apiVersion"]) = ("APIGroup".into(), "v1".into());
            group
        }
        ["api", version] => resource_list(&Group::kinds(api, "", version)?),
        ["apis", group, version] => resource_list(&Group::kinds(api, group, version)?),
        _ => return Err(Status::no_such_path()),
    };
    Ok(reply::json(200, &document))
}

/// Written a group at a time: as one tree, thousands of kinds would take tens of megabytes.
fn aggregate(groups: impl Iterator<Item = Group>) -> Reply {
    let items = groups.map(|group| group.aggregated().to_string()).collect::<Vec<_>>().join(",");
    let head = r#""kind":"APIGroupDiscoveryList","apiVersion":"apidiscovery.k8s.io/v2","metadata":{}"#;
    reply::bytes(200, AGGREGATED, format!(r#"{{{head},"items":[{items}]}}"#))
}

pub fn verbs(kind: &Kind) -> &'static [&'static str] {
    match kind.builtin {
        Some(builtin) if builtin.is_review() => &["create"],
        Some(Builtin::Namespace) => &["create", "delete", "get", "list", "patch", "update", "watch"],
        _ => &["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"],
    }
}

pub struct Subresource {
    pub name: &'static str,
    pub verbs: &'static [&'static str],
    /// The group and kind of its body, if that is not the object itself.
    pub body: Option<(&'static str, &'static str)>,
}

pub fn subresources(kind: &Versioned) -> impl Iterator<Item = Subresource> + use<> {
    let edit = &["get", "patch", "update"][..];
    let all = [
        (kind.is(Builtin::Namespace), "finalize", &["update"][..], None),
        (kind.version().status, "status", edit, None),
        (kind.version().scale.is_some(), "scale", edit, Some(("autoscaling", "Scale"))),
        (kind.is(Builtin::ServiceAccount), "token", &["create"], Some((AUTHENTICATION, "TokenRequest"))),
    ];
    all.into_iter().filter(|(present, ..)| *present).map(|(_, name, verbs, body)| Subresource { name, verbs, body })
}

fn with_aliases(mut resource: Value, kind: &Kind) -> Value {
    for (field, names) in [("shortNames", &kind.names.short_names), ("categories", &kind.names.categories)] {
        resource.set(field, (!names.is_empty()).then(|| json!(names)));
    }
    resource
}

fn resource_list(kinds: &[Versioned]) -> Value {
    let mut resources = Vec::new();
    for kind in kinds {
        let entry = |name: &str, singular: &str, verbs: &[&str]| json!({"name": name, "singularName": singular, "namespaced": kind.namespaced, "kind": kind.names.kind, "verbs": verbs});
        resources.push(with_aliases(entry(&kind.names.plural, &kind.names.singular, verbs(kind)), kind));
        resources.extend(subresources(kind).map(|part| {
            let mut entry = entry(&format!("{}/{}", kind.names.plural, part.name), "", part.verbs);
            if let Some((group, body)) = part.body {
                (entry["group"], entry["version"], entry["kind"]) = (group.into(), "v1".into(), body.into());
            }
            entry
        }));
    }
    let group_version = kinds.first().map(Versioned::api_version);
    json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": group_version, "resources": resources})
}

fn aggregated_resource(kind: &Versioned) -> Value {
    let own = json!({"group": kind.group, "version": kind.version().name, "kind": kind.names.kind});
    let parts = subresources(kind).map(|part| {
        let body = part
            .body
            .map_or_else(|| own.clone(), |(group, kind)| json!({"group": group, "version": "v1", "kind": kind}));
        json!({"subresource": part.name, "responseKind": body, "verbs": part.verbs})
    });
    let parts: Vec<_> = parts.collect();
    let mut resource = json!({
        "resource": kind.names.plural, "singularResource": kind.names.singular, "responseKind": own,
        "scope": if kind.namespaced { "Namespaced" } else { "Cluster" }, "verbs": verbs(kind),
    });
    resource.set("subresources", (!parts.is_empty()).then(|| parts.into()));
    with_aliases(resource, kind)
}
