//! The world's end of its store: rounds and renewals go out, and their answers come in.
//!
//! With a database, follow each tick with [`World::next_round`] and [`World::next_renewal`], and give each
//! answer back between two ticks. A world that has its store in memory does all of that itself.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fangate_backend::Attachment;
use fangate_map_records::{
    Contents, Database, Identity, MemoryStore, Outcome, Read, Renewal, Round,
};

use super::World;
use super::builder::Plan;
use crate::persistence::{
    Persistence, PortalState, Proof, StoreOptions, StoreReport, check_game, prove,
};

/// The use of a store in memory. All such stores have one identity, so that a test can carry a character
/// from one world to another.
pub(super) fn memory_options(plan: &Plan) -> StoreOptions {
    let game = Some(plan.rules.game().to_owned());
    let identity = Identity { store: 0, realm: "memory".into(), game };
    StoreOptions { holder: 1, identity, reconnect_time: Duration::ZERO, takeover: false }
}

#[doc(hidden)]
impl World {
    /// Makes sure that the realm is this game's. See [`check_game`].
    pub fn check_game(&self, database: &mut dyn Database) -> Result<Identity> {
        check_game(database, &*self.plan.rules)
    }

    /// Loads every character and service that is live on this world's maps in another process, without
    /// claiming any.
    pub fn prove(&self, database: &mut dyn Database) -> Result<Proof> {
        prove(database, &self.map_names(), &self.plan.rules, &self.plan.settings.drop_fields)
    }

    /// Replaces the store in memory with a database, before the first tick.
    pub fn use_database(&mut self, options: StoreOptions) {
        assert_eq!(self.own_stats.ticks, 0, "a world that has run cannot change its store");
        self.memory = None;
        self.persistence = Persistence::new(options, self.map_names(), &self.plan.settings);
        self.with_persistence(Persistence::expect_services);
        for map in 0..self.maps.len() {
            self.await_handover(map);
        }
    }

    /// Replaces the only instance of a map with one that waits for what the last process has left, if the
    /// map has anything that passes a deploy.
    fn await_handover(&mut self, map: usize) {
        let content = &self.maps[map].blueprint.content;
        let can_inherit = content.has_survivors() || !content.map.doors.is_empty();
        let Some(populated) = self.maps[map].only.filter(|_| can_inherit) else { return };
        self.instances.remove(populated);
        let id = self.add_instance(map, None);
        self.maps[map].only = Some(id);
        let entry = self.instances.get(id).expect("it was just added");
        entry.run = None;
        self.persistence.expect_handover(id, entry.address.clone());
    }

    fn map_names(&self) -> Vec<String> {
        self.names().map(str::to_owned).collect()
    }

    /// How the world uses its store.
    pub fn store_options(&self) -> &StoreOptions {
        self.persistence.options()
    }

    /// Tells the world the date, as the time since 1970. Between calls it advances with the ticks.
    pub fn set_date(&mut self, date: Duration) {
        self.persistence.set_date(date.as_millis() as u64);
    }

    /// The epoch of each map's name, by the map's index, once the store has granted them all. Only then
    /// may the maps link.
    pub fn name_epochs(&self) -> Option<Vec<i64>> {
        self.persistence.name_epochs()
    }

    /// What to ask of the store now, if anything. There is one round at a time.
    pub fn next_round(&mut self) -> Option<Arc<Round>> {
        self.with_persistence(Persistence::next_round)
    }

    /// Takes the store's answer, or `None` after any failure, whether or not the round took effect.
    pub fn conclude_round(&mut self, outcome: Option<Outcome>) {
        self.with_persistence(|persistence, live| persistence.conclude_round(outcome, live));
        self.answer_offers();
        for character in self.persistence.take_overdue_characters() {
            if let Some(instance) = self.find_or_open_at(&character.place) {
                self.persistence.claim_abandoned(character, Some(instance));
            }
        }
    }

    /// The renewal of the lease that is due, if one is. Run it on its own connection, since it must not
    /// wait for a round.
    pub fn next_renewal(&mut self) -> Option<Renewal> {
        self.persistence.next_renewal()
    }

    /// Takes the store's answer, or `None` after any failure.
    pub fn conclude_renewal(&mut self, counters: Option<Vec<Option<i64>>>) {
        self.persistence.conclude_renewal(counters);
    }

    /// Writes each character and service that this process has not written yet. A successor can try to
    /// load them once the store [has](Self::has_stored_up_to) all up to the present [`time`](Self::time).
    pub fn save_unsaved(&mut self) {
        self.with_persistence(Persistence::save_unsaved);
    }

    /// Whether the store has every write that was made up to this [`time`](Self::time).
    pub fn has_stored_up_to(&self, time: u64) -> bool {
        self.persistence.has_stored_up_to(time)
    }

    /// What an operator should know of single records, since the last call.
    pub fn take_problems(&mut self) -> Vec<String> {
        self.persistence.take_problems()
    }

    /// Whether the last attempt at a round failed, or this one is overdue.
    pub fn is_store_down(&self) -> bool {
        self.persistence.is_store_down()
    }

    /// How far behind the store is.
    pub fn report_store(&self) -> StoreReport {
        self.persistence.report_queue()
    }

    /// The store, if it is in memory.
    pub fn memory_store(&mut self) -> Option<&mut MemoryStore> {
        self.memory.as_mut()
    }
}

impl World {
    /// Answers all that is asked of a store in memory, so that nothing waits a tick for it.
    pub(super) fn serve_memory_store(&mut self) {
        let Some(mut store) = self.memory.take() else { return };
        self.with_persistence(Persistence::advance_between_rounds);
        if let Some(renewal) = self.next_renewal() {
            self.conclude_renewal(Some(store.renew(&renewal)));
        }
        while let Some(round) = self.next_round() {
            let outcome = store.run(&round);
            drop(round);
            self.conclude_round(Some(outcome));
            // No other process can have the names, so there is no link to wait for.
            self.persistence.note_linked();
            self.with_persistence(Persistence::advance_between_rounds);
        }
        self.memory = Some(store);
    }

    /// No other process writes to a store in memory. So a character that comes from another world is put
    /// there as its source would have put it.
    pub(super) fn store_transferred(&mut self, attachment: &Attachment, address: String) {
        let Some(store) = &mut self.memory else { return };
        let Ok(state) = PortalState::read(&attachment.state) else { return };
        let (Ok(key), true) = (state.key(&attachment.user), state.is_whole()) else { return };
        let stored = store.run(&Round { reads: vec![key.clone()], ..Round::default() }).read;
        if !matches!(&stored[..], [Read::Contents(contents)] if contents.bytes == state.record) {
            store.put(key, Contents { place: address, bytes: state.record.into() });
        }
    }
}
