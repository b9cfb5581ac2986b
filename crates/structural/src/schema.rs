//! An `openAPIV3Schema`, compiled. A process holds thousands, so descriptions are dropped and whatever few nodes have
//! sits behind one pointer.

use std::sync::{LazyLock, OnceLock};

use regex::Regex;
use serde_json::Value;

use crate::{golang, rules::Rule};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Type {
    #[default]
    Any,
    Object,
    Array,
    String,
    Integer,
    Number,
    Boolean,
    IntOrString,
}

impl Type {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Any => "",
            Self::Object => "object",
            Self::Array => "array",
            Self::String => "string",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::IntOrString => "integer,string",
        }
    }
}

/// How the items of a list are told apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ListType {
    #[default]
    Atomic,
    Set,
    Map,
}

/// The schema of a resource, or of any value within one.
#[derive(Debug, Default)]
pub struct Schema {
    pub(crate) ty: Type,
    pub(crate) nullable: bool,
    pub(crate) preserves_unknown: bool,
    pub(crate) embedded: bool,
    pub(crate) atomic_map: bool,
    pub(crate) list_type: ListType,
    /// Whether a strategic merge patch merges this list, rather than replacing it.
    pub(crate) patch_merges: bool,
    /// Whether there are CEL rules here or anywhere below.
    pub(crate) has_rules: bool,
    /// Sorted by name.
    pub(crate) properties: Box<[(Box<str>, Schema)]>,
    pub(crate) items: Option<Box<Schema>>,
    pub(crate) additional: Option<Box<Schema>>,
    details: Option<Box<Details>>,
}

#[derive(Debug, Default)]
pub(crate) struct Details {
    pub default: Option<Value>,
    pub required: Box<[Box<str>]>,
    pub allowed: Box<[Value]>,
    pub map_keys: Box<[Box<str>]>,
    pub format: Box<str>,
    pub rules: Box<[Rule]>,
    limits: Option<Box<Limits>>,
}

#[derive(Debug, Default)]
pub(crate) struct Limits {
    pub pattern: Option<Pattern>,
    pub minimum: Option<Bound>,
    pub maximum: Option<Bound>,
    pub multiple_of: Option<f64>,
    pub length: Range,
    pub items: Range,
    pub properties: Range,
    pub closed: bool,
    pub all_of: Box<[Schema]>,
    pub any_of: Box<[Schema]>,
    pub one_of: Box<[Schema]>,
    pub not: Option<Schema>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bound {
    pub value: f64,
    pub exclusive: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Range {
    pub min: Option<u64>,
    pub max: Option<u64>,
}

#[derive(Debug)]
pub(crate) struct Pattern {
    pub source: Box<str>,
    compiled: OnceLock<Result<Regex, String>>,
}

impl Pattern {
    pub fn regex(&self) -> &Result<Regex, String> {
        self.compiled.get_or_init(|| golang::regex(&self.source))
    }
}

const MAP_KEYS: &str = "x-kubernetes-list-map-keys";
const MERGE_KEY: &str = "x-kubernetes-patch-merge-key";
const RULES: &str = "x-kubernetes-validations";
const DETAILS: &[&str] = &["default", "enum", "format", "required", MAP_KEYS, MERGE_KEY, RULES];
const LIMITS: &[&str] = &[
    "allOf",
    "anyOf",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
    "not",
    "oneOf",
    "pattern",
];

impl Schema {
    /// Compiles an `openAPIV3Schema`. A malformed keyword is ignored: [`crate::check_schema`] reports those.
    pub fn compile(source: &Value) -> Self {
        let is_set = |keyword: &str| source[keyword] == true;
        let mut properties: Box<[(Box<str>, Self)]> = source["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, property)| (name.as_str().into(), Self::compile(property)))
            .collect();
        properties.sort_by(|a, b| a.0.cmp(&b.0));
        let patch_merges = source["x-kubernetes-patch-strategy"].as_str().is_some_and(|how| how.starts_with("merge"));
        let schema = Self {
            has_rules: false,
            ty: match source["type"].as_str() {
                _ if is_set("x-kubernetes-int-or-string") => Type::IntOrString,
                Some("object") => Type::Object,
                Some("array") => Type::Array,
                Some("string") => Type::String,
                Some("integer") => Type::Integer,
                Some("number") => Type::Number,
                Some("boolean") => Type::Boolean,
                _ => Type::Any,
            },
            nullable: is_set("nullable"),
            preserves_unknown: is_set("x-kubernetes-preserve-unknown-fields"),
            embedded: is_set("x-kubernetes-embedded-resource"),
            atomic_map: source["x-kubernetes-map-type"] == "atomic",
            list_type: match source["x-kubernetes-list-type"].as_str() {
                Some("set") => ListType::Set,
                Some("map") => ListType::Map,
                None if patch_merges && source[MERGE_KEY].is_string() => ListType::Map,
                None if patch_merges => ListType::Set,
                _ => ListType::Atomic,
            },
            patch_merges,
            properties,
            items: source["items"].is_object().then(|| Box::new(Self::compile(&source["items"]))),
            additional: match &source["additionalProperties"] {
                Value::Bool(_) => Some(Box::new(Self { nullable: true, ..Self::default() })),
                values @ Value::Object(_) => Some(Box::new(Self::compile(values))),
                _ => None,
            },
            details: Details::compile(source),
        };
        let elements = [&schema.items, &schema.additional].into_iter().flatten().map(Box::as_ref);
        let below = schema.properties.iter().map(|(_, property)| property).chain(elements).any(|child| child.has_rules);
        Self { has_rules: below || !schema.details().rules.is_empty(), ..schema }
    }

    pub fn ty(&self) -> Type {
        self.ty
    }

    /// The schema of a declared field.
    pub fn property(&self, name: &str) -> Option<&Self> {
        let found = self.properties.binary_search_by(|(known, _)| (**known).cmp(name));
        found.ok().map(|index| &self.properties[index].1)
    }

    /// The schema of a declared field, or else of the map's values.
    pub fn member(&self, name: &str) -> Option<&Self> {
        self.property(name).or(self.additional.as_deref())
    }

    pub fn items(&self) -> Option<&Self> {
        self.items.as_deref()
    }

    pub(crate) fn details(&self) -> &Details {
        static NONE: LazyLock<Details> = LazyLock::new(Details::default);
        self.details.as_deref().unwrap_or(&NONE)
    }

    pub(crate) fn limits(&self) -> &Limits {
        static NONE: LazyLock<Limits> = LazyLock::new(Limits::default);
        self.details().limits.as_deref().unwrap_or(&NONE)
    }
}

impl Details {
    fn compile(source: &Value) -> Option<Box<Self>> {
        let limits = Limits::compile(source);
        let names = |keyword: &str| list(&source[keyword]).iter().filter_map(Value::as_str).map(Box::from).collect();
        (limits.is_some() || has_any(source, DETAILS)).then(|| {
            Box::new(Self {
                default: source.get("default").filter(|default| !default.is_null()).cloned(),
                required: names("required"),
                allowed: list(&source["enum"]).into(),
                map_keys: source[MERGE_KEY].as_str().map_or_else(|| names(MAP_KEYS), |key| [key.into()].into()),
                format: source["format"].as_str().unwrap_or_default().into(),
                rules: list(&source[RULES]).iter().map(Rule::compile).collect(),
                limits,
            })
        })
    }
}

impl Limits {
    fn compile(source: &Value) -> Option<Box<Self>> {
        let closed = source["additionalProperties"] == false;
        let range = |min: &str, max: &str| Range { min: source[min].as_u64(), max: source[max].as_u64() };
        let schemas = |keyword: &str| list(&source[keyword]).iter().map(Schema::compile).collect();
        let bound = |keyword: &str, exclusive: &str| {
            source[keyword].as_f64().map(|value| Bound { value, exclusive: source[exclusive] == true })
        };
        (closed || has_any(source, LIMITS)).then(|| {
            Box::new(Self {
                pattern: source["pattern"]
                    .as_str()
                    .map(|text| Pattern { source: text.into(), compiled: OnceLock::new() }),
                minimum: bound("minimum", "exclusiveMinimum"),
                maximum: bound("maximum", "exclusiveMaximum"),
                multiple_of: source["multipleOf"].as_f64(),
                length: range("minLength", "maxLength"),
                items: range("minItems", "maxItems"),
                properties: range("minProperties", "maxProperties"),
                closed,
                all_of: schemas("allOf"),
                any_of: schemas("anyOf"),
                one_of: schemas("oneOf"),
                not: source["not"].is_object().then(|| Schema::compile(&source["not"])),
            })
        })
    }
}

fn has_any(source: &Value, keywords: &[&str]) -> bool {
    source.as_object().is_some_and(|present| present.keys().any(|keyword| keywords.contains(&keyword.as_str())))
}

/// The items of a list; none if it is anything else.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
