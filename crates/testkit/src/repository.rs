use std::{fs, path::Path, process::Command};

use tempfile::TempDir;

use crate::{run, temp_dir};

/// A git repository with a working tree, on the branch `main`.
pub struct Repository(TempDir);

impl Repository {
    pub fn init() -> Self {
        let repository = Self(temp_dir());
        repository.git(&["init", "--quiet", "--initial-branch=main"]);
        repository
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// With none of this machine's settings.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env_remove("GIT_DIR")
            .current_dir(self.path());
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "gc.auto=0"]).args(arguments);
        run(&mut git, "").success().trim().into()
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path().join(file);
        fs::create_dir_all(path.parent().expect("a folder"))
            .and_then(|()| fs::write(path, content))
            .expect("write a file");
        self
    }

    /// Copies a file, or all that is in a folder, into the folder `to`.
    pub fn copy(&self, from: impl AsRef<Path>, to: &str) -> &Self {
        let (from, to) = (from.as_ref(), self.path().join(to));
        fs::create_dir_all(&to).expect("create a folder");
        let from = if from.is_dir() { from.join(".") } else { from.into() };
        run(Command::new("cp").arg("-R").arg(from).arg(&to), "").success();
        run(Command::new("chmod").args(["-R", "u+w"]).arg(to), "").success();
        self
    }

    /// Replaces text that must be there.
    #[track_caller]
    pub fn replace(&self, file: &str, old: &str, new: &str) -> &Self {
        let text = fs::read_to_string(self.path().join(file)).expect("read a file");
        assert!(text.contains(old), "{file} has no {old:?}");
        self.write(file, text.replace(old, new))
    }

    #[track_caller]
    pub fn remove(&self, path: &str) -> &Self {
        self.git(&["rm", "--quiet", "-r", path]);
        self
    }

    /// Commits everything, and returns the commit.
    pub fn commit(&self) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message=Change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Undoes the last commit with a new one, and returns that.
    pub fn revert(&self) -> String {
        self.git(&["revert", "--no-commit", "HEAD"]);
        self.commit()
    }

    /// A RootSync that looks here ten times a second. `more` goes into its spec, as the inside of a YAML flow map.
    pub fn root_sync(&self, name: &str, dir: &str, more: &str) -> String {
        self.sync("RootSync", "config-management-system", name, dir, more)
    }

    pub fn sync(&self, kind: &str, namespace: &str, name: &str, dir: &str, more: &str) -> String {
        format!(
            "---\napiVersion: configsync.gke.io/v1beta1\nkind: {kind}\nmetadata: {{name: {name}, namespace: {namespace}}}\n\
             spec: {{git: {{repo: '{}', branch: main, dir: '{dir}', auth: none, period: 100ms}}, {more}}}\n",
            self.path().display()
        )
    }
}
