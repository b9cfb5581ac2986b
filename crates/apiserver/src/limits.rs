//! Keeps one user from crowding out the others.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Limits;
use crate::status::{Result, Status};

pub const MAX_BODY_BYTES: usize = 3 << 20;
/// Patches add up, and Elevon's own definitions may be larger than a request from outside.
pub const MAX_OBJECT_BYTES: usize = 8 << 20;
pub const MAX_DEPTH: usize = 100;
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REQUESTS_IN_FLIGHT: usize = 500;
const BURST: Duration = Duration::from_secs(2);

/// For each address. Each refusal is a line of the audit log, and strangers must not be able to rotate that away.
pub const REFUSALS: Limits = Limits { requests_per_second: 20, watches: 0 };

pub struct Limiter {
    limits: Limits,
    users: Mutex<HashMap<String, Usage>>,
}

struct Usage {
    /// When the requests so far will have been paid for, at the allowed rate.
    paid_until: Instant,
    requests: Arc<Semaphore>,
    watches: Arc<Semaphore>,
}

impl Limiter {
    pub fn new(limits: Limits) -> Self {
        Self { limits, users: Mutex::default() }
    }

    /// Takes one of the user's slots for a request or a watch.
    pub fn admit(&self, user: &str, rate_limited: bool, watch: bool, now: Instant) -> Result<OwnedSemaphorePermit> {
        let Limits { requests_per_second, watches } = self.limits;
        let mut users = self.users.lock();
        let usage = users.entry(user.to_owned()).or_insert_with(|| Usage {
            paid_until: now,
            requests: Arc::new(Semaphore::new(MAX_REQUESTS_IN_FLIGHT)),
            watches: Arc::new(Semaphore::new(watches as usize)),
        });
        if rate_limited {
            let paid_until = usage.paid_until.max(now) + Duration::from_secs(1) / requests_per_second.max(1);
            if paid_until > now + BURST {
                return Err(Status::too_many(format_args!("{user} is over {requests_per_second} requests a second")));
            }
            usage.paid_until = paid_until;
        }
        let (slots, limit, what) = match watch {
            true => (&usage.watches, watches as usize, "watches"),
            false => (&usage.requests, MAX_REQUESTS_IN_FLIGHT, "requests"),
        };
        slots
            .clone()
            .try_acquire_owned()
            .map_err(|_| Status::too_many(format_args!("{user} already has {limit} {what} open")))
    }

    pub fn forget_idle(&self, now: Instant) {
        let busy = |slots: &Arc<_>| Arc::strong_count(slots) > 1;
        self.users
            .lock()
            .retain(|_, usage| usage.paid_until > now || [&usage.requests, &usage.watches].into_iter().any(busy));
    }
}

#[test]
fn each_user_gets_a_burst_and_then_the_rate() {
    let limiter = Limiter::new(Limits { requests_per_second: 10, watches: 1 });
    let start = Instant::now();
    let admitted = |user, at| (0..100).filter(|_| limiter.admit(user, true, false, at).is_ok()).count();
    assert_eq!(admitted("ana", start), 20);
    assert_eq!(admitted("bo", start), 20);
    assert_eq!(admitted("ana", start + Duration::from_secs(1)), 10);
}
