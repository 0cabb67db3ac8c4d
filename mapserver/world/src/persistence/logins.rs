//! A login's way to its character: it claims the record, goes to the map that the record names, and enters
//! here if that is this map, or if that map does not take it in time.

use std::sync::Arc;

use fangate_backend::Handle;
use fangate_map_records::{Contents, IfHeld, Key};

use super::deploy::load_character;
use super::holding::{Login, Owner, Ownership, Place, Redirect};
use super::portal_state::PortalState;
use super::{Live, Persistence, SECOND, ticks_of};
use crate::character_record::{RecordError, StoredCharacter};
use crate::characters::LoginSource;
use crate::id::{CreatureId, InstanceId};
use crate::instance::table::Entry;
use crate::mail::Address;
use crate::newcomer::Newcomer;
use crate::presence::{Arrival, Departure};
use crate::rule_limits::MAX_KEY_BYTES;
use crate::task::kinds::Departed;

const REDIRECT_RETRY_TICKS: u64 = SECOND / 2;
/// A gateway answers a transfer within its `transfer_timeout`. But a transfer to an address that no link
/// can carry is never sent, and so never answered. A login stops waiting for the answer after this long.
pub(super) const UNANSWERED_TICKS: u64 = 30 * SECOND;

/// The key of a user's character, or why the store cannot have one.
pub(super) fn character_key(user: &str, character: &str) -> Result<Key, String> {
    let has_nul = user.contains('\0') || character.contains('\0');
    if has_nul || user.is_empty() || character.len() > MAX_KEY_BYTES {
        return Err("the store cannot hold a character of this name".into());
    }
    Ok(Key { user: user.into(), name: character.into() })
}

impl Place {
    pub fn of(entry: &Entry) -> Self {
        Self { address: entry.address.clone(), run: entry.run.unwrap_or_default() }
    }
}

impl Persistence {
    pub(super) fn start_login(
        &mut self,
        instance: InstanceId,
        handle: Handle,
        user: Arc<str>,
        source: LoginSource,
        live: &mut Live,
    ) {
        let Some(here) = live.instances.instance(instance) else { return };
        let key = match &source {
            LoginSource::Login { character, .. } => character_key(&user, character),
            LoginSource::Transfer(state) => PortalState::read(state).and_then(|it| it.key(&user)),
        };
        let key = match key {
            Ok(key) => key,
            Err(cause) => {
                here.registry.refuse_login(handle, &cause, &mut here.dispatcher);
                return;
            }
        };
        let may_rejoin = matches!(source, LoginSource::Login { is_new_session: true, .. });
        let redirect = Redirect::NotTried;
        let login = Login { instance, handle, source, stored: None, redirect, may_rejoin };
        self.queue_login(key, Box::new(login), live);
    }

    /// Claims a login's record, at once or when this process has released it.
    pub(super) fn queue_login(&mut self, key: Key, login: Box<Login>, live: &mut Live) {
        let entry = live.instances.peek(login.instance);
        let is_waiting = entry.is_some_and(|it| it.instance.registry.is_waiting(login.handle));
        if !is_waiting || !self.phase.may_claim() {
            return;
        }
        if let Some(address) = self.other_address(&key, &login, live).filter(|_| login.may_rejoin) {
            self.send_to_rejoin(key, login, &address, live);
            return;
        }
        let Some(holding) = self.holdings.get_mut(&key) else {
            self.claim_for_login(key, login);
            return;
        };
        if let Some(older) = holding.next_login.replace(login) {
            close_as_replaced(&older, live);
        }
        self.start_release(&key, live);
    }

    pub(super) fn claim_for_login(&mut self, key: Key, login: Box<Login>) {
        self.logins.insert((login.instance, login.handle), key.clone());
        let if_held = if login.may_rejoin { IfHeld::Wait } else { IfHeld::Ask };
        self.claim(key, Owner::Login(login), if_held);
    }

    fn login_of(&mut self, key: &Key) -> &mut Login {
        match self.holdings.get_mut(key).map(|holding| &mut holding.owner) {
            Some(Owner::Login(login)) => login,
            _ => panic!("{key} is not held for a login"),
        }
    }

    /// Closes the client that waits for this record, since a newer login wants it.
    pub(super) fn replace_login(&mut self, key: &Key, live: &mut Live) {
        close_as_replaced(self.login_of(key), live);
        self.release_unchanged(key);
    }

    pub(super) fn refuse_login(&mut self, key: &Key, detail: &str, live: &mut Live) {
        let login = self.login_of(key);
        if let Some(here) = live.instances.instance(login.instance) {
            here.registry.refuse_login(login.handle, detail, &mut here.dispatcher);
        }
        self.release_unchanged(key);
    }

    pub(super) fn advance_logins(&mut self, live: &mut Live) {
        for key in Vec::from_iter(self.logins.values().cloned()) {
            self.advance_login(&key, live);
        }
    }

    /// Takes a login as far as it can go now.
    pub(super) fn advance_login(&mut self, key: &Key, live: &mut Live) {
        let is_granted = self.holdings[key].ownership != Ownership::Claiming;
        let login = self.login_of(key);
        let entry = live.instances.peek(login.instance);
        let Some(entry) = entry.filter(|it| it.instance.registry.is_waiting(login.handle)) else {
            // The login's client has gone, or has moved to the map that has its character.
            self.release_unchanged(key);
            return;
        };
        if !is_granted {
            return;
        }
        let is_elsewhere = login.stored.as_ref().is_some_and(|it| it.place != entry.address);
        // A client that another map has sent is never sent on, so two maps cannot pass it back and forth.
        let may_redirect = matches!(login.source, LoginSource::Login { .. })
            && login.redirect != Redirect::GivenUp;
        let outcome = if is_elsewhere && may_redirect {
            self.redirect(key, live)
        } else if entry.run.is_some() && entry.instance.registry.find(&key.user).is_none() {
            self.admit(key, live)
        } else {
            Ok(())
        };
        if let Err(error) = outcome {
            self.report_unusable(key, &format!("cannot be read: {error}"), live);
            self.refuse_login(key, &format!("the stored character cannot be read: {error}"), live);
        }
    }

    /// Asks the gateway to send a login to the map that has its character, if that is due.
    fn redirect(&mut self, key: &Key, live: &mut Live) -> Result<(), RecordError> {
        let now = self.now;
        let wait = ticks_of(self.settings.absent_map_wait);
        let identity = self.options.identity.clone();
        let login = self.login_of(key);
        let until = match login.redirect {
            Redirect::NotTried => {
                live.host.stats.redirects += 1;
                now + wait
            }
            Redirect::Failed { until, retry_at } if now >= retry_at => until,
            Redirect::Asked { until } if now >= until + UNANSWERED_TICKS => {
                login.redirect = Redirect::GivenUp;
                return Ok(());
            }
            _ => return Ok(()),
        };
        let stored = login.stored.as_ref().expect("only a stored character is elsewhere");
        let mut character = StoredCharacter::read(&stored.bytes)?;
        character.set_character(&key.name);
        let here = live.instances.instance(login.instance).expect("the login waits in it");
        let state = PortalState::encode(&character, &identity);
        here.dispatcher.commands.transfer(login.handle, &stored.place, &state);
        login.redirect = Redirect::Asked { until };
        Ok(())
    }

    pub(super) fn note_redirect_failed(&mut self, instance: InstanceId, handle: Handle) {
        let Some(key) = self.logins.get(&(instance, handle)).cloned() else { return };
        let now = self.now;
        let login = self.login_of(&key);
        if let Redirect::Asked { until } = login.redirect {
            let retry_at = now + REDIRECT_RETRY_TICKS;
            login.redirect =
                if now < until { Redirect::Failed { until, retry_at } } else { Redirect::GivenUp };
        }
    }

    /// Gives a login its creature.
    fn admit(&mut self, key: &Key, live: &mut Live) -> Result<(), RecordError> {
        let login = self.login_of(key);
        let (instance, handle) = (login.instance, login.handle);
        let stored = login.stored.take();
        let source = std::mem::replace(&mut login.source, LoginSource::Transfer(Vec::new()));
        let address = &live.instances.peek(instance).expect("the login waits in it").address;
        let is_stored_here = stored.as_ref().is_some_and(|stored| stored.place == *address);
        let (mut newcomer, mut arrival) = match (stored, source) {
            (None, LoginSource::Login { newcomer, .. }) => {
                (*newcomer.ok_or(RecordError::Gone)?, Arrival::Login)
            }
            (Some(stored), LoginSource::Login { .. }) => {
                (self.restore(&stored, instance, live)?, Arrival::Restored)
            }
            (None, LoginSource::Transfer(state))
                if PortalState::read(&state).is_ok_and(|it| it.stamp.is_some()) =>
            {
                return Err(RecordError::Gone);
            }
            (stored, LoginSource::Transfer(state)) => {
                // Only a map that has no store sends a character which this store has never seen.
                let carried = || Contents { place: address.clone(), bytes: state };
                self.restore_transferred(&stored.unwrap_or_else(carried), instance, live)?
            }
        };
        if newcomer.restored.is_none() {
            // The character is new, or was made on the selection screen and has not been played since.
            arrival = Arrival::Login;
        }
        newcomer.character = key.name.clone();
        let here = live.instances.instance(instance).expect("the login waits in it");
        let Some(id) = here.registry.admit(handle, newcomer, arrival, &mut here.dispatcher) else {
            self.release_unchanged(key);
            return Ok(());
        };
        self.logins.remove(&(instance, handle));
        self.note_created(key, instance, id);
        self.plan_first_save(key);
        // The record says where a character is, so it must not go on naming another map, or none.
        self.note_entered(key, !is_stored_here || arrival == Arrival::Login);
        Ok(())
    }

    pub(super) fn note_created(&mut self, key: &Key, instance: InstanceId, id: CreatureId) {
        self.holdings.get_mut(key).expect("it is held").owner = Owner::Character(instance, id);
        self.characters.insert((instance, id), key.clone());
    }

    /// Restores a character whose client was transferred here. A character that came through a portal has
    /// no saved spot, and arrives as a transfer. One whose login was redirected by another map is
    /// restored at its spot.
    fn restore_transferred(
        &self,
        stored: &Contents,
        instance: InstanceId,
        live: &mut Live,
    ) -> Result<(Newcomer, Arrival), RecordError> {
        let has_spot = StoredCharacter::read(&stored.bytes)?.continuity.spot.is_some();
        let arrival = if has_spot { Arrival::Restored } else { Arrival::Transfer };
        Ok((self.restore(stored, instance, live)?, arrival))
    }

    /// A stored character, as it enters an instance.
    pub(super) fn restore(
        &self,
        stored: &Contents,
        instance: InstanceId,
        live: &mut Live,
    ) -> Result<Newcomer, RecordError> {
        let host = &mut *live.host;
        let (character, state) = load_character(&stored.bytes, host)?;
        let entry = live.instances.peek(instance).expect("a character enters an open instance");
        let circumstances = character.circumstances;
        let milliseconds_away = match circumstances.saved_at_ms {
            0 => 0,
            saved_at => self.date_ms().saturating_sub(saved_at),
        };
        let ticks_away = milliseconds_away.saturating_mul(SECOND) / 1000;
        let content = &entry.instance.shared.env.content;
        let mut newcomer = Newcomer::from_stored(character, state, content, ticks_away);
        if stored.place != entry.address {
            newcomer.spot = None;
            newcomer.position = None;
        } else if entry.run != Some(circumstances.instance_run) {
            // The instance has been made anew, and whatever the character had cleared is back.
            newcomer.spot = None;
        }
        Ok(newcomer)
    }

    /// Removes a character whose record another login or process wants.
    pub(super) fn evict(
        &mut self,
        key: &Key,
        instance: InstanceId,
        id: CreatureId,
        live: &mut Live,
    ) {
        let is_leaving = matches!(self.holdings[key].ownership, Ownership::Leaving(_));
        let has_gone = is_leaving && !self.portals.contains_key(key);
        let departure = if has_gone { Departure::Transfer } else { Departure::Discarded };
        let here = live.instances.instance(instance).expect("an instance outlives its characters");
        here.registry.evict(&key.user, id, departure, &mut here.dispatcher);
    }

    pub(super) fn note_departed(
        &mut self,
        instance: InstanceId,
        departed: Box<Departed>,
        live: &mut Live,
    ) {
        let key = self.characters.remove(&(instance, departed.id)).expect("it has a record");
        self.lookups.end_watch(&Address::creature(instance, departed.id));
        let entry = live.instances.peek(instance).expect("an instance outlives its characters");
        let holding = self.holdings.get_mut(&key).expect("a character's record is held");
        holding.owner = Owner::Departed(departed, Place::of(entry));
        self.start_release(&key, live);
    }
}

fn close_as_replaced(login: &Login, live: &mut Live) {
    if let Some(here) = live.instances.instance(login.instance) {
        here.registry.replace_login(login.handle, &mut here.dispatcher);
    }
}
