//! Seeded random play by many clients on two gateways.
//!
//! `FANGATE_WORLD_SEEDS` is a number of seeds, or a range such as `70..71`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use fangate_backend::{Attachment, LinkId};
use fangate_map_world::sim;
use glam::Vec2;

use crate::ahead::SpareTime;
use crate::secrets::{HIDDEN_CONTENT, Secrets};
use crate::support::*;

const USERS: usize = 20;
const VIEW: f32 = 30.0;
const TICKS_PER_LOOK: u32 = 6;
/// The metres between two positions that a message can tell apart.
const POSITION_STEP: f32 = 1.0 / 64.0;

/// Its NPCs do not wander, so the world can come to rest.
const ARENA: &str = r#"
    creatures.guard = { kind = "npc", faction = "wild", health = 300, speed = 5, corpse = "1s", skills = ["bite", "pounce"], cylinders = [{ radius = 0.5, height = 2 }] }
    creatures.sleeper = { kind = "npc", faction = "wild", health = 90000, speed = 3, reach = 7, skills = ["tail_sweep", "lunge"], skeleton = "wyrm", cylinders = [{ bone = "head", radius = 2, height = 3 }, { bone = "tail", radius = 2, height = 3 }] }
    map = { name = "test", size = [400, 400], start = [100, 100], player = "tumbler", teams = ["red", "blue"] }
    creatures.tumbler = { kind = "player", health = 1000, speed = 6, ammo = 30, corpse = "1s", skills = ["spin", "thrust", "firestorm", "arrow", "grenade", "missile", "medic_box", "ammo_crate", "mine", "war_cry", "tumble"], cylinders = [{ radius = 0.5, height = 1.8 }] }
    skills.tumble = { cooldown = "1s", interrupts = true, dash = { distance = 4, duration = "300ms" }, invulnerable = { to = "200ms" } }
    skills.pounce = { cooldown = "2s", dash = { distance = 2, duration = "200ms" }, times = [{ at = "150ms", damage = 30, volume = { shape = "cylinder", radius = 2, height = 2 } }] }
    spawners = [
        { creature = "guard", at = [100, 100], radius = 30, count = 15, respawn = "1s" },
        { creature = "war_wagon", at = [100, 100], radius = 20, count = 5, respawn = "1s" },
        { creature = "sleeper", at = [104, 104], radius = 4, count = 2 },
    ]
    objects = [{ creature = "watchtower", at = [115, 100] }]
"#;

const HIDDEN_SPAWNERS: &str = r#"spawners = [
    { creature = "spirit", at = [100, 100], radius = 20, count = 6, respawn = "1s" },
    { creature = "phantom_wagon", at = [100, 100], radius = 20, count = 4, respawn = "1s" },
"#;

type Frames = Vec<(u32, Vec<u8>)>;

struct Crowd {
    game: Game,
    random: fastrand::Rng,
    clients: [Option<Handle>; USERS],
    /// Health lost by each player, as its own client heard it.
    heard_damage: u64,
    /// Each player's health after its last event.
    healths: BTreeMap<Handle, u32>,
    transcript: Vec<(Handle, Frames)>,
    /// Clients may lack creatures that are in range.
    is_limited: bool,
    /// The hidden creatures that a client may see fit in their share of its bytes.
    has_bytes_for_hidden: bool,
    /// For each client and each creature in one of its cells that it does not show: for how many ticks
    /// that has been so, and where the creature was last.
    missing: BTreeMap<(Handle, GhostId), (u32, Vec2)>,
    /// How often a creature was found in a background.
    figures_seen: usize,
    /// Present if creatures hide.
    secrets: Option<Secrets>,
}

impl Crowd {
    fn play(
        seed: u64,
        edit: impl FnOnce(&mut Settings),
        how: impl Fn(WorldBuilder) -> WorldBuilder,
    ) -> Self {
        Self::play_in(ARENA, seed, edit, how)
    }

    /// Players hide at random if the `arena` has the content for that.
    fn play_in(
        arena: &str,
        seed: u64,
        edit: impl FnOnce(&mut Settings),
        how: impl Fn(WorldBuilder) -> WorldBuilder,
    ) -> Self {
        Self::play_with(SpareTime::Varying, arena, seed, edit, how)
    }

    fn play_with(
        spare_time: SpareTime,
        arena: &str,
        seed: u64,
        edit: impl FnOnce(&mut Settings),
        how: impl Fn(WorldBuilder) -> WorldBuilder,
    ) -> Self {
        let mut settings = settings(edit);
        settings.view_range = VIEW;
        settings.near_range = 10.0;
        settings.scope_interval = Duration::from_millis(100);
        settings.refresh_interval = Duration::from_secs(1);
        let is_limited = settings.client_budget.is_some() || settings.max_ghosts.is_some();
        let has_bytes_for_hidden = settings.client_budget.is_none_or(|bytes| bytes >= 64 << 10);
        let game = Game::build(arena, settings, |world| how(world.seed(seed)));
        let random = fastrand::Rng::with_seed(seed);
        let clients = [None; USERS];
        let secrets = arena.contains(HIDDEN_CONTENT).then(|| Secrets::new(&game));
        let mut crowd = Self {
            secrets,
            game,
            random,
            clients,
            heard_damage: 0,
            healths: BTreeMap::new(),
            transcript: Vec::new(),
            is_limited,
            has_bytes_for_hidden,
            missing: BTreeMap::new(),
            figures_seen: 0,
        };
        for tick in 0..8 * SECOND {
            spare_time.spend(crowd.game.world());
            for user in 0..USERS {
                crowd.act(user);
            }
            crowd.game.run(1);
            crowd.check_secrets();
            crowd.record();
            if tick.is_multiple_of(TICKS_PER_LOOK) {
                crowd.check_both_levels();
            }
        }
        crowd
    }

    fn act(&mut self, user: usize) {
        let Self { game, random, clients, secrets, .. } = self;
        let Some(client) = clients[user] else {
            let handle = game.new_handle(LinkId::new(random.u32(1..=2)));
            let mut attachment = Attachment::new(handle, format!("user{user}"));
            if secrets.is_some() && user % 5 == 2 {
                attachment.data = BORN_HIDDEN.into();
            }
            if random.u8(..20) == 0 {
                clients[user] = Some(game.attach(attachment));
            }
            return;
        };
        let mut around =
            |reach: f32| Vec3::new(random.f32() - 0.5, random.f32() - 0.5, 0.0) * 2.0 * reach;
        let step = around(0.6);
        let aim = around(1.0);
        let jump = around(35.0) + 100.0;
        // A quarter of the clients send no ticks. The others claim any, whatever their round trip.
        let is_timed = !user.is_multiple_of(4);
        let newest = game.moment(f64::from(random.f32()) * 30.0 - 2.0);
        let drawn = game.moment(f64::from(random.f32()) * 40.0);
        match random.u32(..1000) {
            0..150 => {
                let position = game.client(client).motion.position + step;
                let motion = Motion { position, heading: step.x, speed: 3.0, facing: 6.0 * aim.x };
                if is_timed {
                    game.send_timed_move(client, motion, newest);
                } else {
                    game.send_move(client, motion);
                }
            }
            150..300 => {
                let skill = random.u16(..game.catalog.skills.len() as u16);
                let timed = ToServer::TimedCast { skill, aim, newest, drawn };
                game.send(client, if is_timed { timed } else { ToServer::Cast { skill, aim } });
            }
            345..365 if is_timed => game.echo(client, random.u32(..40)),
            300..320 => game.send(
                client,
                ToServer::Use(
                    *random
                        .choice(&[Usage::Leave, Usage::Leave, Usage::Vehicle, Usage::Camera])
                        .unwrap(),
                ),
            ),
            339..345 | 365..390 if !user.is_multiple_of(3) => {
                game.send(client, ToServer::AcceptBackground)
            }
            320..330 => game.send(client, ToServer::Say("hello")),
            330..336 => game.teleport(client, jump.x, jump.y),
            336..339 => game.logout(clients[user].take().unwrap()),
            970.. if secrets.is_some() => hide_at_random(client, game, random),
            _ => {}
        }
    }

    /// Checks that no message of the last tick tells of a creature that its client may not see.
    fn check_secrets(&mut self) {
        let Some(secrets) = &mut self.secrets else { return };
        secrets.note_tick(&mut self.game);
        for (user, client) in self.clients.into_iter().enumerate() {
            let Some(client) = client.map(|it| self.game.client(it)) else { continue };
            let Some(me) = client.view.own_id() else { continue };
            for message in client.messages() {
                secrets.check((me, &format!("user{user}")), &message);
            }
        }
    }

    fn record(&mut self) {
        for client in self.clients.into_iter().flatten() {
            if let Some(id) = self.game.client(client).view.own_id() {
                self.heard_damage +=
                    self.game.amounts(client, id).into_iter().map(u64::from).sum::<u64>();
            }
            self.check_deaths(client);
            self.transcript.push((client, std::mem::take(&mut self.game.client(client).received)));
        }
    }

    /// Checks that ghosts have had every event, that nobody is shown twice, and that nobody who walks
    /// in a client's cells is missing for over two seconds. That includes a hidden creature in range
    /// that the client may see.
    fn check_both_levels(&mut self) {
        let world = sim::census(self.game.world());
        let was_missing = std::mem::take(&mut self.missing);
        for (user, client) in self.clients.into_iter().enumerate() {
            let Some(client) = client else { continue };
            let view = &self.game.client(client).view;
            let Some((own_id, me)) = view.own_id().and_then(|id| world.get_key_value(&id)) else {
                continue;
            };
            // A player looks from the vehicle or camera that it uses.
            let eye = me.ghost.condition.partner.and_then(|id| world.get(&id)).unwrap_or(me);
            let eye = eye.ghost.motion.unpack().position.truncate();
            for (id, truth) in &world {
                let place = truth.ghost.motion.unpack().position.truncate();
                // `place` is rounded, so a creature on a cell's border may belong to the cell beyond it.
                let is_covered =
                    [Vec2::ONE, -Vec2::ONE, Vec2::new(1.0, -1.0), Vec2::new(-1.0, 1.0)]
                        .map(|corner| place + corner * POSITION_STEP)
                        .iter()
                        .all(|at| {
                            me.covered.iter().any(|[low, high]| at.clamp(*low, *high) == *at)
                        });
                let is_excused = |secrets: &Secrets| {
                    secrets.is_hidden(*id)
                        && !(self.has_bytes_for_hidden
                            && place.distance(eye) < VIEW
                            && secrets.may_see((*own_id, &format!("user{user}")), *id))
                };
                match (view.ghost(*id), view.figure(*id)) {
                    (Some(_), Some(_)) => panic!("{client} shows {id} twice"),
                    (Some(ghost), None) => assert_eq!(
                        (ghost.sequence, ghost.health),
                        (truth.ghost.sequence, truth.ghost.health)
                    ),
                    (None, Some(_)) => self.figures_seen += 1,
                    (None, None) if self.secrets.as_ref().is_some_and(is_excused) => {}
                    (None, None) if is_covered => {
                        let before = was_missing.get(&(client, *id));
                        let walked = before.filter(|(_, last)| last.distance(place) < 3.0);
                        let ticks = walked.map_or(0, |(ticks, _)| ticks + TICKS_PER_LOOK);
                        assert!(ticks <= 2 * SECOND, "{client} lacks {id} at {place}");
                        self.missing.insert((client, *id), (ticks, place));
                    }
                    (None, None) => {}
                }
            }
        }
    }

    /// Checks that a player is not hurt between its death and its respawn, so that it dies once in a life.
    fn check_deaths(&mut self, client: Handle) {
        let Some(id) = self.game.client(client).view.own_id() else { return };
        let changes = self.game.events(client, id, |event| match event {
            Event::Hurt { amount, health, .. } => Some((-i64::from(amount), health)),
            Event::Healed { amount, health, .. } => Some((i64::from(amount), health)),
            _ => None,
        });
        for (_, (change, health)) in changes {
            assert_ne!(change, 0);
            if let Some(before) = self.healths.insert(client, health) {
                assert_eq!(
                    i64::from(before) + change,
                    i64::from(health),
                    "{client} missed an event"
                );
            }
        }
    }

    /// Everyone steps out of their vehicle and stands still, and so in time does the world.
    fn assert_views_equal_the_server_at_rest(&mut self) {
        let game = &mut self.game;
        let clients = self.clients.into_iter().flatten();
        for client in clients.clone() {
            game.send(client, ToServer::Use(Usage::Leave));
        }
        let mut ghosts_later = || -> BTreeMap<_, _> {
            game.run(4 * SECOND);
            sim::census(game.world()).into_iter().map(|(id, truth)| (id, truth.ghost)).collect()
        };
        let mut world = ghosts_later();
        let rests = (0..40).any(|_| std::mem::replace(&mut world, ghosts_later()) == world);
        assert!(rests, "the world never came to rest");
        // A client's background ages by the ticks in its messages. In a silent world its pings bring those.
        for client in clients {
            game.send(client, ToServer::Ping(0));
        }
        game.run(1);
        let place = |ghost: &Ghost| ghost.motion.unpack().position.truncate();
        if let Some(secrets) = &mut self.secrets {
            secrets.note_tick(game);
        }
        let secrets = self.secrets.as_ref();
        for (user, client) in self.clients.into_iter().enumerate() {
            let Some(client) = client else { continue };
            let view = &game.client(client).view;
            let me = view.own_id().unwrap();
            assert!(view.ghosts().all(|(id, _)| world.contains_key(&id)));
            for (id, figure) in view.background() {
                let Some(truth) = world.get(&id) else { continue };
                let error = figure.entry.motion().position.truncate().distance(place(truth));
                assert!(error < 0.25, "{client} shows {id} {error} m off");
                assert_eq!(figure.entry.look.archetype, truth.archetype);
            }
            for (id, truth) in world.iter().filter(|(id, _)| **id != me) {
                let distance = place(truth).distance(place(&world[&me]));
                let may_see =
                    |id| secrets.is_none_or(|it| it.may_see((me, &format!("user{user}")), id));
                if !may_see(*id) {
                    assert!(view.ghost(*id).is_none() && view.figure(*id).is_none());
                    continue;
                }
                let truth = &mut truth.clone();
                if truth.condition.partner.is_some_and(|partner| !may_see(partner)) {
                    // It keeps a partner that it was told of before that one hid.
                    truth.condition.partner = view.ghost(*id).and_then(|it| it.condition.partner);
                }
                match view.ghost(*id) {
                    Some(ghost) => assert!(ghost == truth && distance < VIEW + 8.1, "{ghost:?}"),
                    None if self.is_limited => {}
                    None => assert!(distance > VIEW - 0.1, "{client} lacks {id} at {distance} m"),
                }
            }
        }
    }

    fn assert_sound(&mut self) {
        // A move that closely follows another is held back for a tick or two.
        self.game.run(3);
        assert!(sim::replicas_agree(self.game.world()));
        let stats = self.game.world().stats();
        assert!(stats.hits > 50 && stats.despawns > 100 && stats.deaths > 0, "too tame: {stats:?}");
        assert!(stats.blows_held > 0 && stats.moments_disbelieved > 0, "no lag: {stats:?}");
        assert_eq!(self.game.ledger().deaths.len() as u64, stats.deaths);
        assert_eq!(
            (stats.damage_dealt, self.game.ledger().dealt),
            (stats.damage_taken, stats.damage_taken)
        );
        assert!((1..stats.damage_taken).contains(&self.heard_damage));
    }
}

fn hide_at_random(client: Handle, game: &mut Game, random: &mut fastrand::Rng) {
    let users = [(); 3].map(|()| format!("user{}", random.usize(..USERS)));
    let faction = random.choice(["red", "blue", "wild"]).unwrap();
    match random.u8(..10) {
        0 => game.hide(client, random.bool(), &users.each_ref().map(|user| &**user)),
        1 => game.hide(client, random.bool(), &[faction, &users[0]]),
        2 | 3 => game.send_raw(client, GIVE_STATUS, b"stealth"),
        4 => game.send_raw(client, GIVE_STATUS, b"cloak"),
        5 => game.join_faction(client, faction),
        _ => game.reveal(client),
    }
}

/// The model clients check each frame: one spawn, updates in the creature's own order, one despawn.
#[test]
fn interleaved_workers_keep_every_promise() {
    for seed in seeds() {
        println!("seed {seed}");
        let mut crowd = Crowd::play(seed, |_| {}, WorldBuilder::interleaved);
        crowd.assert_sound();
        crowd.assert_views_equal_the_server_at_rest();
        let mut zoned =
            Crowd::play(seed, |it| it.culling = Culling::Zones, WorldBuilder::interleaved);
        zoned.assert_sound();
    }
}

#[test]
fn four_real_threads_keep_every_promise() {
    for seed in seeds() {
        println!("seed {seed}");
        let mut crowd = Crowd::play(seed, |_| {}, |world| world);
        crowd.assert_sound();
        crowd.assert_views_equal_the_server_at_rest();
    }
}

fn tight(bytes: u32) -> impl Fn(&mut Settings) {
    move |it| {
        it.client_budget = Some(bytes);
        it.near_ghosts = 3;
    }
}

#[test]
fn any_budget_keeps_every_promise() {
    // A client with this budget hardly reaches it, so its ghosts seldom change their rates.
    const ROOMY: u32 = 5 << 10;
    let budgets = [1 << 10, 3 << 10, 2 << 10, ROOMY];
    for seed in seeds() {
        let bytes = budgets[seed as usize % budgets.len()];
        println!("seed {seed}");
        let limit = |it: &mut Settings| {
            tight(bytes)(it);
            it.max_ghosts = (seed % 3 == 1).then_some(15);
        };
        let on_threads = seed % 3 == 2;
        let mut crowd =
            Crowd::play(seed, limit, |it| if on_threads { it } else { it.interleaved() });
        crowd.assert_sound();
        let rate_changes = crowd.game.world().stats().rate_changes;
        assert!(rate_changes > 50 || bytes == ROOMY, "too tame: {rate_changes} changes of rate");
        assert!(crowd.figures_seen > 500 || bytes == ROOMY, "too tame: {}", crowd.figures_seen);
        crowd.assert_views_equal_the_server_at_rest();
    }
}

#[test]
fn no_byte_tells_of_a_hidden_creature() {
    let arena = HIDDEN_CONTENT.to_owned() + &ARENA.replace("spawners = [", HIDDEN_SPAWNERS);
    let budgets = [None, Some(1 << 10), Some(3 << 10), Some(2 << 10)];
    for seed in seeds() {
        let bytes = budgets[seed as usize % budgets.len()];
        println!("seed {seed}");
        let limit = |it: &mut Settings| bytes.into_iter().for_each(|bytes| tight(bytes)(it));
        let on_threads = seed % 3 == 2;
        let how = |it: WorldBuilder| if on_threads { it } else { it.interleaved() };
        let mut crowd = Crowd::play_in(&arena, seed, limit, how);
        crowd.assert_sound();
        let Secrets { hidden_named, sources_left_out, .. } = *crowd.secrets.as_ref().unwrap();
        assert!(
            hidden_named > 500 && sources_left_out > 20,
            "too tame: {hidden_named}, {sources_left_out}"
        );
        assert!(crowd.figures_seen > 100 || bytes.is_none(), "too tame: {}", crowd.figures_seen);
        crowd.assert_views_equal_the_server_at_rest();
    }
}

#[test]
fn a_crowd_lacks_no_hidden_creature_that_it_may_see() {
    let arena = HIDDEN_CONTENT.to_owned() + &ARENA.replace("spawners = [", HIDDEN_SPAWNERS);
    for seed in seeds() {
        println!("seed {seed}");
        let limit = |it: &mut Settings| {
            it.max_ghosts = Some(32);
            it.near_ghosts = 3;
        };
        let crowd = Crowd::play_in(&arena, seed, limit, WorldBuilder::interleaved);
        assert!(crowd.figures_seen > 500, "too tame: {}", crowd.figures_seen);
    }
}

#[test]
fn a_budget_that_is_not_reached_changes_no_message() {
    // With one worker, no order of tasks is left to chance.
    let play = |bytes| {
        let mut crowd = Crowd::play(3, |it| it.client_budget = bytes, |world| world.workers(1));
        std::mem::take(&mut crowd.transcript)
    };
    assert!(play(None) == play(Some(64 << 10)));
}

#[test]
fn the_broadcast_modes_agree_under_a_budget() {
    let play = |mode| {
        let edit = |it: &mut Settings| {
            tight(2 << 10)(it);
            it.broadcast = mode;
        };
        Crowd::play(1, edit, WorldBuilder::interleaved).transcript
    };
    let lazy = play(Broadcast::Lazy);
    assert!(play(Broadcast::List) == lazy && play(Broadcast::Eager) == lazy);
}

fn seeds() -> Range<u64> {
    seeds_from("FANGATE_WORLD_SEEDS", 3)
}

#[test]
fn the_four_broadcast_modes_give_every_client_the_same_messages() {
    let play = |mode| Crowd::play(1, |it| it.broadcast = mode, WorldBuilder::interleaved);
    let mut crowds: BTreeMap<_, _> =
        Broadcast::ALL.iter().map(|mode| (*mode, play(*mode))).collect();
    for (mode, crowd) in &crowds {
        assert!(crowd.transcript == crowds[&Broadcast::Lazy].transcript, "{mode} differs");
    }
    let bytes: Vec<_> = crowds.values_mut().map(|it| it.game.world().stats().link_bytes).collect();
    assert!(bytes[0] > bytes[1] && bytes[2] > bytes[3], "the modes did not differ: {bytes:?}");
}

#[test]
fn work_ahead_changes_no_result() {
    let arena = HIDDEN_CONTENT.to_owned() + &ARENA.replace("spawners = [", HIDDEN_SPAWNERS);
    let hows: [fn(WorldBuilder) -> WorldBuilder; 2] =
        [WorldBuilder::interleaved, |it| it.workers(1)];
    for (seed, how) in (0..).zip(hows) {
        // The tight budget puts players in a crowd, which has a pass of its own.
        for bytes in [64 << 10, 2 << 10] {
            let play = |spare_time| {
                let mut crowd = Crowd::play_with(spare_time, &arena, seed, tight(bytes), how);
                let mut stats = crowd.game.stats();
                let jobs = std::mem::take(&mut stats.jobs_ahead);
                (jobs, (std::mem::take(&mut crowd.transcript), stats))
            };
            let [none, some, all] = SpareTime::ALL.map(play);
            assert!(none.0 == 0 && 0 < some.0 && some.0 < all.0, "jobs: {} and {}", some.0, all.0);
            assert!(none.1 == some.1 && none.1 == all.1, "seed {seed} differs at {bytes} bytes");
        }
    }
}
