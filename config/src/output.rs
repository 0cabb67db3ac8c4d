//! A server's standard error and standard output. Threads of their own write them, so that no
//! thread that serves clients blocks on either.
//!
//! Either can be a pipe whose reader has stalled. Lines for standard error wait in a bounded queue,
//! which drops its oldest: the last lines before an exit say the most.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::process::ExitCode;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

const QUEUE_BYTES: usize = 256 << 10;
/// How long the reader of the log gets to take the last lines.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a text that bypasses the queue waits, so as to come after the lines in it.
const ORDER_TIMEOUT: Duration = Duration::from_secs(1);

static QUEUE: Mutex<Queue> = Mutex::new(Queue::new());
static LINE_IS_QUEUED: Condvar = Condvar::new();
static LINE_IS_WRITTEN: Condvar = Condvar::new();
/// Set once the thread that empties the queue runs.
static WRITER: OnceLock<()> = OnceLock::new();

struct Queue {
    lines: VecDeque<Vec<u8>>,
    bytes: usize,
    /// Whether the writer has taken a line and is not done with it.
    is_writing: bool,
    dropped: u64,
}

impl Queue {
    const fn new() -> Self {
        Self { lines: VecDeque::new(), bytes: 0, is_writing: false, dropped: 0 }
    }

    fn push(&mut self, line: Vec<u8>) {
        while self.bytes + line.len() > QUEUE_BYTES && self.pop().is_some() {
            self.dropped += 1;
        }
        self.bytes += line.len();
        self.lines.push_back(line);
    }

    fn pop(&mut self) -> Option<Vec<u8>> {
        let line = self.lines.pop_front()?;
        self.bytes -= line.len();
        Some(line)
    }
}

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn enqueue(line: Vec<u8>) {
    queue().push(line);
    LINE_IS_QUEUED.notify_one();
}

/// Takes each write as one line for standard error, and never waits.
pub(crate) struct QueuedLines;

impl Write for QueuedLines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        enqueue(line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts the thread that writes the queue to standard error, unless it runs.
pub(crate) fn start_writer() {
    WRITER.get_or_init(|| {
        let thread = std::thread::Builder::new().name("log".into());
        thread.spawn(write_lines).expect("cannot start the thread that writes the log");
        guard_panic_messages();
    });
}

fn write_lines() {
    let mut reported = 0;
    loop {
        let line = next_line();
        if write_fully(io::stderr().as_fd(), &line).is_err() {
            queue().dropped += 1;
            continue;
        }
        let dropped = dropped_log_lines();
        if dropped > reported {
            let lines = dropped - reported;
            reported = dropped;
            tracing::warn!(lines, "log lines were dropped, because standard error was not read");
        }
    }
}

fn next_line() -> Vec<u8> {
    let mut queue = queue();
    queue.is_writing = false;
    LINE_IS_WRITTEN.notify_all();
    loop {
        if let Some(line) = queue.pop() {
            queue.is_writing = true;
            return line;
        }
        queue = LINE_IS_QUEUED.wait(queue).unwrap_or_else(PoisonError::into_inner);
    }
}

/// Writes to the descriptor directly. The standard library's streams have locks, which the rest of
/// the program would wait for.
fn write_fully(stream: BorrowedFd<'_>, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(stream, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::INTR) => {}
            // A supervisor may have made the pipe non-blocking.
            Err(Errno::AGAIN) => drop(poll(&mut [PollFd::new(&stream, PollFlags::OUT)], None)),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The usual hook writes straight to standard error. If that is full, the thread would never unwind,
/// and the server would hang where it should exit.
fn guard_panic_messages() {
    let earlier_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let stderr = io::stderr();
        let mut watched = [PollFd::new(&stderr, PollFlags::OUT)];
        if flush_log(ORDER_TIMEOUT) && poll(&mut watched, Some(&Timespec::default())) == Ok(1) {
            earlier_hook(panic);
        } else {
            let thread = std::thread::current();
            enqueue(format!("thread '{}' {panic}\n", thread.name().unwrap_or_default()).into());
        }
    }));
}

/// How many lines standard error did not take.
pub fn dropped_log_lines() -> u64 {
    queue().dropped
}

/// Waits until the log is written, for at most `timeout`, and returns whether it has been.
pub fn flush_log(timeout: Duration) -> bool {
    let is_busy = |queue: &mut Queue| queue.is_writing || !queue.lines.is_empty();
    let outcome = LINE_IS_WRITTEN.wait_timeout_while(queue(), timeout, is_busy);
    let (_queue, wait) = outcome.unwrap_or_else(PoisonError::into_inner);
    !wait.timed_out()
}

/// Prints a server's one line on standard output, after what it has logged so far. It never waits.
pub fn announce(line: impl Display) {
    let line = format!("{line}\n");
    let print = move || {
        flush_log(ORDER_TIMEOUT);
        // Standard output may have no reader, which is not an error.
        let _ = write_fully(io::stdout().as_fd(), line.as_bytes());
    };
    if let Err(error) = std::thread::Builder::new().name("announce".into()).spawn(print) {
        tracing::warn!(%error, "cannot start the thread that prints the ready line");
    }
}

/// Ends `main`: says the error, if there is one, and waits a while for the log to be written.
pub fn conclude(outcome: Result<(), impl Display>) -> ExitCode {
    for warning in crate::early_warnings::take_early_warnings() {
        let _ = write_fully(io::stderr().as_fd(), format!("warning: {warning}\n").as_bytes());
    }
    if let Err(error) = &outcome {
        let line = format!("error: {error:#}\n");
        match WRITER.get() {
            Some(()) => enqueue(line.into()),
            // The exit status still tells of the failure.
            None => drop(write_fully(io::stderr().as_fd(), line.as_bytes())),
        }
    }
    flush_log(EXIT_TIMEOUT);
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};
    use std::time::Instant;

    use super::*;

    const IS_CHILD: &str = "FANGATE_TEST_CHILD";

    /// The test runs itself again, as a process whose standard error nobody reads.
    #[test]
    fn a_panic_unwinds_though_standard_error_is_full() {
        if std::env::var_os(IS_CHILD).is_some() {
            start_writer();
            enqueue(vec![b'x'; 4 << 20]);
            assert!(std::thread::spawn(|| panic!("on purpose")).join().is_err());
            return;
        }
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--nocapture", "a_panic_unwinds_though_standard_error_is_full"])
            .env(IS_CHILD, "1")
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(20));
        }
        child.kill().unwrap();
        assert!(child.wait().unwrap().success());
    }
}
