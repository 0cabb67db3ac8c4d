//! When a character leaves the map, and whether the rules may store it.

use fangate_backend::{Handle, Origin, Reason};

use super::stored::Notice;
use super::succession::{CATCH_UP_TICKS, LinkEnd, Outdated};
use super::{Character, CharacterRegistry, Lingering, kick};
use crate::content::ticks;
use crate::id::CreatureId;
use crate::presence::Departure;
use crate::scheduling::dispatcher::Dispatcher;
use crate::task::kinds::PlayerTask;

impl CharacterRegistry {
    /// If the client has gone since its character froze, the detach has thawed it again.
    pub fn start_transfer(
        &mut self,
        handle: Handle,
        to: &str,
        state: &[u8],
        dispatcher: &mut Dispatcher,
    ) {
        let Some(client) = self.clients.get_mut(&handle) else { return };
        if self.is_stopping {
            dispatcher.stats.transfers_failed += 1;
            dispatcher.post(client.id, PlayerTask::TransferFailed);
            return;
        }
        client.transferring = true;
        if self.shared.env.has_store {
            self.notices.push(Notice::Leaving {
                id: client.id,
                handle,
                to: to.into(),
                state: state.into(),
            });
        } else {
            dispatcher.commands.transfer(handle, to, state);
        }
    }

    pub fn note_transfer_failed(&mut self, handle: Handle, dispatcher: &mut Dispatcher) {
        let Some(client) = self.clients.get_mut(&handle) else {
            return self.note_redirect_failed(handle, dispatcher);
        };
        client.transferring = false;
        if self.shared.env.has_store {
            self.notices.push(Notice::Stayed(client.id));
        }
        dispatcher.stats.transfers_failed += 1;
        dispatcher.post(client.id, PlayerTask::TransferFailed);
    }

    pub(super) fn detach(
        &mut self,
        handle: Handle,
        reason: Reason,
        origin: Origin,
        dispatcher: &mut Dispatcher,
    ) {
        let now = dispatcher.stats.ticks;
        if reason == Reason::LINK_LOST && origin == Origin::Sdk {
            self.succession.note_link_lost(handle.link(), now);
        }
        self.waiting.forget(handle);
        let Some(client) = self.clients.remove(&handle) else { return };
        dispatcher.post(client.id, PlayerTask::Detach);
        let has_stayed =
            client.transferring && origin == Origin::Gateway && reason != Reason::TRANSFERRED;
        if has_stayed && self.shared.env.has_store {
            self.notices.push(Notice::Stayed(client.id));
        }
        let has_successor = self.succession.has_successor();
        let has_just_logged_out = origin == Origin::Gateway
            && reason != Reason::REPLACED
            && !self.succession.is_catching_up(now);
        if reason == Reason::TRANSFERRED {
            dispatcher.stats.transfers_out += 1;
            self.dismiss(&client.user, Departure::Transfer, dispatcher);
        } else if client.transferring && origin != Origin::Gateway {
            // The transfer may have happened unheard, and two copies are worse than none.
            self.dismiss(&client.user, Departure::Discarded, dispatcher);
        } else if has_successor && has_just_logged_out {
            // While it lingered, its user could log in to the successor through another gateway.
            self.dismiss(&client.user, Departure::Logout, dispatcher);
        } else {
            self.lingering.push_back(Lingering {
                user: client.user,
                handle,
                until: now + u64::from(ticks(self.shared.env.settings.linger)),
                is_outdated: has_successor,
            });
        }
    }

    pub(super) fn dismiss(
        &mut self,
        user: &str,
        departure: Departure,
        dispatcher: &mut Dispatcher,
    ) {
        let Some((user, character)) = self.characters.remove_entry(user) else { return };
        self.note_presence(&user, false);
        match departure {
            Departure::Logout => dispatcher.stats.logouts += 1,
            Departure::Discarded => dispatcher.stats.discards += 1,
            Departure::Transfer => {}
        }
        dispatcher.post(character.id, PlayerTask::Depart(departure));
    }

    /// Removes a character whose rules have panicked, and kicks its client.
    pub fn expel(&mut self, id: CreatureId, user: &str, dispatcher: &mut Dispatcher) {
        let Some(character) = self.characters.get(user).filter(|it| it.id == id) else { return };
        if self.clients.remove(&character.handle).is_some() {
            kick(character.handle, "the game's rules failed", dispatcher);
            dispatcher.post(id, PlayerTask::Detach);
        }
        self.dismiss(user, Departure::Discarded, dispatcher);
    }

    pub fn note_lost_ticks(&mut self, ticks: u32, dispatcher: &Dispatcher) {
        self.succession.note_lost_ticks(ticks, dispatcher.stats.ticks);
    }

    pub(super) fn note_link_down(&mut self, end: &LinkEnd, dispatcher: &mut Dispatcher) {
        let outdated = self.succession.note_link_down(end, dispatcher.stats.ticks);
        let is_outdated = |entry: &&Lingering| {
            self.character_of(entry).is_some_and(|character| match outdated {
                Outdated::None => false,
                Outdated::OfThisGateway => character.gateway.as_deref() == Some(end.gateway),
                Outdated::All => true,
            })
        };
        let entries = self.overdue.iter().chain(&self.lingering).filter(is_outdated);
        let users: Vec<_> = entries.map(|entry| entry.user.clone()).collect();
        for user in users {
            self.dismiss(&user, Departure::Discarded, dispatcher);
        }
    }

    pub fn end_lingering(&mut self, dispatcher: &mut Dispatcher) {
        let now = dispatcher.stats.ticks;
        while let Some(entry) = self.lingering.pop_front_if(|entry| entry.until <= now) {
            self.overdue.push(entry);
        }
        for entry in std::mem::take(&mut self.overdue) {
            if self.character_of(&entry).is_none() {
                continue;
            }
            // The second bound lets characters leave a map that stalls again and again.
            let may_miss_news =
                self.succession.is_catching_up(now) && now < entry.until + CATCH_UP_TICKS;
            match self.departure_of(&entry, now) {
                Some(departure) if !may_miss_news => {
                    self.dismiss(&entry.user, departure, dispatcher)
                }
                Some(_) | None => self.overdue.push(entry),
            }
        }
    }

    pub fn begin_stop(&mut self) {
        self.is_stopping = true;
    }

    pub fn is_ready_to_stop(&self, dispatcher: &Dispatcher) -> bool {
        let now = dispatcher.stats.ticks;
        let is_known = |character: &Character| {
            !self.succession.is_catching_up(now)
                && self.succession.departure(character.gateway.as_deref(), now).is_some()
        };
        !self.has_undecided_transfers() && self.characters.values().all(is_known)
    }

    pub fn has_undecided_transfers(&self) -> bool {
        !self.expected.is_empty() || self.clients.values().any(|client| client.transferring)
    }

    pub fn dismiss_all(&mut self, dispatcher: &mut Dispatcher) {
        self.refuse_waiting_logins(dispatcher);
        for client in std::mem::take(&mut self.clients).into_values() {
            dispatcher.post(client.id, PlayerTask::Detach);
            let departure =
                if client.transferring { Departure::Discarded } else { Departure::Logout };
            self.dismiss(&client.user, departure, dispatcher);
        }
        self.overdue.extend(self.lingering.drain(..));
        for entry in std::mem::take(&mut self.overdue) {
            if self.character_of(&entry).is_some() {
                let departure = self.departure_of(&entry, dispatcher.stats.ticks);
                self.dismiss(&entry.user, departure.unwrap_or(Departure::Discarded), dispatcher);
            }
        }
    }

    /// `None` if the entry is void.
    fn character_of(&self, entry: &Lingering) -> Option<&Character> {
        self.characters.get(&entry.user).filter(|character| character.handle == entry.handle)
    }

    /// `None` while the links may yet tell.
    fn departure_of(&self, entry: &Lingering, now: u64) -> Option<Departure> {
        if entry.is_outdated {
            return Some(Departure::Discarded);
        }
        self.succession.departure(self.character_of(entry)?.gateway.as_deref(), now)
    }
}
