//! Checks a link's commands and sorts them into work for each worker.

use std::sync::Arc;

use bytes::Bytes;
use fangate_wire::Reason;
use fangate_wire::client::ToClient;
use fangate_wire::last_values::Change;
use fangate_wire::link::{
    Channel, Delivery, FromBackend, Handles, Message, ValueChange, split_address,
};

use crate::DetailedReason;
use crate::work::{ChannelRef, Command, Common, Own, Run, Span, Work, worker_of};

/// Longer runs would gain little and make a client's sends coarser.
const MAX_RUN_BYTES: u32 = 16 << 10;
/// A worker runs a command in one piece, so a longer list of handles becomes several commands.
const MAX_COMMAND_HANDLES: usize = 1024;

/// One worker's part of the batch that is being made.
#[derive(Default)]
struct Part {
    own: Own,
    /// How many of its handles belong to commands. The rest are of the command being sorted.
    claimed_handles: usize,
    /// Whether its last work said that more was coming.
    expects_more: bool,
}

pub(super) struct Batcher {
    frames: Vec<u8>,
    common: Common,
    parts: Vec<Part>,
    /// The workers that have handles in the command being sorted.
    concerned: Vec<usize>,
    /// Whether the batch's last command is its last common one, so that a publish may extend it.
    ends_in_common: bool,
    max_name_bytes: usize,
}

impl Batcher {
    pub(super) fn new(workers: usize, max_name_bytes: usize) -> Self {
        Self {
            frames: Vec::new(),
            common: Common::default(),
            parts: (0..workers).map(|_| Part::default()).collect(),
            concerned: Vec::new(),
            ends_in_common: false,
            max_name_bytes,
        }
    }

    pub(super) fn add(&mut self, command: FromBackend<'_>) -> Result<(), DetailedReason> {
        match command {
            FromBackend::Send { handle, message } => {
                let run = self.store(message);
                self.split([handle][..].into(), |handles| Command::Deliver { handles, run });
            }
            FromBackend::Multicast { handles, message } => {
                let run = self.store(message);
                self.split(handles, |handles| Command::Deliver { handles, run });
            }
            FromBackend::Publish { channel, except, message } => {
                self.publish(channel, except.unwrap_or(0), message)?;
            }
            FromBackend::Hurry { handles } => {
                self.split(handles, |handles| Command::Hurry { handles });
            }
            FromBackend::Join { channel, handles } => {
                let channel = self.refer(channel)?;
                self.split(handles, |handles| Command::Join { channel, handles });
            }
            FromBackend::Leave { channel, handles } => {
                let channel = self.refer(channel)?;
                self.split(handles, |handles| Command::Leave { channel, handles });
            }
            FromBackend::CloseChannel(channel) => {
                let channel = self.refer(channel)?;
                self.tell_all(Command::CloseChannel(channel));
            }
            FromBackend::Watch { watch, channel } => {
                self.check_channel_name(channel)?;
                let channel = self.intern(channel);
                self.tell_all(Command::Watch { number: watch, channel });
            }
            FromBackend::Probe { probe } => self.tell_all(Command::Probe { number: probe }),
            FromBackend::Unwatch { watch } => self.tell_all(Command::Unwatch { number: watch }),
            FromBackend::ChangeValue(change) => self.change_value(change)?,
            FromBackend::Kick { handle, reason, detail } => {
                let refusal = kick(reason, detail);
                let worker = worker_of(handle, self.parts.len());
                self.parts[worker].own.boxed_bytes += memory_of(&refusal);
                self.tell(handle, Command::Kick { handle, refusal });
            }
            // No user has a longer name.
            FromBackend::KickUser { user, .. } if user.len() > self.max_name_bytes => {}
            FromBackend::KickUser { user, reason, detail } => {
                let user = self.intern(user);
                let refusal = kick(reason, detail);
                self.common.boxed_bytes += memory_of(&refusal);
                self.tell_all(Command::KickUser { user, refusal });
            }
            FromBackend::Transfer { handle, address, state } => {
                let start = self.frames.len();
                self.frames.extend_from_slice(state);
                let state = Span::new(start, self.frames.len());
                // No backend has a malformed address, so the transfer will fail as absent.
                let address = self.intern(split_address(address).map_or("", |_| address));
                self.tell(handle, Command::Transfer { handle, address, state });
            }
            FromBackend::AcceptTransfer { handle } => {
                self.tell(handle, Command::AcceptTransfer { handle });
            }
            FromBackend::RefuseTransfer { handle, detail } => {
                let detail = self.intern(detail);
                self.tell(handle, Command::RefuseTransfer { handle, detail });
            }
            // The link itself takes heartbeats and the close.
            _ => return Err(DetailedReason::new(Reason::PROTOCOL_ERROR, "a second Hello")),
        }
        Ok(())
    }

    /// Ends the batch, and returns the work of each worker that has any, or that has to hear that
    /// the tick is over.
    pub(super) fn finish(&mut self, has_more_coming: bool) -> impl Iterator<Item = (usize, Work)> {
        // A copy of the exact size, because workers hold it for a while and are charged its length.
        let frames = Bytes::copy_from_slice(&self.frames);
        self.frames.clear();
        let common = Arc::new(std::mem::take(&mut self.common));
        self.ends_in_common = false;
        self.parts.iter_mut().enumerate().filter_map(move |(worker, part)| {
            let has_commands = !common.commands.is_empty() || !part.own.commands.is_empty();
            let ends_tick = part.expects_more && !has_more_coming;
            if !has_commands && !ends_tick {
                return None;
            }
            let own = std::mem::take(part).own;
            part.expects_more = has_more_coming;
            let work =
                Work { frames: frames.clone(), common: common.clone(), own, has_more_coming };
            Some((worker, work))
        })
    }

    /// Stores the message as the frame that clients will get.
    fn store(&mut self, message: Message<'_>) -> Run {
        let start = self.frames.len();
        ToClient::Message { kind: message.kind, payload: message.payload }.encode(&mut self.frames);
        Run {
            bytes: Span::new(start, self.frames.len()),
            frames: 1,
            delivery: message.delivery,
            wait_ms: message.wait_ms,
        }
    }

    /// Publishes in a row to one channel become one run, which each member queues once.
    fn publish(
        &mut self,
        channel: Channel<'_>,
        except: u64,
        message: Message<'_>,
    ) -> Result<(), DetailedReason> {
        let run = self.store(message);
        if self.ends_in_common
            && let Some(Command::Publish { channel: last_channel, except: last_except, run: last }) =
                self.common.commands.last_mut()
            && *last_except == except
            && last_channel.resolve(&self.common.names) == channel
            && can_extend(last, &run)
        {
            last.bytes.end = run.bytes.end;
            last.frames += 1;
            last.wait_ms = last.wait_ms.min(run.wait_ms);
            return Ok(());
        }
        let channel = self.refer(channel)?;
        self.tell_all(Command::Publish { channel, except, run });
        Ok(())
    }

    /// The value is copied once for all workers, since it outlives its batch.
    #[cold]
    fn change_value(&mut self, fields: ValueChange<'_>) -> Result<(), DetailedReason> {
        self.check_channel_name(fields.channel)?;
        let change = Change::new(fields).map_err(|error| {
            DetailedReason::new(Reason::PROTOCOL_ERROR, format!("a last value is refused: {error}"))
        })?;
        self.common.boxed_bytes += change.bytes();
        let run = fields.message.map(|message| self.store(message));
        self.tell_all(Command::ChangeValue { change: Arc::new(change), run });
        Ok(())
    }

    /// Splits `handles` by worker, and adds a command to each worker's work for its part.
    fn split(&mut self, handles: Handles<'_>, command: impl Fn(Span) -> Command) {
        let workers = self.parts.len();
        handles.for_each(|handle| {
            let worker = worker_of(handle, workers);
            let part = &mut self.parts[worker];
            if part.own.handles.len() == part.claimed_handles {
                self.concerned.push(worker);
            }
            part.own.handles.push(handle);
        });
        while let Some(worker) = self.concerned.pop() {
            let part = &mut self.parts[worker];
            let unclaimed = part.claimed_handles..part.own.handles.len();
            part.claimed_handles = unclaimed.end;
            for start in unclaimed.clone().step_by(MAX_COMMAND_HANDLES) {
                let end = unclaimed.end.min(start + MAX_COMMAND_HANDLES);
                self.tell_worker(worker, command(Span::new(start, end)));
            }
        }
    }

    fn tell(&mut self, handle: u64, command: Command) {
        self.tell_worker(worker_of(handle, self.parts.len()), command);
    }

    fn tell_worker(&mut self, worker: usize, command: Command) {
        let common_before = self.common.commands.len() as u32;
        self.parts[worker].own.commands.push((common_before, command));
        self.ends_in_common = false;
    }

    fn tell_all(&mut self, command: Command) {
        self.common.commands.push(command);
        self.ends_in_common = true;
    }

    fn intern(&mut self, name: &str) -> Span {
        let start = self.common.names.len();
        self.common.names.push_str(name);
        Span::new(start, self.common.names.len())
    }

    fn refer(&mut self, channel: Channel<'_>) -> Result<ChannelRef, DetailedReason> {
        match channel {
            Channel::Private(number) => Ok(ChannelRef::Private(number)),
            Channel::Named(name) => {
                self.check_channel_name(name)?;
                Ok(ChannelRef::Named(self.intern(name)))
            }
        }
    }

    #[inline]
    fn check_channel_name(&self, name: &str) -> Result<(), DetailedReason> {
        if name.len() <= self.max_name_bytes {
            return Ok(());
        }
        let detail = format!(
            "a channel name of {} bytes is over max_name_bytes ({})",
            name.len(),
            self.max_name_bytes
        );
        Err(DetailedReason::new(Reason::PROTOCOL_ERROR, detail))
    }
}

fn can_extend(last: &Run, next: &Run) -> bool {
    last.delivery == Delivery::Reliable
        && next.delivery == Delivery::Reliable
        && last.bytes.end == next.bytes.start
        && next.bytes.end - last.bytes.start <= MAX_RUN_BYTES
}

fn memory_of(refusal: &DetailedReason) -> usize {
    size_of::<DetailedReason>() + refusal.detail.len()
}

/// The client's other backends see the reason too, so one backend may not pose as the gateway.
fn kick(reason: Reason, detail: &str) -> Box<DetailedReason> {
    let allowed = reason == Reason::REPLACED || reason.is_custom();
    Box::new(DetailedReason::new(if allowed { reason } else { Reason::KICKED }, detail))
}
