//! From what a source declares to what one cluster should hold. One fault, and nothing is.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use elevon_managed::api::NAMESPACE;
use elevon_model::ObjectKey;
use serde_json::Value;

use crate::hierarchy::{self, Hierarchy};
use crate::marks::{self, DEPENDS_ON, MANAGED, MANAGED_BY, MUTATION, NAMESPACE_SELECTOR};
use crate::scope::Promised;
use crate::selectors::{self, Selectors};
use crate::{Code, Declared, Fault, Identity, NamespaceLabels, Source, order};

/// Selectors and folders multiply objects.
const MAX_OBJECTS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Hierarchy,
    Unstructured,
}

impl Format {
    /// Config Sync's default is the hierarchy, which cannot do without `system/`. What a program builds has no folders.
    pub fn of(given: Option<Self>, is_built: bool, has_system_folder: bool) -> Self {
        given.unwrap_or(if has_system_folder && !is_built { Self::Hierarchy } else { Self::Unstructured })
    }

    /// Whether a file is read at all. Its path starts at the synced folder.
    pub(crate) fn includes(self, path: &str) -> bool {
        self == Self::Unstructured || hierarchy::includes(path)
    }
}

/// What resolving needs to know of the sync and its cluster.
pub struct Setting<'a> {
    pub sync: &'a Identity,
    /// Whether the cluster is the one that holds the sync object.
    pub is_local: bool,
    pub default_namespace: &'a str,
    pub cluster_name: Option<&'a str>,
    pub namespaces: &'a NamespaceLabels,
    /// `None` for a kind that the cluster does not serve.
    pub is_namespaced: &'a dyn Fn(&Declared) -> Option<bool>,
    /// For a kind that neither the cluster nor the source defines.
    pub otherwise: &'a dyn Fn(&Declared) -> Option<bool>,
}

#[derive(Debug, Default)]
pub struct Desired {
    pub objects: BTreeMap<ObjectKey, Wanted>,
    /// Declared with `managed: disabled`.
    pub released: BTreeSet<ObjectKey>,
}

#[derive(Debug)]
pub struct Wanted {
    pub declared: Arc<Declared>,
    pub depends_on: Vec<ObjectKey>,
}

impl Wanted {
    pub fn ignores_mutation(&self) -> bool {
        self.declared.directive(MUTATION) == Some("ignore")
    }

    /// What is applied.
    pub fn manifest(&self, key: &ObjectKey, sync: &Identity, commit: &str) -> Value {
        let mut object = self.declared.value();
        let metadata = &mut object["metadata"];
        key.namespace.as_ref().inspect(|namespace| metadata["namespace"] = (***namespace).into());
        metadata["labels"][MANAGED_BY.0] = MANAGED_BY.1.into();
        let place = key.namespace.as_ref().map(|it| format!("{it}_")).unwrap_or_default();
        for (name, value) in [
            (MANAGED, "enabled"),
            (marks::SOURCE_PATH, &self.declared.path),
            (marks::COMMIT, commit),
            (marks::MANAGER, &sync.manager()),
            (marks::RESOURCE_ID, &format!("{}_{}_{place}{}", key.kind.group, key.kind.kind.to_lowercase(), key.name)),
            (marks::INVENTORY, &sync.inventory_id()),
            (marks::DECLARED, &self.declared.digest),
        ] {
            metadata["annotations"][name] = value.into();
        }
        object
    }
}

pub fn resolve(Source { declared, format, prefix, .. }: &Source, setting: &Setting<'_>) -> Result<Desired, Vec<Fault>> {
    let mut faults = Vec::new();
    let mut resolver = Resolver {
        setting,
        promised: Promised::by(declared),
        selectors: Selectors::of(declared, setting.cluster_name, &mut faults),
        hierarchy: (*format == Format::Hierarchy).then(|| Hierarchy::of(declared, prefix, &mut faults)),
        namespaces: NamespaceLabels::new(),
        elsewhere: BTreeSet::new(),
        desired: Desired::default(),
    };
    let (namespaces, others): (Vec<_>, Vec<_>) = declared.iter().partition(|it| NAMESPACE.is(&it.key.kind));
    for object in namespaces.into_iter().chain(others) {
        faults.extend(resolver.add(object).err());
        if resolver.desired.objects.len() > MAX_OBJECTS {
            return Err(vec![Fault::new(
                Code::Source,
                format!("the source has more than {MAX_OBJECTS} objects. Split it"),
            )]);
        }
    }
    if faults.is_empty() {
        faults = check_dependencies(&resolver.desired.objects);
    }
    if faults.is_empty() { Ok(resolver.desired) } else { Err(faults) }
}

struct Resolver<'a> {
    setting: &'a Setting<'a>,
    promised: Promised,
    selectors: Selectors<'a>,
    hierarchy: Option<Hierarchy<'a>>,
    /// Those that the source declares for this cluster, and for others only.
    namespaces: NamespaceLabels,
    elsewhere: BTreeSet<Arc<str>>,
    desired: Desired,
}

impl Resolver<'_> {
    fn add(&mut self, object: &Arc<Declared>) -> Result<(), Fault> {
        let (kind, mut object) = (&object.key.kind, object.clone());
        if selectors::is_selector(kind) || hierarchy::is_system(kind) {
            return match &self.hierarchy {
                Some(hierarchy) => hierarchy.check(&object, false),
                None if selectors::is_selector(kind) => Ok(()),
                None => Err(object.fault(Code::HierarchyOnly, "has a meaning only with `sourceFormat: hierarchy`")),
            };
        }
        if !self.selectors.is_for_this_cluster(&object)? {
            self.elsewhere.extend(NAMESPACE.is(kind).then(|| object.key.name.clone()));
            return Ok(());
        }
        let Setting { is_namespaced, otherwise, .. } = self.setting;
        let scope =
            is_namespaced(&object).or_else(|| self.promised.is_namespaced(&object)).or_else(|| otherwise(&object));
        let is_namespaced = scope.ok_or_else(|| {
            let what = format!("the cluster has no kind {} in {}", kind.kind, object.api_version);
            object.fault(Code::UnknownKind, format!("{what}. Check its spelling, or add what defines or activates it"))
        })?;
        self.hierarchy.as_ref().map_or(Ok(()), |it| it.check(&object, is_namespaced))?;
        if NAMESPACE.is(kind) {
            object = self.hierarchy.as_ref().map_or(object.clone(), |it| Arc::new(it.labelled(&object)));
            self.namespaces.insert(object.key.name.clone(), selectors::labels_of(&object.value()));
        }
        if !is_namespaced {
            self.check_cluster_wide(&object)?;
            return self.insert(object.key.clone(), &object);
        }
        let key_in = |namespace| ObjectKey { namespace: Some(namespace), ..object.key.clone() };
        self.namespaces_of(&object)?.into_iter().try_for_each(|namespace| self.insert(key_in(namespace), &object))
    }

    fn check_cluster_wide(&self, object: &Declared) -> Result<(), Fault> {
        Err(match (&object.key.namespace, object.directive(NAMESPACE_SELECTOR)) {
            (Some(_), _) => {
                object.fault(Code::NamespaceOnClusterObject, "metadata.namespace: its kind has none. Remove it")
            }
            (_, Some(_)) => {
                object.fault(Code::MisplacedSelector, "its kind has no namespaces to select. Remove the annotation")
            }
            _ => return Ok(()),
        })
    }

    fn namespaces_of(&self, object: &Declared) -> Result<Vec<Arc<str>>, Fault> {
        let selected = self.selectors.namespaces(object, &self.namespaces, self.setting.namespaces)?;
        let mut namespaces = match (&self.hierarchy, &object.key.namespace, &selected) {
            (Some(hierarchy), ..) => hierarchy.namespaces(object)?,
            (_, Some(named), _) => vec![named.clone()],
            (_, _, Some(selected)) => selected.clone(),
            _ => vec![self.setting.default_namespace.into()],
        };
        let selected = selected.map(BTreeSet::from_iter);
        let is_here = |it: &Arc<str>| self.namespaces.contains_key(it) || !self.elsewhere.contains(it);
        namespaces.retain(|it| is_here(it) && selected.as_ref().is_none_or(|selected| selected.contains(it)));
        Ok(namespaces)
    }

    fn insert(&mut self, key: ObjectKey, object: &Arc<Declared>) -> Result<(), Fault> {
        let sync = self.setting.sync;
        if let Some(own) = sync.confinement().filter(|own| key.namespace.as_deref() != Some(own)) {
            return Err(object.fault(Code::OutsideNamespace, format!("a RepoSync can declare only objects in {own}")));
        }
        if self.setting.is_local && (key == sync.0 || key == sync.inventory()) {
            return Err(object.fault(Code::DeclaresItself, "a sync cannot manage itself. Declare it in another source"));
        }
        if object.directive(MANAGED).is_some() {
            self.desired.released.insert(key);
            return Ok(());
        }
        let depends_on = order::dependencies(object.directive(DEPENDS_ON).unwrap_or_default()).map_err(|part| {
            let what = format!(
                "{DEPENDS_ON}: cannot read {part:?}. Write GROUP/namespaces/NAMESPACE/KIND/NAME or GROUP/KIND/NAME"
            );
            object.fault(Code::BadAnnotation, what)
        })?;
        match self.desired.objects.entry(key) {
            Entry::Vacant(entry) => _ = entry.insert(Wanted { declared: object.clone(), depends_on }),
            Entry::Occupied(first) => {
                let Declared { path, line, .. } = &*first.get().declared;
                return Err(object.fault(Code::DeclaredTwice, format!("is also declared at {path}:{line}. Keep one")));
            }
        }
        Ok(())
    }
}

fn check_dependencies(objects: &BTreeMap<ObjectKey, Wanted>) -> Vec<Fault> {
    let dependent = objects.iter().filter(|(_, it)| !it.depends_on.is_empty());
    let graph: BTreeMap<_, _> = dependent.clone().map(|(key, it)| (key, it.depends_on.as_slice())).collect();
    let outside = dependent.filter_map(|(_, it)| {
        let missing = it.depends_on.iter().find(|need| !objects.contains_key(need))?;
        Some(it.declared.fault(Code::Apply, format!("{DEPENDS_ON}: {missing} is not in this source")))
    });
    let circular = order::sorted(&graph).1.into_iter();
    let circular =
        circular.map(|key| objects[key].declared.fault(Code::Apply, format!("{DEPENDS_ON}: leads in a circle")));
    outside.chain(circular).collect()
}
