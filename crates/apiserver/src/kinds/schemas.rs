//! Compiled schemas of custom kinds: loaded on first use, and dropped when others need the room.

use std::collections::HashMap;
use std::sync::Arc;

use elevon_structural::Schema;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Kind, Versioned};
use crate::api::Api;
use crate::status::{Result, Status};
use crate::store::{Parts, Record};

/// Counted in the JSON that the schemas were compiled from, which is mostly descriptions that they do not keep.
const BUDGET_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Schemas(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    entries: HashMap<(Arc<str>, i64), Entry>,
    bytes: usize,
    clock: u64,
}

struct Entry {
    schema: Arc<Schema>,
    bytes: usize,
    used: u64,
}

impl Cache {
    fn get(&mut self, key: &(Arc<str>, i64)) -> Option<Arc<Schema>> {
        let entry = self.entries.get_mut(key)?;
        self.clock += 1;
        entry.used = self.clock;
        Some(entry.schema.clone())
    }

    fn insert(&mut self, key: (Arc<str>, i64), schema: Arc<Schema>, bytes: usize) {
        while self.bytes + bytes > BUDGET_BYTES
            && let Some(oldest) = self.entries.iter().min_by_key(|(_, entry)| entry.used).map(|(key, _)| key.clone())
        {
            self.bytes -= self.entries.remove(&oldest).map_or(0, |entry| entry.bytes);
        }
        self.bytes += bytes;
        self.bytes -=
            self.entries.insert(key, Entry { schema, bytes, used: self.clock }).map_or(0, |entry| entry.bytes);
    }
}

impl Schemas {
    pub fn loaded(&self) -> usize {
        self.0.lock().entries.len()
    }
}

impl Api {
    pub fn schema(&self, kind: &Versioned) -> Result<Arc<Schema>> {
        if let Some(builtin) = kind.builtin {
            return Ok(builtin.schema());
        }
        let key = (kind.resource.clone(), kind.version().schema);
        if let Some(schema) = self.schemas.0.lock().get(&key) {
            return Ok(schema);
        }
        let definition = self.definition(kind, Parts::Whole)?;
        let (source, bytes) = source(&definition, &kind.version().name)?;
        let schema = Arc::new(Schema::compile(&source));
        // A definition that has changed meanwhile may no longer have this fingerprint.
        if definition.revision == kind.revision {
            self.schemas.0.lock().insert(key, schema.clone(), bytes);
        }
        Ok(schema)
    }

    pub fn definition(&self, kind: &Kind, parts: Parts) -> Result<Arc<Record>> {
        self.store.get(&kind.definition_key(), parts)?.ok_or_else(Status::no_such_path)
    }
}

/// One version's `openAPIV3Schema` and its size, without parsing the others'.
pub fn source(definition: &Record, version: &str) -> Result<(Value, usize)> {
    #[derive(Deserialize)]
    struct Definition<'a> {
        #[serde(borrow)]
        spec: Spec<'a>,
    }
    #[derive(Deserialize)]
    struct Spec<'a> {
        #[serde(borrow)]
        versions: Vec<Version<'a>>,
    }
    #[derive(Deserialize)]
    struct Version<'a> {
        name: &'a str,
        schema: &'a RawValue,
    }

    let text = definition.body_text()?;
    let Definition { spec } = serde_json::from_slice(&text)?;
    let schema =
        spec.versions.iter().find(|known| known.name == version).ok_or_else(Status::no_such_path)?.schema.get();
    Ok((serde_json::from_str::<Value>(schema)?["openAPIV3Schema"].take(), schema.len()))
}
