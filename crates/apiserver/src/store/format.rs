//! The database file: its tables, its format version and the check of its key.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, params};

use super::keys::{Cipher, Keys};
use super::{Failure, Key, SECRETS};
use crate::Error;

pub const FORMAT: i64 = 1;
/// "ELVN", so that another program's database is never taken for ours.
const APPLICATION_ID: i64 = 0x454c_564e;
const KEY_CHECK: &str = "key-check";

// In `objects` the large columns come last, so that reading the others skips their overflow pages.
const TABLES: &str = "
    CREATE TABLE objects (
        resource TEXT NOT NULL, path TEXT NOT NULL, revision INTEGER NOT NULL, written INTEGER NOT NULL,
        deleting INTEGER NOT NULL, version TEXT NOT NULL, schema INTEGER NOT NULL,
        summary BLOB, metadata BLOB NOT NULL, body BLOB NOT NULL, UNIQUE (resource, path));
    CREATE INDEX deleting ON objects (resource, path) WHERE deleting;
    CREATE TABLE owners (
        owner TEXT NOT NULL, resource TEXT NOT NULL, path TEXT NOT NULL,
        PRIMARY KEY (owner, resource, path)) WITHOUT ROWID;
    CREATE TABLE revisions (resource TEXT PRIMARY KEY, revision INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE sealed (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
    INSERT INTO revisions VALUES ('', 1);";

pub fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.busy_timeout(Duration::from_secs(10))?;
    Ok(db)
}

/// Whether the file holds a store that this version can read; `false` if it holds nothing yet.
pub fn is_initialised(db: &Connection, path: &Path) -> Result<bool, Error> {
    let header = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                  FROM pragma_application_id, pragma_user_version";
    match db.query_row(header, [], |row| <(i64, i64, i64)>::try_from(row)) {
        Ok((0, 0, 0)) => Ok(false),
        Ok((APPLICATION_ID, found, _)) if found > FORMAT => {
            Err(Error::NewerFormat { path: path.to_owned(), found, supported: FORMAT })
        }
        Ok((APPLICATION_ID, _, _)) => Ok(true),
        Ok(_) => Err(Error::NotAStore(path.to_owned())),
        Err(cause) => Err(match cause.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => Error::NotAStore(path.to_owned()),
            Some(ErrorCode::DatabaseCorrupt) => Error::Damaged { path: path.to_owned(), detail: cause.to_string() },
            _ => cause.into(),
        }),
    }
}

pub fn initialise(db: &mut Connection, cipher: &Cipher) -> Result<(), Failure> {
    let tx = db.transaction()?;
    tx.execute_batch(TABLES)?;
    tx.pragma_update(None, "application_id", APPLICATION_ID)?;
    tx.pragma_update(None, "user_version", FORMAT)?;
    write_sealed(&tx, cipher, KEY_CHECK, b"")?;
    Ok(tx.commit()?)
}

pub fn read_sealed(db: &Connection, cipher: &Cipher, name: &str) -> Result<Option<Vec<u8>>, Failure> {
    let value = db.query_row("SELECT value FROM sealed WHERE name = ?", [name], |row| row.get(0)).optional()?;
    value.map(|value| cipher.open(name, value)).transpose()
}

pub fn write_sealed(db: &Connection, cipher: &Cipher, name: &str, value: &[u8]) -> Result<(), Failure> {
    db.execute("REPLACE INTO sealed VALUES (?, ?)", params![name, cipher.seal(name, value)?])?;
    Ok(())
}

pub fn fits(db: &Connection, cipher: &Cipher) -> Result<bool, Failure> {
    match read_sealed(db, cipher, KEY_CHECK) {
        Err(Failure::Cipher) => Ok(false),
        other => other.map(|check| check.is_some()),
    }
}

/// Makes the first of `keys` the store's key, encrypting everything anew if another of them was.
pub fn unlock(db: &mut Connection, keys: &Keys, key_file: &Path) -> Result<(), Error> {
    if fits(db, &keys.current)? {
        return Ok(());
    }
    for earlier in &keys.earlier {
        if fits(db, earlier)? {
            rotate(db, earlier, &keys.current)?;
            tracing::info!("Secrets now use the first key of {}; the others can be removed", key_file.display());
            return Ok(());
        }
    }
    Err(Error::WrongKey(key_file.to_owned()))
}

fn rotate(db: &mut Connection, from: &Cipher, to: &Cipher) -> Result<(), Failure> {
    let tx = db.transaction()?;
    let texts = |query: &str| tx.prepare(query)?.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>();
    for name in texts("SELECT name FROM sealed")? {
        write_sealed(&tx, to, &name, &read_sealed(&tx, from, &name)?.unwrap_or_default())?;
    }
    for path in texts(&format!("SELECT path FROM objects WHERE resource = '{SECRETS}'"))? {
        let key = Key { resource: SECRETS.into(), path };
        let (metadata, body) = tx
            .prepare_cached("SELECT metadata, body FROM objects WHERE resource = ? AND path = ?")?
            .query_row([SECRETS, &key.path], |row| row.try_into())?;
        let anew = |column, sealed| conceal(to, &key, column, &reveal(from, &key, column, sealed)?).map(Vec::from);
        tx.prepare_cached("UPDATE objects SET metadata = ?, body = ? WHERE resource = ? AND path = ?")?
            .execute(params![anew("metadata", metadata)?, anew("body", body)?, SECRETS, key.path])?;
    }
    tx.commit()?;
    // What the old key could open must not linger in free pages or the log.
    Ok(db.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")?)
}

/// A column as it goes to disk. A Secret's metadata is encrypted too: kubectl copies the data into an annotation.
pub fn conceal<'a>(
    cipher: &Cipher,
    key: &Key,
    column: &str,
    plain: &'a [u8],
) -> Result<std::borrow::Cow<'a, [u8]>, Failure> {
    Ok(if &*key.resource == SECRETS { cipher.seal(&place(key, column), plain)?.into() } else { plain.into() })
}

pub fn reveal(cipher: &Cipher, key: &Key, column: &str, stored: Vec<u8>) -> Result<Vec<u8>, Failure> {
    if &*key.resource == SECRETS { cipher.open(&place(key, column), stored) } else { Ok(stored) }
}

fn place(key: &Key, column: &str) -> String {
    format!("{column} of {}", key.path)
}
