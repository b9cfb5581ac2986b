use std::{sync::Arc, time::Duration};

use elevon_managed::api::DEFINITION;
use elevon_model::Condition;
use serde_json::Value;

use super::crds;
use crate::{ApiError, Endpoint, context::Context};

const SERVED_WITHIN: Duration = Duration::from_secs(60);

/// Serves and watches the kind if its definition is active, and says so.
pub async fn definition(cx: &Arc<Context>, name: &str) -> Result<(), ApiError> {
    // Until its plugin is loaded there is nothing to do. Its Provider comes by afterwards.
    let Some(kind) = cx.kinds.defined_by(name).and_then(|kind| cx.kinds.managed(&kind)) else { return Ok(()) };
    let _alone = kind.establishing.lock().await;
    let current = || cx.get(&DEFINITION.group_kind().object(None, name)).filter(|it| !it.deleting).map(|it| it.value());
    let Some(active) = current().map(|definition| definition["spec"]["state"] == "Active") else { return Ok(()) };

    let mut outcome = Ok(());
    if active {
        outcome = crds::ensure(cx, name, kind.plugin.schemas.digest(), || kind.derive()).await;
        if outcome.is_ok() {
            outcome = serve(cx, &kind.endpoint).await;
        }
    }
    let established = match &outcome {
        Ok(()) if active => Condition::new("Established", true, "EstablishedManagedResource"),
        Ok(()) => Condition::new("Established", false, "InactiveManagedResource"),
        Err(error) => Condition::new("Established", false, "PendingManagedResource").saying(error),
    };
    if let Some(definition) = current() {
        cx.report(&DEFINITION.into(), &definition, vec![established], Value::Null).await?;
    }
    outcome
}

/// A kind that can be listed is one that users can use.
pub async fn serve(cx: &Arc<Context>, at: &Endpoint) -> Result<(), ApiError> {
    cx.watches.start(cx, &[at]);
    let listed = tokio::time::timeout(SERVED_WITHIN, cx.watches.listed(&at.kind)).await;
    listed.map_err(|_| ApiError {
        code: 0,
        message: format!("the API server does not list {}. Elevon's log says why", at.kind),
    })
}
