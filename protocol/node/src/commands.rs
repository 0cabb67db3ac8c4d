//! Turns the commands that `js/batch.js` has written into a [`Batch`].

use fangate_backend::{Batch, Channel, Delivery, LazyChannel, Message, Reason};
use hashbrown::HashMap;
use serde::Deserialize;

use crate::handles::Handles;
use crate::options::milliseconds;

/// The order of the variants and of their fields is the format, which `js/commands.js` repeats.
#[derive(Deserialize)]
enum Command<'a> {
    Send { to: Handles<'a>, message: JsMessage<'a> },
    Multicast { to: Handles<'a>, message: JsMessage<'a> },
    Publish { channel: JsChannel<'a>, except: Handles<'a>, message: JsMessage<'a> },
    Hurry { clients: Handles<'a> },
    Join { channel: JsChannel<'a>, members: Handles<'a> },
    Leave { channel: JsChannel<'a>, members: Handles<'a> },
    CloseChannel { channel: JsChannel<'a> },
    Kick { client: Handles<'a>, reason: u16, detail: &'a str },
    KickUser { user: &'a str, reason: u16, detail: &'a str },
    Transfer { client: Handles<'a>, address: &'a str, state: &'a [u8] },
    AcceptTransfer { client: Handles<'a> },
    RefuseTransfer { client: Handles<'a>, detail: &'a str },
    SyncLazy { number: u64, inserted: Handles<'a>, removed: Handles<'a> },
    PublishLazy { number: u64, except: Handles<'a>, message: JsMessage<'a> },
    CloseLazy { number: u64 },
    Keep { channel: &'a str, key: &'a str, lifetime_ms: u32, message: JsMessage<'a> },
    Forget { channel: &'a str, key: &'a str },
}

#[derive(Deserialize)]
enum JsChannel<'a> {
    Private(u64),
    Named(&'a str),
}

impl<'a> From<JsChannel<'a>> for Channel<'a> {
    fn from(channel: JsChannel<'a>) -> Self {
        match channel {
            JsChannel::Private(number) => Self::Private(number),
            JsChannel::Named(name) => Self::Named(name),
        }
    }
}

#[derive(Deserialize)]
struct JsMessage<'a> {
    delivery: JsDelivery,
    wait_ms: u32,
    kind: u32,
    payload: &'a [u8],
}

#[derive(Deserialize)]
enum JsDelivery {
    Reliable,
    Droppable,
    Latest(u64),
}

impl<'a> From<JsMessage<'a>> for Message<'a> {
    fn from(message: JsMessage<'a>) -> Self {
        let delivery = match message.delivery {
            JsDelivery::Reliable => Delivery::Reliable,
            JsDelivery::Droppable => Delivery::Droppable,
            JsDelivery::Latest(key) => Delivery::Latest(key),
        };
        Self::new(message.kind, message.payload, delivery).may_wait(milliseconds(message.wait_ms))
    }
}

/// Holds the lazy channels that have members, by their numbers.
#[derive(Default)]
pub(crate) struct Translator {
    lazy_channels: HashMap<u64, LazyChannel>,
}

impl Translator {
    /// Adds each command in `bytes` to `batch`.
    pub(crate) fn translate(
        &mut self,
        mut bytes: &[u8],
        batch: &mut Batch,
    ) -> postcard::Result<()> {
        while !bytes.is_empty() {
            let (command, rest) = postcard::take_from_bytes(bytes)?;
            self.add(command, batch).ok_or(postcard::Error::DeserializeBadEncoding)?;
            bytes = rest;
        }
        Ok(())
    }

    /// Adds a command to `batch`. Returns `None` if a command for one client has no handle.
    fn add(&mut self, command: Command<'_>, batch: &mut Batch) -> Option<()> {
        match command {
            Command::Send { to, message } => batch.send(to.first()?, message.into()),
            Command::Multicast { to, message } => batch.multicast(to.iter(), message.into()),
            Command::Publish { channel, except, message } => {
                batch.publish(channel, except.first(), message.into());
            }
            Command::Hurry { clients } => batch.hurry(clients.iter()),
            Command::Join { channel, members } => batch.join(channel, members.iter()),
            Command::Leave { channel, members } => batch.leave(channel, members.iter()),
            Command::CloseChannel { channel } => batch.close_channel(channel),
            Command::Kick { client, reason, detail } => {
                batch.kick(client.first()?, Reason::from_code(reason), detail);
            }
            Command::KickUser { user, reason, detail } => {
                batch.kick_user(user, Reason::from_code(reason), detail);
            }
            Command::Transfer { client, address, state } => {
                batch.transfer(client.first()?, address, state);
            }
            Command::AcceptTransfer { client } => batch.accept_transfer(client.first()?),
            Command::RefuseTransfer { client, detail } => {
                batch.refuse_transfer(client.first()?, detail);
            }
            Command::SyncLazy { number, inserted, removed } => {
                self.sync_lazy(number, inserted, removed, batch);
            }
            Command::PublishLazy { number, except, message } => {
                if let Some(channel) = self.lazy_channels.get_mut(&number) {
                    channel.publish(batch, except.first(), message.into());
                }
            }
            Command::CloseLazy { number } => {
                if let Some(mut channel) = self.lazy_channels.remove(&number) {
                    channel.close(batch);
                }
            }
            Command::Keep { channel, key, lifetime_ms, message } => {
                batch.keep(channel, key, milliseconds(lifetime_ms), message.into());
            }
            Command::Forget { channel, key } => batch.forget(channel, key),
        }
        Some(())
    }

    fn sync_lazy(&mut self, number: u64, inserted: Handles, removed: Handles, batch: &mut Batch) {
        let channel = self.lazy_channels.entry(number).or_insert_with(|| LazyChannel::new(number));
        for handle in inserted.iter() {
            channel.insert(handle);
        }
        for handle in removed.iter() {
            channel.remove(handle);
        }
        channel.sync(batch);
        if channel.is_empty() {
            self.lazy_channels.remove(&number);
        }
    }
}
