//! Staying connected to NATS, as a series of sessions.
//!
//! Each session has a client and a runtime of its own, and ends with its TCP connection. So nothing
//! that was queued before an outage is sent after it, and whoever runs a session starts from
//! nothing each time, which is also how it mends what NATS has lost.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_nats::{Client, ConnectError, ConnectErrorKind, Event, jetstream};
use futures_util::FutureExt;
use futures_util::future::{Either, select};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::Nats;
use crate::nats::Opening;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A server that is silent for this long may be waiting for a TLS handshake.
const GREETING_TIME: Duration = Duration::from_millis(500);
/// The connection counts as lost after three of these without a word.
const PING_PERIOD: Duration = Duration::from_secs(1);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
/// More messages than the client reads in one turn.
const SUBSCRIPTION_CAPACITY: usize = 1 << 18;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// One connection.
#[derive(Clone)]
pub struct Session {
    /// For subjects.
    pub client: Client,
    /// For buckets.
    pub jetstream: jetstream::Context,
    /// What every subject and bucket starts with.
    pub cluster: Arc<str>,
    /// Counts messages that found their subscription full. Whoever reads it may reset it.
    pub overflows: Arc<AtomicU64>,
}

impl Session {
    /// The name of the bucket of gateways.
    pub fn gateways_bucket(&self) -> String {
        format!("{}-gateways", self.cluster)
    }
}

/// Who connects.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// What NATS's own monitoring shows.
    pub name: &'a str,
    /// What the subjects of its answers start with. Operators write permissions for it.
    pub inbox: &'a str,
}

enum End {
    Done,
    Reconfigured,
    Lost(String),
}

/// Runs `serve` in one session after another, on this thread, until it returns, the sender of
/// `nats` is gone, or `give_up` returns between two sessions. `lost` hears why each session ended or could not begin. A new value of `nats`
/// starts a new session, and gives `None`.
pub fn keep_connected(
    mut nats: watch::Receiver<Nats>,
    caller: Caller<'_>,
    mut serve: impl AsyncFnMut(Session),
    mut give_up: impl AsyncFnMut(),
    mut lost: impl FnMut(Option<&str>),
) {
    let mut pause = Duration::ZERO;
    loop {
        let wanted = nats.borrow_and_update().clone();
        let session = async {
            let waited = sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0));
            pause = (pause * 2).clamp(LONGEST_PAUSE / 16, LONGEST_PAUSE);
            let connected = tokio::select! {
                connected = waited.then(|()| connect(&wanted, caller)) => connected,
                () = give_up() => return End::Done,
            };
            let (session, mut is_lost) = match connected {
                Ok(connected) => connected,
                Err(error) => return End::Lost(format!("cannot connect to NATS: {error}")),
            };
            pause = LONGEST_PAUSE / 16;
            tokio::select! {
                () = serve(session) => End::Done,
                _ = is_lost.changed() => End::Lost("the connection to NATS was lost".into()),
            }
        };
        let end = on_its_own_runtime(async {
            tokio::select! {
                end = session => end,
                changed = nats.changed() => changed.map_or(End::Done, |()| End::Reconfigured),
            }
        });
        match end {
            End::Done => return,
            End::Reconfigured => lost(None),
            End::Lost(why) => lost(Some(&why)),
        }
    }
}

fn on_its_own_runtime(session: impl Future<Output = End>) -> End {
    match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            // Whatever NATS sends, a fault in its client must not end the game.
            let end = catch_unwind(AssertUnwindSafe(|| runtime.block_on(session)));
            // A name lookup that hangs must not hold up the next session.
            runtime.shutdown_background();
            end.unwrap_or_else(|_| End::Lost("the NATS client panicked".into()))
        }
        Err(error) => {
            std::thread::sleep(LONGEST_PAUSE);
            End::Lost(format!("cannot start a runtime for NATS: {error}"))
        }
    }
}

/// A session, and a receiver that changes when its connection is lost.
type Connected = (Session, watch::Receiver<()>);

/// A server with `handshake_first` says nothing until the client begins TLS, and any other takes
/// that for an error. So the second way starts only once the first is overdue, and then they race.
async fn connect(nats: &Nats, caller: Caller<'_>) -> Result<Connected, async_nats::Error> {
    let mut greeting = pin!(open(nats, caller, Opening::Greeting));
    if let Ok(outcome) = timeout(GREETING_TIME, &mut greeting).await {
        return outcome;
    }
    let handshake = pin!(open(nats, caller, Opening::Handshake));
    let (greeting_error, handshake_error) = match select(greeting, handshake).await {
        Either::Left((Ok(connected), _)) | Either::Right((Ok(connected), _)) => {
            return Ok(connected);
        }
        Either::Left((Err(greeting_error), handshake)) => match handshake.await {
            Ok(connected) => return Ok(connected),
            Err(handshake_error) => (greeting_error, handshake_error),
        },
        Either::Right((Err(handshake_error), greeting)) => match greeting.await {
            Ok(connected) => return Ok(connected),
            Err(greeting_error) => (greeting_error, handshake_error),
        },
    };
    // Silence tells less than, say, a certificate that is not trusted.
    let kind = greeting_error.downcast_ref::<ConnectError>().map(ConnectError::kind);
    Err(if kind == Some(ConnectErrorKind::TimedOut) { handshake_error } else { greeting_error })
}

async fn open(
    nats: &Nats,
    caller: Caller<'_>,
    opening: Opening,
) -> Result<Connected, async_nats::Error> {
    let (loss, is_lost) = watch::channel(());
    let overflows = Arc::new(AtomicU64::new(0));
    let counted = overflows.clone();
    let notice = move |event| {
        match event {
            Event::Disconnected | Event::Closed => loss.send_replace(()),
            Event::SlowConsumer(_) => drop(counted.fetch_add(1, Ordering::Relaxed)),
            // A permission that is missing shows nowhere else.
            Event::ServerError(error) => tracing::warn!("NATS says: {:?}", error.to_string()),
            _ => {}
        }
        async {}
    };
    let options = nats.options(opening)?.name(caller.name).custom_inbox_prefix(caller.inbox);
    let options = options.event_callback(notice).subscription_capacity(SUBSCRIPTION_CAPACITY);
    let options = options.connection_timeout(CONNECT_TIMEOUT).ping_interval(PING_PERIOD);
    let client = options.request_timeout(Some(REQUEST_TIMEOUT)).connect(&nats.servers[..]).await?;
    let mut jetstream = jetstream::new(client.clone());
    jetstream.set_timeout(REQUEST_TIMEOUT);
    Ok((Session { client, jetstream, cluster: nats.cluster[..].into(), overflows }, is_lost))
}
