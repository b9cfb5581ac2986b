//! The embedded API server's flags.

use std::{num::NonZero, path::PathBuf, sync::Arc, time::Duration};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use elevon_apiserver::{AuditLevel, AuditOptions, Hooks, Limits, OidcOptions, Options};

use crate::flags::{assignment, duration};

#[derive(clap::Args)]
#[command(next_help_heading = "Embedded API server")]
#[group(conflicts_with = "cluster")]
pub struct ServerFlags {
    /// The keys that encrypt Secrets, one on each line. The first is used [default: DIR/encryption.key]
    #[arg(long, env = "ELEVON_ENCRYPTION_KEY_FILE", value_name = "FILE")]
    encryption_key_file: Option<PathBuf>,

    /// Host names or addresses that other machines use for this one. The first goes into users' kubeconfigs
    #[arg(long, env = "ELEVON_TLS_SAN", value_name = "LIST", value_delimiter = ',')]
    tls_san: Vec<String>,

    /// Also accept client certificates from these authorities
    #[arg(long, env = "ELEVON_CLIENT_CA_FILE", value_name = "FILE")]
    client_ca_file: Option<PathBuf>,

    /// How much the audit log records
    #[arg(long, env = "ELEVON_AUDIT_LEVEL", value_name = "LEVEL", default_value = "metadata", value_parser = audit_level())]
    audit_level: AuditLevel,

    /// [default: DIR/audit.log]
    #[arg(long, env = "ELEVON_AUDIT_LOG_PATH", value_name = "FILE")]
    audit_log_path: Option<PathBuf>,

    /// The size at which the audit log is rotated
    #[arg(long, env = "ELEVON_AUDIT_LOG_MAXSIZE", value_name = "MIB", default_value = "100")]
    audit_log_maxsize: NonZero<u32>,

    /// How many rotated audit logs are kept
    #[arg(long, env = "ELEVON_AUDIT_LOG_MAXBACKUP", value_name = "N", default_value = "10")]
    audit_log_maxbackup: NonZero<u16>,

    /// How long after its last change an Event is deleted
    #[arg(long, env = "ELEVON_EVENT_TTL", value_name = "DURATION", default_value = "1h", value_parser = duration)]
    event_ttl: Duration,

    /// The sustained rate of one user, unless in system:masters
    #[arg(long, env = "ELEVON_MAX_REQUESTS_PER_SECOND", value_name = "N", default_value = "1000")]
    max_requests_per_second: NonZero<u32>,

    /// The most watches of one user
    #[arg(long, env = "ELEVON_MAX_WATCHES", value_name = "N", default_value = "10000")]
    max_watches: NonZero<u32>,

    /// Accept the ID tokens of this OpenID Connect issuer
    #[arg(long, env = "ELEVON_OIDC_ISSUER_URL", value_name = "URL", requires = "oidc_client_id")]
    oidc_issuer_url: Option<String>,

    /// The client that they must be issued to
    #[arg(long, env = "ELEVON_OIDC_CLIENT_ID", value_name = "ID", requires = "oidc_issuer_url")]
    oidc_client_id: Option<String>,

    /// The authority of the issuer's certificate [default: the system's]
    #[arg(long, env = "ELEVON_OIDC_CA_FILE", value_name = "FILE", requires = "oidc_issuer_url")]
    oidc_ca_file: Option<PathBuf>,

    /// The claim with the user's name
    #[arg(long, env = "ELEVON_OIDC_USERNAME_CLAIM", value_name = "CLAIM", default_value = "sub")]
    oidc_username_claim: String,

    /// Put before that name; `-` for nothing [default: the issuer and `#`, unless the claim is `email`]
    #[arg(long, env = "ELEVON_OIDC_USERNAME_PREFIX", value_name = "TEXT")]
    oidc_username_prefix: Option<String>,

    /// The claim with the user's groups
    #[arg(long, env = "ELEVON_OIDC_GROUPS_CLAIM", value_name = "CLAIM")]
    oidc_groups_claim: Option<String>,

    /// Put before each group
    #[arg(long, env = "ELEVON_OIDC_GROUPS_PREFIX", value_name = "TEXT")]
    oidc_groups_prefix: Option<String>,

    /// A claim that tokens must have. Repeats
    #[arg(long, env = "ELEVON_OIDC_REQUIRED_CLAIM", value_name = "NAME=VALUE", value_delimiter = '\n', value_parser = assignment)]
    oidc_required_claim: Vec<(String, String)>,
}

fn audit_level() -> impl TypedValueParser<Value = AuditLevel> {
    PossibleValuesParser::new(["none", "metadata", "request"]).map(|level| match level.as_str() {
        "none" => AuditLevel::None,
        "metadata" => AuditLevel::Metadata,
        _ => AuditLevel::Request,
    })
}

impl ServerFlags {
    pub fn options(&self, data_dir: PathBuf, hooks: Arc<dyn Hooks>) -> Options {
        let issuer = self.oidc_issuer_url.clone().zip(self.oidc_client_id.clone());
        Options {
            data_dir,
            hooks,
            encryption_key_file: self.encryption_key_file.clone(),
            tls_names: self.tls_san.clone(),
            client_ca_file: self.client_ca_file.clone(),
            oidc: issuer.map(|(issuer_url, client_id)| OidcOptions {
                issuer_url,
                client_id,
                ca_file: self.oidc_ca_file.clone(),
                username_claim: self.oidc_username_claim.clone(),
                username_prefix: self.oidc_username_prefix.clone(),
                groups_claim: self.oidc_groups_claim.clone(),
                groups_prefix: self.oidc_groups_prefix.clone().unwrap_or_default(),
                required_claims: self.oidc_required_claim.clone(),
            }),
            audit: AuditOptions {
                level: self.audit_level,
                path: self.audit_log_path.clone(),
                max_bytes: u64::from(self.audit_log_maxsize.get()) << 20,
                max_backups: self.audit_log_maxbackup.get().into(),
            },
            limits: Limits { requests_per_second: self.max_requests_per_second.get(), watches: self.max_watches.get() },
            event_ttl: self.event_ttl,
        }
    }
}
