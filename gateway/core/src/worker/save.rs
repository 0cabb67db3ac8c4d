//! The old worker's side of a live upgrade.

use fangate_wire::Reason;
use fangate_wire::link::Delivery;

use super::Worker;
use super::sessions::{Client, Handle, Route};
use crate::mail::LinkId;
use crate::snapshot::{Snapshot, Unsent, Writer, records};
use crate::{ConnectionId, Moment};

impl Worker {
    /// Drops the flush interval, and says whether every command has run and every queue has been
    /// flushed. Copying shared batches into a snapshot would multiply them by their recipients.
    pub fn settle(&mut self, now: Moment) -> bool {
        // The lobby stands still, and the successor records every user anew.
        self.commit_accepted(now);
        self.pacer.set_settling(true);
        self.links.iter().all(|(_, link)| link.is_live && link.inbox.is_empty())
            && self.orders.is_empty()
            && !self.store.holds_batches()
    }

    /// Posts the frames that it was gathering for backends, and ends [`Self::settle`]'s hurry.
    pub fn post_gathered(&mut self, now: Moment) {
        self.pacer.set_settling(false);
        for (_, link) in &mut self.links {
            link.post_frames(now, self.index, &mut self.actions);
        }
    }

    /// Its state, right after [`Self::post_gathered`].
    pub fn save(&self, unsent: Unsent<'_>) -> Snapshot {
        let links = self.links.iter().map(|(_, link)| records::WorkerLink {
            id: link.id,
            name: link.name.to_string(),
            last_handle: link.last_handle,
            waiting: link.waiting.iter().copied().collect(),
        });
        let open = self.clients.iter().filter(|(_, client)| client.connection.is_open());
        let clients =
            open.clone().map(|(id, client)| self.save_client(id as ConnectionId, client, unsent));
        let record = records::Worker {
            index: self.index as u32,
            workers: self.limits.workers as u32,
            links: links.collect(),
            clients: clients.collect(),
        };
        let moving = record.clients.iter().filter(|client| client.connection.is_some());
        let connections = moving.map(|client| client.slot).collect();
        let mut writer = Writer::new();
        writer.write(&record);
        self.channels.save(&mut writer);
        writer.write_capabilities(self.links.iter().map(|(_, link)| link.capabilities));
        writer.write_capabilities(open.map(|(_, client)| client.capabilities));
        Snapshot { bytes: writer.finish(), connections }
    }

    fn save_client(
        &self,
        id: ConnectionId,
        client: &Client,
        unsent: Unsent<'_>,
    ) -> records::Client {
        let queued = self.queues.pieces_of(id).map(|piece| {
            let (frames, run, link) = self.store.get(piece);
            (frames, run.delivery, link)
        });
        let backlog = client.backlog.iter().flat_map(|backlog| backlog.iter());
        records::Client {
            slot: id,
            connection: client.connection.save(unsent(id)),
            serial: client.serial,
            login_time_ms: client.login_time_ms,
            address: client.address,
            user: client.user.to_string(),
            data: client.data.to_string(),
            routes: client.routes.iter().map(|route| self.save_route(route)).collect(),
            backlog: backlog.chain(queued).map(save_frames).collect(),
            blocked: client.blocked.map(|(route, since)| (route, since.into())),
        }
    }

    fn save_route(&self, route: &Route) -> records::Route {
        let binding =
            |Handle { link, handle }| records::Handle { link: self.links[link].id, handle };
        let held = route.held.iter().flat_map(|held| held.iter());
        records::Route {
            plan: (&route.plan).into(),
            attachment: route.attachment.map(binding),
            transfer: route.transfer.as_ref().map(|transfer| records::Transfer {
                offer: binding(transfer.offer),
                address: transfer.address.to_string(),
                state: transfer.state.to_vec().into(),
                deadline: transfer.deadline.into(),
            }),
            held: held.map(|(kind, payload)| (kind, payload.to_vec().into())).collect(),
        }
    }

    /// Forgets the clients that moved, and closes the WebSockets as `restarting`.
    pub fn retire(&mut self, now: Moment) {
        self.clients.retain(|_, Client { connection, .. }| {
            !connection.is_open() || connection.is_websocket()
        });
        for (_, link) in &mut self.links {
            link.waiting.clear();
        }
        let open = self.clients.iter().filter(|(_, client)| client.connection.is_open());
        for id in open.map(|(id, _)| id as ConnectionId).collect::<Vec<_>>() {
            self.close(now, id, &Reason::RESTARTING.into());
        }
    }
}

fn save_frames((bytes, delivery, link): (&[u8], Delivery, Option<LinkId>)) -> records::Frames {
    let class = match delivery {
        Delivery::Droppable => records::Class::Droppable,
        Delivery::Latest(key) => records::Class::Latest(key),
        _ => records::Class::Reliable,
    };
    records::Frames { bytes: bytes.to_vec().into(), class, link }
}
