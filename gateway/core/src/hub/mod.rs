//! The hub: owns the links and the backend names, decrypts each command once for all workers, and
//! gathers the workers' frames for each backend.
//!
//! The hub knows no client, route or channel. It finds the worker that a command is for from the
//! handle, modulo the number of workers.

mod batcher;
mod control;
mod lifecycle;
mod link;
mod links;

use std::sync::Arc;
use std::time::Duration;

use fangate_wire::Reason;
use fangate_wire::link::ToBackend;

use self::links::HubLinks;
use crate::connection::Silence;
use crate::ids::LinkId;
use crate::node::Actions;
use crate::time::Ticker;
use crate::{
    Action, ConnectionId, Counter, Counters, DetailedReason, HubMail, Limits, Moment, Node,
};

/// The node that owns the links.
pub struct Hub {
    limits: Arc<Limits>,
    links: HubLinks,
    last_link: LinkId,
    /// When the gateway will stop, if it is draining.
    drain_deadline: Option<Moment>,
    is_stopped: bool,
    sweep: Ticker,
    counters: Counters,
    actions: Actions,
}

impl Hub {
    /// A hub with no links.
    pub fn new(limits: Arc<Limits>) -> Self {
        Self {
            limits,
            links: HubLinks::default(),
            last_link: 0,
            drain_deadline: None,
            is_stopped: false,
            sweep: Ticker::default(),
            counters: Counters::default(),
            actions: Actions::default(),
        }
    }

    /// Panics if its parts disagree. It visits every link and queued frame, so it is for tests.
    pub fn check_invariants(&self) {
        self.links.check_invariants();
        if self.is_stopped {
            let is_held = self.links.iter().any(|(_, link)| link.has_held_close());
            assert!(!is_held, "a close waits for workers that have stopped");
        }
    }

    fn queue_frames(&mut self, now: Moment, link_id: LinkId, worker: usize, frames: Vec<u8>) {
        let Some(id) = self.links.find_up(link_id) else {
            if let Some(link) = self.link_awaiting(link_id, worker) {
                link.queue_frames(None, frames);
            }
            return;
        };
        let link = self.links.make_due(id);
        link.queue_frames(Some(worker), frames);
        // Attachments are sent regardless of the flow-control window, so only this check bounds the
        // queue of a backend that never reads.
        if link.queued_bytes() > self.limits.link_backlog_bytes {
            link.discard_queue();
            let why = DetailedReason::new(Reason::TOO_SLOW, "link_backlog_bytes is reached");
            self.close(now, id, &why);
        }
    }

    /// Reads and checks a link that is up. After an error it must be closed.
    fn serve(
        &mut self,
        now: Moment,
        id: ConnectionId,
        is_sweep: bool,
    ) -> Result<(), DetailedReason> {
        let limits = &*self.limits;
        let link = &mut self.links[id];
        link.read(now, limits, &mut self.counters, &mut self.actions)?;
        if self.is_stopped {
            return Err(Reason::GOING_AWAY.into());
        }
        if !is_sweep {
            return Ok(());
        }
        match link.connection.check_silence(now, limits.link_timeout, &mut self.actions) {
            Silence::Tolerable | Silence::Suspected => {}
            Silence::Confirmed => return Err(Reason::IDLE_TIMEOUT.into()),
        }
        let interval = limits.link_heartbeat_interval();
        if link.connection.needs_heartbeat(now, interval, limits.sweep_period()) {
            link.queue_frame(ToBackend::Heartbeat);
        }
        Ok(())
    }
}

impl Node for Hub {
    type Mail = HubMail;

    fn handle_mail(&mut self, now: Moment, mail: HubMail) {
        match mail {
            HubMail::Frames(link_id, worker, frames) => {
                self.queue_frames(now, link_id, worker, frames);
            }
            HubMail::Credit(link_id, worker, bytes) => {
                if let Some(id) = self.links.find_up(link_id) {
                    self.links.make_due(id).credit(worker, bytes);
                }
            }
            HubMail::LastFrames(link_id, worker) => {
                if let Some(link) = self.link_awaiting(link_id, worker) {
                    link.note_last_frames(worker);
                }
            }
            HubMail::Drain(deadline) => self.drain(now, deadline),
            HubMail::Stop => self.stop(),
        }
    }

    fn handle_received(&mut self, now: Moment, id: ConnectionId, bytes: &[u8]) {
        let connection = &mut self.links.make_due(id).connection;
        if connection.is_open() {
            connection.receive(now, bytes);
            self.counters[Counter::LinkBytesReceived] += bytes.len() as u64;
        }
    }

    fn handle_input_waiting(&mut self, now: Moment, id: ConnectionId) {
        self.links[id].connection.note_sign_of_life(now);
    }

    fn handle_absence(&mut self, _: Moment, absence: Duration) {
        if let Some(deadline) = &mut self.drain_deadline {
            *deadline += absence;
        }
        for link in self.links.iter_mut() {
            link.connection.postpone_deadlines(absence);
        }
    }

    fn handle_sent(&mut self, _: Moment, id: ConnectionId, buffer: Vec<u8>) {
        self.links.make_due(id).sent(buffer);
    }

    fn handle_ended(&mut self, _: Moment, id: ConnectionId) {
        self.links.make_due(id).connection.ended(&mut self.actions);
    }

    fn handle_closed(&mut self, id: ConnectionId) {
        self.links.remove(id);
    }

    fn advance(&mut self, now: Moment) -> Moment {
        let is_sweep = self.sweep.fires(now, self.limits.sweep_period());
        if is_sweep {
            self.links.make_all_due();
        }
        while let Some(id) = self.links.pop_due() {
            if self.links[id].connection.is_open()
                && let Err(why) = self.serve(now, id, is_sweep)
            {
                self.close(now, id, &why);
            }
            let link = self.links.mark_served(id);
            link.flush(now, &self.limits, &mut self.actions);
            link.connection.enforce_close_deadline(now, &mut self.actions);
        }
        self.sweep.next
    }

    fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop()
    }

    fn counters(&mut self) -> &Counters {
        self.counters[Counter::Links] = self.links.up_count() as u64;
        self.counters[Counter::LinkQueueBytes] =
            self.links.iter().map(|(_, link)| link.queued_bytes() as u64).sum();
        &self.counters
    }

    fn is_finished(&self) -> bool {
        self.is_stopped && self.links.is_empty()
    }
}
