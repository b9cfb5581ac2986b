//! Who runs, who waits and who has to leave. It has no processes and no clock.
//!
//! While there is room, everyone gets a seat. In a full pool, launches wait in the order of their first request, and
//! all requests for one launch are served together. A seat is freed for them by a process that is idle, or by one whose
//! turn is over: that one takes no new leases until its last is returned.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::Key;

/// A start costs about a second, so a busy process keeps its seat for several.
const TURN: Duration = Duration::from_secs(5);
/// One lease often follows another at once.
const LINGER: Duration = Duration::from_millis(100);
/// A lease this old is probably a long apply. Waiting for it would only hold up the process's other users.
const LONG_LEASE: Duration = Duration::from_secs(10);

pub type SeatId = u64;
pub type LeaseId = u64;

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Start(SeatId, Key),
    /// Give a lease to everyone who waits for this key.
    Admit(SeatId, Key),
    Stop(SeatId),
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Starting,
    Serving,
    /// It stops as soon as it has no leases.
    Retired,
    Stopping,
}

struct Seat {
    key: Key,
    phase: Phase,
    /// When it first gave a lease.
    turn_began: Option<Instant>,
    last_used: Instant,
    /// When each began; the first is the oldest.
    leases: BTreeMap<LeaseId, Instant>,
}

pub struct Roster {
    capacity: usize,
    idle_timeout: Duration,
    seats: BTreeMap<SeatId, Seat>,
    /// The keys that someone waits for, oldest first.
    waiting: VecDeque<Key>,
    next_id: u64,
}

impl Seat {
    fn is_open_to(&self, key: &Key) -> bool {
        self.key == *key && matches!(self.phase, Phase::Starting | Phase::Serving)
    }

    fn is_idle_for(&self, duration: Duration, now: Instant) -> bool {
        self.leases.is_empty() && now - self.last_used >= duration
    }

    /// Whether it has had its turn, and would be free soon if it took no new leases.
    fn can_make_way(&self, now: Instant) -> bool {
        self.turn_began.is_some_and(|began| now - began >= TURN)
            && self.leases.values().next().is_none_or(|began| now - *began < LONG_LEASE)
    }
}

impl Roster {
    pub fn new(capacity: usize, idle_timeout: Duration) -> Self {
        Self { capacity: capacity.max(1), idle_timeout, seats: BTreeMap::new(), waiting: VecDeque::new(), next_id: 0 }
    }

    pub fn request(&mut self, key: Key) {
        if !self.waiting.contains(&key) {
            self.waiting.push_back(key);
        }
    }

    pub fn withdraw(&mut self, key: &Key) {
        self.waiting.retain(|waiting| waiting != key);
    }

    pub fn started(&mut self, id: SeatId, now: Instant) {
        if let Some(seat) = self.seats.get_mut(&id).filter(|seat| seat.phase == Phase::Starting) {
            (seat.phase, seat.last_used) = (Phase::Serving, now);
        }
    }

    pub fn ended(&mut self, id: SeatId) {
        self.seats.remove(&id);
    }

    pub fn lend(&mut self, id: SeatId, now: Instant) -> LeaseId {
        self.next_id += 1;
        if let Some(seat) = self.seats.get_mut(&id) {
            seat.turn_began.get_or_insert(now);
            seat.leases.insert(self.next_id, now);
        }
        self.next_id
    }

    pub fn give_back(&mut self, id: SeatId, lease: LeaseId, now: Instant) {
        if let Some(seat) = self.seats.get_mut(&id) {
            seat.leases.remove(&lease);
            seat.last_used = now;
        }
    }

    pub fn retire(&mut self, chosen: impl Fn(SeatId, &Key) -> bool) {
        for (_, seat) in
            self.seats.iter_mut().filter(|(id, seat)| seat.phase != Phase::Stopping && chosen(**id, &seat.key))
        {
            seat.phase = Phase::Retired;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.seats.is_empty()
    }

    /// What to do now. The roster takes it as done.
    pub fn advance(&mut self, now: Instant) -> Vec<Action> {
        let mut actions = Vec::new();
        let mut unseated = 0_usize;
        for key in &self.waiting {
            if self.seats.values().any(|seat| seat.is_open_to(key)) {
                continue;
            }
            if self.seats.len() == self.capacity {
                unseated += 1;
                continue;
            }
            self.next_id += 1;
            let seat =
                Seat { key: *key, phase: Phase::Starting, turn_began: None, last_used: now, leases: BTreeMap::new() };
            self.seats.insert(self.next_id, seat);
            actions.push(Action::Start(self.next_id, *key));
        }

        let is_leaving =
            |seat: &Seat| seat.phase == Phase::Stopping || (seat.phase == Phase::Retired && seat.leases.is_empty());
        let mut to_free = unseated.saturating_sub(self.seats.values().filter(|seat| is_leaving(seat)).count());
        let mut seats: Vec<_> = self.seats.iter_mut().collect();
        seats.sort_by_key(|(_, seat)| (!seat.leases.is_empty(), seat.last_used));
        for (&id, seat) in seats {
            let is_wanted = self.waiting.contains(&seat.key);
            let makes_way = seat.phase == Phase::Serving
                && to_free > 0
                && (seat.can_make_way(now) || (!is_wanted && seat.is_idle_for(LINGER, now)));
            to_free -= usize::from(makes_way);
            let stops = match seat.phase {
                Phase::Starting | Phase::Stopping => false,
                Phase::Retired => seat.leases.is_empty(),
                Phase::Serving if makes_way => seat.leases.is_empty(),
                Phase::Serving if is_wanted => {
                    self.waiting.retain(|key| *key != seat.key);
                    actions.push(Action::Admit(id, seat.key));
                    false
                }
                Phase::Serving => seat.is_idle_for(self.idle_timeout, now),
            };
            if stops {
                seat.phase = Phase::Stopping;
                actions.push(Action::Stop(id));
            }
        }
        actions
    }

    /// When time alone may next change the outcome of [`Self::advance`].
    pub fn next_look(&self, now: Instant) -> Option<Instant> {
        if !self.waiting.is_empty() {
            return Some(now + LINGER);
        }
        let idle = self.seats.values().filter(|seat| seat.phase == Phase::Serving && seat.leases.is_empty());
        idle.map(|seat| seat.last_used + self.idle_timeout).min()
    }
}

#[cfg(test)]
mod tests {
    use super::Action::{Admit, Start, Stop};
    use super::*;

    const A: Key = [1; 32];
    const B: Key = [2; 32];
    const C: Key = [3; 32];
    const IDLE: Duration = Duration::from_secs(600);

    /// A pool of one seat, in which `A` holds a lease.
    fn busy() -> (Roster, SeatId, LeaseId, Instant) {
        let (mut roster, now) = (Roster::new(1, IDLE), Instant::now());
        roster.request(A);
        roster.request(A);
        assert_eq!(roster.advance(now), [Start(1, A)]);
        roster.started(1, now);
        assert_eq!(roster.advance(now), [Admit(1, A)]);
        let lease = roster.lend(1, now);
        (roster, 1, lease, now)
    }

    #[test]
    fn a_leased_process_is_never_stopped() {
        let (mut roster, seat, lease, start) = busy();
        roster.request(B);
        roster.retire(|_, key| *key == A);
        assert_eq!(roster.advance(start + IDLE * 2), []);
        roster.give_back(seat, lease, start + IDLE * 2);
        assert_eq!(roster.advance(start + IDLE * 2), [Stop(seat)]);
    }

    #[test]
    fn a_busy_process_has_its_turn_and_then_queues_behind_the_others() {
        let (mut roster, seat, lease, start) = busy();
        [B, C, A].into_iter().for_each(|key| roster.request(key));
        assert_eq!(roster.advance(start), [Admit(seat, A)]);

        let later = start + TURN;
        roster.request(A);
        assert_eq!(roster.advance(later), []);
        roster.give_back(seat, lease, later);
        assert_eq!(roster.advance(later), [Stop(seat)]);
        roster.ended(seat);
        assert!(matches!(roster.advance(later)[..], [Start(_, B)]));
        assert_eq!(roster.waiting, [B, C, A]);
    }

    #[test]
    fn a_long_apply_does_not_hold_up_its_own_process() {
        let (mut roster, seat, _, start) = busy();
        [B, A].into_iter().for_each(|key| roster.request(key));
        assert_eq!(roster.advance(start + LONG_LEASE), [Admit(seat, A)]);
    }

    #[test]
    fn an_idle_process_leaves_early_only_for_another() {
        for (other, leaves_after) in [(None, IDLE), (Some(B), LINGER)] {
            let (mut roster, seat, lease, start) = busy();
            roster.give_back(seat, lease, start);
            other.into_iter().for_each(|key| roster.request(key));
            assert_eq!(roster.advance(start), []);
            assert_eq!(roster.next_look(start), Some(start + leaves_after));
            assert_eq!(roster.advance(start + leaves_after), [Stop(seat)]);
        }
    }
}
