//! One measurement: the game by one carrier on one path.

use std::time::{Duration, Instant};

use anyhow::Result;
use fangate_path::Profile;

use super::fangate::FangateGame;
use super::kcp::KcpGame;
use super::traffic::{Arrivals, Game, payload, quantile_ms};
use super::wire::Wire;
use crate::load::Load;
use crate::workload::{PAYLOAD_BYTES, TICKS_PER_SECOND, ticks_in, time_of};

/// Every carrier adapts to a path, and is timed only after it has had this long to do so.
pub(super) const WARM_UP: Duration = Duration::from_secs(4);
/// How long the last reliable messages are waited for.
pub(super) const SETTLE_TIME: Duration = Duration::from_secs(10);
/// On the narrow path, one reliable message in each second has this length.
const LONG_PAYLOAD_BYTES: usize = Profile::NARROW_DATAGRAM_BYTES + 50;

/// What carries the game's messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Carrier {
    /// A gateway with `lane = false`.
    Tcp,
    /// A gateway with its default settings, and so with the lane.
    Udp,
    Kcp,
}

impl Carrier {
    pub(super) const ALL: [Self; 3] = [Self::Tcp, Self::Udp, Self::Kcp];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
            Self::Kcp => "kcp",
        }
    }
}

/// What one carrier did on one path. The times are beyond the wire's delay.
#[derive(serde::Serialize)]
pub(super) struct Outcome {
    pub(super) path: &'static str,
    pub(super) carrier: &'static str,
    pub(super) clients: usize,
    pub(super) p95_down_ms: f64,
    pub(super) p99_down_ms: f64,
    pub(super) p99_up_ms: f64,
    /// The bytes sent toward the clients, with IP headers and with the packets that were lost.
    pub(super) bytes_down: u64,
    pub(super) bytes_up: u64,
    /// The part of both directions' bytes that was UDP.
    pub(super) udp_bytes: u64,
    /// The reliable messages that had not arrived after [`SETTLE_TIME`].
    pub(super) missing: usize,
}

impl Outcome {
    /// The 99th percentile of the direction in which it is higher.
    pub(super) fn p99_ms(&self) -> f64 {
        self.p99_down_ms.max(self.p99_up_ms)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes_down + self.bytes_up
    }
}

pub(super) struct Step<'a> {
    pub(super) profile: Profile,
    pub(super) carrier: Carrier,
    pub(super) clients: usize,
    pub(super) load: &'a Load,
    pub(super) warm_up: Duration,
    pub(super) length: Duration,
    /// Chooses the wire's addresses. No two steps of a run have the same number.
    pub(super) wire_number: u8,
    /// The ticks fall a whole number of periods after this.
    pub(super) tick_origin: Instant,
}

impl Step<'_> {
    /// Logs in on a clean wire, and then plays on the path.
    pub(super) fn run(&self) -> Result<Outcome> {
        let wire = Wire::lay(self.wire_number, self.clients)?;
        let mut game = self.start_game(&wire)?;
        wire.set_profile(self.profile);
        let first_timed_tick = ticks_in(self.warm_up);
        let timed_ticks = ticks_in(self.length);
        let mut arrivals = Arrivals::new(self.clients, first_timed_tick)?;
        let began = self.tick_origin + time_of(ticks_in(self.tick_origin.elapsed()));
        for tick in 0..first_timed_tick + timed_ticks {
            let sent = began + time_of(tick);
            while Instant::now() < sent {
                game.receive(sent, &mut arrivals)?;
            }
            if tick == first_timed_tick {
                wire.take_volume();
            }
            if tick == first_timed_tick + timed_ticks / 2 {
                wire.add_delay(self.profile.delay_added_midway());
            }
            arrivals.expect_tick(sent + wire.delay());
            let reliable = payload(tick, self.reliable_bytes(tick));
            game.send_tick(&reliable, &payload(tick, PAYLOAD_BYTES))?;
        }
        let volume = wire.take_volume();
        let deadline = Instant::now() + SETTLE_TIME;
        while arrivals.missing() > 0 && Instant::now() < deadline {
            game.receive(deadline, &mut arrivals)?;
        }
        arrivals.time_the_missing(Instant::now())?;
        Ok(Outcome {
            path: self.profile.name(),
            carrier: self.carrier.name(),
            clients: self.clients,
            p95_down_ms: quantile_ms(&arrivals.late_micros.down, 0.95),
            p99_down_ms: quantile_ms(&arrivals.late_micros.down, 0.99),
            p99_up_ms: quantile_ms(&arrivals.late_micros.up, 0.99),
            bytes_down: volume.bytes.down,
            bytes_up: volume.bytes.up,
            udp_bytes: volume.udp_bytes,
            missing: arrivals.missing(),
        })
    }

    fn start_game(&self, wire: &Wire) -> Result<Box<dyn Game>> {
        let &Self { profile, clients, load, .. } = self;
        Ok(match self.carrier {
            Carrier::Tcp => Box::new(FangateGame::start(wire, &["--lane=false"], clients, load)?),
            Carrier::Udp => Box::new(FangateGame::start(wire, &[], clients, load)?),
            Carrier::Kcp => {
                let limit = (profile == Profile::Narrow).then_some(Profile::NARROW_DATAGRAM_BYTES);
                Box::new(KcpGame::start(wire, clients, limit)?)
            }
        })
    }

    fn reliable_bytes(&self, tick: u32) -> usize {
        let is_long = self.profile == Profile::Narrow && tick.is_multiple_of(TICKS_PER_SECOND);
        if is_long { LONG_PAYLOAD_BYTES } else { PAYLOAD_BYTES }
    }
}
