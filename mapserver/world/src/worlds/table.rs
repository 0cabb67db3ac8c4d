//! The worlds of a process, and which of them has each user.

use std::sync::Arc;

use crossbeam_channel::unbounded;
use hashbrown::HashMap;

use crate::id::{CreatureId, WorldId};
use crate::scheduling::executor::Pool;
use crate::world::World;
use crate::world::post_office::Directory;

pub(super) struct Entry {
    pub world: Box<World>,
    /// The index of its map.
    pub map: usize,
    /// What tokens and portals lead to it by.
    pub address: String,
    pub is_instance: bool,
    /// Present exactly while it is an instance with nobody in it: the tick since which.
    pub empty_since: Option<u64>,
}

#[derive(Default)]
pub(super) struct WorldTable {
    slots: Vec<Option<Entry>>,
    free_slots: Vec<u32>,
    next_serial: u64,
    /// Where each user's newest character is.
    users: HashMap<Arc<str>, WorldId>,
}

impl WorldTable {
    pub fn insert(&mut self, make: impl FnOnce(WorldId) -> Entry) -> WorldId {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        let id = WorldId { slot, serial: self.next_serial };
        self.next_serial += 1;
        let mut entry = make(id);
        entry.world.registry.presence_changes = Some(Vec::new());
        self.slots[slot as usize] = Some(entry);
        id
    }

    pub fn remove(&mut self, id: WorldId) -> Entry {
        self.free_slots.push(id.slot);
        self.slots[id.slot as usize].take().expect("a world ends once")
    }

    /// `None` once it has ended.
    #[inline]
    pub fn get(&mut self, id: WorldId) -> Option<&mut Entry> {
        let entry = self.slots.get_mut(id.slot as usize)?.as_mut();
        entry.filter(|entry| entry.world.shared.env.world == id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.slots.iter().flatten()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.slots.iter_mut().flatten()
    }

    /// Ticks every world. A map uses all threads, and instances are shared out among them.
    pub fn tick(&mut self, pool: &Pool) {
        for entry in self.iter_mut().filter(|entry| !entry.is_instance || pool.is_empty()) {
            entry.world.tick();
        }
        if !pool.is_empty() && self.iter().any(|entry| entry.is_instance) {
            self.tick_instances(pool);
        }
        for Entry { world, .. } in self.slots.iter_mut().flatten() {
            let id = world.shared.env.world;
            for (user, is_here) in
                world.registry.presence_changes.iter_mut().flat_map(|it| it.drain(..))
            {
                if is_here {
                    self.users.insert(user, id);
                } else if self.users.get(&user) == Some(&id) {
                    self.users.remove(&user);
                }
            }
        }
    }

    fn tick_instances(&mut self, pool: &Pool) {
        let (to_do, waiting) = unbounded::<Entry>();
        let (finish, finished) = unbounded();
        for entry in
            self.slots.iter_mut().filter_map(|slot| slot.take_if(|entry| entry.is_instance))
        {
            to_do.send(entry).expect("the receiver is here");
        }
        let work: Arc<dyn Fn() + Send + Sync> = Arc::new(move || {
            for mut entry in waiting.try_iter() {
                entry.world.tick();
                finish.send(entry).expect("the receiver outlasts the tick");
            }
        });
        pool.run_on_all(&work);
        for entry in finished.try_iter() {
            let slot = entry.world.shared.env.world.slot;
            self.slots[slot as usize] = Some(entry);
        }
    }
}

impl Directory for WorldTable {
    type World = World;

    fn find_user(&mut self, user: &str) -> Option<(WorldId, CreatureId)> {
        let id = *self.users.get(user)?;
        Some((id, self.world(id)?.registry.find(user)?))
    }

    fn world(&mut self, id: WorldId) -> Option<&mut World> {
        self.get(id).map(|entry| &mut *entry.world)
    }
}
