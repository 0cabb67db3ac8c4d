//! Typed mail between creatures, users and services, and answers from other threads.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crossbeam_channel::Sender;

use crate::id::{CreatureId, InstanceId};

/// Where mail goes. A [`CreatureId`] converts into one, which means the sender's own world.
#[derive(Clone, Debug)]
pub struct Address(pub(crate) Recipient);

#[derive(Clone, Debug)]
pub(crate) enum Recipient {
    /// The world is `None` until a creature posts to it.
    Creature(Option<InstanceId>, CreatureId),
    User(Arc<str>),
    Service(&'static str),
}

impl Address {
    /// A user's character, on any map or instance of this process.
    pub fn user(user: &str) -> Self {
        Self(Recipient::User(user.into()))
    }

    /// The [`Service`](crate::Service) that was added under this name.
    pub fn service(name: &'static str) -> Self {
        Self(Recipient::Service(name))
    }

    pub(crate) fn creature(world: InstanceId, id: CreatureId) -> Self {
        Self(Recipient::Creature(Some(world), id))
    }
}

impl From<CreatureId> for Address {
    fn from(id: CreatureId) -> Self {
        Self(Recipient::Creature(None, id))
    }
}

impl From<&Address> for Address {
    fn from(address: &Address) -> Self {
        address.clone()
    }
}

/// A value of any type, with its sender. A timer's value and an [`Answer`] come from their own
/// recipient.
pub struct Mail(pub(crate) Box<Envelope>);

pub(crate) struct Envelope {
    pub sender: Address,
    pub recipient: Address,
    /// Present exactly when a player sent it.
    pub user: Option<Arc<str>>,
    /// Present exactly when its sender is a creature of the world that delivers it.
    pub neighbour: Option<CreatureId>,
    pub class: MailClass,
    value: Box<dyn Any + Send>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MailClass {
    /// The only class that comes back.
    Letter,
    /// A letter on its way back to its sender.
    Returned,
    Timer,
    Answer,
}

impl Mail {
    pub(crate) fn new(
        class: MailClass,
        sender: Address,
        recipient: Address,
        value: impl Any + Send,
    ) -> Self {
        let value = Box::new(value);
        Self(Box::new(Envelope { sender, recipient, user: None, neighbour: None, class, value }))
    }

    /// News from the engine. Like a timer's, it waits through a transfer and never comes back.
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

    /// Where to reply.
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

    /// Where it is going now.
    pub(crate) fn destination(&self) -> &Recipient {
        if self.0.class == MailClass::Returned { &self.0.sender.0 } else { &self.0.recipient.0 }
    }

    /// Turns a letter around. Other mail has nowhere to go back to.
    pub(crate) fn into_returned(mut self) -> Option<Self> {
        if self.0.class != MailClass::Letter {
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

/// The way back from another thread. It brings its owner exactly one mail: the value that is
/// sent, or [`Unanswered`] if it is dropped.
#[derive(Debug)]
pub struct Answer {
    /// Present until it is sent.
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
