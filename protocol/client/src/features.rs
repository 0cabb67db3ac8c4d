//! What a connection offers beyond the plain protocol.

use fangate_wire::capability;

/// The optional features that [`Connection::with_features`](crate::Connection::with_features)
/// offers to the gateway. Each is used only if the gateway supports it too. The default offers
/// none.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Features {
    resume: bool,
    lane: bool,
}

impl Features {
    /// Whether the session may outlive its socket. The caller must then act on
    /// [`Event::Interrupted`](crate::Event::Interrupted).
    pub const fn resume(mut self, resume: bool) -> Self {
        self.resume = resume;
        self
    }

    /// Whether the session may have a datagram lane. The lane stays unused until you call
    /// [`Connection::open_lane`](crate::Connection::open_lane).
    pub const fn lane(mut self, lane: bool) -> Self {
        self.lane = lane;
        self
    }

    pub(crate) fn capabilities(self) -> u64 {
        let resume = if self.resume { capability::RESUME } else { 0 };
        let lane = if self.lane { capability::LANE | capability::LANE_BUSY } else { 0 };
        resume | lane
    }
}
