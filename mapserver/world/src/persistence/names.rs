//! The claims on the maps' names, and the end of a process, which follows from losing one.
//!
//! A process ends in steps, so that nothing is lost on the way. Its transfers are decided, then its
//! characters leave, then the services that have heard of that are written, and last go the names. Only a
//! process that is asked for a name gives its names up first, since its successor links with them.

use fangate_map_records::{IfHeld, Key};

use super::holding::{Owner, Ownership};
use super::{Live, Persistence, SECOND};
use crate::characters::Logouts;
use crate::instance::table::InstanceTable;

/// How long a stop waits for transfers to be decided: twice the gateways' default `transfer_timeout`.
const SETTLE_TICKS: u64 = 10 * SECOND;
/// How long a stop lets services answer each other after the last character has left.
const LAST_MAIL_TICKS: u64 = SECOND;

/// Why a process ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The process was told to stop.
    Stopped,
    /// Another process has asked for one of its maps, or has taken it.
    HandedOver,
    /// The process cannot have its maps, for this cause.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// The process claims its maps' names, one after the other.
    Starting,
    Serving,
    Ending {
        cause: Ending,
        step: EndingStep,
    },
}

/// The steps in which a process ends, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EndingStep {
    /// The portals are closed, and the process waits for the open transfers until the tick `deadline`.
    Settling { deadline: u64 },
    /// The characters are leaving, and their commits are being decided.
    Dismissing,
    /// The services read their last mail, until the tick `deadline`.
    Draining { deadline: u64 },
    /// Every record is released, or waits for that in the queue or for a [handover](super::handover).
    Released,
}

impl Phase {
    /// Whether the process may claim records. One that is ending must take nothing from its successor.
    pub fn may_claim(&self) -> bool {
        matches!(self, Self::Starting | Self::Serving)
    }

    fn ending_step(&self) -> Option<EndingStep> {
        if let Self::Ending { step, .. } = self { Some(*step) } else { None }
    }

    fn advance_to(&mut self, next: EndingStep) {
        let Self::Ending { step, .. } = self else { panic!("the process is not ending") };
        *step = next;
    }
}

pub(super) fn name_key(map: &str) -> Key {
    Key::shared(&format!("map/{map}"))
}

impl Persistence {
    /// Names are claimed in the order of the alphabet, so two processes that want the same ones cannot
    /// each get half.
    pub(super) fn claim_next_name(&mut self) {
        if self.phase != Phase::Starting {
            return;
        }
        let keys = self.maps.iter().map(|map| name_key(map));
        match keys.filter(|key| self.epoch_of(key).is_none()).min() {
            Some(key) if self.holdings.contains_key(&key) => {}
            Some(key) => {
                let if_held = if self.options.takeover { IfHeld::Ask } else { IfHeld::Wait };
                self.claim(key, Owner::MapName, if_held);
            }
            None => {
                self.phase = Phase::Serving;
                self.claim_handovers();
            }
        }
    }

    pub(super) fn note_name_granted(&mut self, key: &Key) {
        self.plan_first_save(key);
        self.claim_next_name();
    }

    /// A gateway says that another backend has a name. Only the store can tell whether that is right, so it
    /// is asked now and not at the next save.
    pub fn check_names(&mut self) {
        for key in Vec::from_iter(self.maps.iter().map(|map| name_key(map))) {
            if self.epoch_of(&key).is_some() {
                self.plan_save(&key, self.now);
            }
        }
    }

    fn epoch_of(&self, key: &Key) -> Option<i64> {
        self.holdings.get(key)?.ownership.epoch()
    }

    /// The epoch of each map's name, by the map's index, while the process serves under them.
    pub fn name_epochs(&self) -> Option<Vec<i64>> {
        let epochs = self.maps.iter().map(|map| self.epoch_of(&name_key(map)));
        (self.phase == Phase::Serving).then(|| epochs.collect())?
    }

    pub fn ending(&self) -> Option<&Ending> {
        if let Phase::Ending { cause, .. } = &self.phase { Some(cause) } else { None }
    }

    /// Starts to end the process. A stop can still turn into a handover.
    pub fn end(&mut self, ending: Ending, live: &mut Live) {
        if self.phase.may_claim() {
            let step = EndingStep::Settling { deadline: self.now + SETTLE_TICKS };
            self.phase = Phase::Ending { cause: ending.clone(), step };
            self.drop_claims(live);
            live.instances.for_each_awake(|entry| entry.instance.registry.begin_stop());
        }
        if ending == Ending::HandedOver {
            self.start_release_of_all(|owner| matches!(owner, Owner::MapName), live);
        }
        if let Phase::Ending { cause: cause @ Ending::Stopped, .. } = &mut self.phase {
            *cause = ending;
        }
    }

    /// Gives up all claims that are not granted or not used yet. The clients of waiting logins stay
    /// connected, and their routes lead to the next process.
    fn drop_claims(&mut self, live: &mut Live) {
        let mut dropped = Vec::new();
        for (key, holding) in &mut self.holdings {
            holding.next_login = None;
            let is_unused = matches!(holding.owner, Owner::Login(_) | Owner::Abandoned { .. });
            if is_unused || holding.ownership == Ownership::Claiming {
                dropped.push(key.clone());
            }
        }
        for key in dropped {
            self.release_unchanged(&key);
        }
        for name in Vec::from_iter(self.services.keys().copied()) {
            self.close_service(name, live);
        }
    }

    /// Whether every transfer is decided, and the process knows which characters are still its own.
    pub fn is_ready_to_dismiss(&self, instances: &InstanceTable) -> bool {
        let mut registries = instances.awake().map(|entry| &entry.instance.registry);
        let has_characters = !self.characters.is_empty();
        (self.is_ownership_confirmed() || !has_characters)
            && !registries.any(|it| it.has_undecided_transfers())
    }

    /// Whether a character whose `linger` has ended may log out. During a handover a lost link only means
    /// that its client has gone on to the successor.
    pub fn may_log_out(&self) -> bool {
        self.is_ownership_confirmed() && self.ending() != Some(&Ending::HandedOver)
    }

    /// Whether the characters have been told to leave. From then on the links' events are ignored.
    pub fn has_dismissed(&self) -> bool {
        !matches!(self.phase.ending_step(), None | Some(EndingStep::Settling { .. }))
    }

    /// Makes every character leave in the next tick.
    pub fn dismiss_characters(&mut self, live: &mut Live) {
        if self.has_dismissed() {
            return;
        }
        self.end(Ending::Stopped, live);
        self.take_notices(live);
        self.phase.advance_to(EndingStep::Dismissing);
        let logouts = match self.ending() {
            _ if !self.is_ownership_confirmed() => Logouts::None,
            Some(Ending::HandedOver) => Logouts::OfGoneClients,
            _ => Logouts::All,
        };
        live.instances.for_each_awake(|entry| {
            let instance = &mut *entry.instance;
            instance.pause_npcs();
            instance.registry.dismiss_all(logouts, &mut instance.dispatcher);
        });
    }

    /// Dismisses the characters once a stop's transfers are decided, or its deadline has passed. Call
    /// this before each tick.
    pub fn dismiss_if_settled(&mut self, live: &mut Live) {
        if let Some(EndingStep::Settling { deadline }) = self.phase.ending_step()
            && (self.now >= deadline || self.is_ready_to_dismiss(live.instances))
        {
            self.dismiss_characters(live);
        }
    }

    pub(super) fn advance_stop(&mut self, live: &mut Live) {
        if self.phase.ending_step() == Some(EndingStep::Dismissing)
            && self.characters.is_empty()
            && self.commits.is_empty()
        {
            self.phase.advance_to(EndingStep::Draining { deadline: self.now + LAST_MAIL_TICKS });
        }
        let is_busy = |live: &Live| {
            live.host.has_mail() || live.instances.awake().any(|it| it.instance.expects_survivors())
        };
        if let Some(EndingStep::Draining { deadline }) = self.phase.ending_step()
            && (self.now >= deadline || !is_busy(live))
            && self.commits.is_empty()
        {
            self.phase.advance_to(EndingStep::Released);
            self.save_survivors(live);
            self.start_release_of_all(|owner| !matches!(owner, Owner::MapName), live);
            self.start_release_of_all(|_| true, live);
            let is_all_released = self.holdings.keys().all(|key| self.handovers.is_leaving(key));
            assert!(is_all_released, "a record outlives its process");
        }
        if self.phase.ending_step() == Some(EndingStep::Released) {
            self.release_survivors(live);
        }
    }

    fn start_release_of_all(&mut self, is_meant: impl Fn(&Owner) -> bool, live: &mut Live) {
        let meant = self
            .holdings
            .iter()
            .filter(|(key, it)| is_meant(&it.owner) && !self.handovers.is_leaving(key));
        for key in Vec::from_iter(meant.map(|(key, _)| key.clone())) {
            self.start_release(&key, live);
        }
    }

    /// Whether the process holds no record, and the store has all that it has written.
    pub fn has_ended(&self) -> bool {
        self.phase.ending_step() == Some(EndingStep::Released)
            && self.holdings.is_empty()
            && self.queue.unstored() + self.lookups.unstored() == 0
    }
}
