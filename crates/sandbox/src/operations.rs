//! Asynchronous operations: a write returns at once, with a name under which to ask whether it is over.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use crate::{Effect, Refusal, World};

/// Only the latest operations are kept.
const MAX_KEPT: usize = 10_000;
/// Told not to pause, a plugin polls as fast as it is answered. So the answer waits instead.
const POLL_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Operation {
    ends: Instant,
    pub error: Option<Refusal>,
    /// What it yields once it has succeeded.
    pub response: Value,
}

impl Operation {
    /// One that is over at once, unless a fault says otherwise.
    pub fn new(effect: Option<&Effect>) -> Self {
        let (duration, error) = match effect {
            Some(Effect::SlowOperation(milliseconds)) => (Duration::from_millis(*milliseconds), None),
            Some(Effect::FailOperation(code)) => (Duration::ZERO, Some(Refusal::injected(400, code))),
            _ => (Duration::ZERO, None),
        };
        Self { ends: Instant::now() + duration, error, response: Value::Null }
    }

    pub fn is_running(&self) -> bool {
        self.ends > Instant::now()
    }

    pub async fn end(&self) {
        sleep_until(self.ends).await;
    }
}

#[derive(Default)]
pub struct Operations {
    started: u64,
    kept: BTreeMap<u64, Operation>,
}

impl Operations {
    pub fn start(&mut self, operation: Operation) -> u64 {
        self.started += 1;
        self.kept.insert(self.started, operation);
        if self.kept.len() > MAX_KEPT {
            self.kept.pop_first();
        }
        self.started
    }
}

impl World {
    /// An operation that is no longer kept has succeeded.
    pub(crate) async fn poll(&self, number: u64) -> Operation {
        let operation = self.operations.lock().kept.get(&number).cloned().unwrap_or_else(|| Operation::new(None));
        if operation.is_running() {
            _ = tokio::time::timeout(POLL_PAUSE, operation.end()).await;
        }
        operation
    }
}
