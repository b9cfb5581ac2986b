//! The real plugins plan the creation of each example, with every call going to a stand-in on loopback.
//!
//! As in `tofu plan`, a value that a target will only have once it exists is planned as unknown.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::Result;
use elevon_cty::Value as Planned;
use elevon_managed::Configuration;
use elevon_managed::upbound::{Cloud, ConfigKind, Family};
use elevon_managed::{Cause, Dialect, Presence, Report, Trouble, secret_key};
use elevon_model::ObjectKey;
use elevon_plugins::{Env, Launch, Pool, PoolOptions};
use elevon_sandbox::Sandbox;
use elevon_testkit::Moto;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::examples::Example;
use super::findings::{Finding, Findings};
use super::world::{INCOMPLETE, INVALID, Kinds, Scene};
use super::{Catalog, Loaded};
use crate::bench::server::AWS_CREDENTIALS;

pub const PLANNED: &str = "planned";
const REFUSED: &str = "refused by the plugin";
const UNTRANSLATED: &str = "refused by Elevon";
const ASKS_CLOUD: &str = "the plan asks the cloud what the stand-in cannot answer";
const UNRESOLVED: &str = "needs a value of a target that was not planned, or that no plan shows";
const NO_PLAN: &str = "read-only";
pub const RANKING: [&str; 8] = [PLANNED, NO_PLAN, REFUSED, UNTRANSLATED, ASKS_CLOUD, UNRESOLVED, INCOMPLETE, INVALID];

/// Stands for an unknown value while it passes through manifests.
pub const LATER: &str = "known-after-apply";

struct Planner {
    pool: Pool,
    cloud: Cloud,
    env: Env,
    credentials: String,
    /// The first example's, so that one process plans them all.
    launch: RefCell<Option<Launch>>,
}

pub async fn run(examples: &[Example], catalog: &Catalog) -> Result<Findings> {
    let (moto, sandbox) = (Moto::start(), Sandbox::start()?);
    let mut findings = Vec::new();
    for cloud in Cloud::ALL {
        let (env, credentials) = match cloud {
            Cloud::Aws => (moto.plugin_env().into_iter().collect(), AWS_CREDENTIALS.into()),
            Cloud::Azure => (sandbox.env(), sandbox.credentials().sdk_auth().to_string()),
            Cloud::Gcp => (sandbox.env(), "only-for-a-stand-in".into()),
        };
        let pool = Pool::new(PoolOptions { call_timeout: Duration::from_secs(30), ..PoolOptions::default() });
        let planner = Planner { pool, cloud, env, credentials, launch: RefCell::default() };
        let mut kinds = Kinds::new(catalog);
        let scenes =
            examples.iter().filter(|it| it.cloud == cloud).map(|it| (it, Scene::new(it, "default", &mut kinds)));
        let planned = stream::iter(scenes).map(|(example, scene)| planner.plan_all(example, scene, catalog));
        findings.extend(planned.buffer_unordered(16).concat().await);
        planner.pool.shutdown().await;
    }
    Ok(Findings(findings))
}

type Failure = (&'static str, String);

fn failure(trouble: Trouble) -> Failure {
    let outcome = match trouble.cause {
        Cause::Missing => INCOMPLETE,
        Cause::NotReady => UNRESOLVED,
        _ => UNTRANSLATED,
    };
    (outcome, trouble.problem.to_string())
}

impl Planner {
    async fn plan_all(&self, example: &Example, mut scene: Scene, catalog: &Catalog) -> Vec<Finding> {
        let finding = |key: &ObjectKey, outcome, detail: &str| Finding::new(&key.kind, &example.path, outcome, detail);
        let mut findings: Vec<_> =
            scene.left_out.iter().map(|(key, outcome, detail)| finding(key, outcome, detail)).collect();
        self.configure(&mut scene);
        for (key, loaded) in scene.resources.clone() {
            let (outcome, detail) =
                self.plan(&key, &loaded, &mut scene, catalog).await.map_or_else(|it| it, |notes| (PLANNED, notes));
            findings.push(finding(&key, outcome, &detail));
        }
        findings
    }

    fn configure(&self, scene: &mut Scene) {
        let secret = secret_key("elevon-system", "credentials");
        let source = if self.cloud == Cloud::Gcp { "AccessToken" } else { "Secret" };
        let reference = json!({"namespace": secret.namespace, "name": secret.name, "key": "text"});
        let config = json!({"spec": {"projectID": "example-project", "credentials": {"source": source, "secretRef": reference}}});
        let kinds = ConfigKind::all(&Family::Cloud(self.cloud));
        scene.objects.extend(kinds.iter().map(|kind| (kind.group_kind().object(None, "default"), config.clone())));
        scene.objects.insert(secret, json!({"stringData": {"text": self.credentials}}));
    }

    /// Returns what the plugin's own validation says against the configuration, which does not stop a plan.
    async fn plan(
        &self,
        key: &ObjectKey,
        loaded: &Loaded,
        scene: &mut Scene,
        catalog: &Catalog,
    ) -> Result<String, Failure> {
        let (dialect, mut object) = (&loaded.managed, scene.objects[key].clone());
        let resource = loaded.resource.as_ref().ok_or((NO_PLAN, String::new()))?;
        if let Some((secret, key)) = dialect.prepare(&mut object, scene).map_err(failure)?.wants_password {
            scene.objects.insert(secret, json!({"stringData": {key: "Generated0Password0For0A0Plan"}}));
        }
        let mut access = dialect.access(&object, scene).map_err(failure)?;
        if access.account.is_empty() {
            access.account = "123456789012".into();
        }
        let desired =
            dialect.desired(&object, dialect.stated_name(&object).as_deref(), &access, scene).map_err(failure)?;
        let mut config =
            resource.block().value_from_json(&desired.config).map_err(|it| (UNTRANSLATED, it.to_string()))?;
        replace(
            &mut config,
            &|value| matches!(value, Planned::String(text) if text.contains(LATER)),
            &Planned::Unknown,
        );

        let first = || Launch {
            schemas: catalog.schemas[&self.cloud].clone(),
            config: access.config.clone(),
            env: self.env.clone(),
        };
        let launch = self.launch.borrow_mut().get_or_insert_with(first).clone();
        let refusal = |failure: elevon_plugins::Failure| {
            let text = failure.to_string();
            let signs = ["StatusCode", "https://", "unexpected status", "did not answer", "retrieving ", "deadline"];
            (if signs.iter().any(|sign| text.contains(sign)) { ASKS_CLOUD } else { REFUSED }, text)
        };
        let lease = self.pool.lease(&launch).await.map_err(refusal)?;
        let mut state = lease.plan(resource, None, &config).await.map_err(refusal)?.planned;
        let notes = lease.validate(resource, &config).await.map_err(refusal)?;

        replace(&mut state, &|value| *value == Planned::Unknown, &Planned::String(LATER.into()));
        let (state, now): (Value, _) = (state.to_json(), Timestamp::now());
        dialect.state_name(&mut object, &dialect.name_of(&desired, &state).unwrap_or_else(|| LATER.into()));
        dialect.show(&mut object, Some(&state), now);
        dialect.report(&mut object, &Report { presence: Some(Presence::Exists), ..Report::default() }, now);
        scene.objects.insert(key.clone(), object);
        let errors = notes.iter().filter(|note| note.severity == elevon_plugins::Severity::Error);
        Ok(errors.map(|note| format!("{}: {}", note.summary, note.detail)).collect::<Vec<_>>().join("; "))
    }
}

pub fn replace(value: &mut Planned, is_wanted: &dyn Fn(&Planned) -> bool, with: &Planned) {
    match value {
        _ if is_wanted(value) => value.clone_from(with),
        Planned::List(items) => items.iter_mut().for_each(|item| replace(item, is_wanted, with)),
        Planned::Map(members) | Planned::Object(members) => {
            members.values_mut().for_each(|it| replace(it, is_wanted, with))
        }
        Planned::Set(_) => {
            let mut items = value.elements().to_vec();
            items.iter_mut().for_each(|item| replace(item, is_wanted, with));
            *value = Planned::Set(items.into_iter().collect());
        }
        _ => {}
    }
}
