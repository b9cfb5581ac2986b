//! function-sequencer: holds a resource back until those before it are ready, and orders deletion by Usages.

use std::{collections::BTreeMap, time::Duration};

use elevon_structural::Predicate;
use regex::Regex;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::{
    Request, Resource, Response, Severity, builtin::Function, expression::Variables, input::Field, object::text,
};

const USAGE_VERSIONS: [(&str, &str); 2] = [("v2", "protection.crossplane.io/v1beta1"), ("v1", LEGACY_USAGES)];
const LEGACY_USAGES: &str = "apiextensions.crossplane.io/v1beta1";
const MAX_NAME: usize = 63;

#[derive(Debug)]
pub struct Sequencer {
    rules: Vec<Rule>,
    orders_deletion: bool,
    replays_deletion: bool,
    usage_api_version: &'static str,
    resets_readiness: bool,
    ttl: Option<Duration>,
}

#[derive(Debug)]
struct Rule {
    sequence: Vec<Stage>,
    condition: Option<Predicate>,
    create_only: bool,
    delete_only: bool,
}

#[derive(Debug)]
struct Stage {
    written: String,
    names: Regex,
}

impl Sequencer {
    pub fn read(input: &Field<'_>) -> Option<Self> {
        input.only(&[
            "rules",
            "cacheTTL",
            "enableDeletionSequencing",
            "replayDeletion",
            "usageVersion",
            "resetCompositeReadiness",
        ]);
        Some(Self {
            rules: input.get("rules").each(Rule::read),
            orders_deletion: input.get("enableDeletionSequencing").flag(),
            replays_deletion: input.get("replayDeletion").flag(),
            resets_readiness: input.get("resetCompositeReadiness").flag(),
            ttl: input.get("cacheTTL").duration(),
            usage_api_version: input.get("usageVersion").choice_or_first(&USAGE_VERSIONS)?,
        })
    }

    fn hold_back(&self, rule: &Rule, request: &Request, response: &mut Response) {
        let observed = &request.observed.resources;
        for (position, stage) in
            rule.sequence.iter().enumerate().filter(|(_, stage)| !observed.contains_key(&stage.written))
        {
            let desired = &mut response.desired;
            let Some(cause) = rule.sequence[..position].iter().find_map(|before| before.unmet(&desired.resources))
            else {
                continue;
            };
            let count = desired.resources.len();
            desired.resources.retain(|name, _| !stage.names.is_match(name) || observed.contains_key(name));
            if self.resets_readiness && desired.resources.len() < count {
                desired.composite.ready = Some(false);
            }
            response.say(Severity::Normal, format!("{:?} waits, because {cause}", stage.written));
        }
    }

    fn usages(&self, rule: &Rule, request: &Request, response: &Response) -> Vec<(String, Resource)> {
        let matching = |stage: &Stage| {
            let observed = request.observed.resources.iter();
            Vec::from_iter(
                observed.filter(|(name, _)| stage.names.is_match(name)).map(|(name, found)| (name, &found.object)),
            )
        };
        let is_usage =
            |object: &Value| object["apiVersion"] == self.usage_api_version && text(&object["kind"]).ends_with("Usage");
        let mut usages = Vec::new();
        for pair in rule.sequence.windows(2) {
            let mut used = matching(&pair[0]);
            used.retain(|(name, _)| response.desired.resources.contains_key(*name));
            for (user_name, user) in matching(&pair[1]).into_iter().filter(|(_, user)| !is_usage(user)) {
                usages
                    .extend(used.iter().map(|(name, of)| (format!("{user_name}-{name}-usage"), self.usage(of, user))));
            }
        }
        usages
    }

    fn usage(&self, of: &Value, by: &Value) -> Resource {
        let reference = |object: &Value| json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "resourceRef": {"name": object["metadata"]["name"]}});
        let words = [by, of].map(|object| [text(&object["kind"]), text(&object["metadata"]["name"])].join("-"));
        let mut object = json!({
            "apiVersion": self.usage_api_version,
            "kind": "Usage",
            "metadata": {"name": usage_name(&words.join("-").to_lowercase())},
            "spec": {"of": reference(of), "by": reference(by), "reason": "dependency", "replayDeletion": self.replays_deletion},
        });
        match text(&of["metadata"]["namespace"]) {
            _ if self.usage_api_version == LEGACY_USAGES => {}
            "" => object["kind"] = "ClusterUsage".into(),
            namespace => object["metadata"]["namespace"] = namespace.into(),
        }
        Resource { object, ready: Some(true), ..Resource::default() }
    }
}

impl Function for Sequencer {
    fn run(&self, request: &Request, response: &mut Response) -> Result<(), String> {
        response.ttl = self.ttl;
        let (variables, mut usages) = (Variables::of(request), Vec::new());
        for (index, rule) in self.rules.iter().enumerate() {
            let applies = rule.condition.as_ref().map_or(Ok(true), |condition| variables.satisfy(condition));
            let applies = applies.map_err(|cause| format!("rules[{index}].condition: {cause}"))?;
            // What exists is deleted in order, even once its rule no longer applies.
            if self.orders_deletion && !rule.create_only {
                usages.extend(self.usages(rule, request, response));
            }
            if !applies {
                response.say(Severity::Normal, format!("rules[{index}] is skipped, because its condition is false"));
            } else if !rule.delete_only {
                self.hold_back(rule, request, response);
            }
        }
        response.desired.resources.extend(usages);
        Ok(())
    }
}

impl Rule {
    fn read(field: &Field<'_>) -> Option<Self> {
        let sequence =
            field.only(&["sequence", "condition", "createOnly", "deleteOnly"]).get("sequence").each(|stage| {
                let is_anchored = |pattern: &str| pattern.starts_with('^') || pattern.ends_with('$');
                let names = stage
                    .regex_as(|pattern| if is_anchored(pattern) { pattern.into() } else { format!("^{pattern}$") })?;
                Some(Stage { written: stage.text()?.into(), names })
            });
        let condition =
            Some(field.get("condition")).filter(|field| field.value != "").and_then(|field| field.predicate());
        match (field.get("createOnly").flag(), field.get("deleteOnly").flag()) {
            (true, true) => field.fault("createOnly and deleteOnly exclude each other", "Remove one, or both"),
            (create_only, delete_only) => Some(Self { sequence, condition, create_only, delete_only }),
        }
    }
}

impl Stage {
    /// Why what comes after this stage must wait.
    fn unmet(&self, desired: &BTreeMap<String, Resource>) -> Option<String> {
        let members = Vec::from_iter(desired.iter().filter(|(name, _)| self.names.is_match(name)));
        match (members.iter().filter(|(_, member)| member.ready == Some(true)).count(), members.len()) {
            (_, 0) => Some(format!("{:?} does not exist yet", self.written)),
            (ready, all) => (ready < all).then(|| format!("{:?} is not ready ({ready} of {all})", self.written)),
        }
    }
}

fn usage_name(words: &str) -> String {
    let ending = format!("{}-dependency", &hex::encode(digest(&SHA256, words.as_bytes()))[..6]);
    let start = &words[..words.floor_char_boundary(MAX_NAME - ending.len() - 1)];
    format!("{}-{ending}", start.strip_suffix('-').unwrap_or(start))
}
