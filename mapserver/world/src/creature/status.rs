//! Buffs, and damage and healing over time. Each status has one timer, for its next pulse or its end.

use fangate_map_messages::MAX_STATUSES;

use super::body::{ActiveStatus, Body};
use crate::character_record::Countdown;
use crate::content::{Content, Effects};
use crate::id::CreatureId;
use crate::task::context::Context;
use crate::task::kinds::{CombatTask, Hit, HitCause, PlayerTask};

/// The outcome of a status's timer.
pub(crate) enum StatusTimer {
    /// The status had been removed.
    Stale,
    /// The status has ended between two pulses, was prolonged, or neither hurts nor heals.
    NoPulse,
    /// The creature must take this hit.
    Pulse(Hit),
}

impl Body {
    /// The factor by which statuses change its speed.
    #[inline]
    pub fn speed_factor(&self, content: &Content) -> f32 {
        self.own_and_borrowed_statuses().map(|status| content.status(status).speed).product()
    }

    /// Scales the damage that this creature deals by its statuses.
    pub fn damage_dealt(&self, amount: u32, content: &Content) -> u32 {
        let statuses = self.own_and_borrowed_statuses();
        scale(amount, statuses.map(|status| content.status(status).damage_dealt).product())
    }

    /// Scales the damage that this creature takes by its statuses.
    pub fn damage_taken(&self, amount: u32, content: &Content) -> u32 {
        let statuses = self.statuses.iter();
        scale(amount, statuses.map(|active| content.status(active.status).damage_taken).product())
    }

    /// Returns each status that applies to the creature. Statuses do not stack, so one that is both
    /// its own and borrowed comes once.
    #[inline]
    pub fn own_and_borrowed_statuses(&self) -> impl Iterator<Item = u16> {
        let own = self.statuses.iter().map(|active| active.status);
        let only_own = own.filter(|status| !self.borrowed_statuses.contains(status));
        only_own.chain(self.borrowed_statuses.iter().copied())
    }

    pub fn shed_harmful_statuses(&mut self, cx: &mut Context) {
        let content = cx.content;
        self.remove_statuses(|status| content.status(status).is_harmful(), cx);
    }

    pub fn remove_statuses(&mut self, is_removed: impl Fn(u16) -> bool, cx: &mut Context) {
        self.statuses.retain(|active| !is_removed(active.status));
        self.change(cx, |condition| condition.statuses.retain(|status| !is_removed(*status)));
    }

    /// Tells a vehicle's driver which statuses the vehicle has.
    pub fn lend_statuses_to_driver(&self, cx: &mut Context) {
        if let Some(driver) = self.partner {
            let statuses = self.own_and_borrowed_statuses().collect();
            cx.post(driver, PlayerTask::VehicleStatuses { vehicle: self.id, statuses });
        }
    }

    /// The statuses as a record keeps them: by name, since an index can change with the content.
    pub(super) fn saved_statuses(&self, content: &Content, tick: u64) -> Vec<Countdown> {
        let by_name = |active: &ActiveStatus| Countdown {
            name: content.status(active.status).name.clone(),
            ticks_left: active.end.saturating_sub(tick) as u32,
        };
        self.statuses.iter().map(by_name).collect()
    }

    /// Adds a status for `ticks`. If the creature has that status already, only its end and its
    /// source change.
    pub fn add_status(
        &mut self,
        status: u16,
        ticks: u32,
        source: Option<CreatureId>,
        cx: &mut Context,
    ) {
        let end = cx.tick + u64::from(ticks);
        if let Some(active) = self.statuses.iter_mut().find(|active| active.status == status) {
            active.end = end;
            active.source = source;
        } else if self.statuses.len() < MAX_STATUSES {
            let serial = self.next_serial();
            let every = cx.content.status(status).every;
            let next_pulse = cx.tick + u64::from(every);
            self.statuses.push(ActiveStatus { serial, status, source, next_pulse, end });
            self.change(cx, |condition| condition.statuses.push(status));
            cx.after(every.min(ticks), self.id, CombatTask::Status(serial));
        }
    }

    /// Ends a status whose time is up, or else sets its timer again.
    pub fn run_status_timer(&mut self, serial: u32, cx: &mut Context) -> StatusTimer {
        let Some(active) = self.statuses.iter_mut().find(|active| active.serial == serial) else {
            return StatusTimer::Stale;
        };
        let status = cx.content.status(active.status);
        let pulses = active.next_pulse <= cx.tick;
        if pulses {
            active.next_pulse += u64::from(status.every);
        }
        let ActiveStatus { status: index, source, next_pulse, end, .. } = *active;
        if end > cx.tick {
            cx.after((next_pulse.min(end) - cx.tick) as u32, self.id, CombatTask::Status(serial));
        } else {
            self.remove_statuses(|status| status == index, cx);
        }
        if !pulses || (status.damage == 0 && status.heal == 0) {
            return StatusTimer::NoPulse;
        }
        let effects = Effects { damage: status.damage, heal: status.heal, ..Effects::default() };
        let origin = self.motion.position;
        StatusTimer::Pulse(Hit {
            source,
            cause: HitCause::Status,
            cause_index: index,
            origin,
            effects,
        })
    }
}

fn scale(amount: u32, factor: f32) -> u32 {
    (f64::from(amount) * f64::from(factor)).round() as u32
}
