//! The lobby: every connection starts here, so a storm of logins costs the workers nothing.
//!
//! A connection is a *visitor* until its socket is released to a worker or to the hub.
//!
//! | Step of a visitor | Taken in | With the state of |
//! |---|---|---|
//! | it is accepted, or is over a limit | `intake` | `sockets`, `addresses` |
//! | its handshake and `Hello` are read | `visitor` | `keyring`, `proxy`, a [`Browser`](crate::Browser) |
//! | the login pool does its cryptography | `openings`, `intake` | `pool` |
//! | it replaces its user's earlier login | `login` | `users` |
//! | the cluster records its login | `cluster` | the [`Ledger`] |
//! | it is released, or refused | `login`, `refusal` | |

mod addresses;
mod cluster;
mod control;
mod intake;
mod invariants;
mod keyring;
mod login;
mod openings;
mod peer_source;
mod pool;
mod proxy;
mod refusal;
mod sockets;
mod users;
mod visitor;

use std::sync::Arc;
use std::time::Duration;

use fangate_wire::Reason;
use slab::Slab;

use self::addresses::Addresses;
pub use self::keyring::Keyring;
use self::peer_source::PeerCounts;
pub use self::peer_source::PeerSource;
use self::pool::PoolQueue;
pub use self::proxy::ProxyHeader;
use self::sockets::ClientSockets;
pub use self::sockets::SocketBudget;
use self::users::Users;
use self::visitor::Visitor;
use crate::ids::Serial;
use crate::ledger::Ledger;
use crate::node::Actions;
use crate::rate::Bucket;
use crate::time::Ticker;
use crate::{
    Action, ClientAdmission, ClusterMail, ConnectionId, Counter, Counters, HubMail, Limits,
    LinkAdmission, LobbyMail, Moment, Node, Post, WorkerMail,
};

/// How often idle addresses and stale routes are forgotten.
const FORGET_PERIOD: Duration = Duration::from_secs(2);

/// Where a released socket goes.
#[derive(Debug)]
pub enum Handover {
    /// To [`Worker::admit`](crate::Worker::admit) on the worker with this index.
    Worker(usize, ClientAdmission),
    /// To [`Hub::admit`](crate::Hub::admit).
    Hub(LinkAdmission),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum LobbyState {
    Serving,
    /// The lobby refuses new connections, and waits for every client's socket to close.
    Draining,
    /// The lobby has told the other nodes to stop.
    Finished,
}

/// The node that takes connections through handshake and login.
pub struct Lobby {
    limits: Arc<Limits>,
    keyring: Keyring,
    state: LobbyState,
    /// Indexed by [`ConnectionId`].
    visitors: Slab<Visitor>,
    /// The visitors that are not closing. Each kind has its own limit, so neither crowds the other out.
    unfinished: PeerCounts,
    last_serial: Serial,
    pool: PoolQueue,
    sockets: ClientSockets,
    addresses: Addresses,
    users: Users,
    /// Keeps the cluster's records of users. A gateway outside a cluster has none.
    ledger: Option<Ledger>,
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
            sockets: ClientSockets::new(limits.workers),
            ledger: limits.nats_timeout.map(|_| Ledger::default()),
            limits,
            keyring,
            state: LobbyState::Serving,
            visitors: Slab::new(),
            unfinished: PeerCounts::default(),
            last_serial: 0,
            pool: PoolQueue::default(),
            addresses: Addresses::default(),
            users: Users::default(),
            sweep: Ticker::default(),
            forget: Ticker::default(),
            refusal_log: Bucket::default(),
            counters: Counters::default(),
            actions: Actions::default(),
        }
    }

    /// Limits the sockets of clients. It concerns new connections, and closes nobody.
    pub fn with_socket_budget(mut self, budget: SocketBudget) -> Self {
        self.sockets.set_budget(budget);
        self
    }

    /// Whether the lobby refuses new connections, so that the listeners can be closed.
    pub fn is_draining(&self) -> bool {
        self.state != LobbyState::Serving
    }

    fn drain(&mut self, now: Moment) {
        if self.is_draining() {
            return;
        }
        self.state = LobbyState::Draining;
        let deadline = now + self.limits.drain_timeout;
        self.actions.post(Post::Hub(HubMail::Drain(deadline)));
        self.actions.post_to_workers(self.limits.workers, || WorkerMail::Drain(deadline));
        self.refuse_all(now, Reason::GOING_AWAY, |_| true);
    }

    /// Stops every node, once the last client has gone and its logout is recorded.
    fn finish_if_drained(&mut self, now: Moment) {
        let is_empty = self.visitors.is_empty()
            && self.sockets.at_workers() == 0
            && self.users.online_count() == 0;
        if self.state != LobbyState::Draining || !is_empty {
            return;
        }
        if let Some(ledger) = &mut self.ledger
            && !ledger.may_stop(now)
        {
            return;
        }
        self.state = LobbyState::Finished;
        self.actions.post(Post::Hub(HubMail::Stop));
        self.actions.post_to_workers(self.limits.workers, || WorkerMail::Stop);
        if self.ledger.is_some() {
            self.actions.post(Post::Cluster(ClusterMail::Stop));
        }
    }

    fn enforce_deadlines(&mut self, now: Moment) {
        self.refuse_all(now, Reason::HANDSHAKE_TIMEOUT, |visitor| now >= visitor.deadline);
        for (_, visitor) in &mut self.visitors {
            visitor.connection.enforce_close_deadline(now, &mut self.actions);
        }
    }
}

impl Node for Lobby {
    type Mail = LobbyMail;

    fn handle_mail(&mut self, now: Moment, mail: LobbyMail) {
        match mail {
            LobbyMail::Handshaken(job, outcome) => self.finish_job(now, job, |lobby| {
                let (reply, session) = outcome?;
                lobby.visitors[job.connection as usize].finish_handshake(&reply, session);
                lobby.progress(now, job.connection)
            }),
            LobbyMail::Secured(job, browser) => self.finish_job(now, job, |lobby| {
                lobby.visitors[job.connection as usize].finish_tls_step(browser);
                lobby.progress(now, job.connection)
            }),
            LobbyMail::Verified(job, outcome) => {
                self.finish_job(now, job, |lobby| lobby.log_in(now, job.connection, outcome?));
            }
            LobbyMail::Left(user, routes, reason) => {
                self.tell_cluster(&user, |user, rank| ClusterMail::LoggedOut(user, rank, reason));
                self.log_out(now, user, routes);
            }
            LobbyMail::Away(user) => self.users.set_away(&user, Some(now)),
            LobbyMail::Back(user) => self.users.set_away(&user, None),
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
                self.sockets.remove_from_worker(worker);
                self.addresses.leave(address.ip(), &self.limits);
            }
            LobbyMail::Drain => self.drain(now),
        }
        // The ledger's actions refer to each user's current login, which the next mail may end, so
        // they are applied now.
        self.apply_ledger_actions(now);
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

    fn handle_absence(&mut self, now: Moment, absence: Duration) {
        for (_, visitor) in &mut self.visitors {
            visitor.postpone(absence);
        }
        if let Some(ledger) = &mut self.ledger {
            ledger.postpone(absence);
        }
        self.pool.postpone(absence);
        self.addresses.credit(now, absence, &self.limits);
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
        assert!(visitor.is_closing(), "only a refused visitor is closed");
        self.sockets.give_back(visitor.charge);
        if let Some(address) = visitor.counted_address {
            self.addresses.leave(address, &self.limits);
        }
    }

    fn advance(&mut self, now: Moment) -> Moment {
        if self.sweep.fires(now, self.limits.sweep_period()) {
            self.enforce_deadlines(now);
        }
        if self.forget.fires(now, FORGET_PERIOD) {
            self.addresses.forget_idle(now, &self.limits);
            self.users.forget_stale(now, &self.limits);
            self.visitors.shrink_to_fit();
        }
        let has_more_to_do = self.serve_openings(now);
        let ledger_deadline = self.advance_ledger(now);
        self.finish_if_drained(now);
        if has_more_to_do {
            return now;
        }
        ledger_deadline.map_or(self.sweep.next, |deadline| deadline.min(self.sweep.next))
    }

    fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop()
    }

    fn counters(&mut self) -> &Counters {
        self.counters[Counter::Clients] = self.users.online_count() as u64;
        self.counters[Counter::AwayClients] = self.users.away_count() as u64;
        self.counters[Counter::Handshakes] = self.unfinished.total() as u64;
        if let Some(ledger) = &self.ledger {
            self.counters[Counter::RecordBacklog] = ledger.backlog() as u64;
            self.counters[Counter::Unrecorded] = ledger.unrecorded();
        }
        &self.counters
    }

    fn is_finished(&self) -> bool {
        self.state == LobbyState::Finished
    }
}
