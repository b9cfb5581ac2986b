use std::fmt;

use crate::FieldPath;

/// What is wrong with an object, where, and what to do about it.
///
/// One value feeds the condition, the event and the terminal; whoever shows it away from the object puts the object's
/// key in front. Fields are spelled as in the user's manifest, and no secret value is ever part of one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problem {
    pub field: FieldPath,
    pub what: String,
    pub fix: String,
}

impl Problem {
    pub fn new(what: impl Into<String>) -> Self {
        Self { what: what.into(), ..Self::default() }
    }

    #[must_use]
    pub fn at(self, field: FieldPath) -> Self {
        Self { field, ..self }
    }

    #[must_use]
    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: fix.into(), ..self }
    }

    /// Several, on one line.
    pub fn list(problems: &[Self]) -> String {
        problems.iter().map(Self::to_string).collect::<Vec<_>>().join("; ")
    }

    /// The message without the field.
    pub fn message(&self) -> String {
        match self.fix.as_str() {
            "" => self.what.clone(),
            fix => format!("{}. {fix}", self.what.trim_end_matches('.')),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        f.write_str(&self.message())
    }
}

impl std::error::Error for Problem {}
