//! The tokens that this server issues, to ServiceAccounts and to people. Only it can check them.

use base64::prelude::*;
use jiff::Timestamp;
use ring::hmac;
use serde_json::{Value, json};

use super::User;
use crate::json::{Json, new_uid};
use crate::kinds::Builtin;
use crate::store::{Parts, Store};

/// The issuer, and the audience of tokens that are meant for this server.
pub const ISSUER: &str = "https://kubernetes.default.svc";

/// A JSON Web Token that has not been verified.
pub struct Jwt<'a> {
    pub header: Value,
    pub claims: Value,
    pub signed: &'a [u8],
    pub signature: Vec<u8>,
}

impl<'a> Jwt<'a> {
    pub fn parse(token: &'a str) -> Option<Self> {
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let json = |part| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok();
        let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?;
        Some(Self { header: json(header)?, claims: json(claims)?, signed: signed.as_bytes(), signature })
    }

    pub fn check_times(&self, now: Timestamp) -> Result<(), &'static str> {
        // The issuer's clock may be a little ahead.
        const SKEW: f64 = 60.0;
        let now = now.as_second() as f64;
        match (self.claims["exp"].as_f64(), self.claims["nbf"].as_f64()) {
            (None, _) => Err("the token has no expiry"),
            (Some(expires), _) if expires <= now => Err("the token has expired"),
            (_, Some(starts)) if starts > now + SKEW => Err("the token is not valid yet"),
            _ => Ok(()),
        }
    }

    /// A claim that may be one string or several.
    pub fn texts(&self, claim: &str) -> impl Iterator<Item = &str> {
        self.claims[claim].as_str().into_iter().chain(self.claims[claim].texts())
    }
}

pub struct Tokens(hmac::Key);

impl Tokens {
    pub fn new(key: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, key))
    }

    /// Signs the claims, with those of every token added.
    pub fn issue(&self, mut claims: Value, now: Timestamp, expires: Timestamp) -> String {
        claims.or_insert("aud", json!([ISSUER]));
        (claims["iss"], claims["jti"]) = (ISSUER.into(), new_uid().into());
        (claims["iat"], claims["exp"]) = (now.as_second().into(), expires.as_second().into());
        let signed = [json!({"alg": "HS256", "typ": "JWT"}), claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(&self.0, signed.as_bytes())))
    }

    pub fn verify(&self, jwt: &Jwt, audiences: &[&str], store: &Store) -> Result<User, String> {
        hmac::verify(&self.0, jwt.signed, &jwt.signature).map_err(|_| "invalid bearer token")?;
        let audiences = if audiences.is_empty() { &[ISSUER] } else { audiences };
        if !jwt.texts("aud").any(|audience| audiences.contains(&audience)) {
            return Err("the token is meant for another audience".into());
        }
        let mut user = match jwt.claims.get("kubernetes.io") {
            Some(account) => service_account(account, store)?,
            None => User::new(jwt.claims["sub"].text(), jwt.texts("groups").map(String::from).collect()),
        };
        user.extra.insert(
            "authentication.kubernetes.io/credential-id".into(),
            vec![format!("JTI={}", jwt.claims["jti"].text())],
        );
        Ok(user)
    }
}

/// A token dies with its ServiceAccount, and with the Secret that it is bound to.
fn service_account(claims: &Value, store: &Store) -> Result<User, String> {
    let namespace = claims["namespace"].text();
    for (builtin, claim) in [(Builtin::ServiceAccount, "serviceaccount"), (Builtin::Secret, "secret")] {
        let Some(bound) = claims.get(claim) else { continue };
        let record =
            store.get(&builtin.key(namespace, bound["name"].text()), Parts::Metadata).map_err(|it| it.to_string())?;
        if !record.map(|record| record.meta()).is_some_and(|meta| bound["uid"] == meta.uid && !meta.deleting()) {
            return Err(format!("the token's {claim} has been deleted"));
        }
    }
    let account = &claims["serviceaccount"];
    Ok(User { uid: account["uid"].text().into(), ..User::service_account(namespace, account["name"].text()) })
}
