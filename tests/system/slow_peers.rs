//! Back-pressure in both directions, and what each delivery class does under it.

use std::sync::atomic::{AtomicBool, Ordering};

use fangate_wire::Reason;
use fangate_wire::link::{Cause, Channel, FromBackend, Message};

use crate::support::{Backend, BareClient, Client, Gateway, Got, Heard, eventually};

on_both_drivers!(
    a_member_that_stops_reading_is_closed_and_nobody_notices,
    a_slow_reader_gets_everything_without_a_gap,
    a_backlog_sheds_droppable_and_replaces_latest_but_keeps_reliable,
    memory_falls_back_after_a_burst,
    the_memory_budget_closes_those_that_hold_most,
    saturated_fan_out_pauses_the_link_and_keeps_it_up,
    two_hundred_senders_share_eight_buffers,
    a_backend_that_stops_reading_stalls_only_its_own_route,
    a_slow_backend_loses_nothing,
    a_backend_that_never_reads_is_closed,
);

const KIBIBYTE: [u8; 1024] = [7; 1024];

fn publish_all<'a>(backend: &mut Backend, messages: impl IntoIterator<Item = Message<'a>>) {
    let publish =
        |message| FromBackend::Publish { channel: Channel::Named("all"), except: None, message };
    backend.command(&messages.into_iter().map(publish).collect::<Vec<_>>());
}

fn numbered(kinds: std::ops::Range<u32>) -> impl Iterator<Item = Message<'static>> {
    kinds.map(|kind| Message::reliable(kind, &KIBIBYTE))
}

fn crowd(gateway: &Gateway, count: usize) -> (Backend, Vec<Client>, Vec<u64>) {
    let mut backend = gateway.backend("oman");
    let (clients, handles) = gateway.players(count, &mut backend);
    backend.join("all", &handles);
    (backend, clients, handles)
}

/// Reads numbered messages without a gap up to a close, and gives its reason.
fn read_until_closed(client: &mut Client) -> Reason {
    let mut next = 0;
    loop {
        match client.next() {
            Got::Message(kind, _) if kind == next => next += 1,
            Got::Close(reason, _) => return reason,
            other => panic!("expected message {next} or a close, got {other:?}"),
        }
    }
}

fn a_member_that_stops_reading_is_closed_and_nobody_notices(io: &str) {
    let gateway = Gateway::start(io, "--workers 1 --flush-interval 1ms");
    let (mut backend, mut clients, handles) = crowd(&gateway, 3);
    let (frozen, readers) = clients.split_first_mut().unwrap();
    for round in 0..40 {
        let kinds = round * 256..(round + 1) * 256;
        publish_all(&mut backend, numbered(kinds.clone()));
        for reader in readers.iter_mut() {
            assert!(kinds.clone().all(|kind| reader.next_kind() == kind));
        }
    }
    assert_eq!(backend.next(), Heard::Detached(handles[0], Reason::TOO_SLOW));
    assert_eq!(read_until_closed(frozen), Reason::TOO_SLOW);
    backend.round_trip(&mut readers[0], 0, handles[1]);
    assert_eq!(gateway.metric("link_pauses_total"), 0);
}

fn a_slow_reader_gets_everything_without_a_gap(io: &str) {
    let gateway = Gateway::start(io, "--client-backlog-bytes 16MiB");
    let (mut backend, mut clients, _) = crowd(&gateway, 1);
    let mut read = 0;
    for round in 0..10 {
        publish_all(&mut backend, numbered(round * 1000..(round + 1) * 1000));
        for kind in read..read + 300 {
            assert_eq!(clients[0].next_kind(), kind);
        }
        read += 300;
    }
    gateway.await_metric("client_queue_bytes", 500_000..);
    assert!((read..10_000).all(|kind| clients[0].next_kind() == kind));
}

fn a_backlog_sheds_droppable_and_replaces_latest_but_keeps_reliable(io: &str) {
    let gateway = Gateway::start(io, "");
    let (mut backend, mut clients, _) = crowd(&gateway, 1);
    let class = |kind: u32| match kind % 100 {
        0 => Message::reliable(kind, &KIBIBYTE),
        1..50 => Message::droppable(kind, &KIBIBYTE),
        key => Message::latest(u64::from(key % 5), kind, &KIBIBYTE),
    };
    publish_all(&mut backend, (0..=20_000).map(class));
    gateway.await_metric("deliveries_total", 20_001..);
    gateway.await_metric("shed_frames_total", 1..);
    gateway.await_metric("superseded_frames_total", 1..);

    let mut kinds = Vec::new();
    while kinds.last() != Some(&20_000) {
        kinds.push(clients[0].next_kind());
    }
    assert!(kinds.is_sorted_by(|a, b| a < b), "survivors keep their order");
    assert!(
        (0..200).map(|round| round * 100).chain(19_995..20_000).all(|kind| kinds.contains(&kind))
    );
    eventually("the missing ones are all counted", || {
        kinds.len() as u64
            + gateway.metric("shed_frames_total")
            + gateway.metric("superseded_frames_total")
            == 20_001
    });
}

fn memory_falls_back_after_a_burst(io: &str) {
    let gateway = Gateway::start(io, "");
    let (mut backend, mut clients, _) = crowd(&gateway, 100);
    let before = gateway.process.resident_bytes();
    let payload = vec![0; 60_000];
    publish_all(&mut backend, (0..30).map(|kind| Message::reliable(kind, &payload)));
    eventually("the burst is held", || gateway.process.resident_bytes() > before + (100 << 20));
    for client in &mut clients {
        assert!((0..30).all(|kind| client.next_kind() == kind));
    }
    gateway.await_metric("client_queue_bytes", 0..=0);
    gateway.await_metric("batch_bytes", 0..=0);
    eventually("memory falls back", || gateway.process.resident_bytes() < before + (16 << 20));
    assert_eq!(gateway.metric("clients"), 100);
}

fn the_memory_budget_closes_those_that_hold_most(io: &str) {
    let gateway =
        Gateway::start(io, "--workers 1 --memory-budget 4MiB --client-backlog-bytes 64MiB");
    let (mut backend, mut greedy, handles) = crowd(&gateway, 1);
    let (mut modest, handle) = gateway.player("modest", &mut backend);
    publish_all(&mut backend, numbered(0..12_000));
    assert_eq!(backend.next(), Heard::Detached(handles[0], Reason::OUT_OF_MEMORY));
    assert_eq!(read_until_closed(&mut greedy[0]), Reason::OUT_OF_MEMORY);
    backend.round_trip(&mut modest, 0, handle);
}

fn saturated_fan_out_pauses_the_link_and_keeps_it_up(io: &str) {
    let gateway = Gateway::start(io, "--workers 1 --inbox-bytes 16KiB --heartbeat-interval 20ms");
    let (mut backend, mut clients, handles) = crowd(&gateway, 8);
    let mut flood = Vec::new();
    for kind in 0..1000 {
        let message = Message::latest(0, kind, b"");
        FromBackend::Publish { channel: Channel::Named("all"), except: None, message }
            .encode(&mut flood);
    }
    // The flood goes on until heartbeats have come through it.
    while gateway.metric("link_pauses_total") == 0 || backend.heartbeats < 5 {
        backend.try_write(&flood).unwrap();
        backend.take_heartbeats();
    }
    backend.publish("all", Message::reliable(u32::MAX, b""));
    while clients[0].next_kind() != u32::MAX {}
    backend.round_trip(&mut clients[0], 0, handles[0]);
    assert_eq!(gateway.metric("clients"), 8);
}

fn two_hundred_senders_share_eight_buffers(io: &str) {
    let gateway = Gateway::start(io, "--workers 1 --receive-buffers 8");
    let mut backend = gateway.backend("oman");
    let (mut clients, handles) = gateway.bare_players(200, &mut backend);
    let burst: Vec<u8> = (0..50).flat_map(|kind| BareClient::frame(0, kind, &KIBIBYTE)).collect();
    // With the gateway stopped, all of it is there at once when it goes on.
    gateway.process.signal(rustix::process::Signal::STOP);
    clients.iter_mut().for_each(|client| client.try_write(&burst).unwrap());
    gateway.process.signal(rustix::process::Signal::CONT);

    let mut next: std::collections::HashMap<_, _> =
        handles.iter().map(|&handle| (handle, 0)).collect();
    for _ in 0..200 * 50 {
        let Heard::Message(handle, kind, payload) = backend.next() else {
            panic!("a sender was disconnected")
        };
        assert_eq!((next.insert(handle, kind + 1), &payload[..]), (Some(kind), &KIBIBYTE[..]));
    }
    gateway.assert_at_rest();
}

const TIGHT: &str = "--link-window-bytes 4KiB --route-backlog-bytes 4KiB --max-byte-rate 1GiB --max-message-rate 1000000";

fn a_backend_that_stops_reading_stalls_only_its_own_route(io: &str) {
    let gateway = Gateway::start(io, &format!("{TIGHT} --workers 1 --stall-timeout 200ms"));
    let (mut chat, mut oman) = (gateway.backend("chat"), gateway.backend("oman"));
    let routes = [("chat", "chat"), ("world", "oman")];
    let (mut talker, mut quiet) =
        (gateway.client("talker", &routes), gateway.client("quiet", &routes));
    let [on_chat, _] = [(); 2].map(|()| chat.expect_attached(Cause::Login));
    let [talker_on_oman, quiet_on_oman] = [(); 2].map(|()| oman.expect_attached(Cause::Login));

    let (payload, mut sent) = (vec![0; 100_000], 0);
    while gateway.metric("stalled_routes_total") == 0 {
        talker.send(0, sent, &payload);
        sent += 1;
    }
    assert_eq!(talker.next(), Got::RouteDown(0, Reason::STALLED));
    oman.round_trip(&mut talker, 1, talker_on_oman);
    oman.round_trip(&mut quiet, 1, quiet_on_oman);

    // Chat reads again: what it gets has no gap, and then the route mends itself.
    let mut heard = (0..).map(|kind| (kind, chat.next()));
    let end =
        heard.find(|(kind, heard)| !matches!(heard, Heard::Message(_, got, _) if got == kind));
    assert_eq!(end.unwrap().1, Heard::Detached(on_chat, Reason::STALLED));
    let again = chat.expect_attached(Cause::Reattach);
    assert_eq!(talker.next(), Got::RouteUp(0));
    chat.round_trip(&mut talker, 0, again);
}

fn a_slow_backend_loses_nothing(io: &str) {
    let gateway = Gateway::start(io, TIGHT);
    let mut backend = gateway.backend("oman");
    let (mut client, handle) = gateway.player("ann", &mut backend);
    let enough = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let sender = scope.spawn(move || {
            let kinds = (0..).take_while(|_| !enough.load(Ordering::Relaxed));
            let sent = kinds.inspect(|&kind| client.send(0, kind, &KIBIBYTE)).count();
            client.leave();
            sent
        });
        gateway.await_metric("client_pauses_total", 1..);
        gateway.await_metric("link_queue_bytes", 1..);
        enough.store(true, Ordering::Relaxed);
        let mut heard = (0..).map(|kind| (kind, backend.next()));
        let end = heard
            .find(|(kind, heard)| !matches!(heard, Heard::Message(_, got, _) if got == kind))
            .unwrap();
        assert_eq!(end, (sender.join().unwrap() as u32, Heard::Detached(handle, Reason::NORMAL)));
    });
}

fn a_backend_that_never_reads_is_closed(io: &str) {
    let gateway = Gateway::start(io, "--link-window-bytes 4KiB --link-backlog-bytes 64KiB");
    let _deaf = gateway.backend("oman");
    let mut claims = fangate_gateway::Claims::new("ann", [("world", "oman")]);
    claims.data = Some("x".repeat(11_000).into());
    let token = gateway.keys.minter.mint(&claims, std::time::Duration::from_secs(600)).unwrap();
    // Attachments always have room, until the link's backlog is full.
    let mut logins = (0..5000)
        .map(|_| Client::log_in(gateway.address(), &gateway.keys.public_key, &token).unwrap());
    assert!(logins.any(|client| client.routes == [("world".into(), false)]));
    gateway.await_metric(r#"link_closes_total{reason="too_slow"}"#, 1..=1);
}
