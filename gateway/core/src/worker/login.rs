//! The facts about a login that stay the same for its whole session.

use std::net::SocketAddr;
use std::sync::Arc;

use fangate_wire::link::ToBackend;

use crate::Capabilities;
use crate::ids::Serial;

/// Who logged in, when, from where and with what. None of it changes.
#[derive(Debug)]
pub(super) struct Login {
    pub(super) serial: Serial,
    pub(super) user: Arc<str>,
    /// The token's `data`, as JSON.
    pub(super) data: Box<str>,
    pub(super) address: SocketAddr,
    /// In milliseconds since 1970.
    pub(super) time_ms: u64,
    /// What was agreed with its client.
    pub(super) capabilities: Capabilities,
}

impl Login {
    /// The frame that reports this login to a backend that watches one of its channels.
    pub(super) fn as_member(&self, watch: u64, member: u64) -> ToBackend<'_> {
        ToBackend::MemberPresent { watch, member, user: &self.user, data: &self.data }
    }
}
