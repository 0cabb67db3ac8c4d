//! Turning a visitor away, in whichever phase it is.

use fangate_wire::{Close, Reason};

use super::Lobby;
use super::visitor::{Phase, Visitor};
use crate::peer::PeerKind;
use crate::rate::Rate;
use crate::time::millis;
use crate::{ConnectionId, Counter, DetailedReason, Moment};

/// Anyone can cause a refusal without logging in, so the rate of these log lines is limited.
const LOG_RATE: Rate = Rate { per_second: 1.0, burst: 10.0 };

impl Lobby {
    /// A listener could not accept.
    pub fn handle_accept_error(&mut self, now: Moment, error: &dyn std::fmt::Display) {
        self.counters[Counter::AcceptErrors] += 1;
        if self.refusal_log.take(now, LOG_RATE, LOG_RATE.burst / 2.0) {
            tracing::warn!(%error, "cannot accept connections; if descriptors ran out, raise `ulimit -n` or LimitNOFILE=");
        }
    }

    /// Tells the visitor why, and closes it.
    pub(super) fn refuse(&mut self, now: Moment, id: ConnectionId, refusal: &DetailedReason) {
        self.withdraw(now, id);
        let DetailedReason { reason, ref detail } = *refusal;
        let is_crowded =
            self.visitors.len() > 2 * (self.limits.max_handshakes + self.limits.max_links);
        let retry_after_ms = if self.is_draining() { millis(self.limits.retry_delay) } else { 0 };
        let visitor = &mut self.visitors[id as usize];
        let kind = visitor.peer_source.peer_kind();
        self.unfinished[kind] -= 1;
        let closes = match kind {
            PeerKind::Client => Counter::ClientCloses,
            PeerKind::Backend => Counter::LinkCloses,
        };
        self.counters.count_close(closes, reason);
        if reason != Reason::CONNECTION_LOST && self.refusal_log.take(now, LOG_RATE, 1.0) {
            tracing::info!(peer = ?visitor.peer_source, %reason, detail, "connection refused");
        }
        visitor.connection.begin_close(now, reason, self.limits.close_timeout, &mut self.actions);
        if is_crowded {
            // In a flood, waiting for each peer to read its reason would use up the file
            // descriptors.
            visitor.connection.abort(&mut self.actions);
        } else {
            visitor.send_refusal(now, Close { reason, retry_after_ms, detail }, &mut self.actions);
        }
    }

    /// Refuses the chosen visitors, apart from those that are closing or being released.
    pub(super) fn refuse_all(
        &mut self,
        now: Moment,
        reason: Reason,
        is_chosen: impl Fn(&Visitor) -> bool,
    ) {
        for slot in 0..self.visitors.capacity() {
            if let Some(visitor) = self.visitors.get(slot)
                && visitor.can_be_refused()
                && is_chosen(visitor)
            {
                self.refuse(now, slot as ConnectionId, &reason.into());
            }
        }
    }

    /// Marks the visitor as closing, and takes it out of whatever it waits in.
    fn withdraw(&mut self, now: Moment, id: ConnectionId) {
        let visitor = &mut self.visitors[id as usize];
        match std::mem::replace(&mut visitor.phase, Phase::Closing) {
            Phase::Queued { until } => self.pool.remove_opening(until, visitor.serial),
            Phase::Waiting(identity) => self.users.login_of_mut(&identity.user).successor = None,
            Phase::Claiming(identity) => self.give_up_claim(now, identity.user),
            Phase::ProxyHeader
            | Phase::Opening
            | Phase::Handshaking
            | Phase::Hello
            | Phase::Verifying => {}
            Phase::ReleasingClient(_)
            | Phase::ReleasingResume { .. }
            | Phase::ReleasingLink(_)
            | Phase::Closing => {
                unreachable!("a visitor that is closing or being released cannot be refused")
            }
        }
    }
}
