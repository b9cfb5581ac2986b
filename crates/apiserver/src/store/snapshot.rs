//! Reads. Everything read through one snapshot is from one revision.

use std::ops::ControlFlow;
use std::sync::Arc;

use rusqlite::{Connection, Params, Row, params};

use super::format::reveal;
use super::keys::Cipher;
use super::{Failure, Key, Layout, Record};

/// How much of each object to read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Parts {
    Metadata,
    Whole,
}

/// The paths of one resource from `from` up to, but not including, `until`.
#[derive(Debug, Clone)]
pub struct Range {
    pub resource: Arc<str>,
    pub from: String,
    pub until: String,
}

impl Range {
    /// A namespace's objects; everything, if the namespace is empty.
    pub fn of(resource: impl Into<Arc<str>>, namespace: &str) -> Self {
        // '0' follows '/', and no namespace begins with '~'.
        let (from, until) = match namespace {
            "" => (String::new(), "~".to_owned()),
            _ => (format!("{namespace}/"), format!("{namespace}0")),
        };
        Self { resource: resource.into(), from, until }
    }

    pub fn only(key: Key) -> Self {
        Self { resource: key.resource, until: format!("{}\0", key.path), from: key.path }
    }

    pub fn contains(&self, path: &str) -> bool {
        (self.from.as_str()..self.until.as_str()).contains(&path)
    }
}

pub struct Snapshot<'a> {
    pub(super) db: &'a Connection,
    pub(super) cipher: &'a Cipher,
}

pub(super) fn revision(db: &Connection) -> Result<u64, Failure> {
    let mut query = db.prepare_cached("SELECT revision FROM revisions WHERE resource = ''")?;
    Ok(query.query_row([], |row| row.get(0)).map(i64::cast_unsigned)?)
}

impl Snapshot<'_> {
    pub fn revision(&self) -> Result<u64, Failure> {
        revision(self.db)
    }

    pub fn get(&self, key: &Key, parts: Parts) -> Result<Option<Record>, Failure> {
        let mut found = None;
        self.scan(&Range::only(key.clone()), parts, |record| {
            found = Some(record);
            ControlFlow::Break(())
        })?;
        Ok(found)
    }

    /// Visits records in order until told to stop.
    pub fn scan(
        &self,
        range: &Range,
        parts: Parts,
        mut visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), Failure> {
        let mut query = self.db.prepare_cached(match parts {
            Parts::Metadata => {
                "SELECT path, revision, version, schema, summary, metadata FROM objects
                 WHERE resource = ? AND path >= ? AND path < ? ORDER BY path"
            }
            Parts::Whole => {
                "SELECT path, revision, version, schema, summary, metadata, body FROM objects
                 WHERE resource = ? AND path >= ? AND path < ? ORDER BY path"
            }
        })?;
        let mut rows = query.query(params![range.resource, range.from, range.until])?;
        while let Some(row) = rows.next()? {
            if visit(self.record(&range.resource, row, parts)?).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn record(&self, resource: &Arc<str>, row: &Row, parts: Parts) -> Result<Record, Failure> {
        let key = Key { resource: resource.clone(), path: row.get(0)? };
        Ok(Record {
            revision: row.get::<_, i64>(1)?.cast_unsigned(),
            layout: Layout { version: row.get(2)?, schema: row.get(3)? },
            summary: row.get(4)?,
            metadata: reveal(self.cipher, &key, "metadata", row.get(5)?)?,
            body: if parts == Parts::Whole { reveal(self.cipher, &key, "body", row.get(6)?)? } else { Vec::new() },
            key,
        })
    }

    pub fn count(&self, range: &Range, at_most: Option<u64>) -> Result<u64, Failure> {
        let query =
            "SELECT count(*) FROM (SELECT 1 FROM objects WHERE resource = ? AND path >= ? AND path < ? LIMIT ?)";
        let params = params![range.resource, range.from, range.until, at_most.map_or(-1, u64::cast_signed)];
        Ok(self.db.prepare_cached(query)?.query_row(params, |row| row.get(0)).map(i64::cast_unsigned)?)
    }

    fn keys(&self, query: &str, params: impl Params) -> Result<Vec<Key>, Failure> {
        let mut query = self.db.prepare_cached(query)?;
        let keys = query.query_map(params, |row| Ok(Key { resource: row.get(0)?, path: row.get(1)? }))?;
        Ok(keys.collect::<Result<_, _>>()?)
    }

    /// The objects of a range that nobody has asked to delete yet.
    pub fn undeleted(&self, range: &Range) -> Result<Vec<Key>, Failure> {
        let query = "SELECT resource, path FROM objects WHERE resource = ? AND path >= ? AND path < ? AND NOT deleting";
        self.keys(query, params![range.resource, range.from, range.until])
    }

    /// The resources that have objects in a namespace.
    pub fn resources_in(&self, namespace: &str) -> Result<Vec<Range>, Failure> {
        let Range { from, until, .. } = Range::of("", namespace);
        let query = "SELECT resource, '' FROM revisions WHERE EXISTS
                     (SELECT 1 FROM objects WHERE objects.resource = revisions.resource AND path >= ? AND path < ?)";
        Ok(self.keys(query, [from, until])?.into_iter().map(|key| Range::of(key.resource, namespace)).collect())
    }

    pub fn dependents_of(&self, owner_uid: &str) -> Result<Vec<Key>, Failure> {
        self.keys("SELECT resource, path FROM owners WHERE owner = ?", [owner_uid])
    }

    /// The objects that have an owner or are being deleted.
    pub fn collectable(&self) -> Result<Vec<Key>, Failure> {
        self.keys("SELECT resource, path FROM objects WHERE deleting UNION SELECT resource, path FROM owners", [])
    }

    pub fn written_before(&self, resource: &str, time: jiff::Timestamp) -> Result<Vec<Key>, Failure> {
        let query = "SELECT resource, path FROM objects WHERE resource = ? AND written < ?";
        self.keys(query, params![resource, time.as_second()])
    }
}
