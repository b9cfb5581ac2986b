//! The functions of text/template itself, and sprig's for defaults and types.

use std::{cmp::Ordering, fmt::Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::MANY;
use crate::{Call, Function, Value, functions, sprintf};

pub const NOT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub const FUNCTIONS: &[Function] = functions! {
    "not empty" (1..=1) Free |call| !call[0].is_true();
    "len" (1..=1) Free |call| call[0].size().map_or_else(|| call.mismatch(0, "a string, list or map"), Ok)?;
    "index" (1..=MANY) Free |call| index(call)?;
    "eq" (2..=MANY) Free |call| equals_any(call)?;
    "ne" (2..=2) Free |call| !equals_any(call)?;
    "lt" (2..=2) Deep |call| order(&call[0], &call[1])?.is_lt();
    "le" (2..=2) Deep |call| order(&call[0], &call[1])?.is_le();
    "gt" (2..=2) Deep |call| order(&call[0], &call[1])?.is_gt();
    "ge" (2..=2) Deep |call| order(&call[0], &call[1])?.is_ge();
    "print" (0..=MANY) Deep |call| print(call.arguments);
    "println" (0..=MANY) Deep |call| Vec::from_iter(call.arguments.iter().map(Value::to_string)).join(" ") + "\n";
    "printf" (1..=MANY) Deep |call| sprintf(&call.text(0)?, &call.arguments[1..])?;
    "html" (0..=MANY) Deep |call| html(&shown(call));
    "js" (0..=MANY) Deep |call| js(&shown(call));
    "urlquery" (0..=MANY) Deep |call| utf8_percent_encode(&shown(call), NOT_UNRESERVED).to_string().replace("%20", "+");
    "include" (2..=2) Free |call| call.run.include(&call.text(0)?, call.arguments[1].clone())?;

    "default" (1..=MANY) Free |call| call.arguments.get(1).filter(|given| given.is_true()).unwrap_or(&call[0]).clone();
    "coalesce" (0..=MANY) Free |call| call.arguments.iter().find(|value| value.is_true()).cloned().unwrap_or_default();
    "all" (0..=MANY) Free |call| call.arguments.iter().all(Value::is_true);
    "any" (0..=MANY) Free |call| call.arguments.iter().any(Value::is_true);
    "ternary" (3..=3) Free |call| call[usize::from(!call.flag(2)?)].clone();
    "fail" (1..=1) Deep |call| Err::<Value, _>(call.text(0)?)?;
    "typeOf" (1..=1) Free |call| call[0].type_name();
    "typeIs" (2..=2) Free |call| call.text(0)? == call[1].type_name();
    "typeIsLike" (2..=2) Free |call| call.text(0)?.trim_start_matches('*') == call[1].type_name().trim_start_matches('*');
    "kindOf" (1..=1) Free |call| call[0].kind();
    "kindIs" (2..=2) Free |call| call.text(0)? == call[1].kind();
    "deepEqual" (2..=2) Deep |call| call[0] == call[1];
    "deepCopy mustDeepCopy" (1..=1) Deep |call| call[0].deep_copy();
};

fn index(call: &mut Call<'_, '_>) -> Result<Value, String> {
    let mut value = call[0].clone();
    for position in 1..call.arguments.len() {
        call.run.budget.glance(&call.arguments[position])?;
        let place = |length| {
            Some(call.count(position)?)
                .filter(|place| *place < length)
                .ok_or_else(|| format!("the index is out of range: the length is {length}"))
        };
        value = match &value {
            Value::Map(map) => map.get(&call.text(position)?).unwrap_or_else(|| map.zero()),
            Value::List(list) => list[place(list.len())?].clone(),
            Value::Text(text) => usize::from(text.as_bytes()[place(text.len())?]).into(),
            Value::Bytes(bytes) => usize::from(bytes[place(bytes.len())?]).into(),
            Value::Nil => {
                return Err(format!(
                    "there is no value for argument {} to look into. Use dig, or a default",
                    position + 1
                ));
            }
            other => return Err(format!("cannot look into a {}", other.type_name())),
        };
    }
    Ok(value)
}

fn equals_any(call: &mut Call<'_, '_>) -> Result<bool, String> {
    let first = &call.arguments[0];
    for other in &call.arguments[1..] {
        call.run.budget.glance(other)?;
        let is_equal = match (first, other) {
            (Value::Nil, _) | (_, Value::Nil) => first.is_nil() == other.is_nil(),
            _ if first.kind() == other.kind() && (first.is_nil() || other.is_nil()) => first.is_nil() == other.is_nil(),
            (Value::Bool(_), Value::Bool(_))
            | (Value::Time(_), Value::Time(_))
            | (Value::Record(_), Value::Record(_)) => first == other,
            _ => order(first, other)?.is_eq(),
        };
        if is_equal {
            return Ok(true);
        }
    }
    Ok(false)
}

fn order(a: &Value, b: &Value) -> Result<Ordering, String> {
    match (a, b, a.as_int().zip(b.as_int())) {
        (_, _, Some((a, b))) => Ok(a.cmp(&b)),
        (Value::Float(a), Value::Float(b), _) => Ok(a.partial_cmp(b).unwrap_or(Ordering::Greater)),
        (Value::Text(a), Value::Text(b), _) => Ok(a.cmp(b)),
        _ => Err(format!("cannot compare {} with {}", a.type_name(), b.type_name())),
    }
}

/// Puts a space between two values if neither is a string.
fn print(values: &[Value]) -> String {
    let mut out = String::new();
    for (position, value) in values.iter().enumerate() {
        let is_apart =
            position > 0 && [value, &values[position - 1]].iter().all(|value| !matches!(value, Value::Text(_)));
        let _ = write!(out, "{}{value}", if is_apart { " " } else { "" });
    }
    out
}

fn shown(call: &Call<'_, '_>) -> String {
    print(&Vec::from_iter(
        call.arguments.iter().map(|value| if *value == Value::Nil { "<no value>".into() } else { value.clone() }),
    ))
}

fn html(text: &str) -> String {
    let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&#34;"), ("'", "&#39;"), ("\0", "\u{fffd}")];
    entities.into_iter().fold(text.into(), |text, (sign, entity)| text.replace(sign, entity))
}

fn js(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '\'' | '"' => format!("\\{c}"),
        '<' | '>' | '&' | '=' | ..' ' => format!("\\u{:04X}", u32::from(c)),
        '\u{80}'.. if c.is_control() || c.is_whitespace() => format!("\\u{:04X}", u32::from(c)),
        _ => c.into(),
    };
    text.chars().map(escape).collect()
}
