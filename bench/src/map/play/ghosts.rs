//! What one bot remembers of its ghosts. Thousands of whole views would not fit the cache, so it keeps
//! only enough to check each message, and the whole state of the few ghosts whose moves are timed.

use fangate_map::messages::{GhostId, PackedMotion, Short, ToClient, View, Violation};
use hashbrown::HashMap;

#[derive(Default)]
pub(super) struct Ghosts {
    /// The last event's sequence number for each ghost.
    sequences: HashMap<GhostId, u8>,
    /// A bit for each key of `sequences`, which is all that a move needs.
    known: Vec<u64>,
    /// The timed ghosts, since a short move is understood only beside the motion before it.
    timed: View,
}

impl Ghosts {
    /// Checks that a message may come now.
    #[inline]
    pub fn check(&mut self, message: &ToClient) -> Result<(), Violation> {
        match *message {
            ToClient::Moved { id, .. } | ToClient::Short(Short::Move { id, .. }) => {
                let word = self.known.get(id as usize / 64).unwrap_or(&0);
                (word >> (id % 64) & 1 == 1).then_some(()).ok_or(Violation::Unknown(id))
            }
            ToClient::Event { id, sequence, .. }
            | ToClient::Short(
                Short::Casting { id, sequence, .. } | Short::Hurt { id, sequence, .. },
            ) => {
                let last = self.sequences.get_mut(&id).ok_or(Violation::Unknown(id))?;
                let skipped = sequence.wrapping_sub(*last).wrapping_sub(1);
                *last = sequence;
                if skipped == 0 { Ok(()) } else { Err(Violation::Gap { id, skipped }) }
            }
            ToClient::Spawn { id, ref ghost, .. } => {
                *self.word(id) |= 1 << (id % 64);
                let twice = self.sequences.insert(id, ghost.sequence);
                twice.map_or(Ok(()), |_| Err(Violation::SpawnedTwice(id)))
            }
            ToClient::Despawn(id) | ToClient::Demoted { id, .. } => {
                *self.word(id) &= !(1 << (id % 64));
                self.sequences.remove(&id).map(drop).ok_or(Violation::Unknown(id))
            }
            ToClient::Welcome(_) => {
                *self = Self::default();
                self.timed.apply(message)
            }
            _ => Ok(()),
        }
    }

    /// Follows the ghosts that are timed, and returns the new motion if the message moves one of
    /// them.
    #[inline]
    pub fn follow(
        &mut self,
        message: &ToClient,
        is_timed: impl Fn(GhostId) -> bool,
    ) -> Option<(GhostId, PackedMotion)> {
        let (id, is_move) = match *message {
            ToClient::Moved { id, .. } | ToClient::Short(Short::Move { id, .. }) => (id, true),
            ToClient::Spawn { id, .. } => (id, false),
            _ => return None,
        };
        if !is_timed(id) {
            return None;
        }
        // A ghost stays in this view when it goes, so its next spawn is a violation that only `check` can judge.
        let _ = self.timed.apply(message);
        Some((id, self.timed.ghost(id).filter(|_| is_move)?.motion))
    }

    fn word(&mut self, id: GhostId) -> &mut u64 {
        let index = id as usize / 64;
        self.known.resize(self.known.len().max(index + 1), 0);
        &mut self.known[index]
    }
}
