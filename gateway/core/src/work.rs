//! A run of one link's commands, checked and cut down to what one worker needs.

use std::ops::Range;

use bytes::Bytes;
use fangate_wire::link::{Channel, Delivery};

use crate::Refusal;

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
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum ChannelRef {
    Private(u64),
    Named(Span),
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
    Join {
        channel: ChannelRef,
        handles: Span,
    },
    Leave {
        channel: ChannelRef,
        handles: Span,
    },
    CloseChannel(ChannelRef),
    Kick {
        handle: u64,
        refusal: Box<Refusal>,
    },
    KickUser {
        user: Span,
        refusal: Box<Refusal>,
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

/// Commands for one worker.
#[derive(Debug, Default)]
pub struct Work {
    /// Every payload of the batch, stored once and shared by all workers.
    pub(crate) frames: Bytes,
    pub(crate) commands: Vec<Command>,
    pub(crate) handles: Vec<u64>,
    pub(crate) names: String,
}

impl Work {
    /// What it takes of the inbox, apart from its frames.
    pub(crate) fn command_bytes(&self) -> usize {
        let kicks = self.commands.iter().map(|command| match command {
            Command::Kick { refusal, .. } | Command::KickUser { refusal, .. } => {
                size_of::<Refusal>() + refusal.detail.len()
            }
            _ => 0,
        });
        size_of::<Self>()
            + size_of_val(&self.commands[..])
            + size_of_val(&self.handles[..])
            + self.names.len()
            + kicks.sum::<usize>()
    }

    pub(crate) fn name(&self, span: Span) -> &str {
        &self.names[span.range()]
    }

    pub(crate) fn handles(&self, span: Span) -> &[u64] {
        &self.handles[span.range()]
    }

    pub(crate) fn channel(&self, channel: ChannelRef) -> Channel<'_> {
        match channel {
            ChannelRef::Private(number) => Channel::Private(number),
            ChannelRef::Named(name) => Channel::Named(self.name(name)),
        }
    }
}

/// A handle says which worker has its client, so the hub needs no table of them.
pub(crate) fn worker_of(handle: u64, workers: usize) -> usize {
    if workers == 1 { 0 } else { (handle % workers as u64) as usize }
}
