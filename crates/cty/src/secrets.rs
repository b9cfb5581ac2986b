//! Finding the parts of a value that must never be shown.

use crate::schema::Members;
use crate::{Attribute, Block, Nesting, Step, Value};

impl Block {
    /// The strings that sensitive and write-only attributes hold in `value`, sorted, without the empty one.
    pub fn secrets(&self, value: &Value) -> Vec<String> {
        let mut found = Vec::new();
        self.visit_secrets(value, &mut |_, _, secret| collect_strings(secret, &mut found));
        found.sort();
        found.dedup();
        found
    }

    /// `value` as a state may hold it.
    pub fn without_write_only(&self, value: &Value) -> Value {
        without_write_only(self.members(), value)
    }

    /// Calls `visit` for each sensitive or write-only attribute of `value`, even a null one.
    pub(crate) fn visit_secrets(&self, value: &Value, visit: &mut Visit) {
        visit_members(self.members(), value, &mut Vec::new(), visit);
    }
}

type Visit<'a> = dyn FnMut(&[Step], &Attribute, &Value) + 'a;

fn visit_members(members: Members, object: &Value, path: &mut Vec<Step>, visit: &mut Visit) {
    if !matches!(object, Value::Object(_)) {
        return;
    }
    for (name, attribute) in members.attributes {
        if attribute.sensitive || attribute.write_only {
            path.push(Step::Attribute(name.clone()));
            visit(path, attribute, object.get(name));
            path.pop();
        }
    }
    let attributes = members.attributes.iter().filter_map(|(name, it)| Some((name, it.nested.as_ref()?)));
    let attributes = attributes.map(|(name, it)| (name, it.nesting, it.members()));
    let blocks = members.blocks.iter().map(|(name, it)| (name, it.nesting, it.block.members()));
    for (name, nesting, members) in attributes.chain(blocks) {
        path.push(Step::Attribute(name.clone()));
        let mut descend = |step: Option<Step>, object| {
            let depth = path.len();
            path.extend(step);
            visit_members(members, object, path, visit);
            path.truncate(depth);
        };
        match (nesting, object.get(name)) {
            (Nesting::Single | Nesting::Group, object) => descend(None, object),
            (_, Value::Map(entries)) => entries.iter().for_each(|(key, it)| descend(Some(Step::Key(key.clone())), it)),
            (_, list) => list.elements().iter().enumerate().for_each(|(n, it)| descend(Some(Step::Index(n)), it)),
        }
        path.pop();
    }
}

fn collect_strings(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::String(text) if !text.is_empty() => found.push(text.clone()),
        _ => value.children().for_each(|child| collect_strings(child, found)),
    }
}

fn without_write_only(members: Members, object: &Value) -> Value {
    if !matches!(object, Value::Object(_)) {
        return object.clone();
    }
    members.object(
        |name, attribute| match &attribute.nested {
            _ if attribute.write_only => Value::Null,
            Some(nested) => nested.nesting.map(object.get(name), |it| without_write_only(nested.members(), it)),
            None => object.get(name).clone(),
        },
        |name, nested| nested.nesting.map(object.get(name), |it| without_write_only(nested.block.members(), it)),
    )
}
