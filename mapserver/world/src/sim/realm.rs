//! The stage of several processes, which share one gateway and one store.

use std::collections::BTreeMap;
use std::time::Duration;

use fangate_backend::LinkId;
use fangate_map_records::Holder;

use super::gateway::Gateway;
use super::process::Process;
use super::store::{Fate, InFlight, ModelDatabase, Request};
use crate::content::Content;
use crate::persistence::StoreOptions;
use crate::settings::SettingsError;
use crate::stats::Stats;
use crate::world::builder::WorldBuilder;

/// What the processes allow for each other's reconnection after an outage. It is that of SQLite.
const RECONNECT_TIME: Duration = Duration::from_secs(2);
/// A request that failed for its process takes effect with a chance of one in so many, in each tick.
const STRAY_TICKS: u32 = 30;

/// Why a process has not started. Those that were running go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// Its settings do not suit its content.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// The process failed a check that a server makes before it claims anything, for this cause.
    #[error("{0}")]
    Refused(String),
}

/// All that it takes to start a process again.
#[derive(Clone)]
pub(super) struct Program {
    pub first: WorldBuilder,
    pub further: Vec<Content>,
}

impl Program {
    pub fn maps(&self) -> impl Iterator<Item = &str> {
        [&self.first.content].into_iter().chain(&self.further).map(Content::name)
    }
}

/// Whether a new process asks for its maps' names, or waits until they are free.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    Wait,
    TakeOver,
}

pub(super) struct Realm {
    pub now: u64,
    pub gateway: Gateway,
    pub database: ModelDatabase,
    /// In the order in which they started.
    pub processes: BTreeMap<Holder, Process>,
    /// How many ticks a request takes.
    pub latency: u64,
    /// Every request fails before this tick.
    pub down_until: u64,
    /// The requests of these processes fail before these ticks.
    pub cut_off_until: BTreeMap<Holder, u64>,
    /// What the processes would have logged.
    pub problems: Vec<String>,
    /// What was last started for each map.
    pub programs: BTreeMap<String, Program>,
    /// Requests that failed for their process, and will yet take effect.
    strays: Vec<Request>,
    /// The counters of the processes that have ended.
    past_stats: Stats,
    random: fastrand::Rng,
    last_holder: Holder,
    last_link: u32,
}

impl Realm {
    pub fn new(seed: u64) -> Self {
        Self {
            now: 0,
            gateway: Gateway::default(),
            database: ModelDatabase::default(),
            processes: BTreeMap::new(),
            latency: 1,
            down_until: 0,
            cut_off_until: BTreeMap::new(),
            problems: Vec::new(),
            programs: BTreeMap::new(),
            strays: Vec::new(),
            past_stats: Stats::default(),
            random: fastrand::Rng::with_seed(seed),
            last_holder: 0,
            last_link: 0,
        }
    }

    #[track_caller]
    pub fn program_of(&self, map: &str) -> &Program {
        self.programs.get(map).unwrap_or_else(|| panic!("no process was started with {map:?}"))
    }

    /// The processes that run a map, oldest first. There are two during a deploy.
    #[track_caller]
    pub fn holders_of(&self, map: &str) -> Vec<Holder> {
        self.program_of(map);
        let running = self.processes.iter().filter(|(_, process)| process.runs(map));
        running.map(|(holder, _)| *holder).collect()
    }

    pub fn process(&mut self, holder: Holder) -> &mut Process {
        self.processes.get_mut(&holder).expect("the process is running")
    }

    pub fn start(&mut self, program: Program, start: Start) -> Result<(), StartError> {
        let Program { mut first, further } = program.clone();
        // A process does not repeat the random numbers of the one before it.
        first.plan.seed ^= self.random.u64(..);
        let mut world = first.build_all(None, further)?;
        let refused = |error: anyhow::Error| StartError::Refused(format!("{error:#}"));
        let identity = world.check_game(&mut self.database).map_err(refused)?;
        let takeover = start == Start::TakeOver;
        if takeover {
            world.prove(&mut self.database).map_err(refused)?;
        }
        self.last_holder += 1;
        let holder = self.last_holder;
        world.use_database(StoreOptions {
            holder,
            identity,
            reconnect_time: RECONNECT_TIME,
            takeover,
        });
        self.processes.insert(holder, Process::new(world, self.now));
        for map in program.maps() {
            self.programs.insert(map.into(), program.clone());
        }
        Ok(())
    }

    /// Ends a process at once. What it has sent to the store may still take effect.
    pub fn remove(&mut self, holder: Holder) {
        let process = self.processes.remove(&holder).expect("the process is running");
        self.past_stats.add(&process.world.stats());
        for InFlight { request, .. } in process.in_flight {
            if self.random.bool() {
                self.strays.push(request);
            }
        }
        self.gateway.cut_links(holder);
    }

    pub fn stats(&self) -> Stats {
        let mut total = Stats::default();
        total.add(&self.past_stats);
        for process in self.processes.values() {
            total.add(&process.world.stats());
        }
        total
    }

    pub fn can_reach_store(&self, holder: Holder) -> bool {
        let cut_off_until = self.cut_off_until.get(&holder).copied().unwrap_or(0);
        self.now >= self.down_until.max(cut_off_until)
    }

    pub fn is_settled(&self) -> bool {
        let is_serving = |(holder, process): (&Holder, &Process)| {
            let world = &process.world;
            process.silence(self.now) == 0
                && process.events.is_empty()
                && self.now >= process.frozen_until
                && self.can_reach_store(*holder)
                && !world.is_store_down()
                && world.name_epochs().is_some()
                && world.names().all(|map| self.gateway.is_linked(*holder, map))
        };
        self.processes.iter().all(is_serving)
            && self.gateway.events.is_empty()
            && self.gateway.is_everybody_let_in()
    }

    pub fn tick(&mut self, date: Duration) {
        self.now += 1;
        for (holder, map, event) in self.gateway.events.drain(..) {
            if let Some(process) = self.processes.get_mut(&holder) {
                process.events.push((map, event));
            }
        }
        let mut holders = Vec::from_iter(self.processes.keys().copied());
        self.random.shuffle(&mut holders);
        for &holder in &holders {
            self.end_requests(holder);
            self.tick_process(holder, date);
        }
        if self.now >= self.down_until {
            for stray in self.strays.extract_if(.., |_| self.random.u32(..STRAY_TICKS) == 0) {
                self.database.serve(&stray);
            }
        }
        self.gateway.tick(self.now);
        for holder in holders {
            self.update_links(holder);
        }
    }

    fn end_requests(&mut self, holder: Holder) {
        let process = self.processes.get_mut(&holder).expect("the process is running");
        for request in process.take_ended_requests(self.now) {
            let (answer, stray) = request.end(|request| self.database.serve(request));
            process.answers.push(answer);
            self.strays.extend(stray);
        }
    }

    fn tick_process(&mut self, holder: Holder, date: Duration) {
        let can_reach_store = self.can_reach_store(holder);
        let process = self.processes.get_mut(&holder).expect("the process is running");
        if self.now < process.frozen_until {
            return;
        }
        let was_store_down = process.world.is_store_down();
        for request in process.tick(self.now, date) {
            let fate = if can_reach_store {
                Fate::Answered
            } else if was_store_down {
                // The process has no connection any more, so only the first requests of an outage
                // can take effect.
                Fate::Refused
            } else {
                Fate::failure(&mut self.random)
            };
            process.in_flight.push(InFlight { request, fate, ends: self.now + self.latency });
        }
        self.problems.extend(process.world.take_problems());
        self.gateway.take_commands(holder, process);
    }

    fn update_links(&mut self, holder: Holder) {
        let process = &self.processes[&holder];
        let silence = process.silence(self.now);
        if process.world.has_ended() {
            self.remove(holder);
        } else if silence > 0 {
            self.gateway.cut_links_if_silent(holder, silence);
        } else {
            self.gateway.link(holder, process, || {
                self.last_link += 1;
                LinkId::new(self.last_link)
            });
        }
    }
}
