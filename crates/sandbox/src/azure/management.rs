//! Resource Manager's HTTP side: who may ask, injected faults, the journal, and operations.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::header::{AUTHORIZATION, RETRY_AFTER};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::entra::TENANT_ID;
use super::id::Id;
use super::{Refusal, Store, services};
use crate::journal::{Write, is_write};
use crate::{Effect, World};

/// Told not to pause, the plugin polls as fast as it is answered. So the answer waits instead.
const POLL_PAUSE: Duration = Duration::from_secs(1);

pub fn routes(world: Arc<World>) -> Router {
    let endpoints = json!({"name": "AzureCloud", "resourceManager": "https://management.azure.com/"});
    Router::new()
        .route("/metadata/endpoints", get(Json(endpoints)))
        .route("/operations/{number}", get(operation))
        .route("/{*path}", any(request))
        .with_state(world)
}

async fn operation(State(world): State<Arc<World>>, Path(number): Path<u64>) -> impl IntoResponse {
    let operation = world.operations.lock().get(number);
    if let Some(operation) = &operation {
        sleep_until(operation.ends.min(Instant::now() + POLL_PAUSE)).await;
    }
    let status = match operation.map(|it| (it.ends, it.error)) {
        Some((ends, _)) if ends > Instant::now() => json!({"status": "InProgress"}),
        Some((_, Some(refusal))) => json!({"status": "Failed", "error": refusal.error()}),
        _ => json!({"status": "Succeeded"}),
    };
    ([(RETRY_AFTER, "0")], Json(status))
}

async fn request(
    State(world): State<Arc<World>>,
    method: Method,
    Path(path): Path<String>,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (id, method) = (Id::parse(&path), method.as_str());
    let path = id.to_string();
    world.journal.lock().count(method, &path);
    let effect = world.faults.lock().take(method, &path);
    if let Some(Effect::Delay(milliseconds)) = effect {
        sleep(Duration::from_millis(milliseconds)).await;
    }

    let released = world.released.notified();
    let exists = || is_write(method) && world.store.lock().get(&path).is_some();
    let existed = exists();
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let answer = authorise(&world, &id, &headers).and_then(|()| match &effect {
        Some(Effect::Fail(status)) => {
            Err(injected(StatusCode::from_u16(*status).unwrap_or(StatusCode::BAD_REQUEST), "InjectedFault"))
        }
        Some(Effect::Throttle(seconds)) => {
            Ok(([(RETRY_AFTER, seconds.to_string())], injected(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests"))
                .into_response())
        }
        effect if is_write(method) => write(&world, method, &id, body, effect.as_ref()),
        _ if method == "POST" => act(&world.store.lock(), &id, &body).map(|it| Json(it).into_response()),
        _ => read(&world.store.lock(), &id, query.get("$filter").map_or("", String::as_str))
            .map(|it| Json(it).into_response()),
    });
    let response = answer.into_response();
    if is_write(method) {
        let (created, status) = (!existed && exists(), response.status().as_u16());
        world.journal.lock().record(Write {
            time: jiff::Timestamp::now(),
            method: method.into(),
            id: path.clone(),
            status,
            created,
        });
    }
    if effect == Some(Effect::Withhold) {
        released.await;
    }
    response
}

fn injected(status: StatusCode, code: &str) -> Refusal {
    Refusal::new(status, code, "The sandbox was told to fail this request.")
}

fn authorise(world: &World, id: &Id, headers: &HeaderMap) -> Result<(), Refusal> {
    let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let Some(holder) = token.and_then(|token| world.directory.lock().holder_of(token)) else {
        return Err(Refusal::new(
            StatusCode::UNAUTHORIZED,
            "InvalidAuthenticationToken",
            "The access token is invalid.",
        ));
    };
    if id.subscription().is_none_or(|subscription| subscription.eq_ignore_ascii_case(&holder.subscription_id)) {
        return Ok(());
    }
    let message = format!("The client '{}' is not authorized over scope '{id}'.", holder.client_id);
    Err(Refusal::new(StatusCode::FORBIDDEN, "AuthorizationFailed", message))
}

fn read(store: &Store, id: &Id, filter: &str) -> Result<Value, Refusal> {
    if let Some(found) = services::built_in(id, filter).or_else(|| store.get(&id.key())) {
        return Ok(found);
    }
    store.check_parent(id)?;
    let is_in = |group: &Id, key: &str| Id::parse(key).parent().is_some_and(|parent| parent.key() == group.key());
    match (id.subscription(), id.parent()) {
        (Some(subscription), None) if id.name() == subscription => Ok(
            json!({"id": id.to_string(), "subscriptionId": subscription, "tenantId": TENANT_ID, "displayName": "Sandbox", "state": "Enabled"}),
        ),
        (Some(_), None) if id.name() == "providers" => Ok(json!({"value": services::providers()})),
        (_, Some(group)) if id.is_collection() && id.name() == "resources" => {
            // Role assignments and their like are attached to a group, not held in it.
            let held =
                store.under(&group).filter(|(key, _)| is_in(&group, key) && !key.contains("/microsoft.authorization/"));
            Ok(json!({"value": held.map(|(_, resource)| resource).collect::<Vec<_>>()}))
        }
        _ if id.is_collection() => Ok(json!({"value": store.list(id)})),
        _ => Err(Refusal::not_found(&id.to_string())),
    }
}

fn act(store: &Store, id: &Id, body: &Value) -> Result<Value, Refusal> {
    store.check_parent(id)?;
    let owner = id.parent().and_then(|parent| store.get(&parent.key())).unwrap_or_default();
    services::action(id, &owner, body, store).ok_or_else(|| {
        Refusal::new(StatusCode::BAD_REQUEST, "NotInTheSandbox", format!("The sandbox has no action {}.", id.name()))
    })
}

fn write(world: &Arc<World>, method: &str, id: &Id, body: Value, effect: Option<&Effect>) -> Result<Response, Refusal> {
    let (path, mut store) = (id.to_string(), world.store.lock());
    let (duration, error) = match effect {
        Some(Effect::SlowOperation(milliseconds)) => (Duration::from_millis(*milliseconds), None),
        Some(Effect::FailOperation(code)) => (Duration::ZERO, Some(injected(StatusCode::BAD_REQUEST, code))),
        _ => (Duration::ZERO, None),
    };
    let existing = store.get(&path);
    match (method, existing.clone()) {
        ("DELETE", None) => return Ok(StatusCode::NO_CONTENT.into_response()),
        ("DELETE", _) => error.clone().map_or_else(|| store.delete(&path), Err)?,
        ("PATCH", None) => return Err(Refusal::not_found(&path)),
        ("PATCH", Some(mut resource)) => {
            // Unlike other fields, tags are replaced whole.
            if body.get("tags").is_some() {
                resource["tags"].take();
            }
            json_patch::merge(&mut resource, &body);
            store.put(&path, resource)?;
        }
        _ => _ = store.put(&path, body)?,
    }

    if error.is_some() {
        store.set_state(id, "Failed");
    }
    if !services::is_asynchronous(id) {
        return error.map_or_else(|| Ok(reply(&store, id, method)), Err);
    }
    if !duration.is_zero() {
        store.set_state(id, if existing.is_some() { "Updating" } else { "Creating" });
        let (world, id) = (world.clone(), id.clone());
        tokio::spawn(async move {
            sleep(duration).await;
            world.store.lock().set_state(&id, "Succeeded");
        });
    }
    let url = format!("https://management.azure.com/operations/{}", world.operations.lock().start(duration, error));
    Ok(([("azure-asyncoperation", &*url), (RETRY_AFTER.as_str(), "0")], reply(&store, id, method)).into_response())
}

fn reply(store: &Store, id: &Id, method: &str) -> Response {
    let status = services::success_status(id, method);
    store.get(&id.key()).map_or(status.into_response(), |resource| (status, Json(resource)).into_response())
}
