//! A route that a transfer has led away from its token's address returns to that address when its
//! backend stays absent. A login waits `route_fallback` for that backend. A player who had it
//! waits `route_fallback_in_play`, which is longer so that a crash and a restart move nobody.

use super::{Route, RouteContext, Routes};
use crate::worker::links::Links;
use crate::{Counter, Limits, Moment};

/// What is due for a route that is down.
#[derive(Debug, Clone, Copy)]
pub(super) enum FallbackStep {
    /// The route's backend has gone, so the wait for it starts.
    StartWaiting,
    /// The route's backend is linked, so a later absence is timed afresh.
    StopWaiting,
    /// The wait is over, and the token's backend is linked.
    FallBack,
}

impl Route {
    /// Decides what becomes of an address that a new login has from the memory of routes.
    pub(super) fn review_remembered_address(&mut self, context: &mut RouteContext<'_>) {
        if self.plan.fallback_backend().is_none() {
            return;
        }
        match context.links.live_named(self.plan.backend()) {
            Some(link) if context.links[link].remembers_routes() => {}
            // Another process has that name by now, and has turned route memory off.
            Some(_) => self.fall_back(context),
            None => self.fallback_at = Some(context.now + context.limits.route_fallback),
        }
    }

    /// The route must be down. While both backends are absent nothing is due, so the route goes to
    /// whichever of them links first.
    pub(super) fn fallback_step(
        &self,
        now: Moment,
        links: &Links,
        limits: &Limits,
    ) -> Option<FallbackStep> {
        let fallback_backend = self.plan.fallback_backend()?;
        if links.live_named(self.plan.backend()).is_some() {
            return self.fallback_at.map(|_| FallbackStep::StopWaiting);
        }
        let Some(fallback_at) = self.fallback_at else { return Some(FallbackStep::StartWaiting) };
        let is_over = !limits.route_fallback.is_zero() && now >= fallback_at;
        (is_over && links.live_named(fallback_backend).is_some()).then_some(FallbackStep::FallBack)
    }

    fn fall_back(&mut self, context: &mut RouteContext<'_>) {
        self.plan.fall_back();
        self.fallback_at = None;
        context.record_route(self.plan.clone(), None);
    }
}

impl Routes {
    pub(super) fn take_fallback_step(
        &mut self,
        context: &mut RouteContext<'_>,
        number: u8,
        step: FallbackStep,
    ) {
        let route = self.get_mut(number);
        match step {
            FallbackStep::StartWaiting => {
                route.fallback_at = Some(context.now + context.limits.route_fallback_in_play);
            }
            FallbackStep::StopWaiting => route.fallback_at = None,
            FallbackStep::FallBack => {
                route.fall_back(context);
                context.counters[Counter::RouteFallbacks] += 1;
                self.queue_reattachment(context, number);
            }
        }
    }
}
