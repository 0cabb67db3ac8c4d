//! What carries a session's frames to and from its client.
//!
//! The [`Carrier`] owns what differs between a session with streams and one without: how it is
//! [`flush`]ed, when it next sends by itself, and its [`snapshot`]. The rest of a worker asks it.

mod flush;
mod snapshot;

pub(super) use self::flush::{BacklogOverflow, FlushContext};
use super::streams::SessionStreams;
use crate::ConnectionId;

#[derive(Debug)]
pub(super) enum Carrier {
    /// The session's frames go straight to this connection, and it ends with that. A session that has
    /// logged out is carried like this too, until its connection has sent the last of them.
    Connection(ConnectionId),
    /// The client has agreed on a resume or a lane, so the session's frames are kept until they are
    /// acknowledged, and the session may outlive a connection.
    Streams(Box<SessionStreams>),
    /// Nothing carries the session. This state occurs only within a call that restores or removes
    /// it.
    Nothing,
}

impl Carrier {
    /// For a session without streams.
    pub(super) fn plain(connection: Option<ConnectionId>) -> Self {
        connection.map_or(Self::Nothing, Self::Connection)
    }

    #[inline]
    pub(super) fn connection(&self) -> Option<ConnectionId> {
        match self {
            Self::Connection(connection) => Some(*connection),
            Self::Streams(state) => state.connection(),
            Self::Nothing => None,
        }
    }

    #[inline]
    pub(super) fn streams(&self) -> Option<&SessionStreams> {
        match self {
            Self::Streams(state) => Some(state),
            Self::Connection(_) | Self::Nothing => None,
        }
    }

    /// Takes the streams out, if there are any, and leaves only the connection.
    pub(super) fn end_streams(&mut self) -> Option<Box<SessionStreams>> {
        let plain = Self::plain(self.connection());
        match std::mem::replace(self, plain) {
            Self::Streams(state) => Some(state),
            Self::Connection(_) | Self::Nothing => None,
        }
    }

    pub(super) fn is_away(&self) -> bool {
        self.streams().is_some_and(SessionStreams::is_away)
    }

    #[inline]
    pub(super) fn memory(&self) -> usize {
        self.streams().map_or(0, |state| state.streams.memory())
    }
}
