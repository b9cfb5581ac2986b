//! Config Connector's CRDs and samples, and Google's blueprints, against Elevon.

mod fields;
mod samples;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use anyhow::Result;
use elevon_managed::{Catalog, connector::elsewhere};
use elevon_model::{GroupKind, json::items};
use elevon_plugins::{ResourceType, Schemas};
use serde_json::Value;

use self::samples::Sample;
use super::findings::{Finding, Findings};
use super::{crds, report};
use crate::bench::Bench;

const SOURCES: [&str; 2] = ["examples/config-connector", "blueprints"];

pub async fn run(corpus: &Path, schemas: &Schemas, bench: &Bench, page: &Path) -> Result<Findings> {
    let upstream = crds::upstream(corpus, "config-connector")?;
    let mut findings = definitions(&upstream, schemas, page)?;
    let mut all = Vec::new();
    for source in SOURCES {
        all.push(samples::review(corpus, source, &upstream, schemas, bench).await?);
    }
    report::fill(page, "connector-samples", &outcomes(&all)?)?;
    report::fill(page, "connector-refused", &refusals(&all)?)?;
    findings.extend(all.iter().flatten().map(|it| Finding::new(&it.kind, &it.file, it.outcome, &it.detail)));
    Ok(Findings(findings))
}

fn definitions(upstream: &BTreeMap<GroupKind, Value>, schemas: &Schemas, page: &Path) -> Result<Vec<Finding>> {
    let served: BTreeMap<_, _> =
        Catalog::Connector.tabled_kinds().into_iter().map(|it| (it.group_kind(), it)).collect();
    let (mut findings, mut counts) = (Vec::new(), BTreeMap::<_, [usize; 2]>::new());
    let (mut lacking, mut gaps) =
        (String::from("| Kind | Why, and what to use |\n|---|---|\n"), String::from("| Kind | Fields |\n|---|---|\n"));
    for (name, theirs) in upstream {
        let is_stable = items(&theirs["spec"]["versions"]).iter().any(|version| version["name"] == "v1beta1");
        let (outcome, detail) = match served.get(name) {
            None => (
                "not served",
                elsewhere(name, &Vec::from_iter(schemas.resource_types())).map(|it| it.message()).unwrap_or_default(),
            ),
            Some(kind) => {
                let types = elevon_controllers::plugin_types(kind, schemas)?;
                fields::compare(&kind.crd(&Vec::from_iter(types.iter().map(ResourceType::block))), theirs)
            }
        };
        counts.entry(outcome).or_default()[usize::from(!is_stable)] += 1;
        if is_stable && !detail.is_empty() {
            let list = if served.contains_key(name) { &mut gaps } else { &mut lacking };
            writeln!(
                list,
                "| {} | {} |",
                name.kind,
                detail.split_once(" (").map_or(&*detail, |(_, why)| why).replacen(')', "", 1)
            )?;
        }
        findings.push(Finding::new(name, "crds", outcome, detail));
    }
    let rows: String =
        counts.iter().map(|(outcome, [stable, alpha])| format!("| {outcome} | {stable} | {alpha} |\n")).collect();
    report::fill(
        page,
        "connector-kinds",
        &format!("| Upstream's kinds | v1beta1 | v1alpha1 only |\n|---|--:|--:|\n{rows}"),
    )?;
    report::fill(page, "connector-lacking", &lacking)?;
    report::fill(page, "connector-gaps", &gaps)?;
    Ok(findings)
}

fn outcomes(all: &[Vec<Sample>]) -> Result<String> {
    let mut table = String::from("| Objects | samples | blueprints |\n|---|--:|--:|\n");
    let count =
        |samples: &[Sample], counts: &dyn Fn(&str) -> bool| samples.iter().filter(|it| counts(it.outcome)).count();
    let valid = all.iter().map(|samples| {
        let valid = count(samples, &samples::is_valid);
        format!("{valid} of {}, {:.1}%", samples.len(), 100.0 * valid as f64 / samples.len() as f64)
    });
    writeln!(table, "| **validate** | {} |", valid.collect::<Vec<_>>().join(" | "))?;
    for outcome in samples::OUTCOMES {
        let counts: Vec<_> = all.iter().map(|samples| count(samples, &|it| it == outcome)).collect();
        if counts.iter().any(|count| *count > 0) {
            writeln!(table, "| {outcome} | {} |", counts.iter().map(usize::to_string).collect::<Vec<_>>().join(" | "))?;
        }
    }
    Ok(table)
}

fn refusals(all: &[Vec<Sample>]) -> Result<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    for sample in all.iter().flatten().filter(|it| !samples::is_valid(it.outcome)) {
        *counts.entry((&sample.kind.kind, &sample.detail)).or_default() += 1;
    }
    let mut table = String::from("| Kind | Objects | Reason |\n|---|--:|---|\n");
    counts.iter().try_for_each(|((kind, reason), count)| writeln!(table, "| {kind} | {count} | {reason} |"))?;
    Ok(table)
}
