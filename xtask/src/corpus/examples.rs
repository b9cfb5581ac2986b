//! Upstream's example files, with the placeholders of its test runner filled in.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use elevon_managed::upbound::Cloud;
use elevon_model::manifest;
use regex::{Captures, Regex};
use serde_json::Value;

pub struct Example {
    /// Below `examples/`.
    pub path: String,
    pub cloud: Cloud,
    pub text: String,
    /// The documents that can be read.
    pub objects: Vec<Value>,
}

impl Example {
    /// Those whose path contains one of `wanted`, or all.
    pub fn read_all(corpus: &Path, wanted: &[String]) -> Result<Vec<Self>> {
        let (root, mut examples) = (corpus.join("examples"), Vec::new());
        for cloud in Cloud::ALL {
            examples.extend(Self::read_folder(&root, cloud.name(), cloud, wanted)?);
        }
        ensure!(!examples.is_empty(), "no example in {} has such a path", root.display());
        Ok(examples)
    }

    /// Their paths are below `root`.
    pub fn read_folder(root: &Path, folder: &str, cloud: Cloud, wanted: &[String]) -> Result<Vec<Self>> {
        let placeholder = Regex::new(r"\$\{(Rand\.[A-Za-z0-9]+|data\.[A-Za-z0-9_.]+|[A-Z_0-9]+\?)\}")?;
        let mut examples = Vec::new();
        for file in files(&root.join(folder))? {
            let path = file.strip_prefix(root)?.display().to_string();
            if wanted.is_empty() || wanted.iter().any(|part| path.contains(part)) {
                let text = fs::read_to_string(&file)?;
                let text = placeholder.replace_all(&text, |found: &Captures<'_>| fill(&found[1])).into_owned();
                let objects =
                    manifest::read(&path, text.as_bytes()).into_iter().flatten().map(|it| it.object).collect();
                examples.push(Self { path, cloud, text, objects });
            }
        }
        Ok(examples)
    }
}

fn fill(placeholder: &str) -> String {
    let has = |words: &[&str]| words.iter().any(|word| placeholder.contains(word));
    match () {
        () if has(&["Rand."]) => std::iter::repeat_with(fastrand::lowercase).take(10).collect(),
        () if has(&["account_id"]) => "123456789012".into(),
        () if has(&["tenant", "subscription", "object_id", "principal"]) => {
            "11111111-2222-4333-8444-555555555555".into()
        }
        () if has(&["region"]) => "us-west-1".into(),
        () => "example".into(),
    }
}

pub fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(files(&path)?);
        } else if path.extension().is_some_and(|it| it == "yaml") {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}
