//! Folders of plugins, laid out as Terraform lays out its mirrors and caches. Our own cache is one.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::PluginAddress;
use crate::address::platform;

/// The largest plugin that we know unpacks to 1.3 GB.
pub const MAX_PLUGIN_BYTES: u64 = 8 << 30;

fn target() -> String {
    let (os, arch) = platform();
    format!("{os}_{arch}")
}

fn plugin_folders(mirror: &Path, plugin: &PluginAddress) -> impl Iterator<Item = PathBuf> {
    plugin.mirror_hosts().into_iter().map(move |host| mirror.join(host).join(plugin.namespace()).join(plugin.name()))
}

/// Where this release belongs in an unpacked mirror.
pub fn release_folder(mirror: &Path, plugin: &PluginAddress) -> PathBuf {
    let version = plugin.version().to_string();
    [
        mirror,
        plugin.host().as_ref(),
        plugin.namespace().as_ref(),
        plugin.name().as_ref(),
        version.as_ref(),
        target().as_ref(),
    ]
    .iter()
    .collect()
}

/// The executable, in its place in the mirror, or at the top under the name that its archive gave it.
pub fn unpacked(mirror: &Path, plugin: &PluginAddress) -> Option<PathBuf> {
    let loose = format!("{}_v{}", plugin.program(), plugin.version());
    plugin_folders(mirror, plugin)
        .find_map(|folder| executable_in(&folder.join(plugin.version().to_string()).join(target()), plugin))
        .or_else(|| [mirror.join(format!("{loose}_x5")), mirror.join(loose)].into_iter().find(|path| path.is_file()))
}

/// The archive, in its place in the mirror or at the top.
pub fn packed(mirror: &Path, plugin: &PluginAddress) -> Option<PathBuf> {
    let name = format!("{}_{}_{}.zip", plugin.program(), plugin.version(), target());
    plugin_folders(mirror, plugin).chain([mirror.into()]).map(|folder| folder.join(&name)).find(|path| path.is_file())
}

/// The versions of the plugin that the mirror holds unpacked for this machine.
pub fn versions(mirror: &Path, plugin: &PluginAddress) -> Vec<String> {
    let releases = plugin_folders(mirror, plugin).flat_map(fs::read_dir).flatten().flatten();
    let usable = releases.filter(|release| executable_in(&release.path().join(target()), plugin).is_some());
    usable.map(|release| release.file_name().to_string_lossy().into()).collect()
}

fn executable_in(folder: &Path, plugin: &PluginAddress) -> Option<PathBuf> {
    let entries = fs::read_dir(folder).ok()?.flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&plugin.program()));
    named.map(|entry| entry.path()).filter(|path| path.is_file()).min()
}

/// Unpacks `archive` into the new folder `into`, and returns the executable.
pub fn unpack(archive: &Path, into: &Path, plugin: &PluginAddress) -> io::Result<PathBuf> {
    let mut archive = zip::ZipArchive::new(File::open(archive)?)?;
    if archive.decompressed_size().is_some_and(|size| size > MAX_PLUGIN_BYTES.into()) {
        return Err(io::Error::other(format!("it unpacks to more than {} GiB", MAX_PLUGIN_BYTES >> 30)));
    }
    archive.extract(into)?;
    let missing = || io::Error::other(format!("it holds no {}", plugin.program()));
    let executable = executable_in(into, plugin).ok_or_else(missing)?;
    fs::set_permissions(&executable, Permissions::from_mode(0o755))?;
    Ok(executable)
}

/// Moves the folder of `executable` into `mirror` in one step, so that nobody finds half a plugin.
pub fn adopt(executable: &Path, mirror: &Path, plugin: &PluginAddress) -> io::Result<PathBuf> {
    let folder = release_folder(mirror, plugin);
    File::open(executable)?.sync_all()?;
    fs::create_dir_all(&folder)?;
    fs::remove_dir_all(&folder)?;
    fs::rename(executable.parent().ok_or(io::ErrorKind::NotFound)?, &folder)?;
    executable_in(&folder, plugin).ok_or(io::ErrorKind::NotFound.into())
}
