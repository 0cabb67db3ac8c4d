//! A login whose character is still in a world on another map.
//!
//! Claiming that record would remove the character from its fight, only to restore it a moment later. So the
//! client is first sent to that map, once, where it takes the creature over as it stands. If that fails for
//! any reason, the login claims the record like any other.

use fangate_backend::Handle;
use fangate_map_records::{Change, Filter, Found, IfHeld, Key, Search};

use super::holding::{Login, Owner};
use super::portal_state::PortalState;
use super::{Live, Persistence};
use crate::id::InstanceId;
use crate::lookups::LookupError;

/// How many of a user's characters are searched. A login for any further one claims its record without
/// looking where the character is.
pub(super) const MAX_CHARACTERS: usize = 256;

impl Persistence {
    /// The address of a character that this process has in an instance other than `login`'s.
    pub(super) fn other_address(&self, key: &Key, login: &Login, live: &Live) -> Option<String> {
        match self.holdings.get(key)?.owner {
            Owner::Character(instance, _) if instance != login.instance => {
                Some(live.instances.peek(instance)?.address.clone())
            }
            _ => None,
        }
    }

    /// Handles a passive claim that has found its record held by another process. If the claim is a
    /// login's, the store is asked where that character is.
    pub(super) fn note_held(&mut self, key: &Key, live: &mut Live) {
        match self.holdings.get(key).map(|holding| &holding.owner) {
            Some(Owner::Login(_)) => {
                let filter = Filter::User(key.user.to_string());
                self.queue.search(Search { filter, after: None, limit: MAX_CHARACTERS });
            }
            Some(Owner::Job(_)) => self.cancel_job(key, LookupError::InUse, live),
            _ => {}
        }
    }

    /// Takes the places of a user's characters.
    pub(super) fn take_places(&mut self, user: &str, found: &[Found], live: &mut Live) {
        let first = Key { user: user.into(), name: "".into() };
        let of_user = self.holdings.range(first..).take_while(|(key, _)| *key.user == *user);
        let mut looking = Vec::new();
        for (key, holding) in of_user {
            if let Owner::Login(login) = &holding.owner
                && self.queue.is_passive_claim(key)
            {
                looking.push((key.clone(), login.instance));
            }
        }
        for (key, instance) in looking {
            let here = live.instances.peek(instance).map(|entry| &entry.address);
            let record = found.iter().find(|record| record.key == key && record.holder.is_some());
            match record.filter(|record| Some(&record.place) != here) {
                Some(record) => {
                    let Owner::Login(login) = self.release(&key, Change::Keep, None) else {
                        unreachable!("it was just found to be a login's");
                    };
                    self.send_to_rejoin(key, login, &record.place, live);
                }
                None => self.queue.change_claim(&key, IfHeld::Ask, self.now),
            }
        }
    }

    pub(super) fn send_to_rejoin(
        &mut self,
        key: Key,
        login: Box<Login>,
        to: &str,
        live: &mut Live,
    ) {
        let Some(here) = live.instances.instance(login.instance) else { return };
        let state = PortalState::encode_rejoin(&key.name, &self.options.identity);
        here.dispatcher.commands.transfer(login.handle, to, &state);
        live.host.stats.redirects += 1;
        let since = self.now;
        self.rejoins.insert((login.instance, login.handle), Rejoin { key, login, since });
    }

    /// The transfer has failed, so the login claims its record.
    pub(super) fn give_up_rejoin(&mut self, instance: InstanceId, handle: Handle, live: &mut Live) {
        if let Some(Rejoin { key, mut login, .. }) = self.rejoins.remove(&(instance, handle)) {
            login.may_rejoin = false;
            self.queue_login(key, login, live);
        }
    }

    /// Forgets the logins whose clients have gone on, and gives up on those that no gateway answers.
    pub(super) fn advance_rejoins(&mut self, live: &mut Live) {
        self.rejoins.retain(|(instance, handle), _| {
            live.instances
                .peek(*instance)
                .is_some_and(|it| it.instance.registry.is_waiting(*handle))
        });
        let is_late = |rejoin: &Rejoin| self.now >= rejoin.since + super::logins::UNANSWERED_TICKS;
        let late = self.rejoins.iter().filter(|(_, rejoin)| is_late(rejoin));
        for (instance, handle) in Vec::from_iter(late.map(|(place, _)| *place)) {
            self.give_up_rejoin(instance, handle, live);
        }
    }
}

/// A login that waits for the outcome of its transfer, and holds no record.
pub(super) struct Rejoin {
    key: Key,
    login: Box<Login>,
    since: u64,
}
