//! What answers each step: a built-in function, or one that its author is running.

use std::{collections::BTreeMap, time::Instant};

use anyhow::Result;
use elevon_compose::{Runtime, api::FUNCTION};
use elevon_functions::{Builtin, Request, Response};
use elevon_model::{Problem, closest};
use elevon_plugins::FunctionClient;
use serde_json::{Value, json};

use super::{Args, files::kind_of};
use crate::input::Input;

const RUNTIME: &str = "render.crossplane.io/runtime";
const TARGET: &str = "render.crossplane.io/runtime-development-target";
const DEFAULT_TARGET: &str = "localhost:9443";

pub struct Functions {
    /// `None` if no file was given.
    listed: Option<BTreeMap<String, Value>>,
    overrides: BTreeMap<String, String>,
    deadline: Instant,
}

enum Answerer {
    BuiltIn(Builtin),
    Remote(FunctionClient),
}

impl Functions {
    pub fn read(args: &Args) -> Result<Self> {
        let manifests = args.functions.as_deref().map(|path| Input::read_all(path, false)).transpose()?;
        let listed = manifests.map(|manifests| {
            let functions = manifests.into_iter().map(|it| it.object).filter(|object| FUNCTION.is(&kind_of(object)));
            functions.map(|object| (object["metadata"]["name"].as_str().unwrap_or_default().into(), object)).collect()
        });
        Ok(Self {
            listed,
            overrides: args.function_annotations.iter().cloned().collect(),
            deadline: Instant::now() + args.timeout,
        })
    }

    pub fn runtime(&self, name: &str) -> Result<Runtime, Problem> {
        Ok(match self.answerer(name)? {
            Answerer::BuiltIn(builtin) => Runtime::BuiltIn(builtin),
            Answerer::Remote(_) => Runtime::Remote,
        })
    }

    pub async fn call(&self, name: &str, request: &Request) -> Result<Response, String> {
        let Answerer::Remote(client) = self.answerer(name).map_err(|it| it.to_string())? else {
            return Err("it is built in".into());
        };
        let left = self.deadline.saturating_duration_since(Instant::now());
        client.run(request, left).await.map_err(|error| error.to_string())
    }

    /// A Function's own endpoint is left alone: it is production's, and a preview must not call it.
    fn answerer(&self, name: &str) -> Result<Answerer, Problem> {
        let unlisted = json!({});
        let function = self.listed.as_ref().map_or(Ok(&unlisted), |listed| {
            listed.get(name).ok_or_else(|| {
                let fix =
                    closest(name, listed.keys().map(String::as_str)).map(|meant| format!("Did you mean {meant}?"));
                Problem::new(format!("there is no Function {name} among those given")).fix(fix.unwrap_or_default())
            })
        })?;
        let annotation = |key: &str| {
            self.overrides
                .get(key)
                .map(String::as_str)
                .or(function["metadata"]["annotations"][key].as_str())
                .filter(|it| !it.is_empty())
        };
        if annotation(RUNTIME) == Some("Development") {
            let client = FunctionClient::new(annotation(TARGET).unwrap_or(DEFAULT_TARGET), None);
            return client
                .map(Answerer::Remote)
                .map_err(|error| Problem::new(format!("the Function {name} cannot be called: {error}")));
        }
        let package = function["spec"]["package"].as_str();
        package.map_or_else(|| Builtin::usually_named(name), Builtin::for_package).map(Answerer::BuiltIn).ok_or_else(
            || {
                Problem::new(format!("{} is not a built-in function", package.unwrap_or(name)))
                    .fix(format!("Run it with --insecure, and annotate its Function with {RUNTIME}: Development"))
            },
        )
    }
}
