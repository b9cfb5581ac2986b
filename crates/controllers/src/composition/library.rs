//! Compositions and revisions, parsed once for all the composites that follow them.

use std::{collections::HashMap, sync::Arc};

use elevon_compose::{Pipeline, Runtime, api::FUNCTION, revision::Recipe};
use elevon_model::{ObjectKey, Problem};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::reader::Reader;
use crate::cache::{Cached, hash};

/// For each revision, so that a function that hangs holds up only the composites that call it.
const CALLS_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Library(Mutex<HashMap<ObjectKey, Arc<Entry>>>);

pub struct Entry {
    pub recipe: Recipe,
    pub turns: Semaphore,
    source: Arc<Cached>,
    /// With a hash of the Functions that it was prepared for.
    pipeline: Mutex<Option<(u64, Prepared)>>,
}

type Prepared = Result<Arc<Pipeline>, String>;

impl Library {
    pub fn entry(&self, object: &Arc<Cached>) -> Arc<Entry> {
        let mut entries = self.0.lock();
        if let Some(entry) = entries.get(&object.key).filter(|it| it.source.intent == object.intent) {
            return entry.clone();
        }
        let (recipe, turns) = (Recipe::of(&object.value()), Semaphore::new(CALLS_AT_ONCE));
        let entry = Arc::new(Entry { recipe, turns, source: object.clone(), pipeline: Mutex::default() });
        entries.insert(object.key.clone(), entry.clone());
        entry
    }

    pub fn forget(&self, key: &ObjectKey) {
        self.0.lock().remove(key);
    }
}

impl Entry {
    pub fn uid(&self) -> &str {
        &self.source.uid
    }

    pub fn pipeline(&self, reader: &Reader) -> Prepared {
        let functions: Vec<_> = self.recipe.functions.iter().map(|name| reader.get(&function(name))).collect();
        let stamp = hash(Vec::from_iter(functions.iter().map(|it| it.as_ref().map(|it| it.intent))));
        let mut known = self.pipeline.lock();
        if let Some((_, prepared)) = known.as_ref().filter(|it| it.0 == stamp) {
            return prepared.clone();
        }
        let find = |name: &str| {
            Runtime::named(
                name,
                functions.iter().flatten().find(|it| *it.key.name == *name).map(|it| it.value()).as_ref(),
            )
        };
        let prepared = Pipeline::prepare(&self.source.value()["spec"], find).map(Arc::new);
        let prepared = prepared.map_err(|problems| Problem::list(&problems));
        known.insert((stamp, prepared)).1.clone()
    }
}

pub fn function(name: &str) -> ObjectKey {
    FUNCTION.group_kind().object(None, name)
}

pub fn recipes(entries: &[Arc<Entry>]) -> Vec<&Recipe> {
    entries.iter().map(|it| &it.recipe).collect()
}
