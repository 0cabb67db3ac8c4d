//! Dashes and invulnerability. A player's client moves it through a dash, and the map moves an NPC.

use std::time::Duration;

use fangate_map_messages::catalog::Dash;
use fangate_map_messages::{Motion, TICKS_PER_SECOND};

use super::body::{Body, Cast};
use crate::content::{Content, Kind, ticks};
use crate::task::blow::TickSpan;
use crate::task::context::Context;
use crate::task::kinds::CombatTask;

/// A dash is short and fast, so observers hear of it twice as often as of a run.
const DASH_STEP_TICKS: u32 = 3;
/// How late a dash's moves may come. It covers a lost packet, and is too short to save a dash for later.
const DASH_LATENESS: Duration = Duration::from_millis(500);

/// A creature's last dodge. A player's times are those of its own screen.
#[derive(Default)]
pub(crate) struct Dodge {
    pub invulnerable: TickSpan,
    pub dashing: TickSpan,
    pub dash_metres: f32,
    /// The tick up to which the map has moved an NPC.
    dashed_until: u64,
    /// The allowance of a dash that has begun. The player's next move takes it from here.
    allowance: Option<DashAllowance>,
    /// The tick in which a skill was cancelled or interrupted. The player's next move takes it from
    /// here, and shortens the allowance.
    cut_short_at: Option<u64>,
}

impl Dodge {
    /// Ends the dodge at this `tick` of the creature's own screen, while the map is at `now`.
    fn end_at(&mut self, tick: f64, now: u64) {
        self.cut_short_at.get_or_insert(now);
        self.invulnerable.end = self.invulnerable.end.min(tick);
        self.dashing.end = self.dashing.end.min(tick);
    }
}

/// What a dash adds to the distance that a player may move.
#[derive(Clone, Copy)]
pub(crate) struct DashAllowance {
    pub metres: f32,
    /// The part of `metres` that each tick of the dash stands for.
    metres_per_tick: f32,
    pub speed: f32,
    /// The tick in which the dash's last move comes, if it is not held up.
    pub ends_at: u64,
    /// The tick by which the dash's moves must have come.
    pub until: u64,
}

impl DashAllowance {
    /// Subtracts the distance that the player earns anyway during the dash, by running at this
    /// speed limit.
    pub fn deduct_running(&mut self, speed_limit: f32) {
        let share = (1.0 - speed_limit / self.speed).max(0.0);
        self.metres *= share;
        self.metres_per_tick *= share;
    }

    /// Takes back the part of the dash whose moves would have come after this tick.
    pub fn end_at(&mut self, tick: u64) {
        let ticks_lost = self.ends_at.saturating_sub(tick);
        self.metres = (self.metres - self.metres_per_tick * ticks_lost as f32).max(0.0);
        self.ends_at -= ticks_lost;
        self.until -= ticks_lost;
    }
}

impl Body {
    pub fn dodge_mut(&mut self) -> &mut Dodge {
        self.dodge.get_or_insert_default()
    }

    /// Whether a skill or a status protects the creature from a blow of this tick.
    #[inline]
    pub fn is_invulnerable(&self, tick: u64, content: &Content) -> bool {
        self.dodge.as_ref().is_some_and(|dodge| dodge.invulnerable.contains(tick))
            || self.has_invulnerable_status(content)
    }

    #[inline]
    pub(super) fn has_invulnerable_status(&self, content: &Content) -> bool {
        self.statuses.iter().any(|active| content.status(active.status).invulnerable)
    }

    /// Ends the dodge of an interrupted skill, and starts that of `cast` if it has one.
    pub(super) fn start_dodge(&mut self, cast: &Cast, cx: &mut Context) {
        let skill = cx.content.skill(cast.skill);
        if self.dodge.is_none() && !skill.is_dodge() {
            return;
        }
        // A cast in the present protects from the blows of its own tick.
        let start = cast.rewind.map_or(cx.tick as f64 - 1.0, |rewind| rewind.newest_tick(cx.tick));
        let after = |ticks: u32| start + f64::from(ticks);
        let dodge = self.dodge_mut();
        dodge.end_at(start, cx.tick);
        if let Some(span) = skill.invulnerable {
            dodge.invulnerable = TickSpan { start: after(span.from), end: after(span.to) };
        }
        let invulnerable = dodge.invulnerable;
        if let Some(dash) = skill.dash {
            dodge.dashing = TickSpan { start, end: after(dash.ticks) };
            dodge.dash_metres = dash.distance.abs();
            dodge.dashed_until = cx.tick;
            self.start_dash(dash, cast.serial, cx);
        }
        if let Some(vehicle) = self.partner.filter(|_| self.sheltered) {
            // The driver's earlier spans are its own, and not the vehicle's.
            let span =
                if skill.invulnerable.is_some() { invulnerable } else { TickSpan::default() };
            cx.post(vehicle, CombatTask::Invulnerable(span));
        }
    }

    /// Ends the dodge of a cancelled skill.
    pub(super) fn end_dodge(&mut self, cx: &mut Context) {
        let Some(dodge) = &mut self.dodge else { return };
        dodge.end_at(cx.tick as f64, cx.tick);
        if let Some(vehicle) = self.partner.filter(|_| self.sheltered) {
            cx.post(vehicle, CombatTask::Invulnerable(TickSpan::default()));
        }
    }

    fn start_dash(&mut self, dash: Dash, serial: u32, cx: &mut Context) {
        match self.archetype(cx.content).kind {
            Kind::Npc => cx.after(DASH_STEP_TICKS, self.id, CombatTask::Dash(serial)),
            Kind::Player if dash.distance != 0.0 => {
                let ends_at = cx.tick + u64::from(dash.ticks);
                let lateness = DASH_LATENESS.min(cx.env.settings.move_burst);
                let dodge = self.dodge_mut();
                dodge.cut_short_at = None;
                dodge.allowance = Some(DashAllowance {
                    metres: dash.distance.abs(),
                    metres_per_tick: dash.speed() / TICKS_PER_SECOND as f32,
                    speed: dash.speed(),
                    ends_at,
                    until: ends_at + u64::from(ticks(lateness)),
                });
            }
            _ => {}
        }
    }

    #[inline]
    pub(super) fn take_dash_allowance(&mut self) -> Option<DashAllowance> {
        self.dodge.as_mut()?.allowance.take()
    }

    #[inline]
    pub(super) fn take_dash_end(&mut self) -> Option<u64> {
        self.dodge.as_mut()?.cut_short_at.take()
    }

    /// Runs the timer that moves an NPC through its dash.
    pub fn run_dash_timer(&mut self, serial: u32, cx: &mut Context) {
        let is_dashing = self.dodge.as_ref().is_some_and(|dodge| dodge.dashing.contains(cx.tick));
        match self.cast {
            Some(cast) if cast.serial == serial => {
                self.advance_dash(cx);
                if is_dashing {
                    cx.after(DASH_STEP_TICKS, self.id, CombatTask::Dash(serial));
                }
            }
            // Another dash has interrupted this one, and has a timer of its own.
            Some(_) if is_dashing => {}
            // The cast was cut short, and nothing else would show that the NPC has stopped.
            _ => self.halt(cx),
        }
    }

    /// Moves an NPC as far as its dash has come. Walls and edges stop it.
    #[inline]
    pub(super) fn advance_dash(&mut self, cx: &mut Context) {
        let Some(cast) = self.cast else { return };
        let earlier_skill = self.earlier_skill(&cast);
        let skill = earlier_skill.as_deref().unwrap_or(cx.content.skill(cast.skill));
        let Some(dash) = skill.dash else { return };
        if self.archetype(cx.content).kind != Kind::Npc {
            return;
        }
        let dodge = self.dodge_mut();
        // The span of a cast in the present starts a tick before the cast.
        let end = dodge.dashing.end as u64 + 1;
        let until = cx.tick.min(end);
        let ticks = until - std::mem::replace(&mut dodge.dashed_until, until);
        if ticks == 0 {
            return;
        }
        let direction = cast.forward * dash.distance.signum();
        let metres = dash.speed() * ticks as f32 / TICKS_PER_SECOND as f32;
        let from = self.motion.position;
        let position = cx.map.slide(from, from + (direction * metres).extend(0.0));
        let speed = if until < end && position != from { dash.speed() } else { 0.0 };
        self.move_to(Motion { position, heading: direction.to_angle(), speed, ..self.motion }, cx);
    }
}
