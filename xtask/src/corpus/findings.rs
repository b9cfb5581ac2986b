//! What one stage found, kept between runs so that stages can run apart.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use elevon_model::GroupKind;
use serde::{Deserialize, Serialize};

use super::Stage;

#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    /// The same for both scopes: `VPC.ec2.aws`.
    pub kind: String,
    pub outcome: String,
    pub detail: String,
    /// The example's path, or the CRD's name.
    pub source: String,
}

impl Finding {
    pub fn new(kind: &GroupKind, source: &str, outcome: &str, detail: impl ToString) -> Self {
        Self { kind: short_name(kind), outcome: outcome.into(), detail: detail.to_string(), source: source.into() }
    }
}

pub fn short_name(kind: &GroupKind) -> String {
    kind.to_string().trim_end_matches(".upbound.io").trim_end_matches(".m").into()
}

#[derive(Default)]
pub struct Findings(pub Vec<Finding>);

fn file(folder: &Path, stage: Stage) -> PathBuf {
    folder.join(format!("{stage:?}.jsonl").to_lowercase())
}

impl Findings {
    /// None if the stage has never run.
    pub fn load(folder: &Path, stage: Stage) -> Result<Self> {
        let text = if file(folder, stage).exists() { fs::read_to_string(file(folder, stage))? } else { String::new() };
        Ok(Self(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?))
    }

    pub fn save(mut self, folder: &Path, stage: Stage) -> Result<()> {
        self.0.sort_by(|a, b| (&a.source, &a.kind).cmp(&(&b.source, &b.kind)));
        let lines = self.0.iter().map(|finding| Ok(serde_json::to_string(finding)? + "\n"));
        Ok(fs::write(file(folder, stage), lines.collect::<Result<String>>()?)?)
    }

    pub fn updated_with(mut self, newer: Self) -> Self {
        let redone: HashSet<_> = newer.0.iter().map(|finding| &finding.source).collect();
        self.0.retain(|finding| !redone.contains(&finding.source));
        self.0.extend(newer.0);
        self
    }

    pub fn tally(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        self.0.iter().for_each(|finding| *counts.entry(finding.outcome.as_str()).or_default() += 1);
        counts
    }

    /// For each kind, the finding whose outcome comes first in `ranking`.
    pub fn best(&self, ranking: &[&str]) -> Self {
        let rank =
            |finding: &Finding| ranking.iter().position(|outcome| *outcome == finding.outcome).unwrap_or(usize::MAX);
        let mut best = self.0.clone();
        best.sort_by_cached_key(|finding| (finding.kind.clone(), rank(finding)));
        best.dedup_by(|a, b| a.kind == b.kind);
        Self(best)
    }
}
