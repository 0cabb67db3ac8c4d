//! The list of gateways, kept up to date by a watch on their bucket.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::entry::ANNOUNCE_PERIOD;
use crate::feed::Feed;
use crate::listing::Listing;
use crate::session::{Caller, Session, keep_connected};
use crate::{Error, Gateway, Nats};

/// The gateways of a cluster, kept up to date by a thread of its own. Clones share the list, and
/// the thread ends with the last of them.
///
/// While NATS cannot be reached the list stays as it was, so that logins go on.
#[derive(Debug, Clone)]
pub struct Directory {
    follower: Arc<Follower>,
    changes: watch::Receiver<()>,
    nats: watch::Sender<Nats>,
}

impl Directory {
    /// Starts watching, and returns without waiting for NATS. The list is empty until NATS answers.
    pub fn open(nats: Nats) -> Result<Self, Error> {
        let follower = Arc::new(Follower::default());
        let (nats, wanted) = watch::channel(nats);
        let directory = Self { changes: follower.changes.subscribe(), follower, nats };
        let follower = directory.follower.clone();
        let watch = move || {
            let follow = async |session| match follower.follow(&session).await {};
            let never = async || std::future::pending().await;
            let caller = Caller { name: "fangate-directory", inbox: "_INBOX" };
            keep_connected(wanted, caller, follow, never, |why| follower.lose(why));
        };
        let thread = std::thread::Builder::new().name("fangate-nats".into());
        thread.spawn(watch).map_err(Error::Thread)?;
        Ok(directory)
    }

    /// Every gateway that is announced, whatever its state.
    pub fn gateways(&self) -> Vec<Gateway> {
        self.follower.gateways()
    }

    /// The ready gateways to which all of `backends` are linked, the least loaded first. Load is
    /// `clients` as a share of `max_clients`.
    ///
    /// Call this once for each login. Each call counts one more client on the first gateway until
    /// that gateway next reports, which spreads a burst of logins. A gateway that has just died may
    /// still be listed, so give the client the second gateway as well.
    pub fn choose(&self, backends: &[&str]) -> Vec<Gateway> {
        self.follower.state().listing.choose(backends)
    }

    /// Why the list may be out of date, in words for people. `None` while it is current.
    pub fn problem(&self) -> Option<String> {
        self.follower.state().problem.clone()
    }

    /// Waits until a gateway has come, gone or changed its state since the last call on this
    /// clone. Any executor will do, and cancelling it loses nothing.
    pub async fn changed(&mut self) {
        // The sender lives as long as `self`.
        let _ = self.changes.changed().await;
    }

    /// Connects again if `nats` differs from the current settings, for example in its credentials.
    /// The list is kept meanwhile.
    pub fn set_nats(&self, nats: Nats) {
        self.nats.send_if_modified(|current| std::mem::replace(current, nats) != *current);
    }
}

/// A list of gateways that follows whichever session it is given.
#[derive(Debug, Default)]
pub struct Follower {
    state: Mutex<Followed>,
    changes: watch::Sender<()>,
}

#[derive(Debug)]
struct Followed {
    listing: Listing,
    problem: Option<String>,
}

impl Default for Followed {
    fn default() -> Self {
        Self { listing: Listing::default(), problem: Some("NATS has not answered yet".into()) }
    }
}

impl Follower {
    fn state(&self) -> MutexGuard<'_, Followed> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Every gateway that is announced.
    pub fn gateways(&self) -> Vec<Gateway> {
        self.state().listing.gateways().cloned().collect()
    }

    /// Whether the list is current and has no gateway of this name.
    pub fn is_known_to_lack(&self, link_address: &str) -> bool {
        let state = self.state();
        state.problem.is_none()
            && state.listing.gateways().all(|it| it.link_address != link_address)
    }

    fn change(&self, change: impl FnOnce(&mut Listing) -> bool) {
        if change(&mut self.state().listing) {
            self.changes.send_replace(());
        }
    }

    fn lose(&self, why: Option<&str>) {
        if let Some(why) = why {
            self.state().problem = Some(why.into());
        }
    }

    /// Watches the bucket for as long as the session lasts, and again after any trouble.
    pub async fn follow(&self, session: &Session) -> Infallible {
        loop {
            let Err(error) = self.watch(session).await;
            let bucket = session.gateways_bucket();
            self.lose(Some(&format!("cannot watch {bucket}, which gateways create: {error}")));
            sleep(ANNOUNCE_PERIOD / 4).await;
        }
    }

    /// A watch falls silent without an error if its bucket is made anew or comes back empty, or if
    /// its consumer is lost with a server. So the bucket is asked each second what the watch should
    /// have seen.
    async fn watch(&self, session: &Session) -> Result<Infallible, async_nats::Error> {
        let store = session.jetstream.get_key_value(session.gateways_bucket()).await?;
        let mut feed = Feed::open(session, &store).await?;
        let since = Instant::now();
        let opened = store.stream.cached_info();
        // The sequence of the last entry that came, and of one that must come by the next probe.
        let mut seen = 0;
        let mut due = 0;
        let mut last_sequence = opened.state.last_sequence;
        let mut probe = interval(ANNOUNCE_PERIOD);
        probe.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                entry = feed.next() => {
                    let entry = entry?;
                    let gateway = Gateway::decode(&entry.key, &entry.value);
                    seen = entry.sequence;
                    self.change(|listing| listing.update(Instant::now(), entry.key, gateway));
                    if entry.is_latest {
                        self.state().problem = None;
                    }
                }
                _ = probe.tick() => {
                    let asked = Instant::now();
                    let info = store.stream.get_info().await?;
                    // A bucket that its only server has lost keeps its `created` time, so a
                    // sequence that has fallen also counts as a loss.
                    let has_fallen = info.state.last_sequence < last_sequence.max(seen);
                    if info.created != opened.created || has_fallen {
                        return Err("the bucket was lost".into());
                    }
                    if seen < due {
                        return Err("the watch has fallen behind".into());
                    }
                    last_sequence = info.state.last_sequence;
                    due = if info.state.messages > 0 { last_sequence } else { 0 };
                    self.change(|listing| listing.expire(asked, since));
                    if due == 0 {
                        self.state().problem = None;
                    }
                }
            }
        }
    }
}
