use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fmt, io};

use reqwest::Url;
use tokio::task::spawn_blocking;

use crate::{PluginAddress, conda, mirror, registry};

/// Where to look for plugins, in the order of the fields.
#[derive(Clone, Debug, Default)]
pub struct Finder {
    /// Mirrors, unpacked or packed.
    pub plugin_dirs: Vec<PathBuf>,
    /// Usually [`terraform_caches`].
    pub terraform_caches: Vec<PathBuf>,
    /// Elevon's cache. What is downloaded or unpacked goes to its folder `plugins`.
    pub cache_dir: PathBuf,
    /// Where to download from. Empty when offline.
    pub sources: Vec<Source>,
    /// A registry to ask in place of OpenTofu's.
    pub registry_url: Option<Url>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Registry,
    Conda,
}

/// What is going on while [`Finder::find`] takes its time. A plugin that is at hand reports nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Someone else is fetching the same plugin.
    Waiting,
    Downloading {
        done: u64,
        total: Option<u64>,
    },
    /// The source failed, and the next one will be tried.
    Skipped {
        source: Source,
        reason: String,
    },
    Installing {
        tool: &'static str,
    },
    Unpacking,
}

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error(
        "cannot find the plugin {plugin}: {}. Put it in a folder with `tofu providers mirror DIR`, and pass --plugin-dir DIR",
        reasons.join("; ")
    )]
    Nowhere { plugin: String, reasons: Vec<String> },
    #[error(
        "refusing the plugin {plugin}: {reason}. Try again, or check a copy yourself and pass it with --plugin-dir"
    )]
    Untrusted { plugin: String, reason: String },
    #[error("cannot unpack {}: {cause}. Replace it with a complete copy", archive.display())]
    Archive { archive: PathBuf, cause: io::Error },
    #[error("cannot write to {}: {cause}. Make room there, or set XDG_CACHE_HOME to a writable folder", folder.display())]
    Cache { folder: PathBuf, cause: io::Error },
}

/// Why one source did not deliver.
pub(crate) enum Miss {
    /// Another source may do better.
    Unavailable(String),
    /// What it sent failed a check. Someone should know, so no other source is tried.
    Untrusted(String),
    Cache(io::Error),
}

pub(crate) type Report<'a> = &'a (dyn Fn(Progress) + Sync);

impl Finder {
    /// The path of the plugin's executable. Any number of tasks and processes may ask at once.
    pub async fn find(&self, plugin: &PluginAddress, progress: impl Fn(Progress) + Sync) -> Result<PathBuf, FindError> {
        if let Some(executable) = self.find_unpacked(plugin) {
            return Ok(executable);
        }
        let archive = self.local_mirrors().find_map(|folder| mirror::packed(folder, plugin));
        if archive.is_none() && self.sources.is_empty() {
            return Err(self.nowhere(plugin, vec!["--offline forbids a download".into()]));
        }

        let in_cache = |cause| FindError::Cache { folder: self.cache(), cause };
        let release = mirror::release_folder(&self.cache(), plugin);
        let _lock = lock(&release.with_extension("lock"), &progress).await.map_err(in_cache)?;
        if let Some(executable) = self.find_unpacked(plugin) {
            return Ok(executable);
        }
        // A fixed name, so that what an interrupted attempt left is cleared by the next.
        let scratch = release.with_extension("partial");
        let _ = fs::remove_dir_all(&scratch);
        fs::create_dir(&scratch).map_err(in_cache)?;
        let fetched = match archive {
            Some(archive) => unpack(&archive, &scratch, plugin, &progress)
                .await
                .map_err(|cause| FindError::Archive { archive, cause }),
            None => self.download(plugin, &scratch, &progress).await,
        };
        let (cache, plugin) = (self.cache(), plugin.clone());
        let adopt = move || {
            let adopted = fetched.map(|executable| mirror::adopt(&executable, &cache, &plugin));
            let _ = fs::remove_dir_all(scratch);
            adopted
        };
        spawn_blocking(adopt).await.map_err(|error| in_cache(error.into()))??.map_err(in_cache)
    }

    /// The plugin's executable, if it is ready to run.
    pub fn find_unpacked(&self, plugin: &PluginAddress) -> Option<PathBuf> {
        self.local_mirrors().chain([&self.cache()]).find_map(|folder| mirror::unpacked(folder, plugin))
    }

    async fn download(
        &self,
        plugin: &PluginAddress,
        scratch: &Path,
        progress: Report<'_>,
    ) -> Result<PathBuf, FindError> {
        let mut reasons = Vec::new();
        for (position, &source) in self.sources.iter().enumerate() {
            let fetched = match source {
                Source::Registry => registry::fetch(plugin, self.registry_url.as_ref(), scratch, progress).await,
                Source::Conda => conda::install(plugin, scratch, progress).await,
            };
            match fetched {
                Ok(executable) => return Ok(executable),
                Err(Miss::Untrusted(reason)) => {
                    return Err(FindError::Untrusted { plugin: plugin.to_string(), reason });
                }
                Err(Miss::Cache(cause)) => return Err(FindError::Cache { folder: self.cache(), cause }),
                Err(Miss::Unavailable(reason)) => {
                    if position + 1 < self.sources.len() {
                        progress(Progress::Skipped { source, reason: reason.clone() });
                    }
                    reasons.push(reason);
                }
            }
        }
        Err(self.nowhere(plugin, reasons))
    }

    fn nowhere(&self, plugin: &PluginAddress, downloads: Vec<String>) -> FindError {
        let mut reasons: Vec<_> = (self.plugin_dirs.iter())
            .map(|folder| match mirror::versions(folder, plugin) {
                _ if !folder.is_dir() => format!("--plugin-dir {} is not a folder", folder.display()),
                versions if versions.is_empty() => format!("it is not in {}", folder.display()),
                versions => format!("{} has only {}", folder.display(), versions.join(", ")),
            })
            .collect();
        reasons.push("it is in no cache".into());
        reasons.extend(downloads);
        FindError::Nowhere { plugin: plugin.to_string(), reasons }
    }

    fn local_mirrors(&self) -> impl Iterator<Item = &PathBuf> {
        self.plugin_dirs.iter().chain(&self.terraform_caches)
    }

    fn cache(&self) -> PathBuf {
        self.cache_dir.join("plugins")
    }
}

/// Where Terraform, OpenTofu and conda keep this user's plugins. The current folder is left out on purpose: what lies
/// there may have come with someone else's repository.
pub fn terraform_caches() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let home = |path: &str| env::home_dir().map(|home| home.join(path));
    let data = |path: &str| variable("XDG_DATA_HOME").or(home(".local/share")).map(|data| data.join(path));
    let folders = [
        variable("TF_PLUGIN_CACHE_DIR"),
        home(".terraform.d/plugin-cache"),
        home(".terraform.d/plugins"),
        data("opentofu/plugins"),
        data("terraform/plugins"),
        variable("CONDA_PREFIX").map(|prefix| prefix.join("plugins")),
    ];
    folders.into_iter().flatten().collect()
}

pub(crate) async fn unpack(
    archive: &Path,
    scratch: &Path,
    plugin: &PluginAddress,
    progress: Report<'_>,
) -> io::Result<PathBuf> {
    progress(Progress::Unpacking);
    let (archive, into, plugin) = (archive.to_owned(), scratch.join("unpacked"), plugin.clone());
    spawn_blocking(move || mirror::unpack(&archive, &into, &plugin)).await?
}

async fn lock(path: &Path, progress: Report<'_>) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let file = File::create(path)?;
    if file.try_lock().is_ok() {
        return Ok(file);
    }
    progress(Progress::Waiting);
    spawn_blocking(move || file.lock().map(|()| file)).await?
}

impl FromStr for Source {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.trim() {
            "registry" => Ok(Self::Registry),
            "conda" => Ok(Self::Conda),
            _ => Err("the sources are `registry` and `conda`"),
        }
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Waiting => f.write_str("waiting for another download of it"),
            Self::Downloading { .. } => f.write_str("downloading from the registry"),
            Self::Skipped { source: Source::Registry, reason } => write!(f, "{reason}; trying conda-forge"),
            Self::Skipped { source: Source::Conda, reason } => write!(f, "{reason}; trying the registry"),
            Self::Installing { tool } => write!(f, "installing from conda-forge with {tool}"),
            Self::Unpacking => f.write_str("unpacking"),
        }
    }
}
