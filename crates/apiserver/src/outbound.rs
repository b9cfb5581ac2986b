//! HTTPS to other servers: conversion webhooks and OIDC issuers.

use std::collections::HashMap;
use std::error::Error;

use parking_lot::Mutex;
use reqwest::{Certificate, Client, RequestBuilder};
use serde_json::Value;

const MAX_CLIENTS: usize = 16;
const MAX_REPLY_BYTES: usize = 256 << 20;

#[expect(deprecated, reason = "ring has no post-quantum exchange, but it is our one provider")]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// One client, with its open connections, for each set of trusted certificates.
#[derive(Default)]
pub struct Outbound(Mutex<HashMap<Vec<u8>, Client>>);

impl Outbound {
    /// A client that trusts the certificates in `pem`, or the system's if that is empty.
    pub fn client(&self, pem: &[u8]) -> Result<Client, String> {
        if let Some(client) = self.0.lock().get(pem) {
            return Ok(client.clone());
        }
        // Fails only if a provider is installed already.
        let _ = crypto().install_default();
        let mut builder = Client::builder().https_only(true).redirect(reqwest::redirect::Policy::none());
        if !pem.is_empty() {
            builder = builder.tls_certs_only(Certificate::from_pem_bundle(pem).map_err(describe)?);
        }
        let client = builder.build().map_err(describe)?;
        let mut clients = self.0.lock();
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        clients.insert(pem.to_vec(), client.clone());
        Ok(client)
    }
}

pub async fn json(request: RequestBuilder) -> Result<Value, String> {
    let mut response = request.send().await.and_then(reqwest::Response::error_for_status).map_err(describe)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY_BYTES {
            return Err(format!("the reply is longer than {MAX_REPLY_BYTES} bytes"));
        }
    }
    serde_json::from_slice(&body).map_err(describe)
}

fn describe(error: impl Error) -> String {
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
