//! The control socket: one line of JSON each way, then the connection ends.
//!
//! A new `fangate ctl` must be able to tell an old server to upgrade, so requests only ever gain
//! optional fields.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use crossbeam_channel::{Receiver, Sender, bounded};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::SendFlags;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use socket2::Socket;

use crate::Acceptor;
use crate::acceptor::{Timed, connect_unix};

/// Only the server's own user and root may make requests.
pub const SOCKET_MODE: u32 = 0o600;
const MAX_REQUEST_BYTES: u64 = 8 << 20;
/// For a caller to send its request, and to take its answer.
const CALLER_TIME: Duration = Duration::from_secs(5);
/// Longer than any upgrade that the settings allow.
const SERVER_TIME: Duration = Duration::from_secs(180);
/// For a map's successor to open the socket. One whose settings name another socket never does.
const SUCCESSOR_TIME: Duration = Duration::from_secs(3);
const SUCCESSOR_POLL_PERIOD: Duration = Duration::from_millis(10);

/// Key files by credential name, for a server that may not read them itself.
pub type Keys = Option<BTreeMap<String, String>>;

/// An order. Each is the `fangate ctl` subcommand of the same name, and is explained there.
#[derive(Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum Request {
    Status,
    Cluster,
    Clients {
        limit: usize,
        user: Option<String>,
    },
    Channels {
        limit: usize,
    },
    Instances {
        limit: usize,
    },
    Profile {
        limit: usize,
    },
    Players {
        limit: usize,
        address: Option<String>,
    },
    Kick {
        user: String,
        detail: String,
    },
    Ban {
        user: String,
        seconds: Option<u64>,
        detail: String,
        #[serde(default)]
        shorten: bool,
    },
    Unban {
        user: String,
    },
    Bans {
        limit: usize,
    },
    Publish {
        channel: String,
        kind: u32,
        payload: Vec<u8>,
    },
    Members {
        channel: String,
        after: String,
        limit: usize,
    },
    Keep {
        channel: String,
        key: String,
        kind: u32,
        payload: Vec<u8>,
        lifetime_ms: u64,
    },
    Forget {
        channel: String,
        key: String,
    },
    Call(CallOrder),
    Drain,
    Reload {
        keys: Keys,
    },
    Upgrade {
        keys: Keys,
        binary: Option<PathBuf>,
    },
}

/// A call to a game's rules or to one of its services.
#[derive(Serialize, Deserialize)]
pub struct CallOrder {
    /// Whom it is for.
    pub target: CallTarget,
    /// What the game calls it.
    pub name: String,
    /// The game's hook reads these.
    pub arguments: Value,
    /// Who the caller says it is.
    pub operator: String,
    /// Why it calls.
    pub reason: String,
}

/// Whom a call is for, as the flags of `fangate ctl call` say it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum CallTarget {
    User { user: String, character: Option<String> },
    Named(String),
    Service { name: String, key: Option<String> },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Ok(Value),
    Error(String),
}

/// Where an answer goes. No further request is accepted while it lives.
pub struct Caller {
    socket: Arc<Socket>,
    /// To the connection's thread: the part of the answer that the socket did not take at once.
    unsent: Sender<Vec<u8>>,
}

impl Caller {
    /// The account that the caller runs under, as the kernel tells it.
    pub fn uid(&self) -> io::Result<u32> {
        Ok(rustix::net::sockopt::socket_peercred(&*self.socket)?.uid.as_raw())
    }

    /// Sends the outcome, without waiting for the caller to read it.
    pub fn answer(self, outcome: anyhow::Result<Value>) {
        let mut line = answer_line(outcome);
        // Sent from here, a short answer arrives even if the server exits next.
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        let sent = rustix::net::send(&*self.socket, &line, flags).unwrap_or(0);
        let _ = self.unsent.send(line.split_off(sent));
    }
}

fn answer_line(outcome: anyhow::Result<Value>) -> Vec<u8> {
    let answer = outcome.map_or_else(|error| Answer::Error(format!("{error:#}")), Answer::Ok);
    let mut line = serde_json::to_vec(&answer).expect("a JSON value can be written");
    line.push(b'\n');
    line
}

/// Reads each request on a thread of its own, and passes them on one at a time.
pub fn serve(listener: OwnedFd) -> io::Result<(Acceptor, Receiver<(Request, Caller)>)> {
    let (calls, received) = bounded(1);
    // Whoever calls during an upgrade stays in the listener's backlog, for the successor.
    let turn = Arc::new(Mutex::new(()));
    let acceptor = Acceptor::spawn("control", listener, turn.clone(), move |socket| {
        let unsent = match read_request(&socket) {
            Ok(request) => {
                let _turn = turn.lock();
                pass_on(request, socket.clone(), &calls)
            }
            Err(error) => answer_line(Err(error)),
        };
        // The order has been carried out, whether or not anybody waits to hear it.
        let _ = Timed::new(&socket, CALLER_TIME).write_all(&unsent);
    })?;
    Ok((acceptor, received))
}

/// Waits until the server has answered, and gives what is left to send.
fn pass_on(request: Request, socket: Arc<Socket>, calls: &Sender<(Request, Caller)>) -> Vec<u8> {
    let (unsent, answered) = bounded(1);
    // A server that is gone drops the caller, which ends the wait.
    drop(calls.send((request, Caller { socket, unsent })));
    answered.recv().unwrap_or_default()
}

fn read_request(socket: &Socket) -> anyhow::Result<Request> {
    let mut line = Vec::new();
    BufReader::new(Timed::new(socket, CALLER_TIME).take(MAX_REQUEST_BYTES))
        .read_until(b'\n', &mut line)
        .context("no whole request arrived")?;
    // The parser's error could quote a key.
    serde_json::from_slice(&line)
        .map_err(|_| anyhow!("the request is over 8 MiB, or is not one that this server knows"))
}

fn write_line(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

/// The error of a [`call`] that reached no server.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(String);

/// Gives an order to the server at `socket`, and waits for the outcome.
pub fn call(socket: &Path, request: &Request) -> anyhow::Result<Value> {
    call_within(SERVER_TIME, socket, request)
}

pub(crate) fn call_within(
    timeout: Duration,
    socket: &Path,
    request: &Request,
) -> anyhow::Result<Value> {
    let stream = connect_unix(socket).map_err(|error| {
        let hint = match error.kind() {
            io::ErrorKind::PermissionDenied => "run this as root or as the server's user",
            _ => "is the server running, with this `control_socket`?",
        };
        Unreachable(format!("cannot connect to {}: {error}; {hint}", socket.display()))
    })?;
    stream.set_read_timeout(Some(timeout))?;
    // A server that turns a request down early still says why.
    let _ = write_line(&stream, request);
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).context("the server did not answer")?;
    match serde_json::from_str(&line).map_err(|_| anyhow!("the server ended without an answer"))? {
        Answer::Ok(value) => Ok(value),
        Answer::Error(error) => Err(anyhow!(error)),
    }
}

/// Waits a short while until the process whose `pid` is in `answer` answers at `socket`. A map's
/// successor can listen only once the old process has answered the upgrade and closed the socket.
pub fn await_successor(socket: &Path, answer: &Value) {
    let start = Instant::now();
    while start.elapsed() < SUCCESSOR_TIME {
        let status = call_within(SUCCESSOR_TIME, socket, &Request::Status);
        if status.is_ok_and(|status| status["pid"] == answer["pid"]) {
            return;
        }
        std::thread::sleep(SUCCESSOR_POLL_PERIOD);
    }
}

/// Waits until the process whose `pid` is in `answer` has exited.
pub fn await_exit(answer: &Value) -> anyhow::Result<()> {
    let pid = answer["pid"].as_i64().and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
    let process = match pidfd_open(pid.context("the server gave no pid")?, PidfdFlags::empty()) {
        Err(Errno::SRCH) => return Ok(()),
        process => process?,
    };
    retry_on_intr(|| poll(&mut [PollFd::new(&process, PollFlags::IN)], None))?;
    Ok(())
}
