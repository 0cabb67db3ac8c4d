//! The example game's content is reloaded, and the game is then deployed, under a boss fight and its loot.

use fangate_map::messages::catalog::Catalog;
use rustix::process::Signal;
use serde_json::json;

use super::{CONTENT, Site, ask, await_notice, await_return, build_game};
use crate::support::Gateway;
use crate::support::map::{Ghost, GhostId, Player, ToClient, ToServer, Vec3};
use crate::support::operator::{Successor, assert_fails, ctl, printed};

/// The newest catalog that has come whole.
fn catalog(player: &Player) -> Option<Catalog> {
    let (mut text, mut newest) = (Vec::new(), None);
    for (kind, payload) in &player.received {
        if let Ok(ToClient::Catalog { last, part, .. }) = ToClient::decode(*kind, payload) {
            text.extend_from_slice(part);
            if last {
                newest = Some(std::mem::take(&mut text));
            }
        }
    }
    newest.map(|text| Catalog::from_json(&text).unwrap())
}

fn find(player: &mut Player, is_meant: fn(&Ghost) -> bool) -> GhostId {
    let find = |player: &Player| player.view.ghosts().find(|it| is_meant(it.1)).map(|it| it.0);
    player.until(|player| find(player).is_some());
    find(player).unwrap()
}

/// The map may refuse a cast while the last one cools down, so this casts until one has had an effect.
fn cleave_until(player: &mut Player, skill: u16, is_done: impl Fn(&Player) -> bool) {
    while !is_done(player) {
        player.send(ToServer::Cast { skill, aim: Vec3::X });
        let start = player.ping();
        while player.ping() < start + 20 {}
    }
}

#[test]
fn a_boss_fight_and_its_loot_go_on_through_a_reload_and_a_deploy() {
    let site = Site { game: build_game(), gateway: Gateway::start("auto", "") };
    let file = site.gateway.folder().join("common.toml");
    let socket = site.gateway.folder().join("crypt.sock");
    let common = std::fs::read_to_string(format!("{CONTENT}/common.toml")).unwrap();
    // The player gets there quickly, and the lich stays east of it.
    let common = common.replace("speed = 6", "speed = 60").replace("speed = 3", "speed = 0");
    let save = |old: &str, new: &str| std::fs::write(&file, common.replace(old, new)).unwrap();
    save("", "");
    let crypt = site.start_with(file.to_str().unwrap(), "crypt");
    let mut bob = Player::log_in(&site.gateway, "bob", "crypt/1");
    bob.send(ToServer::GetCatalog);
    bob.send(ToServer::WatchCatalog);
    bob.until(|bob| catalog(bob).is_some());
    let skill = catalog(&bob).unwrap().skill("cleave").unwrap();
    for x in 7..=30 {
        bob.go(x as f32, 10.0);
    }
    let lich = find(&mut bob, |ghost| ghost.health == 3000);
    let health = |bob: &Player, lich| bob.view.ghost(lich).unwrap().health;
    cleave_until(&mut bob, skill, |bob| health(bob, lich) < 3000);
    assert_eq!(health(&bob, lich), 2800);

    save("damage = 200", "damage = 300");
    let answer = printed(ctl(&socket, "reload"));
    assert!(answer.contains("  crypt: skills.cleave.times[0].damage: 200 -> 300\n"), "{answer}");
    let damage = |bob: &Player| catalog(bob).unwrap().skills[usize::from(skill)].times[0].damage;
    bob.until(|bob| damage(bob) == 300);
    save("damage = 200", "damage = \"much\"");
    assert_fails(ctl(&socket, "reload"), &["nothing has changed", "common.toml:"]);
    save("[creatures.wolf]", "[skills.howl]\ntimes = [{ at = \"1s\" }]\n[creatures.wolf]");
    assert_fails(ctl(&socket, "reload"), &["takes a deploy", "crypt: skills.howl: added"]);
    cleave_until(&mut bob, skill, |bob| health(bob, lich) < 2800);
    assert_eq!(health(&bob, lich), 2500);

    save("damage = 200", "damage = 9000");
    crypt.signal(Signal::HUP);
    bob.until(|bob| damage(bob) == 9000);
    let deploy = |bob: &mut Player| {
        bob.route_down = None;
        let answer = printed(ctl(&socket, "upgrade --json"));
        let successor = Successor::of(&serde_json::from_str(&answer).unwrap());
        await_return(bob);
        successor
    };
    let _second = deploy(&mut bob);
    let lich = find(&mut bob, |ghost| ghost.health > 1000);
    assert_eq!(health(&bob, lich), 2500);

    let is_crown: fn(&Ghost) -> bool = |ghost| ghost.public == b"crown";
    cleave_until(&mut bob, skill, |bob| bob.view.ghosts().any(|it| is_crown(it.1)));
    save("price = 500", "price = 700");
    assert!(printed(ctl(&socket, "reload")).contains("game.items.crown.price: 500 -> 700"));
    let _third = deploy(&mut bob);
    let bag = find(&mut bob, is_crown);
    ask(&mut bob, &json!({ "pick_up": bag }));
    await_notice(&mut bob, "/hero/inventory/crown", &json!(1));
}
