//! Where a login is led, and where a route goes when its backend stays absent.

use fangate_backend::{Batch, Event};
use fangate_wire::Reason;
use fangate_wire::link::FromBackend::Transfer;

use crate::support::nats::Nats;
use crate::support::sdk::{self, builder, linked};
use crate::support::{Backend, Client, Gateway, Got};

/// Ann's token says `oman`, which has transferred her to `basra`.
struct Transferred {
    ann: Client,
    basra: fangate_backend::Backend,
    _oman: Backend,
}

fn transfer_ann(gateway: &Gateway, remember_routes: bool) -> Transferred {
    let mut oman = gateway.backend("oman");
    let mut basra = linked(builder("basra", &[gateway]).remember_routes(remember_routes), 1);
    let (mut ann, handle) = gateway.player("ann", &mut oman);
    oman.command(&[Transfer { handle, address: "basra", state: b"" }]);
    let Event::TransferOffered(offer) = sdk::next(&mut basra) else { panic!("no offer") };
    let mut batch = Batch::new();
    batch.accept_transfer(offer.handle);
    basra.flush(&mut batch).unwrap();
    sdk::attached(&mut basra);
    assert_eq!(ann.next(), Got::Transferred(0));
    Transferred { ann, basra, _oman: oman }
}

/// Where a login of Ann's is led if its token says `address`.
fn address_of_login(gateway: &Gateway, address: &str) -> String {
    let _ann = gateway.client("ann", &[("world", address)]);
    let clients = gateway.ctl_json("clients ann").to_string();
    let known = ["oman", "basra", "admin", "lobby"];
    known.into_iter().find(|name| clients.contains(&format!("\"{name}\""))).unwrap().into()
}

#[test]
fn a_login_that_was_never_transferred_leaves_nothing_to_remember() {
    let gateway = Gateway::start("auto", "");
    let mut admin = gateway.backend("admin");
    let _ann = gateway.player("ann", &mut admin);
    assert_eq!(address_of_login(&gateway, "lobby"), "lobby");
}

#[test]
fn a_token_with_another_address_beats_a_transfer() {
    let gateway = Gateway::start("auto", "");
    let _transferred = transfer_ann(&gateway, true);
    assert_eq!(address_of_login(&gateway, "lobby"), "lobby");
}

#[test]
fn a_token_with_another_address_beats_a_transfer_from_before_an_upgrade() {
    let gateway = Gateway::start("auto", "");
    let transferred = transfer_ann(&gateway, true);
    let _first = gateway.upgrade();
    drop(transferred.ann);
    gateway.await_metric("clients", ..=0);
    let _second = gateway.upgrade();
    assert_eq!(address_of_login(&gateway, "lobby"), "lobby");
}

#[test]
fn a_backend_can_turn_route_memory_off() {
    let gateway = Gateway::start("auto", "");
    let _transferred = transfer_ann(&gateway, false);
    assert_eq!(address_of_login(&gateway, "oman"), "oman");
}

#[test]
fn route_memory_stays_off_while_that_backend_is_absent_and_through_an_upgrade() {
    let gateway = Gateway::start("auto", "--route-fallback 1h");
    let transferred = transfer_ann(&gateway, false);
    drop(transferred.basra);
    gateway.await_metric("links", ..=1);
    let _successor = gateway.upgrade();
    assert_eq!(address_of_login(&gateway, "oman"), "oman");
}

#[test]
fn a_backend_that_turns_route_memory_off_voids_what_its_predecessor_left() {
    let gateway = Gateway::start("auto", "");
    let transferred = transfer_ann(&gateway, true);
    drop(transferred.ann);
    gateway.await_metric("clients", ..=0);
    let _successor = linked(builder("basra", &[&gateway]).takeover(true).remember_routes(false), 1);
    assert_eq!(address_of_login(&gateway, "oman"), "oman");
}

#[test]
fn a_player_whose_backend_stays_absent_returns_to_its_tokens() {
    let gateway = Gateway::start("auto", "--route-fallback-in-play 200ms");
    let Transferred { mut ann, basra, _oman } = transfer_ann(&gateway, false);
    drop(basra);
    assert_eq!(ann.next(), Got::RouteDown(0, Reason::GOING_AWAY));
    assert_eq!(ann.next(), Got::RouteUp(0));
    assert_eq!(gateway.metric("route_fallbacks_total"), 1);
}

#[test]
fn a_login_falls_back_even_if_the_gateway_is_upgraded_while_it_waits() {
    let gateway = Gateway::start("auto", "--route-fallback 2s --route-fallback-in-play 1h");
    let Transferred { basra, _oman, .. } = transfer_ann(&gateway, true);
    drop(basra);
    gateway.await_metric("links", ..=1);
    let mut ann = gateway.client("ann", &[("world", "oman")]);
    assert_eq!(ann.routes, [("world".into(), false)]);
    let _successor = gateway.upgrade();
    assert_eq!(ann.next(), Got::RouteUp(0));
}

#[test]
#[ignore = "needs nats-server"]
fn in_a_cluster_another_gateway_follows_the_same_rules() {
    for (remember_routes, token, expected) in
        [(true, "oman", "basra"), (true, "lobby", "lobby"), (false, "oman", "oman")]
    {
        let nats = Nats::start();
        let [first, second] = nats.gateways::<2>("auto");
        let _transferred = transfer_ann(&first, remember_routes);
        assert_eq!(address_of_login(&second, token), expected);
    }
}
