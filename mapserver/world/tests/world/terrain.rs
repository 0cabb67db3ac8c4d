//! Players, NPCs and skills among walls.

use std::collections::VecDeque;

use fangate_map_terrain::{Geometry, Mesh, Offsets, Terrain, Walker};
use glam::Vec2;

use crate::support::*;

/// A yard of 40 m, parted at x = 20 by a wall of a millimetre that ends at y = 30.
fn yard(placed: &str) -> String {
    format!(
        "map = {{ name = 'yard', size = [40, 40], start = [10, 10], player = 'adventurer', teams = ['red', 'blue'] }}
         {placed}
         [terrain]
         walls = [{{ from = [20, 0], to = [20, 30], thickness = 0.001, height = 6 }}]
         boxes = [{{ at = [30, 5], size = [3, 3, 2.5] }}]"
    )
}

#[test]
fn a_skill_passes_a_wall_only_if_it_says_so() {
    for through_terrain in [false, true] {
        let ghost = format!("creatures.ghost = {{ kind = 'deployable', faction = 'wild', skill = 'wail', notice = 4, cylinders = [{{ radius = 0.1, height = 1 }}] }}
            skills.wail = {{ through_terrain = {through_terrain}, cooldown = '1s', times = [{{ at = '17ms', damage = 7, volume = {{ shape = 'cylinder', radius = 4, height = 2 }} }}] }}
            objects = [{{ creature = 'ghost', at = [19, 20] }}]");
        let mut game = Game::new(&yard(&ghost));
        let players = game.players([(18.0, 22.0), (21.0, 20.0)]);
        game.run(3 * SECOND);
        assert_eq!(players.map(|it| game.own(it).health < 1000), [true, through_terrain]);
    }
}

#[test]
fn a_wall_stops_moves_volumes_and_shots() {
    let mut game = Game::new(&yard(""));
    let [red, blue] = game.players([(19.0, 5.0), (21.0, 5.0)]);
    let victim = game.id(blue);
    for skill in ["spin", "thrust", "arrow", "grenade"] {
        game.cast_at(red, skill, victim);
        game.run(3 * SECOND);
    }
    assert_eq!(game.own(blue).health, 1000);
    game.send_move(red, Motion::at_rest(Vec3::new(20.5, 5.0, 0.0), 0.0));
    game.run(1);
    assert_eq!((game.corrections(), game.client(red).motion.position.x), (1, 19.0));
}

#[test]
fn an_npc_notices_only_what_it_sees_runs_round_a_wall_and_gives_up_on_the_unreachable() {
    let hound = "creatures.hound = { kind = 'npc', faction = 'wild', health = 4000, speed = 6, notice = 6, leash = 100, skills = ['bite'], cylinders = [{ radius = 0.4, height = 1 }] }
        objects = [{ creature = 'hound', at = [22, 20] }]";
    let mut game = Game::new(&yard(hound));
    let [ada] = game.players([(18.0, 20.0)]);
    let hound = game.all("hound")[0];
    game.run(3 * SECOND);
    assert!(game.position(hound).distance(Vec3::new(22.0, 20.0, 0.0)) < 0.1);
    game.teleport(ada, 26.0, 20.0);
    game.run(2 * SECOND);
    game.teleport(ada, 17.0, 20.0);
    game.run(SECOND);
    let health = game.own(ada).health;
    let mut here = game.position(hound);
    for _ in 0..80 {
        game.run(6);
        let next = game.position(hound);
        assert!(
            (here.x < 20.0) == (next.x < 20.0) || here.y.min(next.y) > 29.9,
            "{here} to {next}"
        );
        here = next;
    }
    assert!(game.own(ada).health < health);
    game.teleport_to(ada, Vec3::new(30.0, 5.0, 2.5));
    game.run(30 * SECOND);
    assert!(game.position(hound).distance(Vec3::new(22.0, 20.0, 0.0)) < 2.0);
}

#[test]
fn a_knock_back_and_a_teleport_end_on_walkable_ground() {
    let ram = "creatures.ram = { kind = 'deployable', faction = 'wild', skill = 'butt', notice = 3, charges = 1, cylinders = [{ radius = 0.1, height = 1 }] }
        skills.butt = { times = [{ at = '17ms', knockback = 20, volume = { shape = 'cylinder', radius = 3, height = 2 } }] }
        objects = [{ creature = 'ram', at = [14, 20] }]";
    let mut game = Game::new(&yard(ram));
    let [pushed, buried] = game.players([(16.0, 20.0), (30.0, 5.0)]);
    game.run(SECOND);
    assert!((19.0..19.8).contains(&game.client(pushed).motion.position.x));
    let landed = game.client(buried).motion.position;
    assert!(
        landed.z > 2.4 || (landed - Vec3::new(30.0, 5.0, 0.0)).abs().max_element() > 1.5,
        "{landed}"
    );
}

#[test]
fn no_accepted_move_crosses_the_wall_however_long_late_or_batched() {
    let mut game = Game::new(&yard(""));
    let [ada] = game.players([(19.0, 25.0)]);
    let id = game.id(ada);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1500 {
        let mut position = game.position(id);
        for _ in 0..random.u8(1..6) {
            let reach = [0.01, 0.5, 3.0, 15.0][random.usize(..4)];
            position += reach
                * Vec3::new(
                    random.f32() - 0.3,
                    random.f32() - 0.5,
                    random.f32() * random.f32() - 0.2,
                );
            // The way round the wall's end is left out, so every crossing is a cheat.
            position = position.clamp(Vec3::ZERO, Vec3::new(39.0, 26.0, 9.0));
            game.send_move(ada, Motion::at_rest(position, 0.0));
        }
        game.run(random.u32(1..20));
        assert!(game.position(id).x <= 20.0, "{}", game.position(id));
    }
    assert!((300..1500).contains(&game.corrections()), "{}", game.corrections());
}

/// A client's own physics: a cylinder among upright boxes, each a centre, half its size and its top.
struct Runner {
    boxes: Vec<(Vec2, Vec2, f32)>,
    position: Vec3,
    rising: f32,
}

impl Runner {
    const RADIUS: f32 = 0.4;

    fn touched(&self, at: Vec2, radius: f32) -> impl Iterator<Item = f32> {
        let touches = move |(centre, half, _): &&(Vec2, Vec2, f32)| {
            at.distance(at.clamp(centre - half, centre + half)) < radius
        };
        self.boxes.iter().filter(touches).map(|(.., top)| *top)
    }

    /// One frame. It slides along what it meets, and steps up half a metre.
    fn advance(&mut self, velocity: Vec2, jumps: bool) {
        let frame = 1.0 / SECOND as f32;
        let floor = |runner: &Self| {
            runner.touched(runner.position.truncate(), Self::RADIUS).fold(0.0, f32::max)
        };
        let is_standing = self.position.z <= floor(self);
        let highest = self.position.z + if is_standing { 0.45 } else { 0.0 };
        for step in [velocity.with_y(0.0), velocity.with_x(0.0)] {
            let next =
                (self.position.truncate() + step * frame).clamp(Vec2::ONE, Vec2::splat(23.0));
            if self.touched(next, Self::RADIUS).all(|top| top <= highest) {
                self.position = next.extend(self.position.z);
            }
        }
        if is_standing {
            self.rising = if jumps { 4.7 } else { 0.0 };
        }
        self.rising -= 9.81 * frame;
        self.position.z = (self.position.z + self.rising * frame).max(floor(self));
    }
}

#[test]
fn an_honest_client_on_a_jittery_network_is_never_corrected_in_ten_minutes() {
    let stairs = (0..10).map(|step| {
        (Vec2::new(6.25 + 0.5 * step as f32, 12.0), Vec2::new(0.25, 3.0), 0.3 * (step + 1) as f32)
    });
    let others = [
        (Vec2::new(13.0, 12.0), Vec2::new(2.0, 3.0), 3.0),
        (Vec2::new(8.0, 5.0), Vec2::new(4.0, 0.05), 5.0),
        (Vec2::new(12.0, 3.5), Vec2::new(0.05, 1.5), 5.0),
        (Vec2::new(19.0, 6.0), Vec2::new(0.2, 0.2), 5.0),
        (Vec2::new(8.0, 19.0), Vec2::new(1.5, 1.5), 0.9),
        (Vec2::new(17.5, 12.0), Vec2::new(1.0, 2.0), 1.8),
    ];
    let boxes: Vec<_> = stairs.chain(others).collect();
    let toml = |(at, half, top): &(Vec2, Vec2, f32)| {
        format!("{{ at = {at}, size = {} }},", (*half * 2.0).extend(*top))
    };
    let map = "map = { name = 'park', size = [24, 24], start = [3, 12], player = 'adventurer' }";
    let placed = format!("{map}\nterrain.boxes = [{}]", boxes.iter().map(toml).collect::<String>());
    let mut game = Game::build(&placed, Settings::default(), |builder| builder.workers(1));
    let ada = game.login("ada");
    game.run(SECOND);
    let mut runner = Runner { boxes, position: game.client(ada).motion.position, rising: 0.0 };
    let mut random = fastrand::Rng::with_seed(1);
    let mut in_flight = VecDeque::new();
    let mut velocity = Vec2::X * 6.0;
    let mut frames_on_top = 0;
    for frame in 0..600 * SECOND {
        if random.u32(..SECOND) == 0 {
            velocity = Vec2::from_angle(random.f32() * std::f32::consts::TAU) * 6.0;
        }
        runner.advance(velocity, random.u32(..2 * SECOND) == 0);
        frames_on_top += u32::from(runner.position.z >= 3.0);
        if frame % 6 == 0 {
            let delay = if random.u8(..100) == 0 { 2 * SECOND } else { random.u32(..12) };
            in_flight.push_back((frame + delay, runner.position));
        }
        while let Some((_, position)) = in_flight.pop_front_if(|(due, _)| *due <= frame) {
            game.send_move(
                ada,
                Motion { position, heading: velocity.to_angle(), speed: 6.0, facing: 0.0 },
            );
        }
        let before = game.client(ada).motion.position;
        game.run(1);
        assert_eq!(
            game.corrections(),
            0,
            "frame {frame}: {before} was put back to {}",
            game.client(ada).motion.position
        );
    }
    assert!(
        frames_on_top > 3 * SECOND,
        "it was at the top of the stairs for {frames_on_top} frames"
    );
}

#[test]
fn what_is_off_the_ground_or_cannot_be_reached_is_named() {
    let placed = "objects = [{ creature = 'dummy', at = [30, 30] }]
        spawners = [{ creature = 'dummy', at = [30, 5], z = 0 }]
        [terrain]
        walls = [{ from = [20, 0], to = [20, 40] }]
        boxes = [{ at = [30, 5], size = [8, 8, 9] }]
        [map]
        name = 'yard'
        size = [40, 40]
        start = [10, 10]
        player = 'adventurer'";
    let dummy = "creatures.dummy = { kind = 'npc', health = 1, speed = 0, cylinders = [{ radius = 0.3, height = 2 }] }";
    let sources = [
        Source::builtin("builtin:bestiary").unwrap(),
        Source::new("a", dummy),
        Source::new("yard", placed),
    ];
    let error = Content::parse(&sources).unwrap_err().to_string();
    let has = |line: &str, cause| error.lines().any(|it| it.contains(line) && it.contains(cause));
    assert!(
        has("yard:1", "cannot be reached on foot") && has("yard:2", "off the ground"),
        "{error}"
    );
}

/// Where the wagons of four spawners stand, each of which has a tent in its circle.
fn wagons_among_tents() -> Vec<Vec2> {
    let at = |index: u32| format!("at = [{}, 20]", 20 + 40 * index);
    let spawner =
        |index| format!("{{ creature = 'war_wagon', {}, radius = 9, count = 3 }},", at(index));
    let tent =
        |index| format!("{{ {}, size = [4, 4, 2.5] }},", at(index).replace(", 20]", ", 24]"));
    let mut game = Game::new(&format!(
        "map = {{ name = 'camp', size = [160, 40], start = [2, 2], player = 'adventurer' }}
         spawners = [{}]
         terrain.boxes = [{}]",
        (0..4).map(spawner).collect::<String>(),
        (0..4).map(tent).collect::<String>(),
    ));
    let wagons = game.all("war_wagon");
    assert_eq!(wagons.len(), 12);
    wagons.into_iter().map(|wagon| game.position(wagon).truncate()).collect()
}

#[test]
fn wagons_do_not_spawn_on_each_other() {
    let wagons = wagons_among_tents();
    for (index, wagon) in wagons.iter().enumerate() {
        assert!(wagons[..index].iter().all(|other| other.distance(*wagon) > 4.3), "{wagons:?}");
    }
}

#[test]
fn wagons_do_not_spawn_in_tents() {
    for wagon in wagons_among_tents() {
        let from_tent = Vec2::new(wagon.x % 40.0 - 20.0, wagon.y - 24.0);
        assert!((from_tent.abs() - 2.0).max(Vec2::ZERO).length() >= 2.2, "{wagon}");
    }
}

/// Content on a level that was 40 m wide, and has since grown 15 m to the west and 2 m down.
fn on_a_grown_level(placed: &str) -> Content {
    let mut mesh = Mesh::floor(Vec2::new(55.0, 40.0));
    for vertex in &mut mesh.vertices {
        *vertex -= Vec3::new(15.0, 0.0, 2.0);
    }
    let geometry = Geometry::shifted_like(mesh, Some(Offsets::default())).unwrap();
    let file = Terrain::bake(geometry, Walker::default(), 1, &|_, _| {}).unwrap().to_bytes();
    let map = "map = { name = 'level', size = [40, 40], player = 'adventurer' }\nterrain.file = 'level.terrain'";
    let level =
        Source::new("level", format!("{map}\n{placed}")).with_files(move |_| Ok(file.clone()));
    Content::parse(&[Source::builtin("builtin:bestiary").unwrap(), level]).unwrap()
}

#[test]
fn a_portal_keeps_its_place_in_a_level_that_has_grown() {
    let content = on_a_grown_level("portals = [{ at = [30, 10], z = -2, to = 'town' }]");
    assert_eq!(content.catalog(&Settings::default()).portals[0].at, [45.0, 10.0]);
}

#[test]
fn a_box_can_stand_on_ground_that_was_added_to_the_west() {
    let content = on_a_grown_level("terrain.boxes = [{ at = [-10, 10], size = [2, 2, 1] }]");
    let (terrain, _) = content.terrain().unwrap();
    assert_eq!(terrain.height(Vec3::new(5.0, 10.0, 9.0)), Some(1.0));
}
