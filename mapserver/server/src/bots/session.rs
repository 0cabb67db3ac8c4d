//! One bot's side of its session: what it has heard, and what it is about to send. The swarm writes
//! here between the bot's turns, and the bot's [`Player`](super::Player) during them.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use fangate_map_terrain::Search;
use fangate_swarm::Outbox;

use super::ground::{Ground, Grounds};
use super::tally::Tally;
use crate::messages::{Event, Motion, Refusal, ToClient, ToServer, View, Violation, time_of};

/// A bot keeps this many of the game's messages until it reads them, and then drops the oldest.
const MAX_INBOX: usize = 256;

/// What all bots of a run share.
#[derive(Default)]
pub(super) struct Shared {
    pub tally: Tally,
    pub grounds: Grounds,
    pub search: Search,
}

/// One of the game's own messages.
pub(super) struct Received {
    /// How many of them the bot had received before this one.
    pub number: u64,
    pub at: Instant,
    pub kind: u32,
    pub payload: Vec<u8>,
}

/// The request whose answer a bot waits for.
pub(super) struct Pending {
    pub kind: u32,
    pub refusal: Option<Refusal>,
}

pub(super) struct Session {
    /// When the present turn was due.
    pub now: Instant,
    pub turns: u64,
    /// A bot may hold this across turns. It is then copied before it changes.
    pub view: Rc<View>,
    pub ground: Rc<Ground>,
    catalog: CatalogState,
    catalog_text: Vec<u8>,
    /// The server does not echo moves, so this is ahead of the bot's own ghost.
    pub motion: Motion,
    pub has_moved_this_turn: bool,
    pub welcomes: u64,
    pub welcomed_at: Instant,
    pub corrections: u64,
    /// When the map last told of a cast of the bot's own.
    pub cast_at: Option<Instant>,
    /// When the last targeting time of that cast is over.
    pub busy_until: Instant,
    /// For each skill that has been used, when it can be used again.
    pub ready_at: BTreeMap<u16, Instant>,
    pub inbox: VecDeque<Received>,
    pub received: u64,
    pub pending: Option<Pending>,
    /// Kinds and payloads, which leave at the end of the turn.
    pub outgoing: Vec<(u32, Vec<u8>)>,
    /// Why messages could not be read. The swarm counts each as lost.
    pub losses: Vec<String>,
}

/// How far a bot is with the catalog of the map that welcomed it last.
#[derive(Clone, Copy, PartialEq)]
enum CatalogState {
    Missing,
    Requested,
    Known,
}

impl Session {
    pub fn new(now: Instant) -> Self {
        Self {
            now,
            turns: 0,
            view: Rc::default(),
            ground: Rc::default(),
            catalog: CatalogState::Missing,
            catalog_text: Vec::new(),
            motion: Motion::default(),
            has_moved_this_turn: false,
            welcomes: 0,
            welcomed_at: now,
            corrections: 0,
            cast_at: None,
            busy_until: now,
            ready_at: BTreeMap::new(),
            inbox: VecDeque::new(),
            received: 0,
            pending: None,
            outgoing: Vec::new(),
            losses: Vec::new(),
        }
    }

    pub fn hear(
        &mut self,
        message: &ToClient,
        now: Instant,
        shared: &mut Shared,
    ) -> Result<(), Violation> {
        let message = self.view.expand(message.clone());
        match &message {
            ToClient::Welcome(welcome) => {
                self.motion = Motion::at_rest(welcome.position, 0.0);
                self.welcomes += 1;
                self.welcomed_at = now;
                self.catalog = CatalogState::Missing;
                self.catalog_text.clear();
                self.ready_at.clear();
                self.outgoing.clear();
            }
            ToClient::Catalog { last, part, .. } => {
                self.catalog_text.extend_from_slice(part);
                if *last {
                    self.read_catalog(&mut shared.grounds);
                }
            }
            ToClient::Corrected { position, .. } => {
                self.motion = Motion::at_rest(*position, self.motion.facing);
                self.corrections += 1;
            }
            ToClient::Vitals(vitals) => {
                let cooling = vitals.cooldowns.iter();
                self.ready_at.extend(cooling.map(|(skill, ticks)| (*skill, now + time_of(*ticks))));
            }
            ToClient::Event { id, event: Event::Casting { skill, .. }, .. }
                if Some(*id) == self.view.own_id() =>
            {
                self.note_cast(*skill, now)
            }
            ToClient::Refused { kind, reason, .. } => match &mut self.pending {
                Some(Pending { kind: awaited, refusal: refusal @ None }) if awaited == kind => {
                    *refusal = Some(*reason);
                }
                _ => shared.tally.count_refusal(&format!("a message of kind {kind}"), *reason),
            },
            _ => {}
        }
        Rc::make_mut(&mut self.view).apply(&message)
    }

    pub fn hear_game(&mut self, kind: u32, payload: &[u8], at: Instant, tally: &mut Tally) {
        if self.inbox.len() == MAX_INBOX {
            self.inbox.pop_front();
            tally.unread += 1;
        }
        self.inbox.push_back(Received { number: self.received, at, kind, payload: payload.into() });
        self.received += 1;
    }

    fn read_catalog(&mut self, grounds: &mut Grounds) {
        match grounds.get(std::mem::take(&mut self.catalog_text)) {
            Ok(ground) => {
                // The game's real clients ask for it, so the map has the same work.
                if ground.catalog.view.background && self.catalog != CatalogState::Known {
                    self.send(ToServer::AcceptBackground);
                }
                self.ground = ground;
                self.catalog = CatalogState::Known;
            }
            Err(error) => self.losses.push(error.to_string()),
        }
    }

    fn note_cast(&mut self, skill: u16, now: Instant) {
        self.cast_at = Some(now);
        if let Some(definition) = self.ground.catalog.skills.get(usize::from(skill)) {
            let last_time = definition.times.iter().map(|time| time.at).max();
            self.busy_until = now + time_of(last_time.unwrap_or(0));
            self.ready_at.insert(skill, now + time_of(definition.cooldown));
        }
    }

    pub fn send(&mut self, message: ToServer) {
        let mut payload = Vec::new();
        let kind = message.encode(&mut payload);
        self.outgoing.push((kind, payload));
    }

    pub fn report_motion(&mut self, motion: Motion) {
        self.motion = motion;
        self.has_moved_this_turn = true;
        self.send(ToServer::Move { epoch: self.view.epoch(), motion });
    }

    /// Tells the map that the bot stands still, unless it has taken a step in this turn.
    pub fn stop(&mut self) {
        if !self.has_moved_this_turn && self.motion.speed > 0.0 {
            self.report_motion(Motion { speed: 0.0, ..self.motion });
        }
    }

    /// Whether the bot knows enough of its map to play this turn.
    pub fn begin_turn(&mut self, due: Instant) -> bool {
        self.now = due;
        self.turns += 1;
        self.has_moved_this_turn = false;
        if self.catalog == CatalogState::Missing {
            self.catalog = CatalogState::Requested;
            self.send(ToServer::GetCatalog);
        }
        self.catalog == CatalogState::Known && self.view.own().is_some()
    }

    pub fn end_turn(&mut self, outbox: &mut Outbox) {
        self.stop();
        for (kind, payload) in self.outgoing.drain(..) {
            outbox.send_bytes(kind, &payload);
        }
        for cause in self.losses.drain(..) {
            outbox.lose(cause);
        }
    }
}
