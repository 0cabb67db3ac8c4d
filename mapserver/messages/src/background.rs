//! The creatures that a client knows only from snapshots.

use hashbrown::HashMap;

use crate::{BackgroundEntry, Ghost, GhostId, Look, Snapshot};

/// A snapshot may be taken from a replica that has yet to hear of a despawn. One that is at most
/// this much newer than the despawn does not bring the creature back.
const DESPAWN_TICKS: u8 = 6;
/// A message's tick may be behind an earlier message's, as a pong's is. One that seems further
/// behind than this has wrapped round during a long silence.
const MAX_TICKS_BEHIND: u16 = 256;
const SWEEP_TICKS: u16 = 60;

/// A creature in the background.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Figure {
    /// What was last said of it.
    pub entry: BackgroundEntry,
    /// The tick that the entry shows.
    pub tick: u16,
}

#[derive(Clone, Copy, Debug)]
enum Record {
    Shown { figure: Figure, keep: u8 },
    Despawned { tick: u16 },
}

impl Record {
    /// Snapshots from before this tick say nothing new of the creature.
    fn known_until(&self) -> u16 {
        match *self {
            Self::Shown { figure, .. } => figure.tick,
            Self::Despawned { tick } => tick.wrapping_add(u16::from(DESPAWN_TICKS) + 1),
        }
    }

    fn holds_at(&self, now: u16) -> bool {
        let (tick, keep) = match *self {
            Self::Shown { figure, keep } => (figure.tick, keep),
            Self::Despawned { tick } => (tick, 2 * DESPAWN_TICKS),
        };
        now.wrapping_sub(tick) <= keep.into()
    }
}

/// Holds no creature that is a ghost. Its time is the newest tick in the map's messages, so nobody
/// is forgotten during an outage, or because the client is behind.
#[derive(Clone, Debug, Default)]
pub(crate) struct Background {
    records: HashMap<GhostId, Record>,
    newest_tick: u16,
    swept_at: u16,
}

impl Background {
    pub fn starting_at(tick: u16) -> Self {
        Self { records: HashMap::new(), newest_tick: tick, swept_at: tick }
    }

    pub fn figure(&self, id: GhostId) -> Option<&Figure> {
        self.shown(self.records.get(&id)?)
    }

    pub fn figures(&self) -> impl Iterator<Item = &Figure> {
        self.records.values().filter_map(|record| self.shown(record))
    }

    #[inline]
    pub fn note_tick(&mut self, tick: u16) {
        if self.newest_tick.wrapping_sub(tick) <= MAX_TICKS_BEHIND {
            return;
        }
        self.newest_tick = tick;
        if tick.wrapping_sub(self.swept_at) >= SWEEP_TICKS {
            self.swept_at = tick;
            self.records.retain(|_, record| record.holds_at(tick));
        }
    }

    pub fn take_snapshot(&mut self, snapshot: &Snapshot, is_ghost: impl Fn(GhostId) -> bool) {
        let &Snapshot { tick, keep, .. } = snapshot;
        self.note_tick(tick);
        for entry in snapshot.entries().filter(|entry| !is_ghost(entry.id)) {
            let shown = Record::Shown { figure: Figure { entry, tick }, keep };
            let record = self.records.entry(entry.id).or_insert(shown);
            if tick.wrapping_sub(record.known_until()).cast_signed() >= 0 {
                *record = shown;
            }
        }
    }

    #[inline]
    pub fn note_spawn(&mut self, id: GhostId) {
        if !self.records.is_empty() {
            self.records.remove(&id);
        }
    }

    #[inline]
    pub fn note_despawn(&mut self, id: GhostId) {
        // A client without a background is spared the records.
        if !self.records.is_empty() {
            self.records.insert(id, Record::Despawned { tick: self.newest_tick });
        }
    }

    /// Without the catalog a ghost's greatest health is seldom known. It then shows as full until a
    /// snapshot names it.
    pub fn take_ghost(&mut self, id: GhostId, ghost: &Ghost, keep: u8) {
        let Ghost { archetype, health, ref condition, .. } = *ghost;
        let look = Look {
            archetype,
            faction: condition.faction,
            dead: condition.dead,
            idle: condition.idle,
        };
        let max_health = condition.max_health.unwrap_or(health);
        let entry = BackgroundEntry::new(id, look, &ghost.motion.unpack(), health, max_health);
        let figure = Figure { entry, tick: self.newest_tick };
        self.records.insert(id, Record::Shown { figure, keep });
    }

    fn shown<'a>(&self, record: &'a Record) -> Option<&'a Figure> {
        match record {
            Record::Shown { figure, .. } if record.holds_at(self.newest_tick) => Some(figure),
            _ => None,
        }
    }
}
