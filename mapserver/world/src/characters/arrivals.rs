//! How a client gets a character: a new one, one that is here, or one that it brings along.

use std::sync::Arc;

use fangate_backend::{Attachment, Cause, Origin, Reason};

use super::admission::WaitingLogin;
use super::flood::MessageAllowance;
use super::{
    AttachedClient, Character, CharacterRegistry, LoginSource, PresenceChange, TransferState, kick,
};
use crate::id::CreatureId;
use crate::newcomer::Newcomer;
use crate::persistence::PortalState;
use crate::presence::{Arrival, Departure};
use crate::scheduling::dispatcher::Dispatcher;
use crate::task::birth::{Birth, Parent};
use crate::task::kinds::{NewClient, PlayerTask};

impl CharacterRegistry {
    pub(super) fn attach(&mut self, mut attachment: Attachment, dispatcher: &mut Dispatcher) {
        let handle = attachment.handle;
        let user = Arc::<str>::from(&*attachment.user);
        self.expected.remove(&handle);
        let playing = self.characters.get(&user).map(|character| character.handle);
        let playing = playing.filter(|older| self.clients.contains_key(older));
        if let Some(older) = playing.or(self.waiting.handle_of(&user)) {
            self.detach(older, Reason::REPLACED, Origin::Sdk, dispatcher);
            // On the same link, the older handle is another route of the same client, which a token can
            // lead here too. On another link it is an older login, through a gateway that has not heard
            // of this one, so that client must be kicked.
            if older.link() != handle.link() {
                dispatcher.commands.kick(older, Reason::REPLACED, "");
            }
        }
        if is_switch(&attachment) {
            attachment.cause = Cause::Login;
            attachment.state.clear();
            self.ask_rules(attachment, dispatcher);
        } else if attachment.cause == Cause::Transfer {
            self.receive_transfer(attachment, dispatcher);
        } else if self.is_full() && self.find(&user).is_none() {
            kick(handle, "the map is full", dispatcher);
        } else {
            self.ask_rules(attachment, dispatcher);
        }
    }

    fn receive_transfer(&mut self, attachment: Attachment, dispatcher: &mut Dispatcher) {
        let login = WaitingLogin::new(&attachment, dispatcher.stats.ticks);
        if let Ok(state) = PortalState::read(&attachment.state)
            && let Some(id) = self.find_character(&attachment.user, state.character())
        {
            if state.is_rejoin() {
                // A rejoining client brings no newer copy of its character, so it takes over the one that
                // is here, as a login would.
                self.take_over(attachment.handle, login, id, dispatcher);
                return;
            }
            self.dismiss(&attachment.user, Departure::Discarded, dispatcher);
        }
        dispatcher.stats.transfers_in += 1;
        self.ask_store(
            attachment.handle,
            login,
            LoginSource::Transfer(attachment.state),
            dispatcher,
        );
    }

    /// Gives a client control of a character.
    pub(super) fn attach_client(
        &mut self,
        user: Arc<str>,
        data: String,
        character: Character,
        arrival: Arrival,
        dispatcher: &mut Dispatcher,
    ) {
        let Character { id, handle, .. } = character;
        self.presence_changes.push(PresenceChange::Entered(user.clone()));
        dispatcher.post(id, PlayerTask::Attach(Box::new(NewClient { handle, arrival, data })));
        self.characters.insert(user.clone(), character);
        let client = AttachedClient {
            id,
            user,
            allowance: MessageAllowance::new(dispatcher.stats.ticks + dispatcher.stats.ticks_lost),
            path_limit: None,
            malformed: 0,
            kicked: false,
            transfer: TransferState::Idle,
        };
        self.clients.insert(handle, client);
    }

    /// Accepts a transfer from another map and holds a place for it, or refuses it.
    pub(super) fn answer_offer(&mut self, offer: &Attachment, dispatcher: &mut Dispatcher) {
        if self.is_stopping {
            dispatcher.commands.refuse_transfer(offer.handle, "the map is stopping");
        } else if self.is_full() && !is_switch(offer) {
            dispatcher.commands.refuse_transfer(offer.handle, "the map is full");
        } else {
            self.expected.insert(offer.handle);
            dispatcher.commands.accept_transfer(offer.handle);
        }
    }

    /// Creates a character's creature. Returns `None` if there is no free slot.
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
            (Some(spot), _) if spot.was_shut_in => {
                (map.land(spot.position + map.shift()), spot.facing)
            }
            (Some(spot), _) => {
                (self.shared.env.content.place_reachable(spot.position), spot.facing)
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

    /// Returns each of the map's teams in turn, or `None` if the map has no teams.
    fn take_next_team(&mut self) -> Option<u8> {
        let teams = &self.shared.env.content.map.teams;
        let turn = self.next_team.checked_rem(teams.len())?;
        self.next_team += 1;
        Some(teams[turn])
    }

    fn is_full(&self) -> bool {
        self.places_taken() >= self.shared.env.settings.max_players as usize
    }
}

fn is_switch(client: &Attachment) -> bool {
    PortalState::read(&client.state).is_ok_and(|state| state.is_switch())
}
