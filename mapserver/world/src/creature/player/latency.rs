//! How far a player's screen is behind the map: the measured round trip, and the ticks that its
//! client reports, as far as that round trip explains them.

use std::time::Duration;

use fangate_map_messages::{Moment, Motion, TICKS_PER_SECOND};
use glam::{Vec2, Vec3};

use crate::replication::outbox::{DRAWING_DELAY_TICKS, client_clock};
use crate::space::history::{REPORT_TICKS, Rewind, share_of_way};
use crate::task::context::Context;

/// The round trip is the median of this many echoes, so that two stalls do not change it.
const ECHOES: usize = 5;
/// How much later than the round trip explains a message may come. It covers jitter, a frame of the
/// client, and the error of its clock.
const SLACK_TICKS: u32 = 4;

#[derive(Default)]
pub(crate) struct Latency {
    /// The round trips of the last echoes in ticks, latest first.
    echoes: [Option<u16>; ECHOES],
    /// The median of `echoes`.
    round_trip: Option<u16>,
    /// The latest tick that the client is believed to have shown. It never goes back.
    newest: Option<f64>,
    /// The last two timed moves, latest first.
    reports: [Option<Report>; 2],
}

/// Where the player was at a tick of its own screen.
#[derive(Clone, Copy)]
struct Report {
    tick: f64,
    position: Vec3,
    is_moving: bool,
}

impl Latency {
    /// Takes the tick of a pong that the client has returned. A client can only make its round trip seem
    /// as long as it could by answering late, and `max_rewind` bounds what that earns.
    pub fn note_echo(&mut self, pong_tick: u32, now: u64) {
        let Ok(ticks) = u16::try_from(client_clock(now).wrapping_sub(pong_tick)) else { return };
        self.echoes.rotate_right(1);
        self.echoes[0] = Some(ticks);
        let mut sorted = self.echoes;
        sorted.sort_unstable();
        let missing = sorted.partition_point(Option::is_none);
        self.round_trip = sorted[(missing + ECHOES - 1) / 2];
    }

    pub fn round_trip(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.round_trip?.into()) / TICKS_PER_SECOND)
    }

    /// Whether the client takes part in lag compensation.
    pub fn is_timed(&self) -> bool {
        self.round_trip.is_some() || self.newest.is_some()
    }

    /// The most ticks by which a report may be older than its arrival.
    #[inline]
    pub fn allowance(&self, cx: &Context) -> u32 {
        (u32::from(self.round_trip.unwrap_or(0)) + SLACK_TICKS).min(cx.env.rewind_ticks)
    }

    /// Whether the client has reported this tick, or a later one.
    pub fn has_shown(&self, tick: u64) -> bool {
        self.newest.is_some_and(|newest| newest >= tick as f64)
    }

    /// Notes that the player had this `motion` at the moment that its client `claimed`.
    #[inline]
    pub fn note_move(&mut self, claimed: Moment, motion: &Motion, cx: &mut Context) {
        let tick = self.believe_newest(claimed, cx);
        self.reports[1] = self.reports[0];
        self.reports[0] =
            Some(Report { tick, position: motion.position, is_moving: motion.speed > 0.0 });
    }

    /// Returns how far back a cast is judged, or `None` on a map without lag compensation.
    pub fn believe_cast(
        &mut self,
        newest: Moment,
        drawn: Moment,
        cx: &mut Context,
    ) -> Option<Rewind> {
        let newest = self.believe_newest(newest, cx);
        let most_ticks = (self.allowance(cx) + DRAWING_DELAY_TICKS).min(cx.env.rewind_ticks);
        let drawn = believe(drawn, most_ticks, cx).min(newest);
        let now = cx.tick as f64;
        let rewind = Rewind { newest: (now - newest) as f32, drawn: (now - drawn) as f32 };
        (cx.env.rewind_ticks > 0).then_some(rewind)
    }

    #[inline]
    fn believe_newest(&mut self, claimed: Moment, cx: &mut Context) -> f64 {
        let believed = believe(claimed, self.allowance(cx), cx);
        *self.newest.insert(self.newest.map_or(believed, |earlier| earlier.max(believed)))
    }

    /// Where the player was at a tick of its own screen, given the `motion` that the map has for it.
    pub fn position_at(&self, tick: f64, motion: &Motion) -> Vec3 {
        // Reports say nothing once the map has moved the player, or a move without a tick has.
        let Some(last) = self.reports[0].filter(|last| last.position == motion.position) else {
            return motion.position;
        };
        let ticks_after = (tick - last.tick) as f32;
        match self.reports[1] {
            Some(earlier) if ticks_after < 0.0 => {
                let ticks_between = (last.tick - earlier.tick) as f32;
                let share = share_of_way(ticks_between, earlier.is_moving, -ticks_after);
                earlier.position.lerp(last.position, share)
            }
            _ => {
                let seconds = ticks_after.clamp(0.0, REPORT_TICKS) / TICKS_PER_SECOND as f32;
                let way = Vec2::from_angle(motion.heading) * motion.speed * seconds;
                last.position + way.extend(0.0)
            }
        }
    }

    /// Forgets the reported moves. Call this when the map teleports the player, so that no position
    /// between the two places is interpolated.
    pub fn forget_reports(&mut self) {
        self.reports = [None; 2];
    }
}

/// Returns the tick that a client claims, clamped to the last `most_ticks`.
#[inline]
fn believe(claimed: Moment, most_ticks: u32, cx: &mut Context) -> f64 {
    let now = cx.tick as f64;
    let oldest = now - f64::from(most_ticks);
    let claimed = claimed.widen(cx.tick);
    if claimed < oldest && most_ticks > 0 {
        cx.local.stats.moments_disbelieved += 1;
    }
    claimed.clamp(oldest, now)
}
