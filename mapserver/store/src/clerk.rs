//! The thread that waits for the database, so that the tick never does.

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender, bounded};
use fangate_map_world::storage::{Outcome, Round};

use crate::{Access, Database};

/// Runs one round at a time. Its thread ends with it, once any round under way is over.
pub struct Clerk {
    rounds: Sender<Round>,
    outcomes: Receiver<Result<Outcome>>,
}

impl Clerk {
    /// Opens the store, which must succeed this once. Later it connects again after each failure.
    pub fn start(access: Access) -> Result<Self> {
        let mut database = Some(access.open()?);
        let (rounds, asked) = bounded::<Round>(1);
        let (answers, outcomes) = bounded(1);
        std::thread::Builder::new().name("store".into()).spawn(move || {
            for round in asked {
                let _ = answers.send(run(&access, &mut database, &round));
            }
        })?;
        Ok(Self { rounds, outcomes })
    }

    /// Starts a round. The outcome of the one before must have been taken.
    pub fn begin(&self, round: Round) {
        assert!(self.rounds.try_send(round).is_ok(), "the store's thread is busy or has panicked");
    }

    /// The round's outcome, if it has come.
    pub fn take_outcome(&self) -> Option<Result<Outcome>> {
        self.outcomes.try_recv().ok()
    }
}

fn run(access: &Access, kept: &mut Option<Box<dyn Database>>, round: &Round) -> Result<Outcome> {
    let mut database = kept.take().map_or_else(|| access.open(), Ok)?;
    let outcome =
        database.run(round).with_context(|| format!("cannot use the store {}", access.location))?;
    *kept = Some(database);
    Ok(outcome)
}
