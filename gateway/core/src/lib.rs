//! The gateway's logic, as three kinds of [`Node`] that exchange mail:
//!
//! - the [`Lobby`] takes connections through handshake and login, and owns the user table;
//! - the [`Hub`] owns the links, and turns their commands into work for the workers;
//! - each [`Worker`] owns some clients and their share of every channel.
//!
//! In a cluster the lobby also runs the `ledger`, which keeps each user's record in NATS.
//! `docs/contributing/README.md` says what each folder is responsible for.
//!
//! This crate may not touch a socket, a clock or a thread, so that a seeded simulator can run it:
//! inputs are `handle_*` calls and outputs are [`Action`]s. The crate is internal to the gateway
//! and its API is not stable.

mod admission;
mod capabilities;
mod cipher;
mod cluster;
mod connection;
mod counters;
mod hub;
mod ids;
mod ledger;
mod limits;
mod lobby;
mod mail;
mod node;
mod peer;
mod rate;
mod reason;
mod route_plan;
pub mod snapshot;
mod ticket;
mod time;
pub mod websocket;
mod work;
mod worker;

pub use admission::{ClientAdmission, LinkAdmission};
pub use capabilities::Capabilities;
pub use cipher::AwsLc;
pub use cluster::{
    AdminCommand, AdminEffect, ClusterMail, ClusterNews, LastRoute, Outcome, Query, Rank,
    UserRecord,
};
pub use counters::{Counter, Counters};
pub use hub::Hub;
pub use ids::ConnectionId;
pub use limits::Limits;
pub use lobby::{Handover, Keyring, Lobby, PeerSource, ProxyHeader, SocketBudget};
pub use mail::{HubMail, Identity, Job, JobId, LobbyMail, WorkerMail};
pub use node::{Action, Node, OutputCheck, Post};
pub use reason::DetailedReason;
pub use route_plan::{RouteOrigin, RoutePlan};
pub use ticket::WorkerSecret;
pub use time::Moment;
pub use websocket::Browser;
pub use worker::{
    ChannelName, ChannelReport, ChannelSurvey, ClientReport, Datagrams, LanePath, Load,
    MemberSurvey, RouteReport, ValuePage, Worker,
};
