//! One worker's own copy of the spatial grid. Searching it takes no lock and touches no creature.

use std::hint::black_box;

use fangate_backend::Handle;
use glam::{Vec2, Vec3};
use hashbrown::HashMap;
use smallvec::{SmallVec, smallvec};

use super::grid::{Grid, Located};
use super::hidden_grid::HiddenGrid;
use super::history::History;
use super::traffic::{Published, SnapshotCost, TrafficTable};
use super::visibility::{Onlooker, Visibility, VisibilityChange, VisibilityTable};
use crate::id::CreatureId;
use crate::prefetch::prefetch;

/// A search of the whole view is quicker in fewer and longer cells than those that suit a blow.
const POINT_CELL_FACTOR: f32 = 2.0;
/// Hidden creatures are few, and are searched for only in the whole view.
const HIDDEN_CELL_FACTOR: f32 = 4.0;
/// How many region tasks are prefetched together. About half of them are moves, each with several
/// cache misses.
const TASKS_AT_ONCE: usize = 32;
/// The processor loads the rest of a longer cell ahead by itself.
const PREFETCHED_ENTRIES: usize = 12;

/// A skeleton has at most 255 animations, so none has this place.
pub(crate) const NO_ANIMATION: u8 = u8::MAX;

/// What searches may know about a creature.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Entry {
    pub id: CreatureId,
    pub position: Vec3,
    pub facing: f32,
    pub archetype: u16,
    /// The low bits of the tick at which `animation` began.
    pub animation_start: u16,
    /// The animation of a skill in use, as a place in the creature's skeleton, or [`NO_ANIMATION`].
    pub animation: u8,
    pub faction: u8,
    /// Whole metres a second, rounded up.
    pub speed: u8,
    /// The length of the creature's name and public data together.
    pub name_bytes: u8,
    pub idle: bool,
    /// Whether the creature is alive and can be hit.
    pub targetable: bool,
    /// Whether the creature is a vehicle or camera that nobody uses.
    pub vacant: bool,
    /// Whether the creature is hidden from somebody, in which case no snapshot holds it.
    /// [`Replica::shows`] says from whom.
    pub hidden: bool,
}

impl Located for Entry {
    #[inline]
    fn id(&self) -> CreatureId {
        self.id
    }

    #[inline]
    fn location(&self) -> Vec2 {
        self.position.truncate()
    }
}

/// The part of an [`Entry`] that tells whether a creature is in view. It is half as large.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Point {
    pub id: CreatureId,
    pub position: Vec2,
    pub idle: bool,
    pub hidden: bool,
}

impl Point {
    #[inline]
    fn of(entry: &Entry) -> Self {
        Self {
            id: entry.id,
            position: entry.position.truncate(),
            idle: entry.idle,
            hidden: entry.hidden,
        }
    }
}

impl Located for Point {
    #[inline]
    fn id(&self) -> CreatureId {
        self.id
    }

    #[inline]
    fn location(&self) -> Vec2 {
        self.position
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Health {
    pub current: u32,
    pub max: u32,
}

/// A change to every replica.
#[derive(Clone, Debug)]
pub(crate) enum RegionTask {
    /// Adds or moves a creature.
    Put(Entry),
    Remove(CreatureId),
    /// The creature did not travel to where it is, so no attack may look for it where it was.
    ForgetPast(CreatureId),
    Health(CreatureId, Health),
    Board {
        driver: CreatureId,
        vehicle: CreatureId,
    },
    /// The player drives nothing from now on.
    Dismount {
        driver: CreatureId,
    },
    Visibility(VisibilityChange),
    /// Counts what a creature has published. Only a world that limits what clients are sent logs
    /// this.
    Published(CreatureId, Published),
    /// See [`TrafficTable::assume_busy`]. This too is logged only in such a world.
    AssumeBusy(CreatureId),
    /// See [`Traffic::horizon`](super::traffic::Traffic::horizon).
    Horizon(CreatureId, Option<f32>),
    /// What the snapshots of the last second have taken.
    SnapshotCost(SnapshotCost),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Replica {
    entries: Grid<Entry>,
    points: Grid<Point>,
    hidden: HiddenGrid,
    /// Each driver's vehicle. Few creatures drive, so this is kept out of [`Entry`].
    vehicles: HashMap<CreatureId, CreatureId>,
    /// Only rules read this, so it is kept out of [`Entry`] too.
    healths: HashMap<CreatureId, Health>,
    traffic: TrafficTable,
    history: History,
    visibility: VisibilityTable,
}

impl Replica {
    /// Makes a replica that remembers for `history_ticks` where creatures were.
    pub fn new(map_size: Vec2, cell_size: f32, history_ticks: u32) -> Self {
        Self {
            entries: Grid::new(map_size, cell_size),
            points: Grid::new(map_size, cell_size * POINT_CELL_FACTOR),
            hidden: HiddenGrid::new(map_size, cell_size * HIDDEN_CELL_FACTOR),
            vehicles: HashMap::new(),
            healths: HashMap::new(),
            traffic: TrafficTable::default(),
            history: History::new(history_ticks),
            visibility: VisibilityTable::default(),
        }
    }

    #[inline]
    pub fn apply(&mut self, task: &RegionTask) {
        match task {
            RegionTask::Put(entry) => self.put(entry),
            RegionTask::Remove(id) => {
                self.entries.remove(*id);
                self.points.remove(*id);
                self.hidden.remove(*id);
                self.traffic.forget(*id);
                self.healths.remove(id);
                self.visibility.forget_user(*id);
            }
            RegionTask::Health(id, health) => {
                self.healths.insert(*id, *health);
            }
            RegionTask::Visibility(change) => {
                self.visibility.apply(change);
                if let VisibilityChange::Set(id, _) = change {
                    self.hidden.update_audience(*id, &self.visibility);
                }
            }
            RegionTask::ForgetPast(id) => self.history.forget(*id),
            RegionTask::Published(id, published) => self.traffic.count(*id, *published),
            RegionTask::AssumeBusy(id) => self.traffic.assume_busy(*id),
            RegionTask::Horizon(id, horizon) => self.traffic.set_horizon(*id, *horizon),
            RegionTask::SnapshotCost(cost) => self.traffic.snapshot_cost = *cost,
            RegionTask::Board { driver, vehicle } => {
                self.vehicles.insert(*driver, *vehicle);
            }
            RegionTask::Dismount { driver } => {
                self.vehicles.remove(driver);
            }
        }
    }

    /// Applies the region tasks of one tick.
    pub fn apply_tick(&mut self, tasks: &[RegionTask]) {
        // A task's memory is loaded in two steps, during the two chunks before its own.
        let chunk = |index: usize| tasks.chunks(TASKS_AT_ONCE).nth(index).unwrap_or_default();
        for (index, current) in tasks.chunks(TASKS_AT_ONCE).enumerate() {
            for task in chunk(index + 2) {
                if let RegionTask::Put(entry) = task {
                    self.entries.prefetch_place(entry.id);
                    self.points.prefetch_place(entry.id);
                }
            }
            for task in chunk(index + 1) {
                self.prefetch_for(task);
            }
            for task in current {
                self.apply(task);
            }
        }
        self.traffic.end_tick();
        self.history.end_tick();
    }

    #[inline]
    fn prefetch_for(&self, task: &RegionTask) {
        match task {
            RegionTask::Put(entry) => {
                self.entries.prefetch_value(entry.id);
                self.points.prefetch_value(entry.id);
                self.history.prefetch(entry.id);
            }
            RegionTask::Published(id, _) => self.traffic.prefetch_meter(*id),
            _ => {}
        }
    }

    /// Starts loading the entries of these creatures into the processor's cache.
    #[inline]
    pub fn prefetch_entries(&self, ids: impl Iterator<Item = CreatureId> + Clone) {
        for id in ids.clone() {
            self.entries.prefetch_place(id);
        }
        for id in ids {
            self.entries.prefetch_value(id);
        }
    }

    /// Starts loading the first of what a short search around `centre` reads.
    #[inline]
    pub fn prefetch_near(&self, centre: Vec3) {
        prefetch_start(self.entries.values_at(centre.truncate()));
    }

    #[inline]
    pub fn history(&self) -> &History {
        &self.history
    }

    /// The grid of entries, whose cells are also those of the background.
    #[inline]
    pub fn grid(&self) -> &Grid<Entry> {
        &self.entries
    }

    #[inline]
    pub fn hidden(&self) -> &HiddenGrid {
        &self.hidden
    }

    #[inline]
    pub fn traffic(&self) -> &TrafficTable {
        &self.traffic
    }

    #[inline]
    pub fn visibility(&self) -> &VisibilityTable {
        &self.visibility
    }

    /// Whether a client may hear of a creature.
    #[inline]
    pub fn shows(&self, entry: &Entry, client: Handle) -> bool {
        !entry.hidden || self.visibility.of(entry.id).is_none_or(|it| self.admits(it, client))
    }

    /// Whether a creature may see another.
    #[inline]
    pub fn is_seen_by(&self, entry: &Entry, onlooker: Onlooker) -> bool {
        !entry.hidden || self.visibility.of(entry.id).is_none_or(|it| it.admits(onlooker))
    }

    /// Whether a client may see a hidden creature. A client that came in this tick may see none
    /// yet.
    #[cold]
    pub fn admits(&self, visibility: &Visibility, client: Handle) -> bool {
        let onlooker = self.visibility.player_of(client).and_then(|id| self.onlooker(id));
        onlooker.is_some_and(|onlooker| visibility.admits(onlooker))
    }

    pub fn onlooker(&self, id: CreatureId) -> Option<Onlooker<'_>> {
        Some(Onlooker { id, faction: self.get(id)?.faction, user: self.visibility.user_of(id) })
    }

    pub fn get(&self, id: CreatureId) -> Option<&Entry> {
        self.entries.in_slot(id.index()).filter(|entry| entry.id == id)
    }

    /// Returns a creature's health, or `None` if that has always been its archetype's.
    pub fn health(&self, id: CreatureId) -> Option<Health> {
        self.healths.get(&id).copied()
    }

    /// Whoever occupies the slot with this index.
    pub fn in_slot(&self, index: usize) -> Option<&Entry> {
        self.entries.in_slot(index)
    }

    /// What takes the blows that are meant for a creature: its vehicle, or else itself.
    pub fn exposed(&self, id: CreatureId) -> Option<&Entry> {
        let entry = self.get(id)?;
        if entry.targetable {
            return Some(entry);
        }
        self.get(self.vehicles.get(&id).copied().unwrap_or(id))
    }

    /// One more than the highest slot index seen.
    pub fn slots(&self) -> usize {
        self.entries.slots()
    }

    /// Visits each creature within `radius` of `centre`, seen from above, with its squared distance.
    #[inline]
    pub fn search(&self, centre: Vec3, radius: f32, mut visit: impl FnMut(&Entry, f32)) {
        let rows: SmallVec<[_; 16]> = self.entries.rows(centre.truncate(), radius).collect();
        for cell in rows.iter().copied().flatten() {
            prefetch_start(cell);
        }
        for row in rows {
            for entry in row.iter().flatten() {
                let distance_squared =
                    entry.position.truncate().distance_squared(centre.truncate());
                if distance_squared <= radius * radius {
                    visit(entry, distance_squared);
                }
            }
        }
    }

    /// Like [`Self::search`], and faster for hundreds of creatures: it starts loading all cells at
    /// once, and sorts out those in range without a branch.
    #[inline]
    pub fn sweep(&self, centre: Vec3, radius: f32, mut visit: impl FnMut(&Entry, f32)) {
        let centre = centre.truncate();
        let mut count = 0;
        let rows: SmallVec<[_; 16]> = self.entries.rows(centre, radius).collect();
        for cell in rows.iter().copied().flatten() {
            count += cell.len();
            black_box((cell.first().map(|entry| entry.id), cell.last().map(|entry| entry.id)));
        }
        let mut found: SmallVec<[_; 512]> = smallvec![None; count];
        let found = &mut found[..];
        let mut kept = 0;
        for row in &rows {
            for cell in *row {
                for entry in cell {
                    let distance_squared = entry.position.truncate().distance_squared(centre);
                    // The next entry overwrites one that is out of range.
                    found[kept] = Some(entry);
                    kept += usize::from(distance_squared <= radius * radius);
                }
            }
        }
        for entry in found[..kept].iter().flatten() {
            visit(entry, entry.position.truncate().distance_squared(centre));
        }
    }

    /// Returns cells that hold every creature within `radius` of `centre`, and some further away.
    /// This starts loading those cells into the processor's cache.
    #[inline]
    pub fn points_near(&self, centre: Vec3, radius: f32) -> SmallVec<[&[Point]; 36]> {
        let rows: SmallVec<[_; 16]> = self.points.rows(centre.truncate(), radius).collect();
        for row in &rows {
            prefetch(*row);
        }
        let mut cells = SmallVec::new();
        for cell in rows.iter().copied().flatten().filter(|cell| !cell.is_empty()) {
            prefetch(&cell[..]);
            cells.push(&cell[..]);
        }
        cells
    }

    /// The nearest creature within `radius` that is `wanted`.
    pub fn nearest(
        &self,
        centre: Vec3,
        radius: f32,
        wanted: impl Fn(&Entry) -> bool,
    ) -> Option<Entry> {
        let mut best = None;
        let mut best_distance = f32::INFINITY;
        self.search(centre, radius, |entry, distance_squared| {
            if distance_squared < best_distance && wanted(entry) {
                best = Some(*entry);
                best_distance = distance_squared;
            }
        });
        best
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    #[inline]
    fn put(&mut self, entry: &Entry) {
        if entry.targetable {
            self.history.record(self.entries.in_slot(entry.id.index()), entry);
        }
        self.entries.put(*entry);
        self.points.put(Point::of(entry));
        if entry.hidden {
            self.hidden.put(entry.id, entry.location(), &self.visibility);
        } else {
            self.hidden.remove(entry.id);
        }
    }

    pub fn check_invariants(&self) {
        self.entries.check_invariants();
        self.points.check_invariants();
        for slot in 0..self.slots() {
            let point = self.entries.in_slot(slot).map(Point::of);
            assert_eq!(self.points.in_slot(slot).copied(), point, "the two grids differ");
        }
        let hidden = self.entries().filter(|it| it.hidden).map(|it| (it.id, it.location()));
        self.hidden.check_invariants(hidden, &self.visibility);
        self.history.check_invariants();
        for driver in self.vehicles.keys() {
            let is_sheltered = self.get(*driver).is_some_and(|entry| !entry.targetable);
            assert!(is_sheltered, "the driver {driver:?} is gone, or can be hit");
        }
    }
}

#[inline]
fn prefetch_start(cell: &[Entry]) {
    prefetch(&cell[..cell.len().min(PREFETCHED_ENTRIES)]);
}

#[cfg(test)]
pub(super) mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub fn entry(id: CreatureId, position: Vec2) -> Entry {
        Entry {
            id,
            position: position.extend(0.0),
            facing: 0.0,
            archetype: 0,
            animation_start: 0,
            animation: NO_ANIMATION,
            faction: 0,
            speed: 0,
            name_bytes: 0,
            idle: false,
            targetable: true,
            vacant: false,
            hidden: false,
        }
    }

    /// Half of all coordinates are multiples of ten, where cells and the map have their edges.
    fn point(low: i16, high: i16) -> impl Strategy<Value = Vec2> {
        let on_edges = (low / 10..=high / 10).prop_map(|tens| f32::from(tens * 10));
        let coordinate = prop_oneof![f32::from(low)..f32::from(high), on_edges];
        [coordinate.clone(), coordinate].prop_map(Vec2::from)
    }

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

            #[test]
            fn a_grid_search_equals_a_scan_of_all_creatures(
                changes in prop::collection::vec((1..80_usize, prop::option::weighted(0.8, point(0, 100))), 0..300),
                searches in prop::collection::vec((point(-30, 130), point(0, 70)), 20),
                cell_size in prop_oneof![Just(10.0_f32), 3.0_f32..150.0],
            ) {
    let mut replica = Replica::new(Vec2::splat(100.0), cell_size, 24);
    let mut all = BTreeMap::new();
                for (index, position) in changes {
                    let id = CreatureId::first(index);
                    replica.apply(&position.map_or(RegionTask::Remove(id), |at| RegionTask::Put(entry(id, at))));
                    replica.check_invariants();
                all.insert(id, position);
                }
                for (id, position) in &all {
                    prop_assert_eq!(replica.get(*id).map(|entry| entry.position.truncate()), *position);
                    prop_assert_eq!(replica.get(id.successor()), None);
                }
                for (centre, Vec2 { x: radius, .. }) in searches {
                    let mut found = Vec::new();
                    replica.search(centre.extend(0.0), radius, |entry, _| found.push(entry.id));
                    let mut swept = Vec::new();
                    replica.sweep(centre.extend(0.0), radius, |entry, _| swept.push(entry.id));
                    prop_assert_eq!(&swept, &found);
                    let points = replica.points_near(centre.extend(0.0), radius).concat();
                    prop_assert!(found.iter().all(|id| points.iter().any(|point| point.id == *id)));
                    found.sort();
                    let near = |at: Vec2| at.distance_squared(centre) <= radius * radius;
                    let scanned = all.iter().filter(|(_, at)| at.is_some_and(near)).map(|(id, _)| *id);
                    prop_assert_eq!(found, scanned.collect::<Vec<_>>());
                }
            }
        }
}
