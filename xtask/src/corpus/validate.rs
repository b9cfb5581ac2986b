//! `elevon validate` against what upstream's own CRDs say of each example.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use elevon_managed::upbound::Cloud;
use elevon_model::{GroupKind, Problem};
use elevon_structural::{Schema, names::NameRule};
use elevon_testkit::{programs, temp_dir};
use serde_json::Value;

use super::crds::{self, items};
use super::examples::Example;
use super::findings::{Finding, Findings};
use crate::bench::Bench;

pub const VALID: &str = "valid for both";
pub const REFUSED: &str = "valid upstream, refused by Elevon";
pub const LOOSE: &str = "invalid upstream only for a list in place of an object or the reverse, accepted by Elevon";
pub const RETIRED: &str = "in a version that upstream has dropped, accepted by Elevon";
const INVALID: &str = "refused by both";
const ACCEPTED: &str = "invalid upstream, accepted by Elevon";

pub fn run(corpus: &Path, examples: &[Example], bench: &Bench) -> Result<Findings> {
    let mut findings = Vec::new();
    for cloud in Cloud::ALL {
        let examples: Vec<_> = examples.iter().filter(|example| example.cloud == cloud).collect();
        if examples.is_empty() {
            continue;
        }
        let mut upstream = Upstream { crds: crds::upstream(corpus, cloud.name())?, compiled: HashMap::new() };
        let mut answers = ask_elevon(&examples, bench)?.into_iter();
        for (example, object) in examples.iter().flat_map(|example| example.objects.iter().map(move |it| (example, it)))
        {
            // Between the objects stand the entries for documents that are not YAML.
            let answer = answers
                .find(|answer| answer["file"].is_string() && answer["readable"] != false)
                .context("too few answers")?;
            let [api_version, kind] = ["apiVersion", "kind"].map(|name| object[name].as_str().unwrap_or_default());
            let kind = GroupKind::of(api_version, kind);
            if Cloud::of_group(&kind.group) != Some(cloud) {
                continue;
            }
            let problems = items(&answer["problems"]);
            let (outcome, detail) = match (upstream.review(&kind, object), problems.first()) {
                (Some([strictly, _]), None) if strictly.is_empty() => (VALID, String::new()),
                (Some([strictly, _]), Some(problem)) if strictly.is_empty() => (REFUSED, problem.to_string()),
                (_, Some(problem)) => (INVALID, problem.to_string()),
                (Some([_, loosely]), None) => {
                    loosely.first().map_or((LOOSE, String::new()), |it| (ACCEPTED, it.to_string()))
                }
                (None, None) => (RETIRED, api_version.into()),
            };
            findings.push(Finding::new(&kind, &example.path, outcome, detail));
        }
    }
    Ok(Findings(findings))
}

/// One entry for each document, in order.
pub fn ask_elevon(examples: &[&Example], bench: &Bench) -> Result<Vec<Value>> {
    let folder = temp_dir();
    for (number, example) in examples.iter().enumerate() {
        fs::write(folder.path().join(format!("{number:06}.yaml")), &example.text)?;
    }
    let mut command = bench.command();
    command.args(["validate", "--offline", "-o", "json", "--plugin-dir"]).arg(programs::plugin_dir());
    let output = elevon_testkit::run(command.arg("-f").arg(folder.path()), "");
    serde_json::from_str(&output.stdout).with_context(|| output.stderr)
}

pub struct Upstream {
    pub crds: BTreeMap<GroupKind, Value>,
    pub compiled: HashMap<(GroupKind, String), Schema>,
}

impl Upstream {
    /// The problems of an object as it is, and with its singletons put right. None if its version is not served.
    pub fn review(&mut self, kind: &GroupKind, object: &Value) -> Option<[Vec<Problem>; 2]> {
        let name = object["apiVersion"].as_str()?.rsplit('/').next()?;
        let version = items(&self.crds.get(kind)?["spec"]["versions"])
            .iter()
            .find(|it| it["name"] == name && it["served"] == true)?;
        let schema = self
            .compiled
            .entry((kind.clone(), name.into()))
            .or_insert_with(|| Schema::compile(&version["schema"]["openAPIV3Schema"]));
        let mut coerced = object.clone();
        schema.coerce_singletons(&mut coerced);
        Some([object.clone(), coerced].map(|mut object| schema.review(&mut object, NameRule::Subdomain)))
    }
}
