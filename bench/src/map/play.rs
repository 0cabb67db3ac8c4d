//! `play`: bots, a gateway and a map server together, at the density of `world`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fangate_map::messages::{Event, GhostId, PackedMotion, ToClient, ToServer, Violation};
use hashbrown::HashMap;
use hdrhistogram::Histogram;

use super::field::{self, Field, MAP_NAME, PLAYERS_IN_VIEW, Walker};
use crate::bots::{Minds, Outbox, Site, Swarm, Tally};
use crate::cli::Options;
use crate::host;
use crate::progress::Progress;
use crate::report::{Axis, Chart, Report, Table, short};

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
const MAX_WARM_UP: Duration = Duration::from_secs(5);
/// Every skill is timed, and the moves of one bot in this many. Timing all would slow the bots.
const MOVE_SAMPLING: GhostId = 16;
/// Moves that a timed bot remembers: 6.4 s of them.
const REMEMBERED_MOVES: usize = 64;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// How many bots play
    #[arg(long, default_value_t = 3000, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=15_000))]
    bots: u32,
    /// Fail if the 99th percentile is longer than this, such as 150ms
    #[arg(long, value_name = "TIME", value_parser = crate::cli::parse_duration)]
    max_p99: Option<Duration>,
}

pub(super) fn run(arguments: &Arguments, options: &Options) -> Result<Report> {
    let (bots, duration) = (arguments.bots, options.duration.unwrap_or(DEFAULT_DURATION));
    let work =
        format!("{bots} bots, a gateway and a map server, unpinned, at the density of `world`");
    let mut report = Report::new("play", work);
    let field = Field::with_density(bots, PLAYERS_IN_VIEW);
    let map_file = field.map_file("adventurer", &field::wilderness(bots), "");
    let mut site = Site::start(&[])?;
    std::fs::write(site.folder().join("field.toml"), &map_file)
        .context("cannot write the map file")?;
    site.add_map("field.toml", &[])?;
    let players = Players::new(bots, field, field::rotation(&field::content(&map_file)?))?;
    let mut swarm = Swarm::connect(&site, MAP_NAME, bots as usize, players)?;

    play("warming up", &mut swarm, duration.min(MAX_WARM_UP))?;
    swarm.minds().measured_from = Some(Instant::now());
    let cpu =
        |site: &Site| [site.gateway.cpu_time(), site.maps[0].cpu_time(), host::own_cpu_time()];
    let (cpu_before, delivered_before) = (cpu(&site), swarm.tally().deliveries);
    play("playing", &mut swarm, duration)?;
    let rate = (swarm.tally().deliveries - delivered_before) as f64 / duration.as_secs_f64();
    let spent =
        cpu(&site).into_iter().zip(cpu_before).map(|(now, before)| now.saturating_sub(before));
    let cores: Vec<_> = spent.map(|spent| spent.div_duration_f64(duration)).collect();
    let (tally, players) = swarm.finish()?;
    site.check_alive()?;

    describe_load(bots, rate, &cores, &tally, &mut report);
    players.describe(arguments.max_p99, &mut report);
    Ok(report)
}

fn play(label: &str, swarm: &mut Swarm<Players>, duration: Duration) -> Result<()> {
    let (progress, start) = (Progress::timed(label, duration), Instant::now());
    (1..=50).try_for_each(|part| {
        progress.set_elapsed(start.elapsed());
        swarm.play_until(start + duration * part / 50)
    })
}

fn describe_load(bots: u32, rate: f64, cores: &[f64], tally: &Tally, report: &mut Report) {
    report.set("bots", bots);
    report.set("lost", tally.lost);
    report.set("deliveries_per_s", rate.round());
    for (name, share) in ["gateway", "map", "bots"].into_iter().zip(cores) {
        report.set_in("cores_used", name, *share);
    }
    let mut table =
        Table::new("Load", ["deliveries/s", "gateway cores", "map cores", "bot cores", "lost"]);
    table.row([rate].iter().chain(cores).map(|it| short(*it)).chain([tally.lost.to_string()]));
    report.tables.push(table);
    report
        .failures
        .extend(tally.first_loss.iter().map(|cause| format!("{} lost; first {cause}", tally.lost)));
}

/// When one bot's latest actions were due.
#[derive(Default)]
struct Actions {
    casts: [Option<Instant>; 3],
    moves: Vec<(PackedMotion, Instant)>,
}

struct Player {
    walker: Walker,
    id: GhostId,
    /// The last event's sequence number for each ghost. A whole view would not fit the cache.
    ghosts: HashMap<GhostId, u8>,
}

impl Player {
    #[inline]
    fn check(&mut self, message: &ToClient) -> Result<(), Violation> {
        match *message {
            ToClient::Moved { id, .. } if !self.ghosts.contains_key(&id) => {
                Err(Violation::Unknown(id))
            }
            ToClient::Event { id, sequence, .. } => {
                let last = self.ghosts.insert(id, sequence).ok_or(Violation::Unknown(id))?;
                match sequence.wrapping_sub(last).wrapping_sub(1) {
                    0 => Ok(()),
                    skipped => Err(Violation::Gap { id, skipped }),
                }
            }
            ToClient::Spawn { id, ref ghost, .. } => self
                .ghosts
                .insert(id, ghost.sequence)
                .map_or(Ok(()), |_| Err(Violation::SpawnedTwice(id))),
            ToClient::Despawn(id) => {
                self.ghosts.remove(&id).map(drop).ok_or(Violation::Unknown(id))
            }
            _ => Ok(()),
        }
    }
}

struct Players {
    players: Vec<Player>,
    field: Field,
    rotation: [u16; 3],
    actions: HashMap<GhostId, Actions>,
    measured_from: Option<Instant>,
    /// Microseconds from when an action was due until an observer had it.
    move_latency: Histogram<u64>,
    cast_latency: Histogram<u64>,
}

impl Players {
    fn new(bots: u32, field: Field, rotation: [u16; 3]) -> Result<Self> {
        let player = |seed| Player { walker: Walker::new(seed), id: 0, ghosts: HashMap::new() };
        let latency = Histogram::new_with_max(100_000_000, 3)?;
        Ok(Self {
            players: (0..bots.into()).map(player).collect(),
            field,
            rotation,
            actions: HashMap::new(),
            measured_from: None,
            move_latency: latency.clone(),
            cast_latency: latency,
        })
    }

    fn slot(&self, skill: u16) -> Option<usize> {
        self.rotation.iter().position(|it| *it == skill)
    }

    /// `None` for a message that is not timed.
    #[inline]
    fn time(&mut self, message: &ToClient, now: Instant) -> Option<()> {
        let (due, latency) = match *message {
            ToClient::Moved { id, motion, .. } if id.is_multiple_of(MOVE_SAMPLING) => {
                let sent =
                    self.actions.get(&id)?.moves.iter().rev().find(|sent| sent.0 == motion)?;
                (sent.1, &mut self.move_latency)
            }
            ToClient::Event { id, event: Event::Casting { skill, .. }, .. } => {
                (self.actions.get(&id)?.casts[self.slot(skill)?]?, &mut self.cast_latency)
            }
            _ => return None,
        };
        (now >= self.measured_from?)
            .then(|| latency.saturating_record((now - due).as_micros() as u64))
    }

    fn describe(&self, bound: Option<Duration>, report: &mut Report) {
        let at = |latency: &Histogram<u64>, percentile| {
            latency.value_at_percentile(percentile) as f64 / 1e3
        };
        let mut table = Table::new(
            "From an action to its observers",
            ["action", "timed", "p50 ms", "p99 ms", "max ms"],
        );
        let mut chart = Chart::lines("Latency", Axis::linear("percentile"), Axis::linear("ms"));
        for (name, latency) in [("move", &self.move_latency), ("skill", &self.cast_latency)] {
            let figures =
                [latency.len() as f64, at(latency, 50.0), at(latency, 99.0), at(latency, 100.0)];
            table.row([name.to_owned()].into_iter().chain(figures.map(short)));
            chart
                .add_line(name, (1..100).step_by(7).map(f64::from).map(|it| (it, at(latency, it))));
        }
        let p99 = at(&self.move_latency, 99.0).max(at(&self.cast_latency, 99.0));
        report.set("p99_ms", p99);
        if self.cast_latency.is_empty() {
            report.failures.push("no action reached an observer".into());
        }
        if let Some(bound) = bound.filter(|bound| p99 > super::rig::millis(*bound)) {
            report.failures.push(format!("p99 is {p99} ms, over the bound of {bound:?}"));
        }
        report.tables.push(table);
        report.charts.push(chart);
    }
}

impl Minds for Players {
    #[inline]
    fn hear(&mut self, bot: usize, message: &ToClient, now: Instant) -> Result<(), Violation> {
        self.time(message, now);
        let player = &mut self.players[bot];
        if let ToClient::Welcome(welcome) = message {
            player.id = welcome.id;
        }
        player.walker.hear(message);
        player.check(message)
    }

    fn act(&mut self, bot: usize, due: Instant, outbox: &mut Outbox) {
        let Player { walker, id, .. } = &mut self.players[bot];
        outbox.send(walker.step(self.field.centre(), self.field.radius));
        if id.is_multiple_of(MOVE_SAMPLING) {
            let moves = &mut self.actions.entry(*id).or_default().moves;
            moves.drain(..moves.len().saturating_sub(REMEMBERED_MOVES - 1));
            moves.push((walker.motion.pack(), due));
        }
        if let (id, Some(cast @ ToServer::Cast { skill, .. })) = (*id, walker.skill(self.rotation))
        {
            outbox.send(cast);
            if let Some(slot) = self.slot(skill) {
                self.actions.entry(id).or_default().casts[slot] = Some(due);
            }
        }
    }
}
