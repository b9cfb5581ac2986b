//! The one decision: given what is known of an object and its resource, what happens next.

use std::time::Duration;

use elevon_model::ObjectKey;
use jiff::Timestamp;

use crate::{Action, Attempt, HeldAction, Permits, Recovery};

/// How long a cloud may deny a resource that it has just made.
const SETTLE_AFTER_CREATE: Duration = Duration::from_secs(30);
/// Searches read an index, which lags further.
const SETTLE_FOR_SEARCH: Duration = Duration::from_secs(60);
/// A create that was answered with an error is over; only the read can lag.
const SETTLE_AFTER_FAILURE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Facts<'a> {
    pub now: Timestamp,
    pub deleting: bool,
    pub permits: Permits,
    pub cloud: Cloud,
    pub owner: Owner,
    /// The last create, until a read has confirmed or ruled out its resource.
    pub attempt: Option<Attempt>,
    pub recovery: &'a Recovery,
    /// The state was rebuilt from the manifest, so a difference may be a gap in it.
    pub rebuilt: bool,
    /// Something that it refers to does not exist in the cloud.
    pub targets_unready: bool,
    /// Something refers to it, or another finalizer is left, or not every object is known yet.
    pub in_use: bool,
    /// The deletion comes from its kind's definition being deleted.
    pub kind_deleted: bool,
    /// The same update was applied, changed nothing, and may be tried again at this time.
    pub futile_until: Option<Timestamp>,
    /// A person has approved the change that would be held.
    pub approved: bool,
    /// Nothing may be changed in the cloud for now.
    pub observe_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    Absent,
    Matches,
    Drifted,
    NeedsReplacing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Us,
    /// It was there before, and nothing says that it is ours.
    Stranger,
    Rival(ObjectKey),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Rest,
    Create,
    Update,
    Replace,
    Delete,
    /// Let the object go, and leave the cloud alone.
    Release,
    /// Look again: "not found" cannot be believed before this time.
    Settle(Timestamp),
    WaitForTargets,
    WaitForUsers,
    Hold(HeldAction),
    /// Only say what would be done.
    Withhold(Action),
    Refuse(Refusal),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Conflict(ObjectKey),
    MayNotCreate,
    MayNotReplace,
    ReplaceOnRebuiltState,
    Futile(Timestamp),
}

pub fn decide(facts: &Facts<'_>) -> Step {
    match wanted(facts) {
        Step::Create if facts.observe_only => Step::Withhold(Action::Create),
        Step::Update | Step::Replace if facts.observe_only => Step::Withhold(Action::Update),
        Step::Delete if facts.observe_only => Step::Withhold(Action::Delete),
        step => step,
    }
}

fn wanted(facts: &Facts<'_>) -> Step {
    match (&facts.owner, facts.cloud, facts.deleting) {
        (Owner::Rival(_), _, true) => Step::Release,
        (Owner::Rival(rival), _, false) => Step::Refuse(Refusal::Conflict(rival.clone())),
        (_, Cloud::Absent, _) => doubt(facts).unwrap_or_else(|| when_absent(facts)),
        (_, _, true) => when_deleting(facts),
        (_, Cloud::Matches, false) => Step::Rest,
        _ if !facts.permits.update => Step::Rest,
        (_, Cloud::NeedsReplacing, false) => when_replacing(facts),
        (Owner::Stranger, Cloud::Drifted, false) => once_approved(facts, HeldAction::Adopt, Step::Update),
        (Owner::Us, Cloud::Drifted, false) => match facts.futile_until {
            Some(until) if facts.now < until => Step::Refuse(Refusal::Futile(until)),
            _ => Step::Update,
        },
    }
}

/// Why "absent" cannot be believed. Believing it too soon would duplicate the resource, or leak it.
fn doubt(facts: &Facts<'_>) -> Option<Step> {
    let settle = |since: Timestamp, wait| Some(since + wait).filter(|until| facts.now < *until).map(Step::Settle);
    match (facts.attempt?, facts.recovery) {
        (Attempt::Succeeded(at), _) => settle(at, SETTLE_AFTER_CREATE),
        // A second create of the same name collides with the first, so only letting go has to wait.
        (_, Recovery::Lookup | Recovery::Repeat) if !facts.deleting => None,
        (Attempt::Failed(at), Recovery::Lookup | Recovery::Search(_)) => settle(at, SETTLE_AFTER_FAILURE),
        (Attempt::Failed(_), Recovery::Repeat | Recovery::None) => None,
        (Attempt::Unknown(at), Recovery::Search(search)) if search.by_mark => settle(at, SETTLE_FOR_SEARCH),
        (Attempt::Unknown(_), Recovery::Search(_)) if !facts.deleting => None,
        (Attempt::Unknown(at), Recovery::Lookup | Recovery::Search(_)) => settle(at, SETTLE_AFTER_CREATE),
        (Attempt::Unknown(_), Recovery::Repeat | Recovery::None) => {
            (!facts.approved).then_some(Step::Hold(HeldAction::AssumeNotCreated))
        }
    }
}

fn when_absent(facts: &Facts<'_>) -> Step {
    match facts {
        Facts { deleting: true, .. } => Step::Release,
        Facts { permits: Permits { create: false, .. }, .. } => Step::Refuse(Refusal::MayNotCreate),
        Facts { targets_unready: true, .. } => Step::WaitForTargets,
        _ => Step::Create,
    }
}

fn when_deleting(facts: &Facts<'_>) -> Step {
    match facts {
        Facts { in_use: true, .. } => Step::WaitForUsers,
        Facts { owner: Owner::Stranger, .. } | Facts { kind_deleted: true, .. } => {
            once_approved(facts, HeldAction::Delete, Step::Delete)
        }
        _ => Step::Delete,
    }
}

fn when_replacing(facts: &Facts<'_>) -> Step {
    match facts {
        Facts { rebuilt: true, .. } | Facts { owner: Owner::Stranger, .. } => {
            Step::Refuse(Refusal::ReplaceOnRebuiltState)
        }
        _ if facts.permits != Permits::ALL => Step::Refuse(Refusal::MayNotReplace),
        // Otherwise the old one would be gone and the new one unable to start.
        Facts { targets_unready: true, .. } => Step::WaitForTargets,
        _ => once_approved(facts, HeldAction::Replace, Step::Replace),
    }
}

fn once_approved(facts: &Facts<'_>, held: HeldAction, step: Step) -> Step {
    if facts.approved { step } else { Step::Hold(held) }
}

#[cfg(test)]
mod tests {
    use elevon_model::GroupKind;

    use super::{Attempt::*, Cloud::*, *};
    use crate::{Query, Search};

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn facts(cloud: Cloud) -> Facts<'static> {
        Facts {
            now: at(100),
            deleting: false,
            permits: Permits::ALL,
            cloud,
            owner: Owner::Us,
            attempt: None,
            recovery: &Recovery::Lookup,
            rebuilt: false,
            targets_unready: false,
            in_use: false,
            kind_deleted: false,
            futile_until: None,
            approved: false,
            observe_only: false,
        }
    }

    #[test]
    fn each_case_has_its_step() {
        let rival = GroupKind::new("g", "K").object(None, "first");
        let observe = Permits { create: false, update: false, delete: false };
        let keep = Permits { delete: false, ..Permits::ALL };
        let deleting = |cloud| Facts { deleting: true, ..facts(cloud) };
        let cases = [
            (facts(Absent), Step::Create),
            (facts(Matches), Step::Rest),
            (facts(Drifted), Step::Update),
            (facts(NeedsReplacing), Step::Hold(HeldAction::Replace)),
            (Facts { approved: true, ..facts(NeedsReplacing) }, Step::Replace),
            (
                Facts { approved: true, rebuilt: true, ..facts(NeedsReplacing) },
                Step::Refuse(Refusal::ReplaceOnRebuiltState),
            ),
            (Facts { approved: true, permits: keep, ..facts(NeedsReplacing) }, Step::Refuse(Refusal::MayNotReplace)),
            (Facts { permits: observe, ..facts(Absent) }, Step::Refuse(Refusal::MayNotCreate)),
            (Facts { permits: observe, ..facts(NeedsReplacing) }, Step::Rest),
            (Facts { targets_unready: true, ..facts(Absent) }, Step::WaitForTargets),
            (Facts { futile_until: Some(at(101)), ..facts(Drifted) }, Step::Refuse(Refusal::Futile(at(101)))),
            (Facts { futile_until: Some(at(100)), ..facts(Drifted) }, Step::Update),
            (Facts { owner: Owner::Stranger, ..facts(Matches) }, Step::Rest),
            (Facts { owner: Owner::Stranger, ..facts(Drifted) }, Step::Hold(HeldAction::Adopt)),
            (Facts { owner: Owner::Stranger, ..deleting(Matches) }, Step::Hold(HeldAction::Delete)),
            (Facts { owner: Owner::Rival(rival.clone()), ..deleting(Matches) }, Step::Release),
            (Facts { owner: Owner::Rival(rival.clone()), ..facts(Absent) }, Step::Refuse(Refusal::Conflict(rival))),
            (
                Facts { owner: Owner::Stranger, approved: true, ..facts(NeedsReplacing) },
                Step::Refuse(Refusal::ReplaceOnRebuiltState),
            ),
            (Facts { observe_only: true, ..facts(Absent) }, Step::Withhold(Action::Create)),
            (Facts { observe_only: true, approved: true, ..facts(NeedsReplacing) }, Step::Withhold(Action::Update)),
            (Facts { observe_only: true, ..deleting(Matches) }, Step::Withhold(Action::Delete)),
            (deleting(Absent), Step::Release),
            (deleting(Matches), Step::Delete),
            (Facts { in_use: true, ..deleting(Matches) }, Step::WaitForUsers),
            (Facts { kind_deleted: true, ..deleting(Matches) }, Step::Hold(HeldAction::Delete)),
        ];
        for (facts, step) in cases {
            assert_eq!(decide(&facts), step, "{facts:?}");
        }
    }

    #[test]
    fn absence_after_a_create_is_doubted() {
        let query = Query { source: "things".into(), arguments: serde_json::Value::Null };
        let by_mark = Recovery::Search(Search { query, answer: "ids".into(), by_mark: true });
        let hold = Step::Hold(HeldAction::AssumeNotCreated);
        let cases = [
            (Succeeded(at(90)), &Recovery::Lookup, Step::Settle(at(120)), Step::Settle(at(120))),
            (Succeeded(at(70)), &Recovery::None, Step::Create, Step::Release),
            (Unknown(at(90)), &Recovery::Lookup, Step::Create, Step::Settle(at(120))),
            (Unknown(at(50)), &by_mark, Step::Settle(at(110)), Step::Settle(at(110))),
            (Unknown(at(40)), &by_mark, Step::Create, Step::Release),
            (Unknown(at(0)), &Recovery::Repeat, Step::Create, hold.clone()),
            (Unknown(at(0)), &Recovery::None, hold.clone(), hold),
            (Failed(at(99)), &by_mark, Step::Settle(at(104)), Step::Settle(at(104))),
            (Failed(at(99)), &Recovery::None, Step::Create, Step::Release),
        ];
        for (attempt, recovery, wanted, unwanted) in cases {
            let facts = Facts { attempt: Some(attempt), recovery, ..facts(Absent) };
            assert_eq!(decide(&facts), wanted, "{facts:?}");
            assert_eq!(decide(&Facts { deleting: true, ..facts.clone() }), unwanted, "deleting, {facts:?}");
        }
    }
}
