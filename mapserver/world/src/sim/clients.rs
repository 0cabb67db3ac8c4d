//! Model clients, and the delivery of a world's messages to them, directly or through channels.

use std::collections::{BTreeMap, BTreeSet};

use fangate_backend::{Channel, Handle, LinkId, Message};
use fangate_map_messages::{FIRST_GAME_KIND, Motion, ToClient, View};
use fangate_wire::link::FromBackend;

/// A model client.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Client {
    /// What the client knows of the world.
    pub view: View,
    /// The kind and payload of every message, in order, with short forms expanded. Clear it at will.
    pub received: Vec<(u32, Vec<u8>)>,
    /// The payload bytes of all messages, as they were sent.
    pub payload_bytes: usize,
    /// How many messages the client has got since the last one that had to be sent at once.
    pub waiting: usize,
    /// Where the client believes its player to be.
    pub motion: Motion,
    /// The detail of a kick.
    pub kicked: Option<String>,
    /// The address and state of a transfer that the world asked for.
    /// The gateway of a [realm](super::Stage::realm) follows transfers, so there it stays `None`.
    pub transfer: Option<(String, Vec<u8>)>,
}

impl Client {
    /// The map server's own messages among those received.
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = ToClient<'_>> {
        self.received.iter().filter_map(|(kind, payload)| ToClient::decode(*kind, payload).ok())
    }

    fn receive(&mut self, handle: Handle, Message { kind, payload, wait_ms, .. }: Message) {
        self.waiting = if wait_ms > 0 { self.waiting + 1 } else { 0 };
        self.payload_bytes += payload.len();
        self.received.push((kind, payload.to_vec()));
        if kind >= FIRST_GAME_KIND {
            return;
        }
        let message = ToClient::decode(kind, payload).expect("the world's messages parse");
        if let ToClient::Short(_) = message {
            let (kind, payload) = self.received.last_mut().expect("it was just added");
            *kind = self.view.expand(message.clone()).encode(payload);
        }
        if let Err(violation) = self.view.apply(&message) {
            panic!("client {handle}: {violation}, in {message:?}");
        }
        match message {
            ToClient::Welcome(welcome) => self.motion = Motion::at_rest(welcome.position, 0.0),
            ToClient::Corrected { position, .. } => self.motion.position = position,
            _ => {}
        }
    }
}

/// A command that concerns a client's route, and so is not for [`Clients`] to carry out.
pub(super) enum RouteCommand {
    Kick { detail: String },
    Transfer { address: String, state: Vec<u8> },
    AcceptTransfer,
    RefuseTransfer { detail: String },
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum ChannelKey {
    Private(LinkId, u64),
    Named(String),
}

/// The clients of one gateway. Each has an id for life, and is reached through the handle that it has now.
#[derive(Default)]
pub(super) struct Clients {
    by_id: BTreeMap<Handle, Client>,
    /// The id of the client that each live handle leads to.
    ids: BTreeMap<Handle, Handle>,
    /// The live handles that have had none of the map server's own messages.
    unanswered: BTreeSet<Handle>,
    /// A member whose handle has ended is passed over, since no handle is used twice.
    channels: BTreeMap<ChannelKey, BTreeSet<Handle>>,
}

impl Clients {
    pub fn add(&mut self, id: Handle) {
        self.by_id.insert(id, Client::default());
    }

    pub fn remove(&mut self, id: Handle) {
        self.by_id.remove(&id);
    }

    pub fn get(&mut self, id: Handle) -> Option<&mut Client> {
        self.by_id.get_mut(&id)
    }

    /// Lets what is sent to `handle`, or to the user's own channel, reach the client `id`.
    pub fn attach(&mut self, id: Handle, handle: Handle, user: &str) {
        self.ids.insert(handle, id);
        self.unanswered.insert(handle);
        self.members(handle.link(), Channel::Named(&format!("user/{user}"))).insert(handle);
    }

    pub fn detach(&mut self, handle: Handle) {
        self.ids.remove(&handle);
        self.unanswered.remove(&handle);
    }

    pub fn is_answered(&self, handle: Handle) -> bool {
        !self.unanswered.contains(&handle)
    }

    /// Carries a command out, or gives it back with its handle if it concerns a route.
    pub fn apply(&mut self, link: LinkId, command: FromBackend) -> Option<(Handle, RouteCommand)> {
        let on_link = |number| Handle::new(link, number);
        match command {
            FromBackend::Send { handle, message } => self.deliver([on_link(handle)], message),
            FromBackend::Multicast { handles, message } => {
                self.deliver(handles.into_iter().map(on_link), message);
            }
            FromBackend::Publish { channel, except, message } => {
                let members = self.members(link, channel).clone();
                let except = except.map(on_link);
                self.deliver(members.into_iter().filter(|it| Some(*it) != except), message);
            }
            FromBackend::Hurry { handles } => {
                for number in handles {
                    if let Some(client) = self.reach(on_link(number)) {
                        client.waiting = 0;
                    }
                }
            }
            FromBackend::Join { channel, handles } => {
                self.members(link, channel).extend(handles.into_iter().map(on_link));
            }
            FromBackend::Leave { channel, handles } => {
                let members = self.members(link, channel);
                for number in handles {
                    members.remove(&on_link(number));
                }
            }
            FromBackend::CloseChannel(channel) => self.members(link, channel).clear(),
            FromBackend::Kick { handle, detail, .. } => {
                return Some((on_link(handle), RouteCommand::Kick { detail: detail.into() }));
            }
            FromBackend::Transfer { handle, address, state } => {
                let command =
                    RouteCommand::Transfer { address: address.into(), state: state.into() };
                return Some((on_link(handle), command));
            }
            FromBackend::AcceptTransfer { handle } => {
                return Some((on_link(handle), RouteCommand::AcceptTransfer));
            }
            FromBackend::RefuseTransfer { handle, detail } => {
                let command = RouteCommand::RefuseTransfer { detail: detail.into() };
                return Some((on_link(handle), command));
            }
            other => panic!("the world never sends {other:?}"),
        }
        None
    }

    fn members(&mut self, link: LinkId, channel: Channel) -> &mut BTreeSet<Handle> {
        let key = match channel {
            Channel::Private(number) => ChannelKey::Private(link, number),
            Channel::Named(name) => ChannelKey::Named(name.into()),
        };
        self.channels.entry(key).or_default()
    }

    fn reach(&mut self, handle: Handle) -> Option<&mut Client> {
        self.by_id.get_mut(self.ids.get(&handle)?)
    }

    fn deliver(&mut self, to: impl IntoIterator<Item = Handle>, message: Message) {
        for handle in to {
            if message.kind < FIRST_GAME_KIND {
                self.unanswered.remove(&handle);
            }
            if let Some(client) = self.reach(handle) {
                client.receive(handle, message);
            }
        }
    }
}
