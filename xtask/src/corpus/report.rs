//! The tables of docs/coverage.md, and docs/kinds.csv.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use elevon_managed::upbound::{Cloud, Scope};

use super::findings::{Findings, short_name};
use super::lifecycle::CONVERGED;
use super::{Catalog, Stage, converge, plan, validate};

const HEADER: &str = "kind,validated,planned,on moto,on a real account";
const NO_EXAMPLE: &str = "no example";
const ACCEPTED: [&str; 3] = [validate::VALID, validate::LOOSE, validate::RETIRED];

/// Rewrites the tables and columns of the stages that have results, and keeps the others.
pub fn write(results: &Path, docs: &Path, catalog: &Catalog) -> Result<()> {
    let load = |stage| Findings::load(results, stage);
    let (validated, planned) = (load(Stage::Validate)?, load(Stage::Plan)?);
    let columns = [
        validated.best(&ACCEPTED),
        planned.best(&plan::RANKING),
        load(Stage::Moto)?.best(&converge::RANKING),
        load(Stage::Account)?.best(&converge::RANKING),
    ];
    let rows = write_kinds(&docs.join("kinds.csv"), catalog, &columns)?;

    let file = docs.join("coverage.md");
    let pairs = |findings: &Findings| findings.0.iter().map(|it| (it.kind.clone(), it.outcome.clone())).collect();
    let on_aws =
        rows.iter().filter(|(kind, _)| cloud_of(kind) == "aws").map(|(kind, cells)| (kind.clone(), cells[2].clone()));
    let tables: [(&str, &str, Vec<_>); 5] = [
        (
            "kinds",
            "Kinds",
            rows.iter().flat_map(|(kind, cells)| evidence(cells).map(|it| (kind.clone(), it))).collect(),
        ),
        ("crds", "Versions of CRDs", pairs(&load(Stage::Crds)?)),
        ("validate", "Objects", pairs(&validated)),
        ("plan", "Objects", pairs(&planned)),
        ("moto", "Kinds", on_aws.filter(|(_, outcome)| !outcome.is_empty()).collect()),
    ];
    for (name, unit, outcomes) in tables.iter().filter(|(.., outcomes)| !outcomes.is_empty()) {
        fill(&file, name, &table(unit, outcomes)?)?;
    }
    Ok(())
}

/// Replaces the table that follows `<!-- NAME -->` in a page.
pub fn fill(file: &Path, name: &str, table: &str) -> Result<()> {
    let (page, start, end) = (fs::read_to_string(file)?, format!("<!-- {name} -->\n"), "<!-- end -->");
    let (before, rest) = page.split_once(&start).with_context(|| format!("coverage.md lacks {start}"))?;
    let after = rest.split_once(end).context("a table of coverage.md has no end")?.1;
    Ok(fs::write(file, [before, &start, table, end, after].concat())?)
}

fn write_kinds(file: &Path, catalog: &Catalog, columns: &[Findings; 4]) -> Result<BTreeMap<String, Vec<String>>> {
    let earlier = fs::read_to_string(file).unwrap_or_default();
    let earlier: HashMap<_, _> = earlier.lines().filter_map(|line| line.split_once(',')).collect();
    let kinds = catalog.kinds.iter().filter(|(_, kind)| kind.scope == Scope::Namespaced && !kind.is_alias());
    let mut rows: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for name in kinds.filter(|(name, _)| catalog.kind(name).is_some()).map(|(name, _)| short_name(name)) {
        let kept = earlier.get(name.as_str()).unwrap_or(&",,,").split(',').map(String::from);
        let cell =
            |(index, (kept, column)): (usize, (String, &Findings))| match column.0.iter().find(|it| it.kind == name) {
                Some(found) if ACCEPTED.contains(&&*found.outcome) => "validated".into(),
                Some(found) => found.outcome.replace(',', ""),
                None if column.0.is_empty() || index == 3 || (index == 2 && cloud_of(&name) != "aws") => kept,
                None => NO_EXAMPLE.into(),
            };
        let cells = kept.zip(columns).enumerate().map(cell).collect();
        rows.insert(name, cells);
    }
    let mut lines: Vec<_> = rows.iter().map(|(kind, cells)| format!("{kind},{}\n", cells.join(","))).collect();
    lines.sort_by_cached_key(|line| line.split(',').next().map(|kind| kind.rsplit('.').collect::<Vec<_>>().join(" ")));
    fs::write(file, format!("{HEADER}\n{}", lines.concat()))?;
    Ok(rows)
}

fn evidence(cells: &[String]) -> impl Iterator<Item = String> {
    let steps = [
        ("validated", "with an example that validates"),
        (plan::PLANNED, "planned by the real plugin"),
        (CONVERGED, "converged on moto"),
        (CONVERGED, "converged on a real account"),
    ];
    let reached = steps.into_iter().zip(cells).filter(|((wanted, _), cell)| cell == wanted).map(|((_, step), _)| step);
    std::iter::once("served").chain(reached).map(String::from)
}

fn cloud_of(kind: &str) -> &str {
    let last = kind.rsplit('.').next().unwrap_or_default();
    if Cloud::ALL.iter().any(|cloud| cloud.name() == last) { last } else { "core" }
}

/// A row for each outcome, the commonest first, and a column for each cloud.
fn table(unit: &str, outcomes: &[(String, String)]) -> Result<String> {
    let clouds: BTreeSet<_> = outcomes.iter().map(|(kind, _)| cloud_of(kind)).collect();
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    outcomes.iter().for_each(|(kind, outcome)| rows.entry(outcome).or_default().push(cloud_of(kind)));
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(_, found)| std::cmp::Reverse(found.len()));
    let mut text =
        format!("| {unit} | {} |\n|---|{}\n", Vec::from_iter(clouds.clone()).join(" | "), "--:|".repeat(clouds.len()));
    for (outcome, found) in rows {
        let counts = clouds.iter().map(|cloud| found.iter().filter(|it| *it == cloud).count().to_string());
        writeln!(text, "| {outcome} | {} |", counts.collect::<Vec<_>>().join(" | "))?;
    }
    Ok(text)
}
