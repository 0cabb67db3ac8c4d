//! The instances of a process, which of them has each user, and which of them run.
//!
//! An instance that stands empty falls asleep: it does not tick, so its time stands still and it costs no
//! CPU. Any mutable access through the table wakes it.

use std::sync::Arc;

use crossbeam_channel::unbounded;
use hashbrown::HashMap;

use super::{Instance, ProcessTick};
use crate::characters::PresenceChange;
use crate::id::{CreatureId, InstanceId};
use crate::profile::Recent;
use crate::scheduling::executor::{IsDue, Pool};
use crate::stats::Stats;

pub(crate) struct Entry {
    pub instance: Box<Instance>,
    /// The index of its map.
    pub map: usize,
    /// The address by which tokens and portals name the instance: `map` or `map/instance`.
    pub address: String,
    /// Whether its map is instanced, so that it opens for a client and closes when it has stood empty.
    pub is_temporary: bool,
    /// Tells this run of the instance from the earlier ones at its address, and is 0 on a map that is not
    /// instanced. While this is `None`, the instance waits for its record and admits nobody.
    pub run: Option<u32>,
    /// The tick since which it has had nobody in it.
    pub empty_since: Option<u64>,
    /// The time that the instance's recent ticks took.
    pub recent_time: Recent,
    is_asleep: bool,
}

impl Entry {
    pub fn new(instance: Instance, map: usize, address: String, is_temporary: bool) -> Self {
        Self {
            instance: Box::new(instance),
            map,
            address,
            is_temporary,
            run: (!is_temporary).then_some(0),
            empty_since: None,
            recent_time: Recent::default(),
            is_asleep: false,
        }
    }

    pub fn id(&self) -> InstanceId {
        self.instance.shared.env.world
    }
}

#[derive(Default)]
pub(crate) struct InstanceTable {
    slots: Vec<Option<Entry>>,
    free_slots: Vec<u32>,
    next_serial: u64,
    /// The slots of the instances that are awake. Everything that happens in each tick goes over these only.
    awake: Vec<u32>,
    /// What the instances that are asleep or closed have counted.
    resting_stats: Stats,
    /// The creatures of the instances that are asleep.
    resting_creatures: u32,
    /// Where each user's newest character is.
    users: HashMap<Arc<str>, InstanceId>,
}

impl InstanceTable {
    pub fn insert(&mut self, make: impl FnOnce(InstanceId) -> Entry) -> InstanceId {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        let id = InstanceId { slot, serial: self.next_serial };
        self.next_serial += 1;
        self.slots[slot as usize] = Some(make(id));
        self.awake.push(slot);
        id
    }

    pub fn remove(&mut self, id: InstanceId) -> Entry {
        let entry = self.slots[id.slot as usize].take().expect("an instance closes once");
        self.free_slots.push(id.slot);
        if entry.is_asleep {
            self.resting_creatures -= entry.instance.creatures();
        } else {
            self.awake.retain(|slot| *slot != id.slot);
            self.resting_stats.add(entry.instance.stats());
        }
        entry
    }

    /// Looks at an instance without waking it. Returns `None` once it has closed.
    pub fn peek(&self, id: InstanceId) -> Option<&Entry> {
        self.slots.get(id.slot as usize)?.as_ref().filter(|entry| entry.id() == id)
    }

    /// Wakes an instance for at least the next tick. Returns `None` once it has closed.
    #[inline]
    pub fn get(&mut self, id: InstanceId) -> Option<&mut Entry> {
        let entry = self.slots.get_mut(id.slot as usize)?.as_mut().filter(|it| it.id() == id)?;
        if entry.is_asleep {
            entry.is_asleep = false;
            self.awake.push(id.slot);
            self.resting_stats = self.resting_stats.since(entry.instance.stats());
            self.resting_creatures -= entry.instance.creatures();
        }
        Some(entry)
    }

    #[inline]
    pub fn instance(&mut self, id: InstanceId) -> Option<&mut Instance> {
        self.get(id).map(|entry| &mut *entry.instance)
    }

    pub fn find_user(&self, user: &str) -> Option<(InstanceId, CreatureId)> {
        let id = *self.users.get(user)?;
        Some((id, self.peek(id)?.instance.registry.find(user)?))
    }

    /// Every instance, asleep or awake.
    pub fn all(&self) -> impl Iterator<Item = &Entry> {
        self.slots.iter().flatten()
    }

    /// The instances that are awake. Only these can have characters, logins or anything to do.
    pub fn awake(&self) -> impl Iterator<Item = &Entry> {
        self.awake.iter().filter_map(|slot| self.slots[*slot as usize].as_ref())
    }

    pub fn for_each_awake(&mut self, mut visit: impl FnMut(&mut Entry)) {
        for slot in &self.awake {
            visit(self.slots[*slot as usize].as_mut().expect("an awake slot has an instance"));
        }
    }

    /// Puts the instances that `may_sleep` picks to sleep. Call this right after a tick, when nothing
    /// waits in any instance.
    pub fn put_to_sleep(&mut self, may_sleep: impl Fn(&Entry) -> bool) {
        self.awake.retain(|slot| {
            let entry = self.slots[*slot as usize].as_mut().expect("an awake slot has an instance");
            if may_sleep(entry) {
                entry.is_asleep = true;
                self.resting_stats.add(entry.instance.stats());
                self.resting_creatures += entry.instance.creatures();
            }
            !entry.is_asleep
        });
    }

    /// The totals of all instances, past and present.
    pub fn stats(&self) -> Stats {
        let mut total = self.resting_stats;
        for entry in self.awake() {
            total.add(entry.instance.stats());
        }
        total
    }

    pub fn creatures(&self) -> u32 {
        self.resting_creatures + self.awake().map(|entry| entry.instance.creatures()).sum::<u32>()
    }

    /// Works ahead in every instance that is awake.
    pub fn work_ahead(&mut self, is_due: IsDue, pool: &Pool) {
        self.run_awake(pool, move |instance| instance.work_ahead(&is_due));
    }

    /// Ticks every instance that is awake.
    pub fn tick(&mut self, process: ProcessTick, pool: &Pool) {
        self.run_awake(pool, move |instance| instance.tick(process));
        for slot in &self.awake {
            let entry = self.slots[*slot as usize].as_mut().expect("an awake slot has an instance");
            let id = entry.id();
            for change in entry.instance.registry.presence_changes.drain(..) {
                match change {
                    PresenceChange::Entered(user) => {
                        self.users.insert(user, id);
                    }
                    PresenceChange::Left(user) if self.users.get(&user) == Some(&id) => {
                        self.users.remove(&user);
                    }
                    // The user has a newer character in another instance.
                    PresenceChange::Left(_) => {}
                }
            }
        }
    }

    /// A map that is not instanced uses all threads, and the temporary instances are shared out among them.
    fn run_awake(&mut self, pool: &Pool, run: impl Fn(&mut Instance) + Send + Sync + 'static) {
        self.for_each_awake(|entry| {
            if !entry.is_temporary || pool.is_empty() {
                run(&mut entry.instance);
            }
        });
        if pool.is_empty() || !self.awake().any(|entry| entry.is_temporary) {
            return;
        }
        let (to_do, waiting) = unbounded::<Entry>();
        let (finish, finished) = unbounded();
        for slot in &self.awake {
            if let Some(entry) = self.slots[*slot as usize].take_if(|entry| entry.is_temporary) {
                to_do.send(entry).expect("the receiver is here");
            }
        }
        let work: Arc<dyn Fn() + Send + Sync> = Arc::new(move || {
            for mut entry in waiting.try_iter() {
                run(&mut entry.instance);
                finish.send(entry).expect("the receiver outlasts the tick");
            }
        });
        pool.run_on_all(&work);
        for entry in finished.try_iter() {
            let slot = entry.id().slot;
            self.slots[slot as usize] = Some(entry);
        }
    }
}
