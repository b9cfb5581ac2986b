//! Classifying a plan.

use std::collections::BTreeSet;

use crate::{Block, Step, Value};

/// One difference between a prior state and a planned one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: Vec<Step>,
    pub before: Value,
    pub after: Value,
    /// `before` or `after` is, or holds, a secret.
    pub sensitive: bool,
    pub forces_replacement: bool,
}

impl Block {
    /// The changes from `prior` to `planned`, in the order of their paths. None means that there is nothing to apply.
    ///
    /// A change names the leaf that differs, but a set, or a list whose length differs, is one change. A create or a
    /// delete lists the top-level attributes that are set. `requires_replace` is the plugin's answer, which also names
    /// paths whose value stays the same.
    pub fn changes(&self, prior: &Value, planned: &Value, requires_replace: &[Vec<Step>]) -> Vec<Change> {
        let is_update = !prior.is_null() && !planned.is_null();
        let mut changes = Vec::new();
        match (prior, planned) {
            (Value::Null, Value::Null) => {}
            (Value::Null, _) => compare(&self.empty_value(), planned, &mut Vec::new(), &mut changes),
            (_, Value::Null) => compare(prior, &self.empty_value(), &mut Vec::new(), &mut changes),
            _ => compare(prior, planned, &mut Vec::new(), &mut changes),
        }
        for value in [prior, planned] {
            self.visit_secrets(value, &mut |path, attribute, secret| {
                // No state shows that a write-only value has changed, so the plugin's word is all there is.
                let replaces = is_update && attribute.write_only && requires_replace.iter().any(|it| it == path);
                if replaces && changes.iter().all(|change| change.path != path) {
                    changes.push(Change { forces_replacement: true, ..Change::new(path, secret, secret) });
                }
                for change in &mut changes {
                    change.sensitive |=
                        change.path.starts_with(path) || (path.starts_with(&change.path) && !secret.is_null());
                }
            });
        }
        for path in requires_replace.iter().filter(|path| is_update && prior.at(path) != planned.at(path)) {
            for change in &mut changes {
                change.forces_replacement |= change.path.iter().zip(path).all(|(a, b)| a.leads_where(b));
            }
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        changes
    }
}

impl Change {
    fn new(path: &[Step], before: &Value, after: &Value) -> Self {
        let (path, before, after) = (path.to_vec(), before.clone(), after.clone());
        Self { path, before, after, sensitive: false, forces_replacement: false }
    }
}

fn compare(before: &Value, after: &Value, path: &mut Vec<Step>, changes: &mut Vec<Change>) {
    if before == after {
        return;
    }
    let mut descend = |step, before, after| {
        path.push(step);
        compare(before, after, path, changes);
        path.pop();
    };
    match (before, after) {
        (Value::Object(old), Value::Object(new)) | (Value::Map(old), Value::Map(new)) => {
            let step = if matches!(before, Value::Map(_)) { Step::Key } else { Step::Attribute };
            for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                descend(step(name.clone()), before.get(name), after.get(name));
            }
        }
        (Value::List(old), Value::List(new)) if old.len() == new.len() => {
            old.iter().zip(new).enumerate().for_each(|(index, (old, new))| descend(Step::Index(index), old, new));
        }
        _ => changes.push(Change::new(path, before, after)),
    }
}
