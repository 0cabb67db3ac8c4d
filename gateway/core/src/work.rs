//! A run of one link's commands, checked and cut down to what one worker needs.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use fangate_wire::last_values::Change;
use fangate_wire::link::{Channel, Delivery};

use crate::DetailedReason;

/// A range of a batch's frames, a work's handles or its names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) start: u32,
    pub(crate) end: u32,
}

impl Span {
    /// Batches are cut far below 4 GiB.
    pub(crate) fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub(crate) fn len(self) -> u32 {
        self.end - self.start
    }
}

/// Client frames that lie side by side in a batch. Only reliable ones come more than one at a time.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Run {
    pub(crate) bytes: Span,
    pub(crate) frames: u32,
    pub(crate) delivery: Delivery,
    /// For how long they may wait, from when their batch reached the worker.
    pub(crate) wait_ms: u8,
}

impl Run {
    /// One reliable frame that fills its batch, and may not wait.
    pub(crate) fn whole(bytes: usize) -> Self {
        Self { bytes: Span::new(0, bytes), frames: 1, delivery: Delivery::Reliable, wait_ms: 0 }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum ChannelRef {
    Private(u64),
    Named(Span),
}

impl ChannelRef {
    /// The channel, given the names of its batch.
    pub(crate) fn resolve(self, names: &str) -> Channel<'_> {
        match self {
            Self::Private(number) => Channel::Private(number),
            Self::Named(name) => Channel::Named(&names[name.range()]),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Command {
    Deliver {
        handles: Span,
        run: Run,
    },
    /// `except` is 0 for nobody.
    Publish {
        channel: ChannelRef,
        except: u64,
        run: Run,
    },
    Hurry {
        handles: Span,
    },
    Join {
        channel: ChannelRef,
        handles: Span,
    },
    Leave {
        channel: ChannelRef,
        handles: Span,
    },
    CloseChannel(ChannelRef),
    Watch {
        number: u64,
        channel: Span,
    },
    Probe {
        number: u64,
    },
    Unwatch {
        number: u64,
    },
    /// `run` is the new value for the present members. A change that forgets a key has none.
    ChangeValue {
        change: Arc<Change>,
        run: Option<Run>,
    },
    Kick {
        handle: u64,
        refusal: Box<DetailedReason>,
    },
    KickUser {
        user: Span,
        refusal: Box<DetailedReason>,
    },
    Transfer {
        handle: u64,
        address: Span,
        state: Span,
    },
    AcceptTransfer {
        handle: u64,
    },
    RefuseTransfer {
        handle: u64,
        detail: Span,
    },
}

/// The part of a batch that is the same for every worker. The hub writes it once, so a publish
/// costs the hub no more with many workers than with one.
#[derive(Debug, Default)]
pub(crate) struct Common {
    /// The commands that name no handle.
    pub(crate) commands: Vec<Command>,
    pub(crate) names: String,
    /// What the refusals and the last values in its commands take.
    pub(crate) boxed_bytes: usize,
}

/// The part of a batch that names one worker's handles.
#[derive(Debug, Default)]
pub(crate) struct Own {
    /// Each command, after the number of common commands that come before it.
    pub(crate) commands: Vec<(u32, Command)>,
    pub(crate) handles: Vec<u64>,
    /// What the refusals in its commands take.
    pub(crate) boxed_bytes: usize,
}

/// A place in a work's commands: how many of each part are done.
#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Position {
    common: u32,
    own: u32,
}

/// Commands for one worker.
#[derive(Debug)]
pub struct Work {
    /// Every payload of the batch, stored once and shared by all workers.
    pub(crate) frames: Bytes,
    pub(crate) common: Arc<Common>,
    pub(crate) own: Own,
    /// Whether the hub had part of a further command. The backend's tick is then not over.
    pub(crate) has_more_coming: bool,
}

impl Work {
    /// The command at `position` in the link's order, and the position after it.
    #[inline]
    pub(crate) fn command_at(&self, position: Position) -> Option<(&Command, Position)> {
        match self.own.commands.get(position.own as usize) {
            Some((common_before, command)) if *common_before == position.common => {
                Some((command, Position { own: position.own + 1, ..position }))
            }
            _ => {
                let command = self.common.commands.get(position.common as usize)?;
                Some((command, Position { common: position.common + 1, ..position }))
            }
        }
    }

    /// The channels and first bytes of the publishes among the next `count` common commands.
    #[inline]
    pub(crate) fn upcoming_publishes(
        &self,
        position: Position,
        count: usize,
    ) -> impl Iterator<Item = (Channel<'_>, u8)> {
        let upcoming = self.common.commands[position.common as usize..].iter().take(count);
        upcoming.filter_map(|command| match *command {
            Command::Publish { channel, run, .. } => {
                Some((self.channel(channel), self.frames[run.bytes.start as usize]))
            }
            _ => None,
        })
    }

    /// What it takes of the inbox, apart from its frames.
    pub(crate) fn command_bytes(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&self.common.commands[..])
            + self.common.names.len()
            + self.common.boxed_bytes
            + size_of_val(&self.own.commands[..])
            + size_of_val(&self.own.handles[..])
            + self.own.boxed_bytes
    }

    pub(crate) fn name(&self, span: Span) -> &str {
        &self.common.names[span.range()]
    }

    pub(crate) fn handles(&self, span: Span) -> &[u64] {
        &self.own.handles[span.range()]
    }

    pub(crate) fn channel(&self, channel: ChannelRef) -> Channel<'_> {
        channel.resolve(&self.common.names)
    }
}

/// A handle says which worker has its client, so the hub needs no table of them.
pub(crate) fn worker_of(handle: u64, workers: usize) -> usize {
    if workers == 1 { 0 } else { (handle % workers as u64) as usize }
}
