//! The work of `world`: players who wander and fight among NPCs. `players` plays a recording of it.

use anyhow::Result;
use fangate_map::messages::{Moment, TICKS_PER_SECOND, ToServer};
use fangate_map::world::{Content, Settings, World, WorldBuilder};
use fangate_wire::link::FromBackend;

use super::field::{self, Field, PLAYERS_IN_VIEW};
use super::rig::{ScriptedWorld, TICKS_PER_STEP};
use super::town;

/// Players with lag compensation are 120 ms away.
const ROUND_TRIP_TICKS: u32 = 7;
/// How far a client's clock, and the others that it draws, are behind the newest tick that it has.
const CLOCK_DELAY_TICKS: u32 = 2;
const DRAWING_DELAY_TICKS: u32 = 11;

/// The bestiary's adventurer with a dodge that is always ready, so that each blow at it has to wait.
const ROVER: &str = r#"
[creatures.rover]
kind = "player"
health = 1000
speed = 6
reward = 50
cylinders = [{ radius = 0.5, height = 1.8 }]
skills = ["spin", "thrust", "firestorm", "sidestep"]

[skills.sidestep]
dash = { distance = 5, duration = "400ms" }
"#;

/// Whether the players' messages say which tick they saw.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Timing {
    Plain,
    Compensated,
}

/// Whether the map has baked terrain.
#[derive(Clone, Copy)]
pub(super) enum Ground {
    Flat,
    Terrain,
}

pub(super) struct Wilderness {
    players: u32,
    field: Field,
    content: Content,
    rotation: [u16; 3],
}

impl Wilderness {
    pub fn new(players: u32, ground: Ground) -> Result<Self> {
        let field = Field::with_density(players, PLAYERS_IN_VIEW);
        let map_file = field.map_file("rover", &field::wilderness(players), ROVER);
        let content = match ground {
            Ground::Flat => field::content(&map_file)?,
            Ground::Terrain => town::content(field, &map_file)?,
        };
        Ok(Self { players, field, rotation: field::rotation(&content), content })
    }

    pub fn world(&self, workers: usize) -> WorldBuilder {
        let mut settings = Settings::default();
        settings.max_players = self.players;
        World::builder(self.content.clone()).settings(settings).workers(workers)
    }

    /// Queues the players' input for the next tick.
    pub fn script(&self, rig: &mut ScriptedWorld, timing: Timing) {
        let field = self.field;
        let newest = (rig.world.stats().ticks as u32 + 1).saturating_sub(ROUND_TRIP_TICKS);
        let timed = |message| match timing {
            Timing::Plain => message,
            Timing::Compensated => with_moments(message, newest),
        };
        rig.script(|player, walker, inputs| {
            let step = match self.content.terrain() {
                Some((terrain, _)) => walker.step_on(terrain, field.centre(), field.radius),
                None => walker.step(field.centre(), field.radius),
            };
            // Each player returns a pong once a second.
            let phase = (newest as usize / TICKS_PER_STEP + player) * TICKS_PER_STEP;
            if timing == Timing::Compensated && phase.is_multiple_of(TICKS_PER_SECOND as usize) {
                inputs.send(player, ToServer::Echo(newest.saturating_sub(CLOCK_DELAY_TICKS)));
            }
            inputs.send(player, timed(step));
            if let Some(cast) = walker.skill(self.rotation) {
                inputs.send(player, timed(cast));
            }
        });
    }
}

fn with_moments(message: ToServer<'_>, newest: u32) -> ToServer<'_> {
    let drawn = Moment::new(f64::from(newest) - f64::from(DRAWING_DELAY_TICKS));
    let newest = Moment::new(newest.into());
    match message {
        ToServer::Move { epoch, motion } => ToServer::TimedMove { epoch, motion, newest },
        ToServer::Cast { skill, aim } => ToServer::TimedCast { skill, aim, newest, drawn },
        other => other,
    }
}

/// What passes between a map and its gateway. Player `n` has the handle `n + 1`.
pub(crate) enum Traffic<'a> {
    /// The next tick begins. The logins come before the first.
    Tick,
    Input {
        player: u32,
        kind: u32,
        bytes: usize,
    },
    Command(FromBackend<'a>),
}

/// Runs a map for `ticks` after its players have logged in, and passes all of its traffic to
/// `note`.
pub(crate) fn record(players: u32, ticks: u32, mut note: impl FnMut(Traffic<'_>)) -> Result<()> {
    let wilderness = Wilderness::new(players, Ground::Flat)?;
    let world = wilderness.world(1);
    let mut rig = ScriptedWorld::with_reader(world, players, |it| note(Traffic::Command(it)))?;
    for _ in 0..ticks {
        note(Traffic::Tick);
        wilderness.script(&mut rig, Timing::Plain);
        for &(player, kind, bytes) in &rig.inputs.messages {
            note(Traffic::Input { player: player as u32, kind, bytes });
        }
        rig.tick_and_read(|_, _| {}, |command| note(Traffic::Command(command)));
    }
    Ok(())
}
