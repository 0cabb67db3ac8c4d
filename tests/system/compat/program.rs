//! Where each side's programs are, and a running one that can be typed to.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::support::{PATIENCE, binary, eventually};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Side {
    Released,
    Current,
}

/// Each side, and the other one.
pub const BOTH_WAYS: [(Side, Side); 2] =
    [(Side::Released, Side::Current), (Side::Current, Side::Released)];

impl Side {
    pub fn binary(self) -> PathBuf {
        match self {
            Self::Released => std::env::var_os("FANGATE_RELEASED")
                .expect("FANGATE_RELEASED must be the path of a released binary; run .ci/compat")
                .into(),
            Self::Current => binary().into(),
        }
    }

    /// `arguments` are split at spaces.
    pub fn fangate(self, arguments: &str) -> Command {
        let mut command = Command::new(self.binary());
        command.args(arguments.split_whitespace());
        command
    }

    /// One of the release's examples, built against this side's libraries.
    pub fn example(self, name: &str) -> Command {
        let folder = match self {
            Self::Released => "released",
            Self::Current => "rebuilt",
        };
        Command::new(Self::Released.binary().with_file_name(folder).join(name))
    }

    /// A file of this side's source tree.
    pub fn source(self, path: &str) -> PathBuf {
        match self {
            Self::Released => self.binary().with_file_name("source").join(path),
            Self::Current => Path::new(env!("CARGO_MANIFEST_DIR")).join(path),
        }
    }
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A child process that ends with its test. One that is incompatible often just waits, so no read does.
pub struct Program {
    description: String,
    child: Child,
    lines: Receiver<String>,
    log: NamedTempFile,
}

impl Program {
    pub fn start(command: &mut Command) -> Self {
        let description = format!("{command:?}");
        let log = NamedTempFile::new().unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.reopen().unwrap());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{description}: {error}"));
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { description, child, lines, log }
    }

    pub fn type_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    #[track_caller]
    pub fn next_line(&mut self) -> String {
        match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => line,
            Err(error) => panic!("no line from {}: {error}", self.description),
        }
    }

    #[track_caller]
    pub fn next_json(&mut self) -> Value {
        serde_json::from_str(&self.next_line()).unwrap()
    }

    pub fn interrupt(&self) {
        kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
    }

    #[track_caller]
    pub fn assert_succeeds(&mut self) {
        eventually("the program exits", || self.child.try_wait().unwrap().is_some());
        assert!(self.child.wait().unwrap().success(), "{} failed", self.description);
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = std::fs::read_to_string(self.log.path()).unwrap_or_default();
            eprintln!("--- log of {} ---\n{log}", self.description);
        }
    }
}
