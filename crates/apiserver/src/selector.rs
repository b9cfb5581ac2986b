//! Label and field selectors.

pub use elevon_structural::selector::Labels;

/// One term of a field selector.
#[derive(Debug, PartialEq)]
pub struct FieldTerm {
    pub field: String,
    pub value: String,
    pub equal: bool,
}

pub fn parse_fields(text: &str) -> Result<Vec<FieldTerm>, String> {
    let mut escaped = false;
    let terms = text.split(|c| {
        let splits = c == ',' && !escaped;
        escaped = c == '\\' && !escaped;
        splits
    });
    let parse = |term: &str| {
        let (field, value) =
            term.split_once('=').ok_or_else(|| format!("invalid selector: '{text}'; can't understand '{term}'"))?;
        Ok(match field.strip_suffix('!') {
            Some(field) => FieldTerm { field: field.into(), value: unescape(value)?, equal: false },
            None => FieldTerm {
                field: field.into(),
                value: unescape(value.strip_prefix('=').unwrap_or(value))?,
                equal: true,
            },
        })
    };
    terms.filter(|term| !term.is_empty()).map(parse).collect()
}

fn unescape(value: &str) -> Result<String, String> {
    let mut chars = value.chars();
    let next = || match chars.next()? {
        '\\' => Some(match chars.next() {
            Some(c @ ('\\' | ',' | '=')) => Ok(c),
            other => Err(format!("invalid field selector: invalid escape sequence: \\{}", String::from_iter(other))),
        }),
        '=' => Some(Err("invalid field selector: unescaped character in value: 61".into())),
        c => Some(Ok(c)),
    };
    std::iter::from_fn(next).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_value_survives_escaping(value: String, equal: bool) {
            let escaped = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
            let terms = parse_fields(&format!("a.b{}={escaped},c==d", if equal { "" } else { "!" })).unwrap();
            prop_assert_eq!(&terms[0], &FieldTerm { field: "a.b".into(), value, equal });
            prop_assert_eq!(terms.len(), 2);
        }
    }
}
