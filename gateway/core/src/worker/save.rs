//! The old worker's side of a live upgrade: `settle` until it is true, `post_gathered`, `save`,
//! and after the commit `retire`.

use std::collections::BTreeSet;

use fangate_wire::Reason;

use super::Worker;
use super::channels::ALL_OWNERS;
use super::ids::SessionId;
use super::sessions::{Session, SessionState};
use crate::snapshot::{Snapshot, Unsent, Writer, records};
use crate::{ConnectionId, Moment};

impl Worker {
    /// Drops the flush interval, and says whether every command has run and every queue has been
    /// flushed. Copying shared batches into a snapshot would multiply them by their recipients.
    pub fn settle(&mut self, now: Moment) -> bool {
        self.commit_accepted_transfers(now);
        self.outbox.set_settling(true);
        self.links.is_settled() && self.admin_commands.is_empty() && !self.outbox.holds_batches()
    }

    /// Posts the frames that it was gathering for backends, and restores the flush interval.
    pub fn post_gathered(&mut self, now: Moment) {
        self.outbox.set_settling(false);
        self.report_all_departures();
        self.links.post_all_frames(now, &mut self.actions);
    }

    /// Saves the worker's state. Call this right after [`Self::post_gathered`].
    pub fn save(&self, unsent: Unsent<'_>) -> Snapshot {
        assert!(self.links.is_settled(), "commands that have not run would be lost");
        let clients = self.sessions.active().map(|(id, it)| self.save_session(id, it, unsent));
        let record = records::Worker {
            index: self.index as u32,
            workers: self.limits.workers as u32,
            links: self.links.iter().map(|(_, link)| link.save()).collect(),
            clients: clients.collect(),
        };
        let mut writer = Writer::new();
        writer.write(&record);
        self.channels.save(&mut writer);
        writer.write_capabilities(self.links.iter().map(|(_, link)| link.capabilities));
        writer.write_capabilities(self.sessions.active().map(|(_, it)| it.login.capabilities));
        let streams = self.sessions.iter().filter_map(|(id, session)| {
            session.carrier.save_streams(id, session.login.address, &self.connections)
        });
        writer.write(&records::Resumption {
            secret: self.secret.0,
            sessions: streams.collect(),
            endings: self.endings.save(),
        });
        let fallbacks = self.sessions.active().flat_map(|(id, it)| it.routes.save_fallbacks(id));
        writer.write(&Vec::from_iter(fallbacks));
        let additions = self.sessions.active().flat_map(|(_, it)| it.routes.save_additions());
        writer.write(&Vec::from_iter(additions));
        self.save_lane_ciphers(&mut writer);
        writer.write(&self.save_watches());
        writer.write(&self.save_last_values());
        let moving = self.sessions.active().filter_map(|(_, it)| self.movable_connection(it));
        Snapshot { bytes: writer.finish(), connections: moving.collect() }
    }

    /// Forgets the sessions that moved, and closes the WebSockets as `restarting`.
    pub fn retire(&mut self, now: Moment) {
        self.datagrams.clear();
        let restarting = Reason::RESTARTING.into();
        let active: Vec<_> = self.sessions.active().map(|(id, _)| id).collect();
        for id in active {
            let session = &self.sessions[id];
            if let Some(connection) = self.movable_connection(session) {
                self.forget(id);
                self.connections.remove(connection);
            } else if session.carrier.streams().is_none() {
                self.close(now, id, &restarting);
            } else if let Some(websocket) = self.forget(id) {
                // The WebSocket gets no further frame of the stream, which only the new process may
                // continue.
                self.connections.get_mut(websocket).session = None;
                self.dismiss(now, websocket, &restarting);
            }
        }
    }

    /// Commits accepted transfers now, since the lobby that would confirm them is paused. The new
    /// process records every user in the cluster again.
    fn commit_accepted_transfers(&mut self, now: Moment) {
        // The transfers are sorted, so that a run does not depend on a hash table's order.
        let mut accepted = BTreeSet::new();
        for (_, link) in self.links.iter() {
            for (handle, route) in link.offers() {
                if self.sessions[route.session].routes.is_transfer_accepted(route.number) {
                    accepted.insert((link.id(), handle));
                }
            }
        }
        for (link, handle) in accepted {
            self.commit_offer(now, link, handle);
        }
    }

    /// A WebSocket cannot move, since its TLS state cannot be exported.
    fn movable_connection(&self, session: &Session) -> Option<ConnectionId> {
        session.carrier.connection().filter(|&id| !self.connections.get(id).is_websocket())
    }

    fn save_session(
        &self,
        id: SessionId,
        session: &Session,
        unsent: Unsent<'_>,
    ) -> records::Client {
        let backlog = session.backlog.iter().flat_map(|backlog| backlog.save());
        let queued = self.outbox.queued(id);
        let queued =
            queued.map(|(bytes, delivery, link)| records::Frames::new(bytes, delivery, link));
        let connection = self.movable_connection(session);
        records::Client {
            slot: id.0,
            connection: connection.and_then(|it| self.connections.get(it).save(unsent(it))),
            serial: session.login.serial,
            login_time_ms: session.login.time_ms,
            address: session.login.address,
            user: session.login.user.to_string(),
            data: session.login.data.to_string(),
            routes: session.routes.save(&self.links),
            backlog: backlog.chain(queued).collect(),
            blocked: session.routes.save_blockage(),
        }
    }

    /// Removes a session that the new process has taken over, without telling its client, its
    /// backends or the lobby. Returns its connection.
    fn forget(&mut self, id: SessionId) -> Option<ConnectionId> {
        let mut session = self.sessions.get_mut(id);
        session.routes.forget(&mut self.links);
        session.state = SessionState::LoggedOut;
        drop(session);
        self.channels.revoke(id, ALL_OWNERS);
        self.outbox.discard_queue(id);
        self.sessions.remove(id).carrier.connection()
    }
}
