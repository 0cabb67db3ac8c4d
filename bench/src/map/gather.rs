//! `gather`: players who converge, fight and disperse, against the same players staying scattered.

use std::time::Duration;

use anyhow::Result;
use fangate_map::world::World;

use super::field::{self, Field, PLAYERS_IN_VIEW, Walker};
use super::rig::{ScriptedWorld, TICK, millis, pinned, ticks_in};
use crate::host;
use crate::options::Options;
use crate::progress::Progress;
use crate::report::{Axis, Chart, Report, Table, short};

const DEFAULT_FIGHT: Duration = Duration::from_secs(10);
const WORKERS: usize = 2;
const ROUNDS: u32 = 2;
const ARENA_RADIUS: f32 = 30.0;
/// Players who could die would respawn far away, and the crowd would never be whole.
const IMMORTAL: &str = r#"
[creatures.immortal]
kind = "player"
health = 1_000_000_000
speed = 6
cylinders = [{ radius = 0.5, height = 1.8 }]
skills = ["spin", "thrust", "firestorm"]
"#;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// How many players gather
    #[arg(long, default_value_t = 1000, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    players: u32,
}

struct Population {
    rig: ScriptedWorld,
    field: Field,
    rotation: [u16; 3],
    most_ghosts: f64,
}

pub(super) fn run(&Arguments { players }: &Arguments, options: &Options) -> Result<Report> {
    let fight = options.duration.unwrap_or(DEFAULT_FIGHT);
    let work = format!(
        "{players} players at the density of `world` walk into a circle of {ARENA_RADIUS} m radius, \
         fight for {fight:?} and walk back, {ROUNDS} times"
    );
    let mut report = Report::new("gather", work);
    let cores = host::cores();
    let mut scattered = Population::new(players, &cores, ticks_in(fight))?;
    scattered.play("scattered", 3 * ticks_in(fight), scattered.field.radius);
    let mut gathering = Population::new(players, &cores, ticks_in(fight))?;
    let fight_cpu = gathering.gather(ticks_in(fight));

    let calm = scattered.cpu_per_tick();
    let ratio = gathering.cpu_per_tick().div_duration_f64(calm);
    let peak_ratio = fight_cpu.div_duration_f64(calm);
    report.set("cpu_ratio", ratio);
    report.set("fight_cpu_ratio", peak_ratio);
    report.set("tick_p99_ms", millis(gathering.rig.costs.p99()));
    report.set("scattered_tick_p99_ms", millis(scattered.rig.costs.p99()));
    let header = [
        "players",
        "most ghosts each",
        "deliveries/s",
        "hits/s",
        "CPU ms a tick",
        "p99 ms",
        "worst ms",
    ];
    let mut table = Table::new(format!("On {} workers", WORKERS.min(cores.len())), header);
    table.row(scattered.row("scattered"));
    table.row(gathering.row("gathering"));
    report.tables.push(table);
    report.notes.push(format!(
        "Gathering costs {ratio:.2}× the CPU in all, and {peak_ratio:.2}× during the fight."
    ));
    report.charts.push(gathering.chart());
    Ok(report)
}

impl Population {
    fn new(players: u32, cores: &[usize], warm_up: u32) -> Result<Self> {
        let field = Field::with_density(players, PLAYERS_IN_VIEW);
        let workers = WORKERS.min(cores.len());
        let content =
            field::content(&field.map_file("immortal", &field::wilderness(players), IMMORTAL))?;
        let rotation = field::rotation(&content);
        let rig = ScriptedWorld::new(
            pinned(World::builder(content).workers(workers), cores, workers)?,
            players,
        )?;
        let mut crowd = Self { rig, field, rotation, most_ghosts: 0.0 };
        crowd.play("warming up", warm_up, field.radius);
        crowd.rig.start_measuring();
        Ok(crowd)
    }

    /// Returns the CPU time of a tick in the fights.
    fn gather(&mut self, fight_ticks: u32) -> Duration {
        let centre = self.field.centre();
        let radius = self.field.radius;
        let mut fight_cpu = Duration::ZERO;
        let walk_ticks = ticks_in(Duration::from_secs_f32(Walker::seconds_for(radius)));
        let homes: Vec<_> = self.rig.walkers.iter().map(|walker| walker.motion.position).collect();
        for _ in 0..ROUNDS {
            for walker in &mut self.rig.walkers {
                let place = field::point_within(centre, ARENA_RADIUS, &mut walker.random);
                walker.head_for(place);
            }
            self.play("converging", walk_ticks, ARENA_RADIUS);
            let before = self.rig.costs.cpu;
            self.play("fighting", fight_ticks, ARENA_RADIUS);
            fight_cpu += self.rig.costs.cpu - before;
            for (walker, home) in self.rig.walkers.iter_mut().zip(&homes) {
                walker.head_for(*home);
            }
            self.play("dispersing", walk_ticks, radius);
        }
        fight_cpu / (ROUNDS * fight_ticks)
    }

    fn play(&mut self, phase: &str, ticks: u32, radius: f32) {
        let progress = Progress::counting(phase, ticks as usize);
        let centre = self.field.centre();
        for tick in 0..ticks {
            self.rig.script(|player, walker, inputs| {
                inputs.send(player, walker.step(centre, radius));
                if let Some(cast) = walker.skill(self.rotation) {
                    inputs.send(player, cast);
                }
            });
            self.rig.tick(|_, _| {});
            self.most_ghosts = self.most_ghosts.max(self.rig.ghosts_per_player());
            progress.set_count(tick as usize);
        }
    }

    fn cpu_per_tick(&self) -> Duration {
        self.rig.costs.cpu / self.rig.costs.ticks.len() as u32
    }

    fn row(&self, name: &str) -> Vec<String> {
        let costs = &self.rig.costs;
        let stats = self.rig.stats();
        let seconds = (TICK * costs.ticks.len() as u32).as_secs_f64();
        let worst = costs.ticks.iter().max().copied().unwrap_or_default();
        let rates =
            [self.most_ghosts, stats.deliveries as f64 / seconds, stats.hits as f64 / seconds];
        let figures =
            rates.into_iter().chain([self.cpu_per_tick(), costs.p99(), worst].map(millis));
        [name.to_owned()].into_iter().chain(figures.map(short)).collect()
    }

    fn chart(&self) -> Chart {
        let mut chart =
            Chart::lines("Slowest tick in each 4 s", Axis::linear("seconds"), Axis::linear("ms"));
        let slowest = self.rig.costs.ticks.chunks(240).filter_map(|ticks| ticks.iter().max());
        chart.add_line(
            "gathering",
            (0..).zip(slowest).map(|(at, tick)| (f64::from(4 * at), millis(*tick))),
        );
        chart.set_bound(millis(TICK));
        chart
    }
}
