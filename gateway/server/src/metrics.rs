//! The counters that each thread publishes, and the metrics and readiness that are derived from
//! them.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fangate_cluster::State;
use fangate_gateway_core::{Counter, Counters, Limits, SocketBudget};
use fangate_service::{Histogram, Monitored, Vitals};
use fangate_wire::Reason;
use metrics::{counter, describe_counter, describe_gauge, gauge};

use crate::token::TrustedKeys;

#[derive(Default)]
struct ThreadSample {
    counters: Counters,
    cpu_time: Duration,
    longest_turn: Duration,
}

/// What each thread last published: the lobby, the hub, then the workers.
pub(crate) struct Metrics {
    pub(crate) vitals: Vitals,
    pub(crate) socket_budget: SocketBudget,
    samples: Vec<Mutex<ThreadSample>>,
    /// What the thread that talks to NATS counts.
    nats: Mutex<Counters>,
    provider_keys: Mutex<Vec<Arc<TrustedKeys>>>,
    max_clients: AtomicUsize,
    memory_budget: AtomicUsize,
    is_draining: AtomicBool,
    last_change_failed: AtomicBool,
}

impl Metrics {
    pub(crate) fn new(limits: &Limits, socket_budget: SocketBudget) -> Self {
        let workers = (0..limits.workers).map(|index| format!("worker-{index}"));
        let metrics = Self {
            vitals: Vitals::new(["lobby".into(), "hub".into()].into_iter().chain(workers)),
            socket_budget,
            samples: (0..limits.workers + 2).map(|_| Mutex::default()).collect(),
            nats: Mutex::default(),
            provider_keys: Mutex::default(),
            max_clients: AtomicUsize::default(),
            memory_budget: AtomicUsize::default(),
            is_draining: AtomicBool::default(),
            last_change_failed: AtomicBool::default(),
        };
        metrics.note_limits(limits);
        metrics
    }

    pub(crate) fn note_limits(&self, limits: &Limits) {
        self.max_clients.store(limits.max_clients, Relaxed);
        self.memory_budget.store(limits.memory_budget, Relaxed);
    }

    pub(crate) fn note_provider_keys(&self, keys: Vec<Arc<TrustedKeys>>) {
        *self.provider_keys.lock().unwrap_or_else(PoisonError::into_inner) = keys;
    }

    /// How many key sets meet `condition`.
    fn count_key_sets(&self, condition: impl Fn(&TrustedKeys) -> bool) -> usize {
        let sets = self.provider_keys.lock().unwrap_or_else(PoisonError::into_inner);
        sets.iter().filter(|keys| condition(keys)).count()
    }

    pub(crate) fn note_change(&self, succeeded: bool) {
        self.last_change_failed.store(!succeeded, Relaxed);
    }

    pub(crate) fn note_drain(&self) {
        self.is_draining.store(true, Relaxed);
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.is_draining.load(Relaxed)
    }

    /// Stores a thread's counters. If a scrape holds the lock, the sample is skipped, because a
    /// worker must not wait and will publish again soon.
    pub(crate) fn publish(
        &self,
        thread: usize,
        counters: &Counters,
        cpu_time: Duration,
        longest_turn: Duration,
    ) {
        self.vitals.beat(thread);
        if let Ok(mut sample) = self.samples[thread].try_lock() {
            sample.counters.clone_from(counters);
            sample.cpu_time = cpu_time;
            sample.longest_turn = longest_turn;
        }
    }

    fn samples(&self) -> impl Iterator<Item = MutexGuard<'_, ThreadSample>> {
        self.samples.iter().map(|sample| sample.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn sum(&self, counter: Counter) -> u64 {
        let of_nats = self.count(|counters| counters[counter]);
        self.samples().map(|sample| sample.counters[counter]).sum::<u64>() + of_nats
    }

    /// Runs `change` on the NATS thread's counters, which belong to no node.
    pub(crate) fn count<T>(&self, change: impl FnOnce(&mut Counters) -> T) -> T {
        change(&mut self.nats.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn worker_busy_times(&self) -> Vec<Duration> {
        self.samples().skip(2).map(|sample| sample.cpu_time).collect()
    }

    /// How many clients fit, by `max_clients` and by the limit on descriptors.
    fn client_capacity(&self) -> usize {
        self.max_clients.load(Relaxed).min(self.socket_budget.clients)
    }

    pub(crate) fn state(&self) -> State {
        if self.is_draining() {
            State::Draining
        } else if self.sum(Counter::Links) == 0 {
            State::NoBackends
        } else if self.count_key_sets(TrustedKeys::is_empty) > 0 {
            State::NoKeys
        } else if self.sum(Counter::Clients) >= self.client_capacity() as u64 {
            State::Full
        } else {
            State::Ready
        }
    }

    fn record(&self, counter: Counter, name: &'static str, help: &'static str) {
        if !name.ends_with("_total") {
            describe_gauge!(name, help);
            return gauge!(name).set(self.sum(counter) as f64);
        }
        describe_counter!(name, help);
        if !counter.is_split_by_reason() {
            return counter!(name).absolute(self.sum(counter));
        }
        for reason in Reason::ALL.iter().copied().chain(Reason::custom(0, false)) {
            let count =
                self.samples().map(|sample| sample.counters.for_reason(counter, reason)).sum();
            counter!(name, "reason" => reason.name()).absolute(count);
        }
    }

    fn record_threads(&self) {
        let cpu = "fangate_thread_cpu_seconds_total";
        let turn = "fangate_longest_turn_seconds";
        describe_counter!(cpu, "CPU time of each thread that serves sockets.");
        describe_gauge!(turn, "Each thread's longest turn of its loop in the last 20 to 40 s.");
        for (number, sample) in self.samples().enumerate() {
            let thread = [("thread", self.vitals.name(number).to_owned())];
            counter!(cpu, &thread).absolute(sample.cpu_time.as_secs());
            gauge!(turn, &thread).set(sample.longest_turn);
        }
    }
}

impl Monitored for Metrics {
    fn vitals(&self) -> &Vitals {
        &self.vitals
    }

    fn obstacle(&self) -> Option<&'static str> {
        match self.state() {
            State::Draining => Some("draining"),
            State::NoBackends => Some("no backend is linked"),
            State::NoKeys => Some("a key set of token_jwks has no usable key"),
            State::Full if self.client_capacity() < self.max_clients.load(Relaxed) => {
                Some("the limit on descriptors is reached")
            }
            State::Full => Some("max_clients is reached"),
            _ => None,
        }
    }

    fn histograms(&self) -> Vec<(&'static str, &'static str, Histogram)> {
        let mut round_trips = Histogram::default();
        let mut flush_delays = Histogram::default();
        for sample in self.samples() {
            round_trips += &sample.counters.round_trips;
            flush_delays += &sample.counters.flush_delays;
        }
        vec![
            (
                "fangate_round_trip_seconds",
                "Round trips to clients that can resume or have a lane.",
                round_trips,
            ),
            (
                "fangate_flush_delay_seconds",
                "For each send to a client, how long its oldest message had been with its worker beyond its wait.",
                flush_delays,
            ),
        ]
    }

    fn record_metrics(&self) {
        for &(counter, name, help) in Counter::TABLE.iter() {
            self.record(counter, name, help);
        }
        self.record_threads();
        let failed = self.last_change_failed.load(Relaxed).into();
        for (name, value, help) in [
            ("fangate_max_clients", self.max_clients.load(Relaxed), "The setting max_clients."),
            (
                "fangate_client_capacity",
                self.client_capacity(),
                "max_clients, or fewer if the limit on descriptors leaves room for fewer.",
            ),
            (
                "fangate_memory_budget_bytes",
                self.memory_budget.load(Relaxed),
                "The setting memory_budget.",
            ),
            (
                "fangate_failing_key_sets",
                self.count_key_sets(|keys| keys.problem().is_some()),
                "Key sets of token_jwks whose last refresh failed.",
            ),
            ("fangate_last_change_failed", failed, "1 if the last reload or upgrade failed."),
        ] {
            describe_gauge!(name, help);
            gauge!(name).set(value as f64);
        }
    }
}
