//! The server's settings.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::Hooks;

#[derive(Clone)]
pub struct Options {
    pub data_dir: PathBuf,
    pub hooks: Arc<dyn Hooks>,
    /// By default `encryption.key` in the data folder. Made if neither it nor a store exists.
    pub encryption_key_file: Option<PathBuf>,
    /// Host names and addresses that clients use, besides loopback and the listener's own.
    pub tls_names: Vec<String>,
    /// Further authorities whose client certificates are accepted.
    pub client_ca_file: Option<PathBuf>,
    pub oidc: Option<OidcOptions>,
    pub audit: AuditOptions,
    pub limits: Limits,
    /// How long after its last change an Event is deleted.
    pub event_ttl: Duration,
}

impl Options {
    pub fn new(data_dir: impl Into<PathBuf>, hooks: Arc<dyn Hooks>) -> Self {
        Self {
            data_dir: data_dir.into(),
            hooks,
            encryption_key_file: None,
            tls_names: Vec::new(),
            client_ca_file: None,
            oidc: None,
            audit: AuditOptions::default(),
            limits: Limits::default(),
            event_ttl: Duration::from_secs(3600),
        }
    }
}

#[derive(Debug, Clone)]
pub struct OidcOptions {
    pub issuer_url: String,
    pub client_id: String,
    /// Trusted in place of the system's authorities.
    pub ca_file: Option<PathBuf>,
    pub username_claim: String,
    /// By default the issuer and `#`, unless the claim is `email`. `-` means none.
    pub username_prefix: Option<String>,
    pub groups_claim: Option<String>,
    pub groups_prefix: String,
    /// Claims that a token must have, with their values.
    pub required_claims: Vec<(String, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AuditLevel {
    None,
    /// Who did what to which object, and the outcome.
    Metadata,
    /// Also what was written to custom resources, roles and bindings.
    Request,
}

#[derive(Debug, Clone)]
pub struct AuditOptions {
    pub level: AuditLevel,
    /// By default `audit.log` in the data folder.
    pub path: Option<PathBuf>,
    /// The size at which the log is rotated.
    pub max_bytes: u64,
    /// How many rotated logs are kept.
    pub max_backups: u32,
}

impl Default for AuditOptions {
    fn default() -> Self {
        Self { level: AuditLevel::Metadata, path: None, max_bytes: 100 << 20, max_backups: 10 }
    }
}

/// What one user may ask of the server.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Sustained; a burst may be twice this. Members of `system:masters` are exempt.
    pub requests_per_second: u32,
    pub watches: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { requests_per_second: 1000, watches: 10_000 }
    }
}
