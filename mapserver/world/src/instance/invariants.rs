//! What must hold at the end of every tick. Each component checks its own part, and this file checks
//! what spans several.

use fangate_backend::Handle;
use hashbrown::{HashMap, HashSet};

use super::Instance;
use crate::creature::{Creature, Role};
use crate::id::CreatureId;
use crate::space::cell::Cell;
use crate::space::traffic::Rate;
use crate::task::kinds::Task;

/// What the creatures say of each other.
#[derive(Default)]
struct Relations {
    /// By slot index: the creature, and its observers.
    observers: Vec<Option<(CreatureId, ClientTally)>>,
    /// Each player, with its client.
    players: HashMap<CreatureId, Option<Handle>>,
    /// The players whose rules have panicked.
    expelled: usize,
    /// Each creature that a client has been sent, with that client and its rate.
    ghosts: Vec<(CreatureId, Handle, Rate)>,
    /// Each cell that a scope covers, with that scope's client.
    coverage: Vec<(Cell, Handle)>,
    /// Pairs of player and mount, as the players have them.
    mounted: HashSet<(CreatureId, CreatureId)>,
    /// The same pairs, as the mounts have them.
    occupied: HashSet<(CreatureId, CreatureId)>,
}

/// A digest of a set of clients, which is much quicker to compare than the set itself.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct ClientTally {
    /// Both arrays are indexed by [`Rate`].
    count: [usize; 3],
    sum_of_handles: [u64; 3],
}

impl ClientTally {
    fn add(&mut self, client: Handle, rate: Rate) {
        self.count[rate as usize] += 1;
        let sum = &mut self.sum_of_handles[rate as usize];
        *sum = sum.wrapping_add(client.number());
    }
}

impl Relations {
    /// Creatures must come in the order of their slots.
    fn add(&mut self, creature: &Creature) {
        let body = &creature.body;
        let mut observers = ClientTally::default();
        for (rate, channel) in body.observers.channels() {
            for client in channel.members() {
                observers.add(client, rate);
            }
        }
        for (client, rate) in body.withheld() {
            observers.add(client, rate);
        }
        self.observers.resize(body.id.index(), None);
        self.observers.push(Some((body.id, observers)));
        if let Role::Player(player) = &creature.role {
            self.players.insert(body.id, body.client);
            self.expelled += usize::from(body.has_panicked());
            self.mounted.extend(body.partner.map(|mount| (body.id, mount)));
            if let Some(client) = body.client {
                self.ghosts.push((body.id, client, player.scope().best_rate()));
                self.coverage
                    .extend(player.scope().covered_cells().iter().map(|cell| (*cell, client)));
                self.ghosts.extend(player.scope().spawned().map(|(id, rate)| (id, client, rate)));
            }
        } else if let Role::Mount(_) = creature.role {
            self.occupied.extend(body.partner.map(|user| (user, body.id)));
        }
    }

    /// A creature's observers are exactly the clients that have it as a ghost.
    fn check_observers(&self) {
        let mut knowers = vec![ClientTally::default(); self.observers.len()];
        for (ghost, client, rate) in &self.ghosts {
            let slot = ghost.index();
            // A scope keeps a creature that is gone until its next pass.
            if matches!(self.observers.get(slot), Some(Some((id, _))) if id == ghost) {
                knowers[slot].add(*client, *rate);
            }
        }
        for (id, observers) in self.observers.iter().flatten() {
            assert_eq!(
                *observers,
                knowers[id.index()],
                "the scopes and {id:?}'s observers disagree"
            );
        }
    }
}

impl Instance {
    /// Checks the instance right after a tick. The check takes time in proportion to the creatures and
    /// their ghosts.
    ///
    /// # Panics
    /// At the first invariant that is broken.
    pub(crate) fn check_invariants(&self) {
        self.dispatcher.check_invariants();
        self.shared.scoping_timers.check_invariants();
        self.shared.roaming_timers.check_invariants();
        self.shared.due_timers.check_invariants();
        let mut relations = Relations::default();
        for slot in self.dispatcher.used_slots() {
            self.shared.table.queue(slot).check_invariants();
            self.shared.table.peek(slot, |creature| {
                assert_eq!(
                    creature.body.id.index(),
                    slot.index(),
                    "a creature is in another's slot"
                );
                creature.check_invariants(&self.shared.env.content);
                relations.add(creature);
            });
        }
        self.registry.check_invariants(&relations.players, relations.expelled);
        assert_eq!(relations.mounted, relations.occupied, "players and their mounts disagree");
        self.check_population(&relations);
        relations.check_observers();
        relations.coverage.sort_unstable();
        assert!(relations.coverage == self.background.coverage(), "scopes and cells disagree");
    }

    /// A creature counts from when it is given its slot, which is a tick before it is made.
    fn check_population(&self, relations: &Relations) {
        let waiting = self.dispatcher.waiting_tasks();
        let unborn = waiting.filter(|task| matches!(task, Task::Create(_))).count();
        let all = relations.observers.iter().flatten().count() + unborn;
        assert_eq!(
            all - relations.players.len(),
            self.creatures as usize,
            "creatures are miscounted"
        );
        assert_eq!(all, self.dispatcher.ids_in_use(), "a slot is neither free nor occupied");
    }
}

#[cfg(all(test, not(feature = "loom")))]
mod tests {
    use fangate_backend::{Attachment, Event, LinkId};

    use super::*;
    use crate::content::Content;
    use crate::replication::observers::ObserverTask;
    use crate::task::kinds::MountTask;
    use crate::world::World;

    /// Checks the default map with one player, and again after a task that nothing should post.
    fn check_after(stray: impl Fn(&Creature) -> Option<Task>) {
        let mut world = World::builder(Content::default()).build().unwrap();
        world.check_invariants_in_every_tick();
        let client = Handle::new(LinkId::new(1), 1);
        world.handle(Event::Attached(Box::new(Attachment::new(client, "ada"))));
        for _ in 0..4 {
            world.tick();
        }
        let instance = world.first_instance();
        let pick = |creature: &Creature| Some((creature.body.id, stray(creature)?));
        let mut slots = instance.dispatcher.used_slots();
        let (id, task) = slots.find_map(|slot| instance.shared.table.peek(slot, pick)?).unwrap();
        instance.dispatcher.post(id, task);
        world.tick();
    }

    #[test]
    #[should_panic(expected = "observers disagree")]
    fn an_observer_that_no_scope_knows_is_found() {
        check_after(|_| Some(ObserverTask::Observe(Handle::new(LinkId::new(1), 2)).into()));
    }

    #[test]
    #[should_panic(expected = "players and their mounts disagree")]
    fn a_mount_whose_user_knows_nothing_of_it_is_found() {
        check_after(|creature| {
            let body = &creature.body;
            // A mount ignores the answer that is meant for a player.
            let board = MountTask::Board { user: body.id, faction: 0, from: body.motion.position };
            matches!(creature.role, Role::Mount(_)).then_some(board.into())
        });
    }
}
