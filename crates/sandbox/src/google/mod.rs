//! Google Cloud's APIs, as far as the `google` plugin needs them.
//!
//! An id is the service and the path after its version, such as `storage/b/photos` or
//! `compute/projects/my-project/global/networks/main`.

mod accounts;
mod api;
mod computed;
mod id;
mod policy;
mod request;
mod store;
mod verbs;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

pub use self::accounts::{Accounts, Key, routes as login_routes};
pub use self::api::routes as api_routes;
pub use self::policy::grants;
pub use self::store::Store;
use crate::Refusal;

/// The project that exists from the start.
pub const PROJECT: &str = "my-project";

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, "invalid", message)
}

fn refuse(Refusal { status, code, message }: Refusal) -> Response {
    let (name, reason) = match status.as_u16() {
        400 => ("INVALID_ARGUMENT", &*code),
        401 => ("UNAUTHENTICATED", "authError"),
        403 => ("PERMISSION_DENIED", "forbidden"),
        404 => ("NOT_FOUND", "notFound"),
        409 if code == "aborted" => ("ABORTED", &*code),
        409 => ("ALREADY_EXISTS", &*code),
        429 => ("RESOURCE_EXHAUSTED", "rateLimitExceeded"),
        _ => ("UNKNOWN", &*code),
    };
    let errors = json!([{"reason": reason, "message": message}]);
    (status, Json(json!({"error": {"code": status.as_u16(), "message": message, "status": name, "errors": errors}})))
        .into_response()
}
