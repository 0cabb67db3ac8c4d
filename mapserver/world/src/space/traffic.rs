//! What it costs to observe each creature. Every replica works this out for itself from the region
//! log, so a scoping pass can weigh a creature without touching it.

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
/// These three include the frame, and assume ids of two bytes.
pub(crate) const MOVE_BYTES: f32 = 17.0;
const WOUNDS_HEADER_BYTES: f32 = 12.0;
const BYTES_PER_HELD_WOUND: f32 = 3.3;

/// How often an observer hears of a creature's moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rate {
    /// Every move, at once.
    Full,
    /// Often enough for a client that extrapolates for 250 ms.
    Half,
    /// Only for clients that ask. Wounds wait for the next move too, and go in one message.
    Slow,
}

impl Rate {
    /// The least time between two moves.
    pub const fn gap_ticks(self) -> u32 {
        match self {
            Self::Full => 0,
            Self::Half => 12,
            Self::Slow => 30,
        }
    }

    fn most_per_second(self) -> f32 {
        TICKS_PER_SECOND / self.gap_ticks() as f32
    }
}

/// Something that a creature published, whether or not anybody observed it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Published {
    Move {
        velocity: Vec2,
    },
    Wound {
        bytes: u32,
    },
    /// Any other event, or a message of the rules.
    Other {
        bytes: u32,
    },
}

/// What scoping knows of a creature's recent past.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Traffic {
    /// By [`Rate`].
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
    wounds: f32,
    wound_bytes: f32,
    others: f32,
    other_bytes: f32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Meter {
    this_period: Counts,
    per_second: Counts,
}

impl Meter {
    /// Ends a period, and gives the cost of each rate.
    fn read(&mut self) -> [f32; 3] {
        let blend = |average: &mut f32, count: f32, weight: f32| {
            let blended = *average + weight * (count * PERIODS_PER_SECOND - *average);
            *average = if blended < NEGLIGIBLE { 0.0 } else { blended };
        };
        let last = std::mem::take(&mut self.this_period);
        let average = &mut self.per_second;
        blend(&mut average.moves, last.moves, MOVE_WEIGHT);
        blend(&mut average.wounds, last.wounds, EVENT_WEIGHT);
        blend(&mut average.wound_bytes, last.wound_bytes, EVENT_WEIGHT);
        blend(&mut average.others, last.others, EVENT_WEIGHT);
        blend(&mut average.other_bytes, last.other_bytes, EVENT_WEIGHT);

        let moves = |rate: Rate| MOVE_BYTES * average.moves.min(rate.most_per_second());
        // Any other event sends the wounds before it early.
        let runs = average.wounds.min(Rate::Slow.most_per_second() + average.others);
        let held_wounds = runs * WOUNDS_HEADER_BYTES + average.wounds * BYTES_PER_HELD_WOUND;
        [
            average.other_bytes + moves(Rate::Full) + average.wound_bytes,
            average.other_bytes + moves(Rate::Half) + average.wound_bytes,
            average.other_bytes + moves(Rate::Slow) + held_wounds.min(average.wound_bytes),
        ]
    }
}

/// By slot index. It stays empty in a world that has neither a budget nor a limit on ghosts.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct TrafficTable {
    /// Apart from the meters, since every pass reads hundreds of these.
    traffic: Vec<Traffic>,
    /// A copy of each cost at the full rate. That is all that a pass outside a crowd reads, and
    /// this table stays in the processor's cache where `traffic` does not.
    full_rate_costs: Vec<f32>,
    meters: Vec<Meter>,
    /// Which share of the meters is read next.
    turn: usize,
}

impl TrafficTable {
    #[inline]
    pub fn of(&self, id: CreatureId) -> Traffic {
        self.traffic.get(id.index()).copied().unwrap_or_default()
    }

    /// The bytes a second that an observer gets at the full rate.
    #[inline]
    pub fn full_rate_cost(&self, id: CreatureId) -> f32 {
        self.full_rate_costs.get(id.index()).copied().unwrap_or_default()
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
            Published::Move { velocity } => {
                counts.moves += 1.0;
                self.traffic[slot].velocity = velocity;
            }
            Published::Wound { bytes } => {
                counts.wounds += 1.0;
                counts.wound_bytes += bytes as f32;
            }
            Published::Other { bytes } => {
                counts.others += 1.0;
                counts.other_bytes += bytes as f32;
            }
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
            self.full_rate_costs[id.index()] = 0.0;
        }
    }

    /// Call it after each tick's region tasks.
    pub fn end_tick(&mut self) {
        // Whole blocks take turns, so that a slot keeps its turn as the table grows.
        const BLOCK: usize = 64;
        let blocks = self.meters.chunks_mut(BLOCK).enumerate();
        for (block, meters) in blocks.skip(self.turn).step_by(PERIOD_TICKS) {
            for (slot, meter) in (block * BLOCK..).zip(meters) {
                if *meter != Meter::default() {
                    let costs = meter.read();
                    self.traffic[slot].bytes_per_second = costs;
                    self.full_rate_costs[slot] = costs[Rate::Full as usize];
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
            self.full_rate_costs.resize(id.index() + 1, 0.0);
        }
        id.index()
    }
}
