//! When a client with streams asks the gateway for an answer, and when it gives up on one.
//!
//! The gateway must acknowledge whatever the client sends on the connection, so a busy client needs
//! no probe. A client that falls quiet probes after a second, while its radio is still awake, and
//! then ever more rarely.

use std::time::Duration;

use fangate_wire::Moment;

/// How long an answer may take, beyond the round trip.
const ANSWER_TIME: Duration = Duration::from_secs(2);
const FIRST_QUIET_PROBE: Duration = Duration::from_secs(1);
/// How often a silent lane is probed while frames flow. That shows the gateway a new address.
const BUSY_LANE_PROBE: Duration = Duration::from_secs(2);
/// The wait between probes of a lane that does not work doubles between these.
const FIRST_LANE_RETRY: Duration = Duration::from_millis(200);
const LONGEST_LANE_RETRY: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(crate) struct Probes {
    heartbeat: Duration,
    /// When stream frames last came or left, on either carrier.
    active: Moment,
    /// When frames or the connection's bytes last came, or the last probe of the connection left.
    checked: Moment,
    /// When the connection last carried something that needs an answer.
    asked: Moment,
    /// Since when an answer has been awaited on the connection. `None` if none is.
    awaited: Option<Moment>,
    lane_probed: Moment,
    lane_retry: Duration,
}

impl Probes {
    pub(crate) fn new(now: Moment, heartbeat: Duration) -> Self {
        Self {
            heartbeat,
            active: now,
            checked: now,
            asked: now,
            awaited: None,
            lane_probed: now,
            lane_retry: FIRST_LANE_RETRY,
        }
    }

    /// Notes that stream frames have arrived. A datagram without frames does not postpone a probe,
    /// since the stream may be stalled on a dead connection.
    #[inline]
    pub(crate) fn note_activity(&mut self, now: Moment) {
        self.active = now;
        self.checked = now;
    }

    /// Notes that bytes have arrived on the connection. `awaits_more` is whether some of what the
    /// client sent there is still unacknowledged.
    #[inline]
    pub(crate) fn note_answer(&mut self, now: Moment, awaits_more: bool) {
        self.checked = now;
        self.awaited = awaits_more.then_some(now);
    }

    #[inline]
    pub(crate) fn note_answer_needed(&mut self, now: Moment) {
        self.asked = now;
        self.awaited.get_or_insert(now);
    }

    /// Moves the wait for an answer by a time in which the caller did not run.
    pub(crate) fn postpone(&mut self, absence: Duration) {
        if let Some(awaited) = &mut self.awaited {
            *awaited += absence;
        }
    }

    /// When the connection counts as dead, unless bytes come.
    pub(crate) fn answer_deadline(&self, round_trip: Option<Duration>) -> Option<Moment> {
        Some(self.awaited? + ANSWER_TIME + round_trip.unwrap_or_default())
    }

    /// When to probe the connection next. A client that cannot resume sends only heartbeats, since
    /// it gains nothing from noticing a dead path early.
    pub(crate) fn next_probe(&self, can_resume: bool) -> Moment {
        let heartbeat = self.asked + self.heartbeat;
        let quiet = self.checked + self.checked.since(self.active).max(FIRST_QUIET_PROBE);
        if can_resume { heartbeat.min(quiet) } else { heartbeat }
    }

    pub(crate) fn note_probe(&mut self, now: Moment) {
        self.checked = now;
        self.asked = now;
    }

    /// When to probe the lane next. `heard` is when the lane's last datagram arrived.
    pub(crate) fn next_lane_probe(&self, is_working: bool, heard: Moment) -> Moment {
        if !is_working {
            return self.lane_probed + self.lane_retry;
        }
        let last = heard.max(self.lane_probed);
        last + if self.active > last { BUSY_LANE_PROBE.min(self.heartbeat) } else { self.heartbeat }
    }

    pub(crate) fn note_lane_probe(&mut self, now: Moment, is_working: bool) {
        self.lane_probed = now;
        self.lane_retry =
            if is_working { FIRST_LANE_RETRY } else { LONGEST_LANE_RETRY.min(2 * self.lane_retry) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_client_soon_probes_no_more_often_than_it_must() {
        let mut probes = Probes::new(Moment::START, Duration::from_secs(8));
        let seconds = [(); 7].map(|()| {
            let now = probes.next_probe(true);
            probes.note_probe(now);
            probes.note_answer(now, false);
            now.since(Moment::START).as_secs()
        });
        assert_eq!(seconds, [1, 2, 4, 8, 16, 24, 32]);
    }
}
