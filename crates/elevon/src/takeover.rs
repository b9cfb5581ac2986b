//! `elevon takeover`: what Elevon would change of all that it has taken over, and the word to go ahead.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use elevon_compose::{
    is_paused,
    status::{REVIEWED, complaint},
};
use elevon_controllers::{Api, Endpoint, OBSERVE_ONLY};
use elevon_managed::{
    Kind, Record,
    api::{NAMESPACE, SECRET},
};
use elevon_model::{Conditions, GroupKind, ObjectKey, SYSTEM_NAMESPACE};
use serde_json::{Value, json};

use crate::{
    client::{ClientFlags, explain},
    terminal::say,
};

#[derive(clap::Args)]
pub struct Args {
    /// End the observing, so that Elevon makes the changes that are listed
    #[arg(long)]
    finish: bool,

    /// With --finish: even though some resources have not been looked at
    #[arg(long, requires = "finish")]
    force: bool,

    #[arg(short, long, value_name = "FORMAT", value_parser = ["json"])]
    output: Option<String>,

    #[command(flatten)]
    client: ClientFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "camelCase")]
enum Finding {
    WouldChange,
    Troubled,
    NotLookedAt,
    Matches,
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.client.connect().await?;
    let api = Api::new(client.clone());
    let (records, mut recorded) =
        (Endpoint::from(SECRET).metadata_only().filtered("labelSelector=elevon.dev%2Fstate"), HashSet::new());
    let listed = api.list(&records, Some(SYSTEM_NAMESPACE), |it| recorded.extend([records.key_of(&it).name])).await;
    listed.context("cannot list the state records")?;

    let mut rows = Vec::new();
    for group in client.list_api_groups_aggregated().await.map_err(|error| anyhow::Error::msg(explain(error)))?.items {
        let (name, mut seen) = (group.metadata.and_then(|it| it.name).unwrap_or_default(), HashSet::new());
        for (version, resource) in
            group.versions.iter().flat_map(|it| it.resources.iter().map(move |resource| (it, resource)))
        {
            let kind = GroupKind::new(
                &name,
                resource.response_kind.as_ref().and_then(|it| it.kind.as_deref()).unwrap_or_default(),
            );
            let (is_composite, is_managed) =
                (resource.categories.iter().any(|it| it == "composite"), Kind::find(&kind).is_some());
            if !(is_composite || is_managed) || !seen.insert(kind.clone()) {
                continue;
            }
            let at = Endpoint::new(
                kind,
                version.version.as_deref().unwrap_or_default(),
                resource.resource.as_deref().unwrap_or_default(),
            );
            let is_seen = |key: &ObjectKey| recorded.contains(&*Record::secret_name(key));
            let listed = api.list(&at, None, |object| {
                let key = at.key_of(&object);
                let (finding, message) = judge(&object, is_seen(&key));
                rows.push((finding, key, message));
            });
            listed.await.with_context(|| format!("cannot list {}. Is its Provider healthy?", at.kind))?;
        }
    }
    rows.sort();

    let count = |finding| rows.iter().filter(|row| row.0 == finding).count();
    if args.output.is_some() {
        say(format_args!(
            "{:#}",
            Value::from_iter(
                rows.iter()
                    .map(|(finding, key, message)| json!({"object": key, "finding": finding, "message": message}))
            )
        ));
    } else {
        for (_, key, message) in rows.iter().filter(|row| row.0 != Finding::Matches) {
            say(format!("{key}: {message}").replace(char::is_control, " "));
        }
        say(format_args!(
            "{} match, {} would change, {} have trouble, {} have not been looked at yet",
            count(Finding::Matches),
            count(Finding::WouldChange),
            count(Finding::Troubled),
            count(Finding::NotLookedAt)
        ));
    }
    if args.finish {
        ensure!(
            args.force || count(Finding::NotLookedAt) == 0,
            "it is not known yet what would change. Wait, or pass --force"
        );
        let lifted = json!({"metadata": {"annotations": {OBSERVE_ONLY: null}}});
        api.patch(&NAMESPACE.into(), &NAMESPACE.group_kind().object(None, SYSTEM_NAMESPACE), &lifted).await?;
        eprintln!(
            "Elevon now manages these. To stop it again: kubectl annotate namespace {SYSTEM_NAMESPACE} {OBSERVE_ONLY}=true"
        );
    }
    Ok(())
}

/// The old controllers' conditions look like ours, so only a state record, or a composite's `Reviewed`, shows that Elevon has been there.
fn judge(object: &Value, is_seen: bool) -> (Finding, String) {
    let conditions = Conditions::of(object);
    let withheld = conditions.iter().find(|it| it.reason == "ObserveOnly");
    match (withheld, complaint(&conditions)) {
        (Some(said), _) => {
            let deed = said.message.trim_start_matches("observe-only: Elevon ");
            (Finding::WouldChange, deed.split(". To go ahead").next().unwrap_or(deed).into())
        }
        (_, Some(said)) => (Finding::Troubled, said.message.clone()),
        _ if is_seen || conditions.is_true(REVIEWED) || is_paused(object) => (Finding::Matches, String::new()),
        _ => (Finding::NotLookedAt, "not looked at yet".into()),
    }
}
