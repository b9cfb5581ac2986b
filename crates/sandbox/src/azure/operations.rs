//! Asynchronous operations: a write returns at once, with a URL that says when it is over.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::Refusal;

/// Only the operations that take time or fail are kept, and only the latest of those.
const MAX_KEPT: usize = 10_000;

#[derive(Clone)]
pub struct Operation {
    pub ends: Instant,
    pub error: Option<Refusal>,
}

#[derive(Default)]
pub struct Operations {
    started: u64,
    kept: BTreeMap<u64, Operation>,
}

impl Operations {
    pub fn start(&mut self, duration: Duration, error: Option<Refusal>) -> u64 {
        self.started += 1;
        if !duration.is_zero() || error.is_some() {
            self.kept.insert(self.started, Operation { ends: Instant::now() + duration, error });
        }
        if self.kept.len() > MAX_KEPT {
            self.kept.pop_first();
        }
        self.started
    }

    /// `None` for one that succeeded at once.
    pub fn get(&self, number: u64) -> Option<Operation> {
        self.kept.get(&number).cloned()
    }
}
