//! `play`: bots, a gateway and a map server together, at the density of `world`.

mod ghosts;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use fangate_map::messages::{Event, GhostId, PackedMotion, Short, ToClient, ToServer, Violation};
use hashbrown::HashMap;
use hdrhistogram::Histogram;

use self::ghosts::Ghosts;
use super::field::{
    self, CLIENT_BUDGET, Field, MAP_NAME, MAX_GHOSTS, PLAYERS_IN_VIEW, VETERAN, Walker,
};
use crate::bots::{Behaviour, Outbox, Scout, Swarm, TURN_INTERVAL, Totals};
use crate::gateway::{Gateway, Target};
use crate::host;
use crate::load::Load;
use crate::options::Options;
use crate::progress::Progress;
use crate::report::{Axis, Chart, Report, Table, short};
use crate::site::Site;

const DEFAULT_BOTS: usize = 3000;
const DEFAULT_DURATION: Duration = Duration::from_secs(10);
const MAX_WARM_UP: Duration = Duration::from_secs(5);
/// Every skill is timed, but the moves of at most this many bots: timing all would slow them.
const TIMED_MOVERS: usize = 200;
/// Moves that a timed bot remembers: 6.4 s of them.
const REMEMBERED_MOVES: usize = 64;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    load: Load,
    #[command(flatten)]
    target: Target,
    /// Play on the map of this name behind the target, and start none
    #[arg(long, value_name = "NAME", requires = "target")]
    map: Option<String>,
    /// Gather all bots within this radius: alone on a map with the default budget, or in the middle of --map
    #[arg(long, value_name = "METRES", value_parser = clap::value_parser!(u16).range(1..=1000))]
    crowd: Option<u16>,
}

pub(super) fn run(arguments: &Arguments, options: &Options) -> Result<Report> {
    let load = &arguments.load;
    let duration = options.duration.unwrap_or(DEFAULT_DURATION);
    let bots = load.clients_or(DEFAULT_BOTS);
    let map = arguments.map.as_deref().unwrap_or(MAP_NAME);
    let mut site = match arguments.target.access()? {
        Some(access) => Site::at(access)?,
        None => Site::own(Gateway::start(&[], &[])?)?,
    };
    let (place, (field, rotation)) = match (&arguments.map, arguments.crowd) {
        (Some(_), None) => (format!("on the map {map}"), scout(&site, map)?),
        (Some(_), Some(radius)) => {
            let (field, rotation) = scout(&site, map)?;
            let place = format!("within {radius} m of the middle of the map {map}");
            (place, (field.narrowed_to(radius.into()), rotation))
        }
        (None, Some(radius)) => {
            (format!("within a radius of {radius} m"), start_crowd(&mut site, bots as u32, radius)?)
        }
        (None, None) => ("at the density of `world`".into(), start_map(&mut site, bots as u32)?),
    };
    let mut report =
        Report::new("play", format!("{bots} bots, a gateway and a map server, unpinned, {place}"));
    let players = Players::new(bots, field, rotation)?;
    let mut swarm = site.access.swarm(map, bots, load, players)?;
    if arguments.crowd.is_some() {
        let longest_walk = swarm.behaviour().longest_walk();
        play("gathering", &mut swarm, longest_walk)?;
    }
    play("warming up", &mut swarm, duration.min(MAX_WARM_UP))?;
    swarm.take_lag();
    swarm.behaviour().measured_from = Some(Instant::now());
    let cpu_before = cpu_times(&site);
    let delivered_before = swarm.totals().deliveries;
    play("playing", &mut swarm, duration)?;
    let rate = (swarm.totals().deliveries - delivered_before) as f64 / duration.as_secs_f64();
    let spent = cpu_times(&site).into_iter().zip(cpu_before);
    let cores: Vec<_> = spent
        .map(|(now, before)| (now.0, now.1.saturating_sub(before.1).div_duration_f64(duration)))
        .collect();
    let lag = super::rig::millis(swarm.take_lag());
    report.set("bot_lag_ms", lag);
    report
        .notes
        .push(format!("Up to {} ms of a latency is the bots' own wait for a core.", short(lag)));
    let (totals, players) = swarm.finish()?;
    site.check_alive()?;
    describe_load(bots, rate, &cores, &totals, &mut report);
    if let Some(map) = site.maps.first().filter(|_| arguments.crowd.is_some()) {
        describe_ticks(&map.log(), &mut report);
    }
    players.describe(load, &mut report);
    Ok(report)
}

fn start_map(site: &mut Site, bots: u32) -> Result<(Field, [u16; 3])> {
    let field = Field::with_density(bots, PLAYERS_IN_VIEW);
    let map_file = field.map_file("adventurer", &field::wilderness(bots), "");
    std::fs::write(site.folder().join("field.toml"), &map_file)
        .context("cannot write the map file")?;
    site.add_map("field.toml", &["--max-players", &bots.to_string()])?;
    Ok((field, field::rotation(&field::content(&map_file)?)))
}

fn start_crowd(site: &mut Site, bots: u32, radius: u16) -> Result<(Field, [u16; 3])> {
    let field = Field::new(radius.into());
    let map_file = field.map_file("veteran", &[], VETERAN);
    std::fs::write(site.folder().join("field.toml"), &map_file)
        .context("cannot write the map file")?;
    let flags = format!(
        "--max-players {bots} --client-budget {CLIENT_BUDGET} --max-ghosts {MAX_GHOSTS} \
         --status-interval 100ms --log-level info"
    );
    site.add_map("field.toml", &flags.split(' ').collect::<Vec<_>>())?;
    Ok((field, field::rotation(&field::content(&map_file)?)))
}

/// Reads the map server's status lines, which cover the logins and the warm-up too.
fn describe_ticks(log: &str, report: &mut Report) {
    let values = |key| log.split_whitespace().filter_map(move |word| word.strip_prefix(key));
    let total = |key| values(key).filter_map(|it| it.parse::<u64>().ok()).sum::<u64>();
    let in_millis = |text: &str| {
        let units = [("ms", 1.0), ("µs", 1e-3), ("s", 1e3)];
        let read = |(unit, scale)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * scale);
        units.into_iter().find_map(read)
    };
    let slowest = values("slowest_tick=").filter_map(in_millis).fold(0.0, f64::max);
    let figures = [
        ("map_ticks", "ticks run", total("ticks=") as f64),
        ("map_ticks_lost", "left out", total("ticks_lost=") as f64),
        ("map_tick_max_ms", "slowest ms", slowest),
        ("map_client_lags", "reports of a client behind", total("client_lags=") as f64),
        ("map_link_lags", "reports of the link behind", total("link_lags=") as f64),
    ];
    let mut table = Table::new("The map's ticks, from its start", figures.map(|it| it.1));
    table.row(figures.map(|it| short(it.2)));
    report.tables.push(table);
    for (key, _, value) in figures {
        report.set(key, value);
    }
}

/// Sends one bot ahead to learn the size of somebody else's map, and its player's first skills.
fn scout(site: &Site, map: &str) -> Result<(Field, [u16; 3])> {
    let mut scout = site.access.swarm(map, 1, &Load::default(), Scout::default())?;
    for _ in 0..100 {
        scout.play_until(Instant::now() + TURN_INTERVAL)?;
        if let Some((catalog, player)) = scout.behaviour().findings() {
            let player = catalog.creatures.get(usize::from(player.archetype));
            let skills = player.map(|it| &it.skills).filter(|skills| !skills.is_empty());
            let skills = skills.with_context(|| format!("players on {map:?} have no skill"))?;
            let field = Field::inside(catalog.size[0].min(catalog.size[1]));
            return Ok((field, [0, 1, 2].map(|slot| skills[slot % skills.len()])));
        }
    }
    bail!("the map {map:?} sent no catalog")
}

/// The CPU time of each process that is this tool's own.
fn cpu_times(site: &Site) -> Vec<(&'static str, Duration)> {
    let gateway = site.gateway.iter().map(|gateway| ("gateway", gateway.process.cpu_time()));
    let map = site.maps.iter().map(|map| ("map", map.cpu_time()));
    gateway.chain(map).chain([("bots", host::own_cpu_time())]).collect()
}

fn play(label: &str, swarm: &mut Swarm<Players>, duration: Duration) -> Result<()> {
    let progress = Progress::timed(label, duration);
    let start = Instant::now();
    for part in 1..=50 {
        progress.set_elapsed(start.elapsed());
        swarm.play_until(start + duration * part / 50)?;
    }
    Ok(())
}

fn describe_load(
    bots: usize,
    rate: f64,
    cores: &[(&str, f64)],
    totals: &Totals,
    report: &mut Report,
) {
    report.set("bots", bots);
    report.set("lost", totals.lost);
    report.set("deliveries_per_s", rate.round());
    for (name, share) in cores {
        report.set_in("cores_used", name, *share);
    }
    let names = cores.iter().map(|(name, _)| format!("cores for the {name}"));
    let mut table =
        Table::new("Load", ["deliveries/s".into(), "lost".into()].into_iter().chain(names));
    table.row([rate, totals.lost as f64].into_iter().chain(cores.iter().map(|it| it.1)).map(short));
    report.tables.push(table);
    report.failures.extend(
        totals.first_loss.iter().map(|cause| format!("{} lost; first {cause}", totals.lost)),
    );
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
    ghosts: Ghosts,
    /// Whether the bot has asked for the background since its last `Welcome`.
    has_asked_for_background: bool,
}

struct Players {
    players: Vec<Player>,
    /// The first bot fetches the catalog for all.
    scout: Scout,
    field: Field,
    rotation: [u16; 3],
    actions: HashMap<GhostId, Actions>,
    /// The moves of a bot are timed if its id has none of these bits.
    untimed_bits: GhostId,
    measured_from: Option<Instant>,
    /// Microseconds from when an action was due until an observer had it.
    move_latency: Histogram<u64>,
    cast_latency: Histogram<u64>,
    /// Microseconds from when a skill was due until its own caster saw it start.
    answer_latency: Histogram<u64>,
}

impl Players {
    fn new(bots: usize, field: Field, rotation: [u16; 3]) -> Result<Self> {
        let player = |seed| Player {
            walker: Walker::new(seed),
            id: 0,
            ghosts: Ghosts::default(),
            has_asked_for_background: false,
        };
        let latency = Histogram::new_with_max(100_000_000, 3)?;
        Ok(Self {
            players: (0..bots as u64).map(player).collect(),
            scout: Scout::default(),
            field,
            rotation,
            actions: HashMap::new(),
            untimed_bits: bots.div_ceil(TIMED_MOVERS).next_power_of_two() as GhostId - 1,
            measured_from: None,
            move_latency: latency.clone(),
            cast_latency: latency.clone(),
            answer_latency: latency,
        })
    }

    /// How long the farthest bot needs to reach the field.
    fn longest_walk(&self) -> Duration {
        let centre = self.field.centre();
        let distance = |it: &Player| (it.walker.motion.position - centre).truncate().length();
        let farthest = self.players.iter().map(distance).fold(self.field.radius, f32::max);
        Duration::from_secs_f32(Walker::seconds_for(farthest - self.field.radius))
    }

    fn slot(&self, skill: u16) -> Option<usize> {
        self.rotation.iter().position(|it| *it == skill)
    }

    /// `None` for a message that is not timed.
    #[inline]
    fn time(&mut self, bot: usize, message: &ToClient, now: Instant) -> Option<()> {
        let moved = self.players[bot].ghosts.follow(message, |id| id & self.untimed_bits == 0);
        let (due, latency) = match *message {
            ToClient::Event { id, event: Event::Casting { skill, .. }, .. }
            | ToClient::Short(Short::Casting { id, skill, .. }) => {
                let due = self.actions.get(&id)?.casts[self.slot(skill)?]?;
                if id == self.players[bot].id {
                    (due, &mut self.answer_latency)
                } else {
                    (due, &mut self.cast_latency)
                }
            }
            _ => {
                let (id, motion) = moved?;
                let sent =
                    self.actions.get(&id)?.moves.iter().rev().find(|sent| sent.0 == motion)?;
                (sent.1, &mut self.move_latency)
            }
        };
        if now >= self.measured_from? {
            latency.saturating_record((now - due).as_micros() as u64);
        }
        Some(())
    }

    fn describe(&self, load: &Load, report: &mut Report) {
        let at = |latency: &Histogram<u64>, percentile| {
            latency.value_at_percentile(percentile) as f64 / 1e3
        };
        let mut table = Table::new(
            "From an action to its observers",
            ["action", "timed", "p50 ms", "p99 ms", "max ms"],
        );
        let mut chart = Chart::lines("Latency", Axis::linear("percentile"), Axis::linear("ms"));
        let latencies = [
            ("move", &self.move_latency),
            ("skill", &self.cast_latency),
            ("skill, to its caster", &self.answer_latency),
        ];
        for (name, latency) in latencies {
            let figures =
                [latency.len() as f64, at(latency, 50.0), at(latency, 99.0), at(latency, 100.0)];
            table.row([name.to_owned()].into_iter().chain(figures.map(short)));
            chart
                .add_line(name, (1..100).step_by(7).map(f64::from).map(|it| (it, at(latency, it))));
        }
        let p99 = latencies.map(|(_, it)| at(it, 99.0)).into_iter().fold(0.0, f64::max);
        report.set("p99_ms", p99);
        report.set("answer_p50_ms", at(&self.answer_latency, 50.0));
        report.set("answer_p99_ms", at(&self.answer_latency, 99.0));
        if latencies.iter().all(|(_, latency)| latency.is_empty()) {
            report.failures.push("no action reached an observer".into());
        }
        report.failures.extend(load.check_p99(p99));
        report.tables.push(table);
        report.charts.push(chart);
    }
}

impl Behaviour for Players {
    #[inline]
    fn hear(&mut self, bot: usize, message: &ToClient, now: Instant) -> Result<(), Violation> {
        self.time(bot, message, now);
        if bot == 0 && self.scout.findings().is_none() {
            self.scout.hear(bot, message, now)?;
        }
        let player = &mut self.players[bot];
        player.walker.hear(message);
        if let ToClient::Welcome(welcome) = message {
            player.id = welcome.id;
            player.has_asked_for_background = false;
        }
        player.ghosts.check(message)
    }

    fn act(&mut self, bot: usize, due: Instant, outbox: &mut Outbox) {
        if bot == 0 {
            self.scout.act(bot, due, outbox);
        }
        let Player { walker, id, has_asked_for_background, .. } = &mut self.players[bot];
        let is_offered = self.scout.findings().is_some_and(|(catalog, _)| catalog.view.background);
        if is_offered && !std::mem::replace(has_asked_for_background, true) {
            outbox.send(ToServer::AcceptBackground);
        }
        outbox.send(walker.step(self.field.centre(), self.field.radius));
        if *id & self.untimed_bits == 0 {
            let moves = &mut self.actions.entry(*id).or_default().moves;
            moves.drain(..moves.len().saturating_sub(REMEMBERED_MOVES - 1));
            moves.push((walker.motion.pack(), due));
        }
        let id = *id;
        if let Some(cast @ ToServer::Cast { skill, .. }) = walker.skill(self.rotation) {
            outbox.send(cast);
            if let Some(slot) = self.slot(skill) {
                self.actions.entry(id).or_default().casts[slot] = Some(due);
            }
        }
    }
}
