//! The background: snapshots of whole cells, for the clients in a crowd that have asked for it.
//!
//! A cell of the replica's grid has a channel for as long as some scope covers it, and publishes
//! one snapshot a second there. That runs on one thread at the end of a tick, so a snapshot follows
//! all that the tick has told a client, and costs the same however many clients get it.

use std::collections::BTreeMap;

use fangate_backend::{Batch, Delivery, Handle};
use fangate_map_messages::{BackgroundEntry, MAX_SNAPSHOT_ENTRIES, Snapshot, TICKS_PER_SECOND};
use glam::UVec2;

use super::members::Members;
use super::outbox::Outbox;
use crate::id::{ChannelBlock, CreatureId};
use crate::space::cell::Cell;
use crate::space::replica::Replica;
use crate::space::traffic::SnapshotCost;

/// The time between two snapshots of a cell.
pub(crate) const SNAPSHOT_TICKS: u32 = TICKS_PER_SECOND;
/// How long a client shows a creature that no further snapshot names. It outlasts one lost snapshot.
pub(super) const KEEP_TICKS: u8 = 2 * SNAPSHOT_TICKS as u8 + 15;
/// A cell's turn is one tick after that of the cell to its west, and this many after that of the
/// cell to its south. So a creature that changes cells waits at most 100 ms longer than others.
const TURNS_PER_ROW: u32 = 5;
/// A creature can leave a cell just before its turn, for one whose turn has just passed. The first
/// cell still names it if it is no further outside than this many metres.
const STRAY_METRES: f32 = 3.0;
/// These bits tell the cells' channels and keys from those of creatures, which have their rate
/// there.
const CELL_MARK: u64 = 3 << 61;
/// The bits of a key below those that number the parts of a snapshot.
const PART_SHIFT: u32 = 21;

/// A client starts or stops getting a cell's snapshots.
#[derive(Clone, Copy)]
pub(crate) enum CoverageChange {
    Join(Cell, Handle),
    Leave(Cell, Handle),
}

/// The parts of an instance that the background reads.
pub(crate) struct Scene<'a, Describe> {
    pub replica: &'a Replica,
    pub channels: &'a ChannelBlock,
    /// Describes a creature as it is now. Returns `None` if it is gone, or if no snapshot may hold
    /// it.
    pub describe: Describe,
}

/// The covered cells of one instance.
#[derive(Default)]
pub(crate) struct Background {
    /// The clients of each cell that has any, by the cell's turn.
    cells: BTreeMap<(u32, Cell), Members>,
    /// By slot index: the low bits of the tick in which a snapshot last named the creature.
    named_at: Vec<u32>,
    /// A reused buffer for one cell's entries.
    entries: Vec<BackgroundEntry>,
    /// What has been published since the cost of an entry was last measured.
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    snapshots: u32,
    entries: u32,
    bytes: u32,
}

impl Background {
    /// Whether no scope covers any cell.
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// Applies the changes of one tick. A cell that has lost its last client closes its channel.
    pub fn apply<Describe>(
        &mut self,
        changes: impl Iterator<Item = CoverageChange>,
        scene: &Scene<Describe>,
        batch: &mut Batch,
    ) {
        let key = |cell| (turn(scene.replica.grid().column_and_row(cell)), cell);
        for change in changes {
            match change {
                CoverageChange::Join(cell, client) => {
                    let open = || Members::new(CELL_MARK | scene.channels.of_index(cell.index()));
                    self.cells.entry(key(cell)).or_insert_with(open).note_join(client);
                }
                CoverageChange::Leave(cell, client) => {
                    let members = self.cells.get_mut(&key(cell)).expect("the client has joined");
                    members.note_leave(client);
                    if members.is_empty() {
                        members.close(batch);
                        self.cells.remove(&key(cell));
                    }
                }
            }
        }
    }

    /// Publishes the snapshots of the cells whose turn it is.
    pub fn publish(
        &mut self,
        scene: &Scene<impl Fn(CreatureId) -> Option<BackgroundEntry>>,
        mut outbox: Outbox,
    ) {
        let Self { cells, named_at, entries, tally } = self;
        named_at.resize(scene.replica.slots(), 0);
        let turn = (outbox.now % u64::from(SNAPSHOT_TICKS)) as u32;
        for ((_, cell), members) in cells.range_mut((turn, Cell::FIRST)..(turn + 1, Cell::FIRST)) {
            gather(*cell, outbox.now as u32, scene, named_at, entries);
            if entries.is_empty() {
                // Without a message, nothing else would make the gateways' lists catch up.
                members.channel().sync(outbox.commands.batch);
                continue;
            }
            // Parts of equal size have smaller gaps between their ids than a short last one would.
            let part_size = entries.len().div_ceil(entries.len().div_ceil(MAX_SNAPSHOT_ENTRIES));
            for (part, entries) in (0..).zip(entries.chunks(part_size)) {
                let key = CELL_MARK | part << PART_SHIFT | cell.index() as u64;
                let tick = outbox.tick;
                let encode = |out: &mut Vec<u8>| Snapshot::encode(tick, KEEP_TICKS, entries, out);
                let bytes = outbox
                    .broadcast_with(members, None, |out| (encode(out), Delivery::Latest(key)));
                tally.snapshots += 1;
                tally.entries += entries.len() as u32;
                tally.bytes += bytes;
                outbox.commands.stats.snapshots += 1;
            }
        }
    }

    /// Returns the cost of the last second's snapshots. Returns `None` except once a second, or if
    /// there were none.
    pub fn measure(&mut self, tick: u64) -> Option<SnapshotCost> {
        if !tick.is_multiple_of(SNAPSHOT_TICKS.into()) {
            return None;
        }
        let Tally { snapshots, entries, bytes } = std::mem::take(&mut self.tally);
        (snapshots > 0).then(|| SnapshotCost::measured(snapshots, entries, bytes))
    }

    /// Each cell with each of its clients, in ascending order, for checks.
    pub fn coverage(&self) -> Vec<(Cell, Handle)> {
        let mut pairs = Vec::new();
        for ((_, cell), members) in &self.cells {
            assert!(!members.is_empty(), "{cell:?} has a channel and no client");
            pairs.extend(members.to_channel().members().map(|client| (*cell, client)));
        }
        pairs.sort_unstable();
        pairs
    }
}

fn turn(place: UVec2) -> u32 {
    (place.x + TURNS_PER_ROW * place.y) % SNAPSHOT_TICKS
}

/// Fills `entries` with the creatures that a cell names in this tick, sorted by id.
fn gather(
    cell: Cell,
    tick: u32,
    scene: &Scene<impl Fn(CreatureId) -> Option<BackgroundEntry>>,
    named_at: &mut [u32],
    entries: &mut Vec<BackgroundEntry>,
) {
    let Scene { replica, describe, .. } = scene;
    entries.clear();
    let grid = replica.grid();
    let square = grid.square(grid.column_and_row(cell));
    let radius = square.half_diagonal() + STRAY_METRES;
    replica.search(square.centre.extend(0.0), radius, |entry, _| {
        let named_at = &mut named_at[entry.id.index()];
        let place = entry.position.truncate();
        let is_overdue = tick.wrapping_sub(*named_at) >= SNAPSHOT_TICKS;
        let has_strayed = is_overdue && square.distance_to(place) <= STRAY_METRES;
        if (has_strayed || grid.cell_at(place) == cell)
            && !entry.hidden
            && let Some(described) = describe(entry.id)
        {
            *named_at = tick;
            entries.push(described);
        }
    });
    entries.sort_unstable_by_key(|entry| entry.id);
}
