//! Schemas as plugins send them.

use std::collections::BTreeMap;
use std::io;

use bytes::Bytes;
use elevon_cty::{self as cty, Nesting, Type};
use prost::Message;

use crate::process::Protocol;
use crate::wire::Diagnostic;

/// Schemas stay encoded until their turn comes: all of them, decoded at once, take ten times the memory.
#[derive(Clone, Message)]
pub struct Reply {
    #[prost(bytes = "bytes", tag = "1")]
    pub provider: Bytes,
    #[prost(message, repeated, tag = "2")]
    pub resources: Vec<Named>,
    #[prost(message, repeated, tag = "3")]
    pub data_sources: Vec<Named>,
    #[prost(message, repeated, tag = "4")]
    pub diagnostics: Vec<Diagnostic>,
    #[prost(bytes = "bytes", tag = "5")]
    pub provider_meta: Bytes,
    #[prost(message, optional, tag = "6")]
    pub capabilities: Option<Capabilities>,
}

#[derive(Clone, Message)]
pub struct Named {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub schema: Bytes,
}

#[derive(Clone, Message)]
pub struct Capabilities {
    #[prost(bool, tag = "1")]
    pub plan_destroy: bool,
    #[prost(bool, tag = "2")]
    pub schema_call_optional: bool,
}

#[derive(Clone, Message)]
pub struct IdentitiesReply {
    #[prost(btree_map = "string, message", tag = "1")]
    pub schemas: BTreeMap<String, IdentitySchema>,
}

#[derive(Clone, PartialEq, Message)]
pub struct IdentitySchema {
    #[prost(int64, tag = "1")]
    pub version: i64,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub attributes: Vec<Bytes>,
}

#[derive(Clone, Message)]
struct Schema {
    #[prost(int64, tag = "1")]
    version: i64,
    #[prost(message, optional, tag = "2")]
    block: Option<Block>,
}

#[derive(Clone, Message)]
struct Block {
    #[prost(bytes = "bytes", repeated, tag = "2")]
    attributes: Vec<Bytes>,
    #[prost(message, repeated, tag = "3")]
    blocks: Vec<NestedBlock>,
    #[prost(string, tag = "4")]
    description: String,
}

#[derive(Clone, Message)]
struct NestedBlock {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, optional, tag = "2")]
    block: Option<Block>,
    #[prost(int32, tag = "3")]
    nesting: i32,
    #[prost(int64, tag = "4")]
    min_items: i64,
    #[prost(int64, tag = "5")]
    max_items: i64,
}

/// The protocols agree on an attribute up to field 9, so it is read in two parts.
#[derive(Clone, Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(bytes = "bytes", tag = "2")]
    ty: Bytes,
    #[prost(string, tag = "3")]
    description: String,
    #[prost(bool, tag = "4")]
    required: bool,
    #[prost(bool, tag = "5")]
    optional: bool,
    #[prost(bool, tag = "6")]
    computed: bool,
    #[prost(bool, tag = "7")]
    sensitive: bool,
    #[prost(bool, tag = "9")]
    deprecated: bool,
}

#[derive(Clone, Message)]
struct AttributeRest5 {
    #[prost(bool, tag = "10")]
    write_only: bool,
}

#[derive(Clone, Message)]
struct AttributeRest6 {
    #[prost(message, optional, tag = "10")]
    nested: Option<NestedAttributes>,
    #[prost(bool, tag = "11")]
    write_only: bool,
}

#[derive(Clone, Message)]
struct NestedAttributes {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    attributes: Vec<Bytes>,
    #[prost(int32, tag = "3")]
    nesting: i32,
}

#[derive(Clone, Message)]
struct AttributeName {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(bytes = "bytes", tag = "2")]
    ty: Bytes,
}

pub fn schema(encoded: Bytes, protocol: Protocol) -> io::Result<cty::Schema> {
    let schema = Schema::decode(encoded)?;
    Ok(cty::Schema { version: schema.version, block: block(schema.block, protocol)? })
}

pub fn identity_type(schema: &IdentitySchema) -> io::Result<Type> {
    let attributes = schema.attributes.iter().map(|encoded| {
        let attribute = AttributeName::decode(encoded.clone())?;
        Ok((attribute.name, serde_json::from_slice(&attribute.ty)?))
    });
    attributes.collect::<io::Result<_>>().map(Type::Object)
}

fn block(wire: Option<Block>, protocol: Protocol) -> io::Result<cty::Block> {
    let wire = wire.unwrap_or_default();
    let blocks = wire.blocks.into_iter().map(|nested| {
        let (min_items, max_items) = (nested.min_items.unsigned_abs(), nested.max_items.unsigned_abs());
        let block = block(nested.block, protocol)?;
        Ok((nested.name, cty::NestedBlock { nesting: nesting(nested.nesting), min_items, max_items, block }))
    });
    Ok(cty::Block {
        attributes: attributes(wire.attributes, protocol)?,
        blocks: blocks.collect::<io::Result<_>>()?,
        description: wire.description,
    })
}

fn attributes(encoded: Vec<Bytes>, protocol: Protocol) -> io::Result<BTreeMap<String, cty::Attribute>> {
    encoded.into_iter().map(|encoded| attribute(encoded, protocol)).collect()
}

fn attribute(encoded: Bytes, protocol: Protocol) -> io::Result<(String, cty::Attribute)> {
    let Attribute { name, ty, description, required, optional, computed, sensitive, deprecated } =
        Attribute::decode(encoded.clone())?;
    let AttributeRest6 { nested, write_only } = match protocol {
        Protocol::Five => AttributeRest6 { nested: None, write_only: AttributeRest5::decode(encoded)?.write_only },
        Protocol::Six => AttributeRest6::decode(encoded)?,
    };
    let (ty, nested) = match nested {
        Some(wire) => {
            let attributes = attributes(wire.attributes, protocol)?;
            let nested = cty::NestedAttributes { nesting: nesting(wire.nesting), attributes };
            (nested.implied_type(), Some(nested))
        }
        None => (serde_json::from_slice(&ty)?, None),
    };
    Ok((
        name,
        cty::Attribute { ty, nested, description, required, optional, computed, sensitive, write_only, deprecated },
    ))
}

fn nesting(number: i32) -> Nesting {
    match number {
        2 => Nesting::List,
        3 => Nesting::Set,
        4 => Nesting::Map,
        5 => Nesting::Group,
        _ => Nesting::Single,
    }
}
