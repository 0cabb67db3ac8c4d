//! The gateway is stopped for longer than every deadline, and blames nobody for that time.

use std::time::Duration;

use fangate_wire::Reason;
use fangate_wire::link::FromBackend::{AcceptTransfer, Transfer};
use fangate_wire::link::{Cause, FromBackend};
use rustix::process::Signal;

use crate::support::{BareClient, Gateway, Got, Heard, Peer};

on_both_drivers!(
    clients_that_kept_sending_are_neither_silent_nor_too_fast,
    a_login_a_link_and_a_transfer_keep_their_time,
    a_drain_and_a_close_keep_their_time,
);

/// Every deadline under test. A story's own steps must fit in it on a loaded machine.
const DEADLINE: &str = "3s";
const STOP: Duration = Duration::from_secs(4);

fn start(io: &str, flags: &str) -> Gateway {
    Gateway::start(io, &format!("--heartbeat-interval 500ms {flags}"))
}

fn stop(gateway: &Gateway, length: Duration, meanwhile: impl FnOnce()) {
    gateway.process.signal(Signal::STOP);
    meanwhile();
    std::thread::sleep(length);
    gateway.process.signal(Signal::CONT);
}

fn clients_that_kept_sending_are_neither_silent_nor_too_fast(io: &str) {
    // With one buffer, most sockets wait for many turns before they are read.
    let flags = "--workers 1 --receive-buffers 1 --max-message-rate 10 --idle-timeout 3s";
    let gateway = start(io, flags);
    let mut backend = gateway.backend("oman");
    let (mut clients, _) = gateway.bare_players(10, &mut backend);
    // More than the burst of 50, and less than that and the stop's 40 together.
    let count = 70;
    stop(&gateway, STOP, || {
        for client in &mut clients {
            (0..count).for_each(|kind| client.send(0, kind, b""));
        }
    });
    for _ in 0..clients.len() * count as usize {
        let heard = backend.next();
        assert!(matches!(heard, Heard::Message(..)), "{heard:?}");
    }
    // Silence that the gateway has listened to still counts.
    clients.iter_mut().for_each(|client| drop(client.expect_close(Reason::IDLE_TIMEOUT)));
}

fn a_login_a_link_and_a_transfer_keep_their_time(io: &str) {
    let deadlines = ["handshake", "idle", "link", "transfer"];
    let flags = deadlines.map(|name| format!("--{name}-timeout {DEADLINE}")).join(" ");
    let gateway = start(io, &flags);
    let mut source = gateway.backend("oman");
    let mut target = gateway.backend("basra");
    let (mut ann, handle) = gateway.bare_player("ann", &mut source);
    source.command(&[Transfer { handle, address: "basra", state: b"" }]);
    let Heard::Offered(offer, _) = target.next() else { panic!("no offer") };
    let mut bob =
        BareClient::handshake(Peer::dial(gateway.address()), &gateway.keys.public_key).unwrap();
    let hello = BareClient::hello(&gateway.token("bob", &[("world", "oman")]));
    source.command(&[FromBackend::Heartbeat]);

    stop(&gateway, STOP, || {});
    // A heartbeat shows that the deadlines have been checked since.
    ann.take_heartbeats();
    assert_eq!(ann.next_any_frame(), Some(vec![0]));
    target.command(&[AcceptTransfer { handle: offer }]);
    assert_eq!(target.expect_attached(Cause::Transfer), offer);
    assert_eq!(ann.next(), Got::Transferred(0));
    bob.try_write(&hello).unwrap();
    assert_eq!(bob.next(), Got::Welcome(vec![("world".into(), true)]));
}

fn a_drain_and_a_close_keep_their_time(io: &str) {
    let flags = format!("--drain-timeout {DEADLINE} --close-timeout {DEADLINE}");
    let gateway = start(io, &format!("{flags} --client-backlog-bytes 64MiB"));
    let mut backend = gateway.backend("oman");
    let (mut ann, handle) = gateway.player("ann", &mut backend);
    let (mut slow, kicked) = gateway.bare_player("slow", &mut backend);
    (0..100).for_each(|kind| backend.send(kicked, kind, &[0; 50_000]));
    backend.command(&[FromBackend::Kick { handle: kicked, reason: Reason::KICKED, detail: "" }]);
    assert_eq!(backend.next(), Heard::Detached(kicked, Reason::KICKED));
    gateway.process.signal(Signal::TERM);
    assert_eq!(ann.next(), Got::GoAway);
    assert_eq!(backend.next(), Heard::GoAway);

    stop(&gateway, STOP, || {});
    backend.round_trip(&mut ann, 0, handle);
    (0..100).for_each(|kind| assert_eq!(slow.next_kind(), kind));
    slow.expect_close(Reason::KICKED);
    ann.expect_close(Reason::GOING_AWAY);
}

#[test]
#[ignore = "a measurement: it stops the gateway for 26 s"]
fn two_thousand_clients_outlast_a_long_stop() {
    for io in ["uring", "epoll"] {
        let gateway = Gateway::start(io, "--idle-timeout 25s");
        let mut backend = gateway.backend("oman");
        let (mut clients, _) = gateway.bare_players(2000, &mut backend);
        clients.iter_mut().for_each(|client| client.send(0, 0, b""));
        stop(&gateway, Duration::from_secs(26), || {
            clients.iter_mut().for_each(|client| client.send(0, 1, b""));
        });
        for _ in 0..2 * clients.len() {
            let heard = backend.next();
            assert!(matches!(heard, Heard::Message(..)), "{heard:?}");
        }
    }
}
