//! function-dummy: the input is the response, in protobuf's JSON, laid over what earlier steps desire.

use base64::{Engine, prelude::BASE64_STANDARD};
use elevon_model::Truth;

use crate::{
    Audience, Matching, Outcome, Request, Requirements, Resource, Response, Selector, Severity, State, StepCondition,
    TypeName, builtin::Function, input::Field, object::fields,
};

#[derive(Debug)]
pub struct Dummy(Response);

impl Dummy {
    pub fn read(input: &Field<'_>) -> Option<Self> {
        let response = input.only(&["response"]).required("response")?;
        response.only(&["meta", "desired", "results", "context", "requirements", "conditions", "output"]);
        let desired = response.get("desired");
        desired.only(&["composite", "resources"]);
        Some(Self(Response {
            desired: State {
                composite: resource(&desired.get("composite")),
                resources: desired.get("resources").each_value(|field| Some(resource(field))),
            },
            context: response.get("context").object().cloned().unwrap_or_default(),
            results: response.get("results").each(outcome),
            conditions: response.get("conditions").each(condition),
            requirements: requirements(&response.get("requirements")),
            ttl: response.get("meta").only(&["tag", "ttl"]).get("ttl").duration(),
            output: response.get("output").object().cloned().map(Into::into),
        }))
    }
}

impl Function for Dummy {
    fn run(&self, request: &Request, response: &mut Response) -> Result<(), String> {
        let mut given = self.0.clone();
        let State { composite, resources } = &mut response.desired;
        if given.desired.composite.object.is_object() {
            fields(&mut composite.object).append(fields(&mut given.desired.composite.object));
        }
        composite.connection_details.append(&mut given.desired.composite.connection_details);
        composite.ready = given.desired.composite.ready.or(composite.ready);
        resources.append(&mut given.desired.resources);
        let context = request.context.clone().into_iter().chain(given.context).collect();
        *response = Response { desired: std::mem::take(&mut response.desired), context, ..given };
        Ok(())
    }
}

/// Protobuf's JSON takes a field by either of two names.
fn either<'a>(field: &Field<'a>, camel: &str, snake: &str) -> Field<'a> {
    field.get(if field.value[snake].is_null() { camel } else { snake })
}

/// An enum's value by name or by number, given all of them in order.
fn variant<T: Copy>(field: &Field<'_>, variants: &[(&str, T)]) -> Option<T> {
    let numbered = field.value.as_u64().and_then(|number| variants.get(usize::try_from(number).ok()?));
    numbered.map(|(_, value)| *value).or_else(|| field.choice_or_first(variants))
}

fn resource(field: &Field<'_>) -> Resource {
    field.only(&["resource", "connectionDetails", "connection_details", "ready"]);
    let decode =
        |value: &Field<'_>| BASE64_STANDARD.decode(value.text()?).ok().or_else(|| value.fault("must be base64", ""));
    let readiness = [("READY_UNSPECIFIED", None), ("READY_TRUE", Some(true)), ("READY_FALSE", Some(false))];
    Resource {
        object: field.get("resource").object().cloned().into(),
        connection_details: either(field, "connectionDetails", "connection_details").each_value(decode),
        ready: variant(&field.get("ready"), &readiness).flatten(),
    }
}

fn audience(field: &Field<'_>) -> Audience {
    let targets = [
        ("TARGET_UNSPECIFIED", Audience::Composite),
        ("TARGET_COMPOSITE", Audience::Composite),
        ("TARGET_COMPOSITE_AND_CLAIM", Audience::CompositeAndClaim),
    ];
    variant(&field.get("target"), &targets).unwrap_or_default()
}

fn optional(field: &Field<'_>, name: &str) -> Option<String> {
    field.get(name).text().map(Into::into)
}

fn outcome(field: &Field<'_>) -> Option<Outcome> {
    let severities = [
        ("SEVERITY_UNSPECIFIED", Severity::Warning),
        ("SEVERITY_FATAL", Severity::Fatal),
        ("SEVERITY_WARNING", Severity::Warning),
        ("SEVERITY_NORMAL", Severity::Normal),
    ];
    Some(Outcome {
        audience: audience(field.only(&["severity", "message", "reason", "target"])),
        message: optional(field, "message").unwrap_or_default(),
        reason: optional(field, "reason"),
        severity: variant(&field.get("severity"), &severities)?,
    })
}

fn condition(field: &Field<'_>) -> Option<StepCondition> {
    let statuses = [
        ("STATUS_CONDITION_UNSPECIFIED", Truth::Unknown),
        ("STATUS_CONDITION_UNKNOWN", Truth::Unknown),
        ("STATUS_CONDITION_TRUE", Truth::True),
        ("STATUS_CONDITION_FALSE", Truth::False),
    ];
    Some(StepCondition {
        audience: audience(field.only(&["type", "status", "reason", "message", "target"])),
        kind: optional(field, "type").unwrap_or_default(),
        reason: optional(field, "reason").unwrap_or_default(),
        message: optional(field, "message"),
        status: variant(&field.get("status"), &statuses)?,
    })
}

fn requirements(field: &Field<'_>) -> Requirements {
    field.only(&["extraResources", "extra_resources", "resources", "schemas"]);
    Requirements {
        extra_resources: either(field, "extraResources", "extra_resources").each_value(selector),
        resources: field.get("resources").each_value(selector),
        schemas: field.get("schemas").each_value(type_name),
    }
}

fn type_name(field: &Field<'_>) -> Option<TypeName> {
    let api_version = either(field, "apiVersion", "api_version").text().unwrap_or_default().into();
    Some(TypeName { api_version, kind: field.name("kind")?.into() })
}

fn selector(field: &Field<'_>) -> Option<Selector> {
    let labels = either(field, "matchLabels", "match_labels").get("labels");
    let matching = match either(field, "matchName", "match_name").text() {
        Some(name) => Matching::Name(name.into()),
        None => Matching::Labels(labels.each_value(|label| label.text().map(Into::into))),
    };
    Some(Selector { matching, namespace: optional(field, "namespace"), of: type_name(field)? })
}
