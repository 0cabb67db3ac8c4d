//! The lobby: every connection starts here, so a storm of logins costs the workers nothing.

mod addresses;
mod browser;
mod cluster;
mod control;
mod keyring;
mod login;
mod openings;
mod proxy;
mod sockets;
mod users;
mod visitor;

use std::sync::Arc;
use std::time::Duration;

use fangate_wire::{Close, Reason};
use slab::Slab;

use self::addresses::Addresses;
pub use self::browser::Browser;
pub use self::keyring::Keyring;
use self::openings::Openings;
pub use self::proxy::ProxyHeader;
use self::sockets::ClientSockets;
pub use self::sockets::SocketBudget;
use self::users::Users;
pub use self::visitor::Entrance;
use self::visitor::{Phase, Request, Visitor};
use crate::connection::Connection;
use crate::ledger::Ledger;
use crate::mail::Serial;
use crate::node::Actions;
use crate::rate::{Bucket, Rate};
use crate::time::{Ticker, millis};
use crate::websocket::Tls;
use crate::{
    Action, ClientAdmission, ClusterMail, ConnectionId, Counter, Counters, DetailedReason, HubMail,
    Job, JobId, Limits, LinkAdmission, LobbyMail, Moment, Node, Post, WorkerMail,
};

const FORGET_PERIOD: Duration = Duration::from_secs(2);
/// Strangers cause refusals, so they may not fill the log.
const REFUSAL_LOG_RATE: Rate = Rate { per_second: 1.0, burst: 10.0 };

/// Where a released socket goes.
#[derive(Debug)]
pub enum Handover {
    /// To [`Worker::admit`](crate::Worker::admit) on the worker with this index.
    Worker(usize, ClientAdmission),
    /// To [`Hub::admit`](crate::Hub::admit).
    Hub(LinkAdmission),
}

/// The node that takes connections through handshake and login.
pub struct Lobby {
    limits: Arc<Limits>,
    keyring: Keyring,
    visitors: Slab<Visitor>,
    /// Visitors that are not closing: backends, then clients. Neither kind can crowd the other out.
    unfinished: [usize; 2],
    /// Jobs in the pool, likewise. They are counted apart because a job outlives a visitor that leaves.
    jobs: [usize; 2],
    openings: Openings,
    socket_budget: SocketBudget,
    client_sockets: ClientSockets,
    next_serial: Serial,
    addresses: Addresses,
    users: Users,
    /// Only in a cluster.
    ledger: Option<Ledger>,
    sockets_by_worker: Vec<usize>,
    draining: bool,
    last_write_deadline: Option<Moment>,
    finished: bool,
    sweep: Ticker,
    forget: Ticker,
    refusal_log: Bucket,
    counters: Counters,
    actions: Actions,
}

impl Lobby {
    /// A lobby with nobody in it.
    pub fn new(limits: Arc<Limits>, keyring: Keyring) -> Self {
        Self {
            sockets_by_worker: vec![0; limits.workers],
            ledger: limits.nats_timeout.map(|_| Ledger::default()),
            limits,
            keyring,
            visitors: Slab::new(),
            unfinished: [0; 2],
            jobs: [0; 2],
            openings: Openings::new(),
            socket_budget: SocketBudget::UNLIMITED,
            client_sockets: ClientSockets::default(),
            next_serial: 0,
            addresses: Addresses::default(),
            users: Users::default(),
            draining: false,
            last_write_deadline: None,
            finished: false,
            sweep: Ticker::default(),
            forget: Ticker::default(),
            refusal_log: Bucket::default(),
            counters: Counters::default(),
            actions: Actions::default(),
        }
    }

    /// Takes a new connection. Open its socket under the id that this gives.
    pub fn admit(&mut self, now: Moment, entrance: Entrance) -> ConnectionId {
        let id = self.visitors.vacant_key() as ConnectionId;
        self.next_serial += 1;
        let deadline = now + self.limits.handshake_timeout;
        let visitor = Visitor::new(
            self.next_serial,
            entrance.with_address(entrance.address()),
            Connection::new(now, id),
            deadline,
        );
        self.unfinished[usize::from(visitor.is_client())] += 1;
        self.visitors.insert(visitor);
        if let Err(refusal) = self.screen(now, id) {
            self.refuse(now, id, &refusal);
        }
        id
    }

    /// A listener could not accept.
    pub fn handle_accept_error(&mut self, now: Moment, error: &dyn std::fmt::Display) {
        self.counters[Counter::AcceptErrors] += 1;
        if self.refusal_log.take(now, REFUSAL_LOG_RATE, REFUSAL_LOG_RATE.burst / 2.0) {
            tracing::warn!(%error, "cannot accept connections; if descriptors ran out, raise `ulimit -n` or LimitNOFILE=");
        }
    }

    /// Whether it turns new connections away, so that the listeners can be closed.
    pub fn is_draining(&self) -> bool {
        self.draining
    }

    fn screen(&mut self, now: Moment, id: ConnectionId) -> Result<(), DetailedReason> {
        let visitor = &mut self.visitors[id as usize];
        let is_client = visitor.is_client();
        if let Entrance::WebSocket(_) = visitor.entrance {
            visitor.browser = Some(Browser::new(Tls::new(self.keyring.tls.as_ref())?).into());
        }
        let charged = if is_client { self.charge_socket(id) } else { Ok(()) };
        if self.draining {
            return Err(Reason::GOING_AWAY.into());
        }
        charged?;
        if self.unfinished[usize::from(is_client)] > handshake_limit(is_client, &self.limits) {
            return Err(DetailedReason::new(
                Reason::GATEWAY_FULL,
                "too many unfinished handshakes",
            ));
        }
        let visitor = &mut self.visitors[id as usize];
        let proxies = &self.limits.proxy_protocol_from;
        if visitor
            .entrance
            .address()
            .is_some_and(|peer| proxies.iter().any(|range| range.contains(&peer.ip())))
        {
            visitor.phase = Phase::ProxyHeader;
            return Ok(());
        }
        self.serve(now, id, Request::CountAddress)
    }

    fn progress(&mut self, now: Moment, id: ConnectionId) -> Result<(), DetailedReason> {
        while let Some(request) = self.visitors[id as usize].step(&self.keyring, &self.limits)? {
            self.serve(now, id, request)?;
        }
        self.visitors[id as usize].flush(now, &mut self.actions);
        Ok(())
    }

    fn serve(
        &mut self,
        now: Moment,
        id: ConnectionId,
        request: Request,
    ) -> Result<(), DetailedReason> {
        let visitor = &mut self.visitors[id as usize];
        let is_client = visitor.is_client();
        let job_id = JobId { connection: id, serial: visitor.serial, is_client };
        let job = match request {
            Request::CountAddress => {
                if let Some(address) = visitor.entrance.address() {
                    self.addresses.enter(now, address.ip(), &self.limits)?;
                    visitor.counted = true;
                }
                return Ok(());
            }
            Request::Queue => {
                self.queue_opening(now, id);
                return Ok(());
            }
            Request::Release => {
                self.actions.push(Action::Release(id));
                return Ok(());
            }
            Request::Handshake(key, preamble, message) => {
                Job::Handshake(job_id, key.responder.clone(), preamble, message)
            }
            Request::Tls(browser, bytes) => Job::Tls(job_id, browser, bytes),
            Request::Verify(token) => Job::Token(job_id, token),
        };
        let jobs = &mut self.jobs[usize::from(is_client)];
        if *jobs >= handshake_limit(is_client, &self.limits) {
            return Err(DetailedReason::new(Reason::GATEWAY_FULL, "the login pool is busy"));
        }
        *jobs += 1;
        self.actions.post(Post::Job(job));
        Ok(())
    }

    /// Passes a job's outcome to its visitor, if that is still waiting for it.
    fn finish_job(
        &mut self,
        now: Moment,
        job: JobId,
        apply: impl FnOnce(&mut Self) -> Result<(), DetailedReason>,
    ) {
        self.jobs[usize::from(job.is_client)] -= 1;
        let visitor = self.visitors.get(job.connection as usize);
        if visitor.is_some_and(|visitor| visitor.serial == job.serial && visitor.can_be_refused())
            && let Err(refusal) = apply(self)
        {
            self.refuse(now, job.connection, &refusal);
        }
    }

    fn refuse(&mut self, now: Moment, id: ConnectionId, refusal: &DetailedReason) {
        match std::mem::replace(&mut self.visitors[id as usize].phase, Phase::Closing) {
            Phase::Waiting(identity) => {
                self.users.online.entry(identity.user).and_modify(|it| it.successor = None);
            }
            Phase::Claiming(identity) => self.give_up_claim(now, identity.user),
            Phase::Queued { until } => {
                self.openings.remove(&(until, self.visitors[id as usize].serial));
            }
            _ => {}
        }
        let crowded =
            self.visitors.len() > 2 * (self.limits.max_handshakes + self.limits.max_links);
        let visitor = &mut self.visitors[id as usize];
        let DetailedReason { reason, ref detail } = *refusal;
        self.unfinished[usize::from(visitor.is_client())] -= 1;
        self.counters.count_close(
            if visitor.is_client() { Counter::ClientCloses } else { Counter::LinkCloses },
            reason,
        );
        if reason != Reason::CONNECTION_LOST && self.refusal_log.take(now, REFUSAL_LOG_RATE, 1.0) {
            tracing::info!(peer = ?visitor.entrance, %reason, ?detail, "connection refused");
        }
        visitor.connection.begin_close(now, reason, self.limits.close_timeout, &mut self.actions);
        if crowded {
            // Waiting for each of a flood to read its reason would use up the descriptors.
            return visitor.connection.abort(&mut self.actions);
        }
        let retry_after_ms = if self.draining { millis(self.limits.retry_delay) } else { 0 };
        visitor.say_goodbye(now, Close { reason, retry_after_ms, detail }, &mut self.actions);
    }

    fn refuse_all(&mut self, now: Moment, reason: Reason, chosen: impl Fn(&Visitor) -> bool) {
        for slot in 0..self.visitors.capacity() {
            if self
                .visitors
                .get(slot)
                .is_some_and(|visitor| visitor.can_be_refused() && chosen(visitor))
            {
                self.refuse(now, slot as ConnectionId, &reason.into());
            }
        }
    }

    fn drain(&mut self, now: Moment) {
        if !std::mem::replace(&mut self.draining, true) {
            let deadline = now + self.limits.drain_timeout;
            self.actions.post(Post::Hub(HubMail::Drain(deadline)));
            self.actions.post_to_workers(self.limits.workers, || WorkerMail::Drain(deadline));
            self.refuse_all(now, Reason::GOING_AWAY, |_| true);
        }
    }
}

fn handshake_limit(is_client: bool, limits: &Limits) -> usize {
    if is_client { limits.max_handshakes } else { limits.max_links }
}

impl Node for Lobby {
    type Mail = LobbyMail;

    fn handle_mail(&mut self, now: Moment, mail: LobbyMail) {
        match mail {
            LobbyMail::Handshaken(job, outcome) => self.finish_job(now, job, |lobby| {
                let (reply, session) = outcome?;
                lobby.visitors[job.connection as usize].secure(&reply, session);
                lobby.progress(now, job.connection)
            }),
            LobbyMail::Secured(job, browser) => self.finish_job(now, job, |lobby| {
                lobby.visitors[job.connection as usize].take_back(browser);
                lobby.progress(now, job.connection)
            }),
            LobbyMail::Verified(job, outcome) => {
                self.finish_job(now, job, |lobby| lobby.log_in(now, job.connection, outcome?));
            }
            LobbyMail::Left(user, routes, reason) => {
                self.tell_cluster(&user, |user, rank| ClusterMail::LoggedOut(user, rank, reason));
                self.user_left(now, user, routes);
            }
            LobbyMail::Moving(change) => {
                if let Some(ledger) = &mut self.ledger {
                    ledger.reroute(now, change, &self.limits);
                }
            }
            LobbyMail::Cluster(news) => {
                if let Some(ledger) = &mut self.ledger {
                    ledger.handle_news(now, news, &self.limits);
                }
            }
            LobbyMail::SocketClosed(worker, address) => {
                self.sockets_by_worker[worker] -= 1;
                self.addresses.leave(address.ip(), &self.limits);
            }
            LobbyMail::Drain => self.drain(now),
        }
        // A verdict is about the login of this moment, which further mail may end.
        self.follow_verdicts(now);
    }

    fn handle_received(&mut self, now: Moment, id: ConnectionId, bytes: &[u8]) {
        self.visitors[id as usize].receive(now, bytes);
        if let Err(refusal) = self.progress(now, id) {
            self.refuse(now, id, &refusal);
        }
    }

    fn handle_input_waiting(&mut self, now: Moment, id: ConnectionId) {
        self.visitors[id as usize].connection.note_sign_of_life(now);
    }

    fn handle_absence(&mut self, absence: Duration) {
        for (_, visitor) in &mut self.visitors {
            visitor.deadline += absence;
            visitor.connection.excuse(absence);
        }
        if let Some(deadline) = &mut self.last_write_deadline {
            *deadline += absence;
        }
        if let Some(ledger) = &mut self.ledger {
            ledger.postpone(absence);
        }
        self.postpone_openings(absence);
        self.addresses.credit(absence, &self.limits);
    }

    fn handle_sent(&mut self, now: Moment, id: ConnectionId, _: Vec<u8>) {
        let visitor = &mut self.visitors[id as usize];
        visitor.connection.sent();
        visitor.flush(now, &mut self.actions);
    }

    fn handle_ended(&mut self, now: Moment, id: ConnectionId) {
        let visitor = &mut self.visitors[id as usize];
        visitor.connection.ended(&mut self.actions);
        if visitor.can_be_refused() {
            self.refuse(now, id, &Reason::CONNECTION_LOST.into());
        }
    }

    fn handle_closed(&mut self, id: ConnectionId) {
        let visitor = self.visitors.remove(id as usize);
        self.client_sockets.give_back(visitor.charge);
        if let Some(address) = visitor.entrance.address().filter(|_| visitor.counted) {
            self.addresses.leave(address.ip(), &self.limits);
        }
    }

    fn advance(&mut self, now: Moment) -> Moment {
        if self.sweep.fires(now, self.limits.sweep_period()) {
            self.refuse_all(now, Reason::HANDSHAKE_TIMEOUT, |visitor| now >= visitor.deadline);
            for (_, visitor) in &mut self.visitors {
                visitor.connection.enforce_close_deadline(now, &mut self.actions);
            }
        }
        if self.forget.fires(now, FORGET_PERIOD) {
            self.addresses.forget_idle(now, &self.limits);
            self.users.forget_stale(now, &self.limits);
            self.visitors.shrink_to_fit();
        }
        let has_more_to_do = self.serve_openings(now);
        let deadline = self.serve_ledger(now).map_or(self.sweep.next, |it| it.min(self.sweep.next));
        let is_empty =
            self.visitors.is_empty() && self.sockets_by_worker.iter().all(|&sockets| sockets == 0);
        if self.draining && is_empty && !self.finished && self.has_written_enough(now) {
            self.finished = true;
            self.actions.post(Post::Hub(HubMail::Stop));
            self.actions.post_to_workers(self.limits.workers, || WorkerMail::Stop);
            if self.ledger.is_some() {
                self.actions.post(Post::Cluster(ClusterMail::Stop));
            }
        }
        if has_more_to_do { now } else { deadline }
    }

    fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop()
    }

    fn counters(&mut self) -> &Counters {
        self.counters[Counter::Clients] = self.users.online.len() as u64;
        self.counters[Counter::Handshakes] = self.unfinished.iter().sum::<usize>() as u64;
        if let Some(ledger) = &self.ledger {
            self.counters[Counter::RecordBacklog] = ledger.backlog() as u64;
            self.counters[Counter::Unrecorded] = ledger.unrecorded;
        }
        &self.counters
    }

    fn is_finished(&self) -> bool {
        self.finished
    }
}
