//! Tells the backends that ask which clients are behind, and answers their probes.
//!
//! A backlog forms only once the buffers of the kernel and the routers are full, and on a slow path
//! those hold many seconds. So lag is measured by what has arrived. A session with streams
//! acknowledges that itself, whatever carries it. For any other, the kernel is asked.
//!
//! A report is repeated for as long as it holds. So nothing is saved for a live upgrade, and a
//! backend that gets the client later needs no catching up.

use std::time::Duration;

use fangate_wire::capability;
use fangate_wire::link::ToBackend;

use super::Worker;
use super::carrier::Carrier;
use super::effort;
use super::ids::{Handle, LinkSlot, SessionId};
use super::lag_meter::{Lag, Progress};
use super::links::Links;
use super::scan::Sweep;
use crate::time::millis;
use crate::{ConnectionId, Counter, Moment, OutputCheck};

const SURVEY_PERIOD: Duration = Duration::from_millis(250);

/// The periodic pass that measures the sessions.
#[derive(Default)]
pub(super) struct LagSurvey {
    sweep: Sweep,
    /// When the pass before this one began, and when this one did.
    previous_start: Moment,
    start: Moment,
    /// How many clients this pass has found behind.
    lagging: u64,
}

impl LagSurvey {
    pub(super) fn deadline(&self, now: Moment) -> Moment {
        self.sweep.deadline(now)
    }
}

fn asks_for_lag(links: &Links, handle: Handle) -> bool {
    links[handle.link].capabilities.has(capability::LAG)
}

impl Worker {
    /// Answers a backend's probe, and returns the effort spent.
    pub(super) fn echo(&mut self, link: LinkSlot, probe: u64) -> usize {
        // Echoes must not pile up for a backend that does not read.
        if self.links[link].has_room(&self.limits) {
            self.links[link].send(ToBackend::Echo { probe, parts: self.limits.workers as u32 });
        }
        effort::MEMBERSHIP
    }

    pub(super) fn continue_lag_survey(&mut self, now: Moment) {
        let survey = &mut self.lag_survey;
        if survey.sweep.start_if_due(now, SURVEY_PERIOD, self.sessions.slot_count()) {
            survey.previous_start = std::mem::replace(&mut survey.start, now);
            self.counters[Counter::LaggingClients] = std::mem::take(&mut survey.lagging);
        }
        let mut effort = self.effort();
        while let Some(index) = self.lag_survey.sweep.next(&mut effort) {
            effort.spend(self.survey_session(now, SessionId::from_index(index)));
        }
    }

    /// Measures the session in this slot, if any, or has its socket checked. Returns the effort
    /// spent.
    fn survey_session(&mut self, now: Moment, id: SessionId) -> usize {
        let Some(session) = self.sessions.get(id) else { return 0 };
        let is_asked_for = session.routes.attachments().any(|it| asks_for_lag(&self.links, it));
        let has_meter = session.lag_meter.is_some();
        if !is_asked_for || session.carrier.is_away() {
            if has_meter {
                self.sessions.get_mut(id).lag_meter = None;
            }
            return 0;
        }
        match &session.carrier {
            Carrier::Streams(state) => {
                let streams = &state.streams;
                let progress = Progress {
                    sent_bytes: streams.end_position(),
                    unacknowledged_bytes: streams.unacknowledged_bytes(),
                    round_trip: streams.round_trip(),
                };
                self.measure(now, id, progress);
                effort::MEMBERSHIP
            }
            Carrier::Connection(connection) => {
                let connection = self.connections.get(*connection);
                if !has_meter && !connection.has_sent_since(self.lag_survey.previous_start) {
                    return 0;
                }
                connection.check_output(&mut self.actions);
                effort::SESSION_CHANGE
            }
            Carrier::Nothing => 0,
        }
    }

    pub(super) fn measure_connection(&mut self, now: Moment, id: ConnectionId, check: OutputCheck) {
        // The session may have logged out later in the turn that asked for the check.
        let session = self.connections.session_of(id).filter(|&it| self.sessions.is_active(it));
        if let Some(session) = session {
            let OutputCheck { sent_bytes, unacknowledged_bytes, round_trip } = check;
            let round_trip = Some(round_trip);
            self.measure(now, session, Progress { sent_bytes, unacknowledged_bytes, round_trip });
        }
    }

    fn measure(&mut self, now: Moment, id: SessionId, progress: Progress) {
        let mut session = self.sessions.get_mut(id);
        let backlog_bytes = session.backlog_bytes();
        if session.lag_meter.is_none() && progress.unacknowledged_bytes + backlog_bytes == 0 {
            return;
        }
        let lag = session.lag_meter.get_or_insert_default().measure(now, progress, backlog_bytes);
        session.lag_meter.take_if(|meter| meter.is_idle());
        let Some(Lag { delay, bytes_per_second }) = lag else { return };
        self.lag_survey.lagging += 1;
        let delay_ms = millis(delay);
        for handle in session.routes.attachments() {
            if asks_for_lag(&self.links, handle) && self.links[handle.link].has_room(&self.limits) {
                let report = ToBackend::Lag { handle: handle.number, delay_ms, bytes_per_second };
                self.links[handle.link].send(report);
                self.counters[Counter::LagReports] += 1;
            }
        }
    }
}
