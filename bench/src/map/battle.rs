//! `battle`: thousands of players in one fight, each client within a budget.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use fangate_map::messages::{TICKS_PER_SECOND, ToServer};
use fangate_map::world::{Settings, World};
use hashbrown::HashMap;

use super::audience::Audience;
use super::field::{self, CLIENT_BUDGET, Field, MAX_GHOSTS, VETERAN, Walker};
use super::rig::{ScriptedWorld, TICK, TICKS_PER_STEP, millis, pinned, ticks_in};
use super::serial;
use crate::host;
use crate::options::Options;
use crate::progress::Progress;
use crate::report::{Axis, Chart, Report, Table, short};

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// The longest run. Some minutes later, even the veterans would begin to die.
const MAX_DURATION: Duration = Duration::from_secs(300);
const MAX_WARM_UP: Duration = Duration::from_secs(6);
const NEAREST: usize = 30;
/// A view is compared with the truth once in this many ticks. It shares no factor with a second's.
const TICKS_PER_LOOK: usize = 13;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// How many players fight
    #[arg(long, default_value_t = 10_000, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=10_000))]
    players: u32,
    /// The radius of the fight, in metres
    #[arg(long, default_value_t = 85, value_name = "METRES", value_parser = clap::value_parser!(u16).range(1..=1000))]
    radius: u16,
    /// Bytes a second for each client
    #[arg(long, default_value_t = CLIENT_BUDGET, value_name = "BYTES")]
    budget: u32,
    /// Workers, each on a core of its own [default: 2, cores permitting]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    workers: Option<u8>,
    /// The clients do not ask for the background and the short forms
    #[arg(long)]
    no_background: bool,
    /// Write all that the first player is sent to this file, as lines of tick, kind and hex
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
}

struct Battle {
    rig: ScriptedWorld,
    audience: Audience,
    field: Field,
    rotation: [u16; 3],
    /// For each player: how often one of its nearest had moved in the last tenth of a second as far
    /// as its client knew, and how often one was looked at.
    near_moves: Vec<(u32, u32)>,
    /// For each player that keeps a whole view: how often it showed one in range, and how often one
    /// was looked for.
    seen: Vec<(u64, u64)>,
    /// By age in ticks: how often one in range was shown from a snapshot of that age.
    background_ages: Vec<u64>,
}

pub(super) fn run(arguments: &Arguments, options: &Options) -> Result<Report> {
    let &Arguments { players, radius, budget, no_background, .. } = arguments;
    let duration = options.duration.unwrap_or(DEFAULT_DURATION);
    anyhow::ensure!(duration <= MAX_DURATION, "--duration may be at most {MAX_DURATION:?} here");
    let work = format!(
        "{players} players within a radius of {radius} m, all moving at 10 Hz and using a skill \
         every 2 s, with {budget} bytes a second for each"
    );
    let mut report = Report::new("battle", work);
    let cores = host::cores();
    let workers = arguments.workers.map_or(cores.len().min(2), usize::from);
    let field = Field::new(radius.into());
    let content = field::content(&field.map_file("veteran", &[], VETERAN))?;
    let rotation = field::rotation(&content);
    let mut settings = Settings::default();
    settings.client_budget = Some(budget);
    settings.max_ghosts = Some(MAX_GHOSTS);
    let world =
        pinned(World::builder(content).settings(settings).workers(workers), &cores, workers)?;

    let mut audience = Audience::new(players as usize);
    audience.recording = arguments.record.is_some().then(String::new);
    let mut rig = ScriptedWorld::with_reader(world, players, |command| audience.apply(command))?;
    for player in (0..players as usize).filter(|_| !no_background) {
        rig.inputs.send(player, ToServer::AcceptBackground);
    }
    let mut battle = Battle {
        rig,
        audience,
        field,
        rotation,
        near_moves: Vec::new(),
        seen: Vec::new(),
        background_ages: Vec::new(),
    };
    battle.play("warming up", ticks_in((2 * duration).min(MAX_WARM_UP)));
    battle.rig.start_measuring();
    battle.audience.start_measuring();
    battle.play("fighting", ticks_in(duration));

    battle.describe_map(workers, &mut report);
    battle.describe_clients(&mut report);
    battle.describe_kinds(&mut report);
    serial::describe(&battle.rig, workers, &mut report);
    report.failures.extend(battle.audience.first_violation.map(|it| it.to_string()));
    if let Some((path, lines)) = arguments.record.as_ref().zip(battle.audience.recording) {
        std::fs::write(path, lines).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(report)
}

impl Battle {
    fn play(&mut self, phase: &str, ticks: u32) {
        let progress = Progress::counting(phase, ticks as usize);
        self.near_moves = vec![(0, 0); self.rig.walkers.len()];
        self.seen = vec![(0, 0); self.audience.views().count()];
        self.background_ages = vec![0; usize::from(u8::MAX) + 1];
        for tick in 0..ticks {
            self.rig.script(|player, walker, inputs| {
                inputs.send(player, walker.step(self.field.centre(), self.field.radius));
                if let Some(cast) = walker.skill(self.rotation) {
                    inputs.send(player, cast);
                }
            });
            self.rig.tick_and_read(|_, _| {}, |command| self.audience.apply(command));
            self.audience.end_tick();
            self.count_near_moves(tick as usize % TICKS_PER_STEP);
            self.count_seen(tick as usize % TICKS_PER_LOOK);
            progress.set_count(tick as usize);
        }
    }

    /// Finds who is truly nearest to a sixth of the players, starting with `first`.
    fn count_near_moves(&mut self, first: usize) {
        let walkers = &self.rig.walkers;
        let share = NEAREST as f32 / walkers.len() as f32;
        // Even at the rim, a circle of this radius nearly always holds enough players.
        let cell_size = 2.0 * self.field.radius * share.sqrt();
        let cell_of = |it: &Walker| (it.motion.position / cell_size).as_ivec3().truncate();
        let mut cells: HashMap<_, Vec<_>> = HashMap::new();
        for (player, walker) in walkers.iter().enumerate() {
            cells
                .entry(cell_of(walker).to_array())
                .or_default()
                .push((player, walker.motion.position));
        }
        let mut around = Vec::new();
        for (player, walker) in walkers.iter().enumerate().skip(first).step_by(TICKS_PER_STEP) {
            let [x, y] = cell_of(walker).to_array();
            let block = (0..9).filter_map(|at| cells.get(&[x + at % 3 - 1, y + at / 3 - 1]));
            around.clear();
            for (other, position) in block.flatten().filter(|(other, _)| *other != player) {
                around.push((position.distance_squared(walker.motion.position).to_bits(), *other));
            }
            if around.len() > NEAREST {
                around.select_nth_unstable(NEAREST);
            }
            let (heard, looked_at) = &mut self.near_moves[player];
            for (_, other) in around.iter().take(NEAREST) {
                *heard += u32::from(self.audience.has_heard_within(
                    player,
                    *other,
                    TICKS_PER_STEP as u16,
                ));
                *looked_at += 1;
            }
        }
    }

    /// Compares some of the whole views, starting with `first`, with who is truly in range.
    fn count_seen(&mut self, first: usize) {
        let now = self.rig.world.stats().ticks as u16;
        let range = Settings::default().view_range;
        let walkers = &self.rig.walkers;
        let views = self.audience.views().zip(&mut self.seen);
        for ((player, view), (shown, looked_for)) in views.skip(first).step_by(TICKS_PER_LOOK) {
            let here = walkers[player].motion.position;
            for (other, walker) in walkers.iter().enumerate() {
                if other == player || walker.motion.position.distance(here) > range {
                    continue;
                }
                let id = self.audience.listeners[other].own_id;
                let figure = view.figure(id);
                if let Some(figure) = figure {
                    self.background_ages[usize::from(now.wrapping_sub(figure.tick).min(255))] += 1;
                }
                *shown += u64::from(figure.is_some() || view.ghost(id).is_some());
                *looked_for += 1;
            }
        }
    }

    /// The 99th percentile of the age of the snapshots shown, or 0 if nobody was in a background.
    fn background_age_p99(&self) -> Duration {
        let mut younger = (self.background_ages.iter().sum::<u64>() * 99).div_ceil(100);
        let ticks = self.background_ages.iter().position(|count| {
            younger = younger.saturating_sub(*count);
            younger == 0
        });
        TICK * ticks.unwrap_or_default() as u32
    }

    fn seconds(&self) -> f64 {
        (TICK * self.rig.costs.ticks.len() as u32).as_secs_f64()
    }

    fn describe_map(&self, workers: usize, report: &mut Report) {
        let costs = &self.rig.costs;
        let stats = self.rig.stats();
        let worst = costs.ticks.iter().max().copied().unwrap_or_default();
        let cpu = costs.cpu / costs.ticks.len() as u32;
        let rate = |count: u64| count as f64 / self.seconds();
        let figures = [
            ("tick_mean_ms", "mean ms", millis(costs.mean())),
            ("tick_p99_ms", "p99 ms", millis(costs.p99())),
            ("tick_max_ms", "worst ms", millis(worst)),
            ("tick_cpu_ms", "CPU ms a tick", millis(cpu)),
            ("hits_per_s", "hits/s", rate(stats.hits)),
            ("spawns_per_s", "spawns/s", rate(stats.spawns)),
            ("flickers_per_s", "back within 1 s", rate(self.audience.flickers)),
            ("deliveries_per_s", "deliveries/s", rate(stats.deliveries)),
            ("link_bytes_per_s", "link bytes/s", rate(stats.link_bytes)),
        ];
        let mut table =
            Table::new(format!("The map, on {workers} workers"), figures.map(|it| it.1));
        table.row(figures.map(|it| short(it.2)));
        report.tables.push(table);
        for (key, _, value) in figures {
            report.set(key, value);
        }
        let mut chart = Chart::lines("Tick time", Axis::linear("seconds"), Axis::linear("ms"));
        let slowest = costs.ticks.chunks(TICKS_PER_STEP).filter_map(|ticks| ticks.iter().max());
        let points = (0..).zip(slowest).map(|(at, tick)| (f64::from(at) / 10.0, millis(*tick)));
        chart.add_line("slowest in each 0.1 s", points);
        chart.set_bound(millis(TICK));
        report.charts.push(chart);
    }

    fn describe_clients(&self, report: &mut Report) {
        let listeners = self.audience.listeners.iter();
        let moves_per_second = f64::from(TICKS_PER_SECOND) / TICKS_PER_STEP as f64;
        let sampled = self.near_moves.iter().filter(|(_, looked_at)| *looked_at > 0);
        let near = spread(sampled.map(|it| moves_per_second * f64::from(it.0) / f64::from(it.1)));
        let ghosts = spread(listeners.clone().map(|it| it.ghosts.into()));
        let mean = spread(listeners.clone().map(|it| it.bytes as f64 / self.seconds()));
        let busiest = spread(listeners.map(|it| it.busiest_second.into()));
        let sampled = self.seen.iter().filter(|(_, looked_for)| *looked_for > 0);
        let seen = spread(sampled.map(|(shown, looked_for)| *shown as f64 / *looked_for as f64));
        let age = millis(self.background_age_p99());
        report.set("seen_share", seen[1]);
        report.set("seen_share_least", seen[0]);
        report.set("background_age_p99_ms", age);
        report.notes.push(format!("99% of the background is at most {age:.0} ms old."));
        report.set("near_moves_per_s", near[0]);
        report.set("near_moves_per_s_median", near[1]);
        report.set("median_ghosts", ghosts[1]);
        report.set("client_bytes_per_s_median", mean[1]);
        report.set("client_bytes_per_s_max", busiest[2]);
        let mut table = Table::new("The clients", ["", "least", "median", "most"]);
        for (name, figures) in [
            ("ghosts at the end", ghosts),
            ("per cent shown of those in range", seen.map(|share| 100.0 * share)),
            ("moves a second of each of the 30 nearest", near),
            ("bytes a second", mean),
            ("bytes in the busiest second", busiest),
        ] {
            table.row([name.to_owned()].into_iter().chain(figures.map(short)));
        }
        report.tables.push(table);
    }

    /// What the average client is sent of each kind of message, and what the map spends on that kind.
    fn describe_kinds(&self, report: &mut Report) {
        let stats = self.rig.stats();
        let timed = [
            ("snapshots", stats.snapshot_ns),
            ("moves", stats.move_ns),
            ("hits", stats.hit_ns),
            ("casts", stats.cast_ns),
            ("spawns", stats.spawn_ns),
            ("despawns", stats.despawn_ns),
            ("scoping", stats.scoping_ns),
        ];
        let timed_ns: u64 = timed.iter().map(|(_, nanoseconds)| nanoseconds).sum();
        let other_ns = (self.rig.costs.cpu.as_nanos() as u64).saturating_sub(timed_ns);
        let client_seconds = self.seconds() * self.rig.walkers.len() as f64;
        let header = ["kind", "a second", "bytes each", "bytes a second", "CPU ms a tick"];
        let mut table = Table::new("What the average client is sent, and the map's time", header);
        for (kind, nanoseconds) in timed.into_iter().chain([("other", other_ns)]) {
            let volume = self.audience.volumes.get(kind).copied().unwrap_or_default();
            let messages_per_second = volume.messages as f64 / client_seconds;
            let bytes_each = volume.bytes as f64 / volume.messages.max(1) as f64;
            let bytes_per_second = volume.bytes as f64 / client_seconds;
            let cpu_ms = nanoseconds as f64 / 1e6 / self.rig.costs.ticks.len() as f64;
            report.set_in("client_bytes_per_s_by_kind", kind, bytes_per_second);
            report.set_in("tick_cpu_ms_by_kind", kind, cpu_ms);
            let figures = [messages_per_second, bytes_each, bytes_per_second, cpu_ms];
            table.row([kind.to_owned()].into_iter().chain(figures.map(short)));
        }
        report.tables.push(table);
    }
}

/// The least, the median and the most.
fn spread(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let places = [0, values.len() / 2, values.len().saturating_sub(1)];
    places.map(|place| values.get(place).copied().unwrap_or_default())
}
