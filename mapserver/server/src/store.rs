//! The loop's end of the store: rounds go out after a tick, and their outcomes come in before one.

use anyhow::Result;
use fangate_map_store::{Access, Clerk};
use fangate_map_world::worlds::Worlds;
use tracing::{error, info};

pub(crate) struct Store {
    clerk: Clerk,
    /// Present exactly while the store is down: why.
    problem: Option<String>,
}

impl Store {
    pub fn open(access: Access) -> Result<Self> {
        Ok(Self { clerk: Clerk::start(access)?, problem: None })
    }

    pub fn take_outcome(&mut self, worlds: &mut Worlds) {
        match self.clerk.take_outcome() {
            Some(Ok(outcome)) => {
                worlds.conclude_round(Some(outcome));
                if self.problem.take().is_some() {
                    info!("the store answers again");
                }
            }
            Some(Err(error)) => {
                worlds.conclude_round(None);
                self.note_problem(format!("{error:#}"));
            }
            None if self.problem.is_none() && worlds.is_store_down() => {
                self.note_problem("the store is slow to answer".into());
            }
            None => {}
        }
        for problem in worlds.take_problems() {
            error!("{problem}");
        }
    }

    pub fn begin_round(&self, worlds: &mut Worlds) {
        if let Some(round) = worlds.next_round() {
            self.clerk.begin(round);
        }
    }

    /// Each cause is logged once, not at every attempt.
    fn note_problem(&mut self, problem: String) {
        if self.problem.as_ref() != Some(&problem) {
            error!(cause = ?problem, "the store is down: play goes on, logins wait, commits and portals are refused");
        }
        self.problem = Some(problem);
    }

    /// `up`, or what is wrong.
    pub fn health(&self) -> &str {
        self.problem.as_deref().unwrap_or("up")
    }
}
