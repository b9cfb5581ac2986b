//! The objects of one example, as a dialect looks them up.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use base64::{Engine, prelude::BASE64_STANDARD};
use elevon_managed::upbound::Scope;
use elevon_managed::{Dialect, Link, Selection, World};
use elevon_model::{GroupKind, ObjectKey};
use elevon_structural::{Schema, names::NameRule};
use serde_json::Value;

use super::crds::items;
use super::examples::Example;
use super::{Catalog, Loaded};

pub const INVALID: &str = "the example is invalid";
pub const INCOMPLETE: &str = "refers to something that its file lacks";

type ByApiVersion = HashMap<String, Schema>;

/// Loads each kind, and compiles each version's schema, once.
pub struct Kinds<'a> {
    catalog: &'a Catalog,
    loaded: HashMap<GroupKind, Option<(Rc<Loaded>, ByApiVersion)>>,
}

impl<'a> Kinds<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self { catalog, loaded: HashMap::new() }
    }

    /// Defaults the object and brings it to the stored version, as the server would.
    fn admit(&mut self, kind: &GroupKind, object: &mut Value) -> Result<Rc<Loaded>, String> {
        let load = || {
            let loaded = self.catalog.kind(kind)?;
            let compile = |it: &Value| {
                (
                    format!("{}/{}", kind.group, it["name"].as_str().unwrap_or_default()),
                    Schema::compile(&it["schema"]["openAPIV3Schema"]),
                )
            };
            Some((loaded.clone(), items(&loaded.crd()["spec"]["versions"]).iter().map(compile).collect()))
        };
        let (loaded, schemas) = self.loaded.entry(kind.clone()).or_insert_with(load).as_ref().ok_or("no such kind")?;
        let schema = schemas.get(object["apiVersion"].as_str().unwrap_or_default()).ok_or("no such version")?;
        schema.coerce_singletons(object);
        let problems = schema.review(object, NameRule::Subdomain).into_iter().chain(loaded.managed.refusals(object));
        problems.map(|problem| problem.to_string()).next().map_or(Ok(()), Err)?;
        let stored = format!("{}/{}", kind.group, loaded.managed.kind().storage_version());
        loaded.managed.convert(object, &stored).map_err(|problem| problem.to_string())?;
        Ok(loaded.clone())
    }
}

#[derive(Default)]
pub struct Scene {
    pub objects: BTreeMap<ObjectKey, Value>,
    /// The managed resources that can be created, each after those that it refers to.
    pub resources: Vec<(ObjectKey, Rc<Loaded>)>,
    /// The others, with an outcome and a detail.
    pub left_out: Vec<(ObjectKey, &'static str, String)>,
}

impl Scene {
    /// Moves the example into one namespace, and to the default provider configuration.
    pub fn new(example: &Example, namespace: &str, kinds: &mut Kinds<'_>) -> Self {
        let (mut scene, mut waiting) = (Self::default(), Vec::new());
        for mut object in example.objects.iter().cloned() {
            let Some(ObjectKey { kind, name, .. }) = ObjectKey::of(&object) else { continue };
            let scope = kinds.catalog.kinds.get(&kind).map(|kind| kind.scope);
            let key = kind.object((scope != Some(Scope::Legacy)).then_some(namespace), &name);
            object["metadata"]["namespace"] = key.namespace.as_deref().into();
            object["metadata"]["uid"] = format!("uid-of-{name}").into();
            if let Some(Value::Object(spec)) = object.get_mut("spec") {
                spec.remove("providerConfigRef");
                spec.iter_mut().for_each(|(name, value)| relocate(name, value, namespace));
            }
            match scope.map(|_| kinds.admit(&kind, &mut object)) {
                _ if scene.objects.contains_key(&key) => continue,
                Some(Ok(loaded)) => waiting.push((key.clone(), loaded)),
                Some(Err(problem)) => {
                    scene.left_out.push((key, INVALID, problem));
                    continue;
                }
                None if object["kind"] == "Secret" => {}
                None => continue,
            }
            scene.objects.insert(key, object);
        }
        while let Some(next) = waiting.iter().position(|(key, loaded)| scene.lacks(key, loaded).is_none()) {
            scene.resources.push(waiting.remove(next));
        }
        for (key, loaded) in waiting {
            scene.left_out.push((key.clone(), INCOMPLETE, scene.lacks(&key, &loaded).unwrap_or_default()));
        }
        scene.left_out.iter().for_each(|(key, ..)| drop(scene.objects.remove(key)));
        scene
    }

    /// A target of the object that is not among the resources so far.
    fn lacks(&self, key: &ObjectKey, loaded: &Loaded) -> Option<String> {
        let is_placed = |target: &ObjectKey| self.resources.iter().any(|(placed, _)| placed == target);
        let links = loaded.managed.links(&self.objects[key]);
        let needs = links.iter().filter_map(|link| match link {
            Link::Needs(target) if !target.kind.kind.ends_with("ProviderConfig") => {
                Some((&target.kind, target.name.to_string(), is_placed(target)))
            }
            Link::Seeks(wanted) => {
                Some((&wanted.kind, format!("{:?}", wanted.labels), self.select(wanted).iter().any(is_placed)))
            }
            _ => None,
        });
        // A kind with an alias gives two links, of which one is enough.
        let same = |a: &GroupKind, b: &GroupKind| {
            a.group == b.group && (a.kind.contains(&*b.kind) || b.kind.contains(&*a.kind))
        };
        let needs: Vec<_> = needs.collect();
        let is_met = |kind, name| {
            needs.iter().any(|(other, other_name, is_met)| *is_met && other_name == name && same(kind, other))
        };
        needs.iter().find(|(kind, name, _)| !is_met(kind, name)).map(|(kind, name, _)| format!("{kind} {name}"))
    }
}

/// Points every reference at the one namespace.
fn relocate(name: &str, value: &mut Value, namespace: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| relocate(name, item, namespace)),
        Value::Object(fields) if ["Ref", "Refs", "Selector"].iter().any(|end| name.ends_with(end)) => {
            fields.get_mut("namespace").into_iter().for_each(|given| *given = namespace.into());
        }
        Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| relocate(name, field, namespace)),
        _ => {}
    }
}

fn texts(map: &Value) -> impl Iterator<Item = (String, &str)> {
    map.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key.clone(), value.as_str()?)))
}

impl World for Scene {
    fn object(&self, key: &ObjectKey) -> Option<Value> {
        self.objects.get(key).cloned()
    }

    fn select(&self, selection: &Selection) -> Vec<ObjectKey> {
        self.objects
            .iter()
            .filter(|(key, object)| selection.matches(key, |name| object["metadata"]["labels"][name].as_str(), None))
            .map(|(key, _)| key.clone())
            .collect()
    }

    fn secret(&self, key: &ObjectKey, _: Option<&str>) -> Option<BTreeMap<String, Vec<u8>>> {
        let secret = self.objects.get(key)?;
        let encoded =
            texts(&secret["data"]).filter_map(|(key, value)| Some((key, BASE64_STANDARD.decode(value).ok()?)));
        Some(encoded.chain(texts(&secret["stringData"]).map(|(key, value)| (key, value.into()))).collect())
    }

    fn trusts(&self, _: &str) -> bool {
        false
    }

    fn host_file(&self, _: &str) -> Result<String, String> {
        Err("examples get no files".into())
    }

    fn host_variable(&self, _: &str) -> Option<String> {
        None
    }
}
