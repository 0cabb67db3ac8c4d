//! MessagePack as JSON. What JSON has no form for is an object with one key that starts with a dollar sign.

use rmpv::Value as Packed;
use serde_json::{Map, Value, json};

/// A map whose keys are not all text, as a list of `[key, value]`.
pub(super) const PAIRS: &str = "$pairs";
/// Bytes, as hexadecimal digits.
const BYTES: &str = "$bytes";
/// `inf`, `-inf` or `NaN`.
pub(super) const FLOAT: &str = "$float";
pub(super) const SPECIAL_KEYS: [&str; 3] = [PAIRS, BYTES, FLOAT];
/// The reader counts two for each level, and the JSON parser takes 128 levels.
const MAX_DEPTH: usize = 256;

pub(crate) fn to_json(mut bytes: &[u8]) -> Result<Value, String> {
    let packed = rmpv::decode::read_value_with_max_depth(&mut bytes, MAX_DEPTH);
    unpack(packed.map_err(|error| error.to_string())?)
}

pub(super) fn from_json(json: &Value) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &pack(json)?).map_err(|error| error.to_string())?;
    Ok(bytes)
}

fn unpack(packed: Packed) -> Result<Value, String> {
    let float = |number: f64| {
        if number.is_finite() { json!(number) } else { json!({ FLOAT: number.to_string() }) }
    };
    Ok(match packed {
        Packed::Nil => Value::Null,
        Packed::Boolean(value) => value.into(),
        Packed::Integer(number) => number.as_u64().map_or(json!(number.as_i64()), Value::from),
        // By way of its text, 0.1 stays 0.1 and does not become 0.10000000149011612.
        Packed::F32(number) => {
            float(number.to_string().parse().expect("a float reads its own text"))
        }
        Packed::F64(number) => float(number),
        Packed::String(text) => text.into_str().ok_or("it has text that is not UTF-8")?.into(),
        Packed::Binary(bytes) => json!({ BYTES: hex::encode(bytes) }),
        Packed::Array(items) => items.into_iter().map(unpack).collect::<Result<_, _>>()?,
        Packed::Map(entries) => unpack_map(entries)?,
        Packed::Ext(..) => return Err("it has an extension type of MessagePack".into()),
    })
}

fn unpack_map(entries: Vec<(Packed, Packed)>) -> Result<Value, String> {
    // A player may have chosen a key that looks like one of the special ones.
    let is_plain = |key: &Packed| key.as_str().is_some_and(|key| !SPECIAL_KEYS.contains(&key));
    if entries.iter().all(|(key, _)| is_plain(key)) {
        let mut object = Map::new();
        for (key, value) in entries {
            object.insert(key.as_str().expect("it is text").to_owned(), unpack(value)?);
        }
        return Ok(object.into());
    }
    let pairs = entries.into_iter().map(|(key, value)| Ok(json!([unpack(key)?, unpack(value)?])));
    Ok(json!({ PAIRS: pairs.collect::<Result<Value, String>>()? }))
}

fn pack(json: &Value) -> Result<Packed, String> {
    Ok(match json {
        Value::Null => Packed::Nil,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => (number.as_u64().map(Packed::from))
            .or(number.as_i64().map(Packed::from))
            .or(number.as_f64().map(Packed::from))
            .ok_or_else(|| format!("{number} is too large"))?,
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Packed::Array(items.iter().map(pack).collect::<Result<_, _>>()?),
        Value::Object(object) => pack_object(object)?,
    })
}

fn pack_object(object: &Map<String, Value>) -> Result<Packed, String> {
    let only = |key| object.get(key).filter(|_| object.len() == 1);
    if let Some(digits) = only(BYTES) {
        let bytes = digits.as_str().and_then(|digits| hex::decode(digits).ok());
        return bytes
            .map(Packed::Binary)
            .ok_or_else(|| format!("`{BYTES}` has {digits}, and takes hexadecimal digits"));
    }
    if let Some(word) = only(FLOAT) {
        let number = word.as_str().and_then(|word| word.parse().ok());
        return number
            .map(Packed::F64)
            .ok_or_else(|| format!("`{FLOAT}` has {word}, and takes inf, -inf or NaN"));
    }
    let mut entries = Vec::new();
    if let Some(pairs) = only(PAIRS) {
        let pairs: Vec<[Value; 2]> = serde_json::from_value(pairs.clone())
            .map_err(|error| format!("`{PAIRS}` takes a list of [key, value]: {error}"))?;
        let mut keys = std::collections::BTreeSet::new();
        for [key, value] in &pairs {
            if !keys.insert(key.to_string()) {
                return Err(format!("`{PAIRS}` has the key {key} twice"));
            }
            entries.push((pack(key)?, pack(value)?));
        }
    } else {
        for (key, value) in object {
            entries.push((key.as_str().into(), pack(value)?));
        }
    }
    Ok(Packed::Map(entries))
}
