//! The function service's messages, which are the same in v1 and v1beta1. A Struct stays bytes here.

use std::collections::BTreeMap;

use bytes::Bytes;
use elevon_functions as functions;
use elevon_functions::{Audience, Matching, SecretData, Severity, TypeName};
use elevon_model::Truth;
use prost::Message;
use ring::digest::{SHA256, digest};
use serde_json::Value;

use super::structs;

/// Capabilities themselves, required resources, credentials, conditions and required schemas.
const CAPABILITIES: [i32; 5] = [1, 2, 3, 4, 5];

macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty = [$($encoding:tt)*],)* })*) => {$(
        #[derive(Clone, PartialEq, Message)]
        pub struct $name {
            $(#[prost($($encoding)*)] $field: $type,)*
        }
    )*};
}

messages! {
    Request {
        meta: Option<RequestMeta> = [message, optional, tag = "1"],
        observed: Option<State> = [message, optional, tag = "2"],
        desired: Option<State> = [message, optional, tag = "3"],
        input: Option<Bytes> = [bytes = "bytes", optional, tag = "4"],
        context: Option<Bytes> = [bytes = "bytes", optional, tag = "5"],
        extra_resources: BTreeMap<String, Resources> = [btree_map = "string, message", tag = "6"],
        credentials: BTreeMap<String, Credentials> = [btree_map = "string, message", tag = "7"],
        required_resources: BTreeMap<String, Resources> = [btree_map = "string, message", tag = "8"],
        required_schemas: BTreeMap<String, Schema> = [btree_map = "string, message", tag = "9"],
    }
    RequestMeta {
        tag: String = [string, tag = "1"],
        capabilities: Vec<i32> = [int32, repeated, tag = "2"],
    }
    State {
        composite: Option<Resource> = [message, optional, tag = "1"],
        resources: BTreeMap<String, Resource> = [btree_map = "string, message", tag = "2"],
    }
    Resource {
        resource: Option<Bytes> = [bytes = "bytes", optional, tag = "1"],
        connection_details: BTreeMap<String, Vec<u8>> = [btree_map = "string, bytes", tag = "2"],
        ready: i32 = [int32, tag = "3"],
    }
    Resources { items: Vec<Resource> = [message, repeated, tag = "1"], }
    Credentials { credential_data: Option<CredentialData> = [message, optional, tag = "1"], }
    CredentialData { data: BTreeMap<String, Vec<u8>> = [btree_map = "string, bytes", tag = "1"], }
    Schema { openapi_v3: Option<Bytes> = [bytes = "bytes", optional, tag = "1"], }
    Response {
        meta: Option<ResponseMeta> = [message, optional, tag = "1"],
        desired: Option<State> = [message, optional, tag = "2"],
        results: Vec<Outcome> = [message, repeated, tag = "3"],
        context: Bytes = [bytes = "bytes", tag = "4"],
        requirements: Option<Requirements> = [message, optional, tag = "5"],
        conditions: Vec<Condition> = [message, repeated, tag = "6"],
        output: Option<Bytes> = [bytes = "bytes", optional, tag = "7"],
    }
    ResponseMeta { ttl: Option<Duration> = [message, optional, tag = "2"], }
    Duration {
        seconds: i64 = [int64, tag = "1"],
        nanos: i32 = [int32, tag = "2"],
    }
    Outcome {
        severity: i32 = [int32, tag = "1"],
        message: String = [string, tag = "2"],
        reason: Option<String> = [string, optional, tag = "3"],
        target: i32 = [int32, tag = "4"],
    }
    Condition {
        kind: String = [string, tag = "1"],
        status: i32 = [int32, tag = "2"],
        reason: String = [string, tag = "3"],
        message: Option<String> = [string, optional, tag = "4"],
        target: i32 = [int32, tag = "5"],
    }
    Requirements {
        extra_resources: BTreeMap<String, Selector> = [btree_map = "string, message", tag = "1"],
        resources: BTreeMap<String, Selector> = [btree_map = "string, message", tag = "2"],
        schemas: BTreeMap<String, Selector> = [btree_map = "string, message", tag = "3"],
    }
    Selector {
        api_version: String = [string, tag = "1"],
        kind: String = [string, tag = "2"],
        match_name: Option<String> = [string, optional, tag = "3"],
        match_labels: Option<Labels> = [message, optional, tag = "4"],
        namespace: Option<String> = [string, optional, tag = "5"],
    }
    Labels { labels: BTreeMap<String, String> = [btree_map = "string, string", tag = "1"], }
}

fn each<A, B>(map: &BTreeMap<String, A>, convert: impl Fn(&A) -> B) -> BTreeMap<String, B> {
    map.iter().map(|(name, value)| (name.clone(), convert(value))).collect()
}

fn object(value: &Value) -> Option<Bytes> {
    value.as_object().map(structs::encode)
}

impl From<&functions::Request> for Request {
    fn from(request: &functions::Request) -> Self {
        let resources = |objects: &Vec<Value>| Resources {
            items: objects.iter().map(|found| Resource { resource: object(found), ..Resource::default() }).collect(),
        };
        let credentials =
            |data: &SecretData| Credentials { credential_data: Some(CredentialData { data: data.clone() }) };
        let message = Self {
            meta: None,
            observed: Some(State::from(&*request.observed)),
            desired: Some(State::from(&request.desired)),
            input: request.input.as_deref().and_then(object),
            context: Some(structs::encode(&request.context)),
            extra_resources: each(&request.extra_resources, resources),
            credentials: each(&request.credentials, credentials),
            required_resources: each(&request.required_resources, resources),
            required_schemas: each(&request.required_schemas, |schema| Schema {
                openapi_v3: schema.as_ref().and_then(object),
            }),
        };
        let tag = hex::encode(digest(&SHA256, &message.encode_to_vec()));
        Self { meta: Some(RequestMeta { tag, capabilities: CAPABILITIES.into() }), ..message }
    }
}

impl From<&functions::State> for State {
    fn from(state: &functions::State) -> Self {
        let resource = |resource: &functions::Resource| Resource {
            resource: object(&resource.object),
            connection_details: resource.connection_details.clone(),
            ready: resource.ready.map_or(0, |is_ready| if is_ready { 1 } else { 2 }),
        };
        let composite = Some(resource(&state.composite)).filter(|composite| *composite != Resource::default());
        Self { composite, resources: each(&state.resources, resource) }
    }
}

impl TryFrom<Resource> for functions::Resource {
    type Error = String;

    fn try_from(resource: Resource) -> Result<Self, String> {
        Ok(Self {
            object: resource.resource.map(structs::decode).transpose()?.into(),
            connection_details: resource.connection_details,
            ready: matches!(resource.ready, 1 | 2).then_some(resource.ready == 1),
        })
    }
}

impl TryFrom<Response> for functions::Response {
    type Error = String;

    fn try_from(response: Response) -> Result<Self, String> {
        let (desired, required) = (response.desired.unwrap_or_default(), response.requirements.unwrap_or_default());
        let resources = desired.resources.into_iter().map(|(name, resource)| Ok((name, resource.try_into()?)));
        let ttl = response.meta.and_then(|meta| meta.ttl).and_then(|Duration { seconds, nanos }| {
            Some(std::time::Duration::new(seconds.try_into().ok()?, nanos.try_into().ok()?))
        });
        Ok(Self {
            desired: functions::State {
                composite: desired.composite.unwrap_or_default().try_into()?,
                resources: resources.collect::<Result<_, String>>()?,
            },
            context: structs::decode(response.context)?,
            results: response.results.into_iter().map(Into::into).collect(),
            conditions: response.conditions.into_iter().map(Into::into).collect(),
            requirements: functions::Requirements {
                extra_resources: each(&required.extra_resources, Selector::selector),
                resources: each(&required.resources, Selector::selector),
                schemas: each(&required.schemas, Selector::type_name),
            },
            ttl,
            output: response.output.map(structs::decode).transpose()?.map(Into::into),
        })
    }
}

fn audience(target: i32) -> Audience {
    if target == 2 { Audience::CompositeAndClaim } else { Audience::Composite }
}

impl From<Outcome> for functions::Outcome {
    fn from(Outcome { severity, message, reason, target }: Outcome) -> Self {
        let severity = match severity {
            1 => Severity::Fatal,
            3 => Severity::Normal,
            _ => Severity::Warning,
        };
        Self { severity, message, reason, audience: audience(target) }
    }
}

impl From<Condition> for functions::StepCondition {
    fn from(Condition { kind, status, reason, message, target }: Condition) -> Self {
        let status = if matches!(status, 2 | 3) { (status == 2).into() } else { Truth::Unknown };
        Self { kind, status, reason, message, audience: audience(target) }
    }
}

impl Selector {
    fn type_name(&self) -> TypeName {
        TypeName { api_version: self.api_version.clone(), kind: self.kind.clone() }
    }

    fn selector(&self) -> functions::Selector {
        let labels = || Matching::Labels(self.match_labels.clone().unwrap_or_default().labels);
        let matching = self.match_name.clone().map_or_else(labels, Matching::Name);
        functions::Selector { of: self.type_name(), matching, namespace: self.namespace.clone() }
    }
}
