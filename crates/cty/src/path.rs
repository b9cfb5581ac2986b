use std::fmt::Write;

/// One step from a value to a part of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    /// An attribute or nested block, named by the schema.
    Attribute(String),
    /// A key of a map, chosen by the user.
    Key(String),
    Index(usize),
}

impl Step {
    /// Plugins do not always tell a key from an attribute.
    pub(crate) fn leads_where(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Attribute(a) | Self::Key(a), Self::Attribute(b) | Self::Key(b)) => a == b,
            _ => self == other,
        }
    }
}

/// A path in the plugin's spelling, as in `rule[0].tags["team"]`.
pub fn display_path(path: &[Step]) -> String {
    path.iter().fold(String::new(), |mut text, step| {
        let _ = match step {
            Step::Attribute(name) if text.is_empty() => write!(text, "{name}"),
            Step::Attribute(name) => write!(text, ".{name}"),
            Step::Key(key) => write!(text, "[{key:?}]"),
            Step::Index(index) => write!(text, "[{index}]"),
        };
        text
    })
}

/// A value does not have the type that its place asks for. The value is left out, as it may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: expected {expected}", if path.is_empty() { "the value".into() } else { display_path(path) })]
pub struct Mismatch {
    pub path: Vec<Step>,
    pub expected: &'static str,
}

impl Mismatch {
    pub(crate) fn expected(expected: &'static str) -> Self {
        Self { path: Vec::new(), expected }
    }

    /// Paths are built while an error unwinds, so that success pays nothing for them.
    pub(crate) fn under(mut self, step: Step) -> Self {
        self.path.insert(0, step);
        self
    }
}
