//! The new worker's side of a live upgrade.

use fangate_wire::Reason;
use fangate_wire::client::MAX_ROUTES;
use fangate_wire::link::Delivery;

use super::Worker;
use super::links::link::Link;
use super::outbox::backlog::Backlog;
use super::sessions::{Client, Handle, HeldMessages, Route, RouteId, Transfer};
use crate::connection::Connection;
use crate::rate::Bucket;
use crate::snapshot::{Reader, Resident, SnapshotError, ensure, records};
use crate::{Capabilities, ConnectionId, Counter, Moment, Node, Rank};

impl Worker {
    /// Fills a fresh worker. Gives the ids to open its sockets under, and what the lobby needs.
    pub fn restore(
        &mut self,
        now: Moment,
        bytes: &[u8],
    ) -> Result<(Vec<ConnectionId>, Vec<Resident>), SnapshotError> {
        let mut reader = Reader::new(bytes)?;
        let record: records::Worker = reader.read()?;
        if record.workers as usize != self.limits.workers {
            return Err(SnapshotError::Workers(record.workers as usize));
        }
        ensure(record.index as usize == self.index, "it is another worker's")?;
        ensure(record.clients.is_sorted_by(|a, b| a.slot < b.slot), "two clients share a slot")?;
        for saved in record.links {
            let mut link = Link::new(saved.id, saved.name.into(), Capabilities::NONE, self.index);
            (link.last_handle, link.waiting) = (saved.last_handle, saved.waiting.into());
            self.links.insert(link);
        }
        let (moved, websockets): (Vec<_>, Vec<_>) =
            record.clients.iter().partition(|client| client.connection.is_some());
        let [moved, websockets]: [Vec<_>; 2] =
            [moved, websockets].map(|clients| clients.iter().map(|client| client.slot).collect());
        let clients = record.clients.into_iter().map(|saved| self.restore_client(now, saved));
        self.clients = clients.collect::<Result<_, _>>()?;
        self.channels.restore(&mut reader, |id| self.clients.contains(id as usize))?;
        self.restore_capabilities(&mut reader)?;
        reader.finish()?;
        let residents = self.residents();
        for id in websockets {
            self.counters.count_close(Counter::ClientCloses, Reason::RESTARTING);
            self.log_out(now, id, Reason::RESTARTING);
            self.handle_closed(id);
        }
        Ok((moved, residents))
    }

    fn restore_capabilities(&mut self, reader: &mut Reader<'_>) -> Result<(), SnapshotError> {
        let of_links = reader.read_capabilities(self.links.len())?;
        for ((_, link), capabilities) in self.links.iter_mut().zip(of_links) {
            link.capabilities = capabilities;
        }
        let of_clients = reader.read_capabilities(self.clients.len())?;
        for ((_, client), capabilities) in self.clients.iter_mut().zip(of_clients) {
            client.capabilities = capabilities;
        }
        Ok(())
    }

    fn residents(&self) -> Vec<Resident> {
        let residents = self.clients.iter().map(|(_, client)| Resident {
            user: client.user.clone(),
            serial: client.serial,
            rank: Rank { login_time_ms: client.login_time_ms, address: client.address },
            routes: client.routes.iter().map(|route| route.plan.clone()).collect(),
            worker: self.index,
        });
        residents.collect()
    }

    fn restore_client(
        &mut self,
        now: Moment,
        saved: records::Client,
    ) -> Result<(usize, Client), SnapshotError> {
        let (id, serial) = (saved.slot, saved.serial);
        ensure(saved.routes.len() <= MAX_ROUTES, "a client has too many routes")?;
        self.queues.make_room_for(id);
        self.channels.make_room_for(id);
        let routes = saved.routes.into_iter().zip(0..);
        let routes = routes
            .map(|(saved, route)| self.restore_route(RouteId { client: id, route }, serial, saved))
            .collect::<Result<_, _>>()?;
        let connection = saved.connection.map_or(Connection::new(now, id), |connection| {
            Connection::restore(now, id, connection, self.limits.max_frame_bytes, &mut self.actions)
        });
        let mut client = Client {
            connection,
            capabilities: Capabilities::NONE,
            serial,
            login_time_ms: saved.login_time_ms,
            address: saved.address,
            user: saved.user.into(),
            data: saved.data.into(),
            routes,
            backlog: self.restore_backlog(id, &saved.backlog),
            blocked: saved.blocked.map(|(route, since)| (route, since.into())),
            message_allowance: Bucket::default(),
            byte_allowance: Bucket::default(),
            charged_bytes: 0,
        };
        if client.blocked.is_some() || client.connection.inbound.buffered() > 0 {
            self.unblocked.push(id);
        }
        client.charge(&mut self.charged_bytes);
        Ok((id as usize, client))
    }

    fn restore_route(
        &mut self,
        seat: RouteId,
        serial: u64,
        saved: records::Route,
    ) -> Result<Route, SnapshotError> {
        let mut route =
            Route { plan: saved.plan.into(), attachment: None, transfer: None, held: None };
        if let Some(attachment) = saved.attachment {
            let binding = self.restore_binding(&attachment)?;
            self.links[binding.link].attachments.insert(binding.handle, seat);
            route.attachment = Some(binding);
        }
        if let Some(transfer) = saved.transfer {
            let offer = self.restore_binding(&transfer.offer)?;
            self.links[offer.link].offers.insert(offer.handle, seat);
            route.transfer = Some(Box::new(Transfer {
                offer,
                address: transfer.address.into(),
                state: transfer.state.into_boxed_slice(),
                deadline: transfer.deadline.into(),
                is_accepted: false,
                down_reason: Reason::LINK_LOST,
            }));
        }
        for (kind, payload) in &saved.held {
            HeldMessages::push(route.held.get_or_insert_default(), *kind, payload);
        }
        if route.is_down()
            && let Some(link) = self.live_link_named(route.plan.backend())
        {
            self.links[link].reattach.push_back((seat, serial));
        }
        Ok(route)
    }

    fn restore_binding(&self, saved: &records::Handle) -> Result<Handle, SnapshotError> {
        let link = self.link_with_id(saved.link);
        let link = link.ok_or(SnapshotError::Damaged("a route leads to no link"))?;
        Ok(Handle { link, handle: saved.handle })
    }

    fn restore_backlog(
        &mut self,
        id: ConnectionId,
        saved: &[records::Frames],
    ) -> Option<Box<Backlog>> {
        let mut backlog = None::<Box<Backlog>>;
        for records::Frames { bytes, class, link } in saved {
            let delivery = match *class {
                records::Class::Reliable => Delivery::Reliable,
                records::Class::Droppable => Delivery::Droppable,
                records::Class::Latest(key) => Delivery::Latest(key),
            };
            backlog.get_or_insert_default().push(bytes, delivery, *link, &mut self.counters);
        }
        backlog.inspect(|_| self.queues.hurry(id))
    }
}
