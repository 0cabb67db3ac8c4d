//! A released and a current gateway in one cluster. Each side takes its turn to create the buckets.

use fangate_client::{Client, Event, Reason};
use serde_json::json;

use super::player::Player;
use super::program::{BOTH_WAYS, Program, Side};
use super::site::{Gateway, Site};
use crate::support::eventually;
use crate::support::nats::Nats;
use crate::support::sdk::{hear, hear_message};

with_a_release!(
    a_user_has_one_login_and_one_character,
    subjects_reach_both_sides,
    the_login_example_finds_both_sides,
    the_released_gateway_upgrades_and_stays_a_member,
);

fn join<'a>(site: &'a Site, nats: &Nats, side: Side) -> Gateway<'a> {
    let gateway = site.gateway(side, &nats.flags());
    eventually("it is announced", || gateway.ctl(side, "status")["nats"] == "up");
    gateway
}

fn in_each_order(story: impl Fn(&Site, &Nats, &mut [Gateway; 2])) {
    for (first, second) in BOTH_WAYS {
        let site = Site::new();
        let nats = Nats::start();
        let mut gateways = [join(&site, &nats, first), join(&site, &nats, second)];
        for gateway in &gateways {
            gateway.await_metric("cluster_gateways", 2..=2);
        }
        story(&site, &nats, &mut gateways);
        for gateway in &gateways {
            assert_eq!(gateway.metric("unrecorded_changes_total"), 0);
        }
    }
}

/// A released and a current map, which have each discovered both gateways.
fn start_maps(site: &Site, nats: &Nats, gateways: &[Gateway; 2]) -> [Program; 2] {
    let flags = format!("--nats-url {}", nats.url());
    let maps = [(Side::Released, "oman"), (Side::Current, "basra")]
        .map(|(side, name)| site.map(side.fangate("map"), name, &flags));
    for gateway in gateways {
        gateway.await_metric("links", 2..=2);
    }
    maps
}

#[track_caller]
fn assert_closed(client: &mut Client, expected: Reason) {
    loop {
        if let Event::Closed(closed) = hear(client) {
            return assert_eq!(closed.reason, expected);
        }
    }
}

fn a_user_has_one_login_and_one_character() {
    in_each_order(|site, nats, gateways| {
        let _maps = start_maps(site, nats, gateways);
        let mut ann = Player::log_in(&gateways[0], "ann");
        ann.travel_to("basra");
        for gateway in [&gateways[1], &gateways[0]] {
            let newer = Player::log_in(gateway, "ann");
            assert_eq!(newer.map, "basra");
            assert_eq!(newer.view.own_id(), ann.view.own_id());
            assert_closed(&mut ann.client, Reason::REPLACED);
            ann = newer;
        }
    });
}

fn subjects_reach_both_sides() {
    in_each_order(|_, nats, gateways| {
        let mut service = nats.client();
        let mut listener = nats.client();
        listener.subscribe("fangate.event.>");
        let mut members = Vec::new();
        for (user, gateway) in ["ann", "bob"].into_iter().zip(gateways.iter()) {
            members.push((user, gateway, gateway.client(user)));
            let (subject, login) = listener.next();
            assert_eq!(subject, format!("fangate.event.login.{user}"));
            assert_eq!(login["gateway"], json!(gateway.link_address));
            assert_eq!(service.get("fangate-users", user)["login_time_ms"], login["login_time_ms"]);
        }

        service.publish("fangate.command.publish.news.1", b"for all");
        for (user, gateway, client) in &mut members {
            let answer = service.request(&format!("fangate.command.send.{user}.2"), b"for you");
            assert_eq!(answer["gateway"], json!(gateway.link_address));
            assert_eq!(answer["clients"], 1);
            service.publish(&format!("fangate.command.kick.{user}"), b"");
            assert_eq!(hear_message(client), (1, b"for all".into()));
            assert_eq!(hear_message(client), (2, b"for you".into()));
            assert_closed(client, Reason::KICKED);
            let (subject, logout) = listener.next();
            assert_eq!(subject, format!("fangate.event.logout.{user}"));
            assert_eq!(logout["reason"], "kicked");
        }
    });
}

fn the_login_example_finds_both_sides() {
    in_each_order(|site, nats, gateways| {
        let _maps = start_maps(site, nats, gateways);
        // The example answers nothing on standard output while no gateway has the map.
        let mut reader = nats.client();
        for gateway in gateways.iter() {
            let key = fangate_cluster::escape(&gateway.link_address.to_string());
            eventually("the maps are announced", || {
                reader.get("fangate-gateways", &key)["backends"][1].is_string()
            });
        }

        for side in [Side::Released, Side::Current] {
            let mut command = side.example("login");
            let mut login =
                Program::start(command.arg(nats.url()).arg(site.folder().join("token.key")));
            login.type_line("ann");
            let answer = login.next_json();
            let choices = answer["gateways"].as_array().unwrap();
            for gateway in gateways.iter() {
                let choice = choices.iter().find(|it| it["addresses"] == json!([gateway.address]));
                let key = choice.unwrap()["public_key"].as_str().unwrap().parse().unwrap();
                Client::connect(gateway.address, key, answer["token"].as_str().unwrap()).unwrap();
            }
        }
    });
}

fn the_released_gateway_upgrades_and_stays_a_member() {
    let site = Site::new();
    let nats = Nats::start();
    let mut upgraded = join(&site, &nats, Side::Released);
    let waiting = join(&site, &nats, Side::Released);
    let mut ann = upgraded.client("ann");
    let mut bob = waiting.client("bob");

    upgraded.upgrade(Side::Current);
    eventually("it is announced", || upgraded.ctl(Side::Current, "status")["nats"] == "up");
    assert_eq!(nats.client().request("fangate.command.send.ann.1", b"")["clients"], 1);
    assert_eq!(hear_message(&mut ann).0, 1);
    let _newer = [waiting.client("ann"), upgraded.client("bob")];
    assert_closed(&mut ann, Reason::REPLACED);
    assert_closed(&mut bob, Reason::REPLACED);
}
