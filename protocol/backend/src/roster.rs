//! Turns the frames of several links into one consistent stream of events: each attach has one
//! detach, each offer has one outcome, and a user is behind only one gateway.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::BytesMut;
use fangate_wire::link::{self, ToBackend};
use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

use crate::limits::Unanswered;
use crate::{Attachment, Batch, Event, Handle, LinkId, Origin, Reason, Rejection};

/// Payloads are cut from blocks of this size, so that a message costs no allocation.
const BLOCK_BYTES: usize = 16 << 10;
const ELSEWHERE: &str = "logged in through another gateway";

#[derive(Debug)]
struct Login {
    user: String,
    /// The login's time and address. Of two logins, the greater rank wins. The address breaks a tie
    /// in the same way in every backend.
    rank: (u64, SocketAddr),
}

#[derive(Debug, Default)]
pub(crate) struct Roster {
    users: HashMap<Handle, Login>,
    /// A user has one handle for each of its routes that leads here.
    handles: HashMap<String, SmallVec<[Handle; 1]>>,
    offers: HashSet<Handle>,
    /// The offers that the caller has accepted.
    accepted: HashSet<Handle>,
    block: BytesMut,
    pub(crate) events: Vec<Event>,
    pub(crate) commands: Batch,
}

impl Roster {
    pub(crate) fn handle_frame(&mut self, link: LinkId, frame: ToBackend<'_>) {
        let on_link = |number| Handle::new(link, number);
        match frame {
            ToBackend::Message { handle, kind, payload } => {
                self.message(on_link(handle), kind, payload);
            }
            ToBackend::Attached(client) => self.attach(owned(link, client)),
            ToBackend::Detached { handle, reason } => {
                self.detach(on_link(handle), reason, Origin::Gateway);
            }
            ToBackend::TransferOffered(client) => {
                self.offers.insert(on_link(client.handle));
                self.events.push(Event::TransferOffered(owned(link, client)));
            }
            ToBackend::TransferCancelled { handle } => self.cancel(on_link(handle)),
            ToBackend::TransferFailed { handle, reason, detail } => {
                self.fail_transfer(on_link(handle), reason, detail.into());
            }
            ToBackend::Away { handle } if self.users.contains_key(&on_link(handle)) => {
                self.events.push(Event::away(on_link(handle)));
            }
            ToBackend::Back { handle, silent_ms } if self.users.contains_key(&on_link(handle)) => {
                let silence = Duration::from_millis(silent_ms.into());
                self.events.push(Event::back(on_link(handle), silence));
            }
            ToBackend::Lag { handle, delay_ms, bytes_per_second }
                if self.users.contains_key(&on_link(handle)) =>
            {
                let delay = Duration::from_millis(delay_ms.into());
                self.events.push(Event::client_lag(on_link(handle), delay, bytes_per_second));
            }
            ToBackend::GoAway(notice) => {
                let deadline = Duration::from_millis(notice.deadline_ms.into());
                self.events.push(Event::GoAway { link, deadline });
            }
            _ => {}
        }
    }

    pub(crate) fn settle(&mut self, link: LinkId, command: Unanswered) {
        match command {
            Unanswered::Acceptance(number) => {
                self.accepted.extend(self.offers.get(&Handle::new(link, number)));
            }
            Unanswered::Refusal(number) => {
                // The gateway ignores a refusal that follows an acceptance.
                let handle = Handle::new(link, number);
                if !self.accepted.contains(&handle) {
                    self.offers.remove(&handle);
                }
            }
            Unanswered::Transfer(number, rejection) => {
                let is_large = matches!(rejection, Rejection::TooLarge { .. });
                let reason =
                    if is_large { Reason::FRAME_TOO_LARGE } else { Reason::BACKEND_ABSENT };
                self.fail_transfer(
                    Handle::new(link, number),
                    reason,
                    format!("not sent: {rejection}"),
                );
            }
        }
    }

    pub(crate) fn has_offers(&self, link: LinkId) -> bool {
        self.offers.iter().any(|handle| handle.link() == link)
    }

    /// Forgets the link's offers that the caller has not accepted. They must be refused.
    pub(crate) fn take_unaccepted_offers(&mut self, link: LinkId) -> Vec<Handle> {
        let handles = sorted_on(link, self.offers.difference(&self.accepted));
        for handle in &handles {
            self.offers.remove(handle);
        }
        handles
    }

    pub(crate) fn lose_link(&mut self, link: LinkId) {
        for handle in sorted_on(link, self.offers.iter()) {
            self.cancel(handle);
        }
        for handle in sorted_on(link, self.users.keys()) {
            self.detach(handle, Reason::LINK_LOST, Origin::Sdk);
        }
    }

    fn message(&mut self, handle: Handle, kind: u32, payload: &[u8]) {
        // A client that was replaced may keep sending until the gateway receives its kick.
        if !self.users.contains_key(&handle) {
            return;
        }
        if self.block.capacity() < payload.len() {
            self.block = BytesMut::with_capacity(payload.len().max(BLOCK_BYTES));
        }
        self.block.extend_from_slice(payload);
        self.events.push(Event::Message { handle, kind, payload: self.block.split().freeze() });
    }

    fn attach(&mut self, client: Box<Attachment>) {
        let handle = client.handle;
        let rank = (client.login_time_ms, client.address);
        let mut elsewhere = self.handles.get(&client.user).cloned().unwrap_or_default();
        elsewhere.retain(|other| other.link() != handle.link());
        // The older login can arrive second, for example when its gateway's link comes back.
        if elsewhere.iter().any(|other| self.users.get(other).is_some_and(|it| it.rank > rank)) {
            self.cancel(handle);
            return self.commands.kick(handle, Reason::REPLACED, ELSEWHERE);
        }
        for earlier in elsewhere {
            self.detach(earlier, Reason::REPLACED, Origin::Sdk);
            self.commands.kick(earlier, Reason::REPLACED, ELSEWHERE);
        }
        self.offers.remove(&handle);
        self.accepted.remove(&handle);
        self.users.insert(handle, Login { user: client.user.clone(), rank });
        self.handles.entry(client.user.clone()).or_default().push(handle);
        self.events.push(Event::Attached(client));
    }

    fn detach(&mut self, handle: Handle, reason: Reason, origin: Origin) {
        let Some(Login { user, .. }) = self.users.remove(&handle) else { return };
        if let Some(handles) = self.handles.get_mut(&user) {
            handles.retain(|other| *other != handle);
            if handles.is_empty() {
                self.handles.remove(&user);
            }
        }
        self.events.push(Event::Detached { handle, reason, origin });
    }

    fn fail_transfer(&mut self, handle: Handle, reason: Reason, detail: String) {
        if self.users.contains_key(&handle) {
            self.events.push(Event::TransferFailed { handle, reason, detail });
        }
    }

    fn cancel(&mut self, handle: Handle) {
        self.accepted.remove(&handle);
        if self.offers.remove(&handle) {
            self.events.push(Event::TransferCancelled { handle });
        }
    }
}

fn sorted_on<'a>(link: LinkId, handles: impl Iterator<Item = &'a Handle>) -> Vec<Handle> {
    let mut handles: Vec<_> = handles.copied().filter(|handle| handle.link() == link).collect();
    handles.sort_unstable();
    handles
}

fn owned(link: LinkId, client: link::Attachment<'_>) -> Box<Attachment> {
    Box::new(Attachment {
        handle: Handle::new(link, client.handle),
        cause: client.cause,
        user: client.user.into(),
        route: client.route.into(),
        instance: client.instance.into(),
        address: client.address,
        data: client.data.into(),
        state: client.state.into(),
        login_time_ms: client.login_time_ms,
        source: client.source.into(),
    })
}
