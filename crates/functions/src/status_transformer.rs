//! function-status-transformer: sets conditions and makes events from the conditions of other resources.

use std::collections::BTreeMap;

use elevon_gotemplate::{Options, Template, Value as GoValue};
use elevon_model::{
    Truth,
    json::{items, members},
};
use regex::Regex;
use serde_json::Value;

use crate::{
    Audience, EXTRA_RESOURCES_KEY, Outcome, Request, Response, Severity, StepCondition,
    builtin::Function,
    input::Field,
    object::{condition, condition_status, text, truth},
};

const OWN_CONDITION: &str = "StatusTransformationSuccess";

/// The named groups of the messages that matched.
type Groups = BTreeMap<String, String>;

#[derive(Debug)]
pub struct StatusTransformer(Vec<Hook>);

#[derive(Debug)]
struct Hook {
    matchers: Vec<Matcher>,
    /// Each with whether it overrides one that an earlier hook has set.
    conditions: Vec<(StepCondition, Option<Message>, bool)>,
    events: Vec<(Outcome, Option<Message>)>,
}

#[derive(Debug)]
struct Matcher {
    names: Vec<Regex>,
    includes_composite: bool,
    includes_extra: bool,
    needs_all_resources: bool,
    needs_all_conditions: bool,
    tests: Vec<Test>,
}

#[derive(Debug)]
struct Test {
    kind: String,
    status: Option<String>,
    reason: Option<String>,
    message: Option<Regex>,
}

#[derive(Debug)]
struct Message {
    place: String,
    written: String,
    /// It need only be a template if there are groups to put in it.
    template: Result<Template, elevon_gotemplate::Error>,
}

impl StatusTransformer {
    pub fn read(input: &Field<'_>) -> Self {
        Self(input.only(&["statusConditionHooks"]).get("statusConditionHooks").each(|hook| {
            hook.only(&["matchers", "setConditions", "createEvents"]);
            Some(Hook {
                matchers: hook.get("matchers").each(Matcher::read),
                conditions: hook.get("setConditions").each(read_condition),
                events: hook.get("createEvents").each(read_event),
            })
        }))
    }
}

fn optional(field: &Field<'_>, name: &str) -> Option<String> {
    field.get(name).text().map(Into::into)
}

fn read_condition(field: &Field<'_>) -> Option<(StepCondition, Option<Message>, bool)> {
    let given = field.only(&["target", "force", "condition"]).required("condition")?;
    let condition = StepCondition {
        status: truth(given.only(&["type", "status", "reason", "message"]).get("status").text().unwrap_or_default()),
        reason: optional(&given, "reason").unwrap_or_default(),
        message: None,
        audience: Audience::from_word(text(&field.value["target"])),
        kind: given.name("type")?.into(),
    };
    Some((condition, Message::read(&given.get("message")), field.get("force").flag()))
}

fn read_event(field: &Field<'_>) -> Option<(Outcome, Option<Message>)> {
    let given = field.only(&["target", "event"]).required("event")?;
    let event = Outcome {
        reason: optional(given.only(&["type", "reason", "message"]), "reason"),
        message: String::new(),
        audience: Audience::from_word(text(&field.value["target"])),
        severity: given.get("type").choice_or_first(&[("Normal", Severity::Normal), ("Warning", Severity::Warning)])?,
    };
    Some((event, Message::read(&given.get("message"))))
}

impl Function for StatusTransformer {
    fn run(&self, request: &Request, response: &mut Response) -> Result<(), String> {
        let mut failure = None;
        for hook in self.0.iter().filter(|hook| !hook.matchers.is_empty()) {
            let mut groups = Groups::new();
            if !hook.matchers.iter().all(|matcher| matcher.matches(request, &mut groups)) {
                continue;
            }
            // A message that fails is no reason to stop composing.
            let mut fill = |message: &Option<Message>| {
                message.as_ref().map(|message| message.fill(&groups)).transpose().map_err(|cause| failure = Some(cause))
            };
            for (condition, message, is_forced) in &hook.conditions {
                let is_wanted = *is_forced || !response.conditions.iter().any(|set| set.kind == condition.kind);
                if is_wanted && let Ok(message) = fill(message) {
                    response.conditions.push(StepCondition { message, ..condition.clone() });
                }
            }
            for (event, message) in &hook.events {
                let event =
                    fill(message).map(|message| Outcome { message: message.unwrap_or_default(), ..event.clone() });
                response.results.extend(event);
            }
        }
        response.conditions.push(StepCondition {
            kind: OWN_CONDITION.into(),
            status: Truth::from(failure.is_none()),
            reason: if failure.is_none() { "Available" } else { "SetConditionFailure" }.into(),
            message: failure,
            audience: Audience::Composite,
        });
        Ok(())
    }
}

impl Matcher {
    fn read(field: &Field<'_>) -> Option<Self> {
        field.only(&["name", "type", "resources", "conditions", "includeCompositeAsResource", "includeExtraResources"]);
        let names = field.get("resources").each(|resource| resource.only(&["name"]).get("name").regex());
        let tests = field.get("conditions").each(|test| {
            let message = test.only(&["type", "status", "reason", "message"]).get("message").regex();
            Some(Test {
                status: optional(test, "status"),
                reason: optional(test, "reason"),
                message,
                kind: test.name("type")?.into(),
            })
        });
        let (needs_all_resources, needs_all_conditions) = field.get("type").choice_or_first(&[
            ("AllResourcesMatchAllConditions", (true, true)),
            ("AllResourcesMatchAnyCondition", (true, false)),
            ("AnyResourceMatchesAllConditions", (false, true)),
            ("AnyResourceMatchesAnyCondition", (false, false)),
        ])?;
        let [includes_composite, includes_extra] =
            ["includeCompositeAsResource", "includeExtraResources"].map(|name| field.get(name).flag());
        Some(Self { names, includes_composite, includes_extra, needs_all_resources, needs_all_conditions, tests })
    }

    fn resources<'a>(&self, request: &'a Request) -> Vec<&'a Value> {
        let is_named = |name: &str| self.names.iter().any(|names| names.is_match(name));
        let composed =
            request.observed.resources.iter().filter(|(name, _)| is_named(name)).map(|(_, found)| &found.object);
        let shared =
            request.context.get(EXTRA_RESOURCES_KEY).filter(|_| self.includes_extra).into_iter().flat_map(members);
        let extra = shared.flat_map(|(into, found)| items(found).iter().map(move |object| (into, object))).filter(
            |(into, object)| {
                let group = text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
                let [kind, namespace, name] =
                    [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]].map(text);
                is_named(&format!("extra-resource.{into}.{group}.{kind}.{namespace}.{name}"))
            },
        );
        let composite = self.includes_composite.then_some(&request.observed.composite.object);
        composed.chain(extra.map(|(_, object)| object)).chain(composite).collect()
    }

    fn matches(&self, request: &Request, groups: &mut Groups) -> bool {
        let resources = self.resources(request);
        let passes = |object: &&Value| {
            let mut results = self.tests.iter().map(|test| test.passes(object, groups));
            match (self.needs_all_conditions, self.needs_all_resources) {
                (true, _) => results.all(|passes| passes),
                // Every test that passes gives its groups.
                (false, true) => results.filter(|passes| *passes).count() > 0,
                (false, false) => results.any(|passes| passes),
            }
        };
        let has_subjects = !resources.is_empty() && !self.tests.is_empty();
        has_subjects
            && if self.needs_all_resources { resources.iter().all(passes) } else { resources.iter().any(passes) }
    }
}

impl Test {
    fn passes(&self, object: &Value, groups: &mut Groups) -> bool {
        let found = condition(object, &self.kind);
        let is_as_given = |given: &Option<String>, actual: &str| given.as_ref().is_none_or(|given| given == actual);
        if !is_as_given(&self.status, condition_status(object, &self.kind))
            || !is_as_given(&self.reason, text(&found["reason"]))
        {
            return false;
        }
        let Some(pattern) = &self.message else { return true };
        let Some(captures) = pattern.captures(text(&found["message"])) else { return false };
        for (name, group) in pattern.capture_names().zip(captures.iter()).skip(1) {
            groups.insert(name.unwrap_or_default().into(), group.map_or("", |group| group.as_str()).into());
        }
        true
    }
}

impl Message {
    fn read(field: &Field<'_>) -> Option<Self> {
        let written = field.text()?;
        Some(Self {
            place: field.path.to_string(),
            written: written.into(),
            template: Template::parse(written, Options::default()),
        })
    }

    fn fill(&self, groups: &Groups) -> Result<String, String> {
        if groups.is_empty() {
            return Ok(self.written.clone());
        }
        let data = GoValue::Map(groups.iter().map(|(name, text)| (name.as_str(), text.as_str().into())).collect());
        let rendered = self.template.as_ref().map_err(Clone::clone).and_then(|template| template.render(&data));
        rendered.map(|rendered| rendered.text).map_err(|error| format!("{}: {error}", self.place))
    }
}
