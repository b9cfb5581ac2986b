//! The provider service's messages. Only numbers and types reach the wire, so fields that we do not use are left out
//! and one set of messages serves protocols 5 and 6.

use bytes::Bytes;
use elevon_cty::{Step, Type, Value, msgpack};
use prost::Message;

use crate::{Failure, FailureKind, Severity};

/// A method's path in protocol 5, then in protocol 6.
pub type Method = [&'static str; 2];

macro_rules! method {
    ($both:literal) => {
        method!($both, $both)
    };
    ($five:literal, $six:literal) => {
        [concat!("/tfplugin5.Provider/", $five), concat!("/tfplugin6.Provider/", $six)]
    };
}

pub const SCHEMA: Method = method!("GetSchema", "GetProviderSchema");
pub const IDENTITY_SCHEMAS: Method = method!("GetResourceIdentitySchemas");
pub const VALIDATE_PROVIDER: Method = method!("PrepareProviderConfig", "ValidateProviderConfig");
pub const CONFIGURE: Method = method!("Configure", "ConfigureProvider");
pub const VALIDATE: Method = method!("ValidateResourceTypeConfig", "ValidateResourceConfig");
pub const UPGRADE_STATE: Method = method!("UpgradeResourceState");
pub const UPGRADE_IDENTITY: Method = method!("UpgradeResourceIdentity");
pub const READ: Method = method!("ReadResource");
pub const PLAN: Method = method!("PlanResourceChange");
pub const APPLY: Method = method!("ApplyResourceChange");
pub const IMPORT: Method = method!("ImportResourceState");
pub const READ_DATA: Method = method!("ReadDataSource");
pub const STOP: Method = method!("Stop", "StopProvider");

pub const CAPABILITIES: Option<Capabilities> = Some(Capabilities { write_only_attributes_allowed: true });

#[derive(Clone, Message)]
pub struct DynamicValue {
    #[prost(bytes = "bytes", tag = "1")]
    pub msgpack: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub json: Bytes,
}

#[derive(Clone, Message)]
pub struct Identity {
    #[prost(message, optional, tag = "1")]
    pub data: Option<DynamicValue>,
}

#[derive(Clone, Message)]
pub struct Capabilities {
    #[prost(bool, tag = "2")]
    pub write_only_attributes_allowed: bool,
}

#[derive(Clone, Message)]
pub struct Diagnostic {
    #[prost(int32, tag = "1")]
    pub severity: i32,
    #[prost(string, tag = "2")]
    pub summary: String,
    #[prost(string, tag = "3")]
    pub detail: String,
    #[prost(message, optional, tag = "4")]
    pub path: Option<Path>,
}

#[derive(Clone, Message)]
pub struct Path {
    #[prost(message, repeated, tag = "1")]
    pub steps: Vec<PathStep>,
}

#[derive(Clone, Message)]
pub struct PathStep {
    #[prost(string, optional, tag = "1")]
    pub attribute: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub key: Option<String>,
    #[prost(int64, optional, tag = "3")]
    pub index: Option<i64>,
}

/// The reply of a method that answers with nothing else.
#[derive(Clone, Message)]
pub struct Diagnostics {
    #[prost(message, repeated, tag = "1")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Message)]
pub struct ValidateProvider {
    #[prost(message, optional, tag = "1")]
    pub config: Option<DynamicValue>,
}

#[derive(Clone, Message)]
pub struct ValidateProviderReply {
    #[prost(message, repeated, tag = "2")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Message)]
pub struct Configure {
    #[prost(string, tag = "1")]
    pub terraform_version: String,
    #[prost(message, optional, tag = "2")]
    pub config: Option<DynamicValue>,
    #[prost(message, optional, tag = "3")]
    pub capabilities: Option<Capabilities>,
}

#[derive(Clone, Message)]
pub struct Validate {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(message, optional, tag = "2")]
    pub config: Option<DynamicValue>,
    #[prost(message, optional, tag = "3")]
    pub capabilities: Option<Capabilities>,
}

#[derive(Clone, Message)]
pub struct Upgrade {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(int64, tag = "2")]
    pub stored_version: i64,
    #[prost(message, optional, tag = "3")]
    pub stored: Option<RawState>,
}

#[derive(Clone, Message)]
pub struct RawState {
    #[prost(bytes = "vec", tag = "1")]
    pub json: Vec<u8>,
}

/// The reply to a state upgrade, and to a read of a data source.
#[derive(Clone, Message)]
pub struct StateReply {
    #[prost(message, optional, tag = "1")]
    pub state: Option<DynamicValue>,
    #[prost(message, repeated, tag = "2")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Message)]
pub struct IdentityReply {
    #[prost(message, optional, tag = "1")]
    pub identity: Option<Identity>,
    #[prost(message, repeated, tag = "2")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Message)]
pub struct Read {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(message, optional, tag = "2")]
    pub state: Option<DynamicValue>,
    #[prost(bytes = "vec", tag = "3")]
    pub private: Vec<u8>,
    #[prost(message, optional, tag = "4")]
    pub provider_meta: Option<DynamicValue>,
    #[prost(message, optional, tag = "5")]
    pub capabilities: Option<Capabilities>,
    #[prost(message, optional, tag = "6")]
    pub identity: Option<Identity>,
}

#[derive(Clone, Message)]
pub struct ReadReply {
    #[prost(message, optional, tag = "1")]
    pub state: Option<DynamicValue>,
    #[prost(message, repeated, tag = "2")]
    pub diagnostics: Vec<Diagnostic>,
    #[prost(bytes = "vec", tag = "3")]
    pub private: Vec<u8>,
    #[prost(message, optional, tag = "5")]
    pub identity: Option<Identity>,
}

#[derive(Clone, Message)]
pub struct Plan {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(message, optional, tag = "2")]
    pub prior: Option<DynamicValue>,
    #[prost(message, optional, tag = "3")]
    pub proposed: Option<DynamicValue>,
    #[prost(message, optional, tag = "4")]
    pub config: Option<DynamicValue>,
    #[prost(bytes = "vec", tag = "5")]
    pub private: Vec<u8>,
    #[prost(message, optional, tag = "6")]
    pub provider_meta: Option<DynamicValue>,
    #[prost(message, optional, tag = "7")]
    pub capabilities: Option<Capabilities>,
    #[prost(message, optional, tag = "8")]
    pub identity: Option<Identity>,
}

#[derive(Clone, Message)]
pub struct PlanReply {
    #[prost(message, optional, tag = "1")]
    pub planned: Option<DynamicValue>,
    #[prost(message, repeated, tag = "2")]
    pub requires_replace: Vec<Path>,
    #[prost(bytes = "vec", tag = "3")]
    pub private: Vec<u8>,
    #[prost(message, repeated, tag = "4")]
    pub diagnostics: Vec<Diagnostic>,
    #[prost(bool, tag = "5")]
    pub legacy_type_system: bool,
    #[prost(message, optional, tag = "7")]
    pub identity: Option<Identity>,
}

#[derive(Clone, Message)]
pub struct Apply {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(message, optional, tag = "2")]
    pub prior: Option<DynamicValue>,
    #[prost(message, optional, tag = "3")]
    pub planned: Option<DynamicValue>,
    #[prost(message, optional, tag = "4")]
    pub config: Option<DynamicValue>,
    #[prost(bytes = "vec", tag = "5")]
    pub private: Vec<u8>,
    #[prost(message, optional, tag = "6")]
    pub provider_meta: Option<DynamicValue>,
    #[prost(message, optional, tag = "7")]
    pub identity: Option<Identity>,
}

#[derive(Clone, Message)]
pub struct ApplyReply {
    #[prost(message, optional, tag = "1")]
    pub state: Option<DynamicValue>,
    #[prost(bytes = "vec", tag = "2")]
    pub private: Vec<u8>,
    #[prost(message, repeated, tag = "3")]
    pub diagnostics: Vec<Diagnostic>,
    #[prost(message, optional, tag = "5")]
    pub identity: Option<Identity>,
}

#[derive(Clone, Message)]
pub struct Import {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(string, tag = "2")]
    pub id: String,
    #[prost(message, optional, tag = "3")]
    pub capabilities: Option<Capabilities>,
}

#[derive(Clone, Message)]
pub struct ImportReply {
    #[prost(message, repeated, tag = "1")]
    pub resources: Vec<Imported>,
    #[prost(message, repeated, tag = "2")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Message)]
pub struct Imported {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(message, optional, tag = "2")]
    pub state: Option<DynamicValue>,
    #[prost(bytes = "vec", tag = "3")]
    pub private: Vec<u8>,
    #[prost(message, optional, tag = "4")]
    pub identity: Option<Identity>,
}

#[derive(Clone, Message)]
pub struct ReadData {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(message, optional, tag = "2")]
    pub config: Option<DynamicValue>,
    #[prost(message, optional, tag = "3")]
    pub provider_meta: Option<DynamicValue>,
    #[prost(message, optional, tag = "4")]
    pub capabilities: Option<Capabilities>,
}

pub fn encode(ty: &Type, value: &Value) -> Result<Option<DynamicValue>, Failure> {
    Ok(Some(DynamicValue { msgpack: msgpack::encode(ty, value)?.into(), json: Bytes::new() }))
}

pub fn decode(ty: &Type, value: Option<&DynamicValue>) -> Result<Value, Failure> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        Failure::new(FailureKind::Transport, format_args!("the plugin's reply does not fit its schema: {cause}"))
    };
    match value {
        Some(value) if !value.msgpack.is_empty() => msgpack::decode(ty, &value.msgpack).map_err(|it| unreadable(&it)),
        Some(value) if !value.json.is_empty() => {
            let json = serde_json::from_slice(&value.json).map_err(|it| unreadable(&it))?;
            ty.value_from_stored_json(&json).map_err(|it| unreadable(&it))
        }
        _ => Ok(Value::Null),
    }
}

impl Path {
    /// Ends where a step leads into a set, which the protocol cannot express.
    pub fn into_steps(self) -> Vec<Step> {
        let step = |step: PathStep| {
            let index = step.index.and_then(|index| index.try_into().ok()).map(Step::Index);
            step.attribute.map(Step::Attribute).or(step.key.map(Step::Key)).or(index)
        };
        self.steps.into_iter().map_while(step).collect()
    }
}

impl From<Diagnostic> for crate::Diagnostic {
    fn from(wire: Diagnostic) -> Self {
        Self {
            severity: if wire.severity == 2 { Severity::Warning } else { Severity::Error },
            summary: wire.summary,
            detail: wire.detail,
            path: wire.path.map(Path::into_steps).unwrap_or_default(),
        }
    }
}
