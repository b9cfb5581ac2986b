//! The gauges. Only the process that does a piece of work reports on its objects, so a sum over replicas is right.

use elevon_managed::{Catalog, api::HELD_CHANGE};
use elevon_model::{Conditions, json::text};
use elevon_sync::api::SYNCS;
use jiff::Timestamp;

use super::{gvk, names::*, series::Series};
use crate::{Component, cache::Cached, context::Context};

pub fn of(cx: &Context) -> Series {
    let mut series = Series::default();
    series.add(BUILD, &[("version", env!("CARGO_PKG_VERSION"))], 1.0);
    for component in cx.duty.components() {
        series.add(LEADER, &[("name", &format!("elevon-{component}"))], one_if(cx.duty.does(component)));
    }
    let ((budgets, strained), plugins) = (cx.resources.budgets(), cx.pool.census());
    let held = if cx.duty.does(Component::Core) { cx.all(&HELD_CHANGE.group_kind()).len() } else { 0 };
    for (metric, count) in [
        (CLOUD_WRITES, cx.writes.len()),
        (HELD, held),
        (BUDGETS, budgets),
        (STRAINED, strained),
        (PLUGINS, plugins.processes),
        (PLUGIN_LIMIT, cx.options.pool.max_processes),
        (PLUGIN_WAITERS, plugins.waiting),
    ] {
        series.add(metric, &[], count as f64);
    }
    let objects = cx.cache.read().everything();
    objects.iter().for_each(|object| managed(cx, object, &mut series));
    if cx.duty.does(Component::Sync) {
        SYNCS.iter().flat_map(|kind| cx.all(&kind.group_kind())).for_each(|it| sync(cx, &it, &mut series));
    }
    series
}

fn one_if(holds: bool) -> f64 {
    u8::from(holds).into()
}

fn managed(cx: &Context, object: &Cached, series: &mut Series) {
    let kind = cx.kinds.managed(&object.key.kind);
    let Some(kind) = kind.filter(|kind| cx.duty.does(Component::of_catalog(&kind.plugin.catalog))) else { return };
    if kind.plugin.catalog == Catalog::Connector {
        let reason = || Conditions::of(&object.value()).get("Ready").map_or("Unknown".into(), |it| it.reason.clone());
        let (kind, status) = (object.key.kind.to_string(), if object.ready { "UpToDate".into() } else { reason() });
        let labels = [
            ("group_version_kind", &*kind),
            ("namespace", object.key.namespace.as_deref().unwrap_or_default()),
            ("status", &status),
        ];
        return series.add(CONNECTOR_RESOURCES, &labels, 1.0);
    }
    let gvk = gvk(&kind);
    for (metric, holds) in [(EXISTS, true), (READY, object.ready), (SYNCED, object.synced == Some(true))] {
        series.add(metric, &[("gvk", &gvk)], one_if(holds));
    }
}

fn sync(cx: &Context, object: &Cached, series: &mut Series) {
    let status = &object.value()["status"];
    let Some(name) = status["reconciler"].as_str().map(|name| ("name", name)) else { return };
    for stage in ["source", "rendering", "sync"] {
        let errors = status[stage]["errorSummary"]["totalCount"].as_f64().unwrap_or(0.0);
        series.add(SYNC_ERRORS, &[("component", stage), name], errors);
        series.add(SYNC_FAILS, &[("component", stage), name], one_if(errors > 0.0));
    }
    if let Ok(time) = text(&status["sync"]["lastUpdate"]).parse::<Timestamp>() {
        let outcome = if status["sync"]["errors"].is_array() { "error" } else { "success" };
        series.add(SYNC_TIME, &[name, ("status", outcome)], time.as_second() as f64);
    }
    if let Some(count) = cx.sync.declared(&object.key) {
        series.add(SYNC_DECLARED, &[name], count as f64);
    }
}
