//! A process that does not install packages still has to know their kinds, and writes nothing to learn them.

use std::sync::Arc;

use elevon_managed::{Catalog, connector::CONNECTOR};
use elevon_model::ObjectKey;

use super::provider::{RETRY_DOWNLOAD, package_of, resume};
use crate::{context::Context, kinds::Role, routing::Done};

/// For a Provider or the ConfigConnector.
pub async fn follow(cx: &Arc<Context>, key: &ObjectKey) -> Done {
    let Some(object) = cx.get(key) else { return Done::Settled };
    let catalog = match CONNECTOR.is(&key.kind) {
        true => Some(Catalog::Connector),
        false => package_of(&object.value()).ok().map(|package| package.catalog()),
    };
    if let Some(catalog) = catalog.filter(|catalog| cx.duty.follows(catalog)) {
        match cx.kinds.load(&catalog, &cx.options).await {
            Ok(offer) => resume(cx, &offer).await,
            Err(error) => {
                tracing::warn!("{key}: {error}");
                return Done::Later(RETRY_DOWNLOAD);
            }
        }
    }
    cx.passed_providers.lock().insert(key.name.clone());
    Done::Settled
}

/// Watches a kind that another process has just made the server serve.
pub fn follow_definition(cx: &Arc<Context>, name: &str) {
    match cx.kinds.defined_by(name).and_then(|kind| cx.kinds.role(&kind)) {
        Some(Role::Managed(kind)) => cx.watches.start(cx, &[&kind.endpoint]),
        Some(Role::Config(kind) | Role::Usage(kind)) => cx.watches.start(cx, &[&kind.endpoint]),
        None => {}
    }
}
