//! The new worker's side of a live upgrade.

use fangate_wire::Reason;
use fangate_wire::link::Delivery;

use super::Worker;
use super::connections::SessionConnection;
use super::ids::SessionId;
use super::links::Link;
use super::outbox::Backlog;
use super::routes::Routes;
use super::sessions::{Login, Session};
use crate::connection::Connection;
use crate::snapshot::{Reader, Resident, SnapshotError, ensure, records};
use crate::{Capabilities, ConnectionId, Counters, LobbyMail, Moment, Post, Rank};

impl Worker {
    /// Fills a fresh worker. Gives the ids to open its sockets under, and what the lobby needs.
    pub fn restore(
        &mut self,
        now: Moment,
        bytes: &[u8],
    ) -> Result<(Vec<ConnectionId>, Vec<Resident>), SnapshotError> {
        assert!(self.sessions.iter().next().is_none(), "only a fresh worker is restored");
        let mut reader = Reader::new(bytes)?;
        let record: records::Worker = reader.read()?;
        if record.workers as usize != self.limits.workers {
            return Err(SnapshotError::Workers(record.workers as usize));
        }
        ensure(record.index as usize == self.index, "it is another worker's")?;
        ensure(record.clients.is_sorted_by(|a, b| a.slot < b.slot), "two clients share a slot")?;
        for saved in record.links {
            ensure(self.links.with_id(saved.id).is_none(), "two links share an id")?;
            ensure(self.links.live_named(&saved.name).is_none(), "two links share a name")?;
            self.links.insert(Link::restore(saved, self.index));
        }
        let mut sessions = Vec::new();
        let mut connections = Vec::new();
        for mut saved in record.clients {
            let id = SessionId(saved.slot);
            let connection = saved.connection.take();
            let mut session = self.restore_session(id, saved)?;
            if let Some(connection) = connection {
                // The old ids are not saved, and any will do that differ from each other.
                let connection_id: ConnectionId = id.0;
                let max_frame_bytes = self.limits.max_frame_bytes;
                let actions = &mut self.actions;
                let connection =
                    Connection::restore(now, connection_id, connection, max_frame_bytes, actions);
                if session.routes.is_blocked() || connection.inbound.buffered() > 0 {
                    self.unblocked.push(id);
                }
                session.connection = Some(connection_id);
                connections.push((connection_id, SessionConnection { session: id, connection }));
            }
            sessions.push((id, session));
        }
        self.sessions = sessions.into_iter().collect();
        self.connections = connections.into_iter().collect();
        self.channels.restore(&mut reader, |id| self.sessions.is_active(id))?;
        self.restore_capabilities(&mut reader)?;
        reader.finish()?;
        let residents = self.sessions.iter().map(|(_, it)| resident(it, self.index)).collect();
        self.close_sessions_without_connections(now);
        Ok((self.connections.iter().map(|(id, _)| id).collect(), residents))
    }

    /// It has no connection yet.
    fn restore_session(
        &mut self,
        id: SessionId,
        saved: records::Client,
    ) -> Result<Session, SnapshotError> {
        self.outbox.make_room_for(id);
        self.channels.make_room_for(id);
        let routes =
            Routes::restore(saved.routes, saved.blocked, id, saved.serial, &mut self.links)?;
        let login = Login {
            serial: saved.serial,
            user: saved.user.into(),
            data: saved.data.into(),
            address: saved.address,
            time_ms: saved.login_time_ms,
            capabilities: Capabilities::NONE,
        };
        let mut session = Session::new(login, None, routes);
        if !saved.backlog.is_empty() {
            session.backlog = Some(Box::new(restore_backlog(&saved.backlog, &mut self.counters)));
            self.outbox.hurry(id);
        }
        Ok(session)
    }

    /// They come last in a snapshot, in the order of the links and the sessions.
    fn restore_capabilities(&mut self, reader: &mut Reader<'_>) -> Result<(), SnapshotError> {
        let links: Vec<_> = self.links.iter().map(|(slot, _)| slot).collect();
        for (&slot, capabilities) in links.iter().zip(reader.read_capabilities(links.len())?) {
            self.links[slot].capabilities = capabilities;
        }
        let sessions: Vec<_> = self.sessions.iter().map(|(id, _)| id).collect();
        for (&id, capabilities) in sessions.iter().zip(reader.read_capabilities(sessions.len())?) {
            self.sessions.get_mut(id).login.capabilities = capabilities;
        }
        Ok(())
    }

    /// Their WebSockets stayed with the old process, so their backends are told here.
    fn close_sessions_without_connections(&mut self, now: Moment) {
        let stranded = self.sessions.iter().filter(|(_, session)| session.connection.is_none());
        let stranded: Vec<_> = stranded.map(|(id, session)| (id, session.login.address)).collect();
        for (id, address) in stranded {
            self.close(now, id, &Reason::RESTARTING.into());
            // The lobby counts a socket for every resident.
            self.actions.post(Post::Lobby(LobbyMail::SocketClosed(self.index, address)));
        }
    }
}

fn resident(session: &Session, worker: usize) -> Resident {
    let login = &session.login;
    Resident {
        user: login.user.clone(),
        serial: login.serial,
        rank: Rank { login_time_ms: login.time_ms, address: login.address },
        routes: session.routes.iter().map(|(_, route)| route.plan().clone()).collect(),
        worker,
    }
}

fn restore_backlog(saved: &[records::Frames], counters: &mut Counters) -> Backlog {
    let mut backlog = Backlog::default();
    for records::Frames { bytes, class, link } in saved {
        let delivery = match *class {
            records::Class::Reliable => Delivery::Reliable,
            records::Class::Droppable => Delivery::Droppable,
            records::Class::Latest(key) => Delivery::Latest(key),
        };
        backlog.push(bytes, delivery, *link, counters);
    }
    backlog
}
