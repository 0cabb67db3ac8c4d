//! One running copy of a map: events in, a tick, commands out.

mod between_ticks;
pub(crate) mod inspection;
mod invariants;
mod reload;
mod snapshots;
mod survivors;
pub(crate) mod table;

use std::sync::Arc;
use std::time::Duration;

use fangate_backend::{Batch, Event};
use fangate_map_terrain::DoorSet;
use hashbrown::HashMap;

use crate::characters::{CharacterRegistry, Notice};
use crate::commit::CommitRequest;
use crate::id::CreatureId;
use crate::mail::Mail;
use crate::profile::CallLog;
use crate::realm_mail::MailEvent;
use crate::replication::background::Background;
use crate::scheduling::dispatcher::Dispatcher;
use crate::scheduling::executor::{Executor, IsDue};
use crate::scheduling::shared::Shared;
use crate::stats::Stats;
use crate::survivors::Survivors;
use crate::task::birth::Birth;
use crate::task::context::TickStart;
use crate::task::kinds::{InstanceTask, PlayerTask, RuleTask, Task};
use crate::task::output::OutputLayer;

/// What tasks have left for the service host.
#[derive(Default)]
pub(crate) struct Outgoing {
    pub mail: Vec<Mail>,
    pub counted: Vec<(&'static str, u64)>,
    pub gauged: Vec<(&'static str, f64)>,
    pub commits: Vec<CommitRequest>,
    pub realm_mail: Vec<MailEvent>,
}

/// What an instance must know of its process in each tick.
#[derive(Clone, Copy)]
pub(crate) struct ProcessTick {
    /// The number of the process's tick.
    pub tick: u64,
    /// Whether the process is sure that it still owns its characters. While it is not sure, no lingering
    /// character logs out.
    pub may_log_out: bool,
    /// The date, in milliseconds since 1970.
    pub date_ms: u64,
}

/// One running copy of a map, and everything on it. A map that is not instanced has exactly one.
pub struct Instance {
    pub(crate) shared: Arc<Shared>,
    executor: Executor,
    pub(crate) dispatcher: Dispatcher,
    pub(crate) registry: CharacterRegistry,
    /// Creatures that are not players.
    creatures: u32,
    background: Background,
    /// The joined output of the last tick. Between ticks only its commands are left.
    pub(crate) output: OutputLayer,
    pub(crate) outgoing: Outgoing,
    /// The hooks of the last tick, until the profile takes them.
    pub(crate) calls: CallLog,
    /// The time that the last tick took, including the work that was done ahead of it.
    pub(crate) time_in_tick: Duration,
    /// The user of each player that was there when the process began to end.
    last_users: HashMap<CreatureId, String>,
}

impl Instance {
    pub(crate) fn new(
        shared: Arc<Shared>,
        executor: Executor,
        workers: usize,
        mut random: fastrand::Rng,
    ) -> Self {
        Self {
            executor,
            dispatcher: Dispatcher::new(workers, &shared, &mut random),
            registry: CharacterRegistry::new(shared.clone(), random),
            creatures: 0,
            background: Background::default(),
            output: OutputLayer::default(),
            outgoing: Outgoing::default(),
            calls: CallLog::default(),
            time_in_tick: Duration::ZERO,
            last_users: HashMap::new(),
            shared,
        }
    }

    /// Places the map's spawners and objects.
    pub(crate) fn populate(&mut self) {
        self.populate_with(Survivors::default());
    }

    /// Takes in an event from the backend SDK. The event has its effect in the next tick.
    #[inline]
    pub(crate) fn handle(&mut self, event: Event) {
        self.registry.handle(event, &mut self.dispatcher);
    }

    /// Runs a sixtieth of a second, and leaves the commands in `output`.
    pub(crate) fn tick(&mut self, process: ProcessTick) {
        let began = (self.shared.stopwatch)();
        self.start_tick(process);
        self.executor.run_tick(&mut self.dispatcher.workers);
        let start = (self.shared.stopwatch)();
        self.finish_tick();
        let end = (self.shared.stopwatch)();
        self.dispatcher.stats.merge_ns += end.saturating_sub(start).as_nanos() as u64;
        self.time_in_tick += end.saturating_sub(began);
    }

    /// Does the early jobs of the next tick, until none is left or that tick is due.
    pub(crate) fn work_ahead(&mut self, is_due: &IsDue) {
        let tick = self.dispatcher.stats.ticks + 1;
        let workers = &mut self.dispatcher.workers;
        // The region log alone is not worth waking threads for, or loading a small instance twice.
        if is_due() || !workers.iter().any(|worker| worker.has_early_jobs(tick)) {
            return;
        }
        for worker in workers.iter_mut() {
            worker.local.tick_start.tick = tick;
        }
        let start = (self.shared.stopwatch)();
        self.executor.work_ahead(workers, is_due);
        self.time_in_tick += (self.shared.stopwatch)().saturating_sub(start);
    }

    /// The counters.
    pub fn stats(&self) -> &Stats {
        &self.dispatcher.stats
    }

    /// How many characters there are, lingering ones included.
    pub fn players(&self) -> u32 {
        self.registry.characters()
    }

    /// How many other creatures there are.
    pub fn creatures(&self) -> u32 {
        self.creatures
    }

    fn start_tick(&mut self, process: ProcessTick) {
        self.registry.settle_logins(&mut self.dispatcher);
        self.registry.close_idle_selections(&mut self.dispatcher);
        self.registry.update_path_limits(&mut self.dispatcher);
        if process.may_log_out {
            self.registry.end_lingering(&mut self.dispatcher);
        }
        self.dispatcher.stats.ticks += 1;
        let stats = self.dispatcher.stats;
        let tick_start = TickStart {
            tick: stats.ticks,
            ticks_asleep: process.tick - stats.ticks,
            date_ms: process.date_ms,
            players: self.players(),
            stats,
        };
        for worker in &mut self.dispatcher.workers {
            worker.local.tick_start = tick_start;
        }
    }

    /// Runs on this thread alone, once every worker has finished.
    fn finish_tick(&mut self) {
        let workers = &mut self.dispatcher.workers;
        for worker in workers.iter_mut() {
            worker.close_tick();
        }
        for worker in workers {
            worker.sync_channels();
            self.calls.append(&mut worker.local.calls);
        }

        self.output.batch.clear();
        self.dispatcher.join_output(&mut self.output);
        self.publish_snapshots();
        let region_tasks = std::mem::take(&mut self.output.region_tasks);
        self.dispatcher.stats.region_tasks += region_tasks.len() as u64;
        let logged = self.shared.region_log.append(region_tasks);
        assert!(logged.is_ok(), "a worker skipped a tick");
        let mut closed_doors = self.map().closed_doors();
        for task in std::mem::take(&mut self.output.instance_tasks) {
            self.run_instance_task(task, &mut closed_doors);
        }
        if closed_doors != self.map().closed_doors() {
            self.set_closed_doors(closed_doors);
            self.registry.notices.push(Notice::Progress);
        }

        self.output.batch.append(&mut self.dispatcher.commands);
        self.dispatcher.stats.link_bytes += link_bytes(&self.output.batch);
    }

    /// Moves the commands that were given since the tick to `batch`.
    pub(crate) fn move_commands(&mut self, batch: &mut Batch) {
        self.dispatcher.stats.link_bytes += link_bytes(&self.dispatcher.commands);
        batch.append(&mut self.dispatcher.commands);
    }

    /// Whether nothing waits for its next tick.
    pub(crate) fn is_idle(&self) -> bool {
        self.registry.notices.is_empty() && self.dispatcher.waiting_tasks().next().is_none()
    }

    /// Whether a character that has been told to leave has yet to do so.
    pub(crate) fn has_departures(&self) -> bool {
        let mut tasks = self.dispatcher.waiting_tasks();
        tasks.any(|task| matches!(task, Task::Player(PlayerTask::Depart(_))))
    }

    fn run_instance_task(&mut self, task: InstanceTask, closed_doors: &mut DoorSet) {
        match task {
            InstanceTask::OpenDoor(door) => closed_doors.set(door, false),
            InstanceTask::CloseDoor(door) => closed_doors.set(door, true),
            InstanceTask::Birth(birth) => {
                self.create_creature(birth);
            }
            InstanceTask::SpawnWithMail(birth, letter) => match self.create_creature(birth) {
                Some(id) => self.dispatcher.post(id, RuleTask::Mail(letter)),
                None => {
                    self.dispatcher.stats.mail_returned += 1;
                    self.outgoing.mail.extend(letter.into_returned());
                }
            },
            InstanceTask::Mail(mail) => self.outgoing.mail.push(mail),
            InstanceTask::Count(name, amount) => self.outgoing.counted.push((name, amount)),
            InstanceTask::Gauge(name, value) => self.outgoing.gauged.push((name, value)),
            InstanceTask::Expel(id, user) => self.registry.expel(id, &user, &mut self.dispatcher),
            InstanceTask::Departed(departed) => {
                self.registry.notices.push(Notice::Departed(departed))
            }
            InstanceTask::Commit(request) => self.outgoing.commits.push(*request),
            InstanceTask::RealmMail(event) => self.outgoing.realm_mail.push(*event),
            InstanceTask::Progress(progress) => {
                self.set_progress(&progress);
                self.registry.notices.push(Notice::Progress);
            }
            InstanceTask::Lookup(id, request) => {
                self.registry.notices.push(Notice::Lookup(id, request))
            }
            InstanceTask::Switch(handle) => {
                self.registry.start_switch(handle, &mut self.dispatcher)
            }
            InstanceTask::CutLingerShort(id, user) => self.registry.cut_linger_short(id, &user),
            InstanceTask::Gone { id, is_player } => {
                self.creatures -= u32::from(!is_player);
                self.dispatcher.retire(id);
            }
            InstanceTask::Transfer { handle, to, character } => {
                self.registry.start_transfer(handle, to, character, &mut self.dispatcher);
            }
            InstanceTask::Malformed(handle) => {
                self.registry.count_malformed(handle, &mut self.dispatcher)
            }
        }
    }

    fn create_creature(&mut self, birth: Box<Birth>) -> Option<CreatureId> {
        let spawner = birth.spawner();
        if self.creatures < self.shared.env.settings.max_creatures
            && let Some(id) = self.dispatcher.create(birth)
        {
            self.creatures += 1;
            return Some(id);
        }
        self.dispatcher.stats.births_refused += 1;
        if let Some(spawner) = spawner {
            self.dispatcher.post(spawner, Task::SpawnGone);
        }
        None
    }
}

fn link_bytes(batch: &Batch) -> u64 {
    batch.links().map(|link| batch.encoded(link).len() as u64).sum()
}
