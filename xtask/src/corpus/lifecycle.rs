//! One example through a running Elevon: created, seen to be quiet, and deleted.

use std::time::{Duration, Instant};

use anyhow::Result;
use elevon_model::{Conditions, ObjectKey};
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::world::{INCOMPLETE, Scene};
use crate::bench::api::Api as Client;

pub const CONVERGED: &str = "converged";
pub const UNDELETED: &str = "created, but not deleted";
pub const RESTLESS: &str = "created, but it never matches its manifest";
pub const FAILED: &str = "failed";
pub const SLOW: &str = "never became ready";
pub const BLOCKED: &str = "refers to a resource that did not become ready";

const PAUSE: Duration = Duration::from_secs(1);
/// How long nothing must be at work before failures are taken as final.
const CALM: Duration = Duration::from_secs(4);

pub struct Run<'a> {
    pub client: &'a Client,
    pub namespace: &'a str,
    /// The provider configuration, if not the default.
    pub config: Option<&'a str>,
    /// For creating, and again for deleting.
    pub deadline: Duration,
}

pub struct Subject {
    pub key: ObjectKey,
    pub outcome: &'static str,
    pub detail: String,
    /// Its object could not be deleted.
    pub remains: bool,
    api: Api<DynamicObject>,
}

impl Subject {
    async fn get(&self) -> Result<Option<Value>> {
        Ok(self.api.get_opt(&self.key.name).await?.map(|object| json!(object)))
    }

    async fn patch(&self, metadata: Value) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": metadata}));
        Ok(self.api.patch(&self.key.name, &Default::default(), &patch).await.map(drop)?)
    }

    /// Removes the object, and leaves its resource behind.
    pub async fn abandon(&self) -> Result<()> {
        self.patch(json!({"finalizers": null})).await
    }

    fn conclude(&mut self, outcome: &'static str, detail: impl Into<String>) {
        (self.outcome, self.detail) = (outcome, detail.into());
    }
}

/// The complaint of an object that is not synced.
fn complaint(object: &Value) -> Option<String> {
    Conditions::of(object)
        .get("Synced")
        .filter(|synced| synced.reason != "ReconcileSuccess")
        .map(|it| it.message.clone())
}

impl Run<'_> {
    pub async fn example(&self, scene: &Scene) -> Result<Vec<Subject>> {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}});
        self.client.create(std::slice::from_ref(&namespace)).await?;
        for secret in scene.objects.values().filter(|object| object["apiVersion"] == "v1") {
            // What needs a malformed Secret will say that it is missing.
            let _ = self.client.create(&[without_uid(secret)]).await;
        }
        let mut subjects = self.create(scene).await?;
        // Whatever goes wrong in between, what was created must be deleted.
        let observed = async {
            self.settle(&mut subjects).await?;
            self.check_quiet(&mut subjects).await
        };
        let observed = observed.await;
        self.delete(&mut subjects).await?;
        if !subjects.iter().any(|subject| subject.remains) {
            self.client.objects(&namespace)?.delete(self.namespace, &Default::default()).await?;
        }
        observed.map(|()| subjects)
    }

    async fn create(&self, scene: &Scene) -> Result<Vec<Subject>> {
        let mut subjects = Vec::new();
        for (key, loaded) in &scene.resources {
            let kind = loaded.managed.kind();
            let gvk = GroupVersionKind::gvk(&key.kind.group, kind.storage_version(), &key.kind.kind);
            let (resource, client) = (ApiResource::from_gvk_with_plural(&gvk, &kind.plural()), self.client.0.clone());
            let api = match &key.namespace {
                Some(namespace) => Api::namespaced_with(client, namespace, &resource),
                None => Api::all_with(client, &resource),
            };
            let mut object = without_uid(&scene.objects[key]);
            object["metadata"]["annotations"]["upjet.upbound.io/test"] = "true".into();
            self.config.into_iter().for_each(|name| object["spec"]["providerConfigRef"]["name"] = name.into());
            let mut subject = Subject { key: key.clone(), outcome: SLOW, detail: String::new(), remains: true, api };
            if let Err(error) = subject.api.create(&Default::default(), &serde_json::from_value(object)?).await {
                subject.conclude(FAILED, format!("the server refused it: {error}"));
                subject.remains = false;
            }
            subjects.push(subject);
        }
        Ok(subjects)
    }

    async fn settle(&self, subjects: &mut [Subject]) -> Result<()> {
        let (start, mut last_work) = (Instant::now(), Instant::now());
        while start.elapsed() < self.deadline
            && last_work.elapsed() < CALM
            && subjects.iter().any(|it| it.outcome != CONVERGED)
        {
            sleep(PAUSE).await;
            for subject in subjects.iter_mut().filter(|subject| subject.remains && subject.outcome != CONVERGED) {
                let object = subject.get().await?.unwrap_or_default();
                let conditions = Conditions::of(&object);
                let has_failed = conditions.get("LastAsyncOperation").filter(|it| it.reason == "AsyncCreateFailure");
                match complaint(&object).or(has_failed.map(|it| it.message.clone())) {
                    Some(what) if what.contains("waiting for") => subject.conclude(BLOCKED, what),
                    Some(what) if what.contains(": Secret ") => subject.conclude(INCOMPLETE, what),
                    // The first failure is the cause. Later ones are often its consequences.
                    Some(_) if subject.outcome == FAILED => {}
                    Some(what) => subject.conclude(
                        if conditions.is_true("Ready") && has_failed.is_none() { RESTLESS } else { FAILED },
                        what,
                    ),
                    None if conditions.is_true("Ready") && conditions.is_true("Test") => {
                        subject.conclude(CONVERGED, "")
                    }
                    None => last_work = Instant::now(),
                }
            }
        }
        Ok(())
    }

    /// Two more polls must change neither the cloud nor the manifest.
    async fn check_quiet(&self, subjects: &mut [Subject]) -> Result<()> {
        let mut converged: Vec<_> = subjects.iter_mut().filter(|subject| subject.outcome == CONVERGED).collect();
        let mut before = Vec::new();
        for round in ["warm", "first", "second"] {
            for subject in &converged {
                subject.patch(json!({"annotations": {"crossplane.io/reconcile-requested-at": round}})).await?;
            }
            let start = Instant::now();
            let mut seen = Vec::new();
            for subject in &mut converged {
                let object = loop {
                    sleep(PAUSE / 5).await;
                    let object = subject.get().await?.unwrap_or_default();
                    if object["status"]["lastHandledReconcileAt"] == round || start.elapsed() > self.deadline {
                        break object;
                    }
                };
                complaint(&object).into_iter().for_each(|what| subject.conclude(RESTLESS, what));
                seen.push((object["metadata"]["generation"].clone(), self.cloud_writes(&object).await?));
            }
            let changed = converged.iter_mut().zip(before.iter().zip(&seen)).filter(|(_, (before, now))| before != now);
            for (subject, _) in changed.filter(|(subject, _)| subject.outcome == CONVERGED) {
                subject.conclude(RESTLESS, "a poll wrote to the cloud or to the manifest");
            }
            before = seen;
        }
        Ok(())
    }

    async fn cloud_writes(&self, object: &Value) -> Result<u64> {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
        let events =
            self.client.objects(&json!({"apiVersion": "v1", "kind": "Event", "metadata": {"namespace": namespace}}))?;
        let about = format!("involvedObject.uid={}", object["metadata"]["uid"].as_str().unwrap_or_default());
        let events = events.list(&ListParams::default().fields(&about)).await?;
        let writes = events.iter().filter(|it| {
            it.data["reason"] == "UpdatedExternalResource" || it.data["reason"] == "CreatedExternalResource"
        });
        Ok(writes.map(|event| event.data["count"].as_u64().unwrap_or(1)).sum())
    }

    async fn delete(&self, subjects: &mut [Subject]) -> Result<()> {
        for subject in subjects.iter().filter(|subject| subject.remains) {
            subject.api.delete(&subject.key.name, &Default::default()).await?;
        }
        let (start, mut last_work) = (Instant::now(), Instant::now());
        let mut complaints = vec![None; subjects.len()];
        while start.elapsed() < self.deadline && last_work.elapsed() < CALM && subjects.iter().any(|it| it.remains) {
            sleep(PAUSE).await;
            for (subject, complained) in subjects.iter_mut().zip(&mut complaints).filter(|(subject, _)| subject.remains)
            {
                let object = subject.get().await?;
                (subject.remains, *complained) = (object.is_some(), object.as_ref().and_then(complaint));
                if complained.is_none() {
                    last_work = Instant::now();
                }
            }
        }
        for (subject, complained) in
            subjects.iter_mut().zip(complaints).filter(|(it, _)| it.remains && it.outcome == CONVERGED)
        {
            subject.conclude(UNDELETED, complained.unwrap_or_else(|| "the delete did not end in time".into()));
        }
        Ok(())
    }
}

fn without_uid(object: &Value) -> Value {
    let mut object = object.clone();
    object["metadata"]["uid"] = Value::Null;
    object
}
