//! What must be in place before the first pass.

use std::sync::Arc;

use elevon_managed::{
    activation,
    api::{
        self, APPROVAL, CONFIG_MAP, CRD, DEFINITION, HELD_CHANGE, NAMESPACE, POLICY, PROVIDER, PROVIDER_REVISION,
        SECRET,
    },
};
use elevon_model::{SYSTEM_NAMESPACE, json::digest};
use futures::future::{join_all, try_join_all};
use serde_json::json;

use crate::{
    ApiError, Endpoint, composition,
    context::Context,
    packages::{connector, crds},
};

/// State records have a keeper of their own, and Helm's releases are large and never ours.
const USERS_SECRETS: &str = "labelSelector=%21elevon.dev%2Fstate&fieldSelector=type%21%3Dhelm.sh%2Frelease.v1";

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "the API server did not accept Elevon: {0}. Check its address, and that these credentials may manage CustomResourceDefinitions, Namespaces and Secrets"
    )]
    Api(#[from] ApiError),
    #[error(
        "{0} is defined by someone else, probably Crossplane. Two control planes would fight over the same objects, so run Elevon on a cluster without it"
    )]
    Occupied(String),
}

pub async fn start(cx: &Arc<Context>) -> Result<(), StartError> {
    // Before any watch, so that wrong credentials are an error rather than a wait.
    let provider = CRD.group_kind().object(None, &Endpoint::from(PROVIDER).definition_name());
    if cx.api.get(&crds::endpoint(), &provider).await?.is_some_and(|crd| !crds::is_ours(&crd)) {
        return Err(StartError::Occupied(provider.name.to_string()));
    }
    let secrets = Endpoint::from(SECRET).filtered(USERS_SECRETS);
    watch_all(cx, &[crds::endpoint(), NAMESPACE.into(), secrets]).await;

    for name in [SYSTEM_NAMESPACE, "crossplane-system", elevon_managed::connector::NAMESPACE] {
        if cx.get(&NAMESPACE.group_kind().object(None, name)).is_none() {
            cx.create(&NAMESPACE.into(), &NAMESPACE.named(None, name)).await?;
        }
    }
    try_join_all(api::definitions().into_iter().chain(composition::definitions()).map(async |crd| {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        crds::ensure(cx, &name, &digest(&crd), move || Ok(crd)).await
    }))
    .await?;
    let connectors = connector::serve(cx).await?;
    cx.records.load(&cx.api).await?;
    watch_all(cx, &[PROVIDER, PROVIDER_REVISION, DEFINITION, POLICY, HELD_CHANGE, APPROVAL].map(Endpoint::from)).await;
    watch_all(cx, &connectors).await;

    watch_all(cx, &composition::endpoints()).await;
    crate::sync::start(cx).await?;

    let restored =
        cx.api.get(&CONFIG_MAP.into(), &CONFIG_MAP.group_kind().object(Some(SYSTEM_NAMESPACE), "restored")).await?;
    if let Some(time) = restored.and_then(|marker| marker["data"]["at"].as_str()?.parse().ok()) {
        cx.resources.restored_at.get_or_init(|| time);
    }
    default_policy(cx).await?;
    crate::resource::resume_replacements(cx);
    cx.started.cancel();
    Ok(())
}

async fn watch_all(cx: &Arc<Context>, endpoints: &[Endpoint]) {
    cx.watches.start(cx, &Vec::from_iter(endpoints));
    join_all(endpoints.iter().map(|at| cx.watches.listed(&at.kind))).await;
}

/// The policy follows the flag when the flag changes, and otherwise belongs to the user: activation cannot be undone, so
/// a policy that was narrowed or deleted must not come back with a restart.
async fn default_policy(cx: &Arc<Context>) -> Result<(), ApiError> {
    let (maps, policies) = (CONFIG_MAP.into(), POLICY.into());
    let patterns = &cx.options.default_activations;
    let mut marker = CONFIG_MAP.named(Some(SYSTEM_NAMESPACE), "default-activations");
    marker["data"] = json!({"patterns": patterns.join(",")});
    let marker_key = CONFIG_MAP.group_kind().object(Some(SYSTEM_NAMESPACE), "default-activations");
    let earlier = cx.api.get(&maps, &marker_key).await?;
    if earlier.as_ref().is_some_and(|earlier| earlier["data"] == marker["data"]) {
        return Ok(());
    }
    let (key, policy) = (POLICY.group_kind().object(None, "default"), activation::policy("default", patterns));
    match (patterns.is_empty(), cx.get(&key)) {
        (true, None) => {}
        (true, Some(old)) => cx.api.delete(&policies, &key).await.map(|()| cx.forget(&key, old.revision))?,
        (false, None) => drop(cx.create(&policies, &policy).await?),
        (false, Some(_)) => drop(cx.remember(&policies, cx.api.patch(&policies, &key, &policy).await?)),
    }
    match earlier {
        Some(_) => cx.api.patch(&maps, &marker_key, &marker).await.map(drop),
        None => cx.api.create(&maps, &marker).await.map(drop),
    }
}
