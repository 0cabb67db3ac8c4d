//! The child processes, none of which outlives `fangate dev`.
//!
//! They share a process group of their own. So Ctrl-C reaches only `fangate dev`, which stops them
//! in order, and one signal also reaches those that they started, such as a deploy's new process.

use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ChildStdin, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{self, Pid, Signal, WaitOptions};
use serde_json::Value;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub const POLL_PERIOD: Duration = Duration::from_millis(10);
/// How long a process has to save and exit, before it is killed.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server has to get ready, and a tool to finish.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the watchdog lets the game save.
const WATCHDOG_GRACE: Duration = Duration::from_secs(3);

/// The process group of all children. Dropping the group ends every process that is still in it.
pub struct Group {
    /// The watchdog's process id. It is not reaped before the end, so no other group can get it.
    id: Pid,
    /// The watchdog ends the group when this pipe closes.
    _watchdog_input: Option<ChildStdin>,
    is_stopping: Arc<AtomicBool>,
}

impl Group {
    pub fn new() -> Result<Self> {
        let is_stopping = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_shutdown(signal, 1, is_stopping.clone())?;
            signal_hook::flag::register(signal, is_stopping.clone())?;
        }
        signal_hook::flag::register(SIGHUP, is_stopping.clone())?;
        // A deploy's new process becomes a child of this one when the old process exits.
        process::set_child_subreaper(Some(process::getpid()))?;
        let mut watchdog = Command::new(std::env::current_exe()?);
        watchdog.args(["dev", "--watchdog"]).stdin(Stdio::piped()).stdout(Stdio::null());
        let mut watchdog = watchdog.process_group(0).spawn().context("cannot start fangate")?;
        Ok(Self {
            id: Pid::from_child(&watchdog),
            _watchdog_input: watchdog.stdin.take(),
            is_stopping,
        })
    }

    /// Whether a signal has asked `fangate dev` to stop.
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }

    pub fn spawn(&self, command: &mut Command) -> Result<Process> {
        let child = command.stdin(Stdio::null()).process_group(self.id.as_raw_pid()).spawn();
        let child =
            child.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Process::adopt(Pid::from_child(&child)))
    }

    /// Starts a Fangate server, and waits for the line of JSON that says that it is ready.
    pub fn start_server(&self, mut command: Command) -> Result<(Process, Value)> {
        let (output, input) = std::io::pipe()?;
        let mut server = self.spawn(command.stdout(input))?;
        let (sender, ready_lines) = mpsc::sync_channel(1);
        std::thread::Builder::new().name("output".into()).spawn(move || {
            // The server's successors write to the same pipe, and so does a `println!` in the rules.
            for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
                match serde_json::from_slice::<Value>(&line) {
                    Ok(ready) if ready.get("io").and(ready.get("workers")).is_some() => {
                        let _ = sender.try_send(ready);
                    }
                    _ => drop(std::io::stdout().write_all(&[&line[..], b"\n"].concat())),
                }
            }
        })?;
        let ready = self.wait_for(START_TIMEOUT, || match server.exit_status() {
            Some(status) => Some(Err(status)),
            None => ready_lines.try_recv().ok().map(Ok),
        });
        match ready.inspect_err(|_| server.kill())? {
            Ok(ready) => Ok((server, ready)),
            Err(status) => bail!("it ended with {status}"),
        }
    }

    /// Runs a short command. If it fails, the error is what it has printed on standard error.
    pub fn run(&self, mut command: Command) -> Result<()> {
        let mut errors = tempfile::tempfile()?;
        let mut tool = self.spawn(command.stdout(Stdio::null()).stderr(errors.try_clone()?))?;
        let status = self.wait_for(START_TIMEOUT, || tool.exit_status());
        let status = status.inspect_err(|_| tool.kill())?;
        if status.success() {
            return Ok(());
        }
        let mut printed = Vec::new();
        errors.rewind()?;
        errors.read_to_end(&mut printed)?;
        let printed = String::from_utf8_lossy(&printed);
        ensure!(!printed.trim().is_empty(), "it ended with {status}");
        bail!("{}", printed.trim().trim_start_matches("error: "))
    }

    /// Polls until there is an outcome, the time is up, or a signal asks `fangate dev` to stop.
    pub fn wait_for<T>(&self, timeout: Duration, mut poll: impl FnMut() -> Option<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            if let Some(outcome) = poll() {
                return Ok(outcome);
            }
            ensure!(!self.is_stopping(), "`fangate dev` is stopping");
            ensure!(started.elapsed() < timeout, "it did not answer within {timeout:?}");
            std::thread::sleep(POLL_PERIOD);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            let _ = process::kill_process_group(self.id, signal);
            let started = Instant::now();
            while started.elapsed() < STOP_TIMEOUT {
                match process::waitpgid(self.id, WaitOptions::NOHANG) {
                    Ok(Some(_)) => {}
                    Ok(None) => std::thread::sleep(POLL_PERIOD),
                    // No child is left.
                    Err(_) => return,
                }
            }
        }
    }
}

/// Waits until `fangate dev` is gone, and then ends the process group that this process leads.
pub fn run_watchdog() -> Result<()> {
    ensure!(
        process::getpgrp() == process::getpid() && is_pipe(std::io::stdin())?,
        "--watchdog is only for `fangate dev` itself"
    );
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    // The watchdog must outlive its own signal. The kernel adds a hang-up if a member has been suspended.
    for signal in [SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    process::kill_current_process_group(Signal::TERM)?;
    std::thread::sleep(WATCHDOG_GRACE);
    Ok(process::kill_current_process_group(Signal::KILL)?)
}

fn is_pipe(stream: impl std::os::fd::AsFd) -> Result<bool> {
    Ok(rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(stream)?.st_mode).is_fifo())
}

/// A child process. Unlike the standard library's, it can be one that another process started.
pub struct Process {
    id: Pid,
    status: Option<ExitStatus>,
}

impl Process {
    pub fn adopt(id: Pid) -> Self {
        Self { id, status: None }
    }

    /// Returns `None` while the process runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        if self.status.is_none()
            && let Ok(Some((_, status))) = process::waitpid(Some(self.id), WaitOptions::NOHANG)
        {
            self.status = Some(ExitStatus::from_raw(status.as_raw()));
        }
        self.status
    }

    /// Asks the process to exit, and kills it if it does not.
    pub fn stop(&mut self) {
        self.signal_and_wait(Signal::TERM);
        self.kill();
    }

    pub fn kill(&mut self) {
        self.signal_and_wait(Signal::KILL);
    }

    /// Waits for a process that is about to exit by itself.
    pub fn await_exit(&mut self) {
        let started = Instant::now();
        while self.exit_status().is_none() && started.elapsed() < STOP_TIMEOUT {
            std::thread::sleep(POLL_PERIOD);
        }
    }

    fn signal_and_wait(&mut self, signal: Signal) {
        // Once the process has been reaped, its id may be another's.
        if self.exit_status().is_none() {
            let _ = process::kill_process(self.id, signal);
            self.await_exit();
        }
    }
}
