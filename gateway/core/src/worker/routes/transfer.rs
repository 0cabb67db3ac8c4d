//! Moving a route to another backend. The client's worker alone decides the outcome, so the source
//! and the target can never both win.

use std::collections::BTreeSet;

use fangate_wire::Reason;
use fangate_wire::client::ToClient;
use fangate_wire::link::{Cause, ToBackend, split_address};

use crate::mail::{AcceptedTransfer, LinkId, RouteChange};
use crate::worker::Worker;
use crate::worker::routes::describe;
use crate::worker::sessions::{Handle, RouteId, Transfer};
use crate::{Counter, DetailedReason, LobbyMail, Moment, Post};

impl Worker {
    pub(in crate::worker) fn begin_transfer(
        &mut self,
        now: Moment,
        seat: RouteId,
        address: &str,
        state: &[u8],
    ) {
        if self.clients[seat.client as usize].route(seat).transfer.is_some() {
            return self.report_failure(seat, &Reason::TRANSFER_IN_PROGRESS.into());
        }
        let Some(target) =
            split_address(address).and_then(|(backend, _)| self.live_link_named(backend))
        else {
            return self.report_failure(seat, &Reason::BACKEND_ABSENT.into());
        };
        let offer = self.new_binding(target);
        let (client, link) = (&mut self.clients[seat.client as usize], &mut self.links[target]);
        link.offers.insert(offer.handle, seat);
        link.say(ToBackend::TransferOffered(describe(
            client,
            seat,
            offer,
            address,
            Cause::Transfer,
            state,
        )));
        let deadline = now + self.limits.transfer_timeout;
        client.route(seat).transfer = Some(Box::new(Transfer {
            offer,
            address: address.into(),
            state: state.into(),
            deadline,
            is_accepted: false,
            down_reason: Reason::LINK_LOST,
        }));
        client.charge(&mut self.charged_bytes);
    }

    /// A late answer finds no offer: the target has been told that it is cancelled.
    pub(in crate::worker) fn answer_offer(
        &mut self,
        now: Moment,
        link: usize,
        handle: u64,
        answer: Result<(), DetailedReason>,
    ) {
        let seat = self.links[link].offers.get(&handle).copied();
        let Some(seat) = seat.filter(|&seat| !self.is_accepted(seat)) else {
            return self.counters[Counter::DeadHandles] += 1;
        };
        match answer {
            Ok(()) if self.limits.nats_timeout.is_some() => self.await_record(seat),
            Ok(()) => self.commit_offer(now, self.links[link].id, handle),
            Err(refusal) => {
                self.links[link].offers.remove(&handle);
                self.fail_transfer(now, seat, &refusal);
            }
        }
    }

    fn is_accepted(&self, seat: RouteId) -> bool {
        let route = &self.clients[seat.client as usize].routes[usize::from(seat.route)];
        route.transfer.as_ref().is_some_and(|transfer| transfer.is_accepted)
    }

    /// The lobby answers within `nats_timeout`. Until then the offer can still be cancelled.
    fn await_record(&mut self, seat: RouteId) {
        let Some(transfer) = &mut self.clients[seat.client as usize].route(seat).transfer else {
            return;
        };
        transfer.is_accepted = true;
        let Handle { link, handle } = transfer.offer;
        let offer = AcceptedTransfer { worker: self.index, link: self.links[link].id, handle };
        let address = transfer.address.clone();
        self.post_move(seat, address, Some(offer));
    }

    fn post_move(&mut self, seat: RouteId, address: Box<str>, offer: Option<AcceptedTransfer>) {
        let client = &mut self.clients[seat.client as usize];
        let (user, route) = (client.user.clone(), client.route(seat).plan.name.clone());
        self.actions.post(Post::Lobby(LobbyMail::Moving(RouteChange {
            user,
            route,
            address,
            transfer: offer,
        })));
    }

    /// Commits an accepted transfer, if it has not ended meanwhile.
    pub(in crate::worker) fn commit_offer(&mut self, now: Moment, link: LinkId, handle: u64) {
        let Some(link) = self.link_with_id(link) else { return };
        match self.links[link].offers.remove(&handle) {
            Some(seat) if self.links[link].is_live => self.commit_transfer(now, seat),
            // Its last commands are running, and it would never hear of the commit.
            Some(seat) => self.fail_transfer(now, seat, &Reason::LINK_LOST.into()),
            None => {}
        }
    }

    /// Commits every transfer that waits for its record.
    pub(in crate::worker) fn commit_accepted(&mut self, now: Moment) {
        let offers = self.links.iter().flat_map(|(_, link)| {
            let accepted = link.offers.iter().filter(|&(_, &seat)| self.is_accepted(seat));
            accepted.map(|(&handle, _)| (link.id, handle))
        });
        for (link, handle) in offers.collect::<BTreeSet<_>>() {
            self.commit_offer(now, link, handle);
        }
    }

    fn commit_transfer(&mut self, now: Moment, seat: RouteId) {
        let Some(transfer) = self.end_transfer(seat) else { return };
        let Transfer { offer, address, state, down_reason, .. } = *transfer;
        let source = self.clients[seat.client as usize].route(seat).attachment;
        let loss = match source.map(|source| &self.links[source.link]) {
            Some(link) if link.is_live => None,
            Some(link) => Some(link.down_reason),
            None => Some(down_reason),
        };
        self.detach(now, seat, Reason::TRANSFERRED);
        let route = seat.route;
        if let Some(reason) = loss {
            // The source may have left messages unread. `RouteUp` is the client's cue to resend.
            self.tell([seat.client], &ToClient::RouteDown { route, reason });
            self.tell([seat.client], &ToClient::Transferred { route });
            self.tell([seat.client], &ToClient::RouteUp { route });
        } else {
            self.tell([seat.client], &ToClient::Transferred { route });
        }
        self.clients[seat.client as usize].route(seat).plan.address = address;
        self.attach(seat, offer, Cause::Transfer, &state);
        self.release_held(now, seat);
        self.counters[Counter::Transfers] += 1;
    }

    /// The source keeps the client, if it is still there.
    pub(in crate::worker) fn fail_transfer(
        &mut self,
        now: Moment,
        seat: RouteId,
        refusal: &DetailedReason,
    ) {
        let transfer = self.end_transfer(seat).expect("the route has a transfer");
        if transfer.is_accepted {
            let address = self.clients[seat.client as usize].route(seat).plan.address.clone();
            self.post_move(seat, address, None);
        }
        self.report_failure(seat, refusal);
        if self.clients[seat.client as usize].route(seat).is_down() {
            self.take_down(now, seat, transfer.down_reason);
        } else {
            self.release_held(now, seat);
        }
    }

    /// Takes the route's transfer away, and cancels its offer if that is unanswered.
    pub(in crate::worker) fn end_transfer(&mut self, seat: RouteId) -> Option<Box<Transfer>> {
        let client = &mut self.clients[seat.client as usize];
        let transfer = client.route(seat).transfer.take()?;
        client.charge(&mut self.charged_bytes);
        let Handle { link, handle } = transfer.offer;
        if self.links[link].offers.remove(&handle).is_some() {
            self.links[link].say(ToBackend::TransferCancelled { handle });
        }
        Some(transfer)
    }

    fn report_failure(&mut self, seat: RouteId, refusal: &DetailedReason) {
        self.counters[Counter::FailedTransfers] += 1;
        if let Some(Handle { link, handle }) =
            self.clients[seat.client as usize].route(seat).attachment
        {
            let DetailedReason { reason, ref detail } = *refusal;
            self.links[link].say(ToBackend::TransferFailed { handle, reason, detail });
        }
    }
}
