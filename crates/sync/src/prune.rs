//! What leaves with a commit, whether that needs a person, and in which order it goes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use elevon_managed::api::NAMESPACE;
use elevon_model::{ObjectKey, SYSTEM_NAMESPACE};

use crate::api::SYNC_NAMESPACE;
use crate::{Code, Desired, Fault, Live, Stage, order};

const PERMANENT: [&str; 9] = [
    "default",
    "kube-system",
    "kube-public",
    "kube-node-lease",
    "gatekeeper-system",
    "crossplane-system",
    "cnrm-system",
    SYNC_NAMESPACE,
    SYSTEM_NAMESPACE,
];

/// What becomes of the objects that the inventory has and the source no longer does.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub delete: BTreeSet<ObjectKey>,
    /// These stay, as nobody's.
    pub release: BTreeSet<ObjectKey>,
    /// One of those to delete that is a sync, and will delete all that it manages, wherever that is.
    pub cascading: Option<ObjectKey>,
}

/// `leaving` are those of them that exist, and are still this sync's.
pub fn plan(leaving: &BTreeMap<ObjectKey, Live>, desired: &Desired) -> Plan {
    let detached = leaving.iter().filter(|(_, live)| live.detaches).map(|(key, _)| key);
    let unmanaged = desired.released.iter().chain(detached);
    // Deleting a namespace or a definition would take along what is meant to stay.
    let kinds: HashSet<_> = unmanaged.clone().map(|key| &key.kind).collect();
    let namespaces = desired.objects.keys().chain(unmanaged).filter_map(|key| key.namespace.as_deref());
    let namespaces: HashSet<_> = namespaces.chain(PERMANENT).collect();
    let (release, delete): (_, BTreeSet<_>) = leaving.keys().cloned().partition(|key| {
        let is_needed = (NAMESPACE.is(&key.kind) && namespaces.contains(&*key.name))
            || leaving[key].defines.iter().any(|it| kinds.contains(it));
        leaving[key].detaches || desired.released.contains(key) || is_needed
    });
    Plan { cascading: delete.iter().find(|key| leaving[key].takes_all).cloned(), delete, release }
}

impl Plan {
    /// A definition cannot go while the source declares objects of its kind.
    pub fn check(&self, leaving: &BTreeMap<ObjectKey, Live>, desired: &Desired) -> Vec<Fault> {
        let defined = self.delete.iter().flat_map(|key| leaving[key].defines.iter().map(move |kind| (kind, key)));
        let definitions: HashMap<_, _> = defined.collect();
        let stranded = desired.objects.iter().filter_map(|(key, wanted)| {
            let what = format!("its {} has left the source. Remove both or neither", definitions.get(&key.kind)?);
            Some(wanted.declared.fault(Code::DefinitionInUse, what))
        });
        stranded.collect()
    }

    /// One of those to delete that holds cloud resources.
    pub fn container<'a>(&self, cloud: &'a [CloudResource]) -> Option<&'a ObjectKey> {
        cloud.iter().flat_map(|it| &it.containers).find(|key| self.delete.contains(key))
    }

    /// Those that may be deleted now. The others wait until these are gone.
    pub fn next<'a>(&'a self, leaving: &'a BTreeMap<ObjectKey, Live>) -> Vec<&'a ObjectKey> {
        let graph: BTreeMap<_, _> = self.delete.iter().map(|key| (key, leaving[key].depends_on.as_slice())).collect();
        // An object goes no later than what it depends on, whatever its kind.
        let mut stages: HashMap<_, _> = graph.keys().map(|&key| (key, Stage::of(&key.kind))).collect();
        let mut needed = HashSet::new();
        for key in order::sorted(&graph).0 {
            let latest = graph[key].iter().filter_map(|it| stages.get(it).copied()).fold(stages[key], Stage::max);
            stages.insert(key, latest);
            needed.extend(graph[key]);
        }
        let last = stages.values().max();
        graph.into_keys().filter(|key| Some(&stages[key]) == last && !needed.contains(key)).collect()
    }
}

/// An object that stands for something in a cloud.
pub struct CloudResource {
    pub key: ObjectKey,
    /// The composites, claims and syncs whose deletion takes it along.
    pub owners: Vec<ObjectKey>,
    /// The Namespaces, CRDs, XRDs, Projects and Folders that hold it or its owners.
    pub containers: Vec<ObjectKey>,
}

/// Why a prune waits for a person.
#[derive(Debug, PartialEq, Eq)]
pub struct Hold {
    pub reason: String,
    pub at_stake: BTreeSet<ObjectKey>,
}

/// `kept` is how many objects of the inventory stay in it.
pub fn guard(plan: &Plan, desired: &Desired, kept: usize, cloud: &[CloudResource]) -> Option<Hold> {
    let goes = |key: &ObjectKey| plan.delete.contains(key);
    let cascades = |among: &dyn Fn(&ObjectKey) -> bool| {
        cloud
            .iter()
            .filter(|it| !goes(&it.key) && !desired.objects.contains_key(&it.key) && it.owners.iter().any(among))
            .count()
    };
    let lost = plan.delete.len() + cascades(&goes);
    let all =
        plan.delete.len() + plan.release.len() + kept + cascades(&|key| goes(key) || desired.objects.contains_key(key));
    let reason = match plan.container(cloud) {
        _ if desired.objects.is_empty() && desired.released.is_empty() && all > 0 => {
            format!("the source is empty, which would delete {lost} objects")
        }
        Some(container) => format!("it would delete the {container}, which holds cloud resources"),
        None if let Some(sync) = &plan.cascading => {
            format!("it would delete the {sync}, which deletes all that it manages")
        }
        None if lost * 2 > all => format!("it would delete {lost} of the source's {all} objects"),
        None => return None,
    };
    let is_at_stake = |it: &&CloudResource| [&it.key].into_iter().chain(&it.owners).chain(&it.containers).any(goes);
    Some(Hold { reason, at_stake: cloud.iter().filter(is_at_stake).map(|it| it.key.clone()).collect() })
}
