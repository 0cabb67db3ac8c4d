//! A grid of the hidden creatures alone. A player in a crowd searches its whole view for those that it
//! may see, which in the grid of all creatures would cost as much as the crowd is large.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use glam::Vec2;

use super::grid::{Grid, Located};
use super::visibility::{Onlooker, Visibility, VisibilityTable};
use crate::id::CreatureId;

/// A summary of some onlookers. It rules out most of a crowd's personal loot without a look at each
/// one's [`Visibility`].
#[derive(Clone, Copy, Debug, PartialEq)]
struct Audience {
    /// A bit for each faction.
    factions: u64,
    /// A Bloom filter of creatures and users, with one bit for each.
    individuals: u64,
}

impl Audience {
    fn of_onlooker(onlooker: Onlooker) -> Self {
        let individuals = filter_bit(onlooker.id.ghost_id()) | onlooker.user.map_or(0, filter_bit);
        Self { factions: 1 << onlooker.faction, individuals }
    }

    /// Returns an audience that overlaps the audience of each other creature that `visibility`
    /// admits.
    fn of_creature(visibility: Option<&Visibility>) -> Self {
        let mut audience = Self { factions: u64::MAX, individuals: 0 };
        let Some(visibility) = visibility else { return audience };
        audience.individuals = visibility.owner.map_or(0, |owner| filter_bit(owner.ghost_id()));
        for restriction in &visibility.restrictions {
            if !restriction.listed_may_see {
                audience.factions &= !restriction.factions;
                continue;
            }
            audience.factions &= restriction.factions;
            for creature in &restriction.individuals.creatures {
                audience.individuals |= filter_bit(creature.ghost_id());
            }
            for user in &restriction.individuals.users {
                audience.individuals |= filter_bit(&**user);
            }
        }
        audience
    }

    #[inline]
    fn overlaps(self, other: Self) -> bool {
        (self.factions & other.factions) | (self.individuals & other.individuals) != 0
    }
}

/// The hasher has fixed keys, so that all replicas are equal.
fn filter_bit(individual: impl Hash) -> u64 {
    1 << (BuildHasherDefault::<DefaultHasher>::new().hash_one(individual) % u64::from(u64::BITS))
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct HiddenPoint {
    id: CreatureId,
    position: Vec2,
    audience: Audience,
}

impl Located for HiddenPoint {
    #[inline]
    fn id(&self) -> CreatureId {
        self.id
    }

    #[inline]
    fn location(&self) -> Vec2 {
        self.position
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct HiddenGrid(Grid<HiddenPoint>);

impl HiddenGrid {
    pub fn new(map_size: Vec2, cell_size: f32) -> Self {
        Self(Grid::new(map_size, cell_size))
    }

    /// Adds or moves a hidden creature.
    pub fn put(&mut self, id: CreatureId, position: Vec2, table: &VisibilityTable) {
        let known = self.0.in_slot(id.index()).map(|point| point.audience);
        let audience = known.unwrap_or_else(|| audience_in(table, id));
        self.0.put(HiddenPoint { id, position, audience });
    }

    /// Removes a creature. This does nothing for one that is not hidden.
    #[inline]
    pub fn remove(&mut self, id: CreatureId) {
        if self.0.in_slot(id.index()).is_some() {
            self.0.remove(id);
        }
    }

    /// Copies a creature's audience from the table. Call this after the table's entry for `id` has
    /// changed.
    pub fn update_audience(&mut self, id: CreatureId, table: &VisibilityTable) {
        if let Some(&point) = self.0.in_slot(id.index()) {
            self.0.put(HiddenPoint { audience: audience_in(table, id), ..point });
        }
    }

    /// Visits each hidden creature within `radius` that `onlooker` may see, and a few that it may not,
    /// with its squared distance. It may leave out the onlooker itself.
    pub fn search(
        &self,
        centre: Vec2,
        radius: f32,
        onlooker: Onlooker,
        mut visit: impl FnMut(CreatureId, f32),
    ) {
        let own = Audience::of_onlooker(onlooker);
        let points = self.0.rows(centre, radius).flatten().flatten();
        for point in points.filter(|point| point.audience.overlaps(own)) {
            let distance_squared = point.position.distance_squared(centre);
            if distance_squared <= radius * radius {
                visit(point.id, distance_squared);
            }
        }
    }

    /// Checks the grid against `hidden`, which has every hidden creature with its position.
    pub fn check_invariants(
        &self,
        hidden: impl Iterator<Item = (CreatureId, Vec2)>,
        table: &VisibilityTable,
    ) {
        self.0.check_invariants();
        let mut count = 0;
        for (id, position) in hidden {
            let due = HiddenPoint { id, position, audience: audience_in(table, id) };
            assert_eq!(self.0.in_slot(id.index()), Some(&due), "the hidden grid is out of date");
            count += 1;
        }
        assert_eq!(self.0.values().count(), count, "the hidden grid has a creature too many");
    }
}

fn audience_in(table: &VisibilityTable, id: CreatureId) -> Audience {
    Audience::of_creature(table.of(id).map(|visibility| &**visibility))
}
