//! A running gateway.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::{Duration, Instant};

use anyhow::Context;
use crossbeam_channel::{Receiver, RecvTimeoutError};
use fangate_config::ControlSocket;
use fangate_gateway_core::{
    Counter, Hub, Keyring, Limits, Lobby, LobbyMail, Post, Worker, WorkerSecret,
};
use fangate_gateway_io::ReceiveBuffers;
use fangate_service::{Acceptor, serve_http};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::bans::{self, Bans};
use crate::cluster::Profile;
use crate::cluster::handle::Cluster;
use crate::lanes::{Lanes, xdp_thread};
use crate::listeners::{ListenerKind, Listeners};
use crate::mailbox::Mailboxes;
use crate::metrics::Metrics;
use crate::runner::Shared;
use crate::threads::Threads;
use crate::token::Verifier;
use crate::{GatewaySettings, Ready, descriptors, keys, origins, pool, settings};

const LOBBY_BUFFERS: ReceiveBuffers = ReceiveBuffers { count: 256, bytes_each: 1 << 10 };
const HUB_BUFFERS: ReceiveBuffers = ReceiveBuffers { count: 32, bytes_each: 32 << 10 };
const WORKER_BUFFER_BYTES: u32 = 4 << 10;
pub(crate) const TRIM_PERIOD: Duration = Duration::from_secs(1);
/// Roughly how much heap a peer and a channel membership take.
const PEER_BYTES: u64 = 1 << 10;
const MEMBERSHIP_BYTES: u64 = 128;

/// A gateway on threads of its own. Dropping it starts a drain.
pub struct Gateway {
    ready: Ready,
    pub(crate) shared: Arc<Shared>,
    pub(crate) exits: Exits,
    /// The listening sockets. They are kept here until a drain, so that an upgrade can pass them
    /// on.
    listeners: Arc<Mutex<Listeners>>,
    verifier: Arc<RwLock<Verifier>>,
    http: Option<Acceptor>,
    login_threads: usize,
    /// The `xdp_interface` setting. `open` takes it when it starts the AF_XDP thread.
    xdp_interface: Option<String>,
}

/// What [`Gateway::trim_after_a_peak`] remembers between its calls.
#[derive(Default)]
pub(crate) struct Activity {
    /// The traffic up to the last call.
    sent_bytes: u64,
    /// The most activity since the last trim, in bytes.
    peak: u64,
}

/// Each node's outcome, when its thread ends.
type Exits = Receiver<anyhow::Result<()>>;

impl Gateway {
    /// Loads the keys, binds the listeners and starts serving. Only [`run`](crate::run) opens the
    /// control socket.
    pub fn start(settings: &GatewaySettings) -> anyhow::Result<Self> {
        raise_descriptor_limit();
        let settings = GatewaySettings { control_socket: ControlSocket::Off, ..settings.clone() };
        let mut gateway = Self::prepare(&settings, Listeners::default(), Duration::ZERO)?;
        gateway.open()?;
        Ok(gateway)
    }

    /// Loads the keys, binds the listeners and starts the threads, but accepts no connection yet.
    /// An upgrade does this before it commits, so that a failure leaves the old process serving.
    pub(crate) fn prepare(
        settings: &GatewaySettings,
        inherited: Listeners,
        inherited_time: Duration,
    ) -> anyhow::Result<Self> {
        let started = Instant::now();
        let limits = Arc::new(settings.limits()?);
        let (keyring, mut verifier) = keys::load(settings)?;
        let bans = Bans::load(settings.state_folder.as_deref())?;
        verifier.start()?;
        let profile = Profile::load(settings)?;
        let listeners = Listeners::bind(settings, inherited)?;
        let (job_sender, jobs) = crossbeam_channel::unbounded();
        let socket_budget = descriptors::socket_budget(settings);
        descriptors::warn_if_short(settings, socket_budget);
        origins::warn_of_mistakes(&settings.websocket_origins);
        let metrics = Arc::new(Metrics::new(&limits, socket_budget));
        metrics.note_provider_keys(verifier.provider_keys());
        let (cluster, inboxes) =
            profile.clone().map(|it| Cluster::new(it, metrics.clone())).unzip();
        let mailboxes = Mailboxes::new(limits.workers, job_sender, cluster)?;
        let shared = Arc::new(Shared { started, inherited_time, mailboxes, metrics, bans });
        let threads = spawn_nodes(settings, &limits, keyring, &listeners, &shared)?;
        let ready = Ready::new(settings, threads.start()?, &listeners);
        if let Some((profile, inboxes)) = profile.zip(inboxes) {
            let identity = profile.identity(settings, &ready, shared.uptime());
            let shared = shared.clone();
            threads.spawn_plain("nats".into(), move || {
                let cluster = shared.mailboxes.cluster.as_ref().expect("it has a profile");
                cluster.run(&shared, &identity, inboxes);
                Ok(())
            })?;
        }

        let login_threads = match settings.login_threads {
            0 => settings::cores().div_ceil(2),
            count => count,
        };
        let verifier = Arc::new(RwLock::new(verifier));
        for index in 0..login_threads {
            let jobs = jobs.clone();
            let verifier = verifier.clone();
            let shared = shared.clone();
            let serve = move || pool::serve(&jobs, &verifier, &shared);
            std::thread::Builder::new().name(format!("login-{index}")).spawn(serve)?;
        }
        let exits = threads.into_exits();
        let listeners = Arc::new(listeners.into());
        let xdp_interface = settings.xdp_interface.clone();
        Ok(Self {
            ready,
            shared,
            exits,
            listeners,
            verifier,
            http: None,
            login_threads,
            xdp_interface,
        })
    }

    /// Starts accepting connections, receiving datagrams and serving metrics.
    pub(crate) fn open(&mut self) -> anyhow::Result<()> {
        if let Some(cluster) = self.cluster() {
            cluster.open();
        }
        let opened = self.shared.mailboxes.ask_workers(|it| it.lanes.open(&mut *it.driver))?;
        opened.into_iter().collect::<std::io::Result<()>>()?;
        if let Some(interface) = self.xdp_interface.take() {
            xdp_thread::start(interface, self.shared.clone())?;
        }
        let listeners = self.listeners().share_with_lobby()?;
        let listening = self.shared.mailboxes.lobby.ask(|lobby| {
            listeners.into_iter().try_for_each(|(kind, listener)| {
                lobby.listener_kinds.push(kind);
                lobby.driver.listen(listener)
            })
        });
        listening.get()??;
        let listener = self.listeners().share(ListenerKind::Metrics)?;
        self.http = listener
            .map(|listener| serve_http(listener, self.shared.metrics.clone()))
            .transpose()?;
        let Ready { io, workers, listen, .. } = &self.ready;
        tracing::info!(%io, workers, ?listen, "gateway ready");
        Ok(())
    }

    pub(crate) fn cluster(&self) -> Option<&Cluster> {
        self.shared.mailboxes.cluster.as_ref()
    }

    pub(crate) fn listeners(&self) -> MutexGuard<'_, Listeners> {
        self.listeners.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Applies new keys and limits. If any of them is invalid, none is applied.
    pub(crate) fn reload(&self, settings: &GatewaySettings) -> anyhow::Result<()> {
        let limits = Arc::new(settings.limits()?);
        let (keyring, mut verifier) = keys::load(settings)?;
        let profile = Profile::load(settings)?;
        verifier.start()?;
        if let Some((cluster, profile)) = self.cluster().zip(profile) {
            cluster.reload(profile);
        }
        self.shared.metrics.note_provider_keys(verifier.provider_keys());
        *self.verifier.write().unwrap_or_else(PoisonError::into_inner) = verifier;
        self.shared.metrics.note_limits(&limits);
        descriptors::warn_if_short(settings, self.shared.metrics.socket_budget);
        origins::warn_of_mistakes(&settings.websocket_origins);
        let mailboxes = &self.shared.mailboxes;
        let for_lobby = limits.clone();
        let for_hub = limits.clone();
        let lobby = mailboxes.lobby.ask(|lobby| lobby.node.reload(for_lobby, keyring));
        let hub = mailboxes.hub.ask(|hub| hub.node.reload(for_hub));
        mailboxes.ask_workers(|worker| worker.node.reload(limits))?;
        lobby.get().and(hub.get())
    }

    /// Leaves the listeners to the successor.
    pub(crate) fn retire(&mut self) {
        if let Some(cluster) = self.cluster() {
            cluster.retire();
        }
        self.http = None;
        *self.listeners() = Listeners::default();
    }

    /// What the gateway runs on and where it listens.
    pub fn ready(&self) -> &Ready {
        &self.ready
    }

    /// A counter or gauge, summed over all threads. It lags by up to a quarter of a second.
    pub fn counter(&self, counter: Counter) -> u64 {
        self.shared.metrics.sum(counter)
    }

    /// A function that starts a drain: no new connections, a go-away to each client, then a stop.
    pub fn drainer(&self) -> impl Fn() + Send + use<> {
        let shared = self.shared.clone();
        let listeners = self.listeners.clone();
        move || {
            shared.metrics.note_drain();
            listeners.lock().unwrap_or_else(PoisonError::into_inner).0.clear();
            shared.mailboxes.deliver(Post::Lobby(LobbyMail::Drain));
        }
    }

    /// Waits until the gateway has drained, or until one of its threads fails.
    pub fn wait(self) -> anyhow::Result<()> {
        let mut activity = Activity::default();
        loop {
            match self.exits.recv_timeout(TRIM_PERIOD) {
                Ok(outcome) => outcome?,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => self.run_periodic_tasks(&mut activity),
            }
        }
    }

    /// Trims the heap, binds the datagram sockets whose port has become free, and enforces recent
    /// bans. Call it once a second.
    pub(crate) fn run_periodic_tasks(&self, history: &mut Activity) {
        self.trim_after_a_peak(history);
        if let Err(error) = self.listeners().bind_waiting_lanes() {
            tracing::error!("{error:#}");
        }
        if let Err(error) = bans::commands::enforce(&self.shared) {
            tracing::error!("{error:#}");
        }
    }

    pub(crate) fn provider_health(&self) -> Option<String> {
        self.verifier.read().unwrap_or_else(PoisonError::into_inner).provider_health()
    }

    /// Returns freed memory to the system. Trimming holds the allocator's locks, so it is done only
    /// when traffic, clients and memberships together have halved since their peak.
    fn trim_after_a_peak(&self, history: &mut Activity) {
        let sent =
            self.counter(Counter::ClientBytesSent) + self.counter(Counter::LinkBytesReceived);
        let held = self.counter(Counter::ClientQueueBytes) + self.counter(Counter::LinkQueueBytes);
        let peers = self.counter(Counter::Clients) + self.counter(Counter::Handshakes);
        let tables = peers * PEER_BYTES + self.counter(Counter::Memberships) * MEMBERSHIP_BYTES;
        let activity = sent - history.sent_bytes + held + tables;
        history.sent_bytes = sent;
        history.peak = history.peak.max(activity);
        if activity < history.peak / 2 {
            history.peak = activity;
            fangate_heap::trim_heap();
        }
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.drainer()();
        for _ in 0..self.login_threads {
            let _ = self.shared.mailboxes.jobs.send(None);
        }
    }
}

fn spawn_nodes(
    settings: &GatewaySettings,
    limits: &Arc<Limits>,
    keyring: Keyring,
    listeners: &Listeners,
    shared: &Arc<Shared>,
) -> anyhow::Result<Threads> {
    let mut threads = Threads::new(shared.clone(), settings.io);
    let lobby =
        Lobby::new(limits.clone(), keyring).with_socket_budget(shared.metrics.socket_budget);
    threads.spawn(lobby, LOBBY_BUFFERS, Lanes::default(), |mailboxes| &mailboxes.lobby)?;
    threads.spawn(Hub::new(limits.clone()), HUB_BUFFERS, Lanes::default(), |mailboxes| {
        &mailboxes.hub
    })?;
    let count = settings.receive_buffers.next_power_of_two().try_into()?;
    let buffers = ReceiveBuffers { count, bytes_each: WORKER_BUFFER_BYTES };
    for index in 0..limits.workers {
        let mut secret = WorkerSecret([0; 32]);
        aws_lc_rs::rand::fill(&mut secret.0).context("the system has no randomness")?;
        let worker = Worker::new(index, limits.clone(), secret);
        let lanes = Lanes::new(listeners.share_with_worker(index, limits.workers)?);
        threads.spawn(worker, buffers, lanes, move |mailboxes| &mailboxes.workers[index])?;
    }
    Ok(threads)
}

/// Reads and checks all that a start would, and binds nothing.
pub(crate) fn check_settings(settings: &GatewaySettings) -> anyhow::Result<()> {
    settings.limits()?;
    keys::load(settings)?;
    Profile::load(settings)?;
    Bans::load(settings.state_folder.as_deref())?;
    Ok(())
}

/// io_uring reads the limit when an accept is submitted, so this comes first.
pub(crate) fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    // If this fails and the limit is too low, a warning follows.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

#[cfg(test)]
mod tests {
    use fangate_config::Settings;

    use super::*;

    /// The watchdog is fed, and `/healthz` passes, only while no thread is stuck.
    #[test]
    fn a_worker_that_does_not_come_back_is_named_as_stuck() {
        let folder = tempfile::tempdir().unwrap();
        let config = crate::Starter::write(folder.path(), None).unwrap().config;
        let mut settings = GatewaySettings::from_file(&config).unwrap();
        settings.listen = vec![([127, 0, 0, 1], 0).into()];
        settings.backend_listen = settings.listen.clone();
        settings.metrics_listen = None;
        settings.workers = 2;
        let gateway = Gateway::start(&settings).unwrap();
        let await_stuck = |wanted| {
            let deadline = Instant::now() + Duration::from_secs(60);
            while gateway.shared.metrics.vitals.stuck() != wanted {
                assert!(Instant::now() < deadline, "{wanted:?} never was the stuck thread");
                std::thread::sleep(Duration::from_millis(50));
            }
        };
        let (release, released) = crossbeam_channel::bounded::<()>(0);
        gateway.shared.mailboxes.workers[1].ask(move |_| released.recv());
        await_stuck(Some("worker-1"));
        drop(release);
        await_stuck(None);
    }
}
