//! The stage of one world, whose store answers within the tick and whose test plays the gateway's part in
//! transfers.

use std::collections::BTreeMap;

use fangate_backend::{Attachment, Cause, Event, Handle, LinkId, Origin, Reason};

use super::clients::{Client, Clients, RouteCommand};
use super::{for_each_command, split_address};
use crate::world::World;

pub(super) struct SingleWorld {
    pub world: World,
    /// Each link stands for a gateway. A client's id is its handle.
    gateways: BTreeMap<LinkId, Clients>,
    last_handle: u64,
    /// The index of the map of each client that is not on the first.
    maps: BTreeMap<Handle, usize>,
    attachments: BTreeMap<Handle, Attachment>,
    /// The world's answers to offers.
    answers: BTreeMap<Handle, Result<(), String>>,
}

impl SingleWorld {
    pub fn new(mut world: World) -> Self {
        world.check_invariants_in_every_tick();
        Self {
            world,
            gateways: BTreeMap::new(),
            last_handle: 0,
            maps: BTreeMap::new(),
            attachments: BTreeMap::new(),
            answers: BTreeMap::new(),
        }
    }

    pub fn client(&mut self, handle: Handle) -> Option<&mut Client> {
        self.gateways.get_mut(&handle.link())?.get(handle)
    }

    pub fn new_handle(&mut self, link: LinkId) -> Handle {
        self.gateways.entry(link).or_default();
        self.last_handle += 1;
        Handle::new(link, self.last_handle)
    }

    /// `None` if no map has the address's name.
    pub fn attachment_at(&mut self, address: &str, user: &str) -> Option<Attachment> {
        let (name, instance) = split_address(address);
        let map = self.world.names().position(|known| known == name)?;
        let mut attachment = Attachment::new(self.new_handle(LinkId::new(1)), user);
        attachment.instance = instance.into();
        self.maps.insert(attachment.handle, map);
        Some(attachment)
    }

    /// Passes an event to the map that has `handle`.
    pub fn tell(&mut self, handle: Handle, event: Event) {
        self.world.handle_for(self.maps.get(&handle).copied().unwrap_or(0), event);
    }

    pub fn attach(&mut self, attachment: Attachment) -> Handle {
        let handle = attachment.handle;
        let clients = self.gateways.entry(handle.link()).or_default();
        clients.add(handle);
        clients.attach(handle, handle, &attachment.user);
        self.attachments.insert(handle, attachment.clone());
        self.tell(handle, Event::Attached(Box::new(attachment)));
        handle
    }

    pub fn detach(&mut self, handle: Handle, reason: Reason, origin: Origin) {
        if let Some(clients) = self.gateways.get_mut(&handle.link()) {
            clients.detach(handle);
            clients.remove(handle);
        }
        self.attachments.remove(&handle);
        self.tell(handle, Event::detached(handle, reason, origin));
    }

    pub fn offer(&mut self, offer: &Attachment) -> Result<(), String> {
        self.tell(offer.handle, Event::TransferOffered(Box::new(offer.clone())));
        self.tick();
        self.answers.remove(&offer.handle).expect("the world answers in one tick")
    }

    pub fn follow_transfer(&mut self, handle: Handle) -> Result<Handle, String> {
        let transfer = self.client(handle).and_then(|client| client.transfer.take());
        let (address, state) = transfer.expect("a transfer was asked for");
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
                let failure = Event::transfer_failed(handle, Reason::TRANSFER_REFUSED, &detail);
                self.tell(handle, failure);
                Err(detail)
            }
        }
    }

    pub fn tick(&mut self) {
        self.world.tick();
        let mut route_commands = Vec::new();
        for map in 0..self.world.names().count() {
            for (link, clients) in &mut self.gateways {
                for_each_command(self.world.commands(map), *link, |command, _| {
                    route_commands.extend(clients.apply(*link, command));
                });
            }
        }
        for (handle, command) in route_commands {
            self.note(handle, command);
        }
    }

    /// Leaves a command where the test finds it.
    fn note(&mut self, handle: Handle, command: RouteCommand) {
        match (command, self.client(handle)) {
            (RouteCommand::Kick { detail }, Some(client)) => client.kicked = Some(detail),
            (RouteCommand::Transfer { address, state }, Some(client)) => {
                client.transfer = Some((address, state));
            }
            (RouteCommand::Kick { .. } | RouteCommand::Transfer { .. }, None) => {}
            (RouteCommand::AcceptTransfer, _) => {
                self.answers.insert(handle, Ok(()));
            }
            (RouteCommand::RefuseTransfer { detail }, _) => {
                self.answers.insert(handle, Err(detail));
            }
        }
    }
}
