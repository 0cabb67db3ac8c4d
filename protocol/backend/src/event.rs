//! What a backend hears.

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
    /// A client has come.
    Attached(Box<Attachment>),
    /// A client sent a message.
    Message {
        /// Its sender.
        handle: Handle,
        /// The game's number for this kind of message.
        kind: u32,
        /// Shares memory with messages that arrived with it, so copy what you keep for long.
        payload: Bytes,
    },
    /// A client has gone. Its handle is dead and its memberships have ended.
    #[non_exhaustive]
    Detached {
        /// The attachment that ended.
        handle: Handle,
        /// Why. [`Reason::TRANSFERRED`] is the commit of a transfer.
        reason: Reason,
        /// Who says so.
        origin: Origin,
    },
    /// Another backend wants to hand a client over. Answer with
    /// [`accept_transfer`](crate::Batch::accept_transfer), which only reserves, or
    /// [`refuse_transfer`](crate::Batch::refuse_transfer). Unless you refuse, `Attached` or
    /// `TransferCancelled` follows with the same handle.
    TransferOffered(Box<Attachment>),
    /// An offered client will not come.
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
        /// Why.
        reason: Reason,
        /// The target's words if it refused, or the SDK's if the flush left the command out.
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
        /// How long from now.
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
        /// Why.
        reason: Reason,
        /// Text for people.
        detail: String,
        /// Whether the SDK will dial this gateway again.
        retrying: bool,
        /// Whether a dial found nothing listening at the address, so that no gateway runs there.
        not_listening: bool,
    },
    /// A client has lost its connection, and may resume. Its handle and its memberships stay, and
    /// what it is sent waits. `Back` or `Detached` follows.
    /// [`away_events`](crate::Builder::away_events) asks for this.
    #[non_exhaustive]
    Away {
        /// The client.
        handle: Handle,
    },
    /// A client that was away has resumed. What it said meanwhile follows, all at once.
    #[non_exhaustive]
    Back {
        /// The client.
        handle: Handle,
        /// How long its gateway had heard nothing from it, which began before its `Away`.
        silence: Duration,
    },
    /// A client is behind: it is sent more than its path carries. This comes about four times a second
    /// for as long as that lasts. [`lag_events`](crate::Builder::lag_events) asks for it.
    #[non_exhaustive]
    ClientLag {
        /// The client.
        handle: Handle,
        /// How late its messages are, beyond its path's own round trip.
        delay: Duration,
        /// What has lately reached it, from all of its backends. It is 0 while nothing does.
        bytes_per_second: u32,
    },
    /// A gateway is behind with this backend's commands, and so are all the clients on its link. This
    /// comes about four times a second for as long as that lasts.
    /// [`lag_events`](crate::Builder::lag_events) asks for it.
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
        /// What the call gave.
        id: PresenceId,
        /// The channel's name.
        channel: Arc<str>,
        /// Up to 1,000, in no order. The last page may be empty.
        members: Vec<Member>,
        /// Whether every gateway's members have now been listed.
        is_last: bool,
    },
    /// A user has come into a watched channel, or its gateway has been linked.
    #[non_exhaustive]
    MemberJoined {
        /// The watch.
        id: PresenceId,
        /// The channel's name.
        channel: Arc<str>,
        /// Who has come.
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
        /// Why, for people.
        detail: String,
    },
}

/// Tests and simulations make events with these, since variants may gain fields.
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

/// Who reported that a client has gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// The gateway did, so a transfer that it does not report has not happened.
    Gateway,
    /// The SDK did, because the link was lost or the user came through another gateway. A transfer
    /// that was under way may have happened, so discard the frozen copy.
    Sdk,
}

/// A client as this backend sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attachment {
    /// Names it in commands and later events.
    pub handle: Handle,
    /// How it came.
    pub cause: Cause,
    /// The token's `sub`.
    pub user: String,
    /// The name of the route that leads here.
    pub route: String,
    /// What follows the `/` in the route's address, or nothing.
    pub instance: String,
    /// Where it connects from.
    pub address: SocketAddr,
    /// The token's `data` claim as JSON, or nothing.
    pub data: String,
    /// The source's state in a transfer, or nothing.
    pub state: Vec<u8>,
    /// When it logged in, in milliseconds since 1970 by its gateway's clock. In a cluster it is
    /// also later than the login that it replaces.
    pub login_time_ms: u64,
    /// In a transfer, the address that it comes from: `backend` or `backend/instance`. Otherwise
    /// nothing.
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
