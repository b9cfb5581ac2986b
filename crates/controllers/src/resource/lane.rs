//! One credential's share of the work. Polls are few and paced; edits go ahead of them.

use std::{sync::Arc, time::Duration};

use elevon_managed::Budget;
use tokio::{
    sync::{Mutex, OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep_until},
};

const POLLS_AT_ONCE: usize = 8;
/// Also bounds memory: an object is parsed only once it has its turn.
const EDITS_AT_ONCE: usize = 64;
/// However strained the account, someone is watching an edit.
const WIDEST_GAP_OF_EDITS: Duration = Duration::from_millis(500);

pub struct Lane {
    pub budget: parking_lot::Mutex<Budget>,
    polls: Gate,
    edits: Gate,
}

/// Held for a pass, but not through a long wait for the cloud.
pub struct Turn {
    _seat: Option<OwnedSemaphorePermit>,
}

struct Gate {
    seats: Arc<Semaphore>,
    /// When the last one went through. The lock is fair, so waiting for it is the queue.
    last: Mutex<Option<Instant>>,
}

impl Lane {
    pub fn new(reads_per_second: u32) -> Self {
        let gate = |seats| Gate { seats: Semaphore::new(seats).into(), last: Mutex::default() };
        Self { budget: Budget::new(reads_per_second).into(), polls: gate(POLLS_AT_ONCE), edits: gate(EDITS_AT_ONCE) }
    }

    pub async fn poll(&self) -> Turn {
        self.polls.enter(|| self.budget.lock().gap()).await
    }

    pub async fn edit(&self) -> Turn {
        let gap = || {
            Some(self.budget.lock())
                .filter(|it| it.is_strained())
                .map_or(Duration::ZERO, |it| it.gap().min(WIDEST_GAP_OF_EDITS))
        };
        self.edits.enter(gap).await
    }
}

impl Gate {
    async fn enter(&self, gap: impl Fn() -> Duration) -> Turn {
        let mut last = self.last.lock().await;
        let seat = self.seats.clone().acquire_owned().await.ok();
        if let Some(due) = last.map(|last| last + gap()).filter(|due| *due > Instant::now()) {
            sleep_until(due).await;
        }
        *last = Some(Instant::now());
        Turn { _seat: seat }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn polls_are_paced_and_edits_overtake_them() {
        let (lane, start) = (Arc::new(Lane::new(10)), Instant::now());
        let polls = tokio::spawn({
            let lane = lane.clone();
            async move { futures::future::join_all((0..51).map(async |_| drop(lane.poll().await))).await }
        });
        tokio::time::sleep(Duration::from_secs(1)).await;
        lane.edit().await;
        assert_eq!(start.elapsed(), Duration::from_secs(1));
        polls.await.unwrap();
        assert_eq!(start.elapsed(), Duration::from_secs(5));
    }
}
