//! Doors: blocks that are there or not, in one copy of a terrain at a time.
//!
//! The ground is baked without them. The patches are then cut along each door's outline, so that a
//! door covers a patch wholly or not at all. Opening or closing one therefore bakes nothing: it only
//! works out which parts of the ground are joined.

mod cutting;
pub(crate) mod leaf;

use std::sync::Arc;

use glam::Vec3;

use self::cutting::cut_patches;
use self::leaf::Leaf;
use crate::patches::{Passage, Patches, connected_parts};
use crate::{Block, Error, Hit, Terrain, require};

/// The most doors of a terrain.
pub const MAX_DOORS: usize = 256;
/// The most metres that a door may be long or wide.
pub const MAX_DOOR_LENGTH: f32 = 100.0;

/// Some of a terrain's doors, by their numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DoorSet([u8; MAX_DOORS / 8]);

impl DoorSet {
    /// Whether it has this door.
    pub fn contains(&self, door: u8) -> bool {
        self.0[usize::from(door / 8)] >> (door % 8) & 1 == 1
    }

    /// Adds or removes a door.
    pub fn set(&mut self, door: u8, is_member: bool) {
        let byte = &mut self.0[usize::from(door / 8)];
        *byte &= !(1 << (door % 8));
        *byte |= u8::from(is_member) << (door % 8);
    }

    /// A bit for each door, from the lowest bit of the first byte on.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).any(|(own, other)| own & other != 0)
    }
}

/// What does not depend on which doors are closed.
struct Layout {
    leaves: Vec<Arc<Leaf>>,
    /// For each patch, its zone: connected ground of which every patch is under the same doors.
    zones: Vec<u32>,
    /// For each zone, the doors that cover it.
    covers: Vec<DoorSet>,
    /// For each zone, those that a passage leads to.
    neighbours: Vec<Vec<u32>>,
}

impl Layout {
    fn new(leaves: Vec<Arc<Leaf>>, patches: &Patches, cover_of: impl Fn(u32) -> DoorSet) -> Self {
        let cover_of = &cover_of;
        let (zones, seeds) = connected_parts(patches.all.len(), |patch| {
            let next = patches.passages(patch).map(|passage| passage.to);
            next.filter(move |next| cover_of(*next) == cover_of(patch))
        });
        let mut neighbours = vec![Vec::new(); seeds.len()];
        for (patch, zone) in (0..).zip(&zones) {
            let known = &mut neighbours[*zone as usize];
            for passage in patches.passages(patch) {
                let next = zones[passage.to as usize];
                if next != *zone && !known.contains(&next) {
                    known.push(next);
                }
            }
        }
        Self { leaves, zones, covers: seeds.into_iter().map(cover_of).collect(), neighbours }
    }
}

/// A terrain's doors, and what follows from those that are closed.
pub(crate) struct Doors {
    layout: Arc<Layout>,
    closed: DoorSet,
    /// For each zone, whether a closed door covers it.
    is_blocked: Vec<bool>,
    /// For each zone. A blocked one is a region of its own.
    regions: Vec<u32>,
}

impl Doors {
    fn new(layout: Arc<Layout>, closed: DoorSet) -> Self {
        let is_blocked: Vec<bool> = layout.covers.iter().map(|it| it.meets(&closed)).collect();
        let is_open = |zone: u32| !is_blocked[zone as usize];
        let (regions, _) = connected_parts(is_blocked.len(), |zone| {
            let next = layout.neighbours[zone as usize].iter().copied();
            next.filter(move |next| is_open(zone) && is_open(*next))
        });
        Self { layout, closed, is_blocked, regions }
    }

    pub fn region_of(&self, patch: u32) -> u32 {
        self.regions[self.layout.zones[patch as usize] as usize]
    }
}

impl Terrain {
    /// Adds doors to the terrain, which start open and are numbered in this order. Add the
    /// terrain's blocks first.
    pub fn with_doors(mut self, blocks: &[Block]) -> Result<Self, Error> {
        assert!(self.doors.is_none(), "a terrain is given its doors once");
        if blocks.is_empty() {
            return Ok(self);
        }
        let count = blocks.len();
        require!(count <= MAX_DOORS, "there are {count} doors; use at most {MAX_DOORS}");
        for (index, block) in blocks.iter().enumerate() {
            require!(
                block.is_possible() && block.size.truncate().max_element() <= MAX_DOOR_LENGTH,
                "door {index} has an impossible place {} or size {}",
                block.base,
                block.size
            );
        }
        let cut = cut_patches(&self, blocks)?;
        let leaves = blocks.iter().map(|block| Arc::new(Leaf::new(block, &self.walker))).collect();
        let cover_of = |patch| cut.covers.get(&patch).copied().unwrap_or_default();
        let layout = Layout::new(leaves, &cut.patches, cover_of);
        require!(
            layout.covers.contains(&DoorSet::default()),
            "the doors cover all walkable ground; make them smaller"
        );
        let tops = blocks.iter().map(|block| block.base.z + block.size.z);
        self.solid.size.z = tops.fold(self.solid.size.z, f32::max);
        self.patches = Arc::new(cut.patches);
        self.doors = Some(Doors::new(Arc::new(layout), DoorSet::default()));
        Ok(self)
    }

    /// The same terrain with exactly these doors closed. The two share all that is large. A
    /// [`Spot`](crate::Spot) or a [`Route`](crate::Route) of one does not hold in the other.
    pub fn with_closed(&self, closed: DoorSet) -> Self {
        let doors = self.doors.as_ref().map(|doors| Doors::new(doors.layout.clone(), closed));
        let leaves = doors.iter().flat_map(|doors| (0..=u8::MAX).zip(&doors.layout.leaves));
        let closed_leaves = leaves.filter(|(door, _)| closed.contains(*door));
        let mut solid = self.solid.clone();
        solid.closed_doors = closed_leaves.map(|(_, leaf)| leaf.clone()).collect();
        Self {
            geometry: self.geometry.clone(),
            patches: self.patches.clone(),
            solid,
            doors,
            ..*self
        }
    }

    /// Its doors that are closed.
    pub fn closed_doors(&self) -> DoorSet {
        self.doors.as_ref().map(|doors| doors.closed).unwrap_or_default()
    }

    /// Like [`Self::ray`], but only closed doors count.
    #[inline]
    pub fn ray_to_door(&self, from: Vec3, to: Vec3) -> Option<Hit> {
        self.solid.ray_to_door(from, to, |_| true)
    }

    /// Whether no closed door covers this patch.
    #[inline]
    pub(crate) fn is_open(&self, patch: u32) -> bool {
        let is_blocked =
            |doors: &Doors| doors.is_blocked[doors.layout.zones[patch as usize] as usize];
        !self.doors.as_ref().is_some_and(is_blocked)
    }

    /// The passages of a patch that do not lead under a closed door.
    #[inline]
    pub(crate) fn open_passages(&self, patch: u32) -> impl Iterator<Item = Passage> {
        self.patches.passages(patch).filter(|passage| self.is_open(passage.to))
    }
}
