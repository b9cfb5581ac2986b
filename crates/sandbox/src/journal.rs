use std::collections::{HashMap, VecDeque};

use jiff::Timestamp;
use serde::Serialize;

use crate::fault::matches;

/// A plugin that polls without a pause must not fill the memory.
const MAX_ENTRIES: usize = 100_000;

/// A PUT, PATCH or DELETE.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Write {
    /// When it was carried out or refused.
    pub time: Timestamp,
    pub method: String,
    pub id: String,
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
}

#[derive(Default)]
pub struct Journal {
    writes: VecDeque<Write>,
    counts: Counts,
    /// By method and path: when the first came, and how many have.
    by_request: HashMap<(String, String), (Timestamp, u64)>,
}

pub fn is_write(method: &str) -> bool {
    matches!(method, "PUT" | "PATCH" | "DELETE")
}

impl Journal {
    pub fn count_login(&mut self) {
        self.counts.logins += 1;
    }

    pub fn count(&mut self, method: &str, path: &str) {
        *(if is_write(method) { &mut self.counts.writes } else { &mut self.counts.reads }) += 1;
        let request = (method.into(), path.to_lowercase());
        if self.by_request.len() < MAX_ENTRIES || self.by_request.contains_key(&request) {
            self.by_request.entry(request).or_insert((Timestamp::now(), 0)).1 += 1;
        }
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
        let matching = self.by_request.iter().filter(|((was, path), _)| matches(method, was) && matches(pattern, path));
        matching.map(|(_, (_, count))| count).sum()
    }

    pub fn first_request(&self, pattern: &str) -> Option<Timestamp> {
        self.by_request.iter().filter(|((_, path), _)| matches(pattern, path)).map(|(_, (first, _))| *first).min()
    }
}
