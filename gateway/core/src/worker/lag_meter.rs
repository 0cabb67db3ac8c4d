//! Works out how far one client is behind, from four samples a second of what has reached it.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Moment;

/// A client is behind once its messages are this late. A client may hold an acknowledgement back
/// for 250 ms, and the rest is for jitter.
const TOLERATED_DELAY: Duration = Duration::from_millis(350);
/// The samples that are kept, which cover 4 s. A longer delay on the path is reported as that.
const MAX_SAMPLES: usize = 17;
/// Acknowledgements come in lumps, so a rate is measured over at least this many periods.
const RATE_PERIODS: usize = 4;
/// The path's own round trip is the least of this period and the one before, so that a longer route
/// is not taken for a queue for ever.
const MIN_RTT_PERIOD: Duration = Duration::from_secs(30);
/// A geostationary satellite's round trip is below this, so any more is a queue.
const MAX_PATH_RTT: Duration = Duration::from_millis(800);
/// Assumed for a client whose acknowledgements have no echo.
const UNKNOWN_PATH_RTT: Duration = Duration::from_millis(100);

/// How far a carrier has come.
#[derive(Debug, Clone, Copy)]
pub(super) struct Progress {
    /// All that it has been given.
    pub(super) sent_bytes: u64,
    /// This can exceed `sent_bytes`, since a socket outlives a live upgrade and that count does not.
    pub(super) unacknowledged_bytes: usize,
    pub(super) round_trip: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Lag {
    /// Beyond the path's own round trip.
    pub(super) delay: Duration,
    /// 0 if the path has stalled.
    pub(super) bytes_per_second: u32,
}

#[derive(Debug, Clone, Copy)]
struct Sample {
    time: Moment,
    sent: i64,
    arrived: i64,
    backlog_bytes: usize,
}

#[derive(Debug, Default)]
pub(super) struct LagMeter {
    /// The newest first.
    samples: VecDeque<Sample>,
    /// The least round trip of this period, and of the one before.
    least_rtts: [Option<Duration>; 2],
    rtt_period_end: Moment,
}

impl LagMeter {
    /// Takes a sample, and returns the lag if the client is behind.
    pub(super) fn measure(
        &mut self,
        now: Moment,
        progress: Progress,
        backlog_bytes: usize,
    ) -> Option<Lag> {
        let sent = progress.sent_bytes as i64;
        let arrived = sent - progress.unacknowledged_bytes as i64;
        self.samples.truncate(MAX_SAMPLES - 1);
        self.samples.reserve_exact(MAX_SAMPLES - self.samples.len());
        self.samples.push_front(Sample { time: now, sent, arrived, backlog_bytes });
        let path_rtt = self.update_path_rtt(now, progress.round_trip);

        // The oldest byte that has not arrived was sent no later than this many periods ago.
        let on_path = self.samples.iter().rposition(|sample| sample.sent > arrived).unwrap_or(0);
        let bytes_per_second = self.delivery_rate(on_path.max(RATE_PERIODS));
        let age = |periods: usize| now.since(self.samples[periods].time);
        let delay = if bytes_per_second > 0 {
            // A backlog that only one sample has seen is a burst, which a fast path takes at once.
            let lasting_backlog = backlog_bytes.min(self.samples[1].backlog_bytes);
            age(on_path) + Duration::from_secs(lasting_backlog as u64) / bytes_per_second
        } else {
            // A client that lets its window run out has acknowledged all, and only a backlog shows it.
            let with_backlog = self.samples.iter().take_while(|it| it.backlog_bytes > 0).count();
            age(on_path.max(with_backlog.saturating_sub(1)))
        };
        let delay = delay.saturating_sub(path_rtt);
        (delay > TOLERATED_DELAY).then_some(Lag { delay, bytes_per_second })
    }

    /// Whether all has arrived, and nothing was sent in the last period.
    pub(super) fn is_idle(&self) -> bool {
        let newest = self.samples[0];
        let has_sent_nothing = self.samples.get(1).is_some_and(|it| it.sent == newest.arrived);
        has_sent_nothing && newest.backlog_bytes == 0
    }

    /// The bytes a second that arrived in so many periods, or in as many as there are.
    fn delivery_rate(&self, periods: usize) -> u32 {
        let before = |periods: usize| self.samples[periods.min(self.samples.len() - 1)];
        let (start, end) = (before(periods), before(0));
        // A stall must be told from a narrow path at once. Far behind, a period without an
        // acknowledgement is common, and says less.
        let stall_periods = if periods > RATE_PERIODS { 2 } else { 1 };
        if end.arrived <= before(stall_periods).arrived {
            return 0;
        }
        ((end.arrived - start.arrived) as f64 / end.time.since(start.time).as_secs_f64()) as u32
    }

    fn update_path_rtt(&mut self, now: Moment, round_trip: Option<Duration>) -> Duration {
        let [current, previous] = &mut self.least_rtts;
        if now >= self.rtt_period_end {
            *previous = current.take();
            self.rtt_period_end = now + MIN_RTT_PERIOD;
        }
        *current = current.iter().copied().chain(round_trip).min();
        let least = self.least_rtts.into_iter().flatten().min();
        least.unwrap_or(UNKNOWN_PATH_RTT).min(MAX_PATH_RTT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A path with an endless buffer, whose client acknowledges as late as it may.
    struct Path {
        rtt_ms: usize,
        /// The bytes that are offered, and that the path can carry, in each millisecond.
        offered: fn(usize) -> u64,
        capacity: fn(usize) -> u64,
    }

    impl Path {
        /// Each report of ten seconds, with its time in milliseconds.
        fn reports(&self) -> Vec<(usize, Lag)> {
            let mut meter = LagMeter::default();
            let mut sent_bytes = 0;
            let mut arrived = vec![0];
            let mut reports = Vec::new();
            for ms in 1..=10_000 {
                sent_bytes += (self.offered)(ms);
                arrived.push(sent_bytes.min(arrived[ms - 1] + (self.capacity)(ms)));
                if ms % 250 == 0 {
                    let acknowledged = arrived[ms.saturating_sub(self.rtt_ms + 249)];
                    let progress = Progress {
                        sent_bytes,
                        unacknowledged_bytes: (sent_bytes - acknowledged) as usize,
                        round_trip: Some(Duration::from_millis(self.rtt_ms as u64)),
                    };
                    let now = Moment::START + Duration::from_millis(ms as u64);
                    reports.extend(meter.measure(now, progress, 0).map(|lag| (ms, lag)));
                }
            }
            reports
        }
    }

    #[test]
    fn a_long_path_that_keeps_up_is_not_behind() {
        for rtt_ms in [1, 80, 300, 700] {
            assert_eq!(Path { rtt_ms, offered: |_| 60, capacity: |_| 64 }.reports(), []);
        }
    }

    #[test]
    fn a_narrow_path_is_reported_within_a_second_and_with_its_rate() {
        let offered = |ms| if ms < 2000 { 10 } else { 56 };
        let reports = Path { rtt_ms: 40, offered, capacity: |_| 16 }.reports();
        assert!((2001..=3000).contains(&reports[0].0), "{reports:?}");
        assert!(reports[3..].iter().all(|(_, lag)| lag.bytes_per_second == 16_000), "{reports:?}");
        assert!(reports.is_sorted_by_key(|(_, lag)| lag.delay));
    }

    #[test]
    fn a_stall_has_no_rate_and_its_reports_end_with_it() {
        let capacity = |ms| if (2000..5000).contains(&ms) { 0 } else { 10_000 };
        let reports = Path { rtt_ms: 40, offered: |_| 56, capacity }.reports();
        assert!(reports[1..].iter().all(|(_, lag)| lag.bytes_per_second == 0), "{reports:?}");
        assert!((5000..=5250).contains(&reports.last().unwrap().0));
    }

    #[test]
    fn a_client_that_has_let_its_window_run_out_is_behind() {
        let mut meter = LagMeter::default();
        let progress = Progress { sent_bytes: 9000, unacknowledged_bytes: 0, round_trip: None };
        let delays = [0, 250, 500].map(|ms| {
            let lag = meter.measure(Moment::START + Duration::from_millis(ms), progress, 100);
            assert!(!meter.is_idle());
            lag.map(|lag| lag.delay.as_millis())
        });
        assert_eq!(delays, [None, None, Some(400)]);
    }

    #[test]
    fn a_backlog_counts_once_it_lasts() {
        let mut meter = LagMeter::default();
        let delays = [0, 800_000, 800_000].into_iter().zip(1..).map(|(backlog_bytes, period)| {
            let sent_bytes = 100_000 * period;
            let progress = Progress { sent_bytes, unacknowledged_bytes: 1000, round_trip: None };
            let now = Moment::START + Duration::from_millis(250 * period);
            meter.measure(now, progress, backlog_bytes).map(|lag| lag.delay.as_secs())
        });
        assert_eq!(delays.collect::<Vec<_>>(), [None, None, Some(1)]);
    }
}
