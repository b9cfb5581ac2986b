//! Config Connector's manifests, against the Google Cloud stand-in.

mod behaviour;
mod iam;
mod platform;
mod table;
mod tenants;

use elevon_testkit::eventually;
use serde_json::Value;

use crate::{
    google::Google,
    harness::{PATIENCE, Server, condition},
};

pub const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/gcp-platform");
/// Those of the example.
pub const PLATFORM_KINDS: &str = "storagebuckets storagebucketiambindings iamserviceaccounts sqlinstances sqldatabases \
    sqlusers pubsubtopics pubsubsubscriptions monitoringalertpolicies logginglogsinks containerclusters computenetworks \
    computesubnetworks computesecuritypolicies";
const CONNECTOR: &str = "configconnector/configconnector.core.cnrm.cloud.google.com";

impl Google {
    /// In cluster mode, with the example's `setup.yaml`. `plurals` are the kinds to activate.
    pub fn with_connector(server: Server, plurals: &str) -> Self {
        let google = Self::activating(server, plurals);
        google.store_key("cnrm-system");
        google.ok(&format!("apply -f {EXAMPLE}/setup.yaml"));
        google.until(CONNECTOR, |it| it["status"]["healthy"] == true);
        google
    }

    fn activating(server: Server, plurals: &str) -> Self {
        let patterns: Vec<_> = plurals.split_whitespace().map(|it| format!("{it}.*.cnrm.cloud.google.com")).collect();
        Self::start_with(server, &patterns.join(","))
    }

    fn declare(&self, objects: &[String]) {
        self.kubectl.apply(&objects.join("\n---\n"));
    }

    /// Why the server refuses the manifest.
    fn refusal(&self, manifest: &str) -> String {
        let output = self.kubectl.run_with_input(&["apply", "-f", "-"], manifest);
        assert!(!output.succeeded(), "{manifest}");
        output.stderr
    }

    pub fn until_up_to_date(&self, what: &str) -> Value {
        let holds =
            |it: &Value| reason(it) == "UpToDate" && it["status"]["observedGeneration"] == it["metadata"]["generation"];
        self.until(what, |it| {
            it["items"].as_array().map_or_else(|| holds(it), |all| !all.is_empty() && all.iter().all(holds))
        })
    }

    /// Waits until Ready has this reason and says `text`. Returns all that it says.
    fn until_reason(&self, what: &str, wanted: &str, text: &str) -> String {
        let says = |it: &Value| condition(it, "Ready")["message"].as_str().unwrap_or_default().to_owned();
        says(&self.until(what, |it| reason(it) == wanted && says(it).contains(text)))
    }

    /// Runs the `elevon approve` that a message names.
    fn approve(&self, message: &str) {
        let digest = message.split("elevon approve ").nth(1).unwrap().split('`').next().unwrap();
        self.until("heldchanges -A", |all| all.to_string().contains(digest));
        self.run(&["approve", digest], "").success();
    }

    fn annotate(&self, what: &str, annotation: &str) {
        self.ok(&format!("annotate --overwrite {what} cnrm.cloud.google.com/{annotation}"));
    }

    fn until_cloud(&self, id: &str, wanted: impl Fn(&Value) -> bool) {
        eventually(PATIENCE, id, || {
            Some(self.cloud.get(id).unwrap_or_default()).filter(&wanted).ok_or(self.cloud.get(id))
        });
    }

    /// Waits for `count` more reads of a resource.
    fn until_read(&self, ending: &str, count: u64) {
        let before = self.cloud.requests("GET", ending);
        eventually(PATIENCE, "polls", || self.cloud.requests("GET", ending) >= before + count);
    }
}

fn reason(object: &Value) -> &str {
    condition(object, "Ready")["reason"].as_str().unwrap_or_default()
}

/// `kind` is as in `storage/StorageBucket`. `annotations` are without their prefix, as in `deletion-policy=abandon`.
fn manifest(kind: &str, name: &str, annotations: &str, spec: &str) -> String {
    let ((group, kind), (namespace, name)) =
        (kind.split_once('/').unwrap(), name.split_once('/').unwrap_or(("default", name)));
    let annotation =
        |it: &str| it.split_once('=').map(|(name, value)| format!("cnrm.cloud.google.com/{name}: '{value}'"));
    let annotations = annotations.split_whitespace().filter_map(annotation).collect::<Vec<_>>().join(", ");
    format!(
        "apiVersion: {group}.cnrm.cloud.google.com/v1beta1\nkind: {kind}\n\
         metadata: {{name: {name}, namespace: {namespace}, annotations: {{{annotations}}}}}\nspec: {{{spec}}}"
    )
}

fn bucket(name: &str, annotations: &str, spec: &str) -> String {
    manifest("storage/StorageBucket", name, annotations, spec)
}
