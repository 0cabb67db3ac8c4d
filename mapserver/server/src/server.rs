//! The loop: sixty times a second, the links' events go into the world and its commands come out.

mod control;
mod reload;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use fangate_backend::{Event, FlushError};
use fangate_config::Options;
use fangate_map_world::{Stats, World};
use fangate_service::systemd;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;
use tracing::{info, warn};

use self::reload::Reload;
use crate::clock::Schedule;
use crate::links::Links;
use crate::metrics::Monitor;
use crate::ports::Ports;
use crate::settings::MapSettings;

/// How long a stop waits for transfers to be decided: twice the gateways' default `transfer_timeout`.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long it then waits for the gateways to take the last commands.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Server {
    world: World,
    links: Links,
    settings: MapSettings,
    announced: bool,
    status: StatusPeriod,
    options: Options<MapSettings>,
    monitor: Arc<Monitor>,
    ports: Ports,
    /// Those that are under way, oldest first.
    reloads: VecDeque<Reload>,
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
        let stats = *world.stats();
        Self { since, stats, slowest_tick: Duration::ZERO, warned_of_rejection: false }
    }
}

impl Server {
    pub fn new(
        world: World,
        links: Links,
        settings: MapSettings,
        options: Options<MapSettings>,
    ) -> Self {
        let monitor = Arc::new(Monitor::new());
        let ports = Ports::default();
        let status = StatusPeriod::new(&world);
        let reloads = VecDeque::new();
        Self { world, links, settings, announced: false, status, options, monitor, ports, reloads }
    }

    /// Runs until a signal, or until a successor has every gateway. A second signal ends it at once.
    pub fn run(mut self) -> Result<()> {
        let stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_shutdown(signal, 1, stop.clone())?;
            flag::register(signal, stop.clone())?;
        }
        let hangup = Arc::new(AtomicBool::new(false));
        flag::register(SIGHUP, hangup.clone())?;
        self.ports.open(&self.settings, &self.monitor)?;
        systemd::feed_watchdog(&self.monitor)?;
        systemd::ready();
        let mut schedule = Schedule { due: Instant::now() };
        while !stop.load(Ordering::Relaxed) && !self.links.are_all_replaced(&self.settings.gateways)
        {
            self.turn(&mut schedule, &hangup)?;
        }
        self.stop(&mut schedule, &hangup)
    }

    /// Waits until a tick is due, runs it, and serves the operator.
    fn turn(&mut self, schedule: &mut Schedule, hangup: &AtomicBool) -> Result<()> {
        std::thread::sleep(schedule.due.saturating_duration_since(Instant::now()));
        let start = Instant::now();
        self.world.lose_ticks(schedule.start_tick(start));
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
        let links = self.links.up().count();
        let is_nats_down = self.links.check_nats();
        self.monitor.note_tick(&self.world, links, is_nats_down, tick_took);
        if was_hung_up {
            self.ask_for_reload(None, None);
        }
        if let Some((request, caller)) = self.ports.next_call() {
            self.handle_request(request, caller);
        }
        self.advance_reloads();
        self.ports.open(&self.settings, &self.monitor)
    }

    fn stop(mut self, schedule: &mut Schedule, hangup: &AtomicBool) -> Result<()> {
        info!(players = self.world.players(), "stopping");
        systemd::stopping();
        self.world.begin_stop();
        let deadline = Instant::now() + SETTLE_TIMEOUT;
        // The signal may have come during a stall, which only a further turn notices.
        self.turn(schedule, hangup)?;
        while !self.world.is_ready_to_stop() {
            if Instant::now() >= deadline {
                warn!(waited = ?SETTLE_TIMEOUT, "the characters whose transfer or link is undecided are discarded");
                break;
            }
            self.turn(schedule, hangup)?;
        }
        self.world.dismiss_players();
        self.tick()?;
        let Stats { transfers_in, transfers_out, logouts, discards, .. } = *self.world.stats();
        self.links.backend.shutdown(SHUTDOWN_TIMEOUT);
        info!(transfers_in, transfers_out, logouts, discards, "stopped");
        Ok(())
    }

    fn take_events(&mut self) {
        let mut of_links = Vec::new();
        for event in self.links.backend.events() {
            if matches!(event, Event::LinkUp { .. } | Event::LinkDown { .. }) {
                of_links.push(event.clone());
            }
            self.world.handle(event);
        }
        for event in of_links {
            self.links.note(event);
        }
        if self.links.up().next().is_some() {
            self.announce();
        }
    }

    /// Prints one line of JSON when clients can first reach the map.
    fn announce(&mut self) {
        if !self.announced {
            self.announced = true;
            let io = if self.links.backend.uses_io_uring() { "uring" } else { "epoll" };
            let name = &self.settings.name;
            let workers = self.settings.worker_count();
            let ready = serde_json::json!({ "name": name, "io": io, "workers": workers });
            fangate_config::announce(ready);
        }
    }

    /// The flush never waits: a link that is too far behind is dropped.
    fn tick(&mut self) -> Result<()> {
        match self.links.backend.flush(self.world.tick()) {
            Err(error @ FlushError::Rejected { .. }) => {
                if !self.status.warned_of_rejection {
                    self.status.warned_of_rejection = true;
                    warn!("{error}");
                }
                Ok(())
            }
            outcome => Ok(outcome?),
        }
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
