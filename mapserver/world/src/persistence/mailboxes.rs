//! Notes and letters on their way from hooks into the store, and from the store to hooks.
//!
//! Mail stays in the store until a write of its recipient's record has a receipt for it. A record gets no
//! further mail until the store has the receipts for all that it has got, so nothing is read twice.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use fangate_map_records::{
    Change, Collect, Collected, Hold, IfHeld, Key, MailKind, Receipt, StoredMail, Verdict,
};

use super::holding::{Owner, Ownership};
use super::pending_mail::{Dependence, MailAction};
use super::queue::Update;
use super::saves::online;
use super::{Live, Persistence, SECOND};
use crate::address::{Address, LocalRecipient, ProcessAddress, Recipient, ServiceId};
use crate::id::{CreatureId, InstanceId};
use crate::mail::{Mail, MailClass};
use crate::realm_mail::{
    Addressed, Dispatch, MailEvent, Reading, ServiceKind, Ticket, process_mailbox_key,
};
use crate::rule_limits::PER_SERVICE;

const MAIL_PER_ROUND: usize = 2048;
/// A character reads no more in one tick, so that it can answer each within its own limits.
const MAIL_PER_CHARACTER_TICK: usize = 16;
/// A character whose state could not be written for its letters is tried again after this long.
const SAVE_RETRY_TICKS: u64 = SECOND;

/// Mail that has come for one record, and has not been read.
#[derive(Default)]
pub(super) struct Inbox {
    pub waiting: VecDeque<StoredMail>,
    /// How many of those a creature is about to read.
    handed_out: usize,
}

#[derive(Default)]
pub(super) struct Mailboxes {
    /// Only records that have unread mail have one.
    pub inboxes: BTreeMap<Key, Inbox>,
    /// The records, other than services', that have sent or read mail since their last write, each with
    /// the tick from which it may be written for that.
    unwritten: BTreeMap<Key, u64>,
    /// The notes of NPCs and of the process's services, until the process has its mailbox.
    awaiting_mailbox: Vec<Dispatch>,
}

impl Mailboxes {
    pub fn collect(&self) -> Collect {
        Collect { limit: MAIL_PER_ROUND, except: self.inboxes.keys().cloned().collect() }
    }

    pub fn end_holding(&mut self, key: &Key) {
        self.inboxes.remove(key);
        self.unwritten.remove(key);
    }
}

/// From hooks to the store.
impl Persistence {
    /// Takes in what hooks have sent and read. Call this before writing any state that those hooks have
    /// changed.
    pub(super) fn take_mail_events(&mut self, live: &mut Live) {
        for event in live.host.take_mail_events() {
            match event {
                MailEvent::SentByCreature(instance, id, dispatch) => {
                    match self.characters.get(&(instance, id)).cloned() {
                        Some(key) => self.note_sent(&key, dispatch, Dependence::None, live),
                        None => self.send_through_process_mailbox(dispatch, live),
                    }
                }
                MailEvent::SentByService(id, dispatch) => {
                    if !live.host.directory.is_realm_service(&id) {
                        self.send_through_process_mailbox(dispatch, live);
                    } else if self.realm_services.is_running(&id) {
                        self.note_sent(&id.record_key(), dispatch, Dependence::OnState, live);
                    }
                }
                MailEvent::Read(ticket, reading) => {
                    self.note_read_by_creature(&ticket, reading, live)
                }
            }
        }
    }

    /// Queues sent mail. `least` is the dependence of a note from this sender, and a letter always has
    /// the strongest.
    fn note_sent(&mut self, key: &Key, dispatch: Dispatch, least: Dependence, live: &mut Live) {
        live.host.stats.letters_sent += u64::from(dispatch.kind == MailKind::Letter);
        let dependence = Dependence::of(dispatch.kind, least);
        self.queue_mail_action(key, MailAction::Sent(dispatch), dependence);
    }

    fn queue_mail_action(&mut self, key: &Key, action: MailAction, dependence: Dependence) {
        self.queue.pending_mail(key).push(action, dependence);
        self.queue.hurry_polls(self.now);
        if !matches!(self.holdings[key].owner, Owner::RealmService(_)) {
            self.mailboxes.unwritten.entry(key.clone()).or_default();
        }
    }

    /// Queues the receipt for mail. `least` is the dependence of any receipt but that of a letter which
    /// was taken.
    pub(super) fn note_read(
        &mut self,
        ticket: &Ticket,
        reading: Reading,
        least: Dependence,
        live: &mut Live,
    ) {
        let verdict = ticket.verdict(reading);
        let dependence = match verdict {
            Verdict::Taken => Dependence::of(ticket.kind, least),
            Verdict::Refused | Verdict::SetAside => least,
        };
        let stats = &mut live.host.stats;
        stats.letters_taken +=
            u64::from(verdict == Verdict::Taken && ticket.kind == MailKind::Letter);
        stats.mail_returned +=
            u64::from(verdict == Verdict::Refused && ticket.kind != MailKind::OneWay);
        if verdict == Verdict::SetAside {
            stats.letters_set_aside += 1;
            self.report(format!(
                "a letter has come back to {}, and `returned` did not read it; it stays in the store, \
                 and is offered again when that record is next loaded",
                ticket.mailbox
            ));
        }
        self.queue_mail_action(
            &ticket.mailbox,
            MailAction::Read(Receipt { id: ticket.id, verdict }),
            dependence,
        );
    }

    fn note_read_by_creature(&mut self, ticket: &Ticket, reading: Reading, live: &mut Live) {
        let key = &ticket.mailbox;
        let Some(inbox) = self.mailboxes.inboxes.get_mut(key) else { return };
        let Some(index) = inbox.waiting.iter().position(|mail| mail.id == ticket.id) else {
            return;
        };
        inbox.handed_out = inbox.handed_out.saturating_sub(1);
        if reading == Reading::NotThere && key.is_character() {
            // The character gets it again if it stays, and otherwise wherever it goes.
            return;
        }
        inbox.waiting.remove(index);
        if inbox.waiting.is_empty() {
            self.mailboxes.inboxes.remove(key);
        }
        self.note_read(ticket, reading, Dependence::None, live);
    }

    /// Queues a write for each record that has sent or read mail.
    pub(super) fn write_mail(&mut self, live: &mut Live) {
        self.take_mail_events(live);
        self.save_touched_services(live);
        let due = self.mailboxes.unwritten.iter().filter(|(_, from)| **from <= self.now);
        for key in Vec::from_iter(due.map(|(key, _)| key.clone())) {
            self.write_mail_of(&key, live);
        }
    }

    /// Queues a write for what one record has sent or read. Returns false if some of that mail has to
    /// wait.
    pub(super) fn write_mail_of(&mut self, key: &Key, live: &mut Live) -> bool {
        match (self.queue.mail_dependence(key), self.holdings[key].ownership) {
            (None, _) => {}
            (Some(Dependence::None), Ownership::Held(epoch) | Ownership::Leaving(epoch)) => {
                self.queue.write(key, epoch, Update::NOTHING, self.now);
            }
            (Some(_), Ownership::Held(epoch)) => {
                let change = self.change_of(key, live);
                if change == Change::Keep {
                    self.mailboxes.unwritten.insert(key.clone(), self.now + SAVE_RETRY_TICKS);
                    return false;
                }
                let update = Update { change, hold: Hold::Keep, is_online: online(key) };
                self.queue.write(key, epoch, update, self.now);
            }
            // A write would overtake the commit that the record is staked in.
            (Some(_), _) => return false,
        }
        self.mailboxes.unwritten.remove(key);
        true
    }
}

/// From the store to hooks.
impl Persistence {
    pub(super) fn take_collected(&mut self, collected: Collected, live: &mut Live) {
        let mut accepted = BTreeSet::new();
        for (mail, epoch) in collected.mail {
            let key = &mail.mailbox;
            let Some(holding) = self.holdings.get(key) else {
                self.release_forgotten(key, epoch);
                continue;
            };
            if !accepted.contains(key) {
                let is_reading =
                    self.mailboxes.inboxes.contains_key(key) || self.queue.has_receipts(key);
                if is_reading || holding.ownership.epoch() != Some(epoch) {
                    continue;
                }
                accepted.insert(key.clone());
            }
            self.mailboxes.inboxes.entry(key.clone()).or_default().waiting.push_back(mail);
        }
        if !accepted.is_empty() {
            self.queue.hurry_polls(self.now);
        }
        self.claim_services_with_mail(&collected.elsewhere, live);
        let own = self.process_mailbox();
        if collected.elsewhere.iter().any(|(key, _)| *key == own) {
            self.claim_process_mailbox();
        }
    }

    /// Hands each record's mail to its owner. Call this right before a tick, so that the creatures'
    /// verdicts on their mail are known before any of them can have left.
    pub fn hand_out_mail(&mut self, live: &mut Live) {
        live.host.owns_realm_services = self.is_ownership_confirmed();
        if !self.is_ownership_confirmed() {
            return;
        }
        for key in Vec::from_iter(self.mailboxes.inboxes.keys().cloned()) {
            match &self.holdings[&key].owner {
                Owner::Character(instance, id) => {
                    self.hand_to_character(&key, *instance, *id, live)
                }
                Owner::RealmService(id) => self.hand_to_service(&key, &id.clone(), live),
                Owner::ProcessMailbox => self.deliver_in_processs(&key, live),
                _ => {}
            }
        }
    }

    fn hand_to_character(&mut self, key: &Key, place: InstanceId, id: CreatureId, live: &mut Live) {
        let inbox = self.mailboxes.inboxes.get_mut(key).expect("it has mail");
        let instance = live.instances.instance(place).expect("it outlives its characters");
        if inbox.handed_out > 0 || instance.is_frozen(id) {
            return;
        }
        let batch = Vec::from_iter(inbox.waiting.iter().take(MAIL_PER_CHARACTER_TICK).map(open));
        inbox.handed_out = batch.len();
        for (ticket, mail) in batch {
            match mail {
                Some(mail) => live.instances.instance(place).expect("it is open").deliver(id, mail),
                None => self.note_read_by_creature(&ticket, Reading::Refused, live),
            }
        }
    }

    fn deliver_in_processs(&mut self, key: &Key, live: &mut Live) {
        let inbox = self.mailboxes.inboxes.get_mut(key).expect("it has mail");
        if inbox.handed_out > 0 {
            return;
        }
        inbox.handed_out = inbox.waiting.len();
        for (ticket, mail) in Vec::from_iter(inbox.waiting.iter().map(open)) {
            let reading =
                mail.map_or(Some(Reading::Refused), |it| self.deliver_in_process(it, live));
            if let Some(reading) = reading {
                self.note_read_by_creature(&ticket, reading, live);
            }
        }
    }

    /// Hands mail to an NPC or a service of the process. Returns `None` if a creature has got the mail,
    /// and will report its verdict during the tick.
    fn deliver_in_process(&self, mail: Mail, live: &mut Live) -> Option<Reading> {
        let Recipient::InProcess(address) = mail.destination() else {
            return Some(Reading::NotThere);
        };
        match address.recipient {
            LocalRecipient::Service(ref name) => {
                let id = ServiceId { name: name.clone().into(), key: None };
                let is_here = live.host.directory.kind_of(&id) == Some(ServiceKind::Process);
                Some(if is_here { live.host.read_stored(&id, mail) } else { Reading::NotThere })
            }
            LocalRecipient::Creature { holder, slot, serial, id } => {
                let is_own = holder == self.options.holder;
                let instance =
                    live.instances.instance(InstanceId { slot, serial }).filter(|_| is_own);
                let Some(instance) = instance else { return Some(Reading::NotThere) };
                instance.deliver(CreatureId::from_bits(id), mail);
                None
            }
        }
    }
}

/// The mailbox of the process, for the senders that have no record of their own.
impl Persistence {
    fn mailbox_map(&self) -> &str {
        self.maps.iter().min().expect("a process has a map")
    }

    fn process_mailbox(&self) -> Key {
        process_mailbox_key(self.mailbox_map())
    }

    pub(super) fn claim_process_mailbox(&mut self) {
        let key = self.process_mailbox();
        if self.sweep.is_some() && self.phase.may_claim() && !self.holdings.contains_key(&key) {
            self.claim(key, Owner::ProcessMailbox, IfHeld::Ask);
        }
    }

    fn send_through_process_mailbox(&mut self, dispatch: Dispatch, live: &mut Live) {
        // Creatures come and go, so their own limits would not bound what gathers during an outage.
        if self.is_store_down() || self.mailboxes.awaiting_mailbox.len() >= PER_SERVICE {
            live.host.send_back(dispatch.mail.into_mail());
            return;
        }
        self.mailboxes.awaiting_mailbox.push(dispatch);
        self.send_awaiting_mail(live);
    }

    /// Sends the notes of NPCs and services once the process has its mailbox, or returns them if it
    /// never will.
    pub(super) fn send_awaiting_mail(&mut self, live: &mut Live) {
        if self.mailboxes.awaiting_mailbox.is_empty() {
            return;
        }
        let key = self.process_mailbox();
        let is_held = self.holdings.get(&key).is_some_and(|it| it.ownership.epoch().is_some());
        if !is_held && self.phase.may_claim() {
            self.claim_process_mailbox();
            return;
        }
        for mut dispatch in std::mem::take(&mut self.mailboxes.awaiting_mailbox) {
            if is_held {
                dispatch.mail.from = self.process_address_of(&dispatch.mail.from);
                self.note_sent(&key, dispatch, Dependence::None, live);
            } else {
                live.host.send_back(dispatch.mail.into_mail());
            }
        }
    }

    fn process_address_of(&self, local: &Address) -> Address {
        let recipient = match &local.0 {
            Recipient::Creature(Some(InstanceId { slot, serial }), id) => {
                LocalRecipient::Creature {
                    holder: self.options.holder,
                    slot: *slot,
                    serial: *serial,
                    id: id.bits(),
                }
            }
            Recipient::Service(id) => LocalRecipient::Service(id.name.to_string()),
            _ => return local.clone(),
        };
        let map = self.mailbox_map().to_owned();
        Address(Recipient::InProcess(Arc::new(ProcessAddress { map, recipient })))
    }
}

/// Decodes stored mail for a hook. The mail is `None` for bytes in a format that this version does not
/// know.
pub(super) fn open(stored: &StoredMail) -> (Arc<Ticket>, Option<Mail>) {
    let ticket = Arc::new(Ticket::of(stored));
    let mut mail = Addressed::decode(&stored.bytes).map(Addressed::into_mail);
    if let Some(mail) = &mut mail {
        mail.0.ticket = Some(ticket.clone());
        if stored.returned.is_some() {
            mail.0.class = MailClass::Returned;
        }
    }
    (ticket, mail)
}
