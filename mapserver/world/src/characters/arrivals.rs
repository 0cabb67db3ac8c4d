//! How a client gets a character: a new one, one that is here, or one that it brings along.

use std::sync::Arc;

use fangate_backend::{Attachment, Cause, Origin, Reason};

use super::flood::MessageAllowance;
use super::{AttachedClient, Character, CharacterRegistry, kick};
use crate::character_record::{RecordError, RestoredCharacter};
use crate::id::CreatureId;
use crate::presence::{Arrival, Departure};
use crate::scheduling::dispatcher::Dispatcher;
use crate::task::birth::{Birth, Parent};
use crate::task::kinds::{NewClient, PlayerTask};

impl CharacterRegistry {
    pub(super) fn attach(&mut self, attachment: Attachment, dispatcher: &mut Dispatcher) {
        let Attachment { handle, user, data, cause, state, .. } = attachment;
        let user = Arc::<str>::from(user);
        self.expected.remove(&handle);
        // A token can lead two routes here. The character obeys only the later.
        if let Some(older) = self.characters.get(&user).map(|character| character.handle) {
            self.detach(older, Reason::REPLACED, Origin::Sdk, dispatcher);
        }
        let restored = if cause == Cause::Transfer { self.restore(&state).ok() } else { None };
        let Some((id, arrival)) = self.find_or_create(&user, restored, dispatcher) else {
            kick(handle, "the map is full", dispatcher);
            return;
        };
        dispatcher.post(id, PlayerTask::Attach(Box::new(NewClient { handle, arrival, data })));
        let gateway = self.succession.gateway_of(handle.link());
        self.characters.insert(user.clone(), Character { id, handle, gateway });
        let client = AttachedClient {
            id,
            user,
            allowance: MessageAllowance::new(dispatcher.stats.ticks + dispatcher.stats.ticks_lost),
            malformed: 0,
            kicked: false,
            transferring: false,
        };
        self.clients.insert(handle, client);
    }

    /// Accepts a transfer from another map and holds a place for it, or refuses it.
    pub(super) fn answer_offer(&mut self, offer: &Attachment, dispatcher: &mut Dispatcher) {
        let commands = &mut dispatcher.commands;
        if self.is_stopping {
            commands.refuse_transfer(offer.handle, "the map is stopping");
        } else if self.is_full() {
            commands.refuse_transfer(offer.handle, "the map is full");
        } else if let Err(error) = self.restore(&offer.state) {
            commands.refuse_transfer(offer.handle, &format!("unusable character: {error}"));
        } else {
            self.expected.insert(offer.handle);
            commands.accept_transfer(offer.handle);
        }
    }

    /// `None` if the map has no room.
    fn find_or_create(
        &mut self,
        user: &Arc<str>,
        restored: Option<RestoredCharacter>,
        dispatcher: &mut Dispatcher,
    ) -> Option<(CreatureId, Arrival)> {
        if restored.is_some() {
            dispatcher.stats.transfers_in += 1;
            self.dismiss(user, Departure::Discarded, dispatcher);
            Some((self.create(user, restored, dispatcher)?, Arrival::Transfer))
        } else if let Some(character) = self.characters.get(user) {
            Some((character.id, Arrival::Takeover))
        } else if self.is_full() {
            None
        } else {
            Some((self.create(user, None, dispatcher)?, Arrival::Login))
        }
    }

    fn create(
        &mut self,
        user: &Arc<str>,
        restored: Option<RestoredCharacter>,
        dispatcher: &mut Dispatcher,
    ) -> Option<CreatureId> {
        let faction = match restored.as_ref().and_then(|restored| restored.faction) {
            Some(faction) => Some(faction),
            None => self.take_next_team(),
        };
        let map = &self.shared.env.content.map;
        let position = match restored.as_ref().and_then(|restored| restored.arrival_point) {
            Some(point) => map.clamp(point.extend(0.0)),
            None => map.scatter(map.start, map.start_radius, &mut self.random),
        };
        let parent = Parent::User(user.clone(), restored.map(Box::new));
        let mut birth = Birth::new(map.player, position, 0.0, parent);
        birth.faction = faction;
        dispatcher.create(Box::new(birth))
    }

    /// `None` if the map has no teams.
    fn take_next_team(&mut self) -> Option<u8> {
        let teams = &self.shared.env.content.map.teams;
        let turn = self.next_team.checked_rem(teams.len())?;
        self.next_team += 1;
        Some(teams[turn])
    }

    fn restore(&self, state: &[u8]) -> Result<RestoredCharacter, RecordError> {
        let load_rules_state = |bytes: &[u8]| self.shared.rules.load(bytes);
        RestoredCharacter::decode(state, &self.shared.env.content, load_rules_state)
    }

    fn is_full(&self) -> bool {
        self.characters.len() + self.expected.len() >= self.shared.env.settings.max_players as usize
    }
}
