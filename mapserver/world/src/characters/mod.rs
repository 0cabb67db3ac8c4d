//! The registry of which client plays which character. The registry changes only between ticks and on one
//! thread, so a login, a logout and a transfer can never race.

mod admission;
mod arrivals;
mod departures;
mod flood;
mod messages;
mod path_limits;
mod selection;

use std::collections::VecDeque;
use std::sync::Arc;

use fangate_backend::{Attachment, Cause, Event, Handle, Reason};
use hashbrown::{HashMap, HashSet};

use self::admission::WaitingLogins;
pub(crate) use self::departures::Logouts;
use self::flood::MessageAllowance;
pub(crate) use self::selection::SelectionRequest;
use crate::character_record::StoredCharacter;
use crate::id::CreatureId;
use crate::lookups::request::LookupRequest;
use crate::newcomer::Newcomer;
use crate::replication::congestion::Congestion;
use crate::scheduling::dispatcher::Dispatcher;
use crate::scheduling::shared::Shared;
use crate::task::kinds::Departed;

/// What has happened in an instance that concerns the store. The persistence module takes these between
/// ticks, and answers by calling the registry.
pub(crate) enum Notice {
    /// A client waits for its character's record.
    Login {
        handle: Handle,
        user: Arc<str>,
        source: LoginSource,
    },
    /// The rules have sent a client to the selection screen.
    Selection {
        handle: Handle,
        user: Arc<str>,
        data: String,
        /// Whether the client may have been in play before its route went down.
        resumes: bool,
    },
    SelectionRequest(Handle, SelectionRequest),
    /// A client in play is to be sent back to its login.
    Switch(Handle),
    /// A creature looks something up. The lookup is a notice so that it is handled before the creature's
    /// departure.
    Lookup(CreatureId, Box<LookupRequest>),
    /// A waiting client could not be sent on to the map that has its character.
    RedirectFailed(Handle),
    /// A frozen character may go through a portal once its state is durable.
    Leaving {
        id: CreatureId,
        handle: Handle,
        to: String,
        character: Box<StoredCharacter>,
    },
    /// The character has not gone through its portal after all.
    Stayed(CreatureId),
    Departed(Box<Departed>),
    /// The rules have changed the instance's progress.
    Progress,
}

/// How a client has reached this map.
pub(crate) enum LoginSource {
    /// The client has logged in with its token, or its route has come up again.
    Login {
        /// Which of its user's characters it wants.
        character: Arc<str>,
        /// The character to create if none is stored. This is `None` for a character that was chosen from
        /// a list, which must be stored already.
        newcomer: Option<Box<Newcomer>>,
        /// Whether its session has just begun, so that its character may be in play on any map.
        is_new_session: bool,
    },
    /// The client was transferred from another map, with this state.
    Transfer(Vec<u8>),
}

struct Character {
    id: CreatureId,
    /// Which of its user's characters it is.
    name: Arc<str>,
    /// The last client to play it, which may be gone.
    handle: Handle,
}

struct AttachedClient {
    id: CreatureId,
    user: Arc<str>,
    allowance: MessageAllowance,
    /// The limit on the client's bandwidth that its creature was last told of.
    path_limit: Option<u32>,
    malformed: u8,
    kicked: bool,
    transfer: TransferState,
}

/// Whether a transfer of a client has begun, and is not decided yet.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TransferState {
    /// No transfer is under way.
    Idle,
    /// The client's character is going through a portal.
    Portal,
    /// The client is going back to its login, to play another character.
    Switch,
}

/// A user's character has entered or left an instance.
pub(crate) enum PresenceChange {
    Entered(Arc<str>),
    Left(Arc<str>),
}

/// One character of an instance, as [`CharacterRegistry::list_characters`] returns it.
pub(crate) struct ListedCharacter<'a> {
    pub user: &'a str,
    pub id: CreatureId,
    /// Whether a client is attached, which is not so while the character lingers.
    pub has_client: bool,
}

/// A character whose client has gone. The entry is ignored once another client has taken it over.
struct Lingering {
    user: Arc<str>,
    handle: Handle,
    /// The tick at which the character's `linger` ends.
    until: u64,
    /// Whether a gateway said that the client has gone. After a lost link it may still be connected.
    has_hung_up: bool,
}

pub(crate) struct CharacterRegistry {
    pub shared: Arc<Shared>,
    /// The characters by user. Each has either an attached client or an entry in `lingering`.
    characters: HashMap<Arc<str>, Character>,
    clients: HashMap<Handle, AttachedClient>,
    congestion: Congestion,
    /// Accepted transfers, each of which holds a place.
    expected: HashSet<Handle>,
    waiting: WaitingLogins,
    /// The instance table takes these after each tick.
    pub presence_changes: Vec<PresenceChange>,
    pub notices: Vec<Notice>,
    /// Characters whose clients have gone, in the order in which their time ends.
    lingering: VecDeque<Lingering>,
    is_stopping: bool,
    /// How many characters have been given a team in turn.
    next_team: usize,
    random: fastrand::Rng,
}

impl CharacterRegistry {
    pub fn new(shared: Arc<Shared>, random: fastrand::Rng) -> Self {
        Self {
            shared,
            characters: HashMap::new(),
            clients: HashMap::new(),
            congestion: Congestion::default(),
            expected: HashSet::new(),
            waiting: WaitingLogins::new(),
            presence_changes: Vec::new(),
            notices: Vec::new(),
            lingering: VecDeque::new(),
            is_stopping: false,
            next_team: 0,
            random,
        }
    }

    pub fn characters(&self) -> u32 {
        self.characters.len() as u32
    }

    /// Counts what `max_players` limits: characters, accepted transfers and waiting logins.
    pub fn places_taken(&self) -> usize {
        self.characters.len() + self.expected.len() + self.waiting.len()
    }

    /// Whether this client's transfer has been accepted, and has not arrived yet.
    pub fn expects(&self, handle: Handle) -> bool {
        self.expected.contains(&handle)
    }

    pub fn find(&self, user: &str) -> Option<CreatureId> {
        self.characters.get(user).map(|character| character.id)
    }

    /// The user's creature, if it is this one of the user's characters.
    fn find_character(&self, user: &str, name: &str) -> Option<CreatureId> {
        self.characters.get(user).filter(|it| *it.name == *name).map(|character| character.id)
    }

    /// Lists the instance's characters, lingering ones included.
    pub fn list_characters(&self) -> impl Iterator<Item = ListedCharacter<'_>> {
        self.characters.iter().map(|(user, character)| ListedCharacter {
            user,
            id: character.id,
            has_client: self.clients.contains_key(&character.handle),
        })
    }

    #[inline]
    pub fn handle(&mut self, event: Event, dispatcher: &mut Dispatcher) {
        match event {
            Event::Message { handle, kind, payload } => {
                self.receive(handle, kind, payload, dispatcher)
            }
            Event::Attached(attachment) => {
                let Attachment { handle, cause, .. } = *attachment;
                self.attach(*attachment, dispatcher);
                if cause == Cause::Reattach {
                    self.note_reattached(handle, dispatcher);
                }
            }
            Event::Detached { handle, reason, origin, .. } => {
                self.detach(handle, reason, origin, dispatcher);
            }
            Event::TransferOffered(offer) => self.answer_offer(&offer, dispatcher),
            Event::TransferCancelled { handle, .. } => {
                self.expected.remove(&handle);
            }
            Event::TransferFailed { handle, .. } => self.note_transfer_failed(handle, dispatcher),
            Event::ClientLag { handle, delay, bytes_per_second, .. } => {
                self.note_client_lag(handle, delay, bytes_per_second, dispatcher);
            }
            Event::LinkLag { link, delay, .. } => self.note_link_lag(link, delay, dispatcher),
            Event::Away { handle, .. } => self.note_away(handle, dispatcher),
            Event::Back { handle, silence, .. } => self.note_back(handle, silence, dispatcher),
            _ => {}
        }
    }

    /// Call this right after a tick. `players` has each player creature with the client that it obeys,
    /// and `leaving` is how many of them were expelled at the end of the tick.
    pub fn check_invariants(&self, players: &HashMap<CreatureId, Option<Handle>>, leaving: usize) {
        self.waiting.check_invariants();
        let staying = players.len() - leaving;
        assert_eq!(self.characters.len(), staying, "characters and players differ in number");
        assert!(
            self.lingering.iter().is_sorted_by_key(|entry| entry.until),
            "lingering is unsorted"
        );
        let lingering: HashSet<_> =
            self.lingering.iter().map(|entry| (&entry.user, entry.handle)).collect();
        for (user, Character { id, handle, .. }) in &self.characters {
            let client = self.clients.contains_key(handle).then_some(*handle);
            assert_eq!(players.get(id), Some(&client), "{id:?} is gone, or obeys another client");
            let will_leave = lingering.contains(&(user, *handle));
            assert!(client.is_some() || will_leave, "{id:?} has no client, and would never leave");
        }
        for (handle, client) in &self.clients {
            let character = self.characters.get(&client.user);
            let is_its_own = character.is_some_and(|it| it.id == client.id && it.handle == *handle);
            assert!(is_its_own, "{handle} has no character");
        }
    }
}

fn kick(handle: Handle, detail: &str, dispatcher: &mut Dispatcher) {
    dispatcher.stats.kicks += 1;
    dispatcher.commands.kick(handle, Reason::KICKED, detail);
}
