//! A model of a map server's process: the loop that carries events and the store's answers into a world.

use std::time::Duration;

use fangate_backend::Event;

use super::store::{Answer, InFlight, Request};
use crate::world::World;

/// A world that has a database, and all that is on its way to and from it.
pub struct Process {
    /// The process's maps.
    pub world: World,
    /// The process does not run before this tick.
    pub frozen_until: u64,
    /// The process's requests to the store that have not ended yet.
    pub in_flight: Vec<InFlight>,
    /// The store's answers, which it takes in its next tick.
    pub answers: Vec<Answer>,
    /// The events that it takes in its next tick, each with the index of its map.
    pub events: Vec<(usize, Event)>,
    last_tick: u64,
    /// The epoch of each map's name, once the store has granted them. A server dials with these until it exits.
    epochs: Vec<i64>,
}

impl Process {
    /// A process that starts after the tick `now`.
    pub fn new(mut world: World, now: u64) -> Self {
        world.check_invariants_in_every_tick();
        Self {
            world,
            frozen_until: 0,
            in_flight: Vec::new(),
            answers: Vec::new(),
            events: Vec::new(),
            last_tick: now,
            epochs: Vec::new(),
        }
    }

    /// Whether one of its maps has this name.
    pub fn runs(&self, map: &str) -> bool {
        self.world.names().any(|name| name == map)
    }

    /// The name and epoch of each map, by its index. It has none while it waits for the names.
    pub fn claims(&self) -> impl Iterator<Item = (&str, i64)> {
        self.world.names().zip(self.epochs.iter().copied())
    }

    /// For how many ticks it has not run.
    pub fn silence(&self, now: u64) -> u64 {
        now - self.last_tick
    }

    /// Takes out the requests whose time has come.
    pub fn take_ended_requests(&mut self, now: u64) -> Vec<InFlight> {
        self.in_flight.extract_if(.., |request| now >= request.ends).collect()
    }

    /// Runs the tick `now`, and gives what it asks of the store. `date` is the time since 1970.
    pub fn tick(&mut self, now: u64, date: Duration) -> Vec<Request> {
        self.world.lose_ticks((self.silence(now) - 1) as u32);
        self.last_tick = now;
        for (map, event) in self.events.drain(..) {
            self.world.handle_for(map, event);
        }
        self.world.set_date(date);
        for answer in self.answers.drain(..) {
            match answer {
                Answer::Round(outcome) => self.world.conclude_round(outcome.map(|it| *it)),
                Answer::Renewal(counters) => self.world.conclude_renewal(counters),
            }
        }
        self.world.tick();
        if self.epochs.is_empty() {
            self.epochs = self.world.name_epochs().unwrap_or_default();
        }
        let renewal = self.world.next_renewal().map(Request::Renewal);
        let round = self.world.next_round().map(Request::Round);
        renewal.into_iter().chain(round).collect()
    }
}
