//! One stretch of steady load, and what came of it.

use std::time::Duration;

use super::tally::Faults;
use crate::report::short;

/// The points of a latency distribution, as the share of deliveries that were slower.
pub(crate) const TAILS: [f64; 10] = [0.9, 0.75, 0.5, 0.25, 0.1, 0.03, 0.01, 0.003, 0.001, 0.0001];

pub(crate) const FULL_CORE: f64 = 0.93;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Plan {
    pub(crate) publishes_per_second: u64,
    pub(crate) warm_up: Duration,
    pub(crate) duration: Duration,
    pub(crate) bound: Duration,
    /// Whether to give up once the bound cannot be kept, as a search does.
    pub(crate) may_give_up: bool,
    /// The publisher gathers this many ticks before it sends them.
    pub(crate) batch_ticks: u32,
}

#[derive(Debug, Clone, Default, serde::Serialize)]
pub(crate) struct Step {
    /// The load that was offered.
    pub(crate) deliveries_per_second: f64,
    pub(crate) batch_ticks: u32,
    pub(crate) delivered: u64,
    /// Whether every message arrived, with p99 within the bound.
    pub(crate) held: bool,
    /// Whether the step was given up with messages still on their way.
    pub(crate) abandoned: bool,
    /// Whether the step ended because deliveries had stopped arriving.
    pub(crate) stalled: bool,
    #[serde(flatten)]
    pub(crate) faults: Faults,
    pub(crate) p50_ms: f64,
    pub(crate) p99_ms: f64,
    pub(crate) max_ms: f64,
    #[serde(skip)]
    pub(crate) tails_ms: [f64; TAILS.len()],
    /// The server's CPU use, in cores. `None` for a target, whose process cannot be measured.
    pub(crate) server_cpu: Option<f64>,
    pub(crate) generator_cpu: f64,
    /// The longest that bytes waited for the generator to read them.
    pub(crate) generator_lag_ms: f64,
    /// Whether the generator was out of CPU while the server was not, or made a large part of
    /// the latency itself.
    pub(crate) generator_saturated: bool,
}

impl Step {
    pub(crate) fn server_ns_per_delivery(&self) -> Option<f64> {
        self.server_cpu.map(|cores| cores * 1e9 / self.deliveries_per_second)
    }

    /// Which side ran out, if this step did not hold.
    pub(crate) fn bottleneck(&self) -> &'static str {
        match self.server_cpu {
            _ if !self.generator_saturated => "server",
            Some(FULL_CORE..) => "both",
            _ => "generator",
        }
    }

    pub(crate) fn verdict(&self) -> &'static str {
        match self {
            Self { held: true, .. } => "held",
            Self { faults, .. } if faults.closed > 0 => "closed clients",
            Self { faults, .. } if !faults.of_messages().is_empty() => "faulty",
            _ if self.bottleneck() == "both" => "too late (both)",
            Self { generator_saturated: true, .. } => "too late (generator)",
            _ => "too late",
        }
    }

    /// Describes the faults that make a run fail whatever its latency, if there are any.
    pub(crate) fn failures(&self, system: &str) -> Option<String> {
        let mut faults = self.faults.of_messages();
        if let Some(why) = self.faults.first_close.as_ref().filter(|_| !self.abandoned) {
            faults.push(format!("{} clients closed, the first with {why}", self.faults.closed));
        } else if self.stalled && self.faults.lost > 0 {
            faults.push("the server stalled or dropped the last messages".into());
        }
        let load = short(self.deliveries_per_second);
        (!faults.is_empty()).then(|| format!("{system} at {load}/s: {}", faults.join(", ")))
    }

    pub(crate) const HEADER: [&str; 10] = [
        "system",
        "deliveries/s",
        "p50 ms",
        "p99 ms",
        "max ms",
        "server CPU",
        "ns/delivery",
        "generator CPU",
        "lost",
        "verdict",
    ];

    pub(crate) fn cells(&self, system: &str) -> [String; 10] {
        let plain = |time: f64| if time < 999.0 { short(time) } else { format!("{time:.0}") };
        let percent = |cores: f64| format!("{:.0}%", cores * 100.0);
        [
            system.into(),
            short(self.deliveries_per_second),
            plain(self.p50_ms),
            plain(self.p99_ms),
            plain(self.max_ms),
            self.server_cpu.map_or("-".into(), percent),
            self.server_ns_per_delivery().map_or("-".into(), plain),
            percent(self.generator_cpu),
            self.faults.lost.to_string(),
            self.verdict().into(),
        ]
    }

    /// Shows the step on standard error, as progress.
    pub(crate) fn announce(&self, system: &str) {
        let [_, load, _, p99, _, server, _, generator, _, verdict] = self.cells(system);
        let batch = match self.batch_ticks {
            ..=1 => String::new(),
            ticks => format!(", {ticks} ticks joined"),
        };
        eprintln!(
            "{system:>17} {load:>6}/s  p99 {p99:>5} ms  server {server:>4}  generator {generator:>4}  {verdict}{batch}"
        );
    }
}

pub(crate) fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
