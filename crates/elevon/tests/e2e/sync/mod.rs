//! RootSync and RepoSync, on repositories that the tests commit to.

mod clouds;
mod objects;
mod safety;
mod sources;

use elevon_sync::Standing;
use elevon_testkit::{Repository, eventually};
use serde_json::Value;

use crate::{
    connector::PLATFORM_KINDS,
    google::Google,
    harness::{Elevon, PATIENCE, Server, on_both_servers},
};

const SYSTEM: &str = "-n config-management-system";

on_both_servers!(
    #[ignore = "slow: pass --include-ignored"]
    clusters_and_clouds_follow_their_repositories
);

/// Each check has its own syncs and namespaces. They share a server, so that the plugins' long waits overlap.
fn clusters_and_clouds_follow_their_repositories(server: Server) {
    let mut google = Google::with_connector(server, &format!("{PLATFORM_KINDS} gkehub*"));
    if server == Server::Kubernetes {
        elevon_testkit::chart::allow_sync(&google.elevon.kubectl);
    }
    google.elevon.stop("TERM");
    google.elevon.args.push("--cluster-name=east".into());
    google.elevon.start_again();
    let google = &google;
    std::thread::scope(|scope| {
        for check in clouds::CHECKS {
            scope.spawn(move || check(google, server));
        }
        for check in objects::CHECKS {
            scope.spawn(move || check(google, &Repository::init()));
        }
    });
}

impl Elevon {
    /// `sync` is the name of a RootSync, or else as kubectl takes it.
    fn until_stands(&self, sync: &str, wanted: impl Fn(&Standing) -> bool) -> Standing {
        let what = if sync.contains('/') { sync.into() } else { format!("rootsync/{sync} {SYSTEM}") };
        eventually(PATIENCE, &what, || {
            let standing = Standing::of(&self.try_get(&what)?);
            if wanted(&standing) { Ok(standing) } else { Err(format!("{standing:?}")) }
        })
    }

    fn until_synced(&self, sync: &str, commit: &str) {
        self.until_stands(sync, |it| it.word == "SYNCED" && it.commit == commit);
    }

    /// Returns the error that has `text` in it.
    fn until_fails(&self, sync: &str, text: &str) -> String {
        let errors = self.until_stands(sync, |it| it.errors.iter().any(|error| error.contains(text))).errors;
        errors.into_iter().find(|error| error.contains(text)).unwrap()
    }

    /// Waits until this commit is held, and returns the digest to approve.
    fn until_held(&self, sync: &str, commit: &str) -> String {
        let held = self
            .until_stands(sync, |it| it.commit == commit && it.errors.iter().any(|error| error.starts_with("KNV2006")));
        held.errors[0].rsplit("elevon approve ").next().unwrap().trim_end_matches('`').into()
    }

    fn names(&self, what: &str) -> Vec<String> {
        let all = self.list(what).into_iter().map(|it| it["metadata"]["name"].as_str().unwrap().to_owned());
        all.filter(|name| name != "kube-root-ca.crt").collect()
    }

    fn inventory(&self, sync: &str) -> Vec<String> {
        let group = self.get(&format!("resourcegroups.kpt.dev/{sync} {SYSTEM}"));
        elevon_sync::inventory::read(&group).iter().map(|key| key.name.to_string()).collect()
    }
}

/// `annotations` is the inside of a flow map.
fn map(namespace: &str, name: &str, value: &str, annotations: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, namespace: {namespace}, annotations: {{{annotations}}}}}\n\
         data: {{value: '{value}'}}\n"
    )
}

fn maps(namespace: &str, names: impl IntoIterator<Item = impl ToString>) -> String {
    names.into_iter().map(|name| map(namespace, &name.to_string(), "1", "")).collect()
}

fn annotation<'a>(object: &'a Value, name: &str) -> &'a str {
    object["metadata"]["annotations"][name].as_str().unwrap_or_default()
}

fn kubeconfig(cluster: &Value, user: &Value) -> Value {
    serde_json::json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "it", "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user}], "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    })
}
