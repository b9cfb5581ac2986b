use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{Launch, PoolOptions};
use crate::process::{Process, START_TIMEOUT};
use crate::{Failure, FailureKind, SchemaError, wire};

/// Plugins put it in their user agent, and some turn features on by it. Write-only attributes came with this release.
const TERRAFORM_VERSION: &str = "1.11.0";

/// A process that has accepted its configuration.
pub struct Plugin {
    pub process: Process,
    pub meta: Option<wire::DynamicValue>,
    /// The secrets in its configuration.
    pub secrets: Vec<String>,
    pub plans_destroy: bool,
    pub call_timeout: Duration,
    pub apply_timeout: Duration,
    pub interrupted: CancellationToken,
}

impl Plugin {
    pub async fn start(launch: &Launch, options: &PoolOptions) -> Result<Self, Failure> {
        let unavailable = |error: SchemaError| Failure::new(FailureKind::Unavailable, error);
        let schemas = &launch.schemas;
        let block = schemas.provider().map_err(unavailable)?.block;
        let meta = schemas.provider_meta().map_err(unavailable)?.block;
        let config = block.value_from_json(&launch.config).map_err(|mismatch| blame_config(mismatch.into()))?;
        let env = options.env.clone().into_iter().chain(launch.env.clone()).collect();
        let plugin = Self {
            process: Process::start(schemas.binary(), &env).await?,
            // Null, as Terraform sends it: the google plugin refuses every call whose object has null attributes.
            meta: wire::encode(&meta.implied_type(), &elevon_cty::Value::Null)?.filter(|_| !meta.attributes.is_empty()),
            secrets: block.secrets(&config),
            plans_destroy: schemas.capabilities().plan_destroy,
            call_timeout: options.call_timeout,
            apply_timeout: options.apply_timeout,
            interrupted: CancellationToken::new(),
        };
        if !schemas.capabilities().schema_call_optional {
            plugin.process.call::<(), ()>(wire::SCHEMA, (), START_TIMEOUT).await?;
        }
        if let Err(failure) = plugin.configure(wire::encode(&block.implied_type(), &config)?).await {
            plugin.process.end().await;
            return Err(blame_config(failure).redacted(&plugin.secrets));
        }
        plugin.process.shrink();
        Ok(plugin)
    }

    async fn configure(&self, config: Option<wire::DynamicValue>) -> Result<(), Failure> {
        let request = wire::ValidateProvider { config: config.clone() };
        let reply: wire::ValidateProviderReply =
            self.process.call(wire::VALIDATE_PROVIDER, request, START_TIMEOUT).await?;
        Failure::check(reply.diagnostics)?;
        let request =
            wire::Configure { terraform_version: TERRAFORM_VERSION.into(), config, capabilities: wire::CAPABILITIES };
        let reply: wire::Diagnostics = self.process.call(wire::CONFIGURE, request, START_TIMEOUT).await?;
        Failure::check(reply.diagnostics)
    }

    /// Makes every call under way return soon.
    pub async fn interrupt(&self) {
        self.interrupted.cancel();
        let _ = self.process.call::<(), ()>(wire::STOP, (), self.call_timeout).await;
    }
}

fn blame_config(failure: Failure) -> Failure {
    let kind = if failure.kind == FailureKind::Refused { FailureKind::Configuration } else { FailureKind::Unavailable };
    Failure { kind, ..failure }
}
