//! A client's messages on their way to its backends.

use fangate_wire::Reason;
use fangate_wire::link::ToBackend;

use super::held::HeldMessages;
use super::{Blockage, RouteContext, RouteState, Routes};
use crate::worker::ids::Handle;
use crate::worker::links::Links;
use crate::{Counter, Counters, DetailedReason, Limits, Moment};

/// A client's message for a backend.
#[derive(Clone, Copy)]
pub(in crate::worker) struct Message<'a> {
    pub(in crate::worker) route: u8,
    pub(in crate::worker) kind: u32,
    pub(in crate::worker) payload: &'a [u8],
}

impl Routes {
    /// Sends a client's message to its backend, holds it, or drops it if the route is down.
    #[inline]
    pub(in crate::worker) fn forward(
        &mut self,
        now: Moment,
        message: Message<'_>,
        links: &mut Links,
        limits: &Limits,
        counters: &mut Counters,
    ) -> Result<(), DetailedReason> {
        let Message { route: number, kind, payload } = message;
        let Some(route) = self.routes.get_mut(usize::from(number)) else {
            let detail = format!("there is no route {number}");
            return Err(DetailedReason::new(Reason::PROTOCOL_ERROR, detail));
        };
        counters[Counter::ClientMessages] += 1;
        match &mut route.state {
            RouteState::Down => counters[Counter::Unrouted] += 1,
            &mut RouteState::Up(handle) => {
                let link = &mut links[handle.link];
                if link.takes_messages(limits) {
                    link.send(ToBackend::Message { handle: handle.number, kind, payload });
                } else {
                    link.wait_for_room(handle.number);
                    let mut held = Box::<HeldMessages>::default();
                    held.push(kind, payload);
                    route.state = RouteState::Waiting(handle, held);
                }
            }
            RouteState::Waiting(_, held) => held.push(kind, payload),
            RouteState::Transferring(transfer) => transfer.held.push(kind, payload),
        }
        if route.held().is_some_and(|held| held.bytes() >= limits.route_backlog_bytes) {
            self.blockage.get_or_insert(Blockage { route: number, since: now });
        }
        Ok(())
    }

    /// The route's link has room, so the messages that waited for it are sent.
    pub(in crate::worker) fn use_room(&mut self, context: &mut RouteContext<'_>, number: u8) {
        self.get_mut(number).state = match self.get_mut(number).take_state() {
            RouteState::Waiting(handle, held) => {
                self.release(context, number, &held, Some(handle));
                RouteState::Up(handle)
            }
            state @ (RouteState::Down | RouteState::Up(_) | RouteState::Transferring(_)) => state,
        };
    }

    /// Sends the messages that a route held to `recipient`, or drops them if there is none.
    pub(super) fn release(
        &mut self,
        context: &mut RouteContext<'_>,
        number: u8,
        held: &HeldMessages,
        recipient: Option<Handle>,
    ) {
        match recipient {
            Some(Handle { link, number: handle }) => {
                for (kind, payload) in held.iter() {
                    context.links[link].send(ToBackend::Message { handle, kind, payload });
                }
            }
            None => context.counters[Counter::Unrouted] += held.count() as u64,
        }
        if self.blockage.take_if(|blockage| blockage.route == number).is_some() {
            // A paused client with streams still sends its window, which may have filled another route.
            let limit = context.limits.route_backlog_bytes;
            let full =
                self.iter().find(|(_, it)| it.held().is_some_and(|held| held.bytes() >= limit));
            self.blockage = full.map(|(route, _)| Blockage { route, since: context.now });
        }
    }
}
