//! The observers of one creature that have asked for the short forms of its moves and events.

use fangate_backend::{Delivery, Handle};
use fangate_map_messages::{CompactEncoder, Encoded, ToClient};

use super::members::Members;
use super::outbox::Outbox;
use crate::space::traffic::Rate;

pub(super) struct Compact {
    pub members: Members,
    /// The creature's own client, if that is a member.
    pub own_client: Option<Handle>,
    /// What every member knows already, and a short form can therefore leave out.
    pub encoder: CompactEncoder,
}

impl Compact {
    pub fn new(full_channel: u64) -> Self {
        Self {
            members: Members::new(Rate::Compact.channel(full_channel)),
            own_client: None,
            encoder: CompactEncoder::default(),
        }
    }

    /// Sends a move or an event to all members but `except`, in its shortest form. Returns the bytes
    /// that each gets, or `None` if there is no member.
    #[inline]
    pub fn publish(
        &mut self,
        delivery: Delivery,
        except: Option<Handle>,
        message: &ToClient,
        outbox: &mut Outbox,
    ) -> Option<u32> {
        if self.members.is_empty() {
            self.encoder = CompactEncoder::default();
            return None;
        }
        let tick = outbox.now as u32;
        Some(outbox.broadcast_with(&mut self.members, except, |payload| {
            let Encoded { kind, must_arrive } = self.encoder.encode(message, tick, payload);
            (kind, if must_arrive { Delivery::Reliable } else { delivery })
        }))
    }
}
