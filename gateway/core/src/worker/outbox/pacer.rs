//! Decides when clients may be flushed.
//!
//! A worker that has time sends at once. One that cannot keep up needs no timer either: its clients
//! wait their turn, and each send carries whatever gathered meanwhile. That leaves two reasons to
//! wait on purpose: the rest of a backend's tick is still coming, or other threads need the core.

use std::time::Duration;

use fangate_wire::session::CpuShortage;

use crate::{Limits, Moment};

/// The longest that sends wait for the rest of a tick, so that a slow link or a flood of commands
/// delays nobody by more.
const MAX_HOLD: Duration = Duration::from_millis(4);
/// A worker that waits for a core for more than this share of the time is sharing it.
const SHARED_CORE_WAIT: f64 = 0.1;
/// The share of the time that a worker aims to run or wait in, on a core that it shares.
const SHARED_CORE_DEMAND: f64 = 0.7;
/// A worker that runs or waits for more than this share of the time has none to spare.
const FULL_DEMAND: f64 = 0.9;
/// The shortest interval that saves any sends. The interval for a shared core starts here, and
/// drops to zero once it would be shorter.
const MIN_USEFUL_INTERVAL: Duration = Duration::from_millis(5);

/// How a worker's thread spent the time since its last report. Each field is a share of that time,
/// from 0 to 1.
#[derive(Debug, Clone, Copy)]
pub struct Load {
    /// The share in which the thread ran on a core.
    pub ran: f64,
    /// The share in which the thread was ready to run, while the core ran something else.
    pub waited: f64,
}

#[derive(Debug, Default)]
pub(super) struct Pacer {
    /// The interval between sends that leaves time for the other threads on this core. It is zero
    /// while the worker has a core to itself.
    shared_core_interval: Duration,
    /// While a backend's tick is unfinished, the moment at which sends stop waiting for the rest of
    /// it.
    hold_ends: Option<Moment>,
    /// Whether an upgrade waits for the queues to empty.
    is_settling: bool,
    /// The share of the time in which the worker ran or waited for a core, from the last [`Load`].
    demand: f64,
}

impl Pacer {
    /// The least time between two sends to one client.
    pub(super) fn interval(&self, limits: &Limits) -> Duration {
        if self.is_settling {
            return Duration::ZERO;
        }
        self.shared_core_interval.min(limits.max_flush_interval).max(limits.flush_interval)
    }

    /// Sends are most of a worker's cost, and their number is inverse to the interval. So on a
    /// shared core, scaling the interval by the demand steers the demand toward its aim.
    pub(super) fn handle_load(&mut self, load: Load, limits: &Limits) {
        let demand = load.ran + load.waited;
        self.demand = demand;
        let factor = if load.waited <= SHARED_CORE_WAIT {
            0.5
        } else if demand > 0.95 {
            2.0
        } else {
            (demand / SHARED_CORE_DEMAND).max(0.5)
        };
        let scaled = self.shared_core_interval.max(limits.flush_interval).mul_f64(factor);
        self.shared_core_interval = if factor > 1.0 {
            scaled.max(MIN_USEFUL_INTERVAL).min(limits.max_flush_interval)
        } else if scaled >= MIN_USEFUL_INTERVAL {
            scaled
        } else {
            Duration::ZERO
        };
    }

    /// A worker that fills a core of its own is only busy. It must keep its lanes, since with AF_XDP
    /// they are its cheapest way to send.
    #[inline]
    pub(super) fn cpu_shortage(&self) -> Option<CpuShortage> {
        if self.shared_core_interval.is_zero() {
            (self.demand > FULL_DEMAND).then_some(CpuShortage::Busy)
        } else {
            Some(CpuShortage::Overloaded)
        }
    }

    /// Notes whether some backend's commands are still arriving or waiting to run.
    pub(super) fn set_tick_unfinished(&mut self, now: Moment, is_unfinished: bool) {
        if is_unfinished {
            self.hold_ends.get_or_insert(now + MAX_HOLD);
        } else {
            self.hold_ends = None;
        }
    }

    /// No client has its turn before this moment.
    pub(super) fn earliest_flush(&self) -> Moment {
        self.hold_ends.filter(|_| !self.is_settling).unwrap_or(Moment::START)
    }

    pub(super) fn is_settling(&self) -> bool {
        self.is_settling
    }

    pub(super) fn set_settling(&mut self, is_settling: bool) {
        self.is_settling = is_settling;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FULL_AND_ALONE: Load = Load { ran: 0.98, waited: 0.02 };
    const FULL_AND_SHARED: Load = Load { ran: 0.5, waited: 0.5 };

    fn millis(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    /// The interval in milliseconds after each of `loads`.
    fn intervals(least: u64, loads: &[Load]) -> Vec<u128> {
        let limits = Limits {
            flush_interval: millis(least),
            max_flush_interval: millis(50),
            ..Limits::for_tests(1)
        };
        let mut pacer = Pacer::default();
        let after = |&load| {
            pacer.handle_load(load, &limits);
            pacer.interval(&limits).as_millis()
        };
        loads.iter().map(after).collect()
    }

    #[test]
    fn a_worker_with_its_own_core_never_waits_on_purpose() {
        assert_eq!(intervals(0, &[FULL_AND_ALONE; 3]), [0, 0, 0]);
    }

    #[test]
    fn a_light_load_on_a_busy_host_is_sent_at_once() {
        assert_eq!(intervals(0, &[Load { ran: 0.1, waited: 0.3 }; 3]), [0, 0, 0]);
    }

    #[test]
    fn a_shared_core_stretches_the_interval_until_it_is_free_again() {
        let loads = [[FULL_AND_SHARED; 6], [FULL_AND_ALONE; 6]].concat();
        assert_eq!(intervals(0, &loads), [5, 10, 20, 40, 50, 50, 25, 12, 6, 0, 0, 0]);
    }

    #[test]
    fn a_full_worker_is_busy_on_its_own_core_and_overloaded_on_a_shared_one() {
        let loads = [Load { ran: 0.1, waited: 0.3 }, FULL_AND_ALONE, FULL_AND_SHARED];
        let limits = Limits { max_flush_interval: millis(50), ..Limits::for_tests(1) };
        let shortages = loads.map(|load| {
            let mut pacer = Pacer::default();
            pacer.handle_load(load, &limits);
            pacer.cpu_shortage()
        });
        assert_eq!(shortages, [None, Some(CpuShortage::Busy), Some(CpuShortage::Overloaded)]);
    }

    #[test]
    fn the_interval_is_never_below_the_setting() {
        assert_eq!(intervals(16, &[FULL_AND_SHARED, FULL_AND_ALONE, FULL_AND_ALONE]), [32, 16, 16]);
    }

    #[test]
    fn a_tick_that_never_ends_holds_sends_once() {
        let mut pacer = Pacer::default();
        for elapsed in 0..100 {
            pacer.set_tick_unfinished(Moment::START + millis(elapsed), true);
            assert_eq!(pacer.earliest_flush(), Moment::START + MAX_HOLD);
        }
        pacer.set_tick_unfinished(Moment::START + millis(100), false);
        assert_eq!(pacer.earliest_flush(), Moment::START);
    }
}
