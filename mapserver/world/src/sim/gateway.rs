//! A model of a gateway, with the rules for names, transfers and fall-backs that the real one's own
//! simulator holds it to. Gateways know nothing of each other.

use std::collections::{BTreeMap, VecDeque};

use fangate_backend::{Attachment, Bytes, Cause, Event, Handle, LinkId, Origin, Reason};
use fangate_map_messages::TICKS_PER_SECOND;
use fangate_map_records::Holder;

use super::clients::{Client, Clients, RouteCommand};
use super::process::Process;
use super::{decode_commands, split_address};

/// No link has this id, so a client's id is no handle that a map knows.
const NO_LINK: LinkId = LinkId::new(0);

/// How long a gateway waits, in ticks. The defaults are those of the real one.
#[derive(Clone, Copy)]
pub struct Timeouts {
    /// For the target of a transfer to answer.
    pub transfer: u64,
    /// For a route's absent map, before the route leads where its token says.
    pub fallback: u64,
    /// For a silent process, before it drops the links.
    pub link: u64,
}

impl Default for Timeouts {
    fn default() -> Self {
        let second = u64::from(TICKS_PER_SECOND);
        Self { transfer: 5 * second, fallback: 30 * second, link: 10 * second }
    }
}

#[derive(Clone, Copy)]
struct LinkedMap {
    id: LinkId,
    holder: Holder,
    /// The map's index in its process.
    map: usize,
    epoch: i64,
}

struct Session {
    user: String,
    /// The token's `data`.
    data: String,
    /// The address that its token names.
    token: String,
    /// The address that its route leads to.
    address: String,
    route: Route,
}

enum Route {
    /// The client has waited for its map since this tick, and will attach for this cause.
    Down {
        since: u64,
        cause: Cause,
    },
    Up(Handle),
    Transferring(Box<Transfer>),
}

struct Transfer {
    source: Handle,
    offer: Attachment,
    address: String,
    deadline: u64,
    /// The messages that the client has sent meanwhile.
    held: Vec<(u32, Bytes)>,
}

impl Route {
    fn handle(&self) -> Option<Handle> {
        match self {
            Self::Down { .. } => None,
            Self::Up(handle) => Some(*handle),
            Self::Transferring(transfer) => Some(transfer.source),
        }
    }

    fn offered_handle(&self) -> Option<Handle> {
        if let Self::Transferring(transfer) = self { Some(transfer.offer.handle) } else { None }
    }
}

/// A gateway. It names each client by an id that lasts through transfers and reattachments.
#[derive(Default)]
pub struct Gateway {
    /// The events for the processes, in order, each with its process and the index of its map.
    pub events: Vec<(Holder, usize, Event)>,
    /// How many transfers have gone through.
    pub transfers: usize,
    /// How many clients the maps have kicked.
    pub kicks: usize,
    timeouts: Timeouts,
    /// By the map's name.
    links: BTreeMap<String, LinkedMap>,
    sessions: BTreeMap<Handle, Session>,
    clients: Clients,
    /// What the links have sent since the last tick.
    commands: VecDeque<(LinkId, Vec<u8>)>,
    last_handle: u64,
    now: u64,
}

/// Links.
impl Gateway {
    /// A gateway without links or clients.
    pub fn new(timeouts: Timeouts) -> Self {
        Self { timeouts, ..Self::default() }
    }

    /// Links each map of a process whose name no later claim has. `new_link` gives an id that no link has had.
    pub fn link(
        &mut self,
        holder: Holder,
        process: &Process,
        mut new_link: impl FnMut() -> LinkId,
    ) {
        for (map, (name, epoch)) in process.claims().enumerate() {
            match self.links.get(name).copied() {
                Some(held) if held.holder == holder || held.epoch > epoch => continue,
                Some(held) => self.unlink(name, held, Reason::REPLACED),
                None => {}
            }
            let link = LinkedMap { id: new_link(), holder, map, epoch };
            self.links.insert(name.into(), link);
            self.events.push((holder, map, Event::link_up(link.id, "gateway")));
        }
    }

    /// Whether this process has the link for a map's name.
    pub fn is_linked(&self, holder: Holder, map: &str) -> bool {
        self.links.get(map).is_some_and(|link| link.holder == holder)
    }

    /// Loses every link of a process.
    pub fn cut_links(&mut self, holder: Holder) {
        for (name, link) in self.links.clone() {
            if link.holder == holder {
                self.unlink(&name, link, Reason::LINK_LOST);
            }
        }
    }

    /// Drops the links of a frozen process, once it has been silent for too long.
    pub fn cut_links_if_silent(&mut self, holder: Holder, silence: u64) {
        if silence > self.timeouts.link {
            self.cut_links(holder);
        }
    }

    /// Loses every link and session.
    pub fn crash(&mut self) {
        for (name, link) in self.links.clone() {
            self.unlink(&name, link, Reason::LINK_LOST);
        }
        self.sessions.clear();
        self.commands.clear();
    }

    fn unlink(&mut self, name: &str, link: LinkedMap, reason: Reason) {
        let is_on_link = |handle: Option<Handle>| handle.is_some_and(|it| it.link() == link.id);
        for id in self.ids() {
            if is_on_link(self.sessions[&id].route.offered_handle()) {
                self.cancel_offer(id);
                self.fail_transfer(id, Reason::LINK_LOST, "the target has lost its link");
            }
            if is_on_link(self.sessions[&id].route.handle()) {
                self.detach(id, Reason::LINK_LOST, Origin::Sdk);
            }
        }
        self.events.push((link.holder, link.map, Event::link_down(link.id, "gateway", reason)));
        self.links.remove(name);
    }

    /// Takes what the last tick of a process has for this gateway.
    pub fn take_commands(&mut self, holder: Holder, process: &mut Process) {
        for link in self.links.values().filter(|link| link.holder == holder) {
            let encoded = process.world.commands(link.map).encoded(link.id);
            if !encoded.is_empty() {
                self.commands.push_back((link.id, encoded.into()));
            }
        }
    }

    /// Carries out the commands that have come, and does what is due.
    pub fn tick(&mut self, now: u64) {
        self.now = now;
        while let Some((link, encoded)) = self.commands.pop_front() {
            decode_commands(&encoded, |command, _| {
                if let Some((handle, command)) = self.clients.apply(link, command) {
                    self.obey(handle, command);
                }
            });
        }
        for id in self.ids() {
            match &self.sessions[&id].route {
                Route::Transferring(transfer) if now >= transfer.deadline => {
                    self.cancel_offer(id);
                    self.fail_transfer(id, Reason::TRANSFER_TIMEOUT, "");
                }
                Route::Down { since, cause } => self.reattach(id, *since, *cause),
                _ => {}
            }
        }
    }

    fn tell(&mut self, handle: Handle, event: Event) {
        if let Some(link) = self.links.values().find(|link| link.id == handle.link()) {
            self.events.push((link.holder, link.map, event));
        }
    }
}

/// Sessions.
impl Gateway {
    /// Starts a session with a token for this address, in place of any that the user has here.
    pub fn log_in(&mut self, user: &str, address: &str, data: &str) -> Handle {
        if let Some(older) = self.session_of(user) {
            self.kick(older, Reason::REPLACED, "the user has logged in again".into());
        }
        let id = self.new_handle(NO_LINK);
        let session = Session {
            user: user.into(),
            data: data.into(),
            token: address.into(),
            address: address.into(),
            route: Route::Down { since: self.now, cause: Cause::Login },
        };
        self.sessions.insert(id, session);
        self.clients.add(id);
        self.reattach(id, self.now, Cause::Login);
        id
    }

    /// The id of each client that has a session.
    pub fn ids(&self) -> Vec<Handle> {
        self.sessions.keys().copied().collect()
    }

    /// The id of the user's client, while that has a session.
    pub fn session_of(&self, user: &str) -> Option<Handle> {
        self.sessions.iter().find(|(_, session)| session.user == user).map(|(id, _)| *id)
    }

    /// A client, also after its session has ended.
    pub fn client(&mut self, id: Handle) -> Option<&mut Client> {
        self.clients.get(id)
    }

    /// Where a client's route leads, while it is up.
    pub fn address_of(&self, id: Handle) -> Option<&str> {
        let session = self.sessions.get(&id)?;
        session.route.handle().map(|_| &session.address[..])
    }

    /// Whether each session is in no transfer, and has a map that has answered it.
    pub fn is_everybody_let_in(&self) -> bool {
        let is_let_in =
            |route: &Route| matches!(route, Route::Up(it) if self.clients.is_answered(*it));
        self.sessions.values().all(|session| is_let_in(&session.route))
    }

    /// Ends a session, unless it has ended.
    pub fn close(&mut self, id: Handle, reason: Reason) {
        if self.sessions.contains_key(&id) {
            self.detach(id, reason, Origin::Gateway);
            self.sessions.remove(&id);
        }
    }

    /// Takes a client's message. It is lost if the route is down.
    pub fn send(&mut self, id: Handle, kind: u32, payload: &[u8]) {
        let payload = Bytes::copy_from_slice(payload);
        match self.sessions.get_mut(&id).map(|session| &mut session.route) {
            Some(&mut Route::Up(handle)) => {
                self.tell(handle, Event::Message { handle, kind, payload })
            }
            Some(Route::Transferring(transfer)) => transfer.held.push((kind, payload)),
            Some(Route::Down { .. }) | None => {}
        }
    }

    fn kick(&mut self, id: Handle, reason: Reason, detail: String) {
        self.clients.get(id).expect("a session has a client").kicked = Some(detail);
        self.close(id, reason);
    }

    fn session(&mut self, id: Handle) -> &mut Session {
        self.sessions.get_mut(&id).expect("the session has not ended")
    }

    fn new_handle(&mut self, link: LinkId) -> Handle {
        self.last_handle += 1;
        Handle::new(link, self.last_handle)
    }

    fn link_for(&self, address: &str) -> Option<LinkId> {
        self.links.get(split_address(address).0).map(|link| link.id)
    }

    /// `None` if the address's map is absent.
    fn attachment(&mut self, id: Handle, address: &str, cause: Cause) -> Option<Attachment> {
        let handle = self.new_handle(self.link_for(address)?);
        let session = self.session(id);
        let mut attachment = Attachment::new(handle, &session.user);
        attachment.cause = cause;
        attachment.instance = split_address(address).1.into();
        attachment.data = session.data.clone();
        Some(attachment)
    }

    /// Brings up a route that has been down since this tick, if it has a map to go to.
    fn reattach(&mut self, id: Handle, since: u64, cause: Cause) {
        let Session { token, address, .. } = &self.sessions[&id];
        let falls_back =
            self.link_for(address).is_none() && self.now >= since + self.timeouts.fallback;
        let address = if falls_back { token.clone() } else { address.clone() };
        if let Some(attachment) = self.attachment(id, &address, cause) {
            self.attach(id, address, attachment);
        }
    }

    fn attach(&mut self, id: Handle, address: String, attachment: Attachment) {
        let handle = attachment.handle;
        let session = self.session(id);
        session.address = address;
        session.route = Route::Up(handle);
        self.clients.attach(id, handle, &attachment.user);
        self.tell(handle, Event::Attached(Box::new(attachment)));
    }

    /// Takes a route down, and with it any transfer and the messages that it holds.
    fn detach(&mut self, id: Handle, reason: Reason, origin: Origin) {
        self.cancel_offer(id);
        let Some(handle) = self.sessions[&id].route.handle() else { return };
        self.session(id).route = Route::Down { since: self.now, cause: Cause::Reattach };
        self.clients.detach(handle);
        self.tell(handle, Event::detached(handle, reason, origin));
    }
}

/// Transfers.
impl Gateway {
    /// A command for a handle that has ended is dropped.
    fn obey(&mut self, handle: Handle, command: RouteCommand) {
        let concerned = match command {
            RouteCommand::Kick { .. } | RouteCommand::Transfer { .. } => Route::handle,
            _ => Route::offered_handle,
        };
        let found = self.sessions.iter().find(|(_, it)| concerned(&it.route) == Some(handle));
        let Some((&id, _)) = found else { return };
        match command {
            RouteCommand::Kick { detail } => {
                self.kicks += 1;
                self.kick(id, Reason::KICKED, detail);
            }
            RouteCommand::Transfer { address, state } => self.offer(id, address, state),
            RouteCommand::AcceptTransfer => self.commit_transfer(id),
            RouteCommand::RefuseTransfer { detail } => {
                self.fail_transfer(id, Reason::TRANSFER_REFUSED, &detail);
            }
        }
    }

    fn offer(&mut self, id: Handle, address: String, state: Vec<u8>) {
        let Route::Up(source) = self.sessions[&id].route else {
            panic!("a client is transferred twice at once");
        };
        let Some(mut offer) = self.attachment(id, &address, Cause::Transfer) else {
            self.tell(source, Event::transfer_failed(source, Reason::BACKEND_ABSENT, ""));
            return;
        };
        offer.state = state;
        offer.source = self.sessions[&id].address.clone();
        self.tell(offer.handle, Event::TransferOffered(Box::new(offer.clone())));
        let deadline = self.now + self.timeouts.transfer;
        let transfer = Transfer { source, offer, address, deadline, held: Vec::new() };
        self.session(id).route = Route::Transferring(Box::new(transfer));
    }

    fn cancel_offer(&mut self, id: Handle) {
        if let Some(handle) = self.sessions[&id].route.offered_handle() {
            self.tell(handle, Event::transfer_cancelled(handle));
        }
    }

    /// Ends a session's transfer, and leaves its route with the source.
    fn take_transfer(&mut self, id: Handle) -> Transfer {
        let route = &mut self.session(id).route;
        let source = route.handle().expect("a transfer has a source");
        match std::mem::replace(route, Route::Up(source)) {
            Route::Transferring(transfer) => *transfer,
            _ => panic!("the session is in no transfer"),
        }
    }

    fn commit_transfer(&mut self, id: Handle) {
        let Transfer { offer, address, held, .. } = self.take_transfer(id);
        self.detach(id, Reason::TRANSFERRED, Origin::Gateway);
        self.attach(id, address, offer);
        self.send_held(id, held);
        self.transfers += 1;
    }

    fn fail_transfer(&mut self, id: Handle, reason: Reason, detail: &str) {
        let Transfer { source, held, .. } = self.take_transfer(id);
        self.tell(source, Event::transfer_failed(source, reason, detail));
        self.send_held(id, held);
    }

    fn send_held(&mut self, id: Handle, held: Vec<(u32, Bytes)>) {
        for (kind, payload) in held {
            self.send(id, kind, &payload);
        }
    }
}
