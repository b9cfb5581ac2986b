//! Config Sync's definitions against ours, and its sample repositories synced to kube-apiserver.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use elevon_model::{ObjectKey, manifest};
use elevon_sync::api::{ROOT_SYNC, SYNC_NAMESPACE};
use elevon_sync::{Standing, inventory};
use elevon_testkit::{Cluster, Kubectl, Repository, programs, run};
use serde_json::Value;

use super::crds;
use super::findings::{Finding, Findings};
use crate::bench::{Bench, sync::join};

/// The samples name their own repository, in the RepoSyncs that they declare.
const PUBLISHED: &str = "https://github.com/GoogleCloudPlatform/anthos-config-management-samples";
const PATIENCE: Duration = Duration::from_mins(3);
/// Each folder to sync, with the one that has what upstream's `nomos hydrate` made of it.
const LAYOUTS: [(&str, Option<&str>); 4] = [
    ("config-sync-quickstart/multirepo/root", None),
    ("hierarchical-format/config", Some("hierarchical-format/compiled")),
    ("multi-environments-kustomize/config-source/overlays/dev", None),
    ("multi-environments-kustomize/config-source/overlays/prod", None),
];

pub fn run_all(corpus: &Path, bench: &Bench) -> Result<Findings> {
    let (upstream, mut findings) = (crds::upstream(corpus, "config-sync")?, Vec::new());
    for ours in elevon_sync::api::definitions() {
        let (kind, theirs) =
            upstream.get_key_value(&crds::kind_of(&ours)).ok_or_else(|| anyhow::anyhow!("a CRD is missing"))?;
        for version in crds::items(&theirs["spec"]["versions"]) {
            let (outcome, detail) = crds::grade(&ours, theirs, version);
            findings.push(Finding::new(
                kind,
                &format!("{kind}/{}", version["name"].as_str().unwrap_or_default()),
                &format!("definition: {outcome}"),
                detail,
            ));
        }
    }

    let repository = Repository::init();
    repository.copy(corpus.join("config-sync"), "").commit();
    for file in repository.git(&["grep", "--files-with-matches", "--fixed-strings", PUBLISHED]).lines() {
        repository.replace(file, PUBLISHED, &repository.path().display().to_string());
    }
    repository.commit();
    let path = format!("{}:{}", programs::kustomize().with_file_name("").display(), std::env::var("PATH")?);
    for (dir, compiled) in LAYOUTS {
        let mut validate = bench.command();
        validate.env("PATH", &path).args(["validate", "--offline", "--sync", "--skip-unknown-kinds", "-f"]);
        let validated = run(validate.arg(repository.path().join(dir)), "");
        let outcome = if validated.succeeded() { "layout: validates" } else { "layout: does not validate" };
        findings.push(Finding::new(&ROOT_SYNC.group_kind(), dir, outcome, validated.stdout + &validated.stderr));

        let cluster = Cluster::start();
        let _elevon = join(&cluster, bench.serve_command([]).env("PATH", &path).arg("--trust-namespaces=*"));
        cluster.kubectl().apply(&repository.root_sync("root-sync", dir, ""));
        findings.extend(settle(cluster.kubectl()).iter().filter_map(|sync| {
            let (key, standing) = (ObjectKey::of(sync)?, Standing::of(sync));
            let outcome = if standing.word == "SYNCED" { "layout: synced" } else { "layout: not synced" };
            Some(Finding::new(&key.kind, dir, outcome, format!("{key}: {standing:?}")))
        }));
        if let Some(compiled) = compiled {
            let group = cluster.kubectl().json(&["get", "resourcegroups.kpt.dev/root-sync", "-n", SYNC_NAMESPACE]);
            let files = repository.git(&["ls-files", compiled]);
            let objects = files.lines().flat_map(|file| {
                manifest::read(file, &std::fs::read(repository.path().join(file)).unwrap_or_default())
            });
            let theirs: BTreeSet<_> = objects.flatten().filter_map(|it| ObjectKey::of(&it.object)).collect();
            let apart: Vec<_> =
                inventory::read(&group).symmetric_difference(&theirs).map(ToString::to_string).collect();
            let outcome = if apart.is_empty() {
                "layout: the objects of nomos hydrate"
            } else {
                "layout: not the objects of nomos hydrate"
            };
            findings.push(Finding::new(&ROOT_SYNC.group_kind(), dir, outcome, apart.join(", ")));
        }
    }
    Ok(Findings(findings))
}

/// The syncs, once all are synced or patience is at an end.
fn settle(kubectl: &Kubectl) -> Vec<Value> {
    let start = std::time::Instant::now();
    elevon_testkit::eventually(PATIENCE * 2, "the syncs", || {
        let syncs = crds::items(&kubectl.json(&["get", "rootsyncs,reposyncs", "-A"])["items"]).to_vec();
        (syncs.iter().all(|it| Standing::of(it).word == "SYNCED") || start.elapsed() > PATIENCE).then_some(syncs)
    })
}
