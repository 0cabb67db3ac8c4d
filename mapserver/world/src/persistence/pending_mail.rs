//! What one record has sent and read, from its hooks until the store has confirmed it.
//!
//! Goods are neither lost nor duplicated as long as a letter, or the taking of one, goes to the store
//! together with the first state that reflects it. So such mail is bound to the record's next write that
//! has contents, and from then on every write of the record carries it until one is confirmed.

use fangate_map_records::{MailChanges, MailKind, OutgoingMail, Receipt};

use crate::realm_mail::{Charge, Dispatch};

/// What a hook has done with one mail.
pub(super) enum MailAction {
    Sent(Dispatch),
    Read(Receipt),
}

/// When a [`MailAction`] may go to the store.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dependence {
    /// The action may go with any write.
    None,
    /// The action may go with the record's present state, or once the store has that state.
    OnState,
    /// The action may go only with a write of the present state, even if that has not changed.
    OnWrite,
}

impl Dependence {
    pub fn of(kind: MailKind, otherwise: Self) -> Self {
        if kind == MailKind::Letter { Self::OnWrite } else { otherwise }
    }
}

#[derive(Default)]
pub(super) struct PendingMail {
    /// The actions that no write has yet, in their order.
    unbound: Vec<(MailAction, Dependence)>,
    /// The epoch of the writes that `sent` and `receipts` are bound to.
    epoch: i64,
    sent: Vec<(OutgoingMail, Charge)>,
    /// Each receipt has a number from the same sequence as sent mail and writes.
    receipts: Vec<(i64, Receipt)>,
}

impl PendingMail {
    pub fn push(&mut self, action: MailAction, dependence: Dependence) {
        self.unbound.push((action, dependence));
    }

    /// The strongest dependence of any unbound action, or `None` if there is no such action.
    pub fn dependence(&self) -> Option<Dependence> {
        self.unbound.iter().map(|(_, dependence)| *dependence).max()
    }

    /// The state is as it was last written, so the actions that only wait for that need wait no longer.
    pub fn note_state_unchanged(&mut self) {
        for (_, dependence) in self.unbound.iter_mut().filter(|it| it.1 == Dependence::OnState) {
            *dependence = Dependence::None;
        }
    }

    /// The present state will never be written, and so the actions that belong to it never happened.
    pub fn forget_state(&mut self) {
        self.unbound.retain(|(_, dependence)| *dependence == Dependence::None);
    }

    /// Binds the actions to the write that is about to be queued, and numbers them.
    pub fn bind(&mut self, epoch: i64, last_sequence: &mut i64) {
        if self.epoch != epoch {
            self.confirm(self.epoch, i64::MAX);
            self.epoch = epoch;
        }
        for (action, _) in self.unbound.drain(..) {
            *last_sequence += 1;
            match action {
                MailAction::Sent(Dispatch { mail, addressee, kind, charge }) => {
                    let bytes = mail.encode();
                    let mail = OutgoingMail { number: *last_sequence, to: addressee, kind, bytes };
                    self.sent.push((mail, charge));
                }
                MailAction::Read(receipt) => self.receipts.push((*last_sequence, receipt)),
            }
        }
    }

    /// What a write with this epoch and sequence number must carry.
    pub fn changes_for(&self, epoch: i64, sequence: i64) -> MailChanges {
        if epoch != self.epoch {
            return MailChanges::default();
        }
        let sent = self.sent.iter().filter(|(mail, _)| mail.number < sequence);
        let receipts = self.receipts.iter().filter(|(number, _)| *number < sequence);
        MailChanges {
            sent: sent.map(|(mail, _)| mail.clone()).collect(),
            receipts: receipts.map(|(_, receipt)| *receipt).collect(),
        }
    }

    /// The write with this epoch and sequence number is durable, or never will be.
    pub fn confirm(&mut self, epoch: i64, sequence: i64) {
        if epoch == self.epoch {
            self.sent.retain(|(mail, _)| mail.number > sequence);
            self.receipts.retain(|(number, _)| *number > sequence);
        }
    }

    /// Whether the store still has mail that the record has read, once it has every write up to this
    /// sequence number.
    pub fn has_receipts_after(&self, sequence: i64) -> bool {
        self.receipts.last().is_some_and(|(number, _)| *number > sequence)
            || self.unbound.iter().any(|(action, _)| matches!(action, MailAction::Read(_)))
    }

    pub fn is_empty(&self) -> bool {
        self.unbound.is_empty() && self.sent.is_empty() && self.receipts.is_empty()
    }
}
