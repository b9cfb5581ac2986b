//! Service principals and their tokens.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Form, Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::new_guid;
use crate::World;

pub const TENANT_ID: &str = "22222222-2222-2222-2222-222222222222";

/// A service principal, and the one subscription that it may use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials {
    pub tenant_id: String,
    pub subscription_id: String,
    pub client_id: String,
    pub client_secret: String,
}

impl Credentials {
    /// What `az ad sp create-for-rbac --sdk-auth` prints.
    pub fn sdk_auth(&self) -> Value {
        json!({
            "clientId": self.client_id,
            "clientSecret": self.client_secret,
            "subscriptionId": self.subscription_id,
            "tenantId": self.tenant_id,
            "activeDirectoryEndpointUrl": "https://login.microsoftonline.com",
            "resourceManagerEndpointUrl": "https://management.azure.com/",
        })
    }

    /// The id of a resource group in this subscription.
    pub fn group_id(&self, name: &str) -> String {
        format!("/subscriptions/{}/resourceGroups/{name}", self.subscription_id)
    }
}

struct Principal {
    credentials: Credentials,
    token: String,
}

impl Principal {
    fn new(credentials: Credentials) -> Self {
        let Credentials { tenant_id, client_id, .. } = &credentials;
        let claims = json!({"tid": tenant_id, "appid": client_id, "oid": client_id, "idtyp": "app"});
        let parts = [json!({"alg": "none", "typ": "JWT"}).to_string(), claims.to_string(), new_guid()];
        Self { credentials, token: parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".") }
    }
}

/// The one tenant. It is never empty.
pub struct Directory(Vec<Principal>);

impl Default for Directory {
    fn default() -> Self {
        Self(vec![Principal::new(Credentials {
            tenant_id: TENANT_ID.into(),
            subscription_id: "11111111-1111-1111-1111-111111111111".into(),
            client_id: "33333333-3333-3333-3333-333333333333".into(),
            client_secret: "only-for-the-sandbox".into(),
        })])
    }
}

impl Directory {
    pub fn first(&self) -> Credentials {
        self.0[0].credentials.clone()
    }

    pub fn add(&mut self, subscription_id: &str) -> Credentials {
        let subscription_id = subscription_id.into();
        let credentials =
            Credentials { subscription_id, client_id: new_guid(), client_secret: new_guid(), ..self.first() };
        self.0.push(Principal::new(credentials.clone()));
        credentials
    }

    pub fn rotate(&mut self, client_id: &str) -> Option<Credentials> {
        let principal = self.0.iter_mut().find(|principal| principal.credentials.client_id == client_id)?;
        *principal = Principal::new(Credentials { client_secret: new_guid(), ..principal.credentials.clone() });
        Some(principal.credentials.clone())
    }

    pub fn holder_of(&self, token: &str) -> Option<Credentials> {
        self.0.iter().find(|principal| principal.token == token).map(|principal| principal.credentials.clone())
    }
}

pub fn routes(world: Arc<World>) -> Router {
    Router::new().route("/{tenant}/oauth2/v2.0/token", post(token)).with_state(world)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Login {
    client_id: String,
    client_secret: String,
}

async fn token(
    State(world): State<Arc<World>>,
    Path(tenant): Path<String>,
    Form(login): Form<Login>,
) -> (StatusCode, Json<Value>) {
    let refuse = |status, error, code: u32, text: String| {
        (
            status,
            Json(json!({"error": error, "error_description": format!("AADSTS{code}: {text}"), "error_codes": [code]})),
        )
    };
    world.journal.lock().count_login();
    if !tenant.eq_ignore_ascii_case(TENANT_ID) {
        return refuse(StatusCode::BAD_REQUEST, "invalid_request", 90002, format!("Tenant '{tenant}' not found."));
    }
    let client = login.client_id;
    match world.directory.lock().0.iter().find(|principal| principal.credentials.client_id == client) {
        Some(principal) if principal.credentials.client_secret == login.client_secret => {
            (StatusCode::OK, Json(json!({"access_token": principal.token, "token_type": "Bearer", "expires_in": 3599})))
        }
        Some(_) => {
            let text = format!("Invalid client secret provided for app '{client}'.");
            refuse(StatusCode::UNAUTHORIZED, "invalid_client", 7000215, text)
        }
        None => {
            let text = format!("Application with identifier '{client}' was not found in the directory.");
            refuse(StatusCode::BAD_REQUEST, "unauthorized_client", 700016, text)
        }
    }
}
