//! A character as bytes that outlive its map: the state that it takes through a portal, and that
//! the store keeps.
//!
//! The bytes are a version, then [`CharacterRecord`] in the [postcard] format. A map cannot tell
//! which release will read them, so there is one form, which every release since 0.1 reads.
//!
//! Postcard has no field names: **the record's fields, their order and their types are fixed.** To
//! add data, append a further postcard struct after the record, and give it a default for bytes
//! that end before it. A reader ignores what follows the parts that it knows, and does not pass it
//! on. Raising the version makes every earlier release refuse the character.
//!
//! [postcard]: https://postcard.jamesmunns.com/wire-format

use std::any::Any;
use std::sync::Arc;

use fangate_map_messages::codec::MAX_FLOAT;
use fangate_map_messages::{MAX_NAME_BYTES, MAX_STATUSES};
use glam::{Vec2, Vec3};
use serde::{Deserialize, Serialize};

use crate::content::Content;

const VERSION: u8 = 1;
/// The most bytes that the rules may add.
pub(crate) const MAX_RULES_BYTES: usize = 24 << 10;

/// What the rules keep for a creature, with its type hidden. It is made when first needed, so a
/// creature that meets no rule costs nothing.
pub(crate) type RulesState = Option<Box<dyn Any + Send>>;

/// It holds names, not indices, because two maps may have different content, and ticks left, not
/// ticks, because their clocks differ.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CharacterRecord {
    /// False if the character arrives where new ones start.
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
    /// Its creature, if it comes from a map that has classes.
    pub class: Option<String>,
    /// Absent if it goes by its user.
    pub name: Option<String>,
}

/// The third part of the bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Continuity {
    /// Which of its user's characters it is.
    pub character: String,
    /// What [`Rules::version`](crate::Rules::version) returned.
    pub rules_version: u32,
    /// Its position and facing, unless it is on its way through a portal.
    pub spot: Option<([f32; 3], f32)>,
}

/// A character's bytes, read. As JSON it is what an operator exports and imports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredCharacter {
    #[serde(flatten)]
    pub(crate) record: CharacterRecord,
    #[serde(flatten)]
    pub(crate) identity: Identity,
    #[serde(flatten)]
    pub(crate) continuity: Continuity,
}

impl StoredCharacter {
    /// Parts at the end that hold nothing are left out.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = self.record.encode();
        let has_continuity = self.continuity != Continuity::default();
        if has_continuity || self.identity != Identity::default() {
            bytes = postcard::to_extend(&self.identity, bytes).expect("a vector has room");
        }
        if has_continuity {
            bytes = postcard::to_extend(&self.continuity, bytes).expect("a vector has room");
        }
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

    /// Makes it this one of its user's characters.
    pub fn set_character(&mut self, character: &str) {
        character.clone_into(&mut self.continuity.character);
    }

    pub(crate) fn read(bytes: &[u8]) -> Result<Self, RecordError> {
        let (record, rest) = CharacterRecord::take(bytes)?;
        let (identity, rest) = take_part::<Identity>(rest)?;
        let (continuity, _) = take_part::<Continuity>(rest)?;
        let is_within = |(position, facing): ([f32; 3], f32)| {
            position.iter().chain([&facing]).all(|number| number.abs() <= MAX_FLOAT)
        };
        if !continuity.spot.is_none_or(is_within) {
            return Err(RecordError::ArrivalPoint);
        }
        Ok(Self { record, identity, continuity })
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

/// All that a character starts with, in the terms of this map's content.
pub(crate) struct Newcomer {
    pub archetype: u16,
    /// `None` for its user.
    pub name: Option<String>,
    /// `None` for where new characters start.
    pub position: Option<Vec2>,
    /// Where it stood on this map, and its facing. It overrides `position`.
    pub spot: Option<(Vec3, f32)>,
    /// Which of its user's characters it is.
    pub character: Arc<str>,
    pub rules_state: RulesState,
    /// Present exactly when it came through a portal or from the store.
    pub restored: Option<Box<RestoredCharacter>>,
}

/// The rest of a record, without what this map's content lacks.
pub(crate) struct RestoredCharacter {
    pub faction: Option<u8>,
    pub health: u32,
    pub ammo: u32,
    pub speech_recovery_ticks: u32,
    /// Skills, each with its ticks left.
    pub cooldowns: Vec<(u16, u32)>,
    /// Statuses, each with its ticks left.
    pub statuses: Vec<(u16, u32)>,
}

impl Newcomer {
    /// `load_rules_state` takes the version of the rules' bytes, and those.
    pub fn decode(
        bytes: &[u8],
        content: &Content,
        load_rules_state: impl FnOnce(u32, &[u8]) -> Option<RulesState>,
    ) -> Result<Self, RecordError> {
        let StoredCharacter { record, identity, continuity } = StoredCharacter::read(bytes)?;
        let version = continuity.rules_version;
        let class = identity.class.and_then(|class| content.class_named(&class));
        let archetype = class.unwrap_or(content.map.player);
        let player = content.archetype(archetype);
        let [x, y, _] = record.arrival_point;
        let mut statuses = resolve(&record.statuses, |name| content.status_named(name));
        statuses.truncate(MAX_STATUSES);
        let restored = RestoredCharacter {
            faction: content.faction_named(&record.faction),
            health: record.health.max(1).min(player.health),
            ammo: record.ammo.min(player.ammo),
            speech_recovery_ticks: record.speech_recovery_ticks,
            cooldowns: resolve(&record.cooldowns, |name| content.skill_named(name)),
            statuses,
        };
        Ok(Self {
            archetype,
            name: identity.name,
            position: record.has_arrival_point.then_some(Vec2::new(x, y)),
            spot: continuity.spot.map(|(position, facing)| (position.into(), facing)),
            character: continuity.character.into(),
            rules_state: load_rules_state(version, &record.rules_bytes)
                .ok_or(RecordError::Rules(version))?,
            restored: Some(Box::new(restored)),
        })
    }
}

/// The countdowns whose names are known, by rising index and each once.
fn resolve(countdowns: &[Countdown], index_of: impl Fn(&str) -> Option<u16>) -> Vec<(u16, u32)> {
    let known = countdowns.iter().filter_map(|it| Some((index_of(&it.name)?, it.ticks_left)));
    let mut resolved: Vec<_> = known.collect();
    resolved.sort();
    resolved.dedup_by_key(|(index, _)| *index);
    resolved
}

#[cfg(test)]
mod tests {
    use fangate_map_messages::codec::Writer;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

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

    /// Release 0.1 wrote each field by hand, like this.
    fn encode_as_release_0_1(record: &CharacterRecord) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut out = Writer::new(&mut bytes);
        out.u8(1).u8(record.has_arrival_point.into()).vec3(Vec3::from(record.arrival_point));
        out.text(&record.faction);
        out.varint(record.health).varint(record.ammo).varint(record.speech_recovery_ticks);
        for countdowns in [&record.cooldowns, &record.statuses] {
            out.varint(countdowns.len() as u32);
            for countdown in countdowns {
                out.text(&countdown.name).varint(countdown.ticks_left);
            }
        }
        out.bytes(&record.rules_bytes);
        bytes
    }

    fn countdowns() -> impl Strategy<Value = Vec<Countdown>> {
        let countdown = ("[a-z_]{1,32}", any::<u32>())
            .prop_map(|(name, ticks_left)| Countdown { name, ticks_left });
        prop::collection::vec(countdown, 0..4)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_record_has_the_bytes_that_release_0_1_gave_it(
            has_arrival_point: bool,
            arrival_point in [0.0..16_000_f32, 0.0..16_000_f32, 0.0..1_f32],
            numbers: [u32; 3],
            cooldowns in countdowns(),
            statuses in countdowns(),
            rules_bytes in prop::collection::vec(any::<u8>(), 0..300),
        ) {
            let [health, ammo, speech_recovery_ticks] = numbers;
            let record = CharacterRecord {
                has_arrival_point,
                arrival_point,
                faction: "blue".into(),
                health,
                ammo,
                speech_recovery_ticks,
                cooldowns,
                statuses,
                rules_bytes,
            };
            let released = encode_as_release_0_1(&record);
            prop_assert_eq!(&record.encode(), &released);
            prop_assert_eq!(decode(&released), Ok(record));
        }
    }

    #[test]
    fn the_bytes_of_version_1_are_fixed_and_later_parts_are_ignored() {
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
        let stored = StoredCharacter { record: example(), identity, continuity };
        let tail = b"\x01\x04mage\0\x01b\x02\x01\0\0\x80\x3f\0\0\0\x40\0\0\0\0\0\0\0\0";
        assert_eq!(stored.encode(), [BYTES, tail].concat());
        assert_eq!(StoredCharacter::read(&[BYTES, tail, b"later"].concat()), Ok(stored));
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
