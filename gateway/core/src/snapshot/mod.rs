//! A node's state as bytes, for a live upgrade.
//!
//! Saving changes nothing, so the node can go on if the upgrade fails. The order is:
//!
//! 1. Halt the lobby, then the hub: stop their I/O and stop advancing them.
//! 2. Run each worker until [`Worker::settle`](crate::Worker::settle) is true, stop its I/O, call
//!    `post_gathered` and carry out its posts.
//! 3. Give every node its mail, and `save` each.
//! 4. `restore` fresh nodes: the workers and the hub, then the lobby. Open their sockets.
//! 5. `retire` the old nodes. They close what could not move, and their mail is dropped.
//!
//! A snapshot is `FGSN`, a big-endian 16-bit version, and one of the `records` in postcard
//! encoding. It holds session keys, so it goes to the successor and nowhere else.

pub(crate) mod records;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ids::Serial;
use crate::{Capabilities, ConnectionId, Rank, RoutePlan};

const MAGIC: &[u8; 4] = b"FGSN";

/// The versions that this build reads, from that of the release before. It writes the last.
pub const SNAPSHOT_VERSIONS: RangeInclusive<u16> = 2..=3;

/// Why a snapshot cannot be restored.
#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    /// The snapshot's version is not one that this build reads.
    #[error("the snapshot has version {0}, and this build reads {SNAPSHOT_VERSIONS:?}")]
    Version(u16),
    /// The snapshot has another number of workers. That number cannot change, because a handle
    /// names its worker by its remainder.
    #[error("the snapshot is of {0} workers, and their number cannot change")]
    Workers(usize),
    /// The snapshot is cut short or contradicts itself.
    #[error("the snapshot is damaged: {0}")]
    Damaged(&'static str),
}

/// One node's state.
pub struct Snapshot {
    /// What `restore` takes.
    pub bytes: Vec<u8>,
    /// The connections that move. They keep their ids.
    pub connections: Vec<ConnectionId>,
}

/// A login that a worker has restored. The lobby rebuilds its table of users from these.
#[derive(Debug)]
pub struct RestoredLogin {
    pub(crate) user: Arc<str>,
    pub(crate) serial: Serial,
    pub(crate) rank: Rank,
    pub(crate) routes: Vec<RoutePlan>,
    pub(crate) worker: usize,
    /// Where the session's connection comes from. `None` if the session has no connection.
    pub(crate) socket_address: Option<SocketAddr>,
}

/// For each connection, the sealed bytes of its send in flight that the kernel has not taken.
pub type Unsent<'a> = &'a dyn Fn(ConnectionId) -> Vec<u8>;

/// Writes a snapshot one record at a time.
pub(crate) struct Writer(Vec<u8>);

impl Writer {
    pub(crate) fn new() -> Self {
        Self([&MAGIC[..], &SNAPSHOT_VERSIONS.end().to_be_bytes()].concat())
    }

    pub(crate) fn write(&mut self, record: &(impl Serialize + ?Sized)) {
        let bytes = std::mem::take(&mut self.0);
        self.0 = postcard::to_extend(record, bytes).expect("records are plain data");
    }

    /// Writes the capabilities of each client or link of a list that was written before.
    pub(crate) fn write_capabilities(&mut self, list: impl Iterator<Item = Capabilities>) {
        let bits: Vec<u64> = list.map(|capabilities| capabilities.0).collect();
        self.write(&bits);
    }

    pub(crate) fn finish(self) -> Vec<u8> {
        self.0
    }
}

/// Reads a snapshot one record at a time.
pub(crate) struct Reader<'a> {
    version: u16,
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    const UNDECODABLE: &'static str = "its records do not decode";

    pub(crate) fn new(bytes: &'a [u8]) -> Result<Self, SnapshotError> {
        let (version, body) = bytes
            .strip_prefix(MAGIC)
            .and_then(<[u8]>::split_first_chunk)
            .ok_or(SnapshotError::Damaged("it has no header"))?;
        let version = u16::from_be_bytes(*version);
        if !SNAPSHOT_VERSIONS.contains(&version) {
            return Err(SnapshotError::Version(version));
        }
        Ok(Self { version, rest: body })
    }

    pub(crate) fn read<T: Deserialize<'a>>(&mut self) -> Result<T, SnapshotError> {
        let (record, rest) = postcard::take_from_bytes(self.rest)
            .map_err(|_| SnapshotError::Damaged(Self::UNDECODABLE))?;
        self.rest = rest;
        Ok(record)
    }

    /// Reads the length of the list that follows. The length cannot exceed the bytes that are left,
    /// so the caller may allocate for it.
    pub(crate) fn read_length(&mut self) -> Result<usize, SnapshotError> {
        let length = self.read()?;
        ensure(length <= self.rest.len(), Self::UNDECODABLE)?;
        Ok(length)
    }

    /// Reads the capabilities of `count` clients or links.
    pub(crate) fn read_capabilities(
        &mut self,
        count: usize,
    ) -> Result<Vec<Capabilities>, SnapshotError> {
        let bits: Vec<u64> = self.read()?;
        ensure(bits.len() == count, "its capabilities do not match its peers")?;
        Ok(bits.into_iter().map(Capabilities).collect())
    }

    /// Reads what version 3 adds to each of `count` earlier records. For version 2 the list is
    /// empty.
    pub(crate) fn read_additions<T: Deserialize<'a>>(
        &mut self,
        count: usize,
    ) -> Result<Vec<T>, SnapshotError> {
        let additions: Vec<T> = self.read_new_list()?;
        let matches = self.version < 3 || additions.len() == count;
        ensure(matches, "a list does not match the records that it adds to")?;
        Ok(additions)
    }

    /// Reads a list that version 3 adds. For version 2 the list is empty.
    pub(crate) fn read_new_list<T: Deserialize<'a>>(&mut self) -> Result<Vec<T>, SnapshotError> {
        if self.version < 3 { Ok(Vec::new()) } else { self.read() }
    }

    pub(crate) fn finish(self) -> Result<(), SnapshotError> {
        ensure(self.rest.is_empty(), Self::UNDECODABLE)
    }
}

pub(crate) fn ensure(holds: bool, otherwise: &'static str) -> Result<(), SnapshotError> {
    if holds { Ok(()) } else { Err(SnapshotError::Damaged(otherwise)) }
}
