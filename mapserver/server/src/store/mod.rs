//! The loop's end of the store: rounds and renewals go out after a tick, and their answers come in before
//! one. Each has a connection of its own, so that the lease never waits behind the saves.

mod connection;

use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use fangate_map_world::World;
use fangate_map_world::records::{Database, Identity, Outcome, Renewal, Round, Store};
use tracing::{error, info};

use self::connection::{Connection, Source};

/// How long an exit waits for the answer to a last poll or renewal.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

const SLOW: &str = "the store is slow to answer";

pub(crate) struct StoreLink {
    source: Arc<Source>,
    rounds: Connection<Arc<Round>, Outcome>,
    renewals: Connection<Renewal, Vec<Option<i64>>>,
    /// Why the store is down, while it is.
    problem: Option<String>,
    /// Why the lease cannot be renewed, while it cannot.
    lease_problem: Option<String>,
    last_answer: Instant,
}

impl StoreLink {
    /// `database` is a connection to `store`, which has this identity.
    pub fn start(
        store: Arc<dyn Store>,
        database: Box<dyn Database>,
        identity: Identity,
    ) -> Result<Self> {
        let for_lease = store.connect()?;
        let source = Arc::new(Source { store: RwLock::new(store), identity });
        Ok(Self {
            rounds: Connection::start(
                "store",
                source.clone(),
                database,
                |it, round: &Arc<Round>| it.run(round),
            )?,
            renewals: Connection::start("lease", source.clone(), for_lease, |it, renewal| {
                it.renew(renewal)
            })?,
            source,
            problem: None,
            lease_problem: None,
            last_answer: Instant::now(),
        })
    }

    /// Makes every later connection go through `store`.
    pub fn replace_access(&self, store: Arc<dyn Store>) {
        *self.source.store.write().unwrap_or_else(PoisonError::into_inner) = store;
    }

    pub fn take_answers(&mut self, world: &mut World) {
        if let Some(answer) = self.renewals.take_answer() {
            let problem = answer.as_ref().err().map(|error| format!("{error:#}"));
            if let Some(cause) = problem.as_ref().filter(|_| problem != self.lease_problem) {
                error!(cause, "the lease cannot be renewed: logins and logouts wait");
            }
            self.lease_problem = problem;
            world.conclude_renewal(answer.ok());
        }
        match self.rounds.take_answer() {
            Some(Ok(outcome)) => {
                world.conclude_round(Some(outcome));
                self.last_answer = Instant::now();
                if self.problem.take().is_some() {
                    info!("the store answers again");
                }
            }
            Some(Err(error)) => {
                world.conclude_round(None);
                self.note_problem(format!("{error:#}"));
            }
            None if self.problem.is_none() && world.is_store_down() => {
                self.note_problem(SLOW.into());
            }
            None => {}
        }
        for problem in world.take_problems() {
            error!("{problem}");
        }
    }

    pub fn begin_requests(&mut self, world: &mut World) {
        if let Some(renewal) = world.next_renewal() {
            self.renewals.begin(renewal);
        }
        if let Some(round) = world.next_round() {
            self.rounds.begin(round);
        }
    }

    /// Logs each cause once, and not at every attempt.
    fn note_problem(&mut self, problem: String) {
        if self.problem.as_ref() != Some(&problem) {
            error!(
                cause = problem,
                "the store is down: play goes on, logins wait, commits and portals are refused"
            );
        }
        self.problem = Some(problem);
    }

    /// What is wrong, if anything is.
    pub fn problem(&self) -> Option<&str> {
        self.problem.as_deref().or(self.lease_problem.as_deref())
    }

    /// Why the last request failed, if it did. A store that is only slow has not failed.
    pub fn failure(&self) -> Option<&str> {
        self.problem().filter(|problem| *problem != SLOW)
    }

    /// When a round was last answered.
    pub fn last_answer(&self) -> Instant {
        self.last_answer
    }

    pub fn close(self) {
        self.renewals.close(CLOSE_TIMEOUT);
        self.rounds.close(CLOSE_TIMEOUT);
    }
}
