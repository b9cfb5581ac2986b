//! How often to call the cloud: a [`Budget`] for each account, and a [`Backoff`] for each object.

use std::time::Duration;

/// A read this slow was probably throttled: plugins retry a 429 themselves, and never tell.
const SLOW: Duration = Duration::from_secs(3);
/// Fewer failures in a row are the objects' own, not the account's.
const FAILURES_OF_THE_ACCOUNT: u32 = 5;
const WIDEST_GAP: Duration = Duration::from_secs(5);

/// The gap between reads of one account. It doubles under strain and closes again as reads succeed.
#[derive(Clone, Debug)]
pub struct Budget {
    narrowest: Duration,
    gap: Duration,
    failures: u32,
}

impl Budget {
    pub fn new(reads_per_second: u32) -> Self {
        let gap = Duration::from_secs(1) / reads_per_second.max(1);
        Self { narrowest: gap, gap, failures: 0 }
    }

    pub fn gap(&self) -> Duration {
        self.gap
    }

    /// Under strain, users' edits are paced as well as polls.
    pub fn is_strained(&self) -> bool {
        self.gap > self.narrowest
    }

    pub fn failed(&mut self) {
        self.record(false, Duration::ZERO, None);
    }

    /// `usual` is how long this resource took to read before, since some types are always slow.
    pub fn record(&mut self, succeeded: bool, took: Duration, usual: Option<Duration>) {
        self.failures = if succeeded { 0 } else { self.failures.saturating_add(1) };
        let slow = took > SLOW + usual.unwrap_or(SLOW) * 2;
        if slow || self.failures >= FAILURES_OF_THE_ACCOUNT {
            self.gap = (self.gap * 2).min(WIDEST_GAP.max(self.narrowest));
        } else if succeeded {
            self.gap = (self.gap * 2 / 3).max(self.narrowest);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { first: Duration::from_secs(1), longest: Duration::from_secs(60) }
    }
}

impl Backoff {
    /// For an update that changes nothing, which only a person or a new plugin can mend.
    pub const FUTILE: Self = Self { first: Duration::from_secs(60), longest: Duration::from_secs(6 * 3600) };

    pub fn after(self, failures: u32) -> Duration {
        self.first.saturating_mul(1 << failures.saturating_sub(1).min(20)).min(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUICK: Duration = Duration::from_millis(50);

    #[test]
    fn a_failing_account_slows_down_and_recovers() {
        let mut budget = Budget::new(20);
        (0..20).for_each(|_| budget.record(false, QUICK, None));
        assert_eq!(budget.gap(), WIDEST_GAP);
        (0..12).for_each(|_| budget.record(true, QUICK, None));
        assert!(!budget.is_strained());
    }

    #[test]
    fn broken_objects_among_healthy_ones_cost_the_account_nothing() {
        let mut budget = Budget::new(20);
        (0..100).for_each(|call| budget.record(call % 3 == 0, QUICK, None));
        assert!(!budget.is_strained());
    }

    #[test]
    fn slow_means_slower_than_usual() {
        let mut budget = Budget::new(20);
        budget.record(true, Duration::from_secs(8), Some(Duration::from_secs(7)));
        assert!(!budget.is_strained());
        budget.record(true, Duration::from_secs(4), Some(QUICK));
        assert!(budget.is_strained());
    }

    #[test]
    fn backoff_doubles_up_to_its_limit() {
        assert_eq!([1, 2, 3, 7, u32::MAX].map(|n| Backoff::default().after(n).as_secs()), [1, 2, 4, 60, 60]);
    }
}
