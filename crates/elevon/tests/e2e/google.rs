//! Elevon beside the Google Cloud stand-in.

use std::ops::Deref;

use elevon_sandbox::Sandbox;
use elevon_testkit::eventually;
use tempfile::NamedTempFile;

use crate::harness::{Elevon, PATIENCE, Server};

pub struct Google {
    pub elevon: Elevon,
    pub cloud: Sandbox,
    /// The sandbox's first key. It is also the host's own identity, from which plugins impersonate others.
    key_file: NamedTempFile,
}

impl Deref for Google {
    type Target = Elevon;

    fn deref(&self) -> &Elevon {
        &self.elevon
    }
}

impl Google {
    /// Activating only the kinds that a test uses keeps it quick.
    pub fn start_with(server: Server, activations: &str) -> Self {
        let (cloud, key_file) = (Sandbox::start().unwrap(), NamedTempFile::new().unwrap());
        std::fs::write(&key_file, cloud.key().file().to_string()).unwrap();
        let mut flags = cloud.flags();
        flags.extend([
            format!("--plugin-env=GOOGLE_APPLICATION_CREDENTIALS={}", key_file.path().display()),
            "--poll-interval=1s".into(),
            format!("--default-activations={activations}"),
        ]);
        Self { elevon: Elevon::start(server, &flags), cloud, key_file }
    }

    /// Stores the sandbox's first key as `key.json` of the Secret `google`.
    pub fn store_key(&self, namespace: &str) {
        self.ok(&format!(
            "create secret generic google -n {namespace} --from-file=key.json={}",
            self.key_file.path().display()
        ));
    }

    pub fn id(&self, ending: &str) -> String {
        eventually(PATIENCE, &format!("{ending} in the cloud"), || self.cloud.find(ending))
    }
}

#[test]
fn an_upbound_topic_is_created_and_deleted() {
    let google = Google::start_with(Server::Embedded, "topics.pubsub.gcp.upbound.io");
    google.install(&["provider-gcp-pubsub"]);
    google.store_key("crossplane-system");
    google.kubectl.apply(
        "{apiVersion: gcp.upbound.io/v1beta1, kind: ProviderConfig, metadata: {name: default}, spec: {projectID: my-project,
           credentials: {source: Secret, secretRef: {namespace: crossplane-system, name: google, key: key.json}}}}\n---\n\
         {apiVersion: pubsub.gcp.upbound.io/v1beta1, kind: Topic, metadata: {name: events}, spec: {forProvider: {}}}",
    );
    google.until_ready("topic/events");
    assert_eq!(google.id("topics/events"), "pubsub/projects/my-project/topics/events");
    google.ok("delete topic/events");
    assert_eq!(google.cloud.ids(), [""; 0]);
}
