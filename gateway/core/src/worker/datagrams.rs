//! A worker's outgoing datagrams, and the addresses between which they travel.

use std::net::{IpAddr, SocketAddr};

/// The two ends of a datagram.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LanePath {
    /// Which of the worker's sockets it passes through.
    pub socket: u8,
    /// The gateway's address. A host with several must answer from the one that was asked.
    pub local: IpAddr,
    /// The client's address.
    pub peer: SocketAddr,
}

/// Datagrams that wait to be sent. The worker's thread takes them after every turn.
#[derive(Debug, Default)]
pub struct Datagrams {
    bytes: Vec<u8>,
    /// Each datagram's path, and its end in `bytes`. A datagram starts where the one before ends.
    entries: Vec<(LanePath, usize)>,
}

impl Datagrams {
    /// Iterates over the datagrams, each with its path, the oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (LanePath, &[u8])> {
        let starts = std::iter::once(0).chain(self.entries.iter().map(|entry| entry.1));
        starts.zip(&self.entries).map(|(start, &(path, end))| (path, &self.bytes[start..end]))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
    }

    /// Adds the datagram that `write` appends, if `write` returns true. Returns its length.
    #[inline]
    pub(super) fn add(
        &mut self,
        path: LanePath,
        write: impl FnOnce(&mut Vec<u8>) -> bool,
    ) -> Option<usize> {
        let start = self.bytes.len();
        write(&mut self.bytes).then(|| {
            self.entries.push((path, self.bytes.len()));
            self.bytes.len() - start
        })
    }
}
