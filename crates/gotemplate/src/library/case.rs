//! Upper and lower case, and the spellings of identifiers.

use crate::{Function, functions};

pub const FUNCTIONS: &[Function] = functions! {
    "upper" (1..=1) Deep |call| String::from_iter(call.text(0)?.chars().map(upper));
    "lower" (1..=1) Deep |call| String::from_iter(call.text(0)?.chars().map(lower));
    "title" (1..=1) Deep |call| at_word_starts(&call.text(0)?, upper, |c| {
        if c.is_ascii() { !c.is_ascii_alphanumeric() && c != '_' } else { c.is_whitespace() }
    });
    "untitle" (1..=1) Deep |call| at_word_starts(&call.text(0)?, lower, char::is_whitespace);
    "swapcase" (1..=1) Deep |call| String::from_iter(call.text(0)?.chars().map(|c| if c.is_uppercase() { lower(c) } else { upper(c) }));
    "camelcase" (1..=1) Deep |call| camel(&call.text(0)?);
    "snakecase" (1..=1) Deep |call| connected(&call.text(0)?, '_');
    "kebabcase" (1..=1) Deep |call| connected(&call.text(0)?, '-');
};

/// Go maps one character to one, so `ß` stays.
fn upper(c: char) -> char {
    Some(c.to_uppercase()).filter(|mapped| mapped.len() == 1).and_then(|mut mapped| mapped.next()).unwrap_or(c)
}

fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

fn at_word_starts(text: &str, change: fn(char) -> char, is_gap: fn(char) -> bool) -> String {
    text.chars()
        .zip([' '].into_iter().chain(text.chars()))
        .map(|(c, before)| if is_gap(before) { change(c) } else { c })
        .collect()
}

fn is_connector(c: char) -> bool {
    c == '-' || c == '_' || c.is_whitespace()
}

/// One connector before each word goes, and a word's leading capitals become one.
fn camel(text: &str) -> String {
    let (mut out, mut has_word, mut is_in_capitals) = (String::new(), false, false);
    for (c, before) in text.chars().zip(['_'].into_iter().chain(text.chars())) {
        if is_connector(before) && !is_connector(c) {
            if std::mem::replace(&mut has_word, true) {
                out.pop();
            }
            is_in_capitals = c.is_uppercase();
            out.push(upper(c));
        } else {
            is_in_capitals &= c.is_uppercase();
            out.push(if is_in_capitals { lower(c) } else { c });
        }
    }
    // Sprig repeats the last character of a text that has no word.
    out.extend(text.chars().last().filter(|_| !has_word));
    out
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Capital,
    Small,
    Number,
    Connector,
    Punctuation,
    Other,
}

fn is_punctuation(c: char) -> bool {
    (c.is_ascii_punctuation() && !"$+<=>^`|~".contains(c))
        || matches!(c, '\u{2010}'..='\u{2027}' | '¡' | '¿' | '«' | '»')
}

fn class(c: char) -> Class {
    match c {
        _ if is_connector(c) => Class::Connector,
        _ if is_punctuation(c) => Class::Punctuation,
        _ if c.is_uppercase() => Class::Capital,
        _ if c.is_alphabetic() && !('\u{3400}'..='\u{9fcc}').contains(&c) => Class::Small,
        _ if c.is_numeric() => Class::Number,
        _ => Class::Other,
    }
}

/// `HTTPServer2` is `HTTP`, `Server` and `2`.
fn words(mut text: &str) -> Vec<(Class, &str)> {
    let mut words = Vec::new();
    while let Some(first) = text.chars().next() {
        let run =
            |start: usize, belongs: &dyn Fn(char) -> bool| text.len() - text[start..].trim_start_matches(belongs).len();
        let end = match class(first) {
            Class::Punctuation => run(0, &is_punctuation),
            Class::Capital => match run(0, &char::is_uppercase) {
                end if end == first.len_utf8() => run(end, &|c| class(c) == Class::Small),
                end if text[end..].starts_with(|c| class(c) == Class::Small) => text.floor_char_boundary(end - 1),
                end => end,
            },
            same => run(0, &|c| class(c) == same),
        };
        words.push((class(first), &text[..end]));
        text = &text[end..];
    }
    words
}

/// A number belongs to the small letters after it, as in `http_2xx`, and otherwise to the word before it.
fn connected(text: &str, connector: char) -> String {
    let words = words(text);
    let (mut out, mut is_after_number) = (String::new(), false);
    for (position, (class, word)) in words.iter().enumerate() {
        let before = position.checked_sub(1).map_or(Class::Connector, |before| words[before].0);
        let is_joined = match (before, class) {
            (Class::Connector | Class::Punctuation, _) | (_, Class::Connector | Class::Punctuation) => true,
            (_, Class::Small | Class::Number) if is_after_number => true,
            (_, Class::Number) => words.get(position + 1).is_none_or(|(next, _)| *next != Class::Small),
            _ => false,
        };
        is_after_number = *class == Class::Number || (is_after_number && *class == Class::Small);
        out.extend((!is_joined).then_some(connector));
        out.extend(word.chars().map(|c| if *class == Class::Connector { connector } else { lower(c) }));
    }
    out
}
