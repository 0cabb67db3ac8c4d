//! Commands, encoded and sorted by link, with no connection behind them.

use std::time::Duration;

use fangate_wire::link::{FromBackend, ValueChange};
use smallvec::SmallVec;

use crate::limits::{Limits, has_names, needs_wait_support};
use crate::{Channel, Handle, LinkId, Message, Reason};

/// The numbers of handles that are all on one link. Most lists fit on the stack.
pub(crate) type Numbers = SmallVec<[u64; 128]>;

/// A section of at least this many bytes is handed over by swapping buffers. A smaller one is
/// copied, so that small batches do not come to own large buffers.
const MIN_SWAP_BYTES: usize = 16 << 10;

/// Commands for the gateways, in order.
///
/// A batch is tied to no backend: any thread can fill one, a new one allocates nothing, and
/// [`append`](Self::append) merges two. For one client, commands take effect in the order in which
/// they were added, whatever their kind.
///
/// Adding a command cannot fail, because only a link knows its gateway's limits. The flush splits
/// long handle lists, and reports any command that a gateway would not accept.
///
/// ```
/// use fangate_backend::{Batch, Handle, LinkId, Message};
///
/// let ada = Handle::new(LinkId::new(1), 7);
/// let mut batch = Batch::new();
/// batch.join("guild/7", [ada]);
/// batch.publish("guild/7", Some(ada), Message::reliable(1, b"Ada has joined"));
/// batch.send(ada, Message::reliable(1, b"Welcome"));
/// assert!(!batch.encoded(ada.link()).is_empty());
/// ```
#[derive(Debug, Clone, Default)]
pub struct Batch {
    /// The commands that go to every link. Each section holds a copy of them too, in order among
    /// that link's own commands.
    common: Vec<u8>,
    /// The commands for each link that a handle has named. Sections from index `used` on are empty,
    /// and are kept for their capacity.
    sections: Vec<Section>,
    used: usize,
    /// This length, `has_names` and `has_waits` let a flush check most batches against a gateway's
    /// limits without decoding them.
    longest_frame: u32,
    has_names: bool,
    has_waits: bool,
    has_value_changes: bool,
}

#[derive(Debug, Clone)]
struct Section {
    link: LinkId,
    frames: Vec<u8>,
}

impl Batch {
    /// Creates an empty batch, without allocating.
    pub const fn new() -> Self {
        Self {
            common: Vec::new(),
            sections: Vec::new(),
            used: 0,
            longest_frame: 0,
            has_names: false,
            has_waits: false,
            has_value_changes: false,
        }
    }

    /// Sends `message` to one client.
    #[inline]
    pub fn send(&mut self, to: Handle, message: Message<'_>) {
        self.push(to.link(), FromBackend::Send { handle: to.number(), message });
    }

    /// Sends `message` to several clients. The payload crosses each of their links once.
    pub fn multicast(&mut self, to: impl IntoIterator<Item = Handle>, message: Message<'_>) {
        by_link(to, |link, numbers| {
            self.push(link, FromBackend::Multicast { handles: numbers.into(), message });
        });
    }

    /// Sends to a channel's members on every gateway, leaving out `except`.
    ///
    /// A batch does not know which gateways have members, so the payload crosses every link once. A
    /// [`LazyChannel`](crate::LazyChannel) knows its members, and uses only their links.
    pub fn publish<'a>(
        &mut self,
        channel: impl Into<Channel<'a>>,
        except: Option<Handle>,
        message: Message<'_>,
    ) {
        let channel = channel.into();
        if let Some(handle) = except {
            self.section(handle.link());
        }
        self.push_everywhere(|link| FromBackend::Publish {
            channel,
            except: except.filter(|handle| Some(handle.link()) == link).map(Handle::number),
            message,
        });
    }

    /// Publishes to a named channel, and keeps the message under `key` for `lifetime`, in place of
    /// that key's earlier value.
    ///
    /// A client that becomes a member gets the channel's kept messages first, oldest first and all
    /// reliable, and then each later publish. The backend gives its values to gateways that link later.
    ///
    /// A key has 1 to 255 bytes, a payload up to 60 KiB, and a lifetime is at most 30 days. One
    /// channel keeps up to 256 KiB, and all channels together 32 MiB. The flush rejects a value
    /// that exceeds a limit.
    ///
    /// ```
    /// use std::time::Duration;
    /// use fangate_backend::{Batch, Message};
    ///
    /// let mut batch = Batch::new();
    /// let topic = Message::reliable(3, b"Raid at nine");
    /// batch.keep("guild/7", "topic", Duration::from_secs(86_400), topic);
    /// ```
    pub fn keep(&mut self, channel: &str, key: &str, lifetime: Duration, message: Message<'_>) {
        self.change_value(ValueChange::new(channel, key, Some((message, lifetime))));
    }

    /// Drops a [kept](Self::keep) value, whoever kept it. Clients are sent nothing.
    pub fn forget(&mut self, channel: &str, key: &str) {
        self.change_value(ValueChange::new(channel, key, None));
    }

    /// Makes the gateways send at once every message that [may wait](Message::may_wait) for these
    /// clients.
    ///
    /// Use it to publish an event once with a wait, and still reach at once the few clients whom
    /// the event concerns:
    ///
    /// ```
    /// use std::time::Duration;
    /// use fangate_backend::{Batch, Handle, LinkId, Message};
    ///
    /// let victim = Handle::new(LinkId::new(1), 7);
    /// let blow = Message::reliable(2, b"ouch").may_wait(Duration::from_millis(36));
    /// let mut batch = Batch::new();
    /// batch.publish("arena", None, blow);
    /// batch.hurry([victim]);
    /// ```
    pub fn hurry(&mut self, clients: impl IntoIterator<Item = Handle>) {
        by_link(clients, |link, numbers| {
            self.push(link, FromBackend::Hurry { handles: numbers.into() });
        });
    }

    /// Adds clients to a channel. A membership ends when its client is detached.
    pub fn join<'a>(
        &mut self,
        channel: impl Into<Channel<'a>>,
        members: impl IntoIterator<Item = Handle>,
    ) {
        let channel = channel.into();
        by_link(members, |link, numbers| {
            self.push(link, FromBackend::Join { channel, handles: numbers.into() });
        });
    }

    /// Removes clients from a channel.
    pub fn leave<'a>(
        &mut self,
        channel: impl Into<Channel<'a>>,
        members: impl IntoIterator<Item = Handle>,
    ) {
        let channel = channel.into();
        by_link(members, |link, numbers| {
            self.push(link, FromBackend::Leave { channel, handles: numbers.into() });
        });
    }

    /// Removes every member from a channel, on every gateway.
    pub fn close_channel<'a>(&mut self, channel: impl Into<Channel<'a>>) {
        let channel = channel.into();
        self.push_everywhere(|_| FromBackend::CloseChannel(channel));
    }

    /// Closes a client's connection. `reason` is [`Reason::KICKED`], [`Reason::REPLACED`] or a
    /// [custom](Reason::custom) one. The client is shown the first 255 bytes of `detail`.
    pub fn kick(&mut self, handle: Handle, reason: Reason, detail: &str) {
        self.push(handle.link(), FromBackend::Kick { handle: handle.number(), reason, detail });
    }

    /// Like [`kick`](Self::kick), for a user on any gateway, attached to this backend or not.
    pub fn kick_user(&mut self, user: &str, reason: Reason, detail: &str) {
        self.push_everywhere(|_| FromBackend::KickUser { user, reason, detail });
    }

    /// Asks to move a client's route to `address`, which is `backend` or `backend/instance`.
    ///
    /// Freeze the character first, so that `state` stays current. The outcome arrives as
    /// [`Detached`](crate::Event::Detached) or [`TransferFailed`](crate::Event::TransferFailed).
    pub fn transfer(&mut self, handle: Handle, address: &str, state: &[u8]) {
        self.push(handle.link(), FromBackend::Transfer { handle: handle.number(), address, state });
    }

    /// Accepts an offered transfer. The client belongs to this backend only once
    /// [`Attached`](crate::Event::Attached) arrives.
    pub fn accept_transfer(&mut self, handle: Handle) {
        self.push(handle.link(), FromBackend::AcceptTransfer { handle: handle.number() });
    }

    /// Refuses an offered transfer. The source backend receives the first 255 bytes of `detail`.
    pub fn refuse_transfer(&mut self, handle: Handle, detail: &str) {
        self.push(handle.link(), FromBackend::RefuseTransfer { handle: handle.number(), detail });
    }

    /// Moves all of `other`'s commands to the end of this batch, and frees no memory. If this batch
    /// is empty and `other` is large, the two swap buffers instead of copying.
    pub fn append(&mut self, other: &mut Self) {
        let sections = &other.sections[..other.used];
        if self.is_empty() && sections.iter().any(|it| it.frames.len() >= MIN_SWAP_BYTES) {
            std::mem::swap(self, other);
            return other.clear();
        }
        for link in other.links() {
            self.section(link);
        }
        for section in &mut self.sections[..self.used] {
            section.frames.extend_from_slice(other.encoded(section.link));
        }
        self.common.extend_from_slice(&other.common);
        self.longest_frame = self.longest_frame.max(other.longest_frame);
        self.has_names |= other.has_names;
        self.has_waits |= other.has_waits;
        self.has_value_changes |= other.has_value_changes;
        other.clear();
    }

    /// Drops every command and keeps the capacity.
    #[inline]
    pub fn clear(&mut self) {
        self.common.clear();
        for section in &mut self.sections[..self.used] {
            section.frames.clear();
        }
        self.used = 0;
        self.longest_frame = 0;
        self.has_names = false;
        self.has_waits = false;
        self.has_value_changes = false;
    }

    /// Whether the batch holds no command.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.used == 0 && self.common.is_empty()
    }

    /// The frames that `link` would be sent, as `fangate-wire` encodes them.
    #[inline]
    #[doc(hidden)]
    pub fn encoded(&self, link: LinkId) -> &[u8] {
        self.position(link).map_or(&self.common, |index| &self.sections[index].frames)
    }

    /// The links that some command names through a handle.
    #[doc(hidden)]
    pub fn links(&self) -> impl Iterator<Item = LinkId> + '_ {
        self.sections[..self.used].iter().map(|section| section.link)
    }

    #[cfg(test)]
    pub(crate) fn heap_bytes(&self) -> usize {
        let frames: usize = self.sections.iter().map(|section| section.frames.capacity()).sum();
        frames + self.common.capacity() + self.sections.capacity() * size_of::<Section>()
    }

    /// Adds the frames for `link` to `queued`. The batch must be cleared afterwards.
    pub(crate) fn hand_over(&mut self, link: LinkId, queued: &mut Vec<u8>) {
        match self.position(link).map(|index| &mut self.sections[index].frames) {
            Some(frames) if queued.is_empty() && frames.len() >= MIN_SWAP_BYTES => {
                std::mem::swap(frames, queued);
            }
            _ => queued.extend_from_slice(self.encoded(link)),
        }
    }

    /// Returns frames that include all of the batch's changes to last values, if it has any.
    pub(crate) fn value_changes(&self) -> Option<&[u8]> {
        self.has_value_changes.then_some(&self.common)
    }

    /// Whether every command is sure to suit a gateway with these limits.
    pub(crate) fn fits_without_decoding(&self, limits: Limits) -> bool {
        !self.has_names
            && (limits.takes_waits || !self.has_waits)
            && self.longest_frame as usize <= limits.max_frame_bytes
    }

    #[inline]
    pub(crate) fn push(&mut self, link: LinkId, command: FromBackend<'_>) {
        let length = encode(&command, self.section(link));
        self.note(&command, length);
    }

    #[inline]
    fn note(&mut self, command: &FromBackend<'_>, length: usize) {
        self.longest_frame = self.longest_frame.max(u32::try_from(length).unwrap_or(u32::MAX));
        self.has_names |= has_names(command);
        self.has_waits |= needs_wait_support(command);
    }

    fn change_value(&mut self, change: ValueChange<'_>) {
        self.has_value_changes = true;
        self.push_everywhere(|_| FromBackend::ChangeValue(change));
    }

    fn push_everywhere<'a>(&mut self, command_for: impl Fn(Option<LinkId>) -> FromBackend<'a>) {
        let command = command_for(None);
        let mut length = encode(&command, &mut self.common);
        for section in &mut self.sections[..self.used] {
            length = length.max(encode(&command_for(Some(section.link)), &mut section.frames));
        }
        self.note(&command, length);
    }

    #[inline]
    fn position(&self, link: LinkId) -> Option<usize> {
        self.sections[..self.used].iter().position(|section| section.link == link)
    }

    #[inline]
    fn section(&mut self, link: LinkId) -> &mut Vec<u8> {
        let index = self.position(link).unwrap_or_else(|| self.open_section(link));
        &mut self.sections[index].frames
    }

    fn open_section(&mut self, link: LinkId) -> usize {
        if self.used == self.sections.len() {
            // Most batches use one link, and there may be a batch for each creature, so the list
            // grows by one at a time.
            self.sections.reserve_exact(1);
            self.sections.push(Section { link, frames: Vec::new() });
        }
        let section = &mut self.sections[self.used];
        section.link = link;
        section.frames.extend_from_slice(&self.common);
        self.used += 1;
        self.used - 1
    }
}

#[inline]
fn encode(command: &FromBackend<'_>, out: &mut Vec<u8>) -> usize {
    let start = out.len();
    command.encode(out);
    out.len() - start
}

/// Calls `each` once for every link among `handles`, with that link's numbers.
fn by_link(handles: impl IntoIterator<Item = Handle>, mut each: impl FnMut(LinkId, &[u64])) {
    let mut handles = handles.into_iter();
    let Some(first) = handles.next() else { return };
    let mut numbers = Numbers::from_slice(&[first.number()]);
    let mut elsewhere = Vec::new();
    for handle in handles {
        if handle.link() == first.link() {
            numbers.push(handle.number());
        } else {
            elsewhere.push(handle);
        }
    }
    each(first.link(), &numbers);
    elsewhere.sort_by_key(|handle| handle.link());
    for group in elsewhere.chunk_by(|a, b| a.link() == b.link()) {
        numbers.clear();
        numbers.extend(group.iter().map(|handle| handle.number()));
        each(group[0].link(), &numbers);
    }
}
