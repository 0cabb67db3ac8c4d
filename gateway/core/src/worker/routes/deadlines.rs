//! How long a route waits for a backend.

use std::time::Duration;

use fangate_wire::Reason;

use super::{RouteContext, RouteState, Routes};
use crate::worker::ids::RouteId;
use crate::{Counter, Limits, Moment};

/// A deadline that a route can miss.
enum Deadline {
    /// `transfer_timeout`.
    Transfer,
    /// `stall_timeout`.
    Stall,
    /// `route_fallback`.
    Fallback,
}

impl Routes {
    /// Whether [`Self::enforce_deadlines`] has anything to do.
    pub(in crate::worker) fn is_overdue(&self, now: Moment, limits: &Limits) -> bool {
        self.numbers().any(|number| self.missed_deadline(number, now, limits).is_some())
    }

    /// Fails transfers that were not answered in time, and takes a stalled route down. Gives how
    /// many routes it changed.
    pub(in crate::worker) fn enforce_deadlines(&mut self, context: &mut RouteContext<'_>) -> usize {
        let mut changes = 0;
        for number in self.numbers() {
            match self.missed_deadline(number, context.now, context.limits) {
                None => continue,
                Some(Deadline::Transfer) => {
                    self.cancel_transfer(context, number, Reason::TRANSFER_TIMEOUT);
                }
                Some(Deadline::Fallback) => self.fall_back(context, number),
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
        if let Some(fallback_at) = &mut self.fallback_at {
            *fallback_at += absence;
        }
        for route in &mut self.routes {
            if let RouteState::Transferring(transfer) = &mut route.state {
                transfer.deadline += absence;
            }
        }
    }

    /// Gives up a remembered address whose backend has stayed away, for that in the token.
    fn fall_back(&mut self, context: &mut RouteContext<'_>, number: u8) {
        let plan = &mut self.get_mut(number).plan;
        let fallback =
            plan.fallback.take().expect("only a route with a fallback has this deadline");
        // One that is linked by now has the route in its queue.
        if context.links.live_named(plan.backend()).is_some() {
            return;
        }
        plan.address = fallback;
        plan.last_up = None;
        if let Some(link) = context.links.live_named(plan.backend()) {
            let id = RouteId { session: context.session, number };
            context.links[link].queue_reattachment(id, context.login.serial);
        }
    }

    fn missed_deadline(&self, number: u8, now: Moment, limits: &Limits) -> Option<Deadline> {
        match &self.get(number).state {
            RouteState::Down => {
                self.get(number).plan.fallback.as_ref()?;
                (now >= self.fallback_at?).then_some(Deadline::Fallback)
            }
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
