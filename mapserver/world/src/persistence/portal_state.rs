//! What a client carries from one map to another through its gateway.
//!
//! The character itself passes through the store. The state tells the target which character to claim,
//! lets it refuse one that it could not load, and says which store and game the source has. Its bytes are
//! the character's record, a [`Stamp`] in the postcard format, the stamp's length as a little-endian `u32`,
//! and [`STAMP_MARK`].

use fangate_map_records::{Identity, Key};
use serde::{Deserialize, Serialize};

use super::logins::character_key;
use crate::character_record::StoredCharacter;

const STAMP_MARK: &[u8; 8] = b"fg-stamp";
/// A longer record does not travel, since a link carries no frame over 64 KiB.
const MAX_CARRIED_BYTES: usize = 32 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Stamp {
    store: i64,
    realm: String,
    game: Option<String>,
    kind: StateKind,
}

/// What the record before a stamp is.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum StateKind {
    /// The character as it is stored.
    Whole,
    /// The record only names the character, since the whole record is too long.
    Name,
    /// The record only names the character, which is in play on the target map. Its client takes it over
    /// there.
    Rejoin,
    /// The record is empty. The client comes from this very map, to log in again.
    Switch,
}

impl Stamp {
    /// Says how the source's store differs from the one that has this identity.
    pub fn check(&self, here: &Identity) -> Result<(), String> {
        if self.store != here.store {
            return Err(
                "the two maps have different stores, so the character would be rolled back; \
                give both the same `store`, and merge the old ones with `fangate store copy`"
                    .into(),
            );
        }
        if self.realm != here.realm {
            let realms = format!("{:?} and {:?}", self.realm, here.realm);
            return Err(format!("the two maps are in different realms, {realms}"));
        }
        if self.game != here.game {
            let names = [&self.game, &here.game].map(|game| game.as_deref().unwrap_or_default());
            return Err(format!(
                "the two maps run different games, {:?} and {:?}",
                names[0], names[1]
            ));
        }
        Ok(())
    }
}

pub(crate) struct PortalState<'a> {
    pub(crate) record: &'a [u8],
    character: StoredCharacter,
    /// This is `None` if the source map writes no stamp, as release 0.2 does not.
    pub(super) stamp: Option<Stamp>,
}

impl<'a> PortalState<'a> {
    pub(super) fn encode(character: &StoredCharacter, identity: &Identity) -> Vec<u8> {
        let bytes = character.encode();
        if bytes.len() <= MAX_CARRIED_BYTES {
            Self::stamp(bytes, StateKind::Whole, identity)
        } else {
            Self::stamp(only_name(&character.continuity.character), StateKind::Name, identity)
        }
    }

    pub(super) fn encode_rejoin(character: &str, identity: &Identity) -> Vec<u8> {
        Self::stamp(only_name(character), StateKind::Rejoin, identity)
    }

    pub(super) fn encode_switch(identity: &Identity) -> Vec<u8> {
        Self::stamp(only_name(""), StateKind::Switch, identity)
    }

    fn stamp(bytes: Vec<u8>, kind: StateKind, identity: &Identity) -> Vec<u8> {
        let Identity { store, realm, game } = identity.clone();
        let stamp = postcard::to_extend(&Stamp { store, realm, game, kind }, Vec::new())
            .expect("a vector has room for any stamp");
        [&bytes[..], &stamp, &(stamp.len() as u32).to_le_bytes(), STAMP_MARK].concat()
    }

    /// Reads a state. The error is the explanation with which to refuse the transfer.
    pub(crate) fn read(state: &'a [u8]) -> Result<Self, String> {
        let mut record = state;
        let mut stamp = None;
        if let Some(marked) = state.strip_suffix(STAMP_MARK) {
            let parts = split_stamp(marked).ok_or("unusable character: its stamp is malformed")?;
            record = parts.0;
            stamp = Some(parts.1);
        }
        let character = StoredCharacter::read(record)
            .map_err(|error| format!("unusable character: {error}"))?;
        Ok(Self { record, character, stamp })
    }

    /// Which of its user's characters it is.
    pub(crate) fn character(&self) -> &str {
        &self.character.continuity.character
    }

    pub(crate) fn key(&self, user: &str) -> Result<Key, String> {
        character_key(user, self.character())
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.stamp.as_ref().is_none_or(|stamp| stamp.kind == StateKind::Whole)
    }

    pub(crate) fn is_switch(&self) -> bool {
        self.stamp.as_ref().is_some_and(|stamp| stamp.kind == StateKind::Switch)
    }

    pub(crate) fn is_rejoin(&self) -> bool {
        self.stamp.as_ref().is_some_and(|stamp| stamp.kind == StateKind::Rejoin)
    }
}

fn only_name(character: &str) -> Vec<u8> {
    let mut record = StoredCharacter::default();
    record.set_character(character);
    record.encode()
}

fn split_stamp(marked: &[u8]) -> Option<(&[u8], Stamp)> {
    let (rest, length) = marked.split_last_chunk()?;
    let (record, stamp) =
        rest.split_at(rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?);
    Some((record, postcard::from_bytes(stamp).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_portal_states() {
        bolero::check!().for_each(|bytes: &[u8]| {
            for state in [bytes, &[bytes, STAMP_MARK].concat()] {
                if let Ok(read) = PortalState::read(state) {
                    assert!(state.starts_with(read.record));
                    assert_eq!(StoredCharacter::read(&read.character.encode()), Ok(read.character));
                }
            }
        });
    }
}
