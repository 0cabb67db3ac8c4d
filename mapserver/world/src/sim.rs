//! A world with a model gateway and model clients, on virtual time, for testing rules and content.
//!
//! ```
//! use fangate_map_world::messages::{Event, ToClient, ToServer};
//! use fangate_map_world::sim::Stage;
//! use fangate_map_world::{Content, World};
//!
//! let mut stage = Stage::new(World::builder(Content::default()).workers(4).interleaved().build()?);
//! let (ada, bob) = (stage.login("ada"), stage.login("bob"));
//! stage.run(60);
//! stage.send(ada, ToServer::Say("hello"));
//! stage.run(1);
//! let said = |it| matches!(it, ToClient::Event { event: Event::Said("hello"), .. });
//! assert!(stage.client(bob).messages().any(said));
//! # Ok::<(), fangate_map_world::SettingsError>(())
//! ```

use std::collections::{BTreeMap, BTreeSet};

use fangate_backend::{
    Attachment, Batch, Bytes, Cause, Channel, Event, Handle, LinkId, Message, Origin, Reason,
};
use fangate_map_messages::{FIRST_GAME_KIND, GhostId, Motion, ToClient, ToServer, View};
use fangate_wire::link::FromBackend;
use fangate_wire::record::Portable;
use fangate_wire::{Inbound, MAX_FRAME_BYTES};

use crate::content::Content;
use crate::instance::Instance;
#[doc(hidden)]
pub use crate::instance::inspection::Truth;
use crate::settings::SettingsError;
use crate::stats::Stats;
use crate::world::World;
use crate::world::builder::WorldBuilder;

/// Calls `each` with every command that `link` would be sent, and its size on the link.
#[doc(hidden)]
pub fn for_each_command(batch: &Batch, link: LinkId, mut each: impl FnMut(FromBackend, usize)) {
    let mut frames = Inbound::<Portable>::new(None, MAX_FRAME_BYTES);
    frames.push(batch.encoded(link));
    while let Some(frame) = frames.next_frame().expect("a batch holds whole frames") {
        let length_bytes = frame.len().ilog2() as usize / 7 + 1;
        each(
            FromBackend::decode(frame).expect("a batch holds commands"),
            length_bytes + frame.len(),
        );
    }
}

/// A model client.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Client {
    /// What it knows of the world.
    pub view: View,
    /// The kind and payload of every message, in order. Clear it at will.
    pub received: Vec<(u32, Vec<u8>)>,
    /// How many messages it has got since the last one that had to be sent at once.
    pub waiting: usize,
    /// Where it believes its player to be.
    pub motion: Motion,
    /// The detail of a kick.
    pub kicked: Option<String>,
    /// The address and state of a transfer that the world asked for.
    pub transfer: Option<(String, Vec<u8>)>,
}

impl Client {
    /// The map server's own messages among those received.
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = ToClient<'_>> {
        self.received.iter().filter_map(|(kind, payload)| ToClient::decode(*kind, payload).ok())
    }

    fn receive(&mut self, handle: Handle, Message { kind, payload, wait_ms, .. }: Message) {
        self.waiting = if wait_ms > 0 { self.waiting + 1 } else { 0 };
        self.received.push((kind, payload.to_vec()));
        if kind >= FIRST_GAME_KIND {
            return;
        }
        let message = ToClient::decode(kind, payload).expect("the world's messages parse");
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

/// Promises that a world which has not ticked yet shares no link with another. Its traffic then
/// does not depend on how many worlds the process has had.
#[doc(hidden)]
pub fn isolate(world: &mut World) {
    world.first_instance().channels().use_first();
}

/// Every creature of a world.
#[doc(hidden)]
pub fn census(world: &mut World) -> BTreeMap<GhostId, Truth> {
    world.first_instance().census()
}

/// Lets every replica catch up, and says whether all then agree with each other and the creatures.
#[doc(hidden)]
pub fn replicas_agree(world: &mut World) -> bool {
    world.first_instance().replicas_agree()
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum ChannelKey {
    Private(u64),
    Named(String),
}

#[derive(Default)]
struct Gateways {
    clients: BTreeMap<Handle, Client>,
    channels: BTreeMap<(LinkId, ChannelKey), BTreeSet<u64>>,
    answers: BTreeMap<Handle, Result<(), String>>,
}

impl Gateways {
    fn apply(&mut self, link: LinkId, command: FromBackend) {
        let handle = |number| Handle::new(link, number);
        match command {
            FromBackend::Send { handle: number, message } => self.deliver(link, [number], message),
            FromBackend::Multicast { handles, message } => self.deliver(link, handles, message),
            FromBackend::Publish { channel, except, message } => {
                let members = self.members(link, channel).clone();
                self.deliver(link, members.into_iter().filter(|it| Some(*it) != except), message);
            }
            FromBackend::Hurry { handles } => {
                for number in handles {
                    if let Some(client) = self.clients.get_mut(&handle(number)) {
                        client.waiting = 0;
                    }
                }
            }
            FromBackend::Join { channel, handles } => self.members(link, channel).extend(handles),
            FromBackend::Leave { channel, handles } => {
                let members = self.members(link, channel);
                for number in handles {
                    members.remove(&number);
                }
            }
            FromBackend::CloseChannel(channel) => self.members(link, channel).clear(),
            FromBackend::Kick { handle: number, detail, .. } => {
                if let Some(client) = self.clients.get_mut(&handle(number)) {
                    client.kicked = Some(detail.into());
                }
            }
            FromBackend::Transfer { handle: number, address, state } => {
                if let Some(client) = self.clients.get_mut(&handle(number)) {
                    client.transfer = Some((address.into(), state.into()));
                }
            }
            FromBackend::AcceptTransfer { handle: number } => {
                self.answers.insert(handle(number), Ok(()));
            }
            FromBackend::RefuseTransfer { handle: number, detail } => {
                self.answers.insert(handle(number), Err(detail.into()));
            }
            other => panic!("the world never sends {other:?}"),
        }
    }

    fn members(&mut self, link: LinkId, channel: Channel) -> &mut BTreeSet<u64> {
        let key = match channel {
            Channel::Private(number) => ChannelKey::Private(number),
            Channel::Named(name) => ChannelKey::Named(name.into()),
        };
        self.channels.entry((link, key)).or_default()
    }

    fn deliver(&mut self, link: LinkId, to: impl IntoIterator<Item = u64>, message: Message) {
        for handle in to.into_iter().map(|number| Handle::new(link, number)) {
            if let Some(client) = self.clients.get_mut(&handle) {
                client.receive(handle, message);
            }
        }
    }
}

/// Runs a world for model clients, which panic at the first message that breaks a promise.
pub struct Stage {
    world: World,
    gateways: Gateways,
    links: BTreeSet<LinkId>,
    last_handle: u64,
    /// The index of the map of each client that is not on the first, and every client's attachment.
    maps: BTreeMap<Handle, usize>,
    attachments: BTreeMap<Handle, Attachment>,
}

impl Stage {
    /// Takes over a world. Its store is in memory, and answers within the tick.
    pub fn new(mut world: World) -> Self {
        isolate(&mut world);
        Self::of(world)
    }

    /// Runs the builder's map and `further` ones as one server does: with instances, and with
    /// services that all of them share.
    pub fn with_maps(first: WorldBuilder, further: Vec<Content>) -> Result<Self, SettingsError> {
        Ok(Self::of(first.build_all(None, further)?))
    }

    fn of(mut world: World) -> Self {
        world.check_invariants_in_every_tick();
        Self {
            world,
            gateways: Gateways::default(),
            links: BTreeSet::new(),
            last_handle: 0,
            maps: BTreeMap::new(),
            attachments: BTreeMap::new(),
        }
    }

    /// The world, with all its maps.
    pub fn world(&mut self) -> &mut World {
        &mut self.world
    }

    /// The instance at `name` or `name/instance`, while there is one.
    pub fn world_at(&mut self, address: &str) -> Option<&mut Instance> {
        self.world.instance_at(address)
    }

    /// The counters of all its instances and services together.
    pub fn stats(&self) -> Stats {
        self.world.stats()
    }

    /// Logs a user in at `name` or `name/instance`.
    ///
    /// # Panics
    /// If no map has that name.
    pub fn login_at(&mut self, user: &str, address: &str) -> Handle {
        let attachment = self.attachment_at(address, user).expect("a map has that name");
        self.attach(attachment)
    }

    /// Does what a gateway does with the transfer that a world has asked for, which takes a tick.
    /// Gives the client's new handle, or why it stays.
    ///
    /// # Panics
    /// If no transfer was asked for.
    pub fn follow_transfer(&mut self, handle: Handle) -> Result<Handle, String> {
        let (address, state) =
            self.client(handle).transfer.take().expect("a transfer was asked for");
        let Attachment { user, data, .. } = self.attachments[&handle].clone();
        let offer =
            self.attachment_at(&address, &user).ok_or_else(|| format!("{address} is absent"));
        let accepted = offer.and_then(|mut offer| {
            offer.cause = Cause::Transfer;
            offer.data = data;
            offer.state = state;
            self.offer(&offer).map(|()| offer)
        });
        match accepted {
            Ok(offer) => {
                self.detach(handle, Reason::TRANSFERRED, Origin::Gateway);
                Ok(self.attach(offer))
            }
            Err(detail) => {
                self.tell(
                    handle,
                    Event::transfer_failed(handle, Reason::TRANSFER_REFUSED, &detail),
                );
                Err(detail)
            }
        }
    }

    fn attachment_at(&mut self, address: &str, user: &str) -> Option<Attachment> {
        let (name, instance) = address.split_once('/').unwrap_or((address, ""));
        let map = self.world.names().position(|known| known == name)?;
        let mut attachment = Attachment::new(self.new_handle(LinkId::new(1)), user);
        attachment.instance = instance.into();
        self.maps.insert(attachment.handle, map);
        Some(attachment)
    }

    /// Gives an event to the map that has `handle`.
    fn tell(&mut self, handle: Handle, event: Event) {
        self.world.handle_for(self.maps.get(&handle).copied().unwrap_or(0), event);
    }

    /// A handle on `link` that no client has had.
    pub fn new_handle(&mut self, link: LinkId) -> Handle {
        self.links.insert(link);
        self.last_handle += 1;
        Handle::new(link, self.last_handle)
    }

    /// Logs a user in through link 1.
    pub fn login(&mut self, user: &str) -> Handle {
        let handle = self.new_handle(LinkId::new(1));
        self.attach(Attachment::new(handle, user))
    }

    /// Attaches a client under a handle from [`Self::new_handle`].
    pub fn attach(&mut self, attachment: Attachment) -> Handle {
        let handle = attachment.handle;
        self.gateways.clients.insert(handle, Client::default());
        self.attachments.insert(handle, attachment.clone());
        self.tell(handle, Event::Attached(Box::new(attachment)));
        handle
    }

    /// Offers a transfer, runs a tick, and returns the world's answer.
    pub fn offer(&mut self, offer: &Attachment) -> Result<(), String> {
        self.tell(offer.handle, Event::TransferOffered(Box::new(offer.clone())));
        self.run(1);
        self.gateways.answers.remove(&offer.handle).expect("the world answers in one tick")
    }

    /// Ends a client in the ordinary way.
    pub fn logout(&mut self, handle: Handle) {
        self.detach(handle, Reason::NORMAL, Origin::Gateway);
    }

    /// Ends a client.
    pub fn detach(&mut self, handle: Handle, reason: Reason, origin: Origin) {
        self.gateways.clients.remove(&handle);
        self.attachments.remove(&handle);
        self.tell(handle, Event::detached(handle, reason, origin));
    }

    /// An attached client.
    ///
    /// # Panics
    /// If there is none with this handle.
    pub fn client(&mut self, handle: Handle) -> &mut Client {
        self.gateways.clients.get_mut(&handle).expect("the client is attached")
    }

    /// Sends one of the map server's messages.
    pub fn send(&mut self, from: Handle, message: ToServer) {
        let payload = &mut Vec::new();
        self.send_raw(from, message.encode(payload), payload);
    }

    /// Sends any bytes.
    pub fn send_raw(&mut self, handle: Handle, kind: u32, payload: &[u8]) {
        self.tell(
            handle,
            Event::Message { handle, kind, payload: Bytes::copy_from_slice(payload) },
        );
    }

    /// Sends a move, with the client's epoch.
    pub fn send_move(&mut self, from: Handle, motion: Motion) {
        let client = self.client(from);
        client.motion = motion;
        let epoch = client.view.epoch();
        self.send(from, ToServer::Move { epoch, motion });
    }

    /// Runs the world, and delivers what it sends. After each tick it checks the world's invariants,
    /// at a cost in proportion to the creatures and their ghosts.
    pub fn run(&mut self, ticks: u32) {
        for _ in 0..ticks {
            self.world.tick();
            for map in 0..self.world.names().count() {
                for link in &self.links {
                    for_each_command(self.world.commands(map), *link, |command, _| {
                        self.gateways.apply(*link, command)
                    });
                }
            }
        }
    }
}
