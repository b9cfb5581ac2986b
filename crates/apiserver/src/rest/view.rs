//! The three forms of a reply: objects, their metadata alone, or a table.

use std::io::Write;
use std::sync::Arc;

use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::Call;
use super::list::Page;
use super::table::Table;
use crate::api::Api;
use crate::handler::Incoming;
use crate::json::Json;
use crate::kinds::{Builtin, Versioned};
use crate::reply::{self, JSON, Reply};
use crate::status::{Result, Status};
use crate::store::{Parts, Record};

const META: &str = "meta.k8s.io/v1";
const PARTIAL: &str = "PartialObjectMetadata";
const CHUNK_BYTES: usize = 128 << 10;

enum View {
    Objects,
    Metadata,
    Table(Box<Table>, Included),
}

/// How much of its object a row carries.
#[derive(Clone, Copy, PartialEq)]
enum Included {
    None,
    Metadata,
    Object,
}

pub struct Presenter {
    pub kind: Versioned,
    api_version: String,
    view: View,
}

impl Presenter {
    pub fn new(call: &Call, request: &Incoming) -> Result<Self> {
        let wanted = request.header("accept").split(',').find_map(|offer| {
            let mut parts = offer.split(';').map(str::trim);
            let is_json = matches!(parts.next()?, "" | "*/*" | "application/*" | JSON);
            let form = parts.clone().find_map(|part| part.strip_prefix("as=")).unwrap_or_default();
            let known =
                matches!(form, "Table" | PARTIAL | "PartialObjectMetadataList") && parts.any(|part| part == "v=v1");
            (is_json && (form.is_empty() || known)).then_some(form)
        });
        let view = match wanted {
            None => {
                return Err(Status::new(
                    406,
                    "NotAcceptable",
                    "only the following media types are accepted: application/json",
                ));
            }
            Some(_) if call.subresource == "scale" => View::Objects,
            Some("") => View::Objects,
            Some("Table") => {
                let included = match request.query.get("includeObject") {
                    "None" => Included::None,
                    "" | "Metadata" => Included::Metadata,
                    "Object" => Included::Object,
                    other => {
                        return Err(Status::bad_request(format_args!("unrecognized includeObject value: {other:?}")));
                    }
                };
                View::Table(Box::new(Table::new(&call.api, &call.kind)?), included)
            }
            Some(_) => View::Metadata,
        };
        Ok(Self { api_version: call.kind.api_version(), kind: call.kind.clone(), view })
    }

    pub fn of(self, kind: Versioned) -> Self {
        Self { kind, ..self }
    }

    pub fn parts(&self) -> Parts {
        match self.view {
            View::Metadata => Parts::Metadata,
            View::Table(_, included) if included != Included::Object && self.kind.is(Builtin::Definition) => {
                Parts::Metadata
            }
            _ => Parts::Whole,
        }
    }

    /// Converts the records, unless only their metadata is shown.
    pub async fn prepare(&self, api: &Api, records: Vec<Arc<Record>>) -> Result<Vec<Arc<Record>>> {
        if self.parts() == Parts::Metadata || records.iter().all(|record| self.kind.fits(record)) {
            return Ok(records);
        }
        Box::pin(api.present(&self.kind, records)).await
    }

    /// The `apiVersion` and `kind` of what `write_one` writes.
    pub fn type_of_one(&self) -> (&str, &str) {
        match self.view {
            View::Objects => (&self.api_version, &self.kind.names.kind),
            View::Metadata => (META, PARTIAL),
            View::Table(..) => (META, "Table"),
        }
    }

    pub fn write_one(&self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        if !matches!(self.view, View::Table(..)) {
            return Ok(record.write(Some(self.type_of_one()), self.parts() == Parts::Whole, out)?);
        }
        out.extend(self.head(&Page {
            records: Vec::new(),
            revision: record.revision,
            continue_token: None,
            remaining: None,
        }));
        self.write_item(record, out)?;
        out.extend(b"]}");
        Ok(())
    }

    fn write_item(&self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        let whole = |out: &mut Vec<u8>| record.write(Some((&self.api_version, &self.kind.names.kind)), true, out);
        let metadata = |out: &mut Vec<u8>| record.write(Some((META, PARTIAL)), false, out);
        match &self.view {
            // The items of a built-in kind's list do not repeat their kind.
            View::Objects if self.kind.builtin.is_some() => record.write(None, true, out)?,
            View::Objects => whole(out)?,
            View::Metadata => metadata(out)?,
            View::Table(table, included) => {
                let _ = write!(out, r#"{{"cells":{},"object":"#, table.cells(&record.value()?, jiff::Timestamp::now()));
                match included {
                    Included::None => out.extend(b"null"),
                    Included::Metadata => metadata(out)?,
                    Included::Object => whole(out)?,
                }
                out.push(b'}');
            }
        }
        Ok(())
    }

    /// A list up to its first item.
    fn head(&self, page: &Page) -> Vec<u8> {
        let mut metadata = json!({"resourceVersion": page.revision.to_string()});
        let always = (self.kind.builtin.is_none() && matches!(self.view, View::Objects)).then(String::new);
        metadata.set("continue", page.continue_token.clone().or(always).map(Into::into));
        metadata.set("remainingItemCount", page.remaining.map(Into::into));
        let (api_version, kind, items) = match &self.view {
            View::Objects => (&*self.api_version, &*self.kind.names.list_kind, r#""items""#.into()),
            View::Metadata => (META, "PartialObjectMetadataList", r#""items""#.into()),
            View::Table(table, _) => (META, "Table", format!(r#""columnDefinitions":{},"rows""#, table.definitions())),
        };
        format!(r#"{{"apiVersion":"{api_version}","kind":"{kind}","metadata":{metadata},{items}:["#).into_bytes()
    }

    /// Sends the page in pieces, letting go of each record as it is written.
    /// The user's slot is kept until then, which bounds the lists that nobody is reading.
    pub fn list(self, page: Page, slot: Option<OwnedSemaphorePermit>) -> Reply {
        let mut head = Some(self.head(&page));
        let mut records = Some(page.records.into_iter().enumerate());
        let chunks = std::iter::from_fn(move || {
            let (remaining, _held) = (records.as_mut()?, &slot);
            let mut chunk = head.take().unwrap_or_else(|| Vec::with_capacity(CHUNK_BYTES + CHUNK_BYTES / 8));
            while chunk.len() < CHUNK_BYTES {
                let Some((index, record)) = remaining.next() else {
                    records = None;
                    chunk.extend(b"]}\n");
                    break;
                };
                chunk.extend((index > 0).then_some(b','));
                if let Err(status) = self.write_item(&record, &mut chunk) {
                    return Some(Err(status));
                }
            }
            Some(Ok(chunk))
        });
        reply::stream(JSON, futures::stream::iter(chunks))
    }
}
