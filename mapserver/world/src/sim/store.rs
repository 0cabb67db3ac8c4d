//! A model of a database, and of the requests that are on their way to it.

use std::sync::Arc;

use anyhow::Result;
use fangate_map_records::{
    Database, Identity, MemoryStore, Outcome, Renewal, Round, Write, Written,
};

/// A store in memory that several processes share.
#[derive(Default)]
pub struct ModelDatabase {
    /// The records.
    pub memory: MemoryStore,
    /// The game that the realm belongs to.
    pub game: Option<String>,
    /// Whether each write of a character fails alone, as if its row were locked.
    pub are_characters_locked: bool,
}

impl ModelDatabase {
    /// Lets a request take effect.
    pub fn serve(&mut self, request: &Request) -> Answer {
        match request {
            Request::Round(round) => Answer::Round(self.run(round).ok().map(Box::new)),
            Request::Renewal(renewal) => Answer::Renewal(self.renew(renewal).ok()),
        }
    }
}

impl Database for ModelDatabase {
    fn identity(&mut self) -> Result<Identity> {
        Ok(Identity { store: 1, realm: "stage".into(), game: self.game.clone() })
    }

    fn name_game(&mut self, game: &str) -> Result<()> {
        self.game.get_or_insert(game.into());
        Ok(())
    }

    fn run(&mut self, round: &Round) -> Result<Outcome> {
        if !self.are_characters_locked {
            return Ok(self.memory.run(round));
        }
        let is_locked = |write: &Write| write.key.is_character();
        let mut rest = round.clone();
        rest.writes.retain(|write| !is_locked(write));
        let mut outcome = self.memory.run(&rest);
        for (index, _) in round.writes.iter().enumerate().filter(|(_, write)| is_locked(write)) {
            outcome.written.insert(index, Written::Failed("it is locked".into()));
        }
        Ok(outcome)
    }

    fn renew(&mut self, renewal: &Renewal) -> Result<Vec<Option<i64>>> {
        Ok(self.memory.renew(renewal))
    }
}

/// What a process asks on one of its two connections.
pub enum Request {
    /// The process's writes, claims and reads.
    Round(Arc<Round>),
    /// The renewal of the process's lease.
    Renewal(Renewal),
}

/// What a process hears. `None` is a failure.
pub enum Answer {
    /// The answer to a round.
    Round(Option<Box<Outcome>>),
    /// The answer to a renewal.
    Renewal(Option<Vec<Option<i64>>>),
}

/// What becomes of a request.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    /// The request takes effect, and the process gets the answer.
    Answered,
    /// The request takes effect, but the process hears that it failed.
    AnswerLost,
    /// The process hears that it failed, and it may take effect at any later time.
    Strays,
    /// The request never reaches the store.
    Refused,
}

impl Fate {
    /// One of the two ways in which a request fails and takes effect all the same.
    pub fn failure(random: &mut fastrand::Rng) -> Self {
        if random.bool() { Self::AnswerLost } else { Self::Strays }
    }
}

/// A request that has been sent, and has not ended.
pub struct InFlight {
    /// What is asked.
    pub request: Request,
    /// How it will end.
    pub fate: Fate,
    /// The tick at which it ends.
    pub ends: u64,
}

impl InFlight {
    /// Returns what the process hears, and the request if that has yet to take effect.
    pub fn end(self, serve: impl FnOnce(&Request) -> Answer) -> (Answer, Option<Request>) {
        let failure = match self.request {
            Request::Round(_) => Answer::Round(None),
            Request::Renewal(_) => Answer::Renewal(None),
        };
        match self.fate {
            Fate::Answered => (serve(&self.request), None),
            Fate::AnswerLost => {
                serve(&self.request);
                (failure, None)
            }
            Fate::Strays => (failure, Some(self.request)),
            Fate::Refused => (failure, None),
        }
    }
}
