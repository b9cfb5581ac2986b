//! Go's literals.

use super::Term;

/// Reads the string or character that `source` starts with. Returns its text, and what follows it.
pub fn quoted(source: &str) -> Result<(String, &str), String> {
    if let Some(raw) = source.strip_prefix('`') {
        let (text, rest) = raw.split_once('`').ok_or("a ` is not closed")?;
        return Ok((text.replace('\r', ""), rest));
    }
    let mut chars = source.chars();
    let (quote, mut bytes) = (chars.next(), Vec::new());
    loop {
        match chars.next() {
            None | Some('\n') => return Err("a quote is not closed on its line".into()),
            c if c == quote => return Ok((String::from_utf8_lossy(&bytes).into(), chars.as_str())),
            Some('\\') => {
                let rest = escape(chars.as_str(), quote, &mut bytes);
                chars = rest
                    .ok_or("a string has an unknown escape. Write \\\\ for a backslash, or use `backquotes`")?
                    .chars();
            }
            Some(c) => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
}

fn escape<'a>(after: &'a str, quote: Option<char>, bytes: &mut Vec<u8>) -> Option<&'a str> {
    let sign = after.chars().next()?;
    let digits = |start: usize, count: usize, radix| {
        let digits = after.get(start..start + count).filter(|digits| !digits.starts_with('+'))?;
        Some((u32::from_str_radix(digits, radix).ok()?, &after[start + count..]))
    };
    let (code, rest) = match sign {
        'x' => digits(1, 2, 16)?,
        'u' => digits(1, 4, 16)?,
        'U' => digits(1, 8, 16)?,
        '0'..='7' => digits(0, 3, 8)?,
        _ if sign == '\\' || Some(sign) == quote => (sign.into(), &after[1..]),
        _ => (7 + "abtnvfr".find(sign)? as u32, &after[1..]),
    };
    match sign {
        'u' | 'U' => bytes.extend(char::from_u32(code)?.encode_utf8(&mut [0; 4]).bytes()),
        _ => bytes.push(code.try_into().ok()?),
    }
    Some(rest)
}

/// Reads the number that `source` starts with.
pub fn number(source: &str) -> Result<(Term, &str), String> {
    let is_part = |(at, c): &(usize, char)| {
        let is_sign = matches!(c, '+' | '-') && (*at == 0 || source[..*at].ends_with(['e', 'E']));
        c.is_ascii_alphanumeric() || matches!(c, '.' | '_') || is_sign
    };
    let (word, rest) =
        source.split_at(source.char_indices().find(|next| !is_part(next)).map_or(source.len(), |(at, _)| at));
    let digits = word.replace('_', "");
    let is_float = digits.contains(['.', 'e', 'E']);
    let term = integer(&digits).map(Term::Int).or_else(|| digits.parse().ok().filter(|_| is_float).map(Term::Float));
    Ok((term.ok_or_else(|| format!("{word:?} is not a number"))?, rest))
}

/// In base 2, 8, 10 or 16, by its prefix.
pub fn integer(text: &str) -> Option<i64> {
    let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    i64::from_str_radix(&[sign, digits].concat(), radix).ok().filter(|_| !digits.starts_with(['+', '-']))
}
