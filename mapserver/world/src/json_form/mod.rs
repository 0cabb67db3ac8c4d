//! Saved bytes as JSON that a person can edit, by way of the game's own types.

mod fields;
mod message_pack;
mod text;

use std::collections::BTreeSet;
use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde::{Deserializer, Serialize};
use serde_json::Value;

pub(crate) use self::fields::{ANY_FIELD, DroppedField, GIVE_DEFAULT, with_remedy};
pub use self::text::{parse_json, printable};
use crate::rules::saving::{from_message_pack, to_message_pack};

/// How `store show`, `export` and `import` turn saved bytes into JSON and back.
///
/// [`saved_with_serde!`](crate::saved_with_serde) supplies one. With a `save` and a `load` of your own,
/// return one from [`Rules::json_form`](crate::Rules::json_form).
#[derive(Clone, Copy)]
pub struct JsonForm {
    /// Shows bytes as they are, without the types.
    show: fn(&[u8]) -> Result<Value, String>,
    /// Loads bytes with the types, and saves them again.
    resave: fn(&[u8]) -> Result<Vec<u8>, String>,
    /// Reads JSON with the types, and saves it.
    save: fn(&Value) -> Result<Vec<u8>, String>,
}

impl JsonForm {
    /// For bytes that are a `T` as MessagePack with the fields' names, as `saved_with_serde!` writes them.
    pub fn message_pack<T: Serialize + DeserializeOwned>() -> Self {
        Self {
            show: message_pack::to_json,
            resave: |bytes| {
                from_message_pack::<T>(bytes).map(|value| to_message_pack(&value)).map_err(
                    // Only a failure is read a second time, for the path of its cause.
                    |cause| {
                        read::<T, _>(&mut rmp_serde::Deserializer::new(bytes))
                            .err()
                            .unwrap_or(cause)
                    },
                )
            },
            save: |json| {
                let bytes = message_pack::from_json(json)?;
                let source = || rmp_serde::Deserializer::new(&bytes[..]);
                let value: T =
                    serde_path_to_error::deserialize(&mut source()).map_err(|error| match error
                        .inner()
                    {
                        // The reader's own words name a marker of MessagePack, which the operator has never seen.
                        rmp_serde::decode::Error::TypeMismatch(_) => at(
                            error.path(),
                            "the value has the wrong type, such as text for a number",
                        ),
                        cause => at(error.path(), cause),
                    })?;
                let saved = to_message_pack(&value);
                if read_strictly::<T, _>(&mut source()).is_err() {
                    // Either a key is unknown, or a map has keys that `serde_ignored` cannot follow, such as
                    // tuples. Comparing the keys tells which.
                    let understood = key_paths(&message_pack::to_json(&saved)?);
                    if let Some(path) = key_paths(json).difference(&understood).next() {
                        return Err(at(path, "unknown key"));
                    }
                }
                Ok(saved)
            },
        }
    }

    /// For bytes that are a `T` as `serde_json` writes it.
    pub fn json<T: Serialize + DeserializeOwned>() -> Self {
        fn write(value: &impl Serialize) -> Result<Vec<u8>, String> {
            serde_json::to_vec(value).map_err(|error| error.to_string())
        }
        Self {
            show: |bytes| serde_json::from_slice(bytes).map_err(|error| error.to_string()),
            resave: |bytes| write(&read::<T, _>(&mut serde_json::Deserializer::from_slice(bytes))?),
            save: |json| write(&from_edited_json::<T>(json)?),
        }
    }

    /// The state that these bytes hold. It fails if the types cannot read them, or if
    /// [`from_json`](Self::from_json) would not give the same state back.
    pub fn to_json(&self, saved: &[u8]) -> Result<Value, String> {
        let bytes = (self.resave)(saved)?;
        let json = (self.show)(&bytes)?;
        // An export has the state within further objects, and a parser's depth is limited.
        let text = serde_json::json!([[&json]]).to_string();
        let again = self.from_json(&parse_json(&text)?[0][0])?;
        if !have_same_bytes(&bytes, &again) {
            return Err("JSON cannot hold this state exactly".into());
        }
        Ok(json)
    }

    /// The bytes of an edited state. An error has the path of the value or the key at fault.
    pub fn from_json(&self, json: &Value) -> Result<Vec<u8>, String> {
        let bytes = (self.save)(json)?;
        let given = filled_paths(json);
        let understood = filled_paths(&(self.show)(&bytes)?);
        let mut added = understood.difference(&given);
        if let Some(path) = added.find_map(|path| path.strip_suffix(message_pack::FLOAT)) {
            return Err(at(path.trim_end_matches('.'), "the number is too large"));
        }
        // Serde reports no unknown key beside a flattened field, nor in an enum without a tag of its own.
        if let Some(path) = given.difference(&understood).next() {
            return Err(format!("at `{path}`: the game's types do not keep this key or its value"));
        }
        Ok(bytes)
    }
}

/// MessagePack describes itself, so a letter's value can be shown without its type.
pub(crate) use self::message_pack::to_json as message_pack_to_json;

/// Reads JSON that a person has written, and refuses a key that the type does not know.
pub(crate) fn from_edited_json<T: DeserializeOwned>(json: &Value) -> Result<T, String> {
    read_strictly(json)
}

fn read<'a, T: DeserializeOwned, D: Deserializer<'a>>(source: D) -> Result<T, String> {
    serde_path_to_error::deserialize(source).map_err(|error| at(error.path(), error.inner()))
}

fn read_strictly<'a, T: DeserializeOwned, D: Deserializer<'a>>(source: D) -> Result<T, String> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path| {
        // A question mark stands for an `Option` or a newtype, which JSON does not show.
        unknown.get_or_insert_with(|| path.to_string().replace("?.", ""));
    };
    let value = read(serde_ignored::Deserializer::new(source, &mut note));
    match (unknown, value) {
        (Some(path), Ok(_)) => Err(at(path, "unknown key")),
        (Some(path), Err(cause)) => Err(format!("{}; {cause}", at(path, "unknown key"))),
        (None, value) => value,
    }
}

fn at(path: impl Display, cause: impl Display) -> String {
    match &*path.to_string() {
        "." => cause.to_string(),
        path => format!("at `{path}`: {cause}"),
    }
}

/// Whether each byte occurs equally often in two saves. The order does not count, since a hash map saves
/// its entries in any order.
fn have_same_bytes(first: &[u8], second: &[u8]) -> bool {
    first == second || count_bytes(first) == count_bytes(second)
}

fn count_bytes(bytes: &[u8]) -> [u32; 256] {
    let mut counts = [0; 256];
    for &byte in bytes {
        counts[usize::from(byte)] += 1;
    }
    counts
}

/// The path of each value that is not empty, zero or false, since a type may leave those out.
fn filled_paths(json: &Value) -> BTreeSet<String> {
    paths_where(json, &|value| match value {
        Value::Bool(value) => *value,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Null | Value::Array(_) | Value::Object(_) => false,
    })
}

/// The path of each key. A map whose pairs have all been deleted comes back as a plain one.
fn key_paths(json: &Value) -> BTreeSet<String> {
    let mut paths = paths_where(json, &|_| true);
    paths.retain(|path| !path.ends_with(message_pack::PAIRS));
    paths
}

/// The paths have no indices, since a set may change the order of a list.
fn paths_where(json: &Value, is_listed: &dyn Fn(&Value) -> bool) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    let mut pending = vec![(String::new(), json)];
    while let Some((path, value)) = pending.pop() {
        match value {
            Value::Object(entries) => {
                let dot = if path.is_empty() { "" } else { "." };
                pending.extend(entries.iter().map(|(key, it)| (format!("{path}{dot}{key}"), it)));
            }
            Value::Array(items) => pending.extend(items.iter().map(|it| (path.clone(), it))),
            _ => {}
        }
        if is_listed(value) {
            paths.insert(path);
        }
    }
    paths
}

#[cfg(test)]
mod tests;
