//! Paths and traffic drawn at random, on which no stream may stand still for a second longer than by
//! TCP alone.
//!
//! Where packets are lost by chance, TCP's longest stall is luck: its timeout doubles with each loss,
//! and two runs by TCP alone can differ by many seconds. So the rule is checked in three ways.
//!
//! - On every path, each message arrives or is given to the connection within the second.
//! - On a path without such losses, the run with the lane is held against the run by TCP alone.
//!   About three seeds in 10,000 miss narrowly. Their links are nearly full, and overflow when the
//!   connection takes over and repeats what the lane has in flight.
//! - On the others, the lane may break the rule no more often than a second run by TCP does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fangate_path::{Bottleneck, Conditions, Fades, Loss, Policer, Reordering};
use fastrand::Rng;

use super::end::Carrier;
use super::game::{DOWN, Game, UP};

/// How much longer a stream may stand still with the lane than by TCP alone.
const ALLOWANCE: Duration = Duration::from_secs(1);
/// A narrow miss exceeds the allowance by no more than this.
const NARROW_MISS: Duration = Duration::from_millis(250);
/// A run has up to this many phases, each with its own conditions.
const MOST_PHASES: usize = 3;
const PLAYING_TIME: Duration = Duration::from_secs(6);
/// 128 kbit/s, to which mobile plans throttle a used-up allowance.
const SLOWEST_BYTES_PER_SECOND: u64 = 16_000;
/// The headers of one packet, at most.
const PACKET_OVERHEAD: usize = 90;

/// Each kind of trouble is present or not on its own. A rate limit lies around what is needed.
pub fn random_conditions(rng: &mut Rng, needed_bytes_per_second: u64) -> Conditions {
    let millis = Duration::from_millis;
    let share = [0.001, 0.005, 0.02, 0.05, 0.1][rng.usize(..5)];
    let loss = match rng.u8(..3) {
        0 => Loss::None,
        1 => Loss::Random { share },
        _ => Loss::Bursts { share, mean_packets: 1.5 + 2.5 * rng.f64() },
    };
    let fades = (rng.u8(..4) == 0).then(|| Fades {
        length: millis(rng.u64(10..600)),
        period: millis(rng.u64(1000..5000)),
        seed: rng.u64(..),
    });
    let reordering = (rng.u8(..4) == 0)
        .then(|| Reordering { share: 0.2 * rng.f64(), extra_delay: millis(rng.u64(1..100)) });
    // A limit of 0 blocks UDP altogether.
    let max_datagram_bytes = (rng.u8(..4) == 0).then(|| rng.usize(..1300).saturating_sub(100));
    let bytes_per_second = needed_bytes_per_second * rng.u64(8..30) / 10;
    let bytes_per_second = bytes_per_second.max(SLOWEST_BYTES_PER_SECOND);
    let policer = (rng.u8(..5) == 0)
        .then(|| Policer { bytes_per_second, burst_bytes: rng.usize(3000..30_000) });
    let bottleneck = (rng.u8(..5) == 0).then(|| {
        let queue_bytes = (bytes_per_second * rng.u64(20..500) / 1000) as usize;
        Bottleneck { bytes_per_second, queue_bytes: queue_bytes.max(3000) }
    });
    let delay = millis(rng.u64(1..150));
    Conditions { delay, loss, fades, reordering, max_datagram_bytes, policer, bottleneck }
}

/// One direction's messages.
#[derive(Debug)]
struct Stream {
    messages_per_tick: usize,
    message_bytes: usize,
    /// One tick in this many also has a message of `long_bytes`.
    long_every: u32,
    long_bytes: usize,
}

impl Stream {
    fn draw(rng: &mut Rng) -> Self {
        Self {
            messages_per_tick: rng.usize(1..5),
            message_bytes: 1 << rng.u32(3..9),
            long_every: rng.u32(20..200),
            long_bytes: rng.usize(400..3000),
        }
    }

    fn sizes(&self, tick: u32) -> Vec<usize> {
        let mut sizes = vec![self.message_bytes; self.messages_per_tick];
        sizes.extend((tick + 1).is_multiple_of(self.long_every).then_some(self.long_bytes));
        sizes
    }

    fn bytes_per_second(&self, hertz: u32) -> u64 {
        let short = self.messages_per_tick * self.message_bytes + PACKET_OVERHEAD;
        (short as u64 + self.long_bytes as u64 / u64::from(self.long_every)) * u64::from(hertz)
    }
}

#[derive(Debug)]
struct Scenario {
    /// False if the paths lose packets only to their limits of size and rate.
    loses_by_chance: bool,
    hertz: u32,
    streams: [Stream; 2],
    phases: Vec<[Conditions; 2]>,
    /// The tick at which the gateway goes through a live upgrade, which may be after the last.
    upgrade_tick: u32,
}

impl Scenario {
    fn draw(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let hertz = [2, 10, 20, 30, 60][rng.usize(..5)];
        let streams = [Stream::draw(rng), Stream::draw(rng)];
        let loses_by_chance = rng.u8(..4) > 0;
        let phase_count = rng.usize(1..=MOST_PHASES);
        let mut draw = |stream: &Stream| {
            let conditions = random_conditions(rng, stream.bytes_per_second(hertz));
            if loses_by_chance {
                conditions
            } else {
                Conditions { loss: Loss::None, fades: None, ..conditions }
            }
        };
        let phases = (0..phase_count).map(|_| streams.each_ref().map(&mut draw)).collect();
        let upgrade_tick = rng.u32(..4 * hertz * PLAYING_TIME.as_secs() as u32);
        Self { loses_by_chance, hertz, streams, phases, upgrade_tick }
    }

    /// Returns each direction's longest stall. `seed` decides which packets are lost, and when the fades come.
    fn play(&self, carrier: Carrier, seed: u64) -> [Duration; 2] {
        let mut game = Game::new(carrier, 1, &self.phases[..1], seed);
        let ticks = self.hertz * PLAYING_TIME.as_secs() as u32;
        for tick in 0..ticks {
            let phase = &self.phases[tick as usize * self.phases.len() / ticks as usize];
            game.change_paths(|direction, conditions| {
                *conditions = phase[direction];
                if let Some(fades) = &mut conditions.fades {
                    fades.seed ^= seed;
                }
            });
            if tick == self.upgrade_tick {
                game.sessions[0][DOWN].upgrade(game.now);
            }
            for direction in [DOWN, UP] {
                game.send(direction, &self.streams[direction].sizes(tick));
            }
            game.wait(Duration::from_secs(1) / self.hertz);
        }
        game.settle();
        // This bounds the lane's own share of any stall, whatever luck TCP has.
        let waits = [DOWN, UP].map(|direction| game.longest_wait_for_lane(0, direction));
        assert!(waits.iter().all(|&wait| wait < ALLOWANCE), "seed {seed}: waits of {waits:?}");
        [DOWN, UP].map(|direction| game.longest_stall(direction))
    }
}

/// The seeds whose runs stalled for longer than the run by TCP alone and the allowance.
#[derive(Debug, Default)]
struct Misses {
    /// On paths that lose nothing by chance.
    narrow: u32,
    /// On the others, with the lane and in a second run by TCP alone.
    unlucky_with_lane: u32,
    unlucky_by_tcp: u32,
}

fn compare(seed: u64, misses: &mut Misses) {
    let scenario = Scenario::draw(seed);
    let tcp = scenario.play(Carrier::Tcp, seed);
    let excess = |stalls: [Duration; 2]| {
        stalls[DOWN].saturating_sub(tcp[DOWN]).max(stalls[UP].saturating_sub(tcp[UP]))
    };
    let lane = scenario.play(Carrier::Lane, seed);
    if scenario.loses_by_chance {
        misses.unlucky_with_lane += u32::from(excess(lane) > ALLOWANCE);
        misses.unlucky_by_tcp += u32::from(excess(scenario.play(Carrier::Tcp, !seed)) > ALLOWANCE);
        return;
    }
    misses.narrow += u32::from(excess(lane) > ALLOWANCE);
    assert!(
        excess(lane) <= ALLOWANCE + NARROW_MISS,
        "seed {seed}: stalls of {lane:?} with the lane, and {tcp:?} by TCP alone\n{scenario:?}"
    );
}

#[test]
fn streams_stand_still_for_at_most_a_second_longer_than_by_tcp_alone() {
    let seeds = crate::chosen_seeds();
    let mut misses = Misses::default();
    let fails =
        |&seed: &u64| catch_unwind(AssertUnwindSafe(|| compare(seed, &mut misses))).is_err();
    let failed = Vec::from_iter(seeds.clone().filter(fails));
    println!("{seeds:?}: {misses:?}");
    assert!(failed.is_empty(), "seeds {failed:?} failed; replay one with FANGATE_SEED");
    assert!(misses.narrow as usize <= seeds.count() / 2000);
    // Equal chances give counts that differ by less than three standard deviations.
    let [with_lane, by_tcp] = [misses.unlucky_with_lane, misses.unlucky_by_tcp].map(f64::from);
    assert!(with_lane <= by_tcp + 3.0 * (with_lane + by_tcp).sqrt());
}
