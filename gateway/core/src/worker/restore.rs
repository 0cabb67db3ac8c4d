//! The new worker's side of a live upgrade.

use fangate_wire::Reason;
use fangate_wire::session::LaneCipher;

use super::Worker;
use super::carrier::Carrier;
use super::connections::ClientConnection;
use super::endings::Endings;
use super::ids::SessionId;
use super::lane::read_lane_ciphers;
use super::links::Link;
use super::login::Login;
use super::outbox::Backlog;
use super::routes::Routes;
use super::sessions::Session;
use super::streams::Connectivity;
use crate::connection::Connection;
use crate::snapshot::{Reader, RestoredLogin, SnapshotError, ensure, records};
use crate::{Capabilities, ConnectionId, LobbyMail, Moment, Post, Rank, WorkerSecret};

impl Worker {
    /// Fills a fresh worker. Returns the ids to open its sockets under, and what the lobby needs.
    pub fn restore(
        &mut self,
        now: Moment,
        bytes: &[u8],
    ) -> Result<(Vec<ConnectionId>, Vec<RestoredLogin>), SnapshotError> {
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
                session.carrier = Carrier::Connection(connection_id);
                let address = session.login.address;
                let entry = ClientConnection {
                    session: Some(id),
                    address,
                    connection,
                    preface: Vec::new(),
                };
                connections.push((connection_id, entry));
            }
            sessions.push((id, session));
        }
        self.sessions = sessions.into_iter().collect();
        self.connections = connections.into_iter().collect();
        self.channels.restore(&mut reader, |id| self.sessions.is_active(id))?;
        self.restore_capabilities(&mut reader)?;
        let resumption: records::Resumption = reader.read()?;
        self.secret = WorkerSecret(resumption.secret);
        self.endings = Endings::restore(resumption.endings);
        for fallback in reader.read::<Vec<records::Fallback>>()? {
            let id = SessionId(fallback.slot);
            ensure(self.sessions.is_active(id), "a fallback has no session")?;
            self.sessions.get_mut(id).routes.restore_fallback(fallback)?;
        }
        self.restore_route_additions(&mut reader)?;
        let mut ciphers = read_lane_ciphers(&mut reader, resumption.sessions.len())?;
        for streams in resumption.sessions {
            self.restore_streams(now, streams, ciphers.next().unwrap_or(LaneCipher::ChaCha))?;
        }
        for watch in reader.read_new_list()? {
            self.restore_watch(&watch)?;
        }
        for value in reader.read_new_list()? {
            self.restore_last_value(&value)?;
        }
        reader.finish()?;
        let restored_logins = self.sessions.iter().map(|(_, it)| self.restored_login(it)).collect();
        self.settle_sessions_without_connections(now);
        Ok((self.connections.iter().map(|(id, _)| id).collect(), restored_logins))
    }

    /// Restores one session, which has no connection yet.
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
        let mut session = Session::new(login, Carrier::Nothing, routes);
        if !saved.backlog.is_empty() {
            session.backlog = Some(Box::new(Backlog::restore(&saved.backlog, &mut self.counters)));
            self.outbox.hurry(id);
        }
        Ok(session)
    }

    /// Restores the capabilities, which follow the channels in a snapshot, in the order of the
    /// links and the sessions.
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

    /// Restores each route's `RouteAddition`. A snapshot lists them in the order of the sessions
    /// and their routes.
    fn restore_route_additions(&mut self, reader: &mut Reader<'_>) -> Result<(), SnapshotError> {
        let count = self.sessions.iter().flat_map(|(_, it)| it.routes.iter()).count();
        let mut additions = reader.read_additions(count)?.into_iter();
        let sessions: Vec<_> = self.sessions.iter().map(|(id, _)| id).collect();
        for id in sessions {
            self.sessions.get_mut(id).routes.restore_additions(&mut additions);
        }
        Ok(())
    }

    fn restore_streams(
        &mut self,
        now: Moment,
        mut saved: records::Streams,
        cipher: LaneCipher,
    ) -> Result<(), SnapshotError> {
        let id = SessionId(saved.slot);
        ensure(self.sessions.is_active(id), "some streams have no session")?;
        let session = &mut *self.sessions.get_mut(id);
        if let Some(connection) = session.carrier.connection() {
            let mut entry = self.connections.get_mut(connection);
            entry.address = saved.address;
            entry.preface = std::mem::take(&mut saved.preface).into_vec();
        }
        let seed = self.secret.lane_seed(session.login.serial ^ saved.acknowledged);
        session.carrier.restore_streams(now, saved, cipher, &self.limits, seed)?;
        let capabilities = session.login.capabilities;
        if let Some(lane) = session.streams_mut().streams.lane_mut() {
            lane.agree(capabilities.0);
        }
        if session.carrier.is_away() {
            self.actions.post(Post::Lobby(LobbyMail::Away(session.login.user.clone())));
        }
        let is_blocked = session.routes.is_blocked();
        session.streams_mut().streams.set_paused(now, is_blocked);
        self.outbox.hurry(id);
        Ok(())
    }

    /// WebSockets stayed with the old process. Their sessions are away, or end if they cannot resume.
    fn settle_sessions_without_connections(&mut self, now: Moment) {
        let stranded =
            self.sessions.iter().filter(|(_, session)| session.carrier.connection().is_none());
        let stranded: Vec<_> = stranded.map(|(id, _)| id).collect();
        for id in stranded {
            match self.sessions[id].carrier.streams().map(|state| state.connectivity) {
                None => self.close(now, id, &Reason::RESTARTING.into()),
                Some(Connectivity::OnLane(reason)) => self.go_away(now, id, reason),
                Some(Connectivity::Connected(_) | Connectivity::Away(..)) => {}
            }
        }
    }

    fn restored_login(&self, session: &Session) -> RestoredLogin {
        let login = &session.login;
        RestoredLogin {
            user: login.user.clone(),
            serial: login.serial,
            rank: Rank { login_time_ms: login.time_ms, address: login.address },
            routes: session.routes.iter().map(|(_, route)| route.plan().clone()).collect(),
            worker: self.index,
            socket_address: session
                .carrier
                .connection()
                .map(|id| self.connections.entry(id).address),
        }
    }
}
