//! A login that the rules admit or refuse, at once or later.

use crossbeam_channel::Sender;
use fangate_backend::{Attachment, Handle};
use glam::Vec3;
use serde_json::Value;

/// The key in a token's `data` with which a client's login service asks for the selection screen.
const SELECTION_KEY: &str = "select_character";

pub(crate) type Verdict = (Handle, Decision);

#[derive(Debug)]
pub(crate) enum Decision {
    Admit(Admission),
    Select,
    Refuse(String),
}

/// A client that is waiting for its character. Answer it within 30 s, from any thread, with
/// [`admit`](Self::admit), [`select`](Self::select) or [`refuse`](Self::refuse). Dropping the login
/// refuses the client.
#[derive(Debug)]
pub struct Login {
    attachment: Attachment,
    map: String,
    /// Where the answer goes. Answering takes the sender out, so that a login is answered only
    /// once.
    verdicts: Option<Sender<Verdict>>,
}

impl Login {
    pub(crate) fn new(attachment: Attachment, map: &str, verdicts: Sender<Verdict>) -> Self {
        Self { attachment, map: map.to_owned(), verdicts: Some(verdicts) }
    }

    /// Returns who is logging in: the client's user, its token's `data`, its instance and its
    /// address.
    pub fn client(&self) -> &Attachment {
        &self.attachment
    }

    /// The map's name in the content.
    pub fn map(&self) -> &str {
        &self.map
    }

    /// Gives the client a character.
    pub fn admit(mut self, admission: Admission) {
        self.answer(Decision::Admit(admission));
    }

    /// Whether the token's `data` has `"select_character": true`. The token has to ask, because a
    /// client that was shipped without a selection screen would wait for ever if it were sent to
    /// one.
    pub fn asks_for_selection(&self) -> bool {
        let data = serde_json::from_str::<Value>(&self.attachment.data);
        data.is_ok_and(|data| data[SELECTION_KEY] == true)
    }

    /// Shows the client its user's characters, to create, rename, delete and choose one. A client that was
    /// in play when its map was deployed or crashed goes on with the character that it had.
    pub fn select(mut self) {
        self.answer(Decision::Select);
    }

    /// Kicks the client, with `detail` as the explanation.
    pub fn refuse(mut self, detail: &str) {
        self.answer(Decision::Refuse(detail.to_owned()));
    }

    fn answer(&mut self, verdict: Decision) {
        if let Some(verdicts) = self.verdicts.take() {
            // It fails only once the world has been dropped.
            let _ = verdicts.send((self.attachment.handle, verdict));
        }
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        if self.verdicts.is_some() {
            self.answer(Decision::Refuse("the game did not answer the login".into()));
        }
    }
}

/// A client's request on the selection screen to create, rename or delete a character.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CharacterRequest {
    /// The token's `sub`.
    pub user: String,
    /// The token's `data`, as JSON.
    pub data: String,
    /// The character's [id](crate::Actor::character).
    pub character: String,
    /// The name that the character is to have. For a deletion, this is its current name.
    pub name: String,
    /// For a new character, the class that the client asks for, if any. Otherwise the one that it has.
    pub class: String,
    /// For a new character, the game's own bytes from the client: at most 1 KiB, and not checked.
    pub options: Vec<u8>,
}

impl CharacterRequest {
    pub(crate) fn new(user: &str, data: &str) -> Self {
        Self { user: user.into(), data: data.into(), ..Self::default() }
    }

    /// An admission with the class that the client asks for.
    pub fn admission(&self) -> Admission {
        let creature = (!self.class.is_empty()).then(|| self.class.clone());
        Admission { creature, ..Admission::default() }
    }
}

/// How a new character starts. Anything that is not set here comes from the content.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Admission {
    pub(crate) creature: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) position: Option<Vec3>,
    pub(crate) saved: Option<Vec<u8>>,
    pub(crate) character: String,
}

impl Admission {
    /// Chooses which of the user's stored characters to play, by an id of at most 200 bytes. The
    /// default is the character whose id is empty.
    pub fn character(self, character: &str) -> Self {
        Self { character: character.to_owned(), ..self }
    }

    /// Sets the character's class, which must be the map's `player` or one of its `classes`. With
    /// any other class, the client is refused.
    pub fn creature(self, creature: &str) -> Self {
        Self { creature: Some(creature.to_owned()), ..self }
    }

    /// Sets the name that clients see, cut to 32 bytes.
    pub fn name(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    /// Sets where the character starts.
    pub fn at(self, position: Vec3) -> Self {
        Self { position: Some(position), ..self }
    }

    /// Sets the character's state, as bytes for [`Rules::load`](crate::Rules::load). If `load`
    /// refuses the bytes, the client is refused.
    pub fn saved(self, saved: Vec<u8>) -> Self {
        Self { saved: Some(saved), ..self }
    }
}
