//! Ends a link's transfers as the backend stops, so that no client's state stops with it.
//!
//! A transfer that the caller has accepted may commit after the caller has taken its last event.
//! The source has then discarded its copy of the state, and the only copy is in an `Attached` that
//! nobody will read. So the link stays up until each accepted transfer is decided, and transfers
//! each such client back to its source, with its state unchanged.

use fangate_wire::link::FromBackend;
use hashbrown::HashSet;

use crate::roster::Roster;
use crate::{Cause, Event, Handle, LinkId, Reason};

const STOPPING: &str = "the backend is stopping";

/// Whether an event that the caller will never take matters to a [`Drain`].
pub(crate) fn concerns_drain(event: &Event) -> bool {
    match event {
        Event::Attached(client) => client.cause == Cause::Transfer,
        Event::Detached { .. } | Event::TransferFailed { .. } => true,
        _ => false,
    }
}

/// Tracks the transfers that one link must finish before it closes.
#[derive(Debug, Default)]
pub(crate) struct Drain {
    /// The clients that are on their way back.
    returning: HashSet<Handle>,
    has_lost_state: bool,
}

impl Drain {
    /// Acts on the link's events that the caller has left, and appends the commands to `frames`.
    pub(crate) fn advance(
        &mut self,
        link: LinkId,
        untaken: Vec<Event>,
        roster: &mut Roster,
        frames: &mut Vec<u8>,
    ) {
        for event in untaken {
            match event {
                Event::Attached(client) => {
                    self.returning.insert(client.handle);
                    let handle = client.handle.number();
                    FromBackend::Transfer { handle, address: &client.source, state: &client.state }
                        .encode(frames);
                }
                Event::Detached { handle, reason, .. } => self.finish(handle, reason),
                Event::TransferFailed { handle, reason, .. } => self.finish(handle, reason),
                _ => unreachable!("no other event concerns a drain"),
            }
        }
        // The source may be stopping too, and waiting for the answer to a transfer back.
        for handle in roster.take_unaccepted_offers(link) {
            FromBackend::RefuseTransfer { handle: handle.number(), detail: STOPPING }
                .encode(frames);
        }
    }

    pub(crate) fn is_done(&self, link: LinkId, roster: &Roster) -> bool {
        self.returning.is_empty() && !roster.has_offers(link)
    }

    /// Whether a client that came could not be given back.
    pub(crate) fn has_lost_state(&self) -> bool {
        self.has_lost_state
    }

    fn finish(&mut self, handle: Handle, reason: Reason) {
        if self.returning.remove(&handle) && reason != Reason::TRANSFERRED {
            tracing::warn!(%reason, "a client that came as the backend stopped could not be given back");
            self.has_lost_state = true;
        }
    }
}
