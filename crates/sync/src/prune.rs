//! What leaves with a commit, whether that needs a person, and in which order it goes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use elevon_compose::api::XRD;
use elevon_managed::api::{CRD, NAMESPACE};
use elevon_model::{ObjectKey, SYSTEM_NAMESPACE};

use crate::api::SYNC_NAMESPACE;
use crate::{Code, Desired, Fault, Live, Stage, Wanted, order};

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
}

/// `leaving` are those of them that exist, and are still this sync's.
pub fn plan(leaving: &BTreeMap<ObjectKey, Live>, desired: &Desired) -> Plan {
    let staying = leaving.iter().filter(|(_, live)| live.detaches).map(|(key, _)| key);
    let all_staying = desired.objects.keys().chain(&desired.released).chain(staying);
    // Deleting a namespace would take along what is meant to stay in it.
    let occupied: HashSet<_> = all_staying.filter_map(|key| key.namespace.as_deref()).chain(PERMANENT).collect();
    let (release, delete) = leaving.keys().cloned().partition(|key| {
        leaving[key].detaches
            || desired.released.contains(key)
            || (NAMESPACE.is(&key.kind) && occupied.contains(&*key.name))
    });
    Plan { delete, release }
}

impl Plan {
    /// A definition cannot go while the source declares objects of its kind. `definition_of` names an object's.
    pub fn check(&self, desired: &Desired, definition_of: impl Fn(&Wanted) -> Option<String>) -> Vec<Fault> {
        let definitions = self.delete.iter().filter(|key| CRD.is(&key.kind) || XRD.is(&key.kind));
        let definitions: HashMap<_, _> = definitions.map(|key| (&*key.name, key)).collect();
        let stranded =
            desired.objects.values().filter(|_| !definitions.is_empty()).filter_map(|wanted| {
                let definition = definitions.get(definition_of(wanted)?.as_str()).copied()?;
                Some(wanted.declared.fault(
                    Code::DefinitionInUse,
                    format!("its {definition} has left the source. Remove both or neither"),
                ))
            });
        stranded.collect()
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
    let reason = match cloud.iter().flat_map(|it| &it.containers).find(|key| goes(key)) {
        _ if desired.objects.is_empty() && desired.released.is_empty() && all > 0 => {
            format!("the source is empty, which would delete {lost} objects")
        }
        Some(container) => format!("it would delete the {container}, which holds cloud resources"),
        None if lost * 2 > all => format!("it would delete {lost} of the source's {all} objects"),
        None => return None,
    };
    let is_at_stake = |it: &&CloudResource| [&it.key].into_iter().chain(&it.owners).chain(&it.containers).any(goes);
    Some(Hold { reason, at_stake: cloud.iter().filter(is_at_stake).map(|it| it.key.clone()).collect() })
}
