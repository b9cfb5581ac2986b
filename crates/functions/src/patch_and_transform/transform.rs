//! What can be done to a value on its way through a patch.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use elevon_gotemplate::{JsonStyle, Value, json_text, limits::check_size, sprintf};
use elevon_structural::parse_quantity;
use regex::Regex;
use ring::digest::{self, Algorithm};
use serde_json::Value as Json;

use super::Mode;
use crate::input::Field;

#[derive(Debug)]
pub enum Transform {
    Multiply(i64),
    ClampMin(i64),
    ClampMax(i64),
    Map(BTreeMap<String, Json>),
    /// With no fallback, a value that matches no pattern passes through.
    Match {
        patterns: Vec<(Pattern, Json)>,
        fallback: Option<Json>,
    },
    Format(String),
    Recode(Recoding),
    TrimPrefix(String),
    TrimSuffix(String),
    Regexp {
        regex: Regex,
        group: usize,
    },
    Join {
        separator: String,
        ending: String,
    },
    Replace {
        search: String,
        replacement: String,
    },
    Convert(Type, Format),
}

#[derive(Debug)]
pub enum Pattern {
    Literal(String),
    Regexp(Regex),
}

#[derive(Clone, Copy, Debug)]
pub enum Recoding {
    Upper,
    Lower,
    Json,
    ToBase64,
    FromBase64,
    Digest(&'static Algorithm),
    Adler32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Text,
    Bool,
    Integer,
    Float,
    Object,
    Array,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    None,
    Quantity,
    Json,
}

impl Transform {
    pub(super) fn read(field: &Field<'_>, mode: Mode) -> Option<Self> {
        const KINDS: [&str; 5] = ["map", "match", "math", "string", "convert"];
        field.only(&["type", "map", "match", "math", "string", "convert"]);
        let kind = field.required("type")?.word(&KINDS)?;
        let settings = field.required(kind)?;
        match kind {
            "map" => Some(Self::Map(settings.each_value(|value| Some(value.value.clone())))),
            "match" => Self::read_match(&settings),
            "math" => Self::read_math(&settings),
            "string" => Self::read_string(&settings, mode),
            _ => Self::read_convert(&settings),
        }
    }

    fn read_math(math: &Field<'_>) -> Option<Self> {
        math.only(&["type", "multiply", "clampMin", "clampMax"]);
        Some(match math.get("type").word(&["Multiply", "ClampMin", "ClampMax"])? {
            "Multiply" => Self::Multiply(math.required("multiply")?.integer()?),
            "ClampMin" => Self::ClampMin(math.required("clampMin")?.integer()?),
            _ => Self::ClampMax(math.required("clampMax")?.integer()?),
        })
    }

    fn read_match(settings: &Field<'_>) -> Option<Self> {
        let patterns = settings.only(&["patterns", "fallbackValue", "fallbackTo"]).get("patterns").each(|field| {
            let pattern =
                match field.only(&["type", "literal", "regexp", "result"]).get("type").word(&["literal", "regexp"])? {
                    "literal" => Pattern::Literal(field.required_text("literal")?.into()),
                    _ => Pattern::Regexp(
                        field.required_text("regexp").and(field.get("regexp").given()).and_then(Field::regex)?,
                    ),
                };
            Some((pattern, field.value["result"].clone()))
        });
        let fallback = settings.get("fallbackValue");
        match settings.get("fallbackTo").word(&["Value", "Input"])? {
            "Value" => Some(Self::Match { patterns, fallback: Some(fallback.value.clone()) }),
            _ if fallback.is_given() => {
                fallback.fault("it is never used, since fallbackTo is Input", "Remove one of the two")
            }
            _ => Some(Self::Match { patterns, fallback: None }),
        }
    }

    fn read_string(string: &Field<'_>, mode: Mode) -> Option<Self> {
        string.only(&["type", "fmt", "convert", "trim", "regexp", "join", "replace"]);
        let kinds = ["Format", "Convert", "TrimPrefix", "TrimSuffix", "Regexp", "Join", "Replace"];
        Some(match string.get("type").word(&kinds)? {
            "Format" => Self::Format(string.required_text("fmt")?.into()),
            "Convert" => Self::Recode(string.required("convert")?.choice(&[
                ("ToUpper", Recoding::Upper),
                ("ToLower", Recoding::Lower),
                ("ToJson", Recoding::Json),
                ("ToBase64", Recoding::ToBase64),
                ("FromBase64", Recoding::FromBase64),
                ("ToSha1", Recoding::Digest(&digest::SHA1_FOR_LEGACY_USE_ONLY)),
                ("ToSha256", Recoding::Digest(&digest::SHA256)),
                ("ToSha512", Recoding::Digest(&digest::SHA512)),
                ("ToAdler32", Recoding::Adler32),
            ])?),
            "TrimPrefix" => Self::TrimPrefix(string.required_text("trim")?.into()),
            "TrimSuffix" => Self::TrimSuffix(string.required_text("trim")?.into()),
            "Regexp" => {
                let regexp = string.required("regexp")?;
                let group = regexp.only(&["match", "group"]).get("group").count().unwrap_or(0);
                let regex = regexp.required("match")?.regex()?;
                if group >= regex.captures_len() {
                    return regexp.get("group").fault(format!("the expression has no group {group}"), "");
                }
                Self::Regexp { regex, group }
            }
            "Join" => {
                let separator =
                    string.required("join")?.only(&["separator"]).get("separator").text().unwrap_or_default();
                // The function leaves all but the last character of a separator at the end, and people's resources
                // already hold that result.
                let mut ending = String::from(if mode == Mode::Pipeline { separator } else { "" });
                ending.pop();
                Self::Join { separator: separator.into(), ending }
            }
            _ => {
                let replace = string.required("replace")?;
                let replacement = replace.only(&["search", "replace"]).get("replace").text().unwrap_or_default().into();
                Self::Replace { search: replace.name("search")?.into(), replacement }
            }
        })
    }

    fn read_convert(convert: &Field<'_>) -> Option<Self> {
        let formats = [("none", Format::None), ("quantity", Format::Quantity), ("json", Format::Json)];
        let format = convert.only(&["toType", "format"]).get("format").choice_or_first(&formats);
        let to = convert.required("toType")?.choice(&[
            ("string", Type::Text),
            ("bool", Type::Bool),
            ("int", Type::Integer),
            ("int64", Type::Integer),
            ("float64", Type::Float),
            ("object", Type::Object),
            ("array", Type::Array),
        ]);
        Some(Self::Convert(to?, format?))
    }

    pub fn apply(&self, value: Value) -> Result<Value, String> {
        let needs = |what: &str| Err(format!("it takes {what}, and was given {}", described(&value)));
        Ok(match (self, &value) {
            (Self::Multiply(factor), Value::Int64(number)) => {
                number.checked_mul(*factor).ok_or("the product is too large")?.into()
            }
            (Self::Multiply(factor), Value::Float(number)) => (number * *factor as f64).into(),
            (Self::ClampMin(bound) | Self::ClampMax(bound), Value::Int64(_) | Value::Float(_)) => {
                let whole = if let Value::Float(number) = value { number as i64 } else { value.as_int().unwrap_or(0) };
                let is_beyond = if matches!(self, Self::ClampMin(_)) { whole < *bound } else { whole > *bound };
                if is_beyond { (*bound).into() } else { value }
            }
            (Self::Multiply(_) | Self::ClampMin(_) | Self::ClampMax(_), _) => return needs("a number"),
            (Self::Map(pairs), Value::Text(key)) => Value::from_json(pairs.get(&**key).ok_or_else(|| {
                format!(
                    "the map has no key {key:?}. It has {}",
                    Vec::from_iter(pairs.keys().map(String::as_str)).join(", ")
                )
            })?),
            (Self::Match { patterns, fallback }, Value::Text(text)) => {
                let matched = patterns.iter().find(|(pattern, _)| match pattern {
                    Pattern::Literal(literal) => **literal == **text,
                    Pattern::Regexp(regex) => regex.is_match(text),
                });
                matched.map(|(_, result)| result).or(fallback.as_ref()).map_or(value, Value::from_json)
            }
            (Self::Map(_) | Self::Match { .. }, _) => return needs("text (put a convert transform before it)"),
            (Self::Format(format), _) => sprintf(format, &[value])?.into(),
            (Self::Recode(recoding), _) => recoding.apply(&value)?,
            (Self::TrimPrefix(prefix), _) => {
                let text = value.to_string();
                text.strip_prefix(prefix).unwrap_or(&text).into()
            }
            (Self::TrimSuffix(suffix), _) => {
                let text = value.to_string();
                text.strip_suffix(suffix).unwrap_or(&text).into()
            }
            (Self::Regexp { regex, group }, _) => {
                let text = value.to_string();
                let groups = regex.captures(&text).ok_or("the value does not match the regular expression")?;
                groups.get(*group).map_or("", |found| found.as_str()).into()
            }
            (Self::Join { .. }, Value::List(items)) if items.is_empty() => "".into(),
            (Self::Join { separator, ending }, Value::List(items)) => {
                check_growth(items.len(), separator)?;
                (Vec::from_iter(items.iter().map(Value::to_string)).join(separator) + ending).into()
            }
            (Self::Join { .. }, _) => return needs("a list"),
            (Self::Replace { search, replacement }, _) => {
                let text = value.to_string();
                check_growth(text.matches(search).count(), replacement)?;
                text.replace(search, replacement).into()
            }
            (Self::Convert(to, format), _) => convert(&value, *to, *format).ok_or_else(|| {
                let how = if *format == Format::None { "" } else { " in that format" };
                format!("this value, which is {}, cannot be converted to that type{how}", described(&value))
            })?,
        })
        .and_then(|result: Value| check_size(result.size().unwrap_or(0)).map(|()| result))
    }
}

fn check_growth(times: usize, text: &str) -> Result<(), String> {
    check_size(times.saturating_mul(text.len()))
}

fn described(value: &Value) -> &'static str {
    match value {
        Value::Nil => "null",
        Value::Bool(_) => "true or false",
        Value::Text(_) | Value::Bytes(_) => "text",
        Value::List(_) => "a list",
        Value::Map(_) => "an object",
        _ => "a number",
    }
}

impl Recoding {
    fn apply(self, value: &Value) -> Result<Value, String> {
        let json = || json_text(&value.to_json(), JsonStyle::Compact);
        let bytes = |otherwise: &dyn Fn() -> String| match value {
            Value::Text(text) => text.as_bytes().to_vec(),
            Value::Bytes(bytes) => bytes.to_vec(),
            _ => otherwise().into_bytes(),
        };
        Ok(match self {
            Self::Upper => value.to_string().to_uppercase().into(),
            Self::Lower => value.to_string().to_lowercase().into(),
            Self::Json => json().into(),
            Self::ToBase64 => BASE64_STANDARD.encode(bytes(&|| value.to_string())).into(),
            Self::FromBase64 => {
                let decoded = BASE64_STANDARD.decode(value.to_string().replace(['\r', '\n'], ""));
                Value::from_bytes(decoded.map_err(|_| "the value is not base64")?)
            }
            Self::Digest(algorithm) => hex::encode(digest::digest(algorithm, &bytes(&json))).into(),
            Self::Adler32 => adler2::adler32_slice(&bytes(&json)).to_string().into(),
        })
    }
}

fn convert(value: &Value, to: Type, format: Format) -> Option<Value> {
    Some(match (value, to, format) {
        (Value::Text(_), Type::Text, _)
        | (Value::Bool(_), Type::Bool, _)
        | (Value::Int64(_), Type::Integer, _)
        | (Value::Float(_), Type::Float, _) => value.clone(),
        (Value::Text(text), Type::Float, Format::Quantity) => parse_quantity(text)?.into(),
        (Value::Text(text), Type::Object | Type::Array, Format::Json) => {
            let json: Json = serde_json::from_str(text).ok()?;
            let fits = json.is_null() || if to == Type::Object { json.is_object() } else { json.is_array() };
            fits.then(|| Value::from_json(&json))?
        }
        (_, _, Format::Quantity | Format::Json) => return None,
        (Value::Text(text), Type::Integer, _) => text.parse::<i64>().ok()?.into(),
        (Value::Text(text), Type::Float, _) => text.parse::<f64>().ok().filter(|number| number.is_finite())?.into(),
        (Value::Text(text), Type::Bool, _) => match &**text {
            "1" | "t" | "T" | "true" | "TRUE" | "True" => true.into(),
            "0" | "f" | "F" | "false" | "FALSE" | "False" => false.into(),
            _ => return None,
        },
        (Value::Int64(_) | Value::Bool(_), Type::Text, _) => value.to_string().into(),
        (Value::Int64(number), Type::Bool, _) => (*number == 1).into(),
        (Value::Int64(number), Type::Float, _) => (*number as f64).into(),
        (Value::Bool(flag), Type::Integer, _) => i64::from(*flag).into(),
        (Value::Bool(flag), Type::Float, _) => f64::from(u8::from(*flag)).into(),
        (Value::Float(number), Type::Text, _) => number.to_string().into(),
        (Value::Float(number), Type::Integer, _) => (*number as i64).into(),
        (Value::Float(number), Type::Bool, _) => (*number == 1.0).into(),
        _ => return None,
    })
}
