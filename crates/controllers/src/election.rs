//! Of the processes that have a component, the one that holds its Lease does the work.
//!
//! Three things keep a leader that has lost its leases from writing. It starts no write once they may be `TRUSTED_FOR`
//! old. If one is under way, it exits before they can run out. And if it is frozen, the kernel ends it then, which ends its plugins too.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use elevon_model::{FixedKind, ObjectKey, SYSTEM_NAMESPACE, json::digest};
use futures::future::try_join_all;
use jiff::Timestamp;
use nix::{
    sys::{
        signal::{SigEvent, SigevNotify, Signal},
        timer::{Expiration, Timer, TimerSetTimeFlags},
    },
    time::ClockId,
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{ApiError, Endpoint, context::Context};

pub const LEASE: FixedKind = FixedKind::new("coordination.k8s.io", "v1", "Lease");
/// What another process waits, from when it last saw a lease change.
const DURATION: Duration = Duration::from_secs(15);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const TRUSTED_FOR: Duration = Duration::from_secs(10);
const EXIT_AFTER: Duration = Duration::from_secs(13);
const KILLED_AFTER: Duration = Duration::from_secs(14);
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Long, for an overloaded server, and yet there is time for a second try.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(6);
/// Beyond `--drain-timeout`: for interrupting the last writes, and storing what they have made.
const AFTER_DRAIN: Duration = Duration::from_secs(15);
const OURS: &str = "elevon.dev/lease";
/// On the lease of a leader that is leaving: the digests of the objects that it is still writing to.
const FINISHING: &str = "elevon.dev/finishing";

#[derive(Clone)]
pub struct Candidate {
    /// The same for two processes only if one has certainly ended before the other began.
    pub identity: String,
    pub drain_timeout: Duration,
}

fn endpoint() -> Endpoint {
    Endpoint::from(LEASE).filtered("labelSelector=elevon.dev%2Flease")
}

fn key(name: &str) -> ObjectKey {
    LEASE.group_kind().object(Some(SYSTEM_NAMESPACE), name)
}

fn now() -> String {
    format!("{:.6}", Timestamp::now())
}

async fn in_time<T>(request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    timeout(REQUEST_TIMEOUT, request).await.map_err(ApiError::unanswered)?
}

/// Clocks differ between machines, so a lease runs out by the observer's own.
#[derive(Default)]
struct Sightings(HashMap<String, (Value, Instant)>);

impl Sightings {
    async fn look(&mut self, cx: &Context) -> Result<(), ApiError> {
        let (at, mut listed) = (endpoint(), Vec::new());
        in_time(cx.api.list(&at, Some(SYSTEM_NAMESPACE), |lease| listed.push(lease))).await?;
        let seen = |lease: Value| {
            let name = at.key_of(&lease).name.to_string();
            let since = self.0.get(&name).filter(|(old, _)| *old == lease).map_or_else(Instant::now, |it| it.1);
            (name, (lease, since))
        };
        self.0 = listed.into_iter().map(seen).collect();
        Ok(())
    }

    fn holder(&self, name: &str) -> Option<&str> {
        let (lease, since) = self.0.get(name)?;
        let duration = Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or_default());
        lease["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty() && since.elapsed() < duration)
    }
}

/// The leases of a leader, as it has last written them.
pub struct Term {
    cx: Arc<Context>,
    candidate: Candidate,
    leases: Vec<Value>,
    /// From before the requests that last renewed them all.
    renewed: Instant,
}

/// Returns once every lease is this process's. `standing_by` fires if that takes more than a moment.
pub async fn campaign(cx: &Arc<Context>, candidate: &Candidate, standing_by: &CancellationToken) -> Term {
    let (names, mut sightings, mut told) =
        (Vec::from_iter(cx.duty.components().map(|it| format!("elevon-{it}"))), Sightings::default(), String::new());
    loop {
        let attempt = async {
            sightings.look(cx).await.map_err(|error| error.message)?;
            let other = names
                .iter()
                .find_map(|name| Some((name, sightings.holder(name).filter(|it| *it != candidate.identity)?)));
            if let Some((name, holder)) = other {
                return Err(format!("{holder} holds the Lease {name}"));
            }
            // In order, so that of two candidates only the one that gets the first goes on.
            let (renewed, mut leases) = (Instant::now(), Vec::new());
            for name in &names {
                leases.push(
                    in_time(take(cx, candidate, name, sightings.0.get(name).map(|it| &it.0)))
                        .await
                        .map_err(|error| error.message)?,
                );
            }
            // The last leader lists what it is finishing before it lets go.
            sightings.look(cx).await.map_err(|error| error.message)?;
            Ok(Term { cx: cx.clone(), candidate: candidate.clone(), leases, renewed })
        };
        match attempt.await {
            Ok(term) => {
                cx.duty.fence.send_replace(Some(term.renewed + TRUSTED_FOR));
                respect_what_is_finishing(cx, candidate, sightings);
                return term;
            }
            Err(why) if why != told => {
                tracing::info!("standing by: {why}");
                told = why;
            }
            Err(_) => {}
        }
        standing_by.cancel();
        sleep(LOOK_EVERY).await;
    }
}

async fn take(cx: &Context, candidate: &Candidate, name: &str, old: Option<&Value>) -> Result<Value, ApiError> {
    let mut lease = new_lease(name, candidate, DURATION);
    let Some(old) = old else { return cx.api.create(&endpoint(), &lease).await };
    lease["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"].clone();
    lease["spec"]["leaseTransitions"] = (old["spec"]["leaseTransitions"].as_u64().unwrap_or_default() + 1).into();
    cx.api.patch(&endpoint(), &key(name), &lease).await
}

fn new_lease(name: &str, candidate: &Candidate, duration: Duration) -> Value {
    let mut lease = LEASE.named(Some(SYSTEM_NAMESPACE), name);
    lease["metadata"]["labels"] = json!({OURS: "true"});
    lease["spec"] = json!({"holderIdentity": candidate.identity, "leaseDurationSeconds": duration.as_secs(), "acquireTime": now(), "renewTime": now()});
    lease
}

fn respect_what_is_finishing(cx: &Arc<Context>, candidate: &Candidate, mut sightings: Sightings) {
    let mut pending = Vec::new();
    for (name, (lease, _)) in &sightings.0 {
        let Some(objects) = lease["metadata"]["annotations"][FINISHING].as_str() else { continue };
        let finished = CancellationToken::new();
        cx.duty.finishing.lock().extend(objects.split(',').map(|object| (object.into(), finished.clone())));
        pending.push((name.clone(), finished));
    }
    let (cx, identity) = (cx.clone(), candidate.identity.clone());
    tokio::spawn(async move {
        while !pending.is_empty() {
            let over: Vec<_> =
                pending.extract_if(.., |(name, _)| sightings.holder(name).is_none_or(|it| it == identity)).collect();
            for (name, finished) in over {
                finished.cancel();
                let _ = cx.api.delete(&endpoint(), &key(&name)).await;
            }
            sleep(LOOK_EVERY).await;
            let _ = sightings.look(&cx).await;
        }
    });
}

impl Term {
    /// Renews the leases until Elevon stops, then hands over, and returns once the last write is over. If they cannot be
    /// renewed while a write is under way, it ends the process.
    pub async fn serve(mut self) {
        let (cx, dead_man) = (self.cx.clone(), DeadMan::start());
        let mut handed_over = false;
        while !handed_over {
            dead_man.kill_at(Some(self.renewed + KILLED_AFTER));
            cx.stopping.run_until_cancelled(sleep(RENEW_EVERY.saturating_sub(self.renewed.elapsed()))).await;
            if timeout(EXIT_AFTER.saturating_sub(self.renewed.elapsed()), self.keep_trying()).await.is_err() {
                if !cx.duty.writing().is_empty() {
                    resign("its leases could not be renewed in time");
                }
                // None can begin now, so an outage of the API server can be sat out.
                dead_man.kill_at(None);
                tracing::warn!("the leases may have run out. Nothing is written to a cloud until they are renewed");
                match cx.stopping.run_until_cancelled(self.keep_trying()).await {
                    Some(()) => continue,
                    None => return,
                }
            }
            if cx.stopping.is_cancelled() {
                handed_over = self.hand_over(&dead_man).await.is_ok();
                sleep(if handed_over { Duration::ZERO } else { LOOK_EVERY }).await;
            }
        }
        cx.writes.wait().await;
        let _ = in_time(cx.api.delete(&endpoint(), &key(&self.finishing_name()))).await;
    }

    async fn keep_trying(&mut self) {
        let mut told = false;
        while let Err(error) = self.renew().await {
            if !std::mem::replace(&mut told, true) {
                tracing::warn!("cannot renew the leases: {error}");
            }
            sleep(LOOK_EVERY * 2).await;
        }
    }

    async fn renew(&mut self) -> Result<(), ApiError> {
        let (began, identity) = (Instant::now(), &self.candidate.identity);
        let renew = async |lease: &Value| {
            let (at, mut lease) = (endpoint(), lease.clone());
            loop {
                let patch = json!({"metadata": {"resourceVersion": lease["metadata"]["resourceVersion"]}, "spec": {"renewTime": now()}});
                match self.cx.api.patch(&at, &at.key_of(&lease), &patch).await {
                    // Perhaps only the answer to the last renewal was lost.
                    Err(error) if error.is_conflict() || error.is_not_found() => {
                        match self.cx.api.get(&at, &at.key_of(&lease)).await? {
                            Some(now) if now["spec"]["holderIdentity"] == *identity => lease = now,
                            _ => resign("one of its leases has been taken or deleted"),
                        }
                    }
                    renewed => return renewed,
                }
            }
        };
        self.leases = in_time(try_join_all(self.leases.iter().map(renew))).await?;
        self.renewed = began;
        self.cx.duty.fence.send_replace(Some(began + TRUSTED_FOR));
        Ok(())
    }

    fn finishing_name(&self) -> String {
        format!("elevon-finishing-{}", digest(&self.candidate.identity))
    }

    /// Lets the next leader start at once, on everything but what is being written.
    async fn hand_over(&mut self, dead_man: &DeadMan) -> Result<(), ApiError> {
        let (api, at, writing, began) = (&self.cx.api, endpoint(), self.cx.duty.writing(), Instant::now());
        let duration = self.candidate.drain_timeout + AFTER_DRAIN;
        if !writing.is_empty() {
            let mut finishing = new_lease(&self.finishing_name(), &self.candidate, duration);
            finishing["metadata"]["annotations"] = json!({FINISHING: writing.join(",")});
            in_time(api.apply(&at, &finishing, crate::Applying::by("elevon"))).await?;
        }
        let until = began + duration - (DURATION - KILLED_AFTER) * 2;
        dead_man.kill_at(Some(until));
        self.cx.duty.fence.send_replace(Some(until));
        let release = async |lease: &Value| {
            let patch = json!({"metadata": {"resourceVersion": lease["metadata"]["resourceVersion"]}, "spec": {"holderIdentity": null}});
            api.patch(&at, &at.key_of(lease), &patch).await
        };
        // One that cannot be released runs out.
        let _ = in_time(try_join_all(self.leases.iter().map(release))).await;
        Ok(())
    }
}

/// At once, since even an orderly stop would let writes go on. Whoever leads next recovers as after a crash.
fn resign(why: &str) -> ! {
    tracing::error!("Elevon stops, because {why}");
    std::process::exit(1)
}

/// A timer of the kernel's that sends SIGKILL, which reaches even a process that is stopped.
struct DeadMan(std::sync::mpsc::Sender<Option<Instant>>);

impl DeadMan {
    fn start() -> Self {
        let (deadlines, received) = std::sync::mpsc::channel::<Option<Instant>>();
        // A timer cannot move between threads.
        std::thread::spawn(move || {
            let kill = SigEvent::new(SigevNotify::SigevSignal { signal: Signal::SIGKILL, si_value: 0 });
            let keep = || {
                let mut timer = Timer::new(ClockId::CLOCK_BOOTTIME, kill)?;
                received.iter().try_for_each(|deadline| {
                    // Zero disarms it.
                    let left = deadline.map_or(Duration::ZERO, |at| {
                        at.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1))
                    });
                    timer.set(Expiration::OneShot(left.into()), TimerSetTimeFlags::empty())
                })
            };
            if let Err(error) = keep() {
                resign(&format!("it cannot set the timer that guards its leases: {error}"));
            }
        });
        Self(deadlines)
    }

    fn kill_at(&self, deadline: Option<Instant>) {
        let _ = self.0.send(deadline);
    }
}
