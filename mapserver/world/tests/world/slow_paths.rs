//! A fight, watched over a path or a link that carries less than the map would send.

use std::collections::VecDeque;
use std::time::Duration;

use fangate_map_world::sim::Stage;

use crate::support::*;

const PLAYERS: usize = 100;
/// 128 kbit/s, in bytes.
const NARROW: u32 = 16_000;
const WIDE: u32 = 10_000_000;
const REPORT_TICKS: u32 = SECOND / 4;

/// Players start side by side, and outlast the fight.
const ARENA: &str = r#"
    map = { name = "test", size = [200, 200], start = [100, 100], start_radius = 9, player = "veteran", teams = ["red", "blue"] }
    creatures.veteran = { kind = "player", health = 1_000_000, speed = 6, cylinders = [{ radius = 0.5, height = 1.8 }], skills = ["spin"] }
"#;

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
    tick: u32,
    /// For each tick whose bytes have not all arrived: that tick, and the bytes that are left.
    queue: VecDeque<(u32, u32)>,
}

impl Fight {
    fn new(bottleneck: Bottleneck, settings: Settings) -> Self {
        let content = content(ARENA);
        let spin = content.catalog(&settings).skills.iter().position(|it| it.name == "spin");
        let world = World::builder(content).settings(settings).workers(1).build().unwrap();
        let mut stage = Stage::new(world);
        let players = (0..PLAYERS).map(|number| stage.login(&number.to_string())).collect();
        stage.run(2);
        Self {
            stage,
            players,
            spin: spin.unwrap() as u16,
            random: fastrand::Rng::with_seed(1),
            bottleneck,
            tick: 0,
            queue: VecDeque::new(),
        }
    }

    fn run(&mut self, seconds: u32, bytes_per_second: u32) -> Vec<Second> {
        (0..seconds).map(|_| self.run_second(bytes_per_second)).collect()
    }

    fn run_second(&mut self, bytes_per_second: u32) -> Second {
        let mut second = Second::default();
        for _ in 0..SECOND {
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
                let step = Vec3::new(self.random.f32() - 0.5, self.random.f32() - 0.5, 0.0) * 0.3;
                self.stage
                    .send_move(player, Motion::at_rest(motion.position + step, motion.facing));
            }
            if number % (2 * SECOND) == 0 {
                self.stage.send(player, ToServer::Cast { skill: self.spin, aim: Vec3::X });
            }
            self.stage.client(player).received.clear();
        }
        self.stage.run(1);
        let received = &self.stage.client(self.players[0]).received;
        received.iter().map(|(_, payload)| 3 + payload.len() as u32).sum()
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
