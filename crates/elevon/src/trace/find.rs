//! From a kind as people type it to the object that they mean.

use anyhow::{Context, Result, anyhow, bail};
use elevon_compose::{Reference, Surroundings};
use elevon_controllers::Direct;
use elevon_model::{GroupKind, closest, json::items};
use kube::Client;
use serde_json::Value;

use crate::client::explain;

pub async fn find(client: &Client, server: &Direct, typed: &str, name: &str) -> Result<Reference> {
    let (core, others) =
        futures::try_join!(client.list_core_api_versions_aggregated(), client.list_api_groups_aggregated())
            .map_err(|error| anyhow!(explain(error)))
            .context("cannot ask the server for its kinds")?;
    let groups = serde_json::to_value(core.items.into_iter().chain(others.items).collect::<Vec<_>>())?;
    let lower = typed.to_lowercase();
    let (wanted, suffix) = lower.split_once('.').unwrap_or((&lower, ""));
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();

    let (mut fitting, mut known) = (Vec::<Reference>::new(), Vec::new());
    for (group, version) in
        items(&groups).iter().flat_map(|group| items(&group["versions"]).iter().map(move |it| (group, it)))
    {
        let (group, number) = (text(&group["metadata"]["name"]), text(&version["version"]));
        let is_in_group =
            format!("{group}.").starts_with(&format!("{suffix}.")) || suffix == format!("{number}.{group}");
        for resource in items(&version["resources"]) {
            let kind = text(&resource["responseKind"]["kind"]);
            let names = [text(&resource["resource"]), kind.to_lowercase()]
                .into_iter()
                .chain(items(&resource["shortNames"]).iter().map(text));
            let key = GroupKind::new(&group, &kind)
                .object((resource["scope"] == "Namespaced").then(|| client.default_namespace()), name);
            // Versions come in order of preference.
            if (suffix.is_empty() || is_in_group)
                && names.into_iter().any(|it| it == wanted)
                && !fitting.iter().any(|it| it.key == key)
            {
                fitting
                    .push(Reference { api_version: format!("{group}/{number}").trim_start_matches('/').into(), key });
            }
            known.push(kind.to_lowercase());
        }
    }
    let mut existing = Vec::new();
    for reference in &fitting {
        if fitting.len() == 1 || server.object(reference).await.is_ok_and(|it| it.is_some()) {
            existing.push(reference);
        }
    }
    match (&existing[..], fitting.first()) {
        ([one], _) if server.object(one).await.map_err(anyhow::Error::msg)?.is_some() => Ok((*one).clone()),
        ([] | [_], Some(first)) => bail!("there is no {}. Check its name, and -n", first.key),
        (_, None) => {
            let meant = closest(wanted, known.iter().map(String::as_str)).filter(|it| *it != wanted);
            bail!(
                "the server has no kind {typed}. {}",
                meant.map_or("`kubectl api-resources` lists them".into(), |it| format!("Did you mean {it}?"))
            )
        }
        (several, _) => {
            let choices: Vec<_> =
                several.iter().map(|it| format!("{}/{name}", it.key.kind.to_string().to_lowercase())).collect();
            bail!("several kinds are called {typed}. Choose {}", choices.join(" or "))
        }
    }
}
