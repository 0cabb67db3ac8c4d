//! JSON as people write it and read it.

use std::collections::BTreeSet;
use std::fmt::{self, Write as _};

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// Parses JSON, and refuses an object that has a key twice. By itself the parser would keep only the last.
pub fn parse_json(text: &str) -> Result<Value, String> {
    let parsed = serde_json::from_str::<UniqueKeys>(text).and_then(|_| serde_json::from_str(text));
    parsed.map_err(|error| error.to_string())
}

/// Escapes each character that a terminal would act on or hide, except for line breaks. Players choose text,
/// and JSON escapes only some of those characters. Valid JSON keeps its meaning.
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        // A mark that combines, such as an accent, is escaped only at the start of a text.
        let is_shown = || format!(" {character}").escape_debug().count() == 2;
        if matches!(character, ' '..='~' | '\n') || is_shown() {
            escaped.push(character);
            continue;
        }
        for unit in character.encode_utf16(&mut [0; 2]) {
            write!(escaped, "\\u{unit:04x}").expect("a string has room");
        }
    }
    escaped
}

/// Any JSON in which no object has a key twice.
struct UniqueKeys;

impl<'a> Deserialize<'a> for UniqueKeys {
    fn deserialize<D: Deserializer<'a>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($type:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'a> Visitor<'a> for UniqueKeys {
    type Value = Self;

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<Self, A::Error> {
        let mut keys = BTreeSet::new();
        while let Some(key) = entries.next_key::<String>()? {
            if let Some(key) = keys.replace(key) {
                return Err(A::Error::custom(format!("duplicate field `{key}`")));
            }
            entries.next_value::<Self>()?;
        }
        Ok(self)
    }
}
