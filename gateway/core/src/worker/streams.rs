//! The state of a session with streams: its tickets, its lane's path, and what carries it.

use std::time::Duration;

use fangate_wire::Reason;
use fangate_wire::session::{Ack, Lane, Streams};

use super::datagrams::LanePath;
use crate::rate::Bucket;
use crate::{ConnectionId, Counters, DetailedReason, Limits, Moment};

/// How much a client may send ahead. It is also how far a paused client can pass `route_backlog_bytes`.
pub(super) const WINDOW_BYTES: u32 = 128 << 10;
/// An `Ack` that covers at least this many bytes does not count toward `control_rate`, since the
/// gateway's own sending bounds the number of those.
const EARNED_ACK_BYTES: usize = 1 << 10;
/// A session that is never quiet gives back its spare room this often.
const SHRINK_PERIOD: Duration = Duration::from_secs(5);
/// A session counts as quiet after this long without a flush.
const QUIET_TIME: Duration = Duration::from_millis(500);

/// What carries a session's streams.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Connectivity {
    Connected(ConnectionId),
    /// The session's connection was lost for this reason, and its lane still works.
    OnLane(Reason),
    /// Nothing has carried the session since this moment. It ends for this reason unless it
    /// resumes.
    Away(Reason, Moment),
}

/// What must become of a session that has been without a connection for too long.
pub(super) enum Expiry {
    GoAway(Reason),
    End(Reason),
}

#[derive(Debug)]
pub(super) struct SessionStreams {
    pub(super) streams: Streams,
    pub(super) connectivity: Connectivity,
    pub(super) started: Moment,
    /// When the client was last heard, on its connection or its lane.
    pub(super) last_heard: Moment,
    /// How often the session has resumed, which is also the generation of its newest ticket.
    pub(super) resumes: u32,
    /// The tickets from this generation on are good, since the newer ones may not have arrived.
    pub(super) oldest_ticket: u32,
    /// Where the lane's datagrams go. `None` until an address has answered the lane's challenge.
    pub(super) path: Option<LanePath>,
    /// How many addresses have answered a challenge. Each challenge depends on this number, so an
    /// old answer cannot be replayed.
    pub(super) moves: u32,
    /// Datagrams that carried frames a further time.
    pub(super) repairs: u32,
    /// While a probe for a withheld `RouteUp` is unanswered: how much had arrived when it left.
    pub(super) route_up_probe: Option<u64>,
    /// What `control_rate` still allows it.
    pub(super) control_allowance: Bucket,
    /// The session's earliest entry in the worker's timers.
    pub(super) timer: Option<Moment>,
    last_flush: Moment,
    last_shrunk: Moment,
}

impl SessionStreams {
    pub(super) fn new(now: Moment, streams: Streams, connectivity: Connectivity) -> Self {
        Self {
            streams,
            connectivity,
            started: now,
            last_heard: now,
            resumes: 0,
            oldest_ticket: 0,
            path: None,
            moves: 0,
            repairs: 0,
            route_up_probe: None,
            control_allowance: Bucket::default(),
            timer: None,
            last_flush: now,
            last_shrunk: now,
        }
    }

    #[inline]
    pub(super) fn connection(&self) -> Option<ConnectionId> {
        match self.connectivity {
            Connectivity::Connected(connection) => Some(connection),
            Connectivity::OnLane(_) | Connectivity::Away(..) => None,
        }
    }

    /// How many bytes its stream could take and send at once. `can_send` is its connection's.
    #[inline]
    pub(super) fn room(&self, can_send: bool) -> usize {
        if can_send || self.is_lane_working() { self.streams.room() } else { 0 }
    }

    pub(super) fn expiry(&self, now: Moment, limits: &Limits, is_draining: bool) -> Option<Expiry> {
        match self.connectivity {
            Connectivity::Connected(_) => None,
            Connectivity::OnLane(_) | Connectivity::Away(..) if is_draining => {
                Some(Expiry::End(Reason::GOING_AWAY))
            }
            Connectivity::OnLane(reason) => {
                let is_silent = now >= self.last_heard + limits.idle_timeout;
                (is_silent || !self.is_lane_working()).then_some(Expiry::GoAway(reason))
            }
            Connectivity::Away(reason, since) => {
                (now >= since + limits.resume_window).then_some(Expiry::End(reason))
            }
        }
    }

    /// Takes an `Ack` from the connection.
    pub(super) fn take_ack(
        &mut self,
        now: Moment,
        ack: Ack,
        limits: &Limits,
        counters: &mut Counters,
    ) -> Result<(), DetailedReason> {
        // The client has acknowledged on its newest connection, so it has that connection's ticket.
        self.oldest_ticket = self.resumes;
        let unacknowledged = self.streams.unacknowledged_bytes();
        if let Some(sample) = self.streams.handle_ack(now, ack)? {
            counters.round_trips.add(sample);
        }
        if unacknowledged - self.streams.unacknowledged_bytes() < EARNED_ACK_BYTES {
            self.charge_control(now, limits)?;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn is_away(&self) -> bool {
        matches!(self.connectivity, Connectivity::Away(..))
    }

    #[inline]
    pub(super) fn is_lane_working(&self) -> bool {
        !self.is_away() && self.streams.lane().is_some_and(Lane::is_working)
    }

    /// Charges an `Ack`, a `Seek` or a datagram, whatever messages come with it.
    pub(super) fn charge_control(
        &mut self,
        now: Moment,
        limits: &Limits,
    ) -> Result<(), DetailedReason> {
        if self.control_allowance.take(now, limits.control_rate(), 1.0) {
            return Ok(());
        }
        let detail = "it sends far more acknowledgements, probes or datagrams than max_message_rate explains";
        Err(DetailedReason::new(Reason::RATE_LIMITED, detail))
    }

    pub(super) fn is_too_old(&self, now: Moment, limits: &Limits) -> bool {
        now >= self.started + limits.max_session_age
    }

    pub(super) fn accepts_ticket(&self, generation: u32) -> bool {
        (self.oldest_ticket..=self.resumes).contains(&generation)
    }

    #[inline]
    pub(super) fn note_flush(&mut self, now: Moment) {
        self.last_flush = now;
    }

    pub(super) fn should_shrink(&self, now: Moment) -> bool {
        let is_due = now >= self.last_flush + QUIET_TIME || now >= self.last_shrunk + SHRINK_PERIOD;
        is_due && self.streams.memory() > self.streams.unacknowledged_bytes()
    }

    pub(super) fn shrink(&mut self, now: Moment) {
        self.streams.shrink();
        self.last_shrunk = now;
    }

    pub(super) fn postpone_deadlines(&mut self, absence: Duration) {
        match &mut self.connectivity {
            Connectivity::Connected(_) => {}
            Connectivity::OnLane(_) => self.last_heard += absence,
            Connectivity::Away(_, since) => *since += absence,
        }
    }
}
