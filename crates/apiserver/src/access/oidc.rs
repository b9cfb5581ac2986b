//! ID tokens of an OpenID Connect issuer. Its keys are fetched on first use, so it need not be up when the server starts.

use std::time::{Duration, Instant};

use base64::prelude::*;
use parking_lot::RwLock;
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};
use serde_json::Value;

use super::{Jwt, User};
use crate::json::Json;
use crate::outbound::{self, Outbound};
use crate::{Error, OidcOptions};

/// How long a key that the issuer has withdrawn may still be trusted.
const KEYS_MAX_AGE: Duration = Duration::from_secs(600);
/// Bad tokens must not turn into a flood of requests to the issuer.
const FETCH_INTERVAL: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Oidc {
    options: OidcOptions,
    trusted: Vec<u8>,
    keys: RwLock<Vec<Value>>,
    fetched: RwLock<Option<Instant>>,
    fetching: tokio::sync::Mutex<()>,
}

impl Oidc {
    pub fn new(options: OidcOptions) -> Result<Self, Error> {
        if !options.issuer_url.starts_with("https://") {
            return Err(Error::Setting { flag: "--oidc-issuer-url", what: "the URL must begin with https://".into() });
        }
        let trusted =
            options.ca_file.as_deref().map(|path| std::fs::read(path).map_err(Error::file(path))).transpose()?;
        Ok(Self {
            options,
            trusted: trusted.unwrap_or_default(),
            keys: RwLock::default(),
            fetched: RwLock::default(),
            fetching: Default::default(),
        })
    }

    pub fn issued(&self, jwt: &Jwt) -> bool {
        jwt.claims["iss"] == self.options.issuer_url
    }

    pub async fn verify(&self, jwt: &Jwt<'_>, outbound: &Outbound) -> Result<User, String> {
        let fetched_within = |age| self.fetched.read().is_some_and(|at| at.elapsed() < age);
        let is_signed = || self.keys.read().iter().any(|key| signed_by(jwt, key).is_some());
        if !(fetched_within(KEYS_MAX_AGE) && is_signed()) {
            let _one_at_a_time = self.fetching.lock().await;
            if !fetched_within(FETCH_INTERVAL) {
                match self.fetch_keys(outbound).await {
                    Ok(keys) => *self.keys.write() = keys,
                    Err(why) => tracing::warn!("cannot get the keys of {}: {why}", self.options.issuer_url),
                }
                *self.fetched.write() = Some(Instant::now());
            }
            if !is_signed() {
                return Err("the token is not signed by any of the issuer's keys".into());
            }
        }
        user(&self.options, jwt)
    }

    async fn fetch_keys(&self, outbound: &Outbound) -> Result<Vec<Value>, String> {
        let (client, issuer) = (outbound.client(&self.trusted)?, &self.options.issuer_url);
        let get = |url: &str| outbound::json(client.get(url).timeout(FETCH_TIMEOUT));
        let configuration = get(&format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'))).await?;
        if configuration["issuer"] != *issuer {
            return Err(format!("it calls itself {}. Give exactly that as --oidc-issuer-url", configuration["issuer"]));
        }
        Ok(get(configuration["jwks_uri"].text()).await?["keys"].items().to_vec())
    }
}

fn signed_by(jwt: &Jwt, key: &Value) -> Option<()> {
    let agrees = |field| key[field].is_null() || jwt.header[field].is_null() || key[field] == jwt.header[field];
    let part = |name: &str| BASE64_URL_SAFE_NO_PAD.decode(key[name].as_str()?.trim_end_matches('=')).ok();
    let rsa = |scheme| {
        let modulus: Vec<_> = part("n")?.into_iter().skip_while(|byte| *byte == 0).collect();
        RsaPublicKeyComponents { n: modulus, e: part("e")? }.verify(scheme, jwt.signed, &jwt.signature).ok()
    };
    let curve = |scheme| {
        UnparsedPublicKey::new(scheme, [vec![4], part("x")?, part("y")?].concat())
            .verify(jwt.signed, &jwt.signature)
            .ok()
    };
    match jwt.header["alg"].text() {
        _ if !agrees("kid") || !agrees("alg") || key["use"] == "enc" => None,
        "RS256" => rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
        "RS384" => rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
        "RS512" => rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
        "PS256" => rsa(&signature::RSA_PSS_2048_8192_SHA256),
        "ES256" => curve(&signature::ECDSA_P256_SHA256_FIXED),
        "ES384" => curve(&signature::ECDSA_P384_SHA384_FIXED),
        _ => None,
    }
}

fn user(options: &OidcOptions, jwt: &Jwt) -> Result<User, String> {
    let claim = &options.username_claim;
    if !jwt.texts("aud").any(|audience| audience == options.client_id) {
        return Err("the token is meant for another client".into());
    }
    if let Some((claim, value)) = options.required_claims.iter().find(|(claim, value)| jwt.claims[claim] != *value) {
        return Err(format!("the claim {claim} is not {value}"));
    }
    if claim == "email" && jwt.claims.get("email_verified").is_some_and(|verified| verified != true) {
        return Err("the email address is not verified".into());
    }
    let name = jwt.claims[claim]
        .as_str()
        .filter(|name| !name.is_empty())
        .ok_or_else(|| format!("the token has no claim {claim}"))?;
    let name = match options.username_prefix.as_deref() {
        None if claim != "email" => format!("{}#{name}", options.issuer_url),
        None | Some("-") => name.into(),
        Some(prefix) => format!("{prefix}{name}"),
    };
    // Whoever can name a group at the issuer must not become an administrator by it.
    let is_reserved = |name: &String| name.starts_with("system:");
    if is_reserved(&name) {
        return Err("names that begin with system: are reserved".into());
    }
    let groups = options
        .groups_claim
        .iter()
        .flat_map(|claim| jwt.texts(claim))
        .map(|group| options.groups_prefix.clone() + group);
    Ok(User::new(&name, groups.filter(|group| !is_reserved(group)).collect()))
}
