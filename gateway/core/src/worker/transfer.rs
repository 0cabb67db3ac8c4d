//! Moving a route to another backend. The client's worker alone decides the outcome, so the source
//! and the target can never both win.

use fangate_wire::Reason;
use fangate_wire::client::ToClient;
use fangate_wire::link::{Cause, ToBackend, split_address};

use super::Worker;
use super::client::{Binding, Seat, Transfer};
use super::routes::describe;
use crate::{Counter, Moment, Refusal};

impl Worker {
    pub(super) fn begin_transfer(&mut self, now: Moment, seat: Seat, address: &str, state: &[u8]) {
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
        }));
        client.charge(&mut self.charged_bytes);
    }

    /// A late answer finds no offer: the target has been told that it is cancelled.
    pub(super) fn answer_offer(
        &mut self,
        now: Moment,
        link: usize,
        handle: u64,
        answer: Result<(), Refusal>,
    ) {
        match (self.links[link].offers.remove(&handle), answer) {
            (None, _) => self.counters[Counter::DeadHandles] += 1,
            // Its last commands are running, and it would never hear of the commit.
            (Some(seat), Ok(())) if !self.links[link].is_live => {
                self.fail_transfer(now, seat, &Reason::LINK_LOST.into())
            }
            (Some(seat), Ok(())) => self.commit_transfer(now, seat),
            (Some(seat), Err(refusal)) => self.fail_transfer(now, seat, &refusal),
        }
    }

    fn commit_transfer(&mut self, now: Moment, seat: Seat) {
        let Some(transfer) = self.end_transfer(seat) else { return };
        let Transfer { offer, address, state, .. } = *transfer;
        self.detach(now, seat, Reason::TRANSFERRED);
        self.tell([seat.client], &ToClient::Transferred { route: seat.route });
        self.clients[seat.client as usize].route(seat).plan.address = address;
        self.attach(seat, offer, Cause::Transfer, &state);
        self.release_held(now, seat);
        self.counters[Counter::Transfers] += 1;
    }

    /// The source keeps the client, if it is still there.
    pub(super) fn fail_transfer(&mut self, now: Moment, seat: Seat, refusal: &Refusal) {
        self.end_transfer(seat);
        self.report_failure(seat, refusal);
        if self.clients[seat.client as usize].route(seat).is_down() {
            self.take_down(now, seat, Reason::LINK_LOST);
        } else {
            self.release_held(now, seat);
        }
    }

    /// Takes the route's transfer away, and cancels its offer if that is unanswered.
    pub(super) fn end_transfer(&mut self, seat: Seat) -> Option<Box<Transfer>> {
        let client = &mut self.clients[seat.client as usize];
        let transfer = client.route(seat).transfer.take()?;
        client.charge(&mut self.charged_bytes);
        let Binding { link, handle } = transfer.offer;
        if self.links[link].offers.remove(&handle).is_some() {
            self.links[link].say(ToBackend::TransferCancelled { handle });
        }
        Some(transfer)
    }

    fn report_failure(&mut self, seat: Seat, refusal: &Refusal) {
        self.counters[Counter::FailedTransfers] += 1;
        if let Some(Binding { link, handle }) =
            self.clients[seat.client as usize].route(seat).attachment
        {
            let Refusal { reason, ref detail } = *refusal;
            self.links[link].say(ToBackend::TransferFailed { handle, reason, detail });
        }
    }
}
