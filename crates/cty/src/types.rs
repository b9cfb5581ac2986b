use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value as Json;

/// The type of a value. It serialises as plugins spell it: `"string"`, `["list","number"]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Type {
    #[default]
    String,
    Number,
    Bool,
    /// Decided by each value, which then carries its type along.
    Dynamic,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Object(BTreeMap<String, Type>),
    Tuple(Vec<Type>),
}

impl Type {
    /// What a value of this type is called in an error.
    pub(crate) fn noun(&self) -> &'static str {
        match self {
            Self::String => "a string",
            Self::Number => "a number",
            Self::Bool => "true or false",
            Self::Dynamic => "a value with its type",
            Self::List(_) | Self::Set(_) => "a list",
            Self::Tuple(_) => "a list of a fixed length",
            Self::Map(_) => "a map",
            Self::Object(_) => "an object",
        }
    }

    /// The narrowest type that holds `json`, as Terraform infers it for a literal.
    pub(crate) fn of(json: &Json) -> Self {
        match json {
            Json::Null => Self::Dynamic,
            Json::Bool(_) => Self::Bool,
            Json::Number(_) => Self::Number,
            Json::String(_) => Self::String,
            Json::Array(items) => Self::Tuple(items.iter().map(Self::of).collect()),
            Json::Object(members) => Self::Object(members.iter().map(|(k, v)| (k.clone(), Self::of(v))).collect()),
        }
    }

    pub(crate) fn parse(json: &Json) -> Option<Self> {
        if let Some(name) = json.as_str() {
            return match name {
                "string" => Some(Self::String),
                "number" => Some(Self::Number),
                "bool" => Some(Self::Bool),
                "dynamic" => Some(Self::Dynamic),
                _ => None,
            };
        }
        // An object may carry a third element, its optional attributes, which values do not depend on.
        let inner = json.get(1)?;
        Some(match json.get(0)?.as_str()? {
            "list" => Self::List(Box::new(Self::parse(inner)?)),
            "set" => Self::Set(Box::new(Self::parse(inner)?)),
            "map" => Self::Map(Box::new(Self::parse(inner)?)),
            "tuple" => Self::Tuple(inner.as_array()?.iter().map(Self::parse).collect::<Option<_>>()?),
            "object" => {
                let members = inner.as_object()?.iter().map(|(name, ty)| Some((name.clone(), Self::parse(ty)?)));
                Self::Object(members.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::String => "string".serialize(serializer),
            Self::Number => "number".serialize(serializer),
            Self::Bool => "bool".serialize(serializer),
            Self::Dynamic => "dynamic".serialize(serializer),
            Self::List(element) => ("list", element).serialize(serializer),
            Self::Set(element) => ("set", element).serialize(serializer),
            Self::Map(element) => ("map", element).serialize(serializer),
            Self::Object(attributes) => ("object", attributes).serialize(serializer),
            Self::Tuple(elements) => ("tuple", elements).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Json::deserialize(deserializer)?;
        Self::parse(&json).ok_or_else(|| de::Error::custom(format_args!("{json} is not a type")))
    }
}
