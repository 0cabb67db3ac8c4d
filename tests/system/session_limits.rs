//! The limits hold for sessions that resume or are away, and do not keep them from resuming.

use std::time::Duration;

use fangate_wire::Reason;
use fangate_wire::link::{Channel, Delivery, FromBackend, Message};

use crate::support::roamer::Roamer;
use crate::support::{BareClient, Gateway, Heard, eventually};

/// Loopback is limited like any address, and has one connection.
const ONE_CONNECTION: &str = "--unlimited-addresses 192.0.2.0/24 --max-connections-per-address 1";

#[test]
fn a_resume_earns_no_allowance_for_the_time_before_its_login() {
    let gateway = Gateway::start("auto", "--max-message-rate 100");
    let mut backend = gateway.backend("oman");
    // The burst is 500 messages, and this time is worth 300.
    std::thread::sleep(Duration::from_secs(3));
    let (ann, _) = Roamer::log_in(&gateway, "ann", &mut backend);
    let mut ann = Roamer::resume(&gateway, &ann.cut()).unwrap();
    ann.client.try_write(&BareClient::frame(0, 1, b"").repeat(790)).unwrap();
    let mut heard = std::iter::repeat_with(|| backend.next()).take(790);
    assert!(heard.any(|heard| matches!(heard, Heard::Detached(_, Reason::RATE_LIMITED))));
}

#[test]
fn acknowledgements_have_a_rate_too() {
    let gateway = Gateway::start("auto", "--max-message-rate 100 --max-byte-rate 1GiB");
    let mut backend = gateway.backend("oman");
    let (mut ann, handle) = Roamer::log_in(&gateway, "ann", &mut backend);
    for _ in 0..100_000 {
        ann.acknowledge();
    }
    // The gateway may have closed the connection by now.
    let _ = ann.client.try_write(&BareClient::frame(0, 1, b""));
    assert_eq!(backend.next(), Heard::Detached(handle, Reason::RATE_LIMITED));
}

#[test]
fn a_resume_takes_the_place_of_its_own_dead_connection() {
    let gateway = Gateway::start("auto", ONE_CONNECTION);
    let mut backend = gateway.backend("oman");
    let (silent, handle) = Roamer::log_in(&gateway, "ann", &mut backend);
    let mut ann = Roamer::resume(&gateway, &silent.claim).unwrap();
    backend.send(handle, 7, b"");
    assert_eq!(ann.next_kind(), Ok(7));
}

#[test]
fn a_resume_that_frees_no_place_is_refused_at_the_limit() {
    let gateway = Gateway::start("auto", ONE_CONNECTION);
    let mut backend = gateway.backend("oman");
    let (ann, _) = Roamer::log_in(&gateway, "ann", &mut backend);
    let claim = ann.cut();
    gateway.await_metric("away_clients", 1..);
    let token = gateway.token("bob", &[]);
    let mut bob = None;
    eventually("Bob has the one place", || {
        bob = BareClient::log_in(gateway.address(), &gateway.keys.public_key, &token).ok();
        bob.is_some()
    });
    assert_eq!(Roamer::resume(&gateway, &claim).err(), Some(Reason::TOO_MANY_CONNECTIONS));
}

#[test]
fn the_backlogs_of_sessions_that_are_away_stay_within_a_tenth_of_the_memory_budget() {
    const BUDGET: u64 = 32 << 20;
    let gateway = Gateway::start("auto", "--workers 1 --memory-budget 32MiB --resume-window 5m");
    let mut backend = gateway.backend("oman");
    let mut handles = Vec::new();
    for number in 0..100 {
        handles.push(Roamer::log_in(&gateway, &format!("player-{number}"), &mut backend).1);
    }
    backend.join("crowd", &handles);
    gateway.await_metric("away_clients", 100..);
    let before = gateway.process.resident_bytes();

    // Short reliable messages between `latest` ones cannot be merged, and so cost the most.
    let publish =
        |message| FromBackend::Publish { channel: Channel::Named("crowd"), except: None, message };
    let tick: Vec<_> = (0..100)
        .flat_map(|key| {
            [Message::reliable(1, &[0; 9]), Message::new(2, &[0; 14], Delivery::Latest(key))]
        })
        .map(publish)
        .collect();
    let mut peak = before;
    while gateway.metric("clients") == 100 {
        let delivered = gateway.metric("deliveries_total");
        backend.command(&tick);
        gateway.await_metric("deliveries_total", delivered + 1..);
        peak = peak.max(gateway.process.resident_bytes());
    }
    assert!(matches!(backend.next(), Heard::Detached(_, Reason::OUT_OF_MEMORY)));
    assert!(peak - before <= BUDGET + BUDGET / 10, "it grew by {} MiB", (peak - before) >> 20);
}
