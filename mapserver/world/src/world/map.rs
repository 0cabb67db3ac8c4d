//! One map of a process: which of its instances each event is for, and when an instance opens, sleeps
//! and closes.

use std::collections::VecDeque;

use fangate_backend::{Attachment, Batch, Cause, Event, Handle, Reason};
use fangate_map_messages::TICKS_PER_SECOND;
use hashbrown::HashMap;

use super::World;
use crate::content::ticks;
use crate::id::InstanceId;
use crate::instance::table::Entry;
use crate::persistence::{JudgedOffer, without_nul};
use crate::task::context::Blueprint;

/// An empty instance runs this long before it sleeps, so that what its last player set off can end.
const SLEEP_AFTER_TICKS: u64 = TICKS_PER_SECOND as u64;

pub(super) struct Map {
    /// The name under which the map is linked to gateways.
    pub name: String,
    pub blueprint: Blueprint,
    /// Its one instance, unless it is instanced.
    pub only: Option<InstanceId>,
    /// Its open instances by name, if it is instanced.
    pub instances: HashMap<Box<str>, InstanceId>,
    /// The instance of each client and offer.
    routes: HashMap<Handle, InstanceId>,
    /// The places that are taken in all its instances. The count can be too high until the next tick, but
    /// never too low.
    places_taken: usize,
    /// Instances in the order in which they fell empty, each with that tick. An entry is ignored once
    /// somebody has entered.
    emptied: VecDeque<(u64, InstanceId)>,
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
            places_taken: 0,
            emptied: VecDeque::new(),
            commands: Batch::new(),
            refusals: Batch::new(),
        }
    }
}

impl World {
    /// Takes in an event from the links of the map with this index.
    #[doc(hidden)]
    #[inline]
    pub fn handle_for(&mut self, map: usize, event: Event) {
        match event {
            Event::TransferOffered(offer) => {
                self.with_persistence(|persistence, live| {
                    persistence.judge_offer(map, offer, live)
                });
                self.answer_offers();
            }
            Event::LinkUp { .. } => self.persistence.note_linked(),
            Event::LinkDown { reason: Reason::REPLACED | Reason::NAME_IN_USE, .. } => {
                self.persistence.check_names();
            }
            // The clients stay connected, and their routes lead to the next process.
            _ if self.persistence.has_dismissed() => {}
            Event::LinkLag { .. } => self.instances.for_each_awake(|entry| {
                if entry.map == map {
                    entry.instance.handle(event.clone());
                }
            }),
            Event::TransferCancelled { handle, .. } => {
                self.persistence.cancel_offer(map, handle);
                self.pass_to_instance(map, event);
            }
            _ => self.pass_to_instance(map, event),
        }
    }

    /// The same as [`Self::handle_for`] for each of `events` in turn, and quicker on a large map.
    #[doc(hidden)]
    pub fn handle_all_for(&mut self, map: usize, events: Vec<Event>) {
        /// About as many cache misses as a core can wait for at once.
        const EVENTS_AT_ONCE: usize = 32;
        let mut events = events.into_iter();
        while events.len() > 0 {
            if let Some(entry) = self.maps[map].only.and_then(|id| self.instances.peek(id)) {
                for event in events.as_slice().iter().take(EVENTS_AT_ONCE) {
                    if let Event::Message { handle, .. } = event {
                        entry.instance.registry.prefetch_client(*handle);
                    }
                }
            }
            for event in events.by_ref().take(EVENTS_AT_ONCE) {
                self.handle_for(map, event);
            }
        }
    }

    /// Passes on each offer that the store has nothing against, and refuses the others.
    pub(super) fn answer_offers(&mut self) {
        for JudgedOffer { map, offer, verdict } in self.persistence.take_judged_offers() {
            match verdict {
                Ok(()) => self.pass_to_instance(map, Event::TransferOffered(offer)),
                Err(detail) => self.maps[map].refusals.refuse_transfer(offer.handle, &detail),
            }
        }
    }

    #[inline]
    fn pass_to_instance(&mut self, map: usize, event: Event) {
        let target = self.maps[map].only.or_else(|| self.find_instance(map, &event));
        let Some(entry) = target.and_then(|id| self.instances.get(id)) else { return };
        match event {
            Event::TransferOffered(ref offer) => {
                let handle = offer.handle;
                entry.instance.handle(event);
                // No event ends an offer that was refused.
                if !entry.instance.registry.expects(handle) {
                    self.maps[map].routes.remove(&handle);
                }
            }
            Event::Attached(ref client) if self.memory.is_some() => {
                let address = entry.address.clone();
                entry.instance.handle(event.clone());
                if client.cause == Cause::Transfer {
                    self.store_transferred(client, address);
                }
                self.serve_memory_store();
            }
            _ => entry.instance.handle(event),
        }
    }

    fn find_instance(&mut self, index: usize, event: &Event) -> Option<InstanceId> {
        let map = &mut self.maps[index];
        match event {
            Event::Message { handle, .. }
            | Event::TransferFailed { handle, .. }
            | Event::Away { handle, .. }
            | Event::ClientLag { handle, .. }
            | Event::Back { handle, .. } => map.routes.get(handle).copied(),
            Event::Detached { handle, .. } | Event::TransferCancelled { handle, .. } => {
                map.routes.remove(handle)
            }
            Event::Attached(client) if map.routes.contains_key(&client.handle) => {
                map.routes.get(&client.handle).copied()
            }
            Event::Attached(client) => {
                let entered = self.enter(index, client);
                if let Err(detail) = entered {
                    self.maps[index].refusals.kick(client.handle, Reason::KICKED, detail);
                }
                entered.ok()
            }
            Event::TransferOffered(offer) => {
                let entered = self.enter(index, offer);
                if let Err(detail) = entered {
                    self.maps[index].refusals.refuse_transfer(offer.handle, detail);
                }
                entered.ok()
            }
            _ => None,
        }
    }

    /// Finds or opens a client's instance.
    fn enter(&mut self, index: usize, client: &Attachment) -> Result<InstanceId, &'static str> {
        let map = &self.maps[index];
        let name = without_nul(&client.instance);
        let known = map.instances.get(&*name).and_then(|id| self.instances.peek(*id));
        let has_place = known.is_some_and(|it| it.instance.registry.find(&client.user).is_some());
        if !has_place && map.places_taken >= map.blueprint.settings.max_players as usize {
            return Err("the map is full");
        }
        let Some(id) = self.find_or_open(index, &name) else {
            self.own_stats.instances_refused += 1;
            return Err("the map has too many instances");
        };
        self.maps[index].places_taken += 1;
        self.maps[index].routes.insert(client.handle, id);
        Ok(id)
    }

    /// The instance at `name` or `name/instance`. Returns `None` if the map is not here, or has too many
    /// instances.
    pub(super) fn find_or_open_at(&mut self, address: &str) -> Option<InstanceId> {
        let (name, instance) = address.split_once('/').unwrap_or((address, ""));
        let index = self.maps.iter().position(|map| map.name == name)?;
        self.maps[index].only.or_else(|| self.find_or_open(index, instance))
    }

    /// Finds or opens an instance. Returns `None` if the map has too many.
    fn find_or_open(&mut self, index: usize, name: &str) -> Option<InstanceId> {
        let map = &self.maps[index];
        if let Some(id) = map.instances.get(name) {
            return Some(*id);
        }
        if map.instances.len() >= map.blueprint.settings.max_instances as usize {
            return None;
        }
        let id = self.add_instance(index, Some(name));
        self.own_stats.instances_opened += 1;
        self.maps[index].instances.insert(name.into(), id);
        let entry = self.instances.get(id).expect("it was just added");
        entry.instance.dispatcher.stats.ticks = self.own_stats.ticks;
        entry.instance.dispatcher.stats.ticks_lost = self.own_stats.ticks_lost;
        self.persistence.claim_instance(id, &entry.address);
        Some(id)
    }

    /// `name` is `None` for the only instance of a map.
    pub(super) fn add_instance(&mut self, map: usize, name: Option<&str>) -> InstanceId {
        let Map { name: map_name, blueprint, .. } = &self.maps[map];
        let address = match name {
            None | Some("") => map_name.clone(),
            Some(name) => format!("{map_name}/{name}"),
        };
        self.instances.insert(|id| {
            Entry::new(
                self.plan.build(blueprint, id, name, &self.pool),
                map,
                address,
                name.is_some(),
            )
        })
    }

    /// Lets empty instances sleep, and closes those that have been empty for `instance_linger`. Call this
    /// at the end of a tick.
    pub(super) fn rest_empty_instances(&mut self) {
        let now = self.own_stats.ticks;
        for map in &mut self.maps {
            map.places_taken = 0;
        }
        self.instances.for_each_awake(|entry| {
            let map = &mut self.maps[entry.map];
            let places = entry.instance.registry.places_taken();
            map.places_taken += places;
            if places > 0 || !entry.is_temporary {
                entry.empty_since = None;
            } else if entry.empty_since.is_none() {
                entry.empty_since = Some(now);
                map.emptied.push_back((now, entry.id()));
            }
        });
        let linger = u64::from(ticks(self.plan.settings.instance_linger));
        for index in 0..self.maps.len() {
            // The last character's departure may still have its tick to run.
            let is_up = |(since, _): &mut (u64, InstanceId)| now > *since + linger;
            while let Some((since, id)) = self.maps[index].emptied.pop_front_if(is_up) {
                self.close_if_still_empty(id, since);
            }
        }
        self.instances.put_to_sleep(|entry| {
            let has_stood_empty = entry.empty_since.is_some_and(|it| now >= it + SLEEP_AFTER_TICKS);
            has_stood_empty && entry.instance.is_idle()
        });
    }

    fn close_if_still_empty(&mut self, id: InstanceId, since: u64) {
        let Some(entry) = self.instances.peek(id).filter(|it| it.empty_since == Some(since)) else {
            return;
        };
        if entry.instance.has_departures() || self.persistence.is_awaited(id) {
            // The instance counts as newly empty from the next tick on.
            self.instances.get(id).expect("it was just looked at").empty_since = None;
            return;
        }
        let entry = self.instances.remove(id);
        self.maps[entry.map].instances.remove(&entry.instance.shared.env.instance);
        self.own_stats.instances_closed += 1;
        self.persistence.delete_instance(id, &entry.address);
    }
}
