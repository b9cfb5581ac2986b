//! The one thread that writes. Whatever queued up during a commit shares the next one, and its one fsync.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};
use tokio::sync::oneshot;

use super::format::conceal;
use super::keys::Cipher;
use super::{Change, Failure, History, Key, Record, snapshot};

const MAX_BATCH: usize = 256;

/// A change that holds only if nothing it was computed from has moved.
pub struct Write {
    pub action: Action,
    /// Other objects, with the revisions that they must still have.
    pub guards: Vec<(Key, u64)>,
}

pub enum Action {
    Create(Record),
    Replace { old: Arc<Record>, new: Record },
    Delete(Arc<Record>),
}

/// The committed record, or `None` if another write came first.
pub type Outcome = Result<Option<Arc<Record>>, Failure>;
pub type Job = (Write, oneshot::Sender<Outcome>);
/// Told of each change after its commit, before any client is.
pub type Observer = Box<dyn Fn(&Change) + Send>;

pub struct Writer {
    pub db: Connection,
    pub cipher: Cipher,
    pub history: History,
    /// Held from the start of a commit until its changes are in the history.
    pub publishing: Arc<Mutex<()>>,
    pub observer: Observer,
}

impl Writer {
    pub fn run(mut self, jobs: &mpsc::Receiver<Job>) {
        while let Ok(first) = jobs.recv() {
            let (writes, replies): (Vec<_>, Vec<_>) =
                std::iter::once(first).chain(jobs.try_iter()).take(MAX_BATCH).unzip();
            let outcomes = self.commit(writes).inspect_err(|failure| tracing::error!("{failure}"));
            for (index, reply) in replies.into_iter().enumerate() {
                let outcome = outcomes.as_ref().map(|all| all[index].as_ref().map(|change| change.record.clone()));
                // The client may have gone; its write stands.
                let _ = reply.send(outcome.map_err(Failure::clone));
            }
        }
    }

    fn commit(&mut self, writes: Vec<Write>) -> Result<Vec<Option<Arc<Change>>>, Failure> {
        let tx = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut batch = Batch { tx: &tx, cipher: &self.cipher, revision: snapshot::revision(&tx)? };
        let outcomes = writes.into_iter().map(|write| batch.apply(write)).collect::<Result<Vec<_>, _>>()?;
        let changes: Vec<_> = outcomes.iter().flatten().cloned().collect();
        batch.note_revisions(&changes)?;

        let _publishing = self.publishing.lock();
        tx.commit()?;
        changes.iter().for_each(|change| (self.observer)(change));
        self.history.publish(&changes);
        Ok(outcomes)
    }
}

pub struct Batch<'a> {
    pub tx: &'a Transaction<'a>,
    pub cipher: &'a Cipher,
    pub revision: u64,
}

impl Batch<'_> {
    pub fn apply(&mut self, write: Write) -> Result<Option<Arc<Change>>, Failure> {
        let (before, mut record, deleted) = match write.action {
            Action::Create(new) => (None, new, false),
            Action::Replace { old, new } => (Some(old), new, false),
            Action::Delete(old) => (Some(old.clone()), Record::clone(&old), true),
        };
        if self.revision_of(&record.key)? != before.as_ref().map(|old| old.revision) {
            return Ok(None);
        }
        for (key, revision) in &write.guards {
            if self.revision_of(key)? != Some(*revision) {
                return Ok(None);
            }
        }
        self.revision += 1;
        record.revision = self.revision;

        let Key { resource, path } = &record.key;
        let meta = record.meta();
        let owners_before = before.as_ref().map(|old| old.meta().owner_references).unwrap_or_default();
        let owners_after = if deleted { &[] } else { &meta.owner_references[..] };
        if owners_before != owners_after {
            for owner in &owners_before {
                let forget = "DELETE FROM owners WHERE owner = ? AND resource = ? AND path = ?";
                self.tx.prepare_cached(forget)?.execute(params![owner.uid, resource, path])?;
            }
            for owner in owners_after {
                self.tx
                    .prepare_cached("REPLACE INTO owners VALUES (?, ?, ?)")?
                    .execute(params![owner.uid, resource, path])?;
            }
        }
        if deleted {
            self.tx
                .prepare_cached("DELETE FROM objects WHERE resource = ? AND path = ?")?
                .execute(params![resource, path])?;
        } else {
            self.put(&record, meta.deleting())?;
        }
        Ok(Some(Arc::new(Change { record: Arc::new(record), before, deleted })))
    }

    fn revision_of(&self, key: &Key) -> Result<Option<u64>, Failure> {
        let mut query = self.tx.prepare_cached("SELECT revision FROM objects WHERE resource = ? AND path = ?")?;
        Ok(query.query_row(params![key.resource, key.path], |row| row.get(0)).optional()?.map(i64::cast_unsigned))
    }

    fn put(&self, record: &Record, deleting: bool) -> Result<(), Failure> {
        let put = "INSERT INTO objects VALUES (?1, ?2, ?3, unixepoch(), ?4, ?5, ?6, ?7, ?8, ?9)
                   ON CONFLICT DO UPDATE SET revision = ?3, written = unixepoch(), deleting = ?4,
                   version = ?5, schema = ?6, summary = ?7, metadata = ?8, body = ?9";
        self.tx.prepare_cached(put)?.execute(params![
            record.key.resource,
            record.key.path,
            record.revision.cast_signed(),
            deleting,
            record.layout.version,
            record.layout.schema,
            record.summary,
            conceal(self.cipher, &record.key, "metadata", &record.metadata)?,
            conceal(self.cipher, &record.key, "body", &record.body)?,
        ])?;
        Ok(())
    }

    /// Records each resource's last change, and under the empty name the store's own revision.
    pub fn note_revisions(&self, changes: &[Arc<Change>]) -> Result<(), Failure> {
        let records = changes.iter().map(|change| &change.record);
        let last: HashMap<_, _> = records.flat_map(|r| [(&*r.key.resource, r.revision), ("", r.revision)]).collect();
        let mut note = self.tx.prepare_cached("REPLACE INTO revisions VALUES (?, ?)")?;
        for (resource, revision) in last {
            note.execute(params![resource, revision.cast_signed()])?;
        }
        Ok(())
    }
}
