//! A client's picture of the world, which also checks what the server promises.

use hashbrown::HashMap;

use crate::background::Background;
use crate::short::LastTicks;
use crate::{CharacterList, Event, Figure, Ghost, GhostId, Motion, ToClient, Vitals};

/// A message that the map server promises never to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// A spawn came before any welcome.
    #[error("creature {0} was spawned before the welcome")]
    NotWelcomed(GhostId),
    /// A spawn came for a creature that is already known.
    #[error("creature {0} was spawned twice")]
    SpawnedTwice(GhostId),
    /// An update or a despawn came for a creature that is not known.
    #[error("creature {0} was updated or despawned, but is not known")]
    Unknown(GhostId),
    /// Events of a creature were lost, doubled or reordered.
    #[error("creature {id} skipped {skipped} events")]
    Gap {
        /// The creature.
        id: GhostId,
        /// How far its sequence number is from the expected one.
        skipped: u8,
    },
}

#[derive(Clone, Debug)]
struct Known {
    ghost: Ghost,
    last_ticks: LastTicks,
}

/// The ghosts that a client holds, its background, and what it knows of its own player.
#[derive(Clone, Debug, Default)]
pub struct View {
    ghosts: HashMap<GhostId, Known>,
    background: Background,
    own_id: Option<GhostId>,
    epoch: u8,
    vitals: Vitals,
    selection: Option<CharacterList>,
    open_doors: Option<Vec<u8>>,
}

impl View {
    /// The player's own creature, once welcomed.
    pub fn own_id(&self) -> Option<GhostId> {
        self.own_id
    }

    /// The player's own ghost. The server does not echo moves, so its motion is that of the last
    /// spawn or correction.
    pub fn own(&self) -> Option<&Ghost> {
        self.ghost(self.own_id?)
    }

    /// The user's characters, while the client is on the selection screen.
    pub fn selection(&self) -> Option<&CharacterList> {
        self.selection.as_ref()
    }

    /// The epoch that moves must carry.
    pub fn epoch(&self) -> u8 {
        self.epoch
    }

    /// The last vitals received.
    pub fn vitals(&self) -> &Vitals {
        &self.vitals
    }

    /// Whether the door with this place in the catalog is open. `None` until the map has said.
    pub fn is_door_open(&self, door: usize) -> Option<bool> {
        let byte = self.open_doors.as_ref()?.get(door / 8);
        Some(byte.is_some_and(|byte| byte >> (door % 8) & 1 == 1))
    }

    /// The ghost of `id`, if it is in view.
    pub fn ghost(&self, id: GhostId) -> Option<&Ghost> {
        self.ghosts.get(&id).map(|known| &known.ghost)
    }

    /// Every ghost, the player's own among them, in no order.
    pub fn ghosts(&self) -> impl ExactSizeIterator<Item = (GhostId, &Ghost)> {
        self.ghosts.iter().map(|(id, known)| (*id, &known.ghost))
    }

    /// The creature `id`, if it is in the background. A ghost never is.
    pub fn figure(&self, id: GhostId) -> Option<&Figure> {
        self.background.figure(id)
    }

    /// Everybody in view who is not a ghost, in no order.
    pub fn background(&self) -> impl Iterator<Item = (GhostId, &Figure)> {
        self.background.figures().map(|figure| (figure.entry.id, figure))
    }

    /// Returns the ordinary form of a [short](crate::Short) message, and any other message
    /// unchanged. Call this before [`Self::apply`], which takes either form.
    #[inline]
    pub fn expand<'a>(&self, message: ToClient<'a>) -> ToClient<'a> {
        let ToClient::Short(short) = message else { return message };
        let known = self.ghosts.get(&short.id());
        known.map_or(message, |known| short.expand(&known.ghost, known.last_ticks))
    }

    /// Forgets every ghost and which is its own, as a client must when its route is transferred or
    /// goes down. The vitals stay until the next ones come.
    pub fn clear(&mut self) {
        self.ghosts.clear();
        self.background = Background::default();
        self.own_id = None;
        self.selection = None;
        self.open_doors = None;
    }

    /// Applies a message. The view stays usable after a violation.
    #[inline]
    pub fn apply(&mut self, message: &ToClient) -> Result<(), Violation> {
        match message {
            ToClient::Moved { id, tick, motion } => {
                self.background.note_tick(*tick);
                let known = self.known(*id)?;
                known.ghost.motion = *motion;
                known.last_ticks.moved = *tick;
            }
            ToClient::Event { id, sequence, tick, event } => {
                self.note(*id, *sequence, *tick, event)?;
            }
            ToClient::Short(short) => {
                let known = self.known(short.id())?;
                let ordinary = short.expand(&known.ghost, known.last_ticks);
                self.apply(&ordinary)?;
            }
            ToClient::Snapshot(snapshot) => {
                self.background.take_snapshot(snapshot, |id| self.ghosts.contains_key(&id));
            }
            ToClient::Demoted { id, keep } => {
                let known = self.ghosts.remove(id).ok_or(Violation::Unknown(*id))?;
                self.background.take_ghost(*id, &known.ghost, *keep);
            }
            ToClient::CastCancelled { id, .. } => {
                self.known(*id)?;
            }
            ToClient::Pong { tick, .. } => self.background.note_tick(*tick as u16),
            ToClient::Spawn { id, tick, ghost } => self.spawn(*id, *tick, ghost)?,
            ToClient::Despawn(id) => {
                self.ghosts.remove(id).ok_or(Violation::Unknown(*id))?;
                self.background.note_despawn(*id);
            }
            ToClient::Welcome(welcome) => {
                self.clear();
                self.background = Background::starting_at(welcome.tick as u16);
                self.own_id = Some(welcome.id);
                self.epoch = welcome.epoch;
            }
            ToClient::Corrected { epoch, position } => {
                self.epoch = *epoch;
                let own = &mut self.known(self.own_id.unwrap_or(0))?.ghost;
                own.motion = Motion::at_rest(*position, own.motion.unpack().facing).pack();
            }
            ToClient::Doors { open, .. } => self.open_doors = Some(open.to_vec()),
            ToClient::Vitals(vitals) => self.vitals.clone_from(vitals),
            ToClient::Characters(list) => {
                self.clear();
                self.selection = Some(list.clone());
            }
            ToClient::SelectionRefused { .. }
            | ToClient::Catalog { .. }
            | ToClient::Refused { .. } => {}
        }
        Ok(())
    }

    #[inline]
    fn known(&mut self, id: GhostId) -> Result<&mut Known, Violation> {
        self.ghosts.get_mut(&id).ok_or(Violation::Unknown(id))
    }

    fn spawn(&mut self, id: GhostId, tick: u16, ghost: &Ghost) -> Result<(), Violation> {
        self.own_id.ok_or(Violation::NotWelcomed(id))?;
        self.background.note_tick(tick);
        self.background.note_spawn(id);
        let last_ticks = LastTicks { moved: tick, event: tick };
        let known = Known { ghost: ghost.clone(), last_ticks };
        self.ghosts.insert(id, known).map_or(Ok(()), |_| Err(Violation::SpawnedTwice(id)))
    }

    fn note(
        &mut self,
        id: GhostId,
        sequence: u8,
        tick: u16,
        event: &Event,
    ) -> Result<(), Violation> {
        let Known { ghost, last_ticks } = self.known(id)?;
        last_ticks.event = tick;
        let skipped = sequence.wrapping_sub(ghost.sequence).wrapping_sub(1);
        ghost.sequence = sequence;
        match event {
            Event::Hurt { health, .. } | Event::Healed { health, .. } => ghost.health = *health,
            Event::Changed(condition) => ghost.condition.clone_from(condition),
            Event::Named(name) => ghost.name = (*name).to_owned(),
            Event::Public(data) => ghost.public = data.to_vec(),
            _ => {}
        }
        if skipped == 0 { Ok(()) } else { Err(Violation::Gap { id, skipped }) }
    }
}
