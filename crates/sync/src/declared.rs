//! The objects of a source's files, each checked by itself.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use elevon_managed::api::{CRD, NAMESPACE, SECRET};
use elevon_model::json::{digest, is_zero, members};
use elevon_model::manifest::{self, Manifest};
use elevon_model::{FieldPath, GroupKind, ObjectKey};
use elevon_structural::names::NameRule;
use serde_json::Value;

use crate::marks::{self, DIRECTIVES, LOCAL_CONFIG, MANAGED};
use crate::selectors::selects_dynamically;
use crate::{Code, Fault, Format};

/// They come with `kubectl get -o yaml`, and would make an apply conditional or invalid.
const SERVERS_OWN: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];

/// One object as its file has it. It is kept as text, which takes a tenth of the room.
#[derive(Debug)]
pub struct Declared {
    /// With the namespace that it names itself, if any.
    pub key: ObjectKey,
    pub api_version: Arc<str>,
    pub path: Arc<str>,
    pub line: usize,
    pub digest: Box<str>,
    json: Box<str>,
    directives: Vec<(&'static str, String)>,
}

type Objects = Vec<Result<Arc<Declared>, Fault>>;

/// Parses only the files that have changed since it last read.
#[derive(Default)]
pub struct Reader {
    hasher: RandomState,
    files: HashMap<u64, Objects>,
}

/// All that one commit declares.
pub struct Source {
    pub declared: Vec<Arc<Declared>>,
    pub format: Format,
    pub is_built: bool,
    /// Each with its `apiVersion`.
    pub kinds: BTreeSet<(Arc<str>, GroupKind)>,
    /// Whether it picks among the cluster's namespaces, and not only its own.
    pub selects_dynamically: bool,
    /// How the paths of its files start.
    pub(crate) prefix: String,
}

impl Reader {
    /// The paths of `files` start at `dir`.
    pub fn read(
        &mut self,
        dir: &str,
        format: Format,
        is_built: bool,
        files: Vec<(String, Vec<u8>)>,
    ) -> Result<Source, Vec<Fault>> {
        let prefix: String = dir.split('/').filter(|it| !matches!(*it, "" | ".")).map(|it| format!("{it}/")).collect();
        let (mut earlier, mut declared, mut faults) = (std::mem::take(&mut self.files), Vec::new(), Vec::new());
        for (path, bytes) in files.into_iter().filter(|(path, _)| is_built || format.includes(path)) {
            let hash = self.hasher.hash_one((&prefix, &path, &bytes));
            let objects = earlier.remove(&hash).unwrap_or_else(|| read_file(&format!("{prefix}{path}"), &bytes));
            objects.iter().cloned().for_each(|object| object.map_or_else(|it| faults.push(it), |it| declared.push(it)));
            self.files.insert(hash, objects);
        }
        if !faults.is_empty() {
            return Err(faults);
        }
        let kinds = declared.iter().map(|it| (it.api_version.clone(), it.key.kind.clone())).collect();
        Ok(Source { selects_dynamically: selects_dynamically(&declared), declared, format, is_built, kinds, prefix })
    }
}

fn read_file(path: &str, bytes: &[u8]) -> Objects {
    let is_json = path.to_lowercase().ends_with(".json");
    // A repository has JSON files that are no manifests, such as dashboards.
    let is_foreign = |object: &Value| is_json && object["apiVersion"].is_null() && object["kind"].is_null();
    let documents = manifest::read(path, bytes).into_iter().filter_map(|document| match document {
        Ok(it) if is_foreign(&it.object) || !matches!(marks::annotation(&it.object, LOCAL_CONFIG), "" | "false") => {
            None
        }
        Ok(manifest) => Some(Declared::check(manifest).map(Arc::new)),
        Err(error) => Some(Err(Fault::new(Code::Unparsable, error.what).at(&path.into(), error.line))),
    });
    documents.collect()
}

impl Declared {
    fn check(manifest: Manifest) -> Result<Self, Fault> {
        let object = &manifest.object;
        let word = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (api_version, metadata) = (word(&object["apiVersion"]), &object["metadata"]);
        let kind = GroupKind::of(&api_version, &word(&object["kind"]));
        let key = kind.object(metadata["namespace"].as_str().filter(|it| !it.is_empty()), &word(&metadata["name"]));
        if let Some((code, field, what)) = flaw(&manifest, &key, &api_version) {
            let fault = Fault::new(code, format!("{field}: {what}")).at(&manifest.file, manifest.line(&field));
            return Err(if key.name.is_empty() { fault } else { fault.about(&key, &api_version) });
        }
        let directives = DIRECTIVES.into_iter().map(|name| (name, marks::annotation(object, name).to_owned()));
        let directives = directives.filter(|(_, value)| !value.is_empty()).collect();
        let line = manifest.line(&FieldPath::default());
        let json: Box<str> = tidy(manifest.object, &kind).to_string().into();
        let (path, api_version) = (manifest.file, api_version.into());
        Ok(Self { digest: digest(&(&json, &path)).into(), key, api_version, path, line, json, directives })
    }

    pub fn value(&self) -> Value {
        self.json.parse().unwrap_or_default()
    }

    /// One of [`DIRECTIVES`].
    pub fn directive(&self, name: &str) -> Option<&str> {
        self.directives.iter().find(|(it, _)| *it == name).map(|(_, value)| value.as_str())
    }

    pub fn fault(&self, code: Code, what: impl ToString) -> Fault {
        Fault::new(code, what).about(&self.key, &self.api_version).at(&self.path, self.line)
    }

    pub(crate) fn with_labels(&self, labels: impl Iterator<Item = (String, String)>) -> Self {
        let mut object = self.value();
        labels.for_each(|(name, value)| object["metadata"]["labels"][name] = value.into());
        let json: Box<str> = object.to_string().into();
        let (key, api_version, path) = (self.key.clone(), self.api_version.clone(), self.path.clone());
        let directives = self.directives.clone();
        Self { digest: digest(&(&json, &path)).into(), key, api_version, path, line: self.line, json, directives }
    }
}

fn flaw(manifest: &Manifest, key: &ObjectKey, api_version: &str) -> Option<(Code, FieldPath, String)> {
    let (object, metadata) = (&manifest.object, &manifest.object["metadata"]);
    let found = |code, field: &str, what: &str| Some((code, FieldPath::dotted(field), what.into()));
    if let Some(field) = manifest.duplicates.first() {
        return Some((Code::Unparsable, field.clone(), "is given twice. Remove one".into()));
    }
    if let Some((field, _)) = [("apiVersion", api_version), ("kind", &key.kind.kind)].iter().find(|it| it.1.is_empty())
    {
        return found(
            Code::Unparsable,
            field,
            "is missing. Keep files that are no manifests outside the synced folder",
        );
    }
    if *key.kind.group == *"kustomize.config.k8s.io" {
        return found(
            Code::Rendering,
            "kind",
            "only a kustomization at the top of the synced folder is built. Add one there",
        );
    }
    if let Some(field) = ["name", "namespace"].iter().find(|it| !metadata[it].is_null() && !metadata[it].is_string()) {
        return found(Code::InvalidName, &format!("metadata.{field}"), "must be a string. Put it in quotes");
    }
    if key.name.is_empty() {
        return found(Code::MissingName, "metadata.name", "is missing");
    }
    let rule = match &*key.kind.group {
        _ if NAMESPACE.is(&key.kind) => NameRule::Label,
        "rbac.authorization.k8s.io" => NameRule::PathSegment,
        _ => NameRule::Subdomain,
    };
    let namespace = key.namespace.iter().flat_map(|it| NameRule::Label.faults(it)).map(|it| ("metadata.namespace", it));
    if let Some((field, what)) =
        rule.faults(&key.name).into_iter().map(|it| ("metadata.name", it)).chain(namespace).next()
    {
        return found(Code::InvalidName, field, &what);
    }
    for (part, code) in [("annotations", Code::ReservedAnnotation), ("labels", Code::ReservedLabel)] {
        let (field, entries) = (format!("metadata.{part}"), &metadata[part]);
        if !entries.is_null() && !entries.is_object() {
            return found(Code::Unparsable, &field, "must be a map of names to strings");
        }
        if let Some((name, _)) = members(entries).find(|(_, value)| !value.is_string() && !value.is_null()) {
            return found(Code::Unparsable, &field, &format!("the value of {name} must be a string. Put it in quotes"));
        }
        if let Some((name, _)) = members(entries).find(|(name, _)| marks::is_reserved(name)) {
            return found(code, &field, &format!("{name} is set by the sync. Remove it"));
        }
    }
    if !matches!(marks::annotation(object, MANAGED), "" | "disabled") {
        return found(Code::BadManagement, "metadata.annotations", &format!("{MANAGED} can only be `disabled`"));
    }
    // Generators leave an empty status in what they write, and a fuller one in a CRD.
    if !CRD.is(&key.kind) && !is_blank(&object["status"]) {
        return found(Code::DeclaresStatus, "status", "is written by controllers. Remove it");
    }
    None
}

fn is_blank(value: &Value) -> bool {
    is_zero(value) || (value.is_object() && members(value).all(|(_, inner)| is_blank(inner)))
}

fn tidy(mut object: Value, kind: &GroupKind) -> Value {
    object.as_object_mut().and_then(|fields| fields.remove("status"));
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|name, value| !SERVERS_OWN.contains(&name.as_str()) && !value.is_null());
    }
    // A server stores `stringData` as `data`. Only by applying that do we own it, and see it drift or go.
    let is_plain = members(&object["stringData"]).all(|(_, it)| it.is_string());
    if SECRET.is(kind)
        && is_plain
        && object["stringData"].is_object()
        && (object["data"].is_object() || object["data"].is_null())
    {
        let plain = object.as_object_mut().and_then(|fields| fields.remove("stringData")).unwrap_or_default();
        for (name, text) in members(&plain) {
            object["data"][name] = BASE64_STANDARD.encode(text.as_str().unwrap_or_default()).into();
        }
    }
    object
}
