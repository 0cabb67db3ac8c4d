//! A lookup on its way from the rules to the persistence module.

use std::any::Any;
use std::sync::Arc;

use fangate_map_records::{Key, Name, Query};

use super::{LookupError, Reply};
use crate::mail::{Address, Answer};

type Tag = Box<dyn Any + Send>;

/// A request of the rules to the realm, whose arguments have been checked.
pub(crate) enum Lookup {
    Ask(Question, Asker),
    Watch(Vec<Arc<str>>),
    SetScore { board: String, owner: Key, score: Option<i64> },
    Audit(String),
}

pub(crate) struct LookupRequest {
    pub author: Address,
    pub lookup: Lookup,
}

/// A lookup that has a reply.
pub(crate) enum Question {
    Locate(Arc<str>),
    Read(Key),
    /// One whose answer goes to the rules as the store gives it.
    Query(Query),
    Delete(Key),
    TakeName(Key, Name),
    FreeName(Key),
    NewId,
}

/// The way back to whoever asked a question. It brings exactly one [`Reply`], even if it is dropped.
pub(crate) struct Asker {
    unanswered: Option<(Answer, Tag)>,
    /// Sends an error as the type of reply that the asker waits for.
    send_error: fn(&mut Self, LookupError),
}

impl Asker {
    /// An asker that waits for a `Reply<T>`.
    pub fn new<T: Any + Send>(answer: Answer, tag: Tag) -> Self {
        Self { unanswered: Some((answer, tag)), send_error: |it, error| it.send::<T>(Err(error)) }
    }

    pub fn reply(mut self, value: impl Any + Send) {
        self.send(Ok(value));
    }

    pub fn fail(mut self, error: LookupError) {
        (self.send_error)(&mut self, error);
    }

    fn send<T: Any + Send>(&mut self, result: Result<T, LookupError>) {
        if let Some((answer, tag)) = self.unanswered.take() {
            answer.send(Reply { result, tag });
        }
    }
}

impl Drop for Asker {
    fn drop(&mut self) {
        (self.send_error)(self, LookupError::Stopping);
    }
}
