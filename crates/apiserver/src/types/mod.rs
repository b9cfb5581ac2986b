//! The shapes of the built-in kinds, as tables. One table gives a kind its protobuf decoding, the normal form of its
//! JSON and its OpenAPI schema.

pub mod access;
pub mod core;
pub mod definitions;
pub mod meta;
mod normalise;
pub mod protobuf;

use serde_json::{Map, Value, json};

#[derive(Debug)]
pub struct Type {
    pub name: &'static str,
    pub about: &'static str,
    pub fields: &'static [Field],
}

#[derive(Debug)]
pub struct Field {
    number: u32,
    name: &'static str,
    shape: Shape,
    empty: Empty,
    merge: Merge,
    about: &'static str,
}

#[derive(Debug, Clone, Copy)]
pub enum Shape {
    Text,
    Int,
    Float,
    Flag,
    Bytes,
    Time,
    MicroTime,
    /// Any JSON, which protobuf carries as text.
    Json,
    Object(&'static Type),
    List(&'static Shape),
    Dictionary(&'static Shape),
    /// The first of the type's fields that is set, which JSON shows bare.
    OneOf(&'static Type),
}

/// What becomes of a field that is absent or empty.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Empty {
    Dropped,
    /// Empty is a value, and differs from absent.
    Kept,
    /// Absent is written as empty.
    Written,
}

#[derive(Debug, Clone, Copy)]
enum Merge {
    Default,
    Atomic,
    ByKey(&'static str),
}

const TEXTS: Shape = Shape::List(&Shape::Text);

const fn field(number: u32, name: &'static str, shape: Shape, about: &'static str) -> Field {
    Field { number, name, shape, empty: Empty::Dropped, merge: Merge::Default, about }
}

/// A field that is never published, so it needs no description.
const fn bare(number: u32, name: &'static str, shape: Shape) -> Field {
    field(number, name, shape, "")
}

impl Field {
    const fn optional(self) -> Self {
        Self { empty: Empty::Kept, ..self }
    }

    const fn always(self) -> Self {
        Self { empty: Empty::Written, ..self }
    }

    const fn atomic(self) -> Self {
        Self { merge: Merge::Atomic, ..self }
    }

    const fn keyed_by(self, key: &'static str) -> Self {
        Self { merge: Merge::ByKey(key), ..self }
    }

    fn openapi(&self) -> Value {
        let mut schema = self.shape.openapi();
        if !self.about.is_empty() {
            schema["description"] = self.about.into();
        }
        match (self.merge, self.shape) {
            (Merge::Default, _) => {}
            (Merge::Atomic, _) => schema["x-kubernetes-map-type"] = "atomic".into(),
            (Merge::ByKey(key), shape) => {
                schema["x-kubernetes-list-type"] = "map".into();
                schema["x-kubernetes-list-map-keys"] = json!([key]);
                schema["x-kubernetes-patch-strategy"] = "merge".into();
                schema["x-kubernetes-patch-merge-key"] = key.into();
                if matches!(shape, Shape::List(Shape::Object(item)) if std::ptr::eq(*item, &core::OBJECT_REFERENCE)) {
                    schema["items"]["x-kubernetes-map-type"] = "atomic".into();
                }
            }
        }
        schema
    }
}

impl Shape {
    fn openapi(self) -> Value {
        match self {
            Self::Text => json!({"type": "string"}),
            Self::Int => json!({"type": "integer"}),
            Self::Float => json!({"type": "number"}),
            Self::Flag => json!({"type": "boolean"}),
            Self::Bytes => json!({"type": "string", "format": "byte"}),
            Self::Time | Self::MicroTime => json!({"type": "string", "format": "date-time"}),
            Self::Json | Self::OneOf(_) => json!({"x-kubernetes-preserve-unknown-fields": true}),
            // A schema holds schemas, so it cannot be spelled out.
            Self::Object(ty) if std::ptr::eq(ty, &definitions::SCHEMA) => {
                json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
            }
            Self::Object(ty) if std::ptr::eq(ty, &meta::OBJECT_META) => meta::openapi(),
            Self::Object(ty) => ty.openapi(),
            Self::List(item) => json!({"type": "array", "items": item.openapi()}),
            Self::Dictionary(value) => json!({"type": "object", "additionalProperties": value.openapi()}),
        }
    }
}

impl Type {
    pub fn openapi(&self) -> Value {
        let properties: Map<_, _> = self.fields.iter().map(|field| (field.name.to_owned(), field.openapi())).collect();
        json!({"type": "object", "description": self.about, "properties": properties})
    }
}
