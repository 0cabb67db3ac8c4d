//! A client that resends after `RouteUp` is heard once.

use fangate_client::{Event, SendError};
use fangate_wire::link::Cause;

use crate::support::roamer::{Claim, Roamer};
use crate::support::sdk::{hear, player};
use crate::support::{Backend, Gateway, Heard, eventually};

const PAYMENT: u32 = 1;
const RESENT_PAYMENT: u32 = 2;

/// Gives the new backend, and the handle of the one client that it has taken over.
fn deploy(gateway: &Gateway) -> (Backend, u64) {
    let address = gateway.backend_address();
    let mut successor = Backend::link(address, &gateway.keys.link_key, "oman", true).unwrap();
    let handle = successor.expect_attached(Cause::Reattach);
    (successor, handle)
}

fn go_away(gateway: &Gateway) -> (Backend, Claim) {
    let mut backend = gateway.backend("oman");
    let (ann, _) = Roamer::log_in(gateway, "ann", &mut backend);
    let claim = ann.cut();
    gateway.await_metric("away_clients", 1..);
    (backend, claim)
}

fn resume_and_pay_twice(gateway: &Gateway, claim: &Claim) -> Roamer {
    let mut ann = Roamer::resume(gateway, claim).unwrap();
    ann.acknowledge();
    ann.client.send(0, PAYMENT, b"");
    ann.await_route_up();
    ann.client.send(0, RESENT_PAYMENT, b"");
    ann
}

#[test]
fn what_was_written_while_away_does_not_reach_the_next_backend() {
    let gateway = Gateway::start("auto", "");
    let (_old, claim) = go_away(&gateway);
    let (mut successor, handle) = deploy(&gateway);
    let _ann = resume_and_pay_twice(&gateway, &claim);
    assert_eq!(successor.next(), Heard::Message(handle, RESENT_PAYMENT, Vec::new()));
}

#[test]
fn that_holds_through_an_upgrade_of_the_gateway() {
    let gateway = Gateway::start("auto", "");
    let (_old, claim) = go_away(&gateway);
    let (mut successor, handle) = deploy(&gateway);
    let _upgraded = gateway.upgrade();
    let _ann = resume_and_pay_twice(&gateway, &claim);
    assert_eq!(successor.next(), Heard::Message(handle, RESENT_PAYMENT, Vec::new()));
}

#[test]
fn what_crosses_a_takeover_on_its_way_does_not_reach_the_next_backend() {
    let gateway = Gateway::start("auto", "");
    let mut old = gateway.backend("oman");
    let (mut ann, _) = Roamer::log_in(&gateway, "ann", &mut old);
    let (mut successor, handle) = deploy(&gateway);
    ann.client.send(0, PAYMENT, b"");
    ann.await_route_up();
    ann.client.send(0, RESENT_PAYMENT, b"");
    assert_eq!(successor.next(), Heard::Message(handle, RESENT_PAYMENT, Vec::new()));
}

#[test]
fn the_sdk_counts_a_route_as_down_until_the_game_has_taken_its_route_up() {
    let gateway = Gateway::start("auto", "");
    let mut ann = player(&gateway, "ann");
    let mut backend = gateway.backend("oman");
    let handle = backend.expect_attached(Cause::Reattach);
    eventually("the SDK has the event", || ann.welcome().unwrap().routes[0].up);
    assert_eq!(ann.send("world", PAYMENT, b""), Err(SendError::RouteDown("world".into())));
    assert!(matches!(hear(&mut ann), Event::RouteUp { .. }));
    ann.send("world", RESENT_PAYMENT, b"").unwrap();
    assert_eq!(backend.next(), Heard::Message(handle, RESENT_PAYMENT, Vec::new()));
}
