//! A schema as merges see it: with the fields that every resource has, and a shape even for undeclared values.

use std::sync::LazyLock;

use serde_json::Value;

use crate::{Schema, Type, meta, schema::ListType};

/// The schema of a value that has none.
pub static ANY: LazyLock<Schema> = LazyLock::new(Schema::default);

#[derive(Clone, Copy)]
pub struct Shape<'a> {
    pub schema: &'a Schema,
    is_resource: bool,
    /// Whether this schema, or one above it, preserves unknown fields.
    is_open: bool,
}

/// Whether a value is owned whole, by field or by item.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Leaf,
    Fields,
    Items,
}

impl<'a> Shape<'a> {
    pub fn root(schema: &'a Schema) -> Self {
        Self { schema, is_resource: true, is_open: schema.preserves_unknown }
    }

    fn child(self, schema: Option<&'a Schema>) -> Self {
        let schema = schema.unwrap_or(&ANY);
        Self { schema, is_resource: schema.embedded, is_open: self.is_open || schema.preserves_unknown }
    }

    pub fn field(self, name: &str) -> Self {
        match name {
            "metadata" if self.is_resource => Self { schema: &meta::SCHEMA, is_resource: false, is_open: false },
            _ => self.child(self.schema.member(name)),
        }
    }

    pub fn item(self) -> Self {
        self.child(self.schema.items())
    }

    /// Whether the schema names this field, as opposed to taking it as the key of a map.
    pub fn declares(self, name: &str) -> bool {
        self.schema.property(name).is_some() || (self.is_resource && meta::RESOURCE_FIELDS.contains(&name))
    }

    pub fn allows(self, name: &str) -> bool {
        let is_free_form = self.schema.properties.is_empty() && !self.is_resource;
        self.is_open || is_free_form || self.schema.additional.is_some() || self.declares(name)
    }

    pub fn is_atomic(self) -> bool {
        self.schema.atomic_map || (self.schema.ty == Type::Array && self.schema.list_type == ListType::Atomic)
    }

    pub fn form(self, value: &Value) -> Form {
        match (self.schema.ty, value) {
            _ if self.is_atomic() => Form::Leaf,
            (Type::Object | Type::Any, Value::Object(_) | Value::Null) => Form::Fields,
            (Type::Array, Value::Array(_) | Value::Null) => Form::Items,
            _ => Form::Leaf,
        }
    }

    /// What tells an item of this list from the others: its key fields, with their defaults, or else all of it.
    pub fn identity(self, item: &Value) -> Value {
        if self.schema.list_type != ListType::Map {
            return item.clone();
        }
        let default = |key| self.item().field(key).schema.details().default.as_ref();
        let keys = self.schema.details().map_keys.iter().map(|key| &**key);
        Value::Object(
            keys.filter_map(|key| Some((key.into(), item.get(key).or_else(|| default(key))?.clone()))).collect(),
        )
    }
}
