//! A character as bytes that outlive its map: the state that it takes through a portal, and that
//! the store keeps.
//!
//! The bytes are a version, then [`CharacterRecord`] and the further parts in the [postcard] format.
//! A map cannot tell which release will read them, so there is one form, which every release reads.
//!
//! Postcard has no field names: **each part's fields, their order and their types are fixed.** To add
//! data, append a further postcard struct, and give it a default for bytes that end before it. A
//! reader carries what follows the parts that it knows, and writes it back unchanged. Raising the
//! version makes every earlier release refuse the character.
//!
//! [postcard]: https://postcard.jamesmunns.com/wire-format

use std::any::Any;

use fangate_map_messages::MAX_NAME_BYTES;
use fangate_map_messages::codec::MAX_FLOAT;
use serde::{Deserialize, Serialize};

const VERSION: u8 = 1;

/// What the rules keep for a creature, with its type hidden. It is made when first needed, so a
/// creature that meets no rule costs nothing.
pub(crate) type RulesState = Option<Box<dyn Any + Send>>;

/// The first part of a stored character. It holds names instead of indices, because two maps may
/// have different content, and ticks left instead of ticks, because their clocks differ.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CharacterRecord {
    /// Whether `arrival_point` applies. Otherwise the character arrives where new ones start.
    pub has_arrival_point: bool,
    /// The height is written as 0, and is not read.
    pub arrival_point: [f32; 3],
    pub faction: String,
    pub health: u32,
    pub ammo: u32,
    /// Ticks until the speech limit is fully recovered. Without it, a portal would lift the limit.
    pub speech_recovery_ticks: u32,
    /// Skills that are not ready.
    pub cooldowns: Vec<Countdown>,
    pub statuses: Vec<Countdown>,
    /// What [`Rules::save`](crate::Rules::save) returned.
    #[serde(with = "serde_bytes")]
    pub rules_bytes: Vec<u8>,
}

/// A cooldown or a status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Countdown {
    pub name: String,
    pub ticks_left: u32,
}

/// Why bytes are not a character.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum RecordError {
    #[error("its record is cut short")]
    Truncated,
    #[error("its record has version {0}, but this map reads version {VERSION}")]
    Version(u8),
    #[error("its record is malformed: {0}")]
    Malformed(postcard::Error),
    #[error("its point of arrival is not within {MAX_FLOAT} m")]
    ArrivalPoint,
    #[error("its record has a name of more than {MAX_NAME_BYTES} bytes")]
    LongName,
    #[error("this map's rules refuse its state, which has version {0}")]
    Rules(u32),
    #[error("this map's rules refuse its state, which has version {0}: {1}")]
    Unreadable(u32, String),
    #[error(transparent)]
    Drops(#[from] crate::json_form::DroppedField),
    #[error("this map's rules panicked while they loaded its state")]
    RulesPanicked,
    #[error("its record has been erased")]
    Gone,
}

impl CharacterRecord {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, vec![VERSION]).expect("a vector has room for any record")
    }

    /// The record, and the bytes that follow it.
    fn take(bytes: &[u8]) -> Result<(Self, &[u8]), RecordError> {
        let (&version, fields) = bytes.split_first().ok_or(RecordError::Truncated)?;
        if version != VERSION {
            return Err(RecordError::Version(version));
        }
        let (record, later_parts): (Self, _) = match postcard::take_from_bytes(fields) {
            Ok(parts) => parts,
            Err(postcard::Error::DeserializeUnexpectedEnd) => return Err(RecordError::Truncated),
            Err(error) => return Err(RecordError::Malformed(error)),
        };
        if !record.arrival_point.iter().all(|coordinate| coordinate.abs() <= MAX_FLOAT) {
            return Err(RecordError::ArrivalPoint);
        }
        let countdowns = record.cooldowns.iter().chain(&record.statuses);
        let longest_name = countdowns.map(|countdown| countdown.name.len()).max().unwrap_or(0);
        if longest_name.max(record.faction.len()) > MAX_NAME_BYTES {
            return Err(RecordError::LongName);
        }
        Ok((record, later_parts))
    }
}

/// The second part of the bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// The name of the character's archetype, if it comes from a map that has classes.
    pub class: Option<String>,
    /// The character's name, or `None` if it is shown under its user's.
    pub name: Option<String>,
}

/// The third part of the bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Continuity {
    /// Which of its user's characters it is.
    pub character: String,
    /// What [`Rules::version`](crate::Rules::version) returned.
    pub rules_version: u32,
    /// The character's position and facing, unless it is on its way through a portal.
    pub spot: Option<([f32; 3], f32)>,
}

/// The fourth part of the bytes: when and where they were written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Circumstances {
    /// In milliseconds since 1970, or 0 if that is not known. Cooldowns run on from this moment.
    pub saved_at_ms: u64,
    /// Which run of its instance the character stood in, or 0 on a map that is not instanced.
    pub instance_run: u32,
    /// Whether the character already stood where no way led out, as in a prison. A character that
    /// has been shut in only since, by new walls, is moved out when it returns.
    pub was_shut_in: bool,
    /// Whether the character was a corpse. The other parts have it as it respawns, so
    /// [`Rules::respawn`](crate::Rules::respawn) is due when it returns.
    #[serde(default)]
    pub awaits_respawn_hook: bool,
}

/// A character's bytes, read. As JSON it is what an operator exports and imports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredCharacter {
    #[serde(flatten)]
    pub(crate) record: CharacterRecord,
    #[serde(flatten)]
    pub(crate) identity: Identity,
    #[serde(flatten)]
    pub(crate) continuity: Continuity,
    #[serde(default)]
    pub(crate) circumstances: Circumstances,
    /// The parts that a later release has added.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) later_parts: Vec<u8>,
}

impl StoredCharacter {
    /// The bytes that the store keeps.
    pub fn encode(&self) -> Vec<u8> {
        let further_parts = (&self.identity, &self.continuity, &self.circumstances);
        let mut bytes = postcard::to_extend(&further_parts, self.record.encode())
            .expect("a vector has room for any record");
        bytes.extend_from_slice(&self.later_parts);
        bytes
    }

    /// Reads a record, or says why it cannot.
    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        Self::read(bytes).map_err(|error| error.to_string())
    }

    /// What [`Rules::save`](crate::Rules::save) returned.
    pub fn rules_bytes(&self) -> &[u8] {
        &self.record.rules_bytes
    }

    /// A few words for an operator.
    pub fn summary(&self) -> String {
        let CharacterRecord { faction, health, rules_bytes, .. } = &self.record;
        let spot = self.continuity.spot.map_or("arriving".into(), |(at, _)| format!("at {at:.0?}"));
        let version = self.continuity.rules_version;
        let length = rules_bytes.len();
        format!(
            "{spot}, faction {faction:?}, health {health}, {length} bytes of rules version {version}"
        )
    }

    /// Whether the character was made on the selection screen and has never been in a world, where
    /// it would have been given a faction and health.
    pub(crate) fn is_unplayed(&self) -> bool {
        self.record.faction.is_empty() && self.record.health == 0
    }

    /// Makes it this one of its user's characters.
    pub fn set_character(&mut self, character: &str) {
        character.clone_into(&mut self.continuity.character);
    }

    pub(crate) fn read(bytes: &[u8]) -> Result<Self, RecordError> {
        let (record, rest) = CharacterRecord::take(bytes)?;
        let (identity, rest) = take_part::<Identity>(rest)?;
        let (continuity, rest) = take_part::<Continuity>(rest)?;
        let (circumstances, later_parts) = take_part::<Circumstances>(rest)?;
        let is_within = |(position, facing): ([f32; 3], f32)| {
            position.iter().chain([&facing]).all(|number| number.abs() <= MAX_FLOAT)
        };
        if !continuity.spot.is_none_or(is_within) {
            return Err(RecordError::ArrivalPoint);
        }
        Ok(Self { record, identity, continuity, circumstances, later_parts: later_parts.into() })
    }
}

fn take_part<T: Default + serde::de::DeserializeOwned>(
    bytes: &[u8],
) -> Result<(T, &[u8]), RecordError> {
    if bytes.is_empty() {
        return Ok((T::default(), bytes));
    }
    postcard::take_from_bytes(bytes).map_err(RecordError::Malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BYTES: &[u8] = b"\x01\x01\0\0\xf0\x41\0\0\x20\x42\0\0\0\0\x03red\xa0\x06\x1d\x05\
        \x01\x07war_cry\xf8\x08\x01\x04fury\xb0\x02\x03\x07\x01\x00";

    fn decode(bytes: &[u8]) -> Result<CharacterRecord, RecordError> {
        CharacterRecord::take(bytes).map(|(record, _)| record)
    }

    fn example() -> CharacterRecord {
        CharacterRecord {
            has_arrival_point: true,
            arrival_point: [30.0, 40.0, 0.0],
            faction: "red".into(),
            health: 800,
            ammo: 29,
            speech_recovery_ticks: 5,
            cooldowns: vec![Countdown { name: "war_cry".into(), ticks_left: 1144 }],
            statuses: vec![Countdown { name: "fury".into(), ticks_left: 304 }],
            rules_bytes: vec![7, 1, 0],
        }
    }

    #[test]
    fn the_bytes_of_the_first_part_are_fixed() {
        assert_eq!(example().encode(), BYTES);
        assert_eq!(decode(&[BYTES, b"later"].concat()), Ok(example()));
    }

    #[test]
    fn the_later_parts_are_fixed_too() {
        let identity = Identity { class: Some("mage".into()), name: None };
        let continuity = Continuity {
            character: "b".into(),
            rules_version: 2,
            spot: Some(([1.0, 2.0, 0.0], 0.0)),
        };
        let circumstances = Circumstances {
            saved_at_ms: 300,
            instance_run: 7,
            was_shut_in: true,
            awaits_respawn_hook: false,
        };
        let later_parts = b"later".to_vec();
        let stored =
            StoredCharacter { record: example(), identity, continuity, circumstances, later_parts };
        let tail =
            b"\x01\x04mage\0\x01b\x02\x01\0\0\x80\x3f\0\0\0\x40\0\0\0\0\0\0\0\0\xac\x02\x07\x01\0later";
        assert_eq!(stored.encode(), [BYTES, tail].concat());
        assert_eq!(StoredCharacter::read(&[BYTES, tail].concat()), Ok(stored));
    }

    #[test]
    fn parts_that_are_absent_have_their_defaults() {
        let stored = StoredCharacter::read(BYTES).unwrap();
        assert_eq!(stored.record, example());
        assert_eq!(stored.identity, Identity::default());
        assert_eq!(stored.continuity, Continuity::default());
        assert_eq!(stored.circumstances, Circumstances::default());
    }

    #[test]
    fn a_bad_record_is_refused_with_its_cause() {
        let error = |bytes: &[u8]| decode(bytes).unwrap_err();
        for end in 0..BYTES.len() {
            assert_eq!(error(&BYTES[..end]), RecordError::Truncated);
        }
        assert_eq!(error(&[&[2], &BYTES[1..]].concat()), RecordError::Version(2));
        assert!(matches!(error(&[&[1, 9], &BYTES[2..]].concat()), RecordError::Malformed(_)));
        let lost = CharacterRecord { arrival_point: [f32::NAN, 0.0, 0.0], ..example() };
        assert_eq!(error(&lost.encode()), RecordError::ArrivalPoint);
        let wordy = CharacterRecord { faction: "x".repeat(33), ..example() };
        assert_eq!(error(&wordy.encode()), RecordError::LongName);
    }
}
