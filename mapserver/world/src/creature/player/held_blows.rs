//! The victim's side of a blow. A player who could dodge sees a blow half a round trip late, and its
//! answer takes the other half, so the blow waits until the client has reported its tick.

use fangate_map_messages::TICKS_PER_SECOND;
use glam::Vec3;

use super::Player;
use crate::creature::body::Body;
use crate::space::history::REPORT_TICKS;
use crate::space::replica::Entry;
use crate::space::search::{Area, Segment};
use crate::task::blow::{DodgeableBlow, Evasion, ShotPace, TickSpan};
use crate::task::context::Context;
use crate::task::kinds::CombatTask;

/// A player holds at most this many blows, and further ones land at once. Far fewer would kill it
/// within one round trip.
const MAX_HELD_BLOWS: usize = 256;

pub(crate) struct HeldBlow {
    blow: DodgeableBlow,
    held_at: u64,
    deadline: u64,
    /// Where the map had the player when the blow came.
    position: Vec3,
    /// The epoch of the player's movement when the blow came.
    epoch: u8,
}

impl Player {
    /// Holds a blow until the client has reported its tick. Returns false if there is nothing to
    /// wait for.
    pub fn hold_blow(&mut self, blow: DodgeableBlow, body: &Body, cx: &mut Context) -> bool {
        let ticks_ahead = (blow.tick - cx.tick) as u32;
        let most_ticks = (ticks_ahead + self.latency.allowance(cx)).min(cx.env.rewind_ticks);
        let waits = self.latency.is_timed()
            && !self.latency.has_shown(blow.tick)
            && self.held_blows.len() < MAX_HELD_BLOWS
            // The status counts now, and might end during the wait.
            && !body.has_invulnerable_status(cx.content)
            && self.can_dodge(blow.tick, body, cx);
        if waits {
            self.held_blows.push(HeldBlow {
                blow,
                held_at: cx.tick,
                deadline: cx.tick + u64::from(most_ticks),
                position: body.motion.position,
                epoch: self.movement.epoch,
            });
            cx.after(most_ticks, body.id, CombatTask::BlowDue);
        }
        waits
    }

    /// Whether the player is in a dash at this tick of its screen, or may have begun a dodge by
    /// then.
    fn can_dodge(&self, tick: u64, body: &Body, cx: &Context) -> bool {
        if body.partner.is_some() || self.movement.frozen {
            return false;
        }
        // The last moves of a dash are on their way for a round trip.
        let allowance = u64::from(self.latency.allowance(cx));
        let unreported = TickSpan { start: tick as f64 - allowance as f64, end: tick as f64 };
        let is_ready = |index: &u16| {
            let skill = cx.content.skill(*index);
            skill.is_dodge() && skill.ammo <= body.ammo && body.is_ready(*index, tick + allowance)
        };
        body.dodge.as_ref().is_some_and(|dodge| dodge.dashing.overlaps(unreported))
            || body.skills(cx.content).iter().any(is_ready)
    }

    /// Takes the oldest blow whose wait is over and that the player has not moved out of.
    #[inline]
    pub fn next_blow_to_land(&mut self, body: &Body, cx: &mut Context) -> Option<DodgeableBlow> {
        loop {
            let mut held_blows = std::mem::take(&mut self.held_blows);
            let settled = held_blows
                .iter_mut()
                .enumerate()
                .find_map(|(index, held)| Some((index, self.settle(held, body, cx)?)));
            self.held_blows = held_blows;
            let (index, is_hit) = settled?;
            let held = self.held_blows.remove(index);
            let stats = &mut cx.local.stats;
            if is_hit || held.blow.was_found {
                stats.blows_held += 1;
                stats.blow_wait_ticks += cx.tick - held.held_at;
                stats.blows_evaded += u64::from(!is_hit);
            }
            if is_hit {
                return Some(held.blow);
            }
        }
    }

    /// Returns whether a held blow hits, or `None` while it must wait.
    fn settle(&self, held: &mut HeldBlow, body: &Body, cx: &mut Context) -> Option<bool> {
        let is_followed = held.blow.pace.is_some()
            && held.blow.evasion == Evasion::AnyMove
            && held.epoch == self.movement.epoch;
        if is_followed && let Some(is_hit) = self.follow_shot(held, body, cx) {
            return Some(is_hit);
        }
        let is_reported = !is_followed && self.latency.has_shown(held.blow.tick);
        (is_reported || held.deadline <= cx.tick).then(|| self.is_hit_by(held, body, cx))
    }

    /// Flies a shot through the ticks that the client has reported, and leaves the rest of its line in the
    /// blow. The map found the player at an older place, so on the player's screen the shot may arrive
    /// sooner or later, or pass by. `None` while the shot flies on.
    fn follow_shot(&self, held: &mut HeldBlow, body: &Body, cx: &mut Context) -> Option<bool> {
        // However slow the shot is, all of its way before this tick is tested as one piece.
        let first_tick = held.held_at.saturating_sub(REPORT_TICKS as u64);
        loop {
            let (Some(pace), Some(Area::Line(line, radius))) = (held.blow.pace, held.blow.area)
            else {
                unreachable!("a shot has a pace and a line");
            };
            let tick = (pace.start_tick as u64 + 1).max(first_tick);
            if !self.latency.has_shown(tick) {
                return None;
            }
            let metres = pace.metres_per_tick * (tick as f64 - pace.start_tick) as f32;
            let piece = Area::Line(Segment { length: metres.min(line.length), ..line }, radius);
            let position = self.position_at(tick as f64 - 0.5, held, body, cx);
            let entry = Entry { position, ..body.entry(cx.content) };
            if cx.search().seen_from(held.blow.eye).is_exposed(&entry, Some(&piece)) {
                held.blow.tick = tick;
                return Some(true);
            }
            if metres >= line.length {
                return Some(false);
            }
            let origin = line.origin + line.direction * metres;
            held.blow.area =
                Some(Area::Line(Segment { origin, length: line.length - metres, ..line }, radius));
            held.blow.pace = Some(ShotPace { start_tick: tick as f64, ..pace });
        }
    }

    fn is_hit_by(&self, held: &HeldBlow, body: &Body, cx: &mut Context) -> bool {
        let blow = &held.blow;
        let moves_count = match blow.evasion {
            Evasion::AnyMove => true,
            Evasion::DashOnly { seen_at } if is_long_hidden(blow, seen_at, body, cx) => {
                return false;
            }
            Evasion::DashOnly { seen_at } => {
                let unseen = TickSpan { start: seen_at, end: blow.tick as f64 };
                body.dodge.as_ref().is_some_and(|dodge| dodge.dashing.overlaps(unseen))
            }
        };
        // After a knock-back or a correction, the client's reports are about another place.
        if !moves_count || blow.area.is_none() || held.epoch != self.movement.epoch {
            return blow.was_found;
        }
        let entry = Entry {
            position: self.position_at(blow.tick as f64, held, body, cx),
            ..body.entry(cx.content)
        };
        cx.search().seen_from(blow.eye).is_exposed(&entry, blow.area.as_ref())
    }

    /// Returns where the player counts as having been at `tick`. A client may save up distance for
    /// moves that come late, but must not spend that on a blow that it has already seen. So only
    /// the distance that fits into its latency counts.
    fn position_at(&self, tick: f64, held: &HeldBlow, body: &Body, cx: &Context) -> Vec3 {
        let ticks = (held.deadline - held.held_at) as f32 + REPORT_TICKS;
        let unreported = TickSpan { start: tick - f64::from(ticks), end: tick };
        let dodge = body.dodge.as_ref().filter(|dodge| dodge.dashing.overlaps(unreported));
        let most_metres = self.movement.top_speed(body, cx) * ticks / TICKS_PER_SECOND as f32
            + dodge.map_or(0.0, |dodge| dodge.dash_metres);
        let reported = self.latency.position_at(tick, &body.motion);
        let way = (reported - held.position).truncate().clamp_length_max(most_metres);
        (held.position.truncate() + way).extend(reported.z)
    }

    pub(super) fn check_held_blows(&self, body: &Body) {
        assert!(self.held_blows.len() <= MAX_HELD_BLOWS, "{:?} holds too many blows", body.id);
        assert!(self.held_blows.is_empty() || !body.is_dead(), "{:?} holds blows, dead", body.id);
    }
}

/// Whether the player has been behind a wall for all of `max_rewind`, and so is safe. Without this
/// check, an attack's rewind and its blow's wait could add up to more than that limit.
fn is_long_hidden(blow: &DodgeableBlow, seen_at: f64, body: &Body, cx: &mut Context) -> bool {
    let limit = cx.env.rewind_ticks;
    if blow.eye.is_none() || cx.tick as f64 - seen_at <= f64::from(limit) {
        return false;
    }
    let Some(entry) = cx.replica.get(body.id) else { return false };
    let at_the_limit = cx.replica.history().ticks_ago(entry, limit as f32);
    let search = cx.search().seen_from(blow.eye);
    !search.is_exposed(&at_the_limit, None) && !search.is_exposed(entry, None)
}
