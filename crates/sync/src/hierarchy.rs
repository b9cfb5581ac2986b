//! The hierarchical layout, in which an object's folder says where it goes.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use elevon_managed::api::NAMESPACE;
use elevon_model::json::{items, text};
use elevon_model::{FixedKind, GroupKind};

use crate::selectors::{self, FOR_NAMESPACES, GROUP};
use crate::{Code, Declared, Fault};

const REPO: FixedKind = FixedKind::new(GROUP, "v1", "Repo");
const CONFIG: FixedKind = FixedKind::new(GROUP, "v1", "HierarchyConfig");
const TOP_FOLDERS: [&str; 4] = ["system", "cluster", "clusterregistry", "namespaces"];

pub fn is_system(kind: &GroupKind) -> bool {
    REPO.is(kind) || CONFIG.is(kind)
}

/// Whether a file is read at all. Its path starts at the synced folder.
pub fn includes(path: &str) -> bool {
    path.split_once('/').is_some_and(|(top, _)| TOP_FOLDERS.contains(&top))
}

pub struct Hierarchy<'a> {
    /// How paths start, before the top folders.
    prefix: &'a str,
    /// By their folders, each of which ends with a slash.
    namespaces: BTreeMap<String, Arc<str>>,
    not_inherited: HashSet<GroupKind>,
}

impl<'a> Hierarchy<'a> {
    pub fn of(declared: &[Arc<Declared>], prefix: &'a str, faults: &mut Vec<Fault>) -> Self {
        let mut hierarchy = Self { prefix, namespaces: BTreeMap::new(), not_inherited: HashSet::new() };
        for object in declared {
            let (kind, folder) = (&object.key.kind, hierarchy.folder(object));
            if NAMESPACE.is(kind) && folder.starts_with("namespaces/") {
                if folder == "namespaces/" || !folder.ends_with(&format!("/{}/", object.key.name)) {
                    let what = format!("belongs in a folder of its own name, such as namespaces/{}/", object.key.name);
                    faults.push(object.fault(Code::MisnamedNamespace, what));
                }
                hierarchy.namespaces.insert(folder.into(), object.key.name.clone());
            } else if CONFIG.is(kind) {
                for rule in
                    items(&object.value()["spec"]["resources"]).iter().filter(|it| it["hierarchyMode"] == "none")
                {
                    let kinds =
                        items(&rule["kinds"]).iter().map(|kind| GroupKind::new(&text(&rule["group"]), &text(kind)));
                    hierarchy.not_inherited.extend(kinds);
                }
            }
        }
        if !declared.iter().any(|it| REPO.is(&it.key.kind)) {
            let what = "a hierarchy needs a Repo object in system/. Add one, or set `sourceFormat: unstructured`";
            faults.push(Fault::new(Code::MissingRepo, what));
        }
        hierarchy
    }

    fn folder<'b>(&self, object: &'b Declared) -> &'b str {
        let path = object.path.strip_prefix(self.prefix).unwrap_or(&object.path);
        &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
    }

    /// `is_namespaced` is false for what is not applied.
    pub fn check(&self, object: &Declared, is_namespaced: bool) -> Result<(), Fault> {
        let (kind, folder) = (&object.key.kind, self.folder(object));
        let top = match kind {
            _ if is_system(kind) => "system/",
            _ if is_namespaced || NAMESPACE.is(kind) || FOR_NAMESPACES.is(kind) => "namespaces/",
            _ if selectors::is_selector(kind) => "clusterregistry/",
            _ => "cluster/",
        };
        if !folder.starts_with(top) {
            return Err(object.fault(Code::WrongFolder, format!("belongs under {top}. Move it")));
        }
        let mut above = folder.match_indices('/').map(|(slash, _)| &folder[..=slash]).filter(|it| *it != folder);
        match above.find_map(|it| self.namespaces.get(it)) {
            Some(name) => {
                Err(object
                    .fault(Code::NestedNamespace, format!("the folder of the Namespace {name} can hold no folders")))
            }
            None => Ok(()),
        }
    }

    /// That of its own folder, or all of those below.
    pub fn namespaces(&self, object: &Declared) -> Result<Vec<Arc<str>>, Fault> {
        let folder = self.folder(object);
        let below = self.namespaces.range(folder.to_owned()..).take_while(|(it, _)| it.starts_with(folder));
        let (below, own) = (Vec::from_iter(below.map(|(_, name)| name.clone())), self.namespaces.get(folder));
        let (code, what) = match &object.key.namespace {
            Some(named) if Some(named) != own => {
                (Code::OtherNamespace, "metadata.namespace: differs from its folder's. Remove it")
            }
            _ if below.is_empty() => {
                (Code::NoNamespaceBelow, "no Namespace is declared in its folder or below. Declare one")
            }
            _ if own.is_none() && self.not_inherited.contains(&object.key.kind) => (
                Code::NotInheritable,
                "a HierarchyConfig keeps its kind from being inherited. Move it to a Namespace's folder",
            ),
            _ => return Ok(below),
        };
        Err(object.fault(code, what))
    }

    /// With a label for each folder above it, which selectors and network policies can use.
    pub fn labelled(&self, namespace: &Declared) -> Declared {
        let folders = self.folder(namespace).trim_start_matches("namespaces/").trim_end_matches('/').rsplit('/');
        namespace.with_labels(
            folders.enumerate().map(|(depth, it)| (format!("{it}.tree.hnc.x-k8s.io/depth"), depth.to_string())),
        )
    }
}
