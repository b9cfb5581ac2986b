//! Finding the Compositions of a corpus, and for each what lies nearest to it.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::Result;
use elevon_functions::Builtin;
use elevon_model::{
    json::{items, text},
    manifest,
};
use regex::Regex;
use serde_json::{Value, json};

use super::sample;
use crate::corpus::examples::files;

const NOT_REQUIRED: [&str; 6] =
    ["Composition", "CompositeResourceDefinition", "Function", "Provider", "Configuration", "Kustomization"];

#[derive(Clone)]
pub struct Case {
    pub source: String,
    pub composite: Value,
    pub composition: Value,
    pub xrd: Option<Value>,
    pub functions: BTreeMap<String, Builtin>,
    pub observed: Vec<Value>,
    pub required: Vec<Value>,
}

impl Case {
    pub fn mode(&self) -> &str {
        if self.composition["spec"]["pipeline"].is_array() { "Pipeline" } else { "Resources" }
    }

    pub fn function_objects(&self) -> Vec<Value> {
        let object = |(name, builtin): (&String, &Builtin)| {
            let tag = if *builtin == Builtin::EarlyPatchAndTransform { ":v0.1.4" } else { "" };
            let package = format!("xpkg.crossplane.io/crossplane-contrib/{}{tag}", builtin.name());
            json!({"apiVersion": "pkg.crossplane.io/v1", "kind": "Function", "metadata": {"name": name}, "spec": {"package": package}})
        };
        self.functions.iter().map(object).collect()
    }
}

struct Found {
    path: String,
    object: Value,
}

/// A file, and why it is not rendered.
type Skipped = (String, String);

/// The cases, and the Compositions that have none with the reason.
pub fn find(corpus: &Path, wanted: &[String]) -> Result<(Vec<Case>, Vec<Skipped>)> {
    // What the instructions beside a claim fill in with envsubst.
    let (mut all, placeholder) = (Vec::new(), Regex::new(r"\$\{[A-Z_]+\}|\$[A-Z_]+")?);
    for file in files(corpus)? {
        let path = file.strip_prefix(corpus)?.display().to_string();
        if !path.starts_with("examples/") {
            let text = fs::read_to_string(&file)?;
            let text = if text.contains("kind: Composition") {
                text.as_str().into()
            } else {
                placeholder.replace_all(&text, "sample")
            };
            let objects = manifest::read(&path, text.as_bytes()).into_iter().flatten();
            all.extend(objects.map(|manifest| Found { path: path.clone(), object: manifest.object }));
        }
    }
    let (mut cases, mut skipped) = (Vec::new(), Vec::new());
    let is_wanted = |found: &&Found| wanted.is_empty() || wanted.iter().any(|part| found.path.contains(part));
    for composition in all.iter().filter(|it| it.object["kind"] == "Composition").filter(is_wanted) {
        match functions(&all, composition) {
            Ok(functions) => cases.extend(cases_of(&all, composition, &functions)),
            Err(why) => skipped.push((composition.path.clone(), why)),
        }
    }
    Ok((cases, skipped))
}

/// Of the objects that fit, those that share the most folders with `origin`, and at least one.
fn nearest<'a>(all: &'a [Found], origin: &Found, fits: impl Fn(&Found) -> bool) -> Vec<&'a Found> {
    let fitting = Vec::from_iter(all.iter().filter(|it| fits(it)).map(|it| (shared_folders(it, origin), it)));
    let most = fitting.iter().map(|(shared, _)| *shared).max().unwrap_or(0).max(1);
    fitting.into_iter().filter(|(shared, _)| *shared == most).map(|(_, it)| it).collect()
}

fn shared_folders(a: &Found, b: &Found) -> usize {
    let folders = |found: &Found| {
        Vec::from_iter(found.path.rsplit_once('/').map_or("", |(folder, _)| folder).split('/').map(String::from))
    };
    folders(a).into_iter().zip(folders(b)).take_while(|(a, b)| a == b).count()
}

fn functions(all: &[Found], composition: &Found) -> Result<BTreeMap<String, Builtin>, String> {
    let step = |step: &Value| {
        let name = text(&step["functionRef"]["name"]);
        let listed =
            nearest(all, composition, |it| it.object["kind"] == "Function" && it.object["metadata"]["name"] == name);
        let package = listed.first().and_then(|it| it.object["spec"]["package"].as_str());
        match package.and_then(Builtin::for_package).or_else(|| Builtin::usually_named(&name)) {
            Some(_) if step["input"]["source"] == "FileSystem" => Err("its templates are files in an image".into()),
            Some(builtin) => Ok((name, builtin)),
            None => Err(name),
        }
    };
    items(&composition.object["spec"]["pipeline"]).iter().map(step).collect()
}

/// One for each composite and claim nearby, and one for a composite made from the XRD.
fn cases_of(all: &[Found], composition: &Found, functions: &BTreeMap<String, Builtin>) -> Vec<Case> {
    let of = &composition.object["spec"]["compositeTypeRef"];
    let group = text(&of["apiVersion"]).split('/').next().unwrap_or_default().to_owned();
    let defines = |it: &Found| {
        it.object["spec"]["group"] == group
            && it.object["spec"]["names"]["kind"] == of["kind"]
            && !sample::version(&it.object, of).is_null()
    };
    let xrd = nearest(all, composition, |it| it.object["kind"] == "CompositeResourceDefinition" && defines(it));
    let xrd = xrd.first().map(|it| &it.object);
    let kinds = [&of["kind"], xrd.map_or(&of["kind"], |xrd| &xrd["spec"]["claimNames"]["kind"])];
    let is_composite = |it: &Found| {
        text(&it.object["apiVersion"]).starts_with(&format!("{group}/")) && kinds.contains(&&it.object["kind"])
    };
    let is_observed = |it: &Found| it.path.to_lowercase().contains("observed");
    let written = nearest(all, composition, |it| {
        is_composite(it) && !is_observed(it) && it.object["metadata"]["name"].is_string()
    });
    let mut composites =
        Vec::from_iter(written.iter().map(|it| (it.path.as_str(), sample::as_composite(&it.object, of, xrd))));
    if xrd.is_some() || composites.is_empty() {
        composites.push(("a composite made up", sample::composite(of, xrd)));
    }

    let depth = shared_folders(composition, composition);
    let beside = || all.iter().filter(|it| shared_folders(it, composition) == depth);
    let observed = Vec::from_iter(
        beside()
            .filter(|it| is_observed(it) && it.object["metadata"]["annotations"].is_object())
            .map(|it| it.object.clone()),
    );
    let is_required = |it: &&Found| {
        !is_observed(it)
            && !is_composite(it)
            && it.object["metadata"]["name"].is_string()
            && !NOT_REQUIRED.iter().any(|kind| it.object["kind"] == *kind)
    };
    let (source, is_environment) =
        (composition.object.to_string(), |it: &Found| it.object["kind"] == "EnvironmentConfig");
    let named = nearest(all, composition, |it| {
        is_environment(it) && source.contains(&it.object["metadata"]["name"].to_string())
    });
    let required =
        named.into_iter().chain(nearest(all, composition, is_environment)).chain(beside().filter(is_required));
    let required = Vec::from_iter(required.map(|it| sample::as_served(&it.object)));
    let case = |(origin, composite)| Case {
        source: format!("{} with {origin}", composition.path),
        composite,
        composition: composition.object.clone(),
        xrd: xrd.cloned(),
        functions: functions.clone(),
        observed: observed.clone(),
        required: required.clone(),
    };
    composites.into_iter().map(case).collect()
}
