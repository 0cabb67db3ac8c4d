//! The world as its owner sees it: events in, a tick, commands out.

mod between_ticks;
pub(crate) mod builder;
pub(crate) mod commits;
pub(crate) mod inspection;
mod invariants;
pub(crate) mod post_office;

use std::sync::Arc;

use fangate_backend::{Batch, Event};

use self::post_office::{Outgoing, PostOffice};
use crate::characters::CharacterRegistry;
use crate::characters::stored::Notice;
use crate::id::CreatureId;
use crate::scheduling::dispatcher::Dispatcher;
use crate::scheduling::executor::Executor;
use crate::scheduling::pose_planner::PosePlanner;
use crate::scheduling::shared::Shared;
use crate::stats::Stats;
use crate::task::birth::Birth;
use crate::task::context::TickStart;
use crate::task::kinds::{RuleTask, Task, WorldTask};
use crate::task::output::OutputLayer;

/// One map and everything on it.
///
/// Several worlds may share a backend: each has private channels of its own, all numbered below
/// 2<sup>63</sup>. To stop one without losing a character, call [`begin_stop`](Self::begin_stop),
/// go on ticking until [`is_ready_to_stop`](Self::is_ready_to_stop), call
/// [`dismiss_players`](Self::dismiss_players) and tick once more.
///
/// ```
/// use fangate_map_world::backend::{Attachment, Event, Handle, LinkId};
/// use fangate_map_world::{Content, World};
///
/// let mut world = World::builder(Content::default()).workers(2).build()?;
/// let ada = Handle::new(LinkId::new(1), 1);
/// world.handle(Event::Attached(Box::new(Attachment::new(ada, "ada"))));
/// assert!(!world.tick().encoded(ada.link()).is_empty());
/// # Ok::<(), fangate_map_world::SettingsError>(())
/// ```
pub struct World {
    pub(crate) shared: Arc<Shared>,
    executor: Executor,
    pub(crate) dispatcher: Dispatcher,
    pub(crate) registry: CharacterRegistry,
    /// Creatures that are not players.
    creatures: u32,
    pose_planner: PosePlanner,
    /// The joined output of the last tick. Between ticks only its commands are left.
    pub(crate) output: OutputLayer,
    pub(crate) outgoing: Outgoing,
    /// Absent in one of several worlds, which share theirs.
    post_office: Option<Box<PostOffice>>,
}

impl World {
    fn new(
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
            pose_planner: PosePlanner::default(),
            output: OutputLayer::default(),
            outgoing: Outgoing::default(),
            post_office: None,
            shared,
        }
    }

    /// Places the map's spawners and objects.
    pub(crate) fn populate(&mut self) {
        for birth in Birth::of_map(&self.shared.env.content.clone()) {
            self.create_creature(Box::new(birth));
        }
    }

    /// Takes in an event from the backend SDK. It has its effect in the next tick.
    ///
    /// Pass on `LinkUp` and `LinkDown` too: they tell whether a successor may have a character.
    #[inline]
    pub fn handle(&mut self, event: Event) {
        self.registry.handle(event, &mut self.dispatcher);
    }

    /// Runs a sixtieth of a second. The commands must be flushed before the next tick.
    pub fn tick(&mut self) -> &mut Batch {
        self.start_tick();
        self.executor.run_tick(&mut self.dispatcher.workers, &self.shared);
        let start = (self.shared.stopwatch)();
        self.finish_tick();
        self.carry_mail();
        let spent = (self.shared.stopwatch)().saturating_sub(start);
        self.dispatcher.stats.merge_ns += spent.as_nanos() as u64;
        &mut self.output.batch
    }

    /// Notes that time passed without ticks. Call it before taking the events of that time, so that
    /// clients are not blamed for having moved and spoken meanwhile.
    pub fn lose_ticks(&mut self, ticks: u32) {
        self.dispatcher.stats.ticks_lost += u64::from(ticks);
        self.registry.note_lost_ticks(ticks, &self.dispatcher);
    }

    /// Closes the portals and refuses further transfers from other maps. All else goes on.
    pub fn begin_stop(&mut self) {
        self.registry.begin_stop();
    }

    /// Whether every transfer is decided, and the links have told what they can about a successor.
    /// A gateway that does not answer keeps it false for minutes, so wait with a deadline.
    pub fn is_ready_to_stop(&self) -> bool {
        self.registry.is_ready_to_stop(&self.dispatcher)
    }

    /// Makes every character leave in the next tick, as before a shutdown. One whose transfer is
    /// undecided, or that a successor may have, is [discarded](crate::Departure::Discarded).
    pub fn dismiss_players(&mut self) {
        self.registry.dismiss_all(&mut self.dispatcher);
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

    /// What the rules have [counted](crate::Actor::count), by name.
    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let counts = self.post_office.iter().flat_map(|office| &office.counts);
        counts.map(|(name, count)| (*name, *count))
    }

    fn carry_mail(&mut self) {
        let Some(mut office) = self.post_office.take() else { return };
        office.collect(&mut self.outgoing);
        office.settle_without_store(self);
        office.run(self.dispatcher.stats.ticks, self);
        self.dispatcher.stats.absorb(&mut office.stats);
        self.post_office = Some(office);
    }

    fn start_tick(&mut self) {
        self.registry.settle_logins(&mut self.dispatcher);
        self.registry.end_lingering(&mut self.dispatcher);
        self.dispatcher.stats.ticks += 1;
        let stats = self.dispatcher.stats;
        let tick_start = TickStart { tick: stats.ticks, players: self.players(), stats };
        for worker in &mut self.dispatcher.workers {
            worker.local.tick_start = tick_start;
        }
        self.pose_planner.run_parallel_loop(&mut self.executor, &self.shared);
    }

    /// Runs on this thread alone, once every worker has finished.
    fn finish_tick(&mut self) {
        let next_tick = self.dispatcher.stats.ticks + 1;
        let workers = &mut self.dispatcher.workers;
        for worker in workers.iter_mut() {
            worker.close_tick();
        }
        self.pose_planner.plan(next_tick, workers, &mut self.executor, &self.shared);
        for worker in workers {
            worker.sync_channels();
        }

        self.output.batch.clear();
        self.dispatcher.join_output(&mut self.output);
        let region_tasks = std::mem::take(&mut self.output.region_tasks);
        self.dispatcher.stats.region_tasks += region_tasks.len() as u64;
        let logged = self.shared.region_log.append(region_tasks);
        assert!(logged.is_ok(), "a worker skipped a tick");
        for task in std::mem::take(&mut self.output.world_tasks) {
            self.run_world_task(task);
        }

        let batch = &mut self.output.batch;
        batch.append(&mut self.dispatcher.commands);
        let link_bytes: usize = batch.links().map(|link| batch.encoded(link).len()).sum();
        self.dispatcher.stats.link_bytes += link_bytes as u64;
    }

    fn run_world_task(&mut self, task: WorldTask) {
        match task {
            WorldTask::Birth(birth) => {
                self.create_creature(birth);
            }
            WorldTask::Summon(birth, letter) => match self.create_creature(birth) {
                Some(id) => self.dispatcher.post(id, RuleTask::Mail(letter)),
                None => {
                    self.dispatcher.stats.mail_returned += 1;
                    self.outgoing.mail.extend(letter.into_returned());
                }
            },
            WorldTask::Mail(mail) => self.outgoing.mail.push(mail),
            WorldTask::Count(name, amount) => self.outgoing.counted.push((name, amount)),
            WorldTask::Expel(id, user) => self.registry.expel(id, &user, &mut self.dispatcher),
            WorldTask::Parted(parted) => self.registry.notices.push(Notice::Parted(parted)),
            WorldTask::Commit(request) => self.outgoing.commits.push(*request),
            WorldTask::Progress(progress) => self.set_progress(&progress),
            WorldTask::Gone { id, is_player } => {
                self.creatures -= u32::from(!is_player);
                self.dispatcher.retire(id);
            }
            WorldTask::Transfer { handle, to, state } => {
                self.registry.start_transfer(handle, &to, &state, &mut self.dispatcher);
            }
            WorldTask::Malformed(handle) => {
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
