//! The mailboxes of a store in memory.

use std::collections::{BTreeMap, HashMap};

use super::{MemoryStore, Row};
use crate::mail::{
    Addressee, CHARACTER_MAILBOX_LIMIT, Collect, Collected, MailId, MailKind, OutgoingMail,
    Receipt, ReturnCause, SHARED_MAILBOX_LIMIT, StoredMail, Verdict,
};
use crate::record::{Holder, Key};
use crate::round::{Hold, Write};

#[derive(Clone, Debug)]
struct Entry {
    mail: StoredMail,
    is_set_aside: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Mailboxes {
    /// The mail of each record that has any, by its position in the order of arrival.
    entries: BTreeMap<Key, BTreeMap<u64, Entry>>,
    positions: HashMap<MailId, u64>,
    last_position: u64,
    /// What the writes of the present round have left to do.
    receipts: Vec<(Key, Receipt)>,
    written: Vec<Key>,
    sent: Vec<(Key, OutgoingMail)>,
}

impl Mailboxes {
    /// Notes the mail of a write that takes effect, on a record whose sequence number was
    /// `sequence_before`.
    pub fn note_write(&mut self, write: &Write, sequence_before: i64) {
        let key = &write.key;
        self.written.push(key.clone());
        self.receipts.extend(write.mail.receipts.iter().map(|receipt| (key.clone(), *receipt)));
        let unsent = write.mail.sent.iter().filter(|mail| mail.number > sequence_before);
        self.sent.extend(unsent.map(|mail| (key.clone(), mail.clone())));
    }

    pub fn note_granted(&mut self, key: &Key) {
        for entry in self.entries.get_mut(key).into_iter().flat_map(BTreeMap::values_mut) {
            entry.is_set_aside = false;
        }
    }

    fn insert(&mut self, mail: StoredMail) {
        self.last_position += 1;
        self.positions.insert(mail.id, self.last_position);
        let mailbox = self.entries.entry(mail.mailbox.clone()).or_default();
        mailbox.insert(self.last_position, Entry { mail, is_set_aside: false });
    }

    fn find(&mut self, key: &Key, id: MailId) -> Option<&mut Entry> {
        self.entries.get_mut(key)?.get_mut(self.positions.get(&id)?)
    }

    fn remove(&mut self, key: &Key, id: MailId) -> StoredMail {
        let position = self.positions.remove(&id).expect("the mail was found");
        let mailbox = self.entries.get_mut(key).expect("the mail was found");
        let entry = mailbox.remove(&position).expect("the mail was found");
        if mailbox.is_empty() {
            self.entries.remove(key);
        }
        entry.mail
    }

    fn is_full(&self, key: &Key) -> bool {
        let limit = if key.is_character() { CHARACTER_MAILBOX_LIMIT } else { SHARED_MAILBOX_LIMIT };
        self.entries.get(key).is_some_and(|mailbox| mailbox.len() >= limit)
    }
}

impl MemoryStore {
    /// All mail that waits, mailbox by mailbox.
    pub fn mail(&self) -> impl Iterator<Item = &StoredMail> {
        self.mailboxes.entries.values().flat_map(BTreeMap::values).map(|entry| &entry.mail)
    }

    /// Does what follows from the writes and commits of a round.
    pub(super) fn move_mail(&mut self, holder: Holder) {
        for (key, receipt) in std::mem::take(&mut self.mailboxes.receipts) {
            self.apply_receipt(&key, receipt);
        }
        for key in std::mem::take(&mut self.mailboxes.written) {
            self.return_stranded_mail(&key);
        }
        let mut sent = std::mem::take(&mut self.mailboxes.sent);
        sent.sort_by_key(|(_, mail)| mail.number);
        for (sender, mail) in sent {
            self.send(holder, sender, mail);
        }
    }

    fn apply_receipt(&mut self, key: &Key, Receipt { id, verdict }: Receipt) {
        let Some(entry) = self.mailboxes.find(key, id) else { return };
        match verdict {
            Verdict::Taken => drop(self.mailboxes.remove(key, id)),
            Verdict::Refused if entry.mail.returned.is_some() => {}
            Verdict::Refused => {
                let mail = self.mailboxes.remove(key, id);
                self.send_back(mail, ReturnCause::Refused);
            }
            Verdict::SetAside => entry.is_set_aside = true,
        }
    }

    /// Sends back the mail that may no longer wait for a record.
    pub(super) fn return_stranded_mail(&mut self, key: &Key) {
        if self.may_wait(MailKind::Letter, key) && self.may_wait(MailKind::Note, key) {
            return;
        }
        let entries = self.mailboxes.entries.get(key).into_iter().flat_map(BTreeMap::values);
        let stranded = entries.filter(|entry| !self.may_wait(entry.mail.kind, key));
        for id in Vec::from_iter(stranded.map(|entry| entry.mail.id)) {
            let mail = self.mailboxes.remove(key, id);
            let cause = cause_of_absence(mail.kind);
            self.send_back(mail, cause);
        }
    }

    fn send(&mut self, holder: Holder, sender: Key, outgoing: OutgoingMail) {
        let OutgoingMail { number, to, kind, bytes } = outgoing;
        let id = MailId { holder, number };
        let mail = StoredMail { id, mailbox: sender.clone(), sender, kind, returned: None, bytes };
        match self.find_recipient(to, kind) {
            Some(key) if self.mailboxes.is_full(&key) => self.send_back(mail, ReturnCause::Full),
            Some(mailbox) => self.mailboxes.insert(StoredMail { mailbox, ..mail }),
            None => self.send_back(mail, cause_of_absence(kind)),
        }
    }

    fn find_recipient(&self, to: Addressee, kind: MailKind) -> Option<Key> {
        match to {
            Addressee::Record(key) => self.may_wait(kind, &key).then_some(key),
            Addressee::User(user) => {
                let first = Key { user: user.clone(), name: "".into() };
                let characters = self.rows.range(first..).take_while(|(key, _)| key.user == user);
                characters
                    .filter(|(key, _)| self.may_wait(kind, key))
                    .min_by_key(|(_, row)| (row.hold != Hold::Keep, !row.is_online))
                    .map(|(key, _)| key.clone())
            }
        }
    }

    fn send_back(&mut self, mail: StoredMail, cause: ReturnCause) {
        let may_return = mail.kind != MailKind::OneWay && mail.returned.is_none();
        if may_return && self.may_wait(mail.kind, &mail.sender) {
            let mailbox = mail.sender.clone();
            self.mailboxes.insert(StoredMail { mailbox, returned: Some(cause), ..mail });
        }
    }

    fn may_wait(&self, kind: MailKind, key: &Key) -> bool {
        let is_there = |row: &Row| match kind {
            MailKind::Letter => row.hold == Hold::Keep || row.contents.is_some(),
            MailKind::Note | MailKind::OneWay => row.hold == Hold::Keep || row.is_online,
        };
        !key.is_character() || self.rows.get(key).is_some_and(is_there)
    }

    pub(super) fn collect(&self, asker: Holder, collect: &Collect) -> Collected {
        let mut own = Vec::new();
        let mut elsewhere = Vec::new();
        for (key, mailbox) in &self.mailboxes.entries {
            let mut waiting = mailbox.iter().filter(|(_, entry)| !entry.is_set_aside);
            match self.holder_of(key) {
                Some((holder, _)) if holder == asker && collect.except.contains(key) => {}
                Some((holder, epoch)) if holder == asker => {
                    let oldest = waiting.take(collect.limit);
                    own.extend(oldest.map(|(position, entry)| (*position, &entry.mail, epoch)));
                }
                holder if !key.is_character() && waiting.next().is_some() => {
                    elsewhere.push((key.clone(), holder.map(|(holder, _)| holder)));
                }
                _ => {}
            }
        }
        own.sort_by_key(|(position, ..)| *position);
        own.truncate(collect.limit);
        elsewhere.sort_by_key(|(_, holder)| holder.is_some());
        elsewhere.truncate(collect.limit);
        let mail = own.into_iter().map(|(_, mail, epoch)| (mail.clone(), epoch)).collect();
        Collected { mail, elsewhere }
    }
}

fn cause_of_absence(kind: MailKind) -> ReturnCause {
    if kind == MailKind::Letter { ReturnCause::Unknown } else { ReturnCause::Offline }
}
