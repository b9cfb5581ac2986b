//! Each sample goes to `elevon validate`, and if it is valid, to the real plugin for a plan of its creation.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result};
use elevon_cty::{Block, Value as Planned};
use elevon_managed::api::NAMESPACE;
use elevon_managed::connector::DOMAIN;
use elevon_managed::{Access, Kind, Resource, Selection, World};
use elevon_model::json::{items, text};
use elevon_model::{GroupKind, ObjectKey};
use elevon_plugins::{Launch, Lease, Pool, PoolOptions, ResourceType, Schemas, Severity};
use elevon_sandbox::Sandbox;
use serde_json::{Value, json};

use crate::bench::Bench;
use crate::corpus::examples::Example;
use crate::corpus::plan::{LATER, replace};
use crate::corpus::validate::{Upstream, ask_elevon};

const PLANNED: &str = "valid, and planned by the real plugin";
const OBJECTED: &str = "valid and planned, but the plugin's own validation objects";
const UNPLANNED: &str = "valid, but the plugin makes no plan";
const CONFIGURATION: &str = "valid, with nothing to plan";
const INVALID: &str = "invalid for upstream's CRD too";
const REFUSED: &str = "valid upstream, refused by Elevon";
pub const OUTCOMES: [&str; 6] = [PLANNED, OBJECTED, UNPLANNED, CONFIGURATION, INVALID, REFUSED];

pub struct Sample {
    pub file: String,
    pub kind: GroupKind,
    pub outcome: &'static str,
    pub detail: String,
}

pub fn is_valid(outcome: &str) -> bool {
    ![INVALID, REFUSED].contains(&outcome)
}

pub async fn review(
    corpus: &Path,
    source: &str,
    crds: &BTreeMap<GroupKind, Value>,
    schemas: &Schemas,
    bench: &Bench,
) -> Result<Vec<Sample>> {
    let examples = Example::read_folder(corpus, source, elevon_managed::upbound::Cloud::Gcp, &[])?;
    let (sandbox, pool) = (Sandbox::start()?, Pool::new(PoolOptions::default()));
    let config = json!({"credentials": sandbox.key().file().to_string()});
    let lease = pool.lease(&Launch { schemas: schemas.clone(), config, env: sandbox.env() }).await?;
    let mut upstream = Upstream { crds: crds.clone(), compiled: HashMap::new() };
    let mut answers = ask_elevon(&Vec::from_iter(&examples), bench)?.into_iter().filter(|it| it["readable"] != false);
    let mut samples = Vec::new();
    for (example, object) in examples.iter().flat_map(|example| example.objects.iter().map(move |it| (example, it))) {
        let answer = answers.next().context("too few answers")?;
        let kind = GroupKind::of(&text(&object["apiVersion"]), &text(&object["kind"]));
        if !kind.group.ends_with(DOMAIN) {
            continue;
        }
        let (outcome, detail) = match (items(&answer["problems"]), upstream.review(&kind, object)) {
            ([], _) => {
                plan(&kind, object, schemas, &lease).await.unwrap_or_else(|error| (UNPLANNED, error.to_string()))
            }
            (_, Some([theirs, _])) if !theirs.is_empty() => {
                (INVALID, format!("`{}` is invalid upstream too", theirs[0].field))
            }
            (problems, _) => (REFUSED, reason(problems)),
        };
        samples.push(Sample { file: example.path.clone(), kind, outcome, detail });
    }
    drop(lease);
    pool.shutdown().await;
    Ok(samples)
}

/// The first problem, without its fix. A field that cannot be sent may be why another is lacking.
fn reason(problems: &[Value]) -> String {
    let problem = problems.iter().find(|it| text(&it["message"]).starts_with("cannot")).unwrap_or(&problems[0]);
    let message = text(&problem["message"]);
    let what = message.split(". ").next().unwrap_or_default();
    if problem["field"] == "kind" { what.into() } else { format!("`{}` {what}", text(&problem["field"])) }
}

async fn plan(kind: &GroupKind, object: &Value, schemas: &Schemas, lease: &Lease) -> Result<(&'static str, String)> {
    let Some(kind) = Kind::find(kind) else { return Ok((CONFIGURATION, String::new())) };
    let types = elevon_controllers::plugin_types(&kind, schemas)?;
    let dialect = kind.dialect(&Vec::from_iter(types.iter().map(ResourceType::block)), &Block::default());
    let desired = dialect.desired(object, None, &Access::default(), &Anything(schemas)).map_err(|it| it.problem)?;
    let (plugin_type, configs) = match (desired.plugin_type, desired.members) {
        (Some(plugin_type), _) => (plugin_type, vec![desired.config]),
        (None, members) => {
            let members = members.context("it asks for nothing")?;
            (members.list.context("it has no target")?.entry_type, members.wanted.into_values().collect())
        }
    };
    let (resource, mut objections) = (schemas.resource(&plugin_type)?, Vec::new());
    for config in configs {
        let mut config = resource.block().value_from_json(&config)?;
        replace(&mut config, &|value| value.as_str().is_some_and(|text| text.contains(LATER)), &Planned::Unknown);
        lease.plan(&resource, None, &config).await?;
        objections
            .extend(lease.validate(&resource, &config).await?.into_iter().filter(|it| it.severity == Severity::Error));
    }
    Ok(objections.first().map_or((PLANNED, String::new()), |objection| (OBJECTED, objection.to_string())))
}

/// Whatever a sample names exists, and all its values are known only later.
struct Anything<'a>(&'a Schemas);

fn unknown_state(block: &Block) -> Value {
    let attributes = block.attributes.keys().map(|name| (name.clone(), LATER.into()));
    Value::Object(
        attributes.chain(block.blocks.iter().map(|(name, it)| (name.clone(), unknown_state(&it.block)))).collect(),
    )
}

impl World for Anything<'_> {
    fn object(&self, key: &ObjectKey) -> Option<Value> {
        let annotations = json!({format!("{DOMAIN}/project-id"): elevon_sandbox::PROJECT});
        Some(if NAMESPACE.is(&key.kind) { json!({"metadata": {"annotations": annotations}}) } else { json!({}) })
    }

    fn resource(&self, key: &ObjectKey) -> Option<Resource> {
        let (types, mut state) = (elevon_controllers::plugin_types(&Kind::find(&key.kind)?, self.0).ok()?, Value::Null);
        types.iter().for_each(|it| elevon_managed::overlay(&mut state, &unknown_state(it.block())));
        Some(Resource { name: LATER.into(), state, created: true })
    }

    fn select(&self, _: &Selection) -> Vec<ObjectKey> {
        Vec::new()
    }

    fn secret(&self, _: &ObjectKey, key: Option<&str>) -> Option<BTreeMap<String, Vec<u8>>> {
        Some([(key?.into(), LATER.into())].into())
    }

    fn trusts(&self, _: &str) -> bool {
        false
    }

    fn host_file(&self, _: &str) -> Result<String, String> {
        Err("samples get no files".into())
    }

    fn host_variable(&self, _: &str) -> Option<String> {
        None
    }
}
