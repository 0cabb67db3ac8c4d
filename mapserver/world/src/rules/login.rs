//! A login that the rules admit or refuse, at once or later.

use crossbeam_channel::Sender;
use fangate_backend::{Attachment, Handle};
use glam::Vec3;

pub(crate) type Verdict = (Handle, Result<Admission, String>);

/// A client that waits for a new character. It may be answered from any thread, within 30 s.
/// Dropping it refuses the client.
#[derive(Debug)]
pub struct Login {
    attachment: Attachment,
    map: String,
    /// Present until it is answered.
    verdicts: Option<Sender<Verdict>>,
}

impl Login {
    pub(crate) fn new(attachment: Attachment, map: &str, verdicts: Sender<Verdict>) -> Self {
        Self { attachment, map: map.to_owned(), verdicts: Some(verdicts) }
    }

    /// Who it is: its user, its token's `data`, its instance and its address.
    pub fn client(&self) -> &Attachment {
        &self.attachment
    }

    /// The map's name in the content.
    pub fn map(&self) -> &str {
        &self.map
    }

    /// Gives the client a character.
    pub fn admit(mut self, admission: Admission) {
        self.answer(Ok(admission));
    }

    /// Kicks the client with these words.
    pub fn refuse(mut self, detail: &str) {
        self.answer(Err(detail.to_owned()));
    }

    fn answer(&mut self, verdict: Result<Admission, String>) {
        if let Some(verdicts) = self.verdicts.take() {
            // It fails only once the world has been dropped.
            let _ = verdicts.send((self.attachment.handle, verdict));
        }
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        if self.verdicts.is_some() {
            self.answer(Err("the game did not answer the login".into()));
        }
    }
}

/// How a new character starts. What is left out is as the content says.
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
    /// Which of the user's stored characters to play, in at most 200 bytes. By default it is the one
    /// whose name is empty.
    pub fn character(self, character: &str) -> Self {
        Self { character: character.to_owned(), ..self }
    }

    /// Its class: the map's `player`, or one of its `classes`. Any other refuses the client.
    pub fn creature(self, creature: &str) -> Self {
        Self { creature: Some(creature.to_owned()), ..self }
    }

    /// The name that clients see, cut to 32 bytes.
    pub fn name(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    /// Where it stands.
    pub fn at(self, position: Vec3) -> Self {
        Self { position: Some(position), ..self }
    }

    /// Its state, for [`Rules::load`](crate::Rules::load). If that refuses it, so is the client.
    pub fn saved(self, saved: Vec<u8>) -> Self {
        Self { saved: Some(saved), ..self }
    }
}
