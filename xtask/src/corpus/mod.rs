//! `cargo xtask corpus`: other people's CRDs and examples against Elevon. docs/coverage.md is the result.

mod connector;
mod converge;
mod crds;
mod examples;
mod findings;
mod lifecycle;
mod plan;
mod render;
mod report;
mod sync;
mod validate;
mod world;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use clap::ValueEnum;
use elevon_cty::Block;
use elevon_managed::PluginType;
use elevon_managed::upbound::{Cloud, Family, Kind, Managed};
use elevon_model::GroupKind;
use elevon_plugins::{Env, ResourceType, Schemas};
use elevon_testkit::programs;

use self::examples::Example;
use self::findings::Findings;
use crate::bench::{self, Bench};

#[derive(clap::Args)]
pub struct Args {
    /// A folder with crds/CLOUD.jsonl.gz and examples/CLOUD/, as docs/coverage.md describes
    corpus: PathBuf,

    /// The stages to run; the others keep their last results [default: all]
    #[arg(long, value_delimiter = ',')]
    stage: Vec<Stage>,

    /// Only the examples whose path contains this. May be repeated
    #[arg(long, value_name = "TEXT")]
    example: Vec<String>,

    /// Create and delete the chosen examples on a REAL account, at your cost, through the Elevon that this leads to and
    /// its default provider configurations
    #[arg(long, value_name = "KUBECONFIG", requires = "example", conflicts_with = "stage")]
    real_account: Option<PathBuf>,

    /// A folder with Crossplane's `crossplane` and the real `function-*` programs, for the render stage to compare with
    #[arg(long, value_name = "DIR")]
    real_functions: Option<PathBuf>,

    /// Use this program, and build none
    #[arg(long, value_name = "FILE")]
    elevon: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Stage {
    /// Compare derived CRDs with upstream's
    Crds,
    /// Give every example to `elevon validate` and to upstream's CRDs
    Validate,
    /// Give every Composition to `elevon render`
    Render,
    /// Have the real plugins plan every example, against stand-ins
    Plan,
    /// Create, poll and delete AWS examples on moto, through `elevon serve`
    Moto,
    /// Compare Config Connector's CRDs, and validate and plan its samples and the blueprints
    Connector,
    /// Compare Config Sync's CRDs, and sync its sample repositories to kube-apiserver
    Sync,
    #[value(skip)]
    Account,
}

pub async fn run(args: Args) -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("no workspace")?;
    let results = root.join("target/corpus");
    let stages = match (&args.real_account, &args.stage[..]) {
        (Some(_), _) => &[Stage::Account],
        (None, []) => Stage::value_variants(),
        (None, chosen) => chosen,
    };
    let cache = results.join("cache");
    let catalog = Catalog::load(&cache).await?;
    let examples = if matches!(stages, [Stage::Render | Stage::Sync]) {
        Vec::new()
    } else {
        Example::read_all(&args.corpus, &args.example)?
    };
    let bench =
        || anyhow::Ok(Bench { elevon: args.elevon.clone().map_or_else(bench::build, Ok)?, cache: cache.clone() });
    for stage in stages {
        let found = match (stage, &args.real_account) {
            (Stage::Crds, _) => crds::compare(&args.corpus, &catalog)?,
            (Stage::Validate, _) => validate::run(&args.corpus, &examples, &bench()?)?,
            (Stage::Render, _) => {
                let (peers, kept) = (args.real_functions.as_deref(), results.join("render"));
                render::run(&args.corpus, &args.example, peers, &bench()?, &kept)?
            }
            (Stage::Sync, _) => sync::run_all(&args.corpus, &bench()?)?,
            (Stage::Plan, _) => plan::run(&examples, &catalog).await?,
            (Stage::Connector, _) => {
                connector::run(&args.corpus, &catalog.schemas[&Cloud::Gcp], &bench()?, &root.join("docs/coverage.md"))
                    .await?
            }
            (_, Some(kubeconfig)) => converge::on_account(&examples, &catalog, kubeconfig).await?,
            (_, None) => converge::on_moto(&examples, &catalog, &bench()?).await?,
        };
        println!("{stage:?}");
        found.tally().iter().for_each(|(outcome, count)| println!("{count:>7}  {outcome}"));
        let is_partial = !args.example.is_empty() && *stage != Stage::Crds;
        let earlier = if is_partial { Findings::load(&results, *stage)? } else { Findings::default() };
        earlier.updated_with(found).save(&results, *stage)?;
    }
    println!("The details are in {}.", results.display());
    report::write(&results, &root.join("docs"), &catalog)
}

/// Every kind of the three clouds, with its plugin's schemas.
pub struct Catalog {
    kinds: HashMap<GroupKind, Kind>,
    schemas: HashMap<Cloud, Schemas>,
}

/// A kind that its plugin has.
pub struct Loaded {
    pub managed: Managed,
    /// None for a kind that brings its own schema.
    pub resource: Option<ResourceType>,
}

impl Catalog {
    async fn load(cache: &Path) -> Result<Self> {
        let mut schemas = HashMap::new();
        for cloud in Cloud::ALL {
            let address = Family::Cloud(cloud).plugin().address;
            let plugin = programs::plugin(address.trim_start_matches("hashicorp/"));
            schemas.insert(cloud, Schemas::load(&plugin, &cache.join("elevon"), &Env::new()).await?);
        }
        let kinds = Cloud::ALL.into_iter().flat_map(Cloud::kinds).map(|kind| (kind.group_kind(), kind)).collect();
        Ok(Self { kinds, schemas })
    }

    pub fn kind(&self, kind: &GroupKind) -> Option<Rc<Loaded>> {
        let schemas = self.schemas.get(&Cloud::of_group(&kind.group)?)?;
        let kind = self.kinds.get(kind)?;
        let resource = match kind.plugin_type() {
            Some(PluginType::Resource(name)) => Some(schemas.resource(name).ok()?),
            _ => None,
        };
        let none = Block::default();
        let managed = Managed::new(kind.clone(), resource.as_ref().map_or(&none, ResourceType::block), &none);
        Some(Rc::new(Loaded { managed, resource }))
    }
}

impl Loaded {
    pub fn crd(&self) -> serde_json::Value {
        self.managed.kind().crd(self.resource.as_ref().map_or(&Block::default(), ResourceType::block))
    }
}
