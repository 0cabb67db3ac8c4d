//! The demo's bots. They roam, talk, fight NPCs and each other, drive, and take portals. They keep
//! the peace where players arrive, and pick no fight with a person.

use std::sync::Arc;
use std::time::Instant;

use fangate_bench::bots::{Behaviour, Outbox, TURN_INTERVAL, is_bot_name};
use fangate_map::messages::catalog::Catalog;
use fangate_map::messages::{
    Ghost, GhostId, Motion, ToClient, ToServer, Usage, Vec3, View, Violation,
};
use fangate_map::world::{Content, Settings};
use fangate_map_terrain::{Route, Search, Terrain, Walker};

use crate::camp::Camp;

/// An NPC that is this near may be chasing the bot.
const CHASE_RANGE: f32 = 22.0;
const NOTICE_RANGE: f32 = 18.0;
const MELEE_RANGE: f32 = 2.5;
/// A bot keeps its route until its goal has moved this far.
const GOAL_DRIFT: f32 = 1.5;
const SEARCH_WORK: u32 = 50_000;
/// How far a wagon reaches from its middle.
const WAGON_RADIUS: f32 = 2.2;
const LINES: [&str; 6] = [
    "Jackals to the west!",
    "Anyone seen the wyrm?",
    "I could use a medic.",
    "Follow me.",
    "Mind the mines.",
    "Off to Basra soon.",
];

/// The terrain on which bots find their paths on one map.
struct Ground {
    /// All bots share one catalog, in place of fetching and parsing a copy each.
    catalog: Catalog,
    on_foot: Arc<Terrain>,
    /// The same walls, with room for a wagon round them.
    driving: Terrain,
}

impl Ground {
    fn of(content: &Content) -> Self {
        let (on_foot, _) = content.terrain().expect("each of the demo's maps has terrain");
        let wagon = Walker { radius: WAGON_RADIUS, ..*on_foot.walker() };
        let driving = Terrain::level(on_foot.size().truncate(), wagon)
            .and_then(|level| level.with_blocks(&on_foot.geometry().blocks))
            .expect("each of the demo's maps has room for a wagon");
        Self { catalog: content.catalog(&Settings::default()), on_foot: on_foot.clone(), driving }
    }
}

pub(crate) struct Fighters {
    /// Each bot's state, by the bot's number.
    fighters: Vec<Fighter>,
    grounds: Vec<Ground>,
    search: Search,
}

impl Fighters {
    /// Creates the behaviour of `count` bots that play on `maps`.
    pub(crate) fn new(count: usize, maps: Vec<Content>) -> Self {
        Self {
            fighters: (0..count as u64).map(Fighter::new).collect(),
            grounds: maps.iter().map(Ground::of).collect(),
            search: Search::default(),
        }
    }
}

impl Behaviour for Fighters {
    fn hear(&mut self, bot: usize, message: &ToClient, _: Instant) -> Result<(), Violation> {
        self.fighters[bot].hear(message)
    }

    fn act(&mut self, bot: usize, _: Instant, outbox: &mut Outbox) {
        let fighter = &mut self.fighters[bot];
        let ground = self.grounds.iter().find(|ground| ground.catalog.map == fighter.map);
        let ground = ground.expect("a bot is on one of the demo's maps");
        if !std::mem::replace(&mut fighter.has_asked, true) {
            outbox.send(ToServer::AcceptBackground);
        }
        fighter.act(ground, &mut self.search, outbox);
    }
}

struct Fighter {
    view: View,
    /// The map that last welcomed the bot.
    map: String,
    /// Whether the bot has asked this map for the background.
    has_asked: bool,
    motion: Motion,
    goal: Option<Vec3>,
    /// The route that the bot follows, with the goal for which it was found.
    route: Option<(Route, Vec3)>,
    target: Option<GhostId>,
    may_be_chased: bool,
    is_driving: bool,
    random: fastrand::Rng,
}

fn place(ghost: &Ghost) -> Vec3 {
    ghost.motion.unpack().position.with_z(0.0)
}

impl Fighter {
    fn new(seed: u64) -> Self {
        Self {
            view: View::default(),
            map: String::new(),
            has_asked: false,
            motion: Motion::default(),
            goal: None,
            route: None,
            target: None,
            may_be_chased: false,
            is_driving: false,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    fn hear(&mut self, message: &ToClient) -> Result<(), Violation> {
        match message {
            ToClient::Welcome(welcome) => {
                self.motion.position = welcome.position;
                self.goal = None;
                self.route = None;
                welcome.map.clone_into(&mut self.map);
                self.has_asked = false;
            }
            ToClient::Corrected { position, .. } => {
                self.motion.position = *position;
                self.route = None;
            }
            // A bot fights only ghosts, and thousands of backgrounds would cost more than the map.
            ToClient::Snapshot(_) => return Ok(()),
            _ => {}
        }
        self.view.apply(message)
    }

    fn act(&mut self, ground: &Ground, search: &mut Search, outbox: &mut Outbox) {
        let catalog = &ground.catalog;
        let Some(me) = self.view.own().filter(|me| !me.condition.dead).cloned() else { return };
        let is_driving = me.condition.partner.is_some();
        if std::mem::replace(&mut self.is_driving, is_driving) != is_driving {
            // A route belongs to the terrain on which it was found.
            self.route = None;
        }
        let terrain = if is_driving { &ground.driving } else { &ground.on_foot };
        if self.random.u8(..5) == 0 {
            self.target = self.find_target(&me, catalog);
            self.may_be_chased = self.is_npc_near(catalog);
        }
        let camp = Camp::of(catalog);
        let target = self.target.and_then(|id| self.view.ghost(id)).map(place);
        let goal = target.unwrap_or_else(|| self.roam(catalog));
        let here = self.motion.position;
        self.plan(goal, terrain, search);
        if self.may_be_chased && camp.is_approached(here, here.move_towards(goal, 1.0)) {
            // The bot stays where it is for this turn, and finds another way in the next.
            self.goal = None;
            self.target = None;
            self.walk(goal, f32::INFINITY, terrain, outbox);
        } else {
            self.walk(goal, if target.is_some() { MELEE_RANGE } else { 0.0 }, terrain, outbox);
        }
        if target.is_some() && self.random.u8(..8) == 0 {
            self.attack(&me, goal - self.motion.position, catalog, outbox);
        }
        match self.random.u16(..600) {
            0 => outbox.send(ToServer::Say(LINES[self.random.usize(..LINES.len())])),
            1..=3 if me.condition.partner.is_some() => outbox.send(ToServer::Use(Usage::Leave)),
            4..=20 if !camp.contains(self.motion.position) => {
                outbox.send(ToServer::Use(Usage::Vehicle));
            }
            _ => {}
        }
    }

    fn is_npc_near(&self, catalog: &Catalog) -> bool {
        self.view.ghosts().any(|(_, ghost)| {
            let archetype = catalog.creatures.get(ghost.archetype as usize);
            ghost.health > 0
                && archetype.is_some_and(|archetype| archetype.kind == "npc")
                && place(ghost).distance(self.motion.position) < CHASE_RANGE
        })
    }

    fn find_target(&self, me: &Ghost, catalog: &Catalog) -> Option<GhostId> {
        let enemies = &catalog.factions.get(usize::from(me.condition.faction))?.enemies;
        let distance = |ghost: &Ghost| place(ghost).distance(self.motion.position);
        let fair_game = |ghost: &Ghost| {
            ghost.health > 0
                && enemies.contains(&ghost.condition.faction)
                && (ghost.name.is_empty() || is_bot_name(&ghost.name))
                && distance(ghost) < NOTICE_RANGE
                && !Camp::of(catalog).shelters(place(ghost))
        };
        let candidates = self.view.ghosts().filter(|(_, ghost)| fair_game(ghost));
        candidates.min_by(|a, b| distance(a.1).total_cmp(&distance(b.1))).map(|(id, _)| id)
    }

    fn roam(&mut self, catalog: &Catalog) -> Vec3 {
        let goal = self.goal.filter(|goal| goal.distance(self.motion.position) > 0.1);
        let goal = goal.unwrap_or_else(|| {
            let portal = self.random.choice(&catalog.portals).filter(|_| self.random.u8(..8) == 0);
            let [x, y] = portal
                .map_or_else(|| catalog.size.map(|side| side * self.random.f32()), |it| it.at);
            Vec3::new(x, y, 0.0)
        });
        self.goal = Some(goal);
        goal
    }

    fn plan(&mut self, goal: Vec3, terrain: &Terrain, search: &mut Search) {
        if self
            .route
            .as_ref()
            .is_none_or(|(route, aim)| route.is_finished() || aim.distance(goal) > GOAL_DRIFT)
        {
            let [from, to] = [self.motion.position, goal].map(|point| terrain.land(point));
            let route = terrain
                .straight_route(from, to)
                .or_else(|| search.route(terrain, from, to, SEARCH_WORK).ok());
            self.route = route.map(|route| (route, goal));
        }
    }

    fn walk(&mut self, goal: Vec3, stop_short: f32, terrain: &Terrain, outbox: &mut Outbox) {
        let way = goal - self.motion.position;
        let seconds = TURN_INTERVAL.as_secs_f32();
        let step = (way.length() - stop_short).clamp(0.0, self.view.vitals().speed * seconds);
        let here = self.motion.position;
        let position = self.route.as_mut().map_or(here, |(route, _)| route.advance(terrain, step));
        if self.route.as_ref().is_none_or(|(route, _)| route.is_finished()) {
            self.goal = None;
        }
        let heading = (if position == here { way } else { position - here }).truncate().to_angle();
        let motion = Motion { position, heading, speed: step / seconds, facing: heading };
        if self.motion != motion {
            self.motion = motion;
            outbox.send(ToServer::Move { epoch: self.view.epoch(), motion });
        }
    }

    fn attack(&mut self, me: &Ghost, way: Vec3, catalog: &Catalog, outbox: &mut Outbox) {
        let choices: &[&str] = match way.length() {
            _ if me.condition.partner.is_some() => &["ballista"],
            _ if me.health < 300 => &["medic_box", "mine", "spin"],
            _ if self.view.vitals().ammo < 5 => &["ammo_crate", "spin", "thrust"],
            ..4.0 => &["spin", "spin", "thrust", "war_cry"],
            ..7.0 => &["thrust"],
            _ => &["arrow", "arrow", "firestorm", "grenade", "missile"],
        };
        let aim = way.normalize_or(Vec3::X);
        if let Some(name) = self.random.choice(choices)
            && !Camp::of(catalog).is_endangered(name, self.motion.position, aim)
            && let Some(skill) = catalog.skill(name)
        {
            outbox.send(ToServer::Cast { skill, aim });
        }
    }
}
