//! `instances`: many small worlds on one core, and whether their memory comes back.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fangate_backend::{Attachment, Event, Origin, Reason};
use fangate_map::messages::ToClient;
use fangate_map::world::{Settings, World, sim};
use fangate_wire::link::FromBackend;

use super::field::{self, Field, Walker};
use super::rig::{Costs, Inputs, LINK, TICK, TICKS_PER_STEP, handle, millis, pinned, ticks_in};
use crate::host;
use crate::options::Options;
use crate::progress::Progress;
use crate::report::{Axis, Chart, Report, Table, short};

const DEFAULT_DURATION: Duration = Duration::from_secs(5);
const PLAYERS: usize = 5;
const NPCS: u32 = 20;
const RADIUS: f32 = 40.0;
/// How often all instances are closed and others opened.
const GENERATIONS: usize = 10;
/// The instances open over this many ticks.
const OPENING_TICKS: usize = 30;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// How many instances are open at once
    #[arg(long, default_value_t = 1000, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    instances: u16,
}

struct Dungeons {
    world: World,
    field: Field,
    rotation: [u16; 3],
    walkers: Vec<Walker>,
    inputs: Inputs,
    costs: Costs,
    ticks: usize,
}

pub(super) fn run(arguments: &Arguments, options: &Options) -> Result<Report> {
    let count = usize::from(arguments.instances);
    let work = format!(
        "{count} instances with {PLAYERS} players and {NPCS} NPCs each, all moving at 10 Hz and using a skill every 2 s, on one core"
    );
    let mut report = Report::new("instances", work);
    let resident = || host::kibibyte_field("/proc/self/status", "VmRSS").map(|bytes| bytes as f64);
    let mut dungeons = Dungeons::new(count)?;
    // Single openings show what an opening costs, and also warm the process up.
    let open_times: Vec<_> = (0..20).map(|_| dungeons.time_one_opening()).collect::<Result<_>>()?;
    let before = resident()?;

    let ticks = ticks_in(options.duration.unwrap_or(DEFAULT_DURATION)) as usize;
    let progress = Progress::counting("playing, then opening and closing", 2 + GENERATIONS);
    dungeons.open(count);
    dungeons.play(ticks);
    progress.set_count(1);
    dungeons.costs = Costs::default();
    dungeons.play(ticks);
    let costs = std::mem::take(&mut dungeons.costs);
    let full = resident()?;
    dungeons.close()?;
    let after_first = resident()?;
    for generation in 1..GENERATIONS {
        progress.set_count(2 + generation);
        dungeons.open(count);
        dungeons.close()?;
    }

    let figures = [
        ("tick_mean_ms", "mean ms", millis(costs.mean())),
        ("tick_p99_ms", "p99 ms", millis(costs.p99())),
        ("bytes_per_instance", "bytes each", (full - before) / count as f64),
        (
            "open_ms",
            "slowest opening, ms",
            millis(open_times.into_iter().max().unwrap_or_default()),
        ),
        ("growth_bytes", "growth over all generations, bytes", resident()? - after_first),
    ];
    let mut table =
        Table::new(format!("{count} instances, {GENERATIONS} times over"), figures.map(|it| it.1));
    table.row(figures.map(|it| short(it.2)));
    report.tables.push(table);
    for (key, _, value) in figures {
        report.set(key, value);
    }
    let mut chart = Chart::lines("Tick time", Axis::linear("tick"), Axis::linear("ms"));
    chart.add_line(
        "one core",
        (0..).zip(&costs.ticks).map(|(at, tick)| (f64::from(at), millis(*tick))),
    );
    chart.set_bound(millis(TICK));
    report.charts.push(chart);
    Ok(report)
}

impl Dungeons {
    fn new(count: usize) -> Result<Self> {
        let field = Field::new(RADIUS);
        let content = field::content(
            &(field.map_file("adventurer", &[("jackal", NPCS)], "") + "instanced = true"),
        )?;
        let rotation = field::rotation(&content);
        let mut settings = Settings::default();
        settings.max_players = (count * PLAYERS) as u32;
        settings.linger = Duration::ZERO;
        settings.instance_linger = Duration::ZERO;
        let builder = pinned(World::builder(content).settings(settings), &host::cores(), 1)?;
        Ok(Self {
            world: builder.build_all(None, Vec::new())?,
            field,
            rotation,
            walkers: Vec::new(),
            inputs: Inputs::default(),
            costs: Costs::default(),
            ticks: 0,
        })
    }

    fn add_party(&mut self, instance: &str) {
        for _ in 0..PLAYERS {
            let player = self.walkers.len();
            // Each user keeps to one address, since a login goes to where its character is stored.
            let user = format!("bot{player}-{instance}");
            let mut attachment = Attachment::new(handle(player), user);
            attachment.instance = instance.into();
            self.world.handle(Event::Attached(Box::new(attachment)));
            self.walkers.push(Walker::new(player as u64));
        }
    }

    /// Opens one instance, and returns the time from the first arrival until all its creatures
    /// exist.
    fn time_one_opening(&mut self) -> Result<Duration> {
        let start = Instant::now();
        self.add_party("alone");
        while self.world.creatures() < NPCS {
            self.tick();
        }
        let took = start.elapsed();
        self.close()?;
        Ok(took)
    }

    fn open(&mut self, count: usize) {
        for tick in 0..OPENING_TICKS {
            for instance in (tick..count).step_by(OPENING_TICKS) {
                self.add_party(&instance.to_string());
            }
            self.tick();
        }
    }

    fn close(&mut self) -> Result<()> {
        for player in 0..self.walkers.len() {
            self.world.handle(Event::detached(handle(player), Reason::NORMAL, Origin::Gateway));
        }
        self.walkers.clear();
        for _ in 0..10 {
            self.world.tick();
        }
        ensure!(self.world.instances() == 0, "{} instances stayed open", self.world.instances());
        Ok(())
    }

    fn play(&mut self, ticks: usize) {
        for _ in 0..ticks {
            let due = self
                .walkers
                .iter_mut()
                .enumerate()
                .skip(self.ticks % TICKS_PER_STEP)
                .step_by(TICKS_PER_STEP);
            for (player, walker) in due {
                self.inputs.send(player, walker.step(self.field.centre(), self.field.radius));
                if let Some(cast) = walker.skill(self.rotation) {
                    self.inputs.send(player, cast);
                }
            }
            self.tick();
        }
    }

    fn tick(&mut self) {
        let events = self.inputs.events();
        let start = Instant::now();
        for event in events {
            self.world.handle(event);
        }
        self.world.tick();
        self.costs.ticks.push(start.elapsed());
        self.ticks += 1;
        sim::for_each_command(self.world.commands(0), LINK, |command, _| {
            if let FromBackend::Send { handle, message } = command
                && let Ok(message) = ToClient::decode(message.kind, message.payload)
            {
                self.walkers[handle as usize - 1].hear(&message);
            }
        });
    }
}
