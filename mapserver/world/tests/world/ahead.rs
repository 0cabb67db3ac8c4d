//! Work ahead, and the path searches that NPCs queue for it. `load` compares whole games with and without.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fangate_map_world::sim::Stage;

use crate::director::Director;
use crate::doors::yard;
use crate::support::*;

/// How long a world may work ahead before each tick.
#[derive(Clone, Copy)]
pub enum SpareTime {
    None,
    /// From none to a few jobs, by the tick.
    Varying,
    Plenty,
}

impl SpareTime {
    pub const ALL: [Self; 3] = [Self::None, Self::Varying, Self::Plenty];

    pub fn spend(self, world: &mut World) {
        let checks = match self {
            Self::None => 0,
            Self::Varying => fastrand::Rng::with_seed(world.stats().ticks).u32(..7),
            Self::Plenty => u32::MAX,
        };
        let checked = AtomicU32::new(0);
        world.work_ahead(move || checked.fetch_add(1, Relaxed) >= checks);
    }

    fn run(self, stage: &mut Stage, ticks: u32) {
        for _ in 0..ticks {
            self.spend(stage.world());
            stage.run(1);
        }
    }
}

const RUNNER: &str = "creatures.runner = { kind = 'npc', faction = 'wild', health = 10, speed = 6, cylinders = [{ radius = 0.4, height = 1 }] }";

/// Rules that send each NPC to a point in the yard's western half.
fn sending_west() -> Director {
    let spawn = |npc: &mut Actor| {
        npc.steer(Steering::GoTo(Vec3::new(5.0, 35.0, 0.0)));
    };
    Director { spawn, ..Director::default() }
}

#[test]
fn many_npcs_take_the_same_ways_however_much_is_searched_ahead() {
    let pillar = |index: u32| {
        let (x, y) = (10 + index % 15 * 4 + index / 15 % 2 * 2, 4 + index / 15 * 4);
        format!("{{ at = [{x}, {y}], size = [1.5, 1.5, 3], facing = 30 }},")
    };
    let pillars: String = (0..240).map(pillar).collect();
    let forest = format!(
        "map = {{ name = 'forest', size = [80, 70], start = [3, 3], player = 'adventurer', teams = ['red', 'blue'] }}
         terrain.boxes = [{pillars}]
         spawners = [{{ creature = 'runner', at = [75, 10], radius = 4, count = 300 }}]
         {RUNNER}"
    );
    let content = content(&forest);
    let [none, some, all] = SpareTime::ALL.map(|spare_time| {
        let world = World::builder(content.clone()).rules(sending_west());
        let mut stage = Stage::new(world.build().unwrap());
        let watcher = stage.login("watcher");
        spare_time.run(&mut stage, SECOND);
        let mut stats = stage.stats();
        let jobs = std::mem::take(&mut stats.jobs_ahead);
        (jobs, (stats, std::mem::take(&mut stage.client(watcher).received)))
    });
    let stats = none.1.0;
    assert!(stats.path_searches == 300 && stats.paths_deferred > 0, "{stats:?}");
    assert!(none.0 == 0 && 0 < some.0 && some.0 < all.0);
    assert!(all.0 > 400, "searches were not done in parts: {} jobs", all.0);
    assert!(none.1 == some.1 && none.1 == all.1);
}

#[test]
fn a_path_that_was_found_ahead_does_not_lead_through_a_door_that_has_closed() {
    let placed = format!("{RUNNER}\nobjects = [{{ creature = 'runner', at = [22, 30] }}]");
    let open_yard = yard("", &placed).replace("door = 'gate'", "door = 'gate', open = true");
    for closes in [false, true] {
        let director = sending_west();
        let how = |world: WorldBuilder| world.workers(1).rules(director.clone());
        let mut game = Game::build(&open_yard, Settings::default(), how);
        let player = game.login("porter");
        while game.stats().path_searches == 0 {
            SpareTime::Plenty.run(&mut game, 1);
        }
        if closes {
            director.run(&mut game, player, |me| me.close_door("gate")).unwrap();
        }
        SpareTime::Plenty.run(&mut game, 6 * SECOND);
        let runner = game.all("runner")[0];
        let position = game.position(runner);
        assert_eq!(position.x > 20.0, closes, "{position}");
    }
}

#[test]
fn every_map_and_instance_works_ahead_on_any_number_of_threads() {
    let map = |keys: &str| {
        content(&format!(
            "map = {{ {keys}, size = [50, 50], player = 'adventurer', teams = ['red', 'blue'] }}"
        ))
    };
    for workers in [1, 3] {
        let crypt = World::builder(map("name = 'crypt', instanced = true")).workers(workers);
        let further = vec![map("name = 'town'"), map("name = 'field'")];
        let mut stage = Stage::with_maps(crypt, further).unwrap();
        let places = ["crypt/1", "crypt/2", "town", "field"];
        let players = places.map(|place| {
            ["a", "b"]
                .map(|user| stage.login_at(&format!("{user}{}", place.replace('/', "")), place))
        });
        SpareTime::Plenty.run(&mut stage, 2 * SETTLE);
        for (place, players) in places.into_iter().zip(players) {
            assert!(stage.world_at(place).unwrap().stats().jobs_ahead > 0, "{place}");
            for player in players {
                assert_eq!(stage.client(player).view.ghosts().len(), 2, "{place}");
            }
        }
    }
}
