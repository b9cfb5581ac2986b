use std::{sync::Arc, time::Duration};

use elevon_managed::{
    Catalog,
    activation::Patterns,
    api::{DEFINITION, POLICY},
    connector::DOMAIN,
    upbound::Cloud,
};
use elevon_model::{Condition, Conditions, Truth};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::CONCURRENT_WRITES;
use crate::{ApiError, cache::Cached, context::Context, events::Event, routing::Done};

/// Definitions arrive by the hundred, and each would otherwise rewrite the whole list.
const BETWEEN_PASSES: Duration = Duration::from_millis(200);

pub async fn policy(cx: &Arc<Context>, policy: &Cached) -> Result<Done, ApiError> {
    let (object, at) = (policy.value(), DEFINITION.into());
    let patterns = Patterns::of([&object]);
    let mut matches = cx.all(&DEFINITION.group_kind());
    matches.retain(|definition| patterns.activates(&definition.key.name));

    let inactive: Vec<_> =
        matches.iter().filter(|it| it.value()["spec"]["state"] != "Active").map(|it| it.key.clone()).collect();
    let activate = async |key| {
        let active = cx.api.patch(&at, &key, &json!({"spec": {"state": "Active"}})).await;
        active.map(|active| drop(cx.remember(&at, active))).err().filter(|error| !error.is_not_found())
    };
    let errors: Vec<_> = stream::iter(inactive).map(activate).buffer_unordered(CONCURRENT_WRITES).collect().await;
    let errors: Vec<_> = errors.into_iter().flatten().collect();

    let advice = warnings(cx, &object).join("; ");
    let healthy = match errors.first() {
        None => Condition::new("Healthy", true, "Running").saying(&advice),
        Some(error) => Condition::new("Healthy", Truth::Unknown, "EncounteredErrors").saying(format!(
            "failed to activate {} of {} ManagedResourceDefinitions: {error}",
            errors.len(),
            matches.len()
        )),
    };
    if !advice.is_empty() && Conditions::of(&object).get("Healthy").is_none_or(|old| old.message != advice) {
        Event::warning(&object, "UnmatchedPattern", &advice).send(cx).await;
    }
    let activated: Value = matches.iter().map(|definition| &*definition.key.name).collect();
    cx.report(&POLICY.into(), &object, vec![healthy], json!({"activated": activated})).await?;
    errors.into_iter().next().map_or(Ok(Done::Pause(BETWEEN_PASSES)), Err)
}

pub fn warnings(cx: &Context, policy: &Value) -> Vec<String> {
    let definitions = cx.all(&DEFINITION.group_kind());
    let installed: Vec<_> = definitions.iter().map(|definition| &*definition.key.name).collect();
    // Only the table of a cloud that the policy mentions is worth unpacking.
    let mentions = |word: &str| policy["spec"]["activate"].to_string().contains(word);
    let known = || {
        let clouds = Cloud::ALL.into_iter().filter(|cloud| mentions(cloud.name())).map(Catalog::from);
        let catalogs = clouds.chain(mentions(DOMAIN).then_some(Catalog::Connector));
        let tabled = catalogs.flat_map(|catalog| catalog.tabled_kinds()).map(|kind| kind.definition_name());
        installed.iter().map(|name| (*name).to_owned()).chain(tabled).collect()
    };
    Patterns::of([policy]).warnings(&installed, &known)
}
