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
use crate::character_record::Traveller;
use crate::characters::succession::{LinkEnd, Succession};
use crate::creature::Birth;
use crate::scheduling::executor::Workers;
use crate::scheduling::table::Ids;
use crate::task::context::Shared;
use crate::task::{Client, PlayerTask, Task};
use crate::{Arrival, CreatureId, Departure, Stats};

const MAX_MESSAGES_PER_TICK: u64 = 256;
const MAX_STALL_TICKS: u64 = 768;
const MAX_MALFORMED: u8 = 10;

/// Hands work to the workers between ticks.
pub(crate) struct Dispatch {
    pub workers: Workers,
    /// Sent after all that creatures say in the tick.
    pub commands: Batch,
    pub stats: Stats,
    ids: Ids,
}

impl Dispatch {
    pub fn new(workers: Workers, ids: Ids) -> Self {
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
        self.post(id, Task::Become(birth));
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

struct Session {
    id: CreatureId,
    user: Arc<str>,
    counted_tick: u64,
    messages_left: u64,
    malformed: u8,
    kicked: bool,
    transferring: bool,
}

pub(crate) struct Roster {
    shared: Arc<Shared>,
    characters: HashMap<Arc<str>, Character>,
    sessions: HashMap<Handle, Session>,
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

impl Roster {
    pub fn new(shared: Arc<Shared>, random: fastrand::Rng) -> Self {
        Self {
            shared,
            characters: HashMap::new(),
            sessions: HashMap::new(),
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
    pub fn handle(&mut self, event: Event, dispatch: &mut Dispatch) {
        match event {
            Event::Message { handle, kind, payload } => {
                self.receive(handle, kind, payload, dispatch)
            }
            Event::Attached(attachment) => self.attach(*attachment, dispatch),
            Event::Detached { handle, reason, origin, .. } => {
                self.detach(handle, reason, origin, dispatch);
            }
            Event::LinkUp { link, gateway, .. } => {
                self.succession.note_link_up(link, gateway.into())
            }
            Event::LinkDown { link, gateway, reason, retrying, not_listening, .. } => {
                let end = LinkEnd { link, gateway: &gateway, reason, retrying, not_listening };
                self.note_link_down(&end, dispatch);
            }
            Event::TransferOffered(offer) => self.consider(&offer, dispatch),
            Event::TransferCancelled { handle, .. } => drop(self.expected.remove(&handle)),
            Event::TransferFailed { handle, .. } => {
                if let Some(session) = self.sessions.get_mut(&handle) {
                    session.transferring = false;
                    dispatch.stats.transfers_failed += 1;
                    dispatch.post(session.id, PlayerTask::TransferFailed);
                }
            }
            _ => {}
        }
    }

    #[inline]
    fn receive(&mut self, handle: Handle, kind: u32, payload: Bytes, dispatch: &mut Dispatch) {
        let Some(session) = self.sessions.get_mut(&handle).filter(|it| !it.kicked) else { return };
        dispatch.stats.messages += 1;
        let now = dispatch.stats.ticks + dispatch.stats.ticks_lost;
        let ticks_passed = now - std::mem::replace(&mut session.counted_tick, now);
        if ticks_passed > 0 {
            // After a stall, a tick brings all that honest clients sent meanwhile.
            session.messages_left = MAX_MESSAGES_PER_TICK + ticks_passed.min(MAX_STALL_TICKS) - 1;
        }
        if session.messages_left == 0 {
            session.kicked = true;
            return dispatch.kick(handle, "too many game messages at once");
        }
        session.messages_left -= 1;
        if let Some(task) = parse(kind, payload) {
            return dispatch.post(session.id, task);
        }
        let payload = &mut Vec::new();
        let kind = ToClient::refused(kind, Refusal::Malformed).encode(payload);
        dispatch.commands.send(handle, Message::reliable(kind, payload));
        self.count_malformed(handle, dispatch);
    }

    pub fn count_malformed(&mut self, handle: Handle, dispatch: &mut Dispatch) {
        let Some(session) = self.sessions.get_mut(&handle).filter(|it| !it.kicked) else { return };
        dispatch.stats.malformed += 1;
        session.malformed += 1;
        if session.malformed == MAX_MALFORMED {
            session.kicked = true;
            dispatch.kick(handle, "too many malformed game messages");
        }
    }

    fn attach(&mut self, attachment: Attachment, dispatch: &mut Dispatch) {
        let Attachment { handle, user, data, cause, state, .. } = attachment;
        let user = Arc::<str>::from(user);
        self.expected.remove(&handle);
        // A token can lead two routes here. The character obeys only the later.
        if let Some(older) = self.characters.get(&user).map(|character| character.handle) {
            self.detach(older, Reason::REPLACED, Origin::Sdk, dispatch);
        }
        let traveller =
            (cause == Cause::Transfer).then(|| Traveller::load(&state, &self.shared).ok());
        let traveller = traveller.flatten();
        if traveller.is_some() {
            dispatch.stats.transfers_in += 1;
            self.dismiss(&user, Departure::Discarded, dispatch);
        }
        let (id, arrival) = match self.characters.get(&user) {
            Some(character) => (Some(character.id), Arrival::Takeover),
            None if traveller.is_some() => {
                (self.create(&user, traveller, dispatch), Arrival::Transfer)
            }
            None if self.is_full() => (None, Arrival::Login),
            None => (self.create(&user, None, dispatch), Arrival::Login),
        };
        let Some(id) = id else { return dispatch.kick(handle, "the map is full") };
        dispatch.post(id, PlayerTask::Attach(Box::new(Client { handle, arrival, data })));
        let gateway = self.succession.gateway_of(handle.link());
        self.characters.insert(user.clone(), Character { id, handle, gateway });
        let session = Session {
            id,
            user,
            counted_tick: dispatch.stats.ticks + dispatch.stats.ticks_lost,
            messages_left: MAX_MESSAGES_PER_TICK,
            malformed: 0,
            kicked: false,
            transferring: false,
        };
        self.sessions.insert(handle, session);
    }

    fn create(
        &mut self,
        user: &Arc<str>,
        traveller: Option<Traveller>,
        dispatch: &mut Dispatch,
    ) -> Option<CreatureId> {
        let map = &self.shared.content.map;
        let position = match traveller.as_ref().and_then(|traveller| traveller.arrive) {
            Some(point) => map.clamp(point.extend(0.0)),
            None => map.scatter(map.start, map.start_radius, &mut self.random),
        };
        let team = traveller.as_ref().and_then(|traveller| traveller.faction).or_else(|| {
            self.next_team += 1;
            map.teams.get((self.next_team - 1).checked_rem(map.teams.len())?).copied()
        });
        dispatch.create(Box::new(Birth::player(
            map.player,
            position,
            team,
            user.clone(),
            traveller,
        )))
    }

    fn is_full(&self) -> bool {
        self.characters.len() + self.expected.len() >= self.shared.settings.max_players as usize
    }

    fn consider(&mut self, offer: &Attachment, dispatch: &mut Dispatch) {
        if self.is_stopping {
            dispatch.commands.refuse_transfer(offer.handle, "the map is stopping");
        } else if self.is_full() {
            dispatch.commands.refuse_transfer(offer.handle, "the map is full");
        } else if let Err(error) = Traveller::load(&offer.state, &self.shared) {
            dispatch
                .commands
                .refuse_transfer(offer.handle, &format!("unusable character: {error}"));
        } else {
            self.expected.insert(offer.handle);
            dispatch.commands.accept_transfer(offer.handle);
        }
    }

    /// If the client has gone since its character froze, the detach has thawed it again.
    pub fn start_transfer(
        &mut self,
        handle: Handle,
        portal: usize,
        state: &[u8],
        dispatch: &mut Dispatch,
    ) {
        let Some(session) = self.sessions.get_mut(&handle) else { return };
        if self.is_stopping {
            dispatch.stats.transfers_failed += 1;
            dispatch.post(session.id, PlayerTask::TransferFailed);
        } else {
            session.transferring = true;
            dispatch.commands.transfer(handle, &self.shared.content.portals[portal].to, state);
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
