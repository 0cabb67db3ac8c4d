//! Which client plays which character. It changes only between ticks and on one thread, so a
//! login, a logout and a transfer can never race.

mod admission;
mod arrivals;
mod departures;
mod flood;
mod messages;
pub(crate) mod stored;
pub(crate) mod succession;

use std::collections::VecDeque;
use std::sync::Arc;

use fangate_backend::{Event, Handle, Reason};
use hashbrown::{HashMap, HashSet};

use self::admission::WaitingLogins;
use self::flood::MessageAllowance;
use self::stored::Notice;
use self::succession::{LinkEnd, Succession};
use crate::id::CreatureId;
use crate::scheduling::dispatcher::Dispatcher;
use crate::scheduling::shared::Shared;

struct Character {
    id: CreatureId,
    /// The last client to play it, which may be gone.
    handle: Handle,
    /// That client's gateway, if the world was told of its link.
    gateway: Option<Arc<str>>,
}

struct AttachedClient {
    id: CreatureId,
    user: Arc<str>,
    allowance: MessageAllowance,
    malformed: u8,
    kicked: bool,
    /// The gateway was asked to transfer it, and has not answered.
    transferring: bool,
}

/// A character whose client has gone. The entry is void once another client has taken it over.
struct Lingering {
    user: Arc<str>,
    handle: Handle,
    /// The tick at which its time ends.
    until: u64,
    /// Its client may have gone to a successor that was known by then.
    is_outdated: bool,
}

pub(crate) struct CharacterRegistry {
    shared: Arc<Shared>,
    /// By user. Each has either an attached client or a lingering entry.
    characters: HashMap<Arc<str>, Character>,
    clients: HashMap<Handle, AttachedClient>,
    /// Accepted transfers, each of which holds a place.
    expected: HashSet<Handle>,
    waiting: WaitingLogins,
    /// Users whose characters have come (true) or gone. Present exactly in one of several worlds.
    pub presence_changes: Option<Vec<(Arc<str>, bool)>>,
    /// What the keeper of the store has yet to hear. It stays empty without a store.
    pub notices: Vec<Notice>,
    /// Characters whose clients have gone, in the order in which their time ends.
    lingering: VecDeque<Lingering>,
    /// Those whose time has ended, and that wait for the links to tell how they leave.
    overdue: Vec<Lingering>,
    pub succession: Succession,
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
            expected: HashSet::new(),
            waiting: WaitingLogins::new(),
            presence_changes: None,
            notices: Vec::new(),
            lingering: VecDeque::new(),
            overdue: Vec::new(),
            succession: Succession::default(),
            is_stopping: false,
            next_team: 0,
            random,
        }
    }

    pub fn characters(&self) -> u32 {
        self.characters.len() as u32
    }

    /// Characters, accepted transfers and logins that wait.
    pub fn places_taken(&self) -> usize {
        self.characters.len() + self.expected.len() + self.waiting.len()
    }

    /// Whether it has accepted this offer.
    pub fn expects(&self, handle: Handle) -> bool {
        self.expected.contains(&handle)
    }

    pub fn find(&self, user: &str) -> Option<CreatureId> {
        self.characters.get(user).map(|character| character.id)
    }

    /// Each character's user and creature, and whether it has a client.
    pub fn roll(&self) -> impl Iterator<Item = (&str, CreatureId, bool)> {
        self.characters
            .iter()
            .map(|(user, it)| (&**user, it.id, self.clients.contains_key(&it.handle)))
    }

    fn note_presence(&mut self, user: &Arc<str>, is_here: bool) {
        if let Some(changes) = &mut self.presence_changes {
            changes.push((user.clone(), is_here));
        }
    }

    #[inline]
    pub fn handle(&mut self, event: Event, dispatcher: &mut Dispatcher) {
        match event {
            Event::Message { handle, kind, payload } => {
                self.receive(handle, kind, payload, dispatcher)
            }
            Event::Attached(attachment) => self.attach(*attachment, dispatcher),
            Event::Detached { handle, reason, origin, .. } => {
                self.detach(handle, reason, origin, dispatcher);
            }
            Event::LinkUp { link, gateway, .. } => {
                self.succession.note_link_up(link, gateway.into())
            }
            Event::LinkDown { link, gateway, reason, retrying, not_listening, .. } => {
                let end = LinkEnd { link, gateway: &gateway, reason, retrying, not_listening };
                self.note_link_down(&end, dispatcher);
            }
            Event::TransferOffered(offer) => self.answer_offer(&offer, dispatcher),
            Event::TransferCancelled { handle, .. } => {
                self.expected.remove(&handle);
            }
            Event::TransferFailed { handle, .. } => self.note_transfer_failed(handle, dispatcher),
            Event::Away { handle, .. } => self.note_away(handle, dispatcher),
            Event::Back { handle, silence, .. } => self.note_back(handle, silence, dispatcher),
            _ => {}
        }
    }

    /// Right after a tick. `players` has each player creature, with the client that it obeys.
    /// Of those, `leaving` were expelled at the end of the tick.
    pub fn check_invariants(&self, players: &HashMap<CreatureId, Option<Handle>>, leaving: usize) {
        self.succession.check_invariants();
        self.waiting.check_invariants();
        let staying = players.len() - leaving;
        assert_eq!(self.characters.len(), staying, "characters and players differ in number");
        assert!(
            self.lingering.iter().is_sorted_by_key(|entry| entry.until),
            "lingering is unsorted"
        );
        let entries = self.lingering.iter().chain(&self.overdue);
        let lingering: HashSet<_> = entries.map(|entry| (&entry.user, entry.handle)).collect();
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
