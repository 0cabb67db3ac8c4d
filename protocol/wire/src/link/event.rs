//! What a backend receives.

use std::net::SocketAddr;

use crate::codec::{DecodeError, Reader, Writer};
use crate::control::{CLOSE, GO_AWAY, GREETING, HEARTBEAT, MESSAGE};
use crate::{Close, GoAway, Reason, Terms};

const ATTACHED: u8 = 0x05;
const DETACHED: u8 = 0x06;
const TRANSFER_OFFERED: u8 = 0x07;
const TRANSFER_CANCELLED: u8 = 0x08;
const TRANSFER_FAILED: u8 = 0x09;
const AWAY: u8 = 0x0a;
const BACK: u8 = 0x0b;
const MEMBER_PRESENT: u8 = 0x0c;
const MEMBER_GONE: u8 = 0x0d;
const MEMBERS_LISTED: u8 = 0x0e;
const WATCH_REFUSED: u8 = 0x0f;
const LAG: u8 = 0x10;
const ECHO: u8 = 0x11;

/// How a client came to a backend.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// The client has just logged in.
    Login = 0,
    /// Another backend handed it over.
    Transfer = 1,
    /// The client stayed connected while its route was down, and the route is up again.
    Reattach = 2,
}

/// A client as one backend sees it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Attachment<'a> {
    /// Names this attachment on this link.
    pub handle: u64,
    /// How the client came.
    pub cause: Cause,
    /// The token's `sub`.
    pub user: &'a str,
    /// The name of the route that leads here.
    pub route: &'a str,
    /// What follows the `/` in the route's address, or nothing.
    pub instance: &'a str,
    /// Where the client connects from.
    pub address: SocketAddr,
    /// The token's `data` claim as JSON, or nothing.
    pub data: &'a str,
    /// The source's state in a transfer, or nothing.
    pub state: &'a [u8],
    /// When the client logged in, in milliseconds since 1970 by the gateway's clock.
    pub login_time_ms: u64,
    /// In a transfer, the address that the route had at the source. Otherwise nothing.
    pub source: &'a str,
}

impl<'a> Attachment<'a> {
    fn write<'w>(&self, frame: Writer<'w>) -> Writer<'w> {
        let frame = frame
            .number(self.handle)
            .number(self.cause as u8)
            .text(self.user)
            .text(self.route)
            .text(self.instance)
            .text(&self.address.to_string())
            .text(self.data)
            .bytes(self.state)
            .number(self.login_time_ms);
        if self.source.is_empty() { frame } else { frame.text(self.source) }
    }

    fn read(body: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self {
            handle: body.number("handle")?,
            cause: match body.number::<u64>("cause")? {
                0 => Cause::Login,
                1 => Cause::Transfer,
                2 => Cause::Reattach,
                _ => return Err(DecodeError::Invalid("cause")),
            },
            user: body.text("user")?,
            route: body.text("route")?,
            instance: body.text("instance")?,
            address: body.text("address")?.parse().map_err(|_| DecodeError::Invalid("address"))?,
            data: body.text("data")?,
            state: body.bytes("state")?,
            login_time_ms: body.number("login_time_ms")?,
            source: if body.0.is_empty() { "" } else { body.text("source")? },
        })
    }
}

/// A frame that a backend receives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToBackend<'a> {
    /// Proof of life.
    Heartbeat,
    /// The link is up.
    Welcome {
        /// What the gateway asks of the backend.
        terms: Terms,
        /// The longest channel name that the gateway accepts.
        max_name_bytes: u32,
    },
    /// The gateway ends the link.
    Close(Close<'a>),
    /// The gateway will end the link.
    GoAway(GoAway),
    /// A message from a client.
    Message {
        /// The client that sent the message.
        handle: u64,
        /// The game's number for this kind of message.
        kind: u32,
        /// Opaque to the gateway.
        payload: &'a [u8],
    },
    /// A client has come.
    Attached(Attachment<'a>),
    /// A client has gone, and its handle is dead.
    Detached {
        /// The attachment that ended.
        handle: u64,
        /// Why.
        reason: Reason,
    },
    /// Another backend wants to hand a client over. `Attached` or `TransferCancelled` follows,
    /// with the same handle, unless this backend refuses first.
    TransferOffered(Attachment<'a>),
    /// An offered client will not come.
    TransferCancelled {
        /// The handle from the offer.
        handle: u64,
    },
    /// A transfer that this backend asked for did not happen, and the client is still here.
    TransferFailed {
        /// The attachment that stays.
        handle: u64,
        /// Why.
        reason: Reason,
        /// The target's words, if it refused.
        detail: &'a str,
    },
    /// Nothing carries the client's session at present. It may resume.
    Away {
        /// The attachment, which stays.
        handle: u64,
    },
    /// The client has resumed. What it said meanwhile follows.
    Back {
        /// The attachment.
        handle: u64,
        /// How long the gateway had heard nothing from it.
        silent_ms: u32,
    },
    /// A client is in a watched channel. It may be reported more than once.
    MemberPresent {
        /// The watch's number.
        watch: u64,
        /// Names the client in this watch until its `MemberGone`.
        member: u64,
        /// The token's `sub`.
        user: &'a str,
        /// The token's `data` claim as JSON, or nothing.
        data: &'a str,
    },
    /// A client has left a watched channel. It may be one that the list had not reached.
    MemberGone {
        /// The watch's number.
        watch: u64,
        /// The client.
        member: u64,
    },
    /// One part of a watch's first list is complete.
    MembersListed {
        /// The watch's number.
        watch: u64,
        /// How many of these frames complete the list.
        parts: u32,
    },
    /// A watch has not begun. It may be refused more than once.
    WatchRefused {
        /// The watch's number.
        watch: u64,
        /// Text for people.
        detail: &'a str,
    },
    /// The client is behind. This is repeated for as long as it is.
    Lag {
        /// The attachment.
        handle: u64,
        /// How late its messages are, beyond its path's own round trip.
        delay_ms: u32,
        /// What has lately reached it, from all of its backends. It is 0 while nothing does.
        bytes_per_second: u32,
    },
    /// One part of the gateway has carried out the commands before a `Probe`.
    Echo {
        /// The probe's number.
        probe: u64,
        /// How many of these frames answer the probe.
        parts: u32,
    },
    /// A frame type from a later version, to be skipped.
    Unknown(u8),
}

impl<'a> ToBackend<'a> {
    /// Appends the frame to `out`.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Heartbeat => Writer::begin(out, HEARTBEAT),
            Self::Welcome { terms, max_name_bytes } => terms.write(out).number(max_name_bytes),
            Self::Close(close) => close.write(out),
            Self::GoAway(notice) => notice.write(out),
            Self::Message { handle, kind, payload } => {
                Writer::begin(out, MESSAGE).number(handle).number(kind).raw(payload)
            }
            Self::Attached(attachment) => attachment.write(Writer::begin(out, ATTACHED)),
            Self::Detached { handle, reason } => {
                Writer::begin(out, DETACHED).number(handle).reason(reason)
            }
            Self::TransferOffered(offer) => offer.write(Writer::begin(out, TRANSFER_OFFERED)),
            Self::TransferCancelled { handle } => {
                Writer::begin(out, TRANSFER_CANCELLED).number(handle)
            }
            Self::TransferFailed { handle, reason, detail } => {
                Writer::begin(out, TRANSFER_FAILED).number(handle).reason(reason).detail(detail)
            }
            Self::Away { handle } => Writer::begin(out, AWAY).number(handle),
            Self::Back { handle, silent_ms } => {
                Writer::begin(out, BACK).number(handle).number(silent_ms)
            }
            Self::MemberPresent { watch, member, user, data } => Writer::begin(out, MEMBER_PRESENT)
                .number(watch)
                .number(member)
                .text(user)
                .text(data),
            Self::MemberGone { watch, member } => {
                Writer::begin(out, MEMBER_GONE).number(watch).number(member)
            }
            Self::MembersListed { watch, parts } => {
                Writer::begin(out, MEMBERS_LISTED).number(watch).number(parts)
            }
            Self::WatchRefused { watch, detail } => {
                Writer::begin(out, WATCH_REFUSED).number(watch).detail(detail)
            }
            Self::Lag { handle, delay_ms, bytes_per_second } => {
                Writer::begin(out, LAG).number(handle).number(delay_ms).number(bytes_per_second)
            }
            Self::Echo { probe, parts } => Writer::begin(out, ECHO).number(probe).number(parts),
            Self::Unknown(frame_type) => Writer::begin(out, frame_type),
        }
        .end();
    }

    /// Reads one frame.
    #[inline]
    pub fn decode(frame: &'a [u8]) -> Result<Self, DecodeError> {
        let body = &mut Reader(frame);
        Ok(match body.byte("type")? {
            HEARTBEAT => Self::Heartbeat,
            GREETING => Self::Welcome {
                terms: Terms::read(body)?,
                max_name_bytes: body.number("max_name_bytes")?,
            },
            CLOSE => Self::Close(Close::read(body)?),
            GO_AWAY => Self::GoAway(GoAway::read(body)?),
            MESSAGE => Self::Message {
                handle: body.number("handle")?,
                kind: body.number("kind")?,
                payload: body.0,
            },
            ATTACHED => Self::Attached(Attachment::read(body)?),
            DETACHED => Self::Detached { handle: body.number("handle")?, reason: body.reason()? },
            TRANSFER_OFFERED => Self::TransferOffered(Attachment::read(body)?),
            TRANSFER_CANCELLED => Self::TransferCancelled { handle: body.number("handle")? },
            TRANSFER_FAILED => Self::TransferFailed {
                handle: body.number("handle")?,
                reason: body.reason()?,
                detail: body.detail()?,
            },
            AWAY => Self::Away { handle: body.number("handle")? },
            BACK => {
                Self::Back { handle: body.number("handle")?, silent_ms: body.number("silent_ms")? }
            }
            MEMBER_PRESENT => Self::MemberPresent {
                watch: body.number("watch")?,
                member: body.number("member")?,
                user: body.text("user")?,
                data: body.text("data")?,
            },
            MEMBER_GONE => {
                Self::MemberGone { watch: body.number("watch")?, member: body.number("member")? }
            }
            MEMBERS_LISTED => {
                Self::MembersListed { watch: body.number("watch")?, parts: body.number("parts")? }
            }
            WATCH_REFUSED => {
                Self::WatchRefused { watch: body.number("watch")?, detail: body.detail()? }
            }
            LAG => Self::Lag {
                handle: body.number("handle")?,
                delay_ms: body.number("delay_ms")?,
                bytes_per_second: body.number("bytes_per_second")?,
            },
            ECHO => Self::Echo { probe: body.number("probe")?, parts: body.number("parts")? },
            other => Self::Unknown(other),
        })
    }
}
