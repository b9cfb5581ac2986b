use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Serialize;

use crate::cloud::Call;
use crate::fault::matches;

/// A plugin that polls without a pause must not fill the memory.
const MAX_ENTRIES: usize = 100_000;

/// A request to change something.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Write {
    /// When it was carried out or refused.
    pub time: Timestamp,
    pub method: String,
    pub id: String,
    /// The client id of a service principal, or the email of a service account.
    pub identity: String,
    pub status: u16,
    /// Whether it made a resource that was not there.
    pub created: bool,
}

/// Requests since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Requests for a token. A plugin makes at least one when it starts.
    pub logins: u64,
    /// GETs, and the POSTs that only ask, such as for a cluster's credentials.
    pub reads: u64,
    pub writes: u64,
    /// The reads and writes that were answered with 429.
    pub throttled: u64,
}

#[derive(Default)]
pub struct Journal {
    writes: VecDeque<Write>,
    counts: Counts,
    /// By method, path and identity: when the first came, and how many have.
    by_request: HashMap<(String, String, String), (Timestamp, u64)>,
    /// Calls a second.
    pub rate_limit: Option<usize>,
    /// When each call of the last second was let through, while there is a limit.
    admitted: VecDeque<Instant>,
}

impl Journal {
    pub fn count_login(&mut self) {
        self.counts.logins += 1;
    }

    pub fn count_throttled(&mut self) {
        self.counts.throttled += 1;
    }

    /// Says whether the call is within the rate limit.
    pub fn count(&mut self, call: &Call<'_>) -> bool {
        *(if call.is_write { &mut self.counts.writes } else { &mut self.counts.reads }) += 1;
        let request = (call.method.into(), call.path.to_lowercase(), call.identity.into());
        if self.by_request.len() < MAX_ENTRIES || self.by_request.contains_key(&request) {
            self.by_request.entry(request).or_insert((Timestamp::now(), 0)).1 += 1;
        }
        let Some(limit) = self.rate_limit else { return true };
        while self.admitted.pop_front_if(|then| then.elapsed() >= Duration::from_secs(1)).is_some() {}
        let is_within = self.admitted.len() < limit;
        self.admitted.extend(is_within.then(Instant::now));
        is_within
    }

    pub fn record(&mut self, write: Write) {
        if self.writes.len() == MAX_ENTRIES {
            self.writes.pop_front();
        }
        self.writes.push_back(write);
    }

    pub fn writes(&self) -> Vec<Write> {
        self.writes.iter().cloned().collect()
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn requests(&self, method: &str, pattern: &str) -> u64 {
        let matching =
            self.by_request.iter().filter(|((was, path, _), _)| matches(method, was) && matches(pattern, path));
        matching.map(|(_, (_, count))| count).sum()
    }

    pub fn callers(&self, pattern: &str) -> BTreeSet<String> {
        let matching = self.by_request.keys().filter(|(_, path, _)| matches(pattern, path));
        matching.map(|(_, _, identity)| identity.clone()).collect()
    }

    pub fn first_request(&self, pattern: &str) -> Option<Timestamp> {
        self.by_request.iter().filter(|((_, path, _), _)| matches(pattern, path)).map(|(_, (first, _))| *first).min()
    }
}
