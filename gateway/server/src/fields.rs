//! An entry of a list of keys in the settings, which is a table or a bare path.

use std::path::Path;

use fangate_config::{Toml, Value, suggestion};

/// A table of fields, or a bare value that stands for `{ file = value }`.
pub(crate) struct Fields<'a> {
    value: &'a Toml,
    base: &'a Path,
}

impl<'a> Fields<'a> {
    pub fn new(value: &'a Toml, base: &'a Path, known: &[&str]) -> Result<Self, String> {
        let mut keys = value.as_table().into_iter().flat_map(|table| table.keys());
        match keys.find(|key| !known.contains(&key.as_str())) {
            Some(key) => {
                // In TOML, every key below a `[[header]]` belongs to that entry.
                let hint = Some(suggestion(key, known.iter().copied())).filter(|it| !it.is_empty());
                let hint = hint.unwrap_or("; a setting goes above the first [[header]]".into());
                Err(format!("unknown field {key:?}{hint}"))
            }
            None => Ok(Self { value, base }),
        }
    }

    /// `None` if the entry leaves the field out.
    pub fn optional<T: Value>(&self, name: &str) -> Result<Option<T>, String> {
        let given = if self.value.is_table() {
            self.value.get(name)
        } else {
            (name == "file").then_some(self.value)
        };
        given.map(|value| self.read(name, value)).transpose()
    }

    pub fn get<T: Value>(&self, name: &str, default: &str) -> Result<T, String> {
        self.optional(name)?.map_or_else(|| self.read(name, &default.into()), Ok)
    }

    fn read<T: Value>(&self, name: &str, value: &Toml) -> Result<T, String> {
        T::read(value, self.base).map_err(|problem| format!("`{name}`: {problem}"))
    }
}

pub(crate) fn table(fields: impl IntoIterator<Item = (&'static str, Toml)>) -> Toml {
    Toml::Table(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}
