//! What nodes tell each other.

use std::net::SocketAddr;
use std::sync::Arc;

use fangate_wire::Reason;
use fangate_wire::handshake::{MESSAGE_BYTES, Preamble, REPLY_BYTES, ResponderKey, Session};

use crate::ids::{LinkId, Serial};
use crate::peer::PeerKind;
use crate::work::Work;
use crate::{
    AdminCommand, Browser, Capabilities, ClusterNews, ConnectionId, DetailedReason, Moment,
    RoutePlan,
};

/// What an authentic token says.
#[derive(Debug, Clone)]
pub struct Identity {
    /// `sub`.
    pub user: Arc<str>,
    /// `routes`.
    pub routes: Vec<RoutePlan>,
    /// `channels`.
    pub channels: Vec<String>,
    /// `data`, as JSON.
    pub data: Box<str>,
    /// When the token was checked, in milliseconds since 1970.
    pub login_time_ms: u64,
}

/// Ties a job's outcome to the connection that asked for it.
#[derive(Debug, Clone, Copy)]
pub struct JobId {
    pub(crate) connection: ConnectionId,
    pub(crate) serial: Serial,
    pub(crate) peer_kind: PeerKind,
}

/// Cryptography that is too slow for a thread that serves sockets.
pub enum Job {
    /// Answer with [`LobbyMail::Handshaken`].
    Handshake(JobId, ResponderKey, Preamble, [u8; MESSAGE_BYTES]),
    /// Give the bytes to [`Browser::receive`], and answer with [`LobbyMail::Secured`].
    Tls(JobId, Box<Browser>, Vec<u8>),
    /// Answer with [`LobbyMail::Verified`].
    Token(JobId, String),
}

/// Written by hand to keep the token out of logs.
impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Handshake(id, ..) | Self::Tls(id, ..) | Self::Token(id, _)) = self;
        f.debug_tuple("Job").field(id).finish_non_exhaustive()
    }
}

/// A transfer that its target has accepted.
#[derive(Debug, Clone, Copy)]
pub struct AcceptedTransfer {
    pub(crate) worker: usize,
    pub(crate) link: LinkId,
    pub(crate) handle: u64,
}

/// A new address for one of a user's routes, for the cluster's record.
#[derive(Debug)]
pub struct RouteChange {
    pub(crate) user: Arc<str>,
    pub(crate) plan: RoutePlan,
    /// What waits until it is recorded. `None` if nothing does.
    pub(crate) transfer: Option<AcceptedTransfer>,
}

/// Mail for the lobby.
#[derive(Debug)]
pub enum LobbyMail {
    /// The outcome of [`Job::Handshake`].
    Handshaken(JobId, Result<([u8; REPLY_BYTES], Session), Reason>),
    /// The outcome of [`Job::Tls`].
    Secured(JobId, Box<Browser>),
    /// The outcome of [`Job::Token`].
    Verified(JobId, Result<Identity, DetailedReason>),
    /// A user's client is closing, and its `Detached` frames are already posted.
    Left(Arc<str>, Vec<RoutePlan>, Reason),
    /// A user's session is away.
    Away(Arc<str>),
    /// A user's session that was away has resumed.
    Back(Arc<str>),
    /// A route's address is changing. Workers post this only in a cluster.
    Moving(RouteChange),
    /// From the thread that talks to NATS.
    Cluster(ClusterNews),
    /// The worker with this index has closed a socket from this address.
    SocketClosed(usize, SocketAddr),
    /// Turn new connections away, ask clients to leave, then stop every node.
    Drain,
}

/// Mail for the hub.
#[derive(Debug)]
pub enum HubMail {
    /// Frames for a backend, from the worker with this index.
    Frames(LinkId, usize, Vec<u8>),
    /// The worker with this index is done with this many bytes of a link's work.
    Credit(LinkId, usize, usize),
    /// The worker with this index has posted all that it had before [`WorkerMail::LinkDown`].
    LastFrames(LinkId, usize),
    /// The gateway will stop at this moment.
    Drain(Moment),
    /// Close every link and finish.
    Stop,
}

/// Mail for a worker.
#[derive(Debug)]
pub enum WorkerMail {
    /// A backend with this name and these capabilities has come.
    LinkUp(LinkId, Arc<str>, Capabilities),
    /// Commands from a link.
    Work(LinkId, Work),
    /// This many bytes of the worker's frames have left the hub's queue.
    Credit(LinkId, usize),
    /// A link has ended, and its clients are given this reason. Its earlier work still counts.
    /// Answer with [`HubMail::LastFrames`].
    LinkDown(LinkId, Reason),
    /// This login of the user must end for this reason, to make way for a newer one.
    Evict(Arc<str>, Serial, Reason),
    /// The answer to [`LobbyMail::Moving`].
    Commit(AcceptedTransfer),
    /// Commands from NATS subjects. Answer with [`ClusterMail::AdminEffects`](crate::ClusterMail::AdminEffects).
    AdminCommands(Arc<[AdminCommand]>),
    /// Ask every client to leave, and close those that remain at this moment.
    Drain(Moment),
    /// Finish.
    Stop,
}
