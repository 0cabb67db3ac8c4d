//! What a backend sends.

use super::value_change::{FORGET, KEEP};
use super::{Channel, Handles, Message, ValueChange};
use crate::codec::{DecodeError, Reader, Writer};
use crate::control::{CLOSE, GREETING, HEARTBEAT, MESSAGE};
use crate::{Close, Reason};

const MULTICAST: u8 = 0x05;
const KICK: u8 = 0x06;
const KICK_USER: u8 = 0x07;
const TRANSFER: u8 = 0x08;
const ACCEPT_TRANSFER: u8 = 0x09;
const REFUSE_TRANSFER: u8 = 0x0a;
const HURRY: u8 = 0x0b;
const WATCH: u8 = 0x0c;
const UNWATCH: u8 = 0x0d;
// Each of these is followed by its twin for named channels.
const PUBLISH: u8 = 0x10;
const JOIN: u8 = 0x12;
const LEAVE: u8 = 0x14;
const CLOSE_CHANNEL: u8 = 0x16;

const PROBE: u8 = 0x18;

const TAKEOVER_FLAG: u64 = 1;
const CLAIM_FLAG: u64 = 2;
const YIELD_FLAG: u64 = 4;

/// A backend's right to its name, as an authority outside the gateway has granted it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Claim {
    /// Who granted it. Only the epochs of one authority can be compared.
    pub authority: u64,
    /// Higher for each later holder of the name.
    pub epoch: u64,
    /// Whether a link with the same epoch keeps the name. Otherwise that link is taken for one
    /// that this process has lost, and is replaced.
    pub yields_to_equal: bool,
}

impl Claim {
    fn flags(self) -> u64 {
        if self.yields_to_equal { CLAIM_FLAG | YIELD_FLAG } else { CLAIM_FLAG }
    }

    fn read(flags: u64, body: &mut Reader<'_>) -> Result<Option<Self>, DecodeError> {
        if flags & CLAIM_FLAG == 0 {
            return Ok(None);
        }
        Ok(Some(Self {
            authority: body.number("authority")?,
            epoch: body.number("epoch")?,
            yields_to_equal: flags & YIELD_FLAG != 0,
        }))
    }
}

/// A frame that a backend sends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FromBackend<'a> {
    /// Proof of life.
    Heartbeat,
    /// The first frame.
    Hello {
        /// The capability bits that the backend has.
        capabilities: u64,
        /// Whether to replace a link that has this name.
        takeover: bool,
        /// The name that tokens route to.
        name: &'a str,
        /// Decides in place of `takeover` against a link with a claim of the same authority.
        claim: Option<Claim>,
    },
    /// The backend leaves.
    Close(Close<'a>),
    /// A message for one client.
    Send {
        /// The client to send to.
        handle: u64,
        /// The message.
        message: Message<'a>,
    },
    /// A message for several clients.
    Multicast {
        /// The clients to send to.
        handles: Handles<'a>,
        /// The message.
        message: Message<'a>,
    },
    /// A message for a channel's members.
    Publish {
        /// The channel.
        channel: Channel<'a>,
        /// A member to leave out.
        except: Option<u64>,
        /// The message.
        message: Message<'a>,
    },
    /// Ends the wait of all that is queued for these clients.
    Hurry {
        /// The clients.
        handles: Handles<'a>,
    },
    /// Adds members to a channel.
    Join {
        /// The channel.
        channel: Channel<'a>,
        /// The new members.
        handles: Handles<'a>,
    },
    /// Removes members from a channel.
    Leave {
        /// The channel.
        channel: Channel<'a>,
        /// The members that go.
        handles: Handles<'a>,
    },
    /// Removes every member from a channel.
    CloseChannel(Channel<'a>),
    /// Asks for a named channel's members, and then for each join and leave.
    Watch {
        /// The backend's number for this watch, which the answers repeat.
        watch: u64,
        /// The channel's name.
        channel: &'a str,
    },
    /// Asks for an `Echo` once the commands before it have been carried out.
    Probe {
        /// A number of the backend's choice.
        probe: u64,
    },
    /// Ends a watch.
    Unwatch {
        /// The watch's number.
        watch: u64,
    },
    /// `Keep` or `Forget`: changes one of a named channel's last values.
    ChangeValue(ValueChange<'a>),
    /// Closes a client's connection.
    Kick {
        /// The client.
        handle: u64,
        /// What the client and its backends are told.
        reason: Reason,
        /// Text for the client.
        detail: &'a str,
    },
    /// Closes a user's connection, whichever backends it is attached to.
    KickUser {
        /// The token's `sub`.
        user: &'a str,
        /// What the client and its backends are told.
        reason: Reason,
        /// Text for the client.
        detail: &'a str,
    },
    /// Asks to move a client's route to another backend.
    Transfer {
        /// The attachment to move.
        handle: u64,
        /// The target: `backend` or `backend/instance`.
        address: &'a str,
        /// Opaque state for the target.
        state: &'a [u8],
    },
    /// Says yes to an offered transfer.
    AcceptTransfer {
        /// The handle from the offer.
        handle: u64,
    },
    /// Says no to an offered transfer.
    RefuseTransfer {
        /// The handle from the offer.
        handle: u64,
        /// Text for the source.
        detail: &'a str,
    },
}

impl<'a> FromBackend<'a> {
    /// Appends the frame to `out`.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Heartbeat => Writer::begin(out, HEARTBEAT),
            Self::Hello { capabilities, takeover, name, claim } => {
                let takeover_flag = if takeover { TAKEOVER_FLAG } else { 0 };
                let flags = takeover_flag | claim.map_or(0, Claim::flags);
                let frame =
                    Writer::begin(out, GREETING).number(capabilities).number(flags).text(name);
                match claim {
                    Some(claim) => frame.number(claim.authority).number(claim.epoch),
                    None => frame,
                }
            }
            Self::Close(close) => close.write(out),
            Self::Send { handle, message } => {
                message.write(Writer::begin(out, MESSAGE).number(handle))
            }
            Self::Multicast { handles, message } => {
                message.write(handles.write(Writer::begin(out, MULTICAST)))
            }
            Self::Publish { channel, except, message } => {
                message.write(channel.begin(out, PUBLISH).number(except.unwrap_or(0)))
            }
            Self::Hurry { handles } => handles.write(Writer::begin(out, HURRY)),
            Self::Join { channel, handles } => handles.write(channel.begin(out, JOIN)),
            Self::Leave { channel, handles } => handles.write(channel.begin(out, LEAVE)),
            Self::CloseChannel(channel) => channel.begin(out, CLOSE_CHANNEL),
            Self::Watch { watch, channel } => Writer::begin(out, WATCH).number(watch).text(channel),
            Self::Probe { probe } => Writer::begin(out, PROBE).number(probe),
            Self::Unwatch { watch } => Writer::begin(out, UNWATCH).number(watch),
            Self::ChangeValue(change) => change.write(out),
            Self::Kick { handle, reason, detail } => {
                Writer::begin(out, KICK).number(handle).reason(reason).detail(detail)
            }
            Self::KickUser { user, reason, detail } => {
                Writer::begin(out, KICK_USER).text(user).reason(reason).detail(detail)
            }
            Self::Transfer { handle, address, state } => {
                Writer::begin(out, TRANSFER).number(handle).text(address).bytes(state)
            }
            Self::AcceptTransfer { handle } => Writer::begin(out, ACCEPT_TRANSFER).number(handle),
            Self::RefuseTransfer { handle, detail } => {
                Writer::begin(out, REFUSE_TRANSFER).number(handle).detail(detail)
            }
        }
        .end();
    }

    /// Reads one frame.
    #[inline]
    pub fn decode(frame: &'a [u8]) -> Result<Self, DecodeError> {
        let body = &mut Reader(frame);
        Ok(match body.byte("type")? {
            HEARTBEAT => Self::Heartbeat,
            GREETING => {
                let capabilities = body.number("capabilities")?;
                let flags: u64 = body.number("flags")?;
                Self::Hello {
                    capabilities,
                    takeover: flags & TAKEOVER_FLAG != 0,
                    name: body.text("name")?,
                    claim: Claim::read(flags, body)?,
                }
            }
            CLOSE => Self::Close(Close::read(body)?),
            MESSAGE => Self::Send { handle: body.number("handle")?, message: Message::read(body)? },
            MULTICAST => {
                Self::Multicast { handles: Handles::read(body)?, message: Message::read(body)? }
            }
            HURRY => Self::Hurry { handles: Handles::read(body)? },
            WATCH => Self::Watch { watch: body.number("watch")?, channel: body.text("channel")? },
            PROBE => Self::Probe { probe: body.number("probe")? },
            UNWATCH => Self::Unwatch { watch: body.number("watch")? },
            frame_type @ (KEEP | FORGET) => Self::ChangeValue(ValueChange::read(frame_type, body)?),
            KICK => Self::Kick {
                handle: body.number("handle")?,
                reason: body.reason()?,
                detail: body.detail()?,
            },
            KICK_USER => Self::KickUser {
                user: body.text("user")?,
                reason: body.reason()?,
                detail: body.detail()?,
            },
            TRANSFER => Self::Transfer {
                handle: body.number("handle")?,
                address: body.text("address")?,
                state: body.bytes("state")?,
            },
            ACCEPT_TRANSFER => Self::AcceptTransfer { handle: body.number("handle")? },
            REFUSE_TRANSFER => {
                Self::RefuseTransfer { handle: body.number("handle")?, detail: body.detail()? }
            }
            other => Self::decode_channel_command(other, body)?,
        })
    }

    #[inline]
    fn decode_channel_command(frame_type: u8, body: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let channel = |body: &mut Reader<'a>| Channel::read(frame_type, body);
        Ok(match frame_type & !1 {
            PUBLISH => Self::Publish {
                channel: channel(body)?,
                except: Some(body.number("except")?).filter(|&handle| handle != 0),
                message: Message::read(body)?,
            },
            JOIN => Self::Join { channel: channel(body)?, handles: Handles::read(body)? },
            LEAVE => Self::Leave { channel: channel(body)?, handles: Handles::read(body)? },
            CLOSE_CHANNEL => Self::CloseChannel(channel(body)?),
            _ => return Err(DecodeError::UnknownType(frame_type)),
        })
    }
}
