//! The end of a pass: saying how it went, and when the next is due.

use std::time::Duration;

use elevon_managed::{Cause, Notice, Presence};
use elevon_model::{Conditions, Problem};

use super::{
    Next,
    glance::Rest,
    holds,
    pass::{Pass, Stop},
};
use crate::events::Event;

/// A failed write is tried again this often before it has to queue with the polls.
const PROMPT_RETRIES: u32 = 4;

impl Pass<'_> {
    pub async fn finish(mut self, outcome: Result<Next, Stop>) -> Next {
        let next = match self.conclude(outcome).await {
            Ok(next) => next,
            Err(Stop::Api(error)) if !error.is_not_found() && !error.is_conflict() => {
                tracing::warn!("{}: {}", self.key, self.redacted(&error.message));
                self.retry()
            }
            Err(Stop::Api(_)) => self.retry(),
            Err(Stop::Changed) => Next::Now,
            Err(_) => self.next_poll(),
        };
        // A passing error must not call the replacement off: users that have made way would be created again.
        if !self.making_way && (self.held.is_some() || self.deleting) {
            super::order::stop_making_way(self.cx, self.key);
        }
        next
    }

    async fn conclude(&mut self, outcome: Result<Next, Stop>) -> Result<Next, Stop> {
        self.memory.at_rest = false;
        let next = match outcome {
            Ok(_) if self.deleting && !self.is_finalized() => return Err(Stop::Moot),
            Ok(next) => Some(next),
            Err(Stop::Trouble(trouble)) => {
                self.report.trouble = Some(self.deepest(trouble));
                None
            }
            Err(Stop::Api(error)) if matches!(error.code, 400 | 403 | 413 | 422) => {
                self.object = self.stored.clone();
                let problem = Problem::new(format!("the API server refused a write: {error}"));
                self.report.trouble = Some(Cause::Publish.because(problem));
                None
            }
            Err(stop) => return Err(stop),
        };
        if self.cx.stopping.is_cancelled() && next.is_none() {
            // Its trouble may be only that the plugins have been told to stop.
            return Err(Stop::Moot);
        }
        self.save().await?;
        let was_ready = Conditions::of(&self.stored).is_true("Ready");
        let changed = self.tell().await?;
        if !was_ready && Conditions::of(&self.stored).is_true("Ready") {
            self.celebrate(false).await;
        }
        self.record_usage().await;

        let cause = self.report.trouble.as_ref().map(|trouble| trouble.cause);
        // An approval must outlast a passing error, or the person would have to give it again.
        if let Some(held) = &self.held {
            holds::withdraw(self.cx, self.key, held.as_deref()).await?;
        }
        // Each user that goes changes the message. One event is enough, and with thousands of them, a pass now and then.
        let still_in_use = cause == Some(Cause::InUse) && std::mem::replace(&mut self.memory.in_use, true);
        if still_in_use {
            self.turn = None;
            tokio::time::sleep(self.began.elapsed().min(Duration::from_millis(50)) * 4).await;
        }
        if let Some(trouble) = self.report.trouble.as_ref().filter(|_| changed && !still_in_use) {
            let Notice { reason, is_warning } = self.dialect.notice(&self.object, trouble.cause);
            let message = self.redacted(&trouble.problem.to_string());
            if !trouble.cause.is_waiting() {
                tracing::warn!("{}: {message}", self.key);
            }
            let event = if is_warning { Event::warning } else { Event::normal };
            event(&self.object, reason, &message).send(self.cx).await;
        }
        self.memory.at_rest = cause.is_none() && self.report.presence == Some(Presence::Exists);
        let agreed = self.agreed.take().filter(|_| self.memory.at_rest && !self.world.is_unwatched());
        self.memory.rest = agreed.map(|resource| Rest { interval: self.interval, resource, glances: 0 });
        Ok(match (cause, next) {
            (Some(Cause::Access | Cause::Observe | Cause::Publish | Cause::Failed(_)), None) => self.retry(),
            (_, next) => {
                self.memory.failures *= u32::from(!self.memory.at_rest);
                next.unwrap_or_else(|| self.next_poll())
            }
        })
    }

    fn retry(&mut self) -> Next {
        self.memory.failures = self.memory.failures.saturating_add(1);
        let delay =
            self.began.elapsed() + self.backoff.after(self.memory.failures).mul_f64(1.0 + 0.1 * fastrand::f64());
        let was_read = self.report.trouble.as_ref().is_some_and(|trouble| trouble.cause == Cause::Observe);
        if self.memory.failures <= PROMPT_RETRIES && !was_read { Next::Soon(delay) } else { Next::After(delay) }
    }
}
