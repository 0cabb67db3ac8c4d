//! Which client plays which character. It changes only between ticks and on one thread, so a
//! login, a logout and a transfer can never race.

mod departures;
mod succession;

use std::collections::VecDeque;
use std::sync::Arc;

use fangate_backend::{Attachment, Batch, Bytes, Cause, Event, Handle, Message, Origin, Reason};
use fangate_map_messages::{FIRST_GAME_KIND, Refusal, ToClient, ToServer};
use hashbrown::{HashMap, HashSet};

use self::departures::Lingering;
use crate::character_record::{RecordError, RestoredCharacter};
use crate::characters::succession::{LinkEnd, Succession};
use crate::creature::Birth;
use crate::scheduling::executor::Workers;
use crate::scheduling::table::IdAllocator;
use crate::task::context::Shared;
use crate::task::{NewClient, PlayerTask, Task};
use crate::{Arrival, CreatureId, Departure, Stats};

const MAX_MESSAGES_PER_TICK: u64 = 256;
const MAX_STALL_TICKS: u64 = 768;
const MAX_MALFORMED: u8 = 10;

/// Hands work to the workers between ticks.
pub(crate) struct Dispatcher {
    pub workers: Workers,
    /// Sent after all that creatures say in the tick.
    pub commands: Batch,
    pub stats: Stats,
    ids: IdAllocator,
}

impl Dispatcher {
    pub fn new(workers: Workers, ids: IdAllocator) -> Self {
        Self { workers, commands: Batch::new(), stats: Stats::default(), ids }
    }

    /// One creature's tasks always go through one worker, which keeps their order.
    #[inline]
    pub fn post(&mut self, id: CreatureId, task: impl Into<Task>) {
        // Scrambled, because creatures of one sort are often born at a fixed stride.
        let scrambled = u64::from(id.ghost_id().wrapping_mul(0x9e37_79b9));
        let home = (scrambled * self.workers.len() as u64) >> 32;
        self.workers[home as usize].inbox.push_back((id, task.into()));
    }

    pub fn create(&mut self, birth: Box<Birth>) -> Option<CreatureId> {
        let id = self.ids.take(self.stats.ticks)?;
        self.post(id, Task::Create(birth));
        Some(id)
    }

    pub fn retire(&mut self, id: CreatureId) {
        self.ids.give_back(self.stats.ticks, id);
    }

    fn kick(&mut self, handle: Handle, detail: &str) {
        self.stats.kicks += 1;
        self.commands.kick(handle, Reason::KICKED, detail);
    }
}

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
    counted_tick: u64,
    messages_left: u64,
    malformed: u8,
    kicked: bool,
    transferring: bool,
}

pub(crate) struct CharacterRegistry {
    shared: Arc<Shared>,
    characters: HashMap<Arc<str>, Character>,
    clients: HashMap<Handle, AttachedClient>,
    /// Accepted transfers, each of which holds a place.
    expected: HashSet<Handle>,
    /// Characters whose clients have gone, in the order in which their time ends.
    lingering: VecDeque<Lingering>,
    /// Those whose time has ended, and that wait for the links to tell how they leave.
    overdue: Vec<Lingering>,
    succession: Succession,
    is_stopping: bool,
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
            Event::TransferCancelled { handle, .. } => drop(self.expected.remove(&handle)),
            Event::TransferFailed { handle, .. } => {
                if let Some(client) = self.clients.get_mut(&handle) {
                    client.transferring = false;
                    dispatcher.stats.transfers_failed += 1;
                    dispatcher.post(client.id, PlayerTask::TransferFailed);
                }
            }
            _ => {}
        }
    }

    #[inline]
    fn receive(&mut self, handle: Handle, kind: u32, payload: Bytes, dispatcher: &mut Dispatcher) {
        let Some(client) = self.clients.get_mut(&handle).filter(|it| !it.kicked) else { return };
        dispatcher.stats.messages += 1;
        let now = dispatcher.stats.ticks + dispatcher.stats.ticks_lost;
        let ticks_passed = now - std::mem::replace(&mut client.counted_tick, now);
        if ticks_passed > 0 {
            // After a stall, a tick brings all that honest clients sent meanwhile.
            client.messages_left = MAX_MESSAGES_PER_TICK + ticks_passed.min(MAX_STALL_TICKS) - 1;
        }
        if client.messages_left == 0 {
            client.kicked = true;
            return dispatcher.kick(handle, "too many game messages at once");
        }
        client.messages_left -= 1;
        if let Some(task) = parse(kind, payload) {
            return dispatcher.post(client.id, task);
        }
        let payload = &mut Vec::new();
        let kind = ToClient::refused(kind, Refusal::Malformed).encode(payload);
        dispatcher.commands.send(handle, Message::reliable(kind, payload));
        self.count_malformed(handle, dispatcher);
    }

    pub fn count_malformed(&mut self, handle: Handle, dispatcher: &mut Dispatcher) {
        let Some(client) = self.clients.get_mut(&handle).filter(|it| !it.kicked) else { return };
        dispatcher.stats.malformed += 1;
        client.malformed += 1;
        if client.malformed == MAX_MALFORMED {
            client.kicked = true;
            dispatcher.kick(handle, "too many malformed game messages");
        }
    }

    fn attach(&mut self, attachment: Attachment, dispatcher: &mut Dispatcher) {
        let Attachment { handle, user, data, cause, state, .. } = attachment;
        let user = Arc::<str>::from(user);
        self.expected.remove(&handle);
        // A token can lead two routes here. The character obeys only the later.
        if let Some(older) = self.characters.get(&user).map(|character| character.handle) {
            self.detach(older, Reason::REPLACED, Origin::Sdk, dispatcher);
        }
        let restored = (cause == Cause::Transfer).then(|| self.restore(&state).ok());
        let restored = restored.flatten();
        if restored.is_some() {
            dispatcher.stats.transfers_in += 1;
            self.dismiss(&user, Departure::Discarded, dispatcher);
        }
        let (id, arrival) = match self.characters.get(&user) {
            Some(character) => (Some(character.id), Arrival::Takeover),
            None if restored.is_some() => {
                (self.create(&user, restored, dispatcher), Arrival::Transfer)
            }
            None if self.is_full() => (None, Arrival::Login),
            None => (self.create(&user, None, dispatcher), Arrival::Login),
        };
        let Some(id) = id else { return dispatcher.kick(handle, "the map is full") };
        dispatcher.post(id, PlayerTask::Attach(Box::new(NewClient { handle, arrival, data })));
        let gateway = self.succession.gateway_of(handle.link());
        self.characters.insert(user.clone(), Character { id, handle, gateway });
        let client = AttachedClient {
            id,
            user,
            counted_tick: dispatcher.stats.ticks + dispatcher.stats.ticks_lost,
            messages_left: MAX_MESSAGES_PER_TICK,
            malformed: 0,
            kicked: false,
            transferring: false,
        };
        self.clients.insert(handle, client);
    }

    fn create(
        &mut self,
        user: &Arc<str>,
        restored: Option<RestoredCharacter>,
        dispatcher: &mut Dispatcher,
    ) -> Option<CreatureId> {
        let map = &self.shared.content.map;
        let position = match restored.as_ref().and_then(|restored| restored.arrival_point) {
            Some(point) => map.clamp(point.extend(0.0)),
            None => map.scatter(map.start, map.start_radius, &mut self.random),
        };
        let team = restored.as_ref().and_then(|restored| restored.faction).or_else(|| {
            self.next_team += 1;
            map.teams.get((self.next_team - 1).checked_rem(map.teams.len())?).copied()
        });
        dispatcher.create(Box::new(Birth::player(
            map.player,
            position,
            team,
            user.clone(),
            restored,
        )))
    }

    fn restore(&self, state: &[u8]) -> Result<RestoredCharacter, RecordError> {
        RestoredCharacter::decode(state, &self.shared.content, |bytes| {
            self.shared.rules.load(bytes)
        })
    }

    fn is_full(&self) -> bool {
        self.characters.len() + self.expected.len() >= self.shared.settings.max_players as usize
    }

    fn answer_offer(&mut self, offer: &Attachment, dispatcher: &mut Dispatcher) {
        if self.is_stopping {
            dispatcher.commands.refuse_transfer(offer.handle, "the map is stopping");
        } else if self.is_full() {
            dispatcher.commands.refuse_transfer(offer.handle, "the map is full");
        } else if let Err(error) = self.restore(&offer.state) {
            dispatcher
                .commands
                .refuse_transfer(offer.handle, &format!("unusable character: {error}"));
        } else {
            self.expected.insert(offer.handle);
            dispatcher.commands.accept_transfer(offer.handle);
        }
    }

    /// If the client has gone since its character froze, the detach has thawed it again.
    pub fn start_transfer(
        &mut self,
        handle: Handle,
        portal: usize,
        state: &[u8],
        dispatcher: &mut Dispatcher,
    ) {
        let Some(client) = self.clients.get_mut(&handle) else { return };
        if self.is_stopping {
            dispatcher.stats.transfers_failed += 1;
            dispatcher.post(client.id, PlayerTask::TransferFailed);
        } else {
            client.transferring = true;
            dispatcher.commands.transfer(handle, &self.shared.content.portals[portal].to, state);
        }
    }
}

#[inline]
fn parse(kind: u32, payload: Bytes) -> Option<PlayerTask> {
    if kind >= FIRST_GAME_KIND {
        return Some(PlayerTask::Custom { kind, payload: Box::new(payload) });
    }
    Some(match ToServer::decode(kind, &payload).ok()? {
        ToServer::Move { epoch, motion } => PlayerTask::Move { epoch, motion },
        ToServer::Cast { skill, aim } => PlayerTask::Cast { skill, aim },
        ToServer::Say(text) => PlayerTask::Say(text.into()),
        ToServer::Use(usage) => PlayerTask::Use(usage),
        ToServer::Ping(nonce) => PlayerTask::Ping(nonce),
        ToServer::GetCatalog => PlayerTask::GetCatalog,
        _ => return None,
    })
}
