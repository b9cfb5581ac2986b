//! Leases in a resource's labels, by which two control planes keep out of each other's way.

use elevon_model::Problem;
use jiff::Timestamp;
use serde_json::Value;

use super::annotation_path;
use crate::json::{annotation, digest, text};

pub const POLICY: &str = "management-conflict-prevention-policy";
const HOLDER: &str = "cnrm-lease-holder-id";
const EXPIRATION: &str = "cnrm-lease-expiration";
const LASTS: i64 = 40 * 60;
const RENEWED_UNDER: i64 = 20 * 60;

/// On a Namespace that has come from another server, and so has another UID than when its leases were taken.
pub const LEASE_HOLDER: &str = "elevon.dev/lease-holder";

/// Stands for a namespace in the leases of its resources.
pub fn lease_holder(namespace: &Value) -> String {
    annotation(namespace, LEASE_HOLDER).map_or_else(|| digest(&namespace["metadata"]["uid"]), String::from)
}

pub fn take(labels: &mut Value, holder: &str, now: Timestamp) {
    (labels[HOLDER], labels[EXPIRATION]) = (holder.into(), (now.as_second() + LASTS).to_string().into());
}

/// How many seconds the live lease has left, going by the time at which `wanted` was asked for.
fn left(wanted: &Value, live: &Value) -> Option<i64> {
    let end = |labels: &Value| text(&labels[EXPIRATION]).parse::<i64>().ok();
    Some(end(live)?.saturating_sub(end(wanted)? - LASTS))
}

/// Keeps the lease that the cloud has, unless it is due for renewal.
pub fn keep(wanted: &mut Value, live: &Value) {
    if left(wanted, live).is_some_and(|left| left > RENEWED_UNDER) && wanted[HOLDER] == live[HOLDER] {
        wanted[EXPIRATION] = live[EXPIRATION].clone();
    }
}

pub fn held_elsewhere(wanted: &Value, live: &Value) -> Option<Problem> {
    left(wanted, live).filter(|left| *left > 0 && wanted[HOLDER] != live[HOLDER])?;
    let until = Timestamp::from_second(text(&live[EXPIRATION]).parse().ok()?).unwrap_or(Timestamp::MAX);
    let what = format!("another manager, {}, holds the lease on this resource until {until}", text(&live[HOLDER]));
    Some(Problem::new(what).at(annotation_path(POLICY)).fix("Abandon it there, and the lease runs out"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lease(holder: &str, minute: i64) -> Value {
        let mut labels = json!({});
        take(&mut labels, holder, Timestamp::from_second(minute * 60).unwrap());
        labels
    }

    #[test]
    fn a_lease_is_renewed_in_its_second_half_and_binds_others_to_its_end() {
        for (minute, renewed) in [(19, false), (21, true)] {
            let mut wanted = lease("us", minute);
            keep(&mut wanted, &lease("us", 0));
            assert_eq!(wanted != lease("us", 0), renewed);
        }
        let blocked = |wanted: Value| held_elsewhere(&wanted, &lease("them", 0)).is_some();
        assert_eq!(
            [lease("us", 39), lease("us", 41), lease("them", 1), json!({})].map(blocked),
            [true, false, false, false]
        );
    }
}
