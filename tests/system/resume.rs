//! A session outlives its connection, and whoever misuses that costs only itself.

use fangate_backend::Event;
use fangate_wire::client::FromClient;
use fangate_wire::link::{Delivery, FromBackend, Message};
use fangate_wire::session::Ack;
use fangate_wire::{Close, Reason};

use crate::support::operator::PATIENT;
use crate::support::roamer::{Claim, Roamer};
use crate::support::sdk::{attached, builder, linked, next};
use crate::support::{Backend, BareClient, Client, Gateway, Heard, eventually};

on_both_drivers!(
    a_client_that_is_back_before_the_gateway_notices_evicts_its_old_connection,
    a_client_that_never_received_a_message_gets_them_all,
    what_waits_meanwhile_keeps_its_delivery_class_and_its_channel,
    a_second_cut_may_come_during_the_replay,
    the_old_ticket_holds_until_the_new_one_has_arrived,
    of_two_connections_with_one_ticket_one_stays,
    another_gateway_and_a_late_resume_are_refused_at_once,
    a_kick_a_newer_login_and_a_goodbye_end_a_session,
    a_false_ticket_or_position_costs_only_its_sender,
    a_client_that_never_acknowledges_is_bounded_and_closed,
    sessions_that_are_away_go_first_at_the_limit,
    a_session_that_is_away_survives_a_live_upgrade,
    a_backend_that_asks_hears_away_and_back,
);

fn begin(io: &str, flags: &str) -> (Gateway, Backend, Roamer, u64) {
    let gateway = Gateway::start(io, &format!("--resume-window 5m {flags}"));
    let mut backend = gateway.backend("oman");
    let (roamer, handle) = Roamer::log_in(&gateway, "ada", &mut backend);
    (gateway, backend, roamer, handle)
}

fn send_kinds(backend: &mut Backend, handle: u64, kinds: std::ops::Range<u32>) {
    for kind in kinds {
        backend.send(handle, kind, &[0; 1000]);
    }
}

/// Shows that the handle is the same, and that the backend has heard of no change.
#[track_caller]
fn round_trip(backend: &mut Backend, roamer: &mut Roamer, handle: u64) {
    roamer.client.send(0, 99, b"ping");
    assert_eq!(backend.next(), Heard::Message(handle, 99, b"ping".into()));
    backend.send(handle, 99, b"pong");
    assert_eq!(roamer.next_kind(), Ok(99));
}

fn go_away(gateway: &Gateway, roamer: Roamer) -> Claim {
    let claim = roamer.cut();
    gateway.await_metric("away_clients", 1..);
    claim
}

fn a_client_that_is_back_before_the_gateway_notices_evicts_its_old_connection(io: &str) {
    let (gateway, mut backend, mut old, handle) = begin(io, "");
    send_kinds(&mut backend, handle, 0..10);
    old.expect_kinds(0..4);
    old.client.send(0, 1, b"once");
    assert_eq!(backend.next(), Heard::Message(handle, 1, b"once".into()));

    let mut new = Roamer::resume(&gateway, &old.claim).unwrap();
    assert_eq!(new.gateway_position, BareClient::frame(0, 1, b"once").len() as u64);
    new.expect_kinds(4..10);
    // It does not trust the gateway's position, and repeats itself.
    new.say(FromClient::Seek(0));
    new.client.send(0, 1, b"once");
    round_trip(&mut backend, &mut new, handle);
    assert_eq!(
        std::iter::repeat_with(|| old.next_kind()).find_map(Result::err),
        Some(Reason::CONNECTION_LOST)
    );
    assert_eq!(gateway.ctl_json("clients")[0]["resumes"], 1);
}

fn a_client_that_never_received_a_message_gets_them_all(io: &str) {
    let (gateway, mut backend, roamer, handle) = begin(io, "");
    send_kinds(&mut backend, handle, 0..5);
    let claim = go_away(&gateway, roamer);
    assert_eq!(claim.position, 0);
    send_kinds(&mut backend, handle, 5..10);
    Roamer::resume(&gateway, &claim).unwrap().expect_kinds(0..10);
}

fn what_waits_meanwhile_keeps_its_delivery_class_and_its_channel(io: &str) {
    let (gateway, mut backend, roamer, handle) =
        begin(io, "--client-backlog-bytes 65KiB --max-link-frame-bytes 64KiB");
    backend.join("room", &[handle]);
    let claim = go_away(&gateway, roamer);
    for number in 0..20 {
        backend.publish("room", Message::reliable(number, b""));
        backend.publish("room", Message::new(100 + number, b"", Delivery::Latest(1)));
        backend.publish("room", Message::new(1000, &[0; 10_000], Delivery::Droppable));
    }
    backend.publish("room", Message::reliable(20, b""));
    gateway.await_metric("deliveries_total", 61..);
    gateway.await_metric("shed_frames_total", 1..);

    let mut roamer = Roamer::resume(&gateway, &claim).unwrap();
    let kinds: Vec<_> = std::iter::repeat_with(|| roamer.next_kind().unwrap())
        .take_while(|&kind| kind != 20)
        .collect();
    let within = |range: std::ops::Range<u32>| {
        kinds.iter().copied().filter(move |kind| range.contains(kind))
    };
    assert!(within(0..100).eq(0..20) && within(100..1000).eq([119]), "{kinds:?}");
    assert!(within(1000..1001).count() < 20);
    backend.publish("room", Message::reliable(21, b""));
    assert_eq!(roamer.next_kind(), Ok(21));
}

fn a_second_cut_may_come_during_the_replay(io: &str) {
    let (gateway, mut backend, mut roamer, handle) = begin(io, "");
    send_kinds(&mut backend, handle, 0..600);
    for first in (0..600).step_by(100) {
        roamer = Roamer::resume(&gateway, &roamer.cut()).unwrap();
        roamer.expect_kinds(first..first + 100);
    }
    roamer.acknowledge();
    round_trip(&mut backend, &mut roamer, handle);
}

fn the_old_ticket_holds_until_the_new_one_has_arrived(io: &str) {
    let (gateway, mut backend, roamer, handle) = begin(io, "");
    let old = roamer.cut();
    let _whose_answer_is_lost = Roamer::ask_to_resume(&gateway, &old);
    gateway.await_metric("resumes_total", 1..);
    let mut roamer = Roamer::resume(&gateway, &old).unwrap();
    assert_ne!(roamer.claim.ticket, old.ticket);

    roamer.acknowledge();
    round_trip(&mut backend, &mut roamer, handle);
    assert_eq!(Roamer::resume(&gateway, &old).err(), Some(Reason::SESSION_UNKNOWN));
    round_trip(&mut backend, &mut roamer, handle);
}

fn of_two_connections_with_one_ticket_one_stays(io: &str) {
    let (gateway, mut backend, roamer, handle) = begin(io, "");
    let claim = roamer.cut();
    let rivals = [(); 2].map(|()| Roamer::ask_to_resume(&gateway, &claim));
    gateway.await_metric("resumes_total", 2..);
    backend.send(handle, 7, b"");
    let mut outcomes = rivals.map(|rival| rival.answered().and_then(|mut it| it.next_kind()));
    outcomes.sort_by_key(Result::is_err);
    assert_eq!(outcomes, [Ok(7), Err(Reason::CONNECTION_LOST)]);
}

fn another_gateway_and_a_late_resume_are_refused_at_once(io: &str) {
    let gateway = Gateway::start(io, "--resume-window 50ms");
    let mut backend = gateway.backend("oman");
    let (roamer, handle) = Roamer::log_in(&gateway, "ada", &mut backend);
    for flags in ["", "--resume-window 0s --lane false"] {
        let other = gateway.sibling(flags);
        assert_eq!(Roamer::resume(&other, &roamer.claim).err(), Some(Reason::SESSION_UNKNOWN));
    }
    let claim = roamer.cut();
    assert_eq!(backend.next(), Heard::Detached(handle, Reason::CONNECTION_LOST));
    assert_eq!(Roamer::resume(&gateway, &claim).err(), Some(Reason::SESSION_UNKNOWN));
}

fn a_kick_a_newer_login_and_a_goodbye_end_a_session(io: &str) {
    let (gateway, mut backend, roamer, handle) = begin(io, "");
    let claim = go_away(&gateway, roamer);
    backend.command(&[FromBackend::Kick { handle, reason: Reason::KICKED, detail: "" }]);
    assert_eq!(backend.next(), Heard::Detached(handle, Reason::KICKED));
    assert_eq!(Roamer::resume(&gateway, &claim).err(), Some(Reason::KICKED));

    let (roamer, handle) = Roamer::log_in(&gateway, "ada", &mut backend);
    let claim = go_away(&gateway, roamer);
    let _newer = gateway.client("ada", &[]);
    assert_eq!(backend.next(), Heard::Detached(handle, Reason::REPLACED));
    assert_eq!(Roamer::resume(&gateway, &claim).err(), Some(Reason::REPLACED));

    let (mut roamer, handle) = Roamer::log_in(&gateway, "bob", &mut backend);
    roamer.say(FromClient::Close(Close::new(Reason::NORMAL, "")));
    assert_eq!(backend.next(), Heard::Detached(handle, Reason::NORMAL));
    assert_eq!(Roamer::resume(&gateway, &roamer.claim).err(), Some(Reason::SESSION_UNKNOWN));
}

fn a_false_ticket_or_position_costs_only_its_sender(io: &str) {
    let (gateway, mut backend, mut roamer, handle) = begin(io, "");
    round_trip(&mut backend, &mut roamer, handle);
    for byte in 0..roamer.claim.ticket.len() {
        let mut claim = roamer.claim.clone();
        claim.ticket[byte] ^= 1;
        assert_eq!(Roamer::resume(&gateway, &claim).err(), Some(Reason::SESSION_UNKNOWN));
    }
    for position in [roamer.claim.position + 1, u64::MAX] {
        let claim = Claim { position, ..roamer.claim.clone() };
        assert_eq!(Roamer::resume(&gateway, &claim).err(), Some(Reason::BAD_POSITION));
    }
    let ack = Ack { position: u64::MAX, window: u32::MAX, is_probe: true, stamp: 0, echo: 0 };
    for lie in [FromClient::Ack(ack), FromClient::Seek(u64::MAX)] {
        let (mut liar, its_handle) = Roamer::log_in(&gateway, "eve", &mut backend);
        liar.say(lie);
        assert_eq!(liar.next_kind(), Err(Reason::PROTOCOL_ERROR));
        assert_eq!(backend.next(), Heard::Detached(its_handle, Reason::PROTOCOL_ERROR));
    }
    round_trip(&mut backend, &mut roamer, handle);
}

fn a_client_that_never_acknowledges_is_bounded_and_closed(io: &str) {
    let (gateway, mut backend, mut roamer, handle) = begin(
        io,
        "--unacknowledged-bytes 16KiB --client-backlog-bytes 65KiB --max-link-frame-bytes 64KiB",
    );
    let (mut bystander, its_handle) = gateway.player("bob", &mut backend);
    send_kinds(&mut backend, handle, 0..40);
    roamer.expect_kinds(0..16);
    eventually("ctl shows who lags, and why", || {
        let first = &gateway.ctl_json("clients")[0];
        first["user"] == "ada"
            && first["backlog_bytes"].as_u64() > Some(15_000)
            // The limit is passed by at most one entry of the backlog.
            && (16_000..21_000).contains(&first["unacknowledged_bytes"].as_u64().unwrap())
    });
    send_kinds(&mut backend, handle, 40..100);
    assert_eq!(backend.next(), Heard::Detached(handle, Reason::TOO_SLOW));
    backend.round_trip(&mut bystander, 0, its_handle);
    drop(roamer);
    gateway.await_metric("client_queue_bytes", ..1);
}

fn sessions_that_are_away_go_first_at_the_limit(io: &str) {
    let (gateway, mut backend, roamer, handle) = begin(io, "--max-clients 1");
    let token = gateway.token("bob", &[]);
    let log_in = || Client::log_in(gateway.address(), &gateway.keys.public_key, &token);
    assert_eq!(log_in().err(), Some(Reason::GATEWAY_FULL));
    // A resume needs no further place.
    let roamer = Roamer::resume(&gateway, &roamer.claim).unwrap();
    go_away(&gateway, roamer);
    eventually("the place is given up", || log_in().is_ok());
    assert!(matches!(backend.next(), Heard::Detached(gone, _) if gone == handle));
}

fn a_session_that_is_away_survives_a_live_upgrade(io: &str) {
    let (gateway, mut backend, mut roamer, handle) = begin(io, PATIENT);
    send_kinds(&mut backend, handle, 0..10);
    roamer.expect_kinds(0..3);
    let claim = go_away(&gateway, roamer);
    send_kinds(&mut backend, handle, 10..20);
    let _first = gateway.upgrade();
    let mut roamer = Roamer::resume(&gateway, &claim).unwrap();
    roamer.expect_kinds(3..15);
    let _second = gateway.upgrade();
    roamer.expect_kinds(15..20);
    round_trip(&mut backend, &mut roamer, handle);
}

fn a_backend_that_asks_hears_away_and_back(io: &str) {
    let (gateway, mut plain, _, _) = begin(io, "");
    let mut backend = linked(builder("basra", &[&gateway]).away_events(true), 1);
    let (mut roamer, handle) = Roamer::log_in(&gateway, "bob", &mut plain);
    plain.command(&[FromBackend::Transfer { handle, address: "basra", state: b"" }]);
    let Event::TransferOffered(offer) = next(&mut backend) else { panic!("no offer") };
    let mut batch = fangate_backend::Batch::new();
    batch.accept_transfer(offer.handle);
    backend.flush(&mut batch).unwrap();
    let moved = attached(&mut backend);
    for _ in 0..2 {
        let claim = roamer.cut();
        assert_eq!(next(&mut backend), Event::away(moved));
        roamer = Roamer::resume(&gateway, &claim).unwrap();
        assert!(matches!(next(&mut backend), Event::Back { handle, .. } if handle == moved));
    }
}
