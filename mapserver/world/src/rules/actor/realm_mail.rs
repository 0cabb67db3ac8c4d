//! Notes and letters, which reach any process of the realm.

use fangate_map_records::{Key, MailKind};

use super::Actor;
use crate::address::{Address, Recipient};
use crate::realm_mail::{Addressed, MailEvent, Payload, Portable, Routed, SendError};
use crate::rule_limits::BACKLOG_PER_CREATURE;
use crate::task::kinds::InstanceTask;

impl Actor<'_, '_> {
    /// Returns the address at which this player's character gets notes and letters, or `None` for
    /// any other creature. The address works from any process, for as long as the character exists.
    pub fn character_address(&self) -> Option<Address> {
        let player = self.creature.player()?;
        let key = Key { user: player.user.clone(), name: player.character.clone() };
        Some(Address(Recipient::Character(key)))
    }

    /// Sends a note to a character that is in play or to a service, in any process. The recipient's
    /// `mail` hook [reads](crate::Mail::read) it, usually within a tenth of a second.
    ///
    /// A note follows a character through a portal or a deploy, and waits for a service that is
    /// moving. Each note is either read or comes back to
    /// [`Rules::returned`](crate::Rules::returned), except that a crash may lose or repeat it.
    /// Notes and letters from one sender to one recipient keep their order.
    ///
    /// While the store is down, notes from a character wait. Notes from an NPC or from a process's
    /// own service come back.
    pub fn tell(&mut self, to: impl Into<Address>, value: &impl Portable) -> Result<(), SendError> {
        self.dispatch(to.into(), MailKind::Note, Payload::of(value))
    }

    /// Sends a letter to a character, which may be offline, or to a service of the realm. Use a
    /// letter for goods, because it is taken exactly once even through a crash: by the recipient's
    /// `mail` hook, or else by the sender's `returned`.
    ///
    /// Take the goods out of the state in the same hook, since the store writes the letter and the
    /// sender's state in one transaction. On delivery, another transaction deletes the letter, and
    /// writes the recipient's new state and all that the recipient sends.
    ///
    /// The letter comes back if the recipient refuses it, does not [read](crate::Mail::read) it,
    /// does not exist, is deleted or has a full mailbox. If the sender has been deleted by then,
    /// the letter is deleted too.
    pub fn send_letter(
        &mut self,
        to: impl Into<Address>,
        value: &impl Portable,
    ) -> Result<(), SendError> {
        if self.creature.player().is_none() {
            return Err(SendError::NoRecord);
        }
        if self.creature.is_sealed(self.cx.tick) {
            return Err(SendError::InTransfer);
        }
        self.dispatch(to.into(), MailKind::Letter, Payload::of(value))
    }

    fn dispatch(&mut self, to: Address, kind: MailKind, payload: Payload) -> Result<(), SendError> {
        let from = self.character_address().unwrap_or_else(|| self.address());
        let mail = Addressed { from, to: self.in_own_world(to), payload };
        let backlog = &mut self.creature.body.script().backlog;
        let stats = &mut self.cx.local.stats;
        let routed = self.cx.env.directory.route_and_charge(
            mail,
            kind,
            backlog,
            BACKLOG_PER_CREATURE,
            stats,
        )?;
        if !self.try_count_mail() {
            return Err(SendError::Backlog);
        }
        self.cx.local.stats.mail_posted += 1;
        match routed {
            Routed::Local(mail) => self.cx.send_mail(mail),
            Routed::Store(dispatch) => {
                let event = MailEvent::SentByCreature(self.cx.env.world, self.id(), dispatch);
                self.cx.out.instance_tasks.push(InstanceTask::RealmMail(Box::new(event)));
            }
        }
        Ok(())
    }
}
