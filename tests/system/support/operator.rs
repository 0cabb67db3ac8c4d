//! What an operator does to a running server.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Output;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde_json::Value;

use super::{Gateway, fangate};

/// A slow machine must not roll an upgrade back.
pub const PATIENT: &str = "--upgrade-timeout 1m --max-upgrade-pause 1m";

/// `fangate ctl`. `arguments` are split at spaces.
pub fn ctl(socket: &Path, arguments: &str) -> Output {
    fangate().args(["ctl", "--socket"]).arg(socket).args(arguments.split(' ')).output().unwrap()
}

#[track_caller]
pub fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn assert_fails(output: Output, words: &[&str]) {
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success(), "it succeeded: {message}");
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} are not all in: {message}");
}

/// The status and the body of a page.
pub fn get(address: SocketAddr, path: &str) -> (u16, String) {
    let (mut stream, mut page) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(format!("GET {path} HTTP/1.1\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut page).unwrap();
    (page[9..12].parse().unwrap(), page.split_once("\r\n\r\n").unwrap().1.into())
}

/// A process that took over from a test's gateway, and ends with the test.
pub struct Successor(OwnedFd);

impl Drop for Successor {
    fn drop(&mut self) {
        let _ = pidfd_send_signal(&self.0, Signal::KILL);
    }
}

impl Gateway {
    pub fn ctl(&self, arguments: &str) -> Output {
        ctl(self.ready.control_socket.as_ref().unwrap(), arguments)
    }

    #[track_caller]
    pub fn ctl_json(&self, arguments: &str) -> Value {
        serde_json::from_str(&printed(self.ctl(&format!("{arguments} --json")))).unwrap()
    }

    #[track_caller]
    #[must_use]
    pub fn upgrade(&self) -> Successor {
        Successor::of(&self.ctl_json("upgrade"))
    }

    pub fn edit_config(&self, edit: impl FnOnce(String) -> String) {
        let text = std::fs::read_to_string(&self.keys.config).unwrap();
        std::fs::write(&self.keys.config, edit(text)).unwrap();
    }
}

impl Successor {
    /// `answer` has a `pid`.
    pub fn of(answer: &Value) -> Self {
        let pid = Pid::from_raw(answer["pid"].as_i64().unwrap() as i32).unwrap();
        Self(pidfd_open(pid, PidfdFlags::empty()).unwrap())
    }
}
