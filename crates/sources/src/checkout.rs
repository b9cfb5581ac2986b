//! A tree of someone else's files. Nothing outside it can be read through it, by a path or by a link.

use std::fs;
use std::path::{Component, Path, PathBuf};

use elevon_model::manifest::is_manifest;

use crate::{MAX_FILES, MAX_SOURCE_BYTES, RenderError, SourceError, kustomize};

/// They hold the settings of a forge, in YAML.
const SKIPPED: [&str; 4] = [".git", ".github", ".gitlab", ".gitlab-ci.yml"];

#[derive(Clone)]
pub struct Checkout {
    root: PathBuf,
    /// Whether the files are a copy of ours, which we may change.
    pub(crate) is_copy: bool,
}

/// A path that starts at the folder that was read, and its content.
type File = (String, Vec<u8>);

/// What a folder of a source declares.
pub struct Rendered {
    pub files: Vec<File>,
    /// Whether a program made the files.
    pub is_built: bool,
    pub has_system_folder: bool,
}

impl Checkout {
    pub fn open(root: &Path) -> Result<Self, SourceError> {
        let root = root.canonicalize().map_err(|error| SourceError::new(format!("{}: {error}", root.display())))?;
        Ok(Self { root, is_copy: false })
    }

    pub(crate) fn of_copy(root: &Path) -> Result<Self, SourceError> {
        Ok(Self { is_copy: true, ..Self::open(root)? })
    }

    /// The output of Kustomize if `dir` has a kustomization, and else its manifests at any depth. A leading slash stands
    /// for the top of the source.
    pub async fn render(&self, dir: &str) -> Result<Rendered, RenderError> {
        let missing = || SourceError(format!("the source has no folder {dir}. Restore it, or change `dir`"));
        let found = self.resolve(&self.root, dir.trim_start_matches('/'));
        let folder =
            found.and_then(|it| it.filter(|it| it.is_dir()).ok_or_else(missing)).map_err(RenderError::Unreadable)?;
        let has_system_folder = folder.join("system").is_dir();
        if let Some(name) = kustomize::file_in(&folder) {
            let bytes = kustomize::build(self, &folder).await.map_err(RenderError::Build)?;
            return Ok(Rendered { files: vec![(name.into(), bytes)], is_built: true, has_system_folder });
        }
        let mut walk = Walk { checkout: self.clone(), files: Vec::new(), entries: 0, bytes: 0 };
        let read = tokio::task::spawn_blocking(move || walk.visit(&mut vec![folder], "").map(|()| walk.files)).await;
        let files = read.map_err(SourceError::new).flatten().map_err(RenderError::Unreadable)?;
        Ok(Rendered { files, is_built: false, has_system_folder })
    }

    /// Where `path` really leads from `base`, or `None` if nothing is there.
    pub(crate) fn resolve(&self, base: &Path, path: impl AsRef<Path>) -> Result<Option<PathBuf>, SourceError> {
        // `..` is taken away first, as Kustomize does.
        let mut plain = PathBuf::new();
        for component in base.join(&path).components() {
            match component {
                Component::ParentDir => _ = plain.pop(),
                other => plain.push(other),
            }
        }
        // What a dangling link points at must get the same answer as what exists, or it could be probed for.
        let is_dangling = |it: &Path| it.is_symlink() && !it.exists();
        let real = plain.ancestors().find_map(|it| it.canonicalize().ok()).unwrap_or_default();
        if !plain.starts_with(&self.root) || !real.starts_with(&self.root) || plain.ancestors().any(is_dangling) {
            let shown = Path::new(&self.show(base)).join(path);
            return Err(SourceError::new(format!(
                "{} leads outside the source, as a path, a link or a submodule. Keep the files in the source itself",
                shown.display()
            )));
        }
        Ok(plain.exists().then_some(real))
    }

    /// A path as the source's author knows it.
    pub(crate) fn show(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }

    pub(crate) fn hide_root(&self, error: SourceError) -> SourceError {
        let root = self.root.display().to_string();
        SourceError(error.0.replace(&format!("{root}/"), "").replace(&root, "."))
    }
}

struct Walk {
    checkout: Checkout,
    files: Vec<File>,
    entries: usize,
    bytes: u64,
}

impl Walk {
    /// Reads the last of `open`. The others are the folders around it, which a link must not lead back to.
    fn visit(&mut self, open: &mut Vec<PathBuf>, prefix: &str) -> Result<(), SourceError> {
        let folder = open.last().cloned().unwrap_or_default();
        let mut entries = fs::read_dir(&folder)?.collect::<Result<Vec<_>, _>>()?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let name = entry.file_name().to_string_lossy().into_owned();
            self.entries += 1;
            if self.entries > MAX_FILES {
                return Err(SourceError::too_many_files());
            }
            let (mut real, mut kind) = (entry.path(), entry.file_type()?);
            if SKIPPED.contains(&name.as_str()) || !(is_manifest(&real) || kind.is_dir() || kind.is_symlink()) {
                continue;
            }
            if kind.is_symlink() {
                let Some(target) = self.checkout.resolve(&folder, entry.file_name())? else { continue };
                (kind, real) = (target.metadata()?.file_type(), target);
            }
            if kind.is_dir() && !open.contains(&real) {
                open.push(real);
                self.visit(open, &format!("{prefix}{name}/"))?;
                open.pop();
            } else if kind.is_file() && is_manifest(&entry.path()) {
                self.bytes += real.metadata()?.len();
                if self.bytes > MAX_SOURCE_BYTES {
                    return Err(SourceError::too_large("the source"));
                }
                self.files.push((format!("{prefix}{name}"), fs::read(real)?));
            }
        }
        Ok(())
    }
}
