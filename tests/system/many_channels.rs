//! Clients that are each in a thousand channels of their own.

use std::time::Instant;

use fangate_wire::Reason;
use fangate_wire::link::{Channel, FromBackend, Message};

use crate::support::operator::PATIENT;
use crate::support::{Backend, Client, Gateway, Got, eventually};

const CHANNELS_EACH: usize = 1000;

/// The clients of `oman`, and one bystander on another backend.
struct Crowd {
    gateway: Gateway,
    oman: Backend,
    clients: Vec<Client>,
    basra: Backend,
    bystander: Client,
    bystander_handle: u64,
    /// Resident bytes before any join.
    bare_bytes: u64,
}

impl Crowd {
    fn new(size: usize, flags: &str) -> Self {
        let gateway = Gateway::start("auto", &format!("--max-message-rate 1000000 {flags}"));
        let mut oman = gateway.backend("oman");
        let mut basra = gateway.backend("basra");
        let (bystander, bystander_handle) = gateway.player("bystander", &mut basra);
        let bare_bytes = gateway.process.resident_bytes();
        let mut clients = Vec::new();
        for number in 0..size {
            let (client, handle) = gateway.player(&format!("player-{number}"), &mut oman);
            clients.push(client);
            let names: Vec<_> = (0..CHANNELS_EACH).map(|it| format!("of/{number}/{it}")).collect();
            let handles = [handle];
            let joins = names.iter().map(|name| FromBackend::Join {
                channel: Channel::Named(name),
                handles: handles[..].into(),
            });
            oman.command(&joins.collect::<Vec<_>>());
            oman.join("everybody", &handles);
        }
        let crowd = Self { gateway, oman, clients, basra, bystander, bystander_handle, bare_bytes };
        crowd.await_memberships(CHANNELS_EACH + 2);
        crowd
    }

    fn await_memberships(&self, each: usize) {
        let total = (self.clients.len() * each + 1) as u64;
        self.gateway.await_metric("memberships", total..=total);
    }

    fn ping(&mut self) {
        self.basra.round_trip(&mut self.bystander, 0, self.bystander_handle);
    }

    fn end_link(&self) {
        self.oman.stream.shutdown(std::net::Shutdown::Both).unwrap();
    }

    fn extra_bytes(&self) -> u64 {
        self.gateway.process.resident_bytes().saturating_sub(self.bare_bytes)
    }

    fn check_ctl_channels(&self) {
        let channels = self.gateway.ctl_json("channels --limit 3");
        assert_eq!(channels.as_array().unwrap().len(), 3);
        assert_eq!(channels[0]["channel"], "everybody");
        assert_eq!(channels[0]["members"], self.clients.len());
    }

    fn check_delivery(&mut self) {
        self.oman.publish("of/7/999", Message::reliable(1, b""));
        self.oman.publish("everybody", Message::reliable(2, b""));
        assert_eq!(self.clients[7].next_kind(), 1);
        self.clients.iter_mut().for_each(|client| assert_eq!(client.next_kind(), 2));
    }
}

#[test]
fn memberships_end_with_their_link_and_the_memory_falls_back() {
    let mut crowd = Crowd::new(200, "");
    let peak = crowd.extra_bytes();
    crowd.end_link();
    for client in &mut crowd.clients {
        assert_eq!(client.next(), Got::RouteDown(0, Reason::LINK_LOST));
    }
    // However far the removal has come, a membership that has ended brings nothing.
    crowd.basra.publish("of/199/0", Message::reliable(1, b""));
    crowd.basra.publish("everybody", Message::reliable(2, b""));
    crowd.basra.publish("user/player-199", Message::reliable(3, b""));
    assert_eq!(crowd.clients[199].next_kind(), 3);
    crowd.await_memberships(1);
    eventually("three quarters of the memory are back", || crowd.extra_bytes() < peak / 4);
}

#[test]
fn they_are_listed_and_survive_an_upgrade() {
    let mut crowd = Crowd::new(30, PATIENT);
    crowd.check_ctl_channels();
    let _successor = crowd.gateway.upgrade();
    crowd.check_delivery();
    crowd.await_memberships(CHANNELS_EACH + 2);
}

#[test]
#[ignore = "a measurement: it needs an optimised build"]
fn two_million_memberships() {
    let mut crowd = Crowd::new(2000, "");
    let peak = crowd.gateway.process.resident_bytes() >> 20;
    let start = Instant::now();
    crowd.check_ctl_channels();
    println!("ctl channels took {:?}", start.elapsed());
    crowd.end_link();
    let start = Instant::now();
    let mut longest = std::time::Duration::ZERO;
    while start.elapsed().as_secs() < 5 {
        let sent = Instant::now();
        crowd.ping();
        longest = longest.max(sent.elapsed());
    }
    let left = crowd.gateway.process.resident_bytes() >> 20;
    println!("the link ended: the longest round trip took {longest:?}; {left} of {peak} MiB stay");
    crowd.await_memberships(1);

    let mut crowd = Crowd::new(2000, "");
    let outcome = crowd.gateway.ctl_json("upgrade");
    let _successor = crate::support::operator::Successor::of(&outcome);
    println!("an upgrade paused for {} ms", outcome["pause_ms"]);
    crowd.check_delivery();
}
