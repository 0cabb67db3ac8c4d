//! A client's arrival and its end.

use std::collections::BinaryHeap;

use fangate_wire::client::{self, ToClient};
use fangate_wire::link::{Cause, Channel, Delivery};
use fangate_wire::{Close, GoAway, Reason};

use super::Worker;
use super::channels::{GATEWAY, Owners, TOKEN, user_channel};
use super::sessions::{Client, Route, RouteId};
use crate::rate::Bucket;
use crate::time::millis;
use crate::{ClientAdmission, ConnectionId, Counter, DetailedReason, LobbyMail, Moment, Post};

impl Worker {
    /// Takes a client from the lobby. Open its socket under the id that this gives.
    pub fn admit(&mut self, now: Moment, admission: ClientAdmission) -> ConnectionId {
        let ClientAdmission { connection, capabilities, serial, address, identity } = admission;
        let id = self.clients.vacant_key() as ConnectionId;
        self.queues.make_room_for(id);
        self.channels.make_room_for(id);
        // A named channel belongs to no link, so the link given here does not matter.
        self.channels.join(0, Channel::Named(&user_channel(&identity.user)), id, GATEWAY);
        for name in &identity.channels {
            self.channels.join(0, Channel::Named(name), id, TOKEN);
        }
        let routes = identity.routes.into_iter().map(|plan| Route {
            plan,
            attachment: None,
            transfer: None,
            held: None,
        });
        self.clients.insert(Client {
            connection: connection.rehome(now, id, self.limits.max_frame_bytes),
            capabilities,
            serial,
            address,
            user: identity.user,
            data: identity.data,
            login_time_ms: identity.login_time_ms,
            routes: routes.collect(),
            backlog: None,
            blocked: None,
            message_allowance: Bucket::default(),
            byte_allowance: Bucket::default(),
            charged_bytes: 0,
        });
        self.welcome(now, id);
        // It may have sent messages right behind its `Hello`.
        self.read(now, id, &[]);
        id
    }

    fn welcome(&mut self, now: Moment, id: ConnectionId) {
        for seat in self.seats(id) {
            let backend = self.clients[id as usize].routes[usize::from(seat.route)].plan.backend();
            if let Some(link) = self.live_link_named(backend) {
                let binding = self.new_binding(link);
                self.attach(seat, binding, Cause::Login, &[]);
            }
        }
        let client = &self.clients[id as usize];
        let routes = client
            .routes
            .iter()
            .map(|route| client::Route { name: &route.plan.name, up: !route.is_down() });
        let welcome = encoded(&ToClient::Welcome {
            terms: self.limits.client_terms(client.capabilities),
            user: &client.user,
            routes: routes.collect(),
        });
        self.tell_encoded([id], welcome);
        self.ask_to_leave(now, [id]);
    }

    /// Sends a go-away, if the gateway is draining.
    pub(super) fn ask_to_leave(
        &mut self,
        now: Moment,
        clients: impl IntoIterator<Item = ConnectionId>,
    ) {
        if let Some(deadline) = self.drain_deadline {
            let (deadline_ms, retry_after_ms) =
                (millis(deadline.since(now)), millis(self.limits.retry_delay));
            self.tell(clients, &ToClient::GoAway(GoAway { deadline_ms, retry_after_ms }));
        }
    }

    pub(super) fn seats(&self, client: ConnectionId) -> impl Iterator<Item = RouteId> + use<> {
        (0..self.clients[client as usize].routes.len() as u8)
            .map(move |route| RouteId { client, route })
    }

    /// Ends an open client for its backends at once, and for itself after what was queued before.
    pub(super) fn close(&mut self, now: Moment, id: ConnectionId, refusal: &DetailedReason) {
        let DetailedReason { reason, ref detail } = *refusal;
        self.counters.count_close(Counter::ClientCloses, reason);
        self.log_out(now, id, reason);
        // If the backlog overflows now, the close frame still marks where the messages stop.
        let _ = self.spill(id);
        let client = &mut self.clients[id as usize];
        tracing::debug!(user = ?client.user, %reason, ?detail, "client closed");
        client.connection.begin_close(now, reason, self.limits.close_timeout, &mut self.actions);
        if matches!(reason, Reason::OUT_OF_MEMORY | Reason::CONNECTION_LOST) {
            client.backlog = None;
        }
        let retry_after_ms =
            if reason == Reason::GOING_AWAY { millis(self.limits.retry_delay) } else { 0 };
        let close = encoded(&ToClient::Close(Close { reason, retry_after_ms, detail }));
        client.backlog.get_or_insert_default().push(
            &close,
            Delivery::Reliable,
            None,
            &mut self.counters,
        );
        client.charge(&mut self.charged_bytes);
        self.queues.hurry(id);
    }

    pub(super) fn log_out(&mut self, now: Moment, id: ConnectionId, reason: Reason) {
        self.channels.revoke(id, Owners::MAX);
        for seat in self.seats(id) {
            self.end_transfer(seat);
            self.release_held(now, seat);
            self.detach(now, seat, reason);
        }
        // The lobby may let the user in again at once, on any worker, so `Detached` goes first.
        for (_, link) in &mut self.links {
            link.post_frames(now, self.index, &mut self.actions);
        }
        let client = &mut self.clients[id as usize];
        let plans =
            std::mem::take(&mut client.routes).into_iter().map(|route| route.plan).collect();
        self.actions.post(Post::Lobby(LobbyMail::Left(client.user.clone(), plans, reason)));
    }

    /// Frees what the greediest clients hold: first their backlogs, then their sockets.
    pub(super) fn enforce_memory_budget(&mut self, now: Moment) {
        let budget = self.limits.memory_budget / self.limits.workers;
        if self.charged_bytes <= budget {
            return;
        }
        let mut greediest: BinaryHeap<_> =
            self.clients.iter().map(|(id, client)| (client.charged_bytes, id)).collect();
        while self.charged_bytes > budget / 8 * 7
            && let Some((_, id)) = greediest.pop()
        {
            let client = &mut self.clients[id];
            if client.connection.is_open() {
                self.close(now, id as ConnectionId, &Reason::OUT_OF_MEMORY.into());
                greediest.push((self.clients[id].charged_bytes, id));
            } else {
                client.backlog = None;
                client.connection.abort(&mut self.actions);
                client.charge(&mut self.charged_bytes);
            }
        }
    }
}

pub(super) fn encoded(frame: &ToClient<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame.encode(&mut bytes);
    bytes
}
