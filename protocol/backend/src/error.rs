//! The errors that the SDK returns.

use crate::{KeepError, Reason};

/// Why a backend could not start, change its gateways, or link in time.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// The backend's name is not one that a gateway accepts.
    #[error("{0:?} is no backend name: use 1 to 64 ASCII letters, digits, `-`, `_` or `.`")]
    BadName(String),
    /// A gateway's address is neither `host:port` nor `unix:PATH`.
    #[error("{0:?} is no gateway address: write `host:port` or `unix:PATH`")]
    BadAddress(String),
    /// A gateway is on TCP, and there is no link key.
    #[error("the gateway {0:?} is on TCP, which needs a link key")]
    KeyNeeded(String),
    /// Discovered gateways are on TCP, and there is no link key.
    #[error("gateways that are discovered are on TCP, which needs a link key")]
    KeyNeededToDiscover,
    /// The system could not create a thread or a runtime for the links.
    #[error("cannot start the thread for the links: {0}")]
    Thread(std::io::Error),
    /// Too few links were up when the wait ended. Dialling goes on.
    #[error("only {linked} of {wanted} gateways are linked; {last_failure}")]
    #[non_exhaustive]
    NotLinked {
        /// How many links are up.
        linked: usize,
        /// How many were waited for.
        wanted: usize,
        /// The gateway that failed last, and why.
        last_failure: String,
    },
}

/// Why a flush did not send all of a batch.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FlushError {
    /// From `try_flush` only: a link's queue is full. Nothing was taken from the batch.
    #[error("a link's queue is full; flush the same batch again later")]
    Full,
    /// Some commands were left out because a gateway would not take them. The rest were sent.
    #[error("{count} command(s) were not sent; the first because {first}")]
    #[non_exhaustive]
    Rejected {
        /// How many commands were left out. A command counts once for each link that left it out.
        count: usize,
        /// What was wrong with the first.
        first: Rejection,
    },
    /// The backend has shut down. Nothing was taken from the batch.
    #[error("the backend has shut down")]
    ShutDown,
}

/// Why a flush left a command out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Rejection {
    /// The command's payload or transfer state is too long.
    #[error("its frame has {bytes} bytes and the gateway accepts {limit}")]
    TooLarge {
        /// The length of the frame.
        bytes: usize,
        /// The gateway's limit.
        limit: usize,
    },
    /// The name of the command's channel or user is empty or too long.
    #[error("it has a name of {bytes} bytes and the gateway accepts 1 to {limit}")]
    BadName {
        /// The length of the name.
        bytes: usize,
        /// The gateway's limit.
        limit: usize,
    },
    /// A transfer's target is malformed.
    #[error("its target is not `backend` or `backend/instance` within 255 bytes")]
    BadTarget,
    /// A kick has a reason that only the gateway may use.
    #[error("a backend may kick with `kicked`, `replaced` or a custom reason, not {0}")]
    BadReason(Reason),
    /// A gateway lacks the feature that the command needs. The text names the feature.
    #[error("the gateway does not offer {0}; upgrade it, and then link again")]
    Unsupported(&'static str),
    /// A last value is beyond a limit. It was neither kept nor published.
    #[error("{0}")]
    NotKept(KeepError),
}
