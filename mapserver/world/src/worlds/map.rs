//! One map of a process: which of its worlds each event is for, and when an instance begins and ends.

use fangate_backend::{Attachment, Batch, Event, Handle, Origin, Reason};
use hashbrown::HashMap;

use super::Worlds;
use super::table::Entry;
use crate::characters::succession::{LinkEnd, Succession};
use crate::content::ticks;
use crate::id::WorldId;
use crate::task::context::Blueprint;
use crate::world::post_office::Directory;

pub(super) struct Map {
    /// What it is linked under.
    pub name: String,
    pub blueprint: Blueprint,
    /// Present exactly if it is not instanced.
    pub only: Option<WorldId>,
    pub instances: HashMap<Box<str>, WorldId>,
    /// The instance of each client and offer.
    pub routes: HashMap<Handle, WorldId>,
    /// What a new instance must know of the links.
    pub succession: Succession,
    /// Those of all its instances. It can be too high until the next tick, but never too low.
    pub places_taken: usize,
    /// The commands of the last tick, and the refusals since then.
    pub commands: Batch,
    pub refusals: Batch,
}

impl Map {
    pub fn new(name: String, blueprint: Blueprint) -> Self {
        Self {
            name,
            blueprint,
            only: None,
            instances: HashMap::new(),
            routes: HashMap::new(),
            succession: Succession::default(),
            places_taken: 0,
            commands: Batch::new(),
            refusals: Batch::new(),
        }
    }

    fn note_link_event(&mut self, event: &Event, now: u64) {
        match *event {
            Event::LinkUp { link, ref gateway, .. } => {
                self.succession.note_link_up(link, gateway[..].into())
            }
            Event::LinkDown { link, ref gateway, reason, retrying, not_listening, .. } => {
                self.succession.note_link_down(
                    &LinkEnd { link, gateway, reason, retrying, not_listening },
                    now,
                );
            }
            Event::Detached { handle, reason: Reason::LINK_LOST, origin: Origin::Sdk, .. } => {
                self.succession.note_link_lost(handle.link(), now);
            }
            _ => {}
        }
    }
}

impl Worlds {
    /// Takes in an event from the links of the map with this index.
    #[inline]
    pub fn handle(&mut self, map: usize, event: Event) {
        let target = match &event {
            Event::TransferOffered(offer) if self.is_store_down() => {
                return self.maps[map]
                    .refusals
                    .refuse_transfer(offer.handle, "the map's store is down");
            }
            Event::LinkUp { .. } | Event::LinkDown { .. } => {
                return self.tell_every_world(map, &event);
            }
            _ if self.maps[map].only.is_some() => self.maps[map].only,
            _ => self.find_instance(map, &event),
        };
        let Some(world) = target.and_then(|id| self.table.world(id)) else { return };
        let offered =
            if let Event::TransferOffered(offer) = &event { Some(offer.handle) } else { None };
        world.handle(event);
        // No event ends an offer that was refused.
        if let Some(handle) = offered.filter(|handle| !world.registry.expects(*handle)) {
            self.maps[map].routes.remove(&handle);
        }
    }

    fn tell_every_world(&mut self, map: usize, event: &Event) {
        self.maps[map].note_link_event(event, self.own_stats.ticks);
        for entry in self.table.iter_mut().filter(|entry| entry.map == map) {
            entry.world.handle(event.clone());
        }
        // A process that only waits for its name must not take the services from the one that has it.
        if let (Event::LinkUp { .. }, Some(keeper)) = (event, &mut self.keeper) {
            keeper.claim_services(&self.maps[0].name);
        }
    }

    fn find_instance(&mut self, index: usize, event: &Event) -> Option<WorldId> {
        let map = &mut self.maps[index];
        map.note_link_event(event, self.own_stats.ticks);
        match event {
            Event::Message { handle, .. }
            | Event::TransferFailed { handle, .. }
            | Event::Away { handle, .. }
            | Event::Back { handle, .. } => map.routes.get(handle).copied(),
            Event::Detached { handle, .. } | Event::TransferCancelled { handle, .. } => {
                map.routes.remove(handle)
            }
            Event::Attached(client) if map.routes.contains_key(&client.handle) => {
                map.routes.get(&client.handle).copied()
            }
            Event::Attached(client) => {
                let entered = self.enter(index, client);
                entered
                    .inspect_err(|detail| {
                        self.maps[index].refusals.kick(client.handle, Reason::KICKED, detail)
                    })
                    .ok()
            }
            Event::TransferOffered(offer) => {
                let entered = self.enter(index, offer);
                entered
                    .inspect_err(|detail| {
                        self.maps[index].refusals.refuse_transfer(offer.handle, detail)
                    })
                    .ok()
            }
            _ => None,
        }
    }

    /// Finds or opens a client's instance.
    fn enter(&mut self, index: usize, client: &Attachment) -> Result<WorldId, &'static str> {
        let map = &mut self.maps[index];
        let settings = &map.blueprint.settings;
        let known = map.instances.get(&*client.instance).copied();
        let has_place =
            known.and_then(|id| self.table.world(id)?.registry.find(&client.user)).is_some();
        if !has_place && map.places_taken >= settings.max_players as usize {
            return Err("the map is full");
        }
        if known.is_none() && map.instances.len() >= settings.max_instances as usize {
            self.own_stats.instances_refused += 1;
            return Err("the map has too many instances");
        }
        let id = known.unwrap_or_else(|| self.open_instance(index, &client.instance));
        self.maps[index].places_taken += 1;
        self.maps[index].routes.insert(client.handle, id);
        Ok(id)
    }

    fn open_instance(&mut self, map: usize, name: &str) -> WorldId {
        let id = self.add_world(map, Some(name));
        self.own_stats.instances_opened += 1;
        self.maps[map].instances.insert(name.into(), id);
        let entry = self.table.get(id).expect("it was just added");
        // Clients and links count time in the ticks of the whole process.
        entry.world.dispatcher.stats.ticks = self.own_stats.ticks;
        entry.world.dispatcher.stats.ticks_lost = self.own_stats.ticks_lost;
        entry.world.registry.succession = self.maps[map].succession.clone();
        if self.is_stopping {
            entry.world.begin_stop();
        }
        match &mut self.keeper {
            Some(keeper) => keeper.claim_instance(id, &entry.address),
            None => entry.world.populate(),
        }
        id
    }

    pub(super) fn add_world(&mut self, map: usize, instance: Option<&str>) -> WorldId {
        self.table.insert(|id| {
            let world = self.plan.build(&self.maps[map].blueprint, id, instance, &self.pool);
            let address = world.address(&self.maps[map].name);
            Entry {
                world: Box::new(world),
                map,
                address,
                is_instance: instance.is_some(),
                empty_since: None,
            }
        })
    }

    /// Right after a tick, when no mail waits in any world.
    pub(super) fn close_empty_instances(&mut self) {
        let now = self.own_stats.ticks;
        let linger = u64::from(ticks(self.plan.settings.instance_linger));
        let mut expired = Vec::new();
        for map in &mut self.maps {
            map.places_taken = 0;
        }
        for entry in self.table.iter_mut().filter(|entry| entry.is_instance) {
            let places = entry.world.registry.places_taken();
            self.maps[entry.map].places_taken += places;
            entry.empty_since = (places == 0).then(|| entry.empty_since.unwrap_or(now));
            // The last character's departure may still have its tick to run.
            if entry.empty_since.is_some_and(|since| now > since + linger) {
                expired.push(entry.world.shared.env.world);
            }
        }
        for id in expired {
            let entry = self.table.remove(id);
            let map = &mut self.maps[entry.map];
            map.instances.remove(&entry.world.shared.env.instance);
            self.ended_stats.add(entry.world.stats());
            self.own_stats.instances_closed += 1;
            if let Some(keeper) = &mut self.keeper {
                keeper.forget_instance(id, &entry.address);
            }
        }
    }
}
