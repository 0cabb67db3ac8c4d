//! Mail between records, which waits in the store until its recipient's holder has dealt with it.
//!
//! Mail is sent and taken by a [`Write`](crate::Write), so it shares that write's fencing and is one
//! transaction with the record's new contents. After a round's writes and commits, and before its claims,
//! three steps follow from those of them that took effect:
//!
//! 1. Their [receipts](Receipt) are applied.
//! 2. Mail that may no longer wait for a character which they wrote goes back.
//! 3. Their [outgoing mail](OutgoingMail) is put into mailboxes, in the order of its numbers.
//!
//! Mail may always wait for a record that is no character, even if there is no such record. A letter may
//! wait for a character that has contents or is held. Other mail may wait for one that is online or held.
//!
//! Mail that goes back keeps its id, and moves to the end of its sender's mailbox, however full that is.
//! It is deleted instead if it is [one-way](MailKind::OneWay), has gone back before, or may not wait for
//! its sender.

use std::sync::Arc;

use crate::record::{Holder, Key};

/// The most bytes in one mail: 32 KiB of the rules' own, and room for the map server's envelope.
pub const MAX_MAIL_BYTES: usize = 36 << 10;
/// The most mail in a character's mailbox. Further mail goes back to its sender. Rounds that run at the
/// same time may each fill the last places.
pub const CHARACTER_MAILBOX_LIMIT: usize = 1000;
/// The most mail in the mailbox of a record that is no character.
pub const SHARED_MAILBOX_LIMIT: usize = 65_536;

/// Tells one mail from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MailId {
    /// The process that sent it.
    pub holder: Holder,
    /// As in [`OutgoingMail::number`].
    pub number: i64,
}

/// What becomes of mail for a character that is not in play.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MailKind {
    /// The mail waits in the character's mailbox.
    Letter,
    /// The mail goes back to its sender.
    Note,
    /// The mail is deleted.
    OneWay,
}

/// Whom mail is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Addressee {
    /// This record.
    Record(Key),
    /// One of this user's characters for which the mail may wait. Those that are held come first, among
    /// equals those that are online, and then the lowest key. The user is not empty.
    User(Arc<str>),
}

/// Mail that a write sends. The write's record is its sender.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutgoingMail {
    /// A sequence number of the holder, below that of the write. The mail is sent only if this is above
    /// the sequence number that the record had before the write. So each write can carry all mail that
    /// is not known to be stored, and none is sent twice.
    pub number: i64,
    /// Whom it is for.
    pub to: Addressee,
    /// Whether it waits for a character that is not in play.
    pub kind: MailKind,
    /// The mail's contents, which the store does not interpret.
    pub bytes: Arc<[u8]>,
}

/// What a recipient has done with mail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The recipient has taken the mail, so the store deletes it.
    Taken,
    /// The mail goes back to its sender. Mail that has gone back before stays as it is, since this may be
    /// a repeat.
    Refused,
    /// The mail stays, and is not collected until the next claim of its recipient is granted.
    SetAside,
}

/// Deals with one mail. The receipt does nothing unless that mail is in the mailbox of the write's
/// record. A write and a commit of one round may both have a receipt for one mail, and then those agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// Which mail.
    pub id: MailId,
    /// What becomes of it.
    pub verdict: Verdict,
}

/// The mail that a write sends and has read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MailChanges {
    /// The mail that the write sends, ordered by number.
    pub sent: Vec<OutgoingMail>,
    /// The receipts for the mail that the record's owner has read.
    pub receipts: Vec<Receipt>,
}

impl MailChanges {
    /// Whether there is neither mail to send nor a receipt.
    pub fn is_empty(&self) -> bool {
        self.sent.is_empty() && self.receipts.is_empty()
    }
}

/// Why mail has come back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReturnCause {
    /// Its recipient refused it.
    Refused,
    /// The mail is a note, and its recipient is not in play or does not exist.
    Offline,
    /// The mail is a letter, and its recipient does not exist or has been deleted.
    Unknown,
    /// Its recipient's mailbox was full.
    Full,
}

/// Mail in a mailbox.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredMail {
    /// Which mail.
    pub id: MailId,
    /// The record that sent it.
    pub sender: Key,
    /// The record in whose mailbox it is. That is its sender once it has gone back.
    pub mailbox: Key,
    /// The kind with which the mail was sent.
    pub kind: MailKind,
    /// Why it has gone back, if it has.
    pub returned: Option<ReturnCause>,
    /// The mail's contents, as they were sent.
    pub bytes: Arc<[u8]>,
}

/// Asks for the mail of the records that the round's holder holds. Collecting changes no later answer of
/// the store, and its cost must not grow with the records that are held, or with the letters of offline
/// characters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Collect {
    /// The most entries in each list of the answer.
    pub limit: usize,
    /// The records whose mail is not wanted now.
    pub except: Vec<Key>,
}

/// The answer to a [`Collect`]. Mail that is set aside counts for neither list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Collected {
    /// The oldest mail, each with the epoch of its mailbox's record. What one sender has sent to one
    /// mailbox comes in the order in which it was sent.
    pub mail: Vec<(StoredMail, i64)>,
    /// The records that are no characters, have mail, and are not held by the round's holder, each with
    /// the process that holds it. Those that nobody holds come first.
    pub elsewhere: Vec<(Key, Option<Holder>)>,
}
