//! A packed list of the creatures in one part of the map, which makes up a client's background.

use std::f32::consts::TAU;
use std::io;

use bitstream_io::{BitRead, BitReader, BitWrite, BitWriter, LittleEndian};
use glam::Vec3;

use crate::codec::{DecodeError, Reader, Writer};
use crate::to_client::SNAPSHOT;
use crate::{GhostId, Motion};

/// The most entries in one snapshot, which then takes about a kilobyte.
pub const MAX_SNAPSHOT_ENTRIES: usize = 256;

const STEPS_PER_METRE: f32 = 4.0;
const HEADING_STEPS: f32 = 64.0;
const SPEED_STEPS: f32 = 2.0;
const FULL_HEALTH: u16 = 15;
/// A client can then take any field from 32 bits that start at a byte.
const MAX_GAP_BITS: u8 = 24;
const MAX_COLUMN_BITS: u8 = 16;
/// An entry's [`Steps`], and then the number of its look.
const COLUMNS: usize = 7;

/// x, y, z, heading, speed and health, each in the unit that is sent.
type Steps = [u16; COLUMNS - 1];

/// What a creature in the background is, and its condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Look {
    /// The creature's index in the catalog's creatures.
    pub archetype: u16,
    /// The index of the creature's faction in the catalog's factions.
    pub faction: u8,
    /// As in [`Condition`](crate::Condition).
    pub dead: bool,
    /// As in [`Condition`](crate::Condition).
    pub idle: bool,
}

impl Look {
    fn write(self, out: &mut Writer) {
        out.varint(self.archetype).u8(self.faction);
        out.u8(u8::from(self.dead) | u8::from(self.idle) << 1);
    }

    fn read(input: &mut Reader) -> Result<Self, DecodeError> {
        let (archetype, faction, flags) = (input.index()?, input.u8()?, input.u8()?);
        Ok(Self { archetype, faction, dead: flags & 1 != 0, idle: flags & 2 != 0 })
    }
}

/// All that a snapshot says of one creature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BackgroundEntry {
    /// The id that the creature has as a ghost.
    pub id: GhostId,
    /// The creature's archetype, faction and state.
    pub look: Look,
    steps: Steps,
}

impl BackgroundEntry {
    /// Rounds to 1/4 m, 1/64 of a turn, 1/2 m/s and 1/15 of `max_health`.
    #[inline]
    pub fn new(id: GhostId, look: Look, motion: &Motion, health: u32, max_health: u32) -> Self {
        // x and y are rounded down, so that a cell of 16 m has 64 values and not 65.
        let place = motion.position * STEPS_PER_METRE;
        let speed = (motion.speed * SPEED_STEPS + 0.5) as u16;
        let angle = if speed == 0 { motion.facing } else { motion.heading };
        let heading = (angle / TAU * HEADING_STEPS).round().rem_euclid(HEADING_STEPS) as u16;
        // Health is rounded up, so that a living creature never shows none.
        let share = (u64::from(health) * u64::from(FULL_HEALTH)).div_ceil(max_health.max(1).into());
        let health = share.min(FULL_HEALTH.into()) as u16;
        let z = (place.z + 0.5) as u16;
        Self { id, look, steps: [place.x as u16, place.y as u16, z, heading, speed, health] }
    }

    /// Where it was at the snapshot's tick. One that moves faces the way that it goes.
    pub fn motion(&self) -> Motion {
        let [x, y, z, heading, speed, _] = self.steps.map(f32::from);
        let heading = heading * TAU / HEADING_STEPS;
        let position = Vec3::new(x + 0.5, y + 0.5, z) / STEPS_PER_METRE;
        Motion { position, heading, speed: speed / SPEED_STEPS, facing: heading }
    }

    /// The share of its greatest health that it has, from 0 to 1.
    pub fn health_share(&self) -> f32 {
        let [.., health] = self.steps;
        f32::from(health) / f32::from(FULL_HEALTH)
    }
}

/// One field of every entry is sent as its excess over `least`, in `bits` bits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Column {
    least: u16,
    bits: u8,
}

impl Column {
    fn holding(values: impl Iterator<Item = u16> + Clone) -> Self {
        let least = values.clone().min().unwrap_or(0);
        let spread = values.max().unwrap_or(0) - least;
        Self { least, bits: (u16::BITS - spread.leading_zeros()) as u8 }
    }
}

/// Some creatures of the background, sorted by id. It needs no earlier snapshot.
///
/// Decoding reads only the header, so a client that has no use for the [entries](Self::entries)
/// pays next to nothing for them.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot<'a> {
    /// The tick that it shows.
    pub tick: u16,
    /// For how many ticks after that a client keeps a creature that no later snapshot names.
    pub keep: u8,
    looks: Vec<Look>,
    count: u16,
    first_id: GhostId,
    /// The parameter of the Rice code in which the gaps between ids are sent.
    gap_bits: u8,
    columns: [Column; COLUMNS],
    packed: &'a [u8],
}

impl<'a> Snapshot<'a> {
    /// Replaces the contents of `payload` with a snapshot of `entries`, and returns its kind.
    ///
    /// # Panics
    ///
    /// If the ids do not rise, or there are more than [`MAX_SNAPSHOT_ENTRIES`].
    pub fn encode(tick: u16, keep: u8, entries: &[BackgroundEntry], payload: &mut Vec<u8>) -> u32 {
        assert!(entries.len() <= MAX_SNAPSHOT_ENTRIES, "a fuller cell goes in parts");
        assert!(entries.is_sorted_by(|a, b| a.id < b.id), "a snapshot's ids rise");
        let mut looks = Vec::new();
        let mut row_of = |entry: &BackgroundEntry| {
            let look = looks.iter().position(|look| *look == entry.look).unwrap_or_else(|| {
                looks.push(entry.look);
                looks.len() - 1
            });
            let [x, y, z, heading, speed, health] = entry.steps;
            (entry.id, [x, y, z, heading, speed, health, look as u16])
        };
        let rows: Vec<_> = entries.iter().map(&mut row_of).collect();
        let first_id = entries.first().map_or(0, |entry| entry.id);
        let last_id = entries.last().map_or(0, |entry| entry.id);
        let mean_gap = (last_id - first_id) / entries.len().max(1) as u32;
        let header = Snapshot {
            tick,
            keep,
            looks,
            count: entries.len() as u16,
            first_id,
            gap_bits: (mean_gap.max(1).ilog2() as u8).min(MAX_GAP_BITS),
            columns: std::array::from_fn(|at| Column::holding(rows.iter().map(|row| row.1[at]))),
            packed: &[],
        };
        let packed = header.pack(&rows).expect("each value fits its column");
        Snapshot { packed: &packed, ..header }.write(&mut Writer::new(payload));
        SNAPSHOT
    }

    /// How many creatures the snapshot names.
    pub fn len(&self) -> usize {
        self.count.into()
    }

    /// Whether the snapshot names no creature.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The creatures, by rising id. They end early if the packed bits are damaged.
    pub fn entries(&self) -> impl Iterator<Item = BackgroundEntry> {
        let mut bits = BitReader::endian(self.packed, LittleEndian);
        let mut least_id = u64::from(self.first_id);
        (0..self.count).map_while(move |_| {
            let high = u64::from(bits.read_unary::<1>().ok()?);
            let low = u64::from(read_bits(&mut bits, self.gap_bits)?);
            let id = GhostId::try_from(least_id + (high << self.gap_bits | low)).ok()?;
            least_id = u64::from(id) + 1;
            let mut row = [0; COLUMNS];
            for (value, column) in row.iter_mut().zip(self.columns) {
                *value = column.least.checked_add(read_bits(&mut bits, column.bits)? as u16)?;
            }
            let [steps @ .., look] = row;
            Some(BackgroundEntry { id, look: *self.looks.get(usize::from(look))?, steps })
        })
    }

    fn pack(&self, rows: &[(GhostId, [u16; COLUMNS])]) -> io::Result<Vec<u8>> {
        let mut bits = BitWriter::endian(Vec::with_capacity(5 * rows.len()), LittleEndian);
        let mut least_id = self.first_id;
        for (id, row) in rows {
            let gap = id - least_id;
            least_id = id.wrapping_add(1);
            bits.write_unary::<1>(gap >> self.gap_bits)?;
            bits.write_var(self.gap_bits.into(), gap & ((1 << self.gap_bits) - 1))?;
            for (value, column) in row.iter().zip(self.columns) {
                bits.write_var(column.bits.into(), value - column.least)?;
            }
        }
        bits.byte_align()?;
        Ok(bits.into_writer())
    }

    pub(crate) fn write<'w, 'p>(&self, out: &'w mut Writer<'p>) -> &'w mut Writer<'p> {
        out.u16(self.tick).u8(self.keep).varint(self.looks.len() as u32);
        for look in &self.looks {
            look.write(out);
        }
        out.varint(self.count).varint(self.first_id).u8(self.gap_bits);
        for column in self.columns {
            out.varint(column.least).u8(column.bits);
        }
        out.bytes(self.packed)
    }

    pub(crate) fn read(input: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let (tick, keep) = (input.u16()?, input.u8()?);
        let looks = (0..input.varint()?).map(|_| Look::read(input)).collect::<Result<_, _>>()?;
        let (count, first_id) = (input.index()?, input.varint()?);
        let gap_bits = read_width(input, MAX_GAP_BITS)?;
        let mut columns = [Column::default(); COLUMNS];
        for column in &mut columns {
            *column = Column { least: input.index()?, bits: read_width(input, MAX_COLUMN_BITS)? };
        }
        Ok(Self { tick, keep, looks, count, first_id, gap_bits, columns, packed: input.bytes()? })
    }
}

fn read_width(input: &mut Reader, most: u8) -> Result<u8, DecodeError> {
    Some(input.u8()?).filter(|bits| *bits <= most).ok_or(DecodeError::BadField("bits"))
}

fn read_bits(bits: &mut impl BitRead, count: u8) -> Option<u32> {
    bits.read_var(count.into()).ok()
}
