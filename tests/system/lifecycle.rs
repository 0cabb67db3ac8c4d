//! Clients and backends come and go, and handles never come to mean somebody else.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use fangate_wire::Reason;
use fangate_wire::handshake::{Initiator, Reply};
use fangate_wire::link::{Cause, FromBackend, Message};
use rustix::process::Signal;

use crate::support::{Backend, BareClient, Gateway, Got, Heard, Peer, eventually};

on_both_drivers!(
    commands_for_a_client_that_left_spare_its_successor,
    a_silent_client_that_is_kicked_reads_why_and_is_closed,
    the_newest_login_wins_after_the_old_one_is_detached,
    play_goes_on_while_chat_restarts,
    a_message_for_a_route_that_is_down_is_dropped_and_counted,
    a_name_in_use_is_refused_unless_taken_over,
    a_backend_s_last_commands_count,
    a_handshake_that_does_not_finish_is_closed,
    a_frozen_client_and_then_a_frozen_link_expire,
    a_drain_serves_or_closes_everybody,
);

fn commands_for_a_client_that_left_spare_its_successor(io: &str) {
    let gateway = Gateway::start(io, "--workers 1");
    let mut backend = gateway.backend("oman");
    let descriptors = gateway.process.descriptors();
    let (first, dead) = gateway.player("a", &mut backend);
    backend.join("guild", &[dead]);
    drop(first);
    assert_eq!(backend.next(), Heard::Detached(dead, Reason::NORMAL));
    gateway.process.await_descriptors(descriptors);

    let (mut second, handle) = gateway.player("b", &mut backend);
    backend.send(dead, 1, b"for a");
    backend.join("guild", &[dead]);
    backend.publish("guild", Message::reliable(2, b"for a"));
    backend.publish("user/a", Message::reliable(3, b"for a"));
    backend.command(&[FromBackend::Kick { handle: dead, reason: Reason::KICKED, detail: "" }]);
    backend.round_trip(&mut second, 0, handle);
    gateway.await_metric("dead_handles_total", 3..);
}

fn a_silent_client_that_is_kicked_reads_why_and_is_closed(io: &str) {
    let gateway = Gateway::start(io, "--close-timeout 200ms");
    let mut backend = gateway.backend("oman");
    let descriptors = gateway.process.descriptors();
    let (mut client, handle) = gateway.bare_player("ann", &mut backend);
    let last_word = FromBackend::Send { handle, message: Message::reliable(1, b"") };
    // A backend may not pose as the gateway.
    backend.command(&[
        last_word,
        FromBackend::Kick { handle, reason: Reason::TRANSFERRED, detail: "cheating" },
    ]);
    assert_eq!(backend.next(), Heard::Detached(handle, Reason::KICKED));
    gateway.process.await_descriptors(descriptors);
    assert_eq!(client.next_kind(), 1);
    assert_eq!(client.expect_close(Reason::KICKED), "cheating");
}

fn the_newest_login_wins_after_the_old_one_is_detached(io: &str) {
    let gateway = Gateway::start(io, "--workers 4 --max-clients 1");
    let mut backend = gateway.backend("oman");
    let (mut old, mut handle) = gateway.player("ann", &mut backend);
    for _ in 0..50 {
        let new = gateway.client("ann", &[("world", "oman")]);
        assert_eq!(backend.next(), Heard::Detached(handle, Reason::REPLACED));
        handle = backend.expect_attached(Cause::Login);
        std::mem::replace(&mut old, new).expect_close(Reason::REPLACED);
    }
    backend.round_trip(&mut old, 0, handle);
}

fn play_goes_on_while_chat_restarts(io: &str) {
    let gateway = Gateway::start(io, "--reattach-rate 200");
    let (chat, mut oman) = (gateway.backend("chat"), gateway.backend("oman"));
    let routes = [("chat", "chat"), ("world", "oman")];
    let log_in = |number| {
        (gateway.client(&format!("{number}"), &routes), oman.expect_attached(Cause::Login))
    };
    let mut players: Vec<_> = (0..40).map(log_in).collect();

    drop(chat);
    for (client, handle) in &mut players {
        assert_eq!(client.next(), Got::RouteDown(0, Reason::LINK_LOST));
        oman.round_trip(client, 1, *handle);
    }

    let mut chat = gateway.backend("chat");
    let reattached: Vec<_> = (0..40).map(|_| chat.next()).collect();
    for heard in reattached {
        let Heard::Attached { handle, user, cause: Cause::Reattach, .. } = heard else {
            panic!("heard {heard:?}")
        };
        let (client, _) = &mut players[user.parse::<usize>().unwrap()];
        assert_eq!(client.next(), Got::RouteUp(0));
        chat.round_trip(client, 0, handle);
    }
}

fn a_message_for_a_route_that_is_down_is_dropped_and_counted(io: &str) {
    let gateway = Gateway::start(io, "");
    let mut client = gateway.bare_client("ann", &[("chat", "chat")]);
    client.send(0, 1, b"into the void");
    gateway.await_metric("unrouted_messages_total", 1..=1);

    let mut chat = gateway.backend("chat");
    let handle = chat.expect_attached(Cause::Reattach);
    assert_eq!(client.next(), Got::RouteUp(0));
    chat.round_trip(&mut client, 0, handle);
}

fn a_name_in_use_is_refused_unless_taken_over(io: &str) {
    let gateway = Gateway::start(io, "");
    let link = |takeover| {
        Backend::link(gateway.backend_address(), &gateway.keys.link_key, "oman", takeover)
    };
    let mut old = link(false).unwrap();
    let (mut client, handle) = gateway.player("ann", &mut old);
    assert_eq!(link(false).err(), Some(Reason::NAME_IN_USE));
    old.round_trip(&mut client, 0, handle);

    let mut new = link(true).unwrap();
    assert!(matches!(old.next(), Heard::Close(Reason::REPLACED, _)));
    assert_eq!(
        [client.next(), client.next()],
        [Got::RouteDown(0, Reason::LINK_LOST), Got::RouteUp(0)]
    );
    let handle = new.expect_attached(Cause::Reattach);
    new.round_trip(&mut client, 0, handle);
}

fn a_backend_s_last_commands_count(io: &str) {
    let gateway = Gateway::start(io, "--inbox-bytes 4KiB");
    let mut backend = gateway.backend("oman");
    let (mut client, handle) = gateway.player("ann", &mut backend);
    let sends: Vec<_> = (0..50_000)
        .map(|kind| FromBackend::Send { handle, message: Message::reliable(kind, b"") })
        .collect();
    backend.command(&sends);
    backend.stream.shutdown(std::net::Shutdown::Write).unwrap();
    assert!((0..50_000).all(|kind| client.next_kind() == kind));
    assert_eq!(client.next(), Got::RouteDown(0, Reason::LINK_LOST));
}

fn a_handshake_that_does_not_finish_is_closed(io: &str) {
    let gateway = Gateway::start(io, "--handshake-timeout 300ms");
    let silent = [gateway.address(), gateway.backend_address()].map(Peer::dial);
    let mut dripping = Peer::dial(gateway.address());
    let opening = Initiator::client(&gateway.keys.public_key).unwrap().1;
    // Each byte is a sign of life, and none moves the deadline.
    for byte in &opening[..opening.len() - 1] {
        if gateway.metric(r#"client_closes_total{reason="handshake_timeout"}"#) == 2 {
            return silent.iter().chain([&dripping]).for_each(|stream| {
                assert_eq!(Peer::read_reply(stream), Reply::Refused(Reason::HANDSHAKE_TIMEOUT));
            });
        }
        dripping.write_all(&[*byte]).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(250));
    }
    panic!("the dripping client outlived its deadline");
}

fn a_frozen_client_and_then_a_frozen_link_expire(io: &str) {
    let gateway =
        Gateway::start(io, "--heartbeat-interval 50ms --idle-timeout 3s --link-timeout 3s");
    let mut backend = gateway.backend("oman");
    let (mut frozen, handle) = gateway.bare_player("frozen", &mut backend);
    let (mut lively, _) = gateway.bare_player("lively", &mut backend);
    // Each of the others answers every heartbeat that it gets with one of its own.
    let beat = |peer: &mut Peer| {
        let heartbeat = peer.next_any_frame().filter(|frame| frame != &[0]);
        peer.try_write(&[1, 0]).unwrap();
        heartbeat
    };
    std::thread::scope(|scope| {
        let lively =
            scope.spawn(|| std::iter::repeat_with(|| beat(&mut lively)).flatten().next().unwrap());
        let frame = std::iter::repeat_with(|| beat(&mut backend)).flatten().next().unwrap();
        let detached =
            fangate_wire::link::ToBackend::Detached { handle, reason: Reason::IDLE_TIMEOUT };
        assert_eq!(fangate_wire::link::ToBackend::decode(&frame), Ok(detached));
        frozen.expect_close(Reason::IDLE_TIMEOUT);
        assert!(frozen.heartbeats > 0);

        assert!(matches!(backend.next(), Heard::Close(Reason::IDLE_TIMEOUT, _)));
        let down =
            fangate_wire::client::ToClient::RouteDown { route: 0, reason: Reason::LINK_LOST };
        assert_eq!(fangate_wire::client::ToClient::decode(&lively.join().unwrap()), Ok(down));
    });
}

fn a_drain_serves_or_closes_everybody(io: &str) {
    let mut gateway = Gateway::start(io, "--drain-timeout 300ms");
    let mut backend = gateway.backend("oman");
    let served = AtomicUsize::new(0);
    let visit = |user: String| {
        let stream = std::net::TcpStream::connect(gateway.address()).ok()?;
        stream.set_read_timeout(Some(crate::support::PATIENCE)).unwrap();
        match BareClient::log_in_on(
            stream,
            &gateway.keys.public_key,
            &gateway.token(&user, &[("world", "oman")]),
        ) {
            Ok(client) => {
                served.fetch_add(1, Ordering::Relaxed);
                Some(client)
            }
            // The kernel resets those that were still in the listener's queue.
            Err(Reason::GOING_AWAY | Reason::CONNECTION_LOST) => None,
            Err(other) => panic!("refused as {other}"),
        }
    };
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                let clients: Vec<_> =
                    (0..2000).map_while(|number| visit(format!("{thread}-{number}"))).collect();
                for mut client in clients {
                    assert_eq!(client.next(), Got::GoAway);
                    client.expect_close(Reason::GOING_AWAY);
                }
            });
        }
        eventually("clients are arriving", || served.load(Ordering::Relaxed) > 20);
        gateway.process.signal(Signal::TERM);
    });

    let heard: Vec<_> = std::iter::repeat_with(|| backend.next())
        .take_while(|heard| *heard != Heard::End)
        .collect();
    let count = |wanted: fn(&Heard) -> bool| heard.iter().filter(|heard| wanted(heard)).count();
    assert_eq!(
        count(|heard| matches!(heard, Heard::Attached { .. })),
        served.load(Ordering::Relaxed)
    );
    assert_eq!(
        count(|heard| matches!(heard, Heard::Detached(_, Reason::GOING_AWAY))),
        served.load(Ordering::Relaxed)
    );
    assert_eq!(count(|heard| *heard == Heard::GoAway), 1);
    assert!(matches!(heard.last(), Some(Heard::Close(Reason::GOING_AWAY, _))));
    drop(backend);
    assert!(gateway.process.wait().success());
}
