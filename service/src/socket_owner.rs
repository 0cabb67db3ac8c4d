//! Which map has a control socket that the settings of several maps name.
//!
//! The first map to start owns the socket, say `map.sock`, and is named in `map.sock.owner`. Every
//! other map listens beside it, on `map.NAME.sock`. Each process of the owner holds a shared lock on
//! the owner's file, and since a deploy's two processes overlap, the lock has no gap as the socket has.

use std::fs::{File, OpenOptions};
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::acceptor::is_listened_on;
use crate::control::{self, Request};

/// How long a running map has to say its name.
const NAME_TIMEOUT: Duration = Duration::from_secs(2);

/// A map that wants the socket, or has it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Owner {
    /// The map's name.
    pub name: String,
    /// The map's metrics address. Other maps with the same settings name this address too.
    pub metrics_listen: Option<SocketAddr>,
}

/// How a map's process was started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// An operator or a service manager started the process.
    Fresh,
    /// `fangate ctl upgrade` started the process, and its predecessor may still be listening.
    Upgrade,
}

/// The outcome of [`claim`].
pub enum Claim {
    /// The socket is this map's for as long as the locked file stays open.
    Owned(File),
    /// Another map owns the socket, so this map listens at [`socket_beside`].
    Taken(Option<Owner>),
}

/// Where the map `name` listens if `socket` is another's.
pub fn socket_beside(socket: &Path, name: &str) -> PathBuf {
    socket.with_extension(format!("{name}.sock"))
}

/// The file that names the owner of `socket`.
pub fn owner_file(socket: &Path) -> PathBuf {
    socket.with_added_extension("owner")
}

/// The map that has `socket`, or had it last.
pub fn owner_of(socket: &Path) -> Option<Owner> {
    serde_json::from_slice(&std::fs::read(owner_file(socket)).ok()?).ok()
}

/// Decides whether `socket` is the claimant's.
pub fn claim(socket: &Path, claimant: &Owner, start: Start) -> io::Result<Claim> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(control::SOCKET_MODE);
    let file = options.open(owner_file(socket))?;
    // This is decided outside the lock, for which other maps would wait.
    let may_take = may_take(socket, &claimant.name, start);
    let no_owner_runs = file.try_lock().is_ok();
    if no_owner_runs && may_take {
        file.set_len(0)?;
        file.write_all_at(&serde_json::to_vec(claimant)?, 0)?;
    }
    file.lock_shared()?;
    Ok(match owner_of(socket) {
        Some(owner) if owner.name == claimant.name => Claim::Owned(file),
        owner => Claim::Taken(owner),
    })
}

/// Whether the map `name` becomes the owner if no process holds the lock.
fn may_take(socket: &Path, name: &str, start: Start) -> bool {
    // A map that has listened beside the socket stays there, even while the owner restarts.
    let has_listened_beside = socket_beside(socket, name).exists();
    match owner_of(socket) {
        Some(owner) => owner.name == name || !has_listened_beside,
        // A map of release 0.2 listens without an owner's file. During an upgrade it answers nobody.
        None if is_listened_on(socket) && start == Start::Upgrade => !has_listened_beside,
        None if is_listened_on(socket) => {
            let status = control::call_within(NAME_TIMEOUT, socket, &Request::Status);
            status.map_or(!has_listened_beside, |status| status["name"] == name)
        }
        None => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lock, if the map has the socket. One that has not leaves a file where it would listen.
    fn start(folder: &tempfile::TempDir, name: &str) -> Option<File> {
        let socket = folder.path().join("map.sock");
        let claimant = Owner { name: name.into(), metrics_listen: None };
        match claim(&socket, &claimant, Start::Fresh).unwrap() {
            Claim::Owned(lock) => Some(lock),
            Claim::Taken(_) => {
                std::fs::write(socket_beside(&socket, name), "").unwrap();
                None
            }
        }
    }

    #[test]
    fn the_owner_keeps_the_socket_while_any_of_its_processes_runs() {
        let folder = tempfile::tempdir().unwrap();
        let old = start(&folder, "oman").unwrap();
        let _new = start(&folder, "oman").unwrap();
        drop(old);
        assert!(start(&folder, "basra").is_none());
    }

    #[test]
    fn a_second_map_stays_second_when_it_restarts_before_the_first() {
        let folder = tempfile::tempdir().unwrap();
        let oman = start(&folder, "oman").unwrap();
        assert!(start(&folder, "basra").is_none());
        drop(oman);
        assert!(start(&folder, "basra").is_none());
        assert!(start(&folder, "oman").is_some());
    }

    #[test]
    fn a_map_that_is_renamed_keeps_its_socket() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["oman", "town", "oman"] {
            assert!(start(&folder, name).is_some(), "{name}");
        }
    }
}
