//! Between the version that an object is stored in and the one that a client speaks.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::*;
use serde_json::{Value, json};

use super::{Builtin, Conversion, Kind, Versioned, definition};
use crate::api::Api;
use crate::json::{Json, new_uid};
use crate::status::{Result, Status};
use crate::store::{Key, Parts, Record};

/// Bounds the parsed trees that are alive at once.
const BATCH: usize = 100;
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(30);

const EVENT_FIELDS: [(&str, &str); 7] = [
    ("involvedObject", "regarding"),
    ("message", "note"),
    ("reportingComponent", "reportingController"),
    ("source", "deprecatedSource"),
    ("firstTimestamp", "deprecatedFirstTimestamp"),
    ("lastTimestamp", "deprecatedLastTimestamp"),
    ("count", "deprecatedCount"),
];

impl Versioned {
    /// The same objects under another `apiVersion`.
    pub fn sibling(&self, api_version: &str) -> Option<Versioned> {
        let events = [Builtin::Event, Builtin::NewEvent];
        if events.iter().any(|event| self.is(*event)) {
            return events.into_iter().map(Builtin::versioned).find(|event| event.api_version() == api_version);
        }
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        self.kind.at(version).filter(|_| group == self.group)
    }

    fn storage(&self) -> Versioned {
        if self.is(Builtin::NewEvent) { Builtin::Event.versioned() } else { self.kind.stored() }
    }
}

impl Api {
    /// The records as a client of this version sees them. Those stored that way already are not even parsed.
    pub async fn present(&self, kind: &Versioned, mut records: Vec<Arc<Record>>) -> Result<Vec<Arc<Record>>> {
        let mut misfits: Vec<_> = records.iter_mut().filter(|record| !kind.fits(record)).collect();
        for batch in misfits.chunks_mut(BATCH) {
            let objects = batch.iter().map(|record| self.as_stored(kind, record)).collect::<Result<_>>()?;
            for (record, object) in batch.iter_mut().zip(self.convert(kind, objects).await?) {
                let converted = Record::new(record.key.clone(), kind.layout(), &object)?;
                **record = Arc::new(Record { revision: record.revision, ..converted });
            }
        }
        Ok(records)
    }

    pub async fn decode(&self, kind: &Versioned, record: &Record) -> Result<Value> {
        self.convert_one(kind, self.as_stored(kind, record)?).await
    }

    pub async fn encode(&self, kind: &Versioned, key: Key, object: &Value) -> Result<Record> {
        let storage = kind.storage();
        let mut record = if kind.layout() == storage.layout() {
            Record::new(key, storage.layout(), object)?
        } else {
            let mut object = self.convert_one(&storage, object.clone()).await?;
            self.schema(&storage)?.apply_defaults(&mut object);
            Record::new(key, storage.layout(), &object)?
        };
        if kind.is(Builtin::Definition) {
            record.summary = Some(definition::summarise(object)?);
        }
        Ok(record)
    }

    /// The object in its stored version, brought up to that version's present schema.
    fn as_stored(&self, kind: &Versioned, record: &Record) -> Result<Value> {
        let storage = kind.storage();
        let mut object = record.value()?;
        object["apiVersion"] = storage.api_version_of(&record.layout.version).into();
        object["kind"] = kind.names.kind.as_str().into();
        if let Some(written) = storage.kind.at(&record.layout.version).filter(|written| !written.fits(record)) {
            let schema = self.schema(&written)?;
            schema.prune(&mut object);
            schema.apply_defaults(&mut object);
        }
        Ok(object)
    }

    pub async fn convert_one(&self, to: &Versioned, object: Value) -> Result<Value> {
        Ok(self.convert(to, vec![object]).await?.pop().unwrap_or_default())
    }

    async fn convert(&self, to: &Versioned, mut objects: Vec<Value>) -> Result<Vec<Value>> {
        let api_version = to.api_version();
        let mut foreign: Vec<_> = objects.iter_mut().filter(|object| object["apiVersion"] != api_version).collect();
        if foreign.is_empty() {
            return Ok(objects);
        }
        if to.conversion != Conversion::None {
            let originals = foreign.iter().map(|object| Value::clone(object)).collect();
            let failed = |why: String| {
                Status::new(
                    500,
                    "",
                    format_args!("conversion webhook for {api_version}, Kind={} failed: {why}", to.names.kind),
                )
            };
            let converted = match to.conversion {
                Conversion::Hook => self.hooks.convert(originals, &api_version).await,
                _ => Box::pin(self.call_webhook(to, originals, &api_version)).await,
            };
            let converted = converted.map_err(failed)?;
            if converted.len() != foreign.len() {
                return Err(failed(format!("it returned {} objects, expected {}", converted.len(), foreign.len())));
            }
            for (original, converted) in foreign.iter_mut().zip(converted) {
                accept(original, converted, &api_version).map_err(failed)?;
            }
        }
        for object in foreign {
            object["apiVersion"] = api_version.as_str().into();
            match to.builtin {
                Some(event) => rename_event_fields(object, event)?,
                None => drop(self.schema(to)?.prune(object)),
            }
        }
        Ok(objects)
    }

    async fn call_webhook(&self, kind: &Kind, objects: Vec<Value>, api_version: &str) -> Result<Vec<Value>, String> {
        let definition = self.definition(kind, Parts::Whole).and_then(|record| Ok(record.value()?));
        let webhook = definition.map_err(|status| status.message)?["spec"]["conversion"]["webhook"].take();
        let url = webhook["clientConfig"]["url"]
            .as_str()
            .ok_or("this server has no Services. Give the webhook a url, or run Elevon with --cluster")?;
        let trusted = BASE64_STANDARD.decode(webhook["clientConfig"]["caBundle"].text()).unwrap_or_default();
        let review_version =
            webhook["conversionReviewVersions"].texts().find(|known| ["v1", "v1beta1"].contains(known));
        let uid = new_uid();
        let review = json!({
            "apiVersion": format!("apiextensions.k8s.io/{}", review_version.unwrap_or("v1")),
            "kind": "ConversionReview",
            "request": {"uid": uid, "desiredAPIVersion": api_version, "objects": objects},
        });
        let request = self.outbound.client(&trusted)?.post(url).timeout(WEBHOOK_TIMEOUT).json(&review);
        let mut response = crate::outbound::json(request).await?.remove("response").ok_or("no response provided")?;
        match (response["uid"] == uid, response["result"]["status"].text(), response["result"]["message"].text()) {
            (false, ..) => Err(format!("expected response.uid={uid:?}, got {}", response["uid"])),
            (_, "Success", _) => serde_json::from_value(response["convertedObjects"].take()).map_err(|e| e.to_string()),
            (_, status, "") => Err(format!("response.result.status was '{status}', not 'Success'")),
            (_, _, message) => Err(message.into()),
        }
    }
}

/// Takes a converter's answer. Of the metadata it may change only labels and annotations.
fn accept(original: &mut Value, mut converted: Value, api_version: &str) -> Result<(), String> {
    if converted["apiVersion"] != api_version {
        return Err(format!("invalid groupVersion (expected {api_version}, received {})", converted["apiVersion"]));
    }
    let identity = ["/kind", "/metadata/name", "/metadata/namespace", "/metadata/uid"];
    if let Some(changed) = identity.iter().find(|field| converted.pointer(field) != original.pointer(field)) {
        return Err(format!("it changed {}", changed[1..].replace('/', ".")));
    }
    if let Some(malformed) = elevon_structural::meta::malformed(&converted).first() {
        return Err(malformed.to_string());
    }
    let mut metadata = original["metadata"].take();
    metadata.copy_from(&converted["metadata"], "labels");
    metadata.copy_from(&converted["metadata"], "annotations");
    converted["metadata"] = metadata;
    *original = converted;
    Ok(())
}

fn rename_event_fields(event: &mut Value, to: Builtin) -> Result<()> {
    for (core, new) in EVENT_FIELDS {
        let (from, into) = if to == Builtin::NewEvent { (core, new) } else { (new, core) };
        let value = event.remove(from);
        event.set(into, value);
    }
    to.shape().normalise(event).map(drop).map_err(Status::internal)
}
