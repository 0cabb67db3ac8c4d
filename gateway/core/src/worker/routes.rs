//! One session's routes. Every change of a route's state is made here, together with what its
//! backends and its client are told.
//!
//! ```text
//!              attach            the link has no room
//!       Down ─────────► Up ◄──────────────────────────► Waiting
//!        ▲              │ ▲         it has room            │
//!        │     Transfer │ │ commit, or failure             │ Transfer
//!        │              ▼ │                                │
//!        └────────── Transferring ◄────────────────────────┘
//!     failure, with the source gone
//! ```
//!
//! A route that is up or waiting goes down when its link ends or stalls.

mod deadlines;
mod fallback;
mod forward;
mod held;
mod saved;
mod transfer;

use fangate_wire::client::ToClient;
use fangate_wire::link::{Attachment, Cause, ToBackend, split_address};
use fangate_wire::{Reason, capability};

pub(super) use self::forward::Message;
use self::held::HeldMessages;
use self::transfer::{Source, Transfer};
use super::channels::{Channels, Owners, route_owner};
use super::ids::{Handle, LinkSlot, RouteId, SessionId};
use super::links::Links;
use super::login::Login;
use super::memory::Memory;
use super::outbox::{Backlog, Outbox};
use crate::mail::{AcceptedTransfer, RouteChange};
use crate::node::Actions;
use crate::{Counter, Counters, Limits, LobbyMail, Moment, Post, RoutePlan};

/// The parts of a worker that a change to a session's routes needs.
pub(super) struct RouteContext<'a> {
    pub(super) now: Moment,
    /// The index of the worker.
    pub(super) worker: usize,
    pub(super) session: SessionId,
    pub(super) login: &'a Login,
    pub(super) is_away: bool,
    pub(super) has_streams: bool,
    pub(super) backlog: &'a mut Option<Box<Backlog>>,
    pub(super) limits: &'a Limits,
    pub(super) links: &'a mut Links,
    pub(super) channels: &'a mut Channels,
    pub(super) outbox: &'a mut Outbox,
    pub(super) counters: &'a mut Counters,
    pub(super) actions: &'a mut Actions,
}

/// How a route comes to a backend.
#[derive(Clone, Copy)]
enum Arrival<'a> {
    Login,
    Reattach,
    /// From the address `source`, whose backend sends `state` along.
    Transfer {
        source: &'a str,
        state: &'a [u8],
    },
}

#[derive(Debug)]
enum RouteState {
    /// No backend has it, and the client's messages are dropped.
    Down,
    /// The client's messages go straight to the link.
    Up(Handle),
    /// Up, with messages that wait for room on the link.
    Waiting(Handle, Box<HeldMessages>),
    /// Offered to another backend. The client's messages wait for the outcome.
    Transferring(Box<Transfer>),
}

#[derive(Debug)]
pub(super) struct Route {
    plan: RoutePlan,
    state: RouteState,
    /// While it is down and its backend is absent: when it may lead where its token says.
    fallback_at: Option<Moment>,
}

impl Route {
    pub(super) fn plan(&self) -> &RoutePlan {
        &self.plan
    }

    pub(super) fn is_down(&self) -> bool {
        matches!(self.state, RouteState::Down)
    }

    /// Whether it is down and leads to the backend of this name.
    pub(super) fn awaits(&self, backend: &str) -> bool {
        self.is_down() && self.plan.backend() == backend
    }

    /// The route's handle at the backend that has it, if any.
    fn attachment(&self) -> Option<Handle> {
        match &self.state {
            RouteState::Down => None,
            RouteState::Up(handle) | RouteState::Waiting(handle, _) => Some(*handle),
            RouteState::Transferring(transfer) => transfer.source.handle(),
        }
    }

    fn transfer(&self) -> Option<&Transfer> {
        match &self.state {
            RouteState::Transferring(transfer) => Some(transfer),
            RouteState::Down | RouteState::Up(_) | RouteState::Waiting(..) => None,
        }
    }

    fn held(&self) -> Option<&HeldMessages> {
        match &self.state {
            RouteState::Down | RouteState::Up(_) => None,
            RouteState::Waiting(_, held) => Some(held),
            RouteState::Transferring(transfer) => Some(&transfer.held),
        }
    }

    /// Takes the route's state and leaves it down, for the caller to set the next state.
    fn take_state(&mut self) -> RouteState {
        std::mem::replace(&mut self.state, RouteState::Down)
    }
}

/// A route whose held messages have reached `route_backlog_bytes`.
#[derive(Debug, Clone, Copy)]
struct Blockage {
    route: u8,
    since: Moment,
}

/// Methods name a route by its number, which must exist unless a client gave it.
#[derive(Debug, Default)]
pub(super) struct Routes {
    routes: Box<[Route]>,
    /// While this is present, the session's client is paused.
    blockage: Option<Blockage>,
}

impl Routes {
    /// Creates a session's routes, which all start out down.
    pub(super) fn new(plans: Vec<RoutePlan>) -> Self {
        let routes = plans.into_iter().map(|plan| Route {
            plan,
            state: RouteState::Down,
            fallback_at: None,
        });
        Self { routes: routes.collect(), blockage: None }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.routes.is_empty()
    }

    pub(super) fn get(&self, number: u8) -> &Route {
        &self.routes[usize::from(number)]
    }

    /// Iterates over the routes, each with its number.
    pub(super) fn iter(&self) -> impl Iterator<Item = (u8, &Route)> {
        self.routes.iter().enumerate().map(|(number, route)| (number as u8, route))
    }

    #[inline]
    pub(super) fn is_blocked(&self) -> bool {
        self.blockage.is_some()
    }

    pub(super) fn blocked_since(&self) -> Option<Moment> {
        self.blockage.map(|blockage| blockage.since)
    }

    /// The routes that can hold the session in a channel: those that a backend has.
    pub(super) fn owners(&self) -> Owners {
        let attached = self.iter().filter(|(_, route)| route.attachment().is_some());
        attached.fold(0, |owners, (number, _)| owners | route_owner(number))
    }

    /// The session's handles at the backends that have one of its routes.
    pub(super) fn attachments(&self) -> impl Iterator<Item = Handle> {
        self.routes.iter().filter_map(Route::attachment)
    }

    /// Sends a frame about its handle to each of its backends that wants to know who is away.
    pub(super) fn tell_backends(
        &self,
        links: &mut Links,
        frame: impl Fn(u64) -> ToBackend<'static>,
    ) {
        for handle in self.attachments() {
            if links[handle.link].capabilities.has(capability::AWAY) {
                links[handle.link].send(frame(handle.number));
            }
        }
    }

    /// Attaches each route of a new session whose backend is linked.
    pub(super) fn log_in(&mut self, context: &mut RouteContext<'_>) {
        for number in self.numbers() {
            self.get_mut(number).review_remembered_address(context);
            if let Some(link) = context.links.live_named(self.get(number).plan.backend()) {
                let handle = context.new_handle(link);
                self.attach(context, number, handle, Arrival::Login);
            }
        }
    }

    /// Ends every route for its backends, and returns where each last led.
    pub(super) fn log_out(
        &mut self,
        context: &mut RouteContext<'_>,
        reason: Reason,
    ) -> Vec<RoutePlan> {
        for number in self.numbers() {
            let (attachment, held) = match self.get_mut(number).take_state() {
                RouteState::Down => continue,
                RouteState::Up(handle) => (Some(handle), HeldMessages::default()),
                RouteState::Waiting(handle, held) => (Some(handle), *held),
                RouteState::Transferring(transfer) => {
                    context.links[transfer.offer.link].cancel_offer(transfer.offer.number);
                    (transfer.source.handle(), transfer.held)
                }
            };
            self.release(context, number, &held, attachment);
            if let Some(handle) = attachment {
                self.detach(context, number, handle, reason);
            }
        }
        std::mem::take(&mut self.routes).into_iter().map(|route| route.plan).collect()
    }

    /// Brings a route that is down up on this link.
    pub(super) fn reattach(&mut self, context: &mut RouteContext<'_>, number: u8, link: LinkSlot) {
        let handle = context.new_handle(link);
        self.attach(context, number, handle, Arrival::Reattach);
        context.report_up(number);
        context.counters[Counter::Reattaches] += 1;
    }

    /// Takes a route from its backend, whose link has ended or stalled.
    pub(super) fn lose_backend(
        &mut self,
        context: &mut RouteContext<'_>,
        number: u8,
        reason: Reason,
    ) {
        let handle = self.get(number).attachment().expect("a backend has the route");
        self.detach(context, number, handle, reason);
        match self.get_mut(number).take_state() {
            RouteState::Down => unreachable!("it had an attachment"),
            RouteState::Up(_) => self.report_down(context, number, reason),
            RouteState::Waiting(_, held) => {
                self.release(context, number, &held, None);
                self.report_down(context, number, reason);
            }
            // The source has discarded its copy, so only the target can still take the route. The
            // client hears of the loss with the outcome.
            RouteState::Transferring(mut transfer) => {
                transfer.source = Source::Lost(reason);
                self.get_mut(number).state = RouteState::Transferring(transfer);
            }
        }
    }

    /// Checks that the links list each of its handles, and returns how many it has.
    pub(super) fn check_invariants(&self, session: SessionId, links: &Links) -> usize {
        let mut handles = 0;
        for (number, route) in self.iter() {
            let id = Some(RouteId { session, number });
            if let Some(handle) = route.attachment() {
                assert_eq!(links[handle.link].attached_route(handle.number), id);
                handles += 1;
            }
            match &route.state {
                RouteState::Down | RouteState::Up(_) => {}
                RouteState::Waiting(handle, held) => {
                    assert!(held.count() > 0, "a route waits only with messages");
                    assert!(links[handle.link].is_waiting(handle.number), "it would wait for ever");
                }
                RouteState::Transferring(transfer) => {
                    assert_eq!(links[transfer.offer.link].offered_route(transfer.offer.number), id);
                    handles += 1;
                }
            }
        }
        if let Some(blockage) = self.blockage {
            let held = self.get(blockage.route).held();
            assert!(held.is_some_and(|held| held.count() > 0), "nothing would end the blockage");
        }
        handles
    }

    fn numbers(&self) -> impl Iterator<Item = u8> + use<> {
        0..self.routes.len() as u8
    }

    fn get_mut(&mut self, number: u8) -> &mut Route {
        &mut self.routes[usize::from(number)]
    }

    /// Attaches a route that is down to a backend.
    fn attach(
        &mut self,
        context: &mut RouteContext<'_>,
        number: u8,
        handle: Handle,
        arrival: Arrival<'_>,
    ) {
        let route = self.get_mut(number);
        assert!(route.is_down(), "a route has one backend");
        route.state = RouteState::Up(handle);
        route.fallback_at = None;
        let is_remembered = context.links[handle.link].remembers_routes();
        if route.plan.origin.is_remembered != is_remembered {
            route.plan.origin.is_remembered = is_remembered;
            // Only a reattachment needs recording. A transfer's outcome is recorded already, and a
            // route at its token's own address needs no record to be found again.
            if matches!(arrival, Arrival::Reattach) && route.plan.fallback_backend().is_some() {
                context.record_route(route.plan.clone(), None);
            }
        }
        let plan = &route.plan;
        let attachment = describe(context.login, &plan.name, &plan.address, handle, arrival);
        let link = &mut context.links[handle.link];
        link.attach(RouteId { session: context.session, number }, attachment);
        if context.is_away && link.capabilities.has(capability::AWAY) {
            link.send(ToBackend::Away { handle: handle.number });
        }
    }

    /// Ends an attachment and the memberships that came with it. The caller sets the new state.
    fn detach(
        &mut self,
        context: &mut RouteContext<'_>,
        number: u8,
        handle: Handle,
        reason: Reason,
    ) {
        self.get_mut(number).plan.last_up = Some(context.now);
        context.links[handle.link].detach(handle.number, reason);
        context.channels.revoke(context.session, route_owner(number));
    }

    /// Tells the client, and has the route reattached as soon as its backend can take it.
    fn report_down(&self, context: &mut RouteContext<'_>, number: u8, reason: Reason) {
        context.send_to_client(&ToClient::RouteDown { route: number, reason });
        self.queue_reattachment(context, number);
    }

    /// A backend that is not linked yet looks for the routes that await it when it comes.
    fn queue_reattachment(&self, context: &mut RouteContext<'_>, number: u8) {
        let route = self.get(number);
        assert!(route.is_down());
        if let Some(link) = context.links.live_named(route.plan.backend()) {
            let id = RouteId { session: context.session, number };
            context.links[link].queue_reattachment(id, context.login.serial);
        }
    }
}

impl Memory for Routes {
    #[inline]
    fn memory(&self) -> usize {
        let of_route = |route: &Route| match &route.state {
            RouteState::Down | RouteState::Up(_) => 0,
            RouteState::Waiting(_, held) => held.memory(),
            RouteState::Transferring(transfer) => transfer.held.memory() + transfer.state.len(),
        };
        self.routes.iter().map(of_route).sum()
    }
}

impl RouteContext<'_> {
    fn new_handle(&mut self, link: LinkSlot) -> Handle {
        Handle { link, number: self.links[link].new_handle(self.limits) }
    }

    /// Has the cluster, if there is one, record where a route leads. `transfer` is committed once
    /// that is done.
    fn record_route(&mut self, plan: RoutePlan, transfer: Option<AcceptedTransfer>) {
        if self.limits.nats_timeout.is_some() {
            let change = RouteChange { user: self.login.user.clone(), plan, transfer };
            self.actions.post(Post::Lobby(LobbyMail::Moving(change)));
        }
    }

    fn report_up(&mut self, route: u8) {
        if self.has_streams {
            let backlog = self.backlog.get_or_insert_default();
            self.outbox.withhold_route_up(self.session, route, backlog, self.counters);
        } else {
            self.send_to_client(&ToClient::RouteUp { route });
        }
    }

    fn send_to_client(&mut self, frame: &ToClient<'_>) {
        self.outbox.queue_frame([self.session], frame);
    }
}

/// What a backend is told of a route that it gets or is offered.
fn describe<'a>(
    login: &'a Login,
    route: &'a str,
    address: &'a str,
    handle: Handle,
    arrival: Arrival<'a>,
) -> Attachment<'a> {
    let (cause, source, state) = match arrival {
        Arrival::Login => (Cause::Login, "", &[][..]),
        Arrival::Reattach => (Cause::Reattach, "", &[][..]),
        Arrival::Transfer { source, state } => (Cause::Transfer, source, state),
    };
    Attachment {
        handle: handle.number,
        cause,
        user: &login.user,
        route,
        instance: split_address(address).map_or("", |(_, instance)| instance),
        address: login.address,
        data: &login.data,
        login_time_ms: login.time_ms,
        state,
        source,
    }
}
