//! A record as the store has it at one moment, and how to tell that it has changed since.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use fangate_map_store::{Access, belongings_of};
use fangate_map_world::records::{Contents, Key, Name, Read, Round, Store};
use fangate_map_world::{SavedState, StoredCharacter};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const FINGERPRINT_BYTES: usize = 16;

/// All that an export holds and an import sets. A record that is no character has only contents here.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Snapshot {
    pub contents: Contents,
    pub name: Option<Name>,
    /// By board.
    pub scores: BTreeMap<String, i64>,
}

/// What the store has under a key.
pub(super) enum Stored {
    Present(Snapshot),
    Absent,
    Unreadable(String),
}

impl Stored {
    pub fn read(access: &Access, key: &Key) -> Result<Self> {
        let round = Round { reads: vec![key.clone()], ..Round::default() };
        let contents = match access.connect()?.run(&round)?.read.remove(0) {
            Read::Contents(contents) => contents,
            Read::Absent => return Ok(Self::Absent),
            Read::Failed(cause) => return Ok(Self::Unreadable(cause)),
        };
        if !key.is_character() {
            return Ok(Self::Present(Snapshot { contents, name: None, scores: BTreeMap::new() }));
        }
        let belongings = belongings_of(access, &round.reads)?.remove(0);
        Ok(Self::Present(Snapshot { contents, name: belongings.name, scores: belongings.scores }))
    }
}

impl Snapshot {
    pub fn saved_state(&self, key: &Key) -> Result<SavedState> {
        SavedState::of(key, &self.contents).map_err(|cause| anyhow!("it cannot be read: {cause}"))
    }

    /// A hash that changes once the record has gained or lost anything. The hash leaves out what changes
    /// while a character merely walks or waits, since otherwise no player who is online could ever be
    /// imported.
    pub fn fingerprint(&self, key: &Key) -> String {
        let Contents { place, bytes } = &self.contents;
        let lasting = match StoredCharacter::decode(bytes) {
            Ok(character) if key.is_character() => lasting_parts(&character),
            _ => json!(hex::encode(bytes)),
        };
        let name = self.name.as_ref().map(|name| [&name.kind, &name.spelling]);
        let all = json!([&*key.user, &*key.name, place, lasting, name, self.scores]);
        hex::encode(&Sha256::digest(all.to_string())[..FINGERPRINT_BYTES])
    }
}

fn lasting_parts(character: &StoredCharacter) -> Value {
    let character = json!(character);
    let statuses = character["statuses"].as_array().into_iter().flatten().map(|it| &it["name"]);
    let parts = ["rules_bytes", "rules_version", "faction", "class", "name", "ammo", "later_parts"];
    json!([parts.map(|part| &character[part]), Vec::from_iter(statuses)])
}
