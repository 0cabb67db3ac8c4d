//! Version 3 of the snapshot format. The encoding has no field names, so any change here, even of
//! order, is a new version. The version that the release before writes must stay readable.
//!
//! Version 3 appends lists to each node's snapshot and one variant to [`Class`], so the same
//! types read version 2.
//!
//! These types stand apart from the nodes' own, so that tuning those cannot alter the format.
//! Whatever can be worked out again, such as indexes and credit, is left out.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::time::Duration;

use fangate_wire::link;
use fangate_wire::record::{AesProgress, CipherState};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{Moment, RouteOrigin, RoutePlan};

macro_rules! records {
    ($($item:item)*) => { $(#[derive(Serialize, Deserialize)] $item)* };
}

records! {
    /// A moment, on a clock that the successor continues.
    #[derive(Clone, Copy)]
    pub(crate) struct Micros(pub u64);

    pub(crate) struct Cipher {
        pub key: [u8; 32],
        pub counter: u64,
    }

    /// A direction for which AES is agreed. Before its first mark it is still on ChaCha.
    pub(crate) struct AesCipher {
        pub cipher: Cipher,
        pub marks: u64,
        pub records_per_key: NonZeroU32,
    }

    /// A connection's ciphers: first the one for sending, and then the one for receiving.
    pub(crate) enum Ciphers {
        Cleartext,
        ChaCha(Cipher, Cipher),
        Aes(AesCipher, AesCipher),
    }

    pub(crate) struct Connection {
        pub ciphers: Ciphers,
        pub unread_frames: ByteBuf,
        pub unopened_records: ByteBuf,
        pub unsent_records: ByteBuf,
        pub last_sent: Micros,
    }

    pub(crate) struct Plan {
        pub name: String,
        pub address: String,
        pub last_up: Option<Micros>,
    }

    pub(crate) struct Origin {
        pub token_address: Option<String>,
        pub is_remembered: bool,
    }

    /// The lobby's state. A list follows this record, with an `Origin` for each plan in
    /// `remembered` and then in `departures`.
    pub(crate) struct Lobby {
        pub next_serial: u64,
        pub remembered: Vec<(String, Vec<Plan>)>,
        pub departures: Vec<Departure>,
    }

    /// A logout that the cluster has not recorded yet.
    pub(crate) struct Departure {
        pub user: String,
        pub login_time_ms: u64,
        pub address: SocketAddr,
        pub routes: Vec<Plan>,
    }

    /// The hub's state. A list of the links' capabilities follows this record, and then a list with
    /// an `Option<Claim>` for each.
    pub(crate) struct Hub {
        pub next_link: u32,
        pub links: Vec<HubLink>,
        /// Links whose end the workers may not have heard of.
        pub ended: Vec<u32>,
    }

    pub(crate) struct Claim {
        pub authority: u64,
        pub epoch: u64,
    }

    pub(crate) struct HubLink {
        pub slot: u32,
        pub id: u32,
        pub name: String,
        pub connection: Connection,
        pub queue: Vec<ByteBuf>,
    }

    /// The first record of a worker's snapshot. The channels follow: their number, and for each a
    /// `ChannelKey` and a list of `Member`. Then come a list of the links' capabilities, one of the
    /// clients', a `Resumption`, a list of `Fallback`, one with a `RouteAddition` for each route of
    /// each client, one that says for each `Streams` whether its lane is on AES, one of `Watch` and
    /// one of `LastValue`.
    pub(crate) struct Worker {
        pub index: u32,
        pub workers: u32,
        pub links: Vec<WorkerLink>,
        pub clients: Vec<Client>,
    }

    pub(crate) struct WorkerLink {
        pub id: u32,
        pub name: String,
        pub last_handle: u64,
        pub waiting: Vec<u64>,
    }

    pub(crate) struct Client {
        pub slot: u32,
        /// `None` for a WebSocket, which cannot move. Its session is then away, or ends.
        pub connection: Option<Connection>,
        pub serial: u64,
        pub login_time_ms: u64,
        pub address: SocketAddr,
        pub user: String,
        pub data: String,
        pub routes: Vec<Route>,
        pub backlog: Vec<Frames>,
        pub blocked: Option<(u8, Micros)>,
    }

    /// All that a worker's sessions need to go on over another connection or a lane.
    pub(crate) struct Resumption {
        pub secret: [u8; 32],
        pub sessions: Vec<Streams>,
        pub endings: Vec<Ending>,
    }

    pub(crate) struct Streams {
        pub slot: u32,
        /// Where the session's last connection came from.
        pub address: SocketAddr,
        /// Frames that the session's connection has yet to send before any other.
        pub preface: ByteBuf,
        pub acknowledged: u64,
        pub unacknowledged: ByteBuf,
        pub send_limit: u64,
        pub send_cursor: u64,
        pub received: u64,
        pub receive_limit: u64,
        pub receive_cursor: u64,
        pub lane: Option<Lane>,
        pub oldest_ticket: u32,
        pub resumes: u32,
        pub started: Micros,
        pub last_heard: Micros,
        /// The code of the reason for which the session has no connection.
        pub lost_as: Option<u16>,
        pub away_since: Option<Micros>,
    }

    pub(crate) struct Lane {
        pub send_key: [u8; 32],
        pub receive_key: [u8; 32],
        pub next_number: u32,
        pub received: Option<(u32, u64)>,
        /// The socket's index, the gateway's address and the client's.
        pub path: Option<(u8, IpAddr, SocketAddr)>,
        pub moves: u32,
    }

    /// Why a session ended whose client may still try to resume.
    pub(crate) struct Ending {
        pub serial: u64,
        pub reason: u16,
        pub detail: String,
        pub until: Micros,
    }

    /// Where a client's route will lead at the deadline, if its backend stays away.
    pub(crate) struct Fallback {
        pub slot: u32,
        pub route: u8,
        pub address: String,
        pub deadline: Micros,
    }

    pub(crate) struct Route {
        pub plan: Plan,
        pub attachment: Option<Handle>,
        pub transfer: Option<Transfer>,
        /// The messages that the route holds, each as a kind and a payload.
        pub held: Vec<(u32, ByteBuf)>,
    }

    pub(crate) struct RouteAddition {
        pub origin: Origin,
    }

    pub(crate) struct Handle {
        pub link: u32,
        pub number: u64,
    }

    pub(crate) struct Transfer {
        pub offer: Handle,
        pub address: String,
        pub state: ByteBuf,
        pub deadline: Micros,
    }

    pub(crate) struct Frames {
        pub bytes: ByteBuf,
        pub class: Class,
        pub link: Option<u32>,
    }

    pub(crate) enum Class {
        Reliable,
        Droppable,
        Latest(u64),
        /// Reliable frames that start with this route's `RouteUp`, which may not be sent yet.
        WithheldRouteUp(u8),
    }

    pub(crate) enum ChannelKey<'a> {
        Private(u32, u64),
        Named(&'a str),
    }

    pub(crate) struct Member {
        pub slot: u32,
        pub owners: u32,
    }

    pub(crate) struct Watch {
        pub link: u32,
        pub number: u64,
        pub channel: String,
        /// While the watch lists the members: the position in the channel below which members are
        /// still to be listed.
        pub unlisted: Option<usize>,
    }

    pub(crate) struct LastValue<'a> {
        pub channel: &'a str,
        pub key: &'a str,
        pub writer: u64,
        pub stamp: u64,
        pub lifetime_ms: u32,
        /// A kind and a payload. `None` for a key that has been forgotten.
        #[serde(borrow)]
        pub message: Option<(u32, &'a serde_bytes::Bytes)>,
        pub rank: u64,
        pub expires: Micros,
    }
}

impl Frames {
    pub(crate) fn new(bytes: &[u8], delivery: link::Delivery, link: Option<u32>) -> Self {
        let class = match delivery {
            link::Delivery::Droppable => Class::Droppable,
            link::Delivery::Latest(key) => Class::Latest(key),
            _ => Class::Reliable,
        };
        Self { bytes: bytes.to_vec().into(), class, link }
    }
}

impl From<Moment> for Micros {
    fn from(moment: Moment) -> Self {
        Self(moment.since(Moment::START).as_micros() as u64)
    }
}

impl From<Micros> for Moment {
    fn from(micros: Micros) -> Self {
        Self::START + Duration::from_micros(micros.0)
    }
}

impl From<&CipherState> for Cipher {
    fn from(state: &CipherState) -> Self {
        let (key, counter) = state.export();
        Self { key, counter }
    }
}

impl Ciphers {
    pub(crate) fn export(states: Option<(&CipherState, &CipherState)>) -> Self {
        let Some((send, receive)) = states else { return Self::Cleartext };
        match (AesCipher::export(send), AesCipher::export(receive)) {
            (None, None) => Self::ChaCha(send.into(), receive.into()),
            (Some(send), Some(receive)) => Self::Aes(send, receive),
            _ => unreachable!("AES is agreed for both directions at once"),
        }
    }

    pub(crate) fn import(self) -> Option<(CipherState, CipherState)> {
        match self {
            Self::Cleartext => None,
            Self::ChaCha(send, receive) => Some((send.import(None), receive.import(None))),
            Self::Aes(send, receive) => Some((send.import(), receive.import())),
        }
    }
}

impl Cipher {
    fn import(self, aes: Option<AesProgress>) -> CipherState {
        CipherState::import(self.key, self.counter, aes)
    }
}

impl AesCipher {
    fn export(state: &CipherState) -> Option<Self> {
        let AesProgress { marks, records_per_key } = state.aes()?;
        Some(Self { cipher: state.into(), marks, records_per_key })
    }

    fn import(self) -> CipherState {
        let Self { cipher, marks, records_per_key } = self;
        cipher.import(Some(AesProgress { marks, records_per_key }))
    }
}

impl From<&RoutePlan> for Plan {
    fn from(plan: &RoutePlan) -> Self {
        Self {
            name: plan.name.to_string(),
            address: plan.address.to_string(),
            last_up: plan.last_up.map(Into::into),
        }
    }
}

impl From<&RouteOrigin> for Origin {
    fn from(origin: &RouteOrigin) -> Self {
        let token_address = origin.token_address.as_deref().map(Into::into);
        Self { token_address, is_remembered: origin.is_remembered }
    }
}

impl From<Origin> for RouteOrigin {
    fn from(origin: Origin) -> Self {
        let token_address = origin.token_address.map(Into::into);
        Self { token_address, is_remembered: origin.is_remembered }
    }
}

impl From<link::Claim> for Claim {
    fn from(claim: link::Claim) -> Self {
        Self { authority: claim.authority, epoch: claim.epoch }
    }
}

impl From<Claim> for link::Claim {
    fn from(claim: Claim) -> Self {
        // Only the claim of a link that is still logging in can yield, so the flag is not saved.
        Self { authority: claim.authority, epoch: claim.epoch, yields_to_equal: false }
    }
}

/// The origin is saved apart, and is filled in afterwards.
impl From<Plan> for RoutePlan {
    fn from(plan: Plan) -> Self {
        Self {
            name: plan.name.into(),
            address: plan.address.into(),
            origin: RouteOrigin::UNKNOWN,
            last_up: plan.last_up.map(Into::into),
        }
    }
}
