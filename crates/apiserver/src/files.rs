//! Files and folders that only their owner may read.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tempfile::NamedTempFile;

pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file that will become `path` once it is complete.
pub fn stage(path: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::with_prefix_in(".partial-", folder_of(path))
}

/// Gives a staged file its name, durably: after a crash `path` is whole or untouched.
pub fn publish(staged: NamedTempFile, path: &Path) -> io::Result<()> {
    staged.as_file().sync_all()?;
    staged.persist(path)?;
    File::open(folder_of(path))?.sync_all()
}

pub fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut staged = stage(path)?;
    staged.write_all(content)?;
    publish(staged, path)
}
