//! The clients' deadlines and heartbeats.

use std::time::Duration;

use fangate_wire::Reason;
use fangate_wire::client::ToClient;

use super::Worker;
use super::effort::{self, Effort};
use super::scan::Scan;
use super::sessions::RouteId;
use crate::connection::Silence;
use crate::time::Ticker;
use crate::{ConnectionId, Counter, Moment};

/// The periodic pass that checks every client.
#[derive(Default)]
pub(super) struct Sweep {
    ticker: Ticker,
    scan: Scan,
}

impl Sweep {
    /// Starts a pass if one is due and the last is done, and says whether it did.
    pub(super) fn start_if_due(&mut self, now: Moment, period: Duration, slots: usize) -> bool {
        let starts = self.scan.is_done() && self.ticker.fires(now, period);
        if starts {
            self.scan = Scan::over(slots);
        }
        starts
    }

    /// When it next has work.
    pub(super) fn deadline(&self, now: Moment) -> Moment {
        if self.scan.is_done() { self.ticker.next } else { now }
    }
}

impl Worker {
    /// Goes on checking clients' deadlines, and sends the heartbeats that are due.
    pub(super) fn continue_sweep(&mut self, now: Moment) {
        let mut effort = self.slice();
        let mut quiet = Vec::new();
        while let Some(slot) = self.sweep.scan.next(&mut effort) {
            if self.clients.contains(slot) {
                self.check_client(now, slot as ConnectionId, &mut quiet, &mut effort);
            }
        }
        if !quiet.is_empty() {
            self.tell(quiet, &ToClient::Heartbeat);
        }
    }

    /// Adds the client to `quiet` if it needs a heartbeat.
    fn check_client(
        &mut self,
        now: Moment,
        id: ConnectionId,
        quiet: &mut Vec<ConnectionId>,
        effort: &mut Effort,
    ) {
        let connection = &mut self.clients[id as usize].connection;
        if !connection.is_open() {
            if connection.enforce_close_deadline(now, &mut self.actions) {
                effort.spend(effort::SESSION_CHANGE);
            }
            return;
        }
        if self.drain_deadline.is_some_and(|deadline| now >= deadline) {
            effort.spend(effort::SESSION_CHANGE);
            return self.close(now, id, &Reason::GOING_AWAY.into());
        }
        match connection.check_silence(now, self.limits.idle_timeout, &mut self.actions) {
            Silence::Tolerable => {}
            Silence::Suspected => effort.spend(effort::SESSION_CHANGE),
            Silence::Confirmed => {
                effort.spend(effort::SESSION_CHANGE);
                return self.close(now, id, &Reason::IDLE_TIMEOUT.into());
            }
        }
        let lead = self.limits.sweep_period();
        if connection.needs_heartbeat(now, self.limits.heartbeat_interval, lead) {
            quiet.push(id);
        }
        for seat in self.seats(id) {
            self.check_route(now, seat, effort);
        }
    }

    fn check_route(&mut self, now: Moment, seat: RouteId, effort: &mut Effort) {
        let client = &mut self.clients[seat.client as usize];
        let stalled = client.blocked.is_some_and(|(route, since)| {
            route == seat.route && now >= since + self.limits.stall_timeout
        });
        match &client.route(seat).transfer {
            Some(transfer) if now >= transfer.deadline && !transfer.is_accepted => {
                self.fail_transfer(now, seat, &Reason::TRANSFER_TIMEOUT.into())
            }
            None if stalled => {
                self.counters[Counter::Stalls] += 1;
                self.take_down(now, seat, Reason::STALLED);
            }
            Some(_) | None => return,
        }
        effort.spend(effort::SESSION_CHANGE);
    }

    pub(super) fn postpone_deadlines(&mut self, absence: Duration) {
        if let Some(deadline) = &mut self.drain_deadline {
            *deadline += absence;
        }
        for (_, client) in &mut self.clients {
            client.excuse(absence, &self.limits);
        }
    }
}
