//! Checks a link's commands and sorts them into work for each worker.

use bytes::Bytes;
use fangate_wire::Reason;
use fangate_wire::client::ToClient;
use fangate_wire::link::{Channel, Delivery, FromBackend, Handles, Message, split_address};

use crate::Refusal;
use crate::work::{ChannelRef, Command, Run, Span, Work, worker_of};

/// Longer runs would gain little and make a client's sends coarser.
const MAX_RUN_BYTES: u32 = 16 << 10;

pub(super) struct Batcher {
    frames: Vec<u8>,
    works: Vec<Work>,
    /// Where each worker's handles ended before the current command.
    marks: Vec<usize>,
    max_name_bytes: usize,
}

impl Batcher {
    pub(super) fn new(workers: usize, max_name_bytes: usize) -> Self {
        let works = (0..workers).map(|_| Work::default()).collect();
        Self { frames: Vec::new(), works, marks: vec![0; workers], max_name_bytes }
    }

    pub(super) fn add(&mut self, command: FromBackend<'_>) -> Result<(), Refusal> {
        match command {
            FromBackend::Heartbeat => {}
            FromBackend::Send { handle, message } => {
                let run = self.store(message);
                let work = self.work_of(handle);
                work.handles.push(handle);
                let handles = Span::new(work.handles.len() - 1, work.handles.len());
                work.commands.push(Command::Deliver { handles, run });
            }
            FromBackend::Multicast { handles, message } => {
                let run = self.store(message);
                self.split(handles, |_, handles| Command::Deliver { handles, run });
            }
            FromBackend::Publish { channel, except, message } => {
                self.check(channel)?;
                self.publish(channel, except.unwrap_or(0), message);
            }
            FromBackend::Join { channel, handles } => {
                self.check(channel)?;
                self.split(handles, |work, handles| Command::Join {
                    channel: refer(work, channel),
                    handles,
                });
            }
            FromBackend::Leave { channel, handles } => {
                self.check(channel)?;
                self.split(handles, |work, handles| Command::Leave {
                    channel: refer(work, channel),
                    handles,
                });
            }
            FromBackend::CloseChannel(channel) => {
                self.check(channel)?;
                self.tell_all(|work| Command::CloseChannel(refer(work, channel)));
            }
            other => return self.add_rare(other),
        }
        Ok(())
    }

    fn add_rare(&mut self, command: FromBackend<'_>) -> Result<(), Refusal> {
        match command {
            FromBackend::Kick { handle, reason, detail } => {
                self.tell(handle, |_| Command::Kick { handle, refusal: kick(reason, detail) });
            }
            // No user has a longer name.
            FromBackend::KickUser { user, .. } if user.len() > self.max_name_bytes => {}
            FromBackend::KickUser { user, reason, detail } => {
                self.tell_all(|work| Command::KickUser {
                    user: intern(work, user),
                    refusal: kick(reason, detail),
                });
            }
            FromBackend::Transfer { handle, address, state } => {
                let start = self.frames.len();
                self.frames.extend_from_slice(state);
                let state = Span::new(start, self.frames.len());
                // No backend has a malformed address, so the transfer will fail as absent.
                let address = split_address(address).map_or("", |_| address);
                self.tell(handle, |work| Command::Transfer {
                    handle,
                    address: intern(work, address),
                    state,
                });
            }
            FromBackend::AcceptTransfer { handle } => {
                self.tell(handle, |_| Command::AcceptTransfer { handle })
            }
            FromBackend::RefuseTransfer { handle, detail } => {
                self.tell(handle, |work| Command::RefuseTransfer {
                    handle,
                    detail: intern(work, detail),
                });
            }
            _ => return Err(Refusal::new(Reason::PROTOCOL_ERROR, "a second Hello")),
        }
        Ok(())
    }

    /// Ends the batch, and gives the work of each worker that has any.
    pub(super) fn finish(&mut self) -> impl Iterator<Item = (usize, Work)> {
        // A copy of the exact size, because workers hold it for a while and are charged its length.
        let frames = Bytes::copy_from_slice(&self.frames);
        self.frames.clear();
        self.works.iter_mut().enumerate().filter(|(_, work)| !work.commands.is_empty()).map(
            move |(worker, work)| (worker, Work { frames: frames.clone(), ..std::mem::take(work) }),
        )
    }

    fn check(&self, channel: Channel<'_>) -> Result<(), Refusal> {
        match channel {
            Channel::Named(name) if name.len() > self.max_name_bytes => Err(Refusal::new(
                Reason::PROTOCOL_ERROR,
                format!(
                    "a channel name of {} bytes is over max_name_bytes ({})",
                    name.len(),
                    self.max_name_bytes
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Stores the message as the frame that clients will get.
    fn store(&mut self, message: Message<'_>) -> Run {
        let start = self.frames.len();
        ToClient::Message { kind: message.kind, payload: message.payload }.encode(&mut self.frames);
        Run { bytes: Span::new(start, self.frames.len()), frames: 1, delivery: message.delivery }
    }

    /// Publishes in a row to one channel become one run, which each member queues once.
    fn publish(&mut self, channel: Channel<'_>, except: u64, message: Message<'_>) {
        let run = self.store(message);
        for work in &mut self.works {
            let same_audience = matches!(work.commands.last(),
                Some(&Command::Publish { channel: last, except: last_except, .. })
                    if last_except == except && work.channel(last) == channel);
            match work.commands.last_mut() {
                Some(Command::Publish { run: last, .. })
                    if same_audience && can_extend(last, &run) =>
                {
                    last.bytes.end = run.bytes.end;
                    last.frames += 1;
                }
                _ => {
                    let channel = refer(work, channel);
                    work.commands.push(Command::Publish { channel, except, run });
                }
            }
        }
    }

    /// Gives each worker its own part of `handles`, with a command for that part.
    fn split(&mut self, handles: Handles<'_>, command: impl Fn(&mut Work, Span) -> Command) {
        self.marks.iter_mut().zip(&self.works).for_each(|(mark, work)| *mark = work.handles.len());
        handles.for_each(|handle| self.work_of(handle).handles.push(handle));
        for (work, &mark) in self.works.iter_mut().zip(&self.marks) {
            if work.handles.len() > mark {
                let command = command(work, Span::new(mark, work.handles.len()));
                work.commands.push(command);
            }
        }
    }

    fn tell(&mut self, handle: u64, command: impl FnOnce(&mut Work) -> Command) {
        let work = self.work_of(handle);
        let command = command(work);
        work.commands.push(command);
    }

    fn tell_all(&mut self, command: impl Fn(&mut Work) -> Command) {
        for work in &mut self.works {
            let command = command(work);
            work.commands.push(command);
        }
    }

    fn work_of(&mut self, handle: u64) -> &mut Work {
        let worker = worker_of(handle, self.works.len());
        &mut self.works[worker]
    }
}

fn can_extend(last: &Run, next: &Run) -> bool {
    last.delivery == Delivery::Reliable
        && next.delivery == Delivery::Reliable
        && last.bytes.end == next.bytes.start
        && next.bytes.end - last.bytes.start <= MAX_RUN_BYTES
}

fn intern(work: &mut Work, name: &str) -> Span {
    work.names.push_str(name);
    Span::new(work.names.len() - name.len(), work.names.len())
}

fn refer(work: &mut Work, channel: Channel<'_>) -> ChannelRef {
    match channel {
        Channel::Private(number) => ChannelRef::Private(number),
        Channel::Named(name) => ChannelRef::Named(intern(work, name)),
    }
}

/// The client's other backends see the reason too, so one backend may not pose as the gateway.
fn kick(reason: Reason, detail: &str) -> Box<Refusal> {
    let allowed = reason == Reason::REPLACED || reason.is_custom();
    Box::new(Refusal::new(if allowed { reason } else { Reason::KICKED }, detail))
}
