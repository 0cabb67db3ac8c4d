//! A worker: some of the clients, their share of every channel, and the fan-out to them.

mod admin;
mod channels;
mod commands;
mod control;
mod deadlines;
mod effort;
mod flush;
mod input;
mod lifecycle;
mod links;
mod outbox;
mod restore;
mod routes;
mod save;
mod scan;
mod sessions;
mod survey;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fangate_wire::Reason;
use slab::Slab;

use self::admin::Orders;
use self::channels::Channels;
pub use self::control::{ClientReport, RouteReport};
use self::deadlines::Sweep;
use self::effort::Effort;
use self::flush::SpareBuffers;
use self::links::link::Link;
pub use self::outbox::pacer::Load;
use self::outbox::pacer::Pacer;
use self::outbox::queues::Queues;
use self::outbox::store::FrameStore;
use self::sessions::Client;
pub use self::survey::{ChannelName, ChannelReport, ChannelSurvey};
use crate::node::Actions;
use crate::rate::Bucket;
use crate::{
    Action, ConnectionId, Counter, Counters, Limits, LobbyMail, Moment, Node, Post, WorkerMail,
};

const REATTACH_PERIOD: Duration = Duration::from_millis(10);

/// The node that serves clients.
pub struct Worker {
    index: usize,
    limits: Arc<Limits>,
    clients: Slab<Client>,
    links: Slab<Link>,
    orders: VecDeque<Orders>,
    channels: Channels,
    store: FrameStore,
    queues: Queues,
    pacer: Pacer,
    spare_buffers: SpareBuffers,
    /// Lent to whichever client is being read.
    shared_input: Vec<u8>,
    /// Clients whose route backlog has room again, and whose input waits.
    unblocked: Vec<ConnectionId>,
    /// What all clients hold, for the memory budget.
    charged_bytes: usize,
    /// What each kind of long work may spend in one turn.
    effort_per_turn: usize,
    link_turn: usize,
    orders_go_first: bool,
    reattach_allowance: Bucket,
    drain_deadline: Option<Moment>,
    stopped: bool,
    sweep: Sweep,
    counters: Counters,
    actions: Actions,
}

impl Worker {
    /// The worker with this index, with no clients.
    pub fn new(index: usize, limits: Arc<Limits>) -> Self {
        Self {
            index,
            limits,
            clients: Slab::new(),
            links: Slab::new(),
            orders: VecDeque::new(),
            channels: Channels::default(),
            store: FrameStore::default(),
            queues: Queues::default(),
            pacer: Pacer::default(),
            spare_buffers: SpareBuffers::default(),
            shared_input: Vec::new(),
            unblocked: Vec::new(),
            charged_bytes: 0,
            effort_per_turn: effort::PER_TURN,
            link_turn: 0,
            orders_go_first: false,
            reattach_allowance: Bucket::default(),
            drain_deadline: None,
            stopped: false,
            sweep: Sweep::default(),
            counters: Counters::default(),
            actions: Actions::default(),
        }
    }

    /// Cuts long work into the smallest slices, so that a simulation meets them with few clients.
    pub fn use_tiny_slices(&mut self) {
        self.effort_per_turn = 2 * effort::MEMBERSHIP;
    }

    fn slice(&self) -> Effort {
        Effort::new(self.effort_per_turn)
    }

    fn link_mut(&mut self, id: crate::mail::LinkId) -> Option<&mut Link> {
        self.link_with_id(id).map(|slot| &mut self.links[slot])
    }

    fn drain(&mut self, now: Moment, deadline: Moment) {
        self.drain_deadline = Some(deadline);
        let open = self.clients.iter().filter(|(_, client)| client.connection.is_open());
        let open: Vec<_> = open.map(|(id, _)| id as ConnectionId).collect();
        self.ask_to_leave(now, open);
    }

    fn serve_links(&mut self, now: Moment) {
        let mut effort = self.slice();
        for slot in 0..self.links.capacity() {
            if self.links.contains(slot) {
                self.serve_waiting(now, slot);
                self.find_down_routes(slot, &mut effort);
                self.reattach(now, slot, &mut effort);
            }
        }
        while let Some(id) = self.unblocked.pop() {
            self.read(now, id, &[]);
        }
    }

    fn post_to_hub(&mut self, now: Moment) {
        while let Some((id, bytes)) = self.store.freed.pop() {
            if let Some(link) = self.link_mut(id) {
                link.credit += bytes;
            }
        }
        for (_, link) in &mut self.links {
            link.post_credit(self.index, &self.limits, &mut self.actions);
            if link.post_deadline().is_some_and(|deadline| now >= deadline) {
                link.post_frames(now, self.index, &mut self.actions);
            }
        }
    }

    fn deadline(&self, now: Moment) -> Moment {
        let link_deadlines = self.links.iter().flat_map(|(_, link)| {
            let has_work = !link.inbox.is_empty() || !link.is_live || !link.search.is_done();
            [
                has_work.then_some(now),
                link.post_deadline(),
                self.can_reattach(link).then(|| now + REATTACH_PERIOD),
            ]
        });
        let flush = self.flush_deadline(now);
        let orders = self.orders.front().map(|_| now);
        let tidying = self.channels.needs_tidying().then_some(now);
        let deadlines = link_deadlines.chain([flush, orders, tidying]).flatten();
        deadlines.fold(self.sweep.deadline(now), Moment::min)
    }
}

impl Node for Worker {
    type Mail = WorkerMail;

    fn handle_mail(&mut self, now: Moment, mail: WorkerMail) {
        match mail {
            WorkerMail::LinkUp(id, name, capabilities) => self.add_link(id, name, capabilities),
            WorkerMail::Work(id, work) => {
                let link =
                    self.link_with_id(id).expect("the hub posts work between a link's up and down");
                let block = self.store.hold(work.frames.clone(), Some(id));
                self.links[link].take_work(work, block);
            }
            WorkerMail::Credit(id, bytes) => {
                self.link_mut(id).into_iter().for_each(|link| link.unsent_bytes -= bytes)
            }
            WorkerMail::LinkDown(id, reason) => self.end_link(now, id, reason),
            WorkerMail::Evict(user, serial) => {
                if let Some(id) = self
                    .channels
                    .session_of(&user)
                    .filter(|&id| self.clients[id as usize].serial == serial)
                {
                    self.close(now, id, &Reason::REPLACED.into());
                }
            }
            WorkerMail::Commit(offer) => self.commit_offer(now, offer.link, offer.handle),
            WorkerMail::AdminCommands(orders) => self.take_orders(orders),
            WorkerMail::Drain(deadline) => self.drain(now, deadline),
            WorkerMail::Stop => self.stopped = true,
        }
    }

    fn handle_received(&mut self, now: Moment, id: ConnectionId, bytes: &[u8]) {
        self.read(now, id, bytes);
    }

    fn handle_input_waiting(&mut self, now: Moment, id: ConnectionId) {
        self.clients[id as usize].connection.note_sign_of_life(now);
    }

    fn handle_absence(&mut self, absence: Duration) {
        self.postpone_deadlines(absence);
    }

    fn handle_sent(&mut self, _: Moment, id: ConnectionId, buffer: Vec<u8>) {
        self.spare_buffers.put(buffer);
        let client = &mut self.clients[id as usize];
        client.connection.sent();
        client.charge(&mut self.charged_bytes);
        match client.backlog {
            Some(_) => self.queues.hurry(id),
            None => client.connection.output_is_done(&mut self.actions),
        }
    }

    fn handle_ended(&mut self, now: Moment, id: ConnectionId) {
        self.clients[id as usize].connection.ended(&mut self.actions);
        self.read(now, id, &[]);
    }

    fn handle_closed(&mut self, id: ConnectionId) {
        let client = self.clients.remove(id as usize);
        self.charged_bytes -= client.charged_bytes;
        self.actions.post(Post::Lobby(LobbyMail::SocketClosed(self.index, client.address)));
    }

    fn advance(&mut self, now: Moment) -> Moment {
        self.channels.tidy(&mut self.slice());
        // Whichever goes first can fill the queues, so they take turns.
        self.orders_go_first = !self.orders_go_first;
        if self.orders_go_first {
            self.run_orders(now);
        }
        self.run_commands(now);
        if !self.orders_go_first {
            self.run_orders(now);
        }
        if self.sweep.start_if_due(now, self.limits.sweep_period(), self.clients.capacity()) {
            self.store.shrink();
        }
        self.continue_sweep(now);
        self.serve_links(now);
        self.flush_due(now);
        self.enforce_memory_budget(now);
        self.post_to_hub(now);
        self.deadline(now)
    }

    fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop()
    }

    fn counters(&mut self) -> &Counters {
        self.counters[Counter::Memberships] = self.channels.membership_count as u64;
        self.counters[Counter::ClientQueueBytes] = self.charged_bytes as u64;
        self.counters[Counter::BatchBytes] = self.store.bytes as u64;
        &self.counters
    }

    fn is_finished(&self) -> bool {
        self.stopped && !self.channels.needs_tidying()
    }
}
