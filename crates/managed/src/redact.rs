use std::{cmp::Reverse, collections::BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};

/// Anything shorter is in ordinary text too often to hide, and too easy to guess to be worth it.
const SHORTEST: usize = 4;

/// Removes known secrets from text, since plugins and clouds repeat what they were sent.
#[derive(Clone, Default)]
pub struct Redactor {
    secrets: BTreeSet<String>,
}

impl Redactor {
    pub const MASK: &str = "(sensitive)";

    pub fn add(&mut self, secret: &str) {
        if secret.trim().len() >= SHORTEST {
            self.secrets.insert(secret.into());
        }
    }

    pub fn redact(&self, text: &str) -> String {
        let mut forms: Vec<_> = self.secrets.iter().flat_map(|secret| forms(secret)).collect();
        forms.sort_by_key(|form| Reverse(form.len()));
        // Marking bytes, rather than replacing in turn, also covers secrets that overlap.
        let mut hidden = vec![false; text.len()];
        for (start, found) in forms.iter().flat_map(|form| text.match_indices(form.as_str())) {
            hidden[start..start + found.len()].fill(true);
        }
        let mut clean = String::new();
        for (at, character) in text.char_indices() {
            match (hidden[at], at > 0 && hidden[at - 1]) {
                (false, _) => clean.push(character),
                (true, false) => clean.push_str(Self::MASK),
                (true, true) => {}
            }
        }
        clean
    }
}

/// The ways that a secret is spelled in an error: plain, quoted, in a URL, and inside base64 at any offset.
fn forms(secret: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(secret).to_string();
    let secret = secret.trim();
    let in_url = |space| {
        let escape = |byte: u8| match byte {
            b' ' => String::from(space),
            _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => char::from(byte).into(),
            _ => format!("%{byte:02X}"),
        };
        secret.bytes().map(escape).collect()
    };
    let in_base64 = (0..3).flat_map(|offset| {
        let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], secret.as_bytes()].concat());
        // The first and last digits also depend on the neighbouring bytes.
        let start = (offset * 4).div_ceil(3);
        [encoded[start..].to_owned(), encoded[start..(offset + secret.len()) * 4 / 3].to_owned()]
    });
    [secret.into(), quoted[1..quoted.len() - 1].into(), in_url("+"), in_url("%20")]
        .into_iter()
        .chain(in_base64)
        .collect()
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;

    use super::*;

    #[test]
    fn a_secret_is_hidden_however_it_is_spelled() {
        let mut redactor = Redactor::default();
        redactor.add("pa\"ss w/ord-1234\n");
        redactor.add("ok");
        assert_eq!(redactor.redact("bad pa\"ss w/ord-1234, ok"), "bad (sensitive), ok");
        assert_eq!(redactor.redact(r#"got "pa\"ss w/ord-1234\n""#), "got \"(sensitive)\"");
        assert_eq!(redactor.redact("?p=pa%22ss+w%2Ford-1234&"), "?p=(sensitive)&");
        for prefix in ["", "a", "ab"] {
            let header = BASE64_STANDARD.encode(format!("{prefix}pa\"ss w/ord-1234!"));
            let left = redactor.redact(&header).replace(Redactor::MASK, "");
            assert!(left.len() <= 8, "{left}");
        }
    }
}
