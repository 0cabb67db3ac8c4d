//! The hub: owns the links and the backend names, decrypts each command once for all workers, and
//! gathers the workers' frames for each backend.

mod batcher;
mod control;
mod link;

use std::sync::Arc;
use std::time::Duration;

use fangate_wire::link::ToBackend;
use fangate_wire::{GoAway, Reason};
use hashbrown::HashMap;
use slab::Slab;

use self::link::{HeldClose, Link};
use crate::connection::Silence;
use crate::mail::LinkId;
use crate::node::Actions;
use crate::time::{Ticker, millis};
use crate::{
    Action, ConnectionId, Counter, Counters, DetailedReason, HubMail, Limits, LinkAdmission,
    Moment, Node, WorkerMail,
};

/// The node that owns the links.
pub struct Hub {
    limits: Arc<Limits>,
    links: Slab<Link>,
    /// The slot of each open link.
    slots: HashMap<LinkId, usize>,
    /// The links that something has happened to since the last turn. Only a sweep visits the others.
    due: Vec<usize>,
    next_link: LinkId,
    drain_deadline: Option<Moment>,
    stopped: bool,
    sweep: Ticker,
    counters: Counters,
    actions: Actions,
}

impl Hub {
    /// A hub with no links.
    pub fn new(limits: Arc<Limits>) -> Self {
        Self {
            limits,
            links: Slab::new(),
            slots: HashMap::new(),
            due: Vec::new(),
            next_link: 0,
            drain_deadline: None,
            stopped: false,
            sweep: Ticker::default(),
            counters: Counters::default(),
            actions: Actions::default(),
        }
    }

    /// Takes a backend from the lobby. Open its socket under the id that this gives.
    pub fn admit(&mut self, now: Moment, admission: LinkAdmission) -> ConnectionId {
        let LinkAdmission { connection, capabilities, name, takeover } = admission;
        let verdict = self.make_room(now, &name, takeover);
        let slot = self.links.vacant_key();
        let connection =
            connection.rehome(now, slot as ConnectionId, self.limits.max_link_frame_bytes);
        self.next_link = self.next_link.wrapping_add(1);
        self.links.insert(Link::new(self.next_link, name, capabilities, connection, &self.limits));
        self.make_due(slot);
        match verdict {
            Ok(()) => self.welcome(now, slot),
            Err(refusal) => self.send_close(now, slot, &refusal, 0),
        }
        slot as ConnectionId
    }

    fn make_room(&mut self, now: Moment, name: &str, takeover: bool) -> Result<(), DetailedReason> {
        let holder = self.open_links().find(|(_, link)| &*link.name == name).map(|(slot, _)| slot);
        match holder {
            Some(slot) if takeover => {
                self.close(now, slot, &DetailedReason::new(Reason::REPLACED, "taken over"))
            }
            Some(_) => {
                let detail =
                    format!("a backend named {name} is linked; ask for a takeover to replace it");
                return Err(DetailedReason::new(Reason::NAME_IN_USE, detail));
            }
            None if self.slots.len() >= self.limits.max_links => {
                return Err(DetailedReason::new(Reason::GATEWAY_FULL, "max_links is reached"));
            }
            None => {}
        }
        Ok(())
    }

    fn welcome(&mut self, now: Moment, slot: usize) {
        let link = &mut self.links[slot];
        self.slots.insert(link.id, slot);
        tracing::info!(backend = &*link.name, cipher = link.connection.cipher_name(), "link up");
        self.actions.post_to_workers(self.limits.workers, || {
            WorkerMail::LinkUp(link.id, link.name.clone(), link.capabilities)
        });
        let max_name_bytes = self.limits.max_name_bytes as u32;
        let terms = self.limits.link_terms(link.capabilities);
        link.say(ToBackend::Welcome { terms, max_name_bytes });
        if let Some(deadline) = self.drain_deadline {
            link.say(go_away(now, deadline, &self.limits));
        }
    }

    fn close(&mut self, now: Moment, slot: usize, refusal: &DetailedReason) {
        self.slots.remove(&self.links[slot].id);
        self.make_due(slot);
        let link = &self.links[slot];
        let reason = if link.is_stopping { Reason::GOING_AWAY } else { Reason::LINK_LOST };
        self.actions.post_to_workers(self.limits.workers, || WorkerMail::LinkDown(link.id, reason));
        // A backend that leaves or is replaced still reads, and must hear of every commit.
        let is_orderly = matches!(refusal.reason, Reason::NORMAL | Reason::REPLACED);
        let workers = if is_orderly && !self.stopped { self.limits.workers } else { 0 };
        self.send_close(now, slot, refusal, workers);
    }

    /// The `Close` follows the last frames of this many workers.
    fn send_close(&mut self, now: Moment, slot: usize, refusal: &DetailedReason, workers: usize) {
        let link = &mut self.links[slot];
        let DetailedReason { reason, detail } = refusal;
        tracing::info!(backend = &*link.name, %reason, detail, "link closed");
        self.counters.count_close(Counter::LinkCloses, *reason);
        link.held_close =
            Some(HeldClose { refusal: refusal.clone(), awaited: (0..workers).collect() });
        if workers == 0 {
            link.say_held_close();
        }
        link.connection.begin_close(now, *reason, self.limits.close_timeout, &mut self.actions);
    }

    /// The closed link whose `Close` waits for this worker, made due. What a worker says after its
    /// last frames is not passed on: those detaches do not tell how a transfer ends.
    fn link_awaiting(&mut self, id: LinkId, worker: usize) -> Option<&mut Link> {
        let (slot, _) = self.links.iter().find(|(_, link)| link.id == id && link.awaits(worker))?;
        Some(self.make_due(slot))
    }

    /// For when the workers will not answer any more.
    fn say_held_closes(&mut self) {
        for (_, link) in &mut self.links {
            link.say_held_close();
        }
    }

    fn open_links(&self) -> impl Iterator<Item = (usize, &Link)> {
        self.links.iter().filter(|(_, link)| link.connection.is_open())
    }

    /// Has the link served in the next turn.
    fn make_due(&mut self, slot: usize) -> &mut Link {
        let link = &mut self.links[slot];
        if !link.is_due {
            link.is_due = true;
            self.due.push(slot);
        }
        link
    }

    fn make_all_due(&mut self) {
        self.due.clear();
        for (slot, link) in &mut self.links {
            link.is_due = true;
            self.due.push(slot);
        }
    }

    fn queue_frames(&mut self, now: Moment, id: LinkId, worker: usize, frames: Vec<u8>) {
        let Some(&slot) = self.slots.get(&id) else {
            if let Some(link) = self.link_awaiting(id, worker) {
                link.enqueue(None, frames);
            }
            return;
        };
        let backlog_limit = self.limits.link_backlog_bytes;
        let link = self.make_due(slot);
        link.enqueue(Some(worker), frames);
        // Attachments ignore the window, so only this bounds a backend that never reads.
        if link.queued_bytes > backlog_limit {
            link.discard_queue();
            self.close(
                now,
                slot,
                &DetailedReason::new(Reason::TOO_SLOW, "link_backlog_bytes is reached"),
            );
        }
    }

    /// Reads and checks an open link. An error closes it.
    fn serve(&mut self, now: Moment, slot: usize, sweeping: bool) -> Result<(), DetailedReason> {
        let (link, limits) = (&mut self.links[slot], &*self.limits);
        link.read(now, limits, &mut self.counters, &mut self.actions)?;
        if self.stopped {
            return Err(Reason::GOING_AWAY.into());
        }
        if sweeping
            && link.connection.check_silence(now, limits.link_timeout, &mut self.actions)
                == Silence::Confirmed
        {
            return Err(Reason::IDLE_TIMEOUT.into());
        }
        if sweeping
            && link.connection.needs_heartbeat(
                now,
                limits.link_heartbeat_interval(),
                limits.sweep_period(),
            )
        {
            link.say(ToBackend::Heartbeat);
        }
        Ok(())
    }
}

fn go_away(now: Moment, deadline: Moment, limits: &Limits) -> ToBackend<'static> {
    ToBackend::GoAway(GoAway {
        deadline_ms: millis(deadline.since(now)),
        retry_after_ms: millis(limits.retry_delay),
    })
}

impl Node for Hub {
    type Mail = HubMail;

    fn handle_mail(&mut self, now: Moment, mail: HubMail) {
        match mail {
            HubMail::Frames(id, worker, frames) => self.queue_frames(now, id, worker, frames),
            HubMail::Credit(id, worker, bytes) => {
                if let Some(&slot) = self.slots.get(&id) {
                    self.make_due(slot).credit(worker, bytes);
                }
            }
            HubMail::Drain(deadline) => {
                self.drain_deadline = Some(deadline);
                for (_, link) in self.links.iter_mut().filter(|(_, link)| link.connection.is_open())
                {
                    link.say(go_away(now, deadline, &self.limits));
                }
                self.make_all_due();
            }
            HubMail::Stop => {
                self.stopped = true;
                self.say_held_closes();
                self.make_all_due();
            }
            HubMail::LastFrames(id, worker) => {
                if let Some(link) = self.link_awaiting(id, worker) {
                    link.note_last_frames(worker);
                }
            }
        }
    }

    fn handle_received(&mut self, now: Moment, id: ConnectionId, bytes: &[u8]) {
        let connection = &mut self.make_due(id as usize).connection;
        if connection.is_open() {
            connection.receive(now, bytes);
            self.counters[Counter::LinkBytesReceived] += bytes.len() as u64;
        }
    }

    fn handle_input_waiting(&mut self, now: Moment, id: ConnectionId) {
        self.links[id as usize].connection.note_sign_of_life(now);
    }

    fn handle_absence(&mut self, absence: Duration) {
        if let Some(deadline) = &mut self.drain_deadline {
            *deadline += absence;
        }
        for (_, link) in &mut self.links {
            link.connection.excuse(absence);
        }
    }

    fn handle_sent(&mut self, _: Moment, id: ConnectionId, buffer: Vec<u8>) {
        self.make_due(id as usize).sent(buffer);
    }

    fn handle_ended(&mut self, _: Moment, id: ConnectionId) {
        self.make_due(id as usize);
        self.links[id as usize].connection.ended(&mut self.actions);
    }

    fn handle_closed(&mut self, id: ConnectionId) {
        if self.links.remove(id as usize).is_due {
            self.due.retain(|&slot| slot != id as usize);
        }
    }

    fn advance(&mut self, now: Moment) -> Moment {
        let sweeping = self.sweep.fires(now, self.limits.sweep_period());
        if sweeping {
            self.make_all_due();
        }
        while let Some(slot) = self.due.pop() {
            if self.links[slot].connection.is_open()
                && let Err(refusal) = self.serve(now, slot, sweeping)
            {
                self.close(now, slot, &refusal);
            }
            let link = &mut self.links[slot];
            link.is_due = false;
            link.flush(now, &self.limits, &mut self.actions);
            link.connection.enforce_close_deadline(now, &mut self.actions);
        }
        self.sweep.next
    }

    fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop()
    }

    fn counters(&mut self) -> &Counters {
        self.counters[Counter::Links] = self.slots.len() as u64;
        self.counters[Counter::LinkQueueBytes] =
            self.links.iter().map(|(_, link)| link.queued_bytes as u64).sum();
        &self.counters
    }

    fn is_finished(&self) -> bool {
        self.stopped && self.links.is_empty()
    }
}
