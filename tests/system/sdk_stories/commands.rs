//! Each command reaches its clients, and no others.

use fangate_gateway::Claims;
use fangate_wire::Reason;
use rustix::process::Signal;
use serde_json::json;

use super::{Sdk, StoryBackend, enter, message, round_trip};
use crate::support::{Client, Gateway, Got, PATIENCE};

const USERS: [&str; 3] = ["ann", "bob", "cy"];

/// `ann` on one gateway, and `bob` and `cy` on another.
struct Table {
    backend: StoryBackend,
    clients: [Client; 3],
    _gateways: [Gateway; 2],
}

impl Table {
    fn new(sdk: Sdk) -> Self {
        let east = Gateway::start("auto", "");
        let west = east.sibling("");
        let mut backend = StoryBackend::link(sdk, "oman", &[&east, &west]);
        let clients = [(&east, "ann"), (&west, "bob"), (&west, "cy")]
            .map(|(gateway, user)| enter(gateway, user, &mut backend));
        Self { backend, clients, _gateways: [east, west] }
    }

    /// Carries out `command` with a message, which must reach exactly `hearers`.
    #[track_caller]
    fn expect_heard(&mut self, mut command: serde_json::Value, hearers: &[&str]) {
        command["kind"] = json!(300);
        command["payload"] = json!("news");
        self.backend.command(command);
        for (user, client) in USERS.into_iter().zip(&mut self.clients) {
            if hearers.contains(&user) {
                assert_eq!(client.next(), message(300, "news"), "{user}");
            }
            round_trip(client, user, &mut self.backend);
        }
    }
}

pub fn an_attachment_tells_what_the_token_says(sdk: Sdk) {
    let gateway = Gateway::start("auto", "");
    let mut backend = StoryBackend::link(sdk, "oman", &[&gateway]);
    let mut claims = Claims::new("zoë", [("world", "oman/7")]);
    claims.data = Some(json!({ "guild": 7 }));
    let token = gateway.keys.minter.mint(&claims, PATIENCE).unwrap();
    let _client = Client::log_in(gateway.address(), &gateway.keys.public_key, &token).unwrap();
    backend.expect(json!({
        "event": "attached", "user": "zoë", "cause": "login", "route": "world", "instance": "7",
        "data": r#"{"guild":7}"#, "state": "", "source": "",
    }));
}

pub fn a_multicast_reaches_only_its_clients(sdk: Sdk) {
    let multicast = json!({ "do": "multicast", "users": ["ann", "cy"] });
    Table::new(sdk).expect_heard(multicast, &["ann", "cy"]);
}

pub fn a_publish_reaches_the_members_on_every_gateway(sdk: Sdk) {
    let mut table = Table::new(sdk);
    let publish = json!({ "do": "publish", "channel": "hall" });
    table.backend.command(json!({ "do": "join", "channel": "hall", "users": USERS }));
    table.expect_heard(publish.clone(), &USERS);
    let except_bob = json!({ "do": "publish", "channel": "hall", "except": "bob" });
    table.expect_heard(except_bob, &["ann", "cy"]);
    table.backend.command(json!({ "do": "leave", "channel": "hall", "users": ["cy"] }));
    table.expect_heard(publish.clone(), &["ann", "bob"]);
    table.backend.command(json!({ "do": "closeChannel", "channel": "hall" }));
    table.expect_heard(publish, &[]);
}

pub fn a_lazy_channel_reaches_its_members_of_the_moment(sdk: Sdk) {
    let mut table = Table::new(sdk);
    for user in USERS {
        table.backend.command(json!({ "do": "lazyInsert", "user": user }));
    }
    table.backend.command(json!({ "do": "lazyRemove", "user": "bob" }));
    table.expect_heard(json!({ "do": "lazyPublish" }), &["ann", "cy"]);
    table.backend.command(json!({ "do": "lazyRemove", "user": "ann" }));
    table.backend.command(json!({ "do": "lazyInsert", "user": "bob" }));
    table.expect_heard(json!({ "do": "lazyPublish", "except": "cy" }), &["bob"]);
}

pub fn every_delivery_class_and_wait_arrives_in_order(sdk: Sdk) {
    let gateway = Gateway::start("auto", "");
    let mut backend = StoryBackend::link(sdk, "oman", &[&gateway]);
    // Without streams, all of a client's messages share one order.
    let mut ann = gateway.bare_client("ann", &[("world", "oman")]);
    backend.expect(json!({ "event": "attached", "user": "ann" }));
    let ways = [
        json!({ "waitMs": 200 }),
        json!({ "delivery": "droppable" }),
        json!({ "delivery": "latest", "latestKey": 1_u64 << 40 }),
        json!({ "delivery": "latest", "latestKey": 2, "waitMs": 255 }),
    ];
    for (kind, way) in ways.iter().enumerate() {
        let mut send = json!({ "do": "send", "user": "ann", "kind": kind, "payload": "" });
        send.as_object_mut().unwrap().extend(way.as_object().unwrap().clone());
        backend.command(send);
    }
    backend.command(json!({ "do": "hurry", "users": ["ann"] }));
    assert_eq!(ways.map(|_| ann.next_kind()), [0, 1, 2, 3]);
}

pub fn a_kick_gives_the_client_its_reason(sdk: Sdk) {
    let mut table = Table::new(sdk);
    let reason = Reason::custom(7, false).unwrap();
    for (index, kick) in ["kick", "kickUser"].into_iter().enumerate() {
        let user = USERS[index];
        let command = json!({ "do": kick, "user": user, "reason": reason.code(), "detail": "out" });
        table.backend.command(command);
        assert_eq!(table.clients[index].expect_close(reason), "out");
        table.backend.expect(json!({
            "event": "detached", "user": user, "reason": reason.code(), "origin": "gateway",
        }));
    }
}

pub fn a_rejected_command_costs_no_link(sdk: Sdk) {
    let mut table = Table::new(sdk);
    table.backend.command(json!({ "do": "join", "channel": "", "users": ["ann"] }));
    table.backend.expect(json!({ "event": "rejected" }));
    round_trip(&mut table.clients[0], "ann", &mut table.backend);
}

pub fn flushes_wait_for_a_frozen_gateway_and_lose_nothing(sdk: Sdk) {
    // Twice the default `max_command_bytes` and a socket's buffers do not hold this much.
    const COUNT: u32 = 800;
    const BYTES: usize = 60_000;
    let gateway = Gateway::start("auto", "--client-backlog-bytes 64MiB");
    let mut backend = StoryBackend::link(sdk, "oman", &[&gateway]);
    let mut ann = gateway.bare_client("ann", &[("world", "oman")]);
    backend.expect(json!({ "event": "attached", "user": "ann" }));
    gateway.process.signal(Signal::STOP);
    backend.command(json!({ "do": "flood", "user": "ann", "count": COUNT, "bytes": BYTES }));
    // A waiting flush cannot be seen from here. On a machine too slow to reach one, the rest holds too.
    std::thread::sleep(std::time::Duration::from_millis(500));
    gateway.process.signal(Signal::CONT);
    for kind in 0..COUNT {
        assert!(ann.next() == Got::Message(kind, vec![0; BYTES]), "message {kind}");
    }
}

pub fn a_client_and_a_link_that_fall_behind_are_reported(sdk: Sdk) {
    let gateway = Gateway::start("auto", "");
    let mut backend =
        StoryBackend::link_with(sdk, "oman", &[&gateway], json!({ "lagEvents": true }));
    let _deaf = gateway.bare_client("ann", &[("world", "oman")]);
    backend.skip_to(json!({ "event": "attached", "user": "ann" }));
    backend.command(json!({ "do": "flood", "user": "ann", "count": 20, "bytes": 60_000 }));
    let stall =
        backend.skip_to(json!({ "event": "clientLag", "user": "ann", "bytesPerSecond": 0 }));
    assert!(stall["delayMs"].as_u64().unwrap() > 350, "{stall}");

    gateway.process.signal(Signal::STOP);
    backend.command(json!({ "do": "send", "user": "ann", "kind": 1, "payload": "" }));
    let lag = backend.skip_to(json!({ "event": "linkLag" }));
    assert!(lag["delayMs"].as_u64().unwrap() >= 200, "{lag}");
    gateway.process.signal(Signal::CONT);
}
