//! All that one process runs: its maps, their instances, the services that they share, and their store.
//! `fangate-map` drives it in real time, and [`Stage`](crate::sim::Stage) does for a studio's tests.

pub(crate) mod builder;
mod calls;
mod map;
pub(crate) mod reload;
pub(crate) mod reports;
mod store;

use std::sync::Arc;

use fangate_backend::{Batch, Event};
use fangate_map_records::MemoryStore;

use self::builder::Plan;
use self::map::Map;
use crate::id::InstanceId;
use crate::instance::table::InstanceTable;
use crate::instance::{Instance, ProcessTick};
use crate::persistence::{Ending, Live, Persistence};
use crate::profile::{Profile, Tally};
use crate::scheduling::executor::Pool;
use crate::service_host::ServiceHost;
use crate::stats::Stats;

/// One or more maps, and everything on them.
///
/// A world always has a store. One that is built here keeps it in memory, and a server gives it a database.
///
/// Several worlds may share a backend: each has private channels of its own, all numbered below
/// 2<sup>63</sup>. To stop one without losing a character, call [`begin_stop`](Self::begin_stop) and go on
/// ticking until [`has_ended`](Self::has_ended).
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
    plan: Plan,
    maps: Vec<Map>,
    instances: InstanceTable,
    host: ServiceHost,
    persistence: Persistence,
    /// The store, unless whoever drives the world carries its rounds to a database.
    memory: Option<MemoryStore>,
    /// The ticks, and what no instance counts.
    own_stats: Stats,
    profile: Profile,
    checks_invariants: bool,
    pool: Pool,
}

/// Running.
impl World {
    /// Takes in an event from the backend SDK, for the first map. The event has its effect in the next
    /// tick.
    #[inline]
    pub fn handle(&mut self, event: Event) {
        self.handle_for(0, event);
    }

    /// Runs a sixtieth of a second, and returns the first map's commands. Those commands must be flushed
    /// before the next tick.
    pub fn tick(&mut self) -> &mut Batch {
        let now = self.time() + 1;
        self.profile.set_time(now, self.profile.starts_period(now).then(|| self.stats()));
        self.own_stats.ticks += 1;
        self.run_serially(|world| {
            world.persistence.set_time(world.time());
            world.host.tick = world.own_stats.ticks;
            world.serve_memory_store();
            world.with_persistence(Persistence::dismiss_if_settled);
            world.with_persistence(Persistence::hand_out_mail);
            world.with_persistence(Persistence::hand_out_calls);
        });
        let may_log_out = self.persistence.may_log_out();
        let date_ms = self.persistence.date_ms();
        self.instances
            .tick(ProcessTick { tick: self.own_stats.ticks, may_log_out, date_ms }, &self.pool);
        if self.checks_invariants {
            self.instances.awake().for_each(|entry| entry.instance.check_invariants());
        }
        self.run_serially(|world| {
            world.collect_output();
            world.with_persistence(Persistence::advance);
            world.serve_memory_store();
            world.host.run(&mut world.instances);
            world.own_stats.absorb(&mut world.host.stats);
            world.host.timer.move_calls_to(&mut world.profile);
            world.collect_late_commands();
            world.rest_empty_instances();
        });
        if self.checks_invariants {
            self.persistence.check_invariants(&self.instances);
        }
        self.commands(0)
    }

    /// Begins the next tick's scoping, roaming and path searches on all workers, and returns when they
    /// are done or `is_due` returns true. Each worker asks that before each small job.
    ///
    /// Call this after a tick's commands have been flushed, instead of sleeping. Working ahead makes the
    /// next tick shorter and changes nothing else, since the tick does whatever is left.
    pub fn work_ahead(&mut self, is_due: impl Fn() -> bool + Send + Sync + 'static) {
        if !is_due() {
            self.instances.work_ahead(Arc::new(is_due), &self.pool);
        }
    }

    /// Runs a part of the tick that no worker shares, and counts its time.
    fn run_serially(&mut self, run: impl FnOnce(&mut Self)) {
        let start = (self.plan.stopwatch)();
        run(self);
        self.own_stats.merge_ns += (self.plan.stopwatch)().saturating_sub(start).as_nanos() as u64;
    }

    fn collect_output(&mut self) {
        let now = self.time();
        for map in &mut self.maps {
            map.commands.clear();
        }
        self.instances.for_each_awake(|entry| {
            self.maps[entry.map].commands.append(&mut entry.instance.output.batch);
            self.host.collect(&mut entry.instance.outgoing);
            self.profile.take(&mut entry.instance.calls, Some(&entry.address));
            let took = std::mem::take(&mut entry.instance.time_in_tick);
            self.profile.add_map_time(entry.map, took);
            entry.recent_time.add(now, Tally::of(took));
        });
    }

    /// Collects the commands that were given after the instances ticked, such as those that the store
    /// caused, so that they need not wait for the next tick.
    fn collect_late_commands(&mut self) {
        self.instances.for_each_awake(|entry| {
            entry.instance.move_commands(&mut self.maps[entry.map].commands);
        });
        for map in &mut self.maps {
            map.commands.append(&mut map.refusals);
        }
        self.maps[0].commands.append(&mut self.host.announcements);
    }

    /// What the last tick has for the links of the map with this index.
    #[doc(hidden)]
    pub fn commands(&mut self, map: usize) -> &mut Batch {
        &mut self.maps[map].commands
    }

    /// Notes that time passed without ticks. Call this before taking the events of that time, so that
    /// clients are not blamed for having moved and spoken meanwhile.
    pub fn lose_ticks(&mut self, ticks: u32) {
        if ticks == 0 {
            return;
        }
        self.own_stats.ticks_lost += u64::from(ticks);
        self.persistence.set_time(self.time());
        self.instances.for_each_awake(|entry| {
            entry.instance.dispatcher.stats.ticks_lost += u64::from(ticks);
        });
    }

    /// The ticks that have passed, whether they ran or were left out.
    #[doc(hidden)]
    pub fn time(&self) -> u64 {
        self.own_stats.ticks + self.own_stats.ticks_lost
    }

    fn with_persistence<R>(&mut self, run: impl FnOnce(&mut Persistence, &mut Live) -> R) -> R {
        run(
            &mut self.persistence,
            &mut Live { instances: &mut self.instances, host: &mut self.host },
        )
    }

    /// Makes each further tick panic at the first invariant that is broken. That takes time in proportion
    /// to the creatures and their ghosts.
    #[doc(hidden)]
    pub fn check_invariants_in_every_tick(&mut self) {
        self.checks_invariants = true;
    }
}

/// Stopping.
impl World {
    /// Closes the portals and refuses further transfers from other maps. Once the world
    /// [is ready](Self::is_ready_to_stop), or after 10 s, it [dismisses its players](Self::dismiss_players).
    pub fn begin_stop(&mut self) {
        self.end(Ending::Stopped);
    }

    /// Like [`begin_stop`](Self::begin_stop), for any cause.
    #[doc(hidden)]
    pub fn end(&mut self, ending: Ending) {
        self.with_persistence(|persistence, live| persistence.end(ending, live));
    }

    /// Why the world is ending, once it is. A world ends by itself when the store says that it has lost a
    /// map.
    #[doc(hidden)]
    pub fn ending(&self) -> Option<&Ending> {
        self.persistence.ending()
    }

    /// Whether every transfer is decided, and the world knows which characters are still its own.
    pub fn is_ready_to_stop(&self) -> bool {
        self.persistence.is_ready_to_dismiss(&self.instances)
    }

    /// Makes every character leave in the next tick, without waiting, and then releases every record. A
    /// character whose transfer is undecided is [discarded](crate::Departure::Discarded).
    pub fn dismiss_players(&mut self) {
        self.with_persistence(Persistence::dismiss_characters);
    }

    /// Whether a stop is over: the world holds no record, and the store has all that it has written.
    pub fn has_ended(&self) -> bool {
        self.persistence.has_ended()
    }
}

/// Counters and other state, for reports and tests.
impl World {
    /// The counters of all instances and services, past and present.
    pub fn stats(&self) -> Stats {
        let mut total = self.instances.stats();
        total.add(&self.own_stats);
        Stats { ticks: self.own_stats.ticks, ticks_lost: self.own_stats.ticks_lost, ..total }
    }

    /// What the rules have [counted](crate::Actor::count), by name.
    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.host.counts.iter().map(|(name, count)| (*name, *count))
    }

    /// What the rules have [set their gauges](crate::Actor::gauge) to, by name.
    pub fn gauges(&self) -> impl Iterator<Item = (&'static str, f64)> {
        self.host.gauges.iter().map(|(name, value)| (*name, *value))
    }

    /// The name and the key of each service of the realm that runs in this process. One that is not keyed
    /// has an empty key.
    pub fn realm_services(&self) -> Vec<(String, String)> {
        let running = self.persistence.running_realm_services();
        running
            .map(|id| (id.name.to_string(), id.key.as_deref().unwrap_or_default().into()))
            .collect()
    }

    /// How many characters there are, lingering ones included.
    pub fn players(&self) -> u32 {
        self.instances.awake().map(|entry| entry.instance.players()).sum()
    }

    /// How many other creatures there are.
    pub fn creatures(&self) -> u32 {
        self.instances.creatures()
    }

    /// The name under which each map is linked, by its index.
    #[doc(hidden)]
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.maps.iter().map(|map| &map.name[..])
    }

    /// How many instances of instanced maps are open.
    #[doc(hidden)]
    pub fn instances(&self) -> usize {
        self.maps.iter().map(|map| map.instances.len()).sum()
    }

    /// The instance at `name` or `name/instance`, while there is one.
    #[doc(hidden)]
    pub fn instance_at(&mut self, address: &str) -> Option<&mut Instance> {
        let id: InstanceId = self.instances.all().find(|entry| entry.address == address)?.id();
        self.instances.instance(id)
    }

    /// The only instance of the first map.
    ///
    /// # Panics
    /// If that map is instanced.
    pub(crate) fn first_instance(&mut self) -> &mut Instance {
        let id = self.maps[0].only.expect("the first map is not instanced");
        self.instances.instance(id).expect("such a map's instance never closes")
    }
}
