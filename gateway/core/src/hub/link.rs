//! One link, as the hub holds it.

use std::collections::VecDeque;
use std::sync::Arc;

use fangate_wire::link::{FromBackend, ToBackend};
use fangate_wire::{Close, Reason};

use super::batcher::Batcher;
use crate::connection::Connection;
use crate::mail::LinkId;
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

/// A `Close` that waits for the workers' last frames, which may commit a transfer.
pub(super) struct HeldClose {
    pub(super) refusal: DetailedReason,
    /// The workers whose last frames have not come.
    pub(super) awaited: Vec<usize>,
}

pub(super) struct Link {
    pub(super) id: LinkId,
    pub(super) name: Arc<str>,
    pub(super) capabilities: Capabilities,
    pub(super) connection: Connection,
    pub(super) queued_bytes: usize,
    /// Frames to send, and the worker that they came from.
    pub(super) queue: VecDeque<(Option<usize>, Vec<u8>)>,
    /// Whether it is in the hub's list of links to serve.
    pub(super) is_due: bool,
    /// Whether the backend has closed it as a planned stop.
    pub(super) is_stopping: bool,
    pub(super) held_close: Option<HeldClose>,
    flows: Vec<Flow>,
    batcher: Batcher,
    spare: Vec<u8>,
}

impl Link {
    pub(super) fn new(
        id: LinkId,
        name: Arc<str>,
        capabilities: Capabilities,
        connection: Connection,
        limits: &Limits,
    ) -> Self {
        Self {
            id,
            name,
            capabilities,
            connection,
            queued_bytes: 0,
            queue: VecDeque::new(),
            is_due: false,
            is_stopping: false,
            held_close: None,
            flows: vec![Flow::default(); limits.workers],
            batcher: Batcher::new(limits.workers, limits.max_name_bytes),
            spare: Vec::new(),
        }
    }

    pub(super) fn enqueue(&mut self, worker: Option<usize>, frames: Vec<u8>) {
        self.queued_bytes += frames.len();
        self.queue.push_back((worker, frames));
    }

    pub(super) fn say(&mut self, frame: ToBackend<'_>) {
        let mut bytes = Vec::new();
        frame.encode(&mut bytes);
        self.enqueue(None, bytes);
    }

    pub(super) fn awaits(&self, worker: usize) -> bool {
        self.held_close.as_ref().is_some_and(|held| held.awaited.contains(&worker))
    }

    pub(super) fn note_last_frames(&mut self, worker: usize) {
        let Some(held) = &mut self.held_close else { return };
        held.awaited.retain(|other| *other != worker);
        if held.awaited.is_empty() {
            self.say_held_close();
        }
    }

    pub(super) fn say_held_close(&mut self) {
        if let Some(HeldClose { refusal, .. }) = self.held_close.take() {
            self.say(ToBackend::Close(Close::new(refusal.reason, &refusal.detail)));
        }
    }

    pub(super) fn discard_queue(&mut self) {
        (self.queue, self.queued_bytes) = (VecDeque::new(), 0);
    }

    pub(super) fn credit(&mut self, worker: usize, bytes: usize) {
        self.flows[worker].inbox_bytes -= bytes;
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
            if !outcome? {
                self.connection.set_paused(now, false, actions);
                return self.connection.expect_more();
            }
        }
        counters[Counter::LinkPauses] += u64::from(self.connection.set_paused(now, true, actions));
        Ok(())
    }

    /// Whether more may be waiting.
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
        let (mut count, mut bytes) = (0, 0);
        while let Some((_, frames)) = self.queue.get(count).filter(|_| bytes < SEND_BYTES) {
            (count, bytes) = (count + 1, bytes + frames.len());
        }
        let pieces = self.queue.range(..count).map(|(_, frames)| &frames[..]);
        self.connection.send(now, std::mem::take(&mut self.spare), pieces, actions);
        self.queued_bytes -= bytes;
        for (worker, frames) in self.queue.drain(..count) {
            let Some(worker) = worker else { continue };
            let sent = &mut self.flows[worker].sent_bytes;
            *sent += frames.len();
            // Credit goes back in lumps, to spare the worker a wake-up per send.
            if *sent >= limits.link_window_bytes / 4 {
                actions
                    .post(Post::Worker(worker, WorkerMail::Credit(self.id, std::mem::take(sent))));
            }
        }
    }
}
