//! A move of value between characters and records that happens for all of them, or for none.

use std::any::Any;
use std::sync::Arc;

use crate::mail::Address;
use crate::realm_mail::can_store;
use crate::rule_limits::MAX_KEY_BYTES;

const MAX_PARTIES: usize = 16;
const MAX_MEMO_BYTES: usize = 1024;

/// One party's side of a [`Commit`]. `State` is the rules' state for a character, and `Vec<u8>` for
/// a [record](crate::ServiceContext::open_record).
///
/// These methods run between ticks, and `give` also on a copy of the state, so they may do nothing but
/// change it. The state goes on changing while the commit is pending, and then neither `give` nor
/// `refund` can fail: leave room for them in `take`.
pub trait Share<State>: Send + 'static {
    /// Takes the party's stake out of its state. To refuse the commit, return false and leave the state
    /// unchanged.
    fn take(&self, state: &mut State) -> bool;

    /// Adds what the party gains, when the commit has succeeded.
    fn give(&self, state: &mut State);

    /// The commit has not happened: puts the stake back.
    fn refund(&self, state: &mut State);
}

/// Which of a [`Share`]'s methods to call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Take,
    Give,
    Refund,
}

/// Runs a step on a state. Returns false if the share refuses, or the state has another type.
pub(crate) type AnyShare = Box<dyn Fn(Step, &mut dyn Any) -> bool + Send>;

pub(crate) type Tag = Arc<dyn Any + Send + Sync>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Party {
    User(Arc<str>),
    Record(Arc<str>),
}

/// Who takes part in a commit, and with what. See [`Actor::commit`](crate::Actor::commit).
#[must_use]
pub struct Commit {
    pub(crate) memo: String,
    pub(crate) tag: Option<Tag>,
    pub(crate) shares: Vec<(Party, AnyShare)>,
}

impl Commit {
    /// Starts a commit. `memo` says what the commit is for, in the audit log and in [`Settled`],
    /// and is cut to 1 KiB.
    pub fn new(memo: &str) -> Self {
        let memo = memo[..memo.floor_char_boundary(MAX_MEMO_BYTES)].into();
        Self { memo, tag: None, shares: Vec::new() }
    }

    /// Adds any value, which the author finds again in [`Settled::tag`].
    pub fn tag(mut self, tag: impl Any + Send + Sync) -> Self {
        self.tag = Some(Arc::new(tag));
        self
    }

    /// Adds a user's character, on any map or instance of this process.
    pub fn user<State: 'static>(self, user: &str, share: impl Share<State>) -> Self {
        self.add(Party::User(user.into()), share)
    }

    /// Adds a record of the realm. If it is not open, the commit opens it, and takes it from any other
    /// process that has it. A new record has no bytes.
    pub fn record(self, name: &str, share: impl Share<Vec<u8>>) -> Self {
        self.add(Party::Record(name.into()), share)
    }

    fn add<State: 'static>(mut self, party: Party, share: impl Share<State>) -> Self {
        let run = move |step, state: &mut dyn Any| {
            let Some(state) = state.downcast_mut() else { return false };
            match step {
                Step::Take => return share.take(state),
                Step::Give => share.give(state),
                Step::Refund => share.refund(state),
            }
            true
        };
        self.shares.push((party, Box::new(run)));
        self
    }

    pub(crate) fn is_well_formed(&self) -> bool {
        let is_repeat =
            |index: usize| self.shares[..index].iter().any(|it| it.0 == self.shares[index].0);
        let is_misnamed =
            |party: &Party| matches!(party, Party::Record(name) if !can_store(name, MAX_KEY_BYTES));
        (1..=MAX_PARTIES).contains(&self.shares.len())
            && !self.shares.iter().any(|(party, _)| is_misnamed(party))
            && !(0..self.shares.len()).any(is_repeat)
    }
}

/// A commit, with whoever asked for it.
pub(crate) struct CommitRequest {
    pub commit: Commit,
    pub author: Address,
}

/// Why a commit did not happen. Every stake has been refunded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CommitError {
    /// A [`Share::take`] refused, or a record would have grown past 1 MiB.
    #[error("a party cannot give its share")]
    Refused,
    /// A character is not in this process, or the process is stopping and does not have a record.
    #[error("a party is not here")]
    Absent,
    /// The commit has waited 10 s for a party that is in a transfer, in other commits or in another
    /// process, or 16,384 commits wait already.
    #[error("a party is busy")]
    Busy,
    /// The commit has no party, over 16, or one twice, or a record's name has a NUL or over 200 bytes.
    #[error("a commit needs 1 to 16 different parties, with names that can be stored")]
    Malformed,
    /// The store does not answer.
    #[error("the store is down")]
    StoreDown,
    /// Another process had claimed a party, or the store cannot write the record of one.
    #[error("another process has a party")]
    Superseded,
}

/// The mail that ends a commit. Its author gets it, and so does each other character whose stake
/// was taken. Their states have changed by then.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settled {
    /// As given to [`Commit::new`].
    pub memo: String,
    /// The commit's id in the audit, or `None` if the commit never reached the store.
    pub id: Option<String>,
    /// `Ok` means that the commit is durable.
    pub outcome: Result<(), CommitError>,
    pub(crate) tag: Option<Tag>,
}

impl Settled {
    /// The value given to [`Commit::tag`], if it has this type. Only the author gets it.
    pub fn tag<T: Any>(&self) -> Option<&T> {
        self.tag.as_ref()?.downcast_ref()
    }
}
