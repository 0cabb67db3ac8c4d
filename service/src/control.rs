//! The control socket: one line of JSON each way, then the connection ends.
//!
//! A new `fangate ctl` must be able to tell an old server to upgrade, so requests only ever gain
//! optional fields.
//!
//! A request's newline stays unread until the server takes the request. The kernel resets a connection
//! that is closed with unread bytes, so after a deploy, a stop or a crash, a reset proves to the caller
//! that its request was not carried out.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use crossbeam_channel::{Receiver, Sender, bounded};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{RecvFlags, SendFlags};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use socket2::Socket;

use crate::Acceptor;
use crate::acceptor::{Timed, connect_unix};

/// Only the server's own user and root may make requests.
pub const SOCKET_MODE: u32 = 0o600;
const MAX_REQUEST_BYTES: usize = 8 << 20;
const CHUNK_BYTES: usize = 8 << 10;
/// How long a caller has to send its request, and again to take its answer.
const CALLER_TIME: Duration = Duration::from_secs(5);
/// How long a caller waits for the answer. This is longer than any upgrade that the settings allow.
const SERVER_TIME: Duration = Duration::from_secs(180);
/// How long a map's successor has to open the socket. One whose settings name another socket never
/// does.
const SUCCESSOR_TIME: Duration = Duration::from_secs(3);
/// A socket that refuses a connection may be between a map's two processes, so it is tried for this long.
const GAP_TIME: Duration = Duration::from_millis(250);
const SUCCESSOR_POLL_PERIOD: Duration = Duration::from_millis(10);

/// Key files by credential name, for a server that may not read them itself.
pub type Keys = Option<BTreeMap<String, String>>;

/// A request to a server. Each variant is the `fangate ctl` subcommand of the same name, and is
/// explained there.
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
        /// A map that refuses the reload then answers with [`MapReload::Refused`], and
        /// logs no error. `fangate dev` sets this, since it decides itself what a refusal leads to.
        #[serde(default)]
        return_refusal: bool,
    },
    Upgrade {
        keys: Keys,
        binary: Option<PathBuf>,
    },
}

/// A map's answer to [`Request::Upgrade`].
#[derive(Serialize, Deserialize)]
pub struct MapUpgrade {
    /// The new process.
    pub pid: u32,
    /// The version of Fangate that the new process is built with.
    pub version: String,
    /// The version of its game, if the game gives one.
    pub game_version: Option<String>,
    /// How many characters were in play.
    pub characters: u32,
    /// The stored fields that the new rules lack and `drop_fields` lists, in the records that were tried.
    #[serde(default)]
    pub dropped_fields: BTreeSet<String>,
    /// How long the old process took to hand everything over.
    pub pause_ms: u64,
}

/// A map's answer to [`Request::Reload`].
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum MapReload {
    /// The files are in force.
    Applied {
        /// The names of the settings that have changed.
        changed: Vec<String>,
        /// A line for each value of the content that has changed.
        content: Vec<String>,
    },
    /// Only a request with `return_refusal` gets this answer.
    Refused {
        /// Why the map has not reloaded.
        refused: ReloadRefusal,
    },
}

/// Why a map has not reloaded. Nothing has changed.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum ReloadRefusal {
    /// The settings, or a key file that they name, have this mistake.
    #[error("{0}")]
    BadSettings(String),
    /// The content has these mistakes.
    #[error("{0}")]
    BadContent(String),
    /// Only a new process can apply what has changed.
    #[error("{cause}")]
    NeedsDeploy {
        /// The error for an operator, with its remedy.
        cause: String,
        /// A line for each such change.
        changes: Vec<String>,
    },
}

impl ReloadRefusal {
    /// The refusal for a setting that a reload cannot change. `cause` names the setting.
    pub fn fixed_setting(cause: impl ToString) -> Self {
        Self::NeedsDeploy { cause: cause.to_string(), changes: vec![cause.to_string()] }
    }
}

/// A call to a game's rules or to one of its services.
#[derive(Serialize, Deserialize)]
pub struct CallOrder {
    /// Whom the call is for.
    pub target: CallTarget,
    /// The name that the game has given the call.
    pub name: String,
    /// The arguments for the game's hook.
    pub arguments: Value,
    /// Who the caller says it is.
    pub operator: String,
    /// The operator's reason, for the audit.
    pub reason: String,
    /// The call's id. The caller picks it, so that it can find the call in the audit even if no
    /// answer comes.
    #[serde(default)]
    pub id: String,
}

/// The name that an audit records for the operator: `given`, or else the account that ran `sudo`,
/// or else this process's own.
pub fn operator_name(given: Option<String>) -> String {
    let account = || std::env::var("SUDO_USER").or_else(|_| std::env::var("USER")).ok();
    given.or_else(account).unwrap_or_else(|| "unnamed".into())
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

/// A request that waits for the server. If this is dropped, the caller learns that nothing has changed.
pub struct Waiting {
    request: Request,
    caller: Caller,
}

impl Waiting {
    /// Takes the request. From here on, a caller that gets no answer must assume that its request
    /// may have been carried out.
    pub fn take(self) -> (Request, Caller) {
        read_newline(&self.caller.socket);
        (self.request, self.caller)
    }
}

/// Where an answer goes. No further request is accepted while it lives.
pub struct Caller {
    socket: Arc<Socket>,
    /// Passes to the connection's thread the part of the answer that the socket did not take at
    /// once.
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
pub fn serve(listener: OwnedFd) -> io::Result<(Acceptor, Receiver<Waiting>)> {
    let (calls, received) = bounded(1);
    // Whoever calls during an upgrade stays in the listener's backlog, for the successor.
    let turn = Arc::new(Mutex::new(()));
    let acceptor = Acceptor::spawn("control", listener, turn.clone(), move |socket| {
        let unsent = match read_request(&socket) {
            Ok(request) => {
                let _turn = turn.lock();
                pass_on(request, socket.clone(), &calls)
            }
            Err(error) => {
                read_newline(&socket);
                answer_line(Err(error))
            }
        };
        // The request has been carried out, whether or not anybody waits for the answer.
        let _ = Timed::new(&socket, CALLER_TIME).write_all(&unsent);
    })?;
    Ok((acceptor, received))
}

/// Passes the request to the server, waits for the answer, and returns the part that is left to
/// send.
fn pass_on(request: Request, socket: Arc<Socket>, calls: &Sender<Waiting>) -> Vec<u8> {
    let (unsent, answered) = bounded(1);
    // A server that is gone drops the caller, which ends the wait.
    drop(calls.send(Waiting { request, caller: Caller { socket, unsent } }));
    answered.recv().unwrap_or_default()
}

fn read_request(socket: &Socket) -> anyhow::Result<Request> {
    let line = read_up_to_newline(socket).context("no whole request arrived")?;
    // The parser's error could quote a key.
    serde_json::from_slice(&line)
        .map_err(|_| anyhow!("the request is over 8 MiB, or is not one that this server knows"))
}

fn read_up_to_newline(socket: &Socket) -> io::Result<Vec<u8>> {
    let mut reader = Timed::new(socket, CALLER_TIME);
    let mut line = Vec::new();
    let mut chunk = [0; CHUNK_BYTES];
    while line.len() < MAX_REQUEST_BYTES {
        let arrived = reader.peek(&mut chunk)?;
        let length = chunk[..arrived].iter().position(|byte| *byte == b'\n').unwrap_or(arrived);
        if length == 0 {
            break;
        }
        reader.read_exact(&mut chunk[..length])?;
        line.extend_from_slice(&chunk[..length]);
    }
    Ok(line)
}

fn read_newline(socket: &Socket) {
    // A caller that has ended its request by closing its side has sent none.
    let _ = rustix::net::recv(socket, &mut [0; CHUNK_BYTES], RecvFlags::DONTWAIT);
}

/// Why a [`call`] has no answer.
#[derive(Debug, thiserror::Error)]
pub enum NoAnswer {
    /// The request reached no server.
    #[error("cannot connect to {}: {cause}, so nothing has changed; {}", socket.display(), hint_for(cause))]
    Unreachable {
        /// The socket that the request was meant for.
        socket: PathBuf,
        /// What the kernel said.
        cause: io::Error,
    },
    /// The server closed the socket without having taken the request.
    #[error("the server stopped before it took the request; nothing has changed")]
    NotTaken,
    /// The server may have carried out the request.
    #[error("the server ended without an answer, and may have carried out the request")]
    Ended,
    /// The server may have carried out the request, or may yet do so.
    #[error("the server did not answer ({0}), and may still carry out the request")]
    Silent(io::Error),
}

fn hint_for(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::PermissionDenied => "run this as root or as the server's user",
        _ => "is the server running, with this `control_socket`?",
    }
}

/// Sends a request to the server at `socket`, and waits for the outcome. A request that a server
/// leaves untaken goes to its successor.
pub fn call(socket: &Path, request: &Request) -> anyhow::Result<Value> {
    let start = Instant::now();
    let mut last_left_untaken = None;
    loop {
        let error = match call_within(SERVER_TIME, socket, request) {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        match (error.downcast_ref(), last_left_untaken) {
            (Some(NoAnswer::NotTaken), _) if start.elapsed() < SERVER_TIME => {
                last_left_untaken = Some(Instant::now());
            }
            (Some(NoAnswer::Unreachable { .. }), Some(time)) => {
                if time.elapsed() >= SUCCESSOR_TIME {
                    return Err(NoAnswer::NotTaken.into());
                }
            }
            (Some(NoAnswer::Unreachable { cause, .. }), None)
                if cause.kind() == io::ErrorKind::ConnectionRefused
                    && start.elapsed() < GAP_TIME => {}
            _ => return Err(error),
        }
        std::thread::sleep(SUCCESSOR_POLL_PERIOD);
    }
}

/// Makes a single attempt.
pub(crate) fn call_within(
    timeout: Duration,
    socket: &Path,
    request: &Request,
) -> anyhow::Result<Value> {
    let request = serde_json::to_string(request)? + "\n";
    let mut stream = connect_unix(socket)
        .map_err(|cause| NoAnswer::Unreachable { socket: socket.into(), cause })?;
    stream.set_read_timeout(Some(timeout))?;
    // A server that turns a request down early still says why.
    let is_sent = stream.write_all(request.as_bytes()).is_ok();
    let mut line = Vec::new();
    let read = BufReader::new(stream).read_until(b'\n', &mut line);
    match (serde_json::from_slice(&line), read) {
        (Ok(Answer::Ok(value)), _) => Ok(value),
        (Ok(Answer::Error(error)), _) => Err(anyhow!(error)),
        (_, Err(error)) if error.kind() == io::ErrorKind::ConnectionReset && line.is_empty() => {
            Err(NoAnswer::NotTaken.into())
        }
        _ if !is_sent => Err(NoAnswer::NotTaken.into()),
        (_, Err(error)) => Err(NoAnswer::Silent(error).into()),
        (_, Ok(_)) => Err(NoAnswer::Ended.into()),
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

#[cfg(test)]
mod tests {
    use std::thread::JoinHandle;

    use super::*;
    use crate::listen_unix;

    fn open(socket: &Path) -> (Acceptor, Receiver<Waiting>) {
        serve(listen_unix(socket, SOCKET_MODE).unwrap()).unwrap()
    }

    fn ask(socket: &Path) -> JoinHandle<anyhow::Result<Value>> {
        let socket = socket.to_owned();
        // The request is longer than a chunk.
        let request = Request::Unban { user: "x".repeat(3 * CHUNK_BYTES) };
        std::thread::spawn(move || call(&socket, &request))
    }

    #[test]
    fn a_request_that_a_server_leaves_untaken_goes_to_its_successor() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("map.sock");
        let (_old, requests) = open(&socket);
        let asked = ask(&socket);
        let untaken = requests.recv().unwrap();
        std::fs::remove_file(&socket).unwrap();
        let (_new, requests) = open(&socket);
        drop(untaken);
        requests.recv().unwrap().take().1.answer(Ok(7.into()));
        assert_eq!(asked.join().unwrap().unwrap(), 7);
    }

    #[test]
    fn a_caller_learns_whether_a_server_that_ended_had_taken_its_request() {
        for (is_taken, words) in [(false, "nothing has changed"), (true, "may have carried out")] {
            let folder = tempfile::tempdir().unwrap();
            let socket = folder.path().join("map.sock");
            let (acceptor, requests) = open(&socket);
            let asked = ask(&socket);
            let waiting = requests.recv().unwrap();
            drop((acceptor, requests));
            if is_taken {
                drop(waiting.take())
            } else {
                drop(waiting)
            }
            let message = asked.join().unwrap().unwrap_err().to_string();
            assert!(message.contains(words), "{message}");
        }
    }
}
