//! `culling`: what each way to cull idle objects saves, and how many objects it makes pop in.

use std::collections::VecDeque;
use std::f32::consts::{FRAC_PI_2, FRAC_PI_4};
use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use fangate_map::messages::{Motion, TICKS_PER_SECOND, ToClient, ToServer, Vec3};
use fangate_map::world::{Culling, Settings, World};

use super::field;
use super::rig::{ScriptedWorld, millis, pinned, ticks_in};
use crate::host;
use crate::options::Options;
use crate::progress::Progress;
use crate::report::{Chart, Report, Table, short};

const DEFAULT_DURATION: Duration = Duration::from_secs(60);
const PLAYERS: u32 = 32;
const OBJECTS: u32 = 180;
const MAP_SIDE: f32 = 600.0;
const RANGE: f32 = 300.0;
/// What appears beyond this has simply come into range.
const POP_IN_RANGE: f32 = RANGE - 5.0;
const FLICK_TURNS: u32 = 100;
/// Half of a 100 ms round trip.
const ONE_WAY_TICKS: u32 = 3;
const CENTRE: Vec3 = Vec3::new(MAP_SIDE / 2.0, MAP_SIDE / 2.0, 0.0);

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Multiplies the number of objects
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100))]
    scale: u32,
}

pub(super) fn run(&Arguments { scale }: &Arguments, options: &Options) -> Result<Report> {
    let work = format!(
        "{PLAYERS} players among {} objects, 75% idle, on a 600 m map; 300 m range, 20 passes a \
         second; a 90° view flicked by 90–180° every 10 s; 100 ms round trip",
        OBJECTS * scale
    );
    let mut report = Report::new("culling", work);
    let cores = host::cores();
    let map = map_file(OBJECTS * scale)?;
    let ticks = ticks_in(options.duration.unwrap_or(DEFAULT_DURATION));
    for (key, title, refresh) in [
        ("", "Every ghost due in every pass", Duration::ZERO),
        (
            "default_refresh_",
            "With the default refresh_interval",
            Settings::default().refresh_interval,
        ),
    ] {
        let battles = Culling::ALL.iter().map(|mode| Battle::new(&map, *mode, refresh, &cores));
        let mut battles = battles.collect::<Result<Vec<_>>>()?;
        let progress = Progress::counting(title, ticks as usize);
        // The modes take turns, so that changes in the machine's speed affect all of them alike.
        for done in (0..ticks).step_by(TICKS_PER_SECOND as usize) {
            for battle in &mut battles {
                battle.play(TICKS_PER_SECOND.min(ticks - done));
            }
            progress.set_count(done as usize);
        }
        describe(key, title, &battles, &mut report);
    }
    report.notes.push(
        "In the first table `off` scores and serializes every ghost in range on every pass, as an \
         engine without change tracking does. The second shows what is left to save when it does not."
            .into(),
    );
    Ok(report)
}

fn describe(key: &str, title: &str, battles: &[Battle], report: &mut Report) {
    let mut table = Table::new(
        title,
        ["mode", "ms a tick", "CPU saved", "pop-ins", "ghosts each", "link bytes"],
    );
    let saved = |battle: &Battle| {
        1.0 - battle.rig.costs.total().div_duration_f64(battles[0].rig.costs.total())
    };
    for battle in battles {
        let mode = battle.mode.to_string();
        let rig = &battle.rig;
        report.set_in(&format!("{key}cpu_saved"), &mode, saved(battle));
        report.set_in(&format!("{key}pop_ins"), &mode, battle.pop_ins);
        report.set_in(&format!("{key}link_bytes"), &mode, rig.stats().link_bytes);
        table.row([
            mode,
            format!("{:.3}", millis(rig.costs.mean())),
            format!("{:.0}%", 100.0 * saved(battle)),
            battle.pop_ins.to_string(),
            short(rig.ghosts_per_player()),
            short(rig.stats().link_bytes as f64),
        ]);
    }
    report.tables.push(table);
    let times =
        battles.iter().map(|battle| (battle.mode.to_string(), millis(battle.rig.costs.mean())));
    report.charts.push(Chart::bars(title, "ms a tick", times));
}

/// The players count among the quarter that is not idle. The rest of it are roaming NPCs.
fn map_file(objects: u32) -> Result<String> {
    let mut text = format!(
        r#"map = {{ name = "field", size = [{MAP_SIDE}, {MAP_SIDE}], start_radius = {RANGE}, player = "adventurer" }}
        creatures.jeep = {{ kind = "vehicle", health = 900, speed = 20, cylinders = [{{ radius = 2, height = 2 }}] }}
        creatures.patrol = {{ kind = "npc", health = 100, speed = 10, wander = 100, cylinders = [{{ radius = 1, height = 2 }}] }}
        "#
    );
    let mut random = fastrand::Rng::with_seed(1);
    for index in PLAYERS..objects {
        let creature = if index < objects / 4 { "patrol" } else { "jeep" };
        let x = random.f32() * MAP_SIDE;
        let y = random.f32() * MAP_SIDE;
        writeln!(text, "[[objects]]\ncreature = {creature:?}\nat = [{x}, {y}]")?;
    }
    Ok(text)
}

struct Battle {
    mode: Culling,
    rig: ScriptedWorld,
    tick: u32,
    /// Where each client looks now, which the server learns later.
    facings: Vec<f32>,
    /// Moves on their way to the server, and idle objects' spawns on their way to clients.
    moves: VecDeque<(u32, usize, ToServer<'static>)>,
    spawns: VecDeque<(u32, usize, Vec3)>,
    pop_ins: u64,
}

impl Battle {
    fn new(map_file: &str, mode: Culling, refresh: Duration, cores: &[usize]) -> Result<Self> {
        let mut settings = Settings::default();
        settings.culling = mode;
        // A budget would leave out some of the work in which the modes differ.
        settings.client_budget = None;
        settings.max_ghosts = None;
        settings.refresh_interval = refresh;
        settings.view_range = RANGE;
        settings.scope_interval = Duration::from_millis(50);
        settings.scope_budget = 1 << 26;
        let world = World::builder(field::content(map_file)?).settings(settings);
        let rig = ScriptedWorld::new(pinned(world, cores, 1)?, PLAYERS)?;
        let facings = vec![0.0; PLAYERS as usize];

        let mut battle = Self {
            mode,
            rig,
            tick: 0,
            facings,
            moves: VecDeque::new(),
            spawns: VecDeque::new(),
            pop_ins: 0,
        };
        battle.play(2 * TICKS_PER_SECOND);
        battle.rig.start_measuring();
        battle.pop_ins = 0;
        Ok(battle)
    }

    fn play(&mut self, ticks: u32) {
        for _ in 0..ticks {
            self.tick += 1;
            self.move_players();
            let arrival = self.tick + ONE_WAY_TICKS;
            self.rig.tick(|player, message| match message {
                ToClient::Spawn { ghost, .. } if ghost.condition.idle => {
                    self.spawns.push_back((arrival, player, ghost.motion.unpack().position));
                }
                _ => {}
            });
            self.count_pop_ins();
        }
    }

    fn move_players(&mut self) {
        self.rig.script(|player, walker, _| {
            if (self.tick / 6 + 3 * player as u32).is_multiple_of(FLICK_TURNS) {
                let side = if walker.random.bool() { 1.0 } else { -1.0 };
                self.facings[player] += side * FRAC_PI_2 * (1.0 + walker.random.f32());
            }
            walker.step(CENTRE, RANGE);
            let motion = Motion { facing: self.facings[player], ..walker.motion };
            let message = ToServer::Move { epoch: walker.epoch, motion };
            self.moves.push_back((self.tick + ONE_WAY_TICKS, player, message));
        });
        while let Some((_, player, message)) = self.moves.pop_front_if(|it| it.0 <= self.tick) {
            self.rig.inputs.send(player, message);
        }
    }

    /// A pop-in is an idle object that appears where its client is already looking.
    fn count_pop_ins(&mut self) {
        while let Some((_, player, place)) = self.spawns.pop_front_if(|it| it.0 <= self.tick) {
            let way = (place - self.rig.walkers[player].motion.position).truncate();
            let in_view = (way.to_angle() - self.facings[player]).cos() >= FRAC_PI_4.cos();
            self.pop_ins += u64::from(in_view && way.length() < POP_IN_RANGE);
        }
    }
}
