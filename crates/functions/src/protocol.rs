//! One call of a function, whether it is built in or reached over gRPC.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use elevon_model::Truth;
use serde_json::{Map, Value};

/// The keys and values of a Secret.
pub type SecretData = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// The same for every step.
    pub observed: Arc<State>,
    pub desired: State,
    pub input: Option<Arc<Value>>,
    pub context: Map<String, Value>,
    pub credentials: BTreeMap<String, SecretData>,
    /// Answers to [`Requirements::extra_resources`]. No match is an empty list.
    pub extra_resources: BTreeMap<String, Vec<Value>>,
    pub required_resources: BTreeMap<String, Vec<Value>>,
    /// OpenAPI v3 schemas. `None` where the kind is not served.
    pub required_schemas: BTreeMap<String, Option<Value>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Response {
    pub desired: State,
    pub context: Map<String, Value>,
    pub results: Vec<Outcome>,
    pub conditions: Vec<StepCondition>,
    pub requirements: Requirements,
    /// How long the answer holds. Built-in functions read nothing but their request, so they give none.
    pub ttl: Option<Duration>,
    pub output: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub composite: Resource,
    /// By their name in the Composition.
    pub resources: BTreeMap<String, Resource>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resource {
    /// Null in a desired composite that no step has touched. Whole numbers are integers.
    pub object: Value,
    pub connection_details: SecretData,
    pub ready: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Requirements {
    /// The older spelling of `resources`, which is answered apart.
    pub extra_resources: BTreeMap<String, Selector>,
    pub resources: BTreeMap<String, Selector>,
    pub schemas: BTreeMap<String, TypeName>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeName {
    pub api_version: String,
    pub kind: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    pub of: TypeName,
    pub matching: Matching,
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Matching {
    Name(String),
    /// No labels match every object.
    Labels(BTreeMap<String, String>),
}

/// What the protocol calls a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub severity: Severity,
    pub message: String,
    pub reason: Option<String>,
    pub audience: Audience,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Fatal,
    Warning,
    Normal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepCondition {
    pub kind: String,
    pub status: Truth,
    pub reason: String,
    pub message: Option<String>,
    pub audience: Audience,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Audience {
    #[default]
    Composite,
    CompositeAndClaim,
}

impl Response {
    /// The answer of a function that changes nothing.
    pub fn to(request: &Request) -> Self {
        Self { desired: request.desired.clone(), context: request.context.clone(), ..Self::default() }
    }

    pub(crate) fn say(&mut self, severity: Severity, message: impl Into<String>) {
        self.results.push(Outcome { severity, message: message.into(), reason: None, audience: Audience::Composite });
    }
}

impl Audience {
    pub(crate) fn from_word(word: &str) -> Self {
        if word == "CompositeAndClaim" { Self::CompositeAndClaim } else { Self::Composite }
    }
}
