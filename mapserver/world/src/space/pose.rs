//! Keyframed bones, and the cylinders that they place.

use std::sync::OnceLock;

use glam::{Quat, Vec3};

use super::replica::{Entry, NO_ANIMATION};
use crate::content::{Animation, Archetype, Content, Skeleton};
use crate::geometry::Cylinder;
use crate::id::CreatureId;
use crate::sync::cache::{Cache, CachedValue};
use crate::sync::slots::Slots;

/// Creatures that stand side by side should not sway in step.
const IDLE_PHASE_PER_ID: u32 = 7;

/// All that a pose depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PoseKey {
    pub archetype: u16,
    pub animation: u8,
    pub elapsed: u32,
}

impl PoseKey {
    /// The pose of a creature at `tick`, if it keeps doing what it does.
    pub fn at(tick: u64, entry: &Entry, skeleton: &Skeleton) -> Self {
        let length = |animation: u8| skeleton.animations[usize::from(animation)].ticks();
        let played = u32::from((tick as u16).wrapping_sub(entry.animation_start));
        let (animation, elapsed) = match entry.animation {
            animation if animation != NO_ANIMATION && played <= length(animation) => {
                (animation, played)
            }
            _ => {
                let phase =
                    u64::from(tick as u32) + u64::from(IDLE_PHASE_PER_ID * entry.id.ghost_id());
                (skeleton.idle, (phase % u64::from(length(skeleton.idle))) as u32)
            }
        };
        Self { archetype: entry.archetype, animation, elapsed }
    }
}

/// The last pose of each creature that has had one. All workers share it, and none waits for it.
#[derive(Default)]
pub(crate) struct PoseCache(Slots<OnceLock<Box<Cache<Pose>>>>);

impl PoseCache {
    pub fn of(&self, id: CreatureId) -> &Cache<Pose> {
        self.0.get(id).get_or_init(Box::default)
    }
}

/// A creature's cylinders in its own frame. They stay upright while their bones turn.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Pose {
    pub cylinders: Vec<Cylinder>,
    joints: Vec<(Quat, Vec3)>,
}

impl CachedValue for Pose {
    type Key = PoseKey;
    type Source = Content;

    fn compute(&mut self, key: PoseKey, content: &Content) {
        let archetype = content.archetype(key.archetype);
        let skeleton = content.skeleton(archetype).expect("only creatures with bones have poses");
        self.bend(skeleton, &skeleton.animations[usize::from(key.animation)], key.elapsed);
        self.hang_cylinders(archetype);
    }
}

impl Pose {
    fn bend(&mut self, skeleton: &Skeleton, animation: &Animation, elapsed: u32) {
        let keys = &animation.keys;
        let next = keys.partition_point(|key| key.at < elapsed).clamp(1, keys.len() - 1);
        let before = &keys[next - 1];
        let after = &keys[next];
        let share = (elapsed - before.at) as f32 / (after.at - before.at) as f32;
        self.joints.clear();
        for (index, bone) in skeleton.bones.iter().enumerate() {
            let (turn, origin) =
                bone.parent.map_or((Quat::IDENTITY, Vec3::ZERO), |parent| self.joints[parent]);
            let own_turn = before.turns[index].slerp(after.turns[index], share);
            self.joints.push((turn * own_turn, origin + turn * bone.offset));
        }
    }

    fn hang_cylinders(&mut self, archetype: &Archetype) {
        self.cylinders.clone_from(&archetype.cylinders);
        for (cylinder, bone) in self.cylinders.iter_mut().zip(&archetype.bones) {
            if let Some((turn, origin)) = bone.map(|bone| self.joints[bone]) {
                // A bone carries the middle of its cylinder.
                cylinder.base = origin + turn * cylinder.base - Vec3::Z * (cylinder.height / 2.0);
            }
        }
    }
}

#[cfg(all(test, not(feature = "loom")))]
mod tests {
    use super::*;
    use crate::sync::cache::Readiness;

    #[test]
    fn cached_and_fresh_poses_are_bit_equal_and_within_the_bound() {
        let content = Content::default();
        let cache = Cache::<Pose>::default();
        let index = content.archetypes.iter().position(|it| it.skeleton.is_some()).unwrap() as u16;
        let boss = content.archetype(index);
        let bits = |pose: &Pose| -> Vec<_> {
            pose.cylinders.iter().map(|it| it.base.to_array().map(f32::to_bits)).collect()
        };
        for (animation, keys) in (0..).zip(&content.skeleton(boss).unwrap().animations) {
            for elapsed in 0..=keys.ticks() {
                let key = PoseKey { archetype: index, animation, elapsed };
                let mut fresh = Pose::default();
                fresh.compute(key, &content);
                cache.with(key, &content, |_| {});
                assert_eq!(cache.with(key, &content, bits), (bits(&fresh), Readiness::Ready));
                let reach = |it: &Cylinder| it.base.truncate().length() + it.radius;
                assert!(fresh.cylinders.iter().all(|it| reach(it) <= boss.bound));
            }
        }
    }
}
