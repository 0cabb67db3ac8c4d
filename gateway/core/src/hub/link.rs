//! One link, as the hub holds it: its commands become work, and the workers' frames become sends.

use std::collections::VecDeque;
use std::sync::Arc;

use fangate_wire::link::{Claim, FromBackend, ToBackend};
use fangate_wire::{Close, Reason};

use super::batcher::Batcher;
use crate::connection::Connection;
use crate::ids::LinkId;
use crate::node::Actions;
use crate::{Capabilities, Counter, Counters, DetailedReason, Limits, Moment, Post, WorkerMail};

/// A batch ends once it has taken this much of the link's input.
const BATCH_BYTES: usize = 128 << 10;
/// A send ends once it holds this much.
const SEND_BYTES: usize = 256 << 10;

/// The flow between this link and one worker.
#[derive(Debug, Default, Clone)]
struct Flow {
    /// Work that the worker still holds.
    inbox_bytes: usize,
    /// The worker's frames that were sent and not yet credited.
    sent_bytes: usize,
}

/// Frames that wait to be sent.
struct Queued {
    frames: Vec<u8>,
    /// The worker that gets credit once they are sent, if any does.
    worker: Option<usize>,
}

/// A `Close` that waits for the workers' last frames, which may commit a transfer.
struct HeldClose {
    why: DetailedReason,
    /// The workers whose last frames have not come.
    awaited: Vec<usize>,
}

pub(super) struct HubLink {
    pub(super) id: LinkId,
    pub(super) name: Arc<str>,
    pub(super) claim: Option<Claim>,
    pub(super) capabilities: Capabilities,
    pub(super) connection: Connection,
    /// Whether the link is in the list of links to serve. Only that list changes this.
    pub(super) is_due: bool,
    /// Whether the backend has closed it as a planned stop.
    pub(super) is_stopping: bool,
    queue: VecDeque<Queued>,
    /// The sum of the queue's lengths.
    queued_bytes: usize,
    held_close: Option<HeldClose>,
    /// One for each worker.
    flows: Vec<Flow>,
    batcher: Batcher,
    /// The empty buffer of the last send, for the next.
    spare: Vec<u8>,
}

impl HubLink {
    pub(super) fn new(
        id: LinkId,
        name: Arc<str>,
        claim: Option<Claim>,
        capabilities: Capabilities,
        connection: Connection,
        limits: &Limits,
    ) -> Self {
        Self {
            id,
            name,
            claim,
            capabilities,
            connection,
            is_due: false,
            is_stopping: false,
            queue: VecDeque::new(),
            queued_bytes: 0,
            held_close: None,
            flows: vec![Flow::default(); limits.workers],
            batcher: Batcher::new(limits.workers, limits.max_name_bytes),
            spare: Vec::new(),
        }
    }

    /// Queues frames for the backend. `worker`, if any, gets credit for them once they are sent.
    pub(super) fn queue_frames(&mut self, worker: Option<usize>, frames: Vec<u8>) {
        self.queued_bytes += frames.len();
        self.queue.push_back(Queued { frames, worker });
    }

    /// Queues a frame of the hub's own.
    pub(super) fn queue_frame(&mut self, frame: ToBackend<'_>) {
        let mut bytes = Vec::new();
        frame.encode(&mut bytes);
        self.queue_frames(None, bytes);
    }

    pub(super) fn queued(&self) -> impl Iterator<Item = &[u8]> {
        self.queue.iter().map(|queued| &queued.frames[..])
    }

    pub(super) fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    pub(super) fn discard_queue(&mut self) {
        self.queue = VecDeque::new();
        self.queued_bytes = 0;
    }

    /// Queues the `Close` once this many workers have sent their last frames.
    pub(super) fn hold_close(&mut self, why: DetailedReason, workers: usize) {
        assert!(self.connection.is_open(), "a link is closed once");
        self.held_close = Some(HeldClose { why, awaited: (0..workers).collect() });
        if workers == 0 {
            self.release_held_close();
        }
    }

    pub(super) fn has_held_close(&self) -> bool {
        self.held_close.is_some()
    }

    pub(super) fn awaits(&self, worker: usize) -> bool {
        self.held_close.as_ref().is_some_and(|held| held.awaited.contains(&worker))
    }

    pub(super) fn note_last_frames(&mut self, worker: usize) {
        let held = self.held_close.as_mut().expect("the link awaits this worker");
        held.awaited.retain(|other| *other != worker);
        if held.awaited.is_empty() {
            self.release_held_close();
        }
    }

    pub(super) fn release_held_close(&mut self) {
        if let Some(HeldClose { why, .. }) = self.held_close.take() {
            self.queue_frame(ToBackend::Close(Close::new(why.reason, &why.detail)));
        }
    }

    /// The worker is done with this many bytes of work.
    pub(super) fn credit(&mut self, worker: usize, bytes: usize) {
        let flow = &mut self.flows[worker];
        assert!(bytes <= flow.inbox_bytes, "a worker credits only work that it was given");
        flow.inbox_bytes -= bytes;
    }

    pub(super) fn sent(&mut self, mut buffer: Vec<u8>) {
        self.connection.sent();
        buffer.clear();
        self.spare = buffer;
    }

    /// Turns what has arrived into work, until it runs out or an inbox is full.
    pub(super) fn read(
        &mut self,
        now: Moment,
        limits: &Limits,
        counters: &mut Counters,
        actions: &mut Actions,
    ) -> Result<(), DetailedReason> {
        while self.flows.iter().all(|flow| flow.inbox_bytes < limits.inbox_bytes) {
            let outcome = self.read_batch(counters);
            // A backend writes a tick at once, so bytes that are left over belong to the same tick.
            let has_more_coming = outcome.is_ok() && self.connection.inbound.buffered() > 0;
            // The commands before a bad one still count.
            for (worker, work) in self.batcher.finish(has_more_coming) {
                self.flows[worker].inbox_bytes += work.frames.len() + work.command_bytes();
                actions.post(Post::Worker(worker, WorkerMail::Work(self.id, work)));
            }
            let may_have_more = outcome?;
            if !may_have_more {
                self.connection.set_paused(now, false, actions);
                return self.connection.expect_more();
            }
        }
        if self.connection.set_paused(now, true, actions) {
            counters[Counter::LinkPauses] += 1;
        }
        Ok(())
    }

    /// Reads one batch of frames, and returns whether more may be waiting.
    fn read_batch(&mut self, counters: &mut Counters) -> Result<bool, DetailedReason> {
        let mut taken = 0;
        while taken < BATCH_BYTES {
            let Some(frame) = self.connection.inbound.next_frame()? else { return Ok(false) };
            taken += frame.len();
            match FromBackend::decode(frame)? {
                FromBackend::Close(close) => {
                    self.is_stopping = matches!(close.reason, Reason::NORMAL | Reason::GOING_AWAY);
                    return Err(Reason::NORMAL.into());
                }
                FromBackend::Heartbeat => {}
                command => {
                    counters[Counter::Commands] += 1;
                    counters[Counter::BackendMessages] += u64::from(matches!(
                        command,
                        FromBackend::Send { .. }
                            | FromBackend::Multicast { .. }
                            | FromBackend::Publish { .. }
                    ));
                    self.batcher.add(command)?;
                }
            }
        }
        Ok(true)
    }

    /// Sends the front of the queue, or carries a close forward if nothing is left.
    pub(super) fn flush(&mut self, now: Moment, limits: &Limits, actions: &mut Actions) {
        if self.queue.is_empty() {
            if self.held_close.is_none() {
                self.connection.output_is_done(actions);
            }
            return;
        }
        if !self.connection.can_send() {
            return;
        }
        let mut count = 0;
        let mut bytes = 0;
        while count < self.queue.len() && bytes < SEND_BYTES {
            bytes += self.queue[count].frames.len();
            count += 1;
        }
        let pieces = self.queue.range(..count).map(|queued| &queued.frames[..]);
        self.connection.send(now, std::mem::take(&mut self.spare), pieces, actions);
        self.queued_bytes -= bytes;
        for Queued { frames, worker } in self.queue.drain(..count) {
            let Some(worker) = worker else { continue };
            let flow = &mut self.flows[worker];
            flow.sent_bytes += frames.len();
            // Credit goes back in lumps, to spare the worker a wake-up per send.
            if flow.sent_bytes >= limits.link_window_bytes / 4 {
                actions.post(Post::Worker(worker, WorkerMail::Credit(self.id, flow.sent_bytes)));
                flow.sent_bytes = 0;
            }
        }
    }

    pub(super) fn check_invariants(&self) {
        let queued_bytes: usize = self.queued().map(<[u8]>::len).sum();
        assert_eq!(self.queued_bytes, queued_bytes, "the queue of {} is miscounted", self.name);
        assert!(self.spare.is_empty(), "bytes of an earlier send would be sent again");
        if self.connection.is_open() {
            assert!(self.held_close.is_none(), "{} is up, and holds a close", self.name);
            assert!(!self.is_stopping, "{} is up after its backend's close", self.name);
        }
        if let Some(held) = &self.held_close {
            assert!(!held.awaited.is_empty(), "the close of {} waits for nobody", self.name);
        }
    }
}
