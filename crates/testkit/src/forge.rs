use std::{fs, net::TcpStream, path::PathBuf, process::Command, time::Duration};

use tempfile::TempDir;

use crate::{Process, Repository, free_port, programs, temp_dir};

/// A server for sources: the real `git http-backend`, a small OCI registry, a chart repository, and the token
/// endpoints of GitHub and Google. Everything wants [`Self::PASSWORD`], which is also what those endpoints hand out.
///
/// Its folder has `images/NAME/TAG/` with one gzipped tar for each layer, `charts/`, and the keys `authority.pem` and
/// `app.pem`. An image whose name starts with `charts/` is a Helm chart.
pub struct Forge {
    process: Process,
    folder: TempDir,
    ports: [u16; 2],
}

impl Forge {
    pub const PASSWORD: &str = "only-for-the-forge";

    pub fn start() -> Self {
        let (folder, ports) = (temp_dir(), [free_port(), free_port()]);
        let mut python = Command::new(programs::python());
        python.args(["-c", include_str!("forge.py"), Self::PASSWORD]).args(ports.map(|it| it.to_string()));
        let mut process = Process::spawn(python.current_dir(&folder));
        process
            .wait_until(Duration::from_secs(60), "the forge to listen", || TcpStream::connect(("127.0.0.1", ports[1])));
        Self { process, folder, ports }
    }

    /// For plain HTTP.
    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.ports[0])
    }

    pub fn tls_host(&self) -> String {
        format!("127.0.0.1:{}", self.ports[1])
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect("read a file of the forge")
    }

    /// Serves a repository at `/git/NAME`.
    pub fn serve(&self, name: &str, repository: &Repository) {
        std::os::unix::fs::symlink(repository.path().join(".git"), self.path(name)).expect("link a repository");
    }

    /// One line for each request.
    pub fn log(&self) -> String {
        self.process.log()
    }
}
