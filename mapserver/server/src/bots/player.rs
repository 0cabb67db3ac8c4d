//! What a bot sees and does. Walking is in `walking.rs`.

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::Failure;
use super::session::{Pending, Received, Session, Shared};
use crate::messages::catalog::{Archetype, Catalog};
use crate::messages::typed::{self, ClientMessage, ServerMessage};
use crate::messages::{Ghost, GhostId, ToServer, Vec3, View};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(10);

/// A bot's client: what it knows of its map, and all that it can do there.
///
/// A bot runs only while it is on a map and has that map's catalog. Nothing changes between two awaits.
pub struct Player {
    pub(super) session: Rc<RefCell<Session>>,
    pub(super) shared: Rc<RefCell<Shared>>,
    random: fastrand::Rng,
    patience: Duration,
}

impl Player {
    pub(super) fn new(
        number: u32,
        session: Rc<RefCell<Session>>,
        shared: Rc<RefCell<Shared>>,
    ) -> Self {
        let random = fastrand::Rng::with_seed(number.into());
        Self { session, shared, random, patience: DEFAULT_PATIENCE }
    }

    /// The bot's ghosts and vitals as they are in this turn. Ask again after an await.
    pub fn view(&self) -> Rc<View> {
        self.session.borrow().view.clone()
    }

    /// The catalog of the bot's map.
    pub fn catalog(&self) -> Rc<Catalog> {
        self.session.borrow().ground.catalog.clone()
    }

    /// The bot's own creature, where the bot has walked it to.
    pub fn own(&self) -> Ghost {
        let session = self.session.borrow();
        let mut own = session.view.own().expect("a bot runs only while it has a creature").clone();
        own.motion = session.motion.pack();
        own
    }

    /// Where the bot stands.
    pub fn position(&self) -> Vec3 {
        self.session.borrow().motion.position
    }

    /// Where a creature is, if it is in view and alive.
    pub fn position_of(&self, id: GhostId) -> Option<Vec3> {
        let view = self.view();
        let ghost = view.ghost(id).filter(|ghost| !ghost.condition.dead)?;
        Some(ghost.motion.unpack().position)
    }

    /// The nearest living creature in view that is `wanted`, other than its own.
    pub fn nearest(&self, wanted: impl Fn(&Ghost, &Archetype) -> bool) -> Option<GhostId> {
        let (view, catalog, here) = (self.view(), self.catalog(), self.position());
        let candidates = view.ghosts().filter(|(id, ghost)| {
            let archetype = catalog.creatures.get(usize::from(ghost.archetype));
            Some(*id) != view.own_id()
                && !ghost.condition.dead
                && archetype.is_some_and(|archetype| wanted(ghost, archetype))
        });
        let distance = |ghost: &Ghost| ghost.motion.unpack().position.distance_squared(here);
        candidates.min_by(|a, b| distance(a.1).total_cmp(&distance(b.1))).map(|(id, _)| id)
    }

    /// The nearest living creature in view whose faction is an enemy of its own.
    pub fn nearest_enemy(&self) -> Option<GhostId> {
        let catalog = self.catalog();
        let enemies = &catalog.factions.get(usize::from(self.own().condition.faction))?.enemies;
        self.nearest(|ghost, _| ghost.health > 0 && enemies.contains(&ghost.condition.faction))
    }

    /// A number from 0 up to 1. A bot gets the same ones in every run.
    pub fn random(&mut self) -> f32 {
        self.random.f32()
    }

    /// When this turn was due.
    pub fn now(&self) -> Instant {
        self.session.borrow().now
    }

    /// Counts an action of your own for the report, which has taken from `began` until this turn.
    pub fn record(&mut self, action: &str, began: Instant) {
        let time = self.now().saturating_duration_since(began);
        self.shared.borrow_mut().tally.action(action).record(time);
    }

    /// Sets how long the bot waits for an answer. The default is 10 s.
    pub fn set_patience(&mut self, patience: Duration) {
        self.patience = patience;
    }

    /// Waits for the bot's next turn. A bot has ten turns a second.
    pub async fn next_turn(&mut self) {
        let this_turn = self.session.borrow().turns;
        let is_later = || self.session.borrow().turns > this_turn;
        poll_fn(|_| if is_later() { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    /// Stands still for this time, and at least until its next turn.
    pub async fn sleep(&mut self, time: Duration) {
        let began = self.now();
        self.next_turn().await;
        while self.now() - began < time {
            self.next_turn().await;
        }
    }

    /// Sends one of the game's typed messages, and waits for nothing.
    pub fn send<M: ClientMessage>(&mut self, message: &M) {
        self.send_bytes(M::KIND, &typed::encode(message));
    }

    /// Sends a message in a format of the game's own.
    pub fn send_bytes(&mut self, kind: u32, payload: &[u8]) {
        self.session.borrow_mut().outgoing.push((kind, payload.into()));
    }

    /// Sends one of the map server's own messages, such as [`ToServer::Say`] or [`ToServer::Use`].
    pub fn send_to_map(&mut self, message: ToServer) {
        self.session.borrow_mut().send(message);
    }

    /// Takes the oldest unread message of this type, if there is one.
    pub fn receive<M: ServerMessage>(&mut self) -> Option<M> {
        self.take(0, M::KIND, &mut |payload| typed::decode(payload).map(Some)).map(|(_, it)| it)
    }

    /// Takes the payload of the oldest unread message of this kind, if there is one.
    pub fn receive_bytes(&mut self, kind: u32) -> Option<Vec<u8>> {
        self.take(0, kind, &mut |payload| Ok(Some(payload.into()))).map(|(_, it)| it)
    }

    /// Waits for an unread message for which `pick` gives something, and takes it. The others stay unread.
    pub async fn wait_for<M: ServerMessage, T>(
        &mut self,
        mut pick: impl FnMut(M) -> Option<T>,
    ) -> Result<T, Failure> {
        let began = self.now();
        let mut first = 0;
        loop {
            if let Some((_, picked)) = self.take_typed(&mut first, &mut pick) {
                return Ok(picked);
            }
            if self.now() - began >= self.patience {
                return Err(Failure::NoAnswer);
            }
            self.next_turn().await;
        }
    }

    /// Sends a request, and waits for its refusal or its answer: the first later message for which `pick`
    /// gives something. The others stay unread. The report has the time until the answer came as `action`.
    pub async fn ask<Request: ClientMessage, Answer: ServerMessage, T>(
        &mut self,
        action: &str,
        request: &Request,
        mut pick: impl FnMut(Answer) -> Option<T>,
    ) -> Result<T, Failure> {
        let mut first = self.session.borrow().received;
        self.send(request);
        self.await_answer(action, Request::KIND, |me| me.take_typed(&mut first, &mut pick)).await
    }

    /// Whether the catalog has this skill, it has cooled down, and the bot's last cast is over.
    pub fn is_ready(&self, skill: &str) -> bool {
        let session = self.session.borrow();
        let has_cooled = |skill| session.ready_at.get(&skill).is_none_or(|at| *at <= session.now);
        session.busy_until <= session.now
            && session.ground.catalog.skill(skill).is_some_and(has_cooled)
    }

    /// Uses a skill toward a point, and waits until the map has started or refused it. The report has that
    /// time as `cast SKILL`.
    pub async fn cast(&mut self, skill: &str, toward: Vec3) -> Result<(), Failure> {
        let number = self.catalog().skill(skill).ok_or_else(|| Failure::Unknown(skill.into()))?;
        self.check_alive()?;
        let aim = (toward - self.position()).normalize_or(Vec3::X);
        {
            let mut session = self.session.borrow_mut();
            // The map would otherwise carry the last step on, and strike from there.
            session.stop();
            session.cast_at = None;
            session.send(ToServer::Cast { skill: number, aim });
        }
        let start = |me: &mut Self| me.session.borrow().cast_at.map(|at| (at, ()));
        self.await_answer(&format!("cast {skill}"), ToServer::CAST, start).await
    }

    pub(super) fn check_alive(&self) -> Result<(), Failure> {
        let is_dead = self.view().own().is_some_and(|own| own.condition.dead);
        if is_dead { Err(Failure::Dead) } else { Ok(()) }
    }

    /// Waits for the outcome of a request of this `kind` that leaves in this turn, and counts it. `answer`
    /// returns the time at which the answer was read, so the wait for a turn is no part of the action's time.
    pub(super) async fn await_answer<T>(
        &mut self,
        action: &str,
        kind: u32,
        mut answer: impl FnMut(&mut Self) -> Option<(Instant, T)>,
    ) -> Result<T, Failure> {
        let asked = self.now();
        self.session.borrow_mut().pending = Some(Pending { kind, refusal: None });
        let outcome = loop {
            self.next_turn().await;
            if let Some(reason) = self.session.borrow().pending.as_ref().and_then(|it| it.refusal) {
                break Err(Failure::Refused(reason));
            }
            if let Some(answered) = answer(self) {
                break Ok(answered);
            }
            if self.now() - asked >= self.patience {
                break Err(Failure::NoAnswer);
            }
        };
        self.session.borrow_mut().pending = None;
        let tally = &mut self.shared.borrow_mut().tally;
        let row = tally.action(action);
        row.is_request = true;
        match &outcome {
            Ok((at, _)) => row.record(at.saturating_duration_since(asked)),
            Err(Failure::Refused(reason)) => {
                row.refused += 1;
                tally.count_refusal(action, *reason);
            }
            Err(_) => row.unanswered += 1,
        }
        outcome.map(|(_, value)| value)
    }

    /// Moves `first` past the messages that `pick` has seen, so that it sees each once.
    fn take_typed<M: ServerMessage, T>(
        &mut self,
        first: &mut u64,
        pick: &mut impl FnMut(M) -> Option<T>,
    ) -> Option<(Instant, T)> {
        let from = std::mem::replace(first, self.session.borrow().received);
        self.take(from, M::KIND, &mut |payload| typed::decode(payload).map(&mut *pick))
    }

    /// Removes the first message of `kind`, from the number `first` on, for which `read` gives something.
    /// A message that cannot be read is removed too, and counts as lost.
    fn take<T>(
        &mut self,
        first: u64,
        kind: u32,
        read: &mut impl FnMut(&[u8]) -> Result<Option<T>, typed::Error>,
    ) -> Option<(Instant, T)> {
        let Session { inbox, losses, .. } = &mut *self.session.borrow_mut();
        let mut taken = None;
        inbox.retain(|message: &Received| {
            if taken.is_some() || message.number < first || message.kind != kind {
                return true;
            }
            match read(&message.payload) {
                Ok(None) => return true,
                Ok(Some(value)) => taken = Some((message.at, value)),
                Err(error) => {
                    losses.push(format!("a message of kind {kind} cannot be read: {error}"))
                }
            }
            false
        });
        taken
    }
}
