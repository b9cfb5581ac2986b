//! Seeded histories of applies and patches by several managers.

use std::sync::Arc;

use elevon_structural::{
    Schema,
    apply::{FieldManager, Versions},
    meta, patch,
};
use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::server::{JSON, install, request};

struct SameInEveryVersion(Arc<Schema>);

impl Versions for SameInEveryVersion {
    fn schema(&self, _: &str) -> Option<Arc<Schema>> {
        Some(self.0.clone())
    }

    fn convert(&self, object: &Value, api_version: &str) -> Option<Value> {
        let mut object = object.clone();
        object["apiVersion"] = api_version.into();
        Some(object)
    }
}

fn schema() -> Value {
    let text = json!({"type": "string"});
    let pair = json!({"a": text, "b": text});
    json!({"type": "object", "properties": {
        "spec": {"type": "object", "properties": {
            "text": text,
            "tier": {"type": "string", "default": "a"},
            "block": {"type": "object", "properties": pair},
            "whole": {"type": "object", "properties": pair, "x-kubernetes-map-type": "atomic"},
            "tags": {"type": "object", "additionalProperties": text},
            "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
            "list": {"type": "array", "items": text},
            "set": {"type": "array", "items": text, "x-kubernetes-list-type": "set"},
            "ports": {
                "type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name", "protocol"],
                "items": {"type": "object", "required": ["name"], "properties": {
                    "name": text, "protocol": {"type": "string", "default": "TCP"}, "a": text, "b": text,
                }},
            },
        }},
        "status": {"type": "object", "properties": pair},
    }})
}

fn word(rng: &mut Rng) -> Value {
    ["x", "y"][rng.usize(..2)].into()
}

fn words(rng: &mut Rng) -> Vec<&'static str> {
    let mut words = vec!["p", "q", "r", "s<"];
    rng.shuffle(&mut words);
    words.split_off(rng.usize(..=4))
}

/// An object with each of the fields, or not.
fn some<const N: usize>(fields: [(&str, Value); N], rng: &mut Rng) -> Value {
    fields.into_iter().filter(|_| rng.bool()).map(|(name, value)| (name.into(), value)).collect::<Map<_, _>>().into()
}

fn pair(rng: &mut Rng) -> Value {
    some([("a", word(rng)), ("b", word(rng))], rng)
}

fn content(rng: &mut Rng) -> Value {
    let port = |name| patch::merge(pair(rng), &json!({"name": name})).unwrap();
    let ports = ["p", "q", "r"].map(port);
    let ports =
        words(rng).into_iter().filter_map(|name| ports.iter().find(|port| port["name"] == name).cloned()).collect();
    let any = |rng: &mut Rng| [word(rng), pair(rng), words(rng).into()][rng.usize(..3)].clone();
    let spec = [
        ("text", word(rng)),
        ("tier", word(rng)),
        ("block", pair(rng)),
        ("whole", pair(rng)),
        ("tags", pair(rng)),
        ("free", some([("a", any(rng)), ("b", any(rng))], rng)),
        ("list", words(rng).into()),
        ("set", words(rng).into()),
        ("ports", ports),
    ];
    let metadata = json!({"labels": {"ab": word(rng), words(rng).first().map_or("z", |word| &word[..1]): "x"}});
    some([("spec", some(spec, rng)), ("status", pair(rng)), ("metadata", metadata)], rng)
}

/// Without what only a server can know.
fn comparable(mut object: Value) -> Value {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|name, _| !["generation", "resourceVersion", "uid", "creationTimestamp"].contains(&name.as_str()));
    if let Some(Value::Array(entries)) = metadata.get_mut("managedFields") {
        entries.iter_mut().for_each(|entry| drop(entry.as_object_mut().unwrap().remove("time")));
        entries.sort_by_key(Value::to_string);
    }
    object
}

#[test]
fn ownership_follows_kubernetes() {
    install("histories.test", &schema());
    let versions = SameInEveryVersion(Arc::new(Schema::compile(&schema())));
    let mut compared = 0;
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        for step in 0..10 {
            let api_version = format!("histories.test/v{}", if seed % 3 == 0 { rng.u8(1..=2) } else { 1 });
            let path = format!("/apis/{api_version}/things/t{seed}");
            let live = request("GET", &path, JSON, &Value::Null).ok();
            let subresource = if step > 0 && rng.u8(..5) == 0 { "status" } else { "" };
            let manager = ["one", "two", "three"][rng.usize(..3)];
            let now = jiff::Timestamp::now();
            let fields = FieldManager {
                versions: &versions,
                api_version: &api_version,
                manager,
                subresource,
                status_is_subresource: true,
                now,
            };
            let url = format!("{path}/{subresource}?fieldManager={manager}").replace("/?", "?");
            let settle = |object: &mut Value| {
                versions.0.prune(object);
                versions.0.apply_defaults(object);
            };

            let mut body = content(rng);
            if seed % 3 == 0 {
                // Across versions, kube-apiserver finds conflicts even in the half that it then resets. We do not.
                body.as_object_mut().unwrap().remove(if subresource.is_empty() { "status" } else { "spec" });
            }
            let (ours, theirs) = if step == 0 || rng.u8(..3) > 0 {
                body = patch::merge(
                    body,
                    &json!({"apiVersion": api_version, "kind": "Thing", "metadata": {"name": format!("t{seed}")}}),
                )
                .unwrap();
                let force = rng.bool();
                let theirs = request("PATCH", &format!("{url}&force={force}"), "application/apply-patch+yaml", &body);
                (fields.apply(live.as_ref(), &body, force), theirs)
            } else {
                let mut new = patch::merge(live.clone().unwrap(), &body).unwrap();
                settle(&mut new);
                fields.update(live.as_ref(), &mut new);
                (Ok(new), request("PATCH", &url, "application/merge-patch+json", &body))
            };

            let context = format!("seed {seed}, step {step}: {url}\n{body}\non {}", live.clone().unwrap_or_default());
            match (ours, theirs) {
                (Ok(mut ours), Ok(theirs)) => {
                    settle(&mut ours);
                    let mut stored = live.unwrap_or_else(|| json!({}));
                    if subresource.is_empty() {
                        std::mem::swap(&mut ours, &mut stored);
                    } else {
                        stored["metadata"]["managedFields"] = ours["metadata"]["managedFields"].take();
                    }
                    stored["status"] = ours["status"].take();
                    settle(&mut stored);
                    assert_eq!(comparable(stored).to_string(), comparable(theirs).to_string(), "{context}");
                }
                (Err(ours), theirs) => {
                    assert_eq!(ours.to_string(), theirs.expect_err(&context)["message"], "{context}")
                }
                // Kubernetes refuses the null that its own apply leaves of an emptied field. We prune it.
                (Ok(_), Err(theirs)) => {
                    assert!(
                        theirs["message"].as_str().unwrap().contains(r#"Invalid value: "null""#),
                        "{theirs}\n{context}"
                    );
                    continue;
                }
            }
            compared += 1;
        }
    }
    assert!(compared > 550, "{compared}");
}

#[test]
fn strategic_merges_follow_kubernetes() {
    let data = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let schema = Schema::compile(&json!({"type": "object", "properties": {"metadata": meta::openapi(), "data": data}}));
    let owner = |uid: &str, rng: &mut Rng| json!({"apiVersion": "v1", "kind": "Secret", "name": word(rng), "uid": uid});
    let finalizers = |rng: &mut Rng| words(rng).iter().map(|word| format!("test/{}", &word[..1])).collect::<Vec<_>>();
    let path = "/api/v1/namespaces/default/configmaps";
    let mut live = request("POST", path, JSON, &json!({"metadata": {"name": "merged"}})).unwrap();
    let rng = &mut Rng::with_seed(1);
    for _ in 0..150 {
        let owners = words(rng).into_iter().map(|uid| {
            let is_there = live["metadata"]["ownerReferences"].is_array();
            if is_there && rng.bool() { json!({"$patch": "delete", "uid": uid}) } else { owner(uid, rng) }
        });
        let mut metadata = json!({"ownerReferences": owners.collect::<Vec<_>>()});
        let (added, order) = (finalizers(rng), finalizers(rng));
        match rng.u8(..3) {
            0 => metadata["$deleteFromPrimitiveList/finalizers"] = added.into(),
            1 if order.iter().any(|name| added.contains(name)) => {
                metadata["finalizers"] = order.iter().filter(|name| added.contains(name)).cloned().collect();
                metadata["$setElementOrder/finalizers"] = order.into();
            }
            _ => metadata["finalizers"] = added.into(),
        }
        let replace = if live["data"].is_object() && rng.bool() {
            json!({"$patch": "replace", "c": "x"})
        } else {
            json!({"a": null})
        };
        let change = json!({"metadata": metadata, "data": patch::merge(replace, &pair(rng)).unwrap()});

        let mut ours = patch::strategic(&schema, live.clone(), &change).unwrap();
        schema.prune(&mut ours);
        let theirs =
            request("PATCH", &format!("{path}/merged"), "application/strategic-merge-patch+json", &change).unwrap();
        for field in ["/metadata/finalizers", "/metadata/ownerReferences", "/data/a", "/data/b", "/data/c"] {
            assert_eq!(ours.pointer(field), theirs.pointer(field), "{change}\non {live}");
        }
        live = theirs;
    }
}
