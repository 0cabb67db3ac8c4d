//! Keeping an identity provider's keys fresh. A thread for each set fetches them, so no login waits
//! for the provider.
//!
//! A well-formed answer replaces the keys, even with none. Any other changes nothing, and the keys
//! are then trusted until they reach their greatest age.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA256, digest};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::jwks::{self, Published};
use super::key::VerifyingKey;
use super::key_source::{Fetcher, Location};
use crate::{GatewaySettings, state};

/// Tokens can cause no more fetches than one in this time.
const LEAST_GAP: Duration = Duration::from_secs(5);
/// The wait after a failed fetch doubles up to this.
const GREATEST_BACKOFF: Duration = Duration::from_secs(60);

/// The keys of one set, which its thread shares with the login threads and with `/readyz`.
pub(crate) struct TrustedKeys {
    state: RwLock<State>,
    max_age: Duration,
}

struct State {
    keys: Arc<[VerifyingKey]>,
    /// When the provider last published them.
    fetched_at: SystemTime,
    /// What went wrong in the last refresh, if anything did.
    problem: Option<String>,
}

impl TrustedKeys {
    fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the keys, or none once they are older than `max_age`.
    pub(super) fn keys(&self) -> Arc<[VerifyingKey]> {
        let state = self.read();
        let age = state.fetched_at.elapsed().unwrap_or_default();
        if age <= self.max_age { state.keys.clone() } else { Arc::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.keys().is_empty()
    }

    pub(crate) fn problem(&self) -> Option<String> {
        self.read().problem.clone()
    }
}

pub(super) struct KeySet {
    pub trusted: Arc<TrustedKeys>,
    /// The set's thread ends when this is dropped.
    wake: Sender<()>,
    /// The refresher, until [`start`](Self::start) moves it to a thread of its own.
    refresher: Option<Refresher>,
}

impl KeySet {
    /// Reads a file, or the kept copy of what a URL last gave.
    pub fn load(location: &Location, settings: &GatewaySettings) -> Result<Self> {
        let fetcher = Fetcher::new(location, settings.token_jwks_ca.as_deref())?;
        let mut state =
            State { keys: Arc::default(), fetched_at: SystemTime::now(), problem: None };
        let mut copy = None;
        match location {
            Location::File(_) => {
                let published = jwks::parse(&fetcher.fetch()?)?;
                published.check_usable()?;
                state.keys = published.keys.into();
            }
            Location::Url(url) => {
                let folder = settings.state_folder.as_ref();
                let folder = folder
                    .context("a URL needs `state_folder`, where its keys outlast an outage")?;
                let name = hex::encode(&digest(&SHA256, url.as_str().as_bytes()).as_ref()[..16]);
                let path = copy.insert(folder.join(format!("jwks-{name}.json")));
                if let Some(bytes) = state::read(path)? {
                    // A damaged copy is as good as none, and the next fetch replaces it.
                    state.keys = jwks::parse(&bytes).unwrap_or_default().keys.into();
                    state.fetched_at = path.metadata()?.modified()?.min(state.fetched_at);
                }
                state.problem = Some(format!("{location} has not answered yet"));
            }
        }
        let period = settings.token_jwks_refresh;
        // Keys must not run out between two refreshes that succeed.
        let max_age = settings.token_jwks_max_age.max(2 * period);
        let trusted = Arc::new(TrustedKeys { state: state.into(), max_age });
        let (wake, woken) = bounded(1);
        let refresher = Refresher {
            name: location.to_string(),
            fetcher,
            copy,
            period,
            trusted: trusted.clone(),
            unusable: Vec::new(),
            woken,
        };
        Ok(Self { trusted, wake, refresher: Some(refresher) })
    }

    pub fn start(&mut self) -> std::io::Result<()> {
        let refresher = self.refresher.take().expect("it starts once");
        std::thread::Builder::new().name("jwks".into()).spawn(|| refresher.run()).map(drop)
    }

    pub fn refresh_soon(&self) {
        let _ = self.wake.try_send(());
    }
}

struct Refresher {
    /// The file or the URL, without any secret.
    name: String,
    fetcher: Fetcher,
    /// Where a URL's last answer is kept. The file's time of change is that of the answer.
    copy: Option<PathBuf>,
    period: Duration,
    trusted: Arc<TrustedKeys>,
    /// The unusable keys that have been logged.
    unusable: Vec<String>,
    woken: Receiver<()>,
}

impl Refresher {
    fn run(mut self) {
        let mut failures = 0;
        loop {
            let outcome = self.refresh();
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            self.report(outcome);
            let wait = Wait::after(failures, self.period);
            std::thread::sleep(wait.least);
            // A wake-up that came meanwhile hides that the set is gone, so it is taken first.
            let was_woken = self.woken.try_recv().is_ok();
            let rest = if was_woken { Duration::ZERO } else { wait.most - wait.least };
            if self.woken.recv_timeout(rest) == Err(RecvTimeoutError::Disconnected) {
                return;
            }
        }
    }

    fn refresh(&mut self) -> Result<()> {
        let bytes = self.fetcher.fetch()?;
        let published = jwks::parse(&bytes)?;
        let usable = published.check_usable();
        let Published { keys, unusable } = published;
        // The copy comes first, so that no reload after this point finds a withdrawn key in it.
        let kept = self.copy.as_ref().map_or(Ok(()), |copy| state::replace(copy, &bytes));
        let mut state = self.trusted.write();
        state.keys = keys.into();
        state.fetched_at = SystemTime::now();
        drop(state);
        if unusable != self.unusable && !unusable.is_empty() {
            tracing::warn!(set = self.name, ?unusable, "tokens that these keys sign are refused");
        }
        self.unusable = unusable;
        usable.and(kept)
    }

    /// Logs each state once, and not at every attempt.
    fn report(&self, outcome: Result<()>) {
        let consequence = if self.trusted.is_empty() {
            "its tokens are refused"
        } else {
            "logins go on with the keys that are known"
        };
        let problem = outcome.err().map(|error| {
            format!("cannot refresh the keys of {}: {error:#}; {consequence}", self.name)
        });
        let earlier = std::mem::replace(&mut self.trusted.write().problem, problem.clone());
        if let Some(problem) = problem.filter(|problem| earlier.as_ref() != Some(problem)) {
            tracing::warn!(problem, "a key set is not up");
        }
    }
}

/// The time until the next fetch. A token with an unknown `kid` brings it forward to `least`.
#[derive(Debug, PartialEq)]
struct Wait {
    least: Duration,
    most: Duration,
}

impl Wait {
    fn after(failures: u32, period: Duration) -> Self {
        let gap = LEAST_GAP.min(period);
        if failures == 0 {
            return Self { least: gap, most: period };
        }
        let backoff = gap.saturating_mul(2_u32.saturating_pow(failures - 1)).min(GREATEST_BACKOFF);
        Self { least: backoff, most: backoff }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_with_each_failure_up_to_a_minute() {
        let waits = [0, 1, 2, 3, 4, 5, u32::MAX].map(|failures| {
            let Wait { least, most } = Wait::after(failures, Duration::from_secs(600));
            (least.as_secs(), most.as_secs())
        });
        assert_eq!(waits, [(5, 600), (5, 5), (10, 10), (20, 20), (40, 40), (60, 60), (60, 60)]);
    }
}
