//! Moving a route to another backend. The session's worker alone decides the outcome, so the source
//! and the target can never both win.

use fangate_wire::Reason;
use fangate_wire::client::ToClient;
use fangate_wire::link::{ToBackend, split_address};
use smol_str::SmolStr;

use super::held::HeldMessages;
use super::{Arrival, RouteContext, RouteState, Routes, describe};
use crate::mail::AcceptedTransfer;
use crate::worker::ids::{Handle, RouteId};
use crate::{Counter, DetailedReason, Moment};

/// The backend that a route is being transferred from.
#[derive(Debug, Clone, Copy)]
pub(super) enum Source {
    Attached(Handle),
    /// The source's link has ended. The client gets this reason with the transfer's outcome.
    Lost(Reason),
}

impl Source {
    pub(super) fn handle(self) -> Option<Handle> {
        match self {
            Self::Attached(handle) => Some(handle),
            Self::Lost(_) => None,
        }
    }
}

#[derive(Debug)]
pub(super) struct Transfer {
    pub(super) source: Source,
    /// The handle that the route gets at the target.
    pub(super) offer: Handle,
    pub(super) address: SmolStr,
    /// The source's bytes for the target.
    pub(super) state: Box<[u8]>,
    /// When the transfer fails unless the target has answered.
    pub(super) deadline: Moment,
    /// Whether the target has accepted, so that it only waits for the cluster to record it.
    pub(super) is_accepted: bool,
    pub(super) held: HeldMessages,
}

/// Except for the first two, these methods need a route that is transferring.
impl Routes {
    pub(in crate::worker) fn is_transfer_accepted(&self, number: u8) -> bool {
        self.get(number).transfer().is_some_and(|transfer| transfer.is_accepted)
    }

    /// The backend that has the route asks for it to go to `address`.
    pub(in crate::worker) fn begin_transfer(
        &mut self,
        context: &mut RouteContext<'_>,
        number: u8,
        address: &str,
        state: &[u8],
    ) {
        let route = self.get_mut(number);
        let source = route.attachment().expect("a backend has the route");
        if route.transfer().is_some() {
            report_failure(context, Some(source), &Reason::TRANSFER_IN_PROGRESS.into());
            return;
        }
        let backend = split_address(address).map(|(backend, _)| backend);
        let Some(target) = backend.and_then(|backend| context.links.live_named(backend)) else {
            report_failure(context, Some(source), &Reason::BACKEND_ABSENT.into());
            return;
        };
        let offer = context.new_handle(target);
        let arrival = Arrival::Transfer { source: &route.plan.address, state };
        let attachment = describe(context.login, &route.plan.name, address, offer, arrival);
        context.links[target].offer(RouteId { session: context.session, number }, attachment);
        let held = match route.take_state() {
            RouteState::Up(_) => HeldMessages::default(),
            RouteState::Waiting(_, held) => *held,
            RouteState::Down | RouteState::Transferring(_) => unreachable!("it is checked above"),
        };
        route.state = RouteState::Transferring(Box::new(Transfer {
            source: Source::Attached(source),
            offer,
            address: address.into(),
            state: state.into(),
            deadline: context.now + context.limits.transfer_timeout,
            is_accepted: false,
            held,
        }));
    }

    /// The target accepts. In a cluster the commit waits for the lobby, which answers within
    /// `nats_timeout`. Until then the offer can still be cancelled.
    pub(in crate::worker) fn accept_transfer(
        &mut self,
        context: &mut RouteContext<'_>,
        number: u8,
    ) {
        if context.limits.nats_timeout.is_none() {
            self.commit_transfer(context, number);
            return;
        }
        let mut transfer = self.take_transfer(number);
        assert!(!transfer.is_accepted, "a transfer is accepted once");
        transfer.is_accepted = true;
        let target = &context.links[transfer.offer.link];
        let mut plan = self.get(number).plan.clone();
        plan.address.clone_from(&transfer.address);
        plan.origin.is_remembered = target.remembers_routes();
        let link = target.id();
        let accepted =
            AcceptedTransfer { worker: context.worker, link, handle: transfer.offer.number };
        context.record_route(plan, Some(accepted));
        self.get_mut(number).state = RouteState::Transferring(transfer);
    }

    /// The target refuses.
    pub(in crate::worker) fn refuse_transfer(
        &mut self,
        context: &mut RouteContext<'_>,
        number: u8,
        why: &DetailedReason,
    ) {
        let transfer = self.take_transfer(number);
        context.links[transfer.offer.link].remove_offer(transfer.offer.number);
        self.fail_transfer(context, number, &transfer, why);
    }

    /// The gateway gives up, and tells the target so.
    pub(in crate::worker) fn cancel_transfer(
        &mut self,
        context: &mut RouteContext<'_>,
        number: u8,
        reason: Reason,
    ) {
        let transfer = self.take_transfer(number);
        context.links[transfer.offer.link].cancel_offer(transfer.offer.number);
        self.fail_transfer(context, number, &transfer, &reason.into());
    }

    /// Moves the route to the target that has accepted it.
    pub(in crate::worker) fn commit_transfer(
        &mut self,
        context: &mut RouteContext<'_>,
        number: u8,
    ) {
        let transfer = self.take_transfer(number);
        let target = &mut context.links[transfer.offer.link];
        target.remove_offer(transfer.offer.number);
        if !target.is_live() {
            // The target's link has ended and only its last commands are running, so the target
            // would never hear of the commit.
            self.fail_transfer(context, number, &transfer, &Reason::LINK_LOST.into());
            return;
        }
        let source_end = match transfer.source {
            Source::Attached(source) => {
                self.detach(context, number, source, Reason::TRANSFERRED);
                context.links[source.link].end_reason()
            }
            Source::Lost(reason) => Some(reason),
        };
        context.send_to_client(&ToClient::Transferred { route: number });
        if let Some(reason) = source_end {
            // The source may have left messages unread. `RouteUp` is the client's cue to resend.
            context.send_to_client(&ToClient::RouteDown { route: number, reason });
            context.report_up(number);
        }
        let source = std::mem::replace(&mut self.get_mut(number).plan.address, transfer.address);
        let arrival = Arrival::Transfer { source: &source, state: &transfer.state };
        self.attach(context, number, transfer.offer, arrival);
        // The client will resend these too. Without streams it cannot be kept from doubling them.
        let is_resent = source_end.is_some() && context.has_streams;
        self.release(context, number, &transfer.held, (!is_resent).then_some(transfer.offer));
        context.counters[Counter::Transfers] += 1;
    }

    /// The offer has ended. The source keeps the route, if it is still there.
    fn fail_transfer(
        &mut self,
        context: &mut RouteContext<'_>,
        number: u8,
        transfer: &Transfer,
        why: &DetailedReason,
    ) {
        if transfer.is_accepted {
            // This takes back the move that the cluster has recorded.
            context.record_route(self.get(number).plan.clone(), None);
        }
        report_failure(context, transfer.source.handle(), why);
        self.release(context, number, &transfer.held, transfer.source.handle());
        match transfer.source {
            Source::Attached(source) => self.get_mut(number).state = RouteState::Up(source),
            Source::Lost(reason) => self.report_down(context, number, reason),
        }
    }

    /// Leaves the route down, for the caller to decide what it becomes.
    fn take_transfer(&mut self, number: u8) -> Box<Transfer> {
        match self.get_mut(number).take_state() {
            RouteState::Transferring(transfer) => transfer,
            RouteState::Down | RouteState::Up(_) | RouteState::Waiting(..) => {
                panic!("the route is not transferring")
            }
        }
    }
}

fn report_failure(context: &mut RouteContext<'_>, source: Option<Handle>, why: &DetailedReason) {
    context.counters[Counter::FailedTransfers] += 1;
    if let Some(source) = source {
        context.links[source.link].send(ToBackend::TransferFailed {
            handle: source.number,
            reason: why.reason,
            detail: &why.detail,
        });
    }
}
