//! Works out how far a gateway is behind with one link's commands.
//!
//! The sockets and the gateway's inboxes hold seconds of commands before the link's own queue grows.
//! So probes travel among the commands, and the gateway echoes each once it has got that far.

use std::collections::VecDeque;
use std::time::Duration;

use fangate_wire::link::FromBackend;
use tokio::time::Instant;

pub(crate) const REPORT_PERIOD: Duration = Duration::from_millis(250);
/// A link is behind once its commands are this late.
const TOLERATED_DELAY: Duration = Duration::from_millis(200);
const PROBE_INTERVAL: Duration = Duration::from_millis(100);
/// A gateway leaves echoes out while its backend does not read, so a probe is not awaited for ever.
const PROBE_LIFETIME: Duration = Duration::from_secs(10);

#[derive(Debug)]
struct Probe {
    number: u64,
    sent: Instant,
    echoes: u32,
}

#[derive(Debug, Default)]
pub(crate) struct LinkMeter {
    /// Whether the gateway answers probes. Without them, only a write that blocks shows a delay.
    has_probes: bool,
    /// The oldest first.
    unanswered: VecDeque<Probe>,
    last_number: u64,
    next_probe: Option<Instant>,
    least_round_trip: Option<Duration>,
    writing_since: Option<Instant>,
}

impl LinkMeter {
    pub(crate) fn new(has_probes: bool) -> Self {
        Self { has_probes, ..Self::default() }
    }

    /// Notes that `frames` are about to be written, and appends a probe if one is due.
    pub(crate) fn begin_write(&mut self, now: Instant, frames: &mut Vec<u8>) {
        self.writing_since = Some(now);
        if self.has_probes && self.next_probe.is_none_or(|due| now >= due) {
            self.next_probe = Some(now + PROBE_INTERVAL);
            self.last_number += 1;
            self.unanswered.push_back(Probe { number: self.last_number, sent: now, echoes: 0 });
            FromBackend::Probe { probe: self.last_number }.encode(frames);
        }
    }

    pub(crate) fn end_write(&mut self) {
        self.writing_since = None;
    }

    pub(crate) fn take_echo(&mut self, now: Instant, number: u64, parts: u32) {
        let Some(index) = self.unanswered.iter().position(|it| it.number == number) else { return };
        let probe = &mut self.unanswered[index];
        probe.echoes += 1;
        if probe.echoes >= parts {
            let round_trip = now - probe.sent;
            let least = self.least_round_trip.get_or_insert(round_trip);
            *least = round_trip.min(*least);
            self.unanswered.drain(..=index);
        }
    }

    /// How late the commands are, if the link is behind.
    pub(crate) fn lag(&mut self, now: Instant) -> Option<Duration> {
        self.unanswered.retain(|probe| now - probe.sent < PROBE_LIFETIME);
        let probed = self.unanswered.front().map(|probe| probe.sent);
        let oldest = probed.into_iter().chain(self.writing_since).min()?;
        let delay = (now - oldest).saturating_sub(self.least_round_trip.unwrap_or_default());
        (delay > TOLERATED_DELAY).then_some(delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    /// Returns whether the write had a probe.
    fn write(meter: &mut LinkMeter, now: Instant) -> bool {
        let mut frames = Vec::new();
        meter.begin_write(now, &mut frames);
        meter.end_write();
        !frames.is_empty()
    }

    #[test]
    fn a_link_is_behind_until_its_slowest_worker_has_answered() {
        let start = Instant::now();
        let mut meter = LinkMeter::new(true);
        assert!(write(&mut meter, start));
        meter.take_echo(start + millis(1), 1, 2);
        assert_eq!(meter.lag(start + millis(900)), Some(millis(900)));
        meter.take_echo(start + millis(901), 1, 2);
        assert_eq!(meter.lag(start + millis(902)), None);
    }

    #[test]
    fn a_distant_gateway_is_not_behind() {
        let start = Instant::now();
        let mut meter = LinkMeter::new(true);
        write(&mut meter, start);
        meter.take_echo(start + millis(300), 1, 1);
        write(&mut meter, start + millis(1000));
        assert_eq!(meter.lag(start + millis(1350)), None);
        assert_eq!(meter.lag(start + millis(1600)), Some(millis(300)));
    }

    #[test]
    fn a_later_answer_settles_a_probe_whose_echo_was_left_out() {
        let start = Instant::now();
        let mut meter = LinkMeter::new(true);
        assert_eq!(
            [0, 50, 100].map(|ms| write(&mut meter, start + millis(ms))),
            [true, false, true]
        );
        meter.take_echo(start + millis(101), 2, 1);
        assert_eq!(meter.lag(start + millis(5000)), None);
    }

    #[test]
    fn a_gateway_without_probes_is_sent_none_and_is_behind_while_a_write_blocks() {
        let start = Instant::now();
        let mut meter = LinkMeter::new(false);
        assert!(!write(&mut meter, start));
        assert_eq!(meter.lag(start + millis(1000)), None);
        meter.begin_write(start + millis(1000), &mut Vec::new());
        assert_eq!(meter.lag(start + millis(1500)), Some(millis(500)));
    }
}
