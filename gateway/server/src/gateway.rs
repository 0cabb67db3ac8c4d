//! A running gateway.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use fangate_gateway_core::{Counter, Hub, Lobby, LobbyMail, Post, Worker};
use fangate_gateway_io::ReceiveBuffers;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::listeners::Listeners;
use crate::mailbox::PostOffice;
use crate::metrics::{self, Board};
use crate::runner::Shared;
use crate::threads::Threads;
use crate::{GatewaySettings, Io, keys, pool, settings};

const LOBBY_BUFFERS: ReceiveBuffers = ReceiveBuffers { count: 256, bytes_each: 1 << 10 };
const HUB_BUFFERS: ReceiveBuffers = ReceiveBuffers { count: 32, bytes_each: 32 << 10 };
const WORKER_BUFFER_BYTES: u32 = 4 << 10;
const TRIM_PERIOD: Duration = Duration::from_secs(1);

/// What a gateway runs on and where it listens. `fangate gateway` prints it as one line of JSON.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Ready {
    /// The driver in use.
    pub io: Io,
    /// How many workers there are.
    pub workers: usize,
    /// Where clients connect.
    pub listen: Vec<SocketAddr>,
    /// Where browsers connect.
    pub websocket_listen: Vec<SocketAddr>,
    /// Where backends connect over TCP.
    pub backend_listen: Vec<SocketAddr>,
    /// Where backends connect locally.
    pub backend_socket: Option<PathBuf>,
    /// Where metrics are served.
    pub metrics_listen: Option<SocketAddr>,
}

/// A gateway on threads of its own. Dropping it starts a drain.
pub struct Gateway {
    ready: Ready,
    shared: Arc<Shared>,
    exits: Receiver<anyhow::Result<()>>,
    login_threads: usize,
}

impl Gateway {
    /// Loads the keys, binds the listeners and starts serving.
    pub fn start(settings: &GatewaySettings) -> anyhow::Result<Self> {
        let limits = Arc::new(settings.limits()?);
        let (keyring, verifier) = keys::load(settings)?;
        raise_descriptor_limit();
        let Listeners { doors, metrics, mut ready } = Listeners::bind(settings, limits.workers)?;
        let (job_sender, jobs) = crossbeam_channel::unbounded();
        let post_office = PostOffice::new(limits.workers, job_sender)?;
        let board = Arc::new(Board::new(limits.workers + 2));
        let shared = Arc::new(Shared { started: Instant::now(), post_office, board });

        let mut threads = Threads::new(shared.clone(), settings.io);
        threads.spawn(
            "lobby".into(),
            Lobby::new(limits.clone(), keyring),
            LOBBY_BUFFERS,
            doors,
            |post| &post.lobby,
        )?;
        threads.spawn("hub".into(), Hub::new(limits.clone()), HUB_BUFFERS, Vec::new(), |post| {
            &post.hub
        })?;
        let count = settings.receive_buffers.next_power_of_two().try_into()?;
        for index in 0..limits.workers {
            let (worker, buffers) = (
                Worker::new(index, limits.clone()),
                ReceiveBuffers { count, bytes_each: WORKER_BUFFER_BYTES },
            );
            threads.spawn(format!("worker-{index}"), worker, buffers, Vec::new(), move |post| {
                &post.workers[index]
            })?;
        }
        let exits;
        (ready.io, exits) = threads.start()?;

        let login_threads = if settings.login_threads == 0 {
            settings::cores().div_ceil(2)
        } else {
            settings.login_threads
        };
        let pool = Arc::new((jobs, verifier, shared.clone()));
        for (index, pool) in std::iter::repeat_n(pool, login_threads).enumerate() {
            let serve = move || pool::serve(&pool.0, &pool.1, &pool.2.post_office);
            std::thread::Builder::new().name(format!("login-{index}")).spawn(serve)?;
        }
        metrics.map(|listener| metrics::serve(listener, &shared.board)).transpose()?;
        tracing::info!(io = %ready.io, workers = ready.workers, listen = ?ready.listen, "gateway ready");
        Ok(Self { ready, shared, exits, login_threads })
    }

    /// What it runs on and where it listens.
    pub fn ready(&self) -> &Ready {
        &self.ready
    }

    /// A counter or gauge, summed over all threads. It lags by up to a quarter of a second.
    pub fn counter(&self, counter: Counter) -> u64 {
        self.shared.board.sum(|counters| counters[counter])
    }

    /// A function that starts a drain: no new connections, a go-away to each client, then a stop.
    pub fn drainer(&self) -> impl Fn() + Send + use<> {
        let shared = self.shared.clone();
        move || shared.post_office.deliver(Post::Lobby(LobbyMail::Drain))
    }

    /// Waits until it has drained, or until one of its threads fails.
    pub fn wait(self) -> anyhow::Result<()> {
        let mut activity = [0; 2];
        loop {
            match self.exits.recv_timeout(TRIM_PERIOD) {
                Ok(outcome) => outcome?,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => self.trim_after_a_peak(&mut activity),
            }
        }
    }

    /// Trimming holds the allocator's locks, so it is done only when traffic or the number of
    /// clients has halved since its peak.
    fn trim_after_a_peak(&self, [sent_before, peak]: &mut [u64; 2]) {
        let sent =
            self.counter(Counter::ClientBytesSent) + self.counter(Counter::LinkBytesReceived);
        let held = self.counter(Counter::ClientQueueBytes) + self.counter(Counter::LinkQueueBytes);
        let peers = self.counter(Counter::Clients) + self.counter(Counter::Handshakes);
        let activity = sent - std::mem::replace(sent_before, sent) + held + (peers << 10);
        *peak = activity.max(*peak);
        if activity < *peak / 2 {
            *peak = activity;
            fangate_gateway_io::trim_heap();
        }
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.drainer()();
        (0..self.login_threads).for_each(|_| drop(self.shared.post_office.jobs.send(None)));
    }
}

/// io_uring reads the limit when an accept is submitted, so this comes first.
fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    // If this fails, the log will say so when accepting does.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
