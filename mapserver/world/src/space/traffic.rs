//! What it costs to observe each creature. Every replica works this out for itself from the region
//! log, so a scoping pass can weigh a creature without touching it.

use fangate_map_messages::MAX_SNAPSHOT_ENTRIES;
use glam::Vec2;

use crate::id::CreatureId;
use crate::prefetch::prefetch_index;

/// A meter is read this often. Each tick reads an even share of them.
const PERIOD_TICKS: usize = 12;
const PERIODS_PER_SECOND: f32 = TICKS_PER_SECOND / PERIOD_TICKS as f32;
const TICKS_PER_SECOND: f32 = fangate_map_messages::TICKS_PER_SECOND as f32;
/// The weight of the last period in an average. Moves are steady, so theirs can follow closely.
const MOVE_WEIGHT: f32 = 0.5;
/// Events come in bursts, and one burst says little about the next second.
const EVENT_WEIGHT: f32 = 0.15;
/// An average below this counts as none, so that a silent creature costs nothing to keep up.
const NEGLIGIBLE: f32 = 0.01;

/// What a gateway puts around a payload: a length, a frame type and a kind.
pub(crate) const FRAME_BYTES: u32 = 3;
/// The bytes of a move, with its frame and an id of two bytes.
pub(crate) const MOVE_BYTES: f32 = 17.0;
/// The bytes of a short move, counted likewise. This is assumed for a creature that no client
/// observes at the compact rate, since none of its short moves can be measured.
pub(crate) const SHORT_MOVE_BYTES: u32 = 12;
/// How many moves a second the clients send while their players move.
const USUAL_MOVES_PER_SECOND: f32 = 10.0;
/// The bytes a second of a player's casts and wounds in a lively fight.
const FIGHT_EVENT_BYTES: f32 = 100.0;
/// The least time between two moves at the half rate.
pub(crate) const HALF_RATE_GAP_TICKS: u32 = 12;
/// A rate's channel has the creature's channel number, with the rate in the bits from this one up.
const RATE_SHIFT: u32 = 61;

/// How an observer hears of a creature. It gets every event at once at any rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rate {
    /// Every move, at once.
    #[default]
    Full,
    /// Every move at once in its short form, for a client that has asked. Such a client has no
    /// other rate.
    Compact,
    /// About half of the moves, which is enough for a client that extrapolates for 250 ms.
    Half,
}

impl Rate {
    /// The number of this rate's channel, for a creature whose full rate has `full_channel`.
    pub fn channel(self, full_channel: u64) -> u64 {
        assert!(full_channel >> RATE_SHIFT == 0);
        full_channel | (self as u64) << RATE_SHIFT
    }
}

/// What the snapshots of one instance take. That depends on how much its creatures differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SnapshotCost {
    entry_bytes: f32,
}

impl Default for SnapshotCost {
    fn default() -> Self {
        Self { entry_bytes: 5.0 }
    }
}

impl SnapshotCost {
    /// What a snapshot takes without entries, with the frame.
    const HEADER_BYTES: f32 = 32.0;
    /// A few creatures that are alike take no bits at all, which says little about a full cell.
    const LEAST_ENTRY_BYTES: f32 = 3.0;

    /// Works out the cost from what was published. `bytes` includes the frames.
    pub fn measured(snapshots: u32, entries: u32, bytes: u32) -> Self {
        let entry_bytes = (bytes as f32 - snapshots as f32 * Self::HEADER_BYTES) / entries as f32;
        Self { entry_bytes: entry_bytes.max(Self::LEAST_ENTRY_BYTES) }
    }

    /// The cost of a cell with this many creatures, which publishes once a second.
    #[inline]
    pub fn bytes_per_second(self, population: usize) -> f32 {
        let parts = population.div_ceil(MAX_SNAPSHOT_ENTRIES) as u32;
        parts as f32 * Self::HEADER_BYTES + population as u32 as f32 * self.entry_bytes
    }
}

/// Something that a creature published, whether or not anybody observed it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Published {
    Move {
        velocity: Vec2,
        compact_bytes: u8,
    },
    /// An event, or a message of the rules.
    Event {
        bytes: u32,
        compact_bytes: u32,
    },
}

/// What scoping knows of a creature's recent past.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Traffic {
    /// The cost of observing the creature, by [`Rate`].
    bytes_per_second: [f32; 3],
    pub velocity: Vec2,
    /// For a player in a crowd: the distance beyond which it takes no new ghosts.
    pub horizon: Option<f32>,
}

impl Traffic {
    /// The bytes a second that an observer gets.
    #[inline]
    pub fn cost(&self, rate: Rate) -> f32 {
        self.bytes_per_second[rate as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Counts {
    moves: f32,
    compact_move_bytes: f32,
    event_bytes: f32,
    compact_event_bytes: f32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Meter {
    this_period: Counts,
    per_second: Counts,
}

impl Meter {
    /// Ends a period, and returns the cost of each rate.
    fn read(&mut self) -> [f32; 3] {
        let blend = |average: &mut f32, count: f32, weight: f32| {
            let blended = *average + weight * (count * PERIODS_PER_SECOND - *average);
            *average = if blended < NEGLIGIBLE { 0.0 } else { blended };
        };
        let last = std::mem::take(&mut self.this_period);
        let average = &mut self.per_second;
        blend(&mut average.moves, last.moves, MOVE_WEIGHT);
        blend(&mut average.compact_move_bytes, last.compact_move_bytes, MOVE_WEIGHT);
        blend(&mut average.event_bytes, last.event_bytes, EVENT_WEIGHT);
        blend(&mut average.compact_event_bytes, last.compact_event_bytes, EVENT_WEIGHT);
        self.costs()
    }

    fn costs(&self) -> [f32; 3] {
        let average = &self.per_second;
        let halved_moves = average.moves.min(TICKS_PER_SECOND / HALF_RATE_GAP_TICKS as f32);
        [
            average.event_bytes + MOVE_BYTES * average.moves,
            average.compact_event_bytes + average.compact_move_bytes,
            average.event_bytes + MOVE_BYTES * halved_moves,
        ]
    }
}

/// Each creature's traffic, by slot index. The table stays empty in a world that has neither a
/// budget nor a limit on ghosts.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct TrafficTable {
    /// This is kept apart from the meters, since every pass reads hundreds of its elements.
    traffic: Vec<Traffic>,
    /// Copies of each cost at the full and at the compact rate. A pass outside a crowd reads only one
    /// of these, which stays in the processor's cache where `traffic` does not.
    unthinned_costs: [Vec<f32>; 2],
    pub snapshot_cost: SnapshotCost,
    meters: Vec<Meter>,
    /// Which share of the meters is read next.
    turn: usize,
}

impl TrafficTable {
    #[inline]
    pub fn of(&self, id: CreatureId) -> Traffic {
        self.traffic.get(id.index()).copied().unwrap_or_default()
    }

    /// The bytes a second that an observer gets at the full or the compact rate.
    #[inline]
    pub fn unthinned_cost(&self, id: CreatureId, rate: Rate) -> f32 {
        self.unthinned_costs[rate as usize].get(id.index()).copied().unwrap_or_default()
    }

    /// Starts loading what [`Self::unthinned_cost`] reads into the processor's cache.
    #[inline]
    pub fn prefetch_cost(&self, id: CreatureId, rate: Rate) {
        prefetch_index(&self.unthinned_costs[rate as usize], id.index());
    }

    /// Starts loading what [`Self::count`] changes into the processor's cache.
    #[inline]
    pub fn prefetch_meter(&self, id: CreatureId) {
        prefetch_index(&self.meters, id.index());
        prefetch_index(&self.traffic, id.index());
    }

    #[inline]
    pub fn count(&mut self, id: CreatureId, published: Published) {
        let slot = self.slot(id);
        let counts = &mut self.meters[slot].this_period;
        match published {
            Published::Move { velocity, compact_bytes } => {
                counts.moves += 1.0;
                counts.compact_move_bytes += f32::from(compact_bytes);
                self.traffic[slot].velocity = velocity;
            }
            Published::Event { bytes, compact_bytes } => {
                counts.event_bytes += bytes as f32;
                counts.compact_event_bytes += compact_bytes as f32;
            }
        }
    }

    /// Assumes that a player is moving and fighting until its meter says otherwise. A deploy
    /// restores a whole crowd at once, which would otherwise seem to cost nothing, and be sent
    /// whole to every client.
    pub fn assume_busy(&mut self, id: CreatureId) {
        let slot = self.slot(id);
        let meter = &mut self.meters[slot];
        meter.per_second = Counts {
            moves: USUAL_MOVES_PER_SECOND,
            compact_move_bytes: USUAL_MOVES_PER_SECOND * SHORT_MOVE_BYTES as f32,
            event_bytes: FIGHT_EVENT_BYTES,
            compact_event_bytes: FIGHT_EVENT_BYTES,
        };
        let costs = meter.costs();
        self.traffic[slot].bytes_per_second = costs;
        for (copies, cost) in self.unthinned_costs.iter_mut().zip(costs) {
            copies[slot] = cost;
        }
    }

    pub fn set_horizon(&mut self, id: CreatureId, horizon: Option<f32>) {
        let slot = self.slot(id);
        self.traffic[slot].horizon = horizon;
    }

    /// Clears a slot for its next occupant.
    pub fn forget(&mut self, id: CreatureId) {
        if id.index() < self.meters.len() {
            self.meters[id.index()] = Meter::default();
            self.traffic[id.index()] = Traffic::default();
            for costs in &mut self.unthinned_costs {
                costs[id.index()] = 0.0;
            }
        }
    }

    /// Reads this tick's share of the meters. Call this after each tick's region tasks.
    pub fn end_tick(&mut self) {
        // Whole blocks take turns, so that a slot keeps its turn as the table grows.
        const BLOCK: usize = 64;
        let blocks = self.meters.chunks_mut(BLOCK).enumerate();
        for (block, meters) in blocks.skip(self.turn).step_by(PERIOD_TICKS) {
            for (slot, meter) in (block * BLOCK..).zip(meters) {
                if *meter != Meter::default() {
                    let costs = meter.read();
                    self.traffic[slot].bytes_per_second = costs;
                    for (copies, cost) in self.unthinned_costs.iter_mut().zip(costs) {
                        copies[slot] = cost;
                    }
                }
            }
        }
        self.turn = (self.turn + 1) % PERIOD_TICKS;
    }

    #[inline]
    fn slot(&mut self, id: CreatureId) -> usize {
        if id.index() >= self.meters.len() {
            self.meters.resize(id.index() + 1, Meter::default());
            self.traffic.resize(id.index() + 1, Traffic::default());
            for costs in &mut self.unthinned_costs {
                costs.resize(id.index() + 1, 0.0);
            }
        }
        id.index()
    }
}
