//! Servers as child processes: started on chosen cores, measured, and never left behind.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use tempfile::NamedTempFile;

use crate::host;

const START_TIMEOUT: Duration = Duration::from_secs(30);
const SHOWN_LOG_LINES: usize = 10;

/// A hidden subcommand that sets up its own process and then becomes the program. Doing the same
/// between fork and exec would take `unsafe`.
#[derive(Debug, clap::Args)]
pub struct Launch {
    #[arg(long)]
    core: Vec<usize>,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Launch {
    pub(crate) fn run(self) -> Result<()> {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if !self.core.is_empty() {
            host::pin(&self.core)?;
        }
        let error = Command::new(&self.command[0]).args(&self.command[1..]).exec();
        Err(error).with_context(|| format!("cannot run {:?}", self.command[0]))
    }
}

/// A child that is killed when this is dropped, or when the thread that started it ends.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Child,
    log: NamedTempFile,
}

impl Process {
    /// Starts `program` on `cores`, or on this thread's cores if that is empty. Its output goes to
    /// a log, which errors quote.
    pub fn start(
        name: &str,
        program: impl AsRef<OsStr>,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
        cores: &[usize],
    ) -> Result<Self> {
        Self::start_with_input(name, program, arguments, cores, Stdio::null())
    }

    /// Like [`start`](Self::start), with this standard input.
    pub(crate) fn start_with_input(
        name: &str,
        program: impl AsRef<OsStr>,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
        cores: &[usize],
        input: Stdio,
    ) -> Result<Self> {
        let log = NamedTempFile::new().context("cannot make a temporary log file")?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["bench", "launch"]).args(cores.iter().map(|core| format!("--core={core}")));
        command.arg("--").arg(program).args(arguments).stdin(input);
        command.stdout(log.as_file().try_clone()?).stderr(log.as_file().try_clone()?);
        // Ctrl-C is for this process alone, which may still need its servers to finish.
        command.process_group(0);
        let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        Ok(Self { name: name.into(), child, log })
    }

    /// Like [`start`](Self::start), for this same binary.
    pub fn start_fangate(
        name: &str,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
        cores: &[usize],
    ) -> Result<Self> {
        Self::start(name, std::env::current_exe()?, arguments, cores)
    }

    /// Waits for a line of output in which `find` finds something.
    pub fn wait_for_line<T>(&mut self, find: impl Fn(&str) -> Option<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            let log = self.log();
            let whole_lines = log.rsplit_once('\n').map_or("", |(lines, _)| lines);
            if let Some(found) = whole_lines.lines().find_map(&find) {
                return Ok(found);
            }
            self.check_alive()?;
            if started.elapsed() > START_TIMEOUT {
                bail!("{} was not ready within {START_TIMEOUT:?}{}", self.name, self.log_tail());
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Waits for the JSON line that a Fangate server prints once it is ready.
    pub fn wait_until_ready(&mut self) -> Result<serde_json::Value> {
        self.wait_for_line(|line| {
            serde_json::from_str(line).ok().filter(serde_json::Value::is_object)
        })
    }

    /// Fails, with the end of its log, if the process has exited.
    pub fn check_alive(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            None => Ok(()),
            Some(status) => bail!("{} ended with {status}{}", self.name, self.log_tail()),
        }
    }

    /// Sends the process a signal, unless it has exited.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        if !self.has_exited() {
            kill_process(Pid::from_child(&self.child), signal)?;
        }
        Ok(())
    }

    /// Whether the process has exited.
    pub fn has_exited(&mut self) -> bool {
        self.check_alive().is_err()
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that the process has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    /// The CPU time of the process's living threads, in and out of the kernel.
    pub fn cpu_time(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id())).into_iter().flatten();
        let nanoseconds = threads.flatten().filter_map(|thread| {
            let statistics = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            statistics.split(' ').next()?.parse::<u64>().ok()
        });
        Duration::from_nanos(nanoseconds.sum())
    }

    /// The process's resident memory, in bytes.
    pub fn resident_bytes(&self) -> Result<u64> {
        host::kibibyte_field(&format!("/proc/{}/smaps_rollup", self.id()), "Rss")
    }

    fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let last = &lines[lines.len().saturating_sub(SHOWN_LOG_LINES)..];
        last.iter().flat_map(|line| ["\n  | ", line]).collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // These two calls fail only if the process has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
