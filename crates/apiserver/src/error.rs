//! Why a data folder cannot be opened, backed up or restored.

use std::path::{Path, PathBuf};

/// A failure outside any request. Each message names the fix.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another `elevon serve` is using the data folder {0}. Stop it, or choose another folder with --data-dir")]
    InUse(PathBuf),
    #[error("{path} has format {found}, and this Elevon reads up to format {supported}. Upgrade Elevon")]
    NewerFormat { path: PathBuf, found: i64, supported: i64 },
    #[error("{0} is not an Elevon store. Check the path, or restore from a backup with `elevon restore`")]
    NotAStore(PathBuf),
    #[error("{path} is damaged: {detail}. Use another copy")]
    Damaged { path: PathBuf, detail: String },
    #[error(
        "the encryption key {0} is missing, and the store's Secrets cannot be read without it. \
         Put the file back, or name it with --encryption-key-file"
    )]
    MissingKey(PathBuf),
    #[error(
        "no key in {0} is the one that the store's Secrets were encrypted with. \
         Add that key as another line of the file, or name the right file with --encryption-key-file"
    )]
    WrongKey(PathBuf),
    #[error("{path}: line {line} is not a key. Write one key a line, as `openssl rand -base64 32` prints it")]
    MalformedKey { path: PathBuf, line: usize },
    #[error("{0} already holds a store. Restore into an empty folder, or move that one away first")]
    NotEmpty(PathBuf),
    #[error("{0} exists and is not a backup, so it is left alone. Choose another name")]
    NotABackup(PathBuf),
    #[error("{flag}: {what}")]
    Setting { flag: &'static str, what: String },
    #[error("cannot use {path}: {cause}")]
    File { path: PathBuf, cause: std::io::Error },
    #[error("cannot use the store: {0}")]
    Store(#[from] crate::store::Failure),
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    #[error("cannot create the built-in objects: {0}")]
    Bootstrap(String),
}

impl Error {
    pub(crate) fn file(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }

    pub(crate) fn tls(cause: impl std::fmt::Display) -> Self {
        Self::Tls(cause.to_string())
    }
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Store(cause.into())
    }
}
