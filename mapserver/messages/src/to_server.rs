//! What a client may ask of the map server.

use glam::Vec3;

use crate::codec::{DecodeError, Reader, Writer};
use crate::selection::{
    MAX_CHARACTER_ID_BYTES, MAX_OPTIONS_BYTES, MAX_SELECTION_TEXT_BYTES, bytes_within,
};
use crate::{Moment, Motion};

/// The longest line of speech, in bytes.
pub const MAX_SPEECH_BYTES: usize = 256;

/// Shorter aims have no usable direction.
const MIN_AIM_LENGTH: f32 = 1e-3;

/// A message from a client. None of them names a target.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum ToServer<'a> {
    /// Sent ten times a second while the player moves or turns, and once on stopping.
    Move {
        /// The epoch of the last welcome or correction that the client received.
        epoch: u8,
        /// Where the player is now.
        motion: Motion,
    },
    /// Starts a skill.
    Cast {
        /// The skill's place in the catalog.
        skill: u16,
        /// A direction, of any length but zero.
        aim: Vec3,
    },
    /// A [`Self::Move`] that says when it was made. Send it only if the catalog has `max_rewind`.
    TimedMove {
        /// The epoch of the last welcome or correction that the client received.
        epoch: u8,
        /// Where the player is now.
        motion: Motion,
        /// The map's tick as it reaches the client, at which the client draws threats.
        newest: Moment,
    },
    /// A [`Self::Cast`] that says what the player saw. Send it only if the catalog has `max_rewind`.
    TimedCast {
        /// The skill's place in the catalog.
        skill: u16,
        /// A direction, of any length but zero.
        aim: Vec3,
        /// The map's tick as it reaches the client, at which the client draws threats.
        newest: Moment,
        /// The tick at which the client draws other creatures.
        drawn: Moment,
    },
    /// Returns the tick of a pong at once, so that the map can measure the round trip. Send it only if
    /// the catalog has `max_rewind`.
    Echo(u32),
    /// Speaks to everyone who sees the player.
    Say(&'a str),
    /// Enters or leaves a vehicle or a camera.
    Use(Usage),
    /// Asks for a pong with the same number.
    Ping(u32),
    /// Asks for the catalog, which is sent once for each welcome.
    GetCatalog,
    /// Logs the character out and logs in again without reconnecting, which leads back to the selection
    /// screen. Send it only after having seen that screen, since an older map counts it as malformed.
    SwitchCharacter,
    /// On the selection screen: enters the world as the character with this id.
    ChooseCharacter(&'a str),
    /// On the selection screen: adds a character.
    CreateCharacter {
        /// The name that players will see.
        name: &'a str,
        /// One of the list's classes, or nothing for the map's default.
        class: &'a str,
        /// Whatever else the game's rules let a player choose, in their own format.
        options: &'a [u8],
    },
    /// On the selection screen: gives a character another name.
    RenameCharacter {
        /// Which character.
        id: &'a str,
        /// The character's new name.
        name: &'a str,
    },
    /// On the selection screen: deletes the character with this id for good.
    DeleteCharacter(&'a str),
    /// Asks for [`Doors`](crate::ToClient::Doors), now and at each change until the next welcome. Send it
    /// only if the catalog has doors, since an older map counts it as malformed.
    WatchDoors,
    /// Asks for the [background](crate::Snapshot), the [short forms](crate::Short) and word of cancelled
    /// casts, until the next welcome. Send it only if the catalog has `view.background`, since an older
    /// map counts it as malformed.
    AcceptBackground,
    /// Asks for the catalog again whenever a reload changes it, until the next welcome. Send it only if the
    /// catalog has `reloads`, since an older map counts it as malformed.
    WatchCatalog,
}

/// What [`ToServer::Use`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Usage {
    /// Leaves the vehicle or camera in use.
    Leave = 0,
    /// Enters the nearest free vehicle within reach.
    Vehicle = 1,
    /// Looks through the nearest free camera within reach.
    Camera = 2,
}

impl<'a> ToServer<'a> {
    /// The kind of [`Self::Move`] and [`Self::TimedMove`].
    pub const MOVE: u32 = 1;
    /// The kind of [`Self::Cast`] and [`Self::TimedCast`].
    pub const CAST: u32 = 2;
    /// The kind of [`Self::Say`].
    pub const SAY: u32 = 3;
    /// The kind of [`Self::Use`].
    pub const USE: u32 = 4;
    /// The kind of [`Self::Ping`].
    pub const PING: u32 = 5;
    /// The kind of [`Self::GetCatalog`].
    pub const GET_CATALOG: u32 = 6;
    /// The kind of [`Self::SwitchCharacter`].
    pub const SWITCH_CHARACTER: u32 = 8;
    /// The kind of [`Self::ChooseCharacter`].
    pub const CHOOSE_CHARACTER: u32 = 9;
    /// The kind of [`Self::CreateCharacter`].
    pub const CREATE_CHARACTER: u32 = 10;
    /// The kind of [`Self::RenameCharacter`].
    pub const RENAME_CHARACTER: u32 = 11;
    /// The kind of [`Self::DeleteCharacter`].
    pub const DELETE_CHARACTER: u32 = 12;
    /// The kind of [`Self::Echo`].
    pub const ECHO: u32 = 13;
    /// The kind of [`Self::AcceptBackground`].
    pub const ACCEPT_BACKGROUND: u32 = 14;
    /// The kind of [`Self::WatchDoors`].
    pub const WATCH_DOORS: u32 = 15;
    /// The kind of [`Self::WatchCatalog`].
    pub const WATCH_CATALOG: u32 = 60;

    /// Replaces the contents of `payload` with this message, and returns its kind.
    pub fn encode(&self, payload: &mut Vec<u8>) -> u32 {
        let out = &mut Writer::new(payload);
        let (kind, _) = match *self {
            Self::Move { epoch, motion } => (Self::MOVE, write_motion(motion, out.u8(epoch))),
            Self::TimedMove { epoch, motion, newest } => {
                (Self::MOVE, newest.write(write_motion(motion, out.u8(epoch))))
            }
            Self::TimedCast { skill, aim, newest, drawn } => {
                (Self::CAST, drawn.write(newest.write(out.varint(skill).vec3(aim))))
            }
            Self::Echo(tick) => (Self::ECHO, out.u32(tick)),
            Self::Cast { skill, aim } => (Self::CAST, out.varint(skill).vec3(aim)),
            Self::Say(text) => (Self::SAY, out.text(text)),
            Self::Use(usage) => (Self::USE, out.u8(usage as u8)),
            Self::Ping(nonce) => (Self::PING, out.u32(nonce)),
            Self::GetCatalog => (Self::GET_CATALOG, out),
            Self::AcceptBackground => (Self::ACCEPT_BACKGROUND, out),
            Self::WatchCatalog => (Self::WATCH_CATALOG, out),
            Self::WatchDoors => (Self::WATCH_DOORS, out),
            Self::SwitchCharacter => (Self::SWITCH_CHARACTER, out),
            Self::ChooseCharacter(id) => (Self::CHOOSE_CHARACTER, out.text(id)),
            Self::CreateCharacter { name, class, options } => {
                (Self::CREATE_CHARACTER, out.text(name).text(class).bytes(options))
            }
            Self::RenameCharacter { id, name } => (Self::RENAME_CHARACTER, out.text(id).text(name)),
            Self::DeleteCharacter(id) => (Self::DELETE_CHARACTER, out.text(id)),
        };
        kind
    }

    /// Parses a message. Every float in the result is finite, and an aim has a direction.
    #[inline]
    pub fn decode(kind: u32, payload: &'a [u8]) -> Result<Self, DecodeError> {
        let input = &mut Reader::new(payload);
        Ok(match kind {
            Self::MOVE => {
                let epoch = input.u8()?;
                let motion = read_motion(input)?;
                match Moment::read(input) {
                    Ok(newest) => Self::TimedMove { epoch, motion, newest },
                    Err(_) => Self::Move { epoch, motion },
                }
            }
            Self::CAST => {
                let skill = input.index()?;
                let aim = read_aim(input)?;
                match (Moment::read(input), Moment::read(input)) {
                    (Ok(newest), Ok(drawn)) => Self::TimedCast { skill, aim, newest, drawn },
                    _ => Self::Cast { skill, aim },
                }
            }
            Self::ECHO => Self::Echo(input.u32()?),
            Self::SAY => Self::Say(read_speech(input)?),
            Self::USE => Self::Use(match input.u8()? {
                0 => Usage::Leave,
                1 => Usage::Vehicle,
                2 => Usage::Camera,
                _ => return Err(DecodeError::BadField("usage")),
            }),
            Self::PING => Self::Ping(input.u32()?),
            Self::GET_CATALOG => Self::GetCatalog,
            Self::ACCEPT_BACKGROUND => Self::AcceptBackground,
            Self::WATCH_CATALOG => Self::WatchCatalog,
            Self::WATCH_DOORS => Self::WatchDoors,
            Self::SWITCH_CHARACTER => Self::SwitchCharacter,
            Self::CHOOSE_CHARACTER => Self::ChooseCharacter(input.text(MAX_CHARACTER_ID_BYTES)?),
            Self::CREATE_CHARACTER => Self::CreateCharacter {
                name: input.text(MAX_SELECTION_TEXT_BYTES)?,
                class: input.text(MAX_SELECTION_TEXT_BYTES)?,
                options: bytes_within(input, MAX_OPTIONS_BYTES, "options")?,
            },
            Self::RENAME_CHARACTER => Self::RenameCharacter {
                id: input.text(MAX_CHARACTER_ID_BYTES)?,
                name: input.text(MAX_SELECTION_TEXT_BYTES)?,
            },
            Self::DELETE_CHARACTER => Self::DeleteCharacter(input.text(MAX_CHARACTER_ID_BYTES)?),
            _ => return Err(DecodeError::UnknownKind(kind)),
        })
    }
}

fn write_motion<'w, 'p>(motion: Motion, out: &'w mut Writer<'p>) -> &'w mut Writer<'p> {
    out.vec3(motion.position).f32(motion.heading).f32(motion.speed).f32(motion.facing)
}

#[inline]
fn read_motion(input: &mut Reader) -> Result<Motion, DecodeError> {
    let position = input.vec3()?;
    Ok(Motion { position, heading: input.f32()?, speed: input.f32()?, facing: input.f32()? })
}

fn read_aim(input: &mut Reader) -> Result<Vec3, DecodeError> {
    let aim = input.vec3()?;
    if aim.length() < MIN_AIM_LENGTH { Err(DecodeError::BadField("aim")) } else { Ok(aim) }
}

/// Control characters are refused so that no listener's terminal or log can be steered.
pub(crate) fn read_speech<'a>(input: &mut Reader<'a>) -> Result<&'a str, DecodeError> {
    let text = input.text(MAX_SPEECH_BYTES)?;
    if text.is_empty() || text.contains(char::is_control) {
        return Err(DecodeError::BadField("text"));
    }
    Ok(text)
}
