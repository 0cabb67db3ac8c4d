//! Congestion control: how many bytes a second each client may be sent, from the reports that it or
//! its link is behind.
//!
//! Each such path has a [`Controller`], which goes through these phases:
//!
//! | Phase | Lasts | The limit |
//! |---|---|---|
//! | draining | while reports come | falls below the safe rate for as long as the delay grows |
//! | holding | 2 s, and twice as long after each probe that failed | returns to the safe rate, and stays |
//! | probing | until the next report, or until the limit is lifted | rises slowly |
//!
//! A path shows that it has widened only by carrying more, so there is no recovery without probing.

use std::collections::BTreeMap;
use std::time::Duration;

use fangate_backend::{Handle, LinkId};

/// No limit is lower than this, in bytes a second.
const MIN_LIMIT: f32 = 2048.0;
/// Stands in for `client_budget` on a map that has none.
const NOMINAL_BUDGET: u32 = 256 << 10;
/// Reports come four times a second, so a path has caught up if none has come for this long.
const REPORT_GAP: Duration = Duration::from_millis(600);
/// A delay has changed if it differs from the last by this much.
const DELAY_STEP: Duration = Duration::from_millis(100);
/// A path that carries nothing says nothing of its rate, and is left alone until it is this late.
const LONG_DELAY: Duration = Duration::from_secs(2);

/// The safe rate, as a share of what a client's path was seen to carry.
const SHARE_OF_MEASURED: f32 = 0.9;
/// The safe rate is also at most this share of the limit that proved too high, since other traffic
/// may share the path.
const CLIENT_DECREASE: f32 = 0.8;
/// A link has no measured rate. Its safe rate is this share of that limit, or less if the delay kept growing.
const LINK_DECREASE: f32 = 0.7;
/// After one episode, a link's safe rate is at least this share of the limit that failed.
const MAX_LINK_DECREASE: f32 = 0.15;
/// The factors by which each report lowers the limit: while the delay grows, and while it stays the
/// same.
const GROWING_DECREASE: f32 = 0.7;
const STANDING_DECREASE: f32 = 0.95;

const FIRST_HOLD: Duration = Duration::from_secs(2);
const MAX_HOLD: Duration = Duration::from_secs(32);
/// The factors by which a limit rises in a second: up to the safe rate, up to twice that, and beyond.
/// The second is so low that a probe is reported before it has queued a second of messages.
const RETURN_GROWTH: f32 = 2.0;
const PROBE_GROWTH: f32 = 1.04;
const OPEN_GROWTH: f32 = 1.2;
/// A controller is kept this long after its limit is lifted, so that its hold is remembered.
const MEMORY: Duration = Duration::from_secs(30);

/// One period in which a path is behind.
#[derive(Debug, Clone, Copy)]
struct Episode {
    last_report: Duration,
    last_delay: Duration,
    /// The reports that were not of a stall. One alone may be a lost packet, and has no lasting effect.
    reports: u32,
    /// The limit when the episode began.
    failed_limit: f32,
    /// The running average of the reported rates.
    measured_rate: Option<f32>,
    /// The share of the safe rate that is allowed until the path has caught up.
    drain_share: f32,
}

#[derive(Debug, Clone, Copy)]
enum Phase {
    Draining(Episode),
    Holding,
    Probing,
    Lifted { since: Duration },
}

/// The congestion control of one path. Rates are bytes a second for one client, and times count
/// from the instance's start.
#[derive(Debug)]
struct Controller {
    phase: Phase,
    /// The limit is lifted when it reaches this.
    budget: f32,
    limit: f32,
    safe_rate: f32,
    hold: Duration,
    /// When the present or last hold ends.
    hold_end: Duration,
    updated: Duration,
}

impl Controller {
    fn new(now: Duration, budget: Option<u32>) -> Self {
        let budget = budget.unwrap_or(NOMINAL_BUDGET) as f32;
        Self {
            phase: Phase::Lifted { since: now },
            budget,
            limit: budget,
            safe_rate: budget,
            hold: FIRST_HOLD / 2,
            hold_end: now,
            updated: now,
        }
    }

    /// Takes a report that the path is behind by `delay`. `rate` is what the path has carried, if
    /// that is known.
    fn note_lag(&mut self, now: Duration, delay: Duration, rate: Option<u32>) {
        let mut episode = match self.phase {
            Phase::Draining(episode) => episode,
            Phase::Holding | Phase::Probing | Phase::Lifted { .. } => Episode {
                last_report: now,
                last_delay: delay,
                reports: 0,
                failed_limit: self.limit,
                measured_rate: None,
                drain_share: 1.0,
            },
        };
        let is_stalled = rate == Some(0);
        if !is_stalled {
            episode.reports += 1;
            if episode.reports > 1 {
                self.lower_safe_rate(now, &mut episode, rate);
            }
        } else if episode.reports == 1 {
            // That report was of the stall's beginning, and the next may be of its end.
            episode.reports = 0;
        }
        let is_confirmed = episode.reports > 1 && !is_stalled;
        if is_confirmed || delay >= LONG_DELAY {
            episode.drain_share *= drain_factor(episode.last_delay, delay);
            let base = if episode.reports > 1 { self.safe_rate } else { episode.failed_limit };
            self.limit = (base * episode.drain_share).max(MIN_LIMIT);
        } else if matches!(self.phase, Phase::Probing) {
            // A probe is likely to fail, so it yields without waiting for a second report.
            self.limit = (self.limit * CLIENT_DECREASE).max(self.safe_rate.min(self.limit));
        }
        self.phase = Phase::Draining(Episode { last_report: now, last_delay: delay, ..episode });
    }

    fn lower_safe_rate(&mut self, now: Duration, episode: &mut Episode, rate: Option<u32>) {
        let is_first_cut = episode.reports == 2;
        if is_first_cut && now >= self.hold_end {
            self.hold = (self.hold * 2).min(MAX_HOLD);
        }
        let safe_rate = match rate {
            // Draining overshoots, since a cut shows in the delay only when the queue before it has
            // gone. So the link's rate lies between the two limits, and this is their geometric mean.
            None => {
                let share = LINK_DECREASE * episode.drain_share.sqrt();
                episode.failed_limit * share.max(MAX_LINK_DECREASE)
            }
            Some(rate) => {
                let average = episode.measured_rate.get_or_insert(rate as f32);
                *average = average.midpoint(rate as f32);
                (*average * SHARE_OF_MEASURED).min(episode.failed_limit * CLIENT_DECREASE)
            }
        };
        self.safe_rate = safe_rate.max(MIN_LIMIT);
    }

    fn advance(&mut self, now: Duration) {
        let seconds = (now - std::mem::replace(&mut self.updated, now)).as_secs_f32();
        let growth = match self.phase {
            Phase::Draining(episode) if now >= episode.last_report + REPORT_GAP => {
                if episode.reports > 1 {
                    self.hold_end = now + self.hold;
                } else if episode.last_delay < LONG_DELAY {
                    self.limit = episode.failed_limit;
                }
                self.phase = Phase::Holding;
                return;
            }
            Phase::Draining(_) | Phase::Lifted { .. } => return,
            Phase::Holding if self.limit < self.safe_rate => {
                self.limit = (self.limit * RETURN_GROWTH.powf(seconds)).min(self.safe_rate);
                return;
            }
            Phase::Holding if now < self.hold_end => return,
            Phase::Holding | Phase::Probing if self.limit < 2.0 * self.safe_rate => PROBE_GROWTH,
            Phase::Holding | Phase::Probing => OPEN_GROWTH,
        };
        self.limit = (self.limit * growth.powf(seconds)).min(self.budget);
        let is_lifted = self.limit == self.budget;
        self.phase = if is_lifted { Phase::Lifted { since: now } } else { Phase::Probing };
    }

    fn limit(&self) -> Option<u32> {
        (self.limit < self.budget).then_some(self.limit as u32)
    }

    fn is_forgotten(&self, now: Duration) -> bool {
        matches!(self.phase, Phase::Lifted { since } if now >= since + MEMORY)
    }
}

/// Returns the factor by which a report of `delay` lowers the limit, after a report of
/// `last_delay`.
fn drain_factor(last_delay: Duration, delay: Duration) -> f32 {
    if delay + DELAY_STEP <= last_delay {
        1.0
    } else if delay >= last_delay + DELAY_STEP || delay >= LONG_DELAY {
        GROWING_DECREASE
    } else {
        STANDING_DECREASE
    }
}

/// The controllers of one instance. Each ends by itself once no more reports come, so the end of a
/// client or a link needs no care.
#[derive(Debug, Default)]
pub(crate) struct Congestion {
    clients: BTreeMap<Handle, Controller>,
    links: BTreeMap<LinkId, Controller>,
}

impl Congestion {
    pub fn is_empty(&self) -> bool {
        self.clients.is_empty() && self.links.is_empty()
    }

    pub fn note_client_lag(
        &mut self,
        now: Duration,
        handle: Handle,
        delay: Duration,
        bytes_per_second: u32,
        budget: Option<u32>,
    ) {
        let controller = self.clients.entry(handle).or_insert_with(|| Controller::new(now, budget));
        controller.note_lag(now, delay, Some(bytes_per_second));
    }

    pub fn note_link_lag(
        &mut self,
        now: Duration,
        link: LinkId,
        delay: Duration,
        budget: Option<u32>,
    ) {
        let controller = self.links.entry(link).or_insert_with(|| Controller::new(now, budget));
        controller.note_lag(now, delay, None);
    }

    pub fn advance(&mut self, now: Duration) {
        let advance = |controller: &mut Controller| {
            controller.advance(now);
            !controller.is_forgotten(now)
        };
        self.clients.retain(|_, controller| advance(controller));
        self.links.retain(|_, controller| advance(controller));
    }

    /// The bytes a second that this client may be sent. `None` if neither it nor its link is limited.
    pub fn limit_of(&self, handle: Handle) -> Option<u32> {
        let controllers =
            self.clients.get(&handle).into_iter().chain(self.links.get(&handle.link()));
        controllers.filter_map(Controller::limit).min()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    const BUDGET: u32 = 64 << 10;
    const STEP: Duration = Duration::from_millis(250);
    const CLIENT: Handle = Handle::new(LinkId::new(1), 1);

    /// A sender that uses all of its limit from the step after it was set, and a queue before its path.
    #[derive(Default)]
    struct Path {
        congestion: Congestion,
        is_link: bool,
        /// Bytes a second that the limit does not govern.
        other_traffic: u32,
        now: Duration,
        /// What is left of the bytes of each step.
        queue: VecDeque<u32>,
    }

    #[derive(Debug, Default)]
    struct Outcome {
        worst_delay: Duration,
        lowest_limit: u32,
        mean_limit: u32,
        episodes: u32,
    }

    impl Path {
        fn limit(&self) -> u32 {
            self.congestion.limit_of(CLIENT).unwrap_or(BUDGET)
        }

        fn run(&mut self, seconds: u32, capacity: u32) -> Outcome {
            let mut outcome = Outcome { lowest_limit: BUDGET, ..Outcome::default() };
            let mut last_report = None;
            for _ in 0..4 * seconds {
                let delay = self.step(capacity);
                if delay >= 2 * STEP {
                    let is_new = last_report.is_none_or(|last| self.now > last + REPORT_GAP);
                    outcome.episodes += u32::from(is_new);
                    last_report = Some(self.now);
                    self.report(delay, capacity);
                }
                self.congestion.advance(self.now);
                outcome.worst_delay = outcome.worst_delay.max(delay);
                outcome.lowest_limit = outcome.lowest_limit.min(self.limit());
                outcome.mean_limit += self.limit() / (4 * seconds);
            }
            outcome
        }

        /// Sends for one step, and returns the delay, rounded up to a step.
        fn step(&mut self, capacity: u32) -> Duration {
            self.now += STEP;
            self.queue.push_back((self.limit() + self.other_traffic) / 4);
            let mut room = capacity / 4;
            while let Some(bytes) = self.queue.pop_front_if(|bytes| *bytes <= room) {
                room -= bytes;
            }
            if let Some(bytes) = self.queue.front_mut() {
                *bytes -= room;
            }
            STEP * self.queue.len() as u32
        }

        fn report(&mut self, delay: Duration, rate: u32) {
            if self.is_link {
                self.congestion.note_link_lag(self.now, CLIENT.link(), delay, Some(BUDGET));
            } else {
                self.congestion.note_client_lag(self.now, CLIENT, delay, rate, Some(BUDGET));
            }
        }
    }

    #[test]
    fn a_narrow_path_is_mostly_used_and_is_seldom_probed() {
        for is_link in [false, true] {
            for capacity in [8_000, 16_000, 32_000, 50_000] {
                let mut path = Path { is_link, ..Path::default() };
                path.run(90, capacity);
                let outcome = path.run(300, capacity);
                let case = format!("{is_link} {capacity} {outcome:?}");
                assert!(outcome.worst_delay < Duration::from_secs(1), "{case}");
                assert!(outcome.episodes <= 300 / 32, "{case}");
                assert!(outcome.mean_limit > capacity * 6 / 10, "{case}");
                assert!(outcome.lowest_limit > capacity * 4 / 10, "{case}");
            }
        }
    }

    #[test]
    fn the_limit_leaves_room_for_other_traffic() {
        let mut path = Path { other_traffic: 8000, ..Path::default() };
        path.run(90, 16_000);
        let outcome = path.run(300, 16_000);
        assert!(outcome.worst_delay < Duration::from_secs(1), "{outcome:?}");
        assert!((4000..8000).contains(&outcome.mean_limit), "{outcome:?}");
    }

    #[test]
    fn a_path_that_widens_has_its_limit_lifted_within_a_minute_and_is_then_forgotten() {
        let mut path = Path::default();
        path.run(200, 16_000);
        path.run(60, 1_000_000);
        assert_eq!(path.congestion.limit_of(CLIENT), None);
        path.run(31, 1_000_000);
        assert!(path.congestion.is_empty());
    }

    #[test]
    fn a_long_stall_thins_only_while_it_lasts() {
        let mut path = Path::default();
        assert_eq!(path.run(10, 0).lowest_limit, MIN_LIMIT as u32);
        path.run(7, 10_000_000);
        assert_eq!(path.congestion.limit_of(CLIENT), None);
    }

    #[test]
    fn one_report_changes_nothing() {
        let mut path = Path::default();
        for _ in 0..10 {
            path.report(2 * STEP, 5000);
            assert_eq!(path.run(1, 1_000_000).lowest_limit, BUDGET);
        }
    }
}
