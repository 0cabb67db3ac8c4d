//! Backends and login services find the gateways, and each message takes the shortest way.

#[expect(dead_code, reason = "the example's `main` is not called")]
#[path = "../../../protocol/cluster/examples/login.rs"]
mod example;

use fangate_backend::cluster::{self, Directory};
use fangate_backend::{Backend, Batch, Event, Message, Reason};
use rustix::process::Signal;
use serde_json::json;

use super::{key_of, start_maps};
use crate::support::map::{self, Player, ToClient, ToServer};
use crate::support::nats::Nats;
use crate::support::operator::{ctl, printed};
use crate::support::{Client, Gateway, Got, PATIENCE, Process, eventually, fangate, sdk};

with_nats!(
    a_publish_crosses_each_link_at_most_once,
    gateways_come_and_go_without_a_restart_anywhere,
    a_map_that_takes_over_ends_the_one_before_it,
    a_replaced_backend_discovers_again_once_it_is_given_a_list,
    the_login_example_picks_the_least_loaded_gateway,
);

fn open_directory(nats: &Nats) -> Directory {
    Directory::open(cluster::Nats::new([nats.url()]).unwrap()).unwrap()
}

fn discovering(name: &str, nats: &Nats, gateway: &Gateway) -> fangate_backend::Builder {
    Backend::builder(name).key(gateway.keys.link_key.clone()).discover(&open_directory(nats))
}

/// How many messages each gateway has had from backends, not counting those of this function.
/// Metrics lag, so it sends a large one and waits until that shows.
fn count_crossings(gateways: &[Gateway; 3], backend: &Backend, calls: &mut u64) -> [u64; 3] {
    let before = gateways.each_ref().map(|it| it.metric("link_received_bytes_total"));
    let mut batch = Batch::new();
    batch.publish("nobody", None, Message::reliable(0, &[0; 500_000]));
    backend.flush(&mut batch).unwrap();
    *calls += 1;
    std::array::from_fn(|index| {
        gateways[index].await_metric("link_received_bytes_total", before[index] + 500_000..);
        gateways[index].metric("backend_messages_total") - *calls
    })
}

fn a_publish_crosses_each_link_at_most_once(io: &str) {
    let nats = Nats::start();
    let gateways = nats.gateways::<3>(io);
    let _maps = start_maps(&nats, &gateways);
    let mut chat = sdk::linked(discovering("chat", &nats, &gateways[0]), 3);

    // The third gateway has players too, but none who sees the speaker.
    let places = [(0, "oman"), (0, "oman"), (1, "oman"), (1, "oman"), (2, "basra"), (2, "basra")];
    let mut players: Vec<_> = (0..)
        .zip(places)
        .map(|(number, (gateway, map))| {
            Player::log_in(&gateways[gateway], &format!("player-{number}"), map)
        })
        .collect();
    players.iter_mut().for_each(Player::settle);
    let calls = &mut 0;
    let before = count_crossings(&gateways, &chat, calls);
    players[0].send(ToServer::Say("hello"));
    let is_speech =
        |it: &ToClient| matches!(it, ToClient::Event { event: map::Event::Said(_), .. });
    players[..4].iter_mut().for_each(|player| player.until(|it| it.count(is_speech) > 0));
    let after = count_crossings(&gateways, &chat, calls);
    assert_eq!([0, 1, 2].map(|it| after[it] - before[it]), [1, 1, 0]);

    let mut batch = Batch::new();
    let mut guild: Vec<_> = (0..9)
        .map(|number| {
            let member =
                gateways[number % 3].client(&format!("member-{number}"), &[("chat", "chat")]);
            batch.join("guild/7", [sdk::attached(&mut chat)]);
            member
        })
        .collect();
    for line in 0..100 {
        batch.publish("guild/7", None, Message::reliable(line, b"raid at nine"));
        chat.flush(&mut batch).unwrap();
    }
    for member in &mut guild {
        assert!((0..100).all(|line| member.next_kind() == line));
    }
    assert_eq!(count_crossings(&gateways, &chat, calls), after.map(|count| count + 100));
    batch.publish("guild/7", None, Message::reliable(100, b"over"));
    chat.flush(&mut batch).unwrap();
    assert!(guild.iter_mut().all(|member| member.next_kind() == 100));
    players.iter_mut().for_each(|player| _ = player.ping());
    let heard: Vec<_> = players.iter().map(|player| player.count(is_speech)).collect();
    assert_eq!(heard, [1, 1, 1, 1, 0, 0]);
}

fn gateways_come_and_go_without_a_restart_anywhere(io: &str) {
    let nats = Nats::start();
    let [first] = nats.gateways(io);
    let _maps = start_maps(&nats, std::slice::from_ref(&first));
    let mut chat = sdk::linked(discovering("chat", &nats, &first), 1);

    let flags = "--drain-timeout 1h --advertise gw2.example.com:7400 --max-clients 50";
    let mut second = first.sibling(&format!("{} {flags}", nats.flags()));
    assert!(matches!(sdk::next(&mut chat), Event::LinkUp { .. }));
    second.await_metric("links", 3..);
    let mut ann = Player::log_in(&second, "ann", "basra");
    let (mut reader, key) = (nats.client(), key_of(&second));
    let mut entry = || reader.get("fangate-gateways", &key);
    eventually("the load is announced", || {
        entry()["clients"] == 1 && entry()["backends"][2].is_string()
    });
    let fields = ["addresses", "public_key", "state", "max_clients"].map(|it| entry()[it].clone());
    let public_key = first.keys.public_key.to_string();
    assert_eq!(json!(fields), json!([["gw2.example.com:7400"], public_key, "ready", 50]));
    first.await_metric("cluster_gateways", 2..);
    let shown = printed(first.ctl("cluster"));
    assert!(shown.starts_with("NATS: up\n") && shown.contains("gw2.example.com:7400"), "{shown}");

    // A gateway that drains keeps its links until its last player has gone.
    second.process.signal(Signal::TERM);
    eventually("the drain is announced", || entry()["state"] == "draining");
    while ann.client.next() != Got::GoAway {}
    ann.ping();
    drop(ann);
    assert!(second.process.wait().success());
    assert!(entry().is_null());
    assert!(matches!(sdk::next(&mut chat), Event::GoAway { .. }));
    sdk::down_for_good(&mut chat, Reason::GOING_AWAY);

    // One that dies is dialled until its entry has run out.
    let third = first.sibling(&nats.flags());
    assert!(matches!(sdk::next(&mut chat), Event::LinkUp { .. }));
    drop(third);
    while !matches!(sdk::next(&mut chat), Event::LinkDown { retrying: false, .. }) {}
    let socket = first.folder().join("oman.sock");
    let listed = || printed(ctl(&socket, "cluster")).lines().count() - 2;
    eventually("the map forgets it too", || listed() == 1);
    Player::log_in(&first, "bob", "oman").ping();
}

fn a_map_that_takes_over_ends_the_one_before_it(io: &str) {
    let nats = Nats::start();
    let gateways = nats.gateways::<2>(io);
    let [mut oman, _basra] = start_maps(&nats, &gateways);
    let mut command = fangate();
    command.args(["map", "--takeover=true", "--metrics-listen=", "--link-key=link.key"]);
    let _successor =
        Process::spawn(command.args(["--nats-url", &nats.url()]).current_dir(gateways[0].folder()));
    assert!(oman.wait().success());
    Player::log_in(&gateways[1], "ann", "oman").ping();
}

fn a_replaced_backend_discovers_again_once_it_is_given_a_list(io: &str) {
    let nats = Nats::start();
    let [first] = nats.gateways(io);
    let mut replaced = sdk::linked(discovering("chat", &nats, &first), 1);
    let mut successor = sdk::linked(discovering("chat", &nats, &first).takeover(true), 1);
    sdk::down_for_good(&mut replaced, Reason::REPLACED);
    let _second = first.sibling(&nats.flags());
    assert!(matches!(sdk::next(&mut successor), Event::LinkUp { .. }));

    drop(successor);
    replaced.set_gateways([""; 0]).unwrap();
    replaced.wait_for_links(2, PATIENCE).unwrap();
}

fn the_login_example_picks_the_least_loaded_gateway(io: &str) {
    let nats = Nats::start();
    let (gateways, directory) = (nats.gateways::<3>(io), open_directory(&nats));
    let secret = std::fs::read_to_string(gateways[0].folder().join("token.key")).unwrap();
    let log_in = |user: &str| example::log_in(&directory, secret.trim(), user);
    assert!(log_in("early").unwrap_err().to_string().contains("no gateway"));

    // The first is busy, and the third has no map.
    let mut maps = [0, 1].map(|index| gateways[index].backend("oman"));
    let _crowd = gateways[0].players(5, &mut maps[0]);
    eventually("the directory knows", || {
        let listed = directory.gateways();
        listed.iter().any(|it| it.clients == 5)
            && listed.iter().flat_map(|it| &it.backends).count() == 2
    });
    let answer = log_in("ann").unwrap();
    let choices = answer["gateways"].as_array().unwrap();
    let addresses: Vec<_> = choices.iter().map(|it| it["addresses"][0].as_str().unwrap()).collect();
    assert_eq!(addresses, [1, 0].map(|index| gateways[index].address().to_string()));
    let key = choices[0]["public_key"].as_str().unwrap().parse().unwrap();
    let ann = Client::log_in(gateways[1].address(), &key, answer["token"].as_str().unwrap());
    assert_eq!(ann.unwrap().routes, [("world".into(), true)]);
}
