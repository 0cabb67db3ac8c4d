//! The real lobby, hub and workers on virtual time, with short writes, stalls, cuts, resumes,
//! restarts and a bad network for datagrams, checked against a simple model.
//!
//! `FANGATE_SEEDS=10000` runs that many seeds, `FANGATE_SEEDS=5000..6000` runs those, and
//! `FANGATE_SEED=7` runs that one. The module [`lane`] times the streams on modelled paths.

mod backend;
mod client;
mod datagrams;
mod host;
mod lane;
mod model;
mod network;
mod scale;
mod session;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

use fangate_gateway_core::Counter;

const QUICK_SEEDS: u64 = 100;

fn chosen_seeds() -> Range<u64> {
    let number = |text: &str| -> u64 {
        text.parse().unwrap_or_else(|_| panic!("{text:?} in FANGATE_SEED(S) is not a number"))
    };
    if let Ok(seed) = std::env::var("FANGATE_SEED") {
        return number(&seed)..number(&seed) + 1;
    }
    let Ok(text) = std::env::var("FANGATE_SEEDS") else { return 0..QUICK_SEEDS };
    let (start, end) = text.split_once("..").unwrap_or(("0", &text));
    let seeds = number(start)..number(end);
    assert!(!seeds.is_empty(), "FANGATE_SEEDS={text} names no seed");
    seeds
}

/// Runs them all, even after a failure, and gives the sums of the gateway's counters.
fn run_all(seeds: impl IntoIterator<Item = u64>) -> BTreeMap<Counter, u64> {
    let mut totals = BTreeMap::new();
    let mut failed = Vec::new();
    for seed in seeds {
        let Ok(counters) = std::panic::catch_unwind(|| world::run(seed)) else {
            failed.push(seed);
            continue;
        };
        for (counter, count) in counters {
            *totals.entry(counter).or_default() += count;
        }
    }
    assert!(failed.is_empty(), "seeds {failed:?} failed; replay one with FANGATE_SEED");
    totals
}

#[test]
fn nothing_reliable_is_lost_doubled_reordered_or_misdelivered() {
    let seeds = chosen_seeds();
    let totals = run_all(seeds.clone());
    println!("{seeds:?}: {totals:?}");

    // A run that never reaches the hard paths would prove little.
    use Counter::*;
    let paths = [
        Shed,
        Superseded,
        Unrouted,
        ClientPauses,
        LagReports,
        LinkPauses,
        Stalls,
        Reattaches,
        RouteFallbacks,
        Transfers,
        FailedTransfers,
        Unrecorded,
        ReplacedElsewhere,
        Resumes,
        RefusedResumes,
        DatagramsIgnored,
        LaneRepairs,
        LaneFailures,
        LaneMoves,
    ];
    assert!(seeds.count() < QUICK_SEEDS as usize || paths.iter().all(|path| totals[path] > 0));
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..5 {
        assert_eq!(world::run(seed), world::run(seed));
    }
}

#[test]
fn a_calm_outlasts_an_eviction_in_any_of_its_rounds() {
    let replaced: u64 = (0..10).map(world::evict_in_each_round_of_a_calm).sum();
    assert!(replaced > 0, "none of these seeds has a cluster");
}

#[test]
fn a_player_returns_to_its_tokens_map_once_its_own_has_been_absent_for_long() {
    (0..20).for_each(world::fallback::outlast_an_absent_map);
}

#[test]
fn a_map_that_is_back_in_time_keeps_its_players_however_often_it_goes() {
    (0..20).for_each(world::fallback::restart_a_map_in_time);
}

#[test]
fn a_player_with_both_maps_absent_goes_to_the_first_that_links() {
    (0..20).for_each(world::fallback::lose_both_maps);
}
