//! One copy on the link, many deliveries, in order.

use std::time::Duration;

use fangate_gateway::Claims;
use fangate_wire::Reason;
use fangate_wire::link::FromBackend::{
    CloseChannel, Hurry, Join, KickUser, Leave, Multicast, Publish, Send,
};
use fangate_wire::link::{Cause, Channel, FromBackend, Message};

use crate::support::{Backend, BareClient, Client, Gateway, Got, Heard, Relay};

on_both_drivers!(
    a_multicast_to_1000_clients_crosses_the_link_once,
    order_holds_with_1_worker,
    order_holds_with_4_workers,
    messages_that_may_wait_arrive_in_order_with_the_others,
    no_payload_or_token_is_on_a_socket_in_the_clear,
    a_frame_may_span_records_in_both_directions,
    named_channels_are_shared_and_private_ones_are_not,
    a_membership_ends_with_the_handle_that_joined,
    the_token_gives_channels_data_and_an_instance,
);

fn message(kind: u32) -> Message<'static> {
    Message::reliable(kind, b"")
}

fn publish(channel: Channel<'_>, kind: u32) -> FromBackend<'_> {
    Publish { channel, except: None, message: message(kind) }
}

/// The kinds that arrive before kind 0.
fn kinds_until_end(client: &mut Client) -> Vec<u32> {
    std::iter::repeat_with(|| client.next_kind()).take_while(|&kind| kind != 0).collect()
}

fn a_multicast_to_1000_clients_crosses_the_link_once(io: &str) {
    let gateway = Gateway::start(io, "");
    let relay = Relay::to(gateway.backend_address());
    let mut backend = Backend::link(relay.address, &gateway.keys.link_key, "oman", false).unwrap();
    let (mut clients, handles) = gateway.players(1000, &mut backend);
    let payload: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(10_000).collect();

    let before = relay.inward().len();
    backend.command(&[Multicast {
        handles: handles[..].into(),
        message: Message::reliable(7, &payload),
    }]);
    for client in &mut clients {
        assert_eq!(client.next(), Got::Message(7, payload.clone()));
    }
    // The payload, and at most two bytes for each handle.
    assert!((10_000..12_100).contains(&(relay.inward().len() - before)));
    gateway.await_metric("deliveries_total", 1000..=1000);
}

fn order_holds_with_1_worker(io: &str) {
    order_holds(Gateway::start(io, "--workers 1"));
}

fn order_holds_with_4_workers(io: &str) {
    order_holds(Gateway::start(io, "--workers 4"));
}

fn messages_that_may_wait_arrive_in_order_with_the_others(io: &str) {
    let gateway = Gateway::start(io, "--workers 2");
    let mut backend = gateway.backend("oman");
    let (mut clients, handles) = gateway.players(3, &mut backend);
    let to_all = |kind, wait_ms| Multicast {
        handles: handles[..].into(),
        message: message(kind).may_wait(Duration::from_millis(wait_ms)),
    };
    backend.command(&[
        to_all(1, 255),
        Send { handle: handles[0], message: message(2) },
        to_all(3, 10),
        Hurry { handles: handles[1..2].into() },
        to_all(0, 100),
    ]);
    let kinds: Vec<_> = clients.iter_mut().map(kinds_until_end).collect();
    assert_eq!(kinds, [vec![1, 2, 3], vec![1, 3], vec![1, 3]]);
}

fn order_holds(gateway: Gateway) {
    let mut backend = gateway.backend("oman");
    let (mut clients, handles) = gateway.players(12, &mut backend);
    let (everybody, evens) =
        (handles[..].into(), handles.iter().copied().step_by(2).collect::<Vec<_>>());
    let mut commands = Vec::new();
    for channel in [Channel::Private(5), Channel::Named("guild/7")].repeat(100) {
        commands.extend([
            publish(channel, 1),
            Join { channel, handles: everybody },
            publish(channel, 2),
        ]);
        commands.extend(handles.iter().map(|&handle| Send { handle, message: message(3) }));
        commands.extend([
            Multicast { handles: evens[..].into(), message: message(4) },
            Publish { channel, except: Some(handles[0]), message: message(5) },
            Leave { channel, handles: evens[..].into() },
            publish(channel, 6),
            publish(channel, 7),
            Leave { channel, handles: everybody },
            publish(channel, 8),
        ]);
    }
    commands.push(Multicast { handles: everybody, message: message(0) });
    backend.command(&commands);

    for (number, client) in clients.iter_mut().enumerate() {
        let round: &[u32] = match number {
            0 => &[2, 3, 4],
            _ if number % 2 == 0 => &[2, 3, 4, 5],
            _ => &[2, 3, 5, 6, 7],
        };
        assert_eq!(kinds_until_end(client), round.repeat(200), "client {number}");
    }
}

fn no_payload_or_token_is_on_a_socket_in_the_clear(io: &str) {
    let gateway = Gateway::start(io, "--log-level debug");
    let (link, connection) = (Relay::to(gateway.backend_address()), Relay::to(gateway.address()));
    let mut backend =
        Backend::link(link.address, &gateway.keys.link_key, "oman-harbour", false).unwrap();
    let token = gateway.token("secret-user", &[("world", "oman-harbour")]);
    let mut client = Client::log_in(connection.address, &gateway.keys.public_key, &token).unwrap();
    let handle = backend.expect_attached(Cause::Login);
    client.send(0, 1, b"upward secret");
    assert_eq!(backend.next(), Heard::Message(handle, 1, b"upward secret".into()));
    backend.send(handle, 1, b"downward secret");
    assert_eq!(client.next(), Got::Message(1, b"downward secret".into()));

    let signature = token.rsplit('.').next().unwrap();
    for recording in [link.inward(), link.outward(), connection.inward(), connection.outward()] {
        assert!(recording.len() > 70);
        for secret in ["secret", "oman-harbour", &token[..12], signature] {
            assert!(
                !recording.windows(secret.len()).any(|window| window == secret.as_bytes()),
                "{secret}"
            );
        }
    }
    assert!(!gateway.process.log().contains(signature));
}

fn a_frame_may_span_records_in_both_directions(io: &str) {
    let gateway = Gateway::start(io, "");
    let mut backend = gateway.backend("oman");
    let (mut client, handle) = gateway.player("ann", &mut backend);
    let payload: Vec<u8> = (0..1_000_000u32).map(|index| (index % 251) as u8).collect();
    client.send(0, u32::MAX, &payload[..130_000]);
    assert!(backend.next() == Heard::Message(handle, u32::MAX, payload[..130_000].into()));
    backend.send(handle, u32::MAX, &payload);
    assert!(client.next() == Got::Message(u32::MAX, payload));
}

fn named_channels_are_shared_and_private_ones_are_not(io: &str) {
    let gateway = Gateway::start(io, "");
    let (mut oman, mut stranger) = (gateway.backend("oman"), gateway.backend("stranger"));
    let (mut client, handle) = gateway.player("ann", &mut oman);
    oman.command(&[Join { channel: Channel::Private(1), handles: [handle][..].into() }]);
    oman.join("guild/7", &[handle]);
    oman.round_trip(&mut client, 0, handle);

    let (guild, own) = (Channel::Named("guild/7"), Channel::Named("user/ann"));
    stranger.command(&[
        publish(Channel::Private(1), 1),
        Send { handle, message: message(2) },
        publish(guild, 3),
    ]);
    stranger.command(&[
        CloseChannel(guild),
        publish(guild, 4),
        CloseChannel(own),
        publish(own, 5),
        publish(own, 0),
    ]);
    assert_eq!(kinds_until_end(&mut client), [3, 5]);

    let banned = Reason::custom(7, false).unwrap();
    stranger.command(&[KickUser { user: "ann", reason: banned, detail: "banned" }]);
    assert_eq!(client.expect_close(banned), "banned");
    assert_eq!(oman.next(), Heard::Detached(handle, banned));
}

fn a_membership_ends_with_the_handle_that_joined(io: &str) {
    let gateway = Gateway::start(io, "");
    let (mut chat, mut oman) = (gateway.backend("chat"), gateway.backend("oman"));
    let mut client = gateway.client("ann", &[("chat", "chat"), ("world", "oman")]);
    let (on_chat, on_oman) =
        (chat.expect_attached(Cause::Login), oman.expect_attached(Cause::Login));
    chat.join("both", &[on_chat, on_chat]);
    chat.join("chat-only", &[on_chat]);
    chat.round_trip(&mut client, 0, on_chat);
    oman.join("both", &[on_oman]);

    let round =
        [publish("both".into(), 1), publish("chat-only".into(), 2), publish("both".into(), 0)];
    oman.command(&round);
    assert_eq!(kinds_until_end(&mut client), [1, 2]);
    drop(chat);
    assert_eq!(client.next(), Got::RouteDown(0, Reason::LINK_LOST));
    oman.command(&round);
    assert_eq!(kinds_until_end(&mut client), [1]);
}

fn the_token_gives_channels_data_and_an_instance(io: &str) {
    let gateway = Gateway::start(io, "");
    let mut backend = gateway.backend("oman");
    let mut claims = Claims::new("ann", [("world", "oman/dungeon/3"), ("chat", "absent")]);
    (claims.channels, claims.data) =
        (Some(vec!["news".into()]), Some(serde_json::json!({"level": 9})));
    let token = gateway.keys.minter.mint(&claims, Duration::from_secs(600)).unwrap();
    let mut client =
        BareClient::log_in(gateway.address(), &gateway.keys.public_key, &token).unwrap();
    assert_eq!(client.routes, [("chat".into(), false), ("world".into(), true)]);

    let Heard::Attached { handle, instance, data, address, .. } = backend.next() else { panic!() };
    assert_eq!(
        (&*instance, &*data, address),
        ("dungeon/3", r#"{"level":9}"#, client.stream.local_addr().unwrap())
    );
    let channel = Channel::Named("news");
    backend.command(&[
        publish(channel, 1),
        Leave { channel, handles: [handle][..].into() },
        publish(channel, 2),
    ]);
    backend.send(handle, 0, b"");
    assert_eq!([client.next_kind(), client.next_kind()], [1, 0]);
}
