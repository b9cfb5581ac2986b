//! Service accounts' keys and tokens, and which projects each identity may use.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Form, Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{PROJECT, text};
use crate::World;

/// The plugin must have something to sign with. The sandbox checks no signature, so this guards nothing, and every key
/// has it: keys differ in their `private_key_id`.
const THROWAWAY_RSA: &str = "\
MIICdgIBADANBgkqhkiG9w0BAQEFAASCAmAwggJcAgEAAoGBALJAhmsUi1G7k8xAUeAWzROR31B0YSuYc44L3gZIeQfpxD9ZawcfIIrm+xg1BSqQ\
b+WqhhIFGhxWS7HBsJ6Fezd8CZ9Vl6YYOQWrlKlVaYpIlduOBti0STsF8aDnqcnjgXgiXM8lUTSi1CeFQQ5wSqF+/R4RF2qeeIoBrO1CvDT5AgMB\
AAECgYAmA0ynGUJ8s5vZOv4646HoQnt1FNyEB4bdC/rVLC9jWJ7ZQ6BnbGPsO0Xg662mXhb+y1a8EQp4cI7D4aJgq+aSm1ceEpch6aPTxT3vrYRn\
7w9CC+xTGamkdDBuA5UufwETQmTOBq4ThAAJiilFymtl4+GtvwzB6jBH7iK7JhCM4QJBAN8BEv8zTfblBrklXIUec41DxqO5tr6s5INU/kaFcuqW\
NLY9cbKaOboDVWDY7YgXuhA6kqrmeJrDqiL9Q+bDE/cCQQDMoFWl3b2qhy9I3DvAif/0fB4Wu1inkPFK/CMRn6+M7dwM31IZ1peE9YAKkJLYWeCP\
AYaM1MGHsjKxNgMr/OKPAkAY88DRZ0cw+f1fmAubJYYeZ1gBl9UXzrae71KoR2RNVVM+lO904YbWBmt2M6+YS7dY+4TPtIwIHR6bXaVMW8WPAkBm\
WVv9lqejf/J6sw2ABIZttxclr5dsWOcX5n1z9zdLej2ygpECM3+eFV1x61ZHuMzFOrIeBty2Dr+kO6vieJ6pAkEAypT1s1jcP2ZBT806na+V4ILF\
HF0iAF2CM6hxrLJXFsNPVz0rb4rP+659VmGS36aZAPGZDySBr1p7mqsltqjgSA==\
";

/// A service account's key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    pub email: String,
    pub id: String,
}

impl Key {
    /// The project that the account belongs to.
    pub fn project(&self) -> &str {
        project_of(&self.email).unwrap_or_default()
    }

    /// The file that `gcloud iam service-accounts keys create` writes.
    pub fn file(&self) -> Value {
        json!({
            "type": "service_account",
            "project_id": self.project(),
            "client_email": self.email,
            "private_key_id": self.id,
            "private_key": format!("-----BEGIN PRIVATE KEY-----\n{THROWAWAY_RSA}\n-----END PRIVATE KEY-----\n"),
            "token_uri": "https://oauth2.googleapis.com/token",
        })
    }
}

pub fn project_of(email: &str) -> Option<&str> {
    email.split_once('@')?.1.strip_suffix(".iam.gserviceaccount.com")
}

pub struct Accounts {
    keys: Vec<Key>,
    /// Identities that may use only some projects. All others may use any.
    restrictions: HashMap<String, Vec<String>>,
}

impl Default for Accounts {
    fn default() -> Self {
        Self { keys: vec![Self::first()], restrictions: HashMap::new() }
    }
}

impl Accounts {
    pub fn first() -> Key {
        Key { email: format!("elevon@{PROJECT}.iam.gserviceaccount.com"), id: "only-for-the-sandbox".into() }
    }

    pub fn add(&mut self, key: Key) {
        self.keys.push(key);
    }

    pub fn revoke(&mut self, key: &Key) {
        self.keys.retain(|it| it != key);
    }

    pub fn restrict(&mut self, email: &str, projects: &[&str]) {
        self.restrictions.insert(email.into(), projects.iter().map(|&project| project.into()).collect());
    }

    pub fn may_use(&self, email: &str, project: &str) -> bool {
        self.restrictions.get(email).is_none_or(|projects| projects.iter().any(|it| it == project))
    }

    /// Whom a token acts as, and the key that it goes back to. It is good for as long as that key is.
    pub fn holder_of<'a>(&self, token: &'a str) -> Option<(&'a str, &Key)> {
        let (key, email) = token.strip_prefix("ya29.")?.split_once('.')?;
        Some((email, self.keys.iter().find(|it| it.id == key)?))
    }
}

pub fn token(key: &Key, acting_as: &str) -> String {
    format!("ya29.{}.{acting_as}", key.id)
}

pub fn routes(world: Arc<World>) -> Router {
    Router::new().route("/token", post(log_in)).with_state(world)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Login {
    assertion: String,
}

async fn log_in(State(world): State<Arc<World>>, Form(login): Form<Login>) -> (StatusCode, Json<Value>) {
    world.journal.lock().count_login();
    let decode = |part: &str| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok();
    let mut parts = login.assertion.split('.').map(decode);
    let [header, claims]: [Value; 2] = std::array::from_fn(|_| parts.next().flatten().unwrap_or_default());
    let key = Key { email: text(&claims["iss"]).into(), id: text(&header["kid"]).into() };
    if world.accounts.lock().keys.contains(&key) {
        let token = token(&key, &key.email);
        (StatusCode::OK, Json(json!({"access_token": token, "token_type": "Bearer", "expires_in": 3599})))
    } else {
        (
            StatusCode::BAD_REQUEST,
            Json(json!({"error": "invalid_grant", "error_description": "Invalid JWT Signature."})),
        )
    }
}
