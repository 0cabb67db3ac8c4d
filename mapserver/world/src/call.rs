//! An operator's request to the rules or to a service, as `fangate ctl call` makes it.

use std::sync::OnceLock;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::json_form::from_edited_json;
use crate::realm_mail::can_store;
use crate::rule_limits::{MAX_KEY_BYTES, MAX_USER_BYTES};

const MAX_ARGUMENT_BYTES: usize = 16 << 10;
const MAX_REASON_BYTES: usize = 1024;
pub(crate) const MAX_ANSWER_BYTES: usize = 1 << 20;
/// The audit keeps this much of an answer or a refusal.
const MAX_AUDITED_BYTES: usize = 1024;

/// What an operator asks of [the rules](crate::Rules::call) or of [a service](crate::Service::call).
#[derive(Clone, Debug)]
pub struct Call {
    name: String,
    arguments: Value,
    operator: String,
    reason: String,
    id: String,
}

/// A hook's answer to a [`Call`]: JSON of up to 1 MiB, or the text of its refusal. A hook that
/// refuses must have changed nothing.
pub type CallResult = Result<Value, String>;

impl Call {
    /// A call with a name of up to 200 bytes, and arguments of up to 16 KiB as JSON.
    pub fn new(name: &str, arguments: Value) -> Self {
        Self {
            name: name.into(),
            arguments,
            operator: String::new(),
            reason: String::new(),
            id: String::new(),
        }
    }

    /// Says who makes the call and why, for the audit.
    #[must_use]
    pub fn by(self, operator: &str, reason: &str) -> Self {
        Self { operator: operator.into(), reason: reason.into(), ..self }
    }

    /// Sets the id with which the call's row in the audit log begins.
    #[must_use]
    pub fn with_id(self, id: &str) -> Self {
        Self { id: id.into(), ..self }
    }

    /// What the operator wants, such as `give`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The arguments as a type of yours. The error names the path of a wrong value or an unknown key, and
    /// can be returned with `?`.
    pub fn arguments<T: DeserializeOwned>(&self) -> Result<T, String> {
        from_edited_json(&self.arguments).map_err(|cause| format!("wrong arguments: {cause}"))
    }

    /// Who makes the call, as the audit has it.
    pub fn operator(&self) -> &str {
        &self.operator
    }

    /// Returns the refusal for a call whose name the hook does not know. List the names that it
    /// does know in `known`.
    pub fn unknown(&self, known: &[&str]) -> String {
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        format!("there is no call {:?}; the calls are: {known}", self.name)
    }

    pub(crate) fn check(&self) -> Result<(), CallError> {
        let sizes = [
            ("the call's name", self.name.len(), MAX_KEY_BYTES),
            ("the arguments", self.arguments.to_string().len(), MAX_ARGUMENT_BYTES),
            ("the operator's name", self.operator.len(), MAX_KEY_BYTES),
            ("the call's id", self.id.len(), MAX_KEY_BYTES),
            ("the reason", self.reason.len(), MAX_REASON_BYTES),
        ];
        match sizes.into_iter().find(|(_, bytes, limit)| bytes > limit) {
            Some((part, bytes, limit)) => Err(CallError::TooLarge { part, bytes, limit }),
            None => Ok(()),
        }
    }

    /// The call's line in the audit.
    pub(crate) fn memo(&self, outcome: &Result<Value, CallError>) -> String {
        let Self { name, arguments, operator, reason, id } = self;
        let mut outcome = match outcome {
            Ok(answer) => format!("answered {answer}"),
            Err(error) => error.to_string(),
        };
        if outcome.len() > MAX_AUDITED_BYTES {
            outcome.truncate(outcome.floor_char_boundary(MAX_AUDITED_BYTES));
            outcome += "...";
        }
        let reason = if reason.is_empty() { String::new() } else { format!(" for {reason:?}") };
        let id = if id.is_empty() { String::new() } else { format!("[{}] ", id.escape_debug()) };
        format!("{id}{operator:?} called {name:?} with {arguments}{reason}: {outcome}")
    }
}

/// Whom a [`Call`] is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callee {
    /// The character that this user plays.
    User(String),
    /// One of a user's characters, by the user and the character's id.
    Character(String, String),
    /// The character that has this [unique name](crate::CHARACTER_NAMES).
    Named(String),
    /// A service, by its name and, if it is keyed, its key.
    Service(String, Option<String>),
}

impl Callee {
    pub(crate) fn can_exist(&self) -> bool {
        match self {
            Self::User(user) | Self::Character(user, _) => can_store(user, MAX_USER_BYTES),
            Self::Named(name) => crate::fold_name(name).is_some(),
            Self::Service(_, key) => can_store(key.as_deref().unwrap_or_default(), MAX_KEY_BYTES),
        }
    }
}

/// Why a [`Call`] has no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// A part of the call is over its limit.
    #[error("{part} may have {limit} bytes, and not {bytes}; nothing has changed")]
    TooLarge {
        /// The part that is too large.
        part: &'static str,
        /// The part's size in bytes.
        bytes: usize,
        /// The most bytes that the part may have.
        limit: usize,
    },
    /// No hook has run, for this cause. The callee may be elsewhere, or the store may be down.
    #[error("{0}; nothing has changed")]
    NotReached(String),
    /// The hook refused, with these words.
    #[error("refused: {0}")]
    Refused(String),
    /// The hook panicked, with the same consequences as a panic in any other hook.
    #[error("the hook panicked; see the map's log")]
    Panicked,
    /// The hook has run and its effect is stored, but its answer is over 1 MiB.
    #[error("it was carried out, but its answer is over 1 MiB")]
    LongAnswer,
    /// The hook has run, but the store has not confirmed its effect, for this cause. It may yet be stored.
    #[error(
        "the hook has run, but {0}; look at `store history` and `store show` before you call again"
    )]
    Unconfirmed(String),
}

/// A call on its way to a character's hook, which may run on any worker.
pub(crate) struct CallTask {
    pub call: Call,
    /// Stays unset if the character was gone or in a transfer. Holds `None` if the hook panicked.
    pub result: OnceLock<Option<CallResult>>,
}
