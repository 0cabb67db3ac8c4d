//! A run of `Hurt` events in one message, for a ghost that is sent at the slowest rate.

use crate::codec::{DecodeError, Reader, Writer};
use crate::{Event, GhostId};

/// Consecutive [`Event::Hurt`]s of one creature, in about a fifth of their usual bytes.
///
/// Only a client that has sent [`AcceptSlowRate`](crate::ToServer::AcceptSlowRate) gets these. The
/// run may begin before the ghost was spawned or slowed, so read it with [`after`](Self::after).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Wounds<'a> {
    /// The creature.
    pub id: GhostId,
    /// The sequence number of the last of the events.
    pub sequence: u8,
    /// The tick at which they were sent.
    pub tick: u16,
    /// The health left after the last.
    pub health: u32,
    /// The amount and the source of each, as varints.
    list: &'a [u8],
}

impl<'a> Wounds<'a> {
    /// `list` holds the amount and the source of each event, as varints. Only for the map server.
    #[doc(hidden)]
    pub const fn new(id: GhostId, sequence: u8, tick: u16, health: u32, list: &'a [u8]) -> Self {
        Self { id, sequence, tick, health, list }
    }

    /// The events that follow the one numbered `known`, in order. If there are fewer than
    /// `sequence` less `known`, some were lost.
    pub fn after(&self, known: u8) -> impl Iterator<Item = Event<'static>> + use<'a> {
        let new = usize::from(self.sequence.wrapping_sub(known));
        let events = self.pairs().skip(self.pairs().count().saturating_sub(new));
        let lost: u64 = events.clone().map(|(amount, _)| u64::from(amount)).sum();
        let mut health = u64::from(self.health) + lost;
        events.map(move |(amount, source)| {
            health -= u64::from(amount);
            let health = u32::try_from(health).unwrap_or(u32::MAX);
            Event::hurt(amount, health, (source != 0).then_some(source))
        })
    }

    fn pairs(&self) -> impl Iterator<Item = (u32, GhostId)> + Clone + use<'a> {
        let mut list = Reader::new(self.list);
        std::iter::from_fn(move || Some((list.varint().ok()?, list.varint().ok()?)))
    }

    pub(crate) fn write<'w, 'p>(&self, out: &'w mut Writer<'p>) -> &'w mut Writer<'p> {
        out.varint(self.id).u8(self.sequence).u16(self.tick).varint(self.health).bytes(self.list)
    }

    pub(crate) fn read(input: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self {
            id: input.varint()?,
            sequence: input.u8()?,
            tick: input.u16()?,
            health: input.varint()?,
            list: input.bytes()?,
        })
    }
}
