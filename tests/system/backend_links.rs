//! How a link ends, as its backend and its clients see it.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use fangate_backend::{Backend, Batch, Cause, Event, Message, Reason};
use fangate_wire::link::{FromBackend, ToBackend};
use fangate_wire::{Close, Terms};
use rustix::process::Signal;

use crate::support::sdk::{attached, builder, hear_message, linked, next, player};
use crate::support::{Backend as BareBackend, Gateway, Got, Heard, Process, eventually, fangate};

on_both_drivers!(
    a_backend_that_asks_drops_a_slow_link_and_never_waits,
    a_target_that_is_taken_over_hears_of_every_commit,
    a_frozen_backend_does_not_judge_its_gateway_silent,
);

fn a_backend_that_asks_drops_a_slow_link_and_never_waits(io: &str) {
    let slow = Gateway::start(io, "");
    let healthy = slow.sibling("");
    let settings = builder("oman", &[&slow, &healthy]).max_command_bytes(1 << 20);
    let mut backend = linked(settings.drop_slow_links(true), 2);
    let (_ada, behind) = (player(&slow, "ada"), attached(&mut backend));
    let (mut bob, beside) = (player(&healthy, "bob"), attached(&mut backend));
    slow.process.signal(Signal::STOP);
    let (mut batch, mut sent) = (Batch::new(), 0);
    while backend.sender().links().len() == 2 {
        batch.send(behind, Message::droppable(1, &[0; 60_000]));
        batch.send(beside, Message::reliable(sent, b""));
        backend.try_flush(&mut batch).unwrap();
        assert_eq!(hear_message(&mut bob).0, sent);
        sent += 1;
        assert!(sent < 5000, "300 MB went into the queues");
    }
    assert!(matches!(next(&mut backend), Event::Detached { handle, .. } if handle == behind));
    let down = next(&mut backend);
    assert!(matches!(down, Event::LinkDown { reason: Reason::TOO_SLOW, retrying: true, .. }));
    slow.process.signal(Signal::CONT);
    while !matches!(next(&mut backend), Event::Attached(it) if it.cause == Cause::Reattach) {}
}

/// The acceptances and the takeover race, with a different head start in each round.
fn a_target_that_is_taken_over_hears_of_every_commit(io: &str) {
    let gateway = Gateway::start(io, "");
    for round in 0..8 {
        let (name, target) = (format!("oman{round}"), format!("basra{round}"));
        let (mut source, mut old) = (gateway.backend(&name), gateway.backend(&target));
        let log_in = |number| gateway.player(&format!("{round}-{number}"), &mut source);
        let (_clients, handles): (Vec<_>, Vec<_>) = (0..40).map(log_in).unzip();
        for &handle in &handles {
            let state = &handle.to_le_bytes();
            source.command(&[FromBackend::Transfer { handle, address: &target, state }]);
        }
        let offer = |_| match old.next() {
            Heard::Offered(handle, _) => handle,
            other => panic!("expected an offer, heard {other:?}"),
        };
        let offers: Vec<_> = (0..40).map(offer).collect();
        let _new = std::thread::scope(|scope| {
            let (address, key) = (gateway.backend_address(), &gateway.keys.link_key);
            let target = &target;
            let new = scope.spawn(move || BareBackend::link(address, key, target, true).unwrap());
            for handle in offers {
                old.command(&[FromBackend::AcceptTransfer { handle }]);
                std::thread::sleep(Duration::from_micros(50 * round));
            }
            new.join().unwrap()
        });

        let mut departed = BTreeSet::new();
        for _ in 0..40 {
            match source.next() {
                Heard::Detached(handle, Reason::TRANSFERRED) => {
                    departed.insert(handle.to_le_bytes().to_vec());
                }
                Heard::TransferFailed(..) => {}
                other => panic!("expected an outcome, heard {other:?}"),
            }
        }
        let mut arrived = BTreeSet::new();
        loop {
            match old.next() {
                Heard::Attached { state, .. } => arrived.insert(state),
                Heard::Close(Reason::REPLACED, _) => break,
                other => panic!("expected an arrival, heard {other:?}"),
            };
        }
        assert_eq!(arrived, departed, "round {round}");
    }
}

/// The gateway is played here, since a real one would give up on the frozen map first.
fn a_frozen_backend_does_not_judge_its_gateway_silent(io: &str) {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("links.sock");
    let listener = UnixListener::bind(&path).unwrap();
    let mut command = fangate();
    command.current_dir(&folder).env("FANGATE_METRICS_LISTEN", "").args(["map", "--workers=1"]);
    command.arg(format!("--io-uring={}", io == "uring"));
    let mut map = Process::spawn(command.arg(format!("--gateways=unix:{}", path.display())));
    let mut link = listener.accept().unwrap().0;
    let terms = Terms {
        capabilities: 0,
        heartbeat_ms: 50,
        idle_timeout_ms: 2000,
        max_frame_bytes: 1 << 16,
    };
    let mut say = |frame: ToBackend| {
        let mut bytes = Vec::new();
        frame.encode(&mut bytes);
        let _ = link.write_all(&bytes);
    };
    say(ToBackend::Welcome { terms, max_name_bytes: 255 });
    map.read_line();

    // Both stand still past the timeout, as when their virtual machine is paused.
    map.signal(Signal::STOP);
    std::thread::sleep(Duration::from_millis(2500));
    map.signal(Signal::CONT);
    std::thread::sleep(Duration::from_millis(200));
    say(ToBackend::Close(Close::new(Reason::RESTARTING, "")));
    eventually("the link ends", || map.log().contains("not linked"));
    assert!(map.log().contains("restarting"), "{}", map.log());
}

#[test]
fn a_backend_that_panics_has_not_stopped_as_planned() {
    let gateway = Gateway::start("auto", "");
    let mut backend: Backend = linked(builder("oman", &[&gateway]), 1);
    let mut ada = gateway.client("ada", &[("world", "oman")]);
    attached(&mut backend);
    let crash = std::thread::spawn(move || {
        let _backend = backend;
        panic!("a fault in the game");
    });
    assert!(crash.join().is_err());
    assert_eq!(ada.next(), Got::RouteDown(0, Reason::LINK_LOST));
}
