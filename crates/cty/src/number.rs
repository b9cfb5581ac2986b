use std::fmt;

use serde_json::Value as Json;

/// A number of any precision. Each has one representation, so equal numbers compare equal however they arrived.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Number(Digits);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Digits {
    Integer(i64),
    /// No exponent, and no zero that could be left out.
    Decimal(String),
}

impl Number {
    /// Reads decimal notation, with or without an exponent.
    pub fn parse(text: &str) -> Option<Self> {
        let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
        if text.contains(['e', 'E']) {
            return Self::from_f64(float);
        }
        let sign = if text.starts_with('-') { "-" } else { "" };
        let unsigned = text.trim_start_matches(['-', '+']);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let whole = whole.trim_start_matches('0');
        let text = match fraction.trim_end_matches('0') {
            "" => format!("{sign}{whole:0>1}"),
            fraction => format!("{sign}{whole:0>1}.{fraction}"),
        };
        Some(Self(text.parse().map_or(Digits::Decimal(text), Digits::Integer)))
    }

    /// `None` unless `float` is finite.
    pub fn from_f64(float: f64) -> Option<Self> {
        Self::parse(&float.to_string())
    }

    pub fn as_i64(&self) -> Option<i64> {
        match self.0 {
            Digits::Integer(integer) => Some(integer),
            Digits::Decimal(_) => None,
        }
    }

    pub(crate) fn from_json(number: &serde_json::Number) -> Option<Self> {
        number.as_i64().map(Self::from).or_else(|| Self::parse(&number.to_string()))
    }

    /// The nearest number that JSON libraries hold.
    pub(crate) fn to_json(&self) -> Json {
        match &self.0 {
            Digits::Integer(integer) => Json::from(*integer),
            Digits::Decimal(text) => text.parse().map_or(Json::Null, Json::Number),
        }
    }

    /// A string where a JSON number would lose digits. Plugins read either.
    pub(crate) fn to_exact_json(&self) -> Json {
        let json = self.to_json();
        if json.as_number().and_then(Self::from_json).as_ref() == Some(self) { json } else { self.to_string().into() }
    }
}

impl From<i64> for Number {
    fn from(integer: i64) -> Self {
        Self(Digits::Integer(integer))
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Digits::Integer(integer) => integer.fmt(f),
            Digits::Decimal(text) => text.fmt(f),
        }
    }
}
