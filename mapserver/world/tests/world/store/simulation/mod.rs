//! Logins, portals, trades, letters and deploys on three processes and two gateways, while any of them, or
//! the database, is killed, frozen, slowed or cut off in any tick. The maps run their real logic.
//!
//! `FANGATE_STORE_SEEDS` is a number of seeds, or a range such as `5000..10000`.

mod database;
pub mod game;
mod parcels;
pub mod site;

pub use self::database::{Fault, Trouble};
use self::game::*;
use self::parcels::{DESTINATIONS, EXCHANGE};
use self::site::{ADDRESSES, Process, Site, USERS};
use crate::support::SECOND;

const MAX_PROCESSES: usize = 3;

fn act(site: &mut Site) {
    let user = site.random.usize(..USERS);
    let map = site.random.usize(..2);
    let is_online = (0..2).any(|gateway| site.has_session(gateway, user));
    let gateway = site.random.usize(..2);
    if site.now < site.gateways_frozen_until[gateway] {
        return;
    }
    match (site.has_session(gateway, user), site.random.u8(..200)) {
        // It may come through the other gateway, which has not heard of the first login.
        (_, 0) => site.log_in(gateway, user, map),
        (false, ..30) if !is_online => site.log_in(gateway, user, map),
        (false, _) => {}
        (true, 1..5) => site.log_out(gateway, user),
        (true, 5..20) => site.send(gateway, user, TRAVEL, ADDRESSES[map].as_bytes()),
        (true, 20..60) => site.send(gateway, user, DEED, &[]),
        (true, 60..110) => {
            let parcel = [site.random.u8(..DESTINATIONS), site.random.u8(1..30)];
            site.send(gateway, user, MAIL, &parcel);
        }
        (true, 110..125) => {
            let service = site.random.u8(DESTINATIONS - 3..DESTINATIONS);
            site.send(gateway, user, ASK, &[service]);
        }
        (true, 125..135) => {
            let amount = site.random.u8(1..4);
            site.send(gateway, user, STASH, &[amount]);
        }
        (true, _) => {
            let payment = [site.random.u8(..USERS as u8), site.random.u8(1..60)];
            site.send(gateway, user, PAY, &payment);
        }
    }
}

fn strike(site: &mut Site) {
    let longest = if site.random.bool() { 40 } else { 300 };
    let until = site.now + site.random.u64(1..longest);
    let troubles = [Trouble::Refused, Trouble::Silent, Trouble::Slow(site.random.u64(5..100))];
    let trouble = troubles[site.random.usize(..3)];
    let number = site.next_number().into();
    let gateway = site.random.usize(..2);
    let map = site.random.usize(..2);
    let has_room = site.processes.len() < MAX_PROCESSES;
    let Some(&holder) = site.random.choice(site.processes.keys()) else { return };
    let process = site.processes.get_mut(&holder).unwrap();
    match site.random.u8(..14) {
        0 => process.frozen_until = until,
        1 => process.fault = Some(Fault { trouble, until, shared: None }),
        2..5 => site.fault = Some(Fault { trouble, until, shared: Some(number) }),
        5 => site.kill(holder),
        6 => process.world.begin_stop(),
        7 => site.cut_links(holder),
        8 => site.gateways[gateway].crash(),
        9 => site.gateways_frozen_until[gateway] = until,
        choice if has_room => drop(site.start(map, choice != 10)),
        _ => {}
    }
}

/// Starts a process for each of these maps that has none, as systemd would.
fn supervise(site: &mut Site, maps: usize) {
    for map in 0..maps {
        if site.processes.values().all(|process| process.map != map) {
            site.start(map, false);
        }
    }
}

/// Runs without new faults until the condition holds.
#[track_caller]
fn calm_until(site: &mut Site, maps: usize, what: &str, mut holds: impl FnMut(&mut Site) -> bool) {
    let deadline = site.now + 60 * u64::from(SECOND);
    while !holds(site) {
        assert!(site.now < deadline, "it never happened that {what}");
        supervise(site, maps);
        site.tick();
    }
}

/// Whether each user has one session, which a map has answered. Those that have none log in.
fn is_everybody_on_a_map(site: &mut Site) -> bool {
    let mut is_everybody = true;
    for user in 0..USERS {
        let mut answers = Vec::new();
        for gateway in 0..2 {
            if site.has_session(gateway, user) {
                answers.push(site.has_pong(gateway, user));
            }
            if site.now.is_multiple_of(10) {
                site.send(gateway, user, PING, &[]);
            }
        }
        if answers.is_empty() {
            site.log_in(user % 2, user, 0);
        }
        is_everybody &= answers == [true];
    }
    is_everybody
}

fn simulate(seed: u64) -> Site {
    let mut site = Site::new(seed);
    site.locks_rows = site.random.bool();
    let calm = site.random.u32(20..200);
    for _ in 0..15 * SECOND {
        if site.random.u8(..20) == 0 {
            supervise(&mut site, 2);
        }
        act(&mut site);
        if site.random.u32(..calm) == 0 {
            strike(&mut site);
        }
        site.tick();
    }
    let end_of_faults = site.now + 7 * u64::from(SECOND);
    calm_until(&mut site, 2, "the faults ended", |site| site.now >= end_of_faults);
    site.strays.clear();
    site.locks_rows = false;
    calm_until(&mut site, 2, "everybody was on a map", is_everybody_on_a_map);
    calm_until(&mut site, 2, "all mail was read", |site| {
        let is_stored = |process: &Process| process.world.report_store().unstored == 0;
        site.store.mail().next().is_none() && site.processes.values().all(is_stored)
    });
    site.check_requests();
    calm_until(&mut site, 2, "the exchange ran in one process", |site| {
        let services = site.processes.values().flat_map(|process| process.world.realm_services());
        services.filter(|(name, _)| name == EXCHANGE).count() == 1
    });

    for user in 0..USERS {
        site.log_out(0, user);
        site.log_out(1, user);
    }
    calm_until(&mut site, 2, "everybody left", |site| {
        site.processes.values().all(|process| process.world.players() == 0)
            && site.is_nobody_online()
    });
    site.check_logouts();
    calm_until(&mut site, 0, "every process ended", |site| {
        site.processes.values_mut().for_each(|process| process.world.begin_stop());
        site.processes.is_empty()
    });
    site.check_deeds();
    site
}

#[test]
fn every_guarantee_holds_through_any_faults() {
    let seeds = crate::support::seeds_from("FANGATE_STORE_SEEDS", 40);
    let count = seeds.clone().count();
    let [mut confirmed, mut transfers, mut forced, mut read, mut returned] = [0; 5];
    for seed in seeds {
        println!("seed {seed}");
        let site = simulate(seed);
        confirmed += site.confirmed;
        transfers += site.gateways.iter().map(|gateway| gateway.transfers).sum::<usize>();
        forced += site.forced;
        let balance = site.balance(&site.stored_heroes(), &site.stored_depots());
        read += balance.read.len() - balance.taken_back;
        returned += balance.taken_back;
    }
    println!("{confirmed} confirmed commits, {transfers} transfers, {forced} forced claims");
    println!("{read} letters and notes were read, and {returned} letters were taken back");
    let had_mail = read > 20 * count && returned > 5 * count;
    let was_busy =
        had_mail && confirmed > 10 * count && transfers > 3 * count && forced > count / 4;
    assert!(was_busy || count < 40, "the simulation has too little in it to prove anything");
}
