//! CustomResourceDefinitions are derived only when what they were derived from has changed.

use std::sync::Arc;

use elevon_managed::{SOURCES_DIGEST, api::CRD, digest};
use elevon_plugins::SchemaError;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::{ApiError, Endpoint, context::Context};

const DERIVED_FROM: &str = "elevon.dev/derived-from";

/// The tree of a large definition takes many megabytes, on our side and on the server's.
static UNDER_WAY: Semaphore = Semaphore::const_new(4);

pub fn endpoint() -> Endpoint {
    Endpoint::from(CRD).metadata_only()
}

pub fn is_ours(crd: &Value) -> bool {
    crd["metadata"]["annotations"][DERIVED_FROM].is_string()
}

/// Asks the server, since the news of an object's deletion can overtake that of its definition's.
pub async fn is_being_deleted(cx: &Context, of: &Endpoint) -> Result<bool, ApiError> {
    let crd = cx.api.get(&endpoint(), &CRD.group_kind().object(None, &of.definition_name())).await?;
    Ok(crd.is_none_or(|crd| !crd["metadata"]["deletionTimestamp"].is_null()))
}

/// `plugin` is the digest of the plugin whose schemas `derive` reads.
pub async fn ensure(
    cx: &Arc<Context>,
    name: &str,
    plugin: &str,
    derive: impl FnOnce() -> Result<Value, SchemaError>,
) -> Result<(), ApiError> {
    let (at, key, webhook) = (endpoint(), CRD.group_kind().object(None, name), &cx.options.conversion_webhook);
    let source = digest(&(SOURCES_DIGEST, plugin, webhook));
    let _turn = UNDER_WAY.acquire().await;
    let old = cx.get(&key).map(|old| old.value());
    let refuse = |why: &str| Err(ApiError { code: 409, message: format!("CustomResourceDefinition {name} {why}") });
    match &old {
        Some(old) if !is_ours(old) => return refuse("belongs to someone else. Delete it, or the Provider"),
        Some(old) if old["metadata"]["annotations"][DERIVED_FROM] == source => return Ok(()),
        _ => {}
    }
    let json = {
        let mut crd = derive().map_err(ApiError::unanswered)?;
        crd["metadata"]["annotations"][DERIVED_FROM] = source.into();
        if crd["spec"]["versions"].get(1).is_some() && crd["spec"]["conversion"].is_null() {
            let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": webhook});
            crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
        }
        old.as_ref().inspect(|old| crd["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"].clone());
        crd.to_string()
    };
    let written = match old {
        Some(_) => cx.api.replace_from_json(&at, &key, json).await,
        None => cx.api.create_from_json(&at, None, json).await,
    };
    cx.remember(&at, written?);
    Ok(())
}
