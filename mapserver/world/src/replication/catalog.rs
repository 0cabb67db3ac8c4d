//! Describes the content for clients.
#![allow(clippy::field_reassign_with_default, reason = "the catalog's structs are non-exhaustive")]

use fangate_map_messages::catalog::{self, Catalog};

use crate::content::{Action, Animation, Content, Faction, Portal, Skill, TargetingTime, ticks};
use crate::geometry::Cylinder;
use crate::settings::Settings;
use crate::space::pose::{Pose, PoseKey};
use crate::sync::cache::CachedValue;

const TICKS_PER_FRAME: u32 = 6;

impl Content {
    /// What clients are told about this content.
    pub fn catalog(&self, settings: &Settings) -> Catalog {
        let mut out = Catalog::default();
        out.map.clone_from(&self.map.name);
        out.display_name.clone_from(&self.map.display_name);
        out.size = self.map.size.into();
        out.ceiling = self.map.ceiling;
        out.view.range = settings.view_range;
        out.view.hysteresis = settings.view_hysteresis;
        out.view.culling = settings.culling.to_string();
        out.view.near = settings.near_range;
        out.view.front_angle = settings.front_angle.to_radians();
        out.view.behind_angle = settings.behind_angle.to_radians();
        out.view.background = true;
        out.reloads = true;
        out.max_rewind = Some(ticks(settings.max_rewind));
        out.portals = self.portals.iter().map(describe_portal).collect();
        out.terrain = self
            .map
            .terrain
            .as_deref()
            .map(|it| super::catalog_terrain::describe(it, &self.map.doors));
        out.factions = self.factions.iter().map(|it| self.describe_faction(it)).collect();
        out.creatures = (0..self.archetypes.len()).map(|it| self.describe(it as u16)).collect();
        out.skills = self.skills.iter().map(describe_skill).collect();
        out.statuses = self.statuses.iter().map(|status| status.name.clone()).collect();
        out
    }

    fn describe_faction(&self, faction: &Faction) -> catalog::Faction {
        let mut out = catalog::Faction::default();
        out.name.clone_from(&faction.name);
        out.enemies =
            (0..self.factions.len() as u8).filter(|it| faction.enemies >> it & 1 == 1).collect();
        out
    }

    fn describe(&self, index: u16) -> catalog::Archetype {
        let archetype = self.archetype(index);
        let mut out = catalog::Archetype::default();
        out.name = archetype.name.clone();
        out.display_name.clone_from(&archetype.display_name);
        out.kind = archetype.kind.name().to_owned();
        out.health = archetype.health;
        out.speed = archetype.speed;
        out.reach = archetype.reach;
        out.skills.clone_from(&archetype.skills);
        out.cylinders = (archetype.cylinders.iter())
            .map(|&Cylinder { base, radius, height }| [base.x, base.y, base.z, radius, height])
            .collect();
        let animations = self.skeleton(archetype).into_iter().flat_map(|it| &it.animations);
        out.animations = (0..).zip(animations).map(|it| self.sample(index, it)).collect();
        out
    }

    fn sample(&self, archetype: u16, (index, animation): (u8, &Animation)) -> catalog::Animation {
        let mut out = catalog::Animation::default();
        out.name = animation.name.clone();
        out.ticks = animation.ticks();
        let steps = out.ticks.div_ceil(TICKS_PER_FRAME);
        let mut pose = Pose::default();
        for elapsed in (0..=steps).map(|step| animation.ticks() * step / steps) {
            pose.compute(PoseKey { archetype, animation: index, elapsed }, self);
            let rounded = |it: &Cylinder| ((it.base * 100.0).round() / 100.0).to_array();
            out.frames.push(pose.cylinders.iter().map(rounded).collect());
        }
        out
    }
}

fn describe_portal(portal: &Portal) -> catalog::Portal {
    let mut out = catalog::Portal::default();
    out.at = portal.at.into();
    out.z = portal.z;
    out.radius = portal.radius;
    out.to = portal.to.clone();
    out
}

fn describe_skill(skill: &Skill) -> catalog::Skill {
    let mut out = catalog::Skill::default();
    out.name = skill.name.clone();
    out.display_name.clone_from(&skill.display_name);
    out.cooldown = skill.cooldown;
    out.ammo = skill.ammo;
    out.reach = skill.reach();
    out.dash = skill.dash;
    out.invulnerable = skill.invulnerable;
    out.interrupts = skill.interrupts;
    out.rewind = (!skill.rewinds).then_some(false);
    out.times = skill.times.iter().map(describe_time).collect();
    out
}

fn describe_time(time: &TargetingTime) -> catalog::TargetingTime {
    let mut out = catalog::TargetingTime::default();
    out.at = time.at;
    out.offset = time.offset.into();
    out.around = "caster".into();
    out.damage = time.effects.damage;
    out.heal = time.effects.heal;
    if let Action::Strike { volume, around_struck, .. } = time.action {
        out.volume = Some(volume);
        if around_struck {
            out.around = "struck".into();
        }
    }
    out
}
