//! A player's movement: checks what its client reports against a distance budget, and corrects
//! the client when that fails.

use std::f32::consts::TAU;

use fangate_map_messages::{MAX_SPEED, Motion, TICKS_PER_SECOND, ToClient};
use glam::Vec3;

use super::footing::{MoveLimits, TerrainCheck};
use super::latency::Latency;
use crate::content::{Archetype, Content};
use crate::creature::body::Body;
use crate::creature::dodge::DashAllowance;
use crate::task::client_message::LATE_TICKS;
use crate::task::context::Context;
use crate::task::kinds::{MountTask, PlayerTask};

/// Others hear of a player's moves at most this often, however fast they come.
const SHOW_GAP_TICKS: u64 = 3;
/// A new character may report its first move at once.
const FIRST_BUDGET_SECONDS: f32 = 0.25;
/// A player that is under way stands still once it has missed about three reports.
const SILENT_RUN_TICKS: u64 = 20;
/// A move that an outage held back may cover this much running, which is ten reports' worth.
const LATE_STEP_SECONDS: f32 = 1.0;
const PORTAL_RETRY_TICKS: u64 = TICKS_PER_SECOND as u64;

#[derive(Default)]
pub(crate) struct Movement {
    /// Counts corrections. A move with another epoch was sent before the last of them.
    pub epoch: u8,
    /// Whether a transfer is under way, during which nothing about the character may change.
    pub frozen: bool,
    pub speed_limit: f32,
    /// The metres that the player may still move. The budget grows with time, however many moves
    /// the client sends.
    budget: f32,
    budget_tick: u64,
    /// The metres that the player has earned since its last move, but could not save because of
    /// `move_burst`.
    forfeited: f32,
    /// The most that the player had forfeited before one of its recent moves. This is kept because
    /// the first moves that an outage held back can arrive before the news of that outage.
    recently_forfeited: Forfeit,
    late: Option<LateMoves>,
    dash: Option<DashAllowance>,
    /// The real tick at which the player came to this map.
    started_at: u64,
    last_move_tick: u64,
    /// Whether the timer of [`Self::check_run`] is running.
    is_run_watched: bool,
    next_show: u64,
    show_pending: bool,
    pub(super) mount_state: MountState,
    /// Whether the player has stood outside all portals at some time since it arrived.
    left_portal: bool,
    next_portal_tick: u64,
    terrain: TerrainCheck,
}

#[derive(Clone, Copy, Default)]
struct Forfeit {
    metres: f32,
    until: u64,
}

impl Forfeit {
    fn metres_at(self, tick: u64) -> f32 {
        if tick < self.until { self.metres } else { 0.0 }
    }
}

/// The allowance for the moves that an outage held back.
#[derive(Clone, Copy)]
struct LateMoves {
    metres: f32,
    /// How late those moves may be.
    seconds: f32,
    until: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum MountState {
    #[default]
    OnFoot,
    /// The player drives a vehicle of this archetype.
    Vehicle(u16),
    /// The player looks through a camera that stands here.
    Camera(Vec3),
}

impl Movement {
    pub fn start(&mut self, body: &Body, cx: &Context) {
        self.update_limit(body, cx);
        self.budget = self.speed_limit * FIRST_BUDGET_SECONDS;
        self.started_at = cx.real_tick();
        self.stand(body, cx);
        self.left_portal = portal_at(body.motion.position, cx).is_none();
    }

    /// Notes that the server has put the player on the ground.
    pub fn stand(&mut self, body: &Body, cx: &Context) {
        self.terrain.stand(body.motion.position, cx);
    }

    /// Runs the timer of a player that is off the ground, and brings the player down if it should
    /// have fallen.
    pub fn end_flight(&mut self, body: &mut Body, cx: &mut Context) {
        let is_hanging = self.terrain.is_hanging(self.top_speed(body, cx), body, cx);
        if is_hanging && !self.frozen {
            cx.local.stats.corrections += 1;
            self.correct(body, cx);
        }
    }

    /// The speed that limits the saved-up budget. It is at least the archetype's, since a slowing
    /// status must not wipe out what moves already on their way have earned.
    #[inline]
    pub(super) fn top_speed(&self, body: &Body, cx: &Context) -> f32 {
        self.speed_limit.max(self.active_archetype(body, cx.content).speed)
    }

    pub fn delay_next_portal(&mut self, tick: u64) {
        self.next_portal_tick = tick + PORTAL_RETRY_TICKS;
    }

    pub fn may_retry_portal(&self, tick: u64) -> bool {
        tick >= self.next_portal_tick
    }

    /// Where the camera in use stands.
    pub fn camera(&self) -> Option<Vec3> {
        if let MountState::Camera(position) = self.mount_state { Some(position) } else { None }
    }

    /// The archetype whose speed and skills apply.
    pub fn active_archetype<'c>(&self, body: &Body, content: &'c Content) -> &'c Archetype {
        match self.mount_state {
            MountState::Vehicle(archetype) => content.archetype(archetype),
            MountState::OnFoot | MountState::Camera(_) => body.archetype(content),
        }
    }

    /// Works out the speed limit again, after crediting the time so far at the old limit.
    pub fn update_limit(&mut self, body: &Body, cx: &Context) {
        self.earn(body, cx);
        let speed = self.active_archetype(body, cx.content).speed * body.speed_factor(cx.content);
        self.speed_limit = if self.camera().is_some() { 0.0 } else { speed.min(MAX_SPEED) };
    }

    #[inline]
    fn earn(&mut self, body: &Body, cx: &Context) {
        let settings = &cx.env.settings;
        let seconds = (cx.real_tick() - self.budget_tick) as f32 / TICKS_PER_SECOND as f32;
        let earned = self.speed_limit * (1.0 + settings.speed_tolerance) * seconds;
        let usual_speed = self.top_speed(body, cx);
        let total = self.budget + earned;
        self.budget = total.min(usual_speed * settings.move_burst.as_secs_f32());
        self.forfeited += total - self.budget;
        self.budget_tick = cx.real_tick();
    }

    /// Makes up for the client having been cut off for `seconds`. The player gets back only the
    /// distance that it earned in that time and could not save up, so no client gains any distance
    /// by being away.
    pub fn forgive_silence(&mut self, seconds: f32, body: &Body, cx: &Context) {
        self.earn(body, cx);
        let speed = self.top_speed(body, cx) * (1.0 + cx.env.settings.speed_tolerance);
        // After a deploy, the outage may have begun on the map's last process.
        let seconds_here = (cx.real_tick() - self.started_at) as f32 / TICKS_PER_SECOND as f32;
        let earned_elsewhere = speed * (seconds - seconds_here).max(0.0);
        let earned_here = std::mem::take(&mut self.forfeited)
            + std::mem::take(&mut self.recently_forfeited).metres_at(cx.tick);
        let earlier = self.late.filter(|late| cx.tick < late.until);
        self.late = Some(LateMoves {
            metres: (earned_here + earned_elsewhere).min(speed * seconds)
                + earlier.map_or(0.0, |it| it.metres),
            seconds: seconds + earlier.map_or(0.0, |it| it.seconds),
            until: cx.tick + LATE_TICKS,
        });
    }

    /// Takes over the allowance of a dash that has begun, shortens that of one that was cut short, and
    /// ends one whose time is up.
    #[inline]
    fn update_dash(&mut self, latency: &Latency, body: &mut Body, cx: &Context) {
        if let Some(mut dash) = body.take_dash_allowance() {
            dash.deduct_running(self.speed_limit);
            self.dash = Some(dash);
        }
        if let Some(tick) = body.take_dash_end()
            && let Some(dash) = &mut self.dash
        {
            // For a round trip, moves come that the client made before it could know of the end.
            dash.end_at(tick + u64::from(latency.allowance(cx)));
        }
        self.dash.take_if(|dash| cx.tick >= dash.until);
    }

    /// Drops what is left of a dash's allowance.
    pub(super) fn forget_dash(&mut self, body: &mut Body) {
        body.take_dash_allowance();
        self.dash = None;
    }

    /// The highest speed that a report may show. Positions are carried on at that speed, so a dash's
    /// counts only while the dash lasts.
    #[inline]
    fn shown_speed_limit(&self, tick: u64) -> f32 {
        let dash = self.dash.filter(|dash| tick <= dash.ends_at);
        self.speed_limit.max(dash.map_or(0.0, |dash| dash.speed))
    }

    /// Takes a move's distance from the budget, and returns where the move ends. Returns `None` for
    /// an illegal move.
    #[inline]
    fn spend(&mut self, to: Vec3, body: &Body, cx: &mut Context) -> Option<Vec3> {
        self.earn(body, cx);
        self.late.take_if(|late| cx.tick >= late.until);
        let speed = self.top_speed(body, cx).max(self.dash.map_or(0.0, |dash| dash.speed));
        // The allowance pays only for short steps, each of which is checked like any other.
        let late_step = self
            .late
            .map_or(0.0, |late| (self.budget + late.metres).min(speed * LATE_STEP_SECONDS));
        let max_metres = self.budget.max(late_step) + self.dash.map_or(0.0, |dash| dash.metres);
        let (position, distance) = if let Some(terrain) = &cx.map.terrain {
            let extra_delay_seconds = self.late.map_or(0.0, |late| late.seconds);
            let limits = MoveLimits { max_metres, metres_per_second: speed, extra_delay_seconds };
            self.terrain.check(terrain, to, limits, body, cx)?
        } else {
            let distance = to.distance(body.motion.position);
            (distance <= max_metres && cx.map.contains(to)).then_some((to, distance))?
        };
        let mut unpaid = distance;
        if let Some(dash) = &mut self.dash {
            let by_budget = (distance * self.speed_limit / dash.speed).min(self.budget);
            let by_dash = (distance - by_budget).clamp(0.0, dash.metres);
            dash.metres -= by_dash;
            unpaid -= by_dash;
        }
        if let Some(late) = self.late.as_mut().filter(|_| unpaid <= late_step) {
            let by_late = unpaid.min(late.metres);
            late.metres -= by_late;
            unpaid -= by_late;
        }
        self.budget = (self.budget - unpaid).max(0.0);
        let metres = std::mem::take(&mut self.forfeited);
        if metres > self.recently_forfeited.metres_at(cx.tick) {
            self.recently_forfeited = Forfeit { metres, until: cx.tick + LATE_TICKS };
        }
        Some(position)
    }

    /// Starts the timer that stops a player whose reports cease while it is under way.
    #[inline]
    fn watch_run(&mut self, body: &Body, cx: &mut Context) {
        if body.motion.speed > 0.0 && !self.is_run_watched {
            self.is_run_watched = true;
            let ticks = self.last_move_tick + SILENT_RUN_TICKS - cx.tick;
            cx.after(ticks as u32, body.id, PlayerTask::CheckRun);
        }
    }

    /// Runs the timer that stops a player whose client has gone silent. Without it, others would go
    /// on seeing the player run, and aim at where it is not.
    pub fn check_run(&mut self, body: &mut Body, cx: &mut Context) {
        self.is_run_watched = false;
        if cx.tick < self.last_move_tick + SILENT_RUN_TICKS {
            self.watch_run(body, cx);
        } else if !self.frozen {
            self.accept(Motion { speed: 0.0, ..body.motion }, body, cx);
        }
    }

    #[inline]
    fn accept(&mut self, motion: Motion, body: &mut Body, cx: &mut Context) {
        body.motion = motion;
        if cx.tick >= self.next_show {
            self.show(body, cx);
        } else if !self.show_pending {
            self.show_pending = true;
            cx.after((self.next_show - cx.tick) as u32, body.id, PlayerTask::ShowMove);
        }
    }

    #[inline]
    pub fn show(&mut self, body: &mut Body, cx: &mut Context) {
        self.next_show = cx.tick + SHOW_GAP_TICKS;
        self.show_pending = false;
        body.update_replicas(cx);
        body.show_move(cx);
        if let Some(mount) = body.partner {
            cx.post(mount, MountTask::Drive { user: body.id, motion: body.motion });
        }
    }

    /// Puts the client where the server has the player, and voids the moves on their way.
    pub fn correct(&mut self, body: &mut Body, cx: &mut Context) {
        self.epoch = self.epoch.wrapping_add(1);
        self.terrain.settle(body, cx);
        self.accept(Motion { speed: 0.0, ..body.motion }, body, cx);
        body.tell(&ToClient::corrected(self.epoch, body.motion.position), cx);
    }

    /// Accepts or corrects a client's report. If the move leads into a portal, the player stays
    /// where it was, and the portal's index is returned.
    #[inline]
    #[must_use]
    pub fn handle_move(
        &mut self,
        epoch: u8,
        report: Motion,
        latency: &Latency,
        body: &mut Body,
        cx: &mut Context,
    ) -> Option<usize> {
        if epoch != self.epoch || self.frozen || body.is_dead() {
            return None;
        }
        self.update_dash(latency, body, cx);
        let position = if self.camera().is_some() { body.motion.position } else { report.position };
        let Some(position) = self.spend(position, body, cx) else {
            cx.local.stats.corrections += 1;
            self.correct(body, cx);
            return None;
        };
        let portal = portal_at(position, cx);
        self.left_portal |= portal.is_none();
        let may_pass = self.left_portal
            && cx.tick >= self.next_portal_tick
            && self.mount_state == MountState::OnFoot;
        if portal.is_some() && may_pass {
            return portal;
        }
        let motion = Motion {
            position,
            heading: within_a_turn(report.heading),
            speed: report.speed.clamp(0.0, self.shown_speed_limit(cx.tick)),
            facing: within_a_turn(report.facing),
        };
        self.accept(motion, body, cx);
        self.last_move_tick = cx.tick;
        self.watch_run(body, cx);
        None
    }

    /// Puts the player at the nearest point of the map. Landing in a portal does not take it.
    pub fn place(&mut self, position: Vec3, body: &mut Body, cx: &mut Context) {
        let map = cx.map;
        body.motion.position = match map.terrain {
            Some(_) => map.land(position),
            None => map.clamp(position).min(Vec3::MAX.with_z(map.ceiling)),
        };
        self.stand(body, cx);
        self.left_portal = portal_at(body.motion.position, cx).is_none();
        self.correct(body, cx);
        body.forget_past(cx);
    }

    pub fn check_invariants(&self, body: &Body) {
        let id = body.id;
        let is_mounted = self.mount_state != MountState::OnFoot;
        let is_driving = matches!(self.mount_state, MountState::Vehicle(_));
        assert_eq!(is_mounted, body.partner.is_some(), "{id:?} is mounted exactly with a partner");
        assert_eq!(body.sheltered, is_driving || self.frozen, "{id:?} is wrongly sheltered");
        assert!(is_driving || body.borrowed_statuses.is_empty(), "{id:?} has a vehicle's statuses");
        assert!(!(is_mounted && self.frozen), "{id:?} took its mount into a portal");
        if is_mounted || self.frozen {
            assert!(body.client.is_some() && !body.is_dead(), "{id:?} was not released");
        }
        assert!(self.budget >= 0.0, "{id:?} has moved farther than its budget");
    }
}

#[inline]
fn portal_at(position: Vec3, cx: &Context) -> Option<usize> {
    cx.content.portals.iter().position(|it| {
        it.at.distance_squared(position.truncate()) <= it.radius.powi(2)
            && it.z.is_none_or(|z| {
                // A portal cannot be entered from another floor, or from behind a wall.
                (position.z - z).abs() <= it.radius.max(2.0)
                    && cx.map.can_see(position, it.at.extend(z))
            })
    })
}

#[inline]
fn within_a_turn(angle: f32) -> f32 {
    if angle.abs() <= TAU { angle } else { angle % TAU }
}
