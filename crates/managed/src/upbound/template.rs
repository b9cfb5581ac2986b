//! The fact tables' templates.
//!
//! `{name}` is the external name, `{p.PATH}` a parameter, `{s.PATH}` a state attribute and `{c.KEY}` a setting. Filters
//! follow a bar, as in `{s.id|part(-1,/)}`; the last argument runs to the `)`. Of several alternatives the first with no
//! empty placeholder is used, else the last.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::Value;

use crate::json::{items, text};

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Template {
    One(String),
    Alternatives(Vec<String>),
}

/// Gives a placeholder's value, or null.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Value;

pub struct Rendered {
    /// With `<no value>` for each empty placeholder, as upstream's ids have it.
    pub text: String,
    pub complete: bool,
    /// An empty name, or an unmet `require`, leaves no result at all.
    pub void: bool,
}

impl From<&str> for Template {
    fn from(text: &str) -> Self {
        Self::One(text.into())
    }
}

impl Template {
    pub fn alternatives(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Alternatives(texts) => texts,
        }
    }

    /// The text, if no placeholder is empty.
    pub fn whole(&self, lookup: Lookup<'_>) -> Option<String> {
        self.render(lookup).filter(|it| it.complete && !it.text.is_empty()).map(|it| it.text)
    }

    pub fn render(&self, lookup: Lookup<'_>) -> Option<Rendered> {
        let mut last = None;
        for alternative in self.alternatives() {
            if last.insert(render(alternative, lookup)).complete {
                break;
            }
        }
        last.filter(|rendered| !rendered.void)
    }
}

fn render(mut template: &str, lookup: Lookup<'_>) -> Rendered {
    let mut rendered = Rendered { text: String::new(), complete: true, void: false };
    while let Some((before, (placeholder, rest))) =
        template.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        template = rest;
        rendered.text.push_str(before);
        let (variable, filters) = placeholder.split_once('|').unwrap_or((placeholder, ""));
        if let Some(wanted) = filters.strip_prefix("require(").and_then(|it| it.strip_suffix(')')) {
            rendered.void |= text(&lookup(variable)) != wanted;
            continue;
        }
        let value = filtered(lookup(variable), filters);
        rendered.complete &= !value.is_empty();
        rendered.void |= value.is_empty() && variable == "name";
        rendered.text.push_str(if value.is_empty() { "<no value>" } else { &value });
    }
    rendered.text.push_str(template);
    rendered
}

fn filtered(mut value: Value, mut filters: &str) -> String {
    while !filters.is_empty() {
        let (name, rest) = filters.split_at(filters.find(['(', '|']).unwrap_or(filters.len()));
        let (argument, rest) = rest.strip_prefix('(').and_then(|rest| rest.split_once(')')).unwrap_or(("", rest));
        filters = rest.get(1..).unwrap_or_default();
        value = filter(name, argument, &value).unwrap_or_default().into();
    }
    text(&value)
}

fn filter(name: &str, argument: &str, value: &Value) -> Option<String> {
    if name == "join" {
        return Some(items(value).iter().map(text).collect::<Vec<_>>().join(argument));
    }
    let value = Some(text(value)).filter(|value| !value.is_empty())?;
    let pair = argument.split_once(',');
    Some(match name {
        "part" => {
            let (position, separator) = pair?;
            let (pieces, position) = (value.split(separator).collect::<Vec<_>>(), position.parse::<isize>().ok()?);
            let from = if position < 0 { pieces.len() } else { 0 };
            (*pieces.get(from.checked_add_signed(position)?)?).into()
        }
        "head" => value.split(pair?.1).take(pair?.0.parse().ok()?).collect::<Vec<_>>().join(pair?.1),
        "trim" => value.strip_prefix(argument).unwrap_or(&value).into(),
        "replace" => value.replace(pair?.0, pair?.1),
        "lower" => value.to_lowercase(),
        "b64decode" => String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok()?,
        "crc32" => crc32fast::hash(value.as_bytes()).to_string(),
        "if_prefix" if value.starts_with(argument) => value,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn lookup(variable: &str) -> Value {
        json!({"name": "a,b|c", "s.id": "/X/y/z", "s.state": "ACTIVE", "p.list": ["p", "q"], "s.ca": "aGk="})[variable]
            .clone()
    }

    #[test]
    fn filters_and_alternatives() {
        for (template, expected) in [
            (json!("{s.id|part(-1,/)}"), Some("z")),
            (json!("{name|part(0,,)}:{name|part(1,|)}"), Some("a:c")),
            (json!("{s.id|head(3,/)|lower|trim(/)|replace(/,-)}"), Some("x-y")),
            (json!("{p.list|join(/)}{s.ca|b64decode}"), Some("p/qhi")),
            (json!("{s.state|crc32}"), Some("3152427908")),
            (json!("{name}{s.state|require(ACTIVE)}"), Some("a,b|c")),
            (json!("{name}{s.state|require(GONE)}"), None),
            (json!(["{s.id|if_prefix(arn)}", "{s.state}"]), Some("ACTIVE")),
            (json!("{p.missing}/{s.id|part(9,/)}"), Some("<no value>/<no value>")),
            (json!("x/{name|part(5,,)}"), None),
        ] {
            let rendered = Template::deserialize(&template).unwrap().render(&lookup).map(|it| it.text);
            assert_eq!(rendered.as_deref(), expected, "{template}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_value_is_never_read_as_a_template(value in "[{}|()a-c.é]{1,12}", noise in "[{}|(),a-cé-]{0,12}") {
            let lookup = |_: &str| Value::from(value.clone());
            prop_assert_eq!(Template::from("<{name}>").whole(&lookup), Some(format!("<{value}>")));
            Template::from(&*format!("{{name|part{noise}}}{noise}")).render(&lookup);
        }
    }
}
