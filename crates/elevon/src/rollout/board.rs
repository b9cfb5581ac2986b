//! How far each object has come.

use std::time::Duration;

use elevon_model::ObjectKey;
pub use elevon_sync::State;
use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Clone)]
pub struct Row {
    pub key: ObjectKey,
    pub state: State,
    /// When the state began, from the start of the rollout.
    pub since: Duration,
}

pub struct Board {
    pub start: Instant,
    rows: Mutex<Vec<Row>>,
    warnings: Mutex<Vec<String>>,
}

impl Board {
    pub fn new(keys: impl Iterator<Item = ObjectKey>) -> Self {
        let rows = keys.map(|key| Row { key, state: State::Unsent, since: Duration::ZERO });
        Self { start: Instant::now(), rows: Mutex::new(rows.collect()), warnings: Mutex::default() }
    }

    /// Returns the position of the new row.
    pub fn add(&self, key: ObjectKey) -> usize {
        let mut rows = self.rows.lock();
        rows.push(Row { key, state: State::Unsent, since: Duration::ZERO });
        rows.len() - 1
    }

    pub fn set(&self, position: usize, state: State) {
        let row = &mut self.rows.lock()[position];
        if row.state != state {
            (row.state, row.since) = (state, self.start.elapsed());
        }
    }

    pub fn warn(&self, warning: String) {
        self.warnings.lock().push(warning);
    }

    pub fn rows(&self) -> Vec<Row> {
        self.rows.lock().clone()
    }

    pub fn warnings(&self) -> Vec<String> {
        self.warnings.lock().clone()
    }

    pub fn has_refusals(&self) -> bool {
        self.rows.lock().iter().any(|row| matches!(row.state, State::Refused(_)))
    }
}
