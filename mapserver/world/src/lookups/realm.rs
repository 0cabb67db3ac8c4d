//! The calls with which creatures and services look things up.

use std::any::Any;
use std::sync::Arc;

use fangate_map_messages::MAX_NAME_BYTES;
use fangate_map_records::Query;

use super::names::unique_name;
use super::request::{Asker, Lookup, Question};
use super::subject::is_user;
use super::{
    CHARACTER_NAMES, CharacterView, Deleted, Description, LookupError, NameOwner, Named, NewId,
    Presence, Rank, RecordView, Standing, Subject,
};
use crate::mail::Answer;
use crate::realm_mail::can_store;

/// For the name of a board, and for a kind of name.
const MAX_LABEL_BYTES: usize = 64;
const MAX_MEMO_BYTES: usize = 1024;
const MAX_TOP: usize = 1000;

/// A creature or a service, as a [`Realm`] needs it.
pub(crate) trait Caller {
    fn subject(&self) -> Option<Subject>;

    /// How many users it may watch.
    fn watch_limit(&self) -> usize;

    /// Counts one call against the caller's limit on mail in a tick. Returns `false` at that limit.
    fn try_count_mail(&mut self) -> bool;

    fn new_answer(&mut self) -> Option<Answer>;

    fn submit(&mut self, lookup: Lookup);
}

/// Looks things up in the whole realm, whichever process has them. See [`Actor::realm`](crate::Actor::realm)
/// and [`ServiceContext::realm`](crate::ServiceContext::realm).
///
/// No call blocks. If a call takes a `tag` and returns `Ok`, its caller later gets exactly one
/// [`Reply`](crate::Reply) as mail, which carries the tag. The tag is any value that reminds the
/// caller what it was asking for. Like a timer, a reply does not follow a character through a
/// portal.
///
/// | What | Limit |
/// |---|---|
/// | calls in a tick | each counts as one mail |
/// | awaited replies | each counts as one awaited [`Answer`]: 64 for a creature, 65,536 for a service |
/// | lookups that wait in one process | 262,144 |
/// | watched users | 1,000 for a player, 65,536 for a service, and 2,097,152 in one process |
/// | the name of a board, or a kind of name | 64 bytes |
/// | a unique name | 64 bytes, and 32 among [`CHARACTER_NAMES`] |
/// | an audit line | 1 KiB |
/// | the top of a board | 1,000 scores |
pub struct Realm<'a>(pub(crate) &'a mut dyn Caller);

/// Presence.
impl Realm<'_> {
    /// The caller itself, if it is a player or a service of the realm.
    pub fn me(&self) -> Option<Subject> {
        self.0.subject()
    }

    /// Asks where a user is. The reply is a `Reply<Presence>`.
    ///
    /// A character is online until it logs out, so also while it lingers, in a portal and through a deploy.
    /// A process that has crashed or frozen counts as a logout of all its characters after `claim_timeout`.
    pub fn locate(&mut self, user: &str, tag: impl Any + Send) -> Result<(), LookupError> {
        self.ask::<Presence>(Question::Locate(checked_user(user)?), tag)
    }

    /// Replaces the list of users that the caller watches. It gets a [`Presence`] as mail for each user on
    /// the list, and another whenever one of them logs in, logs out or changes its map. Changes that follow
    /// each other within a tenth of a second may come as one.
    ///
    /// A player's watch ends when it leaves the map, so set it in [`enter`](crate::Rules::enter). A
    /// service's ends when it stops or moves, so set it in [`start`](crate::Service::start). Other creatures
    /// cannot watch.
    pub fn watch(
        &mut self,
        users: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<(), LookupError> {
        let limit = self.0.watch_limit();
        let users = users.into_iter().take(limit + 1).map(|user| checked_user(user.as_ref()));
        let users: Vec<_> = users.collect::<Result<_, _>>()?;
        if users.len() > limit {
            return Err(LookupError::TooMany);
        }
        self.submit(Lookup::Watch(users))
    }
}

/// Records.
impl Realm<'_> {
    /// Reads a character as it was last written, which for one in play is up to `save_interval` ago. The
    /// reply is a `Reply<Option<CharacterView>>`.
    pub fn read_character(
        &mut self,
        character: impl Into<Subject>,
        tag: impl Any + Send,
    ) -> Result<(), LookupError> {
        let key = character.into().key()?;
        if !key.is_character() {
            return Err(LookupError::BadSubject);
        }
        self.ask::<Option<CharacterView>>(Question::Read(key), tag)
    }

    /// Reads a record or a realm's service as it was last written. The reply is a `Reply<Option<RecordView>>`.
    pub fn read_record(
        &mut self,
        record: impl Into<Subject>,
        tag: impl Any + Send,
    ) -> Result<(), LookupError> {
        let key = record.into().key()?;
        if key.is_character() {
            return Err(LookupError::BadSubject);
        }
        self.ask::<Option<RecordView>>(Question::Read(key), tag)
    }

    /// Asks whether a subject exists, and for its unique name. The reply is a `Reply<Description>`.
    pub fn describe(
        &mut self,
        subject: impl Into<Subject>,
        tag: impl Any + Send,
    ) -> Result<(), LookupError> {
        self.ask::<Description>(Question::Query(Query::Describe(subject.into().key()?)), tag)
    }

    /// Deletes a character or a record permanently. That frees its name, removes its scores and
    /// returns its letters. The process that holds it must release it first, so a client that plays
    /// the character is kicked. The reply is a `Reply<Deleted>`.
    pub fn delete(
        &mut self,
        subject: impl Into<Subject>,
        tag: impl Any + Send,
    ) -> Result<(), LookupError> {
        let subject = subject.into();
        if subject.as_service().is_some() {
            return Err(LookupError::BadSubject);
        }
        self.ask::<Deleted>(Question::Delete(subject.key()?), tag)
    }

    /// Adds a line to the audit log, beside those of the commits. A line from a player names that
    /// player as its party. The line waits through an outage of the store, and is lost only if the
    /// process crashes before the next write.
    pub fn audit(&mut self, memo: &str) -> Result<(), LookupError> {
        if memo.len() > MAX_MEMO_BYTES {
            return Err(LookupError::BadArgument);
        }
        self.submit(Lookup::Audit(memo.into()))
    }
}

/// Unique names and ids.
impl Realm<'_> {
    /// Gives a subject a name that no other has among the names of this kind, such as `"guild"`. Names are
    /// compared as [`fold_name`](crate::fold_name) says. A subject has one name, so this frees any that it
    /// had. The reply is a `Reply<Named>`.
    ///
    /// This does not change the name that clients see on a creature.
    /// [`set_name`](crate::Actor::set_name) does that.
    pub fn take_name(
        &mut self,
        kind: &str,
        name: &str,
        owner: impl Into<Subject>,
        tag: impl Any + Send,
    ) -> Result<(), LookupError> {
        let is_too_long = kind == CHARACTER_NAMES && name.len() > MAX_NAME_BYTES;
        let name = unique_name(checked_label(kind)?, name).filter(|_| !is_too_long);
        let name = name.ok_or(LookupError::BadName)?;
        self.ask::<Named>(Question::TakeName(owner.into().key()?, name), tag)
    }

    /// Frees a subject's name, if it has one. The reply is a `Reply<Named>`.
    pub fn free_name(
        &mut self,
        owner: impl Into<Subject>,
        tag: impl Any + Send,
    ) -> Result<(), LookupError> {
        self.ask::<Named>(Question::FreeName(owner.into().key()?), tag)
    }

    /// Asks who has a name. The reply is a `Reply<Option<NameOwner>>`.
    pub fn find_name(
        &mut self,
        kind: &str,
        name: &str,
        tag: impl Any + Send,
    ) -> Result<(), LookupError> {
        let name = unique_name(checked_label(kind)?, name).ok_or(LookupError::BadName)?;
        let query = Query::Named { kind: name.kind, folded: name.folded };
        self.ask::<Option<NameOwner>>(Question::Query(query), tag)
    }

    /// Asks for a number that is unique in the realm. The reply is a `Reply<NewId>`.
    pub fn new_id(&mut self, tag: impl Any + Send) -> Result<(), LookupError> {
        self.ask::<NewId>(Question::NewId, tag)
    }
}

/// Ranks.
impl Realm<'_> {
    /// Sets a subject's score on a board, where higher is better. The write waits through an outage
    /// of the store. If it fails, the caller gets [`Unrecorded`](crate::Unrecorded) as mail.
    ///
    /// A score is written at once, so after a crash it can be ahead of its character's saved state. Set it
    /// again in [`enter`](crate::Rules::enter) if the two must agree.
    pub fn set_score(
        &mut self,
        board: &str,
        owner: impl Into<Subject>,
        score: i64,
    ) -> Result<(), LookupError> {
        self.change_score(board, &owner.into(), Some(score))
    }

    /// Takes a subject off a board.
    pub fn remove_score(
        &mut self,
        board: &str,
        owner: impl Into<Subject>,
    ) -> Result<(), LookupError> {
        self.change_score(board, &owner.into(), None)
    }

    /// Asks for the `count` highest scores of a board. The reply is a `Reply<Vec<Standing>>`.
    pub fn top(
        &mut self,
        board: &str,
        count: usize,
        tag: impl Any + Send,
    ) -> Result<(), LookupError> {
        if count > MAX_TOP {
            return Err(LookupError::BadArgument);
        }
        let query = Query::Top { board: checked_label(board)?.into(), limit: count };
        self.ask::<Vec<Standing>>(Question::Query(query), tag)
    }

    /// Asks where one subject stands on a board. The reply is a `Reply<Option<Rank>>`.
    pub fn rank(
        &mut self,
        board: &str,
        owner: impl Into<Subject>,
        tag: impl Any + Send,
    ) -> Result<(), LookupError> {
        let query = Query::Rank { board: checked_label(board)?.into(), owner: owner.into().key()? };
        self.ask::<Option<Rank>>(Question::Query(query), tag)
    }

    fn change_score(
        &mut self,
        board: &str,
        owner: &Subject,
        score: Option<i64>,
    ) -> Result<(), LookupError> {
        let board = checked_label(board)?.into();
        self.submit(Lookup::SetScore { board, owner: owner.key()?, score })
    }
}

impl Realm<'_> {
    fn ask<T: Any + Send>(
        &mut self,
        question: Question,
        tag: impl Any + Send,
    ) -> Result<(), LookupError> {
        if !self.0.try_count_mail() {
            return Err(LookupError::TooMany);
        }
        let answer = self.0.new_answer().ok_or(LookupError::TooMany)?;
        self.0.submit(Lookup::Ask(question, Asker::new::<T>(answer, Box::new(tag))));
        Ok(())
    }

    fn submit(&mut self, lookup: Lookup) -> Result<(), LookupError> {
        if !self.0.try_count_mail() {
            return Err(LookupError::TooMany);
        }
        self.0.submit(lookup);
        Ok(())
    }
}

fn checked_user(user: &str) -> Result<Arc<str>, LookupError> {
    if is_user(user) { Ok(user.into()) } else { Err(LookupError::BadSubject) }
}

fn checked_label(label: &str) -> Result<&str, LookupError> {
    if can_store(label, MAX_LABEL_BYTES) { Ok(label) } else { Err(LookupError::BadArgument) }
}
