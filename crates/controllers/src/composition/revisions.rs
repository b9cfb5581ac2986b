//! A Composition keeps its revisions, and says what is wrong with it.

use std::{collections::HashSet, sync::Arc};

use elevon_compose::{
    api::{COMPOSITION, REVISION},
    marks::{COMPOSITION_NAME, controlled_by},
    revision::{self, Step},
};
use elevon_managed::Selection;
use elevon_model::{Condition, Conditions, GroupKind};
use serde_json::{Value, json};

use super::{library::recipes, reader::Reader};
use crate::{ApiError, cache::Cached, context::Context, events::Event, routing::Done};

pub async fn pass(reader: &Reader<'_>, composition: &Arc<Cached>) -> Result<Done, ApiError> {
    let (cx, at, object) = (reader.cx, REVISION.into(), composition.value());
    if composition.deleting {
        return Ok(Done::Settled);
    }
    let labels = [(COMPOSITION_NAME.into(), revision::label_of(&composition.key.name).into())].into();
    let mut own = reader.select(Selection { kind: REVISION.group_kind(), namespace: None, labels, controller: None });
    own.retain(|it| it.controller.as_ref().is_none_or(|owner| *owner == composition.uid));
    // A backup tool restores revisions without their owner.
    for orphan in own.iter().filter(|it| it.controller.is_none()) {
        let adopted = json!({"metadata": {"ownerReferences": controlled_by(&object)}});
        cx.remember(&at, cx.api.patch(&at, &orphan.key, &adopted).await?);
    }
    let entries: Vec<_> = own.iter().map(|it| cx.composition.library.entry(it)).collect();
    let history = recipes(&entries);
    // Either write wakes this Composition again.
    match revision::next(&object, &history) {
        Step::Nothing => {}
        Step::Create(new) => return cx.create(&at, &new).await.map(|_| Done::Settled),
        Step::Renumber { name, number } => {
            let patch = json!({"spec": {"revision": number}});
            cx.remember(&at, cx.api.patch(&at, &REVISION.group_kind().object(None, &name), &patch).await?);
            return Ok(Done::Settled);
        }
    }
    let Some((latest, entry)) = own.iter().zip(&entries).max_by_key(|(_, it)| it.recipe.number) else {
        return Ok(Done::Settled);
    };

    let limit = revision::history_limit(&object);
    let valid = match (entry.pipeline(reader), &limit) {
        (Err(why), _) => Condition::new("ValidPipeline", false, "InvalidPipeline").saying(why),
        (Ok(_), Err(problem)) => Condition::new("ValidPipeline", true, "ValidPipeline").saying(problem),
        (Ok(_), Ok(_)) => Condition::new("ValidPipeline", true, "ValidPipeline"),
    };
    if !valid.message.is_empty()
        && Conditions::of(&object).get(&valid.name).is_none_or(|old| old.message != valid.message)
    {
        Event::warning(&object, &valid.reason, &valid.message).send(cx).await;
    }
    cx.report(&at, &latest.value(), vec![valid.clone()], Value::Null).await?;
    cx.report(&COMPOSITION.into(), &object, vec![valid], Value::Null).await?;

    if let Some(limit) = limit.ok().filter(|limit| history.len() > *limit)
        && let Some(used) = used_revisions(cx, &object["spec"]["compositeTypeRef"])
    {
        for name in revision::surplus(&history, limit, |name| used.contains(name)) {
            cx.api.delete(&at, &REVISION.group_kind().object(None, name)).await?;
        }
    }
    Ok(Done::Settled)
}

/// The revisions that the composites of a kind, and their claims, name. `None` while those are not all known.
fn used_revisions(cx: &Context, of: &Value) -> Option<HashSet<String>> {
    let composite = cx.composition.defined(&GroupKind::of(of["apiVersion"].as_str()?, of["kind"].as_str()?))?;
    let mut used = HashSet::new();
    for kind in composite.xrd.kinds() {
        cx.watches.is_listed(&kind.kind).then_some(())?;
        let named = |object: Arc<Cached>| {
            Some(kind.style.machinery(&object.value())["compositionRevisionRef"]["name"].as_str()?.to_owned())
        };
        used.extend(cx.all(&kind.kind).into_iter().filter_map(named));
    }
    Some(used)
}
