//! The game goes on without NATS, and its entries mend when it is back.

use fangate_wire::Reason;
use fangate_wire::link::{Cause, FromBackend};
use rustix::process::Signal;

use super::{key_of, start_maps};
use crate::support::map::{Player, discovering_map};
use crate::support::nats::Nats;
use crate::support::operator::get;
use crate::support::{Gateway, Got, Heard, eventually};

with_nats!(
    play_and_logins_go_on_and_an_empty_nats_is_filled_again,
    a_nats_that_hangs_holds_no_login_up_for_good,
    a_nats_that_hangs_holds_no_drain_up_for_good,
    a_gateway_that_falls_silent_keeps_nobody_out,
    one_of_three_nats_servers_can_die,
    a_gateway_starts_before_nats_and_makes_deleted_buckets_anew,
);

fn travel(player: &mut Player) {
    player.report(101.0, 100.0);
    player.until(|it| it.map == "basra" && it.view.own().is_some());
}

fn play_and_logins_go_on_and_an_empty_nats_is_filled_again(io: &str) {
    let mut nats = Nats::start();
    let gateways = nats.gateways::<2>(io);
    let _maps = start_maps(&nats, &gateways);
    let mut ann = Player::log_in(&gateways[0], "ann", "oman");
    let mut earlier = gateways[0].client("twice", &[]);

    nats.kill();
    gateways.iter().for_each(|gateway| gateway.await_metric("nats_down", 1..));
    travel(&mut ann);
    let mut bob = Player::log_in(&gateways[1], "bob", "basra");
    bob.until(|it| it.ghosts_named("ann") == 1);
    let mut later = gateways[1].client("twice", &[]);
    // Longer than an entry lives, by the map's own clock.
    let start = bob.ping();
    while bob.ping() < start + 7 * 60 {}
    assert_eq!(get(gateways[0].ready.metrics_listen.unwrap(), "/readyz").0, 200);
    assert!(gateways[0].ctl_json("cluster")["nats"].as_str().unwrap().contains("cannot connect"));

    nats.restart_empty();
    earlier.expect_close(Reason::REPLACED);
    let mut service = nats.client();
    for gateway in &gateways {
        eventually("the entry is back", || {
            service.get("fangate-gateways", &key_of(gateway))["state"] == "ready"
        });
        let counts = ["nats_outages_total", "links", "link_closes_total{reason=\"going_away\"}"];
        assert_eq!(counts.map(|name| gateway.metric(name)), [1, 2, 0]);
    }
    eventually("the record is back", || {
        service.get("fangate-users", "ann")["routes"][0]["address"] == "basra"
    });
    service.publish("fangate.command.send.twice.5", b"");
    assert_eq!(later.next_kind(), 5);
    ann.ping();

    // The maps watch again, and the records count again.
    let newcomer = gateways[0].sibling(&nats.flags());
    newcomer.await_metric("links", 2..);
    let again = Player::log_in(&newcomer, "ann", "oman");
    assert_eq!((&again.map[..], again.id()), ("basra", ann.id()));
}

fn a_nats_that_hangs_holds_no_login_up_for_good(io: &str) {
    let nats = Nats::start();
    let gateways = nats.gateways::<2>(io);
    let _maps = start_maps(&nats, &gateways);
    let mut ann = Player::log_in(&gateways[0], "ann", "oman");
    let (server, _) = nats.process.as_ref().unwrap();
    server.signal(Signal::STOP);
    ann.report(101.0, 100.0);
    Player::log_in(&gateways[1], "bob", "oman").ping();
    ann.until(|it| it.map == "basra");
    gateways.iter().for_each(|gateway| gateway.await_metric("unrecorded_changes_total", 1..));

    server.signal(Signal::CONT);
    let mut service = nats.client();
    eventually("the move is recorded", || {
        service.get("fangate-users", "ann")["routes"][0]["address"] == "basra"
    });
}

fn a_nats_that_hangs_holds_no_drain_up_for_good(io: &str) {
    let nats = Nats::start();
    let mut gateway = Gateway::start(io, &format!("{} --drain-timeout 0s", nats.flags()));
    gateway.await_metric("nats_down", ..1);
    let mut ann = gateway.client("ann", &[]);
    nats.process.as_ref().unwrap().0.signal(Signal::STOP);
    gateway.process.signal(Signal::TERM);
    while !matches!(ann.next(), Got::Close(Reason::GOING_AWAY, ..)) {}
    drop(ann);
    assert!(gateway.process.wait().success());
}

/// NATS still takes it for a subscriber, so nothing but a clock ends the wait for its answer.
fn a_gateway_that_falls_silent_keeps_nobody_out(io: &str) {
    let nats = Nats::start();
    let [silent] = nats.gateways(io);
    let other = silent.sibling(&format!("--nats-url {} --nats-timeout 6s", nats.url()));
    let mut basra = other.backend("basra");
    let [mut source, mut target] = ["oman", "basra"].map(|name| silent.backend(name));
    let earlier = ["ann", "bob"].map(|user| {
        let (mut client, handle) = silent.player(user, &mut source);
        source.command(&[FromBackend::Transfer { handle, address: "basra", state: b"" }]);
        let Heard::Offered(offer, _) = target.next() else { panic!("no offer") };
        target.command(&[FromBackend::AcceptTransfer { handle: offer }]);
        target.expect_attached(Cause::Transfer);
        assert_eq!(source.next(), Heard::Detached(handle, Reason::TRANSFERRED));
        assert_eq!(client.next(), Got::Transferred(0));
        client
    });
    other.await_metric("cluster_gateways", 2..);
    silent.process.signal(Signal::STOP);

    let _while_it_is_listed = other.client("ann", &[("world", "basra")]);
    basra.expect_attached(Cause::Login);
    other.await_metric("cluster_gateways", ..2);
    let _once_it_is_not = other.client("bob", &[("world", "basra")]);
    basra.expect_attached(Cause::Login);

    silent.process.signal(Signal::CONT);
    earlier.into_iter().for_each(|mut client| drop(client.expect_close(Reason::REPLACED)));
}

fn one_of_three_nats_servers_can_die(io: &str) {
    let mut servers = Nats::cluster();
    let urls = servers.each_ref().map(Nats::url).join(",");
    let flags = format!("--nats-url {urls} --nats-replicas 3 --nats-timeout 1m");
    let first = Gateway::start(io, &flags);
    let second = first.sibling(&flags);
    let _map = discovering_map(&first, "oman", "", &format!("--nats-url {urls}"));
    [&first, &second].iter().for_each(|gateway| gateway.await_metric("links", 1..));
    let mut earlier = first.client("ann", &[]);

    let info = servers[0].client().info("fangate-users");
    assert_eq!(info["config"]["num_replicas"], 3);
    assert!(!first.process.log().contains("one replica"));
    servers.iter_mut().find(|server| server.leads(&info)).unwrap().kill();
    let _later = second.client("ann", &[]);
    earlier.expect_close(Reason::REPLACED);
    first.sibling(&flags).await_metric("links", 1..);
}

fn a_gateway_starts_before_nats_and_makes_deleted_buckets_anew(io: &str) {
    let mut nats = Nats::start();
    nats.kill();
    let mut gateway = Gateway::start(io, &format!("{} --drain-timeout 0s", nats.flags()));
    let ann = gateway.client("ann", &[]);

    nats.restart_empty();
    let mut service = nats.client();
    gateway.await_metric("nats_down", ..1);
    for bucket in ["users", "gateways"] {
        let key = if bucket == "users" { "ann".into() } else { key_of(&gateway) };
        let bucket = format!("fangate-{bucket}");
        eventually("it is written", || service.get(&bucket, &key).is_object());
        assert_eq!(
            service.request(&format!("$JS.API.STREAM.DELETE.KV_{bucket}"), b"")["success"],
            true
        );
        eventually("it is written again", || service.get(&bucket, &key).is_object());
    }

    nats.kill();
    drop(ann);
    gateway.process.signal(Signal::TERM);
    assert!(gateway.process.wait().success());
}
