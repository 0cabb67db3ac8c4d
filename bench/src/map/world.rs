//! `world`: the most players that one map holds at 60 Hz, by number of workers.

use std::time::Duration;

use anyhow::Result;

use super::rig::{ScriptedWorld, TICK, millis, pinned, ticks_in};
use super::serial;
use super::wilderness::{Ground, Timing, Wilderness};
use crate::host;
use crate::options::Options;
use crate::progress::Progress;
use crate::report::{Axis, Chart, Report, Table, short};

const DEFAULT_DURATION: Duration = Duration::from_secs(5);
/// The search ends when what held and what did not are this close.
const PRECISION: f64 = 1.06;
const MAX_TRIALS: usize = 6;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Players in the first trial, which is also compared with a tenth of them
    #[arg(long, default_value_t = 6000, value_name = "N", value_parser = clap::value_parser!(u32).range(10..=50_000))]
    players: u32,
    /// The search goes no higher than this
    #[arg(long, default_value_t = 50_000, value_name = "N", value_parser = clap::value_parser!(u32).range(10..=50_000))]
    max_players: u32,
    /// The numbers of workers to try, each on a core of its own [default: 1,2, cores permitting]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(u8).range(1..))]
    workers: Vec<u8>,
    /// Play in a town of 500 walls on uneven ground
    #[arg(long)]
    terrain: bool,
}

struct Search {
    cores: Vec<usize>,
    ticks: u32,
    ground: Ground,
    trials: Table,
}

pub(super) fn run(arguments: &Arguments, options: &Options) -> Result<Report> {
    let work = "for each player 2 NPCs and 3 idle objects; 50 players in view, all moving at 10 Hz \
                and using a skill every 2 s";
    let mut report = Report::new("world", work);
    let header = [
        "workers",
        "players",
        "ghosts each",
        "CPU ms",
        "mean ms",
        "p99 ms",
        "deliveries/s",
        "hits/s",
        "corrections/s",
        "held",
    ];
    let ticks = ticks_in(options.duration.unwrap_or(DEFAULT_DURATION));
    let mut search = Search {
        cores: host::cores(),
        ticks,
        ground: if arguments.terrain { Ground::Terrain } else { Ground::Flat },
        trials: Table::new("Trials", header),
    };
    let mut counts: Vec<_> = arguments.workers.iter().map(|count| usize::from(*count)).collect();
    if counts.is_empty() {
        counts.extend(1..=search.cores.len().min(2));
    }
    let most_workers = counts.iter().copied().max().unwrap_or(1);
    let first_p99 = search.compare_sizes(arguments.players, &mut report)?;
    let mut held = Table::new("Players held at p99 tick ≤ 16.7 ms", ["workers", "players"]);
    let mut chart = Chart::lines("Tick time", Axis::linear("players"), Axis::linear("p99 ms"));
    let mut players_per_worker = f64::from(arguments.players) * TICK.div_duration_f64(first_p99);
    for workers in counts {
        let guess = players_per_worker * 0.85 * workers as f64;
        let (players, curve) = search.most_players(workers, guess as u32, arguments.max_players)?;
        players_per_worker = f64::from(players) / workers as f64;
        report.set_in("players_held", &workers.to_string(), players);
        held.row([workers as u32, players]);
        chart.add_line(&format!("{workers} workers"), curve);
        if players == arguments.max_players {
            report.notes.push(format!("With {workers} workers the search ended at --max-players."));
        }
    }
    serial::describe(&search.trial(arguments.players, most_workers)?, most_workers, &mut report);
    chart.set_bound(millis(TICK));
    report.charts.push(chart);
    report.tables.extend([search.trials, held]);
    Ok(report)
}

impl Search {
    /// Warms up for as long as it then measures.
    fn trial(&mut self, players: u32, workers: usize) -> Result<ScriptedWorld> {
        let wilderness = Wilderness::new(players, self.ground)?;
        let world = wilderness.world(workers);
        let mut rig = ScriptedWorld::new(pinned(world, &self.cores, workers)?, players)?;
        let progress = Progress::counting(
            format!("{players} players, {workers} workers"),
            2 * self.ticks as usize,
        );
        for tick in 0..2 * self.ticks {
            if tick == self.ticks {
                rig.start_measuring();
            }
            wilderness.script(&mut rig, Timing::Compensated);
            rig.tick(|_, _| {});
            progress.set_count(tick as usize);
        }
        self.list(&rig, workers);
        Ok(rig)
    }

    fn list(&mut self, rig: &ScriptedWorld, workers: usize) {
        let rate = |count: u64| short(count as f64 / (TICK * self.ticks).as_secs_f64());
        self.trials.row([
            workers.to_string(),
            rig.walkers.len().to_string(),
            short(rig.ghosts_per_player()),
            short(millis(rig.costs.cpu / self.ticks)),
            short(millis(rig.costs.mean())),
            short(millis(rig.costs.p99())),
            rate(rig.stats().deliveries),
            rate(rig.stats().hits),
            rate(rig.stats().corrections),
            (if rig.costs.p99() <= TICK { "yes" } else { "no" }).to_owned(),
        ]);
    }

    /// The most players that held in a trial, and each trial's p99.
    fn most_players(
        &mut self,
        workers: usize,
        guess: u32,
        most: u32,
    ) -> Result<(u32, Vec<(f64, f64)>)> {
        let mut held = 0;
        let mut failed = f64::INFINITY;
        let mut curve = Vec::new();
        let mut players = guess.clamp(10, most);
        for _ in 0..MAX_TRIALS {
            let p99 = self.trial(players, workers)?.costs.p99();
            curve.push((f64::from(players), millis(p99)));
            if p99 <= TICK {
                held = players
            } else {
                failed = players.into()
            }
            if held == most || failed <= (f64::from(held) * PRECISION).max(10.0) {
                break;
            }
            let estimate = f64::from(players) * TICK.div_duration_f64(p99);
            let low = f64::from(held) * PRECISION.sqrt();
            let high = failed / PRECISION.sqrt();
            players = (estimate.max(low).min(high) as u32).clamp(10, most);
        }
        curve.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok((held, curve))
    }

    /// Reports how time and memory grow, and where the time goes. Returns the larger world's p99.
    fn compare_sizes(&mut self, players: u32, report: &mut Report) -> Result<Duration> {
        let resident =
            || host::kibibyte_field("/proc/self/status", "VmRSS").map(|bytes| bytes as f64);
        let mut table =
            Table::new("Growth on one worker", ["players", "µs/s per player", "KiB per player"]);
        // The small world stays alive, so that the large one cannot reuse its memory.
        let mut rigs = Vec::new();
        for players in [players / 10, players] {
            let before = resident()?;
            let rig = self.trial(players, 1)?;
            let micros = rig.costs.mean().div_duration_f64(TICK) * 1e6 / f64::from(players);
            let bytes = (resident()? - before) / f64::from(players);
            report.set_in("cpu_us_per_player_second", &players.to_string(), micros);
            report.set_in("bytes_per_player", &players.to_string(), bytes.round());
            table.row([players.to_string(), short(micros), short(bytes / 1024.0)]);
            rigs.push(rig);
        }
        report.tables.push(table);
        describe_time_shares(&rigs[1], report);
        Ok(rigs[1].costs.p99())
    }
}

fn describe_time_shares(rig: &ScriptedWorld, report: &mut Report) {
    let stats = rig.stats();
    let total = rig.costs.total().as_nanos() as f64;
    let mut table = Table::new(
        format!("Where the time goes at {} players", rig.walkers.len()),
        ["work", "share"],
    );
    for (key, work, nanoseconds) in [
        ("packets", "routing packets", rig.costs.intake.as_nanos() as u64),
        ("actions", "parsing, checking and publishing them", stats.input_ns),
        ("timers", "timers: targeting times, NPCs, scoping", stats.timer_ns),
        ("region_log", "applying the region log", stats.region_ns),
        ("merge", "joining the output", stats.merge_ns),
    ] {
        report.set_in("cpu_share", key, nanoseconds as f64 / total);
        table.row([work.to_owned(), format!("{:.1}%", 100.0 * nanoseconds as f64 / total)]);
    }
    report.tables.push(table);
}
