//! CEL conditions over a request, which see `observed`, `desired` and `context`.

use std::cell::OnceCell;

use elevon_structural::Predicate;
use serde_json::{Value, json};

use crate::{Request, Resource, State};

const VARIABLES: [&str; 4] = ["observed", "desired", "context", "apiextensions"];

/// Each variable is made when an expression first uses it.
pub struct Variables<'a> {
    request: &'a Request,
    values: [OnceCell<Value>; VARIABLES.len()],
}

impl<'a> Variables<'a> {
    pub fn of(request: &'a Request) -> Self {
        Self { request, values: Default::default() }
    }

    pub fn satisfy(&self, predicate: &Predicate) -> Result<bool, String> {
        let make = |name| match name {
            "observed" => state(&self.request.observed),
            "desired" => state(&self.request.desired),
            "context" => self.request.context.clone().into(),
            _ => {
                json!({"fn": {"proto": {"v1": {"Ready": {"READY_UNSPECIFIED": 0, "READY_TRUE": 1, "READY_FALSE": 2}}}}})
            }
        };
        let used = VARIABLES.into_iter().zip(&self.values).filter(|(name, _)| predicate.uses(name));
        predicate.holds(&Vec::from_iter(used.map(|(name, value)| (name, value.get_or_init(|| make(name))))))
    }
}

fn state(state: &State) -> Value {
    let resources = state.resources.iter().map(|(name, found)| (name.as_str(), resource(found)));
    Value::from_iter([("composite", resource(&state.composite)), ("resources", resources.collect())])
}

fn resource(resource: &Resource) -> Value {
    let details = resource.connection_details.iter().map(|(key, value)| (key, String::from_utf8_lossy(value)));
    Value::from_iter([
        ("resource", if resource.object.is_null() { json!({}) } else { resource.object.clone() }),
        ("connection_details", details.collect()),
        ("ready", resource.ready.map_or(0, |is_ready| if is_ready { 1 } else { 2 }).into()),
    ])
}
