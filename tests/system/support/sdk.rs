//! Backends and clients on the SDKs.

use std::time::Duration;

use fangate_backend::{Backend, Builder, Event, Handle, Reason};
use fangate_client::Client;

use super::{Gateway, PATIENCE};

/// A backend for `gateways`, whose own links use the same driver as they do.
pub fn builder(name: &str, gateways: &[&Gateway]) -> Builder {
    Backend::builder(name)
        .gateways(gateways.iter().map(|gateway| gateway.backend_address()))
        .key(gateways[0].keys.link_key.clone())
        .io_uring(gateways[0].ready.io == fangate_gateway::Io::Uring)
        .redial(Duration::from_millis(10), Duration::from_millis(100))
}

/// Starts a backend and takes its `LinkUp` events.
pub fn linked(builder: Builder, links: usize) -> Backend {
    let mut backend = builder.start().unwrap();
    for _ in 0..links {
        assert!(matches!(next(&mut backend), Event::LinkUp { .. }));
    }
    backend
}

#[track_caller]
pub fn next(backend: &mut Backend) -> Event {
    backend.wait(PATIENCE).expect("the backend heard nothing")
}

#[track_caller]
pub fn attached(backend: &mut Backend) -> Handle {
    match next(backend) {
        Event::Attached(client) => client.handle,
        other => panic!("expected an attach, heard {other:?}"),
    }
}

/// The next event is the end of a link that will not be dialled again.
#[track_caller]
pub fn down_for_good(backend: &mut Backend, expected: Reason) {
    match next(backend) {
        Event::LinkDown { reason, retrying: false, .. } => assert_eq!(reason, expected),
        other => panic!("expected a link's end for good, heard {other:?}"),
    }
}

/// A client with `token`, whose `Connected` event has been taken.
pub fn connect(gateway: &Gateway, token: &str) -> Client {
    let mut client = Client::connect(gateway.address(), gateway.keys.public_key, token).unwrap();
    assert!(matches!(hear(&mut client), fangate_client::Event::Connected(_)));
    client
}

/// A client whose route `world` leads to the backend `oman`.
pub fn player(gateway: &Gateway, user: &str) -> Client {
    connect(gateway, &gateway.token(user, &[("world", "oman")]))
}

#[track_caller]
pub fn hear(client: &mut Client) -> fangate_client::Event {
    client.wait(PATIENCE).expect("the client heard nothing")
}

#[track_caller]
pub fn hear_message(client: &mut Client) -> (u32, Vec<u8>) {
    match hear(client) {
        fangate_client::Event::Message { kind, payload } => (kind, payload),
        other => panic!("expected a message, heard {other:?}"),
    }
}
