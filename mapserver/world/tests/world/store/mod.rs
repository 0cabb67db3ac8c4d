//! Logins, portals, trades and takeovers, while either map or the store stops, freezes or is cut off
//! in any tick. `FANGATE_STORE_SEEDS` sets how many seeds are run.

mod game;
mod records;
mod site;

use self::game::*;
use self::site::{MAPS, Site, USERS};
use crate::support::content;

fn act(site: &mut Site) {
    let user = site.random.usize(..USERS);
    let map = site.random.usize(..2);
    let own: Vec<_> =
        (0..site.sessions.len()).filter(|index| site.sessions[*index].user == user).collect();
    let Some(&index) = site.random.choice(&own) else { return site.log_in(user, map) };
    match site.random.u8(..100) {
        // Through another gateway, which has not heard of the first login.
        0 if own.len() == 1 => site.log_in(user, map),
        1..3 => site.log_out(index),
        3 => site.time_out(index),
        4..12 => site.send(index, TRAVEL, MAPS[map].as_bytes()),
        _ => {
            let payment = [site.random.u8(..USERS as u8), site.random.u8(1..60)];
            site.send(index, PAY, &payment);
        }
    }
}

fn strike(site: &mut Site) {
    let map = site.random.usize(..2);
    let Some(&holder) =
        site.random.choice(site.processes.keys()).filter(|_| site.linked[map].is_some())
    else {
        return site.start(map);
    };
    let until = site.now + site.random.u64(1..60);
    let process = site.processes.get_mut(&holder).unwrap();
    match site.random.u8(..6) {
        0 => process.frozen_until = until,
        1 => process.cut_off_until = until,
        2 => site.processes.values_mut().for_each(|process| process.cut_off_until = until),
        3 => site.kill(holder),
        4 => site.stop(holder),
        _ => site.start(map),
    }
}

fn calm_down(site: &mut Site, ticks: u32) {
    for _ in 0..ticks {
        for map in 0..2 {
            if site.linked[map].is_none() {
                site.start(map);
            }
        }
        site.tick();
    }
}

#[test]
fn no_gold_is_lost_or_made_no_commit_undone_and_no_character_doubled() {
    let contents = MAPS.map(|name| {
        content(&format!("map = {{ name = {name:?}, size = [20, 20], player = 'adventurer' }}"))
    });
    let seeds = std::env::var("FANGATE_STORE_SEEDS").map_or(40, |text| text.parse().unwrap());
    let [mut confirmed, mut transfers] = [0; 2];
    for seed in 0..seeds {
        println!("seed {seed}");
        let site = &mut Site::new(seed, contents.clone());
        calm_down(site, 1);
        let calm = site.random.u32(10..100);
        for _ in 0..600 {
            act(site);
            if site.random.u32(..calm) == 0 {
                strike(site);
            }
            site.tick();
        }
        calm_down(site, 150);
        site.strays.clear();
        // Each user logs in twice, on top of any login that it has.
        for login in 0..2 * USERS {
            site.log_in(login / 2, login % 2);
        }
        calm_down(site, 200);
        for index in 0..site.sessions.len() {
            site.send(index, PURSE, &[]);
        }
        calm_down(site, 2);
        // An older login to the same map stays connected, but controls nothing.
        site.sessions.retain(|session| session.purse.is_some());
        let mut users: Vec<_> = site.sessions.iter().map(|session| session.user).collect();
        users.sort();
        assert_eq!(users, Vec::from_iter(0..USERS));
        assert_eq!((site.characters() as usize, site.processes.len()), (USERS, 2));
        for session in &site.sessions {
            assert_eq!(session.purse, Some(site.stored_purses()[session.user]));
        }
        confirmed += site.confirmed;
        transfers += site.transfers;
    }
    assert!(
        confirmed > 10 * seeds as usize && transfers > 3 * seeds as usize,
        "{confirmed} {transfers}"
    );
}
