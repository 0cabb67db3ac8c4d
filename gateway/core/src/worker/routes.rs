//! Attaching routes to links, and what happens when links come and go.

mod transfer;

use std::sync::Arc;

use fangate_wire::Reason;
use fangate_wire::client::ToClient;
use fangate_wire::link::{Attachment, Cause, ToBackend, split_address};

use super::Worker;
use super::effort::{self, Effort};
use super::links::link::Link;
use super::scan::Scan;
use super::sessions::{Client, Handle, RouteId};
use crate::mail::LinkId;
use crate::{Capabilities, ConnectionId, Counter, HubMail, Moment, Post};

impl Worker {
    pub(super) fn link_with_id(&self, id: LinkId) -> Option<usize> {
        self.links.iter().find(|(_, link)| link.id == id).map(|(slot, _)| slot)
    }

    pub(super) fn live_link_named(&self, name: &str) -> Option<usize> {
        self.links
            .iter()
            .find(|(_, link)| link.is_live && &*link.name == name)
            .map(|(slot, _)| slot)
    }

    pub(super) fn new_binding(&mut self, link: usize) -> Handle {
        Handle { link, handle: self.links[link].new_handle(&self.limits) }
    }

    pub(super) fn attach(&mut self, seat: RouteId, binding: Handle, cause: Cause, state: &[u8]) {
        let (client, link) =
            (&mut self.clients[seat.client as usize], &mut self.links[binding.link]);
        client.route(seat).attachment = Some(binding);
        link.attachments.insert(binding.handle, seat);
        let address = &client.routes[usize::from(seat.route)].plan.address;
        link.say(ToBackend::Attached(describe(client, seat, binding, address, cause, state)));
    }

    /// Ends the route's attachment, if it has one, and the memberships that came with it.
    pub(super) fn detach(&mut self, now: Moment, seat: RouteId, reason: Reason) {
        let route = self.clients[seat.client as usize].route(seat);
        let Some(Handle { link, handle }) = route.attachment.take() else { return };
        route.plan.last_up = Some(now);
        self.links[link].attachments.remove(&handle);
        self.links[link].say(ToBackend::Detached { handle, reason });
        self.channels.revoke(seat.client, 1 << seat.route);
    }

    /// Tells the client, and has the route reattached as soon as its backend can take it.
    pub(super) fn take_down(&mut self, now: Moment, seat: RouteId, reason: Reason) {
        self.detach(now, seat, reason);
        self.release_held(now, seat);
        self.tell([seat.client], &ToClient::RouteDown { route: seat.route, reason });
        let client = &self.clients[seat.client as usize];
        if let Some(link) =
            self.live_link_named(client.routes[usize::from(seat.route)].plan.backend())
        {
            self.links[link].reattach.push_back((seat, client.serial));
        }
    }

    pub(super) fn add_link(&mut self, id: LinkId, name: Arc<str>, capabilities: Capabilities) {
        let mut link = Link::new(id, name, capabilities, self.index);
        link.search = Scan::over(self.clients.capacity());
        self.links.insert(link);
    }

    /// No transfer to the link commits from here on, and the hub gets those that have.
    pub(super) fn end_link(&mut self, now: Moment, id: LinkId, reason: Reason) {
        if let Some(slot) = self.link_with_id(id) {
            let link = &mut self.links[slot];
            link.is_live = false;
            link.down_reason = reason;
            link.post_frames(now, self.index, &mut self.actions);
        }
        self.actions.post(Post::Hub(HubMail::LastFrames(id, self.index)));
    }

    /// Goes on looking for the routes that have been waiting for a new link.
    pub(super) fn find_down_routes(&mut self, link: usize, effort: &mut Effort) {
        let link = &mut self.links[link];
        while let Some(slot) = link.search.next(effort) {
            let Some(client) = self.clients.get(slot) else { continue };
            for (route, number) in client.routes.iter().zip(0..) {
                if route.is_down() && route.plan.backend() == &*link.name {
                    let seat = RouteId { client: slot as ConnectionId, route: number };
                    link.reattach.push_back((seat, client.serial));
                }
            }
        }
    }

    /// Ends a lost link's offers and attachments while `effort` lasts, and then forgets the link.
    pub(super) fn drop_link(&mut self, now: Moment, link: usize, effort: &mut Effort) {
        while !effort.is_spent() {
            let Some(handle) = self.links[link].next_to_end() else {
                self.links.remove(link);
                return;
            };
            effort.spend(effort::SESSION_CHANGE);
            if let Some(&seat) = self.links[link].offers.get(&handle) {
                self.fail_transfer(now, seat, &Reason::LINK_LOST.into());
            } else if let Some(&seat) = self.links[link].attachments.get(&handle) {
                let reason = self.links[link].down_reason;
                if let Some(transfer) = &mut self.clients[seat.client as usize].route(seat).transfer
                {
                    transfer.down_reason = reason;
                    // The source has discarded its copy, so the target's answer is the one hope
                    // left. The client hears of the loss with the outcome.
                    self.detach(now, seat, Reason::LINK_LOST);
                } else {
                    self.take_down(now, seat, reason);
                }
            }
        }
    }

    /// Reattaches at a bounded pace, so that a backend that has just started is not swamped.
    pub(super) fn reattach(&mut self, now: Moment, link: usize, effort: &mut Effort) {
        while !effort.is_spent()
            && self.can_reattach(&self.links[link])
            && let Some(&(seat, serial)) = self.links[link].reattach.front()
        {
            if self.awaits(seat, serial, link) {
                if !self.reattach_allowance.take(now, self.limits.worker_reattach_rate(), 1.0) {
                    return;
                }
                let binding = self.new_binding(link);
                self.attach(seat, binding, Cause::Reattach, &[]);
                self.tell([seat.client], &ToClient::RouteUp { route: seat.route });
                self.counters[Counter::Reattaches] += 1;
                effort.spend(effort::MEMBERSHIP);
            }
            effort.spend(effort::VISIT);
            self.links[link].reattach.pop_front();
        }
    }

    pub(super) fn can_reattach(&self, link: &Link) -> bool {
        !link.reattach.is_empty() && link.is_live && link.has_room(&self.limits)
    }

    fn awaits(&self, seat: RouteId, serial: u64, link: usize) -> bool {
        let client = self.clients.get(seat.client as usize);
        client.filter(|client| client.serial == serial && client.connection.is_open()).is_some_and(
            |client| {
                let route = &client.routes[usize::from(seat.route)];
                route.is_down() && route.plan.backend() == &*self.links[link].name
            },
        )
    }
}

pub(super) fn describe<'a>(
    client: &'a Client,
    seat: RouteId,
    binding: Handle,
    address: &'a str,
    cause: Cause,
    state: &'a [u8],
) -> Attachment<'a> {
    Attachment {
        handle: binding.handle,
        cause,
        user: &client.user,
        route: &client.routes[usize::from(seat.route)].plan.name,
        instance: split_address(address).map_or("", |(_, instance)| instance),
        address: client.address,
        data: &client.data,
        login_time_ms: client.login_time_ms,
        state,
    }
}
