//! Typed mail between creatures, users and services, and answers from other threads.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crossbeam_channel::Sender;
use fangate_map_records::{MailKind, ReturnCause};

pub(crate) use crate::address::{Address, Recipient};
use crate::id::CreatureId;
use crate::realm_mail::{Payload, Portable, Ticket};

/// A value of any type, with its sender. A timer's value and an [`Answer`] come from their own
/// recipient.
pub struct Mail(pub(crate) Box<Envelope>);

pub(crate) struct Envelope {
    pub sender: Address,
    pub recipient: Address,
    /// The sender's user, if a player sent the mail.
    pub user: Option<Arc<str>>,
    /// The sender's id, if the sender is a creature of the world that delivers the mail.
    pub neighbour: Option<CreatureId>,
    pub class: MailClass,
    /// Only mail that has come from the store has a ticket.
    pub ticket: Option<Arc<Ticket>>,
    value: Box<dyn Any + Send>,
    /// The name of the value's type, for the profile.
    pub type_name: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MailClass {
    /// Mail that a rule has posted. This is the only class that comes back when nobody takes it.
    Post,
    /// Posted mail on its way back to its sender.
    Returned,
    Timer,
    Answer,
    /// A service's message for a player's client. No hook sees it.
    ForClient,
}

impl Mail {
    pub(crate) fn new(
        class: MailClass,
        sender: Address,
        recipient: Address,
        value: impl Any + Send,
    ) -> Self {
        let is_portable = (&value as &dyn Any).is::<Payload>();
        let type_name =
            if is_portable { "a note or letter" } else { std::any::type_name_of_val(&value) };
        let value = Box::new(value);
        Self(Box::new(Envelope {
            sender,
            recipient,
            user: None,
            neighbour: None,
            class,
            ticket: None,
            value,
            type_name,
        }))
    }

    /// Makes mail from the map server itself. Like a timer's mail, it waits through a transfer and
    /// never comes back.
    pub(crate) fn notice(recipient: Address, value: impl Any + Send) -> Self {
        Self::new(MailClass::Timer, recipient.clone(), recipient, value)
    }

    /// Takes the value out, or gives the mail back if it holds another type.
    pub fn open<T: Any>(self) -> Result<T, Self> {
        if !self.0.value.is::<T>() {
            return Err(self);
        }
        Ok(*self.0.value.downcast().expect("the type was checked"))
    }

    /// Looks at the value, so that the mail can still be refused. `None` for another type.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.value.downcast_ref()
    }

    /// The value of a [note](crate::Actor::tell) or a [letter](crate::Actor::send_letter). `None` for
    /// another kind, and for bytes that do not fit the type. The mail can still be refused afterwards.
    pub fn read<T: Portable>(&self) -> Option<T> {
        let value = self.get::<Payload>()?.read()?;
        if let Some(ticket) = &self.0.ticket {
            ticket.was_read.store(true, Ordering::Relaxed);
        }
        Some(value)
    }

    /// Whether it is a [letter](crate::Actor::send_letter), and so is taken exactly once.
    pub fn is_letter(&self) -> bool {
        self.0.ticket.as_ref().is_some_and(|ticket| ticket.kind == MailKind::Letter)
    }

    /// Why the store has sent this note or letter back, if it has.
    pub fn return_cause(&self) -> Option<ReturnCause> {
        self.0.ticket.as_ref()?.returned
    }

    /// The address that it was sent to.
    pub fn recipient(&self) -> &Address {
        &self.0.recipient
    }

    /// Where to reply. For a character's note or letter that is the character's lasting address.
    pub fn sender(&self) -> &Address {
        &self.0.sender
    }

    /// The sender, if it is a creature of the reader's own world.
    pub fn sender_id(&self) -> Option<CreatureId> {
        self.0.neighbour
    }

    /// The sender's user, if it is a player.
    pub fn sender_user(&self) -> Option<&str> {
        self.0.user.as_deref()
    }

    /// Returns where the mail is going now, which for returned mail is its sender.
    pub(crate) fn destination(&self) -> &Recipient {
        if self.0.class == MailClass::Returned { &self.0.sender.0 } else { &self.0.recipient.0 }
    }

    /// Turns posted mail around. Other mail has nowhere to go back to.
    pub(crate) fn into_returned(mut self) -> Option<Self> {
        if self.0.class != MailClass::Post {
            return None;
        }
        self.0.class = MailClass::Returned;
        Some(self)
    }
}

impl fmt::Debug for Mail {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = out.debug_struct("Mail");
        fields.field("sender", &self.0.sender).field("recipient", &self.0.recipient);
        fields.finish_non_exhaustive()
    }
}

/// Names a timer, so that whoever set it can cancel it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timer {
    pub(crate) due: u64,
    pub(crate) serial: u64,
}

/// Lets another thread send one result to the creature or service that made this. The owner gets
/// exactly one mail: the value that is sent, or [`Unanswered`] if this is dropped first.
#[derive(Debug)]
pub struct Answer {
    /// Who gets the mail. Sending takes the address out, so that only one mail is sent.
    owner: Option<Address>,
    answers: Sender<Mail>,
}

/// The mail that comes in place of an [`Answer`] which was dropped.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Unanswered;

impl Answer {
    pub(crate) fn new(owner: Address, answers: Sender<Mail>) -> Self {
        Self { owner: Some(owner), answers }
    }

    /// Sends the value, from any thread and without waiting.
    pub fn send(mut self, value: impl Any + Send) {
        self.post(value);
    }

    fn post(&mut self, value: impl Any + Send) {
        if let Some(owner) = self.owner.take() {
            // It fails only once the world has been dropped.
            let _ = self.answers.send(Mail::new(MailClass::Answer, owner.clone(), owner, value));
        }
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        self.post(Unanswered);
    }
}
