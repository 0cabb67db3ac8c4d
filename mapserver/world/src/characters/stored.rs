//! The characters' side of the store: a login waits for its claim, and goes to the map that has its
//! character. The keeper of the store hears of that through [`Notice`]s, and calls back between ticks.

use fangate_backend::{Handle, Reason};
use fangate_map_messages::TICKS_PER_SECOND;

use super::admission::{WaitingLogin, refuse};
use super::{CharacterRegistry, kick};
use crate::character_record::{MAX_RULES_BYTES, Newcomer};
use crate::content::ticks;
use crate::id::CreatureId;
use crate::presence::{Arrival, Departure};
use crate::rule_limits::MAX_KEY_BYTES;
use crate::scheduling::dispatcher::Dispatcher;
use crate::storage::{Contents, Key};
use crate::task::kinds::{Parted, PlayerTask};

const REDIRECT_RETRY_TICKS: u64 = TICKS_PER_SECOND as u64 / 2;

/// What the keeper must hear of.
pub(crate) enum Notice {
    /// A login waits for this record.
    Claim(Key, Handle),
    /// It has become this creature.
    Seated(Key, CreatureId),
    /// A frozen character may go through a portal once its state is durable.
    Leaving {
        id: CreatureId,
        handle: Handle,
        to: String,
        state: Vec<u8>,
    },
    /// It has not gone after all.
    Stayed(CreatureId),
    Parted(Box<Parted>),
    /// For the log.
    Unreadable(Key, String),
}

/// A login that waits for the store, or for another map.
pub(super) struct Claimant {
    /// Who comes if nothing is stored. During a redirect it is the stored character.
    newcomer: Newcomer,
    arrival: Arrival,
    redirect: Option<Redirect>,
}

struct Redirect {
    contents: Contents,
    /// The tick from which a failure admits the character here.
    until: u64,
}

impl CharacterRegistry {
    pub(super) fn claim(
        &mut self,
        handle: Handle,
        mut login: WaitingLogin,
        newcomer: Newcomer,
        arrival: Arrival,
        dispatcher: &mut Dispatcher,
    ) {
        let key = Key { user: login.user.clone(), name: newcomer.character.clone() };
        if key.user.contains('\0') || key.name.contains('\0') || key.name.len() > MAX_KEY_BYTES {
            return refuse(handle, "the store cannot hold a character of this name", dispatcher);
        }
        login.claimant = Some(Box::new(Claimant { newcomer, arrival, redirect: None }));
        self.waiting.insert(handle, login);
        self.notices.push(Notice::Claim(key, handle));
    }

    pub fn is_waiting(&self, handle: Handle) -> bool {
        self.waiting.by_handle.contains_key(&handle)
    }

    /// The record that `handle` waits for is this process's. `here` is this world's address.
    pub fn take_record(
        &mut self,
        handle: Handle,
        contents: Option<Contents>,
        here: &str,
        dispatcher: &mut Dispatcher,
    ) {
        let Some(mut login) = self.waiting.take(handle) else { return };
        let claimant = login.claimant.as_mut().expect("only a claimant waits for a record");
        let Some(contents) = contents else { return self.admit(handle, login, dispatcher) };
        let character = claimant.newcomer.character.clone();
        let mut stored = match self.restore(&contents.bytes, dispatcher) {
            Ok(stored) => stored,
            Err(error) => {
                dispatcher.stats.unusable_records += 1;
                self.notices.push(Notice::Unreadable(
                    Key { user: login.user, name: character },
                    error.to_string(),
                ));
                return kick(
                    handle,
                    &format!("the stored character cannot be read: {error}"),
                    dispatcher,
                );
            }
        };
        stored.character = character;
        let was_sent_here = claimant.arrival == Arrival::Transfer;
        if !was_sent_here || stored.spot.is_some() {
            claimant.arrival = Arrival::Restored;
        }
        let is_elsewhere = contents.place != here;
        if is_elsewhere {
            stored.spot = None;
            stored.position = None;
        }
        claimant.newcomer = stored;
        // One that another map has sent is never sent on, so two maps cannot pass it back and forth.
        // A link that is sent too long a frame is closed.
        if !is_elsewhere || was_sent_here || contents.bytes.len() > 2 * MAX_RULES_BYTES {
            return self.admit(handle, login, dispatcher);
        }
        dispatcher.stats.redirects += 1;
        dispatcher.commands.transfer(handle, &contents.place, &contents.bytes);
        let until =
            dispatcher.stats.ticks + u64::from(ticks(self.shared.env.settings.absent_map_wait));
        claimant.redirect = Some(Redirect { contents, until });
        self.waiting.insert(handle, login);
    }

    fn admit(&mut self, handle: Handle, mut login: WaitingLogin, dispatcher: &mut Dispatcher) {
        let Claimant { newcomer, arrival, .. } =
            *login.claimant.take().expect("it has claimed its record");
        let key = Key { user: login.user.clone(), name: newcomer.character.clone() };
        let Some(id) = self.create(&login.user, newcomer, dispatcher) else {
            return kick(handle, "the map is full", dispatcher);
        };
        dispatcher.stats.restores += u64::from(arrival == Arrival::Restored);
        self.notices.push(Notice::Seated(key, id));
        self.seat_waiting(handle, login, id, arrival, dispatcher);
    }

    fn redirect_of(&self, handle: Handle) -> Option<&Redirect> {
        self.waiting.by_handle.get(&handle)?.claimant.as_ref()?.redirect.as_ref()
    }

    pub(super) fn note_redirect_failed(&mut self, handle: Handle, dispatcher: &mut Dispatcher) {
        let now = dispatcher.stats.ticks;
        let Some(redirect) = self.redirect_of(handle) else { return };
        if now < redirect.until {
            self.waiting.redirects.push_back((now + REDIRECT_RETRY_TICKS, handle));
        } else if let Some(login) = self.waiting.take(handle) {
            self.admit(handle, login, dispatcher);
        }
    }

    #[inline]
    pub(super) fn retry_redirects(&mut self, dispatcher: &mut Dispatcher) {
        let now = dispatcher.stats.ticks;
        while let Some((_, handle)) = self.waiting.redirects.pop_front_if(|(at, _)| *at <= now) {
            if let Some(Redirect { contents, .. }) = self.redirect_of(handle) {
                dispatcher.commands.transfer(handle, &contents.place, &contents.bytes);
            }
        }
    }

    /// The state of a frozen character is durable.
    pub fn send_transfer(
        &mut self,
        handle: Handle,
        to: &str,
        state: &[u8],
        dispatcher: &mut Dispatcher,
    ) {
        if self.clients.get(&handle).is_some_and(|client| client.transferring) {
            dispatcher.commands.transfer(handle, to, state);
        }
    }

    /// A newer login wants the record that `handle` waits for.
    pub fn turn_away(&mut self, handle: Handle, dispatcher: &mut Dispatcher) {
        if self.waiting.take(handle).is_some() {
            dispatcher.commands.kick(handle, Reason::REPLACED, "");
        }
    }

    /// Removes a character whose record is wanted elsewhere, unless it is on its way out already.
    pub fn evict(&mut self, user: &str, id: CreatureId, dispatcher: &mut Dispatcher) {
        let Some(character) = self.characters.get(user).filter(|it| it.id == id) else { return };
        let mut departure = Departure::Discarded;
        if let Some(client) = self.clients.remove(&character.handle) {
            // After a transfer the handle is dead, and this does nothing.
            dispatcher.commands.kick(character.handle, Reason::REPLACED, "");
            dispatcher.post(id, PlayerTask::Detach);
            if client.transferring {
                dispatcher.stats.transfers_out += 1;
                departure = Departure::Transfer;
            }
        }
        self.dismiss(user, departure, dispatcher);
    }
}
