//! One link, as one worker sees it: its handles, its commands, and the frames for its backend.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fangate_wire::link::{Attachment, ToBackend};
use fangate_wire::{Reason, capability};
use hashbrown::HashMap;

use super::watches::LinkWatches;
use crate::ids::{LinkId, Serial};
use crate::node::Actions;
use crate::snapshot::records;
use crate::work::{Position, Work};
use crate::worker::ids::RouteId;
use crate::worker::outbox::BlockId;
use crate::worker::scan::Scan;
use crate::{Capabilities, HubMail, Limits, Moment, Post};

/// A link's frames are gathered this long, so that the hub is not woken for each message.
const GATHER_TIME: Duration = Duration::from_millis(1);
const GATHER_BYTES: usize = 64 << 10;

/// Work whose commands have not all run.
pub(in crate::worker) struct PendingWork {
    pub(in crate::worker) work: Work,
    /// Holds the work's frames.
    pub(in crate::worker) block: BlockId,
    pub(in crate::worker) next_command: Position,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LinkState {
    Live,
    /// The link has ended, and its clients are told this reason.
    Ended(Reason),
}

pub(in crate::worker) struct Link {
    id: LinkId,
    name: Arc<str>,
    pub(in crate::worker) capabilities: Capabilities,
    state: LinkState,
    /// Whether [`Links`](super::Links) has it on its list of busy links.
    pub(super) is_busy: bool,

    /// The routes that its backend has, by handle.
    attachments: HashMap<u64, RouteId>,
    /// The routes that are being transferred to its backend, by the handle that each would get.
    offers: HashMap<u64, RouteId>,
    last_handle: u64,
    /// Once it has ended and its commands have run: handles that are still to be ended, with the
    /// next one last.
    handles_to_end: Vec<u64>,
    /// Routes that lead here and were down, each with its session's serial.
    reattachments: VecDeque<(RouteId, Serial)>,
    /// The pass over the sessions that finds the routes which were down when it came.
    pub(in crate::worker) down_route_scan: Scan,
    pub(in crate::worker) watches: LinkWatches,

    inbox: VecDeque<PendingWork>,
    /// Whether the hub had part of a further command when it posted the last work.
    has_more_coming: bool,
    /// Inbox bytes that are free again and that the hub has not heard of.
    inbox_credit: usize,

    /// Frames for its backend that are not posted yet.
    frames: Vec<u8>,
    /// The frames are not posted before this moment, unless they reach [`GATHER_BYTES`].
    next_post: Moment,
    /// Bytes posted to the hub that it has not credited.
    unsent_bytes: usize,
    /// Handles with held messages, in the order in which they get room. Some may have ended.
    waiting: VecDeque<u64>,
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
            state: LinkState::Live,
            is_busy: false,
            attachments: HashMap::new(),
            offers: HashMap::new(),
            last_handle: worker as u64,
            handles_to_end: Vec::new(),
            reattachments: VecDeque::new(),
            down_route_scan: Scan::default(),
            watches: LinkWatches::default(),
            inbox: VecDeque::new(),
            has_more_coming: false,
            inbox_credit: 0,
            frames: Vec::new(),
            next_post: Moment::START,
            unsent_bytes: 0,
            waiting: VecDeque::new(),
        }
    }

    /// Saves the link. Its handles are saved with the routes that have them, and its capabilities
    /// in a separate list.
    pub(in crate::worker) fn save(&self) -> records::WorkerLink {
        records::WorkerLink {
            id: self.id,
            name: self.name.to_string(),
            last_handle: self.last_handle,
            waiting: self.waiting.iter().copied().collect(),
        }
    }

    pub(in crate::worker) fn restore(saved: records::WorkerLink, worker: usize) -> Self {
        Self {
            last_handle: saved.last_handle,
            waiting: saved.waiting.into(),
            ..Self::new(saved.id, saved.name.into(), Capabilities::NONE, worker)
        }
    }

    pub(in crate::worker) fn id(&self) -> LinkId {
        self.id
    }

    pub(in crate::worker) fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub(in crate::worker) fn remembers_routes(&self) -> bool {
        !self.capabilities.has(capability::NO_ROUTE_MEMORY)
    }

    pub(in crate::worker) fn is_live(&self) -> bool {
        self.state == LinkState::Live
    }

    pub(in crate::worker) fn end_reason(&self) -> Option<Reason> {
        match self.state {
            LinkState::Live => None,
            LinkState::Ended(reason) => Some(reason),
        }
    }

    pub(super) fn end(&mut self, reason: Reason) {
        self.state = LinkState::Ended(reason);
    }

    /// Whether a turn would find nothing to do for it.
    pub(super) fn is_idle(&self) -> bool {
        self.is_live()
            && !self.is_tick_unfinished()
            && self.frames.is_empty()
            && self.waiting.is_empty()
            && self.reattachments.is_empty()
            && self.down_route_scan.is_done()
            && !self.watches.is_listing()
    }
}

/// Handles. Only a session's `Routes` add and remove them, so that both sides always agree.
impl Link {
    /// Returns a new handle. A handle is never 0 and never repeated, and modulo the number of
    /// workers it is this worker's index.
    pub(in crate::worker) fn new_handle(&mut self, limits: &Limits) -> u64 {
        self.last_handle += limits.workers as u64;
        self.last_handle
    }

    #[inline]
    pub(in crate::worker) fn attached_route(&self, handle: u64) -> Option<RouteId> {
        self.attachments.get(&handle).copied()
    }

    pub(in crate::worker) fn offered_route(&self, handle: u64) -> Option<RouteId> {
        self.offers.get(&handle).copied()
    }

    /// Iterates over the offered handles and their routes, in no particular order.
    pub(in crate::worker) fn offers(&self) -> impl Iterator<Item = (u64, RouteId)> {
        self.offers.iter().map(|(&handle, &route)| (handle, route))
    }

    /// How many handles are attached or offered.
    pub(in crate::worker) fn handle_count(&self) -> usize {
        self.attachments.len() + self.offers.len()
    }

    pub(in crate::worker) fn attach(&mut self, route: RouteId, attachment: Attachment<'_>) {
        let is_new = self.add_attachment(attachment.handle, route);
        assert!(is_new, "a handle is attached once");
        self.send(ToBackend::Attached(attachment));
    }

    pub(in crate::worker) fn detach(&mut self, handle: u64, reason: Reason) {
        self.remove_attachment(handle);
        self.send(ToBackend::Detached { handle, reason });
    }

    pub(in crate::worker) fn offer(&mut self, route: RouteId, attachment: Attachment<'_>) {
        let is_new = self.add_offer(attachment.handle, route);
        assert!(is_new, "a handle is offered once");
        self.send(ToBackend::TransferOffered(attachment));
    }

    pub(in crate::worker) fn cancel_offer(&mut self, handle: u64) {
        self.remove_offer(handle);
        self.send(ToBackend::TransferCancelled { handle });
    }

    /// Notes an attachment without telling the backend. Returns false if the handle was attached
    /// already.
    pub(in crate::worker) fn add_attachment(&mut self, handle: u64, route: RouteId) -> bool {
        self.attachments.insert(handle, route).is_none()
    }

    /// Does not tell the backend.
    pub(in crate::worker) fn remove_attachment(&mut self, handle: u64) {
        self.attachments.remove(&handle).expect("the handle is attached");
    }

    /// Notes an offer without telling the backend. Returns false if the handle was offered already.
    pub(in crate::worker) fn add_offer(&mut self, handle: u64, route: RouteId) -> bool {
        self.offers.insert(handle, route).is_none()
    }

    /// Does not tell the backend.
    pub(in crate::worker) fn remove_offer(&mut self, handle: u64) {
        self.offers.remove(&handle).expect("the handle is offered");
    }

    /// Of a link that has ended: the next handle to end, which may have ended meanwhile. Offers
    /// come first, and the oldest first, so that a run does not depend on a hash table's order.
    pub(in crate::worker) fn next_handle_to_end(&mut self) -> Option<u64> {
        assert!(!self.is_live() && self.inbox.is_empty(), "commands may still use the handles");
        if self.handles_to_end.is_empty() {
            let routes = if self.offers.is_empty() { &self.attachments } else { &self.offers };
            self.handles_to_end.extend(routes.keys());
            self.handles_to_end.sort_unstable_by_key(|&handle| Reverse(handle));
        }
        self.handles_to_end.pop()
    }

    pub(in crate::worker) fn queue_reattachment(&mut self, route: RouteId, serial: Serial) {
        self.reattachments.push_back((route, serial));
    }

    /// The route that has waited longest, if the backend can take one now. It may have come up or
    /// ended since it was queued.
    pub(in crate::worker) fn next_reattachment(
        &self,
        limits: &Limits,
    ) -> Option<(RouteId, Serial)> {
        self.reattachments.front().copied().filter(|_| self.is_live() && self.has_room(limits))
    }

    pub(in crate::worker) fn pop_reattachment(&mut self) {
        self.reattachments.pop_front();
    }
}

/// Commands from the backend.
impl Link {
    pub(in crate::worker) fn push_work(&mut self, work: Work, block: BlockId) {
        self.has_more_coming = work.has_more_coming;
        self.inbox.push_back(PendingWork { work, block, next_command: Position::default() });
    }

    /// The oldest work. Give it back with [`Self::put_work_back`] if it is left unfinished.
    pub(in crate::worker) fn pop_work(&mut self) -> Option<PendingWork> {
        self.inbox.pop_front()
    }

    pub(in crate::worker) fn put_work_back(&mut self, pending: PendingWork) {
        self.inbox.push_front(pending);
    }

    /// Whether the link has commands to run. A link's end counts as its last command.
    pub(in crate::worker) fn has_commands_to_run(&self) -> bool {
        !self.inbox.is_empty() || !self.is_live()
    }

    /// Whether commands that the backend sent together are still arriving or waiting to run.
    pub(super) fn is_tick_unfinished(&self) -> bool {
        self.has_more_coming || !self.inbox.is_empty()
    }

    /// The worker no longer holds this many bytes of the link's work.
    pub(in crate::worker) fn free_inbox_bytes(&mut self, bytes: usize) {
        self.inbox_credit += bytes;
    }

    /// Returns inbox credit to the hub once it amounts to an eighth of the inbox, to spare the hub
    /// a wake-up for each batch.
    pub(super) fn post_credit(&mut self, worker: usize, limits: &Limits, actions: &mut Actions) {
        if self.inbox_credit >= limits.inbox_bytes / 8 {
            let credit = std::mem::take(&mut self.inbox_credit);
            actions.post(Post::Hub(HubMail::Credit(self.id, worker, credit)));
        }
    }
}

/// Frames for the backend.
impl Link {
    /// Adds a frame for the backend, whether or not there is room. Callers that may hold a frame
    /// back or drop it check for room first.
    pub(in crate::worker) fn send(&mut self, frame: ToBackend<'_>) {
        frame.encode(&mut self.frames);
    }

    /// Whether a client's message may be sent now, without passing one that waits.
    pub(in crate::worker) fn takes_messages(&self, limits: &Limits) -> bool {
        self.waiting.is_empty() && self.has_room(limits)
    }

    /// Whether a list of members is waiting and has room. Lists take only half of the window, so
    /// that they do not hold up clients' messages.
    pub(in crate::worker) fn can_list_members(&self, limits: &Limits) -> bool {
        self.watches.is_listing() && self.has_room_for_lists(limits)
    }

    pub(in crate::worker) fn has_room_for_lists(&self, limits: &Limits) -> bool {
        self.unsent_bytes + self.frames.len() < limits.link_window_bytes / 2
    }

    pub(in crate::worker) fn wait_for_room(&mut self, handle: u64) {
        self.waiting.push_back(handle);
    }

    /// The handle that has waited longest, if there is room.
    pub(in crate::worker) fn pop_waiting(&mut self, limits: &Limits) -> Option<u64> {
        if self.has_room(limits) { self.waiting.pop_front() } else { None }
    }

    /// The hub has sent this many bytes of the frames that were posted.
    pub(in crate::worker) fn note_sent(&mut self, bytes: usize) {
        self.unsent_bytes -= bytes;
    }

    pub(super) fn post_deadline(&self) -> Option<Moment> {
        match self.frames.len() {
            0 => None,
            1..GATHER_BYTES => Some(self.next_post),
            GATHER_BYTES.. => Some(Moment::START),
        }
    }

    pub(super) fn post_frames(&mut self, now: Moment, worker: usize, actions: &mut Actions) {
        if !self.frames.is_empty() {
            let frames = std::mem::take(&mut self.frames);
            self.unsent_bytes += frames.len();
            self.next_post = now + GATHER_TIME;
            actions.post(Post::Hub(HubMail::Frames(self.id, worker, frames)));
        }
    }

    /// Whether a handle is in the line for room.
    pub(in crate::worker) fn is_waiting(&self, handle: u64) -> bool {
        self.waiting.contains(&handle)
    }

    pub(in crate::worker) fn has_room(&self, limits: &Limits) -> bool {
        self.unsent_bytes + self.frames.len() < limits.link_window_bytes
    }
}
