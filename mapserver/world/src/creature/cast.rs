//! Using a skill: its targeting times, each a search on the replica and then a task for each target.

use fangate_map_messages::{Event, Refusal};
use fangate_map_terrain::Terrain;
use glam::{Vec2, Vec3};
use smallvec::SmallVec;

use super::body::{Body, Cast};
use super::{Creature, blow, flight};
use crate::character_record::Countdown;
use crate::content::{Action, Content, Effects, Kind, Skill, TargetingTime, Targets};
use crate::geometry::{PlacedVolume, turned};
use crate::id::CreatureId;
use crate::space::history::Rewind;
use crate::space::search::Area;
use crate::task::birth::{Birth, Parent};
use crate::task::blow::{DodgeableBlow, Evasion};
use crate::task::context::Context;
use crate::task::kinds::{CombatTask, Flight, Hit, HitCause};

impl Creature {
    /// Runs the targeting times of this tick, from where the caster is on its player's screen.
    pub fn strike(&mut self, serial: u32, cx: &mut Context) {
        let Some(cast) = self.body.cast.filter(|cast| cast.serial == serial) else { return };
        self.body.advance_dash(cx);
        let position = match (self.player(), cast.rewind) {
            (Some(player), Some(rewind)) => {
                player.latency.position_at(rewind.newest_tick(cx.tick), &self.body.motion)
            }
            _ => self.body.motion.position,
        };
        self.body.strike(position, cx);
    }
}

impl Body {
    pub fn is_ready(&self, skill: u16, tick: u64) -> bool {
        self.cooldowns.iter().all(|(cooling, ready)| *cooling != skill || *ready <= tick)
    }

    pub fn cooldowns_left(&self, tick: u64) -> Vec<(u16, u32)> {
        let cooling = self.cooldowns.iter().filter(|(_, ready)| *ready > tick);
        cooling.map(|(skill, ready)| (*skill, (ready - tick) as u32)).collect()
    }

    /// The cooldowns as a record keeps them: by name, since an index can change with the content.
    pub(super) fn saved_cooldowns(&self, content: &Content, tick: u64) -> Vec<Countdown> {
        let by_name =
            |(skill, ticks_left)| Countdown { name: content.skill(skill).name.clone(), ticks_left };
        self.cooldowns_left(tick).into_iter().map(by_name).collect()
    }

    /// Shows the wind-up, and sets the timer of the first targeting time.
    pub fn start_cast(&mut self, index: u16, aim: Vec3, cx: &mut Context) -> Result<(), Refusal> {
        self.start_rewound_cast(index, aim, None, cx)
    }

    /// Like [`Self::start_cast`], for a player whose screen is behind the map by `rewind`.
    pub fn start_rewound_cast(
        &mut self,
        index: u16,
        aim: Vec3,
        rewind: Option<Rewind>,
        cx: &mut Context,
    ) -> Result<(), Refusal> {
        let skill = cx.content.skill(index);
        if (self.cast.is_some() && !skill.interrupts) || self.is_dead() {
            return Err(Refusal::Busy);
        }
        if !self.is_ready(index, cx.tick) {
            return Err(Refusal::TooSoon);
        }
        let facing = Vec2::from_angle(self.motion.facing);
        let aim = aim.normalize_or(facing.extend(0.0));
        let serial = self.next_serial();
        let forward = aim.truncate().normalize_or(facing);
        self.cooldowns.retain(|(_, ready)| *ready > cx.tick);
        self.cooldowns.push((index, cx.tick + u64::from(skill.cooldown)));
        let cast = Cast { serial, skill: index, next_time: 0, aim, forward, struck: None, rewind };
        self.cast = Some(cast);
        self.start_dodge(&cast, cx);
        if let Some(skeleton) = cx.content.skeleton(self.archetype(cx.content)) {
            let animation = skeleton.animations.iter().position(|it| it.name == skill.name);
            self.animation = animation.map(|index| (index as u8, cx.tick as u16));
            self.update_replicas(cx);
        }
        self.emit(Event::casting(index, aim), cx);
        self.hurry_enemies_within(skill.reach(), cx);
        cx.after(skill.times[0].at, self.id, CombatTask::Strike(serial));
        Ok(())
    }

    /// Asks the gateways to send at once what waits for the hostile players within a skill's reach,
    /// so that those have time to dodge.
    fn hurry_enemies_within(&self, reach: f32, cx: &mut Context) {
        if reach == 0.0 {
            return;
        }
        let filter = self.filter(Targets::Enemies, cx.content);
        let content = cx.content;
        let replica = cx.replica;
        let mut players: SmallVec<[CreatureId; 64]> = SmallVec::new();
        replica.sweep(self.motion.position, reach + content.largest_bound, |entry, squared| {
            let archetype = content.archetype(entry.archetype);
            if !filter.admits(entry) || squared > (reach + archetype.bound).powi(2) {
                return;
            }
            match archetype.kind {
                // A spell in a crowd reaches hundreds, and a task for each would cost more than its hits.
                Kind::Player if !self.is_hidden() => players.push(entry.id),
                Kind::Player | Kind::Vehicle if !entry.vacant => self.concern(entry.id, cx),
                _ => {}
            }
        });
        cx.outbox()
            .hurry_all(players.into_iter().filter_map(|it| replica.visibility().client_of(it)));
    }

    /// Starts a random one of the creature's skills that are ready, if any is.
    pub fn cast_any(&mut self, aim: Vec3, cx: &mut Context) {
        let skills = self.skills(cx.content).iter().copied();
        let ready: Vec<_> = skills.filter(|skill| self.is_ready(*skill, cx.tick)).collect();
        if let Some(skill) = cx.local.random.choice(ready) {
            // The cast cannot fail, since the creature is alive and free, and the skill is ready.
            let _ = self.start_cast(skill, aim, cx);
        }
    }

    fn strike(&mut self, position: Vec3, cx: &mut Context) {
        let mut cast = self.cast.take().expect("it is casting");
        let earlier_skill = self.earlier_skill(&cast);
        let skill = earlier_skill.as_deref().unwrap_or(cx.content.skill(cast.skill));
        let times = &skill.times[usize::from(cast.next_time)..];
        for time in times {
            if time.at > times[0].at {
                self.cast = Some(cast);
                cx.after(time.at - times[0].at, self.id, CombatTask::Strike(cast.serial));
                return;
            }
            self.run_targeting_time(skill, time, position, &mut cast, cx);
            cast.next_time += 1;
        }
    }

    fn run_targeting_time(
        &mut self,
        skill: &Skill,
        time: &TargetingTime,
        position: Vec3,
        cast: &mut Cast,
        cx: &mut Context,
    ) {
        let offset = turned(time.offset, cast.forward);
        let mut origin = position + offset;
        let rewind = cast.rewind.filter(|_| skill.rewinds);
        let is_by_player = self.archetype(cx.content).kind == Kind::Player;
        let mut hit = self.hit(time.effects, cast.skill, origin, cx);
        let filter = self.filter(time.targets, cx.content);
        let through_terrain = skill.through_terrain;
        let terrain = cx.map.terrain.as_deref();
        let obstacles = terrain.filter(|_| !through_terrain);
        match time.action {
            // Such a time only marks the end of the skill.
            Action::OnCaster if time.effects == Effects::default() => {}
            Action::OnCaster => cx.post(self.id, CombatTask::Hit(hit)),
            Action::Launch(archetype) => {
                let origin = terrain.map_or(origin, |it| it.reach(self.eye(it, cx), origin));
                self.throw(archetype, origin, cast.aim, cx);
            }
            Action::Shoot(mut shot) => {
                if let Some(terrain) = obstacles {
                    origin = terrain.reach(self.eye(terrain, cx), origin);
                    if let Some(hit) = terrain.ray(origin, origin + cast.aim * shot.range) {
                        shot.range = hit.just_before(origin).distance(origin);
                    }
                }
                if cast.aim.z < 0.0 {
                    let to_ground = origin.z.max(0.0) / -cast.aim.z;
                    shot.range = shot.range.min(to_ground);
                }
                self.emit(Event::shot(cast.skill, origin, cast.aim * shot.speed, shot.range), cx);
                self.hurry_enemies_within(offset.length() + shot.range, cx);
                let flight = Flight {
                    shot,
                    position: origin,
                    direction: cast.aim,
                    hit,
                    filter,
                    through_terrain,
                    rewind,
                    is_by_player,
                };
                flight::advance(Box::new(flight), self.id, cx);
            }
            Action::Strike { volume, around_struck, max_targets } => {
                let mut eye = obstacles.map(|terrain| self.eye(terrain, cx));
                if around_struck {
                    let Some(struck) = cast.struck.and_then(|id| cx.replica.get(id)) else {
                        return;
                    };
                    let struck = cx.replica.history().as_seen(struck, rewind);
                    origin = struck.position + offset;
                    hit.origin = origin;
                    eye = obstacles.map(|terrain| terrain.eye(struck.position));
                }
                let placed = PlacedVolume { volume, origin, forward: cast.forward, aim: cast.aim };
                let found = cx.search().seen_from(eye).rewound(rewind).in_volume(
                    &placed,
                    filter,
                    max_targets,
                );
                let blow = DodgeableBlow {
                    hit,
                    tick: cx.tick,
                    area: Some(Area::Volume(placed)),
                    pace: None,
                    eye,
                    evasion: Evasion::of(is_by_player, rewind, cx.tick),
                    was_found: true,
                };
                for &(_, target) in &found {
                    // A volume that follows a creature cannot be left by that creature.
                    let is_followed = around_struck && cast.struck == Some(target);
                    cast.struck.get_or_insert(target);
                    let area = blow.area.filter(|_| !is_followed);
                    blow::deliver(DodgeableBlow { area, ..blow }, target, cx);
                }
                blow::deliver_to_near_misses(&blow, filter, &found, max_targets, cx);
            }
        }
    }

    /// The point from which the creature's skills need a line of sight.
    pub(super) fn eye(&self, terrain: &Terrain, cx: &Context) -> Vec3 {
        let position = self.motion.position;
        match self.archetype(cx.content).kind {
            // These may lie on the ground, or fly just under a ceiling.
            Kind::Deployable | Kind::Grenade | Kind::Missile => {
                terrain.reach(position + Vec3::Z * 0.01, position + Vec3::Z * terrain.walker().step)
            }
            _ => terrain.eye(position),
        }
    }

    fn throw(&self, archetype: u16, from: Vec3, aim: Vec3, cx: &mut Context) {
        let parent = Parent::Thrower {
            owner: self.credited(cx.content),
            aim,
            statuses: self.own_and_borrowed_statuses().collect(),
            foe: self.foe,
        };
        let mut birth = Birth::new(archetype, cx.map.clamp(from), self.motion.facing, parent);
        birth.faction = Some(self.faction());
        cx.spawn(birth);
    }

    fn hit(&self, mut effects: Effects, skill: u16, origin: Vec3, cx: &Context) -> Hit {
        effects.damage = self.damage_dealt(effects.damage, cx.content);
        let source = Some(self.credited(cx.content));
        Hit { source, cause: HitCause::Skill, cause_index: skill, origin, effects }
    }
}
