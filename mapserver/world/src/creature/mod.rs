//! A creature: a body that every kind has, and a role that makes it act. Only the thread that runs
//! its queue touches it.

mod birth;
mod body;
mod cast;
mod device;
mod mount;
mod npc;
mod player;
mod status;

use std::hint::black_box;

use fangate_map_messages::Motion;
use glam::Vec3;

pub(crate) use self::birth::Birth;
pub(crate) use self::body::Body;
pub(crate) use self::cast::Flight;
use self::device::Device;
use self::mount::Mount;
use self::npc::Npc;
use self::player::Player;
use crate::character_record::RulesState;
use crate::content::Part;
use crate::rules::AnyRules;
use crate::task::context::{Context, OutputOrder};
use crate::task::{CombatTask, MountTask, Task, WorldTask};
use crate::{Actor, CreatureId};

/// What acts by itself does so ten times a second.
const STEP_TICKS: u32 = 6;
const STEP_SECONDS: f32 = 0.1;

pub(crate) struct Creature {
    pub output_order: OutputOrder,
    pub body: Body,
    pub role: Role,
    /// The spawner to tell when it is gone.
    spawner: Option<CreatureId>,
}

pub(crate) enum Role {
    Player(Box<Player>),
    Npc(Npc),
    /// A vehicle or a camera.
    Mount(Mount),
    Part(Part),
    /// A deployable or a networked projectile.
    Device(Device),
    /// Its place among the content's spawners.
    Spawner(usize),
}

impl Creature {
    /// The first task of its life.
    pub fn start(&mut self, cx: &mut Context) {
        let body = &mut self.body;
        body.update_replicas(cx);
        match &mut self.role {
            Role::Player(player) => player.start(body, cx),
            Role::Npc(npc) => npc.wake(body, cx),
            Role::Mount(_) => Birth::parts(body, cx),
            Role::Part(_) => {
                body.partner.into_iter().for_each(|it| cx.post(it, MountTask::Fitted(body.id)))
            }
            Role::Device(_) => cx.after(1, body.id, Task::Think),
            Role::Spawner(index) => {
                (0..cx.content.spawners[*index].count)
                    .for_each(|_| Birth::of_spawner(*index, body.id, cx));
            }
        }
    }

    #[inline]
    pub fn run(&mut self, task: Task, cx: &mut Context) {
        let body = &mut self.body;
        match (task, &mut self.role) {
            (Task::Observe(observer), _) => body.observe(observer, cx),
            (Task::Refresh(observer), _) => body.refresh(observer, cx),
            (Task::Forget { observer, despawn }, _) => body.forget(observer, despawn, cx),
            (Task::Sync, _) => body.observers.sync(&mut cx.out.batch),
            (Task::Remove, _) => self.remove(cx),
            (Task::Teleport(position), _) => self.teleport(position, cx),
            (Task::Combat(task), _) => self.fight(task, cx),
            (Task::Player(task), _) => self.play(task, cx),
            (Task::Mount(task), Role::Mount(mount)) => mount.run(task, body, cx),
            (Task::Think, Role::Npc(npc)) => npc.think(body, cx),
            (Task::Think, Role::Device(device)) => device.think(body, cx),
            (Task::Think, Role::Spawner(index)) => Birth::of_spawner(*index, body.id, cx),
            (Task::SpawnGone, Role::Spawner(index)) => {
                cx.after(cx.content.spawners[*index].respawn, body.id, Task::Think);
            }
            (Task::Follow { position, heading, speed, aim, idle }, Role::Part(part)) => {
                body.change(cx, |condition| condition.idle = idle);
                body.move_to(part.motion(position, heading, speed, aim, cx.content), cx);
            }
            _ => {}
        }
    }

    fn fight(&mut self, task: CombatTask, cx: &mut Context) {
        match task {
            CombatTask::Hit(hit) => self.take_hit(hit, cx),
            CombatTask::Dealt { victim, archetype, amount, lethal } => {
                self.take_credit(victim, amount, lethal.then_some(archetype), cx);
            }
            CombatTask::Strike(serial) => self.body.strike(serial, cx),
            CombatTask::Fly(flight) => flight.fly(self.body.id, cx),
            CombatTask::Status(serial) => self.run_status(serial, cx),
            CombatTask::Decay => match &mut self.role {
                Role::Player(player) => player.respawn(&mut self.body, cx),
                _ => self.remove(cx),
            },
        }
    }

    /// Starts loading the fields that most tasks use.
    #[inline]
    pub fn warm(&self) {
        let body = &self.body;
        black_box((body.id, body.observers.len(), body.ghost.health, body.ghost.name.len()));
        black_box((
            body.motion.speed,
            body.client.is_some(),
            self.spawner,
            self.player().is_some(),
        ));
    }

    /// Starts loading what else `task` uses.
    #[inline]
    pub fn warm_for(&self, task: &Task) {
        match (task, &self.role) {
            (Task::Observe(_) | Task::Forget { .. }, _) => self.body.observers.warm(),
            (Task::Player(_), Role::Player(player)) => _ = black_box(player.movement.epoch),
            _ => {}
        }
    }

    pub fn player(&self) -> Option<&Player> {
        if let Role::Player(player) = &self.role { Some(player) } else { None }
    }

    fn teleport(&mut self, position: Vec3, cx: &mut Context) {
        if !position.is_finite() {
            return;
        }
        let body = &mut self.body;
        let on_ground = cx.content.map.clamp(position.with_z(0.0));
        let standing = Motion::at_rest(on_ground, body.motion.facing);
        match &mut self.role {
            Role::Player(player) => player.teleport(position, body, cx),
            Role::Npc(npc) => npc.teleport(standing, body, cx),
            Role::Mount(mount) => mount.teleport(standing, body, cx),
            Role::Device(_) => body.move_to(standing, cx),
            // No rule runs for these: they neither deal nor take damage.
            Role::Part(_) | Role::Spawner(_) => {}
        }
    }

    fn remove(&mut self, cx: &mut Context) {
        match &mut self.role {
            Role::Player(player) => player.dismount(&mut self.body, cx),
            Role::Mount(mount) => {
                mount.eject(&mut self.body, cx);
                for part in &mount.parts {
                    cx.post(*part, Task::Remove);
                }
            }
            Role::Npc(_) | Role::Part(_) | Role::Device(_) | Role::Spawner(_) => {}
        }
        self.spawner.into_iter().for_each(|spawner| cx.post(spawner, Task::SpawnGone));
        self.body.remove(cx);
        cx.out
            .world_tasks
            .push(WorldTask::Gone { id: self.body.id, is_player: self.player().is_some() });
    }

    /// Calls one of the game's rules for this creature.
    pub fn rule<R>(
        &mut self,
        cx: &mut Context,
        call: impl FnOnce(&AnyRules, &mut RulesState, &mut Actor) -> R,
    ) -> R {
        let mut state = self.body.rules_state.take();
        let result = call(&cx.shared.rules, &mut state, &mut Actor { creature: self, cx });
        self.body.rules_state = state;
        result
    }
}
