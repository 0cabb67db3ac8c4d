//! How long a route waits for a backend.

use std::time::Duration;

use fangate_wire::Reason;

use super::fallback::FallbackStep;
use super::{RouteContext, RouteState, Routes};
use crate::worker::links::Links;
use crate::{Counter, Limits, Moment};

/// A deadline that a route can miss.
enum Deadline {
    /// `transfer_timeout`.
    Transfer,
    /// `stall_timeout`.
    Stall,
    /// `route_fallback` or `route_fallback_in_play`.
    Fallback(FallbackStep),
}

impl Routes {
    /// Whether [`Self::enforce_deadlines`] has anything to do.
    pub(in crate::worker) fn is_overdue(
        &self,
        now: Moment,
        links: &Links,
        limits: &Limits,
    ) -> bool {
        self.numbers().any(|number| self.missed_deadline(number, now, links, limits).is_some())
    }

    /// Fails transfers that were not answered in time, and takes a stalled route down. Returns how
    /// many routes it changed.
    pub(in crate::worker) fn enforce_deadlines(&mut self, context: &mut RouteContext<'_>) -> usize {
        let mut changes = 0;
        for number in self.numbers() {
            match self.missed_deadline(number, context.now, context.links, context.limits) {
                None => continue,
                Some(Deadline::Transfer) => {
                    self.cancel_transfer(context, number, Reason::TRANSFER_TIMEOUT);
                }
                Some(Deadline::Fallback(step)) => self.take_fallback_step(context, number, step),
                Some(Deadline::Stall) => {
                    context.counters[Counter::Stalls] += 1;
                    self.lose_backend(context, number, Reason::STALLED);
                }
            }
            changes += 1;
        }
        changes
    }

    pub(in crate::worker) fn postpone_deadlines(&mut self, absence: Duration) {
        if let Some(blockage) = &mut self.blockage {
            blockage.since += absence;
        }
        for route in &mut self.routes {
            if let Some(fallback_at) = &mut route.fallback_at {
                *fallback_at += absence;
            }
            if let RouteState::Transferring(transfer) = &mut route.state {
                transfer.deadline += absence;
            }
        }
    }

    fn missed_deadline(
        &self,
        number: u8,
        now: Moment,
        links: &Links,
        limits: &Limits,
    ) -> Option<Deadline> {
        let route = self.get(number);
        match &route.state {
            RouteState::Down => route.fallback_step(now, links, limits).map(Deadline::Fallback),
            RouteState::Up(_) => None,
            RouteState::Waiting(..) => {
                let blockage = self.blockage.filter(|blockage| blockage.route == number)?;
                (now >= blockage.since + limits.stall_timeout).then_some(Deadline::Stall)
            }
            RouteState::Transferring(transfer) => {
                (now >= transfer.deadline && !transfer.is_accepted).then_some(Deadline::Transfer)
            }
        }
    }
}
