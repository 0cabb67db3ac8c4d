//! The time of day, for what other hosts read, and the time for which a thread did not run.

use std::time::{Duration, UNIX_EPOCH};

use fangate_gateway_core::Moment;

/// The time since 1970, or zero on a clock that is set before that.
pub(crate) fn wall_time() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// A thread that is later than this has been absent. Less is the ordinary cost of a turn.
const TOLERATED_LATENESS: Duration = Duration::from_millis(50);

/// Notices when a thread did not run: the process was stopped, the machine was paused or starved,
/// or the thread was paused for an upgrade.
pub(crate) struct AbsenceDetector {
    last_seen: Moment,
    /// How long the thread meant to sleep after that.
    planned_sleep: Duration,
}

impl AbsenceDetector {
    pub(crate) fn new(now: Moment) -> Self {
        Self { last_seen: now, planned_sleep: Duration::ZERO }
    }

    pub(crate) fn plan_sleep(&mut self, timeout: Duration) {
        self.planned_sleep = timeout;
    }

    /// Notes that the thread runs, and returns how long it was absent, if it was. An absence may
    /// have begun at any point of a sleep, so it includes the sleep. The tolerance is subtracted,
    /// so that deadlines come nearer even if every turn is late.
    #[inline]
    pub(crate) fn observe(&mut self, now: Moment) -> Option<Duration> {
        let gap = now.since(self.last_seen);
        let planned_sleep = std::mem::take(&mut self.planned_sleep);
        self.last_seen = now;
        (gap > planned_sleep + TOLERATED_LATENESS).then(|| gap - TOLERATED_LATENESS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_time_beyond_a_planned_sleep_makes_an_absence() {
        let millis = Duration::from_millis;
        let mut absence_detector = AbsenceDetector::new(Moment::START);
        absence_detector.plan_sleep(millis(250));
        assert_eq!(absence_detector.observe(Moment::START + millis(260)), None);
        assert_eq!(absence_detector.observe(Moment::START + millis(520)), Some(millis(210)));
        absence_detector.plan_sleep(millis(250));
        assert_eq!(absence_detector.observe(Moment::START + millis(26_520)), Some(millis(25_950)));
    }
}
