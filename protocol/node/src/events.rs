//! Writes events for `js/events.js` to read.

use fangate_backend::{Attachment, Backend, Cause, Event, LinkId, Member, Origin};
use serde::Serialize;
use serde_bytes::Bytes;

use crate::handles::EventHandle;

/// A chunk ends once it has this many bytes. Node's timers and sockets run between two chunks, and
/// a payload that the user keeps holds its whole chunk in memory.
const CHUNK_BYTES: usize = 64 << 10;

/// The order of the variants and of their fields is the format, which `js/events.js` repeats.
#[derive(Serialize)]
enum JsEvent<'a> {
    Message {
        handle: EventHandle,
        kind: u32,
        payload: &'a Bytes,
    },
    Attached(JsAttachment<'a>),
    Detached {
        handle: EventHandle,
        reason: u16,
        origin: &'a str,
    },
    TransferOffered(JsAttachment<'a>),
    TransferCancelled {
        handle: EventHandle,
    },
    TransferFailed {
        handle: EventHandle,
        reason: u16,
        detail: &'a str,
    },
    LinkUp {
        link: u32,
        gateway: &'a str,
    },
    GoAway {
        link: u32,
        deadline_ms: u128,
    },
    LinkDown {
        link: Option<u32>,
        gateway: &'a str,
        reason: u16,
        detail: &'a str,
        retrying: bool,
        not_listening: bool,
    },
    Away {
        handle: EventHandle,
    },
    Back {
        handle: EventHandle,
        silence_ms: u128,
    },
    ClientLag {
        handle: EventHandle,
        delay_ms: u128,
        bytes_per_second: u32,
    },
    LinkLag {
        link: u32,
        delay_ms: u128,
    },
    Members {
        id: u64,
        channel: &'a str,
        members: Vec<JsMember<'a>>,
        is_last: bool,
    },
    MemberJoined {
        id: u64,
        channel: &'a str,
        member: JsMember<'a>,
    },
    MemberLeft {
        id: u64,
        channel: &'a str,
        user: &'a str,
    },
    PresenceFailed {
        id: u64,
        channel: &'a str,
        link: u32,
        detail: &'a str,
    },
}

#[derive(Serialize)]
struct JsMember<'a> {
    user: &'a str,
    data: &'a str,
}

impl<'a> From<&'a Member> for JsMember<'a> {
    fn from(member: &'a Member) -> Self {
        Self { user: &member.user, data: &member.data }
    }
}

#[derive(Serialize)]
struct JsAttachment<'a> {
    handle: EventHandle,
    cause: &'a str,
    user: &'a str,
    route: &'a str,
    instance: &'a str,
    address: String,
    data: &'a str,
    state: &'a Bytes,
    login_time_ms: u64,
    source: &'a str,
}

/// Writes `first`, and as many of the events that wait behind it as fill a chunk. The chunk's first
/// byte says whether it has all of them, which lets a tick stop reading while more keep coming.
pub(crate) fn write_chunk(first: Event, backend: &mut Backend) -> postcard::Result<Vec<u8>> {
    let mut chunk = write(&first, vec![0])?;
    let mut left_over = None;
    for event in backend.events() {
        // A shutdown gives back each transferred client that the user has not seen. Only a chunk's
        // first event is sure to be seen, so such a client begins the next chunk.
        let is_transfer = matches!(&event, Event::Attached(it) if it.cause == Cause::Transfer);
        if is_transfer || chunk.len() >= CHUNK_BYTES {
            left_over = Some(event);
            break;
        }
        chunk = write(&event, chunk)?;
    }
    chunk[0] = u8::from(left_over.is_none());
    if let Some(event) = left_over {
        backend.put_back(event);
    }
    Ok(chunk)
}

fn write(event: &Event, chunk: Vec<u8>) -> postcard::Result<Vec<u8>> {
    let event = match event {
        Event::Message { handle, kind, payload } => JsEvent::Message {
            handle: EventHandle(*handle),
            kind: *kind,
            payload: Bytes::new(payload),
        },
        Event::Attached(client) => JsEvent::Attached(attachment(client)),
        Event::Detached { handle, reason, origin, .. } => JsEvent::Detached {
            handle: EventHandle(*handle),
            reason: reason.code(),
            origin: if *origin == Origin::Gateway { "gateway" } else { "sdk" },
        },
        Event::TransferOffered(client) => JsEvent::TransferOffered(attachment(client)),
        Event::TransferCancelled { handle, .. } => {
            JsEvent::TransferCancelled { handle: EventHandle(*handle) }
        }
        Event::TransferFailed { handle, reason, detail, .. } => {
            JsEvent::TransferFailed { handle: EventHandle(*handle), reason: reason.code(), detail }
        }
        Event::LinkUp { link, gateway, .. } => JsEvent::LinkUp { link: link.number(), gateway },
        Event::GoAway { link, deadline, .. } => {
            JsEvent::GoAway { link: link.number(), deadline_ms: deadline.as_millis() }
        }
        Event::LinkDown { link, gateway, reason, detail, retrying, not_listening, .. } => {
            JsEvent::LinkDown {
                link: link.map(LinkId::number),
                gateway,
                reason: reason.code(),
                detail,
                retrying: *retrying,
                not_listening: *not_listening,
            }
        }
        Event::Away { handle, .. } => JsEvent::Away { handle: EventHandle(*handle) },
        Event::Back { handle, silence, .. } => {
            JsEvent::Back { handle: EventHandle(*handle), silence_ms: silence.as_millis() }
        }
        Event::ClientLag { handle, delay, bytes_per_second, .. } => JsEvent::ClientLag {
            handle: EventHandle(*handle),
            delay_ms: delay.as_millis(),
            bytes_per_second: *bytes_per_second,
        },
        Event::LinkLag { link, delay, .. } => {
            JsEvent::LinkLag { link: link.number(), delay_ms: delay.as_millis() }
        }
        Event::Members { id, channel, members, is_last, .. } => JsEvent::Members {
            id: id.number(),
            channel,
            members: members.iter().map(JsMember::from).collect(),
            is_last: *is_last,
        },
        Event::MemberJoined { id, channel, member, .. } => {
            JsEvent::MemberJoined { id: id.number(), channel, member: member.as_ref().into() }
        }
        Event::MemberLeft { id, channel, user, .. } => {
            JsEvent::MemberLeft { id: id.number(), channel, user }
        }
        Event::PresenceFailed { id, channel, link, detail, .. } => {
            JsEvent::PresenceFailed { id: id.number(), channel, link: link.number(), detail }
        }
        // The Rust SDK has gained an event that this list lacks.
        _ => return Err(postcard::Error::NotYetImplemented),
    };
    postcard::to_extend(&event, chunk)
}

fn attachment(client: &Attachment) -> JsAttachment<'_> {
    JsAttachment {
        handle: EventHandle(client.handle),
        cause: match client.cause {
            Cause::Transfer => "transfer",
            Cause::Reattach => "reattach",
            _ => "login",
        },
        user: &client.user,
        route: &client.route,
        instance: &client.instance,
        address: client.address.to_string(),
        data: &client.data,
        state: Bytes::new(&client.state),
        login_time_ms: client.login_time_ms,
        source: &client.source,
    }
}
