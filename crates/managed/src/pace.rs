//! How fast one identity may work, for a plugin that hides throttling behind a fixed pause.
//!
//! A call that takes that much longer than the quickest of its sort was probably throttled. The rate then falls at once,
//! and climbs back slowly at first, so that most of the time is spent just below the cloud's limit.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

pub const GOOGLE_FIRST_RETRY: Duration = Duration::from_millis(500);

/// Passes a second.
const FIRST_RATE: f64 = 4.0;
const LOWEST_RATE: f64 = 0.25;
/// A handful of objects never wait.
const BURST: f64 = 8.0;
const SLOWER: f64 = 0.8;
/// After being throttled nothing starts for this many seconds, so that the calls that are being repeated get through.
const PAUSE: f64 = 2.0;
/// What a call on time adds to the rate: just after being throttled, and when that is long ago.
const FASTER: (f64, f64) = (0.002, 0.2);
const LONG_AGO: Duration = Duration::from_secs(120);
/// A call that always takes longer is waiting for the cloud's work, and varies too much to tell anything.
const TELLING: Duration = Duration::from_secs(2);
/// One late call among this many is only the network.
const REMEMBERED_CALLS: u32 = 8;

#[derive(Debug)]
pub struct Pace {
    first_retry: Duration,
    rate: f64,
    /// Passes that may start at once, as of `counted`. Below zero, that many are waiting.
    tokens: f64,
    counted: Instant,
    slowed: Option<Instant>,
    /// A bit for each of the latest calls, set if it was late.
    late: u32,
    quickest: HashMap<String, Duration>,
}

impl Pace {
    /// `first_retry` is how long the plugin waits before it repeats a throttled call.
    pub fn new(first_retry: Duration, now: Instant) -> Self {
        Self {
            first_retry,
            rate: FIRST_RATE,
            tokens: BURST,
            counted: now,
            slowed: None,
            late: 0,
            quickest: HashMap::new(),
        }
    }

    /// Counts a pass that is about to call the cloud, and returns how long it has to wait.
    pub fn take(&mut self, now: Instant) -> Duration {
        let refilled = self.tokens + now.saturating_duration_since(self.counted).as_secs_f64() * self.rate;
        (self.tokens, self.counted) = (refilled.min(1.0 + BURST * self.confidence(now)) - 1.0, now);
        Duration::from_secs_f64((-self.tokens).max(0.0) / self.rate)
    }

    /// From 0, just after being throttled, to 1 when that is long ago.
    fn confidence(&self, now: Instant) -> f64 {
        self.slowed.map_or(1.0, |then| now.saturating_duration_since(then).div_duration_f64(LONG_AGO).powi(3).min(1.0))
    }

    /// `sort` is the same for calls that should take equally long.
    pub fn record(&mut self, sort: String, start: Instant, now: Instant) {
        let took = now.saturating_duration_since(start);
        let quickest = *self.quickest.entry(sort).and_modify(|it| *it = took.min(*it)).or_insert(took);
        // What began before the last change of pace says nothing about this one.
        if quickest > TELLING || self.slowed.is_some_and(|then| start < then) {
            return;
        }
        let is_late = took > quickest + self.first_retry.mul_f64(0.9);
        self.late = (self.late << 1 | u32::from(is_late)) & ((1 << REMEMBERED_CALLS) - 1);
        if self.late.count_ones() > 1 {
            self.rate = (self.rate * SLOWER).max(LOWEST_RATE);
            (self.slowed, self.late, self.tokens) = (Some(now), 0, self.tokens.min(0.0) - PAUSE * self.rate);
        } else if !is_late && self.tokens < 1.0 {
            // Only a rate that holds something back has been put to the test.
            self.rate += FASTER.0 + FASTER.1 * self.confidence(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeSet, VecDeque};

    use super::*;

    const RETRY: Duration = GOOGLE_FIRST_RETRY;
    const CALLS_IN_A_PASS: usize = 4;

    /// A backlog of passes, each a read of one call and a create of three, against a cloud that lets `limit` calls
    /// through in any second. Returns the seconds that they take, and the share of calls that were throttled.
    fn run(passes: usize, limit: usize) -> (f64, f64) {
        let (start, latency) = (Instant::now(), Duration::from_millis(10));
        let (mut pace, mut admitted, mut throttled, mut end) = (Pace::new(RETRY, start), VecDeque::new(), 0, start);
        // When, which pass, how many of its calls are done, how often this one was repeated, and when its step began.
        let mut due = BTreeSet::from([(start + pace.take(start), 1, 0, 0, start)]);
        while let Some((now, pass, done, repeats, began)) = due.pop_first() {
            if (done, repeats) == (0, 0) && pass < passes {
                let next = now + pace.take(now);
                due.insert((next, pass + 1, 0, 0, next));
            }
            while admitted.pop_front_if(|then| now - *then >= Duration::from_secs(1)).is_some() {}
            if admitted.len() == limit {
                throttled += 1;
                due.insert((now + latency + RETRY.mul_f64(1.6_f64.powi(repeats)), pass, done, repeats + 1, began));
                continue;
            }
            admitted.push_back(now);
            end = now + latency;
            if done == 0 || done + 1 == CALLS_IN_A_PASS {
                pace.record(done.to_string(), began, end);
            }
            due.extend((done + 1 < CALLS_IN_A_PASS).then_some((
                end,
                pass,
                done + 1,
                0,
                if done == 0 { end } else { began },
            )));
        }
        ((end - start).as_secs_f64(), throttled as f64 / (throttled + passes * CALLS_IN_A_PASS) as f64)
    }

    #[test]
    fn it_settles_just_below_the_limit_wherever_that_is() {
        for (limit, tolerated) in [(8, 0.2), (20, 0.06), (60, 0.06)] {
            let (seconds, throttled) = run(500, limit);
            let least = (500 * CALLS_IN_A_PASS / limit) as f64;
            assert!(seconds < least * 1.6 && throttled < tolerated, "at {limit}: {seconds} s, {throttled} throttled");
        }
    }

    #[test]
    fn without_a_limit_it_gets_out_of_the_way() {
        assert!(run(8, usize::MAX).0 < 0.1);
        assert!(run(1000, usize::MAX).0 < 15.0);
    }

    #[test]
    fn calls_that_are_always_slow_or_now_and_then_late_cost_nothing() {
        let now = Instant::now();
        let mut pace = Pace::new(RETRY, now);
        for call in 0..100 {
            pace.record("create a cluster".into(), now, now + Duration::from_secs(300 + call % 7 * 20));
            pace.record("read".into(), now, now + RETRY * u32::from(call % 10 == 9));
        }
        assert_eq!(pace.rate, FIRST_RATE);
    }
}
