//! A character or a service as JSON, which an operator may edit.
//!
//! Export 1 has the game's state as bytes, in `character.rules_bytes`. Export 2 has it as JSON, in `state`, and
//! can also hold a record that is no character.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fangate_map_store::Belongings;
use fangate_map_world::records::{Contents, Key, MAX_RECORD_BYTES, Name};
use fangate_map_world::{SavedState, StoredCharacter, fold_name, parse_json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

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

/// What an export puts into the store.
#[derive(Debug, PartialEq)]
pub(super) struct Import {
    pub contents: Contents,
    pub name: Option<Name>,
    pub scores: BTreeMap<String, i64>,
}

/// The mail that waits is left out, since an import would bring back letters that were taken meanwhile.
pub(super) fn write(
    Contents { place, bytes }: Contents,
    belongings: Belongings,
    state: Option<State>,
) -> Result<String> {
    let character =
        StoredCharacter::decode(&bytes).map_err(|cause| anyhow!("it cannot be read: {cause}"))?;
    let unique_name =
        belongings.name.map(|Name { kind, spelling, .. }| UniqueName { kind, spelling });
    let scores = Some(belongings.scores).filter(|scores| !scores.is_empty());
    let export = Export { version: BYTES_VERSION, place, unique_name, scores, character };
    let text = serde_json::to_string_pretty(&export)?;
    let Some(state) = state else { return Ok(text) };
    // By way of its text, each `f32` keeps its shortest form.
    let mut export: Value = serde_json::from_str(&text)?;
    let character = export["character"].as_object_mut().expect("a character is an object");
    character.remove(RULES_BYTES);
    character["rules_version"] = state.version.into();
    export["version"] = STATE_VERSION.into();
    export["state"] = state.json;
    Ok(format!("{export:#}"))
}

/// An import leaves such a record's name and scores as they are, so its export does not have them.
pub(super) fn write_record(key: &Key, saved: SavedState, state: Option<State>) -> Result<String> {
    let mut export = serde_json::to_value(RecordExport {
        version: STATE_VERSION,
        record: key.name.to_string(),
        state_version: state.as_ref().map_or(saved.version, |state| state.version),
        bytes: state.is_none().then_some(saved.bytes),
    })?;
    if let Some(state) = state {
        export["state"] = state.json;
    }
    Ok(format!("{export:#}"))
}

/// Reads an export as the record that has this key.
pub(super) fn read(text: &str, key: &Key, save: Save) -> Result<Import> {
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
    let import = match (key.is_character(), object.contains_key("record")) {
        (true, false) => read_character(given, state, &key.name, save)?,
        (false, true) => read_record(given, state, key, save)?,
        _ => bail!("it is no export of the same kind as {key}"),
    };
    let length = import.contents.bytes.len();
    ensure!(length <= MAX_RECORD_BYTES, "it has {length} bytes, and the limit is 1 MiB");
    Ok(import)
}

fn read_record(
    given: Value,
    state: Option<Value>,
    key: &Key,
    save: impl Fn(u32, Value) -> Result<Vec<u8>>,
) -> Result<Import> {
    let RecordExport { record, state_version: version, bytes, .. } =
        serde_path_to_error::deserialize(given)?;
    ensure!(
        record == *key.name,
        "it is an export of {record:?}; if you mean to put it into {key}, change its `record`"
    );
    let bytes = match (state, bytes) {
        (Some(json), None) => save(version, json)?,
        (None, Some(bytes)) => bytes,
        _ => bail!("it must have either `state` or `bytes`"),
    };
    let contents = SavedState { version, bytes }.into_contents(key);
    Ok(Import { contents, name: None, scores: BTreeMap::new() })
}

fn read_character(
    mut given: Value,
    state: Option<Value>,
    name: &str,
    save: impl Fn(u32, Value) -> Result<Vec<u8>>,
) -> Result<Import> {
    if let Some(json) = state {
        let character =
            given["character"].as_object_mut().context("it lacks the object `character`")?;
        ensure!(!character.contains_key(RULES_BYTES), "it has both `state` and `{RULES_BYTES}`");
        let version = character.get("rules_version").and_then(|it| u32::deserialize(it).ok());
        let bytes = save(version.context("`character` lacks the number `rules_version`")?, json)?;
        character.insert(RULES_BYTES.into(), bytes.into());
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

    export.character.set_character(name);
    let bytes = export.character.encode();
    StoredCharacter::decode(&bytes).map_err(anyhow::Error::msg)?;
    let scores = export.scores.unwrap_or_default();
    for text in scores.keys().chain(export.unique_name.as_ref().map(|name| &name.kind)) {
        ensure!(!text.contains('\0'), "{text:?} holds a NUL");
    }
    let name = export.unique_name.map(UniqueName::fold).transpose()?;
    Ok(Import { contents: Contents { place: export.place, bytes }, name, scores })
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

    fn read(text: &str, name: &str) -> Result<Import> {
        super::read(text, &Key { user: "ada".into(), name: name.into() }, &|_| {
            Err("no types".into())
        })
    }

    #[test]
    fn an_export_reads_back_as_the_same_bytes() {
        let import = read(ADA, "").unwrap();
        let text = write(import.contents.clone(), Belongings::default(), None).unwrap();
        assert_eq!(read(&text, "").unwrap(), import);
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
            let message = read(&ADA.replace(old, new), "").unwrap_err().to_string();
            assert!(message.contains(words), "{words:?} is not in: {message}");
        }
    }
}
