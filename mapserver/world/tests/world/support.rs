//! A flat test map, rules that keep a ledger, and short ways to act on a stage.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

pub use fangate_backend::Handle;
use fangate_map_world::messages::catalog::Catalog;
use fangate_map_world::messages::codec::{Reader, Writer};
pub use fangate_map_world::messages::*;
use fangate_map_world::sim::{self, Stage};
pub use fangate_map_world::*;

pub const SECOND: u32 = TICKS_PER_SECOND;
/// Long enough for a change of place to reach every client's ghosts.
pub const SETTLE: u32 = 35;
const TELEPORT: u32 = 100;
pub const GIVE_STATUS: u32 = 101;
const HIDE: u32 = 102;
const JOIN_FACTION: u32 = 103;
/// The `data` of a player whom the rules show only to `user1`, from the start.
pub const BORN_HIDDEN: &str = r#"{"hidden":true}"#;
pub const NOTE_ROUND_TRIP: u32 = 110;

/// Each viewer is a faction of the bestiary, or else a user.
#[derive(Clone, Debug)]
pub struct HidingRule {
    pub listed_may_see: bool,
    pub viewers: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Ledger {
    pub hiding: BTreeMap<GhostId, HidingRule>,
    pub dealt: u64,
    pub deaths: Vec<CreatureId>,
    pub rewards: Vec<(String, u32)>,
    pub arrivals: Vec<(Arrival, u64)>,
    pub departures: Vec<Departure>,
    pub round_trips: Vec<Option<std::time::Duration>>,
}

/// Its state is the damage that a creature has dealt.
#[derive(Clone, Default)]
pub struct Referee(pub Arc<Mutex<Ledger>>);

impl Referee {
    fn hide(&self, me: &mut Actor, rule: Option<HidingRule>) {
        let hiding = &mut self.0.lock().unwrap().hiding;
        let Some(rule) = rule else {
            hiding.remove(&me.id().ghost_id());
            return me.reveal();
        };
        let viewers = rule.viewers.iter().map(|name| match &**name {
            "red" | "blue" | "wild" => Viewer::Faction(name),
            user => Viewer::User(user),
        });
        if rule.listed_may_see { me.show_only_to(viewers) } else { me.hide_from(viewers) }.unwrap();
        hiding.insert(me.id().ghost_id(), rule);
    }
}

impl Rules for Referee {
    type State = u64;

    fn enter(&self, dealt: &mut u64, me: &mut Actor, arrival: Arrival) {
        if me.data() == BORN_HIDDEN {
            self.hide(me, Some(HidingRule { listed_may_see: true, viewers: vec!["user1".into()] }));
        }
        self.0.lock().unwrap().arrivals.push((arrival, *dealt));
    }

    fn message(&self, _: &mut u64, me: &mut Actor, kind: u32, bytes: &[u8]) -> Result<(), Refusal> {
        if kind == NOTE_ROUND_TRIP {
            self.0.lock().unwrap().round_trips.push(me.round_trip());
            return Ok(());
        }
        if kind == HIDE {
            let rule = bytes.split_first().map(|(mode, names)| HidingRule {
                listed_may_see: *mode == 1,
                viewers: str::from_utf8(names)
                    .unwrap()
                    .split_whitespace()
                    .map(Into::into)
                    .collect(),
            });
            self.hide(me, rule);
            return Ok(());
        }
        if kind == JOIN_FACTION {
            assert!(me.set_faction(str::from_utf8(bytes).unwrap()));
            return Ok(());
        }
        if kind == GIVE_STATUS {
            assert!(me.give_status(me.id(), str::from_utf8(bytes).unwrap()));
            return Ok(());
        }
        let position = Reader::new(bytes).vec3().ok().filter(|_| kind == TELEPORT);
        position.map(|position| me.teleport(position)).ok_or(Refusal::Malformed)
    }

    fn dealt(&self, dealt: &mut u64, _: &mut Actor, _: CreatureId, amount: u32) {
        *dealt += u64::from(amount);
        self.0.lock().unwrap().dealt += u64::from(amount);
    }

    fn death(&self, _: &mut u64, victim: &mut Actor, _: Option<CreatureId>) {
        self.0.lock().unwrap().deaths.push(victim.id());
    }

    fn kill(&self, _: &mut u64, killer: &mut Actor, victim: Victim) {
        self.0.lock().unwrap().rewards.push((killer.name().to_owned(), victim.reward));
    }

    fn leave(&self, _: &mut u64, me: &mut Actor, departure: Departure) {
        self.0.lock().unwrap().hiding.remove(&me.id().ghost_id());
        self.0.lock().unwrap().departures.push(departure);
    }

    fn save(&self, dealt: &u64) -> Vec<u8> {
        dealt.to_le_bytes().to_vec()
    }

    fn load(&self, saved: &[u8]) -> Option<u64> {
        saved.try_into().ok().map(u64::from_le_bytes)
    }
}

/// The bestiary, a target that never fights back, and whatever is `placed`, on a 400 m map. Players
/// start at (100, 100), and are red and blue in turn.
/// If `placed` has a map of its own, that is used instead.
pub fn content(placed: &str) -> Content {
    let usual_map = r#"map = { name = "test", size = [400, 400], start = [100, 100], player = "adventurer", teams = ["red", "blue"] }"#;
    let map = if placed.contains("map = ") { "" } else { usual_map };
    let dummy = r#"
        creatures.dummy = { kind = "npc", faction = "wild", health = 5000, speed = 0, reward = 7, cylinders = [{ radius = 0.3, height = 2 }] }
    "#;
    let bestiary = Source::builtin("builtin:bestiary").unwrap();
    let map = Source::new("map", format!("{map}{dummy}"));
    Content::parse(&[bestiary, map, Source::new("placed", placed)])
        .unwrap_or_else(|error| panic!("{error}"))
}

pub fn settings(edit: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings::default();
    edit(&mut settings);
    settings
}

pub struct Game {
    stage: Stage,
    pub catalog: Catalog,
    referee: Referee,
}

impl Deref for Game {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}

impl DerefMut for Game {
    fn deref_mut(&mut self) -> &mut Stage {
        &mut self.stage
    }
}

impl Game {
    /// Four interleaved workers.
    pub fn new(placed: &str) -> Self {
        Self::with(placed, Settings::default())
    }

    pub fn with(placed: &str, settings: Settings) -> Self {
        Self::build(placed, settings, WorldBuilder::interleaved)
    }

    pub fn build(
        placed: &str,
        settings: Settings,
        how: impl Fn(WorldBuilder) -> WorldBuilder,
    ) -> Self {
        let content = content(placed);
        let referee = Referee::default();
        let catalog = content.catalog(&settings);
        let builder = World::builder(content).settings(settings).rules(referee.clone()).workers(4);
        let mut stage = Stage::new(how(builder).build().unwrap());
        stage.run(4);
        Self { stage, catalog, referee }
    }

    pub fn ledger(&self) -> std::sync::MutexGuard<'_, Ledger> {
        self.referee.0.lock().unwrap()
    }

    /// Logs in players at these points, and waits until they see each other.
    pub fn players<const N: usize>(&mut self, points: [(f32, f32); N]) -> [Handle; N] {
        let handles = points.map(|(x, y)| {
            let user = format!("player{}", self.world().players());
            let handle = self.login(&user);
            self.teleport(handle, x, y);
            handle
        });
        self.run(SETTLE);
        handles
    }

    pub fn teleport(&mut self, player: Handle, x: f32, y: f32) {
        self.teleport_to(player, Vec3::new(x, y, 0.0));
    }

    pub fn teleport_to(&mut self, player: Handle, position: Vec3) {
        let payload = &mut Vec::new();
        Writer::new(payload).vec3(position);
        self.send_raw(player, TELEPORT, payload);
    }

    pub fn give_status(&mut self, player: Handle, status: &str) {
        self.send_raw(player, GIVE_STATUS, status.as_bytes());
        self.run(2);
    }

    pub fn hide(&mut self, player: Handle, listed_may_see: bool, viewers: &[&str]) {
        let payload = [&[u8::from(listed_may_see)], viewers.join(" ").as_bytes()].concat();
        self.send_raw(player, HIDE, &payload);
    }

    pub fn reveal(&mut self, player: Handle) {
        self.send_raw(player, HIDE, &[]);
    }

    pub fn join_faction(&mut self, player: Handle, faction: &str) {
        self.send_raw(player, JOIN_FACTION, faction.as_bytes());
    }

    pub fn use_mount(&mut self, player: Handle, usage: Usage) {
        self.send(player, ToServer::Use(usage));
        self.run(1);
    }

    /// Uses a skill toward where a creature is.
    pub fn cast_at(&mut self, player: Handle, skill: &str, target: GhostId) {
        let aim = self.position(target) - self.client(player).motion.position;
        self.cast(player, skill, if aim.length() > 0.01 { aim } else { Vec3::X });
    }

    pub fn cast(&mut self, player: Handle, skill: &str, aim: Vec3) {
        let skill = self.catalog.skill(skill).unwrap();
        self.send(player, ToServer::Cast { skill, aim });
    }

    /// Goes straight to a point at the speed limit, reporting ten times a second.
    pub fn walk(&mut self, player: Handle, x: f32, y: f32) {
        let goal = Vec3::new(x, y, 0.0);
        let speed = self.client(player).view.vitals().speed;
        let mut position = self.client(player).motion.position;
        let heading = (goal - position).truncate().to_angle();
        while position != goal {
            position = position.move_towards(goal, speed / 10.0);
            let speed = if position == goal { 0.0 } else { speed };
            self.send_move(player, Motion { position, heading, speed, facing: heading });
            self.run(6);
        }
    }

    pub fn turn(&mut self, player: Handle, degrees: f32) {
        let position = self.client(player).motion.position;
        self.send_move(player, Motion::at_rest(position, degrees.to_radians()));
    }

    pub fn id(&mut self, player: Handle) -> GhostId {
        self.client(player).view.own_id().unwrap()
    }

    pub fn own(&mut self, player: Handle) -> Ghost {
        self.client(player).view.own().unwrap().clone()
    }

    /// A creature as the server has it.
    pub fn truth(&mut self, id: GhostId) -> Ghost {
        sim::census(self.world()).remove(&id).expect("the creature exists").ghost
    }

    pub fn position(&mut self, id: GhostId) -> Vec3 {
        self.truth(id).motion.unpack().position
    }

    /// The creatures of this name, from west to east.
    pub fn all(&mut self, name: &str) -> Vec<GhostId> {
        let mut all: Vec<_> = sim::census(self.world()).into_iter().collect();
        all.retain(|(_, it)| self.catalog.creatures[usize::from(it.ghost.archetype)].name == name);
        all.sort_by_key(|(_, it)| (it.ghost.motion.unpack().position.x * 64.0) as u32);
        all.into_iter().map(|(id, _)| id).collect()
    }

    pub fn sees(&mut self, player: Handle, id: GhostId) -> bool {
        self.client(player).view.ghost(id).is_some()
    }

    pub fn count(&mut self, player: Handle, which: impl Fn(&ToClient) -> bool) -> usize {
        self.client(player).messages().filter(which).count()
    }

    pub fn spawns_and_despawns(&mut self, player: Handle, of: GhostId) -> (usize, usize) {
        let spawns = self.count(player, |it| matches!(it, ToClient::Spawn { id, .. } if *id == of));
        (spawns, self.count(player, |it| *it == ToClient::Despawn(of)))
    }

    pub fn corrections(&mut self) -> u64 {
        self.world().stats().corrections
    }

    /// What `pick` finds in the events of one creature, each with its tick.
    pub fn events<T>(
        &mut self,
        seen_by: Handle,
        of: GhostId,
        pick: impl Fn(Event) -> Option<T>,
    ) -> Vec<(u16, T)> {
        let pick = |message| match message {
            ToClient::Event { id, tick, event, .. } if id == of => Some((tick, pick(event)?)),
            _ => None,
        };
        self.client(seen_by).messages().filter_map(pick).collect()
    }

    pub fn wounds(&mut self, seen_by: Handle, of: GhostId) -> Vec<(u16, u32)> {
        self.events(seen_by, of, |it| {
            if let Event::Hurt { amount, .. } = it { Some(amount) } else { None }
        })
    }

    pub fn casts(&mut self, seen_by: Handle, of: GhostId) -> Vec<(u16, u16)> {
        self.events(seen_by, of, |it| {
            if let Event::Casting { skill, .. } = it { Some(skill) } else { None }
        })
    }

    pub fn amounts(&mut self, seen_by: Handle, of: GhostId) -> Vec<u32> {
        self.wounds(seen_by, of).into_iter().map(|(_, amount)| amount).collect()
    }

    pub fn refusals(&mut self, player: Handle) -> Vec<Refusal> {
        let pick = |it| if let ToClient::Refused { reason, .. } = it { Some(reason) } else { None };
        self.client(player).messages().filter_map(pick).collect()
    }
}

/// TOML that places a creature at each point.
pub fn objects(creature: &str, points: impl IntoIterator<Item = (f32, f32)>) -> String {
    let object = |(x, y)| format!("[[objects]]\ncreature = {creature:?}\nat = [{x}, {y}]\n");
    points.into_iter().map(object).collect()
}

/// The seeds that an environment variable asks for, as a number of them or a range such as `70..71`.
pub fn seeds_from(variable: &str, default_count: u64) -> std::ops::Range<u64> {
    let Ok(seeds) = std::env::var(variable) else { return 0..default_count };
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    first.parse().unwrap()..end.parse().unwrap()
}
