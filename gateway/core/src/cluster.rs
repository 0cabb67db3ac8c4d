//! What the nodes and the thread that talks to NATS tell each other. That thread decides nothing:
//! it carries out each [`Query`] and reports exactly one [`Outcome`], or [`ClusterNews::Down`].

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fangate_wire::Reason;
use fangate_wire::client::ToClient;
use fangate_wire::last_values::{Change, KeepError};

use smol_str::SmolStr;

use crate::RouteOrigin;

/// Orders the logins of one user: the greater wins. The backend SDK ranks them the same way.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct Rank {
    /// When the user logged in, in milliseconds since 1970.
    pub login_time_ms: u64,
    /// The address that the user's client connects from.
    pub address: SocketAddr,
}

/// Where a route last led, in terms that need no shared clock.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LastRoute {
    /// The route's name.
    pub name: SmolStr,
    /// `backend` or `backend/instance`.
    pub address: SmolStr,
    /// How long ago that backend last had the user.
    pub age: Duration,
    /// Decides whether the next login is led there.
    pub origin: RouteOrigin,
}

/// What the cluster knows of a user.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UserRecord {
    /// The rank of the user's newest login.
    pub rank: Rank,
    /// Whether that login's client was still connected.
    pub is_online: bool,
    /// Where that login's routes led.
    pub routes: Vec<LastRoute>,
}

/// Something to be done about one user.
#[derive(Debug)]
pub enum Query {
    /// Fetch the user's record.
    Read,
    /// Store this record, if the present one has this revision. 0 stands for none.
    Write(UserRecord, u64),
    /// Have this gateway end the user's login there, if that ranks below this.
    Evict(Arc<str>, Rank),
}

/// What came of a [`Query`].
#[derive(Debug)]
pub enum Outcome {
    /// The revision, the record if it can be read, and its writer unless that is this gateway.
    Read(u64, Option<UserRecord>, Option<Arc<str>>),
    /// The new revision.
    Written(u64),
    /// The record had another revision.
    Conflict,
    /// The routes of the login that ended. `None` if there was none, or no answer came.
    Evicted(Option<Vec<LastRoute>>),
    /// NATS did not answer. A write may still have happened.
    Failed,
}

/// Mail for the thread that talks to NATS.
#[derive(Debug)]
pub enum ClusterMail {
    /// A query about a user, under a number that its outcome repeats.
    Query(u64, Arc<str>, Query),
    /// The answer to [`ClusterNews::Evict`], and where it goes.
    Evicted(Box<str>, Option<Vec<LastRoute>>),
    /// A user's client was let in.
    LoggedIn(Arc<str>, Rank),
    /// A user's client has logged out, for this reason.
    LoggedOut(Arc<str>, Rank, Reason),
    /// For each admin command of a batch, what it did on one worker.
    AdminEffects(Vec<AdminEffect>),
    /// The gateway has drained.
    Stop,
}

/// What the thread that talks to NATS tells the lobby.
#[derive(Debug)]
pub enum ClusterNews {
    /// Records can be read and written, but any may have been lost or changed. The duration is how
    /// often to write a record again, which is well before it expires.
    Up(Duration),
    /// Records cannot be read or written, and no query that is under way will be answered.
    Down,
    /// What came of the query with this number.
    Outcome(u64, Outcome),
    /// Another gateway has a login of this user with this rank, and waits for an answer there.
    Evict(Arc<str>, Rank, Box<str>),
}

/// A command that came through a NATS subject or from `fangate ctl`, and not from a backend.
#[derive(Debug)]
pub enum AdminCommand {
    /// A frame for the members of a named channel.
    Publish(String, Bytes),
    /// A frame for one user.
    Send(String, Bytes),
    /// Close a user's client, with these words.
    Kick(String, String),
    /// Keep or forget a last value.
    ChangeValue(Arc<Change>),
}

/// What an [`AdminCommand`] did.
#[derive(Debug, Default, Clone, Copy)]
pub struct AdminEffect {
    /// How many clients the command concerned.
    pub clients: usize,
    /// Why a last value was neither kept nor sent, if so.
    pub refusal: Option<KeepError>,
}

impl AdminEffect {
    /// Combines one command's effects on two workers.
    #[must_use]
    pub fn merge(self, other: Self) -> Self {
        Self { clients: self.clients + other.clients, refusal: self.refusal.or(other.refusal) }
    }
}

impl AdminCommand {
    /// A message as the frame that all of its recipients share.
    pub fn frame(kind: u32, payload: &[u8]) -> Bytes {
        let mut frame = Vec::new();
        ToClient::Message { kind, payload }.encode(&mut frame);
        frame.into()
    }
}
