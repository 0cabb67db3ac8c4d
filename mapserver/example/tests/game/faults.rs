//! Players move gold in every way at once, while the processes and their store fail.
//!
//! `FANGATE_GAME_SEEDS` is a number of seeds, or a range such as `500..1000`.

use std::time::Duration;

use crate::support::*;

const NAMES: [&str; 4] = ["Ada", "Bob", "Cy", "Di"];

fn act(play: &mut Play, player: Handle, random: &mut fastrand::Rng) {
    let amount = random.u64(1..20);
    match random.u8(..5) {
        0 => play.mail(player, NAMES[random.usize(..NAMES.len())], gold(amount)),
        1 => play.send(player, Request::Deposit(gold(amount))),
        2 => play.send(player, Request::Withdraw(gold(amount))),
        3 => play.send(player, Request::Auction { item: "gold".into(), count: amount, price: 5 }),
        _ => play.send(player, Request::BuyLot { lot: random.u64(1..20), price: 5 }),
    }
}

/// The token may name another map than the one that has the character.
fn log_in_again(play: &mut Play, name: &str, random: &mut fastrand::Rng) -> Handle {
    let map = if random.bool() { "town" } else { "field" };
    play.stage.login_at(&name.to_lowercase(), map)
}

/// A map that was cut off from the store closes a client once it learns that another map has claimed the
/// character meanwhile. What that client last saw was never stored, so its player must log in to be counted.
fn log_in_if_replaced(play: &mut Play, player: Handle, name: &str) -> Handle {
    let Some(detail) = &play.stage.client(player).kicked else { return player };
    assert_eq!(detail, "", "{name} was kicked for another cause");
    play.enter(name, "town")
}

fn count_gold(play: &mut Play, players: &[Handle]) -> u64 {
    for player in players {
        assert!(play.stage.address_of(*player).is_some(), "{player} has no map to show its gold");
    }
    players.iter().map(|player| play.has(*player, "gold")).sum()
}

fn count_parcels(play: &mut Play, player: Handle) -> u64 {
    play.notices(player).iter().filter(|notice| matches!(notice, Notice::Parcel(_))).count() as u64
}

fn strike(play: &mut Play, random: &mut fastrand::Rng) {
    let map = MAPS[random.usize(..MAPS.len())];
    let time = Duration::from_millis(random.u64(100..6000));
    match random.u8(..6) {
        // A deploy is refused while an earlier fault keeps the map from serving.
        0 => drop(play.stage.deploy(map)),
        1 => play.strike(map, Fault::Crash),
        2 => play.stage.freeze(map, time),
        3 => play.stage.cut_off_from_store(map, time),
        4 => play.stage.take_store_down(time),
        _ => play.stage.set_store_latency(time / 30),
    }
}

#[test]
fn no_gold_is_made_or_lost_through_any_faults() {
    let mut parcels = 0;
    let count = seeds().count() as u64;
    for seed in seeds() {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let mut play = Play::realm(seed);
        let mut players = [0, 1, 2, 3].map(|it| play.enter(NAMES[it], ["town", "field"][it % 2]));
        play.form_guild(players[0], &[1, 2, 3].map(|it| (players[it], NAMES[it])));
        for _ in 0..300 {
            let who = random.usize(..players.len());
            act(&mut play, players[who], &mut random);
            if random.u8(..20) == 0 {
                parcels += count_parcels(&mut play, players[who]);
                players[who] = log_in_again(&mut play, NAMES[who], &mut random);
            }
            if random.u8(..30) == 0 {
                strike(&mut play, &mut random);
            }
            play.stage.run(6);
        }
        play.stage.set_store_latency(Duration::ZERO);
        play.recover();
        for (player, name) in players.iter_mut().zip(NAMES) {
            *player = log_in_if_replaced(&mut play, *player, name);
        }

        // The lots end and the guild is disbanded, so all gold is with the players.
        play.stage.set_date(play.stage.date() + Duration::from_secs(25 * 60 * 60));
        for player in players {
            play.request(player, Request::LeaveGuild);
        }
        play.stage.run(15 * SECOND);
        let total = count_gold(&mut play, &players);
        assert_eq!((total, play.stage.stats().hook_panics), (400, 0), "seed {seed}");
        parcels += players.iter().map(|player| count_parcels(&mut play, *player)).sum::<u64>();
    }
    assert!(parcels > 30 * count, "{parcels} parcels are too few to prove anything");
}

#[test]
fn gold_waits_for_a_player_whom_a_map_closes_after_it_was_cut_off() {
    let mut play = Play::realm(0);
    let ada = play.enter("Ada", "town");
    play.enter("Bob", "field");
    let cy = play.enter("Cy", "field");
    play.stage.cut_off_from_store("field", Duration::from_secs(15));

    // While the town waits for Cy's record, it finds that the field's lease has run out.
    play.stage.logout(cy);
    play.stage.run(SECOND);
    play.stage.login_at("cy", "town");
    play.stage.run(6 * SECOND);

    // So it claims Bob by force, and he goes back to the field before that has heard of it.
    play.stage.login_at("bob", "town");
    play.stage.run(SECOND);
    let bob = play.stage.login_at("bob", "field");
    play.stage.run(SECOND);
    play.mail(ada, "Bob", gold(30));
    play.recover();
    assert_eq!(play.stage.address_of(bob), None);
    assert_eq!([ada, bob].map(|player| play.has(player, "gold")), [70, 100]);

    let bob = log_in_if_replaced(&mut play, bob, "Bob");
    assert_eq!(count_gold(&mut play, &[ada, bob]), 200);
}
