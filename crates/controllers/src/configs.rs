//! ProviderConfigs and their Secrets outlive the resources that need them to be deleted.

use std::{sync::Arc, time::Duration};

use elevon_managed::{
    api::{NAMESPACE, SECRET},
    upbound::CONFIG_FINALIZER,
};
use elevon_model::{Condition, ObjectKey};
use jiff::Timestamp;
use serde_json::json;

use crate::{
    ApiError,
    cache::{Cache, Cached},
    context::{Context, some_of},
    kinds::Config,
    queue::Wake,
    routing::{self, Done},
};

const SECRET_FINALIZER: &str = "elevon.dev/credentials";
const WHY_KEPT: &str = "elevon.dev/kept-because";
/// `kubectl delete -f` may reach a Secret a moment before the objects that need it.
const SAME_BREATH: Duration = Duration::from_secs(3);
pub const BETWEEN_COUNTS: Duration = Duration::from_millis(250);

pub async fn config(cx: &Arc<Context>, kind: &Config, config: &Cached) -> Result<Done, ApiError> {
    if cx.unlisted(&kind.catalog).is_some() {
        return Ok(Done::Later(BETWEEN_COUNTS));
    }
    let users = cx.cache.read().index.users(&config.key).count();
    let in_cloud = users_in_cloud(cx, &config.key);
    wake_secrets(cx, &config.key);
    let kept = !config.deleting || !in_cloud.is_empty();
    let object = cx.keep(&kind.endpoint, config.value(), CONFIG_FINALIZER, kept).await?;
    if kept {
        let message = || format!("waiting for the deletion of what uses it: {}", some_of(&in_cloud));
        let terminating = config.deleting.then(|| Condition::new("Terminating", true, "InUse").saying(message()));
        cx.report(&kind.endpoint, &object, Vec::from_iter(terminating), json!({"users": users})).await?;
    }
    Ok(Done::Pause(BETWEEN_COUNTS))
}

/// Whether they are kept depends on the configuration's users.
pub fn wake_secrets(cx: &Arc<Context>, config: &ObjectKey) {
    let secrets: Vec<_> = cx.cache.read().index.targets(config).cloned().collect();
    secrets.iter().for_each(|secret| routing::wake(cx, secret, Wake::Now));
}

pub fn users_in_cloud(cx: &Context, config: &ObjectKey) -> Vec<ObjectKey> {
    in_cloud(&cx.cache.read(), config).map(|user| user.key.clone()).collect()
}

/// The users of a configuration that may have something in the cloud.
fn in_cloud<'a>(cache: &'a Cache, config: &'a ObjectKey) -> impl Iterator<Item = &'a Arc<Cached>> {
    cache.index.users(config).filter_map(|user| cache.get(user)).filter(|user| !user.finalizers.is_empty())
}

/// Whether a Secret is, or was, one that a configuration needs.
pub fn guards(cache: &Cache, secret: &ObjectKey) -> bool {
    cache.index.users(secret).next().is_some() || cache.get(secret).is_some_and(|it| it.has_finalizer(SECRET_FINALIZER))
}

/// A Secret is held only while deletions need it. Deleted on its own, it goes: that is how people rotate and revoke.
pub async fn secret(cx: &Arc<Context>, secret: &Cached) -> Result<Done, ApiError> {
    let (in_use, being_torn_down) = {
        let cache = cx.cache.read();
        let configs = || cache.index.users(&secret.key).filter_map(|config| cache.get(config));
        let users = || configs().flat_map(|config| in_cloud(&cache, &config.key));
        let namespace = NAMESPACE.group_kind().object(None, secret.key.namespace.as_deref().unwrap_or_default());
        let going = cache.get(&namespace).into_iter().chain(configs()).any(|it| it.deleting);
        (users().next().is_some(), going || users().all(|it| it.deleting))
    };
    let object = secret.value();
    let deleted_at = object["metadata"]["deletionTimestamp"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    let just_deleted = deleted_at.is_some_and(|time| Timestamp::now() < time + SAME_BREATH);
    let kept = in_use && (!secret.deleting || being_torn_down || just_deleted);
    if !kept && secret.has_finalizer(SECRET_FINALIZER) && !cx.kinds_are_known() {
        return Ok(Done::Later(Duration::from_secs(1)));
    }
    if kept && secret.deleting && being_torn_down && object["metadata"]["annotations"][WHY_KEPT].is_null() {
        let mut explained = object.clone();
        explained["metadata"]["annotations"][WHY_KEPT] =
            "Resources that are being deleted need it. `kubectl apply` can still change it".into();
        return cx.update(&SECRET.into(), &object, &explained).await.map(|_| Done::Settled);
    }
    cx.keep(&SECRET.into(), object, SECRET_FINALIZER, kept).await?;
    Ok(if kept && secret.deleting && !being_torn_down { Done::Later(BETWEEN_COUNTS) } else { Done::Settled })
}
