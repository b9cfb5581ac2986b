//! Sprig's functions for strings. As in Go, lengths and positions count bytes.

use elevon_structural::golang;

use super::{MANY, stringified};
use crate::{Call, Function, Map, Value, functions, limits::ENTRY_BYTES};

pub const FUNCTIONS: &[Function] = functions! {
    "hello" (0..=0) Free |_| "Hello!";
    "trim" (1..=1) Deep |call| call.text(0)?.trim();
    "trimAll trimall" (2..=2) Deep |call| {
        let signs = std::collections::HashSet::<char>::from_iter(call.text(0)?.chars());
        call.text(1)?.trim_matches(|c| signs.contains(&c)).to_owned()
    };
    "trimPrefix" (2..=2) Deep |call| Value::from_bytes(call.bytes(1)?.strip_prefix(call.bytes(0)?).unwrap_or(call.bytes(1)?).into());
    "trimSuffix" (2..=2) Deep |call| Value::from_bytes(call.bytes(1)?.strip_suffix(call.bytes(0)?).unwrap_or(call.bytes(1)?).into());
    "nospace" (1..=1) Deep |call| call.text(0)?.replace(char::is_whitespace, "");
    "contains" (2..=2) Deep |call| call.text(1)?.contains(&*call.text(0)?);
    "hasPrefix" (2..=2) Deep |call| call.bytes(1)?.starts_with(call.bytes(0)?);
    "hasSuffix" (2..=2) Deep |call| call.bytes(1)?.ends_with(call.bytes(0)?);
    "repeat" (2..=2) Deep |call| {
        let (count, text) = (call.count(0)?, call.text(1)?);
        call.allow(count, text.len()).map(|()| text.repeat(count))?
    };
    "substr" (3..=3) Deep |call| substring(call.int(0)?, call.int(1)?, call.bytes(2)?)?;
    "trunc" (2..=2) Deep |call| {
        let (count, bytes) = (call.int(0)?, call.bytes(1)?);
        let kept = bytes.len().min(count.unsigned_abs() as usize);
        Value::from_bytes(if count < 0 { &bytes[bytes.len() - kept..] } else { &bytes[..kept] }.into())
    };
    "abbrev" (2..=2) Deep |call| Value::from_bytes(abbreviate(call.bytes(1)?, 0, call.int(0)?));
    "abbrevboth" (3..=3) Deep |call| Value::from_bytes(abbreviate(call.bytes(2)?, call.int(0)?, call.int(1)?));
    "initials" (1..=1) Deep |call| String::from_iter(call.text(0)?.split_whitespace().filter_map(|word| word.chars().next()));
    "wrap" (2..=2) Deep |call| wrap(call, call.bytes(1)?, b"\n", false)?;
    "wrapWith" (3..=3) Deep |call| wrap(call, call.bytes(2)?, call.bytes(1)?, true)?;
    "quote" (0..=MANY) Deep |call| spaced(call, |value| golang::quote(&stringified(value)));
    "squote" (0..=MANY) Deep |call| spaced(call, |value| format!("'{value}'"));
    "cat" (0..=MANY) Deep |call| spaced(call, Value::to_string);
    "indent" (2..=2) Deep |call| indent(call, "")?;
    "nindent" (2..=2) Deep |call| indent(call, "\n")?;
    "replace" (3..=3) Deep |call| {
        let (old, new, text) = (call.text(0)?, call.text(1)?, call.text(2)?);
        call.allow(text.matches(&*old).count(), new.len()).map(|()| text.replace(&*old, &new))?
    };
    "plural" (3..=3) Deep |call| &*call.text(usize::from(call.int(2)? != 1))?;
    "toString" (1..=1) Deep |call| match &call[0] {
        Value::Bytes(bytes) => Value::from_bytes(bytes.to_vec()),
        other => other.to_string().into(),
    };
    "toStrings" (1..=1) Deep |call| as_strings(&call[0], strings(&call[0]));
    "sortAlpha" (1..=1) Deep |call| {
        let mut sorted = if call[0] == Value::Nil { vec![call[0].to_string()] } else { strings(&call[0]) };
        sorted.sort_unstable();
        as_strings(&call[0], sorted)
    };
    "join" (2..=2) Deep |call| {
        let (separator, parts) = (call.text(0)?, strings(&call[1]));
        call.allow(parts.len(), separator.len()).map(|()| parts.join(&separator))?
    };
    "splitList" (2..=2) Deep |call| Value::strings(split(call, 1, usize::MAX)?);
    "split" (2..=2) Deep |call| numbered(split(call, 1, usize::MAX)?);
    "splitn" (3..=3) Deep |call| numbered(split(call, 2, call.int(1)?.try_into().unwrap_or(usize::MAX))?);
};

fn substring(start: i64, end: i64, bytes: &[u8]) -> Result<Value, String> {
    let part = match (usize::try_from(start), usize::try_from(end)) {
        (Err(_), end) => end.ok().and_then(|end| bytes.get(..end)),
        (Ok(start), end) => bytes.get(start..end.unwrap_or(usize::MAX).min(bytes.len())),
    };
    Ok(Value::from_bytes(part.ok_or_else(|| format!("{start} to {end} is out of range"))?.into()))
}

/// Keeps at most `width` bytes, from about `offset`, with dots for what is left out.
fn abbreviate(bytes: &[u8], offset: i64, width: i64) -> Vec<u8> {
    let least = if offset > 0 { 7 } else { 4 };
    let Some(kept) = (least..bytes.len() as i64).contains(&width).then(|| width as usize - 3) else {
        return bytes.into();
    };
    match usize::try_from(offset).unwrap_or(0).min(bytes.len() - kept) {
        ..=4 => [&bytes[..kept], b"..."].concat(),
        start if start + kept < bytes.len() => [b"...", &bytes[start..start + kept - 3], b"..."].concat(),
        start => [b"...", &bytes[start..]].concat(),
    }
}

fn wrap(call: &Call<'_, '_>, mut rest: &[u8], new_line: &[u8], cuts_words: bool) -> Result<Value, String> {
    let width = call.int(0)?.max(1) as usize;
    let new_line = if new_line.is_empty() { b"\n" } else { new_line };
    let (is_space, mut out) = (|byte: &u8| *byte == b' ', Vec::new());
    while rest.len() > width {
        if let [b' ', after @ ..] = rest {
            rest = after;
            continue;
        }
        let gap = rest[..=width].iter().rposition(is_space);
        let (end, next) = match gap.or_else(|| if cuts_words { None } else { rest.iter().position(is_space) }) {
            Some(gap) => (gap, gap + 1),
            None if cuts_words => (width, width),
            None => break,
        };
        out.extend(rest[..end].iter().chain(new_line));
        call.allow(out.len(), 1)?;
        rest = &rest[next..];
    }
    Ok(Value::from_bytes([&out, rest].concat()))
}

fn spaced(call: &Call<'_, '_>, show: impl Fn(&Value) -> String) -> String {
    Vec::from_iter(call.arguments.iter().filter(|value| **value != Value::Nil).map(show)).join(" ")
}

fn indent(call: &Call<'_, '_>, start: &str) -> Result<String, String> {
    let (width, text) = (call.count(0)?, call.text(1)?);
    call.allow(text.split('\n').count(), width)?;
    let pad = " ".repeat(width);
    Ok([start, &pad, &text.replace('\n', &format!("\n{pad}"))].concat())
}

fn strings(value: &Value) -> Vec<String> {
    let items = if let Value::List(list) = value { &list[..] } else { std::slice::from_ref(value) };
    items.iter().filter(|item| **item != Value::Nil).map(stringified).collect()
}

/// A nil list of strings stays nil.
fn as_strings(original: &Value, strings: Vec<String>) -> Value {
    if original.is_nil() && original.type_name() == "[]string" { original.clone() } else { Value::strings(strings) }
}

/// An empty separator cuts between characters.
fn split(call: &Call<'_, '_>, position: usize, most: usize) -> Result<Vec<Value>, String> {
    let (separator, text) = (call.text(0)?, call.text(position)?);
    call.allow(text.matches(&*separator).count(), ENTRY_BYTES)?;
    Ok(match &*separator {
        "" if most == 0 => Vec::new(),
        "" => text.splitn(most.saturating_add(1), "").filter(|part| !part.is_empty()).map(Value::from).collect(),
        separator => text.splitn(most, separator).map(Value::from).collect(),
    })
}

fn numbered(parts: Vec<Value>) -> Map {
    Map::of_strings(parts.into_iter().enumerate().map(|(index, part)| (format!("_{index}").into(), part)))
}
