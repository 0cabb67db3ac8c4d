//! The sessions. A session is a login: its user, its routes and what is still to be sent to it.
//! Its channels and its queue are in other components, under its [`SessionId`].

use std::net::SocketAddr;
use std::ops::Index;
use std::sync::Arc;
use std::time::Duration;

use fangate_wire::Terms;
use fangate_wire::client::{self, ToClient};

use super::ids::SessionId;
use super::memory::{Charged, ChargedSlab, Memory};
use super::outbox::Backlog;
use super::routes::Routes;
use super::streams::{Presence, SessionStreams};
use crate::mail::Serial;
use crate::rate::Bucket;
use crate::{Capabilities, ConnectionId, Limits, Moment};

/// Who logged in, when, from where and with what. None of it changes.
#[derive(Debug)]
pub(super) struct Login {
    pub(super) serial: Serial,
    pub(super) user: Arc<str>,
    /// The token's `data`, as JSON.
    pub(super) data: Box<str>,
    pub(super) address: SocketAddr,
    /// In milliseconds since 1970.
    pub(super) time_ms: u64,
    /// What was agreed with its client.
    pub(super) capabilities: Capabilities,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SessionState {
    Active,
    /// It has no routes and no channels. It stays until its connection has sent the backlog and
    /// closed.
    LoggedOut,
}

/// An idle session owns no buffer.
#[derive(Debug)]
pub(super) struct Session {
    pub(super) login: Login,
    pub(super) state: SessionState,
    /// Only a session that can resume stays without one.
    pub(super) connection: Option<ConnectionId>,
    /// Present exactly while it is active, if its client has agreed on a resume or a lane.
    pub(super) streams: Option<Box<SessionStreams>>,
    pub(super) routes: Routes,
    /// Present exactly while it has frames that could not be flushed on time.
    pub(super) backlog: Option<Box<Backlog>>,
    pub(super) message_allowance: Bucket,
    pub(super) byte_allowance: Bucket,
}

impl Session {
    pub(super) fn new(login: Login, connection: Option<ConnectionId>, routes: Routes) -> Self {
        Self {
            login,
            state: SessionState::Active,
            connection,
            streams: None,
            routes,
            backlog: None,
            message_allowance: Bucket::default(),
            byte_allowance: Bucket::default(),
        }
    }

    pub(super) fn is_active(&self) -> bool {
        self.state == SessionState::Active
    }

    /// The session must have streams.
    #[inline]
    pub(super) fn streams_mut(&mut self) -> &mut SessionStreams {
        self.streams.as_mut().expect("the session has streams")
    }

    pub(super) fn is_away(&self) -> bool {
        self.streams.as_ref().is_some_and(|state| state.is_away())
    }

    /// How many bytes its stream could take and send at once. `can_send` is its connection's.
    #[inline]
    pub(super) fn room(&self, can_send: bool) -> usize {
        let carried = self.streams.as_ref().filter(|state| can_send || state.is_lane_working());
        carried.map_or(0, |state| state.streams.room())
    }

    pub(super) fn welcome(&self, terms: Terms) -> ToClient<'_> {
        let routes = self.routes.iter();
        let routes =
            routes.map(|(_, it)| client::Route { name: &it.plan().name, up: !it.is_down() });
        ToClient::Welcome { terms, user: &self.login.user, routes: routes.collect() }
    }

    pub(super) fn backlog_bytes(&self) -> usize {
        self.backlog.as_ref().map_or(0, |backlog| backlog.bytes())
    }

    /// Credits its rates for a time in which its input could not come in.
    pub(super) fn forgive_pause(&mut self, since: Moment, now: Moment, limits: &Limits) {
        self.message_allowance.forgive_pause(since, now, limits.message_rate());
        self.byte_allowance.forgive_pause(since, now, limits.byte_rate());
    }
}

impl Memory for Session {
    #[inline]
    fn memory(&self) -> usize {
        let of_streams = self.streams.as_ref().map_or(0, |state| state.streams.memory());
        let of_backlog = self.backlog.as_ref().map_or(0, |backlog| backlog.memory());
        of_backlog + self.routes.memory() + of_streams
    }
}

#[derive(Default)]
pub(super) struct Sessions(ChargedSlab<Session>);

impl Sessions {
    pub(super) fn memory(&self) -> usize {
        self.0.memory()
    }

    /// Every id's index is below this.
    pub(super) fn slot_count(&self) -> usize {
        self.0.slot_count()
    }

    /// The id that the next [`Self::insert`] gives.
    pub(super) fn vacant_id(&self) -> SessionId {
        SessionId::from_index(self.0.vacant_key())
    }

    pub(super) fn insert(&mut self, session: Session) -> SessionId {
        SessionId::from_index(self.0.insert(session))
    }

    pub(super) fn remove(&mut self, id: SessionId) -> Session {
        assert!(!self[id].is_active(), "backends and channels still refer to an active session");
        self.0.remove(id.index())
    }

    #[inline]
    pub(super) fn get(&self, id: SessionId) -> Option<&Session> {
        self.0.get(id.index())
    }

    /// The session must exist.
    #[inline]
    pub(super) fn get_mut(&mut self, id: SessionId) -> Charged<'_, Session> {
        self.0.get_mut(id.index())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (SessionId, &Session)> {
        self.0.iter().map(|(index, session)| (SessionId::from_index(index), session))
    }

    pub(super) fn active(&self) -> impl Iterator<Item = (SessionId, &Session)> {
        self.iter().filter(|(_, session)| session.is_active())
    }

    pub(super) fn is_active(&self, id: SessionId) -> bool {
        self.get(id).is_some_and(Session::is_active)
    }

    /// Moves every deadline by a time in which the worker did not run, and credits it to the rates.
    pub(super) fn postpone_deadlines(&mut self, now: Moment, absence: Duration, limits: &Limits) {
        self.0.change_all(|session| {
            session.message_allowance.credit(now, absence, limits.message_rate());
            session.byte_allowance.credit(now, absence, limits.byte_rate());
            session.routes.postpone_deadlines(absence);
            if let Some(state) = &mut session.streams {
                state.control_allowance.credit(now, absence, limits.control_rate());
                state.postpone_deadlines(absence);
            }
        });
    }

    pub(super) fn check_invariants(&self) {
        self.0.check_invariants();
        for (_, session) in self.0.iter() {
            assert!(session.is_active() || session.routes.is_empty(), "a logout ends every route");
            if let Some(state) = &session.streams {
                assert!(session.is_active(), "a logout ends the streams");
                assert_eq!(session.connection.is_some(), state.presence == Presence::Connected);
                state.streams.check_invariants();
            }
            if let Some(backlog) = &session.backlog {
                assert!(!backlog.is_empty(), "an empty backlog is freed");
                backlog.check_invariants();
            }
        }
    }
}

impl Index<SessionId> for Sessions {
    type Output = Session;

    #[inline]
    fn index(&self, id: SessionId) -> &Session {
        self.get(id).expect("the id is a session's")
    }
}

impl FromIterator<(SessionId, Session)> for Sessions {
    fn from_iter<I: IntoIterator<Item = (SessionId, Session)>>(sessions: I) -> Self {
        Self(sessions.into_iter().map(|(id, session)| (id.index(), session)).collect())
    }
}
