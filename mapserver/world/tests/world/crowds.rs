//! A player with more in range than its budget allows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use fangate_map_world::sim::{self, Stage};

use crate::support::*;

const BUDGET: u32 = 3900;
const NEAR: usize = 4;
const PLAYERS: usize = 66;
const BECOME_BOSS: u32 = 100;
const PIN_BOSS: u32 = 101;
const UNPIN_BOSS: u32 = 102;
const HURT_BOSS: u32 = 103;

#[derive(Default)]
struct Pinning {
    boss: Mutex<Option<CreatureId>>,
}

impl Rules for Pinning {
    type State = ();

    /// Players stand on a line, 0.5 m apart and in the order of their names. Each is an enemy of
    /// its neighbours.
    fn enter(&self, _: &mut (), me: &mut Actor, _: Arrival) {
        me.teleport(place(me.name().parse().unwrap()));
    }

    fn message(&self, _: &mut (), me: &mut Actor, kind: u32, _: &[u8]) -> Result<(), Refusal> {
        let mut boss = self.boss.lock().unwrap();
        match kind {
            BECOME_BOSS => *boss = Some(me.id()),
            PIN_BOSS => assert!(me.pin(boss.unwrap())),
            UNPIN_BOSS => me.unpin(boss.unwrap()),
            _ => me.hurt(boss.unwrap(), 1),
        }
        Ok(())
    }
}

fn place(number: usize) -> Vec3 {
    Vec3::new(100.0 + 0.5 * number as f32, 100.0, 0.0)
}

/// Players who shuffle on the spot. The first, at the end of the line, is the one that is watched.
struct Line {
    stage: Stage,
    players: Vec<Handle>,
    random: fastrand::Rng,
}

impl Line {
    fn new(asks_for_background: bool, edit: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = settings(|it| it.client_budget = Some(BUDGET));
        settings.near_ghosts = NEAR as u32;
        edit(&mut settings);
        let world = World::builder(content("")).settings(settings).rules(Pinning::default());
        let mut stage = Stage::new(world.workers(2).interleaved().build().unwrap());
        let players: Vec<_> = (0..PLAYERS).map(|it| stage.login(&it.to_string())).collect();
        if asks_for_background {
            stage.send(players[0], ToServer::AcceptBackground);
        }
        stage.run(2);
        let mut line = Self { stage, players, random: fastrand::Rng::with_seed(1) };
        line.shuffle(3);
        line
    }

    /// Afterwards the clients hold only what they received in this time.
    fn shuffle(&mut self, seconds: u32) {
        for player in &self.players {
            self.stage.client(*player).received.clear();
            self.stage.client(*player).payload_bytes = 0;
        }
        for _ in 0..10 * seconds {
            for (number, player) in self.players.iter().enumerate() {
                let position = place(number) + Vec3::X * 0.4 * (self.random.f32() - 0.5);
                let facing = self.stage.client(*player).motion.facing + 0.1;
                self.stage.send_move(*player, Motion::at_rest(position, facing));
            }
            self.stage.run(6);
        }
    }

    fn id(&mut self, number: usize) -> GhostId {
        self.stage.client(self.players[number]).view.own_id().unwrap()
    }

    fn watched(&mut self) -> &mut sim::Client {
        self.stage.client(self.players[0])
    }

    /// How many moves of each other player the watched one has received.
    fn moves(&mut self) -> Vec<usize> {
        let mut counts = BTreeMap::new();
        for message in self.watched().messages() {
            if let ToClient::Moved { id, .. } = message {
                *counts.entry(id).or_insert(0) += 1;
            }
        }
        (1..PLAYERS).map(|number| counts.get(&self.id(number)).copied().unwrap_or(0)).collect()
    }

    fn ghosts(&mut self) -> BTreeSet<GhostId> {
        self.watched().view.ghosts().map(|(id, _)| id).collect()
    }

    /// How many others the watched one shows, as ghosts or in its background.
    fn shown(&mut self) -> usize {
        self.ghosts().len() - 1 + self.watched().view.background().count()
    }

    fn snapshots(&mut self) -> usize {
        self.watched().messages().filter(|it| matches!(it, ToClient::Snapshot(_))).count()
    }

    fn bytes(&mut self) -> u32 {
        (3 * self.watched().received.len() + self.watched().payload_bytes) as u32
    }
}

#[test]
fn a_client_that_has_not_asked_gets_five_moves_a_second_of_fewer_ghosts() {
    let mut line = Line::new(false, |_| {});
    line.shuffle(2);
    let moves = line.moves();
    assert_eq!(moves[..NEAR], [20; NEAR]);
    let thinned = moves[NEAR..].iter().take_while(|count| **count == 10).count();
    let beyond = &moves[NEAR + thinned..];
    assert!(thinned > 20 && beyond.iter().all(|count| [0, 10].contains(count)), "{moves:?}");
    assert!(beyond.iter().filter(|count| **count == 0).count() > 20, "{moves:?}");
    assert!((BUDGET..2 * BUDGET).contains(&line.bytes()));
    assert_eq!(line.stage.stats().snapshots, 0);
}

#[test]
fn a_client_that_asks_gets_every_move_of_its_ghosts_and_all_others_in_its_background() {
    assert!(content("").catalog(&Settings::default()).view.background);
    let mut line = Line::new(true, |_| {});
    line.shuffle(2);
    let moves = line.moves();
    assert_eq!(moves[..15], [20; 15]);
    assert!(moves.ends_with(&[0; 30]), "{moves:?}");
    assert_eq!(line.shown(), PLAYERS - 1);
    assert!(line.bytes() <= 2 * BUDGET);
}

#[test]
fn a_client_that_asks_has_no_background_while_all_fit_as_ghosts() {
    let mut line = Line::new(true, |it| it.client_budget = Some(16 << 10));
    line.shuffle(2);
    assert_eq!((line.moves(), line.stage.stats().snapshots), (vec![20; PLAYERS - 1], 0));
    assert!(line.bytes() < 12 * 20 * PLAYERS as u32, "the moves were not short");
}

#[test]
fn a_small_budget_cuts_down_even_the_nearest() {
    const SMALL: u32 = 2 << 10;
    for asks_for_background in [false, true] {
        let mut line = Line::new(asks_for_background, |it| {
            it.client_budget = Some(SMALL);
            it.near_ghosts = 48;
        });
        line.shuffle(2);
        assert_eq!(line.moves()[..NEAR], [20; NEAR]);
        assert!((SMALL..2 * SMALL).contains(&line.bytes()), "{} bytes", line.bytes());
        assert_eq!(line.shown() == PLAYERS - 1, asks_for_background);
    }
}

#[test]
fn the_edges_do_not_flicker() {
    for max_ghosts in [None, Some(20)] {
        let mut line = Line::new(false, |it| it.max_ghosts = max_ghosts);
        line.shuffle(2);
        assert!(max_ghosts.is_none_or(|most| line.ghosts().len() == 1 + most as usize));
        line.shuffle(4);
        let changes = |it: &ToClient| matches!(it, ToClient::Spawn { .. } | ToClient::Despawn(_));
        assert_eq!(line.watched().messages().filter(changes).count(), 0);
    }
}

#[test]
fn a_pinned_creature_keeps_the_full_rate_from_beyond_the_edge() {
    let mut line = Line::new(false, |it| it.max_ghosts = Some(10));
    let boss = line.id(PLAYERS - 1);
    line.stage.send_raw(line.players[PLAYERS - 1], BECOME_BOSS, &[]);
    line.shuffle(1);
    assert!(!line.ghosts().contains(&boss));
    line.stage.send_raw(line.players[0], PIN_BOSS, &[]);
    line.shuffle(1);
    line.shuffle(1);
    assert_eq!(line.moves().last(), Some(&10));
    assert_eq!(line.ghosts().len(), 11);
    line.stage.send_raw(line.players[0], UNPIN_BOSS, &[]);
    line.shuffle(1);
    assert!(!line.ghosts().contains(&boss));
}

#[test]
fn the_unseen_are_hit_alike_and_then_see_each_other_for_a_while() {
    const FAR: usize = 41;
    let wounds = |max_ghosts| {
        let mut line = Line::new(false, |it| {
            it.client_budget = None;
            it.max_ghosts = max_ghosts;
        });
        let victim = line.id(FAR);
        let was_seen = line.ghosts().contains(&victim);
        let catalog = content("").catalog(&Settings::default());
        let thrust = ToServer::Cast { skill: catalog.skill("thrust").unwrap(), aim: Vec3::X };
        line.stage.send(line.players[0], thrust);
        line.stage.send_raw(line.players[FAR], BECOME_BOSS, &[]);
        line.stage.run(1);
        line.stage.send_raw(line.players[0], HURT_BOSS, &[]);
        line.shuffle(1);
        let attacker = line.id(0);
        assert!(line.stage.client(line.players[FAR]).view.ghost(attacker).is_some());
        line.shuffle(4);
        assert_eq!(line.ghosts().contains(&victim), was_seen);
        let census = sim::census(line.stage.world());
        (was_seen, census.values().map(|it| 1000 - it.ghost.health).collect::<Vec<_>>())
    };
    let (was_seen, in_plain_sight) = wounds(None);
    assert!(was_seen && in_plain_sight.iter().filter(|lost| **lost > 0).count() > 5);
    assert_eq!(wounds(Some(2)), (false, in_plain_sight));
}

#[test]
fn the_background_ends_with_the_crowd_and_nobody_vanishes_on_the_way() {
    let mut line = Line::new(true, |_| {});
    for _ in 0..4 * SECOND {
        line.stage.run(1);
        assert_eq!(line.shown(), PLAYERS - 1);
    }
    assert_eq!(line.ghosts().len(), PLAYERS);
    line.watched().received.clear();
    line.stage.run(2 * SECOND);
    assert_eq!(line.snapshots(), 0);
}

#[test]
fn ghosts_that_a_crowd_displaces_pass_into_the_background_without_a_gap() {
    let mut line = Line::new(true, |_| {});
    line.stage.run(4 * SECOND);
    assert_eq!(line.ghosts().len(), PLAYERS);
    for _ in 0..3 {
        line.shuffle(1);
        assert_eq!(line.shown(), PLAYERS - 1);
        assert!(!line.watched().messages().any(|it| matches!(it, ToClient::Despawn(_))));
    }
    assert!(line.ghosts().len() < PLAYERS / 2);
}

#[test]
fn all_return_at_the_full_rate_when_the_crowd_calms_down() {
    let mut line = Line::new(false, |_| {});
    assert!(line.ghosts().len() < PLAYERS);
    line.stage.run(4 * SECOND);
    assert_eq!(line.ghosts().len(), PLAYERS);
    line.watched().received.clear();
    for step in 1..=5 {
        let motion = Motion::at_rest(place(PLAYERS - 1), -(step as f32));
        line.stage.send_move(line.players[PLAYERS - 1], motion);
        line.stage.run(6);
    }
    assert_eq!(line.moves().last(), Some(&5));
}

#[test]
fn a_budget_too_small_to_mean_anything_is_refused() {
    let error = settings(|it| it.client_budget = Some(64)).check().unwrap_err();
    assert_eq!(error.to_string(), "client_budget is 64, but must be from 1KiB to 64MiB");
}
