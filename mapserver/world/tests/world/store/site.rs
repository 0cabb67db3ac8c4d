//! Map processes, gateways that know nothing of each other, and one store.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use fangate_backend::{Attachment, Bytes, Cause, Event, LinkId, Origin, Reason};
use fangate_map_world::sim::for_each_command;
use fangate_map_world::storage::{ModelStore, Outcome, Round, StoredCharacter};
use fangate_map_world::worlds::Worlds;
use fangate_wire::link::FromBackend;

use super::game::*;
use crate::support::{Content, Handle, Rules, World, settings};

pub const USERS: usize = 4;
pub const MAPS: [&str; 2] = ["a", "b"];
const LINK: LinkId = LinkId::new(1);

#[derive(PartialEq)]
enum Phase {
    Serving,
    Stopping,
    Storing,
}

pub struct Process {
    worlds: Worlds,
    map: usize,
    inbox: VecDeque<Event>,
    phase: Phase,
    pub frozen_until: u64,
    /// Until then its rounds fail, before or after they take effect.
    pub cut_off_until: u64,
    round: Option<Round>,
    outcome: Option<Option<Outcome>>,
}

pub struct Session {
    pub user: usize,
    map: usize,
    /// Its process and handle, while its route is up.
    attached: Option<(i64, Handle)>,
    /// Those of the target, with the offer.
    offer: Option<(i64, Attachment, usize)>,
    pub purse: Option<Purse>,
}

pub struct Site {
    pub now: u64,
    pub random: fastrand::Rng,
    /// By holder.
    pub processes: BTreeMap<i64, Process>,
    /// The process that has each map's name.
    pub linked: [Option<i64>; 2],
    pub sessions: Vec<Session>,
    pub store: ModelStore,
    /// Rounds that failed for their process, and may yet take effect.
    pub strays: Vec<Round>,
    /// The commits that have happened, for each user.
    pub trades: [BTreeSet<String>; USERS],
    pub confirmed: usize,
    pub transfers: usize,
    contents: [Content; 2],
    last_number: u64,
}

impl Site {
    pub fn new(seed: u64, contents: [Content; 2]) -> Self {
        Self {
            now: 0,
            random: fastrand::Rng::with_seed(seed),
            processes: BTreeMap::new(),
            linked: [None; 2],
            sessions: Vec::new(),
            store: ModelStore::default(),
            strays: Vec::new(),
            trades: Default::default(),
            confirmed: 0,
            transfers: 0,
            contents,
            last_number: 0,
        }
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn tell(&mut self, holder: i64, event: Event) {
        if let Some(process) = self.processes.get_mut(&holder) {
            process.inbox.push_back(event);
        }
    }

    /// Starts a process that takes the map over.
    pub fn start(&mut self, map: usize) {
        self.unlink(map, Reason::REPLACED);
        let holder = self.next_number() as i64;
        let settings = settings(|it| {
            it.linger = Duration::from_millis(100);
            it.save_interval = Duration::from_millis(300);
            it.claim_timeout = Duration::from_millis(300);
            it.absent_map_wait = Duration::from_millis(300);
        });
        let builder = World::builder(self.contents[map].clone()).rules(Bank).settings(settings);
        let worlds = builder.workers(2).interleaved().seed(self.random.u64(..)).build_all(
            None,
            Vec::new(),
            Some(holder),
        );
        let process = Process {
            worlds: worlds.unwrap(),
            map,
            inbox: [Event::link_up(LINK, "gateway")].into(),
            phase: Phase::Serving,
            frozen_until: 0,
            cut_off_until: 0,
            round: None,
            outcome: None,
        };
        self.processes.insert(holder, process);
        self.linked[map] = Some(holder);
    }

    pub fn stop(&mut self, holder: i64) {
        let process = self.processes.get_mut(&holder).unwrap();
        if process.phase == Phase::Serving {
            process.phase = Phase::Stopping;
            process.worlds.begin_stop();
        }
    }

    pub fn kill(&mut self, holder: i64) {
        let process = self.processes.remove(&holder).unwrap();
        self.strays.extend(process.round);
        if self.linked[process.map] == Some(holder) {
            self.unlink(process.map, Reason::LINK_LOST);
        }
    }

    fn unlink(&mut self, map: usize, reason: Reason) {
        let Some(holder) = self.linked[map].take() else { return };
        for index in 0..self.sessions.len() {
            if let Some((_, handle)) =
                self.sessions[index].attached.take_if(|(at, _)| *at == holder)
            {
                self.tell(holder, Event::detached(handle, Reason::LINK_LOST, Origin::Sdk));
            }
            if let Some((_, offer, _)) =
                self.sessions[index].offer.take_if(|(at, ..)| *at == holder)
            {
                self.tell(holder, Event::transfer_cancelled(offer.handle));
                self.fail_transfer(index);
            }
        }
        self.tell(holder, Event::link_down(LINK, "gateway", reason));
    }

    pub fn log_in(&mut self, user: usize, map: usize) {
        self.sessions.push(Session { user, map, attached: None, offer: None, purse: None });
    }

    pub fn log_out(&mut self, index: usize) {
        let session = self.sessions.remove(index);
        if let Some((holder, handle)) = session.attached {
            self.tell(holder, Event::detached(handle, Reason::NORMAL, Origin::Gateway));
        }
        if let Some((holder, offer, _)) = session.offer {
            self.tell(holder, Event::transfer_cancelled(offer.handle));
        }
    }

    pub fn send(&mut self, index: usize, kind: u32, payload: &[u8]) {
        if let Session { attached: Some((holder, handle)), offer: None, .. } = self.sessions[index]
        {
            self.tell(
                holder,
                Event::Message { handle, kind, payload: Bytes::copy_from_slice(payload) },
            );
        }
    }

    fn attachment(&mut self, index: usize) -> Attachment {
        Attachment::new(
            Handle::new(LINK, self.next_number()),
            self.sessions[index].user.to_string(),
        )
    }

    pub fn tick(&mut self) {
        self.now += 1;
        for index in 0..self.sessions.len() {
            if let Session { attached: None, offer: None, map, .. } = self.sessions[index]
                && let Some(holder) = self.linked[map]
            {
                let attachment = self.attachment(index);
                self.sessions[index].attached = Some((holder, attachment.handle));
                self.tell(holder, Event::Attached(Box::new(attachment)));
            }
        }
        for holder in Vec::from_iter(self.processes.keys().copied()) {
            self.serve_round(holder);
            if self.now >= self.processes[&holder].frozen_until {
                self.tick_process(holder);
            }
        }
        if !self.strays.is_empty() && self.random.u8(..20) == 0 {
            let stray = self.strays.swap_remove(self.random.usize(..self.strays.len()));
            self.run(&stray);
        }
    }

    fn serve_round(&mut self, holder: i64) {
        let process = self.processes.get_mut(&holder).unwrap();
        let is_cut_off = self.now < process.cut_off_until;
        let Some(round) = process.round.take_if(|_| self.random.bool()) else { return };
        let outcome = if is_cut_off && self.random.bool() {
            self.strays.push(round);
            None
        } else {
            Some(self.run(&round)).filter(|_| !is_cut_off)
        };
        self.processes.get_mut(&holder).unwrap().outcome = Some(outcome);
    }

    /// After every round the store has all the gold, and every commit that has happened.
    fn run(&mut self, round: &Round) -> Outcome {
        let outcome = self.store.run(round);
        for (commit, _) in
            round.commits.iter().zip(&outcome.committed).filter(|(_, has_happened)| **has_happened)
        {
            for write in &commit.writes {
                self.trades[write.key.user.parse::<usize>().unwrap()].insert(commit.id.clone());
            }
        }
        let purses = self.stored_purses();
        assert_eq!(purses.iter().map(|purse| purse.gold).sum::<u32>(), USERS as u32 * FIRST_GOLD);
        assert_eq!(
            purses.map(|purse| purse.trades as usize),
            self.trades.each_ref().map(BTreeSet::len)
        );
        outcome
    }

    pub fn stored_purses(&self) -> [Purse; USERS] {
        let mut purses = [Purse::default(); USERS];
        for (key, contents) in self.store.records() {
            let character = StoredCharacter::decode(&contents.bytes).unwrap();
            purses[key.user.parse::<usize>().unwrap()] =
                Bank.load(character.rules_bytes()).unwrap();
        }
        purses
    }

    pub fn characters(&self) -> u32 {
        self.processes.values().map(|process| process.worlds.players()).sum()
    }

    fn tick_process(&mut self, holder: i64) {
        let process = self.processes.get_mut(&holder).unwrap();
        let worlds = &mut process.worlds;
        if process.phase != Phase::Storing {
            for event in process.inbox.drain(..) {
                worlds.handle(0, event);
            }
        }
        if let Some(outcome) = process.outcome.take() {
            worlds.conclude_round(outcome);
        }
        worlds.tick();
        worlds.check_invariants();
        assert_eq!(worlds.stats().hook_panics, 0);
        if let Some(round) = worlds.next_round() {
            assert!(process.round.replace(round).is_none());
        }
        let batch = std::mem::take(worlds.commands(0));
        let is_done = process.phase == Phase::Storing && worlds.is_stored();
        if process.phase == Phase::Stopping && worlds.is_ready_to_stop() {
            process.phase = Phase::Storing;
            worlds.dismiss_players();
        }
        if self.linked[process.map] == Some(holder) {
            for_each_command(&batch, LINK, |command, _| self.obey(command));
        } else {
            self.stop(holder);
        }
        if is_done {
            self.kill(holder);
        }
    }

    fn find(&self, number: u64) -> Option<usize> {
        self.sessions
            .iter()
            .position(|it| it.attached.is_some_and(|(_, handle)| handle.number() == number))
    }

    fn find_offer(&self, number: u64) -> Option<usize> {
        self.sessions
            .iter()
            .position(|it| it.offer.as_ref().is_some_and(|it| it.1.handle.number() == number))
    }

    fn fail_transfer(&mut self, index: usize) {
        if let Some((holder, handle)) = self.sessions[index].attached {
            self.tell(holder, Event::transfer_failed(handle, Reason::TRANSFER_REFUSED, ""));
        }
    }

    fn obey(&mut self, command: FromBackend) {
        match command {
            FromBackend::Send { message, .. } if message.kind == SETTLED => {
                let id = str::from_utf8(&message.payload[1..]).unwrap();
                assert_eq!(self.store.has_happened(id), Some(message.payload[0] == 1));
                self.confirmed += usize::from(message.payload[0]);
            }
            FromBackend::Send { handle, message } if message.kind == PURSE => {
                if let Some(index) = self.find(handle) {
                    self.sessions[index].purse = Bank.load(message.payload);
                }
            }
            FromBackend::Kick { handle, .. } => {
                if let Some(index) = self.find(handle) {
                    self.log_out(index);
                }
            }
            FromBackend::Transfer { handle, address, state } => {
                let Some(index) = self.find(handle) else { return };
                let map = MAPS.iter().position(|name| *name == address).unwrap();
                let Some(holder) = self.linked[map] else { return self.fail_transfer(index) };
                let mut offer = self.attachment(index);
                offer.cause = Cause::Transfer;
                offer.state = state.into();
                self.tell(holder, Event::TransferOffered(Box::new(offer.clone())));
                assert!(self.sessions[index].offer.replace((holder, offer, map)).is_none());
            }
            FromBackend::AcceptTransfer { handle } => {
                let Some(index) = self.find_offer(handle) else { return };
                let session = &mut self.sessions[index];
                let (holder, offer, map) = session.offer.take().unwrap();
                session.map = map;
                if let Some((source, handle)) = session.attached.replace((holder, offer.handle)) {
                    self.tell(
                        source,
                        Event::detached(handle, Reason::TRANSFERRED, Origin::Gateway),
                    );
                }
                self.tell(holder, Event::Attached(Box::new(offer)));
                self.transfers += 1;
            }
            FromBackend::RefuseTransfer { handle, .. } => {
                let Some(index) = self.find_offer(handle) else { return };
                self.sessions[index].offer = None;
                self.fail_transfer(index);
            }
            _ => {}
        }
    }

    /// Lets a transfer that is still open run into the gateway's deadline.
    pub fn time_out(&mut self, index: usize) {
        if let Some((holder, offer, _)) = self.sessions[index].offer.take() {
            self.tell(holder, Event::transfer_cancelled(offer.handle));
            self.fail_transfer(index);
        }
    }
}
