//! A player on the current client SDK, who checks every message that a map sends it.

use std::time::{Duration, Instant};

use fangate_client::{Client, Event};
use fangate_map::messages::{Motion, Refusal, ToClient, ToServer, Vec3, View};

use super::site::Gateway;
use crate::support::PATIENCE;

const STEP: Duration = Duration::from_millis(50);

pub struct Player {
    pub client: Client,
    pub view: View,
    /// The map that last welcomed it.
    pub map: String,
    /// Each kind and payload that this map has sent.
    pub received: Vec<(u32, Vec<u8>)>,
}

impl Player {
    pub fn log_in(gateway: &Gateway, user: &str) -> Self {
        let client = gateway.client(user);
        let mut player =
            Self { client, view: View::default(), map: String::new(), received: Vec::new() };
        player.until(|player| player.view.own().is_some());
        player
    }

    fn send(&self, message: ToServer) {
        let mut payload = Vec::new();
        let kind = message.encode(&mut payload);
        self.client.send("world", kind, &payload).unwrap();
    }

    /// Hits everyone within 5 m for 150, once an hour.
    pub fn jab(&self) {
        self.send(ToServer::Cast { skill: 0, aim: Vec3::X });
    }

    /// Steps into the portal to `map` until its distance budget covers the way.
    #[track_caller]
    pub fn travel_to(&mut self, map: &str) {
        let portal = match map {
            "basra" => Vec3::new(102.0, 100.0, 0.0),
            "oman" => Vec3::new(100.0, 102.0, 0.0),
            other => panic!("no portal leads to {other}"),
        };
        let deadline = Instant::now() + PATIENCE;
        while self.map != map {
            assert!(!self.was_refused(Refusal::PortalClosed), "{map} refused the character");
            assert!(Instant::now() < deadline, "the character never reached {map}");
            let motion = Motion::at_rest(portal, 0.0);
            self.send(ToServer::Move { epoch: self.view.epoch(), motion });
            let next_step = Instant::now() + STEP;
            self.until(|_| Instant::now() >= next_step);
        }
        self.until(|player| player.view.own().is_some());
    }

    pub fn was_refused(&self, wanted: Refusal) -> bool {
        self.received.iter().any(|(kind, payload)| {
            matches!(ToClient::decode(*kind, payload), Ok(ToClient::Refused { reason, .. }) if reason == wanted)
        })
    }

    #[track_caller]
    pub fn until(&mut self, condition: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !condition(self) {
            assert!(Instant::now() < deadline, "it never happened on {:?}", self.map);
            match self.client.wait(STEP) {
                Some(Event::Message { kind, payload }) => self.take(kind, payload),
                Some(Event::Transferred { .. }) => {
                    self.view.clear();
                    self.received.clear();
                }
                Some(other) => panic!("the player heard {other:?}"),
                None => {}
            }
        }
    }

    fn take(&mut self, kind: u32, payload: Vec<u8>) {
        if let Ok(message) = ToClient::decode(kind, &payload) {
            self.view.apply(&message).unwrap();
            if let ToClient::Welcome(welcome) = message {
                self.map = welcome.map.into();
            }
        }
        self.received.push((kind, payload));
    }
}
