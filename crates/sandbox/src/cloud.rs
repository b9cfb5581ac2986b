//! What the two stand-ins share: how a call is counted, limited, failed and recorded, and the portal's view of a store.

use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use parking_lot::{MappedMutexGuard, MutexGuard};
use serde_json::Value;

use crate::{Effect, World, Write};

/// An error, which each cloud words in its own form.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub code: String,
    pub message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.into(), message: message.into() }
    }

    pub fn not_found(id: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, "ResourceNotFound", format!("{id} was not found."))
    }

    pub fn injected(status: u16, code: &str) -> Self {
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
        Self::new(status, code, "The sandbox was told to fail this request.")
    }
}

/// A cloud's resources, as someone in its portal reads and changes them.
pub trait Resources {
    fn ids(&self) -> Vec<String>;
    fn get(&self, id: &str) -> Option<Value>;
    /// Creates or replaces a resource, and returns it.
    fn put(&mut self, id: &str, resource: Value) -> Result<Value, Refusal>;
    fn delete(&mut self, id: &str) -> Result<(), Refusal>;

    /// Applies a JSON merge patch.
    fn edit(&mut self, id: &str, patch: &Value) -> Result<Value, Refusal> {
        let mut resource = self.get(id).ok_or_else(|| Refusal::not_found(id))?;
        json_patch::merge(&mut resource, patch);
        self.put(id, resource)
    }
}

/// A plugin's request to either cloud.
pub struct Call<'a> {
    pub method: &'a str,
    /// The id of the resource that it is about, with the verb if it has one.
    pub path: &'a str,
    pub is_write: bool,
    /// Who makes it, or why they may not.
    pub identity: &'a str,
    pub denial: Option<Refusal>,
    /// Puts a refusal in the cloud's form.
    pub refuse: fn(Refusal) -> Response,
}

impl World {
    /// The store that an id belongs to.
    pub(crate) fn resources(&self, id: &str) -> MappedMutexGuard<'_, dyn Resources> {
        if id.starts_with('/') || id.to_lowercase().starts_with("subscriptions/") {
            MutexGuard::map(self.azure.lock(), |store| store as &mut dyn Resources)
        } else {
            MutexGuard::map(self.google.lock(), |store| store as &mut dyn Resources)
        }
    }

    pub(crate) fn ids(&self) -> Vec<String> {
        let azure = self.azure.lock().ids();
        [azure, self.google.lock().ids()].concat()
    }

    /// Has a call carried out, unless a fault or the rate limit gets in its way.
    pub(crate) async fn attend(
        &self,
        call: Call<'_>,
        carry_out: impl FnOnce(Option<&Effect>) -> Result<Response, Refusal>,
    ) -> Response {
        let is_within_rate = self.journal.lock().count(&call);
        let effect =
            if is_within_rate { self.faults.lock().take(call.method, call.path) } else { Some(Effect::Throttle(1)) };
        if let Some(Effect::Delay(milliseconds)) = effect {
            tokio::time::sleep(Duration::from_millis(milliseconds)).await;
        }

        let released = self.released.notified();
        let exists = || call.is_write && self.resources(call.path).get(call.path).is_some();
        let existed = exists();
        let response = match (call.denial, &effect) {
            (Some(denial), _) => (call.refuse)(denial),
            (_, Some(Effect::Fail(status))) => (call.refuse)(Refusal::injected(*status, "InjectedFault")),
            (_, Some(Effect::Throttle(seconds))) => {
                self.journal.lock().count_throttled();
                let refusal = Refusal::new(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", "Too many requests.");
                ([(RETRY_AFTER, seconds.to_string())], (call.refuse)(refusal)).into_response()
            }
            (_, effect) => carry_out(effect.as_ref()).unwrap_or_else(call.refuse),
        };
        if call.is_write {
            let created = !existed && exists();
            self.journal.lock().record(Write {
                time: jiff::Timestamp::now(),
                method: call.method.into(),
                id: call.path.into(),
                identity: call.identity.into(),
                status: response.status().as_u16(),
                created,
            });
        }
        if effect == Some(Effect::Withhold) {
            released.await;
        }
        response
    }
}
