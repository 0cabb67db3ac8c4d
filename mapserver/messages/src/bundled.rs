//! The messages that the bundled game adds through its rules.

use crate::codec::{DecodeError, Reader, Writer};
use crate::to_server::read_speech;
use crate::{FIRST_GAME_KIND, MAX_NAME_BYTES};

const SHOUT: u32 = FIRST_GAME_KIND;
const GET_TOTALS: u32 = FIRST_GAME_KIND + 1;
const SHOUTED: u32 = FIRST_GAME_KIND + 2;
const SCORE: u32 = FIRST_GAME_KIND + 3;
const TOTALS: u32 = FIRST_GAME_KIND + 4;

/// A message of the bundled game.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Bundled<'a> {
    /// From a client: speaks to every player on every map.
    Shout(&'a str),
    /// From a client: asks for [`Bundled::Totals`].
    GetTotals,
    /// The player `name` shouted `text`.
    #[non_exhaustive]
    Shouted { name: &'a str, text: &'a str },
    /// The player's own `points`, `kills` and `deaths`, sent on entering and on each change.
    #[non_exhaustive]
    Score { points: u32, kills: u32, deaths: u32 },
    /// The `players` on the map, the `link_bytes` that it has sent to gateways, and the
    /// `delivered_bytes` of payload that those became.
    #[non_exhaustive]
    Totals { players: u32, link_bytes: u64, delivered_bytes: u64 },
}

impl<'a> Bundled<'a> {
    constructors! {
        shouted = Shouted { name: &'a str, text: &'a str }
        score = Score { points: u32, kills: u32, deaths: u32 }
        totals = Totals { players: u32, link_bytes: u64, delivered_bytes: u64 }
    }

    /// Replaces the contents of `payload` with this message, and returns its kind.
    pub fn encode(&self, payload: &mut Vec<u8>) -> u32 {
        let out = &mut Writer::new(payload);
        let (kind, _) = match *self {
            Self::Shout(text) => (SHOUT, out.text(text)),
            Self::GetTotals => (GET_TOTALS, out),
            Self::Shouted { name, text } => (SHOUTED, out.text(name).text(text)),
            Self::Score { points, kills, deaths } => {
                (SCORE, out.varint(points).varint(kills).varint(deaths))
            }
            Self::Totals { players, link_bytes, delivered_bytes } => {
                (TOTALS, out.varint(players).u64(link_bytes).u64(delivered_bytes))
            }
        };
        kind
    }

    /// Parses a message. Bytes after the last known field are ignored.
    pub fn decode(kind: u32, payload: &'a [u8]) -> Result<Self, DecodeError> {
        let input = &mut Reader::new(payload);
        Ok(match kind {
            SHOUT => Self::Shout(read_speech(input)?),
            GET_TOTALS => Self::GetTotals,
            SHOUTED => {
                Self::Shouted { name: input.text(MAX_NAME_BYTES)?, text: read_speech(input)? }
            }
            SCORE => Self::Score {
                points: input.varint()?,
                kills: input.varint()?,
                deaths: input.varint()?,
            },
            TOTALS => Self::Totals {
                players: input.varint()?,
                link_bytes: input.u64()?,
                delivered_bytes: input.u64()?,
            },
            _ => return Err(DecodeError::UnknownKind(kind)),
        })
    }
}
