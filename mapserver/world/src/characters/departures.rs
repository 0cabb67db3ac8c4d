//! When a character leaves the map, and what the rules are told of why.

use std::sync::Arc;

use fangate_backend::{Handle, Origin, Reason};

use super::selection::refuse_switch;
use super::{CharacterRegistry, Lingering, Notice, PresenceChange, TransferState, kick};
use crate::character_record::StoredCharacter;
use crate::content::ticks;
use crate::id::CreatureId;
use crate::newcomer::Newcomer;
use crate::presence::Departure;
use crate::scheduling::dispatcher::Dispatcher;
use crate::task::kinds::PlayerTask;

/// Which characters log out when a process ends. The others stay online in the store, for whichever
/// process has the map next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Logouts {
    /// Every character logs out, since the process stops and nobody has asked for its maps.
    All,
    /// Only characters whose clients have hung up log out, since the others follow the map to its next
    /// process.
    OfGoneClients,
    /// No character logs out, since the process cannot be sure that it still owns them.
    None,
}

impl CharacterRegistry {
    /// Starts a portal's transfer for a frozen character. If the client has gone since the character
    /// froze, the detach has already unfrozen it, and nothing is left to do.
    pub fn start_transfer(
        &mut self,
        handle: Handle,
        to: String,
        character: Box<StoredCharacter>,
        dispatcher: &mut Dispatcher,
    ) {
        let Some(client) = self.clients.get_mut(&handle) else { return };
        if self.is_stopping || client.transfer == TransferState::Switch {
            dispatcher.stats.transfers_failed += 1;
            dispatcher.post(client.id, PlayerTask::TransferFailed);
            return;
        }
        client.transfer = TransferState::Portal;
        self.notices.push(Notice::Leaving { id: client.id, handle, to, character });
    }

    /// Asks the gateway for a transfer, now that the frozen character's state is durable.
    pub fn send_transfer(
        &mut self,
        handle: Handle,
        to: &str,
        state: &[u8],
        dispatcher: &mut Dispatcher,
    ) {
        if self.clients.get(&handle).is_some_and(|client| client.transfer == TransferState::Portal)
        {
            dispatcher.commands.transfer(handle, to, state);
        }
    }

    pub fn note_transfer_failed(&mut self, handle: Handle, dispatcher: &mut Dispatcher) {
        let Some(client) = self.clients.get_mut(&handle) else {
            self.notices.push(Notice::RedirectFailed(handle));
            return;
        };
        if std::mem::replace(&mut client.transfer, TransferState::Idle) == TransferState::Switch {
            refuse_switch(handle, dispatcher);
            return;
        }
        self.notices.push(Notice::Stayed(client.id));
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
        self.waiting.forget(handle);
        let Some(client) = self.clients.remove(&handle) else { return };
        dispatcher.post(client.id, PlayerTask::Detach);
        if client.transfer == TransferState::Switch {
            self.cut_linger_short(client.id, &client.user);
        } else if reason == Reason::TRANSFERRED {
            dispatcher.stats.transfers_out += 1;
            self.dismiss(&client.user, Departure::Transfer, dispatcher);
        } else if client.transfer == TransferState::Portal && origin != Origin::Gateway {
            // The gateway may have made the transfer without this map hearing of it, and the record
            // already places the character on the target map.
            self.dismiss(&client.user, Departure::Discarded, dispatcher);
        } else {
            if client.transfer == TransferState::Portal {
                self.notices.push(Notice::Stayed(client.id));
            }
            self.lingering.push_back(Lingering {
                user: client.user,
                handle,
                until: dispatcher.stats.ticks + u64::from(ticks(self.shared.env.settings.linger)),
                has_hung_up: origin == Origin::Gateway && reason != Reason::REPLACED,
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
        self.presence_changes.push(PresenceChange::Left(user));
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

    /// Removes a character whose record is wanted elsewhere, unless it is on its way out already.
    pub fn evict(
        &mut self,
        user: &str,
        id: CreatureId,
        departure: Departure,
        dispatcher: &mut Dispatcher,
    ) {
        let Some(character) = self.characters.get(user).filter(|it| it.id == id) else { return };
        if self.clients.remove(&character.handle).is_some() {
            // After a transfer the handle is dead, and the gateway ignores this.
            dispatcher.commands.kick(character.handle, Reason::REPLACED, "");
            dispatcher.post(id, PlayerTask::Detach);
        }
        dispatcher.stats.transfers_out += u64::from(departure == Departure::Transfer);
        self.dismiss(user, departure, dispatcher);
    }

    /// Creates a stored character's creature only so that the rules see it log out. The creature is
    /// removed in the tick in which it is created, so no client sees it. Returns `None` if there is no
    /// room.
    pub fn log_out_absent(
        &mut self,
        user: &Arc<str>,
        newcomer: Newcomer,
        dispatcher: &mut Dispatcher,
    ) -> Option<CreatureId> {
        let id = self.create(user, newcomer, dispatcher)?;
        dispatcher.stats.logouts += 1;
        dispatcher.post(id, PlayerTask::Depart(Departure::Logout));
        Some(id)
    }

    /// Logs out the characters whose `linger` has ended.
    pub fn end_lingering(&mut self, dispatcher: &mut Dispatcher) {
        let now = dispatcher.stats.ticks;
        while let Some(entry) = self.lingering.pop_front_if(|entry| entry.until <= now) {
            self.dismiss_lingering(&entry, Departure::Logout, dispatcher);
        }
    }

    pub fn begin_stop(&mut self) {
        self.is_stopping = true;
    }

    pub fn has_undecided_transfers(&self) -> bool {
        !self.expected.is_empty()
            || self.clients.values().any(|client| client.transfer == TransferState::Portal)
    }

    pub fn dismiss_all(&mut self, logouts: Logouts, dispatcher: &mut Dispatcher) {
        let departure = |logs_out| if logs_out { Departure::Logout } else { Departure::Discarded };
        self.forget_waiting_logins();
        self.expected.clear();
        for client in std::mem::take(&mut self.clients).into_values() {
            dispatcher.post(client.id, PlayerTask::Detach);
            let logs_out = logouts == Logouts::All && client.transfer != TransferState::Portal;
            self.dismiss(&client.user, departure(logs_out), dispatcher);
        }
        for entry in std::mem::take(&mut self.lingering) {
            let logs_out = match logouts {
                Logouts::All => true,
                Logouts::OfGoneClients => entry.has_hung_up,
                Logouts::None => false,
            };
            self.dismiss_lingering(&entry, departure(logs_out), dispatcher);
        }
    }

    fn dismiss_lingering(
        &mut self,
        entry: &Lingering,
        departure: Departure,
        dispatcher: &mut Dispatcher,
    ) {
        let character = self.characters.get(&entry.user);
        let was_taken_over = character.is_none_or(|character| character.handle != entry.handle);
        if !was_taken_over {
            self.dismiss(&entry.user, departure, dispatcher);
        }
    }
}
