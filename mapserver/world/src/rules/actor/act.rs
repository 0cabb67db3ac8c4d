//! How a rule changes its own creature and others.

use std::any::Any;
use std::time::Duration;

use fangate_map_messages::{Event, MAX_PUBLIC_BYTES, Refusal};
use glam::Vec3;

use super::Actor;
use crate::content::{Kind, MAX_ADDRESS_BYTES, ticks};
use crate::creature::Role;
use crate::creature::npc::Steering;
use crate::id::CreatureId;
use crate::rule_limits::{SPAWNS_PER_CREATURE, SPAWNS_PER_WORKER};
use crate::task::birth::{Birth, Parent};
use crate::task::kinds::{Destination, InstanceTask, RuleTask, Task};

impl Actor<'_, '_> {
    /// Creates an NPC, vehicle, camera or deployable on the ground at `position`, in the next tick.
    /// The new creature gets `letter` as mail from this creature before any client sees it. If the
    /// map is full, the mail comes back to [`Rules::returned`](crate::Rules::returned).
    ///
    /// # Errors
    /// Returns `letter` if the content has no such creature, or if this creature has spawned 64
    /// in this tick, or its worker for 1,024.
    pub fn spawn<T: Any + Send>(
        &mut self,
        creature: &str,
        position: Vec3,
        letter: T,
    ) -> Result<(), T> {
        let content = self.cx.content;
        let archetype = content
            .archetype_named(creature)
            .filter(|index| Kind::PLACEABLE.contains(&content.archetype(*index).kind));
        let Some(archetype) = archetype.filter(|_| position.is_finite()) else {
            return Err(letter);
        };
        let own = self.creature.body.script().usage.in_tick(self.cx.tick);
        let worker = self.cx.local.rule_usage.in_tick(self.cx.tick);
        if own.spawns >= SPAWNS_PER_CREATURE || worker.spawns >= SPAWNS_PER_WORKER {
            self.cx.local.stats.spawns_refused += 1;
            return Err(letter);
        }
        own.spawns += 1;
        worker.spawns += 1;
        let position = self.cx.map.land(position);
        let birth = Birth::new(archetype, position, self.motion().facing, Parent::Map);
        let letter = self.new_mail(self.address(), letter);
        self.cx.out.instance_tasks.push(InstanceTask::SpawnWithMail(Box::new(birth), letter));
        Ok(())
    }

    /// Removes `target` from the map right after this task, without a death. Its spawner, if it has
    /// one, replaces it. Players and the parts of vehicles cannot be removed.
    pub fn remove(&mut self, target: CreatureId) {
        self.cx.post(target, RuleTask::Remove);
    }

    /// Pushes `target` along the ground by `offset`, right after this task. Unlike
    /// [`place`](Self::place), this never changes an NPC's home.
    pub fn push(&mut self, target: CreatureId, offset: Vec3) {
        self.cx.post(target, RuleTask::Push(offset));
    }

    /// Moves `target` to `position`, in the way that [`teleport`](Self::teleport) moves this
    /// creature.
    pub fn place(&mut self, target: CreatureId, position: Vec3) {
        self.cx.post(target, Task::Teleport(position));
    }

    /// Makes this creature start the named skill, aimed along `aim`. Any skill of the content will
    /// do. The skill needs no ammunition, but must be ready.
    pub fn cast(&mut self, skill: &str, aim: Vec3) -> Result<(), Refusal> {
        let skill = self.cx.content.skill_named(skill).ok_or(Refusal::NoSuchSkill)?;
        if self.creature.is_frozen() {
            return Err(Refusal::Busy);
        }
        self.creature.body.start_cast(skill, aim, self.cx)
    }

    /// Sets the name that clients see, cut to 32 bytes. A player keeps the name through portals.
    pub fn set_name(&mut self, name: &str) {
        self.creature.body.rename(name, self.cx);
    }

    /// Replaces the skills that a player's client may use on foot, or that an NPC chooses from,
    /// until the creature leaves this world. Returns `false`, and changes nothing, if the content
    /// lacks one of the skills.
    #[must_use = "false means that it was refused, and that nothing has changed"]
    pub fn set_skills(&mut self, skills: &[&str]) -> bool {
        let skills = skills.iter().map(|name| self.cx.content.skill_named(name)).collect();
        let Some(skills) = skills else { return false };
        self.creature.body.script().skills = Some(skills);
        true
    }

    /// Sets the time that is left until this creature can use the skill again. Returns `false` if
    /// the content has no such skill.
    #[must_use = "false means that it was refused, and that nothing has changed"]
    pub fn set_cooldown(&mut self, skill: &str, left: Duration) -> bool {
        let Some(skill) = self.cx.content.skill_named(skill) else { return false };
        let body = &mut self.creature.body;
        body.cooldowns.retain(|(cooling, _)| *cooling != skill);
        body.cooldowns.push((skill, self.cx.tick + u64::from(ticks(left))));
        if let Role::Player(player) = &mut self.creature.role {
            player.send_vitals(body, self.cx);
        }
        true
    }

    /// Sets this creature's public data: bytes of your own that every client which sees the
    /// creature gets, now or when it first sees it. The data is not kept through a portal.
    ///
    /// Returns `false`, and changes nothing, if `data` is longer than 200 bytes.
    #[must_use = "false means that it was refused, and that nothing has changed"]
    pub fn set_public(&mut self, data: &[u8]) -> bool {
        let body = &mut self.creature.body;
        if data.len() > MAX_PUBLIC_BYTES {
            return false;
        }
        if *data != *body.ghost.public {
            body.ghost.public = data.to_vec();
            body.emit(Event::Public(data), self.cx);
            body.update_replicas(self.cx);
        }
        true
    }

    /// Gives this NPC an order, which overrides its built-in behaviour until the order is done.
    /// This does nothing for other kinds of creature.
    pub fn steer(&mut self, steering: Steering) {
        if let Role::Npc(npc) = &mut self.creature.role {
            npc.steer(steering, &mut self.creature.body, self.cx);
        }
    }

    /// Turns this NPC's built-in behaviour on or off. While that is off, the NPC does not wander,
    /// notice enemies, strike back or run home. It does only what [`steer`](Self::steer) and
    /// [`cast`](Self::cast) tell it to.
    pub fn set_own_mind(&mut self, is_on: bool) {
        if let Role::Npc(npc) = &mut self.creature.role {
            npc.set_own_mind(is_on, &mut self.creature.body, self.cx);
        }
    }

    /// Sets whether [`Rules::vet_move`](crate::Rules::vet_move) is called for this player's moves.
    /// Vetting is off by default.
    pub fn set_vetting(&mut self, is_on: bool) {
        self.creature.body.script().vets_moves = is_on;
    }

    /// Sends this player to the map `to` at the end of this tick, as a portal would. The address
    /// has the form `name` or `name/instance`. The player lands at `arrive`, or with `None` where
    /// new characters start.
    ///
    /// # Errors
    /// [`Refusal::Busy`] unless this creature is a living player with a client,
    /// [`Refusal::TooSoon`] within a second of a failed transfer, and [`Refusal::PortalClosed`] for
    /// an address of over 64 bytes.
    pub fn transfer(&mut self, to: &str, arrive: Option<Vec3>) -> Result<(), Refusal> {
        let Role::Player(player) = &self.creature.role else { return Err(Refusal::Busy) };
        let body = &mut self.creature.body;
        if !player.can_transfer(body) || body.script().is_leaving {
            return Err(Refusal::Busy);
        }
        if !player.movement.may_retry_portal(self.cx.tick) {
            return Err(Refusal::TooSoon);
        }
        if to.len() > MAX_ADDRESS_BYTES {
            return Err(Refusal::PortalClosed);
        }
        body.script().is_leaving = true;
        let destination = Destination { to: to.into(), arrive: arrive.map(Vec3::truncate) };
        self.cx.at_close(body.id, RuleTask::Transfer(Box::new(destination)));
        Ok(())
    }
}
