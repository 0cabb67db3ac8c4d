//! The background of a crowd, on a real map server and through real gateways.

use crate::support::Gateway;
use crate::support::map::*;

on_both_drivers!(the_background_reaches_those_who_ask_on_each_gateway_and_after_a_lost_link);

const HARES: usize = 300;

fn shown(player: &Player) -> usize {
    player.view.ghosts().len() + player.view.background().count()
}

fn the_background_reaches_those_who_ask_on_each_gateway_and_after_a_lost_link(io: &str) {
    let first = Gateway::start(io, "");
    let second = first.sibling("");
    let hares = format!(
        "spawners = [{{ creature = 'hare', at = [107, 107], radius = 1, count = {HARES} }}]"
    );
    let flags =
        format!("--max-ghosts 5 --linger 1h --gateways unix:{}", second.backend_socket().display());
    let map = Map::start(&first, "oman", &hares, &flags);
    let mut ada = Player::log_in(&first, "ada", "oman");
    let mut bob = Player::log_in(&second, "bob", "oman");
    let mut shipped = Player::log_in(&first, "shipped", "oman");
    for player in [&mut ada, &mut bob] {
        player.send(ToServer::AcceptBackground);
        player.until(|it| shown(it) >= HARES + 3);
        assert_eq!(player.view.ghosts().len(), 1 + 5);
    }

    // Bob leaves Ada's ghosts, and her background follows him.
    let runner = bob.id();
    bob.go(88.0, 100.0);
    ada.until(|it| it.view.figure(runner).is_some_and(|it| it.entry.motion().position.x < 89.0));
    bob.go(100.5, 100.0);
    ada.until(|it| it.view.ghost(runner).is_some());
    bob.go(101.0, 100.0);
    ada.until(|it| it.view.ghost(runner).is_some_and(|it| it.motion.unpack().position.x == 101.0));

    shipped.settle();
    let is_new = |it: &ToClient| {
        matches!(it, ToClient::Snapshot(_) | ToClient::Short(_) | ToClient::Demoted { .. })
    };
    assert_eq!((shown(&shipped), shipped.count(is_new)), (1 + 5, 0));

    map.tap.cut();
    ada.until(|it| it.route_down.is_some());
    ada.until(|it| it.view.own().is_some());
    ada.send(ToServer::AcceptBackground);
    ada.until(|it| shown(it) >= HARES + 3);
    bob.received.clear();
    bob.until(|it| it.count(|it| matches!(it, ToClient::Snapshot(_))) > 0);
    assert_eq!(bob.route_down, None);
}
