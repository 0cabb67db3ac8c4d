//! Buffs, and damage and healing over time. Each status has one timer, for its next pulse or its end.

use fangate_map_messages::MAX_STATUSES;

use super::{Body, Creature};
use crate::content::{Effects, Status};
use crate::context::Context;
use crate::task::{CombatTask, Hit};
use crate::{Content, CreatureId};

#[derive(Clone, Copy)]
pub(crate) struct ActiveStatus {
    serial: u32,
    status: u16,
    source: Option<CreatureId>,
    next_pulse: u64,
    end: u64,
}

impl Body {
    /// The product of one factor of all its statuses.
    #[inline]
    pub fn factor(&self, content: &Content, factor: impl Fn(&Status) -> f32) -> f32 {
        self.statuses.iter().map(|active| factor(content.status(active.status))).product()
    }

    pub fn scaled(&self, amount: u32, content: &Content, factor: impl Fn(&Status) -> f32) -> u32 {
        (f64::from(amount) * f64::from(self.factor(content, factor))).round() as u32
    }

    pub fn statuses_left(&self, tick: u64) -> Vec<(u16, u32)> {
        self.statuses.iter().map(|it| (it.status, it.end.saturating_sub(tick) as u32)).collect()
    }

    /// A status that it has already is prolonged, and does not stack.
    pub fn add_status(
        &mut self,
        status: u16,
        ticks: u32,
        source: Option<CreatureId>,
        cx: &mut Context,
    ) {
        let end = cx.tick + u64::from(ticks);
        if let Some(active) = self.statuses.iter_mut().find(|active| active.status == status) {
            (active.end, active.source) = (end, source);
        } else if self.statuses.len() < MAX_STATUSES {
            let (serial, every) = (self.next_serial(), cx.content.status(status).every);
            let next_pulse = cx.tick + u64::from(every);
            self.statuses.push(ActiveStatus { serial, status, source, next_pulse, end });
            self.change(cx, |condition| condition.statuses.push(status));
            cx.after(every.min(ticks), self.id, CombatTask::Status(serial));
        }
    }
}

impl Creature {
    pub(super) fn run_status(&mut self, serial: u32, cx: &mut Context) {
        let body = &mut self.body;
        let Some(active) = body.statuses.iter_mut().find(|it| it.serial == serial) else { return };
        let (status, pulses) = (cx.content.status(active.status), active.next_pulse <= cx.tick);
        if pulses {
            active.next_pulse += u64::from(status.every);
        }
        let ActiveStatus { status: index, source, next_pulse, end, .. } = *active;
        if end > cx.tick {
            cx.after((next_pulse.min(end) - cx.tick) as u32, body.id, CombatTask::Status(serial));
        } else {
            body.statuses.retain(|active| active.serial != serial);
            body.change(cx, |condition| condition.statuses.retain(|status| *status != index));
        }
        if pulses {
            let effects =
                Effects { damage: status.damage, heal: status.heal, ..Effects::default() };
            self.take_hit(Hit { source, assailant: source, effects }, cx);
        }
        self.update_vitals(cx);
    }
}
