//! The clients' connections. A connection carries one session's frames, and knows nothing of
//! users, routes or channels.

use std::net::SocketAddr;
use std::time::Duration;

use super::ids::SessionId;
use super::memory::{Charged, ChargedSlab, Memory};
use crate::connection::Connection;
use crate::node::Actions;
use crate::{ConnectionId, Moment};

/// The shared input buffer is let go if a large frame has grown it beyond this.
const MAX_SHARED_INPUT_BYTES: usize = 128 << 10;

/// A connection, and the session that it carries.
#[derive(Debug)]
pub(super) struct ClientConnection {
    /// `None` while the connection is only being closed, because its session has ended or moved on,
    /// or its resume was refused.
    pub(super) session: Option<SessionId>,
    /// The client's address.
    pub(super) address: SocketAddr,
    pub(super) connection: Connection,
    /// Frames that must be sent before any other.
    pub(super) preface: Vec<u8>,
}

impl ClientConnection {
    /// Sends the preface by itself, if there is one and it can. Returns whether it did.
    pub(super) fn send_preface(&mut self, now: Moment, actions: &mut Actions) -> bool {
        let sends = !self.preface.is_empty() && self.connection.can_send();
        if sends {
            let preface = std::mem::take(&mut self.preface);
            self.connection.send(now, Vec::new(), [&preface[..]], actions);
        }
        sends
    }
}

impl Memory for ClientConnection {
    #[inline]
    fn memory(&self) -> usize {
        self.connection.memory() + self.preface.capacity()
    }
}

#[derive(Default)]
pub(super) struct Connections {
    entries: ChargedSlab<ClientConnection>,
    /// Lent to whichever connection is being read, so that an idle one owns no buffer.
    shared_input: Vec<u8>,
}

impl Connections {
    pub(super) fn memory(&self) -> usize {
        self.entries.memory()
    }

    /// Takes a connection from the lobby, and gives it its id on this worker.
    pub(super) fn insert(
        &mut self,
        now: Moment,
        connection: Connection,
        address: SocketAddr,
        max_frame_bytes: usize,
    ) -> ConnectionId {
        let id = self.entries.vacant_key() as ConnectionId;
        let connection = connection.move_to_node(now, id, max_frame_bytes);
        self.entries.insert(ClientConnection {
            session: None,
            address,
            connection,
            preface: Vec::new(),
        });
        id
    }

    pub(super) fn remove(&mut self, id: ConnectionId) -> ClientConnection {
        self.entries.remove(id as usize)
    }

    /// Every id is below this.
    pub(super) fn slot_count(&self) -> usize {
        self.entries.slot_count()
    }

    /// Whether there is a connection with this id, and it carries no session.
    pub(super) fn is_dismissed(&self, id: ConnectionId) -> bool {
        self.entries.get(id as usize).is_some_and(|entry| entry.session.is_none())
    }

    /// The connection must exist, here and in every method that takes an id.
    #[inline]
    pub(super) fn get(&self, id: ConnectionId) -> &Connection {
        &self.entry(id).connection
    }

    #[inline]
    pub(super) fn get_mut(&mut self, id: ConnectionId) -> Charged<'_, ClientConnection> {
        self.entries.get_mut(id as usize)
    }

    #[inline]
    pub(super) fn session_of(&self, id: ConnectionId) -> Option<SessionId> {
        self.entry(id).session
    }

    #[inline]
    pub(super) fn has_preface(&self, id: ConnectionId) -> bool {
        !self.entry(id).preface.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (ConnectionId, &ClientConnection)> {
        self.entries.iter().map(|(key, entry)| (key as ConnectionId, entry))
    }

    /// Adds to a connection's input. Call [`Self::reclaim_input`] once its frames have been read.
    pub(super) fn receive(&mut self, now: Moment, id: ConnectionId, bytes: &[u8]) {
        let connection = &mut self.entries.get_mut(id as usize).connection;
        connection.inbound.swap_buffer(&mut self.shared_input);
        connection.receive(now, bytes);
    }

    /// Takes a connection's input buffer away, unless part of a frame is still in it.
    pub(super) fn reclaim_input(&mut self, id: ConnectionId) {
        let mut emptied = Vec::new();
        self.get_mut(id).connection.inbound.swap_buffer(&mut emptied);
        if (self.shared_input.capacity()..=MAX_SHARED_INPUT_BYTES).contains(&emptied.capacity()) {
            self.shared_input = emptied;
        }
    }

    pub(super) fn postpone_deadlines(&mut self, absence: Duration) {
        self.entries.change_all(|entry| entry.connection.postpone_deadlines(absence));
    }

    pub(super) fn check_invariants(&self) {
        self.entries.check_invariants();
        assert!(self.shared_input.capacity() <= MAX_SHARED_INPUT_BYTES);
        for (id, entry) in self.iter() {
            entry.connection.check_invariants(id);
        }
    }

    #[inline]
    pub(super) fn entry(&self, id: ConnectionId) -> &ClientConnection {
        self.entries.get(id as usize).expect("the id is a connection's")
    }
}

impl FromIterator<(ConnectionId, ClientConnection)> for Connections {
    fn from_iter<I: IntoIterator<Item = (ConnectionId, ClientConnection)>>(entries: I) -> Self {
        let entries = entries.into_iter().map(|(id, entry)| (id as usize, entry));
        Self { entries: entries.collect(), shared_input: Vec::new() }
    }
}
