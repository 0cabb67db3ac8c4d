//! One link, as one worker sees it.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fangate_wire::Reason;
use fangate_wire::link::ToBackend;
use hashbrown::HashMap;

use crate::mail::{LinkId, Serial};
use crate::node::Actions;
use crate::work::{Position, Work};
use crate::worker::scan::Scan;
use crate::worker::sessions::RouteId;
use crate::{Capabilities, HubMail, Limits, Moment, Post};

/// A busy link's frames are gathered this long, so that the hub is not woken for each message.
const GATHER_TIME: Duration = Duration::from_millis(1);
const GATHER_BYTES: usize = 64 << 10;

/// Work that is partly done.
pub(in crate::worker) struct PendingWork {
    pub(in crate::worker) work: Work,
    pub(in crate::worker) block: u32,
    pub(in crate::worker) next_command: Position,
}

pub(in crate::worker) struct Link {
    pub(in crate::worker) id: LinkId,
    pub(in crate::worker) name: Arc<str>,
    pub(in crate::worker) capabilities: Capabilities,
    /// False once it has ended. It is dropped when its work is done.
    pub(in crate::worker) is_live: bool,
    /// What its clients are told once it has ended.
    pub(in crate::worker) down_reason: Reason,
    pub(in crate::worker) attachments: HashMap<u64, RouteId>,
    pub(in crate::worker) offers: HashMap<u64, RouteId>,
    pub(in crate::worker) inbox: VecDeque<PendingWork>,
    /// Whether the hub had part of a further command when it posted the last work.
    has_more_coming: bool,
    /// Inbox bytes that are free again and that the hub has not heard of.
    pub(in crate::worker) credit: usize,
    /// Handles with held messages, in the order in which they get room.
    pub(in crate::worker) waiting: VecDeque<u64>,
    /// Routes that are down and lead here.
    pub(in crate::worker) reattach: VecDeque<(RouteId, Serial)>,
    /// The pass over the clients that finds the routes which were down when it came.
    pub(in crate::worker) search: Scan,
    /// Once it has ended and its work is done: the offers and attachments that are still to be
    /// ended, with the next one last.
    remains: Vec<u64>,
    /// Bytes posted to the hub that it has not credited.
    pub(in crate::worker) unsent_bytes: usize,
    frames: Vec<u8>,
    next_post: Moment,
    pub(in crate::worker) last_handle: u64,
}

impl Link {
    pub(in crate::worker) fn new(
        id: LinkId,
        name: Arc<str>,
        capabilities: Capabilities,
        worker: usize,
    ) -> Self {
        Self {
            id,
            name,
            capabilities,
            is_live: true,
            down_reason: Reason::LINK_LOST,
            attachments: HashMap::new(),
            offers: HashMap::new(),
            inbox: VecDeque::new(),
            has_more_coming: false,
            credit: 0,
            waiting: VecDeque::new(),
            reattach: VecDeque::new(),
            search: Scan::default(),
            remains: Vec::new(),
            unsent_bytes: 0,
            frames: Vec::new(),
            next_post: Moment::START,
            last_handle: worker as u64,
        }
    }

    pub(in crate::worker) fn take_work(&mut self, work: Work, block: u32) {
        self.has_more_coming = work.has_more_coming;
        self.inbox.push_back(PendingWork { work, block, next_command: Position::default() });
    }

    /// Whether commands that the backend sent together are still arriving or waiting to run.
    pub(in crate::worker) fn is_tick_unfinished(&self) -> bool {
        self.has_more_coming || !self.inbox.is_empty()
    }

    /// Never 0, never repeated, and its remainder names this worker.
    pub(in crate::worker) fn new_handle(&mut self, limits: &Limits) -> u64 {
        self.last_handle += limits.workers as u64;
        self.last_handle
    }

    /// Of a link that has ended: the next offer or attachment to end. Offers come first, and the
    /// oldest first, so that a run does not depend on the order of a hash table.
    pub(in crate::worker) fn next_to_end(&mut self) -> Option<u64> {
        debug_assert!(!self.is_live && self.inbox.is_empty());
        if self.remains.is_empty() {
            let seats = if self.offers.is_empty() { &self.attachments } else { &self.offers };
            self.remains.extend(seats.keys());
            self.remains.sort_unstable_by_key(|&handle| Reverse(handle));
        }
        self.remains.pop()
    }

    /// Whether client messages may go out. Other frames always may.
    pub(in crate::worker) fn has_room(&self, limits: &Limits) -> bool {
        self.unsent_bytes + self.frames.len() < limits.link_window_bytes
    }

    pub(in crate::worker) fn say(&mut self, frame: ToBackend<'_>) {
        frame.encode(&mut self.frames);
    }

    pub(in crate::worker) fn post_deadline(&self) -> Option<Moment> {
        match self.frames.len() {
            0 => None,
            GATHER_BYTES.. => Some(Moment::START),
            _ => Some(self.next_post),
        }
    }

    pub(in crate::worker) fn post_frames(
        &mut self,
        now: Moment,
        worker: usize,
        actions: &mut Actions,
    ) {
        if !self.frames.is_empty() {
            self.unsent_bytes += self.frames.len();
            self.next_post = now + GATHER_TIME;
            actions.post(Post::Hub(HubMail::Frames(
                self.id,
                worker,
                std::mem::take(&mut self.frames),
            )));
        }
    }

    /// Credit goes back in lumps, to spare the hub a wake-up per batch.
    pub(in crate::worker) fn post_credit(
        &mut self,
        worker: usize,
        limits: &Limits,
        actions: &mut Actions,
    ) {
        if self.credit >= limits.inbox_bytes / 8 {
            actions.post(Post::Hub(HubMail::Credit(
                self.id,
                worker,
                std::mem::take(&mut self.credit),
            )));
        }
    }
}
