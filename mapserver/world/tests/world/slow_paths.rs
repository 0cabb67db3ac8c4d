//! A fight, watched over a path or a link that carries less than the map would send.

use std::collections::VecDeque;
use std::time::Duration;

use fangate_map_world::sim::Stage;

use crate::support::*;

const PLAYERS: usize = 100;
/// Enough players to fill the default budget.
const CROWD: usize = 200;
/// 128 kbit/s, in bytes.
const NARROW: u32 = 16_000;
const WIDE: u32 = 10_000_000;
const REPORT_TICKS: u32 = SECOND / 4;

/// Players start side by side, and outlast the fight.
const ARENA: &str = r#"
    map = { name = "test", size = [200, 200], start = [100, 100], start_radius = 9, player = "veteran", teams = ["red", "blue"] }
    creatures.veteran = { kind = "player", health = 1_000_000, speed = 6, cylinders = [{ radius = 0.5, height = 1.8 }], skills = ["spin"] }
"#;

const WANDERER: &str = "wanderer";

/// Puts the wanderer just out of sight of the others.
struct Placing;

impl Rules for Placing {
    type State = ();

    fn enter(&self, _: &mut (), me: &mut Actor, _: Arrival) {
        if me.name() == WANDERER {
            me.teleport(Vec3::new(7.0, 100.0, 0.0));
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Bottleneck {
    ClientPath,
    Link,
}

/// What the watched client has experienced in one second.
#[derive(Debug, Clone, Copy, Default)]
struct Second {
    sent_bytes: u32,
    worst_delay_ticks: u32,
}

/// The first player is watched. Its messages pass through an endless queue, which sheds nothing.
struct Fight {
    stage: Stage,
    players: Vec<Handle>,
    spin: u16,
    random: fastrand::Rng,
    bottleneck: Bottleneck,
    /// In metres a second.
    watched_velocity: Vec3,
    tick: u32,
    /// For each tick whose bytes have not all arrived: that tick, and the bytes that are left.
    queue: VecDeque<(u32, u32)>,
}

impl Fight {
    fn new(bottleneck: Bottleneck, settings: Settings) -> Self {
        Self::among(PLAYERS, bottleneck, settings)
    }

    fn among(players: usize, bottleneck: Bottleneck, settings: Settings) -> Self {
        let world = World::builder(content(ARENA)).settings(settings).rules(Placing);
        let mut stage = Stage::new(world.workers(1).build().unwrap());
        let players = (0..players).map(|number| stage.login(&number.to_string())).collect();
        stage.run(2);
        Self::on(stage, players, bottleneck)
    }

    /// A fight of a [`CROWD`] that is under way.
    fn in_crowd() -> Self {
        let mut fight = Self::among(CROWD, Bottleneck::ClientPath, Settings::default());
        fight.run(2, WIDE);
        fight
    }

    fn on(stage: Stage, players: Vec<Handle>, bottleneck: Bottleneck) -> Self {
        let spin = content(ARENA).catalog(&Settings::default()).skill("spin");
        Self {
            stage,
            players,
            spin: spin.unwrap(),
            random: fastrand::Rng::with_seed(1),
            bottleneck,
            watched_velocity: Vec3::ZERO,
            tick: 0,
            queue: VecDeque::new(),
        }
    }

    fn run(&mut self, seconds: u32, bytes_per_second: u32) -> Vec<Second> {
        (0..seconds).map(|_| self.run_ticks(SECOND, bytes_per_second)).collect()
    }

    fn run_ticks(&mut self, ticks: u32, bytes_per_second: u32) -> Second {
        let mut second = Second::default();
        for _ in 0..ticks {
            self.tick += 1;
            let sent_bytes = self.play_tick();
            self.queue.push_back((self.tick, sent_bytes));
            self.carry(bytes_per_second / SECOND);
            let delay_ticks = self.queue.front().map_or(0, |(sent, _)| self.tick - sent);
            second.sent_bytes += sent_bytes;
            second.worst_delay_ticks = second.worst_delay_ticks.max(delay_ticks);
            self.report(delay_ticks, bytes_per_second);
        }
        second
    }

    /// Gives the bytes that the watched client is sent, with their frames.
    fn play_tick(&mut self) -> u32 {
        for (number, &player) in (self.tick..).zip(&self.players) {
            if number % 6 == 0 {
                let motion = self.stage.client(player).motion;
                let mut step =
                    Vec3::new(self.random.f32() - 0.5, self.random.f32() - 0.5, 0.0) * 0.3;
                if player == self.players[0] {
                    step += self.watched_velocity / 10.0;
                }
                self.stage
                    .send_move(player, Motion::at_rest(motion.position + step, motion.facing));
            }
            if number % (2 * SECOND) == 0 {
                self.stage.send(player, ToServer::Cast { skill: self.spin, aim: Vec3::X });
            }
        }
        self.stage.run(1);
        let received = &self.stage.client(self.players[0]).received;
        let bytes = received.iter().map(|(_, payload)| 3 + payload.len() as u32).sum();
        for &player in &self.players {
            self.stage.client(player).received.clear();
        }
        bytes
    }

    fn carry(&mut self, mut bytes: u32) {
        while let Some((_, carried)) = self.queue.pop_front_if(|(_, left)| *left <= bytes) {
            bytes -= carried;
        }
        if let Some((_, left)) = self.queue.front_mut() {
            *left -= bytes;
        }
    }

    /// Reports as a gateway does at its latest: in steps of a period, and from half a second on.
    fn report(&mut self, delay_ticks: u32, bytes_per_second: u32) {
        if self.tick.is_multiple_of(REPORT_TICKS) && delay_ticks >= SECOND / 2 {
            let delay = Duration::from_millis(250) * (delay_ticks / REPORT_TICKS);
            let watched = self.players[0];
            self.stage.world().handle(match self.bottleneck {
                Bottleneck::ClientPath => {
                    fangate_backend::Event::client_lag(watched, delay, bytes_per_second)
                }
                Bottleneck::Link => fangate_backend::Event::link_lag(watched.link(), delay),
            });
        }
    }

    /// Logs in one more player, who is watched from now on.
    fn log_in_watched(&mut self, user: &str) {
        self.players.insert(0, self.stage.login(user));
        self.queue.clear();
    }

    fn ghosts(&mut self, player: usize) -> usize {
        self.stage.client(self.players[player]).view.ghosts().count()
    }
}

fn worst_delay_ticks(seconds: &[Second]) -> u32 {
    seconds.iter().map(|second| second.worst_delay_ticks).max().unwrap()
}

fn mean_bytes(seconds: &[Second]) -> u32 {
    seconds.iter().map(|second| second.sent_bytes).sum::<u32>() / seconds.len() as u32
}

fn stays_within_a_second(fight: &mut Fight) {
    let unhindered = mean_bytes(&fight.run(3, WIDE)[1..]);
    assert!(unhindered > 9 * NARROW / 8, "{unhindered} bytes a second would not fill the path");
    let seconds = fight.run(14, NARROW);
    let settled = &seconds[5..];
    assert!(worst_delay_ticks(settled) < SECOND, "{seconds:?}");
    assert!(mean_bytes(settled) > NARROW / 2, "the path is left unused: {seconds:?}");
    assert!(fight.ghosts(1) >= PLAYERS - 1, "another client was thinned");
}

#[test]
fn a_client_on_128_kbit_stays_within_a_second_and_sees_all_again_once_its_path_widens() {
    let mut fight = Fight::new(Bottleneck::ClientPath, Settings::default());
    stays_within_a_second(&mut fight);
    while fight.ghosts(0) < fight.ghosts(1) {
        assert!(fight.tick < 60 * SECOND, "it has not recovered");
        fight.run(1, WIDE);
    }
}

#[test]
fn a_client_that_asks_for_the_background_stays_within_a_second_too() {
    let mut fight = Fight::new(Bottleneck::ClientPath, Settings::default());
    fight.stage.send(fight.players[0], ToServer::AcceptBackground);
    stays_within_a_second(&mut fight);
    assert!(fight.stage.client(fight.players[0]).view.background().count() > 0);
}

#[test]
fn a_client_on_128_kbit_that_logs_in_to_a_crowd_stays_within_a_second() {
    let mut fight = Fight::in_crowd();
    for asks_for_background in [false, true] {
        fight.log_in_watched(&format!("asks: {asks_for_background}"));
        // A client asks only once it has the catalog.
        fight.run_ticks(SECOND / 4, NARROW);
        if asks_for_background {
            fight.stage.send(fight.players[0], ToServer::AcceptBackground);
        }
        let seconds = fight.run(6, NARROW);
        assert!(worst_delay_ticks(&seconds) < SECOND, "{seconds:?}");
        assert!(mean_bytes(&seconds) > NARROW / 2, "the path is left unused: {seconds:?}");
    }
    let view = &fight.stage.client(fight.players[0]).view;
    assert_eq!(view.ghosts().count() + view.background().count(), fight.players.len());
}

#[test]
fn a_client_on_128_kbit_that_walks_into_a_crowd_stays_within_a_second() {
    let mut fight = Fight::in_crowd();
    fight.log_in_watched(WANDERER);
    fight.run(1, NARROW);
    assert_eq!(fight.ghosts(0), 1);
    fight.watched_velocity = Vec3::X * 5.0;
    let seconds = fight.run(7, NARROW);
    assert!(fight.stage.stats().client_lags > 0, "the crowd has not filled the path");
    assert!(worst_delay_ticks(&seconds) < SECOND, "{seconds:?}");
}

#[test]
fn a_crowd_that_a_deploy_restores_is_not_sent_all_at_once() {
    let mut stage = Stage::realm(1);
    stage.start(World::builder(content(ARENA)).workers(1), Vec::new()).unwrap();
    let players = (0..CROWD).map(|number| stage.login_at(&number.to_string(), "test")).collect();
    stage.settle();
    stage.deploy("test").unwrap();
    let mut fight = Fight::on(stage, players, Bottleneck::ClientPath);
    let watched = fight.players[0];
    fight.stage.client(watched).received.clear();
    fight
        .stage
        .run_until(|it| it.client(watched).messages().any(|it| matches!(it, ToClient::Welcome(_))));
    let seconds = fight.run(1, WIDE);
    assert!((NARROW / 2..3 * NARROW / 2).contains(&seconds[0].sent_bytes), "{seconds:?}");
}

#[test]
fn a_fast_client_that_logs_in_to_a_crowd_has_its_whole_budget_after_five_seconds() {
    let mut fight = Fight::in_crowd();
    fight.log_in_watched("fast");
    let seconds = fight.run(6, WIDE);
    assert!(seconds[5].sent_bytes > Settings::default().client_budget.unwrap() * 3 / 4);
}

#[test]
fn a_first_view_of_seventy_who_fight_comes_at_once() {
    let mut fight = Fight::among(70, Bottleneck::ClientPath, Settings::default());
    fight.run(3, WIDE);
    fight.log_in_watched("fast");
    fight.run_ticks(3, WIDE);
    assert_eq!(fight.ghosts(0), 71);
}

#[test]
fn nobody_is_lost_from_view_when_a_fight_breaks_out_that_fits_the_budget() {
    let mut fight = Fight::among(130, Bottleneck::ClientPath, Settings::default());
    fight.stage.run(SECOND);
    for _ in 0..8 {
        fight.run_ticks(SECOND / 4, WIDE);
        assert_eq!(fight.ghosts(0), 130);
    }
}

#[test]
fn a_map_without_budgets_thins_for_a_slow_client_too() {
    let unlimited = settings(|it| (it.client_budget, it.max_ghosts) = (None, None));
    stays_within_a_second(&mut Fight::new(Bottleneck::ClientPath, unlimited));
}

#[test]
fn a_short_stall_thins_nothing() {
    let mut fight = Fight::new(Bottleneck::ClientPath, Settings::default());
    fight.run(2, WIDE);
    fight.run(2, 0);
    assert!(fight.stage.stats().client_lags > 0);
    fight.run(1, WIDE);
    assert_eq!(fight.ghosts(0), fight.ghosts(1));
}

#[test]
fn a_slow_link_thins_for_all_of_its_clients_and_for_no_others() {
    let mut fight = Fight::new(Bottleneck::Link, Settings::default());
    let elsewhere = fight.stage.new_handle(fangate_backend::LinkId::new(2));
    fight.stage.attach(fangate_backend::Attachment::new(elsewhere, "elsewhere"));
    fight.players.push(elsewhere);
    let seconds = fight.run(14, NARROW / 2);
    assert!(worst_delay_ticks(&seconds[9..]) < SECOND, "{seconds:?}");
    assert!((0..PLAYERS).all(|player| fight.ghosts(player) < PLAYERS / 2));
    assert!(fight.ghosts(PLAYERS) >= PLAYERS);
}
