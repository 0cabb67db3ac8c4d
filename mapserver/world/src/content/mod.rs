//! The map, creatures, skills and spawners, as read from TOML. Times are ticks and angles radians.
//! Content does not change once it has been read: a reload replaces it as a whole.

mod builtin;
mod changes;
mod concealment;
mod definitions;
mod doors;
mod game_keys;
mod ground;
mod names;
mod open_ground;
mod problems;
mod read_creatures;
mod read_map;
mod read_skills;
mod read_terrain;
mod reader;
mod references;
mod source;

pub(crate) use self::concealment::Concealment;
pub use self::definitions::Content;
pub(crate) use self::definitions::{
    Action, Animation, Archetype, Effects, Faction, Kind, Map, Part, Placement, Portal, SPAWNER,
    Shot, Skeleton, Skill, TargetingTime, Targets,
};
pub(crate) use self::doors::{Door, DoorChanges};
pub use self::game_keys::GameKeys;
pub use self::problems::{ContentError, Problem};
pub(crate) use self::read_map::MAX_ADDRESS_BYTES;
pub(crate) use self::reader::ticks;
pub use self::source::Source;
