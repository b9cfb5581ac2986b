//! The methods of [`crate::Sandbox`], over HTTP.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::Value;

use crate::azure::Refusal;
use crate::{Fault, World};

const INDEX: &str = "\
This is Elevon's sandbox, a stand-in for Azure. It keeps everything in memory.

GET                      /credentials    a service principal, as `az ad sp create-for-rbac --sdk-auth` prints it
GET                      /resources      the id of every resource
GET, PUT, PATCH, DELETE  /resources/ID   one resource, behind the plugin's back
GET                      /writes         what plugins have written, oldest first
GET                      /counts         logins, reads and writes so far
GET, POST, DELETE        /faults         such as {\"method\": \"PUT\", \"path\": \"subnets/*\", \"effect\": {\"fail\": 403}, \"times\": 2}
";

type At = State<Arc<World>>;

pub fn routes(world: Arc<World>) -> Router {
    let resource = get(async |State(world): At, Path(id): Path<String>| {
        world.store.lock().get(&id).map(Json).ok_or_else(|| Refusal::not_found(&id))
    })
    .put(async |State(world): At, Path(id): Path<String>, Json(body): Json<Value>| {
        world.store.lock().put(&id, body).map(Json)
    })
    .patch(async |State(world): At, Path(id): Path<String>, Json(body): Json<Value>| {
        world.store.lock().edit(&id, &body).map(Json)
    })
    .delete(async |State(world): At, Path(id): Path<String>| world.store.lock().delete(&id));
    let faults = get(async |State(world): At| Json(world.faults.lock().clone()))
        .post(async |State(world): At, Json(fault): Json<Fault>| world.faults.lock().add(fault))
        .delete(async |State(world): At| world.clear_faults());
    Router::new()
        .route("/", get(INDEX))
        .route("/credentials", get(async |State(world): At| Json(world.directory.lock().first().sdk_auth())))
        .route("/resources", get(async |State(world): At| Json(world.store.lock().ids())))
        .route("/resources/{*id}", resource)
        .route("/writes", get(async |State(world): At| Json(world.journal.lock().writes())))
        .route("/counts", get(async |State(world): At| Json(world.journal.lock().counts())))
        .route("/faults", faults)
        .with_state(world)
}
