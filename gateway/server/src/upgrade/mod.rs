//! The live upgrade: a new process takes over the listeners, the native clients and the links.
//!
//! ```text
//! old                               new
//!  | -- starts it, Offer + listeners -> |  reads its settings and keys, starts its threads
//!  | <------------------------- Ready - |
//!  |  pauses                            |
//!  | -- Part + sockets, for each node > |  restores its nodes
//!  | <---------------------- Restored - |
//!  | -- Commit -----------------------> |  touches a socket for the first time
//!  | <----------------------- Serving - |
//! ```
//!
//! Until the commit the old process has changed nothing, so any failure leaves it serving. After
//! the commit it can only stop, and never touches a socket that moved, so no nonce is used twice.

mod channel;
mod give;
mod paused_thread;
mod take;

use serde::{Deserialize, Serialize};

pub(crate) use self::give::{Outcome, hand_over};
pub(crate) use self::take::Predecessor;
use crate::changes::Values;
use crate::listeners::Label;

/// Tells a new process that its standard input leads to the old one.
const VARIABLE: &str = "FANGATE_TAKE_OVER";

/// What the two processes tell each other. Builds of different versions exchange these messages, so
/// they only ever gain optional fields.
#[derive(Serialize, Deserialize)]
#[serde(tag = "message", rename_all = "snake_case")]
enum Message {
    Offer(UpgradeOffer),
    Ready {
        version: String,
    },
    /// The lobby is node 0, the hub node 1, and the workers follow.
    Part {
        node: usize,
    },
    Restored,
    Commit,
    Serving,
    Refused {
        why: String,
    },
}

#[derive(Serialize, Deserialize)]
struct UpgradeOffer {
    snapshot_version: u16,
    uptime_micros: u64,
    /// About how many sockets will come.
    connections: u64,
    lasting_settings: Values,
    listeners: Vec<Label>,
    keys: fangate_service::control::Keys,
}
