//! The entries of `metadata.managedFields`.

use std::{collections::HashMap, fmt};

use serde_json::{Map, Value};

use super::field_set::FieldSet;
use crate::{golang::quote, schema::list};

/// Beyond this many, the oldest updates are folded into one entry for each version.
const MAX_UPDATES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Apply,
    Update,
}

/// The fields are in the order by which entries are sorted.
#[derive(Clone, Debug)]
pub struct Entry {
    pub operation: Operation,
    pub time: String,
    pub manager: String,
    pub api_version: String,
    pub subresource: String,
    pub fields: FieldSet,
}

impl Entry {
    /// Whether both are the same owner. An applier stays itself when it moves to another version.
    pub fn is(&self, other: &Self) -> bool {
        (self.operation, &self.manager, &self.subresource) == (other.operation, &other.manager, &other.subresource)
            && (self.operation == Operation::Apply || self.api_version == other.api_version)
    }

    pub fn conflict_order(&self) -> (String, Operation, String) {
        (self.manager.clone(), self.operation, self.to_string())
    }

    fn order(&self) -> impl Ord {
        (self.operation, &self.time, &self.manager, &self.api_version, &self.subresource)
    }

    fn decode(entry: &Value) -> Option<Self> {
        let text = |name: &str| entry[name].as_str().unwrap_or_default().to_owned();
        Some(Self {
            operation: match entry["operation"].as_str().filter(|_| entry["fieldsType"] == "FieldsV1")? {
                "Apply" => Operation::Apply,
                "Update" => Operation::Update,
                _ => return None,
            },
            time: text("time"),
            manager: text("manager"),
            api_version: Some(text("apiVersion")).filter(|version| !version.is_empty())?,
            subresource: text("subresource"),
            fields: entry.get("fieldsV1").map_or_else(|| Some(FieldSet::default()), FieldSet::decode)?,
        })
    }

    fn encode(self) -> Value {
        let texts = [
            ("apiVersion", self.api_version),
            ("fieldsType", "FieldsV1".into()),
            ("manager", self.manager),
            ("operation", format!("{:?}", self.operation)),
            ("subresource", self.subresource),
            ("time", self.time),
        ];
        let texts =
            texts.into_iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| (name.into(), text.into()));
        texts.chain([("fieldsV1".into(), self.fields.encode())]).collect::<Map<_, _>>().into()
    }
}

/// Names the owner in a conflict.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quote(&self.manager))?;
        if !self.subresource.is_empty() {
            write!(f, " with subresource {}", quote(&self.subresource))?;
        }
        if self.operation == Operation::Update {
            write!(f, " using {}", self.api_version)?;
        }
        Ok(())
    }
}

/// None if any entry is malformed.
pub fn decode(managed_fields: &Value) -> Option<Vec<Entry>> {
    list(managed_fields).iter().map(Entry::decode).collect()
}

/// Takes the list out of an object.
pub fn take(object: &mut Value) -> Option<Value> {
    object.get_mut("metadata")?.as_object_mut()?.remove("managedFields")
}

/// Writes the entries that own something.
pub fn write(object: &mut Value, mut entries: Vec<Entry>) {
    entries.retain(|entry| !entry.fields.is_empty());
    entries.sort_by(|a, b| a.order().cmp(&b.order()));
    let metadata = object.as_object_mut().filter(|_| !entries.is_empty());
    if let Some(Value::Object(metadata)) = metadata.map(|object| object.entry("metadata").or_insert(Map::new().into()))
    {
        metadata.insert("managedFields".into(), entries.into_iter().map(Entry::encode).collect());
    }
}

/// Adds an update's fields to what its owner has already.
pub fn add(entries: &mut Vec<Entry>, mut entry: Entry) {
    if let Some(index) = entries.iter().position(|other| other.is(&entry)) {
        entry.fields = entry.fields.union(entries.swap_remove(index).fields);
    }
    entries.push(entry);
}

pub fn fold_old_updates(entries: &mut Vec<Entry>) {
    let mut updates: Vec<_> = entries.extract_if(.., |entry| entry.operation == Operation::Update).collect();
    updates.retain(|entry| !entry.fields.is_empty());
    updates.sort_by(|a, b| a.order().cmp(&b.order()));
    let mut excess = updates.len().saturating_sub(MAX_UPDATES);
    let mut oldest = HashMap::<String, Entry>::new();
    for update in updates {
        match oldest.get_mut(&update.api_version) {
            Some(folded) if excess > 0 => {
                let fields = std::mem::take(&mut folded.fields).union(update.fields);
                *folded = Entry { manager: "ancient-changes".into(), subresource: String::new(), fields, ..update };
                excess -= 1;
            }
            Some(_) => entries.push(update),
            None => drop(oldest.insert(update.api_version.clone(), update)),
        }
    }
    oldest.into_values().for_each(|entry| add(entries, entry));
}
