//! What befalls the paths of clients that have streams.

use std::time::Duration;

use super::{Actor, World};
use crate::datagrams::address;

impl World {
    /// Cuts a connection at any byte of either direction, with or without the gateway's noticing.
    /// A resume that is cut may still reach the gateway, and so race with the next.
    pub(super) fn cut(&mut self, index: usize) {
        let peer = &mut self.clients[index].0.peer;
        let waiting = peer.socket.borrow().inward.bytes.len();
        peer.hang_up(if self.rng.bool() { 0 } else { self.rng.usize(..=waiting) });
        if self.rng.bool() {
            peer.socket.borrow_mut().inward.ended = false;
        }
        self.resume(index);
    }

    pub(super) fn resume_the_ended(&mut self) {
        for index in 0..self.clients.len() {
            let Actor(client, _) = &mut self.clients[index];
            if client.peer.has_ended() && client.can_resume() {
                client.peer.hang_up(0);
                self.resume(index);
            }
        }
    }

    fn resume(&mut self, index: usize) {
        let number = self.clients[index].0.number;
        let mut session = self.clients[index].0.session.take();
        self.clients[index].0.peer = self.connect(number, "", session.as_mut());
        self.clients[index].0.session = session;
    }

    /// Gives the client a new address, or blocks its datagrams one way.
    pub(super) fn disturb_lane(&mut self, index: usize) {
        let Some(session) = &mut self.clients[index].0.session else { return };
        match self.rng.usize(..3) {
            2 => session.host = self.rng.u8(..4),
            way => {
                session.blocked_until[way] = self.now + Duration::from_millis(self.rng.u64(..1500))
            }
        }
    }

    pub(super) fn flush_client(&mut self, index: usize) {
        let Actor(client, _) = &mut self.clients[index];
        let Some(session) = &mut client.session else { return };
        for datagram in session.flush(self.now, &mut client.peer) {
            if self.now >= session.blocked_until[0] {
                let source = address(client.number, session.host);
                self.datagrams.send_inward(self.now, source, &datagram, &mut self.rng);
            }
        }
    }

    pub(super) fn carry_datagrams(&mut self) {
        for (path, bytes) in self.host.datagrams_out.drain(..) {
            self.datagrams.send_outward(self.now, path.peer, &bytes, &mut self.rng);
        }
        for mut datagram in self.datagrams.take_due(self.now) {
            if datagram.is_inward {
                self.host.datagrams_in.push((datagram.path(), datagram.bytes));
                continue;
            }
            let addressee = self.clients.iter().position(|Actor(client, frozen_until)| {
                self.step >= *frozen_until
                    && client.session.as_ref().is_some_and(|session| {
                        address(client.number, session.host) == datagram.peer
                            && self.now >= session.blocked_until[1]
                    })
            });
            if let Some(index) = addressee {
                self.clients[index].0.read_datagram(self.now, &mut datagram.bytes, &mut self.model);
                self.flush_client(index);
            }
        }
    }
}
