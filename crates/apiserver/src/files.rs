//! Files and folders that only their owner may read.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tempfile::NamedTempFile;

/// Begins the name of a file that is still being written.
pub const PARTIAL: &str = ".partial-";

/// Removes what a crash left half written.
pub fn remove_partial(folder: &Path) -> io::Result<()> {
    let mut partial =
        folder.read_dir()?.flatten().filter(|entry| entry.file_name().to_string_lossy().starts_with(PARTIAL));
    partial.try_for_each(|entry| std::fs::remove_file(entry.path()))
}

pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file that will become `path` once it is complete.
pub fn stage(path: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::with_prefix_in(PARTIAL, folder_of(path))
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
