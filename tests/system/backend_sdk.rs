//! The backend SDK hides the gateways, and loses nothing.

use std::time::Duration;

use fangate_backend::{
    Backend, Batch, Cause, Event, FlushError, LazyChannel, LinkKey, Message, Origin, Reason,
    Rejection,
};
use fangate_client::{Event as Heard, SendError};
use rustix::process::Signal;

use crate::support::sdk::{
    attached, builder, down_for_good, hear, hear_message, linked, next, player,
};
use crate::support::{Gateway, PATIENCE, eventually};

on_both_drivers!(
    two_gateways_act_as_one,
    a_lost_gateway_detaches_its_clients_and_is_redialled,
    a_rejected_command_costs_neither_the_link_nor_its_batch,
    a_unix_socket_needs_no_key_and_a_wrong_key_is_named,
    takeover_moves_the_clients_and_the_loser_stays_away,
    a_transfer_carries_state_and_a_refusal_keeps_the_client,
    a_backend_that_does_not_poll_holds_clients_back_and_loses_nothing,
    a_frozen_gateway_fills_the_queue_and_shutdown_flushes_it,
    a_silent_gateway_is_dropped_and_a_silent_caller_is_not,
);

fn kind(kind: u32) -> Message<'static> {
    Message::reliable(kind, b"")
}

fn two_gateways_act_as_one(io: &str) {
    let east = Gateway::start(io, "");
    let west = east.sibling("");
    let mut backend = linked(builder("oman", &[&east, &west]), 2);
    assert_eq!(backend.uses_io_uring(), io == "uring");
    let (mut ada, at_east) = (player(&east, "ada"), attached(&mut backend));
    let (mut bob, at_west) = (player(&west, "bob"), attached(&mut backend));
    let (mut batch, mut nearby) = (Batch::new(), LazyChannel::new(1));
    batch.publish("guild/7", None, kind(0));
    batch.join("guild/7", [at_east, at_west]);
    batch.publish("guild/7", None, kind(1));
    batch.publish("guild/7", Some(at_east), kind(2));
    nearby.insert(at_east);
    nearby.publish(&mut batch, None, kind(3));
    nearby.remove(at_east);
    nearby.insert(at_west);
    nearby.publish(&mut batch, None, kind(4));
    batch.multicast([at_west, at_east], kind(5));
    backend.flush(&mut batch).unwrap();
    assert_eq!([(); 3].map(|()| hear_message(&mut ada).0), [1, 3, 5]);
    assert_eq!([(); 4].map(|()| hear_message(&mut bob).0), [1, 2, 4, 5]);

    let _ada_again = player(&west, "ada");
    assert_eq!(next(&mut backend), Event::detached(at_east, Reason::REPLACED, Origin::Sdk));
    assert_eq!(attached(&mut backend).link(), at_west.link());
    assert!(matches!(hear(&mut ada), Heard::Closed(closed) if closed.reason == Reason::REPLACED));

    backend.set_gateways([west.backend_address()]).unwrap();
    down_for_good(&mut backend, Reason::NORMAL);
    assert_eq!(backend.sender().links(), [at_west.link()]);
}

fn a_lost_gateway_detaches_its_clients_and_is_redialled(io: &str) {
    let mut gateway = Gateway::start(io, "");
    let socket = gateway.backend_socket().display().to_string();
    let mut backend = linked(builder("oman", &[&gateway]).gateways([format!("unix:{socket}")]), 1);
    let (_ada, old) = (player(&gateway, "ada"), attached(&mut backend));
    gateway.process.signal(Signal::KILL);
    gateway.process.wait();
    assert_eq!(next(&mut backend), Event::detached(old, Reason::LINK_LOST, Origin::Sdk));
    assert!(matches!(next(&mut backend), Event::LinkDown { link: Some(_), retrying: true, .. }));

    let reborn = gateway.sibling(&format!("--backend-socket {socket}"));
    while !matches!(next(&mut backend), Event::LinkUp { .. }) {}
    let (mut bob, new) = (player(&reborn, "bob"), attached(&mut backend));
    let mut batch = Batch::new();
    batch.kick(old, Reason::KICKED, "meant for ada");
    batch.send(new, kind(1));
    backend.flush(&mut batch).unwrap();
    assert_eq!(hear_message(&mut bob).0, 1);
}

fn a_rejected_command_costs_neither_the_link_nor_its_batch(io: &str) {
    let gateway = Gateway::start(io, "--max-link-frame-bytes 64KiB");
    let mut backend = linked(builder("oman", &[&gateway]), 1);
    let (mut ada, handle) = (player(&gateway, "ada"), attached(&mut backend));
    let (mut batch, longest) = (Batch::new(), vec![7; 65_520]);
    batch.send(handle, Message::reliable(1, &[0; 65_536]));
    batch.join(&"x".repeat(256), [handle]);
    batch.kick(handle, Reason::IDLE_TIMEOUT, "");
    batch.kick_user(&"x".repeat(255), Reason::KICKED, "");
    let dead = (1..30).map(|number| fangate_backend::Handle::new(handle.link(), u64::MAX - number));
    batch.multicast(dead.chain([handle]), Message::reliable(2, &longest));
    batch.kick(handle, Reason::custom(5, false).unwrap(), "be nice");
    let error = backend.flush(&mut batch).unwrap_err();
    assert!(
        matches!(error, FlushError::Rejected { count: 3, first: Rejection::TooLarge { .. }, .. }),
        "{error}"
    );
    assert_eq!(hear_message(&mut ada), (2, longest));
    assert!(matches!(hear(&mut ada), Heard::Closed(closed) if closed.detail == "be nice"));
    assert!(matches!(next(&mut backend), Event::Detached { origin: Origin::Gateway, .. }));
}

fn a_unix_socket_needs_no_key_and_a_wrong_key_is_named(io: &str) {
    let gateway = Gateway::start(io, "");
    let socket = format!("unix:{}", gateway.backend_socket().display());
    let mut backend =
        linked(Backend::builder("oman").gateways([socket]).io_uring(io == "uring"), 1);
    let (ada, handle) = (player(&gateway, "ada"), attached(&mut backend));
    ada.send("world", 4, b"hello").unwrap();
    assert_eq!(
        next(&mut backend),
        Event::Message { handle, kind: 4, payload: b"hello"[..].into() }
    );

    let mut stranger =
        builder("basra", &[&gateway]).key(LinkKey::generate().unwrap()).start().unwrap();
    assert!(matches!(
        next(&mut stranger),
        Event::LinkDown { link: None, reason: Reason::UNKNOWN_KEY, .. }
    ));
    assert!(
        stranger.wait_for_links(1, Duration::ZERO).unwrap_err().to_string().contains("unknown_key")
    );
    stranger.set_key(gateway.keys.link_key.clone());
    stranger.wait_for_links(1, PATIENCE).unwrap();
}

fn takeover_moves_the_clients_and_the_loser_stays_away(io: &str) {
    let gateway = Gateway::start(io, "");
    let mut old = linked(builder("oman", &[&gateway]).takeover(true), 1);
    let (mut ada, _) = (player(&gateway, "ada"), attached(&mut old));
    let mut polite = builder("oman", &[&gateway]).start().unwrap();
    assert!(matches!(
        next(&mut polite),
        Event::LinkDown { reason: Reason::NAME_IN_USE, retrying: true, .. }
    ));
    drop(polite);
    let mut new = linked(builder("oman", &[&gateway]).takeover(true), 1);
    assert!(matches!(next(&mut new), Event::Attached(client) if client.cause == Cause::Reattach));
    assert!(matches!(next(&mut old), Event::Detached { .. }));
    down_for_good(&mut old, Reason::REPLACED);
    assert!(matches!(hear(&mut ada), Heard::RouteDown { route, .. } if route == "world"));
    assert!(matches!(hear(&mut ada), Heard::RouteUp { route, .. } if route == "world"));
}

fn a_transfer_carries_state_and_a_refusal_keeps_the_client(io: &str) {
    let gateway = Gateway::start(io, "");
    let [mut oman, mut basra] = ["oman", "basra"].map(|name| linked(builder(name, &[&gateway]), 1));
    let (mut ada, handle) = (player(&gateway, "ada"), attached(&mut oman));
    let mut batch = Batch::new();
    for is_welcome in [false, true] {
        batch.transfer(handle, "basra/cellar", b"hp=7");
        oman.flush(&mut batch).unwrap();
        let Event::TransferOffered(offer) = next(&mut basra) else { panic!("no offer") };
        match is_welcome {
            true => batch.accept_transfer(offer.handle),
            false => batch.refuse_transfer(offer.handle, "full"),
        }
        basra.flush(&mut batch).unwrap();
        let outcome = match is_welcome {
            true => Event::detached(handle, Reason::TRANSFERRED, Origin::Gateway),
            false => Event::transfer_failed(handle, Reason::TRANSFER_REFUSED, "full"),
        };
        assert_eq!(next(&mut oman), outcome);
    }
    let Event::Attached(client) = next(&mut basra) else { panic!("no attach") };
    assert_eq!(
        (client.cause, &*client.instance, &*client.state),
        (Cause::Transfer, "cellar", &b"hp=7"[..])
    );
    assert!(matches!(hear(&mut ada), Heard::Transferred { route, .. } if route == "world"));
    // The refused offer is not cancelled later.
    drop(gateway);
    assert!(matches!(next(&mut basra), Event::Detached { reason: Reason::LINK_LOST, .. }));
}

fn a_backend_that_does_not_poll_holds_clients_back_and_loses_nothing(io: &str) {
    let gateway = Gateway::start(io, "--max-byte-rate 16GiB --max-message-rate 1000000");
    let mut backend = linked(builder("oman", &[&gateway]).max_event_bytes(4096), 1);
    let (ada, _) = (player(&gateway, "ada"), attached(&mut backend));
    let (mut sent, mut refusals) = (0, 0);
    eventually("the client stays held back", || {
        while ada.send("world", sent, &[0; 60_000]) != Err(SendError::Full) {
            sent += 1;
            refusals = 0;
            assert!(sent < 5000, "300 MB went into the queues");
        }
        refusals += 1;
        refusals == 40
    });
    for expected in 0..sent {
        assert!(matches!(next(&mut backend), Event::Message { kind, .. } if kind == expected));
    }
}

fn a_frozen_gateway_fills_the_queue_and_shutdown_flushes_it(io: &str) {
    let gateway = Gateway::start(io, "--client-backlog-bytes 512MiB");
    let mut backend = linked(builder("oman", &[&gateway]).max_command_bytes(1 << 20), 1);
    let (mut ada, handle) = (player(&gateway, "ada"), attached(&mut backend));
    gateway.process.signal(Signal::STOP);
    let (mut batch, mut sent) = (Batch::new(), 0);
    while batch.is_empty() {
        batch.send(handle, Message::reliable(sent, &[0; 60_000]));
        assert!(matches!(backend.try_flush(&mut batch), Ok(()) | Err(FlushError::Full)));
        sent += 1;
        assert!(sent < 5000, "300 MB went into the queues");
    }
    gateway.process.signal(Signal::CONT);
    backend.flush(&mut batch).unwrap();
    let sender = backend.sender();
    assert!(backend.shutdown(PATIENCE));
    assert_eq!(sender.flush(&mut batch), Err(FlushError::ShutDown));
    (0..sent).for_each(|expected| assert_eq!(hear_message(&mut ada).0, expected));
    assert!(matches!(hear(&mut ada), Heard::RouteDown { .. }));
}

fn a_silent_gateway_is_dropped_and_a_silent_caller_is_not(io: &str) {
    let flags = "--link-timeout 3s --idle-timeout 3s --heartbeat-interval 200ms --resume-window 0s";
    let gateway = Gateway::start(io, flags);
    let mut backend = linked(builder("oman", &[&gateway]), 1);
    let (mut ada, _) = (player(&gateway, "ada"), attached(&mut backend));
    // A peer that sends no heartbeats came later and has expired, so those two would have.
    gateway.bare_client("mute", &[]).expect_close(Reason::IDLE_TIMEOUT);
    assert_eq!((backend.poll(), ada.poll()), (None, None));
    gateway.process.signal(Signal::STOP);
    assert!(matches!(next(&mut backend), Event::Detached { reason: Reason::LINK_LOST, .. }));
    assert!(matches!(next(&mut backend), Event::LinkDown { reason: Reason::IDLE_TIMEOUT, .. }));
    assert!(
        matches!(hear(&mut ada), Heard::Closed(closed) if closed.reason == Reason::IDLE_TIMEOUT)
    );
}
