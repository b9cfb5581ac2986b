//! Label selectors.

use std::collections::BTreeMap;
use std::iter::Peekable;

use elevon_model::json::{items, members, text};
use serde_json::Value;

use crate::FieldError;
use crate::names::{label_value_faults, qualified_name_faults};

#[derive(Debug, Default, PartialEq)]
pub struct Labels(Vec<(String, Test)>);

#[derive(Debug, PartialEq)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

const SIGNS: &[char] = &['=', '!', '(', ')', ',', '<', '>'];

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let length = match rest.find(|c: char| SIGNS.contains(&c) || c.is_whitespace()) {
            Some(0) if rest.starts_with("==") || rest.starts_with("!=") => 2,
            Some(0) => 1,
            end => end.unwrap_or(rest.len()),
        };
        let (token, after) = rest.split_at(length);
        rest = after;
        Some(token).filter(|token| !token.is_empty())
    })
}

fn is_word(token: &&str) -> bool {
    !token.starts_with(SIGNS)
}

fn expected(found: Option<&str>, wanted: &str) -> String {
    format!("found '{}', expected: {wanted}", found.unwrap_or_default())
}

impl Labels {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut tokens = tokens(text).peekable();
        let mut requirements = Vec::new();
        while let Some(first) = tokens.peek().copied() {
            if !is_word(&first) && first != "!" {
                return Err(expected(Some(first), "!, identifier, or 'end of string'"));
            }
            requirements.push(requirement(&mut tokens).map_err(|why| format!("unable to parse requirement: {why}"))?);
            match tokens.next() {
                None => {}
                Some(",") if tokens.peek().is_some_and(|next| is_word(next) || *next == "!") => {}
                Some(",") => return Err(expected(tokens.next(), "identifier after ','")),
                other => return Err(expected(other, "',' or 'end of string'")),
            }
        }
        Ok(Self(requirements))
    }

    /// From a `LabelSelector`; `None` if it has an unknown operator.
    pub fn from_object(selector: &Value) -> Option<Self> {
        let equal =
            members(&selector["matchLabels"]).map(|(key, value)| Some((key.clone(), Test::In(vec![text(value)]))));
        let expressions = items(&selector["matchExpressions"]).iter().map(|expression| {
            let values = items(&expression["values"]).iter().map(text).collect();
            let test = match text(&expression["operator"]).as_str() {
                "In" => Test::In(values),
                "NotIn" => Test::NotIn(values),
                "Exists" => Test::Exists,
                "DoesNotExist" => Test::Absent,
                _ => return None,
            };
            Some((text(&expression["key"]), test))
        });
        equal.chain(expressions).collect::<Option<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|(key, test)| {
            let value = labels.get(key);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::In(values) => value.is_some_and(|value| values.contains(value)),
                Test::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
                Test::Exists => value.is_some(),
                Test::Absent => value.is_none(),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}

fn requirement<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Result<(String, Test), String> {
    let negated = tokens.next_if_eq(&"!").is_some();
    let key = tokens.next_if(is_word).ok_or_else(|| expected(tokens.peek().copied(), "identifier"))?;
    check("<nil>", key, qualified_name_faults(key))?;
    if negated || matches!(tokens.peek(), None | Some(&",")) {
        return Ok((key.into(), if negated { Test::Absent } else { Test::Exists }));
    }
    let operator = tokens.next();
    let values = match operator {
        Some("in" | "notin") => value_set(tokens)?,
        Some("=" | "==" | "!=" | "<" | ">") if matches!(tokens.peek(), None | Some(&",")) => vec![String::new()],
        Some("=" | "==" | "!=" | "<" | ">") => {
            vec![tokens.next_if(is_word).ok_or_else(|| expected(tokens.peek().copied(), "identifier"))?.into()]
        }
        other => return Err(expected(other, "in, notin, =, ==, !=, gt, lt")),
    };
    for (index, value) in values.iter().enumerate() {
        check(&format!("values[{index}][{key}]"), value, label_value_faults(value))?;
    }
    let bound = || {
        let rule = "for 'Gt', 'Lt' operators, the value must be an integer";
        values[0].parse().map_err(|_| FieldError::invalid("values[0]", values[0].as_str(), rule).to_string())
    };
    let test = match operator {
        Some(">") => Test::Above(bound()?),
        Some("<") => Test::Below(bound()?),
        Some("notin" | "!=") => Test::NotIn(values),
        _ => Test::In(values),
    };
    Ok((key.into(), test))
}

fn value_set<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Result<Vec<String>, String> {
    if tokens.next_if_eq(&"(").is_none() {
        return Err(format!("found '{}' expected: '('", tokens.next().unwrap_or_default()));
    }
    let mut values = Vec::new();
    loop {
        values.push(tokens.next_if(is_word).unwrap_or_default().into());
        match tokens.next() {
            Some(",") => {}
            Some(")") => return Ok(values),
            other => return Err(expected(other, "',' or ')'")),
        }
    }
}

fn check(place: &str, text: &str, faults: Vec<String>) -> Result<(), String> {
    if faults.is_empty() { Ok(()) } else { Err(FieldError::invalid(place, text, faults.join("; ")).to_string()) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn label_selectors() {
        let labels = BTreeMap::from([("tier", "web"), ("n", "5"), ("blank", "")].map(|(k, v)| (k.into(), v.into())));
        let matching =
            ["", "tier", "!zone", "tier=web", " tier == web , n>4", "zone!=a", "tier in (db,web)", "blank=", "n<6"];
        let others = ["zone", "!tier", "tier!=web", "tier notin (web)", "n>5", "tier>1", "zone=", "zone in ()"];
        for text in matching.iter().chain(&others) {
            assert_eq!(Labels::parse(text).unwrap().matches(&labels), matching.contains(text), "{text}");
        }
        for text in ["=a", "a,", "a b", "a in b", "a in (b", "a>b", "a=b=c", "a=-", "!a=b", "a/b/c"] {
            assert!(Labels::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn a_selector_that_parses_ignores_padding(text in "[a-c0-9=!(),<> é]{0,12}") {
            prop_assert_eq!(Labels::parse(&text), Labels::parse(&format!(" {text}\t")));
        }
    }
}
