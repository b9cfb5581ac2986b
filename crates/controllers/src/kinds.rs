//! The plugins that are loaded, and the kinds that they bring.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use elevon_cty::Block;
use elevon_managed::upbound::{ConfigKind, Family, Kind, Managed, PluginPin, PluginType};
use elevon_model::{GroupKind, ObjectKey};
use elevon_plugins::{Env, ResourceType, SchemaError, Schemas};
use elevon_sources::{FindError, Finder, InvalidAddress, Progress};
use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use tokio::sync::{Notify, OnceCell};

use crate::{Endpoint, Options};

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Address(#[from] InvalidAddress),
    #[error(transparent)]
    Find(#[from] FindError),
    #[error(transparent)]
    Schema(#[from] SchemaError),
}

/// Finds or downloads a plugin, and opens its schemas.
pub async fn load_schemas(
    pin: &PluginPin,
    finder: &Finder,
    env: &Env,
    progress: impl Fn(Progress) + Sync,
) -> Result<Schemas, LoadError> {
    let binary = finder.find(&format!("{}:{}", pin.address, pin.version).parse()?, progress).await?;
    Ok(Schemas::load(&binary, &finder.cache_dir, env).await?)
}

pub struct Plugin {
    pub family: Family,
    pub schemas: Schemas,
    /// The schema of its configuration.
    pub provider: Block,
}

/// A plugin and all that it can serve, active or not.
pub struct Offer {
    pub plugin: Arc<Plugin>,
    pub kinds: Vec<Arc<ManagedKind>>,
    pub configs: Vec<Arc<Config>>,
}

#[derive(Clone)]
pub enum Role {
    Managed(Arc<ManagedKind>),
    Config(Arc<Config>),
    Usage(Arc<Config>),
}

impl Role {
    pub fn plugin(&self) -> &Plugin {
        match self {
            Self::Managed(kind) => &kind.plugin,
            Self::Config(kind) | Self::Usage(kind) => &kind.plugin,
        }
    }
}

pub struct Config {
    pub kind: ConfigKind,
    pub plugin: Arc<Plugin>,
    pub endpoint: Endpoint,
}

impl Config {
    pub fn secrets(&self, config: &Value) -> Vec<ObjectKey> {
        self.kind.secrets(config, &self.plugin.provider)
    }
}

pub struct ManagedKind {
    pub kind: Kind,
    pub plugin: Arc<Plugin>,
    pub endpoint: Endpoint,
    /// Held while its definition is being established.
    pub establishing: tokio::sync::Mutex<()>,
    loaded: OnceLock<Box<Loaded>>,
}

/// What a kind costs once it has an object.
pub struct Loaded {
    pub dialect: Managed,
    pub plugin_type: Option<ResourceType>,
}

impl ManagedKind {
    pub fn loaded(&self) -> Result<&Loaded, SchemaError> {
        if let Some(loaded) = self.loaded.get() {
            return Ok(loaded);
        }
        let plugin_type = self.plugin_type()?;
        let dialect = Managed::new(self.kind.clone(), block(&plugin_type), &self.plugin.provider);
        Ok(self.loaded.get_or_init(|| Loaded { dialect, plugin_type }.into()))
    }

    /// Keeps nothing in memory.
    pub fn derive(&self) -> Result<Value, SchemaError> {
        Ok(self.kind.crd(block(&self.plugin_type()?)))
    }

    fn plugin_type(&self) -> Result<Option<ResourceType>, SchemaError> {
        match self.kind.plugin_type() {
            PluginType::Resource(name) => self.plugin.schemas.resource(name).map(Some),
            PluginType::DataSource(name) => self.plugin.schemas.data_source(name).map(Some),
            PluginType::None => Ok(None),
        }
    }
}

fn block(plugin_type: &Option<ResourceType>) -> &Block {
    static NONE: OnceLock<Block> = OnceLock::new();
    plugin_type.as_ref().map_or_else(|| NONE.get_or_init(Block::default), ResourceType::block)
}

#[derive(Default)]
struct Load {
    offer: OnceCell<Arc<Offer>>,
    progress: Mutex<Option<String>>,
}

#[derive(Default)]
pub struct Kinds {
    loads: Mutex<HashMap<Family, Arc<Load>>>,
    roles: RwLock<HashMap<GroupKind, Role>>,
    /// By the name of their definition.
    defined: RwLock<HashMap<Box<str>, GroupKind>>,
    added: Notify,
}

impl Kinds {
    pub fn role(&self, kind: &GroupKind) -> Option<Role> {
        self.roles.read().get(kind).cloned()
    }

    pub fn managed(&self, kind: &GroupKind) -> Option<Arc<ManagedKind>> {
        if let Role::Managed(managed) = self.role(kind)? { Some(managed) } else { None }
    }

    /// Waits for the kind's plugin to be loaded.
    pub async fn arrived(&self, kind: &GroupKind) -> Arc<ManagedKind> {
        loop {
            let added = self.added.notified();
            match self.managed(kind) {
                Some(managed) => return managed,
                None => added.await,
            }
        }
    }

    pub fn defined_by(&self, definition: &str) -> Option<GroupKind> {
        self.defined.read().get(definition).cloned()
    }

    pub fn is_loaded(&self, family: &Family) -> bool {
        self.loads.lock().get(family).is_some_and(|load| load.offer.initialized())
    }

    /// What a load that takes its time is doing.
    pub fn progress(&self, family: &Family) -> Option<String> {
        self.loads.lock().get(family)?.progress.lock().clone()
    }

    /// Loads a family's plugin once, however many providers ask. A failure is not remembered.
    pub async fn load(&self, family: &Family, options: &Options) -> Result<Arc<Offer>, LoadError> {
        let load = self.loads.lock().entry(family.clone()).or_default().clone();
        let progress = |progress: Progress| {
            if !matches!(progress, Progress::Downloading { .. }) {
                tracing::info!("{}: {progress}", family.plugin());
            }
            *load.progress.lock() = Some(progress.to_string());
        };
        let offer = load.offer.get_or_try_init(async || {
            let schemas = load_schemas(&family.plugin(), &options.finder, &options.pool.env, progress).await?;
            offer(family, schemas).map(Arc::new)
        });
        Ok(offer.await?.clone())
    }

    /// Makes these kinds the ones that serve their names, in place of those of another version of the plugin.
    pub fn register(&self, offer: &Offer) {
        let configs = offer.configs.iter().map(|it| {
            (&it.endpoint, if it.kind.is_usage() { Role::Usage(it.clone()) } else { Role::Config(it.clone()) })
        });
        let (mut roles, mut defined) = (self.roles.write(), self.defined.write());
        for (at, role) in configs.chain(offer.kinds.iter().map(|it| (&it.endpoint, Role::Managed(it.clone())))) {
            defined.insert(at.definition_name().into(), at.kind.clone());
            roles.insert(at.kind.clone(), role);
        }
        self.added.notify_waiters();
    }

    pub fn is_registered(&self, offer: &Offer) -> bool {
        let role = offer.configs.first().and_then(|config| self.role(&config.endpoint.kind));
        matches!(role, Some(Role::Config(config)) if Arc::ptr_eq(&config.plugin, &offer.plugin))
    }
}

fn offer(family: &Family, schemas: Schemas) -> Result<Offer, LoadError> {
    let kinds = family.kinds(&Vec::from_iter(schemas.resource_types()), &Vec::from_iter(schemas.data_source_types()));
    let plugin = Arc::new(Plugin { family: family.clone(), provider: schemas.provider()?.block, schemas });
    let managed = |kind: Kind| {
        let endpoint = Endpoint::new(kind.group_kind(), kind.storage_version(), &kind.plural());
        Arc::new(ManagedKind {
            kind,
            plugin: plugin.clone(),
            endpoint,
            establishing: Default::default(),
            loaded: OnceLock::new(),
        })
    };
    let config = |kind: ConfigKind| {
        let endpoint = Endpoint::new(kind.group_kind(), kind.version(), &kind.plural());
        Arc::new(Config { kind, plugin: plugin.clone(), endpoint })
    };
    let (kinds, configs) =
        (kinds.into_iter().map(managed).collect(), ConfigKind::all(family).into_iter().map(config).collect());
    Ok(Offer { plugin, kinds, configs })
}
