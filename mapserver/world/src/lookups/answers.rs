//! The mail that lookups bring.

use std::any::Any;
use std::fmt;

use fangate_map_messages::Refusal;
use serde::de::DeserializeOwned;

use super::Subject;
use crate::rules::saving::from_message_pack;

/// The one mail that answers a call of a [`Realm`](crate::Realm). Each call's documentation names
/// its `T`.
pub struct Reply<T> {
    /// What was found or done.
    pub result: Result<T, LookupError>,
    pub(super) tag: Box<dyn Any + Send>,
}

impl<T> Reply<T> {
    /// The tag that was given to the call. `None` if it has another type.
    pub fn tag<Tag: Any>(&self) -> Option<&Tag> {
        self.tag.downcast_ref()
    }
}

impl<T: fmt::Debug> fmt::Debug for Reply<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Reply").field("result", &self.result).finish_non_exhaustive()
    }
}

/// Why a lookup failed. Nothing has changed, unless it is `Stopping`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LookupError {
    /// The caller or its process is at a limit of [`Realm`](crate::Realm).
    #[error("too many lookups wait; try again in a moment")]
    TooMany,
    /// No subject or user of that name can exist in the store, or the call does not apply to that
    /// kind of subject.
    #[error("this call cannot be made for this subject or user")]
    BadSubject,
    /// [`fold_name`](crate::fold_name) refuses the name.
    #[error("that is no name: it is empty, too long, or has a stray space or a control character")]
    BadName,
    /// A board, a kind of name, a memo or a count is beyond its limit.
    #[error("a board, a kind of name, a memo or a count is beyond its limit")]
    BadArgument,
    /// Another subject has the name.
    #[error("the name is taken")]
    NameTaken,
    /// The subject is a character that does not exist.
    #[error("there is no such character")]
    NoSuchCharacter,
    /// Somebody else asked for the record while it was being claimed.
    #[error("the record is in use; try again in a moment")]
    InUse,
    /// The store did not answer when the call was made.
    #[error("the store is down; try again later")]
    StoreDown,
    /// The caller's own record has passed to another process.
    #[error("another process has the caller's record")]
    Superseded,
    /// The database or the rules cannot read or write this one record. The log names the cause.
    #[error("the record cannot be read or written; the map's log says why")]
    Unusable,
    /// The process ended before it knew the outcome.
    #[error("the process is stopping")]
    Stopping,
}

impl From<LookupError> for Refusal {
    fn from(error: LookupError) -> Self {
        if error == LookupError::TooMany { Self::TooSoon } else { Self::Other }
    }
}

/// The mail that says that a score, an audit line or a watch has failed. Those calls have no reply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unrecorded {
    /// Why the call failed.
    pub error: LookupError,
}

/// Where a user is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Presence {
    /// The user.
    pub user: String,
    /// Its characters in the world. There are two only while one lingers on a map and another is played.
    pub characters: Vec<Whereabouts>,
}

impl Presence {
    /// Whether the user has a character in the world.
    pub fn is_online(&self) -> bool {
        !self.characters.is_empty()
    }

    /// The place of its first character in the world.
    pub fn place(&self) -> Option<&str> {
        self.characters.first().map(|character| &*character.place)
    }
}

/// A character in the world.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Whereabouts {
    /// Its [id](crate::Actor::character).
    pub character: String,
    /// Its unique name, if it has one.
    pub name: Option<String>,
    /// The address of its map: `name` or `name/instance`.
    pub place: String,
}

/// A character as it was last written.
#[non_exhaustive]
pub struct CharacterView {
    /// The name that clients see.
    pub name: String,
    /// Its class, if it has been on a map with classes.
    pub class: Option<String>,
    /// The address of its map.
    pub place: String,
    pub(crate) state: Option<Box<dyn Any + Send>>,
}

impl CharacterView {
    /// A copy of its rules' state. `None` if `State` is not the rules' own.
    pub fn state<State: Any>(&self) -> Option<&State> {
        self.state.as_ref()?.downcast_ref()
    }
}

impl fmt::Debug for CharacterView {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = out.debug_struct("CharacterView");
        fields.field("name", &self.name).field("class", &self.class).field("place", &self.place);
        fields.finish_non_exhaustive()
    }
}

/// A record or a service's state, as it was last written.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordView {
    /// Its bytes.
    pub bytes: Vec<u8>,
    /// For a service, the [version](crate::Service::version) that wrote them. Otherwise 0.
    pub version: u32,
}

impl RecordView {
    /// Reads what [`saved_with_serde!`](crate::saved_with_serde) wrote. `None` if it is no `T`.
    pub fn decode<T: DeserializeOwned>(&self) -> Option<T> {
        from_message_pack(&self.bytes).ok()
    }
}

/// What the store knows of a subject, without its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// Whether it has been written, and not deleted since.
    pub exists: bool,
    /// Its unique name, if it has one.
    pub name: Option<String>,
}

/// The subject is gone for good, or never existed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Deleted;

/// The name has been taken or freed, durably.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Named;

/// Who has a name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NameOwner {
    /// The owner.
    pub subject: Subject,
    /// The name as its owner spells it.
    pub name: String,
}

/// A positive number that nobody else in the realm has been given, or will be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NewId(pub u64);

/// One line of a board.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Standing {
    /// Whose score this is.
    pub subject: Subject,
    /// The subject's unique name, if it has one.
    pub name: Option<String>,
    /// Its score.
    pub score: i64,
    /// As in [`Rank`].
    pub rank: u64,
}

/// Where one subject stands on a board.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rank {
    /// Its score.
    pub score: i64,
    /// One more than the number of higher scores, so equal scores share a rank.
    pub rank: u64,
}
