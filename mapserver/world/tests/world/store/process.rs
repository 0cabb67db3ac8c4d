//! One process at a time on a store that outlives it, with one player.

use std::time::Duration;

use fangate_backend::{Attachment, Bytes, Event as LinkEvent, LinkId};
use fangate_map_world::records::{
    Database, Identity, MemoryStore, Outcome, Renewal, Round, Write, Written,
};
use fangate_map_world::sim::for_each_command;
use fangate_wire::link::FromBackend;

use crate::support::*;

const ADA: Handle = Handle::new(LinkId::new(1), 1);
/// The kind of the lines of text that the rules send.
pub const LINE: u32 = 100;

#[derive(Default)]
pub struct TestStore {
    pub memory: MemoryStore,
    pub game: Option<String>,
    pub is_down: bool,
    /// Whether each write of a character fails alone, as if its row were locked.
    pub are_characters_locked: bool,
    last_holder: i64,
}

impl Database for TestStore {
    fn identity(&mut self) -> anyhow::Result<Identity> {
        Ok(Identity { store: 1, realm: "realm".into(), game: self.game.clone() })
    }

    fn name_game(&mut self, game: &str) -> anyhow::Result<()> {
        self.game.get_or_insert(game.into());
        Ok(())
    }

    fn run(&mut self, round: &Round) -> anyhow::Result<Outcome> {
        anyhow::ensure!(!self.is_down);
        let is_locked = |write: &Write| self.are_characters_locked && write.key.is_character();
        let mut rest = round.clone();
        rest.writes.retain(|write| !is_locked(write));
        let mut outcome = self.memory.run(&rest);
        for (index, _) in round.writes.iter().enumerate().filter(|(_, write)| is_locked(write)) {
            outcome.written.insert(index, Written::Failed("it is locked".into()));
        }
        Ok(outcome)
    }

    fn renew(&mut self, renewal: &Renewal) -> anyhow::Result<Vec<Option<i64>>> {
        anyhow::ensure!(!self.is_down);
        Ok(self.memory.renew(renewal))
    }
}

pub struct Process<'a> {
    pub world: World,
    pub store: &'a mut TestStore,
}

impl<'a> Process<'a> {
    /// A process that has its names and is linked.
    pub fn start(store: &'a mut TestStore, mut world: World) -> Self {
        store.last_holder += 1;
        world.use_database(StoreOptions {
            holder: store.last_holder,
            identity: world.check_game(store).unwrap(),
            reconnect_time: Duration::ZERO,
            takeover: false,
        });
        world.check_invariants_in_every_tick();
        let mut process = Self { world, store };
        process.play();
        process.world.handle(LinkEvent::link_up(ADA.link(), "gateway"));
        process
    }

    /// Logs Ada in on the first map.
    pub fn log_in(&mut self, instance: &str) -> Vec<String> {
        let mut ada = Attachment::new(ADA, "ada");
        ada.instance = instance.into();
        self.world.handle(LinkEvent::Attached(Box::new(ada)));
        self.play()
    }

    pub fn send(&mut self) -> Vec<String> {
        self.world.handle(LinkEvent::Message { handle: ADA, kind: LINE, payload: Bytes::new() });
        self.play()
    }

    /// Gives what Ada is told in half a second.
    pub fn play(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        for _ in 0..SECOND / 2 {
            for_each_command(self.world.tick(), ADA.link(), |command, _| match command {
                FromBackend::Send { message, .. } if message.kind == LINE => {
                    lines.push(String::from_utf8(message.payload.into()).unwrap());
                }
                FromBackend::Kick { detail, .. } => lines.push(detail.into()),
                _ => {}
            });
            if let Some(renewal) = self.world.next_renewal() {
                self.world.conclude_renewal(self.store.renew(&renewal).ok());
            }
            if let Some(round) = self.world.next_round() {
                self.world.conclude_round(self.store.run(&round).ok());
            }
        }
        lines
    }

    pub fn stop(mut self) {
        self.world.begin_stop();
        self.play();
        assert!(self.world.has_ended());
    }
}
