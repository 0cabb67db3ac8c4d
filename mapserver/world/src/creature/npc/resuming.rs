//! How an NPC's activity passes a deploy. The players come back a moment after the NPC does, so a
//! fight waits for them.

use fangate_map_messages::TICKS_PER_SECOND;
use glam::Vec3;

use super::{Activity, Fight, Npc, opponent};
use crate::creature::body::Body;
use crate::creature::script::Resumption;
use crate::id::CreatureId;
use crate::space::replica::Entry;
use crate::survivors::SavedActivity;
use crate::task::context::Context;

/// A resumed fight waits for as long as the gateways get to bring a map's clients back.
const WAIT_FOR_TARGET_TICKS: u64 = 10 * TICKS_PER_SECOND as u64;

impl Npc {
    pub fn home(&self) -> Vec3 {
        self.home
    }

    pub fn save_activity(
        &self,
        body: &Body,
        user_of: impl Fn(CreatureId) -> Option<String>,
    ) -> SavedActivity {
        let awaited_user = match body.script.as_ref().map(|script| &script.resumption) {
            Some(Resumption::AwaitingTarget { user }) => user.clone(),
            _ => None,
        };
        match (self.target().or(body.foe), self.activity) {
            (Some(target), _) => SavedActivity::Fighting(user_of(target).or(awaited_user)),
            (None, Activity::Return) => SavedActivity::Returning,
            (None, _) => SavedActivity::AtPeace,
        }
    }

    /// Restores the NPC's home and activity. A fight goes on without a call of `engage`, and has
    /// the NPC's own id as its target until a real one is found.
    pub fn resume(&mut self, home: Vec3, activity: SavedActivity, body: &mut Body, tick: u64) {
        self.home = home;
        self.activity = match activity {
            SavedActivity::AtPeace => Activity::Stroll { goal: home },
            SavedActivity::Returning => Activity::Return,
            SavedActivity::Fighting(user) => {
                body.script().resumption = Resumption::AwaitingTarget { user };
                Activity::Fight(Fight::new(body.id, tick))
            }
        };
    }

    /// Runs one step of a resumed fight that has no target yet. Returns `None` if the NPC gives up.
    #[cold]
    pub(super) fn await_target(
        &self,
        fight: Fight,
        body: &mut Body,
        cx: &Context,
    ) -> Option<Fight> {
        let Resumption::AwaitingTarget { user } = &body.script.as_ref()?.resumption else {
            return None;
        };
        let user = user.as_deref();
        let is_awaited = |entry: &Entry| {
            user.is_some()
                && cx.replica.visibility().user_of(entry.id) == user
                && opponent(entry.id, body, cx).is_some()
        };
        let range = body.archetype(cx.content).leash + cx.env.settings.view_range;
        let returned = cx.replica.nearest(self.home, range, is_awaited).map(|entry| entry.id);
        match returned.or_else(|| self.notice(body, cx)) {
            Some(target) => {
                body.script().resumption = Resumption::None;
                Some(Fight {
                    provoked_at: returned.map(|_| cx.tick),
                    ..Fight::new(target, cx.tick)
                })
            }
            None => (cx.tick < fight.in_reach_at + WAIT_FOR_TARGET_TICKS).then_some(fight),
        }
    }
}
