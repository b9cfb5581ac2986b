//! Child processes that cannot outlive their test.

use std::{
    fs,
    io::{Seek, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::Duration,
};

use tempfile::NamedTempFile;

use crate::{Outcome, eventually};

/// A running program, with its output in a log. It is killed, with its descendants, when this value is dropped or the
/// test process dies, even by SIGKILL. A failing test prints the end of the log.
pub struct Process {
    name: String,
    child: Child,
    guard: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        // The guard leads the process group, and kills it when its input closes: the kernel does that for a dead test.
        let guard = Command::new("/bin/sh")
            .args(["-c", "trap '' HUP INT TERM; read _; kill -s KILL 0"])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("start sh");
        let log = tempfile::Builder::new().prefix("elevon-test-").suffix(".log").tempfile().expect("create a log");
        let writer = || log.as_file().try_clone().expect("share the log");
        let name = command.get_program().to_string_lossy().into_owned();
        let child = command.process_group(guard.id() as i32).stdin(Stdio::null()).stdout(writer()).stderr(writer());
        let child = child.spawn().unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { name, child, guard, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Everything that it has printed so far, on either stream.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).expect("read the log")).into_owned()
    }

    /// Sends a signal such as `TERM`, `INT` or `KILL` to the program alone, not to its children.
    pub fn signal(&mut self, name: &str) {
        if self.exited().is_none() {
            run(Command::new("/bin/sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.id().to_string()]), "")
                .success();
        }
    }

    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("ask for the exit status")
    }

    #[track_caller]
    pub fn wait(&mut self, deadline: Duration) -> ExitStatus {
        eventually(deadline, &format!("{} to exit", self.name), || self.exited())
    }

    /// Like [`eventually`], but fails at once if the program exits.
    #[track_caller]
    pub fn wait_until<O: Outcome>(&mut self, deadline: Duration, what: &str, mut probe: impl FnMut() -> O) -> O::Value {
        eventually(deadline, what, || {
            if let Some(status) = self.exited() {
                panic!("{} ended ({status}) while the test waited for {what}", self.name);
            }
            probe()
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes the guard's input.
        let _ = self.guard.wait();
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- the end of the log of {}\n{}",
                self.name,
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}

/// What a finished command left.
#[derive(Clone, Debug)]
pub struct Output {
    pub command: String,
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.succeeded(), "{} failed ({:?}):\n{}{}", self.command, self.code, self.stdout, self.stderr);
        self.stdout
    }

    /// The standard error of a command that must have failed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(!self.succeeded(), "{} should have failed:\n{}{}", self.command, self.stdout, self.stderr);
        self.stderr
    }
}

/// Runs a command to its end, with `input` as its standard input.
pub fn run(command: &mut Command, input: &str) -> Output {
    let mut stdin = tempfile::tempfile().expect("create a file for standard input");
    stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).expect("write standard input");
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let output = command.stdin(stdin).output().unwrap_or_else(|error| panic!("cannot run {line}: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output { command: line, code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}
