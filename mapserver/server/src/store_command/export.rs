//! A character or a service as JSON, which an operator may edit.
//!
//! Export 1 has the game's state as bytes, in `character.rules_bytes`. Export 2 has it as JSON, in `state`, and
//! can also hold a record that is no character. Both name their record, except as release 0.2 wrote them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fangate_map_world::records::{Contents, Key, MAX_RECORD_BYTES, Name};
use fangate_map_world::{Inspector, SavedState, StoredCharacter, fold_name, parse_json};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::snapshot::Snapshot;

const BYTES_VERSION: u32 = 1;
const STATE_VERSION: u32 = 2;
const RULES_BYTES: &str = "rules_bytes";
/// Release 0.2 wrote no such key.
const CIRCUMSTANCES: &str = "circumstances";
/// An export has this key only if a later release has written the record.
const LATER_PARTS: &str = "later_parts";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Export {
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fingerprint: Option<String>,
    place: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    unique_name: Option<UniqueName>,
    /// By board.
    #[serde(skip_serializing_if = "Option::is_none")]
    scores: Option<BTreeMap<String, i64>>,
    character: StoredCharacter,
}

/// An export of a record that is no character. It has either `state` or `bytes`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RecordExport {
    version: u32,
    record: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fingerprint: Option<String>,
    state_version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<Vec<u8>>,
}

/// The game's state as JSON.
pub(super) struct State {
    /// The version of the rules or of the service whose types it follows.
    pub version: u32,
    pub json: Value,
}

/// Turns an edited state into the bytes to store.
pub(super) type Save<'a> = &'a dyn Fn(&State) -> Result<Vec<u8>, String>;

#[derive(Serialize, Deserialize)]
struct UniqueName {
    kind: String,
    spelling: String,
}

/// Which record an export was taken from.
#[derive(Debug, PartialEq)]
pub(super) struct Origin {
    pub key: Key,
    /// What the record's [`Snapshot::fingerprint`] then was. A file that was written by hand has none.
    pub fingerprint: Option<String>,
}

impl State {
    pub fn of(key: &Key, saved: &SavedState, inspector: &Inspector) -> Result<Self, String> {
        Ok(Self { version: inspector.format_of(key).0, json: inspector.to_json(key, saved)? })
    }
}

/// All of an export but its fingerprint. The mail that waits is left out, since an import would bring back
/// letters that were taken meanwhile.
pub(super) fn write(key: &Key, snapshot: &Snapshot, state: Option<State>) -> Result<Value> {
    if !key.is_character() {
        return write_record(key, snapshot.saved_state(key)?, state);
    }
    let Snapshot { contents: Contents { place, bytes }, name, scores } = snapshot.clone();
    let mut character =
        StoredCharacter::decode(&bytes).map_err(|cause| anyhow!("it cannot be read: {cause}"))?;
    character.set_character(&key.name);
    let export = Export {
        version: BYTES_VERSION,
        user: Some(key.user.to_string()),
        fingerprint: None,
        place,
        unique_name: name.map(|Name { kind, spelling, .. }| UniqueName { kind, spelling }),
        scores: Some(scores).filter(|scores| !scores.is_empty()),
        character,
    };
    // By way of its text, each `f32` keeps its shortest form.
    let mut export: Value = serde_json::from_str(&serde_json::to_string(&export)?)?;
    let Some(state) = state else { return Ok(export) };
    let character = export["character"].as_object_mut().expect("a character is an object");
    character.remove(RULES_BYTES);
    character["rules_version"] = state.version.into();
    export["version"] = STATE_VERSION.into();
    export["state"] = state.json;
    Ok(export)
}

/// An import leaves such a record's name and scores as they are, so its export does not have them.
fn write_record(key: &Key, saved: SavedState, state: Option<State>) -> Result<Value> {
    let mut export = serde_json::to_value(RecordExport {
        version: STATE_VERSION,
        record: key.name.to_string(),
        fingerprint: None,
        state_version: state.as_ref().map_or(saved.version, |state| state.version),
        bytes: state.is_none().then_some(saved.bytes),
    })?;
    if let Some(state) = state {
        export["state"] = state.json;
    }
    Ok(export)
}

/// Reads an export as the record that has this key.
pub(super) fn read(text: &str, key: &Key, save: Save) -> Result<(Snapshot, Option<Origin>)> {
    let mut given = parse_json(text).map_err(|cause| anyhow!("it is not JSON: {cause}"))?;
    if let Some(version) = given["version"].as_u64() {
        let known = u64::from(BYTES_VERSION)..=STATE_VERSION.into();
        ensure!(known.contains(&version), "it has version {version}, and this build reads 1 and 2");
    }
    let object = given.as_object_mut().context("it must be an object")?;
    let state = object.remove("state");
    let save = |version, json| {
        save(&State { version, json }).map_err(|cause| anyhow!("in `state`, {cause}"))
    };
    let (snapshot, origin) = match (key.is_character(), object.contains_key("record")) {
        (true, false) => read_character(given, state, &key.name, save)?,
        (false, true) => read_record(given, state, key, save)?,
        _ => bail!("it is no export of the same kind as {key}"),
    };
    let length = snapshot.contents.bytes.len();
    ensure!(length <= MAX_RECORD_BYTES, "it has {length} bytes, and the limit is 1 MiB");
    Ok((snapshot, origin))
}

fn read_record(
    given: Value,
    state: Option<Value>,
    key: &Key,
    save: impl Fn(u32, Value) -> Result<Vec<u8>>,
) -> Result<(Snapshot, Option<Origin>)> {
    let RecordExport { record, fingerprint, state_version: version, bytes, .. } =
        serde_path_to_error::deserialize(given)?;
    let bytes = match (state, bytes) {
        (Some(json), None) => save(version, json)?,
        (None, Some(bytes)) => bytes,
        _ => bail!("it must have either `state` or `bytes`"),
    };
    let contents = SavedState { version, bytes }.into_contents(key);
    let origin = Origin { key: Key::shared(&record), fingerprint };
    Ok((Snapshot { contents, name: None, scores: BTreeMap::new() }, Some(origin)))
}

fn read_character(
    mut given: Value,
    state: Option<Value>,
    name: &str,
    save: impl Fn(u32, Value) -> Result<Vec<u8>>,
) -> Result<(Snapshot, Option<Origin>)> {
    let character =
        given["character"].as_object_mut().context("it lacks the object `character`")?;
    check_values(character)?;
    match (state, character.contains_key(RULES_BYTES)) {
        (Some(json), false) => {
            let version = character.get("rules_version").and_then(|it| u32::deserialize(it).ok());
            let bytes = save(version.context("`character` lacks the key `rules_version`")?, json)?;
            character.insert(RULES_BYTES.into(), bytes.into());
        }
        (Some(_), true) => bail!("it has both `state` and `{RULES_BYTES}`"),
        (None, false) if given["version"] == STATE_VERSION => bail!("it lacks the key `state`"),
        (None, _) => {}
    }
    let mut export: Export = serde_path_to_error::deserialize(&given)?;
    check_all_was_read("the export", &given, &serde_json::to_value(&export)?)?;
    ensure!(
        given["character"][LATER_PARTS][0].is_null()
            || !given["character"][CIRCUMSTANCES].is_null(),
        "it has `{LATER_PARTS}`, so an earlier release has exported it; export it again with this one"
    );
    let map = export.place.split('/').next().unwrap_or_default();
    ensure!(
        !map.is_empty() && !map.contains(|it: char| it.is_whitespace() || !it.is_ascii_graphic()),
        "its `place` is {:?}, and must be MAP or MAP/INSTANCE",
        export.place
    );

    let is_of_release = export.version == BYTES_VERSION && export.fingerprint.is_none();
    ensure!(export.user.is_some() || is_of_release, "it lacks the key `user`");
    let source = given["character"]["character"].as_str().unwrap_or_default();
    let origin = export.user.map(|user| Origin {
        key: Key { user: user[..].into(), name: source.into() },
        fingerprint: export.fingerprint,
    });

    export.character.set_character(name);
    let bytes = export.character.encode();
    StoredCharacter::decode(&bytes).map_err(anyhow::Error::msg)?;
    let scores = export.scores.unwrap_or_default();
    for text in scores.keys().chain(export.unique_name.as_ref().map(|name| &name.kind)) {
        ensure!(!text.contains('\0'), "{text:?} holds a NUL");
    }
    let name = export.unique_name.map(UniqueName::fold).transpose()?;
    Ok((Snapshot { contents: Contents { place: export.place, bytes }, name, scores }, origin))
}

/// Serde gives no path into a flattened struct, so each value is tried alone in a valid character.
fn check_values(character: &Map<String, Value>) -> Result<()> {
    for (key, value) in character {
        let mut trial = json!(StoredCharacter::default());
        trial[key] = value.clone();
        if let Err(error) = serde_path_to_error::deserialize::<_, StoredCharacter>(trial) {
            let has_path = error.path().iter().next().is_some();
            let path = if has_path { error.path().to_string() } else { key.clone() };
            bail!("at `character.{path}`: {}", error.inner());
        }
    }
    Ok(())
}

impl UniqueName {
    fn fold(self) -> Result<Name> {
        let Self { kind, spelling } = self;
        let folded = fold_name(&spelling).with_context(|| {
            format!("its `unique_name` is {spelling:?}, which is no valid name")
        })?;
        Ok(Name { kind, folded, spelling })
    }
}

/// Compares the given JSON with what was understood of it. By itself serde skips a key that it does not
/// know, takes a missing one for null, and takes text for a list of bytes.
fn check_all_was_read(name: &str, given: &Value, understood: &Value) -> Result<()> {
    match (given, understood) {
        (Value::Object(given), Value::Object(understood)) => {
            let mut keys = given.keys();
            if let Some(key) =
                keys.find(|key| !understood.contains_key(*key) && *key != LATER_PARTS)
            {
                let known = Vec::from_iter(understood.keys().map(String::as_str)).join(", ");
                bail!("{name} has the unknown key {key:?}; its keys are {known}");
            }
            for (key, understood) in understood {
                match given.get(key) {
                    Some(given) => check_all_was_read(&format!("`{key}`"), given, understood)?,
                    None => ensure!(key == CIRCUMSTANCES, "{name} lacks the key `{key}`"),
                }
            }
        }
        (Value::Array(given), Value::Array(understood)) => {
            for (given, understood) in given.iter().zip(understood) {
                check_all_was_read(name, given, understood)?;
            }
        }
        (_, Value::Object(_)) => bail!("{name} must be an object"),
        (_, Value::Array(_)) => bail!("{name} must be a list"),
        (Value::Number(number), Value::Null) => bail!("{name} has {number}, which is too large"),
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADA: &str = include_str!("../../../../tests/stored/exports/ada.json");

    fn key() -> Key {
        Key { user: "ada".into(), name: "".into() }
    }

    fn read(text: &str) -> Result<(Snapshot, Option<Origin>)> {
        super::read(text, &key(), &|_| Ok(Vec::new()))
    }

    #[test]
    fn an_export_reads_back_as_the_same_bytes_and_names_its_record() {
        let (snapshot, origin) = read(ADA).unwrap();
        assert_eq!(origin, None);
        let text = write(&key(), &snapshot, None).unwrap().to_string();
        assert_eq!(
            read(&text).unwrap(),
            (snapshot, Some(Origin { key: key(), fingerprint: None }))
        );
    }

    #[test]
    fn a_missing_key_or_a_wrong_value_beside_a_state_is_named() {
        let state = State { version: 0, json: Value::Null };
        let export = write(&key(), &read(ADA).unwrap().0, Some(state)).unwrap();
        for key in ["state", "user"] {
            let mut export = export.clone();
            export.as_object_mut().unwrap().remove(key);
            let message = read(&export.to_string()).unwrap_err().to_string();
            assert_eq!(message, format!("it lacks the key `{key}`"));
        }
        for key in export["character"].as_object().unwrap().keys() {
            let mut export = export.clone();
            export["character"][key] = (-1).into();
            let message = read(&export.to_string()).unwrap_err().to_string();
            assert!(message.starts_with(&format!("at `character.{key}`: invalid")), "{message}");
        }
    }

    #[test]
    fn an_edit_that_would_be_misread_is_refused_by_its_key() {
        for (old, new, words) in [
            ("\"spot\"", "\"Spot\"", "unknown key \"Spot\""),
            ("\"ammo\": 3,", "\"ammo\": 3, \"helth\": 5,", "unknown key \"helth\""),
            (
                "\"name\": \"jab\",",
                "\"name\": \"jab\", \"ticks\": 5,",
                "`cooldowns` has the unknown",
            ),
            ("\"class\": \"archer\",", "", "lacks the key `class`"),
            ("\"ammo\": 3,", "\"ammo\": 3, \"ammo\": 9,", "duplicate field `ammo`"),
            ("[\n      7,\n      1,\n      0\n    ]", "\"7,1,0\"", "`rules_bytes` must be a list"),
            ("\"field\"", "\"field \"", "`place`"),
            ("97.5", "1e99", "`spot` has 1e+99"),
            ("\"version\": 1", "\"version\": 3, \"more\": 1", "version 3"),
            ("\"ammo\": 3,", "\"ammo\": 3, \"later_parts\": [1],", "export it again"),
        ] {
            assert!(ADA.contains(old), "{old}");
            let message = read(&ADA.replace(old, new)).unwrap_err().to_string();
            assert!(message.contains(words), "{words:?} is not in: {message}");
        }
    }
}
