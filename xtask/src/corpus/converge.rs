//! Whole lifecycles: AWS examples on moto, or chosen ones on a real account.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use elevon_managed::upbound::Cloud;
use elevon_testkit::Moto;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::Catalog;
use super::examples::Example;
use super::findings::{Finding, Findings, short_name};
use super::lifecycle::{BLOCKED, CONVERGED, FAILED, RESTLESS, Run, SLOW, Subject, UNDELETED};
use super::world::{INCOMPLETE, INVALID, Kinds, Scene};
use crate::bench::Bench;
use crate::bench::api::Api;
use crate::bench::server::{AWS_CREDENTIALS, Server};

const UNSUPPORTED: &str = "moto lacks the service, or a call that the plugin makes";
const REFUSED: &str = "moto or the plugin answers the create with an error";
pub const RANKING: [&str; 10] =
    [CONVERGED, UNDELETED, RESTLESS, REFUSED, FAILED, UNSUPPORTED, SLOW, BLOCKED, INCOMPLETE, INVALID];

/// Most of an example's time goes to waits inside the plugin.
const AT_ONCE: usize = 24;
/// A kind that fails in this many examples is not worth another.
const TRIES: usize = 2;

/// Examples reuse names, so each runs alone in its namespace and account. Legacy kinds have no namespace, and are left
/// out: they share their code with the namespaced ones.
pub async fn on_moto(examples: &[Example], catalog: &Catalog, bench: &Bench) -> Result<Findings> {
    let moto = Moto::start_with(&[("MOTO_IAM_LOAD_MANAGED_POLICIES", "true")]);
    let mut command = bench.serve_command(moto.plugin_env());
    let server = Server::start(command.args([
        "--poll-interval=1h",
        "--default-activations=*.m.upbound.io",
        &format!("--max-plugins={}", AT_ONCE + 4),
    ]))
    .await?;

    let mut kinds = Kinds::new(catalog);
    let on_aws = examples.iter().filter(|example| example.cloud == Cloud::Aws).enumerate();
    let scenes = on_aws.map(|(number, example)| {
        let namespace = format!("example-{number}");
        (Scene::new(example, &namespace, &mut kinds), example, namespace)
    });
    let mut scenes: Vec<_> =
        scenes.filter(|(scene, ..)| scene.resources.iter().all(|(key, _)| key.namespace.is_some())).collect();
    scenes.sort_by_key(|(scene, ..)| scene.resources.len());
    let packages = scenes.iter().flat_map(|(scene, ..)| &scene.resources).map(|(_, it)| it.managed.kind().package());
    let packages: BTreeSet<_> = packages.collect();
    let services: Vec<_> = packages.iter().filter_map(|package| package.strip_prefix("provider-aws-")).collect();
    ensure!(!services.is_empty(), "none of the examples is a namespaced one of AWS that can be created");
    server.api.set_up("aws", &services, AWS_CREDENTIALS).await?;

    let (accounts, tries) = (Accounts::default(), RefCell::new(HashMap::<String, usize>::new()));
    let run = async |(scene, example, namespace): &(Scene, &Example, String)| {
        let is_new = |kind| tries.borrow().get(&short_name(kind)).is_none_or(|tries| *tries < TRIES);
        if !scene.resources.iter().any(|(key, _)| is_new(&key.kind)) {
            return Ok(findings(example, scene, &[]));
        }
        let account = accounts.take(&server.api).await?;
        let run = Run { client: &server.api, namespace, config: Some(&account), deadline: Duration::from_secs(120) };
        let subjects = run.example(scene).await?;
        for subject in &subjects {
            *tries.borrow_mut().entry(short_name(&subject.key.kind)).or_default() +=
                if subject.outcome == CONVERGED { TRIES } else { 1 };
            if subject.remains {
                // It may have gone by itself since.
                let _ = subject.abandon().await;
            }
        }
        if !subjects.iter().any(|subject| subject.remains) {
            accounts.clean.borrow_mut().push(account);
        }
        let mut found = findings(example, scene, &subjects);
        found.iter_mut().for_each(blame_moto);
        for Finding { source, kind, outcome, detail } in &found {
            eprintln!("{source}: {kind}: {outcome}: {}", detail.replace('\n', " "));
        }
        anyhow::Ok(found)
    };
    Ok(Findings(stream::iter(&scenes).map(run).buffer_unordered(AT_ONCE).try_concat().await?))
}

fn blame_moto(finding: &mut Finding) {
    // A route that moto lacks gets a page of HTML, or a bare 404.
    let signs = ["StatusCode: 501", "not been implemented", "ot yet implemented", "StatusCode: 404, RequestID: ,"];
    if [FAILED, RESTLESS, UNDELETED].contains(&&*finding.outcome)
        && signs.iter().any(|sign| finding.detail.contains(sign))
    {
        finding.outcome = UNSUPPORTED.into();
    } else if finding.outcome == FAILED {
        finding.outcome = REFUSED.into();
    }
}

/// moto keeps accounts apart, and lets anyone assume a role in any.
#[derive(Default)]
struct Accounts {
    clean: RefCell<Vec<String>>,
    made: RefCell<u64>,
}

impl Accounts {
    /// The name of a ClusterProviderConfig for an empty account.
    async fn take(&self, api: &Api) -> Result<String> {
        if let Some(name) = self.clean.borrow_mut().pop() {
            return Ok(name);
        }
        let number = 123_456_789_012 + self.made.replace_with(|made| *made + 1);
        let name = format!("account-{number}");
        let credentials =
            json!({"source": "Secret", "secretRef": {"namespace": "default", "name": "aws", "key": "creds"}});
        let config = json!({
            "apiVersion": "aws.m.upbound.io/v1beta1", "kind": "ClusterProviderConfig", "metadata": {"name": name},
            "spec": {"credentials": credentials, "assumeRoleChain": [{"roleARN": format!("arn:aws:iam::{number}:role/corpus")}]},
        });
        api.create(&[config]).await.map(|()| name)
    }
}

/// One example at a time. Whatever cannot be deleted keeps its object, so that nothing is lost track of.
pub async fn on_account(examples: &[Example], catalog: &Catalog, kubeconfig: &Path) -> Result<Findings> {
    let (client, mut kinds, mut found) = (Api::connect(kubeconfig).await?, Kinds::new(catalog), Vec::new());
    for example in examples {
        let namespace = format!("example-{:08x}", fastrand::u32(..));
        println!("{}, in the namespace {namespace}", example.path);
        let scene = Scene::new(example, &namespace, &mut kinds);
        let run = Run { client: &client, namespace: &namespace, config: None, deadline: Duration::from_hours(1) };
        let subjects = run.example(&scene).await?;
        for subject in subjects.iter().filter(|subject| subject.remains) {
            println!("  NOT DELETED yet. See: kubectl describe {}", subject.key.kubectl_args());
        }
        found.extend(findings(example, &scene, &subjects));
    }
    Ok(Findings(found))
}

fn findings(example: &Example, scene: &Scene, subjects: &[Subject]) -> Vec<Finding> {
    let left_out = scene.left_out.iter().map(|(key, outcome, detail)| (key, *outcome, detail));
    let all = left_out.chain(subjects.iter().map(|subject| (&subject.key, subject.outcome, &subject.detail)));
    all.map(|(key, outcome, detail)| Finding::new(&key.kind, &example.path, outcome, detail)).collect()
}
