//! The real lobby, hub and workers on virtual time, with short writes, stalls, disconnects and
//! restarts, checked against a simple model.
//!
//! `FANGATE_SEEDS=10000` runs that many seeds, and `FANGATE_SEED=7` runs that one.

mod backend;
mod client;
mod host;
mod model;
mod network;
mod scale;
mod world;

use std::collections::BTreeMap;

use fangate_gateway_core::Counter;

const QUICK_SEEDS: u64 = 100;

fn variable(name: &str) -> Option<u64> {
    std::env::var(name)
        .ok()
        .map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn nothing_reliable_is_lost_doubled_reordered_or_misdelivered() {
    let seeds = match variable("FANGATE_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..variable("FANGATE_SEEDS").unwrap_or(QUICK_SEEDS),
    };
    let mut totals = BTreeMap::new();
    for seed in seeds.clone() {
        let counters = std::panic::catch_unwind(|| world::run(seed))
            .unwrap_or_else(|_| panic!("seed {seed} failed; replay it with FANGATE_SEED={seed}"));
        counters
            .into_iter()
            .for_each(|(counter, count)| *totals.entry(counter).or_insert(0) += count);
    }
    println!("{seeds:?}: {totals:?}");

    // A run that never reaches the hard paths would prove little.
    use Counter::*;
    let paths = [
        Shed,
        Superseded,
        Unrouted,
        ClientPauses,
        LinkPauses,
        Stalls,
        Reattaches,
        Transfers,
        FailedTransfers,
        Unrecorded,
        ReplacedElsewhere,
    ];
    assert!(seeds.count() < QUICK_SEEDS as usize || paths.iter().all(|path| totals[path] > 0));
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..5 {
        assert_eq!(world::run(seed), world::run(seed));
    }
}
