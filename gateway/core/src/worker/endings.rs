//! Why sessions ended whose clients may not have heard. A client that was kicked or replaced must
//! learn so when it tries to resume, or it would log in afresh.

use std::collections::VecDeque;

use fangate_wire::{MAX_DETAIL_BYTES, Reason};
use hashbrown::HashMap;

use crate::ids::Serial;
use crate::snapshot::records;
use crate::{DetailedReason, Limits, Moment};

#[derive(Default)]
pub(super) struct Endings {
    reasons: HashMap<Serial, DetailedReason>,
    /// When each is forgotten, the earliest first.
    order: VecDeque<(Moment, Serial)>,
}

impl Endings {
    /// Remembers why a session ended, for as long as its client may go on trying to resume. A
    /// worker keeps up to `max_clients` of these.
    pub(super) fn add(
        &mut self,
        now: Moment,
        serial: Serial,
        why: &DetailedReason,
        limits: &Limits,
    ) {
        if self.order.len() >= limits.max_clients {
            self.forget_oldest();
        }
        let detail = &why.detail[..why.detail.floor_char_boundary(MAX_DETAIL_BYTES)];
        self.reasons.insert(serial, DetailedReason::new(why.reason, detail));
        self.order.push_back((now + limits.idle_timeout + limits.resume_window, serial));
    }

    pub(super) fn get(&self, serial: Serial) -> Option<&DetailedReason> {
        self.reasons.get(&serial)
    }

    pub(super) fn forget_stale(&mut self, now: Moment) {
        while self.order.front().is_some_and(|&(until, _)| until <= now) {
            self.forget_oldest();
        }
        if self.order.is_empty() {
            *self = Self::default();
        }
    }

    pub(super) fn save(&self) -> Vec<records::Ending> {
        let save = |&(until, serial): &(Moment, Serial)| {
            let DetailedReason { reason, detail } = self.reasons.get(&serial)?.clone();
            Some(records::Ending { serial, reason: reason.code(), detail, until: until.into() })
        };
        self.order.iter().filter_map(save).collect()
    }

    pub(super) fn restore(saved: Vec<records::Ending>) -> Self {
        let mut endings = Self::default();
        for records::Ending { serial, reason, detail, until } in saved {
            endings.reasons.insert(serial, DetailedReason::new(Reason::from_code(reason), detail));
            endings.order.push_back((until.into(), serial));
        }
        endings
    }

    fn forget_oldest(&mut self) {
        if let Some((_, serial)) = self.order.pop_front() {
            self.reasons.remove(&serial);
        }
    }
}
