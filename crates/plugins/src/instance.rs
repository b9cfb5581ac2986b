use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use elevon_cty::Value;
use serde::{Deserialize, Serialize};

use crate::{Failure, FailureKind, ResourceType, wire};

/// All that a plugin knows of one resource, and needs back at the next call.
#[derive(Clone, PartialEq, Eq)]
pub struct Instance {
    pub state: Value,
    pub private: Vec<u8>,
    pub identity: Option<Identity>,
    pub schema_version: i64,
}

/// What tells the resource from all others, for plugins that report it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub version: i64,
    pub value: Value,
}

/// An [`Instance`] in a state record. It holds secrets. [`crate::Lease::load`] turns it back.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredInstance {
    pub schema_version: i64,
    pub state: serde_json::Value,
    /// In base64.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    private: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) identity: Option<StoredIdentity>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredIdentity {
    pub version: i64,
    pub value: serde_json::Value,
}

impl Instance {
    /// A state that no plugin produced, to read from when there is no record.
    pub fn seeded(resource: &ResourceType, state: &Value) -> Self {
        let state = resource.block().without_write_only(&state.unknown_as_null());
        Self { state, private: Vec::new(), identity: None, schema_version: resource.schema().version }
    }

    pub fn to_stored(&self) -> StoredInstance {
        StoredInstance {
            schema_version: self.schema_version,
            state: self.state.to_stored_json(),
            private: BASE64_STANDARD.encode(&self.private),
            identity: self
                .identity
                .as_ref()
                .map(|it| StoredIdentity { version: it.version, value: it.value.to_stored_json() }),
        }
    }

    /// `None` if the plugin says that the resource does not exist.
    pub(crate) fn from_wire(
        resource: &ResourceType,
        state: Option<&wire::DynamicValue>,
        private: Vec<u8>,
        identity: Option<&wire::Identity>,
    ) -> Result<Option<Self>, Failure> {
        let mut state = wire::decode(resource.ty(), state)?;
        if state.is_null() {
            return Ok(None);
        }
        if !state.is_known() {
            state = state.unknown_as_null();
        }
        resource.block().normalise_legacy(&mut state);
        let identity = Identity::from_wire(resource, identity)?;
        Ok(Some(Self { state, private, identity, schema_version: resource.schema().version }))
    }

    pub(crate) fn wire_identity(&self, resource: &ResourceType) -> Result<Option<wire::Identity>, Failure> {
        let Some((identity, schema)) = self.identity.as_ref().zip(resource.identity()) else { return Ok(None) };
        Ok(Some(wire::Identity { data: wire::encode(&schema.ty, &identity.value)? }))
    }
}

impl Identity {
    pub(crate) fn from_wire(resource: &ResourceType, wire: Option<&wire::Identity>) -> Result<Option<Self>, Failure> {
        let Some((wire, schema)) = wire.zip(resource.identity()) else { return Ok(None) };
        let value = wire::decode(&schema.ty, wire.data.as_ref())?.unknown_as_null();
        Ok((!value.is_null()).then_some(Self { version: schema.version, value }))
    }
}

impl StoredInstance {
    pub(crate) fn private(&self) -> Result<Vec<u8>, Failure> {
        let damaged = |error| Failure::new(FailureKind::Refused, format_args!("the stored state is damaged: {error}"));
        BASE64_STANDARD.decode(&self.private).map_err(damaged)
    }
}

/// Shows the id alone, since the rest can hold secrets.
impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Instance").field("id", self.state.get("id")).finish_non_exhaustive()
    }
}

impl fmt::Debug for StoredInstance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredInstance").field("id", &self.state["id"]).finish_non_exhaustive()
    }
}
