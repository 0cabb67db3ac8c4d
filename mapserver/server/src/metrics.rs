//! The metrics and health that the loop publishes after each tick.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use fangate_map_world::{Stats, StoreReport, World};
use fangate_service::{Histogram, Monitored, Peak, Vitals};
use metrics::{counter, describe_counter, describe_gauge, gauge};

use crate::profile::ProfileMetrics;

/// The profile has up to some hundred rows, so it is not copied in every tick.
const TICKS_PER_PROFILE_COPY: u64 = 30;

#[derive(Clone, Default)]
pub(crate) struct TickMetrics {
    pub stats: Stats,
    pub players: u32,
    pub creatures: u32,
    pub links: usize,
    instances: usize,
    store: StoreReport,
    /// What the rules have counted.
    counts: Vec<(&'static str, u64)>,
    gauges: Vec<(&'static str, f64)>,
    pub longest_tick: Peak,
    is_nats_down: bool,
    busy: Duration,
    durations: Histogram,
}

pub(crate) struct Monitor {
    vitals: Vitals,
    tick_metrics: Mutex<TickMetrics>,
    profile: Mutex<ProfileMetrics>,
}

impl Monitor {
    /// Only the loop has a heartbeat. A tick waits for every worker, so a stuck worker stops it too.
    pub fn new() -> Self {
        Self {
            vitals: Vitals::new(["tick".into()]),
            tick_metrics: Mutex::default(),
            profile: Mutex::default(),
        }
    }

    pub fn note_tick(&self, world: &World, links: usize, is_nats_down: bool, took: Duration) {
        self.vitals.beat(0);
        let mut tick_metrics = self.tick_metrics.lock().unwrap_or_else(PoisonError::into_inner);
        tick_metrics.stats = world.stats();
        tick_metrics.instances = world.instances();
        tick_metrics.store = world.report_store();
        tick_metrics.counts.clear();
        tick_metrics.counts.extend(world.counts());
        tick_metrics.gauges.clear();
        tick_metrics.gauges.extend(world.gauges());
        tick_metrics.links = links;
        tick_metrics.is_nats_down = is_nats_down;
        tick_metrics.players = world.players();
        tick_metrics.creatures = world.creatures();
        tick_metrics.longest_tick.add(crate::stopwatch(), took);
        tick_metrics.busy += took;
        tick_metrics.durations.add(took);
        if tick_metrics.stats.ticks % TICKS_PER_PROFILE_COPY == 1 {
            *self.profile.lock().unwrap_or_else(PoisonError::into_inner) =
                ProfileMetrics::of(world);
        }
    }

    /// Counts the time spent working ahead, which is in no tick's duration but is part of the load.
    pub fn note_work_ahead(&self, took: Duration) {
        self.tick_metrics.lock().unwrap_or_else(PoisonError::into_inner).busy += took;
    }

    pub fn tick_metrics(&self) -> TickMetrics {
        self.tick_metrics.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Monitored for Monitor {
    fn vitals(&self) -> &Vitals {
        &self.vitals
    }

    fn obstacle(&self) -> Option<&'static str> {
        (self.tick_metrics().links == 0).then_some("no gateway is linked")
    }

    fn histograms(&self) -> Vec<(&'static str, &'static str, Histogram)> {
        let help = "How long ticks took, from taking the links' events to the flush.";
        vec![("fangate_map_tick_duration_seconds", help, self.tick_metrics().durations)]
    }

    fn write_metrics(&self, page: &mut String) {
        let profile = self.profile.lock().unwrap_or_else(PoisonError::into_inner).clone();
        profile.write(page).expect("a string takes everything");
    }

    fn record_metrics(&self) {
        let TickMetrics {
            stats,
            players,
            creatures,
            links,
            longest_tick,
            is_nats_down,
            busy,
            instances,
            store,
            counts,
            gauges,
            ..
        } = self.tick_metrics();
        let longest = longest_tick.get().as_secs_f64();
        for (name, help, value) in [
            ("players", "Characters, lingering ones included.", f64::from(players)),
            ("creatures", "Creatures of every kind.", f64::from(creatures)),
            ("links", "Gateways that are linked.", links as f64),
            ("instances", "Instances that are open.", instances as f64),
            (
                "store_down",
                "1 while the store fails or is slow.",
                f64::from(u8::from(store.is_down)),
            ),
            (
                "store_queue",
                "Writes, commits and claims that wait for the store.",
                store.queue as f64,
            ),
            (
                "store_queue_age_seconds",
                "How long the oldest of those has waited.",
                store.age.as_secs_f64(),
            ),
            (
                "nats_down",
                "1 while nats_url is set and new gateways cannot be found.",
                f64::from(u8::from(is_nats_down)),
            ),
            ("longest_tick_seconds", "The longest tick of the last 20 to 40 s.", longest),
        ] {
            describe_gauge!(format!("fangate_map_{name}"), help);
            gauge!(format!("fangate_map_{name}")).set(value);
        }
        describe_counter!("fangate_map_game_total", "What the rules count, by name.");
        for (name, count) in counts {
            counter!("fangate_map_game_total", "name" => name).absolute(count);
        }
        describe_gauge!("fangate_map_game_value", "The rules' gauges, by name.");
        for (name, value) in gauges {
            gauge!("fangate_map_game_value", "name" => name).set(value);
        }
        let ticks = (
            "tick_ns",
            "Nanoseconds that ticks took, with their work ahead.",
            busy.as_nanos() as u64,
        );
        for (name, help, value) in stats.counters().chain([ticks]) {
            let (name, value) = match name.strip_suffix("_ns") {
                Some(name) => (format!("fangate_map_{name}_seconds_total"), value / 1_000_000_000),
                None => (format!("fangate_map_{name}_total"), value),
            };
            describe_counter!(name.clone(), help.replace("Nanoseconds", "Seconds"));
            counter!(name).absolute(value);
        }
    }
}
