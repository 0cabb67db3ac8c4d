//! A backend's events, flattened.

use fangate_backend::{Attachment, Bytes, Cause, Event, LinkId, Member, Origin, Reason};

use crate::batch::FangateHandle;
use crate::output::{FangateBytes, FangateText, Texts, whole_millis};

/// The type of a backend's event. Each type lists the fields that it sets; the others are zero or
/// empty.
///
/// For each handle there is one attach, then the client's messages in order, then one detach.
#[repr(i32)]
#[derive(Default)]
pub enum FangateBackendEventType {
    /// A client was attached. Sets `handle`, `cause`, `user`, `route`, `instance`, `address`,
    /// `data` and `login_time_ms`. A transfer also sets `source`, and has its state in `payload`.
    Attached = 1,
    /// A client sent a message. Sets `handle`, `kind` and `payload`.
    #[default]
    Message = 2,
    /// A client was detached. Sets `handle`, `reason` and `from_sdk`.
    Detached = 3,
    /// Another backend offers to transfer a client to this one. Sets the same fields as an attach.
    /// Answer with `fangate_batch_accept_transfer` or `fangate_batch_refuse_transfer`.
    TransferOffered = 4,
    /// The offered transfer of `handle` was cancelled, so that client will not be attached.
    TransferCancelled = 5,
    /// The transfer of `handle` failed, and the client is still attached. Sets `reason` and
    /// `detail`.
    TransferFailed = 6,
    /// The gateway at `address` has accepted this backend, on `link`.
    LinkUp = 7,
    /// The gateway on `link` will close in `deadline_ms`.
    GoAway = 8,
    /// A link ended or a dial failed: `address`, `reason`, `detail`, `retrying`,
    /// `not_listening`, and `link` if `was_up`.
    LinkDown = 9,
    /// The client on `handle` has lost its connection, and may resume. Only with `away_events`.
    Away = 10,
    /// The client on `handle` has resumed, after `silent_ms` in which its gateway received nothing
    /// from it.
    Back = 11,
    /// A page of a list or a watch: `presence_id`, `channel`, `members`, `member_count`, `is_last`.
    Members = 12,
    /// A user has joined a watched channel: `presence_id`, `channel`, `user`, `data`.
    MemberJoined = 13,
    /// A user has left a watched channel: `presence_id`, `channel`, `user`.
    MemberLeft = 14,
    /// The gateway on `link` cannot serve a list or a watch, which goes on with the others:
    /// `presence_id`, `channel`, `detail`.
    PresenceFailed = 15,
    /// The client on `handle` is behind: `delay_ms`, `bytes_per_second`. Only with `lag_events`.
    ClientLag = 16,
    /// The gateway on `link` is behind with the commands: `delay_ms`. Only with `lag_events`.
    LinkLag = 17,
}

/// How a client came to a backend.
#[repr(i32)]
#[derive(Default)]
pub enum FangateCause {
    /// The client has just logged in.
    #[default]
    Login = 0,
    /// Another backend transferred the client to this one.
    Transfer = 1,
    /// The client stayed connected while its route was down, and the route is up again.
    Reattach = 2,
}

/// One event of a backend.
#[repr(C)]
#[derive(Default)]
pub struct FangateBackendEvent {
    /// The event's type, which says which fields are set.
    pub r#type: FangateBackendEventType,
    /// The game's number for this kind of message.
    pub kind: u32,
    /// The client.
    pub handle: FangateHandle,
    /// A message's payload, or a transfer's state.
    pub payload: FangateBytes,
    /// How the client came.
    pub cause: FangateCause,
    /// A `FangateReason`, or one of the game's own reasons.
    pub reason: u16,
    /// The reason's short name, such as `too_slow`.
    pub reason_name: FangateText,
    /// A description of the cause, for people to read.
    pub detail: FangateText,
    /// The token's `sub`.
    pub user: FangateText,
    /// The name of the route that leads here.
    pub route: FangateText,
    /// What follows the `/` in the route's address.
    pub instance: FangateText,
    /// The client's address, or the gateway's as it was listed.
    pub address: FangateText,
    /// The token's `data` claim, as JSON.
    pub data: FangateText,
    /// When the client logged in, in milliseconds since 1970.
    pub login_time_ms: u64,
    /// The link, as in a handle.
    pub link: u32,
    /// How long until the gateway closes.
    pub deadline_ms: u32,
    /// True if the SDK reported the detach, because the link was lost or the user logged in through
    /// another gateway. A transfer that was under way may have committed, so discard the frozen
    /// copy of the character.
    pub from_sdk: bool,
    /// Whether the link had been up.
    pub was_up: bool,
    /// Whether this gateway will be dialled again.
    pub retrying: bool,
    /// How long the gateway received nothing from a client that has now resumed.
    pub silent_ms: u32,
    /// The address that a transfer comes from: `backend` or `backend/instance`.
    pub source: FangateText,
    /// Whether a dial found nothing listening at the address, so that no gateway runs there.
    pub not_listening: bool,
    /// Whether this page ends the list.
    pub is_last: bool,
    /// The list or the watch.
    pub presence_id: u64,
    /// The name of the channel that is listed or watched.
    pub channel: FangateText,
    /// The members on this page.
    pub members: *const FangateMember,
    /// The number of `members`.
    pub member_count: usize,
    /// How far a client or a link is behind.
    pub delay_ms: u32,
    /// The recent rate of delivery to a client that is behind, or 0 while nothing arrives.
    pub bytes_per_second: u32,
}

/// A user in a channel.
#[repr(C)]
pub struct FangateMember {
    /// The token's `sub`.
    pub user: FangateText,
    /// The token's `data` claim, as JSON.
    pub data: FangateText,
}

/// A client's message, as `fangate_backend_poll_messages` writes it.
#[repr(C)]
pub struct FangateClientMessage {
    /// The client that sent the message.
    pub handle: FangateHandle,
    /// The message's bytes.
    pub payload: FangateBytes,
    /// The game's number for this kind of message.
    pub kind: u32,
}

/// Owns the last event that was polled and all that it points to, until the next poll.
#[derive(Default)]
pub(crate) struct Lent {
    event: FangateBackendEvent,
    payloads: Vec<Bytes>,
    members: Vec<FangateMember>,
    texts: Texts,
}

impl Lent {
    pub(crate) fn clear(&mut self) {
        self.payloads.clear();
        self.members.clear();
        self.texts.clear();
    }

    /// Keeps the earlier payloads too, so that the caller can read many messages at once.
    pub(crate) fn keep_payload(&mut self, payload: Bytes) -> FangateBytes {
        FangateBytes::lend(self.payloads.push_mut(payload))
    }

    pub(crate) fn lend(&mut self, event: Event) -> Option<&FangateBackendEvent> {
        self.clear();
        self.event = FangateBackendEvent::default();
        self.event.r#type = self.set_client_event(event)?;
        Some(&self.event)
    }

    fn set_client_event(&mut self, event: Event) -> Option<FangateBackendEventType> {
        use FangateBackendEventType as Type;
        let (what, handle) = match event {
            Event::Attached(client) => (Type::Attached, self.set_attachment(*client)),
            Event::TransferOffered(client) => (Type::TransferOffered, self.set_attachment(*client)),
            Event::Message { handle, kind, payload } => {
                self.event.kind = kind;
                self.set_payload(payload);
                (Type::Message, handle.into())
            }
            Event::Detached { handle, reason, origin, .. } => {
                self.set_reason(reason, "");
                self.event.from_sdk = origin == Origin::Sdk;
                (Type::Detached, handle.into())
            }
            Event::TransferCancelled { handle, .. } => (Type::TransferCancelled, handle.into()),
            Event::TransferFailed { handle, reason, detail, .. } => {
                self.set_reason(reason, &detail);
                (Type::TransferFailed, handle.into())
            }
            Event::Away { handle, .. } => (Type::Away, handle.into()),
            Event::Back { handle, silence, .. } => {
                self.event.silent_ms = whole_millis(silence);
                (Type::Back, handle.into())
            }
            Event::ClientLag { handle, delay, bytes_per_second, .. } => {
                self.event.delay_ms = whole_millis(delay);
                self.event.bytes_per_second = bytes_per_second;
                (Type::ClientLag, handle.into())
            }
            other => return self.set_link_event(other),
        };
        self.event.handle = handle;
        Some(what)
    }

    fn set_link_event(&mut self, event: Event) -> Option<FangateBackendEventType> {
        match event {
            Event::LinkUp { link, gateway, .. } => {
                self.event.link = link.number();
                self.event.address = self.texts.keep(&gateway);
                Some(FangateBackendEventType::LinkUp)
            }
            Event::LinkLag { link, delay, .. } => {
                self.event.link = link.number();
                self.event.delay_ms = whole_millis(delay);
                Some(FangateBackendEventType::LinkLag)
            }
            Event::GoAway { link, deadline, .. } => {
                self.event.link = link.number();
                self.event.deadline_ms = whole_millis(deadline);
                Some(FangateBackendEventType::GoAway)
            }
            Event::LinkDown { link, gateway, reason, detail, retrying, not_listening, .. } => {
                self.set_reason(reason, &detail);
                self.event.link = link.map_or(0, LinkId::number);
                self.event.address = self.texts.keep(&gateway);
                self.event.was_up = link.is_some();
                self.event.retrying = retrying;
                self.event.not_listening = not_listening;
                Some(FangateBackendEventType::LinkDown)
            }
            other => self.set_presence_event(other),
        }
    }

    fn set_presence_event(&mut self, event: Event) -> Option<FangateBackendEventType> {
        use FangateBackendEventType as Type;
        let (what, id, channel) = match event {
            Event::Members { id, channel, members, is_last, .. } => {
                self.set_members(&members);
                self.event.is_last = is_last;
                (Type::Members, id, channel)
            }
            Event::MemberJoined { id, channel, member, .. } => {
                self.event.user = self.texts.keep(&member.user);
                self.event.data = self.texts.keep(&member.data);
                (Type::MemberJoined, id, channel)
            }
            Event::MemberLeft { id, channel, user, .. } => {
                self.event.user = self.texts.keep(&user);
                (Type::MemberLeft, id, channel)
            }
            Event::PresenceFailed { id, channel, link, detail, .. } => {
                self.event.link = link.number();
                self.event.detail = self.texts.keep(&detail);
                (Type::PresenceFailed, id, channel)
            }
            _ => return None,
        };
        self.event.presence_id = id.number();
        self.event.channel = self.texts.keep(&channel);
        Some(what)
    }

    fn set_members(&mut self, members: &[Member]) {
        for member in members {
            let user = self.texts.keep(&member.user);
            let data = self.texts.keep(&member.data);
            self.members.push(FangateMember { user, data });
        }
        if !members.is_empty() {
            self.event.members = self.members.as_ptr();
            self.event.member_count = members.len();
        }
    }

    fn set_attachment(&mut self, client: Attachment) -> FangateHandle {
        self.event.cause = match client.cause {
            Cause::Transfer => FangateCause::Transfer,
            Cause::Reattach => FangateCause::Reattach,
            _ => FangateCause::Login,
        };
        self.event.user = self.texts.keep(&client.user);
        self.event.route = self.texts.keep(&client.route);
        self.event.instance = self.texts.keep(&client.instance);
        self.event.address = self.texts.keep(&client.address.to_string());
        self.event.data = self.texts.keep(&client.data);
        self.event.source = self.texts.keep(&client.source);
        self.event.login_time_ms = client.login_time_ms;
        self.set_payload(client.state.into());
        client.handle.into()
    }

    fn set_payload(&mut self, payload: Bytes) {
        self.event.payload = self.keep_payload(payload);
    }

    fn set_reason(&mut self, reason: Reason, detail: &str) {
        self.event.detail = self.texts.keep(detail);
        self.event.reason_name = self.texts.keep(reason.name());
        self.event.reason = reason.code();
    }
}
