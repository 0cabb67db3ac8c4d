//! `ahead`: what computing poses on an idle core gains in a fight of large animated creatures.

use std::time::{Duration, Instant};

use anyhow::Result;
use fangate_map::messages::TICKS_PER_SECOND;
use fangate_map::world::{Content, Settings, WorkAhead, World};

use super::field::{self, Field};
use super::rig::{ScriptedWorld, TICK, millis, pinned, ticks_in};
use crate::host;
use crate::options::Options;
use crate::progress::Progress;
use crate::report::{Chart, Report, Table};

const DEFAULT_DURATION: Duration = Duration::from_secs(4);
const LIMBS: u32 = 8;
const BONES_PER_LIMB: u32 = 8;
/// Square metres for each creature, which is 6 m across.
const ROOM: f32 = 60.0;
const WATCHERS: u32 = 20;
/// The modes take turns of this many ticks, which is a whole number of the creatures' steps.
const TURN_TICKS: u32 = 12;
const WARM_UP_TICKS: u32 = 10 * TICKS_PER_SECOND;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// How many creatures fight
    #[arg(long, default_value_t = 200, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=10_000))]
    creatures: u32,
}

pub(super) fn run(&Arguments { creatures }: &Arguments, options: &Options) -> Result<Report> {
    let work =
        format!("a fight among {creatures} creatures of 64 bones each, in real time, on two cores");
    let mut report = Report::new("ahead", work);
    let cores = host::cores();
    let content = arena(creatures)?;
    let ticks = ticks_in(options.duration.unwrap_or(DEFAULT_DURATION));
    for (key, title, workers) in [
        ("", "One worker, and a core that is otherwise idle", 1),
        ("two_workers_", "Two workers", 2),
    ] {
        let rigs = WorkAhead::ALL.iter().map(|mode| fight(&content, *mode, workers, &cores));
        let mut rigs = rigs.collect::<Result<Vec<_>>>()?;
        let progress = Progress::counting(title, ticks as usize);
        // The modes take turns, so that changes in the machine's speed affect all of them alike.
        for done in (0..ticks).step_by(TURN_TICKS as usize) {
            for rig in &mut rigs {
                pace(rig, TURN_TICKS.min(ticks - done));
            }
            progress.set_count(done as usize);
        }
        describe(key, title, &rigs, &mut report);
    }
    Ok(report)
}

fn fight(
    content: &Content,
    mode: WorkAhead,
    workers: usize,
    cores: &[usize],
) -> Result<ScriptedWorld> {
    let mut settings = Settings::default();
    settings.work_ahead = mode;
    // A budget would leave out some of the work in which the modes differ.
    settings.client_budget = None;
    settings.max_ghosts = None;
    let world =
        World::builder(content.clone()).settings(settings).workers(workers).helpers(2 - workers);
    let mut rig = ScriptedWorld::new(pinned(world, cores, 2)?, WATCHERS)?;
    for _ in 0..WARM_UP_TICKS {
        rig.tick(|_, _| {});
    }
    rig.start_measuring();
    Ok(rig)
}

/// Work ahead is done between ticks, so these ticks run in real time.
fn pace(rig: &mut ScriptedWorld, ticks: u32) {
    let start = Instant::now();
    for tick in 1..=ticks {
        rig.tick(|_, _| {});
        std::thread::sleep((start + TICK * tick).saturating_duration_since(Instant::now()));
    }
}

/// The quartiles of what `rig` gained in each turn over `plain`, which ran the same ticks.
///
/// A tick takes so little that one interruption would outweigh the gain in a mean of all of them.
fn gains(rig: &ScriptedWorld, plain: &ScriptedWorld) -> [f64; 3] {
    let turns = |rig: &ScriptedWorld| -> Vec<Duration> {
        rig.costs.ticks.chunks(TURN_TICKS as usize).map(|turn| turn.iter().sum()).collect()
    };
    let pairs = turns(rig).into_iter().zip(turns(plain));
    let mut gains: Vec<_> = pairs.map(|(turn, plain)| 1.0 - turn.div_duration_f64(plain)).collect();
    gains.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quartile| gains[gains.len() * quartile / 4])
}

fn describe(key: &str, title: &str, rigs: &[ScriptedWorld], report: &mut Report) {
    let mut table = Table::new(
        title,
        [
            "mode",
            "mean ms",
            "p99 ms",
            "gain",
            "its quartiles",
            "poses needed a tick",
            "computed on the spot",
        ],
    );
    for (mode, rig) in WorkAhead::ALL.iter().zip(rigs) {
        let [low, gain, high] = gains(rig, &rigs[0]);
        let stats = rig.stats();
        if *mode != WorkAhead::Off {
            report.set_in(&format!("{key}tick_gain"), &mode.to_string(), gain);
        }
        report.set_in(&format!("{key}poses_ready"), &mode.to_string(), stats.poses_ready);
        table.row([
            mode.to_string(),
            format!("{:.3}", millis(rig.costs.mean())),
            format!("{:.3}", millis(rig.costs.p99())),
            format!("{:.0}%", 100.0 * gain),
            format!("{:.0}% to {:.0}%", 100.0 * low, 100.0 * high),
            ((stats.poses_ready + stats.poses_computed) / stats.ticks).to_string(),
            (stats.poses_computed / stats.ticks).to_string(),
        ]);
    }
    report.tables.push(table);
    let times = WorkAhead::ALL
        .iter()
        .zip(rigs)
        .map(|(mode, rig)| (mode.to_string(), millis(rig.costs.mean())));
    report.charts.push(Chart::bars(title, "ms a tick", times));
}

/// Two hostile sorts of kraken, with the boss's two attacks and a cylinder at the end of each limb.
fn arena(creatures: u32) -> Result<Content> {
    let tip = |limb| {
        format!("{{ bone = 'b{}', radius = 0.6, height = 2 }},", (limb + 1) * BONES_PER_LIMB - 1)
    };
    let cylinders: String = (0..LIMBS).map(tip).collect();
    let kraken = |side: &str, enemy: &str| {
        format!(
            "factions.{side} = {{ enemies = ['{enemy}'] }}\n\
             creatures.{side} = {{ kind = 'npc', faction = '{side}', health = 1_000_000_000, speed = 3, notice = 30, \
             reach = 7, skills = ['tail_sweep', 'lunge'], skeleton = 'kraken', cylinders = [{cylinders}] }}\n"
        )
    };
    let definitions = kraken("ebb", "flood") + &kraken("flood", "ebb") + &skeleton();
    let field = Field::new((creatures as f32 * ROOM / std::f32::consts::PI).sqrt());
    let population = [("ebb", creatures / 2), ("flood", creatures.div_ceil(2))];
    field::content(&field.map_file("adventurer", &population, &definitions))
}

fn skeleton() -> String {
    let bones = || 0..LIMBS * BONES_PER_LIMB;
    let bone = |bone: u32| {
        let (y, x) =
            ((bone / BONES_PER_LIMB) as f32 * std::f32::consts::TAU / LIMBS as f32).sin_cos();
        let is_root = bone.is_multiple_of(BONES_PER_LIMB);
        let (parent, z) =
            if is_root { (String::new(), 1) } else { (format!("parent = 'b{}',", bone - 1), 0) };
        format!("{{ name = 'b{bone}', {parent} offset = [{:.2}, {:.2}, {z}] }},", 0.3 * x, 0.3 * y)
    };
    let key = |(at, bend): (u32, i32)| {
        let turns: Vec<_> =
            bones().map(|bone| format!("b{bone} = [{bend}, {}, 0]", bend / 4)).collect();
        format!("{{ at = '{at}ms', turn = {{ {} }} }},", turns.join(", "))
    };
    let keys: String =
        [(0, -10), (700, 12), (1400, -4), (2100, -10)].into_iter().map(key).collect();
    let bones: String = bones().map(bone).collect();
    format!(
        "skeletons.kraken = {{ bones = [{bones}], animations = {{ idle = [{keys}], lunge = [{keys}], tail_sweep = [{keys}] }} }}\n"
    )
}
