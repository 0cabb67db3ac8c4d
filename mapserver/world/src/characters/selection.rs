//! A client on the selection screen, and the way back there from the world.

use fangate_backend::{Handle, Message};
use fangate_map_messages::{Refusal, TICKS_PER_SECOND, ToClient, ToServer};

use super::admission::{Awaited, WaitingLogin};
use super::flood::MessageAllowance;
use super::{CharacterRegistry, Lingering, LoginSource, Notice, TransferState, kick};
use crate::character_record::StoredCharacter;
use crate::id::CreatureId;
use crate::newcomer::Newcomer;
use crate::rules::erased::catch_panic;
use crate::rules::login::CharacterRequest;
use crate::scheduling::dispatcher::Dispatcher;
use crate::task::kinds::PlayerTask;

/// A client on the selection screen holds a place on the map, so it may stay only this long after its last
/// request.
const IDLE_TICKS: u64 = 30 * 60 * TICKS_PER_SECOND as u64;
/// The `until` of a [`Lingering`] entry whose character logs out as soon as the process may.
const AT_ONCE: u64 = 0;

/// What a client asks for on the selection screen.
pub(crate) enum SelectionRequest {
    Choose(String),
    Create { name: String, class: String, options: Vec<u8> },
    Rename { id: String, name: String },
    Delete(String),
}

impl SelectionRequest {
    /// Returns `None` for a message that is not for the selection screen.
    fn of(message: ToServer) -> Option<Self> {
        Some(match message {
            ToServer::ChooseCharacter(id) => Self::Choose(id.into()),
            ToServer::CreateCharacter { name, class, options } => {
                Self::Create { name: name.into(), class: class.into(), options: options.into() }
            }
            ToServer::RenameCharacter { id, name } => {
                Self::Rename { id: id.into(), name: name.into() }
            }
            ToServer::DeleteCharacter(id) => Self::Delete(id.into()),
            _ => return None,
        })
    }

    /// The kind of its message.
    pub fn kind(&self) -> u32 {
        match self {
            Self::Choose(_) => ToServer::CHOOSE_CHARACTER,
            Self::Create { .. } => ToServer::CREATE_CHARACTER,
            Self::Rename { .. } => ToServer::RENAME_CHARACTER,
            Self::Delete(_) => ToServer::DELETE_CHARACTER,
        }
    }
}

/// What is kept of a client while it is on the selection screen.
pub(super) struct Selecting {
    allowance: MessageAllowance,
    idle_until: u64,
}

/// The selection screen.
impl CharacterRegistry {
    /// The rules have sent a client to the selection screen. A client whose route has only come up again
    /// goes on with the character that it was playing.
    pub(super) fn open_selection(
        &mut self,
        handle: Handle,
        mut login: WaitingLogin,
        dispatcher: &mut Dispatcher,
    ) {
        let resumes = login.is_reattached();
        if let Some(id) = self.find(&login.user).filter(|_| resumes) {
            self.take_over(handle, login, id, dispatcher);
            return;
        }
        let (user, data) = (login.user.clone(), login.data.clone());
        self.notices.push(Notice::Selection { handle, user, data, resumes });
        login.awaited = Awaited::Store;
        self.waiting.insert(handle, login);
    }

    /// Sends a message of the selection screen. The first such message puts the client on that screen.
    /// Until then the client's own messages are held, since it may turn out to be in the middle of play.
    pub fn tell_waiting(
        &mut self,
        handle: Handle,
        message: &ToClient,
        dispatcher: &mut Dispatcher,
    ) {
        let Some(login) = self.waiting.by_handle.get_mut(&handle) else { return };
        tell(handle, message, dispatcher);
        if !matches!(login.awaited, Awaited::Choice(_)) {
            let now = dispatcher.stats.ticks;
            let allowance = MessageAllowance::new(now + dispatcher.stats.ticks_lost);
            login.awaited = Awaited::Choice(Selecting { allowance, idle_until: now + IDLE_TICKS });
            for (kind, payload) in login.take_early() {
                self.receive_on_selection(handle, kind, &payload, dispatcher);
            }
        }
    }

    /// Takes a message of a client on the selection screen. Those that are meant for the world are
    /// dropped, since a client may have sent them before it heard that it had left.
    pub(super) fn receive_on_selection(
        &mut self,
        handle: Handle,
        kind: u32,
        payload: &[u8],
        dispatcher: &mut Dispatcher,
    ) {
        let awaited = self.waiting.by_handle.get_mut(&handle).map(|login| &mut login.awaited);
        let Some(Awaited::Choice(selecting)) = awaited else { return };
        if !(ToServer::CHOOSE_CHARACTER..=ToServer::DELETE_CHARACTER).contains(&kind) {
            return;
        }
        let now = dispatcher.stats.ticks;
        selecting.idle_until = now + IDLE_TICKS;
        if !selecting.allowance.take(now + dispatcher.stats.ticks_lost) {
            self.waiting.forget(handle);
            kick(handle, "too many game messages at once", dispatcher);
            return;
        }
        match ToServer::decode(kind, payload).ok().and_then(SelectionRequest::of) {
            Some(request) => self.notices.push(Notice::SelectionRequest(handle, request)),
            None => tell(handle, &ToClient::refused(kind, Refusal::Malformed), dispatcher),
        }
    }

    /// Kicks the clients that have been idle on the selection screen for too long. Call this before each
    /// tick.
    pub fn close_idle_selections(&mut self, dispatcher: &mut Dispatcher) {
        let now = dispatcher.stats.ticks;
        if !now.is_multiple_of(TICKS_PER_SECOND.into()) {
            return;
        }
        let mut idle = Vec::new();
        for (handle, login) in &self.waiting.by_handle {
            if matches!(&login.awaited, Awaited::Choice(it) if now >= it.idle_until) {
                idle.push(*handle);
            }
        }
        idle.sort();
        for handle in idle {
            self.refuse_login(handle, "no character was chosen within 30 minutes", dispatcher);
        }
    }

    /// Lets a waiting client enter the world as this stored character.
    pub fn choose_character(
        &mut self,
        handle: Handle,
        character: &str,
        dispatcher: &mut Dispatcher,
    ) {
        let Some(mut login) = self.waiting.take(handle) else { return };
        // A client that has seen the screen is not in play, so its character may be on any map.
        let is_new_session = matches!(login.awaited, Awaited::Choice(_));
        if is_new_session {
            login.restart(dispatcher.stats.ticks);
        }
        match self.find_character(&login.user, character) {
            Some(id) => self.take_over(handle, login, id, dispatcher),
            None => {
                let source = LoginSource::Login {
                    character: character.into(),
                    newcomer: None,
                    is_new_session,
                };
                self.ask_store(handle, login, source, dispatcher);
            }
        }
    }

    /// The classes that a new character can have here, with the default first.
    pub fn class_names(&self) -> Vec<String> {
        let content = &self.shared.env.content;
        let others = content.map.classes.iter().filter(|class| **class != content.map.player);
        let classes = [&content.map.player].into_iter().chain(others);
        classes.map(|class| content.archetype(*class).name.clone()).collect()
    }

    /// Asks the rules for a new character. Returns `None` if they panic.
    pub fn create_unplayed(
        &self,
        request: &CharacterRequest,
        dispatcher: &mut Dispatcher,
    ) -> Option<Result<StoredCharacter, String>> {
        let rules = &self.shared.rules;
        let admission = catch_panic(&mut dispatcher.stats, || rules.create_character(request))?;
        let newcomer = admission.and_then(|it| self.newcomer(it, &request.data, dispatcher));
        let Newcomer { archetype, position, rules_state, .. } = match newcomer {
            Ok(newcomer) => newcomer,
            Err(detail) => return Some(Err(detail)),
        };
        let content = &self.shared.env.content;
        let mut stored = StoredCharacter::default();
        stored.set_character(&request.character);
        stored.identity.name = Some(request.name.clone());
        stored.identity.class =
            (!content.map.classes.is_empty()).then(|| content.archetype(archetype).name.clone());
        stored.record.has_arrival_point = position.is_some();
        stored.record.arrival_point = position.unwrap_or_default().extend(0.0).to_array();
        catch_panic(&mut dispatcher.stats, || {
            stored.record.rules_bytes = rules.save(&rules_state);
            stored.continuity.rules_version = rules.version();
        })?;
        assert!(stored.is_unplayed(), "a new character must be told from one that was saved");
        Some(Ok(stored))
    }
}

/// Switching.
///
/// The gateway transfers the client to the address that it already has. That ends its channels and tells it
/// to forget its ghosts, as any portal does, and the new attachment is a login like any other.
impl CharacterRegistry {
    pub fn start_switch(&mut self, handle: Handle, dispatcher: &mut Dispatcher) {
        let Some(client) = self.clients.get_mut(&handle) else { return };
        if self.is_stopping || client.transfer != TransferState::Idle {
            refuse_switch(handle, dispatcher);
        } else {
            client.transfer = TransferState::Switch;
            self.notices.push(Notice::Switch(handle));
        }
    }

    /// A user wants to play another character than the one that lingers here, so that one is asked to go.
    pub(super) fn ask_to_log_out(&mut self, user: &str, dispatcher: &mut Dispatcher) {
        if let Some(id) = self.find(user) {
            dispatcher.post(id, PlayerTask::YieldToOtherCharacter);
        }
    }

    /// Ends the `linger` of a character, unless a client has taken it over.
    pub fn cut_linger_short(&mut self, id: CreatureId, user: &str) {
        if let Some((user, character)) = self.characters.get_key_value(user)
            && character.id == id
            && !self.clients.contains_key(&character.handle)
        {
            let (user, handle) = (user.clone(), character.handle);
            self.lingering.push_front(Lingering {
                user,
                handle,
                until: AT_ONCE,
                has_hung_up: true,
            });
        }
    }

    /// Whether the user's character is to log out as soon as the process may.
    pub fn is_logging_out(&self, user: &str) -> bool {
        let mut due = self.lingering.iter().take_while(|entry| entry.until == AT_ONCE);
        due.any(|entry| *entry.user == *user)
    }
}

pub(super) fn refuse_switch(handle: Handle, dispatcher: &mut Dispatcher) {
    tell(handle, &ToClient::refused(ToServer::SWITCH_CHARACTER, Refusal::Busy), dispatcher);
}

fn tell(handle: Handle, message: &ToClient, dispatcher: &mut Dispatcher) {
    let mut payload = Vec::new();
    let kind = message.encode(&mut payload);
    dispatcher.commands.send(handle, Message::reliable(kind, &payload));
}
