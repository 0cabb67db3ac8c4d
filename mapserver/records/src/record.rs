//! A record's name and contents.

use std::fmt;
use std::sync::Arc;

/// The most bytes in one record.
pub const MAX_RECORD_BYTES: usize = 1 << 20;

/// A positive random number that tells one process from every other, past or present.
pub type Holder = i64;

/// Names a record within a realm. Neither part holds a NUL. Keys are ordered by their bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// The user whose character it is. It is empty for every other record.
    pub user: Arc<str>,
    /// Which of the user's characters it is, or which other record.
    pub name: Arc<str>,
}

impl Key {
    /// The key of a record that is no character.
    pub fn shared(name: &str) -> Self {
        Self { user: "".into(), name: name.into() }
    }

    /// Whether it names a character.
    pub fn is_character(&self) -> bool {
        !self.user.is_empty()
    }
}

/// Players choose names, so each part is quoted and escaped.
impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.is_character() && self.name.is_empty() {
            write!(formatter, "the character of user {:?}", self.user)
        } else if self.is_character() {
            write!(formatter, "the character {:?} of user {:?}", self.name, self.user)
        } else {
            write!(formatter, "the record {:?}", self.name)
        }
    }
}

/// What a record holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contents {
    /// For a character, the address of its map: `name` or `name/instance`. Other records keep a short
    /// label here, such as a service's version.
    pub place: String,
    /// The record itself.
    pub bytes: Vec<u8>,
}

impl Contents {
    /// Whether its place is this map, or an instance of it.
    pub fn is_on(&self, map: &str) -> bool {
        self.place.split('/').next() == Some(map)
    }
}
