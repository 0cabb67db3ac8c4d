//! From a client's socket to its backends, with back-pressure for that client alone.

use fangate_wire::Reason;
use fangate_wire::client::{FromClient, ToClient};
use fangate_wire::link::ToBackend;

use super::Worker;
use super::sessions::{Client, RouteId};
use crate::{ConnectionId, Counter, DetailedReason, Moment};

/// The shared input buffer is let go if a large frame has grown it beyond this.
const MAX_SHARED_INPUT_BYTES: usize = 128 << 10;

impl Worker {
    /// Takes in `bytes`, which may be none, and acts on every whole frame.
    pub(super) fn read(&mut self, now: Moment, id: ConnectionId, bytes: &[u8]) {
        let Some(client) =
            self.clients.get_mut(id as usize).filter(|client| client.connection.is_open())
        else {
            return;
        };
        if !client.byte_allowance.take(now, self.limits.byte_rate(), bytes.len() as f64) {
            return self.close(
                now,
                id,
                &DetailedReason::new(Reason::RATE_LIMITED, "max_byte_rate is exceeded"),
            );
        }
        if !bytes.is_empty() {
            client.connection.inbound.swap_buffer(&mut self.shared_input);
            client.connection.receive(now, bytes);
        }
        if let Err(refusal) = self.read_frames(now, id) {
            return self.close(now, id, &refusal);
        }
        let client = &mut self.clients[id as usize];
        let mut emptied = Vec::new();
        client.connection.inbound.swap_buffer(&mut emptied);
        if (self.shared_input.capacity()..=MAX_SHARED_INPUT_BYTES).contains(&emptied.capacity()) {
            self.shared_input = emptied;
        }
        let blocked = client.blocked.is_some();
        if client.connection.set_paused(now, blocked, &mut self.actions) && blocked {
            self.counters[Counter::ClientPauses] += 1;
        }
        client.charge(&mut self.charged_bytes);
        if client.connection.owes_pong() {
            // The pong rides on the next send, so make sure that there is one.
            self.tell([id], &ToClient::Heartbeat);
        }
    }

    fn read_frames(&mut self, now: Moment, id: ConnectionId) -> Result<(), DetailedReason> {
        let Client { connection, routes, blocked, message_allowance, .. } =
            &mut self.clients[id as usize];
        while blocked.is_none() {
            let Some(frame) = connection.inbound.next_frame()? else {
                return connection.expect_more();
            };
            if !message_allowance.take(now, self.limits.message_rate(), 1.0) {
                return Err(DetailedReason::new(
                    Reason::RATE_LIMITED,
                    "max_message_rate is exceeded",
                ));
            }
            let Some((number, kind, payload)) = message_in(frame)? else { continue };
            let route = routes.get_mut(usize::from(number)).ok_or_else(|| {
                DetailedReason::new(Reason::PROTOCOL_ERROR, format!("there is no route {number}"))
            })?;
            self.counters[Counter::ClientMessages] += 1;
            if route.is_down() {
                self.counters[Counter::Unrouted] += 1;
                continue;
            }
            if let (Some(attachment), None, None) = (route.attachment, &route.transfer, &route.held)
            {
                let link = &mut self.links[attachment.link];
                if link.waiting.is_empty() && link.has_room(&self.limits) {
                    link.say(ToBackend::Message { handle: attachment.handle, kind, payload });
                    continue;
                }
                link.waiting.push_back(attachment.handle);
            }
            let held = route.held.get_or_insert_default();
            held.push(kind, payload);
            if held.bytes() >= self.limits.route_backlog_bytes {
                *blocked = Some((number, now));
            }
        }
        Ok(())
    }

    /// Gives a link's room to those who have waited longest.
    pub(super) fn serve_waiting(&mut self, now: Moment, link: usize) {
        while self.links[link].has_room(&self.limits)
            && let Some(handle) = self.links[link].waiting.pop_front()
        {
            if let Some(&seat) = self.links[link].attachments.get(&handle)
                && self.clients[seat.client as usize].route(seat).transfer.is_none()
            {
                self.release_held(now, seat);
            }
        }
    }

    /// Sends a route's held messages to its backend, or drops them if it has none.
    pub(super) fn release_held(&mut self, now: Moment, seat: RouteId) {
        let client = &mut self.clients[seat.client as usize];
        let route = client.route(seat);
        let Some(held) = route.held.take() else { return };
        match route.attachment {
            Some(attachment) => held.iter().for_each(|(kind, payload)| {
                self.links[attachment.link].say(ToBackend::Message {
                    handle: attachment.handle,
                    kind,
                    payload,
                });
            }),
            None => self.counters[Counter::Unrouted] += held.count() as u64,
        }
        if client.blocked.take_if(|(route, _)| *route == seat.route).is_some() {
            client.message_allowance.forgive_until(now, self.limits.message_rate());
            client.byte_allowance.forgive_until(now, self.limits.byte_rate());
            self.unblocked.push(seat.client);
        }
        client.charge(&mut self.charged_bytes);
    }
}

/// A route, a kind and a payload.
type Message<'a> = (u8, u32, &'a [u8]);

/// `None` for a heartbeat.
fn message_in(frame: &[u8]) -> Result<Option<Message<'_>>, DetailedReason> {
    match FromClient::decode(frame)? {
        FromClient::Message { route, kind, payload } => Ok(Some((route, kind, payload))),
        FromClient::Heartbeat => Ok(None),
        // Backends act on reasons, so a client does not get to choose one.
        FromClient::Close(_) => Err(Reason::NORMAL.into()),
        _ => Err(DetailedReason::new(Reason::PROTOCOL_ERROR, "a second Hello")),
    }
}
