//! How a client gets a character: a new one, one that is here, or one that it brings along.

use std::sync::Arc;

use fangate_backend::{Attachment, Cause, Handle, Origin, Reason};

use super::admission::WaitingLogin;
use super::flood::MessageAllowance;
use super::{AttachedClient, Character, CharacterRegistry, Entrant, kick};
use crate::id::CreatureId;
use crate::newcomer::Newcomer;
use crate::presence::{Arrival, Departure};
use crate::scheduling::dispatcher::Dispatcher;
use crate::task::birth::{Birth, Parent};
use crate::task::kinds::{NewClient, PlayerTask};

impl CharacterRegistry {
    pub(super) fn attach(&mut self, attachment: Attachment, dispatcher: &mut Dispatcher) {
        let handle = attachment.handle;
        let user = Arc::<str>::from(&*attachment.user);
        self.expected.remove(&handle);
        let playing = self.characters.get(&user).map(|character| character.handle);
        let playing = playing.filter(|older| self.clients.contains_key(older));
        if let Some(older) = playing.or(self.waiting.handle_of(&user)) {
            self.detach(older, Reason::REPLACED, Origin::Sdk, dispatcher);
            // On the same link it is another route of the same client, which a token can lead here too. On
            // another it is an older login, through a gateway that has not heard of this one.
            if older.link() != handle.link() {
                dispatcher.commands.kick(older, Reason::REPLACED, "");
            }
        }
        if attachment.cause == Cause::Transfer {
            dispatcher.stats.transfers_in += 1;
            self.dismiss(&user, Departure::Discarded, dispatcher);
            let login = WaitingLogin::new(&attachment, dispatcher.stats.ticks);
            self.ask_store(handle, login, Entrant::Transfer(attachment.state));
        } else if let Some(id) = self.find(&user) {
            self.seat(handle, user, attachment.data, id, Arrival::Takeover, dispatcher);
        } else if self.is_full() {
            kick(handle, "the map is full", dispatcher);
        } else {
            self.ask_rules(attachment, dispatcher);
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
        self.presence_changes.push((user.clone(), true));
        dispatcher.post(id, PlayerTask::Attach(Box::new(NewClient { handle, arrival, data })));
        self.characters.insert(user.clone(), Character { id, handle });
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
        if self.is_stopping {
            dispatcher.commands.refuse_transfer(offer.handle, "the map is stopping");
        } else if self.is_full() {
            dispatcher.commands.refuse_transfer(offer.handle, "the map is full");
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

    /// `None` if the map has no teams.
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
