use std::collections::BTreeMap;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::{Set, Type, Value};

/// The shape of a resource type, a data source or a provider's configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schema {
    /// Stored beside a state, so that a later plugin can upgrade it.
    pub version: i64,
    pub block: Block,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Block {
    pub attributes: BTreeMap<String, Attribute>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub blocks: BTreeMap<String, NestedBlock>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attribute {
    /// With `nested`, the type that it implies.
    #[serde(rename = "type")]
    pub ty: Type,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nested: Option<NestedAttributes>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(skip_serializing_if = "Not::not")]
    pub required: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub optional: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub computed: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub sensitive: bool,
    /// Sent in the configuration only, and never part of a state.
    #[serde(skip_serializing_if = "Not::not")]
    pub write_only: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub deprecated: bool,
}

/// Protocol 6 lets an attribute have attributes of its own, each with its own flags.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NestedAttributes {
    pub nesting: Nesting,
    pub attributes: BTreeMap<String, Attribute>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NestedBlock {
    pub nesting: Nesting,
    pub min_items: u64,
    /// Zero means no limit.
    pub max_items: u64,
    pub block: Block,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Nesting {
    #[default]
    Single,
    /// Like `Single`, but never null.
    Group,
    List,
    Set,
    Map,
}

impl Nesting {
    fn around(self, object: Type) -> Type {
        match self {
            Self::Single | Self::Group => object,
            Self::List => Type::List(Box::new(object)),
            Self::Set => Type::Set(Box::new(object)),
            Self::Map => Type::Map(Box::new(object)),
        }
    }

    /// Applies `f` to each object that `value` holds under this nesting.
    pub(crate) fn map(self, value: &Value, mut f: impl FnMut(&Value) -> Value) -> Value {
        match self {
            Self::Single | Self::Group => f(value),
            Self::List | Self::Set | Self::Map => value.map_children(f),
        }
    }
}

impl Block {
    pub fn implied_type(&self) -> Type {
        self.members().implied_type()
    }

    /// The value of this block when nothing in it is set.
    pub fn empty_value(&self) -> Value {
        self.members().object(|_, _| Value::Null, |_, nested| nested.absent())
    }

    pub(crate) fn members(&self) -> Members<'_> {
        Members { attributes: &self.attributes, blocks: &self.blocks }
    }
}

impl NestedBlock {
    pub(crate) fn absent(&self) -> Value {
        match self.nesting {
            Nesting::Single => Value::Null,
            Nesting::Group => self.block.empty_value(),
            Nesting::List => Value::List(Vec::new()),
            Nesting::Set => Value::Set(Set::default()),
            Nesting::Map => Value::Map(BTreeMap::new()),
        }
    }
}

impl NestedAttributes {
    pub fn implied_type(&self) -> Type {
        self.nesting.around(self.members().implied_type())
    }

    pub(crate) fn members(&self) -> Members<'_> {
        static NO_BLOCKS: BTreeMap<String, NestedBlock> = BTreeMap::new();
        Members { attributes: &self.attributes, blocks: &NO_BLOCKS }
    }
}

/// What blocks and nested attributes have in common, so that each walk is written once.
#[derive(Clone, Copy)]
pub(crate) struct Members<'a> {
    pub attributes: &'a BTreeMap<String, Attribute>,
    pub blocks: &'a BTreeMap<String, NestedBlock>,
}

impl Members<'_> {
    fn implied_type(self) -> Type {
        let attributes = self.attributes.iter().map(|(name, attribute)| (name.clone(), attribute.ty.clone()));
        let blocks = self.blocks.iter().map(|(name, it)| (name.clone(), it.nesting.around(it.block.implied_type())));
        Type::Object(attributes.chain(blocks).collect())
    }

    pub fn object(
        self,
        attribute: impl Fn(&str, &Attribute) -> Value,
        block: impl Fn(&str, &NestedBlock) -> Value,
    ) -> Value {
        let attributes = self.attributes.iter().map(|(name, schema)| (name.clone(), attribute(name, schema)));
        let blocks = self.blocks.iter().map(|(name, schema)| (name.clone(), block(name, schema)));
        Value::Object(attributes.chain(blocks).collect())
    }
}
