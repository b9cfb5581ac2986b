//! Who is asking, and what they may do.

pub mod administration;
mod authority;
mod escalation;
mod impersonation;
mod oidc;
mod policy;
pub mod reviews;
mod rule;
mod tokens;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

pub use administration::administrator_kubeconfig;
pub use authority::Authority;
pub use oidc::Oidc;
pub use policy::Policy;
use serde::Serialize;
use tokens::Jwt;
pub use tokens::Tokens;
use tokio_util::sync::CancellationToken;

use crate::api::Api;
use crate::status::{Result, Status};

pub const MASTERS: &str = "system:masters";
pub const AUTHENTICATED: &str = "system:authenticated";
const UNAUTHENTICATED: &str = "system:unauthenticated";
const ANONYMOUS: &str = "system:anonymous";
const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";

#[derive(Debug, Default, Clone, PartialEq, Serialize)]
pub struct User {
    #[serde(rename = "username", skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub extra: BTreeMap<String, Vec<String>>,
    /// True only for requests from within the process. No name or credential confers it.
    #[serde(skip)]
    own: bool,
}

impl User {
    /// A user with the groups that follow from the name.
    fn new(name: &str, mut groups: Vec<String>) -> Self {
        let implied = if name == ANONYMOUS { UNAUTHENTICATED } else { AUTHENTICATED };
        groups.extend(Some(implied.into()).filter(|implied| !groups.contains(implied)));
        Self { name: name.into(), groups, ..Self::default() }
    }

    fn service_account(namespace: &str, name: &str) -> Self {
        let groups = vec!["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")];
        Self::new(&format!("{SERVICE_ACCOUNT_PREFIX}{namespace}:{name}"), groups)
    }

    pub(crate) fn own() -> Arc<Self> {
        static OWN: LazyLock<Arc<User>> =
            LazyLock::new(|| Arc::new(User { own: true, ..User::new("system:elevon", vec![MASTERS.into()]) }));
        OWN.clone()
    }

    pub(crate) fn is_own(&self) -> bool {
        self.own
    }

    pub(crate) fn is_anonymous(&self) -> bool {
        self.name == ANONYMOUS
    }

    pub(crate) fn is_master(&self) -> bool {
        self.groups.iter().any(|group| group == MASTERS)
    }
}

/// The other end of a connection.
pub struct Peer {
    pub credential: Credential,
    pub address: Option<IpAddr>,
    /// Cancelled when its watches must end.
    pub closing: CancellationToken,
}

pub enum Credential {
    None,
    Own,
    /// Verified in the handshake. A connection can outlive it, so the expiry is kept.
    Certificate {
        user: Arc<User>,
        expires: i64,
    },
}

impl Credential {
    pub fn of_certificate(der: &[u8]) -> Self {
        let Ok((_, certificate)) = x509_parser::parse_x509_certificate(der) else { return Self::None };
        let subject = certificate.subject();
        let groups = subject.iter_organization().filter_map(|group| group.as_str().ok()).map(String::from).collect();
        match subject.iter_common_name().last().and_then(|name| name.as_str().ok()) {
            None | Some("") => Self::None,
            Some(name) => Self::Certificate {
                user: Arc::new(User::new(name, groups)),
                expires: certificate.validity().not_after.timestamp(),
            },
        }
    }
}

impl Api {
    pub async fn authenticate(&self, peer: &Peer, head: &http::request::Parts) -> Result<Arc<User>> {
        let bearer = crate::handler::header(head, "authorization").trim().split_once(' ');
        match (&peer.credential, bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))) {
            (Credential::Own, _) => Ok(User::own()),
            (Credential::Certificate { user, expires }, _) if jiff::Timestamp::now().as_second() <= *expires => {
                Ok(user.clone())
            }
            (_, Some((_, token))) => self.bearer(token.trim(), &[]).await.map(Arc::new).map_err(|why| {
                tracing::debug!("refused a token: {why}");
                Status::unauthorized()
            }),
            (Credential::Certificate { .. }, None) => Err(Status::unauthorized()),
            (Credential::None, None) => Ok(Arc::new(User::new(ANONYMOUS, Vec::new()))),
        }
    }

    /// Whose a token is. It must be meant for one of `audiences`, or if there are none, for this server.
    async fn bearer(&self, token: &str, audiences: &[&str]) -> Result<User, String> {
        let jwt = Jwt::parse(token).ok_or("invalid bearer token")?;
        jwt.check_times(jiff::Timestamp::now())?;
        match &self.oidc {
            Some(oidc) if oidc.issued(&jwt) && audiences.is_empty() => {
                Box::pin(oidc.verify(&jwt, &self.outbound)).await
            }
            _ => self.tokens.verify(&jwt, audiences, &self.store),
        }
    }
}
