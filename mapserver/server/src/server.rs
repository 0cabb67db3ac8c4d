//! The loop: sixty times a second, the links' events go into the world and its commands come out.

mod call;
mod control;
mod reload;
mod upgrade;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow};
use fangate_backend::FlushError;
use fangate_config::Options;
use fangate_map_world::{Ending, Stats, World};
use fangate_service::socket_owner::Start;
use fangate_service::systemd;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR2};
use signal_hook::flag;
use tracing::{info, warn};

use self::reload::{Reload, Requester};
pub(crate) use self::upgrade::Predecessor;
use self::upgrade::Upgrade;
use crate::clock::Schedule;
use crate::game_settings::GameSettings;
use crate::heap::HeapTrimmer;
use crate::links::Links;
use crate::metrics::Monitor;
use crate::ports::Ports;
use crate::settings::MapSettings;
use crate::store::StoreLink;

/// A stop goes on for as long as the store takes its writes, and gives up once that has not answered for
/// this long. It outlasts a usual failover, and the unit's `TimeoutStopSec` is above it.
const STORE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a stop then waits for the gateways to take the last commands.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Server {
    world: World,
    links: Links,
    store: StoreLink,
    settings: MapSettings,
    launch: Launch,
    has_announced: bool,
    status: StatusPeriod,
    monitor: Arc<Monitor>,
    ports: Ports,
    heap: HeapTrimmer,
    call: Option<call::PendingCall>,
    /// The reloads that are under way, oldest first.
    reloads: VecDeque<Reload>,
    /// The process that started this one, until it has been told that this one is linked.
    predecessor: Option<Predecessor>,
    upgrade: Option<Upgrade>,
}

/// What the program and its command line have given the server. None of it changes while the server runs.
pub(crate) struct Launch {
    pub options: Options<MapSettings>,
    pub game_settings: GameSettings,
    /// The version that the game has given to `App::package`.
    pub game_version: Option<&'static str>,
    /// Whether the studio has supplied the store, so that the settings do not name it.
    pub has_own_store: bool,
}

/// What has happened since the last status line.
struct StatusPeriod {
    since: Instant,
    stats: Stats,
    slowest_tick: Duration,
    warned_of_rejection: bool,
}

impl StatusPeriod {
    fn new(world: &World) -> Self {
        let since = Instant::now();
        let stats = world.stats();
        Self { since, stats, slowest_tick: Duration::ZERO, warned_of_rejection: false }
    }
}

impl Server {
    pub fn new(
        world: World,
        links: Links,
        store: StoreLink,
        settings: MapSettings,
        launch: Launch,
    ) -> Self {
        Self {
            status: StatusPeriod::new(&world),
            world,
            links,
            store,
            settings,
            launch,
            has_announced: false,
            monitor: Arc::new(Monitor::new()),
            ports: Ports::default(),
            heap: HeapTrimmer::new(),
            call: None,
            reloads: VecDeque::new(),
            predecessor: None,
            upgrade: None,
        }
    }

    /// Runs until a signal, or until the store says that another process has its maps. A second signal ends it at once.
    pub fn run(mut self, predecessor: Option<Predecessor>) -> Result<()> {
        self.predecessor = predecessor;
        let stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_shutdown(signal, 1, stop.clone())?;
            flag::register(signal, stop.clone())?;
        }
        let hangup = Arc::new(AtomicBool::new(false));
        flag::register(SIGHUP, hangup.clone())?;
        // This signal upgrades a gateway, which is the same binary, and must not kill a map unsaved.
        flag::register(SIGUSR2, Arc::default())?;
        let start = if self.predecessor.is_some() { Start::Upgrade } else { Start::Fresh };
        self.ports = Ports::open(&self.settings, &self.monitor, start)?;
        systemd::feed_watchdog(&self.monitor)?;
        systemd::ready();
        let mut schedule = Schedule { due: Instant::now() };
        while !stop.load(Ordering::Relaxed) && self.world.ending().is_none() {
            self.turn(&mut schedule, &hangup)?;
        }
        self.stop(&mut schedule, &hangup, &stop)
    }

    /// Works ahead or sleeps until a tick is due, runs it, and serves the operator.
    fn turn(&mut self, schedule: &mut Schedule, hangup: &AtomicBool) -> Result<()> {
        let due = schedule.due;
        let idle_from = Instant::now();
        self.world.work_ahead(move || Instant::now() >= due);
        self.monitor.note_work_ahead(idle_from.elapsed());
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        let start = Instant::now();
        self.world.lose_ticks(schedule.start_tick(start));
        self.take_events()?;
        self.tick()?;
        self.status.slowest_tick = self.status.slowest_tick.max(start.elapsed());
        self.serve_operator(start.elapsed(), hangup.swap(false, Ordering::Relaxed))?;
        self.heap.note_instances(self.world.instances());
        if self.status.since.elapsed() >= self.settings.status_interval {
            self.log_status();
        }
        Ok(())
    }

    fn serve_operator(&mut self, tick_took: Duration, was_hung_up: bool) -> Result<()> {
        let links = self.links.up().len();
        let is_nats_down = self.links.check_nats();
        self.monitor.note_tick(&self.world, links, is_nats_down, tick_took);
        if was_hung_up {
            self.ask_for_reload(None, Requester::Signal);
        }
        if let Some((request, caller)) = self.ports.next_call() {
            self.handle_request(request, caller);
        }
        self.advance_call();
        self.advance_reloads();
        self.advance_upgrade();
        self.ports.retry(&self.settings, &self.monitor);
        Ok(())
    }

    /// `is_signalled` is set once the process has been told to stop.
    fn stop(
        mut self,
        schedule: &mut Schedule,
        hangup: &AtomicBool,
        is_signalled: &AtomicBool,
    ) -> Result<()> {
        let began = Instant::now();
        let is_handover = self.world.ending() == Some(&Ending::HandedOver);
        info!(players = self.world.players(), is_handover, "stopping");
        // In an upgrade the service goes on, in the successor.
        if !(is_handover && self.upgrade.is_some()) {
            systemd::stopping();
        }
        self.world.begin_stop();
        while !self.world.has_ended()
            && began.max(self.store.last_answer()).elapsed() < STORE_TIMEOUT
        {
            self.turn(schedule, hangup)?;
        }
        let pause = began.elapsed();
        let stored = self.outcome_of_stop();
        while self.upgrade.as_ref().is_some_and(Upgrade::is_launching)
            && !is_signalled.load(Ordering::Relaxed)
        {
            self.turn(schedule, hangup)?;
        }
        let Stats { transfers_in, transfers_out, logouts, discards, .. } = self.world.stats();
        self.end_call();
        self.end_reloads();
        // A successor waits for the ports.
        drop(self.ports);
        for map in self.links.maps {
            map.backend.shutdown(SHUTDOWN_TIMEOUT);
        }
        self.store.close();
        info!(transfers_in, transfers_out, logouts, discards, "stopped");
        match self.upgrade {
            Some(upgrade) => upgrade.conclude(stored, pause),
            None => stored,
        }
    }

    fn outcome_of_stop(&self) -> Result<()> {
        match self.world.ending() {
            _ if !self.world.has_ended() => Err(anyhow!(
                "the store did not take the last writes within {STORE_TIMEOUT:?}, so the characters are as last saved: {}",
                self.store.problem().unwrap_or_default()
            )),
            Some(Ending::Failed(cause)) => Err(anyhow!("{cause}")),
            _ => Ok(()),
        }
    }

    fn take_events(&mut self) -> Result<()> {
        self.links.dial_if_named(&self.world)?;
        let is_handover = self.world.ending() == Some(&Ending::HandedOver);
        for (index, map) in self.links.maps.iter_mut().enumerate() {
            let mut events = Vec::new();
            map.take_events(is_handover, |event| events.push(event));
            self.world.handle_all_for(index, events);
        }
        if !self.has_announced && !self.links.up().is_empty() {
            self.announce();
        }
        Ok(())
    }

    /// Prints one line of JSON when clients can first reach the map.
    fn announce(&mut self) {
        self.has_announced = true;
        let io = if self.links.maps[0].backend.uses_io_uring() { "uring" } else { "epoll" };
        let name = &self.settings.name;
        let workers = self.settings.worker_count();
        fangate_config::announce(serde_json::json!({ "name": name, "io": io, "workers": workers }));
        if let Some(predecessor) = self.predecessor.take() {
            predecessor.tell_linked(self.launch.game_version);
        }
    }

    /// Runs one tick. Nothing here waits: a link that is too far behind is dropped, and the store has its
    /// own threads.
    fn tick(&mut self) -> Result<()> {
        self.world.set_date(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        self.store.take_answers(&mut self.world);
        self.world.tick();
        if !self.links.is_probing() {
            self.store.begin_requests(&mut self.world);
        }
        for (index, map) in self.links.maps.iter_mut().enumerate() {
            match map.backend.flush(self.world.commands(index)) {
                Err(error @ FlushError::Rejected { .. }) => {
                    if !self.status.warned_of_rejection {
                        self.status.warned_of_rejection = true;
                        warn!("{error}");
                    }
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn log_status(&mut self) {
        let status = std::mem::replace(&mut self.status, StatusPeriod::new(&self.world));
        let stats = self.world.stats().since(&status.stats);
        let counters = stats.counters().filter(|(.., value)| *value > 0);
        let counters: String =
            counters.map(|(name, _, value)| format!(" {name}={value}")).collect();
        let players = self.world.players();
        let creatures = self.world.creatures();
        let slowest = status.slowest_tick;
        info!(
            "status players={players} creatures={creatures} slowest_tick={slowest:.1?}{counters}"
        );
        if stats.ticks_lost > 0 {
            warn!(
                "the map fell behind and left out {} ticks; give it more cores",
                stats.ticks_lost
            );
        }
    }
}
