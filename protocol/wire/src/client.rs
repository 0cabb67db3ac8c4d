//! Frames between a client and the gateway.
//!
//! `encode` appends a frame with its length. `decode` takes one without its length, as
//! [`Inbound`](crate::Inbound) gives it.

use crate::codec::{DecodeError, Reader, Writer};
use crate::control::{CLOSE, GO_AWAY, GREETING, HEARTBEAT, MESSAGE};
use crate::session::{ACK, Ack, SEEK, SESSION, SessionRequest, SessionTerms, write_seek};
use crate::{Close, GoAway, Reason, Terms, capability};

const ROUTE_UP: u8 = 0x05;
const ROUTE_DOWN: u8 = 0x06;
const TRANSFERRED: u8 = 0x07;

/// The most routes that a client can have.
pub const MAX_ROUTES: usize = 16;

/// A frame that a client sends.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum FromClient<'a> {
    /// Proof of life.
    Heartbeat,
    /// The first frame.
    Hello {
        /// The capability bits that the client has.
        capabilities: u64,
        /// A JWT from the login service.
        token: &'a str,
    },
    /// The first frame, from a client that offers streams.
    SessionHello {
        /// The capability bits that the client has.
        capabilities: u64,
        /// A JWT from the login service, or nothing in a resume.
        token: &'a str,
        /// The session that it wants.
        request: SessionRequest<'a>,
    },
    /// How much of the gateway's stream has arrived.
    Ack(Ack),
    /// The next stream frame on this connection starts at this position.
    Seek(u64),
    /// The client leaves.
    Close(Close<'a>),
    /// A message for the backend on one route.
    Message {
        /// An index into the routes of the `Welcome`.
        route: u8,
        /// The game's number for this kind of message.
        kind: u32,
        /// Opaque to the gateway.
        payload: &'a [u8],
    },
}

impl<'a> FromClient<'a> {
    /// Appends the frame to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Heartbeat => Writer::begin(out, HEARTBEAT),
            Self::Hello { capabilities, token } => {
                Writer::begin(out, GREETING).number(capabilities).text(token)
            }
            Self::SessionHello { capabilities, token, request } => {
                request.write(Writer::begin(out, GREETING).number(capabilities).text(token))
            }
            Self::Ack(ack) => ack.write(out),
            Self::Seek(position) => write_seek(out, position),
            Self::Close(close) => close.write(out),
            Self::Message { route, kind, payload } => {
                Writer::begin(out, MESSAGE).number(route).number(kind).raw(payload)
            }
        }
        .end();
    }

    /// Reads one frame.
    #[inline]
    pub fn decode(frame: &'a [u8]) -> Result<Self, DecodeError> {
        let mut body = Reader(frame);
        Ok(match body.byte("type")? {
            HEARTBEAT => Self::Heartbeat,
            GREETING => Self::read_hello(&mut body)?,
            ACK => Self::Ack(Ack::read(&mut body)?),
            SEEK => Self::Seek(body.number("position")?),
            CLOSE => Self::Close(Close::read(&mut body)?),
            MESSAGE => Self::Message {
                route: body.number("route")?,
                kind: body.number("kind")?,
                payload: body.0,
            },
            other => return Err(DecodeError::UnknownType(other)),
        })
    }

    fn read_hello(body: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let capabilities = body.number("capabilities")?;
        let token = body.text("token")?;
        if capabilities & capability::STREAMS == 0 || body.0.is_empty() {
            return Ok(Self::Hello { capabilities, token });
        }
        Ok(Self::SessionHello { capabilities, token, request: SessionRequest::read(body)? })
    }
}

/// Written by hand to keep the token out of logs.
impl std::fmt::Debug for FromClient<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Heartbeat => f.write_str("Heartbeat"),
            Self::Hello { capabilities, .. } | Self::SessionHello { capabilities, .. } => {
                write!(f, "Hello({capabilities:#x}, ..)")
            }
            Self::Ack(ack) => ack.fmt(f),
            Self::Seek(position) => write!(f, "Seek({position})"),
            Self::Close(close) => close.fmt(f),
            Self::Message { route, kind, payload } => {
                write!(f, "Message({route}, {kind}, {payload:?})")
            }
        }
    }
}

/// One of a client's routes at login.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Route<'a> {
    /// The name from the token, such as `world`.
    pub name: &'a str,
    /// Whether its backend is linked.
    pub up: bool,
}

/// A frame that a client receives.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToClient<'a> {
    /// Proof of life.
    Heartbeat,
    /// The login succeeded.
    Welcome {
        /// What the gateway asks of the client.
        terms: Terms,
        /// The token's `sub`.
        user: &'a str,
        /// A route's number is its index here.
        routes: Vec<Route<'a>>,
    },
    /// Follows the `Welcome` of a session that has streams.
    Session(SessionTerms<'a>),
    /// How much of the client's stream has arrived.
    Ack(Ack),
    /// The next stream frame on this connection starts at this position.
    Seek(u64),
    /// The gateway ends the connection.
    Close(Close<'a>),
    /// The gateway will end the connection.
    GoAway(GoAway),
    /// A message from a backend.
    Message {
        /// The game's number for this kind of message.
        kind: u32,
        /// Opaque to the gateway.
        payload: &'a [u8],
    },
    /// The route's backend has the client again, as a new attachment.
    RouteUp {
        /// The route's number.
        route: u8,
    },
    /// The route has no backend. Messages for it are dropped until it is up again.
    RouteDown {
        /// The route's number.
        route: u8,
        /// Why.
        reason: Reason,
    },
    /// The route moved to another backend at this point in the stream.
    Transferred {
        /// The route's number.
        route: u8,
    },
    /// A frame type from a later version, to be skipped.
    Unknown(u8),
}

impl<'a> ToClient<'a> {
    /// Appends the frame to `out`.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Heartbeat => Writer::begin(out, HEARTBEAT),
            Self::Welcome { terms, user, ref routes } => {
                let head = terms.write(out).text(user).number(routes.len() as u64);
                routes.iter().fold(head, |frame, route| frame.text(route.name).number(route.up))
            }
            Self::Session(terms) => terms.write(out),
            Self::Ack(ack) => ack.write(out),
            Self::Seek(position) => write_seek(out, position),
            Self::Close(close) => close.write(out),
            Self::GoAway(notice) => notice.write(out),
            Self::Message { kind, payload } => {
                Writer::begin(out, MESSAGE).number(kind).raw(payload)
            }
            Self::RouteUp { route } => Writer::begin(out, ROUTE_UP).number(route),
            Self::RouteDown { route, reason } => {
                Writer::begin(out, ROUTE_DOWN).number(route).reason(reason)
            }
            Self::Transferred { route } => Writer::begin(out, TRANSFERRED).number(route),
            Self::Unknown(frame_type) => Writer::begin(out, frame_type),
        }
        .end();
    }

    /// Reads one frame.
    #[inline]
    pub fn decode(frame: &'a [u8]) -> Result<Self, DecodeError> {
        let mut body = Reader(frame);
        match body.byte("type")? {
            MESSAGE => Ok(Self::Message { kind: body.number("kind")?, payload: body.0 }),
            other => Self::decode_control(other, body),
        }
    }

    /// The kind and payload, if `frame` is a well-formed `Message`. Unlike a `ToClient`, they fit
    /// in registers, which makes a client's read loop several times faster.
    #[inline(always)]
    pub fn decode_message(frame: &[u8]) -> Option<(u32, &[u8])> {
        let mut body = match frame {
            [MESSAGE, kind @ ..0x80, payload @ ..] => return Some(((*kind).into(), payload)),
            [MESSAGE, rest @ ..] => Reader(rest),
            _ => return None,
        };
        Some((body.number("kind").ok()?, body.0))
    }

    fn decode_control(frame_type: u8, mut body: Reader<'a>) -> Result<Self, DecodeError> {
        Ok(match frame_type {
            HEARTBEAT => Self::Heartbeat,
            GREETING => Self::Welcome {
                terms: Terms::read(&mut body)?,
                user: body.text("user")?,
                routes: read_routes(&mut body)?,
            },
            SESSION => Self::Session(SessionTerms::read(&mut body)?),
            ACK => Self::Ack(Ack::read(&mut body)?),
            SEEK => Self::Seek(body.number("position")?),
            CLOSE => Self::Close(Close::read(&mut body)?),
            GO_AWAY => Self::GoAway(GoAway::read(&mut body)?),
            ROUTE_UP => Self::RouteUp { route: body.number("route")? },
            ROUTE_DOWN => Self::RouteDown { route: body.number("route")?, reason: body.reason()? },
            TRANSFERRED => Self::Transferred { route: body.number("route")? },
            other => Self::Unknown(other),
        })
    }
}

fn read_routes<'a>(body: &mut Reader<'a>) -> Result<Vec<Route<'a>>, DecodeError> {
    let count: usize = body.number("route count")?;
    if count > MAX_ROUTES {
        return Err(DecodeError::Invalid("route count"));
    }
    (0..count)
        .map(|_| Ok(Route { name: body.text("route name")?, up: body.number::<u64>("up")? != 0 }))
        .collect()
}
