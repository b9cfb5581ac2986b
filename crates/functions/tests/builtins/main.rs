//! Each built-in function, from a step's input to its response. `cargo xtask corpus` compares them with the real ones.
#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod go_templating;
mod patch_and_transform;
mod resources_mode;
mod smaller;

use std::sync::Arc;

use elevon_functions::{Builtin, Request, Resource, Response, Severity, State};
use elevon_model::{json::members, manifest};
use serde_json::Value;

fn yaml(text: &str) -> Value {
    manifest::parse_body(text).unwrap().value
}

/// From `xr`, `observed` and `desired` (objects by name), `context` and `required`. Observed resources have a password.
fn request(given: &str) -> Request {
    let given = yaml(given);
    let resources = |objects: &Value, details: &[(String, Vec<u8>)]| {
        let resource = |object: &Value| Resource {
            object: object.clone(),
            connection_details: details.iter().cloned().collect(),
            ready: None,
        };
        members(objects).map(|(name, object)| (name.clone(), resource(object))).collect()
    };
    let composite = Resource { object: given["xr"].clone(), ..Resource::default() };
    Request {
        observed: Arc::new(State {
            composite,
            resources: resources(&given["observed"], &[("password".into(), b"hunter2!".into())]),
        }),
        desired: State { resources: resources(&given["desired"], &[]), ..State::default() },
        context: given["context"].as_object().cloned().unwrap_or_default(),
        required_resources: members(&given["required"])
            .map(|(key, found)| (key.clone(), found.as_array().unwrap().clone()))
            .collect(),
        ..Request::default()
    }
}

fn run(builtin: Builtin, input: &str, given: &str) -> Response {
    builtin.prepare(Some(&yaml(input))).unwrap().run(&request(given))
}

fn problems(builtin: Builtin, input: &str) -> Vec<String> {
    builtin.prepare(Some(&yaml(input))).unwrap_err().iter().map(ToString::to_string).collect()
}

fn said(response: &Response, severity: Severity) -> Vec<&str> {
    response.results.iter().filter(|result| result.severity == severity).map(|result| result.message.as_str()).collect()
}

fn names(response: &Response) -> Vec<&str> {
    response.desired.resources.keys().map(String::as_str).collect()
}
