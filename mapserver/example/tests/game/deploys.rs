//! The boss and the loot bags pass deploys, and no fault brings a bag back that has been looted.
//!
//! `FANGATE_GAME_SEEDS` is a number of seeds, or a range such as `500..1000`.

use std::collections::BTreeMap;
use std::time::Duration;

use fangate_map::Rules;
use fangate_map::messages::FIRST_GAME_KIND;

use crate::reload::{bag_and_boss_fight, health};
use crate::support::*;

fn deploy(play: &mut Play, map: &str) {
    play.strike(map, Fault::Deploy);
    play.rest();
}

#[test]
fn a_boss_fights_on_in_its_second_phase_with_its_wounds_and_its_skeletons() {
    let mut play = Play::realm(1);
    let bob = play.enter("Bob", "crypt/1");
    play.walk(bob, [29.0, 10.0]);
    let lich = play.seen(bob, "lich")[0];
    for _ in 0..8 {
        play.cleave(bob, lich);
    }
    for _ in 0..2 {
        deploy(&mut play, "crypt");
    }
    let [lich] = play.seen(bob, "lich")[..] else { panic!("there is not exactly one lich") };
    assert_eq!(play.seen(bob, "skeleton").len(), 3);
    play.stage.client(bob).received.clear();
    play.stage.run(6 * SECOND);
    let ghost = play.stage.client(bob).view.ghost(lich).unwrap();
    assert_eq!((ghost.health, &ghost.public[..]), (1500, &[2][..]));
    let nova = play.catalog.skill("nova").unwrap();
    let is_nova = |it: ToClient| matches!(it, ToClient::Event { event: Event::Casting { skill, .. }, .. } if skill == nova);
    assert!(play.stage.client(bob).messages().any(is_nova));
    assert_eq!(play.stage.take_problems(), [""; 0]);
}

#[test]
fn a_boss_whose_player_does_not_come_back_gives_up_and_heals() {
    let mut play = Play::realm(2);
    let [_, (bob, _)] = bag_and_boss_fight(&mut play);
    let cy = play.enter("Cy", "crypt/1");
    play.strike("crypt", Fault::Deploy);
    play.stage.logout(bob);
    play.rest();
    let lich = play.seen(cy, "lich")[0];
    assert_eq!(health(&mut play, cy, lich), 2800);
    play.stage.run(15 * SECOND);
    assert_eq!(health(&mut play, cy, lich), 3000);
}

#[test]
fn a_hidden_bag_stays_its_killers_and_is_then_shared_and_expires_on_time() {
    let mut play = Play::realm(3);
    let [ada, bob] = [play.enter("Ada", "town"), play.enter("Bob", "town")];
    play.walk(bob, [67.0, 50.0]);
    play.kill_wolf(ada);
    let bags = |play: &mut Play| [ada, bob].map(|player| play.seen(player, "loot_bag").len());
    play.stage.run(3 * SECOND);
    deploy(&mut play, "town");
    assert_eq!(bags(&mut play), [1, 0]);
    play.stage.run(11 * SECOND);
    assert_eq!(bags(&mut play), [1, 1]);
    play.stage.run(40 * SECOND);
    deploy(&mut play, "town");
    assert_eq!(bags(&mut play), [1, 1]);
    play.stage.run(4 * SECOND);
    assert_eq!(bags(&mut play), [0, 0]);
}

#[test]
fn a_bag_is_looted_after_a_deploy_and_a_crash_does_not_bring_it_back() {
    let mut play = Play::realm(4);
    let ada = play.enter("Ada", "town");
    play.kill_wolf(ada);
    deploy(&mut play, "town");
    let bag = play.seen(ada, "loot_bag")[0];
    play.ask(ada, Request::PickUp(bag));
    play.await_saves();
    play.strike("town", Fault::Crash);
    play.recover();
    assert_eq!((play.has(ada, "pelt"), play.seen(ada, "loot_bag").len()), (1, 0));
}

fn start_town(seed: u64, common: &str, town: &str) -> Play {
    let town = content(common, town).unwrap();
    let catalog = town.catalog(&Settings::default());
    let mut stage = Stage::realm(seed);
    stage.start(World::builder(town).rules(Game), Vec::new()).unwrap();
    stage.settle();
    Play { stage, catalog }
}

#[test]
fn a_spawner_keeps_its_survivors_and_replaces_the_dead_in_its_own_time() {
    let common = COMMON.replace("[creatures.wolf]", "[creatures.wolf]\nsurvives_deploys = true");
    let spawners = r#"at = [70, 50] }, { creature = "wolf", at = [60, 60], count = 2"#;
    let mut play = start_town(5, &common, &TOWN.replace("at = [70, 50]", spawners));
    let ada = play.enter("Ada", "town");
    play.walk(ada, [67.0, 50.0]);
    let skill = play.catalog.skill("cleave").unwrap();
    play.stage.send(ada, ToServer::Cast { skill, aim: Vec3::X });
    play.stage.run(SECOND);
    deploy(&mut play, "town");
    assert_eq!(play.seen(ada, "wolf").len(), 2);
    play.stage.run(30 * SECOND);
    assert_eq!(play.seen(ada, "wolf").len(), 3);
}

/// Rules that cannot load the game's characters, so that their deploy fails.
struct Broken;

impl Rules for Broken {
    type State = ();

    fn game(&self) -> &str {
        Game.game()
    }
}

const HUNT: &str = r#"
    map = { name = "town", size = [100, 100], player = "knight" }
    spawners = [{ creature = "wolf", at = [52, 50], radius = 1.5, count = 2, respawn = "200ms" }]
"#;

/// The faults come at any step of a handover.
fn strike(play: &mut Play, random: &mut fastrand::Rng, is_deploying: bool) {
    let time = Duration::from_millis(random.u64(50..4000));
    match random.u8(..if is_deploying { 5 } else { 7 }) {
        0 | 1 => play.strike("town", Fault::Crash),
        2 => play.stage.freeze("town", time),
        3 => play.stage.cut_off_from_store("town", time),
        4 => play.stage.take_store_down(time),
        5 => play.stage.set_store_latency(time / 60),
        _ => {
            let town =
                Content::parse_ignoring_game(&[Source::new("town", [HUNT, COMMON].concat())]);
            let builder = World::builder(town.unwrap()).rules(Broken);
            assert!(play.stage.deploy_with(builder, Vec::new()).is_err());
        }
    }
}

/// Follows each bag by its position, which is that at which its wolf was spawned.
#[derive(Default)]
struct Bags {
    places: BTreeMap<[u32; 2], Place>,
    /// The ghosts of the client's present stay.
    in_view: BTreeMap<GhostId, [u32; 2]>,
}

/// Two wolves can have the same place by chance, so it counts.
#[derive(Default)]
struct Place {
    wolves: u64,
    /// How often the client has been shown a bag here. It is shown each again after a welcome.
    sightings: u64,
    /// The bags that were looted, or have expired.
    gone: u64,
}

impl Bags {
    fn watch(&mut self, play: &mut Play, player: Handle) {
        let client = play.stage.client(player);
        for message in client.messages() {
            match message {
                ToClient::Welcome(_) => self.in_view.clear(),
                ToClient::Spawn { id, ghost, .. } => {
                    let at = ghost.motion.unpack().position.truncate().to_array().map(f32::to_bits);
                    let place = self.places.entry(at).or_default();
                    match &*play.catalog.creatures[usize::from(ghost.archetype)].name {
                        "wolf" => place.wolves += 1,
                        "loot_bag" => {
                            self.in_view.insert(id, at);
                            place.sightings += 1;
                            let lying = self.in_view.values().filter(|it| **it == at).count();
                            let bags = place.gone + lying as u64;
                            assert!(bags <= place.wolves.max(1), "a bag has been copied");
                        }
                        _ => {}
                    }
                }
                ToClient::Despawn(id) => {
                    if let Some(at) = self.in_view.remove(&id) {
                        self.places.get_mut(&at).unwrap().gone += 1;
                    }
                }
                _ => {}
            }
        }
        client.received.retain(|(kind, _)| *kind >= FIRST_GAME_KIND);
    }
}

#[test]
fn no_item_is_duplicated_through_deploys_failed_deploys_and_crashes() {
    let (mut looted, mut survived) = (0, 0);
    let count = seeds().count() as u64;
    for seed in seeds() {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let mut play = start_town(seed, COMMON, HUNT);
        let ada = play.enter("Ada", "town");
        play.await_saves();
        let skill = play.catalog.skill("cleave").unwrap();
        let mut bags = Bags::default();
        let mut fault_at = None;
        for tick in 0..150 * SECOND {
            bags.watch(&mut play, ada);
            if random.u32(..SECOND / 2) == 0 {
                play.stage.send(ada, ToServer::Cast { skill, aim: Vec3::X });
            }
            if random.u32(..3 * SECOND) == 0 || (fault_at.is_some() && random.u8(..10) == 0) {
                let bag = random.choice(Vec::from_iter(bags.in_view.keys().copied()));
                bag.into_iter().for_each(|bag| play.send(ada, Request::PickUp(bag)));
            }
            // A deploy is refused while an earlier fault keeps the map from serving.
            if random.u32(..4 * SECOND) == 0 && play.stage.deploy("town").is_ok() {
                fault_at = (random.u8(..3) == 0).then(|| tick + random.u32(..SECOND));
            }
            let is_deploying = fault_at.take_if(|at| *at <= tick).is_some();
            if is_deploying || random.u32(..15 * SECOND) == 0 {
                strike(&mut play, &mut random, is_deploying);
            }
            play.stage.run(1);
        }
        play.recover();
        bags.watch(&mut play, ada);
        let pelts = play.has(ada, "pelt");
        let gone: u64 = bags.places.values().map(|place| place.gone).sum();
        assert!(pelts <= gone, "{pelts} pelts have come out of {gone} bags");
        assert_eq!(play.stage.stats().hook_panics, 0);
        looted += pelts;
        survived +=
            bags.places.values().filter(|it| it.gone > 0 && it.sightings > 1).count() as u64;
    }
    println!("{looted} pelts were kept, and {survived} bags went after a deploy");
    assert!(looted > 5 * count && survived > 5 * count, "too few to prove anything");
}
