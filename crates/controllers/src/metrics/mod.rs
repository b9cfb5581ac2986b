//! What has happened is counted here as it happens. How things stand is read from the cache for each scrape.

mod names;
mod series;
mod standing;

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use elevon_functions::{Response, Severity};
use elevon_managed::Catalog;
use elevon_model::{GroupKind, ObjectKey, json::text};
use jiff::Timestamp;
use parking_lot::Mutex;

use self::{names::*, series::Series};
use crate::{
    Component,
    cache::{Cached, Change},
    context::Context,
    kinds::ManagedKind,
};

#[derive(Default)]
pub struct Metrics {
    series: Mutex<Series>,
    /// The UIDs of managed resources that were seen new, and have never been ready.
    awaited: Mutex<HashSet<Box<str>>>,
}

pub fn encode(cx: &Context) -> String {
    let standing = standing::of(cx);
    format!("{}{standing}", cx.metrics.series.lock())
}

/// As Go prints a GroupVersionKind.
fn gvk(kind: &ManagedKind) -> String {
    format!("{}, Kind={}", kind.endpoint.api_version(), kind.endpoint.kind.kind)
}

fn controller(cx: &Context, kind: &GroupKind) -> String {
    cx.kinds.managed(kind).map_or_else(|| kind.to_string(), |it| format!("managed/{}", gvk(&it))).to_lowercase()
}

impl Metrics {
    pub fn cloud_call(&self, operation: &'static str, succeeded: bool, took: Duration) {
        let labels = [("operation", operation), ("result", if succeeded { "success" } else { "error" })];
        self.series.lock().add(CLOUD_CALLS, &labels, took.as_secs_f64());
    }

    /// Counts a call of a function, and returns what to do with its answer, if one comes.
    pub fn function_call(&self, function: &str) -> impl FnOnce(Option<&Response>) + Send {
        let (name, start) = (("function_name", function), Instant::now());
        self.series.lock().add(FUNCTION_REQUESTS, &[name], 1.0);
        move |response| {
            let said = |severity| response.is_some_and(|it| it.results.iter().any(|it| it.severity == severity));
            let worst = [(Severity::Fatal, "Fatal"), (Severity::Warning, "Warning")].into_iter().find(|it| said(it.0));
            let code = ("grpc_code", if response.is_some() { "OK" } else { "Unavailable" });
            let (labels, mut series) =
                ([name, code, ("result_severity", worst.map_or("Normal", |it| it.1))], self.series.lock());
            series.add(FUNCTION_RESPONSES, &labels, 1.0);
            series.add(FUNCTION_TIME, &labels, start.elapsed().as_secs_f64());
        }
    }
}

/// An object's place in the queue, from when a pass is due until it has its turn.
pub struct Queued<'a> {
    cx: &'a Context,
    controller: String,
    since: Instant,
}

impl<'a> Queued<'a> {
    pub fn now(cx: &'a Context, key: &ObjectKey) -> Self {
        let queued = Self { cx, controller: controller(cx, &key.kind), since: Instant::now() };
        let mut series = cx.metrics.series.lock();
        [ADDS, DEPTH].into_iter().for_each(|metric| series.add(metric, &queued.labels(), 1.0));
        drop(series);
        queued
    }

    fn labels(&self) -> [(&str, &str); 2] {
        [("controller", &self.controller), ("name", &self.controller)]
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        let mut series = self.cx.metrics.series.lock();
        series.add(DEPTH, &self.labels(), -1.0);
        series.add(QUEUE_TIME, &self.labels(), self.since.elapsed().as_secs_f64());
    }
}

pub fn passed(cx: &Context, key: &ObjectKey, began: Instant, succeeded: bool) {
    let (name, took, failures) =
        (controller(cx, &key.kind), began.elapsed().as_secs_f64(), f64::from(u8::from(!succeeded)));
    let is_connector = cx.kinds.managed(&key.kind).is_some_and(|kind| kind.plugin.catalog == Catalog::Connector);
    let (controller, mut series) = (("controller", name.as_str()), cx.metrics.series.lock());
    series.add(PASSES, &[controller, ("result", if succeeded { "success" } else { "error" })], 1.0);
    series.add(FAILED_PASSES, &[controller], failures);
    series.add(PASS_TIME, &[controller], took);
    series.add(RETRIES, &[controller, ("name", &name)], failures);
    series.add(WORK_TIME, &[controller, ("name", &name)], took);
    if is_connector {
        let (kind, status) = (key.kind.to_string(), if succeeded { "OK" } else { "ERROR" });
        let labels = [
            ("group_version_kind", &*kind),
            ("namespace", key.namespace.as_deref().unwrap_or_default()),
            ("status", status),
        ];
        series.add(CONNECTOR_PASSES, &labels, 1.0);
        series.add(CONNECTOR_TIME, &labels, took);
    }
}

/// Times the stages of a managed resource's life.
pub fn changed(cx: &Context, key: &ObjectKey, Change { old, new, .. }: &Change) {
    let is_ours = |kind: &ManagedKind| {
        kind.plugin.catalog != Catalog::Connector && cx.duty.does(Component::of_catalog(&kind.plugin.catalog))
    };
    let Some(kind) = cx.kinds.managed(&key.kind).filter(|kind| is_ours(kind)) else { return };
    let observe = |metric, object: &Cached, since: &str| {
        if let Ok(then) = text(&object.value()["metadata"][since]).parse() {
            let seconds = Timestamp::now().duration_since(then).as_secs_f64().max(0.0);
            cx.metrics.series.lock().add(metric, &[("gvk", &gvk(&kind))], seconds);
        }
    };
    let mut awaited = cx.metrics.awaited.lock();
    match (old, new) {
        (Some(old), Some(new)) => {
            if old.synced.is_none() && new.synced.is_some() {
                observe(FIRST_RECONCILE, new, "creationTimestamp");
                awaited.insert(new.uid.clone());
            }
            if new.ready && awaited.remove(&new.uid) {
                observe(FIRST_READINESS, new, "creationTimestamp");
            }
        }
        (Some(old), None) => {
            awaited.remove(&old.uid);
            observe(DELETION, old, "deletionTimestamp");
        }
        (None, _) => {}
    }
}
