//! The round field that the scenarios play on, and how their players move and fight.

use std::f32::consts::{PI, TAU};

use anyhow::Result;
use fangate_map::messages::{Motion, ToClient, ToServer, Vec3};
use fangate_map::world::{Content, Settings, Source};
use fangate_map_terrain::Terrain;

pub(super) const MAP_NAME: &str = "field";
/// Players that a player sees in `world`, `gather` and `play`.
pub(super) const PLAYERS_IN_VIEW: f32 = 50.0;
/// The limits for each client that `fangate init` writes.
pub(super) const CLIENT_BUDGET: u32 = 64 << 10;
pub(super) const MAX_GHOSTS: u32 = 512;
/// A player who outlasts any run. Corpses would neither move nor fight, and would thin the crowd.
pub(super) const VETERAN: &str = r#"
[creatures.veteran]
kind = "player"
health = 1_000_000
speed = 6
cylinders = [{ radius = 0.5, height = 1.8 }]
skills = ["spin", "thrust", "firestorm"]
"#;
const WALKING_SPEED: f32 = 5.0;
const STEP_SECONDS: f32 = 0.1;
const STEPS_PER_SKILL: u32 = 20;
/// How far off a wanderer picks its next goal.
const WANDER_RANGE: f32 = 60.0;
/// Room around the field for NPCs that stray.
const MARGIN: f32 = 50.0;

#[derive(Clone, Copy)]
pub(super) struct Field {
    pub radius: f32,
    margin: f32,
}

impl Field {
    pub fn new(radius: f32) -> Self {
        Self { radius, margin: MARGIN }
    }

    /// The largest field that fits a square map.
    pub fn inside(side: f32) -> Self {
        Self { radius: side / 2.0, margin: 0.0 }
    }

    /// The part within `radius` of the same centre.
    pub fn narrowed_to(self, radius: f32) -> Self {
        let radius = radius.min(self.radius);
        Self { radius, margin: self.margin + self.radius - radius }
    }

    /// A field on which each of `players` sees `in_view` others on average, its edge included.
    pub fn with_density(players: u32, in_view: f32) -> Self {
        let settings = Settings::default();
        let sight = settings.view_range + settings.view_hysteresis / 2.0;
        // The chance that two points of a disc are within `sight` of each other.
        let share_in_view = |radius: f32| {
            let half = (sight / radius / 2.0).min(1.0);
            let arcs = (4.0 * half * half - 1.0) * half.acos();
            1.0 + 2.0 / PI * (arcs - half * (1.0 + 2.0 * half * half) * (1.0 - half * half).sqrt())
        };
        let mut radii = (sight as u32 / 2..8000).map(|metres| metres as f32);
        Self::new(radii.find(|it| share_in_view(*it) * players as f32 <= in_view).unwrap_or(8000.0))
    }

    pub fn centre(self) -> Vec3 {
        Vec3::new(1.0, 1.0, 0.0) * (self.radius + self.margin)
    }

    /// A map file that spreads `population` and its players evenly, and has these `definitions`.
    pub fn map_file(self, player: &str, population: &[(&str, u32)], definitions: &str) -> String {
        let radius = self.radius;
        let middle = self.centre().x;
        let spawner = |(creature, count): &(&str, u32)| {
            format!(
                "[[spawners]]\ncreature = {creature:?}\ncount = {count}\nat = [{middle}, {middle}]\nradius = {radius}\n"
            )
        };
        let spawners: String = population.iter().filter(|it| it.1 > 0).map(spawner).collect();
        let side = 2.0 * middle;
        format!(
            "{definitions}\n{spawners}\n[map]\nname = {MAP_NAME:?}\nsize = [{side}, {side}]\n\
             start_radius = {radius}\nplayer = {player:?}\nteams = [\"red\", \"blue\"]\n"
        )
    }
}

/// For each player two NPCs that wander and attack, and three idle objects: a parked wagon, its
/// turret, and an aid station or an ammo depot.
pub(super) fn wilderness(players: u32) -> [(&'static str, u32); 4] {
    let half = players / 2;
    [
        ("jackal", 2 * players),
        ("war_wagon", players),
        ("aid_station", half),
        ("ammo_depot", players - half),
    ]
}

/// The built-in bestiary and a map file.
pub(super) fn content(map_file: &str) -> Result<Content> {
    let sources =
        Source::builtin("builtin:bestiary").into_iter().chain([Source::new(MAP_NAME, map_file)]);
    Ok(Content::parse(&sources.collect::<Vec<_>>())?)
}

/// The spin, the thrust and the area spell.
pub(super) fn rotation(content: &Content) -> [u16; 3] {
    let catalog = content.catalog(&Settings::default());
    ["spin", "thrust", "firestorm"].map(|name| catalog.skill(name).expect("it is in the bestiary"))
}

pub(super) fn point_within(centre: Vec3, radius: f32, random: &mut fastrand::Rng) -> Vec3 {
    let (sine, cosine) = (random.f32() * TAU).sin_cos();
    centre + Vec3::new(cosine, sine, 0.0) * radius * random.f32().sqrt()
}

/// A player that never stands still.
pub(super) struct Walker {
    pub motion: Motion,
    pub epoch: u8,
    pub random: fastrand::Rng,
    goal: Option<Vec3>,
    steps: u32,
}

impl Walker {
    pub fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let steps = random.u32(..3 * STEPS_PER_SKILL);
        Self { motion: Motion::default(), epoch: 0, random, goal: None, steps }
    }

    /// Moves the walker to where the server has put it, if the message says so.
    pub fn hear(&mut self, message: &ToClient) {
        match message {
            ToClient::Welcome(welcome) => self.place(welcome.epoch, welcome.position),
            ToClient::Corrected { epoch, position, .. } => self.place(*epoch, *position),
            _ => {}
        }
    }

    fn place(&mut self, epoch: u8, position: Vec3) {
        self.epoch = epoch;
        self.motion.position = position;
        self.goal = None;
    }

    pub fn head_for(&mut self, goal: Vec3) {
        self.goal = Some(goal);
    }

    /// A tenth of a second's walk. At its goal it picks another nearby, within `radius` of `centre`.
    pub fn step(&mut self, centre: Vec3, radius: f32) -> ToServer<'static> {
        let from = self.motion.position.with_z(0.0);
        let goal = self.goal.filter(|goal| *goal != from).unwrap_or_else(|| {
            // A goal outside the circle is mirrored back in, which keeps the density even.
            let offset = point_within(from, WANDER_RANGE.min(radius), &mut self.random) - centre;
            centre + offset.clamp_length_max((2.0 * radius - offset.length()).max(0.0))
        });
        self.goal = Some(goal);
        let position = from.move_towards(goal, WALKING_SPEED * STEP_SECONDS);
        let heading = (goal - from).truncate().to_angle();
        self.motion = Motion { position, heading, speed: WALKING_SPEED, facing: heading };
        self.steps += 1;
        ToServer::Move { epoch: self.epoch, motion: self.motion }
    }

    /// Like `step`, on uneven ground. At a wall the walker turns, and picks another goal.
    pub fn step_on(&mut self, terrain: &Terrain, centre: Vec3, radius: f32) -> ToServer<'static> {
        let from = self.motion.position;
        self.step(centre, radius);
        let wanted = self.motion.position.truncate();
        let reached =
            terrain.spot_under(from).map_or(from, |spot| terrain.slide(spot, wanted).position);
        if reached.truncate().distance(wanted) > 0.01 {
            self.goal = None;
        }
        self.motion.position = reached;
        ToServer::Move { epoch: self.epoch, motion: self.motion }
    }

    /// The skill for this step: every two seconds, the next of the `rotation`.
    pub fn skill(&self, rotation: [u16; 3]) -> Option<ToServer<'static>> {
        self.steps.is_multiple_of(STEPS_PER_SKILL).then(|| {
            let (sine, cosine) = self.motion.facing.sin_cos();
            let skill = rotation[(self.steps / STEPS_PER_SKILL % 3) as usize];
            ToServer::Cast { skill, aim: Vec3::new(cosine, sine, 0.0) }
        })
    }

    /// Seconds to walk this far.
    pub fn seconds_for(metres: f32) -> f32 {
        metres / WALKING_SPEED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_has_the_density_asked_for_at_any_size() {
        for players in [600, 2000] {
            let field = Field::with_density(players, 50.0);
            let random = &mut fastrand::Rng::with_seed(1);
            let points: Vec<_> =
                (0..players).map(|_| point_within(Vec3::ZERO, field.radius, random)).collect();
            let near = |a: &Vec3| points.iter().filter(|b| a.distance(**b) <= 84.0).count() - 1;
            let mean = points.iter().map(near).sum::<usize>() as f32 / players as f32;
            assert!((47.0..53.0).contains(&mean), "{mean}");
        }
    }
}
