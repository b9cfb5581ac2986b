//! What every request and every chore shares.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use crate::Hooks;
use crate::access::{Authority, Oidc, Policy, Tokens};
use crate::audit::AuditLog;
use crate::housekeeping::Chores;
use crate::kinds::schemas::Schemas;
use crate::kinds::{Builtin, Registry};
use crate::limits::Limiter;
use crate::outbound::Outbound;
use crate::store::{Change, Record, Store};

pub struct Api {
    pub data_dir: PathBuf,
    pub store: Store,
    pub index: Arc<Index>,
    pub schemas: Schemas,
    pub hooks: Arc<dyn Hooks>,
    pub authority: Authority,
    pub tokens: Tokens,
    pub oidc: Option<Oidc>,
    pub audit: AuditLog,
    pub limiter: Limiter,
    pub refusals: Limiter,
    pub outbound: Outbound,
    /// Where clients reach the server, once it listens.
    pub url: OnceLock<String>,
}

/// What is derived from the stored objects. It is brought up to date before a write is acknowledged or published, so
/// a client that has seen a definition or a binding can rely on it.
pub struct Index {
    pub kinds: Registry,
    pub policy: Policy,
    pub chores: Chores,
}

impl Index {
    pub fn load(&self, record: &Record, deleted: bool) {
        match Builtin::stored_as(&record.key.resource) {
            Some(Builtin::Definition) => self.kinds.observe(record, deleted),
            Some(builtin) if builtin.is_rbac() => self.policy.observe(builtin, record, deleted),
            _ => {}
        }
    }

    pub fn observe(&self, change: &Change) {
        self.load(&change.record, change.deleted);
        self.chores.observe(change, &self.kinds);
    }
}
