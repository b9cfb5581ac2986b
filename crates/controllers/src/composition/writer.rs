//! Writes to objects of any kind and version, which are left out when they would change nothing.

use elevon_compose::applied::{Standing, Wanted, differences};
use elevon_model::ObjectKey;
use serde_json::Value;

use super::reader::Reader;
use crate::{ApiError, Applying, Endpoint};

impl Reader<'_> {
    /// Returns the object if this has changed it. `live` is as the server has it, in the version of `at`.
    pub async fn apply(
        &self,
        at: &Endpoint,
        mut wanted: Wanted,
        live: Option<&Value>,
        manager: &str,
    ) -> Result<Option<Value>, ApiError> {
        let (api, how) = (&self.cx.api, Applying::by(manager));
        if let Some(live) = live {
            let standing = wanted.standing(live);
            wanted.keep_resolved(live);
            if standing == Standing::Right
                || standing == Standing::Unstamped && self.rehearse(at, &wanted, live, manager).await?.is_empty()
            {
                return Ok(None);
            }
        }
        let written = api.apply(at, &wanted.stamped(), how).await?;
        let changed =
            live.is_none_or(|live| live["metadata"]["resourceVersion"] != written["metadata"]["resourceVersion"]);
        Ok(Some(self.take_in(at, written).await?).filter(|_| changed))
    }

    /// The fields that applying would change.
    pub async fn rehearse(
        &self,
        at: &Endpoint,
        wanted: &Wanted,
        live: &Value,
        manager: &str,
    ) -> Result<Vec<String>, ApiError> {
        let result = self.cx.api.apply(at, &wanted.object, Applying { dry_run: true, ..Applying::by(manager) }).await?;
        Ok(differences(live, &result))
    }

    /// A merge patch.
    pub async fn patch(&self, at: &Endpoint, key: &ObjectKey, patch: &Value) -> Result<Value, ApiError> {
        self.take_in(at, self.cx.api.patch(at, key, patch).await?).await
    }

    /// The cache holds each kind in one version, which need not be the one that was written.
    async fn take_in(&self, at: &Endpoint, written: Value) -> Result<Value, ApiError> {
        match self.cx.watches.endpoint(&at.kind) {
            Some(watched) if watched.gives_the_same_as(at) => Ok(self.cx.remember(at, written)),
            Some(watched) => self.cx.refresh(&watched, &at.key_of(&written)).await.map(|()| written),
            None => Ok(written),
        }
    }
}
