//! Both ends of a portal. The source writes the record before it asks the gateway for the transfer, and
//! holds it until the client has gone, so a character that is turned back is still its own. The target makes
//! sure that it shares that store and can load the character before it says yes.

use fangate_backend::{Attachment, Handle};
use fangate_map_records::{Change, Hold, Key, Read};

use super::deploy::load_character;
use super::holding::{Owner, Ownership, Place};
use super::portal_state::PortalState;
use super::queue::Update;
use super::{Live, Persistence, SECOND, migration, without_nul};
use crate::character_record::StoredCharacter;
use crate::id::{CreatureId, InstanceId};

/// A character waits this long at a portal for its state to be durable.
const PORTAL_TICKS: u64 = 5 * SECOND;
/// Further offers that would have to wait for a read are refused.
const MAX_PENDING_OFFERS: usize = 16_384;

/// A transfer that waits for its write.
pub(super) struct PendingPortal {
    instance: InstanceId,
    handle: Handle,
    to: String,
    state: Vec<u8>,
    /// The sequence number of that write.
    sequence: i64,
    deadline: u64,
}

/// An offer that waits for its character's record to be read.
pub(super) struct PendingOffer {
    map: usize,
    offer: Box<Attachment>,
}

/// An offer for the map with the index `map`, and whether the store has anything against it.
pub(crate) struct JudgedOffer {
    pub map: usize,
    pub offer: Box<Attachment>,
    pub verdict: Result<(), String>,
}

/// The source.
impl Persistence {
    pub(super) fn save_for_portal(
        &mut self,
        (instance, id): (InstanceId, CreatureId),
        handle: Handle,
        to: String,
        mut character: StoredCharacter,
        live: &mut Live,
    ) {
        let key = self.characters[&(instance, id)].clone();
        let ownership = self.holdings[&key].ownership;
        let (Ownership::Held(epoch), false) = (ownership, self.is_store_down()) else {
            turn_back(instance, handle, live);
            return;
        };
        let place = Place { address: without_nul(&to), run: 0 };
        let contents = self.character_contents(&mut character, place);
        let Some(contents) = self.within_limit(&key, contents, live) else {
            turn_back(instance, handle, live);
            return;
        };
        let update =
            Update { change: Change::Put(contents), hold: Hold::Keep, is_online: Some(true) };
        let sequence = self.queue.write(&key, epoch, update, self.now);
        self.holdings.get_mut(&key).expect("it is held").ownership = Ownership::Leaving(epoch);
        let state = PortalState::encode(&character, &self.options.identity);
        let deadline = self.now + PORTAL_TICKS;
        self.portals.insert(key, PendingPortal { instance, handle, to, state, sequence, deadline });
    }

    /// A write is durable. If it was for a portal, the client may go.
    pub(super) fn open_portal(&mut self, key: &Key, sequence: i64, live: &mut Live) {
        if self.portals.get(key).is_some_and(|portal| portal.sequence <= sequence)
            && let Some(portal) = self.portals.remove(key)
            && let Some(here) = live.instances.instance(portal.instance)
        {
            here.registry.send_transfer(
                portal.handle,
                &portal.to,
                &portal.state,
                &mut here.dispatcher,
            );
        }
    }

    /// Turns back the character that waits at a portal for this record to be written, if one does.
    pub(super) fn close_portal(&mut self, key: &Key, live: &mut Live) {
        if let Some(portal) = self.portals.remove(key) {
            turn_back(portal.instance, portal.handle, live);
        }
    }

    pub(super) fn turn_back_late_portals(&mut self, live: &mut Live) {
        for (_, portal) in self.portals.extract_if(.., |_, portal| self.now >= portal.deadline) {
            turn_back(portal.instance, portal.handle, live);
        }
        self.take_notices(live);
    }

    /// Has the gateway transfer a client to the instance that it is in, where it logs in again.
    pub(super) fn send_switch(&mut self, instance: InstanceId, handle: Handle, live: &mut Live) {
        let entry = live.instances.get(instance).expect("an instance outlives its notices");
        let state = PortalState::encode_switch(&self.options.identity);
        entry.instance.dispatcher.commands.transfer(handle, &entry.address, &state);
    }

    /// The record says that the character is elsewhere, so it is written again at once.
    pub(super) fn note_stayed(&mut self, instance: InstanceId, id: CreatureId) {
        // The character may have left in the meantime.
        let Some(key) = self.characters.get(&(instance, id)).cloned() else { return };
        self.portals.remove(&key);
        let holding = self.holdings.get_mut(&key).expect("a character's record is held");
        if let Ownership::Leaving(epoch) = holding.ownership {
            holding.ownership = Ownership::Held(epoch);
            self.plan_save(&key, self.now);
        }
    }
}

fn turn_back(instance: InstanceId, handle: Handle, live: &mut Live) {
    if let Some(here) = live.instances.instance(instance) {
        here.registry.note_transfer_failed(handle, &mut here.dispatcher);
    }
}

/// The target.
impl Persistence {
    /// Judges an offer, at once or when its record has been read. See [`Self::take_judged_offers`].
    pub fn judge_offer(&mut self, map: usize, offer: Box<Attachment>, live: &mut Live) {
        let verdict = match self.check_state(&offer, live) {
            Ok(Some(key)) if self.offers.len() < MAX_PENDING_OFFERS => {
                self.offers.insert(self.queue.read(key), PendingOffer { map, offer });
                return;
            }
            Ok(Some(_)) => Err("too many transfers wait for the map's store".into()),
            Ok(None) => Ok(()),
            Err(cause) => Err(cause),
        };
        self.judged_offers.push(JudgedOffer { map, offer, verdict });
    }

    /// Checks what an offer carries, and returns the key of its record if the offer cannot be judged
    /// without reading that record.
    fn check_state(&mut self, offer: &Attachment, live: &mut Live) -> Result<Option<Key>, String> {
        if !self.phase.may_claim() {
            return Err("the map is stopping".into());
        }
        if self.is_store_down() {
            return Err("the map's store is down".into());
        }
        let state = PortalState::read(&offer.state)?;
        let key = state.key(&offer.user)?;
        if let Some(stamp) = &state.stamp {
            stamp.check(&self.options.identity).inspect_err(|cause| self.report_refusal(cause))?;
        }
        let owner = self.holdings.get(&key).map(|holding| &holding.owner);
        if state.is_switch() || (state.is_rejoin() && matches!(owner, Some(Owner::Character(..)))) {
            return Ok(None);
        }
        if state.is_whole() {
            check_loads(state.record, live)?;
        }
        Ok((state.stamp.is_none() || !state.is_whole()).then_some(key))
    }

    pub(super) fn judge_pending_offer(&mut self, number: u64, stored: Read, live: &mut Live) {
        let Some(PendingOffer { map, offer }) = self.offers.remove(&number) else { return };
        let has_stamp = PortalState::read(&offer.state).is_ok_and(|state| state.stamp.is_some());
        let verdict = match stored {
            _ if !self.phase.may_claim() => Err("the map is stopping".into()),
            Read::Failed(_) => Err("the stored character cannot be read".into()),
            Read::Contents(contents) if has_stamp => check_loads(&contents.bytes, live),
            _ if !has_stamp && migration::is_from_this_store(&offer.state, &stored) => Ok(()),
            _ => {
                let cause = "this map's store does not have what the source has written, so the \
                    character would be rolled back; give both maps the same `store` and `realm`";
                self.report_refusal(cause);
                Err(cause.into())
            }
        };
        self.judged_offers.push(JudgedOffer { map, offer, verdict });
    }

    fn report_refusal(&mut self, cause: &str) {
        self.report(format!("a portal to this map was refused: {cause}"));
    }

    pub fn cancel_offer(&mut self, map: usize, handle: Handle) {
        self.offers.retain(|_, pending| (pending.map, pending.offer.handle) != (map, handle));
    }

    pub fn take_judged_offers(&mut self) -> Vec<JudgedOffer> {
        std::mem::take(&mut self.judged_offers)
    }
}

fn check_loads(record: &[u8], live: &mut Live) -> Result<(), String> {
    let loaded = load_character(record, live.host);
    loaded.map(drop).map_err(|error| format!("unusable character: {error}"))
}
