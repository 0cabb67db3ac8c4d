//! How a client gets a character: a new one, one that is here, or one that it brings along.

use std::sync::Arc;

use fangate_backend::{Attachment, Cause, Handle, Origin, Reason};

use super::admission::WaitingLogin;
use super::flood::MessageAllowance;
use super::{AttachedClient, Character, CharacterRegistry, kick};
use crate::character_record::{Newcomer, RecordError};
use crate::id::CreatureId;
use crate::presence::{Arrival, Departure};
use crate::rules::erased::catch_panic;
use crate::scheduling::dispatcher::Dispatcher;
use crate::task::birth::{Birth, Parent};
use crate::task::kinds::{NewClient, PlayerTask};

impl CharacterRegistry {
    pub(super) fn attach(&mut self, attachment: Attachment, dispatcher: &mut Dispatcher) {
        let handle = attachment.handle;
        let user = Arc::<str>::from(&*attachment.user);
        self.expected.remove(&handle);
        // A token can lead two routes here. The character obeys only the later.
        self.waiting.forget_user(&user);
        if let Some(older) = self.characters.get(&user).map(|character| character.handle) {
            self.detach(older, Reason::REPLACED, Origin::Sdk, dispatcher);
        }
        let is_transfer = attachment.cause == Cause::Transfer;
        let traveller = is_transfer.then(|| self.restore(&attachment.state, dispatcher));
        let found = if let Some(Ok(traveller)) = traveller {
            dispatcher.stats.transfers_in += 1;
            self.dismiss(&user, Departure::Discarded, dispatcher);
            if self.shared.env.has_store {
                let data = attachment.data;
                let login = WaitingLogin { user, data, claimant: None, early: Vec::new() };
                return self.claim(handle, login, traveller, Arrival::Transfer, dispatcher);
            }
            self.create(&user, traveller, dispatcher).map(|id| (id, Arrival::Transfer))
        } else if let Some(character) = self.characters.get(&user) {
            Some((character.id, Arrival::Takeover))
        } else if self.is_full() {
            None
        } else {
            return self.ask_rules(attachment, dispatcher);
        };
        match found {
            Some((id, arrival)) => {
                self.seat(handle, user, attachment.data, id, arrival, dispatcher)
            }
            None => kick(handle, "the map is full", dispatcher),
        }
    }

    /// Gives a client control of the character `id`.
    pub(super) fn seat(
        &mut self,
        handle: Handle,
        user: Arc<str>,
        data: String,
        id: CreatureId,
        arrival: Arrival,
        dispatcher: &mut Dispatcher,
    ) {
        self.note_presence(&user, true);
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
        let refusal = if self.is_stopping {
            Some("the map is stopping".to_owned())
        } else if self.is_full() {
            Some("the map is full".to_owned())
        } else {
            let error = self.restore(&offer.state, dispatcher).err();
            error.map(|error| format!("unusable character: {error}"))
        };
        if let Some(detail) = refusal {
            dispatcher.commands.refuse_transfer(offer.handle, &detail);
        } else {
            self.expected.insert(offer.handle);
            dispatcher.commands.accept_transfer(offer.handle);
        }
    }

    /// `None` if there is no free slot.
    pub(super) fn create(
        &mut self,
        user: &Arc<str>,
        newcomer: Newcomer,
        dispatcher: &mut Dispatcher,
    ) -> Option<CreatureId> {
        let faction = match newcomer.restored.as_ref().and_then(|restored| restored.faction) {
            Some(faction) => Some(faction),
            None => self.take_next_team(),
        };
        let map = &self.shared.env.content.map;
        let (position, facing) = match (newcomer.spot, newcomer.position) {
            // New content may have moved the ground.
            (Some((position, facing)), _) => {
                (self.shared.env.content.place_reachable(position), facing)
            }
            (None, Some(point)) => (map.arrival_point(point), 0.0),
            (None, None) => (map.start_point(&mut self.random), 0.0),
        };
        let archetype = newcomer.archetype;
        let parent = Parent::User(user.clone(), Box::new(newcomer));
        let mut birth = Birth::new(archetype, position, facing, parent);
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

    pub(super) fn restore(
        &self,
        state: &[u8],
        dispatcher: &mut Dispatcher,
    ) -> Result<Newcomer, RecordError> {
        let rules = &self.shared.rules;
        let load_rules_state = |version: u32, bytes: &[u8]| {
            let load = || {
                if version == rules.version() {
                    rules.load(bytes)
                } else {
                    rules.load(&rules.migrate(version, bytes)?)
                }
            };
            catch_panic(&mut dispatcher.stats, load).flatten()
        };
        Newcomer::decode(state, &self.shared.env.content, load_rules_state)
    }

    fn is_full(&self) -> bool {
        self.places_taken() >= self.shared.env.settings.max_players as usize
    }
}
