//! What kube-controller-manager does in Kubernetes: garbage collection, emptying namespaces and kinds that are being
//! deleted, role aggregation and the expiry of Events.
//!
//! A chore names an object and carries no decision, so repeating one is harmless, and a start just queues them all.

mod builtin_roles;
mod containers;
mod garbage;
mod roles;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::api::Api;
use crate::audit::{self, CAUSE_PREFIX};
use crate::kinds::{Builtin, Registry};
use crate::request::Attributes;
use crate::rest::{Call, DeleteOptions, Edit};
use crate::status::{Result, Status};
use crate::store::{Change, Key, Parts, Record};

pub const PERMANENT_NAMESPACES: [&str; 4] =
    ["default", "kube-system", "crossplane-system", elevon_model::SYSTEM_NAMESPACE];
/// Writes that are under way together share a commit.
const AT_ONCE: usize = 64;
const RETRY_DELAY: Duration = Duration::from_secs(2);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Chore {
    /// The object with this UID is gone.
    Bereaved(String),
    Object(Key),
    /// The definition of this resource is gone.
    Undefined(Arc<str>),
}

#[derive(Default)]
pub struct Chores {
    queue: Mutex<BTreeSet<Chore>>,
    queued: Notify,
    roles_outdated: Notify,
}

impl Chores {
    fn add(&self, chores: impl IntoIterator<Item = Chore>) {
        let mut queue = self.queue.lock();
        queue.extend(chores);
        if !queue.is_empty() {
            self.queued.notify_one();
        }
    }

    /// Runs on the store's writer, so it only notes what to look at.
    pub fn observe(&self, change: &Change, kinds: &Registry) {
        let (key, meta) = (&change.record.key, change.record.meta());
        let builtin = Builtin::stored_as(&key.resource);
        let before = change.before.as_ref().map(|before| before.meta()).unwrap_or_default();
        // Whatever was refused its deletion may now try again.
        let is_freed = before.is_guarded() && !meta.is_guarded();
        let owners_before = before.owner_references;
        let mut chores = Vec::new();
        if change.deleted || owners_before != meta.owner_references {
            let owners = owners_before.iter().filter_map(|owner| garbage::owner_key(kinds, owner, key));
            chores.extend(owners.map(Chore::Object));
        }
        if change.deleted || is_freed {
            chores.extend(
                (!key.namespace().is_empty()).then(|| Chore::Object(Builtin::Namespace.key("", key.namespace()))),
            );
            chores.extend(
                kinds
                    .stored_as(&key.resource)
                    .filter(|kind| kind.terminating)
                    .map(|kind| Chore::Object(kind.definition_key())),
            );
        }
        if change.deleted {
            chores.push(Chore::Bereaved(meta.uid));
            chores.extend((builtin == Some(Builtin::Definition)).then(|| Chore::Undefined(key.name().into())));
        } else if is_freed
            || meta.deleting()
            || owners_before != meta.owner_references
            || builtin == Some(Builtin::Namespace)
        {
            chores.push(Chore::Object(key.clone()));
        }
        if matches!(builtin, Some(Builtin::Definition | Builtin::ClusterRole)) {
            self.roles_outdated.notify_one();
        }
        self.add(chores);
    }
}

/// Makes the objects that exist from the start.
pub async fn bootstrap(api: &Arc<Api>) -> Result<()> {
    let namespaces = PERMANENT_NAMESPACES.map(async |name| {
        create_if_absent(api, Builtin::Namespace, "", name).await?;
        create_if_absent(api, Builtin::ServiceAccount, name, "default").await
    });
    tokio::try_join!(try_join_all(namespaces), roles::install(api)).map(drop)
}

pub fn start(api: &Arc<Api>, event_ttl: Duration) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    tasks.spawn(work(api.clone()));
    tasks.spawn(roles::keep_current(api.clone()));
    tasks.spawn(sweep(api.clone(), event_ttl));
    tasks
}

async fn work(api: Arc<Api>) {
    let chores = &api.index.chores;
    match api.store.read(|snapshot| snapshot.collectable()) {
        Ok(keys) => chores.add(keys.into_iter().map(Chore::Object)),
        Err(failure) => tracing::error!("cannot resume the deletions that were under way: {failure}"),
    }
    loop {
        chores.queued.notified().await;
        let started = Instant::now();
        let round = std::mem::take(&mut *chores.queue.lock());
        stream::iter(round).for_each_concurrent(AT_ONCE, |chore| attempt(&api, chore)).await;
        // Each deletion in a large namespace asks for another look at it. A rest keeps those looks few.
        sleep(started.elapsed().min(Duration::from_millis(100))).await;
    }
}

async fn attempt(api: &Arc<Api>, chore: Chore) {
    tokio::task::coop::consume_budget().await;
    let outcome = match &chore {
        Chore::Bereaved(uid) => garbage::collect_dependents(api, uid).await,
        Chore::Undefined(resource) => containers::forget_kind(api, resource).await,
        Chore::Object(key) => examine(api, key).await,
    };
    match outcome {
        Ok(()) => {}
        Err(status) if status.code == 409 => api.index.chores.add([chore]),
        Err(status) => {
            tracing::warn!("cannot finish with {chore:?} yet: {}", status.message);
            let index = api.index.clone();
            tokio::spawn(async move {
                sleep(RETRY_DELAY).await;
                index.chores.add([chore]);
            });
        }
    }
}

async fn examine(api: &Arc<Api>, key: &Key) -> Result<()> {
    let Some(record) = api.store.get(key, Parts::Metadata)? else { return Ok(()) };
    let deleting = record.meta().deleting();
    if deleting {
        garbage::release(api, &record).await?;
    } else {
        garbage::collect(api, &record, None).await?;
    }
    match (Builtin::stored_as(&key.resource), deleting) {
        (Some(Builtin::Namespace), true) => containers::empty_namespace(api, key).await,
        (Some(Builtin::Namespace), false) => {
            create_if_absent(api, Builtin::ServiceAccount, key.name(), "default").await
        }
        (Some(Builtin::Definition), true) => containers::empty_kind(api, &record).await,
        _ => Ok(()),
    }
}

async fn sweep(api: Arc<Api>, event_ttl: Duration) {
    loop {
        sleep(SWEEP_INTERVAL.min(event_ttl)).await;
        api.store.history.forget_old();
        [&api.limiter, &api.refusals].into_iter().for_each(|limiter| limiter.forget_idle(Instant::now()));
        let expire = async {
            let cutoff = jiff::Timestamp::now().checked_sub(event_ttl).unwrap_or(jiff::Timestamp::MIN);
            let expired =
                api.store.read(|snapshot| snapshot.written_before(&Builtin::Event.kind().resource, cutoff))?;
            delete_all(&api, expired, "").await
        };
        if let Err(status) = expire.await {
            tracing::warn!("cannot delete expired Events: {}", status.message);
        }
    }
}

fn call(api: &Arc<Api>, key: &Key) -> Result<Call> {
    // What an earlier definition of another scope has left behind is not the object that has its name now.
    let kind = api.index.kinds.stored_as(&key.resource).filter(|kind| kind.namespaced != key.namespace().is_empty());
    let kind = kind.ok_or_else(Status::no_such_path)?;
    Ok(Call::own(api, kind.stored(), key.namespace(), key.name()))
}

/// If a definition's finalizer is removed by force, its objects stay in the store, out of everyone's reach.
fn is_served(api: &Api, resource: &str) -> bool {
    api.index.kinds.stored_as(resource).is_some()
}

/// An object that has gone needs nothing more.
fn unless_gone<T>(outcome: Result<T>) -> Result<()> {
    outcome.map(drop).or_else(|status| if status.code == 404 { Ok(()) } else { Err(status) })
}

async fn create_if_absent(api: &Arc<Api>, builtin: Builtin, namespace: &str, name: &str) -> Result<()> {
    if api.store.get(&builtin.key(namespace, name), Parts::Metadata)?.is_some() {
        return Ok(());
    }
    match Call::own(api, builtin.versioned(), namespace, name).create(json!({"metadata": {"name": name}}).into()).await
    {
        // Someone else made it, or its namespace is going.
        Err(status) if !matches!(status.code, 403 | 404 | 409) => Err(status),
        _ => Ok(()),
    }
}

/// A merge patch that holds only if the object is still as it was read.
async fn amend(api: &Arc<Api>, record: &Record, subresource: &str, mut patch: Value) -> Result<()> {
    patch["metadata"]["resourceVersion"] = record.revision.to_string().into();
    unless_gone(
        async { call(api, &record.key)?.through(subresource).update(Edit::MergePatch, patch.into()).await }.await,
    )
}

async fn remove_finalizer(api: &Arc<Api>, record: &Record, finalizer: &str) -> Result<()> {
    let rest: Vec<_> = record.meta().finalizers.into_iter().filter(|name| name != finalizer).collect();
    amend(api, record, "", json!({"metadata": {"finalizers": rest}})).await
}

/// Deletes an object and, unless it is an Event, tells the audit log why.
async fn delete(api: &Arc<Api>, key: &Key, options: &DeleteOptions, cause: &str) -> Result<()> {
    let deleted = async { call(api, key)?.delete(options).await }.await;
    if deleted.is_ok() && Builtin::stored_as(&key.resource) != Some(Builtin::Event) {
        let (resource, group) = key.resource.split_once('.').unwrap_or((&key.resource, ""));
        let [verb, group, resource, namespace, name] =
            ["delete", group, resource, key.namespace(), key.name()].map(String::from);
        let mut entry = audit::Entry::without_request(Attributes {
            verb,
            group,
            resource,
            namespace,
            name,
            ..Attributes::default()
        });
        entry.user = Some(crate::User::own());
        entry.annotations.insert(format!("{CAUSE_PREFIX}cause"), cause.into());
        api.audit.record(&entry, Ok(200));
    }
    // A guarded object is looked at again when it loses its label.
    unless_gone(deleted).or_else(|status| if status.code == 403 { Ok(()) } else { Err(status) })
}

async fn delete_all(api: &Arc<Api>, keys: Vec<Key>, cause: &str) -> Result<()> {
    let options = &DeleteOptions::default();
    stream::iter(keys)
        .map(Ok)
        .try_for_each_concurrent(AT_ONCE, |key| async move { delete(api, &key, options, cause).await })
        .await
}
