//! How a birth becomes a creature.

use super::body::Body;
use super::device::Device;
use super::mount::Mount;
use super::npc::Npc;
use super::part::VehiclePart;
use super::player::Player;
use super::script::Resumption;
use super::spawner::ActiveSpawner;
use super::{Creature, Role};
use crate::content::Kind;
use crate::id::CreatureId;
use crate::task::birth::{Birth, Parent};
use crate::task::context::{Context, Environment};
use crate::task::kinds::{MountTask, Task};
use crate::task::output::OutputOrder;

impl Creature {
    pub fn new(id: CreatureId, birth: Birth, env: &Environment) -> Box<Self> {
        let archetype = env.content.archetype(birth.archetype);
        let spawner = birth.spawner();
        let mut body = Body::new(id, birth.archetype, birth.motion, env);
        let role = match birth.parent {
            Parent::User(user, newcomer) => {
                Role::Player(Box::new(Player::new(user, *newcomer, &mut body)))
            }
            Parent::MapForSpawner(index) => Role::Spawner(ActiveSpawner::new(index, None)),
            Parent::MapForResumedSpawner { index, alive } => {
                Role::Spawner(ActiveSpawner::new(index, Some(alive)))
            }
            Parent::Deploy(survivor) => {
                body.rules_state = survivor.rules_state;
                body.script().resumption = Resumption::Saved(Box::new(survivor.saved));
                Role::Npc(Npc::new(birth.motion.position))
            }
            Parent::Vehicle(vehicle, part) => {
                body.partner = Some(vehicle);
                Role::Part(VehiclePart(part))
            }
            Parent::Thrower { owner, aim, statuses, foe } => {
                body.partner = Some(owner);
                body.borrowed_statuses = statuses;
                body.foe = foe;
                Role::Device(Device::new(archetype, Some(aim)))
            }
            Parent::Map | Parent::Spawner(_) => match archetype.kind {
                Kind::Npc => Role::Npc(Npc::new(birth.motion.position)),
                Kind::Deployable => Role::Device(Device::new(archetype, None)),
                Kind::Vehicle | Kind::Camera => Role::Mount(Mount::default()),
                Kind::Player | Kind::Part | Kind::Spawner | Kind::Grenade | Kind::Missile => {
                    panic!("content cannot place a {}", archetype.kind.name())
                }
            },
        };
        let condition = &mut body.ghost.condition;
        condition.faction = birth.faction.unwrap_or(archetype.faction);
        condition.partner = body.partner.map(CreatureId::ghost_id);
        condition.idle = match role {
            Role::Player(_) | Role::Npc(_) => false,
            Role::Device(_) => body.partner.is_none(),
            Role::Mount(_) | Role::Part(_) | Role::Spawner(_) => true,
        };
        Box::new(Self { output_order: OutputOrder::default(), body, role, spawner })
    }

    /// Runs the creature's first task.
    pub fn start(&mut self, cx: &mut Context) {
        let body = &mut self.body;
        body.start_hiding(cx);
        body.update_replicas(cx);
        match &mut self.role {
            Role::Player(player) => player.start(body, cx),
            Role::Npc(npc) => npc.wake(body, cx),
            Role::Mount(_) => VehiclePart::spawn_all(body, cx),
            Role::Part(_) => {
                let vehicle = body.partner.expect("a part is born with its vehicle");
                cx.post(vehicle, MountTask::PartCreated(body.id));
            }
            Role::Device(_) => cx.after(1, body.id, Task::Think),
            Role::Spawner(spawner) => spawner.start(body, cx),
        }
    }
}
