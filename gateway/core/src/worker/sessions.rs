//! The sessions. A session is a login: its user, its routes and what is still to be sent to it.
//! A session's channels and queue are in other components, under its [`SessionId`].

use std::ops::Index;
use std::time::Duration;

use fangate_wire::Terms;
use fangate_wire::client::{self, ToClient};

use super::carrier::Carrier;
use super::connections::Connections;
use super::ids::SessionId;
use super::lag_meter::LagMeter;
use super::login::Login;
use super::memory::{Charged, ChargedSlab, Memory};
use super::outbox::Backlog;
use super::routes::Routes;
use super::streams::SessionStreams;
use super::timers::Timers;
use crate::rate::Bucket;
use crate::{Limits, Moment};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SessionState {
    Active,
    /// The session has no routes and no channels. It stays until its connection has sent the
    /// backlog and closed.
    LoggedOut,
}

/// An idle session owns no buffer.
#[derive(Debug)]
pub(super) struct Session {
    pub(super) login: Login,
    pub(super) state: SessionState,
    pub(super) carrier: Carrier,
    pub(super) routes: Routes,
    /// The frames that could not be flushed on time. An empty backlog is freed, so that an idle
    /// session owns no buffer.
    pub(super) backlog: Option<Box<Backlog>>,
    /// Only a session that is being sent something, and has a backend that asks, is measured.
    pub(super) lag_meter: Option<Box<LagMeter>>,
    pub(super) message_allowance: Bucket,
    pub(super) byte_allowance: Bucket,
}

impl Session {
    pub(super) fn new(login: Login, carrier: Carrier, routes: Routes) -> Self {
        Self {
            login,
            state: SessionState::Active,
            carrier,
            routes,
            backlog: None,
            lag_meter: None,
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
        let Carrier::Streams(state) = &mut self.carrier else {
            panic!("the session has no streams")
        };
        state
    }

    /// When its carrier next has something to send that is not in its queue.
    #[inline]
    pub(super) fn next_send(&self, now: Moment, connections: &Connections) -> Option<Moment> {
        self.carrier.next_send(now, self.backlog.as_deref(), connections)
    }

    /// Sets the timer that flushes the session at its [`Self::next_send`].
    #[inline]
    pub(super) fn set_timer(
        &mut self,
        now: Moment,
        id: SessionId,
        connections: &Connections,
        timers: &mut Timers,
    ) {
        if let Some(due) = self.next_send(now, connections) {
            timers.set(now, id, due, &mut self.streams_mut().timer);
        }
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

    /// Credits the session's rate limits for a time in which its input could not come in.
    pub(super) fn credit_pause(&mut self, since: Moment, now: Moment, limits: &Limits) {
        self.message_allowance.credit_pause(since, now, limits.message_rate());
        self.byte_allowance.credit_pause(since, now, limits.byte_rate());
    }
}

impl Memory for Session {
    #[inline]
    fn memory(&self) -> usize {
        let of_backlog = self.backlog.as_ref().map_or(0, |backlog| backlog.memory());
        of_backlog + self.routes.memory() + self.carrier.memory()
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
            // Acknowledgements that the worker did not read would look like lag of the client's.
            session.lag_meter = None;
            if let Carrier::Streams(state) = &mut session.carrier {
                state.control_allowance.credit(now, absence, limits.control_rate());
                state.postpone_deadlines(absence);
            }
        });
    }

    pub(super) fn check_invariants(&self) {
        self.0.check_invariants();
        for (_, session) in self.0.iter() {
            assert!(session.is_active() || session.routes.is_empty(), "a logout ends every route");
            assert!(!matches!(session.carrier, Carrier::Nothing), "nothing can reach its client");
            if let Carrier::Streams(state) = &session.carrier {
                assert!(session.is_active(), "a logout ends the streams");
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
