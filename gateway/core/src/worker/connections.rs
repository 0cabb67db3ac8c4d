//! The clients' connections. A connection carries one session's frames, and knows nothing of
//! users, routes or channels.

use std::time::Duration;

use super::ids::SessionId;
use super::memory::{Charged, ChargedSlab, Memory};
use crate::connection::Connection;
use crate::{ConnectionId, Moment};

/// The shared input buffer is let go if a large frame has grown it beyond this.
const MAX_SHARED_INPUT_BYTES: usize = 128 << 10;

/// A connection, and the session that it carries.
#[derive(Debug)]
pub(super) struct SessionConnection {
    pub(super) session: SessionId,
    pub(super) connection: Connection,
}

impl Memory for SessionConnection {
    #[inline]
    fn memory(&self) -> usize {
        self.connection.memory()
    }
}

#[derive(Default)]
pub(super) struct Connections {
    entries: ChargedSlab<SessionConnection>,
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
        session: SessionId,
        max_frame_bytes: usize,
    ) -> ConnectionId {
        let id = self.entries.vacant_key() as ConnectionId;
        let connection = connection.rehome(now, id, max_frame_bytes);
        self.entries.insert(SessionConnection { session, connection });
        id
    }

    /// Gives the session that it carried.
    pub(super) fn remove(&mut self, id: ConnectionId) -> SessionId {
        self.entries.remove(id as usize).session
    }

    /// The connection must exist, here and in every method that takes an id.
    #[inline]
    pub(super) fn get(&self, id: ConnectionId) -> &Connection {
        &self.entry(id).connection
    }

    #[inline]
    pub(super) fn get_mut(&mut self, id: ConnectionId) -> Charged<'_, SessionConnection> {
        self.entries.get_mut(id as usize)
    }

    #[inline]
    pub(super) fn session_of(&self, id: ConnectionId) -> SessionId {
        self.entry(id).session
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (ConnectionId, &SessionConnection)> {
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
    fn entry(&self, id: ConnectionId) -> &SessionConnection {
        self.entries.get(id as usize).expect("the id is a connection's")
    }
}

impl FromIterator<(ConnectionId, SessionConnection)> for Connections {
    fn from_iter<I: IntoIterator<Item = (ConnectionId, SessionConnection)>>(entries: I) -> Self {
        let entries = entries.into_iter().map(|(id, entry)| (id as usize, entry));
        Self { entries: entries.collect(), shared_input: Vec::new() }
    }
}
