//! The names by which a worker's components refer to each other's entries.

/// A session's slot. It is used again once that session is removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SessionId(pub(super) u32);

impl SessionId {
    pub(super) fn from_index(index: usize) -> Self {
        Self(index as u32)
    }

    /// The session's index in every table that has an entry for each session.
    #[inline(always)]
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

/// One route of one session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct RouteId {
    pub(super) session: SessionId,
    /// The route's position in the client's `Welcome`.
    pub(super) number: u8,
}

/// A link's slot on this worker. Unlike a [`LinkId`](crate::ids::LinkId), it is used again.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LinkSlot(pub(super) usize);

/// What one backend calls one route.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Handle {
    pub(super) link: LinkSlot,
    /// The handle as the wire carries it.
    pub(super) number: u64,
}
