//! The objects of a rollout, and the order that they go in.

use std::collections::HashMap;

use elevon_model::manifest::Manifest;
use elevon_model::{FieldPath, ObjectKey};
use elevon_sync::Stage;

use crate::input::Entry;

pub struct Target {
    pub manifest: Manifest,
    pub key: ObjectKey,
    pub api_version: String,
}

impl Target {
    fn new(manifest: Manifest) -> Result<Self, String> {
        let object = &manifest.object;
        let fault =
            |field: &FieldPath, what: &str| format!("{}:{}: {field}: {what}", manifest.file, manifest.line(field));
        if let Some(field) = manifest.duplicates.first() {
            return Err(fault(field, "is given twice. Remove one"));
        }
        // These become part of a URL, where an empty name would mean every object.
        for (field, max_parts) in [("apiVersion", 2), ("kind", 1), ("metadata.name", 1), ("metadata.namespace", 1)] {
            let path = FieldPath::dotted(field);
            let is_word = |part: &str| {
                !matches!(part, "" | "." | "..")
                    && !part.contains(['%', '?', '#'])
                    && part.chars().all(|c| c.is_ascii_graphic())
            };
            match path.get(object).filter(|value| !value.is_null() && *value != "").map(|value| value.as_str()) {
                None if field == "metadata.namespace" => {}
                None => return Err(fault(&path, "is missing. Every object needs apiVersion, kind and metadata.name")),
                Some(None) => return Err(fault(&path, "must be a string. Put it in quotes")),
                Some(Some(text)) if text.split('/').count() <= max_parts && text.split('/').all(is_word) => {}
                Some(Some(text)) => {
                    return Err(fault(&path, &format!("{text:?} is not valid. Use letters, digits, dots and dashes")));
                }
            }
        }
        let key = ObjectKey::of(object).ok_or_else(|| fault(&FieldPath::default(), "is not an object"))?;
        Ok(Self { api_version: object["apiVersion"].as_str().unwrap_or_default().into(), key, manifest })
    }

    pub fn stage(&self) -> Stage {
        Stage::of(&self.key.kind)
    }

    /// As in `network.yaml:12`.
    pub fn place(&self) -> String {
        format!("{}:{}", self.manifest.file, self.manifest.line(&FieldPath::default()))
    }
}

/// The distinct objects among `entries`, or everything that is wrong with them.
pub fn gather(entries: Vec<Entry>, default_namespace: &str) -> Result<Vec<Target>, Vec<String>> {
    let (mut targets, mut faults) = (Vec::<Target>::new(), Vec::new());
    let mut positions = HashMap::new();
    for entry in entries {
        let target = match entry.map_err(|error| error.to_string()).and_then(Target::new) {
            Ok(target) => target,
            Err(fault) => {
                faults.push(fault);
                continue;
            }
        };
        let key = &target.key;
        let full_key = key.kind.object(key.namespace.as_deref().or(Some(default_namespace)), &key.name);
        match targets.get(*positions.entry(full_key).or_insert(targets.len())) {
            None => targets.push(target),
            Some(first) if first.manifest.object == target.manifest.object => {}
            Some(first) => {
                faults.push(format!("{}: {key} is also at {}, and differs. Keep one", target.place(), first.place()))
            }
        }
    }
    if faults.is_empty() { Ok(targets) } else { Err(faults) }
}
