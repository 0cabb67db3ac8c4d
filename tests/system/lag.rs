//! A backend that asks is told of the clients and the links that fall behind.

use std::time::{Duration, Instant};

use fangate_backend::{Backend, Batch, Event, Handle, Message};
use fangate_client::Client;
use rustix::process::Signal;

use crate::support::network::carrier;
use crate::support::sdk::{attached, builder, hear, linked};
use crate::support::{Gateway, PATIENCE, eventually};

on_both_drivers!(
    a_client_without_streams_is_reported_through_an_upgrade_and_a_reattachment,
    a_gateway_that_stands_still_is_reported_while_its_sockets_have_room,
);

fn asking_backend(gateway: &Gateway) -> Backend {
    linked(builder("oman", &[gateway]).lag_events(true), 1)
}

/// Sends about 100 kB a second to a client, until that is reported to be behind.
pub fn stream_until_behind(backend: &mut Backend, slow: Handle) {
    let is_behind = |event| matches!(event, Event::ClientLag { handle, .. } if handle == slow);
    let deadline = Instant::now() + PATIENCE;
    let mut batch = Batch::new();
    while !backend.wait(Duration::from_millis(10)).is_some_and(is_behind) {
        assert!(Instant::now() < deadline, "no lag was reported");
        batch.send(slow, Message::reliable(1, &[7; 1000]));
        backend.flush(&mut batch).unwrap();
    }
}

fn a_client_without_streams_is_reported_through_an_upgrade_and_a_reattachment(io: &str) {
    let gateway = Gateway::start(io, "");
    let mut backend = asking_backend(&gateway);
    let _deaf = gateway.bare_client("ann", &[("world", "oman")]);
    let handle = attached(&mut backend);
    stream_until_behind(&mut backend, handle);
    gateway.await_metric("lagging_clients", 1..=1);

    let _successor = gateway.upgrade();
    eventually("the new process, which counts from 0, reports it too", || {
        stream_until_behind(&mut backend, handle);
        gateway.metric("lag_reports_total") > 0
    });

    drop(backend);
    let mut backend = asking_backend(&gateway);
    let handle = attached(&mut backend);
    stream_until_behind(&mut backend, handle);
}

#[test]
fn a_client_of_the_sdk_is_reported_on_either_carrier_until_it_catches_up() {
    let gateway = Gateway::start("auto", "");
    let mut backend = asking_backend(&gateway);
    for (user, has_lane) in [("ann", false), ("bob", true)] {
        let token = gateway.token(user, &[("world", "oman")]);
        let client = Client::builder(gateway.address(), gateway.keys.public_key, &token);
        let mut client = client.lane(has_lane).max_event_bytes(4096).start().unwrap();
        hear(&mut client);
        let mut attachments = std::iter::from_fn(|| backend.wait(PATIENCE));
        let Some(Event::Attached(attachment)) =
            attachments.find(|event| matches!(event, Event::Attached(_)))
        else {
            panic!("{user} did not attach")
        };
        eventually("it has its carrier", || (carrier(&gateway, user) == "udp") == has_lane);
        stream_until_behind(&mut backend, attachment.handle);
        gateway.await_metric("lagging_clients", 1..=1);
        eventually("it has caught up", || {
            while client.poll().is_some() {}
            gateway.metric("lagging_clients") == 0
        });
    }
}

fn a_gateway_that_stands_still_is_reported_while_its_sockets_have_room(io: &str) {
    let gateway = Gateway::start(io, "");
    let mut backend = asking_backend(&gateway);
    let _client = gateway.client("ann", &[("world", "oman")]);
    let handle = attached(&mut backend);
    gateway.process.signal(Signal::STOP);
    let mut batch = Batch::new();
    eventually("the link is behind", || {
        batch.send(handle, Message::reliable(1, &[]));
        backend.flush(&mut batch).unwrap();
        backend.events().any(|event| matches!(event, Event::LinkLag { .. }))
    });
    gateway.process.signal(Signal::CONT);
    eventually("the reports end", || backend.wait(Duration::from_millis(600)).is_none());
}
