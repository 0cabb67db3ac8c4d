//! `fangate demo` and the map server's bench scenarios, at a size that any machine can run.

use serde_json::Value;

use crate::support::map::Map;
use crate::support::{Gateway, Process, eventually, fangate};

on_both_drivers!(bots_walk_and_strike_and_lose_nothing);

fn json(arguments: &str) -> Value {
    let output = fangate().args(arguments.split(' ')).arg("--json").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn bots_walk_and_strike_and_lose_nothing(io: &str) {
    let totals = json(&format!("demo --bots 40 --duration 8s --io {io}"));
    assert_eq!((totals["io"].as_str(), number(&totals["lost"])), (Some(io), 0.0));
    assert!(number(&totals["deliveries"]) > 1000.0 && number(&totals["hits"]) > 0.0, "{totals}");
}

#[test]
fn an_interrupted_demo_still_prints_its_totals() {
    let mut demo = Process::spawn(fangate().args(["demo", "--bots", "3"]));
    eventually("the bots play", || demo.log().contains("3 bots are playing"));
    demo.signal(rustix::process::Signal::INT);
    assert!(demo.read_line().ends_with(", 0 lost\n") && demo.wait().success());
}

#[test]
fn the_demos_store_is_a_temporary_file_that_goes_at_the_end() {
    let temporary = tempfile::tempdir().unwrap();
    let folders = || std::fs::read_dir(temporary.path()).unwrap().map(|it| it.unwrap().path());
    let mut command = fangate();
    let mut demo =
        Process::spawn(command.env("TMPDIR", temporary.path()).args(["demo", "--bots", "3"]));
    eventually("the bots play", || demo.log().contains("3 bots are playing"));
    assert_eq!(folders().filter(|folder| folder.join("store.db").exists()).count(), 1);

    demo.signal(rustix::process::Signal::INT);
    assert!(demo.wait().success());
    assert_eq!(folders().count(), 0);
}

#[test]
fn bench_play_times_actions_and_loses_nothing() {
    let report = json("bench play --clients 30 --duration 2500ms");
    assert_eq!([&report["bots"], &report["lost"]].map(number), [30.0, 0.0]);
    assert!(number(&report["p99_ms"]) > 0.0);
    assert!(number(&report["answer_p99_ms"]) > 0.0);
}

#[test]
fn bench_play_gathers_a_crowd_and_loses_nothing() {
    let report = json("bench play --clients 60 --crowd 3 --duration 1s");
    assert_eq!([&report["bots"], &report["lost"]].map(number), [60.0, 0.0]);
    assert!(number(&report["map_ticks"]) > 0.0);
}

/// The command that plays for a second on the map `oman` behind a running gateway.
fn play_on_oman(gateway: &Gateway, clients: usize) -> String {
    let (address, config) = (gateway.address(), gateway.keys.config.display());
    format!(
        "bench play --target {address} --config {config} --map oman --clients {clients} --duration 1s"
    )
}

#[test]
fn bench_play_loads_a_running_map_and_fails_on_a_broken_bound() {
    let gateway = Gateway::start("auto", "");
    let _map = Map::start(&gateway, "oman", "", "");
    let play = play_on_oman(&gateway, 8);
    assert_eq!(number(&json(&play)["lost"]), 0.0);
    let output = fangate().args(play.split(' ')).args(["--max-p99", "1ms"]).output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("above --max-p99"));
}

#[test]
fn two_runs_of_bench_play_share_a_running_map() {
    let gateway = Gateway::start("auto", "");
    let _map = Map::start(&gateway, "oman", "", "");
    let play = play_on_oman(&gateway, 4);
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| assert_eq!(number(&json(&play)["lost"]), 0.0));
        }
    });
}

#[test]
fn bench_world_and_gather_report_their_figures() {
    let world = json("bench world --players 40 --max-players 40 --workers 1 --duration 300ms");
    let shares: Vec<_> = world["cpu_share"].as_object().unwrap().values().map(number).collect();
    assert!(shares.iter().all(|share| *share > 0.0), "a part of the tick never ran: {world}");
    assert!(shares.iter().sum::<f64>() <= 1.0, "a part of the tick is counted twice: {world}");
    let has_ended_at_the_limit = world["notes"].to_string().contains("ended at --max-players");
    assert_eq!(world["players_held"]["1"] == 40, has_ended_at_the_limit, "{world}");
    let gather = json("bench gather --players 10 --duration 300ms");
    assert!(number(&gather["cpu_ratio"]) > 0.0 && number(&gather["tick_p99_ms"]) > 0.0);
}

#[test]
fn bench_battle_keeps_a_small_crowd_within_its_budget() {
    let report =
        json("bench battle --players 200 --radius 30 --budget 20000 --workers 1 --duration 2s");
    assert!(number(&report["client_bytes_per_s_max"]) <= 20_000.0, "{report}");
    assert!(number(&report["near_moves_per_s"]) >= 9.5, "{report}");
    assert!((48.0..199.0).contains(&number(&report["median_ghosts"])), "{report}");
    assert!(number(&report["seen_share"]) >= 0.95, "{report}");
    assert!((1.0..=1100.0).contains(&number(&report["background_age_p99_ms"])), "{report}");
    assert!(number(&report["client_bytes_per_s_by_kind"]["snapshots"]) > 0.0, "{report}");
}

#[test]
fn bench_membership_counts_the_same_bytes_in_every_run() {
    let [first, second] = [(); 2].map(|()| json("bench membership --players 100 --duration 1s"));
    assert_eq!(first, second);
    let [unicast, list, lazy] =
        ["unicast", "list", "lazy"].map(|it| number(&first["link_bytes"][it]));
    assert!(unicast > list && list > lazy, "{first}");
    assert_eq!(number(&first["membership_bytes"]["list"]), 0.0);
}

#[test]
fn bench_culling_saves_bytes_and_finds_pop_ins_only_where_objects_are_culled() {
    let report = json("bench culling --duration 2s");
    let pop_ins = ["off", "throttle", "zones", "backface"].map(|it| number(&report["pop_ins"][it]));
    assert!(pop_ins[..2] == [0.0; 2] && pop_ins[2] < pop_ins[3], "{report}");
    let link_bytes = ["off", "throttle", "zones"].map(|it| number(&report["link_bytes"][it]));
    assert!(link_bytes[1] < link_bytes[0] / 2.0 && link_bytes[2] < link_bytes[0] / 2.0, "{report}");
}

#[test]
fn bench_ahead_works_ahead_in_one_world_and_finds_a_thousand_paths_within_20_ticks() {
    let report = json("bench ahead --players 60 --workers 1 --duration 200ms");
    assert_eq!(number(&report["jobs_ahead"]["off"]), 0.0, "{report}");
    assert!(number(&report["jobs_ahead"]["on"]) > 0.0 && report["tick_gain"].is_f64(), "{report}");
    assert!(number(&report["stampede_ticks"]) <= 20.0, "{report}");
}

#[test]
fn bench_realm_loses_no_gold_and_no_letter_through_each_kind_of_fault() {
    let report = json("bench realm --clients 20 --faults 4 --duration 1s");
    for count in [
        "gold_lost",
        "gold_made",
        "letters_lost",
        "letters_doubled",
        "duplicates",
        "commits_undone",
    ] {
        assert_eq!(report[count], 0, "{report}");
    }
    assert!(number(&report["commits"]) > 0.0 && number(&report["letters"]) > 0.0, "{report}");
}

#[test]
fn bench_instances_opens_plays_and_closes_its_instances() {
    // The run itself fails if an instance stays open.
    let report = json("bench instances --instances 20 --duration 200ms");
    assert!(number(&report["bytes_per_instance"]) > 1000.0, "{report}");
}
