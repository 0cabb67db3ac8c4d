//! What a client sees before it enters the world: its user's characters.

use crate::codec::{DecodeError, Reader, Writer};
use crate::{MAX_NAME_BYTES, MAX_PUBLIC_BYTES};

/// The longest id of a character, in bytes.
pub const MAX_CHARACTER_ID_BYTES: usize = 200;
/// The longest text in a selection's messages that has no limit of its own, in bytes.
pub const MAX_SELECTION_TEXT_BYTES: usize = 256;
/// The most bytes of a game's own that a client can send with a new character.
pub const MAX_OPTIONS_BYTES: usize = 1024;

/// The selection screen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CharacterList {
    /// How many characters a user may have.
    pub limit: u32,
    /// The classes that this map offers a new character.
    pub classes: Vec<String>,
    /// The user's characters, in the order of their names.
    pub characters: Vec<CharacterSummary>,
}

/// One of a user's characters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CharacterSummary {
    /// What the client chooses it by. It stays the same when the character is renamed.
    pub id: String,
    /// The name that players see.
    pub name: String,
    /// The character's class, which is empty if its map has no classes.
    pub class: String,
    /// The map that it is on.
    pub map: String,
    /// What the game's rules show of it, in their own format.
    pub preview: Vec<u8>,
}

/// Why a request on the selection screen had no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SelectionRefusal {
    /// The game's rules refuse it, or the reason is one from a newer server.
    Other = 0,
    /// The name is empty or too long, starts or ends with a space, or has a control character.
    BadName = 1,
    /// Another character has that name, or one that differs only in case or Unicode form.
    NameTaken = 2,
    /// The user has as many characters as it may.
    TooMany = 3,
    /// The user has no character with that id.
    NoSuchCharacter = 4,
    /// The character is still in the world.
    InPlay = 5,
    /// The store is down, or too many requests wait. The same request may succeed later.
    TryLater = 6,
}

impl SelectionRefusal {
    pub(crate) fn from_byte(byte: u8) -> Self {
        use SelectionRefusal::*;
        let known = [BadName, NameTaken, TooMany, NoSuchCharacter, InPlay, TryLater];
        known.into_iter().find(|reason| *reason as u8 == byte).unwrap_or(Other)
    }
}

impl CharacterList {
    /// A list with these fields.
    pub const fn new(limit: u32, classes: Vec<String>, characters: Vec<CharacterSummary>) -> Self {
        Self { limit, classes, characters }
    }

    /// The character that has exactly this name.
    pub fn named(&self, name: &str) -> Option<&CharacterSummary> {
        self.characters.iter().find(|character| character.name == name)
    }

    pub(crate) fn write<'w, 'p>(&self, out: &'w mut Writer<'p>) -> &'w mut Writer<'p> {
        out.varint(self.limit).varint(self.classes.len() as u32);
        for class in &self.classes {
            out.text(class);
        }
        out.varint(self.characters.len() as u32);
        for CharacterSummary { id, name, class, map, preview } in &self.characters {
            out.text(id).text(name).text(class).text(map).bytes(preview);
        }
        out
    }

    pub(crate) fn read(input: &mut Reader) -> Result<Self, DecodeError> {
        let limit = input.varint()?;
        let classes = (0..input.varint()?).map(|_| Ok(input.text(MAX_NAME_BYTES)?.to_owned()));
        let classes = classes.collect::<Result<_, _>>()?;
        let characters = (0..input.varint()?).map(|_| CharacterSummary::read(input));
        Ok(Self { limit, classes, characters: characters.collect::<Result<_, _>>()? })
    }
}

impl CharacterSummary {
    /// A summary with no class, map or preview.
    pub fn new(id: String, name: String) -> Self {
        Self { id, name, ..Self::default() }
    }

    fn read(input: &mut Reader) -> Result<Self, DecodeError> {
        Ok(Self {
            id: input.text(MAX_CHARACTER_ID_BYTES)?.to_owned(),
            name: input.text(MAX_NAME_BYTES)?.to_owned(),
            class: input.text(MAX_NAME_BYTES)?.to_owned(),
            map: input.text(MAX_SELECTION_TEXT_BYTES)?.to_owned(),
            preview: bytes_within(input, MAX_PUBLIC_BYTES, "preview")?.to_vec(),
        })
    }
}

pub(crate) fn bytes_within<'a>(
    input: &mut Reader<'a>,
    max_bytes: usize,
    field: &'static str,
) -> Result<&'a [u8], DecodeError> {
    let bytes = input.bytes()?;
    if bytes.len() <= max_bytes { Ok(bytes) } else { Err(DecodeError::BadField(field)) }
}
