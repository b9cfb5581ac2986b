use std::fmt;

use elevon_cty::{Mismatch, Step};
use elevon_model::Redactor;

/// Why a plugin did not do what was asked. Values that its schemas mark as secret are already redacted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub kind: FailureKind,
    /// Errors only, and at least one.
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// The plugin answered with errors, or a value did not fit its schema.
    Refused,
    /// The plugin did not accept its provider configuration. Paths lead into that configuration.
    Configuration,
    /// No process could be started, or the pool has shut down. Nothing was sent.
    Unavailable,
    /// The process ended during the call.
    Crashed,
    /// The call broke off, or its reply made no sense.
    Transport,
    Timeout,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub summary: String,
    pub detail: String,
    /// The attribute that it is about; empty if the plugin names none.
    pub path: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

impl Failure {
    pub fn new(kind: FailureKind, summary: impl fmt::Display) -> Self {
        let (summary, detail, path) = (summary.to_string(), String::new(), Vec::new());
        Self { kind, diagnostics: vec![Diagnostic { severity: Severity::Error, summary, detail, path }] }
    }

    /// Fails if any of `diagnostics` is an error.
    pub(crate) fn check(diagnostics: impl IntoIterator<Item = impl Into<Diagnostic>>) -> Result<(), Self> {
        let errors = diagnostics.into_iter().map(Into::into).filter(|it| it.severity == Severity::Error);
        let diagnostics: Vec<_> = errors.collect();
        if diagnostics.is_empty() { Ok(()) } else { Err(Self { kind: FailureKind::Refused, diagnostics }) }
    }

    /// Whether the plugin may have acted without saying so.
    pub fn is_outcome_unknown(&self) -> bool {
        matches!(self.kind, FailureKind::Crashed | FailureKind::Transport | FailureKind::Timeout)
    }

    #[must_use]
    pub fn redacted(mut self, secrets: &[String]) -> Self {
        self.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.redact(secrets));
        self
    }
}

impl From<Mismatch> for Failure {
    fn from(mismatch: Mismatch) -> Self {
        let mut failure = Self::new(FailureKind::Refused, format_args!("expected {}", mismatch.expected));
        failure.diagnostics[0].path = mismatch.path;
        failure
    }
}

impl Diagnostic {
    pub(crate) fn redact(&mut self, secrets: &[String]) {
        let redactor = Redactor::from_iter(secrets);
        (self.summary, self.detail) = (redactor.redact(&self.summary), redactor.redact(&self.detail));
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (summary, detail) = (self.summary.trim(), self.detail.trim());
        if detail.is_empty() || detail == summary { f.write_str(summary) } else { write!(f, "{summary}: {detail}") }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.diagnostics.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("; "))
    }
}

impl std::error::Error for Failure {}
