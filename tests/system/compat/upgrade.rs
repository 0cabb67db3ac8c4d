//! The released gateway upgrades live to the current one, and nothing is lost.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use fangate_backend::{Backend, Batch, Cause, Channel, Event, Handle, Message, Reason};
use fangate_client::Client;
use fangate_map::messages::Refusal;

use super::player::Player;
use super::program::Side;
use super::site::{Gateway, Site, logged_in};
use crate::support::eventually;
use crate::support::sdk::{attached, hear, hear_message, next};

with_a_release!(
    released_peers_lose_nothing,
    routes_and_channels_lose_nothing,
    a_backlog_is_delivered_whole,
    a_transfer_and_remembered_routes_carry_over,
);

/// The second upgrade shows that what came from the release can be handed on.
fn upgrade_twice(gateway: &mut Gateway, mut after_each: impl FnMut(&Gateway)) {
    // The Debian package gives the order with the new binary's `ctl`.
    for ctl in [Side::Current, Side::Released] {
        gateway.upgrade(ctl);
        after_each(gateway);
    }
    gateway.program.assert_succeeds();
}

fn on_each_driver(flags: &str, story: impl Fn(&Site, &mut Gateway)) {
    for io in ["uring", "epoll"] {
        let site = Site::new();
        let mut gateway = site.gateway(Side::Released, &format!("--io {io} {flags}"));
        story(&site, &mut gateway);
        assert_eq!(gateway.ctl(Side::Current, "status")["io"], io);
    }
}

fn released_peers_lose_nothing() {
    on_each_driver("", |site, gateway| {
        let _oman = site.map(Side::Released.fangate("map"), "oman", &gateway.map_flags());
        let mut ada = Player::log_in(gateway, "ada");
        ada.jab();
        let mut run =
            gateway.bench(Side::Released, "upgrade --upgrades 0 --clients 200 --duration 10m");
        // Counters start from zero in each process.
        let await_traffic = |gateway: &Gateway| gateway.await_metric("deliveries_total", 1000..);
        await_traffic(gateway);

        upgrade_twice(gateway, await_traffic);
        run.interrupt();
        let report = run.next_json();
        run.assert_succeeds();
        assert_eq!(["dropped", "lost", "doubled"].map(|key| report[key].as_u64()), [Some(0); 3]);
        assert!(report["messages"].as_u64() > Some(2000), "{report}");
        // Only the character that struck before has this cooldown.
        ada.jab();
        ada.until(|ada| ada.was_refused(Refusal::TooSoon));
    });
}

/// A backend, the route that leads to it, and the handles of the clients in order.
struct Route {
    name: &'static str,
    backend: Backend,
    handles: Vec<Handle>,
}

/// Each client speaks on each route, and each backend answers through `channels`.
fn play_round(round: u32, clients: &mut [Client], routes: &mut [Route], channels: &[Channel]) {
    for route in routes {
        for (number, client) in clients.iter().enumerate() {
            client.send(route.name, round, &number.to_le_bytes()).unwrap();
        }
        let mut speakers = Vec::new();
        for _ in 0..clients.len() {
            match next(&mut route.backend) {
                Event::Message { handle, kind, payload } if kind == round => {
                    let number = usize::from_le_bytes(payload[..].try_into().unwrap());
                    assert_eq!(handle, route.handles[number]);
                    speakers.push(number);
                }
                other => panic!("in round {round}, {} heard {other:?}", route.name),
            }
        }
        speakers.sort_unstable();
        assert!(speakers.into_iter().eq(0..clients.len()));

        let mut batch = Batch::new();
        for (number, channel) in (0..).zip(channels) {
            batch.publish(*channel, None, Message::reliable(round, &[number]));
        }
        route.backend.flush(&mut batch).unwrap();
        for client in clients.iter_mut() {
            for (number, _) in (0..).zip(channels) {
                assert_eq!(hear_message(client), (round, vec![number]));
            }
        }
    }
}

fn routes_and_channels_lose_nothing() {
    on_each_driver("--max-message-rate 1000000", |_, gateway| {
        let mut routes = [("world", "oman"), ("chat", "chat")].map(|(name, backend)| Route {
            name,
            backend: gateway.backend(backend),
            handles: Vec::new(),
        });
        // Each link has its own private channel 7, and the tokens join `news`.
        let channels = [Channel::Private(7), Channel::Named("guild"), Channel::Named("news")];
        let mut clients = Vec::new();
        for number in 0..20 {
            clients.push(gateway.client(&format!("player-{number}")));
            for route in &mut routes {
                route.handles.push(attached(&mut route.backend));
            }
        }
        for route in &routes {
            let mut batch = Batch::new();
            batch.join(channels[0], route.handles.iter().copied());
            batch.join(channels[1], route.handles.iter().copied());
            route.backend.flush(&mut batch).unwrap();
        }

        let rounds = AtomicU32::new(0);
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let traffic = scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    let round = rounds.fetch_add(1, Ordering::Relaxed);
                    play_round(round, &mut clients, &mut routes, &channels);
                }
            });
            let await_rounds = || {
                let wanted = rounds.load(Ordering::Relaxed) + 3;
                let has_played = || rounds.load(Ordering::Relaxed) >= wanted;
                eventually("rounds are played", || has_played() || traffic.is_finished());
            };
            // Even if this panics, the traffic must stop for the scope to end.
            let upgrades = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                await_rounds();
                upgrade_twice(gateway, |_| await_rounds());
            }));
            is_done.store(true, Ordering::Relaxed);
            traffic.join().unwrap();
            upgrades.unwrap();
        });
    });
}

fn a_backlog_is_delivered_whole() {
    const MESSAGES: u32 = 400;
    on_each_driver("--client-backlog-bytes 64MiB", |_, gateway| {
        let mut oman = gateway.backend("oman");
        let mut slow = logged_in(gateway.client_builder("slow").max_event_bytes(64 << 10));
        let handle = attached(&mut oman);
        let payload = |kind: u32| vec![kind as u8; 50_000];
        let send = |kind: u32| {
            let mut batch = Batch::new();
            batch.send(handle, Message::reliable(kind, &payload(kind)));
            oman.flush(&mut batch).unwrap();
        };
        for kind in 0..MESSAGES {
            send(kind);
        }
        gateway.await_metric("deliveries_total", u64::from(MESSAGES)..);
        let await_backlog =
            |gateway: &Gateway| gateway.await_metric("client_queue_bytes", 1_000_000..);
        await_backlog(gateway);

        upgrade_twice(gateway, await_backlog);
        send(MESSAGES);
        for kind in 0..=MESSAGES {
            assert!(hear_message(&mut slow) == (kind, payload(kind)), "message {kind} differs");
        }
    });
}

fn a_transfer_and_remembered_routes_carry_over() {
    on_each_driver("", |_, gateway| {
        let mut oman = gateway.backend("oman");
        let mut basra = gateway.backend("basra");
        let mut batch = Batch::new();
        let mut offer = |oman: &mut Backend, basra: &mut Backend| {
            batch.transfer(attached(oman), "basra", b"state");
            oman.flush(&mut batch).unwrap();
            match next(basra) {
                Event::TransferOffered(offer) if offer.state == b"state" => offer.handle,
                other => panic!("expected an offer, heard {other:?}"),
            }
        };
        let accept = |handle, oman: &mut Backend, basra: &mut Backend, client: &mut Client| {
            let mut batch = Batch::new();
            batch.accept_transfer(handle);
            basra.flush(&mut batch).unwrap();
            assert!(matches!(next(basra), Event::Attached(it) if it.cause == Cause::Transfer));
            assert!(matches!(next(oman), Event::Detached { reason: Reason::TRANSFERRED, .. }));
            assert!(matches!(hear(client), fangate_client::Event::Transferred { .. }));
        };

        // Bob has moved to basra and left. Ann is half-way there, and has spoken since.
        let mut bob = gateway.client("bob");
        let handle = offer(&mut oman, &mut basra);
        accept(handle, &mut oman, &mut basra, &mut bob);
        drop(bob);
        assert!(matches!(next(&mut basra), Event::Detached { .. }));
        let mut ann = gateway.client("ann");
        let handle = offer(&mut oman, &mut basra);
        ann.send("world", 5, b"held").unwrap();
        gateway.await_metric("client_messages_total", 1..);

        upgrade_twice(gateway, |_| {});
        accept(handle, &mut oman, &mut basra, &mut ann);
        assert_eq!(next(&mut basra), Event::Message { handle, kind: 5, payload: "held".into() });
        let _bob = gateway.client("bob");
        assert!(matches!(next(&mut basra), Event::Attached(it) if it.user == "bob"));
        let _newer = gateway.client("ann");
        let ending = hear(&mut ann);
        assert!(
            matches!(ending, fangate_client::Event::Closed(it) if it.reason == Reason::REPLACED)
        );
    });
}
