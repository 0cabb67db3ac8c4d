//! A worker: some of the clients, their share of every channel, and the fan-out to them.
//!
//! A worker's state is in components, which keep their own invariants:
//!
//! | Component | Owns | By |
//! |---|---|---|
//! | [`Sessions`] | each login, with its [`Routes`], its backlog and its carrier | [`SessionId`] |
//! | [`Connections`] | ciphers, unread input, signs of life and the orderly close | [`ConnectionId`] |
//! | [`Links`] | each backend's handles, its commands and the frames for it | [`LinkSlot`](ids::LinkSlot) |
//! | [`Channels`] | memberships | channel, [`SessionId`] |
//! | [`Watchers`] | which links watch a named channel | channel |
//! | [`LastValues`] | the messages that named channels keep | channel, key |
//! | [`Outbox`] | stored frames, the queues that name them, and the pace of sends | [`SessionId`] |
//!
//! [`Worker`]'s own methods only pass events between those. A client's bytes go through [`input`] or
//! [`lane`], and a backend's through [`commands`] and [`flush`] to the session's [`carrier`].

mod admin;
mod carrier;
mod channels;
mod commands;
mod connections;
mod control;
mod datagrams;
mod deadlines;
mod effort;
mod endings;
mod flush;
mod ids;
mod input;
mod invariants;
mod lag;
mod lag_meter;
mod lane;
mod last_values;
mod lifecycle;
mod link_events;
mod links;
mod login;
mod member_survey;
mod memory;
mod outbox;
mod presence;
mod restore;
mod resume;
mod route_ups;
mod routes;
mod save;
mod scan;
mod sessions;
mod streams;
mod survey;
mod timers;

use std::sync::Arc;
use std::time::Duration;

use fangate_wire::Reason;
use fangate_wire::last_values::LastValues;

use self::admin::AdminCommands;
use self::channels::Channels;
pub(crate) use self::channels::is_other_users_channel;
use self::connections::Connections;
pub use self::control::{ClientReport, RouteReport};
pub use self::datagrams::{Datagrams, LanePath};
use self::effort::Effort;
use self::endings::Endings;
use self::ids::SessionId;
use self::lag::LagSurvey;
pub use self::last_values::ValuePage;
use self::links::Links;
pub use self::member_survey::MemberSurvey;
pub use self::outbox::Load;
use self::outbox::Outbox;
use self::presence::Watchers;
use self::routes::{RouteContext, Routes};
use self::scan::Sweep;
use self::sessions::Sessions;
pub use self::survey::{ChannelName, ChannelReport, ChannelSurvey};
use self::timers::Timers;
use crate::ids::{LinkId, Serial};
use crate::node::Actions;
use crate::work::Work;
use crate::{
    Action, ConnectionId, Counter, Counters, Limits, LobbyMail, Moment, Node, OutputCheck, Post,
    WorkerMail, WorkerSecret,
};

/// The node that serves clients.
pub struct Worker {
    index: usize,
    limits: Arc<Limits>,

    sessions: Sessions,
    connections: Connections,
    links: Links,
    channels: Channels,
    watchers: Watchers,
    last_values: LastValues,
    outbox: Outbox,
    admin_commands: AdminCommands,
    sweep: Sweep,
    lag_survey: LagSurvey,
    timers: Timers,
    endings: Endings,
    datagrams: Datagrams,
    secret: WorkerSecret,
    /// Room for the frames around a stream's, in one send.
    scratch: Vec<u8>,

    /// Sessions whose input may be waiting, since a route blocked them. Some may have gone.
    unblocked: Vec<SessionId>,
    /// What each kind of long work may spend in one turn.
    effort_per_turn: usize,
    /// When the remaining clients are closed, if the gateway is draining.
    drain_deadline: Option<Moment>,
    is_stopped: bool,

    counters: Counters,
    actions: Actions,
}

impl Worker {
    /// The worker with this index, with no clients.
    pub fn new(index: usize, limits: Arc<Limits>, secret: WorkerSecret) -> Self {
        assert!(index < limits.workers && limits.workers <= 256, "one byte names a worker");
        Self {
            index,
            limits,
            sessions: Sessions::default(),
            connections: Connections::default(),
            links: Links::new(index),
            channels: Channels::default(),
            watchers: Watchers::default(),
            last_values: LastValues::default(),
            outbox: Outbox::default(),
            admin_commands: AdminCommands::default(),
            sweep: Sweep::default(),
            lag_survey: LagSurvey::default(),
            timers: Timers::default(),
            endings: Endings::default(),
            datagrams: Datagrams::default(),
            secret,
            scratch: Vec::new(),
            unblocked: Vec::new(),
            effort_per_turn: effort::PER_TURN,
            drain_deadline: None,
            is_stopped: false,
            counters: Counters::default(),
            actions: Actions::default(),
        }
    }

    /// Cuts long work into the smallest slices, so that a simulation meets them with few clients.
    pub fn use_tiny_slices(&mut self) {
        self.effort_per_turn = 2 * effort::MEMBERSHIP;
    }

    /// Tells the worker how busy its thread has been, from which it paces its sends.
    pub fn handle_load(&mut self, load: Load) {
        self.outbox.handle_load(load, &self.limits);
    }

    /// The allowance for one slice of long work.
    fn effort(&self) -> Effort {
        Effort::new(self.effort_per_turn)
    }

    /// Every worker has every watch and last value, so only one of them counts and logs those.
    fn reports_shared_state(&self) -> bool {
        self.index == 0
    }

    /// Reports a named channel's new members to its watchers, and sends them its last values.
    /// Returns the effort spent.
    #[inline]
    fn welcome_members(&mut self, now: Moment, channel: &str, sessions: &[SessionId]) -> usize {
        self.report_arrivals(channel, sessions) + self.send_last_values(now, channel, sessions)
    }

    /// Lends an active session's routes the components that a change to them can reach. If the
    /// change ends a blockage, the session's input is read again.
    fn change_routes<T>(
        &mut self,
        now: Moment,
        id: SessionId,
        change: impl FnOnce(&mut Routes, &mut RouteContext<'_>) -> T,
    ) -> T {
        let session = &mut *self.sessions.get_mut(id);
        assert!(session.is_active(), "a session logs out once, and then has no routes");
        let blocked_since = session.routes.blocked_since();
        let is_away = session.carrier.is_away();
        let mut context = RouteContext {
            now,
            worker: self.index,
            session: id,
            login: &session.login,
            is_away,
            has_streams: session.carrier.streams().is_some(),
            backlog: &mut session.backlog,
            limits: &self.limits,
            links: &mut self.links,
            channels: &mut self.channels,
            outbox: &mut self.outbox,
            counters: &mut self.counters,
            actions: &mut self.actions,
        };
        let outcome = change(&mut session.routes, &mut context);
        if let Some(since) = blocked_since.filter(|_| !session.routes.is_blocked()) {
            session.credit_pause(since, now, &self.limits);
            self.unblocked.push(id);
        }
        outcome
    }

    fn take_work(&mut self, now: Moment, id: LinkId, work: Work) {
        let link = self.links.with_id(id).expect("the hub posts work between a link's up and down");
        let block = self.outbox.hold_batch(now, work.frames.clone(), id);
        self.links[link].push_work(work, block);
    }

    /// Closes the user's login with this serial. The serial is checked because that session may
    /// have ended by itself, and the user may have a newer one on this worker.
    fn evict(&mut self, now: Moment, user: &str, serial: Serial, reason: Reason) {
        let session = self.channels.session_of(user);
        if let Some(id) = session.filter(|&id| self.sessions[id].login.serial == serial) {
            self.close(now, id, &reason.into());
        }
    }

    fn post_to_hub(&mut self, now: Moment) {
        while let Some((id, bytes)) = self.outbox.pop_freed_batch() {
            if let Some(link) = self.links.with_id(id) {
                self.links[link].free_inbox_bytes(bytes);
            }
        }
        self.links.post_due(now, &self.limits, &mut self.actions);
    }

    fn deadline(&self, now: Moment) -> Moment {
        let has_work = !self.admin_commands.is_empty() || self.channels.needs_tidying();
        let deadlines = [
            has_work.then_some(now),
            self.links.deadline(now, &self.limits),
            self.outbox.deadline(now, &self.limits),
            self.timers.deadline(),
            Some(self.lag_survey.deadline(now)),
        ];
        deadlines.into_iter().flatten().fold(self.sweep.deadline(now), Moment::min)
    }
}

impl Node for Worker {
    type Mail = WorkerMail;

    fn handle_mail(&mut self, now: Moment, mail: WorkerMail) {
        match mail {
            WorkerMail::LinkUp(id, name, capabilities) => self.add_link(id, name, capabilities),
            WorkerMail::Work(id, work) => self.take_work(now, id, work),
            WorkerMail::Credit(id, bytes) => {
                if let Some(link) = self.links.with_id(id) {
                    self.links[link].note_sent(bytes);
                }
            }
            WorkerMail::LinkDown(id, reason) => self.links.end(now, id, reason, &mut self.actions),
            WorkerMail::Evict(user, serial, reason) => self.evict(now, &user, serial, reason),
            WorkerMail::Commit(transfer) => self.commit_offer(now, transfer.link, transfer.handle),
            WorkerMail::AdminCommands(commands) => self.admin_commands.push(commands),
            WorkerMail::Drain(deadline) => self.drain(now, deadline),
            WorkerMail::Stop => self.is_stopped = true,
        }
    }

    fn handle_received(&mut self, now: Moment, id: ConnectionId, bytes: &[u8]) {
        self.read(now, id, bytes);
    }

    fn handle_input_waiting(&mut self, now: Moment, id: ConnectionId) {
        self.connections.get_mut(id).connection.note_sign_of_life(now);
    }

    fn handle_output_checked(&mut self, now: Moment, id: ConnectionId, check: OutputCheck) {
        self.measure_connection(now, id, check);
    }

    fn handle_absence(&mut self, now: Moment, absence: Duration) {
        self.postpone_deadlines(now, absence);
    }

    fn handle_sent(&mut self, now: Moment, id: ConnectionId, buffer: Vec<u8>) {
        self.outbox.recycle(buffer);
        let mut entry = self.connections.get_mut(id);
        entry.connection.sent();
        match entry.session.map(|session| (session, &self.sessions[session])) {
            Some((id, session)) if session.carrier.streams().is_some() => {
                drop(entry);
                self.sessions.get_mut(id).set_timer(now, id, &self.connections, &mut self.timers);
            }
            Some((id, session)) if session.backlog.is_some() => self.outbox.hurry(id),
            Some(_) | None => {
                entry.send_preface(now, &mut self.actions);
                entry.connection.output_is_done(&mut self.actions);
            }
        }
    }

    fn handle_ended(&mut self, now: Moment, id: ConnectionId) {
        self.connections.get_mut(id).connection.ended(&mut self.actions);
        self.read(now, id, &[]);
    }

    fn handle_closed(&mut self, id: ConnectionId) {
        let entry = self.connections.remove(id);
        if let Some(session) = entry.session {
            self.sessions.remove(session);
        }
        self.actions.post(Post::Lobby(LobbyMail::SocketClosed(self.index, entry.address)));
    }

    fn advance(&mut self, now: Moment) -> Moment {
        self.channels.tidy(&mut self.effort());
        self.remove_expired_values(now);
        if self.admin_commands.take_turn_to_go_first() {
            self.run_admin_commands(now);
            self.run_commands(now);
        } else {
            self.run_commands(now);
            self.run_admin_commands(now);
        }
        self.continue_sweep(now);
        self.continue_lag_survey(now);
        self.serve_links(now);
        self.read_unblocked(now);
        self.fire_timers(now);
        self.flush_due(now);
        self.enforce_memory_budget(now);
        self.report_departures();
        self.post_to_hub(now);
        self.deadline(now)
    }

    fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop()
    }

    fn counters(&mut self) -> &Counters {
        self.counters[Counter::Memberships] = self.channels.membership_count() as u64;
        self.counters[Counter::ClientQueueBytes] = self.memory() as u64;
        self.counters[Counter::BatchBytes] = self.outbox.stored_bytes() as u64;
        if self.reports_shared_state() {
            self.counters[Counter::Watches] = self.watchers.count() as u64;
            self.counters[Counter::LastValueBytes] = self.last_values.bytes() as u64;
        }
        &self.counters
    }

    fn is_finished(&self) -> bool {
        self.is_stopped && !self.channels.needs_tidying()
    }
}
