//! OpenAPI, made when it is asked for and sent a kind at a time. Nothing of it is kept.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use futures::stream;
use prost::Message;
use serde_json::{Map, Value, json};

use crate::api::Api;
use crate::discovery::{self, GIT_VERSION, Group};
use crate::handler::Incoming;
use crate::json::Json;
use crate::kinds::{Versioned, schemas};
use crate::reply::{self, JSON, Reply};
use crate::status::{Result, Status};
use crate::store::Parts;
use crate::types::meta;

const OBJECT_META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta";
const V2_PROTOBUF: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";

pub fn serve(api: &Arc<Api>, request: &Incoming, path: &[&str]) -> Result<Reply> {
    match path {
        ["v2"] => Ok(version_2(request)),
        ["v3"] => Ok(reply::json(200, &json!({"paths": index(api)}))),
        ["v3", "api", version] => Ok(group_version(api, request, Group::kinds(api, "", version)?)),
        ["v3", "apis", group, version] => Ok(group_version(api, request, Group::kinds(api, group, version)?)),
        _ => Err(Status::no_such_path()),
    }
}

/// Version 2 is one document of every kind, so it is left empty. kubectl and Helm fetch it to check a `List` on their
/// side; finding no schemas, they leave the check to the server.
fn version_2(request: &Incoming) -> Reply {
    #[derive(Message)]
    struct Document {
        #[prost(string, tag = 1)]
        swagger: String,
    }
    if request.header("accept").contains("protobuf") {
        return reply::bytes(200, V2_PROTOBUF, Document { swagger: "2.0".into() }.encode_to_vec());
    }
    reply::json(200, &json!({"swagger": "2.0", "info": info(), "paths": {}, "definitions": {}}))
}

fn info() -> Value {
    json!({"title": "Elevon", "version": GIT_VERSION})
}

fn root(kind: &Versioned) -> String {
    format!("{}/{}", if kind.group.is_empty() { "api" } else { "apis" }, kind.api_version())
}

/// Changes whenever the document would, and costs no reading of schemas.
fn fingerprint(kinds: &[Versioned]) -> String {
    let mut hasher = DefaultHasher::new();
    for kind in kinds {
        (GIT_VERSION, &kind.resource, &kind.names.kind, kind.namespaced, kind.version().schema).hash(&mut hasher);
    }
    format!("{:016X}", hasher.finish())
}

fn index(api: &Api) -> Map<String, Value> {
    let entry = |(_, kinds): (String, Vec<Versioned>)| {
        let root = root(&kinds[0]);
        let url = format!("/openapi/v3/{root}?hash={}", fingerprint(&kinds));
        (root, json!({"serverRelativeURL": url}))
    };
    Group::all(api).flat_map(|group| group.versions).map(entry).collect()
}

fn group_version(api: &Arc<Api>, request: &Incoming, kinds: Vec<Versioned>) -> Reply {
    let current = request.query.get("hash") == fingerprint(&kinds);
    let paths: Vec<_> = kinds.iter().flat_map(paths).map(|(path, item)| format!("{}:{item}", json!(path))).collect();
    let head = format!(
        r#"{{"openapi":"3.0.0","info":{},"paths":{{{}}},"components":{{"schemas":{{"{OBJECT_META}":{}"#,
        info(),
        paths.join(","),
        meta::openapi(),
    );
    let api = api.clone();
    let schemas =
        kinds.into_iter().map(move |kind| Ok(format!(r#","{}":{}"#, schema_name(&kind), schema(&api, &kind)?)));
    let chunks = [Ok(head)].into_iter().chain(schemas).chain([Ok("}}}".into())]);
    let mut reply = reply::stream(JSON, stream::iter(chunks.map(|chunk| chunk.map(String::into_bytes))));
    if current {
        reply::add_header(&mut reply, "cache-control", "public, immutable, max-age=31536000");
    }
    reply
}

fn schema_name(kind: &Versioned) -> String {
    let group = if kind.group.is_empty() { "core.api.k8s.io" } else { &kind.group };
    format!("{}.{}.{}", group.rsplit('.').collect::<Vec<_>>().join("."), kind.version().name, kind.names.kind)
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

fn group_version_kind(kind: &Versioned) -> Value {
    json!({"group": kind.group, "version": kind.version().name, "kind": kind.names.kind})
}

fn schema(api: &Api, kind: &Versioned) -> Result<Value> {
    let mut schema = match kind.builtin {
        Some(builtin) => builtin.shape().openapi(),
        None => schemas::source(&*api.definition(kind, Parts::Whole)?, &kind.version().name)?.0,
    };
    schema["x-kubernetes-group-version-kind"] = json!([group_version_kind(kind)]);
    let properties = &mut schema["properties"];
    properties["apiVersion"] = json!({"type": "string", "description": "The object's group and version."});
    properties["kind"] = json!({"type": "string", "description": "The object's kind."});
    properties["metadata"] = json!({"description": meta::OBJECT_META.about, "allOf": [reference(OBJECT_META)]});
    Ok(schema)
}

/// From these kubectl learns a resource's kind, the patches that it takes, and that the server checks fields.
fn paths(kind: &Versioned) -> [(String, Value); 2] {
    let scope = if kind.namespaced { "/namespaces/{namespace}" } else { "" };
    let collection = format!("/{}{scope}/{}", root(kind), kind.names.plural);
    let object = json!({"schema": reference(&schema_name(kind))});
    let parameters = |place: &str, names: &[&str]| -> Value {
        names
            .iter()
            .map(|name| json!({"name": name, "in": place, "required": place == "path", "schema": {"type": "string"}}))
            .collect()
    };
    let operation = |verb: &str, action: &str, media_types: &[&str]| {
        let content = if verb == "list" { json!({"schema": {"type": "object"}}) } else { object.clone() };
        let mut operation = json!({
            "x-kubernetes-action": action, "x-kubernetes-group-version-kind": group_version_kind(kind),
            "responses": {"200": {"description": "OK", "content": {JSON: content}}},
        });
        if !media_types.is_empty() {
            operation["parameters"] = parameters("query", &["dryRun", "fieldManager", "fieldValidation"]);
            operation["requestBody"]["content"] = media_types.iter().map(|media| (*media, object.clone())).collect();
        }
        discovery::verbs(kind).contains(&verb).then_some(operation)
    };
    let in_path = &["namespace", "name"][usize::from(!kind.namespaced)..];
    let mut many = json!({"parameters": parameters("path", &in_path[..in_path.len() - 1])});
    many.set("get", operation("list", "list", &[]));
    many.set("post", operation("create", "post", &[JSON]));
    let mut one = json!({"parameters": parameters("path", in_path)});
    one.set("get", operation("get", "get", &[]));
    one.set("put", operation("update", "put", &[JSON]));
    one.set("patch", operation("patch", "patch", crate::rest::patch_types(kind)));
    one.set("delete", operation("delete", "delete", &[]));
    [(format!("{collection}/{{name}}"), one), (collection, many)]
}
