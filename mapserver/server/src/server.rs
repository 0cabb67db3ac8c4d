//! The loop: sixty times a second, the links' events go into the world and its commands come out.

mod control;
mod reload;
mod upgrade;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fangate_backend::{Event, FlushError};
use fangate_config::Options;
use fangate_map_world::Stats;
use fangate_map_world::worlds::Worlds;
use fangate_service::systemd;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR2};
use signal_hook::flag;
use tracing::{info, warn};

use self::reload::Reload;
pub(crate) use self::upgrade::Predecessor;
use self::upgrade::Upgrade;
use crate::clock::Schedule;
use crate::links::Links;
use crate::metrics::Monitor;
use crate::ports::Ports;
use crate::settings::MapSettings;
use crate::store::Store;

/// How long a stop waits for transfers to be decided: twice the gateways' default `transfer_timeout`.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long it then waits for the store to take the last writes.
const STORE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long it then waits for the gateways to take the last commands.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Server {
    worlds: Worlds,
    links: Links,
    store: Option<Store>,
    settings: MapSettings,
    announced: bool,
    status: StatusPeriod,
    options: Options<MapSettings>,
    monitor: Arc<Monitor>,
    ports: Ports,
    /// Those that are under way, oldest first.
    reloads: VecDeque<Reload>,
    /// The process that started this one, until it has been told that this one is linked.
    predecessor: Option<Predecessor>,
    upgrade: Option<Upgrade>,
}

/// What has happened since the last status line.
struct StatusPeriod {
    since: Instant,
    stats: Stats,
    slowest_tick: Duration,
    warned_of_rejection: bool,
}

impl StatusPeriod {
    fn new(worlds: &Worlds) -> Self {
        let since = Instant::now();
        let stats = worlds.stats();
        Self { since, stats, slowest_tick: Duration::ZERO, warned_of_rejection: false }
    }
}

impl Server {
    pub fn new(
        worlds: Worlds,
        links: Links,
        store: Option<Store>,
        settings: MapSettings,
        options: Options<MapSettings>,
    ) -> Self {
        Self {
            status: StatusPeriod::new(&worlds),
            worlds,
            links,
            store,
            settings,
            announced: false,
            options,
            monitor: Arc::new(Monitor::new()),
            ports: Ports::default(),
            reloads: VecDeque::new(),
            predecessor: None,
            upgrade: None,
        }
    }

    /// Runs until a signal, or until a successor has every gateway. A second signal ends it at once.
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
        self.ports = Ports::open(&self.settings, &self.monitor, self.predecessor.is_some())?;
        systemd::feed_watchdog(&self.monitor)?;
        systemd::ready();
        let mut schedule = Schedule { due: Instant::now() };
        while !stop.load(Ordering::Relaxed) && !self.is_replaced() {
            self.turn(&mut schedule, &hangup)?;
        }
        self.stop(&mut schedule, &hangup)
    }

    /// Waits until a tick is due, runs it, and serves the operator.
    fn turn(&mut self, schedule: &mut Schedule, hangup: &AtomicBool) -> Result<()> {
        std::thread::sleep(schedule.due.saturating_duration_since(Instant::now()));
        let start = Instant::now();
        self.worlds.lose_ticks(schedule.start_tick(start));
        self.take_events();
        self.tick()?;
        self.status.slowest_tick = self.status.slowest_tick.max(start.elapsed());
        self.serve_operator(start.elapsed(), hangup.swap(false, Ordering::Relaxed))?;
        if self.status.since.elapsed() >= self.settings.status_interval {
            self.log_status();
        }
        Ok(())
    }

    fn serve_operator(&mut self, tick_took: Duration, was_hung_up: bool) -> Result<()> {
        let links = self.links.up().len();
        let is_nats_down = self.links.check_nats();
        self.monitor.note_tick(&self.worlds, links, is_nats_down, tick_took);
        if was_hung_up {
            self.ask_for_reload(None, None);
        }
        if let Some((request, caller)) = self.ports.next_call() {
            self.handle_request(request, caller);
        }
        self.advance_reloads();
        self.advance_upgrade();
        self.ports.retry(&self.settings, &self.monitor);
        Ok(())
    }

    fn stop(mut self, schedule: &mut Schedule, hangup: &AtomicBool) -> Result<()> {
        info!(players = self.worlds.players(), "stopping");
        let mut upgrade = self.upgrade.take();
        if !upgrade.as_mut().is_some_and(Upgrade::has_succeeded) {
            systemd::stopping();
        }
        self.worlds.begin_stop();
        let deadline = Instant::now() + SETTLE_TIMEOUT;
        // The signal may have come during a stall, which only a further turn notices.
        self.turn(schedule, hangup)?;
        while !self.worlds.is_ready_to_stop() {
            if Instant::now() >= deadline {
                warn!(waited = ?SETTLE_TIMEOUT, "the characters whose transfer or link is undecided are discarded");
                break;
            }
            self.turn(schedule, hangup)?;
        }
        self.worlds.dismiss_players();
        self.tick()?;
        let stored = self.await_store(schedule);
        let Stats { transfers_in, transfers_out, logouts, discards, .. } = self.worlds.stats();
        // A successor waits for the ports.
        drop(self.ports);
        for map in self.links.maps {
            map.backend.shutdown(SHUTDOWN_TIMEOUT);
        }
        info!(transfers_in, transfers_out, logouts, discards, "stopped");
        match upgrade {
            Some(upgrade) => upgrade.conclude(stored),
            None => stored,
        }
    }

    /// Ticks on without the links' events, until every record is written and let go.
    fn await_store(&mut self, schedule: &mut Schedule) -> Result<()> {
        let deadline = Instant::now() + STORE_TIMEOUT;
        while !self.worlds.is_stored() {
            ensure!(
                Instant::now() < deadline,
                "the store did not take the last writes within {STORE_TIMEOUT:?}, so the characters are as last saved: {}",
                self.store.as_ref().map_or("", Store::health)
            );
            std::thread::sleep(schedule.due.saturating_duration_since(Instant::now()));
            schedule.start_tick(Instant::now());
            self.tick()?;
        }
        Ok(())
    }

    fn take_events(&mut self) {
        for (index, map) in self.links.maps.iter_mut().enumerate() {
            let mut of_links = Vec::new();
            for event in map.backend.events() {
                if matches!(event, Event::LinkUp { .. } | Event::LinkDown { .. }) {
                    of_links.push(event.clone());
                }
                self.worlds.handle(index, event);
            }
            for event in of_links {
                map.note(event);
            }
        }
        if !self.announced && !self.links.up().is_empty() {
            self.announce();
        }
    }

    /// Prints one line of JSON when clients can first reach the map.
    fn announce(&mut self) {
        self.announced = true;
        let io = if self.links.maps[0].backend.uses_io_uring() { "uring" } else { "epoll" };
        let name = &self.settings.name;
        let workers = self.settings.worker_count();
        fangate_config::announce(serde_json::json!({ "name": name, "io": io, "workers": workers }));
        if let Some(predecessor) = self.predecessor.take() {
            predecessor.tell_linked();
        }
    }

    /// Nothing here waits: a link that is too far behind is dropped, and the store has its own thread.
    fn tick(&mut self) -> Result<()> {
        if let Some(store) = &mut self.store {
            store.take_outcome(&mut self.worlds);
        }
        self.worlds.tick();
        if let Some(store) = &self.store {
            store.begin_round(&mut self.worlds);
        }
        for (index, map) in self.links.maps.iter_mut().enumerate() {
            match map.backend.flush(self.worlds.commands(index)) {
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
        let status = std::mem::replace(&mut self.status, StatusPeriod::new(&self.worlds));
        let stats = self.worlds.stats().since(&status.stats);
        let counters = stats.counters().filter(|(.., value)| *value > 0);
        let counters: String =
            counters.map(|(name, _, value)| format!(" {name}={value}")).collect();
        let players = self.worlds.players();
        let creatures = self.worlds.creatures();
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
