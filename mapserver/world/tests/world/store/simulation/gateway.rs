//! A model of a gateway, with the rules for claims, transfers and fall-backs that the real one's own
//! simulator holds it to. Gateways know nothing of each other.

use std::collections::VecDeque;

use fangate_backend::{Attachment, Bytes, Cause, Event, Handle, LinkId, Origin, Reason};
use fangate_map_world::records::Holder;

use super::site::{ADDRESSES, map_of};

const TRANSFER_TICKS: u64 = 120;
/// A route whose map is absent for so long leads where its token says.
const FALLBACK_TICKS: u64 = 180;

#[derive(Clone, Copy)]
pub struct Link {
    pub id: LinkId,
    pub holder: Holder,
    pub epoch: i64,
}

/// What a map has asked, with the handle that it concerns.
pub enum Command {
    Kick,
    Pong,
    Transfer(usize, Vec<u8>),
    Accept,
    Refuse,
}

struct Offer {
    attachment: Attachment,
    map: usize,
    deadline: u64,
}

pub struct Session {
    pub user: usize,
    /// The map that its token names, and the one that its route leads to.
    token: usize,
    map: usize,
    handle: Option<Handle>,
    down_since: u64,
    offer: Option<Offer>,
    /// The messages that it has sent during a transfer.
    held: Vec<(u32, Vec<u8>)>,
    /// Why its route will next come up.
    cause: Cause,
    pub has_pong: bool,
}

#[derive(Default)]
pub struct Gateway {
    pub links: [Option<Link>; 2],
    pub sessions: Vec<Session>,
    pub frozen_until: u64,
    pub commands: VecDeque<(Handle, Command)>,
    /// The events for the processes, in order.
    pub events: Vec<(Holder, Event)>,
    pub transfers: usize,
    pub kicks: usize,
    last_handle: u64,
    now: u64,
}

impl Gateway {
    fn tell(&mut self, handle: Handle, event: Event) {
        if let Some(link) = self.links.iter().flatten().find(|link| link.id == handle.link()) {
            self.events.push((link.holder, event));
        }
    }

    /// Whether it takes the link.
    pub fn dial(&mut self, map: usize, link: Link) -> bool {
        if self.links[map].is_some_and(|held| held.holder == link.holder || held.epoch > link.epoch)
        {
            return false;
        }
        self.unlink(map);
        self.links[map] = Some(link);
        self.events.push((link.holder, Event::link_up(link.id, "gateway")));
        true
    }

    pub fn unlink(&mut self, map: usize) {
        let Some(link) = self.links[map] else { return };
        for index in 0..self.sessions.len() {
            if self.sessions[index].offer.as_ref().is_some_and(|offer| offer.map == map) {
                self.fail_transfer(index);
            }
            if let Some(handle) = self.sessions[index].handle.take_if(|it| it.link() == link.id) {
                self.sessions[index].down_since = self.now;
                self.cancel_offer(index);
                self.sessions[index].held.clear();
                self.tell(handle, Event::detached(handle, Reason::LINK_LOST, Origin::Sdk));
            }
        }
        self.links[map] = None;
    }

    /// Loses every link and session.
    pub fn crash(&mut self) {
        self.unlink(0);
        self.unlink(1);
        self.sessions.clear();
        self.commands.clear();
    }

    pub fn log_in(&mut self, user: usize, token: usize) {
        if let Some(older) = self.session_of(user) {
            self.close(older, Reason::REPLACED);
        }
        self.sessions.push(Session {
            user,
            token,
            map: token,
            handle: None,
            down_since: self.now,
            offer: None,
            held: Vec::new(),
            cause: Cause::Login,
            has_pong: false,
        });
    }

    pub fn session_of(&self, user: usize) -> Option<usize> {
        self.sessions.iter().position(|session| session.user == user)
    }

    pub fn close(&mut self, index: usize, reason: Reason) {
        self.cancel_offer(index);
        if let Some(handle) = self.sessions.remove(index).handle {
            self.tell(handle, Event::detached(handle, reason, Origin::Gateway));
        }
    }

    pub fn send(&mut self, index: usize, kind: u32, payload: &[u8]) {
        let session = &mut self.sessions[index];
        if session.offer.is_some() {
            session.held.push((kind, payload.into()));
        } else if let Some(handle) = session.handle {
            self.tell(
                handle,
                Event::Message { handle, kind, payload: Bytes::copy_from_slice(payload) },
            );
        }
    }

    fn attachment(&mut self, index: usize, map: usize) -> Option<Attachment> {
        self.last_handle += 1;
        let handle = Handle::new(self.links[map]?.id, self.last_handle);
        let mut attachment = Attachment::new(handle, self.sessions[index].user.to_string());
        attachment.instance = ADDRESSES[map].split_once('/').map_or("", |(_, it)| it).into();
        Some(attachment)
    }

    pub fn tick(&mut self, now: u64) {
        self.now = now;
        if now < self.frozen_until {
            return;
        }
        while let Some((handle, command)) = self.commands.pop_front() {
            self.obey(handle, command);
        }
        for index in 0..self.sessions.len() {
            let session = &mut self.sessions[index];
            if session.offer.as_ref().is_some_and(|offer| now >= offer.deadline) {
                self.fail_transfer(index);
            } else if session.handle.is_none() {
                let has_waited = now >= session.down_since + FALLBACK_TICKS;
                if has_waited
                    && self.links[session.map].is_none()
                    && self.links[session.token].is_some()
                {
                    session.map = session.token;
                }
                let map = session.map;
                if let Some(mut attachment) = self.attachment(index, map) {
                    attachment.cause =
                        std::mem::replace(&mut self.sessions[index].cause, Cause::Reattach);
                    self.attach(index, attachment);
                }
            }
        }
    }

    fn attach(&mut self, index: usize, attachment: Attachment) {
        self.sessions[index].handle = Some(attachment.handle);
        self.tell(attachment.handle, Event::Attached(Box::new(attachment)));
        self.send_held(index);
    }

    fn send_held(&mut self, index: usize) {
        for (kind, payload) in std::mem::take(&mut self.sessions[index].held) {
            self.send(index, kind, &payload);
        }
    }

    fn cancel_offer(&mut self, index: usize) {
        if let Some(Offer { attachment, .. }) = self.sessions[index].offer.take() {
            self.tell(attachment.handle, Event::transfer_cancelled(attachment.handle));
        }
    }

    fn fail_transfer(&mut self, index: usize) {
        self.cancel_offer(index);
        if let Some(handle) = self.sessions[index].handle {
            self.tell(handle, Event::transfer_failed(handle, Reason::TRANSFER_REFUSED, ""));
        }
        self.send_held(index);
    }

    fn obey(&mut self, handle: Handle, command: Command) {
        let attached = self.sessions.iter().position(|it| it.handle == Some(handle));
        let is_offered =
            |it: &Session| it.offer.as_ref().is_some_and(|it| it.attachment.handle == handle);
        let offered = self.sessions.iter().position(is_offered);
        match (command, attached, offered) {
            (Command::Kick, Some(index), _) => {
                self.kicks += 1;
                self.close(index, Reason::KICKED);
            }
            (Command::Pong, Some(index), _) => self.sessions[index].has_pong = true,
            (Command::Transfer(map, state), Some(index), _) => self.offer(index, map, state),
            (Command::Accept, _, Some(index)) => {
                let session = &mut self.sessions[index];
                let Offer { attachment, map, .. } = session.offer.take().unwrap();
                session.map = map;
                let source = session.handle.unwrap();
                self.tell(source, Event::detached(source, Reason::TRANSFERRED, Origin::Gateway));
                self.attach(index, attachment);
                self.transfers += 1;
            }
            (Command::Refuse, _, Some(index)) => {
                self.sessions[index].offer = None;
                self.fail_transfer(index);
            }
            _ => {}
        }
    }

    fn offer(&mut self, index: usize, map: usize, state: Vec<u8>) {
        assert!(self.sessions[index].offer.is_none(), "a client is transferred twice at once");
        let Some(mut attachment) = self.attachment(index, map) else {
            return self.fail_transfer(index);
        };
        attachment.cause = Cause::Transfer;
        attachment.state = state;
        self.tell(attachment.handle, Event::TransferOffered(Box::new(attachment.clone())));
        self.sessions[index].offer =
            Some(Offer { attachment, map, deadline: self.now + TRANSFER_TICKS });
    }
}

impl Command {
    pub fn transfer(address: &str, state: &[u8]) -> Self {
        Self::Transfer(map_of(address), state.into())
    }
}
