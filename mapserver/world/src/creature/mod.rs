//! A creature: a body that every kind has, and a role that makes it act. Only the thread that runs
//! its queue touches it, and it reaches another creature only by posting a task. Nothing here calls
//! the game's rules.

mod birth;
mod blow;
pub(crate) mod body;
mod cast;
mod device;
mod dodge;
pub(crate) mod flight;
mod health;
mod hiding;
mod mount;
pub(crate) mod npc;
mod part;
mod player;
mod push;
mod reload;
pub(crate) mod script;
mod spawner;
pub(crate) mod status;
pub(crate) mod survival;
mod walk;

use fangate_map_messages::Motion;
use glam::Vec3;

use self::body::Body;
use self::device::Device;
use self::mount::Mount;
use self::npc::Npc;
use self::part::VehiclePart;
use self::player::Player;
use self::spawner::ActiveSpawner;
use crate::content::Content;
use crate::id::CreatureId;
use crate::prefetch::prefetch;
use crate::space::replica::Replica;
use crate::task::context::Context;
use crate::task::kinds::{CombatTask, InstanceTask, PlayerTask, Task};
use crate::task::output::OutputOrder;

pub(crate) struct Creature {
    pub output_order: OutputOrder,
    pub body: Body,
    pub role: Role,
    /// The spawner that replaces this creature once it is gone.
    spawner: Option<CreatureId>,
}

pub(crate) enum Role {
    Player(Box<Player>),
    Npc(Npc),
    /// A vehicle or a camera.
    Mount(Mount),
    Part(VehiclePart),
    /// A deployable or a networked projectile.
    Device(Device),
    Spawner(ActiveSpawner),
}

impl Creature {
    pub fn player(&self) -> Option<&Player> {
        if let Role::Player(player) = &self.role { Some(player) } else { None }
    }

    /// Keeps `other` at the full rate for a while, if this is a player.
    #[inline]
    pub fn note_blow(&mut self, other: CreatureId, cx: &Context) {
        if let Role::Player(player) = &mut self.role
            && cx.env.scope_settings.is_limited()
        {
            player.scope_mut().favourites.note_blow(other, cx.tick);
        }
    }

    /// Whether the creature is a player whose transfer is under way.
    pub fn is_frozen(&self) -> bool {
        self.player().is_some_and(|player| player.movement.frozen)
    }

    /// Runs the creature's [`Task::Think`] timer, whose meaning depends on its role.
    #[inline]
    pub fn think(&mut self, cx: &mut Context) {
        match &mut self.role {
            Role::Npc(npc) => npc.think(&mut self.body, cx),
            Role::Device(device) => device.think(&mut self.body, cx),
            Role::Spawner(spawner) => spawner.spawn_one(&self.body, cx),
            Role::Player(player) => player.movement.end_flight(&mut self.body, cx),
            Role::Mount(_) | Role::Part(_) => {}
        }
    }

    /// Tells the player whose speed limit or ammunition may have changed with this creature.
    pub fn update_vitals(&mut self, cx: &mut Context) {
        match &mut self.role {
            Role::Player(player) => player.update_vitals(&self.body, cx),
            Role::Mount(_) => self.body.lend_statuses_to_driver(cx),
            Role::Npc(_) | Role::Part(_) | Role::Device(_) | Role::Spawner(_) => {}
        }
    }

    pub fn teleport(&mut self, position: Vec3, cx: &mut Context) {
        if !position.is_finite() {
            return;
        }
        let body = &mut self.body;
        let on_ground = cx.map.land(position);
        let standing = Motion::at_rest(on_ground, body.motion.facing);
        match &mut self.role {
            Role::Player(player) => {
                player.teleport(position, body, cx);
                return;
            }
            Role::Npc(npc) => npc.teleport(standing, body, cx),
            Role::Mount(mount) => mount.teleport(standing, body, cx),
            Role::Device(_) => body.move_to(standing, cx),
            // No rule runs for these: they neither deal nor take damage.
            Role::Part(_) | Role::Spawner(_) => {}
        }
        body.forget_past(cx);
    }

    /// Makes the creature a corpse. Its health must be 0.
    pub fn die(&mut self, cx: &mut Context) {
        cx.local.stats.deaths += 1;
        self.body.cast = None;
        self.body.dodge = None;
        if let Role::Player(player) = &mut self.role {
            player.held_blows.clear();
        }
        self.body.statuses.clear();
        self.body.change(cx, |condition| {
            condition.dead = true;
            condition.statuses.clear();
        });
        self.end_mounting(cx);
        self.body.halt(cx);
        if let Role::Npc(npc) = &mut self.role {
            npc.end_fight(&mut self.body);
        }
        self.body.death_serial = self.body.next_serial();
        let decay = CombatTask::Decay(self.body.death_serial);
        cx.after(self.body.archetype(cx.content).corpse, self.body.id, decay);
    }

    /// Ends the creature's time as a corpse: a player respawns, and any other creature is removed.
    pub fn decay(&mut self, cx: &mut Context) {
        if let Role::Player(player) = &mut self.role {
            player.respawn(&mut self.body, cx);
        } else {
            self.remove(cx);
        }
    }

    /// Takes the creature off the map. Its slot is empty after this task.
    pub fn remove(&mut self, cx: &mut Context) {
        self.end_mounting(cx);
        if let Role::Mount(mount) = &self.role {
            mount.remove_parts(cx);
        }
        if let Some(spawner) = self.spawner {
            cx.post(spawner, Task::SpawnGone);
        }
        self.body.remove(cx);
        let is_player = self.player().is_some();
        cx.out.instance_tasks.push(InstanceTask::Gone { id: self.body.id, is_player });
    }

    /// Separates a player from its vehicle or camera. This creature may be either of the two.
    fn end_mounting(&mut self, cx: &mut Context) {
        match &mut self.role {
            Role::Player(player) => player.dismount(&mut self.body, cx),
            Role::Mount(mount) => mount.eject(&mut self.body, cx),
            Role::Npc(_) | Role::Part(_) | Role::Device(_) | Role::Spawner(_) => {}
        }
    }

    /// Starts loading the fields that `task` uses into the processor's cache. It reads none of them.
    #[inline]
    pub fn prefetch(&self, task: &Task) {
        let body = &self.body;
        match task {
            Task::Observer(task) => {
                prefetch(&body.observers);
                prefetch(&body.hiding);
                if !task.is_despawn() {
                    prefetch(&body.ghost);
                }
            }
            Task::Player(PlayerTask::CheckRun | PlayerTask::Scope(_))
            | Task::Combat(CombatTask::Concerned) => {
                prefetch(&self.role);
                prefetch(&body.motion);
                prefetch(&body.client);
            }
            _ => {
                prefetch(self);
                return;
            }
        }
        prefetch(&self.output_order);
        prefetch(&body.id);
        prefetch(&body.removed);
    }

    /// Starts loading what `task` is likely to reach through those fields.
    #[inline]
    pub fn prefetch_details(&self, task: &Task, replica: &Replica) {
        let body = &self.body;
        match (task, &self.role) {
            (Task::Observer(task), _) => {
                body.observers.prefetch_for(task);
                if !task.is_despawn() {
                    prefetch(body.ghost.name.as_bytes());
                    prefetch(&body.ghost.condition.statuses[..]);
                }
                return;
            }
            (Task::Combat(CombatTask::Concerned), _) => return,
            (Task::Player(PlayerTask::CheckRun), Role::Player(player)) => {
                prefetch(&player.movement);
                return;
            }
            (Task::Player(PlayerTask::Scope(_)), Role::Player(player)) => {
                prefetch(&**player);
                return;
            }
            (Task::Player(PlayerTask::Message(_)), Role::Player(player)) => {
                prefetch(&player.movement);
                prefetch(&player.latency);
                prefetch(&player.held_blows);
            }
            (_, Role::Player(player)) => prefetch(&**player),
            (Task::Think, Role::Device(_)) => replica.prefetch_near(body.motion.position),
            _ => {}
        }
        if let Some(active) = &body.active_route {
            prefetch(&**active);
        }
        prefetch(&body.cooldowns[..]);
        prefetch(&body.statuses[..]);
        replica.prefetch_entries(body.foe.into_iter());
        let is_likely_to_publish = match task {
            Task::Think | Task::Roam => body.motion.speed > 0.0,
            Task::Player(PlayerTask::Message(_)) | Task::Combat(CombatTask::Land { .. }) => true,
            _ => false,
        };
        if is_likely_to_publish {
            body.observers.prefetch_for_publishing();
        }
    }

    /// Call this between two of the creature's tasks.
    pub fn check_invariants(&self, content: &Content) {
        let body = &self.body;
        body.check_invariants(content);
        if self.player().is_none() {
            assert!(body.client.is_none() && !body.sheltered, "{:?} is no player", body.id);
        }
        match &self.role {
            Role::Player(player) => player.check_invariants(body),
            Role::Npc(npc) => npc.check_invariants(body),
            Role::Mount(mount) => mount.check_invariants(body, content),
            Role::Part(_) => assert!(body.partner.is_some(), "{:?} has no vehicle", body.id),
            Role::Device(_) | Role::Spawner(_) => {}
        }
    }
}
