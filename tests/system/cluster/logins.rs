//! A user has one client in the whole cluster, and finds its character through any gateway.

use std::sync::Barrier;

use fangate_wire::Reason;

use super::start_maps;
use crate::support::map::Player;
use crate::support::nats::{Nats, NatsClient};
use crate::support::operator::{PATIENT, ctl, printed};
use crate::support::{BareClient, Gateway, Got, eventually};

with_nats!(
    of_two_logins_at_the_same_instant_exactly_one_stays,
    that_holds_with_three_replicas,
    a_ban_reaches_every_gateway_even_one_that_joins_later_or_was_cut_off,
    another_gateway_leads_to_the_same_character_on_the_same_map,
    a_live_upgrade_joins_a_cluster_and_the_next_one_stays_in_it,
);

fn of_two_logins_at_the_same_instant_exactly_one_stays(io: &str) {
    let nats = Nats::start();
    race_logins(&nats.gateways(io), nats.client());
}

fn that_holds_with_three_replicas(io: &str) {
    let servers = Nats::cluster();
    let flags = |server: &Nats| format!("{} --nats-replicas 3", server.flags());
    let first = Gateway::start(io, &flags(&servers[0]));
    first.await_metric("nats_down", ..1);
    let second = first.sibling(&flags(&servers[1]));
    second.await_metric("nats_down", ..1);
    race_logins(&[first, second], servers[2].client());
}

/// They have no backend in common, so only the gateways can tell.
fn race_logins(gateways: &[Gateway; 2], mut service: NatsClient) {
    for round in 0..200 {
        // Some are new to the cluster, and some have a record.
        let (user, barrier) = (format!("user-{}", round / 4), Barrier::new(2));
        let race = |gateway: &Gateway| {
            let stream = crate::support::Peer::dial(gateway.address());
            let mut client = BareClient::handshake(stream, &gateway.keys.public_key).unwrap();
            let hello = BareClient::hello(&gateway.token(&user, &[]));
            barrier.wait();
            client.try_write(&hello).unwrap();
            (client.next(), client)
        };
        let racers = std::thread::scope(|scope| {
            gateways.each_ref().map(|it| scope.spawn(|| race(it))).map(|it| it.join().unwrap())
        });
        service.publish(&format!("fangate.command.send.{user}.1"), b"");
        let fates = racers.map(|(first, mut client)| match first {
            Got::Welcome(_) => client.next(),
            refusal => refusal,
        });
        let (stays, goes) = (Got::Message(1, vec![]), Got::Close(Reason::REPLACED, "".into()));
        assert!(fates.contains(&stays) && fates.contains(&goes), "round {round}: {fates:?}");
    }
    assert!(gateways.iter().all(|gateway| gateway.metric("unrecorded_changes_total") == 0));
}

fn another_gateway_leads_to_the_same_character_on_the_same_map(io: &str) {
    let nats = Nats::start();
    let gateways = nats.gateways::<3>(io);
    let _maps = start_maps(&nats, &gateways);
    let [first, second, third] = gateways;
    let token = first.token("ann", &[("world", "oman")]);
    let mut ann = Player::with_token(&first, &token);
    ann.report(101.0, 100.0);
    ann.until(|it| it.map == "basra" && it.view.own().is_some());
    ann.go(110.0, 105.0);
    let character = (ann.map.clone(), ann.id(), ann.position);
    let log_in = |gateway: &Gateway| {
        let player = Player::with_token(gateway, &token);
        assert_eq!((player.map.clone(), player.id(), player.position), character);
        player
    };

    let _while_still_connected = log_in(&second);
    while !matches!(ann.client.next(), Got::Close(Reason::REPLACED, _)) {}
    first.await_metric("replaced_elsewhere_total", 1..);
    drop(second);
    let after_a_crash = log_in(&third);
    drop(after_a_crash);
    let mut reader = nats.client();
    eventually("the logout is recorded", || reader.get("fangate-users", "ann")["online"] == false);
    drop(third);
    let _after_a_logout = log_in(&first);
    let status = printed(ctl(&first.folder().join("oman.sock"), "status --json"));
    assert!(status.contains(r#""players":0"#), "{status}");
}

fn a_live_upgrade_joins_a_cluster_and_the_next_one_stays_in_it(io: &str) {
    let nats = Nats::start();
    let [other] = nats.gateways(io);
    let gateway = other.sibling(PATIENT);
    let mut clients = ["ann", "bob"].map(|user| gateway.client(user, &[("world", "basra")]));
    gateway.edit_config(|text| format!("{text}nats_url = {:?}\nnats_timeout = '1m'\n", nats.url()));
    let _successors = [gateway.upgrade(), gateway.upgrade()];
    eventually("it is announced", || gateway.ctl_json("status")["nats"] == "up");
    let mut service = nats.client();
    eventually("bob is recorded", || service.get("fangate-users", "bob")["online"] == true);

    assert_eq!(service.request("fangate.command.send.ann.1", b"")["clients"], 1);
    assert_eq!(clients[0].next_kind(), 1);
    let _newer = other.client("bob", &[]);
    clients[1].expect_close(Reason::REPLACED);
}

fn a_ban_reaches_every_gateway_even_one_that_joins_later_or_was_cut_off(io: &str) {
    let mut nats = Nats::start();
    let [first, second] = [(); 2].map(|()| Gateway::start(io, &nats.flags()));
    let mut ada = second.client("ada", &[]);
    printed(first.ctl("ban ada"));
    assert_eq!(ada.next(), Got::Close(Reason::KICKED, "banned".into()));
    let late = Gateway::start(io, &nats.flags());
    eventually("the newcomer knows", || crate::bans::log_in(&late, "ada") == Err(Reason::KICKED));
    nats.kill();
    printed(second.ctl("unban ada"));
    printed(first.ctl("ban bob"));
    nats.restart_empty();
    for gateway in [&first, &second, &late] {
        let expected = serde_json::json!([{ "user": "bob", "until": null, "detail": "" }]);
        eventually("the lists have merged", || gateway.ctl_json("bans") == expected);
    }
}
