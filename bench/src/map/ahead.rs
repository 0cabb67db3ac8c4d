//! `ahead`: how much sooner a tick ends when idle workers begin its scoping and path searches.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fangate_map::messages::{TICKS_PER_SECOND, Vec3};
use fangate_map::world::World;
use fangate_map::{Actor, Rules, Steering};

use super::field::Field;
use super::rig::{ScriptedWorld, TICK, millis, pinned, ticks_in};
use super::town;
use super::wilderness::{Ground, Timing, Wilderness};
use crate::host;
use crate::options::Options;
use crate::progress::Progress;
use crate::report::{Chart, Report, Table};

const DEFAULT_DURATION: Duration = Duration::from_secs(4);
/// The two worlds take turns of this many ticks, in which each player has one scoping pass.
const TURN_TICKS: u32 = 30;
const WARM_UP_TICKS: u32 = 4 * TICKS_PER_SECOND;
const STAMPEDE_NPCS: u32 = 1000;
const STAMPEDE_TICKS: u64 = 2 * TICKS_PER_SECOND as u64;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// How many players there are
    #[arg(long, default_value_t = 6000, value_name = "N", value_parser = clap::value_parser!(u32).range(10..=50_000))]
    players: u32,
    /// How many workers there are, each on a core of its own
    #[arg(long, default_value_t = 2, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    workers: u8,
}

pub(super) fn run(
    &Arguments { players, workers }: &Arguments,
    options: &Options,
) -> Result<Report> {
    let work =
        format!("`world --terrain` in real time, with {players} players on {workers} workers");
    let mut report = Report::new("ahead", work);
    let cores = host::cores();
    let wilderness = Wilderness::new(players, Ground::Terrain)?;
    let start = |works_ahead| -> Result<PacedWorld> {
        let world = pinned(wilderness.world(workers.into()), &cores, workers.into())?;
        let mut rig = ScriptedWorld::new(world, players)?;
        for _ in 0..WARM_UP_TICKS {
            wilderness.script(&mut rig, Timing::Compensated);
            rig.tick(|_, _| {});
        }
        rig.start_measuring();
        Ok(PacedWorld { rig, works_ahead })
    };
    let mut plain = start(false)?;
    let mut ahead = start(true)?;
    let turns = ticks_in(options.duration.unwrap_or(DEFAULT_DURATION)).div_ceil(TURN_TICKS);
    let progress = Progress::counting("turns", turns as usize);
    // Taking turns lets changes in the machine's speed affect both worlds alike.
    for turn in 0..turns {
        plain.play_turn(&wilderness);
        ahead.play_turn(&wilderness);
        progress.set_count(turn as usize);
    }
    drop(progress);
    describe(&plain.rig, &ahead.rig, &mut report);
    stampede(&mut report)?;
    Ok(report)
}

/// A world whose ticks are timed from when they were due, and whose CPU time includes its work ahead.
struct PacedWorld {
    rig: ScriptedWorld,
    works_ahead: bool,
}

impl PacedWorld {
    fn play_turn(&mut self, wilderness: &Wilderness) {
        let rig = &mut self.rig;
        let mut last_due = Instant::now();
        for _ in 0..TURN_TICKS {
            wilderness.script(rig, Timing::Compensated);
            // Playing the clients can take the bench past the tick's time, which is not the world's fault.
            let due = Instant::now().max(last_due + TICK);
            if self.works_ahead {
                let cpu = host::own_cpu_time();
                rig.world.work_ahead(move || Instant::now() >= due);
                rig.costs.cpu += host::own_cpu_time() - cpu;
            }
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            let lateness = due.elapsed();
            rig.tick(|_, _| {});
            *rig.costs.ticks.last_mut().expect("a tick has run") += lateness;
            last_due = due;
        }
    }
}

/// The median of what `ahead` gained in each turn. In a mean, one interruption would outweigh many ticks.
fn tick_gain(plain: &ScriptedWorld, ahead: &ScriptedWorld) -> f64 {
    let turns = |rig: &ScriptedWorld| -> Vec<Duration> {
        rig.costs.ticks.chunks(TURN_TICKS as usize).map(|turn| turn.iter().sum()).collect()
    };
    let pairs = turns(ahead).into_iter().zip(turns(plain));
    let mut gains: Vec<_> = pairs.map(|(turn, plain)| 1.0 - turn.div_duration_f64(plain)).collect();
    gains.sort_by(f64::total_cmp);
    gains[(gains.len() - 1) / 2]
}

fn describe(plain: &ScriptedWorld, ahead: &ScriptedWorld, report: &mut Report) {
    let gain = tick_gain(plain, ahead);
    let extra_cpu = ahead.costs.cpu.div_duration_f64(plain.costs.cpu) - 1.0;
    report.set("tick_gain", gain);
    report.set("extra_cpu", extra_cpu);
    report.notes.push(format!(
        "Work ahead shortens the tick by {:.0}%, and changes the CPU time by {:+.0}%.",
        100.0 * gain,
        100.0 * extra_cpu
    ));
    let title = "From when a tick was due to its flush";
    let mut table = Table::new(title, ["work ahead", "mean ms", "p99 ms", "CPU ms", "jobs ahead"]);
    let modes = [("off", plain), ("on", ahead)];
    for (mode, rig) in modes {
        let stats = rig.stats();
        report.set_in("jobs_ahead", mode, stats.jobs_ahead);
        table.row([
            mode.to_owned(),
            format!("{:.2}", millis(rig.costs.mean())),
            format!("{:.2}", millis(rig.costs.p99())),
            format!("{:.2}", millis(rig.costs.cpu) / stats.ticks as f64),
            (stats.jobs_ahead / stats.ticks).to_string(),
        ]);
    }
    report.tables.push(table);
    let times = modes.map(|(mode, rig)| (mode.to_owned(), millis(rig.costs.mean())));
    report.charts.push(Chart::bars(title, "ms a tick", times));
}

/// Sends every NPC to the other side of the town as soon as it exists.
struct Stampede(Vec3);

impl Rules for Stampede {
    type State = ();

    fn spawn(&self, _: &mut (), npc: &mut Actor) {
        npc.steer(Steering::GoTo(2.0 * self.0 - npc.motion().position));
    }
}

/// How many ticks one worker takes to find paths through a dense town for a thousand NPCs that are all
/// sent off in one tick, and the slowest tick meanwhile.
fn stampede(report: &mut Report) -> Result<()> {
    let field = Field::new(250.0);
    let map_file = field.map_file("adventurer", &[("jackal", STAMPEDE_NPCS)], "");
    let content = town::content(field, &map_file)?;
    let mut world = World::builder(content).rules(Stampede(field.centre())).build()?;
    let mut slowest = Duration::ZERO;
    let mut last_short_tick = None;
    let mut due = Instant::now();
    for tick in 1..=STAMPEDE_TICKS {
        let deferred = world.stats().paths_deferred;
        world.work_ahead(move || Instant::now() >= due);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        world.tick();
        slowest = slowest.max(due.elapsed());
        due = Instant::now().max(due + TICK);
        if world.stats().paths_deferred > deferred {
            last_short_tick = Some(tick);
        }
    }
    let searches = world.stats().path_searches;
    ensure!(searches > u64::from(STAMPEDE_NPCS) / 2, "the NPCs searched only {searches} paths");
    // The last searches are done in the tick after the last whose budget fell short.
    let ticks = last_short_tick.filter(|tick| *tick < STAMPEDE_TICKS).map(|tick| tick + 1);
    let ticks = ticks.context("the stampede's searches never filled a tick, or never ended")?;
    report.set("stampede_tick_max_ms", millis(slowest));
    report.set("stampede_ticks", ticks);
    report.notes.push(format!(
        "When {STAMPEDE_NPCS} NPCs ask for a path at once, the slowest tick takes {slowest:.1?}, and all have one after {ticks} ticks."
    ));
    Ok(())
}
