//! The place where players start, and what bots must not do if it is to be safe.

use fangate_map::messages::Vec3;
use fangate_map::messages::catalog::Catalog;

/// The ring that the page paints on the ground.
const RADIUS: f32 = 19.0;
/// Bots choose no target nearer to the middle than this, since they could hardly strike it.
const PEACE_RADIUS: f32 = 30.0;
/// How far from the middle a bot keeps the NPCs that chase it, so that none notices a newcomer.
const NPC_DISTANCE: f32 = 33.0;
/// How far a caster may move between choosing a skill and its last blow.
const DRIFT: f32 = 3.0;

/// Both built-in maps have their camp in the middle.
#[derive(Clone, Copy)]
pub(crate) struct Camp {
    middle: Vec3,
}

impl Camp {
    pub(crate) fn of(catalog: &Catalog) -> Self {
        Self { middle: Vec3::new(catalog.size[0], catalog.size[1], 0.0) / 2.0 }
    }

    pub(crate) fn contains(self, position: Vec3) -> bool {
        position.distance(self.middle) < RADIUS + DRIFT
    }

    pub(crate) fn shelters(self, target: Vec3) -> bool {
        target.distance(self.middle) < PEACE_RADIUS
    }

    /// Whether a bot that takes this step with an NPC behind it would lead that NPC to the camp.
    pub(crate) fn is_approached(self, from: Vec3, to: Vec3) -> bool {
        to.distance(self.middle) < NPC_DISTANCE.min(from.distance(self.middle))
    }

    /// Whether the bestiary's `skill`, used at `from` along the unit vector `aim`, could hurt
    /// somebody in the camp.
    pub(crate) fn is_endangered(self, skill: &str, from: Vec3, aim: Vec3) -> bool {
        // Each skill harms only within `spread` of a line of this `length`.
        let (length, spread) = match skill {
            "medic_box" | "ammo_crate" | "war_cry" => return false,
            "spin" => (0.0, 4.0),
            "thrust" => (7.0, 2.0),
            "mine" => (0.0, 7.0),
            "arrow" => (45.0, 2.0),
            "ballista" => (57.0, 6.0),
            "grenade" => (24.0, 6.0),
            // The fire follows whoever was struck.
            "firestorm" => (22.0, 15.0),
            // A missile turns toward any enemy.
            "missile" => (0.0, 78.0),
            _ => return true,
        };
        let nearest = from + aim * (self.middle - from).dot(aim).clamp(0.0, length);
        nearest.distance(self.middle) < RADIUS + DRIFT + spread
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CAMP: Camp = Camp { middle: Vec3::ZERO };

    #[test]
    fn a_shot_from_outside_may_not_fly_into_the_camp() {
        let west = Vec3::X * -40.0;
        assert!(CAMP.is_endangered("arrow", west, Vec3::X));
        assert!(!CAMP.is_endangered("arrow", west, Vec3::Y));
        assert!(!CAMP.is_endangered("arrow", west, -Vec3::X));
        assert!(!CAMP.is_endangered("spin", west, Vec3::X));
        assert!(CAMP.is_endangered("missile", west, -Vec3::X));
    }

    #[test]
    fn a_chased_bot_may_leave_the_camp_but_not_near_it() {
        assert!(CAMP.is_approached(Vec3::X * 30.0, Vec3::X * 29.0));
        assert!(!CAMP.is_approached(Vec3::X * 10.0, Vec3::X * 11.0));
        assert!(!CAMP.is_approached(Vec3::X * 50.0, Vec3::X * 49.0));
    }
}
