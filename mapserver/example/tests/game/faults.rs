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

        // The lots end and the guild is disbanded, so all gold is with the players.
        play.stage.set_date(play.stage.date() + Duration::from_secs(25 * 60 * 60));
        for player in players {
            play.request(player, Request::LeaveGuild);
        }
        play.stage.run(15 * SECOND);
        let total: u64 = players.iter().map(|player| play.has(*player, "gold")).sum();
        assert_eq!((total, play.stage.stats().hook_panics), (400, 0), "seed {seed}");
        parcels += players.iter().map(|player| count_parcels(&mut play, *player)).sum::<u64>();
    }
    assert!(parcels > 30 * count, "{parcels} parcels are too few to prove anything");
}
