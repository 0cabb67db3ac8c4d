//! What a release stored opens whole. `tests/stored/README.md` says how each file was written.
//!
//! The stories go through the real binary, whose commands and messages stay the same while the
//! crates' insides change.

mod content;
mod gateway;
mod guild_game;
mod settings;
mod store;

use std::path::{Path, PathBuf};

use fangate_map::messages::{ToClient, ToServer};
use serde_json::Value;

use crate::support::map::Player;

/// A path in `tests/stored`.
pub fn stored(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored").join(path)
}

fn stored_text(path: &str) -> String {
    std::fs::read_to_string(stored(path)).unwrap()
}

fn stored_json(path: &str) -> Value {
    serde_json::from_str(&stored_text(path)).unwrap()
}

/// Copies the files of a folder of `tests/stored`, since a server may write beside them.
fn copy_files(folder: &str, to: &Path) {
    for entry in std::fs::read_dir(stored(folder)).unwrap() {
        let entry = entry.unwrap();
        if entry.file_type().unwrap().is_file() {
            std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

/// Every field of `released` has the same value in `current`, which may have gained further fields.
#[track_caller]
fn assert_keeps(current: &Value, released: &Value, path: &str) {
    match (current, released) {
        (Value::Object(current), Value::Object(released)) => {
            for (key, value) in released {
                let kept = current.get(key).unwrap_or_else(|| panic!("{path}.{key} is gone"));
                assert_keeps(kept, value, &format!("{path}.{key}"));
            }
        }
        (Value::Array(current), Value::Array(released)) => {
            assert_eq!(current.len(), released.len(), "the length of {path}");
            for (index, (kept, value)) in current.iter().zip(released).enumerate() {
                assert_keeps(kept, value, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(current, released, "{path}"),
    }
}

/// Asks the player's map for its catalog.
fn catalog_of(player: &mut Player) -> Value {
    player.send(ToServer::GetCatalog);
    player
        .until(|player| player.count(|it| matches!(it, ToClient::Catalog { last: true, .. })) > 0);
    let mut text = Vec::new();
    for (kind, payload) in &player.received {
        if let Ok(ToClient::Catalog { part, .. }) = ToClient::decode(*kind, payload) {
            text.extend_from_slice(part);
        }
    }
    serde_json::from_slice(&text).unwrap()
}
