//! The events that a backend receives.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::{Cause, Handle, LinkId, Member, PresenceId, Reason};

/// Something that happened to a client or a link.
///
/// For each handle there is one [`Attached`](Self::Attached), then the client's messages in order,
/// then exactly one [`Detached`](Self::Detached).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A client was attached to this backend. Commands can now name its handle.
    Attached(Box<Attachment>),
    /// A client sent a message.
    Message {
        /// The client that sent the message.
        handle: Handle,
        /// The game's number for this kind of message.
        kind: u32,
        /// The message's bytes. They share a buffer with other messages, so copy a payload that you
        /// keep for long, or the whole buffer stays allocated.
        payload: Bytes,
    },
    /// A client was detached. Commands for its handle now have no effect, and its memberships have
    /// ended.
    #[non_exhaustive]
    Detached {
        /// The attachment that ended.
        handle: Handle,
        /// Why the client was detached. [`Reason::TRANSFERRED`] means that its transfer has
        /// committed.
        reason: Reason,
        /// Whether the gateway or the SDK reported this, which matters during a transfer.
        origin: Origin,
    },
    /// Another backend offers to transfer a client to this one. Answer with
    /// [`accept_transfer`](crate::Batch::accept_transfer), which does not attach the client yet, or
    /// [`refuse_transfer`](crate::Batch::refuse_transfer). Unless you refuse, `Attached` or
    /// `TransferCancelled` follows with the same handle.
    TransferOffered(Box<Attachment>),
    /// An offered transfer was cancelled, so its client will not be attached.
    #[non_exhaustive]
    TransferCancelled {
        /// The handle from the offer.
        handle: Handle,
    },
    /// A transfer that this backend asked for did not happen, and the client is still here.
    #[non_exhaustive]
    TransferFailed {
        /// The attachment that stays.
        handle: Handle,
        /// Why the transfer failed.
        reason: Reason,
        /// The target's text if it refused, or the SDK's if the flush left the command out.
        detail: String,
    },
    /// A gateway has accepted this backend.
    #[non_exhaustive]
    LinkUp {
        /// The new link.
        link: LinkId,
        /// The gateway's address, as it was listed or announced.
        gateway: String,
    },
    /// A gateway is draining. Its link works as usual until the deadline.
    #[non_exhaustive]
    GoAway {
        /// The link that will end.
        link: LinkId,
        /// The time left until the gateway ends the link.
        deadline: Duration,
    },
    /// A link has ended, or an attempt to make one has failed. Its clients were detached and its
    /// offers cancelled before this event.
    #[non_exhaustive]
    LinkDown {
        /// The link, if it had been up.
        link: Option<LinkId>,
        /// The gateway's address, as it was listed or announced.
        gateway: String,
        /// Why the link ended or the attempt failed.
        reason: Reason,
        /// A description of the cause, for people to read.
        detail: String,
        /// Whether the SDK will dial this gateway again.
        retrying: bool,
        /// Whether a dial found nothing listening at the address, so that no gateway runs there.
        not_listening: bool,
    },
    /// A client has lost its connection, and may resume. Its handle and its memberships stay, and
    /// messages for it are queued. `Back` or `Detached` follows. Turn this event on with
    /// [`away_events`](crate::Builder::away_events).
    #[non_exhaustive]
    Away {
        /// The client.
        handle: Handle,
    },
    /// A client that was away has resumed. The messages that it sent meanwhile follow in a burst.
    #[non_exhaustive]
    Back {
        /// The client.
        handle: Handle,
        /// How long the gateway received nothing from the client. This time began before the
        /// `Away`.
        silence: Duration,
    },
    /// A client is behind, because it is sent more than its network path carries. The event repeats
    /// about four times a second for as long as that lasts. Turn it on with
    /// [`lag_events`](crate::Builder::lag_events).
    #[non_exhaustive]
    ClientLag {
        /// The client.
        handle: Handle,
        /// How late its messages are, beyond its path's own round trip.
        delay: Duration,
        /// The recent rate of delivery to the client, from all of its backends. The rate is 0 while
        /// nothing arrives.
        bytes_per_second: u32,
    },
    /// A gateway is behind with this backend's commands, which delays every client on that link.
    /// The event repeats about four times a second for as long as that lasts. Turn it on with
    /// [`lag_events`](crate::Builder::lag_events).
    #[non_exhaustive]
    LinkLag {
        /// The link to that gateway.
        link: LinkId,
        /// How late the commands are carried out, beyond the link's own round trip.
        delay: Duration,
    },
    /// A page of a named channel's members, for [`list_members`](crate::Sender::list_members) or
    /// [`watch`](crate::Sender::watch). No user is on two pages.
    #[non_exhaustive]
    Members {
        /// The id that `list_members` or `watch` returned.
        id: PresenceId,
        /// The channel's name.
        channel: Arc<str>,
        /// Up to 1,000 members, in no order. The last page may be empty.
        members: Vec<Member>,
        /// Whether every gateway's members have now been listed.
        is_last: bool,
    },
    /// A user has joined a watched channel, or a gateway on which it is a member has been linked.
    #[non_exhaustive]
    MemberJoined {
        /// The watch.
        id: PresenceId,
        /// The channel's name.
        channel: Arc<str>,
        /// The user who joined.
        member: Box<Member>,
    },
    /// A user has left a watched channel, or the link to its gateway has ended.
    #[non_exhaustive]
    MemberLeft {
        /// The watch.
        id: PresenceId,
        /// The channel's name.
        channel: Arc<str>,
        /// The token's `sub`.
        user: String,
    },
    /// One gateway cannot serve a list or a watch, which goes on without that gateway's members.
    #[non_exhaustive]
    PresenceFailed {
        /// The list or the watch.
        id: PresenceId,
        /// The channel's name.
        channel: Arc<str>,
        /// The link to that gateway.
        link: LinkId,
        /// A description of the cause, for people to read.
        detail: String,
    },
}

/// Constructors for tests and simulations. Variants may gain fields, so other crates cannot build
/// them directly.
impl Event {
    /// An [`Event::Detached`].
    pub fn detached(handle: Handle, reason: Reason, origin: Origin) -> Self {
        Self::Detached { handle, reason, origin }
    }

    /// An [`Event::LinkUp`].
    pub fn link_up(link: LinkId, gateway: impl Into<String>) -> Self {
        Self::LinkUp { link, gateway: gateway.into() }
    }

    /// An [`Event::LinkDown`] for a link that was up. It is dialled again unless it was replaced.
    pub fn link_down(link: LinkId, gateway: impl Into<String>, reason: Reason) -> Self {
        Self::LinkDown {
            link: Some(link),
            gateway: gateway.into(),
            reason,
            detail: String::new(),
            retrying: reason != Reason::REPLACED,
            not_listening: false,
        }
    }

    /// An [`Event::Away`].
    pub fn away(handle: Handle) -> Self {
        Self::Away { handle }
    }

    /// An [`Event::Back`].
    pub fn back(handle: Handle, silence: Duration) -> Self {
        Self::Back { handle, silence }
    }

    /// An [`Event::ClientLag`].
    pub fn client_lag(handle: Handle, delay: Duration, bytes_per_second: u32) -> Self {
        Self::ClientLag { handle, delay, bytes_per_second }
    }

    /// An [`Event::LinkLag`].
    pub fn link_lag(link: LinkId, delay: Duration) -> Self {
        Self::LinkLag { link, delay }
    }

    /// An [`Event::TransferCancelled`].
    pub fn transfer_cancelled(handle: Handle) -> Self {
        Self::TransferCancelled { handle }
    }

    /// An [`Event::TransferFailed`].
    pub fn transfer_failed(handle: Handle, reason: Reason, detail: impl Into<String>) -> Self {
        Self::TransferFailed { handle, reason, detail: detail.into() }
    }
}

/// Who reported that a client was detached.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// The gateway reported it. Unless the reason is `TRANSFERRED`, no transfer has happened.
    Gateway,
    /// The SDK reported it, because the link was lost or the user logged in through another
    /// gateway. A transfer that was under way may have committed, so discard the frozen copy of the
    /// character.
    Sdk,
}

/// A client as this backend sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attachment {
    /// Identifies the client in commands and later events.
    pub handle: Handle,
    /// Why the client was attached, such as a login or a transfer.
    pub cause: Cause,
    /// The token's `sub`.
    pub user: String,
    /// The name of the route that leads here.
    pub route: String,
    /// What follows the `/` in the route's address. Empty if the address has no `/`.
    pub instance: String,
    /// The address from which the client connects.
    pub address: SocketAddr,
    /// The token's `data` claim as JSON. Empty if the token has none.
    pub data: String,
    /// In a transfer, the state that the source backend sent. Otherwise empty.
    pub state: Vec<u8>,
    /// When the client logged in, in milliseconds since 1970 by its gateway's clock. In a cluster,
    /// this time is also later than that of the login that it replaces.
    pub login_time_ms: u64,
    /// In a transfer, the source's address: `backend` or `backend/instance`. Otherwise empty.
    pub source: String,
}

impl Attachment {
    /// A login from loopback with every other field empty, for tests and simulations.
    pub fn new(handle: Handle, user: impl Into<String>) -> Self {
        Self {
            handle,
            cause: Cause::Login,
            user: user.into(),
            route: String::new(),
            instance: String::new(),
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            data: String::new(),
            state: Vec::new(),
            login_time_ms: 0,
            source: String::new(),
        }
    }
}
