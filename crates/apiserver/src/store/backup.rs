//! A backup is a compact copy of the database, taken in one transaction.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};
use serde_json::json;
use tempfile::NamedTempFile;

use super::keys::{Cipher, Keys};
use super::writer::Batch;
use super::{Action, DATABASE_FILE, EPOCH, Failure, KEY_FILE, Key, Layout, Parts, Record, Snapshot, Write};
use super::{format, lock_folder, snapshot};
use crate::{Error, files};

/// More writes a second than any store takes, so that a restored counter passes the original's.
const REVISIONS_PER_SECOND: u64 = 1_000_000;

/// A backup being written. It takes its name only once it is whole, and replaces nothing but another backup.
pub struct BackupFile {
    staged: NamedTempFile,
    path: PathBuf,
}

impl BackupFile {
    pub fn create(path: &Path) -> Result<Self, Error> {
        let is_backup = || format::connect(path).is_ok_and(|db| db.prepare("SELECT taken, key FROM backup").is_ok());
        if path.metadata().is_ok_and(|present| !present.is_file() || present.len() > 0 && !is_backup()) {
            return Err(Error::NotABackup(path.to_owned()));
        }
        Ok(Self { staged: files::stage(path).map_err(Error::file(path))?, path: path.to_owned() })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        std::io::Write::write_all(&mut self.staged, bytes).map_err(Error::file(&self.path))
    }

    pub fn finish(self) -> Result<(), Error> {
        files::publish(self.staged, &self.path).map_err(Error::file(&self.path))
    }
}

/// Copies the store in `data_dir` to `file`, whether or not a server is using it.
///
/// A key that lives in the data folder goes into the backup, which is otherwise useless once the folder is lost.
/// Returns whether it did.
pub fn backup(data_dir: &Path, file: &Path, include_key: bool) -> Result<bool, Error> {
    let source = data_dir.join(DATABASE_FILE);
    let db = open_existing(&source)?;
    let target = BackupFile::create(file)?;
    db.execute("VACUUM INTO ?", [target.staged.path().to_string_lossy()])?;

    let key_file = data_dir.join(KEY_FILE);
    let key = match include_key.then(|| std::fs::read(&key_file)) {
        Some(Err(cause)) if cause.kind() == ErrorKind::NotFound => None,
        other => other.transpose().map_err(Error::file(&key_file))?,
    };
    let copy = format::connect(target.staged.path())?;
    // A key that was left behind when the store's key moved out of the folder is of no use.
    let fits = |keys: Keys| {
        std::iter::once(&keys.current).chain(&keys.earlier).any(|key| format::fits(&copy, key) == Ok(true))
    };
    let key = key.map(|key| String::from_utf8_lossy(&key).into_owned());
    let key = key.filter(|text| Keys::parse(text, &key_file).is_ok_and(fits));
    copy.execute("CREATE TABLE backup AS SELECT unixepoch() AS taken, ? AS key", [&key])?;
    drop(copy);
    target.finish()?;
    Ok(key.is_some())
}

fn open_existing(path: &Path) -> Result<Connection, Error> {
    path.metadata().map_err(Error::file(path))?;
    let db = format::connect(path)?;
    if format::is_initialised(&db, path)? { Ok(db) } else { Err(Error::NotAStore(path.to_owned())) }
}

/// Makes `data_dir`, which must hold no store, a copy of the backup in `file`.
pub fn restore(file: &Path, data_dir: &Path, key_file: Option<&Path>) -> Result<(), Error> {
    let mut source = File::open(file).map_err(Error::file(file))?;
    let _lock = lock_folder(data_dir)?;
    let target = data_dir.join(DATABASE_FILE);
    // SQLite would replay a stray log into the restored file.
    if target.exists() || target.with_extension("db-wal").exists() {
        return Err(Error::NotEmpty(data_dir.to_owned()));
    }
    let mut staged = files::stage(&target).map_err(Error::file(data_dir))?;
    std::io::copy(&mut source, &mut staged).map_err(Error::file(file))?;
    let mut db = format::connect(staged.path())?;
    let (taken, packed_key) = verify(&db, file)?;

    let own_key_file = data_dir.join(KEY_FILE);
    let packed_key = packed_key.filter(|_| key_file.is_none());
    let key_file = key_file.unwrap_or(&own_key_file);
    let keys = packed_key.as_ref().map_or_else(|| Keys::read(key_file), |text| Keys::parse(text, file))?;
    db.execute_batch("PRAGMA secure_delete = ON; DROP TABLE backup;")?;
    format::unlock(&mut db, &keys, key_file)?;
    mark_restored(&mut db, &keys.current, taken, Timestamp::now())?;
    drop(db);

    if let Some(text) = packed_key {
        // Keys that are already there may be all that opens other backups, so they stay.
        let present = std::fs::read_to_string(&own_key_file).unwrap_or_default();
        let text = if present.is_empty() || present == text { text } else { format!("{text}\n{present}") };
        files::write(&own_key_file, text.as_bytes()).map_err(Error::file(&own_key_file))?;
    }
    files::publish(staged, &target).map_err(Error::file(&target))
}

/// When the backup was taken, and the key that it carries.
fn verify(db: &Connection, file: &Path) -> Result<(i64, Option<String>), Error> {
    if !format::is_initialised(db, file)? {
        return Err(Error::NotAStore(file.to_owned()));
    }
    let damaged = |detail: String| Error::Damaged { path: file.to_owned(), detail };
    let verdict: String =
        db.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0)).map_err(|e| damaged(e.to_string()))?;
    if verdict != "ok" {
        return Err(damaged(verdict));
    }
    let note = db.query_row("SELECT taken, key FROM backup", [], |row| row.try_into()).optional().ok().flatten();
    note.ok_or_else(|| damaged("it was not written by `elevon backup`".into()))
}

/// Moves the counter past anything that the original can have reached, and tells the controllers.
fn mark_restored(db: &mut Connection, cipher: &Cipher, taken: i64, now: Timestamp) -> Result<(), Failure> {
    let tx = db.transaction()?;
    let elapsed = (now.as_second() - taken).max(0).cast_unsigned();
    let epoch = snapshot::revision(&tx)? + (elapsed + 3600) * REVISIONS_PER_SECOND;
    tx.execute("REPLACE INTO revisions VALUES (?, ?)", params![EPOCH, epoch.cast_signed()])?;

    let key = Key::new("configmaps", elevon_model::SYSTEM_NAMESPACE, "restored");
    let at = crate::json::timestamp(now);
    let metadata = json!({"name": key.name(), "namespace": key.namespace(), "uid": crate::json::new_uid(), "creationTimestamp": at});
    let layout = Layout { version: "v1".into(), schema: 0 };
    let new = Record::new(key, layout, &json!({"metadata": metadata, "data": {"at": at}}))?;
    let action = match (Snapshot { db: &tx, cipher }).get(&new.key, Parts::Whole)? {
        Some(old) => Action::Replace { old: Arc::new(old), new },
        None => Action::Create(new),
    };
    let mut batch = Batch { tx: &tx, cipher, revision: epoch };
    let change = batch.apply(Write { action, guards: Vec::new() })?;
    batch.note_revisions(change.as_slice())?;
    Ok(tx.commit()?)
}
